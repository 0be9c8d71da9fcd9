"""See and correct how each picture lies over the mesh. static/alignment.js is the browser's half."""

import json
from typing import Any
from weakref import WeakKeyDictionary

import gradio as gr

from texbender import ViewState
from texbender.apps.viewer import drawings, wording
from texbender.apps.viewer.corrections import Brush, Click, Correction, Refit, Turn, Undo
from texbender.apps.viewer.scene import Shot
from texbender.apps.viewer.visits import Visit
from texbender.apps.viewer.widgets import Properties, Wiring, static_text
from texbender.apps.viewer.workspace import Snapshot

# The page is redrawn several times a second, so each state's pictures are drawn once, and go when it does.
_DRAWN = WeakKeyDictionary[ViewState, dict[str, Any]]()
_THUMBNAILS = WeakKeyDictionary[ViewState, str]()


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
            **_drawings(shot.state),
            "name": shot.name,
            "shots": [_list_entry(other) for other in snapshot.scene.shots],
            "verdict": searching if snapshot.is_correcting else wording.verdict_html(shot.state),
            "angles": shot.turn or (0, 0, 0),
            "canUndo": shot.can_undo,
            "isBusy": snapshot.is_correcting,
            "isBehind": snapshot.is_running("correct", "turn"),
        }
        return {self.board: {"value": json.dumps(board)}}


def _list_entry(shot: Shot) -> dict[str, str]:
    if shot.state not in _THUMBNAILS:
        _THUMBNAILS[shot.state] = drawings.data_url(shot.state.picture(drawings.THUMBNAIL_SIDE))
    return {"name": shot.name, "verdict": wording.VERDICTS[shot.state.verdict], "picture": _THUMBNAILS[shot.state]}


def _drawings(state: ViewState) -> dict[str, Any]:
    if state not in _DRAWN:
        left, top, width, height = state.bounds
        _DRAWN[state] = {
            "picture": drawings.data_url(state.overlay()),
            "poses": [drawings.data_url(state.pose_picture(pose, drawings.THUMBNAIL_SIDE)) for pose in state.poses],
            "middle": [(left + width / 2) / state.size[0], (top + height / 2) / state.size[1]],
        }
    return _DRAWN[state]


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
        case "pose" if event.index < len(shot.state.poses):
            return Refit(shot.state.poses[event.index])
        case "refit":
            return Refit()
        case "undo":
            return Undo()
    return None
