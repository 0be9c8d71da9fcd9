"""The textured asset: in 3D, beside its picture, under other lights, and as files."""

from pathlib import Path
from typing import Any

import gradio as gr

from texbender.apps.viewer import drawings, wording
from texbender.apps.viewer.form import Lighting
from texbender.apps.viewer.visits import Visit
from texbender.apps.viewer.widgets import Properties, Wiring, model_view
from texbender.apps.viewer.workspace import Snapshot


class ResultPanel:
    """The Result tab. `tabs` are those that must be chosen for it to show."""

    def __init__(self, wiring: Wiring, tabs: list[gr.Tab]) -> None:
        self.absent = gr.HTML(wording.paragraphs(["There is no result for these files and settings yet."]))
        with gr.Column(visible=False) as self.present:
            with gr.Row():
                self.download = gr.DownloadButton("Download GLB", variant="primary", elem_id="download")
                self.turntable = gr.Button("Make a turntable")
            self.movie = gr.File(label="Turntable", interactive=False, visible=False, elem_id="turntable")
            self._lay_out_views()
            self.files = gr.File(
                label="Maps, report and more",
                file_count="multiple",
                interactive=False,
                elem_id="files",
                elem_classes="downloads",
            )
            self.command = gr.Textbox(
                label="The same on the command line",
                info="Any file that it names and that you did not upload is in the list above.",
                buttons=["copy"],
                interactive=False,
                elem_id="command",
                elem_classes="command",
            )
        self.identity = gr.State("")  # changes with the result, and so has the 3D view redrawn
        self.outputs = [self.absent, self.present, self.download, self.turntable, self.movie, self.views, self.slider]
        self.outputs += [self.maps, self.lit, self.files, self.command, self.identity]
        relighting = [self.light_tab.select, self.light.change, self.angle.change]
        wiring.act(relighting, self._relight, [self.light, self.angle])
        wiring.act([self.turntable.click], lambda visit, *_: visit.workspace.make_turntable())
        drawing = [self.identity.change, self.marks.change, *(tab.select for tab in (*tabs, self.model_tab))]
        wiring.draw_models(drawing, [self.model], _chosen_model, [self.marks])

    def _lay_out_views(self) -> None:
        with gr.Tabs() as self.views:
            with gr.Tab("3D", id="3D") as self.model_tab:
                self.model = model_view("Drag to turn it", "model")
                self.marks = gr.Checkbox(label="Mark in magenta what no picture shows", container=False)
            with gr.Tab("Match"):
                gr.HTML('<p class="halves"><span>← Your picture</span><span>The result, lit alike →</span></p>')
                self.slider = gr.ImageSlider(show_label=False, interactive=False, max_height=400, buttons=[])
            with gr.Tab("Maps"):
                self.maps = gr.Gallery(show_label=False, columns=2, object_fit="contain", buttons=[])
            with gr.Tab("Light") as self.light_tab:
                self.lit = gr.Image(interactive=False, height=330, buttons=[], elem_id="lit")
                self.light = gr.Radio(drawings.LIGHTS, value=Lighting.name, label="Light", show_label=False)
                self.angle = gr.Slider(0, 360, Lighting.degrees, step=5, label="Turn", buttons=[], elem_id="angle")
                self.angle.preprocess = lambda value: value  # any angle will do

    def _relight(self, visit: Visit, values: dict[Any, Any], _: gr.EventData) -> None:
        visit.workspace.relight(Lighting(values[self.light], values[self.angle] or 0))

    def properties(self, snapshot: Snapshot) -> Properties:
        """How this panel should look in `snapshot`. Without a current result, it holds no file."""
        outcome = snapshot.outcomes.get("main")
        is_turning = snapshot.is_running("turntable")
        lit_label = f"{snapshot.lit[0].name}, {snapshot.lit[0].degrees:g}°" if snapshot.lit else "Rendering…"
        return {
            self.absent: {"visible": outcome is None},
            self.present: {"visible": outcome is not None},
            self.identity: {"value": str(outcome.glb) if outcome else ""},
            self.views: {} if outcome else {"selected": "3D"},
            self.download: {"value": outcome and str(outcome.glb)},
            self.turntable: {
                "value": "Making the turntable…" if is_turning else "Make a turntable",
                "interactive": not is_turning and snapshot.turntable is None,
            },
            self.movie: {
                "value": snapshot.turntable and str(snapshot.turntable),
                "visible": snapshot.turntable is not None,
            },
            self.slider: {"value": tuple(map(str, outcome.match)) if outcome and outcome.match else None},
            self.maps: {"value": outcome and [(str(path), path.name) for path in outcome.maps]},
            self.lit: {"value": snapshot.lit and str(snapshot.lit[1]), "label": lit_label},
            self.files: {"value": outcome and list(map(str, outcome.files))},
            self.command: {"value": outcome.command if outcome else ""},
        }


def _chosen_model(snapshot: Snapshot, with_marks: bool) -> list[Path | None]:
    outcome = snapshot.outcomes.get("main")
    if outcome is None:
        return [None]
    return [outcome.marked if with_marks else outcome.preview]
