"""Projective texturing: read each texel from the de-lit pictures."""

import numpy as np

from texbender.appearance.observation import Seen
from texbender.arrays import Array
from texbender.fusion.evidence import Evidence
from texbender.geometry.surface import Surface
from texbender.parallel import in_threads
from texbender.texturing.bake import Canvas, chunks

_PROBE_LEAN = 0.9  # each face is probed at its middle, and at three points that lean this much towards a corner


def face_priority(surface: Surface, evidence: Evidence) -> Array:
    """[F]: how well the pictures in `evidence` show each face of `surface`."""
    leans = np.eye(4, 3) * _PROBE_LEAN
    probes = (1 / 3 + leans) @ surface.corners / (1 + leans.sum(1, keepdims=True))
    side = surface.side
    views = in_threads(lambda k: evidence.look_up(probes[:, k], surface.normals, surface.patch, side=side), range(4))
    return np.sum([view.confidence * view.detail for view in views], 0)


def read_pictures(surface: Surface, canvas: Canvas, evidence: Evidence) -> Seen:
    """What the pictures in `evidence` show at each point of `canvas`, which lies on `surface`."""
    normals = surface.normals.astype(np.float32)
    patch = surface.patch.astype(np.int32)
    side = surface.side
    count = len(canvas.face)
    seen = Seen(np.empty((count, 3), np.float32), *np.empty((2, count), np.float32))

    def look_up(part: slice) -> None:
        face = canvas.face[part]
        own = evidence.look_up(canvas.points[part], normals.take(face, 0), patch.take(face), side=side.take(face))
        seen.colour[part] = own.colour
        seen.confidence[part] = own.confidence
        seen.detail[part] = own.detail

    list(in_threads(look_up, chunks(count)))
    return seen
