"""The textured asset: in 3D, beside its picture, under other lights, and as files."""

import json
import zipfile
from typing import Any

import gradio as gr
import numpy as np

from texbender.apps.viewer import drawings
from texbender.apps.viewer.session import QUEUED, QUICK, Session
from texbender.apps.viewer.studio import Studio
from texbender.apps.viewer.workspace import Workspace
from texbender.assets.movies import write_movie
from texbender.texturing.result import Result

_TURNTABLE_FRAMES = 36


def model_view(label: str, **options: Any) -> gr.Model3D:
    """It stays blank if its file comes before its tab shows, or from a generator. So a later event must send it."""
    return gr.Model3D(
        label=label,
        interactive=False,
        height=460,
        camera_position=(55, 72, None),
        clear_color=(0.85, 0.85, 0.85, 1),
        **options,
    )


class ResultPanel:
    def __init__(self, studio: Studio, state: gr.State) -> None:
        self.studio, self.state = studio, state
        with gr.Tabs():
            with gr.Tab("3D") as in_3d:
                self.model = model_view("Drag to turn it", elem_id="model")
                self.marks = gr.Checkbox(label="Mark in magenta what no picture shows, and was invented")
            with gr.Tab("Match"):
                self.slider = gr.ImageSlider(
                    label="Picture and re-render", interactive=False, max_height=460, buttons=[]
                )
            with gr.Tab("Maps"):
                self.maps = gr.Gallery(show_label=False, columns=2, object_fit="contain", buttons=[])
            with gr.Tab("Light") as lighting:
                self.lit = gr.Image(show_label=False, interactive=False, height=400, elem_id="lit")
                light = gr.Radio(drawings.LIGHTS, value="Sunset", show_label=False)
                angle = gr.Slider(0, 360, 30, step=5, label="Turn")
        with gr.Row():
            self.download = gr.DownloadButton("Download GLB", variant="primary", interactive=False, elem_id="download")
            self.turntable = gr.Button("Make a turntable", interactive=False)
        self.files = gr.File(label="Maps, report and more", file_count="multiple", interactive=False, visible=False)
        self.movie = gr.File(label="Turntable", interactive=False, visible=False, elem_id="turntable")
        self.command = gr.Textbox(
            label="The same on the command line", buttons=["copy"], interactive=False, visible=False, elem_id="command"
        )
        self.outputs: list[Any] = [self.slider, self.maps, self.lit, self.download]
        self.outputs += [self.turntable, self.files, self.movie, self.command]
        gr.on([lighting.select, light.input, angle.release], self._relit, [state, light, angle], self.lit, **QUICK)
        self.draw_after(in_3d.select, self.marks.input)
        self.turntable.click(self._turntable, state, self.movie, **QUEUED)

    def shown(self, session: Session, space: Workspace, result: Result, command: str) -> dict[Any, Any]:
        folder, session.textured = self.studio.served_folder(), space.asset.subject.mesh_in(result.document)
        result.save(folder / space.output_name)
        files = space.corrections() | {"report.json": json.dumps(result.report, indent=2).encode()}
        for name, data in files.items():
            (folder / name).write_bytes(data)
        pictures = []
        with zipfile.ZipFile(folder / "maps.zip", "w") as archive:
            for name, data in result.map_files().items():
                archive.writestr(name, data)
                pictures.append((archive.extract(name, folder), name))
        for name, document in (("textured", result.document), ("marked", drawings.with_invented_marked(result))):
            session.previews_3d[name] = drawings.write_preview(document, folder / f"{name}-preview.glb")
        pair = [drawings.on_grey(image) for c in result.comparisons[:1] for image in (c.picture, c.render)]
        return {
            self.slider: tuple(pair) or None,
            self.maps: pictures,
            self.lit: None,
            self.download: gr.DownloadButton(value=str(folder / space.output_name), interactive=True),
            self.turntable: gr.Button(interactive=True),
            self.files: gr.File([str(folder / name) for name in ("maps.zip", *files)], visible=True),
            self.movie: gr.File(None, visible=False),
            self.command: gr.Textbox(command, visible=True),
        }

    def draw_after(self, *triggers: Any) -> None:
        def drawn(session: Session, marks: bool) -> str | None:
            return self.studio.served_anew(session.previews_3d.get("marked" if marks else "textured"))

        for trigger in triggers:
            trigger(drawn, [self.state, self.marks], self.model, show_progress="hidden", **QUICK)

    def _relit(self, session: Session, light: str, angle: float) -> np.ndarray | None:
        if session.textured is None:
            return None
        renderer = drawings.renderer_for(session.textured, light, self.studio.device)
        return drawings.on_grey(np.asarray(renderer.image(renderer.orbit(angle, 15, 512))))

    def _turntable(self, session: Session) -> gr.File:
        if session.textured is None:
            return gr.File(visible=False)
        renderer, path = (
            drawings.renderer_for(session.textured, "Studio", self.studio.device),
            self.studio.served_folder() / "turntable.mp4",
        )
        angles = 30 + 360 * np.arange(_TURNTABLE_FRAMES) / _TURNTABLE_FRAMES
        write_movie(path, [renderer.image(renderer.orbit(angle, 15, 384)) for angle in angles])
        return gr.File(str(path), visible=True)
