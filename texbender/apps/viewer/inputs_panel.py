"""The Texture tab's left side: the files, the options, the buttons, and how things stand."""

import shutil
from dataclasses import replace
from pathlib import Path
from typing import Any, get_args

import gradio as gr
from PIL import Image

from texbender import Preview
from texbender.apps.viewer import drawings, wording
from texbender.apps.viewer.form import Inputs, Settings
from texbender.apps.viewer.resources import SharedResources
from texbender.apps.viewer.widgets import SILENT, Properties
from texbender.apps.viewer.workspace import Snapshot
from texbender.arrays import to_bytes
from texbender.toolkit import AlphaChoice, Method, UvChoice, error_map

_EXAMPLE = Path(__file__).parents[2] / "example"
_METHODS = [
    ("Automatic", "auto"),
    ("Project the pictures", "project"),
    ("Model, closed loop", "feedback"),
    ("Model, guidance", "guidance"),
    ("Model, open loop", "open-loop"),
]
_FINISH_STEP = 0.05  # of the sliders for metalness and roughness
_TEXTURE_SIZES = [512, 1024, 2048, 4096]  # texels


class MethodChoice:
    """A method and a seed, side by side where there is room."""

    def __init__(self, method: Method, name: str) -> None:
        with gr.Row():
            self.method = gr.Dropdown(
                _METHODS,
                value=method,
                label="Method" if name == "main" else f"Method {name}",
                filterable=False,
                scale=3,
                min_width=220,
                elem_id=f"method-{name}",
            )
            self.seed = gr.Number(0, label="Seed", precision=0, min_width=80, elem_id=f"seed-{name}")
        self.controls = [self.method, self.seed]

    def applied(self, settings: Settings, values: dict[Any, Any]) -> Settings:
        """`settings` with this choice, as the page's `values` have it."""
        return replace(settings, method=values[self.method], seed=values[self.seed] or 0)


class _Finish:
    """A value from 0 to 1, which is estimated unless the visitor sets it."""

    def __init__(self, label: str, initial: float, name: str) -> None:
        self.is_set = gr.Checkbox(label=f"Set the {label.lower()} myself")
        self.slider = gr.Slider(
            0, 1, initial, step=_FINISH_STEP, label=label, interactive=False, buttons=[], elem_id=name
        )
        self.controls = [self.is_set, self.slider]
        self.is_set.change(
            lambda is_set: gr.update(interactive=is_set), self.is_set, self.slider, trigger_mode="always_last", **SILENT
        )
        # Gradio would refuse every event while a number that is out of range stands in the box.
        self.slider.preprocess = lambda value: value

    def value(self, values: dict[Any, Any]) -> float | None:
        return values[self.slider] if values[self.is_set] else None


