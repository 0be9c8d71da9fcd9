"""The viewer's page, and its endpoint for programs."""

import shutil
from collections.abc import Callable, Iterator
from contextlib import closing
from pathlib import Path
from typing import Any, get_args

import gradio as gr

from texbender.apps.viewer import drawings
from texbender.apps.viewer.alignment_panel import AlignmentPanel
from texbender.apps.viewer.result_panel import ResultPanel, model_view
from texbender.apps.viewer.runs_tab import RunsTab
from texbender.apps.viewer.server import KEEP_SECONDS
from texbender.apps.viewer.session import QUEUED, QUICK, WORKER, Session, plain_errors
from texbender.apps.viewer.studio import DEFAULTS, Studio
from texbender.apps.viewer.workspace import Workspace
from texbender.errors import InputError
from texbender.evaluation.scores import error_map
from texbender.progress import Listener, Progress
from texbender.texturing.options import AlphaChoice, Method, UvChoice
from texbender.texturing.wording import parse_pixels

STYLE = """
.gradio-container { width: 100% !important; max-width: 1400px !important; margin: auto; }
p.status, p.warning, p.failure { margin: .2rem 0; overflow-wrap: anywhere; }
p.warning, p.failure { border-left: 4px solid #e69f00; padding: .3rem .6rem; }
p.failure { border-color: #d32f2f; }
#curve svg { max-width: 360px; }
progress { width: 100%; }
"""
_EXAMPLE = Path(__file__).parents[2] / "example" / "locomotive"
_METHODS = [
    ("Automatic", "auto"),
    ("Project the pictures", "project"),
    ("Model, closed loop", "feedback"),
    ("Model, guidance", "guidance"),
    ("Model, open loop", "open-loop"),
]
_WATCHED: dict[str, Any] = QUEUED | {"show_progress": "hidden"}
_AT_ONCE: dict[str, Any] = {"queue": False, "api_visibility": "private", "show_progress": "hidden"}


def _method_and_seed(method: Method) -> list[Any]:
    return [gr.Dropdown(_METHODS, value=method, label="Method"), gr.Number(0, label="Seed", precision=0, minimum=0)]


