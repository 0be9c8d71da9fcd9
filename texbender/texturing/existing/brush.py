"""`--existing keep`: paint what the pictures cover, and nothing else."""

from collections.abc import Sequence

import numpy as np

from texbender.appearance.observation import SURE
from texbender.arrays import Array, smoothstep
from texbender.fusion.evidence import Evidence
from texbender.geometry.surface import Surface
from texbender.texturing.bake import Canvas
from texbender.texturing.editing import Brush
from texbender.texturing.existing.touch_ups import TouchUp, laid_over
from texbender.texturing.projection import face_priority, read_pictures


def brush_of(surface: Surface, touch_ups: Sequence[TouchUp], evidence: Evidence) -> Brush:
    """The paint of the `touch_ups` on `surface`, over what the other pictures' `evidence` shows."""
    reach = sum((touch_up.reach(surface) for touch_up in touch_ups), np.zeros(len(surface.faces)))
    if evidence.observations:
        priority = face_priority(surface, evidence)
        reach += priority / max(priority.max(), 1e-9)

    def stroke(canvas: Canvas) -> Array:
        strokes = [touch_up.stroke(surface, canvas.face, canvas.points) for touch_up in touch_ups]
        if evidence.observations:
            seen = read_pictures(surface, canvas, evidence)
            over_white = np.maximum(seen.colour.max(1, keepdims=True), 1)
            strokes.append(np.column_stack([seen.colour / over_white, smoothstep(seen.confidence, 0, SURE)]))
        return laid_over(strokes)

    return Brush(reach, stroke)
