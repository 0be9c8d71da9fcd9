"""See and correct how each picture lies over the mesh. static/alignment.js is the browser's half."""

import json
from typing import Any
from weakref import WeakKeyDictionary

import gradio as gr

from texbender.apps.viewer import drawings, wording
from texbender.apps.viewer.corrections import Brush, Click, Correction, Refit, Turn, Undo
from texbender.apps.viewer.scene import Scene, Shot, Step
from texbender.apps.viewer.visits import Visit
from texbender.apps.viewer.widgets import Properties, Wiring, static_text
from texbender.apps.viewer.workspace import Snapshot
from texbender.capture.window import bounds_of

# The page is redrawn several times a second, so each step's pictures are drawn once, and go when it does.
_DRAWN = WeakKeyDictionary[Step, dict[str, Any]]()
_THUMBNAILS = WeakKeyDictionary[Step, str]()


class AlignmentPanel:
    """One HTML component, whose value is the JSON that the script draws."""

    def __init__(self, wiring: Wiring) -> None:
        script = f"const TEMPLATE = {json.dumps(static_text('alignment.html'))};\n{static_text('alignment.js')}"
        self.board = gr.HTML("null", html_template="<span></span>", js_on_load=script, elem_id="alignment")
        self.outputs = [self.board]
        wiring.act([self.board.input], _on_event, each=True)

    def properties(self, snapshot: Snapshot, visit: Visit) -> Properties:
        """How this panel should look in `snapshot`, with the shot that `visit` has chosen."""
        if snapshot.scene is None or not snapshot.scene.shots:
            return {self.board: {"value": "null"}}
        shot = snapshot.scene.shot(visit.shown_shot) or snapshot.scene.shots[0]
        searching = wording.paragraphs(["Fitting the mesh…"])
        board = {
            **_drawings(shot, snapshot.scene),
            "name": shot.name,
            "shots": [_list_entry(other) for other in snapshot.scene.shots],
            "verdict": searching if snapshot.is_correcting else wording.verdict_html(shot.alignment),
            "angles": shot.step.angles,
            "canUndo": len(shot.steps) > 1,
            "isBusy": snapshot.is_correcting,
            "isBehind": snapshot.is_running("correct", "turn"),
        }
        return {self.board: {"value": json.dumps(board)}}


def _list_entry(shot: Shot) -> dict[str, str]:
    if shot.step not in _THUMBNAILS:
        _THUMBNAILS[shot.step] = drawings.data_url(drawings.picture_thumbnail(shot.alignment))
    return {"name": shot.name, "verdict": wording.VERDICTS[shot.alignment.verdict], "picture": _THUMBNAILS[shot.step]}


def _drawings(shot: Shot, scene: Scene) -> dict[str, Any]:
    assert scene.aligner is not None
    if shot.step not in _DRAWN:
        alignment = shot.alignment
        poses = [drawings.pose_thumbnail(scene.aligner, alignment, camera) for camera in alignment.candidates]
        left, top, width, height = bounds_of(alignment.mask)
        _DRAWN[shot.step] = {
            "picture": drawings.data_url(drawings.outlined(scene.aligner, alignment)),
            "poses": list(map(drawings.data_url, poses)),
            "middle": [(left + width / 2) / alignment.camera.width, (top + height / 2) / alignment.camera.height],
        }
    return _DRAWN[shot.step]


def _on_event(visit: Visit, _: dict[Any, Any], event: gr.EventData) -> None:
    """Act on an event of the script's. It names the shot that was on screen, which may have gone since."""
    scene = visit.workspace.snapshot().scene
    if scene is None or (shot := scene.shot(event.name)) is None:
        return
    visit.shown_shot = shot.name
    if correction := _correction(event, shot):
        visit.workspace.correct(shot.name, correction)


def _correction(event: gr.EventData, shot: Shot) -> Correction | None:
    match event.action:
        case "select" | "add" | "remove":
            return Click(tuple(event.at), event.action)
        case "paint" | "rub":
            return Brush(tuple(map(tuple, event.points)), event.radius, adds=event.action == "paint")
        case "turn":
            return Turn(tuple(event.angles))
        case "pose" if event.index < len(shot.alignment.candidates):
            return Refit(shot.alignment.candidates[event.index])
        case "refit":
            return Refit()
        case "undo":
            return Undo()
    return None
