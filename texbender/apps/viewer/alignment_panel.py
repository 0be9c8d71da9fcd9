"""See and fix how each picture lies over the mesh."""

from collections.abc import Callable
from typing import Any

import gradio as gr
import numpy as np

from texbender.apps.viewer import drawings
from texbender.apps.viewer.session import QUEUED, QUICK, Session, plain_errors
from texbender.apps.viewer.workspace import Workspace
from texbender.recovery.aligner import turned
from texbender.recovery.alignment import Alignment

_ADD, _REMOVE = "#00c853", "#ff1744"


class AlignmentPanel:
    def __init__(self, state: gr.State) -> None:
        self.which = gr.Radio([], label="Picture", visible=False)
        self.overlay = gr.Image(
            label="Alignment", interactive=False, height=420, buttons=["fullscreen"], elem_id="overlay"
        )
        self.overlap = gr.HTML(elem_id="overlap")
        with gr.Accordion("Choose another pose", open=False):
            self.candidates = gr.Gallery(
                show_label=False, columns=4, height=360, allow_preview=False, buttons=[], elem_id="poses"
            )
        with gr.Accordion("Turn the camera", open=False):
            self.angles = [gr.Slider(-180, 180, 0, step=1, label=name) for name in ("Around", "Up and down", "Roll")]
            refit = gr.Button("Refit from here")
        with gr.Accordion("Correct the matte", open=False) as brushing:
            self.editor = gr.ImageEditor(
                label="Green adds to the object, and red takes away",
                sources=(),
                transforms=(),
                layers=False,
                format="png",
                brush=gr.Brush(colors=[_ADD, _REMOVE], color_mode="fixed"),
                buttons=[],
                visible=False,  # it draws without pause, so it exists only while it is used
                elem_id="brush",
            )
            apply = gr.Button("Apply and refit")
        self.outputs: list[Any] = [self.which, self.overlay, self.overlap, self.candidates, self.editor, *self.angles]
        given = [state, self.which]
        brushing.expand(self._editor, given, self.editor, **QUICK)
        brushing.collapse(lambda: gr.ImageEditor(visible=False), None, self.editor, **QUICK)
        self.which.input(self.shown, given, self.outputs, **QUEUED)
        self.candidates.select(self._pick, given, self.outputs, **QUEUED)
        gr.on([angle.release for angle in self.angles], self._turn, given + self.angles, self.outputs[1:3], **QUEUED)
        refit.click(self._refit, given + self.angles, self.outputs, **QUEUED)
        apply.click(self._brush, [*given, self.editor], self.outputs, **QUEUED)

    def shown(self, session: Session, number: int | None = 0) -> dict[Any, Any]:
        if not (space := session.workspace) or not space.alignments:
            return dict.fromkeys(self.outputs[1:5]) | {self.which: gr.Radio(visible=False)}
        alignment, names = (
            space.alignments[number or 0],
            [(space.scrubbed(each.name), n) for n, each in enumerate(space.alignments)],
        )
        poses = [drawings.pose_thumbnail(space.aligner, alignment, camera) for camera in alignment.candidates]
        return {
            self.which: gr.Radio(names, value=number or 0, visible=len(names) > 1),
            **self._outlined(session, space, alignment),
            self.candidates: poses,
            self.editor: {"background": drawings.matted(alignment), "layers": [], "composite": None},
            **dict.fromkeys(self.angles, 0),
        }

    def _editor(self, session: Session, number: int | None) -> gr.ImageEditor:
        return gr.ImageEditor(self.shown(session, number)[self.editor], visible=True)

    def _outlined(self, session: Session, space: Workspace, alignment: Alignment) -> dict[Any, Any]:
        text = f"The mesh's outline (yellow) and the matte overlap by {alignment.overlap:.1%}."
        notes = [doubt.reason for doubt in alignment.doubts]
        if alignment.rivals:
            notes.append("Another pose fits almost as well. If the result is turned, choose it below.")
        return {
            self.overlay: drawings.outlined(space.aligner, alignment),
            self.overlap: session.message_html(text, notes),
        }

    def _changed(
        self, session: Session, number: int | None, change: Callable[[Workspace, Alignment], Alignment]
    ) -> dict[Any, Any]:
        if (space := session.workspace) and space.alignments:
            with plain_errors(space.scrubbed):
                space.edit(number or 0, change(space, space.alignments[number or 0]))
        return self.shown(session, number)

    def _pick(self, session: Session, number: int | None, event: gr.SelectData) -> dict[Any, Any]:
        return self._changed(
            session, number, lambda s, a: s.aligner.refitted(s.aligner.moved(a, a.candidates[event.index]))
        )

    def _turn(self, session: Session, number: int | None, around: float, above: float, roll: float) -> dict[Any, Any]:
        if not (space := session.workspace) or not space.alignments:
            return {self.overlay: None}
        alignment = space.alignments[number or 0]
        shown = self._outlined(
            session, space, space.aligner.moved(alignment, turned(alignment.camera, around, above, roll))
        )
        return shown | {
            self.overlap: shown[self.overlap] + session.message_html("Refit to use this pose.", kind="warning")
        }

    def _refit(self, session: Session, number: int | None, around: float, above: float, roll: float) -> dict[Any, Any]:
        return self._changed(
            session, number, lambda s, a: s.aligner.refitted(s.aligner.moved(a, turned(a.camera, around, above, roll)))
        )

    def _brush(self, session: Session, number: int | None, drawing: dict[str, Any] | None) -> dict[Any, Any]:
        if not drawing or not drawing["layers"]:
            return self.shown(session, number)
        strokes = np.asarray(drawing["layers"][0], np.float32) / 255
        adds = strokes[..., 1] > strokes[..., 0]
        return self._changed(
            session, number, lambda s, _: s.brushed(number or 0, strokes[..., 3] * adds, strokes[..., 3] * ~adds)
        )