class _Page:
    def __init__(self, studio: Studio, runs: Path | None) -> None:
        self.studio = studio
        self.state = gr.State(Session(), time_to_live=KEEP_SECONDS, delete_callback=Session.close)
        gr.HTML("<h1>TexBender</h1><p>Drop in a mesh and a picture of it, and get the same mesh back, textured.</p>")
        with gr.Tab("Texture"), gr.Row():
            with gr.Column(scale=2, min_width=300):
                self._lay_out_inputs()
            with gr.Column(scale=3, min_width=300), gr.Tabs() as self.steps:
                with gr.Tab("Alignment", id="alignment"):
                    self.alignment = AlignmentPanel(self.state)
                with gr.Tab("Result", id="result") as self.result_tab:
                    self.result = ResultPanel(studio, self.state)
        with gr.Tab("Compare") as self.compare_tab:
            self._lay_out_comparison()
        if runs:
            with gr.Tab("Runs") as tab:
                RunsTab(tab, runs)
        self._connect()

    def _lay_out_inputs(self) -> None:
        self.meshes = gr.File(
            label="Mesh, with any side files, or a zip", file_count="multiple", height=150, elem_id="meshes"
        )
        self.pictures = gr.File(
            label="Pictures, the best one first",
            file_count="multiple",
            height=150,
            allow_reordering=True,
            elem_id="pictures",
        )
        self.example = gr.Button("Try the example", size="sm")
        with gr.Row():
            self.start, self.cancel = (
                gr.Button("Texture", variant="primary", elem_id="start", scale=2),
                gr.Button("Cancel", elem_id="cancel", min_width=90),
            )
        self.status = gr.HTML(elem_id="status")
        with gr.Column(visible=False) as self.watching:
            with gr.Row():
                self.guess, self.error = (
                    gr.Image(label=label, interactive=False, buttons=[], height=150, min_width=120)
                    for label in ("Guess", "Error")
                )
            self.curve = gr.HTML(elem_id="curve")
        with gr.Accordion("Advanced", open=False):
            method, seed = _method_and_seed("auto")
            size = gr.Radio([512, 1024, 2048, 4096], value=DEFAULTS["texture_size"], label="Texture size")
            uv = gr.Radio(
                get_args(UvChoice), value=DEFAULTS["uv"], label="UVs", info="auto keeps yours if they are usable"
            )
            alpha = gr.Radio(get_args(AlphaChoice), value=DEFAULTS["alpha"], label="Transparency")
        self.inputs, self.choice = [self.state, self.meshes, self.pictures, size, uv, alpha], [method, seed]

    def _lay_out_comparison(self) -> None:
        self.sides, self.side_views, self.side_notes = list[Any](), list[Any](), list[Any]()
        with gr.Row():
            for name, method in (("A", "project"), ("B", "feedback")):
                with gr.Column(min_width=300):
                    with gr.Row():
                        self.sides += _method_and_seed(method)  # type: ignore[arg-type]
                    self.side_views.append(model_view(name, elem_id=f"side-{name}"))
                    self.side_notes.append(gr.HTML())
        with gr.Row():
            self.compare, self.stop = (
                gr.Button("Run both on the Texture tab's files", variant="primary"),
                gr.Button("Cancel"),
            )
        self.compare_status = gr.HTML(elem_id="compare-status")

    def _connect(self) -> None:
        files, aligned = [self.meshes, self.pictures], [self.status, self.steps, *self.alignment.outputs]
        self.example.click(self._example, None, files, **_AT_ONCE)
        gr.on([f.change for f in files], self._align, self.inputs[:3], aligned, trigger_mode="always_last", **_WATCHED)
        outputs = [*aligned, self.watching, self.guess, self.error, self.curve, *self.result.outputs]
        pressed = self.start.click(Session.begin, self.state, self.status, **_AT_ONCE)
        texturing = pressed.then(self._texture, self.inputs + self.choice, outputs, **_WATCHED)
        pressed = self.compare.click(Session.begin, self.state, self.compare_status, **_AT_ONCE)
        comparing = pressed.then(
            self._compare, self.inputs + self.sides, [self.compare_status, *self.side_notes], **_WATCHED
        )
        self.result.draw_after(texturing.then, self.result_tab.select)
        for trigger in (comparing.then, self.compare_tab.select):
            trigger(self._draw_sides, self.state, self.side_views, show_progress="hidden", **QUICK)
        for button, status in ((self.cancel, self.status), (self.stop, self.compare_status)):
            button.click(Session.cancel, self.state, status, **_AT_ONCE)
        given, made = [gr.File(label=name, visible=False) for name in ("mesh", "image")], gr.File(visible=False)
        pointers = [gr.Textbox("", label=name, visible=False) for name in ("at", "box")]
        gr.Button(visible=False).click(
            self.texture, [*given, *pointers], made, api_name="texture", **QUEUED | {"api_visibility": "public"}
        )

    def texture(self, mesh: str, image: str, at: str = "", box: str = "") -> str:
        """Texture a mesh file, or a zip of one, from a picture file. Returns the GLB.

        `at` ("X,Y") or `box` ("X0,Y0,X1,Y1") says which object in the picture it is.
        """

        def work() -> str:
            with plain_errors():
                space = Workspace(
                    self.studio,
                    mesh and [mesh],
                    image and [image],
                    parse_pixels(at or "", 2),
                    parse_pixels(box or "", 4),
                )
            with closing(space), plain_errors(space.scrubbed):
                space.align(Progress())
                result, _ = space.run(DEFAULTS)
                result.save(path := self.studio.served_folder() / space.output_name)
            return str(path)

        return WORKER.submit(work).result()

    def _example(self) -> list[list[str]]:
        folder = self.studio.served_folder()
        return [[str(shutil.copy(_EXAMPLE.with_suffix(suffix), folder))] for suffix in (".glb", ".jpg")]

    def _draw_sides(self, session: Session) -> list[str | None]:
        return [self.studio.served_anew(session.previews_3d.get(name)) for name in "AB"]

    def _following(
        self, session: Session, status: gr.HTML, work: Callable[[Listener], dict[Any, Any]]
    ) -> Iterator[dict[Any, Any]]:
        shown = 0
        try:
            for outcome in session.watched(work):
                update = {status: session.progress_html()}
                if status is self.status and len(previews := list(session.previews)) > shown:
                    last, shown = previews[-1], len(previews)
                    curve = drawings.error_curve([preview.error for preview in previews], last.steps)
                    shots = last.render.clip(0, 1), error_map(last.render, last.picture)
                    pictures = dict(zip((self.guess, self.error), map(drawings.enlarged, shots), strict=True))
                    update |= pictures | {self.curve: curve, self.watching: gr.Column(visible=True)}
                yield update | (outcome or {})
        except InputError as error:
            yield {status: session.failure_html(error)}

    def _aligned(self, session: Session, meshes: list[str], pictures: list[str], listen: Listener) -> Workspace:
        space = session.opened(self.studio, meshes, pictures)
        space.align(Progress(listen))
        return space

    def _align(self, session: Session, meshes: list[str], pictures: list[str]) -> Iterator[dict[Any, Any]]:
        def work(listen: Listener) -> dict[Any, Any]:
            space = self._aligned(session, meshes, pictures, listen)
            ready = session.message_html("Check the alignment, then press Texture.", space.asset.warnings)
            return {self.status: ready} | self.alignment.shown(session)

        yield self.alignment.shown(Session()) | {self.status: "", self.steps: gr.Tabs(selected="alignment")}
        if meshes and pictures:
            session.begin()
            yield from self._following(session, self.status, work)

    def _texture(
        self, session: Session, meshes: list[str], pictures: list[str], *settings: Any
    ) -> Iterator[dict[Any, Any]]:
        def work(listen: Listener) -> dict[Any, Any]:
            space = self._aligned(session, meshes, pictures, listen)
            result, command = space.run(_options(*settings), on_progress=listen, on_step=session.previews.append)
            done = session.message_html(_summary(result.report), result.warnings)
            shown = self.result.shown(session, space, result, command) | self.alignment.shown(session)
            return shown | {self.status: done, self.steps: gr.Tabs(selected="result")}

        yield {self.watching: gr.Column(visible=False)}
        yield from self._following(session, self.status, work)

    def _compare(
        self, session: Session, meshes: list[str], pictures: list[str], *settings: Any
    ) -> Iterator[dict[Any, Any]]:
        def work(listen: Listener) -> dict[Any, Any]:
            space, shown = self._aligned(session, meshes, pictures, listen), []
            for name, side in (("A", settings[3:5]), ("B", settings[5:7])):
                result, command = space.run(_options(*settings[:3], *side), on_progress=listen)
                session.previews_3d[name] = drawings.write_preview(
                    result.document, self.studio.served_folder() / space.output_name
                )
                shown += [session.message_html(f"{_summary(result.report)} {command}", result.warnings)]
            return dict(zip(self.side_notes, shown, strict=True)) | {self.compare_status: ""}

        yield from self._following(session, self.compare_status, work)


def _options(size: int, uv: str, alpha: str, method: str, seed: int | None) -> dict[str, Any]:
    return {"method": method, "texture_size": size, "uv": uv, "alpha": alpha, "seed": seed or 0}


def _summary(report: dict[str, Any]) -> str:
    how = f"{report['model']}, {report['method']}" if report["model"] else "projection"
    return f"Done, by {how}."


def _refusing_addresses(move: Callable[[Any], Any]) -> Callable[[Any], Any]:
    async def checked(source: Any) -> Any:
        if "://" in str(source):
            raise gr.Error("Upload the file itself: the viewer fetches no address.", print_exception=False)
        return await move(source)

    return checked


def build_page(studio: Studio, runs: Path | None) -> gr.Blocks:
    with gr.Blocks(title="TexBender", analytics_enabled=False) as app:
        _Page(studio, runs)
    for block in app.blocks.values():  # Gradio would download any address that is passed in place of a file
        block.async_move_resource_to_block_cache = _refusing_addresses(block.async_move_resource_to_block_cache)
    return app.queue(max_size=64, api_open=False)
