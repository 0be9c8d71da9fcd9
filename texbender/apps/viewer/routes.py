"""The page's addresses. It polls for its state and sends actions, so it holds no connection that could be lost."""

import mimetypes
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Any

from starlette.concurrency import run_in_threadpool
from starlette.requests import ClientDisconnect, Request
from starlette.responses import FileResponse, HTMLResponse, JSONResponse, Response
from starlette.routing import Route

from texbender.apps.viewer import page
from texbender.apps.viewer.actions import perform
from texbender.apps.viewer.files import file_in
from texbender.apps.viewer.runs import Runs
from texbender.apps.viewer.snapshots import Snapshot
from texbender.apps.viewer.visits import Visit, Visits
from texbender.errors import InputError, plain_errors

Handler = Callable[[Request], Awaitable[Response]]

_STATIC = Path(__file__).parent / "static"
_STATIC_TYPES = {".js": "text/javascript", ".css": "text/css", ".glsl": "text/plain"}  # a system's own may be wrong
_PAGE_POLICY = "default-src 'self'; img-src 'self' data: blob:; base-uri 'none'; form-action 'self'"
_REPORT_POLICY = "sandbox; default-src 'none'; img-src data:; style-src 'unsafe-inline'"
_COOKIE_SECONDS = 30 * 24 * 3600  # the server forgets a visit long before
_MOST_ACTION_BYTES = 1 << 20
_BYTES_PER_MB = 1 << 20
_FILE_HEADERS = {
    "Cache-Control": "private, max-age=3600, immutable",
    "Content-Encoding": "identity",  # most are compressed already
    "Content-Security-Policy": "sandbox",
}


