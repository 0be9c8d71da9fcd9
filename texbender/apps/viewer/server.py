"""Start the viewer safely, and clean up after it."""

import ipaddress
import os
import secrets
import shutil
import signal
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from texbender.apps.console import print_message
from texbender.errors import InputError

if TYPE_CHECKING:
    from texbender.apps.viewer.visits import Visits

_VISIT_SECONDS = 24 * 3600  # that an idle visit and its files are kept
_RESULT_SECONDS = 2 * 3600  # that the files of `/texture` are kept
_SWEEP_SECONDS = 60  # between looks for those that have expired
_FIRST_PORT = 7860  # Gradio's, from which it looks for a free one
_BYTES_PER_MB = 1 << 20


@dataclass(frozen=True)
class ServerSettings:
    """The options of `texbender ui` that concern the server."""

    host: str = "127.0.0.1"
    port: int | None = None
    password: str | None = None
    allow_anyone: bool = False
    runs: Path | None = None
    max_upload_mb: int = 200
    browser: bool = False

    @property
    def is_local(self) -> bool:
        """Whether only this machine can reach `host`."""
        try:
            return ipaddress.ip_address(self.host.strip("[]")).is_loopback
        except ValueError:
            return self.host == "localhost"


def serve(settings: ServerSettings, model_settings: dict[str, Any]) -> None:
    """Run the viewer until it is interrupted.

    Args:
        settings: Where it listens, and for whom.
        model_settings: The options of `texture` that choose the model and the device.

    Raises:
        InputError: If it would be open to others with no password, or cannot listen.
    """
    if not (settings.is_local or settings.password or settings.allow_anyone):
        raise InputError(
            f"Anyone who can reach {settings.host} could use it. Set TEXBENDER_PASSWORD, or give --allow-anyone."
        )
    if settings.runs and not settings.runs.is_dir():
        raise InputError(f"There is no folder {settings.runs}.")
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    with tempfile.TemporaryDirectory(prefix="texbender-ui-", ignore_cleanup_errors=True) as folder:
        served = Path(folder, "served")  # Gradio serves this folder and no other
        served.mkdir()
        os.environ.update(GRADIO_TEMP_DIR=str(served), GRADIO_ANALYTICS_ENABLED="False", HF_HUB_DISABLE_TELEMETRY="1")
        os.environ.pop("GRADIO_ALLOWED_PATHS", None)
        # Gradio reads those variables when it is imported, and the checks above should not wait for torch.
        from texbender.apps.viewer.resources import SharedResources
        from texbender.apps.viewer.visits import Visits

        visits = Visits(SharedResources(model_settings, Path(folder)))
        app = launched(settings, visits)
        try:
            while True:
                time.sleep(_SWEEP_SECONDS)
                visits.end_idle(_VISIT_SECONDS)
                remove_stale(served, _RESULT_SECONDS)
        except KeyboardInterrupt:
            pass
        finally:
            visits.end_idle(0)  # or a job would keep the process alive
            app.close(verbose=False)


def launched(settings: ServerSettings, visits: "Visits") -> Any:
    """Gradio's app for `visits`, listening as `settings` say. The page's routes go before Gradio's own."""
    from starlette.middleware import Middleware
    from starlette.middleware.trustedhost import TrustedHostMiddleware

    from texbender.apps.viewer.endpoint import build_endpoint
    from texbender.apps.viewer.routes import Site

    def admits(user: str, password: str) -> bool:
        return secrets.compare_digest(password.encode(), (settings.password or "").encode())

    app = build_endpoint(visits.resources)
    # Or a web page could point a name of its own at this machine, and use the viewer from the user's browser.
    names = ["localhost", "127.0.0.1", settings.host] if settings.is_local and not settings.password else ["*"]
    middleware = [] if settings.allow_anyone else [Middleware(TrustedHostMiddleware, names)]
    routes = Site(visits, settings.runs, settings.max_upload_mb).routes
    try:
        _, address, _ = app.launch(
            server_name=settings.host,
            server_port=settings.port,
            auth=admits if settings.password else None,
            max_file_size=settings.max_upload_mb * _BYTES_PER_MB,
            app_kwargs={"middleware": middleware, "routes": routes},
            inbrowser=settings.browser and sys.stderr.isatty(),
            **dict.fromkeys(("share", "ssr_mode", "mcp_server", "run_history", "enable_monitoring", "pwa"), False),
            quiet=True,
            prevent_thread_lock=True,
        )
    except OSError as error:
        port = settings.port or _FIRST_PORT
        raise InputError(f"Cannot listen on {settings.host}:{port}. Try another --port.") from error
    print_message(f"TexBender is at {address} (Ctrl-C stops it).")
    return app


def remove_stale(folder: Path, seconds: float) -> None:
    """Remove each entry of `folder` in which nothing has changed for so many `seconds`."""
    for entry in folder.iterdir():
        changed = max((path.lstat().st_mtime for path in (entry, *entry.rglob("*")) if path.exists()), default=0)
        if changed > time.time() - seconds:
            continue
        if entry.is_dir():
            shutil.rmtree(entry, ignore_errors=True)
        else:
            entry.unlink(missing_ok=True)