class InputsPanel:
    """The controls that make up the form, and the status below them."""

    def __init__(self, resources: SharedResources) -> None:
        self._resources = resources
        files: dict[str, Any] = {"file_count": "multiple", "height": 130}
        self.meshes = gr.File(label="Mesh, with any side files, or a zip", elem_id="meshes", **files)
        self.pictures = gr.File(
            label="Pictures, the best one first", allow_reordering=True, elem_id="pictures", **files
        )
        example = gr.Button("Try the example", size="sm")
        with gr.Row():
            self.start = gr.Button("Texture", variant="primary", elem_id="start", scale=2)
            self.cancel = gr.Button("Cancel", elem_id="cancel", min_width=90, interactive=False)
        self.status = gr.HTML(elem_id="status")
        self.next_picture = gr.HTML(elem_id="next")
        self.steps = gr.HTML(elem_id="steps")
        with gr.Accordion("Parts", open=False):
            parts: dict[str, Any] = {"multiselect": True, "allow_custom_value": True}
            self.only = gr.Dropdown([], label="Only these parts", info="Nodes or materials", elem_id="only", **parts)
            self.exclude = gr.Dropdown([], label="Not these parts", info="They keep their look", elem_id="not", **parts)
        with gr.Accordion("Metal and roughness", open=False):
            self.metallic = _Finish("Metalness", 1, "metallic")
            self.roughness = _Finish("Roughness", 0.5, "roughness")
        with gr.Accordion("Advanced", open=False):
            self.choice = MethodChoice(Settings.method, "main")
            self.size = gr.Radio(_TEXTURE_SIZES, value=Settings.texture_size, label="Texture size")
            self.uv = gr.Radio(get_args(UvChoice), value=Settings.uv, label="UVs", info="auto keeps usable ones")
            self.alpha = gr.Radio(get_args(AlphaChoice), value=Settings.alpha, label="Transparency")
        self.controls = [self.meshes, self.pictures, self.only, self.exclude, self.size, self.uv, self.alpha]
        self.controls += [*self.metallic.controls, *self.roughness.controls, *self.choice.controls]
        self.outputs = [self.status, self.next_picture, self.steps, self.cancel, self.only, self.exclude]
        example.click(self._example, None, [self.meshes, self.pictures], **SILENT)
        # A new mesh clears the choice of parts, which named the old one's.
        self.meshes.change(None, None, [self.only, self.exclude], js="() => [[], []]")

    def inputs(self, values: dict[Any, Any]) -> Inputs:
        """The files and parts, as the page's `values` have them."""
        lists = (values[control] or () for control in (self.meshes, self.pictures, self.only, self.exclude))
        return Inputs(*(tuple(map(str, names)) for names in lists))

    def settings(self, values: dict[Any, Any]) -> Settings:
        """The options, as the page's `values` have them."""
        shared = Settings(
            texture_size=values[self.size],
            uv=values[self.uv],
            alpha=values[self.alpha],
            metallic=self.metallic.value(values),
            roughness=self.roughness.value(values),
        )
        return self.choice.applied(shared, values)

    def properties(self, snapshot: Snapshot) -> Properties:
        """How this panel should look in `snapshot`."""
        outcome = snapshot.outcomes.get("main")
        return {
            self.status: {"value": status_html(snapshot)},
            self.next_picture: {"value": outcome.next_picture if outcome else ""},
            self.steps: {"value": _steps_html(snapshot.previews)},
            self.cancel: {"interactive": any(not job.is_stopped for job in snapshot.jobs)},
            self.only: {"choices": snapshot.part_names},
            self.exclude: {"choices": snapshot.part_names},
        }

    def _example(self) -> list[list[str]]:
        """The example's files.

        Its mask is put in as an alpha channel, so that nothing need be downloaded to cut it out.
        """
        folder = self._resources.served_folder()
        picture = Image.open(_EXAMPLE / "locomotive.jpg")
        picture.putalpha(Image.open(_EXAMPLE / "locomotive_mask.png").convert("L"))
        picture.save(folder / "locomotive.png")
        return [[str(shutil.copy(_EXAMPLE / "locomotive.glb", folder))], [str(folder / "locomotive.png")]]


def progress_html(snapshot: Snapshot) -> str:
    """What is going on in `snapshot`, or how the last job went wrong, as HTML."""
    html = wording.activity_html(snapshot.jobs)
    if snapshot.notice and (snapshot.notice.is_failure or not snapshot.jobs):
        html += wording.paragraphs([snapshot.notice.text], "failure" if snapshot.notice.is_failure else "status")
    return html


def status_html(snapshot: Snapshot) -> str:
    """The Texture tab's status in `snapshot`, as HTML: what is going on, what to do next, and the warnings."""
    html = progress_html(snapshot)
    scene = snapshot.scene
    if outcome := snapshot.outcomes.get("main"):
        html += wording.paragraphs([wording.summary(outcome.report)])
    elif not html:
        html = wording.paragraphs([_next_step(snapshot)])
    if scene and not snapshot.is_correcting:
        html += wording.doubts_html(scene)
    if scene:
        html += wording.paragraphs(
            [*scene.notes, *(outcome.warnings if outcome else scene.session.mesh_warnings)], "warning"
        )
    return html


def _next_step(snapshot: Snapshot) -> str:
    inputs = snapshot.form.inputs
    if not inputs.is_complete:
        if inputs.mesh_files:
            return "Add a picture of it."
        return "Add a mesh." if inputs.pictures else ""
    if snapshot.scene is None:
        return "Press Texture to go on."
    if "main" in snapshot.outdated:
        return "Something has changed since you pressed Texture. Press it again."
    return "Check the alignment, then press Texture."


def _steps_html(previews: list[Preview]) -> str:
    if not previews:
        return ""
    last = previews[-1]
    pictures = {"Guess": last.render, "Error": error_map(last.render, last.picture)}
    figures = "".join(
        f'<figure><img src="{drawings.data_url(to_bytes(pixels))}" alt=""><figcaption>{name}</figcaption></figure>'
        for name, pixels in pictures.items()
    )
    return f'<div class="steps">{figures}{drawings.error_curve([p.error for p in previews], last.steps)}</div>'
