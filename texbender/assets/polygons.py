"""Cut polygons into triangles, concave ones included."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np
from mapbox_earcut import triangulate_float64

from texbender.arrays import Array, dot, tangent_frame, unit
from texbender.assets.topology import area_vectors


def triangulate(points: Array, polygons: Sequence[Sequence[int]]) -> Array:
    """Cut polygons into triangles.

    Args:
        points: [V, 3].
        polygons: Each polygon's corners, as numbers of points.

    Returns:
        Faces [F, 3] into `points`: n − 2 for a polygon of n corners, in the polygons' order and winding.
    """
    by_size = defaultdict(list)
    for number, polygon in enumerate(polygons):
        by_size[len(polygon)].append(number)
    starts = np.cumsum([0] + [max(len(polygon) - 2, 0) for polygon in polygons])
    faces = np.empty((starts[-1], 3), np.int64)
    for size, numbers in by_size.items():
        if size < 3:
            continue
        rings = np.array([polygons[number] for number in numbers])
        step = np.arange(1, size - 1)
        fans = rings[:, np.stack([0 * step, step, step + 1], 1)]
        if size > 3:
            sides = points[fans[..., 1:]] - points[fans[..., :1]]
            turns = np.cross(sides[..., 0, :], sides[..., 1, :])
            normals = turns.sum(1)
            # A fan is right unless one of its triangles faces backwards, as in a concave polygon.
            for concave in np.flatnonzero((dot(turns, normals[:, None]) < 0).any(1)):
                fans[concave] = rings[concave][_cut_ears(points[rings[concave]], unit(normals[concave]))]
        faces[starts[numbers, None] + step - 1] = fans
    return faces


def _cut_ears(corners: Array, normal: Array) -> Array:
    flat = np.ascontiguousarray(corners @ np.stack(tangent_frame(normal), 1))
    ears = triangulate_float64(flat, np.array([len(flat)], np.uint32)).reshape(-1, 3).astype(np.int64)
    backwards = dot(area_vectors(corners[ears]), normal) < 0
    ears[backwards] = ears[backwards, ::-1]
    return np.pad(ears, ((0, len(flat) - 2 - len(ears)), (0, 0)))  # earcut skips corners that lie on a line
