"""Two methods or seeds, on the Texture tab's files."""

from pathlib import Path

import gradio as gr

from texbender.apps.viewer import wording
from texbender.apps.viewer.form import SIDES, Form, Slot
from texbender.apps.viewer.inputs_panel import MethodChoice, progress_html
from texbender.apps.viewer.widgets import Properties, Wiring, model_view
from texbender.apps.viewer.workspace import Snapshot


class _Side:
    """One of the two columns: its method and seed, and its result."""

    def __init__(self, slot: Slot) -> None:
        self.slot = slot
        with gr.Column(min_width=300):
            self.choice = MethodChoice(Form().settings[slot].method, slot)
            self.note = gr.HTML(elem_id=f"note-{slot}")
            with gr.Column(visible=False) as self.present:
                self.view = model_view(slot, f"side-{slot}")
                self.download = gr.DownloadButton(f"Download {slot}", elem_id=f"download-{slot}")
                self.command = gr.Textbox(
                    label="The same on the command line", buttons=["copy"], interactive=False, elem_classes="command"
                )
                self.files = gr.File(
                    label="Maps, report and more", file_count="multiple", interactive=False, elem_classes="downloads"
                )
        self.outputs = [self.note, self.present, self.download, self.command, self.files]

    def properties(self, snapshot: Snapshot) -> Properties:
        note = ""
        if outcome := snapshot.outcomes.get(self.slot):
            note = wording.paragraphs([wording.summary(outcome.report)])
            note += wording.paragraphs(outcome.warnings, "warning")
        elif self.slot in snapshot.outdated:
            note = wording.paragraphs(["Something has changed. Run it again."])
        return {
            self.note: {"value": note},
            self.present: {"visible": outcome is not None},
            self.download: {"value": outcome and str(outcome.glb)},
            self.command: {"value": outcome.command if outcome else ""},
            self.files: {"value": outcome and list(map(str, outcome.files))},
        }


class CompareTab:
    """Two results side by side, and the buttons that start and cancel them."""

    def __init__(self, wiring: Wiring, tab: gr.Tab) -> None:
        with gr.Row():
            self.start = gr.Button("Run both on the Texture tab's files", variant="primary", scale=2, min_width=300)
            self.cancel = gr.Button("Cancel", interactive=False, elem_id="compare-cancel")
        self.status = gr.HTML(elem_id="compare-status")
        with gr.Row():
            self.sides = [_Side(slot) for slot in SIDES]
        self.identity = gr.State("")  # changes with the results, and so has the 3D views redrawn
        self.controls = [control for side in self.sides for control in side.choice.controls]
        self.outputs = [
            self.status,
            self.cancel,
            self.identity,
            *(part for side in self.sides for part in side.outputs),
        ]
        wiring.draw_models([self.identity.change, tab.select], [side.view for side in self.sides], _chosen_models, [])

    def properties(self, snapshot: Snapshot) -> Properties:
        """How this tab should look in `snapshot`."""
        properties: Properties = {
            self.status: {"value": progress_html(snapshot)},
            self.cancel: {"interactive": any(not job.is_stopped for job in snapshot.jobs)},
            self.identity: {"value": str(_chosen_models(snapshot))},
        }
        for side in self.sides:
            properties |= side.properties(snapshot)
        return properties


def _chosen_models(snapshot: Snapshot) -> list[Path | None]:
    return [snapshot.outcomes[slot].preview if slot in snapshot.outcomes else None for slot in SIDES]