class Site:
    """The routes for `visits`, with any folder of `runs`, and uploads of up to `max_upload_mb` each."""

    def __init__(self, visits: Visits, runs: Path | None, max_upload_mb: int) -> None:
        self._visits = visits
        self._runs = Runs(runs) if runs else None
        self._max_upload_mb = max_upload_mb

    @property
    def routes(self) -> list[Route]:
        """All of them."""
        return [
            Route("/", self._page),
            Route("/viewer/{name}", self._static),
            Route("/api/server", self._guarded(self._server)),
            Route("/api/state", self._guarded(self._state)),
            Route("/api/actions", self._guarded(self._act), methods=["POST"]),
            Route("/api/uploads/{batch}/{path:path}", self._guarded(self._upload), methods=["PUT"]),
            Route("/api/runs/{what}", self._guarded(self._browse)),
            Route("/files/{owner}/{name}", self._guarded(self._file)),
        ]

    def _guarded(self, handler: Handler) -> Handler:
        async def guarded(request: Request) -> Response:
            # Another page on this host, at any port, would be sent the cookie too.
            if request.headers.get("Sec-Fetch-Site", "none") not in ("same-origin", "none"):
                return JSONResponse({"error": "Only the viewer's own page may ask for this."}, 403)
            if not await _is_admitted(request):
                return JSONResponse({"error": "Log in first."}, 401)
            request.state.visit = self._visits.find(request.cookies.get(_cookie_name(request)))
            if request.state.visit is None and request.method in ("POST", "PUT"):
                request.state.visit = self._visits.begin()
            try:
                with plain_errors():
                    response = await handler(request)
            except InputError as error:
                text = self._visits.resources.scrubbed(str(error))
                response = JSONResponse({"error": self._runs.scrubbed(text) if self._runs else text}, 400)
            except ClientDisconnect:
                return Response(status_code=400)
            response.headers.setdefault("Cache-Control", "no-store")
            response.headers["X-Content-Type-Options"] = "nosniff"
            if request.method in ("POST", "PUT"):
                secret = request.state.visit.secret
                is_secure = request.headers.get("X-Forwarded-Proto", request.url.scheme) == "https"
                flags: dict[str, Any] = {"httponly": True, "samesite": "strict", "secure": is_secure}
                response.set_cookie(_cookie_name(request), secret, _COOKIE_SECONDS, **flags)
            return response

        return guarded

    async def _page(self, request: Request) -> Response:
        name = "index.html" if await _is_admitted(request) else "login.html"
        headers = {"Content-Security-Policy": _PAGE_POLICY, "Cache-Control": "no-store"}
        return HTMLResponse((_STATIC / name).read_bytes(), headers=headers)

    async def _static(self, request: Request) -> Response:
        for path in _STATIC.iterdir():
            if path.name == request.path_params["name"] and path.suffix in _STATIC_TYPES:
                return FileResponse(path, media_type=_STATIC_TYPES[path.suffix], headers={"Cache-Control": "no-cache"})
        return Response(status_code=404)

    async def _server(self, _: Request) -> Response:
        facts = {"hasRuns": self._runs is not None, "maxUploadMb": self._max_upload_mb}
        return JSONResponse(facts | {"formats": await run_in_threadpool(page.formats)})

    async def _state(self, request: Request) -> Response:
        return await run_in_threadpool(_state_of, request.state.visit)

    async def _act(self, request: Request) -> Response:
        body = b""
        async for chunk in request.stream():
            body += chunk
            if len(body) > _MOST_ACTION_BYTES:
                raise InputError("The request is too long.")
        await run_in_threadpool(perform, body, request.state.visit, self._visits.resources)
        return await self._state(request)

    async def _upload(self, request: Request) -> Response:
        relative = request.path_params["path"]
        path = request.state.visit.inbox.place_for(request.path_params["batch"], relative)
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            with plain_errors(), path.open("wb") as file:
                async for chunk in request.stream():
                    if file.tell() + len(chunk) > self._max_upload_mb * _BYTES_PER_MB:
                        raise InputError(f"{relative} is over the limit of {self._max_upload_mb} MB for a file.")
                    file.write(chunk)
        except OSError as error:
            raise InputError(f"Cannot store {relative}: {error.strerror}.") from error
        return JSONResponse({})

    async def _file(self, request: Request) -> Response:
        data = None
        name = request.path_params["name"]
        if visit := request.state.visit:
            snapshot = visit.workspace.snapshot()
            data = await run_in_threadpool(file_in, snapshot, request.path_params["owner"], name, request.query_params)
        if data is None:
            return JSONResponse({"error": f"{name} is no longer on offer."}, 404)
        media_type = mimetypes.guess_type(f"file{Path(name).suffix}")[0] or "application/octet-stream"
        return Response(data, headers=_FILE_HEADERS, media_type=media_type)

    async def _browse(self, request: Request) -> Response:
        runs = self._runs
        name = request.query_params.get("name", "")
        asset = request.query_params.get("asset", "")
        match request.path_params["what"]:
            case "names" if runs:
                return JSONResponse(list(await run_in_threadpool(runs.found)))
            case "run" if runs:
                return JSONResponse(await run_in_threadpool(runs.described, name))
            case "views" if runs and asset.isdecimal():
                return JSONResponse(await run_in_threadpool(runs.views, name, int(asset)))
            case "report" if runs:
                headers = {"Content-Security-Policy": _REPORT_POLICY}
                return HTMLResponse(await run_in_threadpool(runs.report, name), headers=headers)
        return JSONResponse({"error": "There is no such thing among the runs."}, 404)


def _state_of(visit: Visit | None) -> Response:
    clock = page.clock()
    state = page.described(visit.workspace.snapshot() if visit else Snapshot())
    return JSONResponse({"clock": clock, "isKnown": visit is not None, "state": state})


async def _is_admitted(request: Request) -> bool:
    """The login is Gradio's, so that its client can use the same password."""
    return request.app.auth is None or await request.app.get_current_user(request) is not None


def _cookie_name(request: Request) -> str:
    """Cookies know nothing of ports, so two viewers on one host must not share a name."""
    return f"texbender-{request.scope['server'][1]}"
