"""What the page says: in plain words, with no command-line flags. All text is escaped here."""

from collections.abc import Iterable
from html import escape

import numpy as np

from texbender import Camera, Report, ViewState
from texbender.apps.viewer import drawings
from texbender.apps.viewer.jobs import Job
from texbender.apps.viewer.scene import Scene
from texbender.arrays import Array, unit
from texbender.toolkit import Remedy, Verdict

VERDICTS: dict[Verdict, str] = {"sure": "Placed", "check": "Check it", "not used": "Not used"}

_LEADS: dict[Verdict, str] = {
    "sure": "Placed. The mesh's outline, in yellow, follows the object.",
    "check": "Placed, but check that the mesh's outline, in yellow, follows the object.",
    "not used": "This picture is not used.",
}
_ADVICE: dict[Remedy, str] = {
    "point": "Choose “Select” and click the object. To use the picture as it is, choose a pose.",
    "outline": "If the bright area is not the object, click or paint to correct it.",
    "pose": "If the mesh faces the wrong way, choose another pose, or turn it.",
    "picture": "Another picture can fill that in.",
    "download": "Check the bright area, and correct it with the brush.",
}
_STAGES = {
    "load": "Reading the files",
    "download": "Downloading SAM 2.1, once, to cut objects out",
    "shape": "Studying the shape",
    "look": "Taking in the picture",
    "matte": "Cutting out the object",
    "camera": "Finding the pose",
    "model": "Loading the model",
    "light": "Finding the light",
    "unwrap": "Laying out UVs",
    "project": "Projecting the pictures",
    "complete": "Filling in the unseen sides",
    "voxelise": "Preparing the model's input",
    "encode": "Preparing the model's input",
    "sample": "Generating",
    "correct": "Applying the model's changes",
    "bake": "Baking the maps",
    "check": "Checking the result",
    "save": "Writing the files",
    "relight": "Rendering it in that light",
    "turntable": "Rendering the turntable",
}
# The library's messages are written for the command line.
_CONTROLS = {
    " Give a mask with --mask.": "",
    "--only": "“Only these parts”",
    "--except": "“Not these parts”",
    "--alpha generate and --adapter need": "Generated transparency needs",
    "--alpha generate": "generated transparency",
    "--method project": "“Project the pictures”",
    "--method open-loop": "“Model, open loop”",
    "--method feedback": "“Model, closed loop”",
    "--method guidance": "“Model, guidance”",
    "or give a camera": "or choose a pose",
}
_NOTABLE_SLANT = 0.35  # a component of a unit direction, from which it is worth naming


def in_page_terms(text: str) -> str:
    """`text` with the page's controls in place of the command line's options."""
    for option, control in _CONTROLS.items():
        text = text.replace(option, control)
    return text


def paragraphs(texts: Iterable[str], style: str = "status") -> str:
    """The HTML for `texts`, a paragraph each. The `style` is status, warning or failure."""
    return "".join(f'<p class="{style}">{escape(in_page_terms(text))}</p>' for text in texts)


def activity_html(jobs: list[Job]) -> str:
    """What the first of `jobs` is doing. Empty if there is none."""
    if not jobs:
        return ""
    job = jobs[0]
    if job.is_stopped:
        return paragraphs(["Stopping…" if len(jobs) == 1 else "Stopping, and then starting again…"])
    if job.stage is None:
        return paragraphs(["Waiting for its turn…"])
    side = f"{job.target}: " if job.kind == "texture" and job.target != "main" else ""
    stage = _STAGES.get(job.stage, "Working")
    return f'<p class="status">{side}{stage}… <progress value="{job.fraction:.2f}"></progress></p>'


def verdict_html(state: ViewState) -> str:
    """The verdict on `state`, with the reasons for it and what to do, as HTML."""
    notes = [doubt.reason for doubt in state.doubts]
    remedies = [doubt.remedy for doubt in state.doubts]
    if state.rivals:
        notes.append(f"Another pose, {state.rivals[0].degrees:.0f}° away, fits almost as well.")
        remedies.append("pose")
    notes += [_ADVICE[remedy] for remedy in dict.fromkeys(remedies)]
    return paragraphs([_LEADS[state.verdict]]) + paragraphs([" ".join(notes)] if notes else [], "warning")


def doubts_html(scene: Scene) -> str:
    """A line of HTML for each picture of `scene` that is not surely placed."""
    lines = {"check": "Check {} under Alignment.", "not used": "{} is not used. Alignment says why."}
    doubted = [shot for shot in scene.shots if shot.state.verdict != "sure"]
    return paragraphs((lines[shot.state.verdict].format(shot.name) for shot in doubted), "warning")


def summary(report: Report) -> str:
    """A sentence on how the result with this `report` was made."""
    how = f"{report['model']}, {report['method']}" if report["model"] else "projection"
    return f"Done, by {how}."


def next_picture_html(report: Report, scene: Scene) -> str:
    """How much `scene`'s pictures show, by the `report`, and the side that one more should show, as HTML."""
    surface = report["surface"]
    text = (
        f"The pictures show {surface['seen']:.0%} of the surface. "
        f"{surface['copied']:.0%} is copied from them, and {surface['invented']:.0%} is invented."
    )
    first = next((shot for shot in scene.shots if shot.state.verdict != "not used"), None)
    if not (view := surface["next_view"]) or first is None:
        return paragraphs([text])
    towards = unit(Camera.orbit(np.zeros(3), 1, view["azimuth"], view["elevation"], 90, 1).position)
    text += f" One more picture would show another {view['would_show']:.0%}."
    text += f" Take it {side_in_words(first.state, towards)}, as {first.name} sees the object."
    sketch = drawings.data_url(first.state.orbit_picture(view["azimuth"], view["elevation"]))
    return f'<div class="next"><img src="{sketch}" alt="The mesh from that side">{paragraphs([text])}</div>'


def side_in_words(state: ViewState, towards: Array) -> str:
    """Where a camera in the mesh's unit direction `towards` [3] stands, as seen in `state`'s picture."""
    right, down, away = state.camera.rotation @ towards
    axes = ((away, "behind", "the front"), (right, "the right", "the left"), (down, "below", "above"))
    words = [plus if value > 0 else minus for value, plus, minus in axes if abs(value) > _NOTABLE_SLANT]
    return "from " + " and ".join(words)
