"""What the page says: in plain words, with no command-line flags. The page shows all of it as text."""

from collections.abc import Iterable
from typing import Literal, TypedDict

import numpy as np

from texbender import Camera, Report, ViewState
from texbender.apps.viewer.jobs import Job
from texbender.apps.viewer.scene import Scene
from texbender.apps.viewer.snapshots import Snapshot
from texbender.arrays import Array, unit
from texbender.toolkit import Remedy, Verdict

Style = Literal["status", "warning", "failure"]

VERDICTS: dict[Verdict, str] = {"sure": "Placed", "check": "Check it", "not used": "Not used"}
# Each setting's control, and the values that it takes.
CONTROL_NAMES = {
    "method": ("Method", "one of those listed"),
    "seed": ("Seed", "a whole number, 0 or more"),
    "texture_size": ("Texture size", "one of those listed"),
    "uv": ("UVs", "one of those listed"),
    "alpha": ("Transparency", "one of those listed"),
    "metallic": ("Metalness", "from 0 to 1, or empty to have it estimated"),
    "roughness": ("Roughness", "from 0 to 1, or empty to have it estimated"),
}

_METHODS = {"feedback": "the closed loop", "guidance": "guidance", "open-loop": "the open loop"}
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
    "download": "Downloading SAM 2.1, once, to mask objects",
    "shape": "Studying the shape",
    "look": "Taking in the picture",
    "matte": "Masking the object",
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
    "view": "Rendering the view",
    "relight": "Rendering it in that light",
    "turntable": "Rendering the turntable",
}
# The library's messages are written for the command line.
_CONTROLS = {
    " Give a mask with --mask.": "",
    " `texbender inspect` lists its loose shells too.": "",
    "--only '*' textures": "“Texture only this”, with the part *, textures",
    "--only": "“Texture only this”",
    "--except": "“Leave this as it is”",
    "--fill": "The fill for",
    "--existing match": "“Match”",
    "--existing keep": "“Keep”",
    "--alpha generate and --adapter need": "Generated transparency needs",
    "--alpha generate": "generated transparency",
    "--method project": "“Projection”",
    "--method open-loop": "“Open loop”",
    "--method feedback": "“Closed loop”",
    "--method guidance": "“Guidance”",
    "or give a camera": "or choose a pose",
}
_PASSING_NOTE = "Downloading "  # starts a note that is of no use once its job has ended
_MOST_NAMED = 3  # pictures in doubt; more are counted
_NOTABLE_TILT = 0.35  # a component of a unit direction, from which it is worth naming


class Line(TypedDict):
    """One paragraph."""

    text: str
    style: Style


def lines(texts: Iterable[str], style: Style = "status") -> list[Line]:
    """A paragraph in `style` for each of `texts`, with the page's controls in place of the command line's options."""
    found = []
    for text in texts:
        for option, control in _CONTROLS.items():
            text = text.replace(option, control)
        found.append(Line(text=text, style=style))
    return found


def activity(jobs: list[Job]) -> str:
    """What the first of `jobs` is doing."""
    job = jobs[0]
    if job.is_stopped:
        return "Stopping…" if len(jobs) == 1 else "Stopping, and then starting again…"
    if job.stage is None:
        return "Waiting for its turn…"
    side = f"{job.target}: " if job.kind == "texture" and job.target != "main" else ""
    return f"{side}{_STAGES.get(job.stage, 'Working')}…"


def notice(snapshot: Snapshot) -> list[Line]:
    """How the last job in `snapshot` went wrong, or was stopped."""
    last = snapshot.notice
    if last and (last.is_failure or not snapshot.jobs):
        return lines([last.text], "failure" if last.is_failure else "status")
    return []


def status(snapshot: Snapshot) -> list[Line]:
    """How things stand in `snapshot`: what to do next, and the warnings."""
    found = notice(snapshot)
    scene = snapshot.scene
    if outcome := snapshot.outcomes.get("main"):
        found += lines([summary(outcome.result.report)])
    elif not found and not snapshot.jobs:
        found = lines(filter(None, [_next_step(snapshot)]))
    found += lines(snapshot.jobs[0].notes if snapshot.jobs else [])
    if scene is None:
        return found
    if not snapshot.is_correcting:
        found += lines(_doubted(scene), "warning")
    warnings = [*scene.notes, *(note for note in snapshot.notes if not note.startswith(_PASSING_NOTE))]
    if outcome:
        report = outcome.result.report
        warnings += outcome.warnings
        unasked = [part for part in report["left_out"] if part["kind"] != "not chosen"]
        warnings += [f"{part['node']} was left as it was: {part['why']}." for part in unasked[:_MOST_NAMED]]
        if report["could_match"]:
            warnings.append("The mesh's own texture shows the same object. “Match” keeps it where no picture sees.")
    return found + lines(warnings if outcome else [*warnings, *scene.session.mesh_warnings], "warning")


def _next_step(snapshot: Snapshot) -> str:
    inputs = snapshot.form.inputs
    if not snapshot.form.is_complete:
        if inputs.mesh_files:
            return "Add a picture or a video of it, or click a part to fill it."
        return "Add a mesh." if inputs.pictures else ""
    if snapshot.scene is None:
        return "Press Texture to go on."
    if "main" in snapshot.outdated:
        return "Something has changed since you pressed Texture. Press it again."
    return "Check the alignment, then press Texture." if inputs.pictures else "Press Texture."


def _doubted(scene: Scene) -> Iterable[str]:
    one = {"check": "Check {} under Alignment.", "not used": "{} is not used. Alignment says why."}
    many = {"check": "Check {} pictures under Alignment.", "not used": "{} pictures are not used. Alignment says why."}
    for verdict in one:
        names = [shot.name for shot in scene.shots if shot.state.verdict == verdict]
        yield from map(one[verdict].format, names) if len(names) <= _MOST_NAMED else [many[verdict].format(len(names))]


def verdict(state: ViewState) -> list[Line]:
    """The verdict on `state`, with the reasons for it and what to do."""
    notes = [doubt.reason for doubt in state.doubts]
    remedies = [doubt.remedy for doubt in state.doubts]
    if state.rivals:
        notes.append(f"Another pose, {state.rivals[0].degrees:.0f}° away, fits almost as well.")
        remedies.append("pose")
    notes += [_ADVICE[remedy] for remedy in dict.fromkeys(remedies)]
    return lines([_LEADS[state.verdict]]) + lines([" ".join(notes)] if notes else [], "warning")


def summary(report: Report) -> str:
    """A sentence on how the result with this `report` was made."""
    if report["model"]:
        return f"Done, by {_METHODS.get(report['method'], report['method'])}, with the model {report['model']}."
    return "Done, by projection." if report["views"] else "Done."


def coverage(report: Report, scene: Scene) -> str:
    """How much `scene`'s pictures show, by the `report`, and the side that one more should show."""
    surface = report["surface"]
    if (first := first_placed(scene)) is None:
        return ""
    shares = {"is copied from them": surface["copied"], "is invented": surface["invented"], "is kept": surface["kept"]}
    text = f"The pictures show {surface['seen']:.0%} of the surface"
    text += "".join(f"; {share:.0%} {what}" for what, share in shares.items() if round(100 * share)) + "."
    if (view := surface["next_view"]) and report["existing"] != "keep":
        towards = unit(Camera.orbit(np.zeros(3), 1, view["azimuth"], view["elevation"], 90, 1).position)
        text += f" One more picture would show another {view['would_show']:.0%}."
        text += f" Take it {side_in_words(first, towards)}, as {first.name} sees the object."
    return text


def first_placed(scene: Scene) -> ViewState | None:
    """The state of the first picture of `scene` that is used."""
    return next((shot.state for shot in scene.shots if shot.state.verdict != "not used"), None)


def side_in_words(state: ViewState, towards: Array) -> str:
    """Where a camera in the mesh's unit direction `towards` [3] stands, as seen in `state`'s picture."""
    right, down, away = state.camera.rotation @ towards
    axes = ((away, "behind", "the front"), (right, "the right", "the left"), (down, "below", "above"))
    words = [plus if value > 0 else minus for value, plus, minus in axes if abs(value) > _NOTABLE_TILT]
    return "from " + " and ".join(words)
