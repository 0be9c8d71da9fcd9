"""Cut polygons into triangles, and put them together again.

glTF holds only triangles, whose vertices are split wherever a UV or a normal changes. So a converted primitive records
which triangles were one polygon, and which vertices were one. Writers of other formats undo both from that.
"""

import base64
import zlib
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from mapbox_earcut import triangulate_float64

from texbender.arrays import Array, dot, label_rows, tangent_frame, unit
from texbender.assets.gltf import Json
from texbender.assets.limits import check_limit
from texbender.assets.topology import area_vectors

VERTEX_ID = "_VERTEX_ID"  # the attribute that holds each vertex's number in the source file
MOST_VERTEX_IDS = 1 << 24  # that a float32 attribute tells apart
POLYGONS_KEY = "texbender_polygons"  # in a primitive's extras: a bit for each triangle, set if it starts a polygon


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
    check_limit(starts[-1], "faces")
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
    """The n − 2 triangles of a concave polygon. The first of them starts at its first corner, as a fan's does."""
    count = len(corners)
    flat = np.ascontiguousarray((corners - corners[0]) @ np.stack(tangent_frame(normal), 1))
    ears = triangulate_float64(flat, np.array([count], np.uint32)).reshape(-1, 3).astype(np.int64)
    backwards = dot(area_vectors(corners[ears]), normal) < 0
    ears[backwards] = ears[backwards, ::-1]
    # earcut skips corners that lie on a line. Each gets a triangle with no area, which keeps it in the outline.
    used = np.union1d(ears, [0] if not len(ears) else ears[0])
    skipped = np.setdiff1d(np.arange(count), used)
    before = used[np.searchsorted(used, skipped) - 1]
    ears = np.r_[ears, np.c_[before, skipped, (skipped + 1) % count]]
    ears = np.pad(ears, ((0, max(count - 2 - len(ears), 0)), (0, 0)))[: count - 2]
    first, corner = divmod(int(ears.argmin()), 3)
    ears[first] = np.roll(ears[first], -corner)
    return np.roll(ears, -first, 0)


def polygon_of_triangles(sizes: Sequence[int] | Array) -> Array:
    """[F]: the polygon that each of `triangulate`'s faces comes from, for polygons of these `sizes`."""
    return np.repeat(np.arange(len(sizes)), (np.asarray(sizes, np.int64) - 2).clip(0))


def record_polygons(primitive: Json, polygon: Array) -> None:
    """Record in `primitive` the `polygon` [F] of each of its triangles. Those of one polygon follow each other."""
    starts = np.r_[True, polygon[1:] != polygon[:-1]]
    if not starts.all():
        packed = zlib.compress(np.packbits(starts).tobytes())
        primitive.setdefault("extras", {})[POLYGONS_KEY] = base64.b64encode(packed).decode()
    elif isinstance(primitive.get("extras"), dict):
        primitive["extras"].pop(POLYGONS_KEY, None)


def recorded_polygons(primitive: Json, count: int) -> Array:
    """[count]: the polygon, counted from 0, of each of `primitive`'s `count` triangles."""
    extras = primitive.get("extras")
    if not (isinstance(extras, dict) and POLYGONS_KEY in extras):
        return np.arange(count)
    size = -(-count // 8)
    packed = zlib.decompressobj().decompress(base64.b64decode(extras[POLYGONS_KEY]), size + 1)
    if len(packed) != size:  # another program has changed the triangles
        return np.arange(count)
    starts = np.unpackbits(np.frombuffer(packed, np.uint8), count=count)
    starts[:1] = 0
    return np.cumsum(starts, dtype=np.int64)


@dataclass(frozen=True)
class Rings:
    """G polygons with K corners in all."""

    sizes: Array  # [G]
    corners: Array  # [K], polygon after polygon, as numbers among the triangles' 3·F corners


def rings_of(faces: Array, polygon: Array) -> Rings:
    """Join triangles into the polygons that they were cut from.

    Args:
        faces: [F, 3]. Corners have the same number if they agree in position and in every other value.
        polygon: [F], rising.

    Returns:
        The polygons, in order. Triangles that no longer have one simple outline stay triangles.
    """
    polygon = np.unique(polygon, return_inverse=True)[1]
    counts = np.bincount(polygon)
    owner = np.repeat(polygon, 3)
    first, start = label_rows(np.c_[owner, faces.ravel()])
    end = np.roll(start.reshape(-1, 3), -1, 1).ravel()
    is_outline = ~np.isin(start * len(first) + end, end * len(first) + start)
    following = np.arange(len(first))
    following[start[is_outline]] = end[is_outline]

    offsets = np.cumsum(counts + 2) - (counts + 2)
    walk = np.empty((counts + 2).sum(), np.int64)
    walking = np.arange(len(counts))
    at = start[3 * (np.cumsum(counts) - counts)]
    for step in range(counts.max() + 2):
        goes_on = counts[walking] + 2 > step
        walking = walking[goes_on]
        at = at[goes_on]
        walk[offsets[walking] + step] = at
        at = following[at]

    # A whole polygon's walk meets each of its vertices once.
    is_whole = np.bincount(owner[first]) == counts + 2
    is_whole[owner[first[np.bincount(walk, minlength=len(first)) != 1]]] = False
    loose = np.flatnonzero(~is_whole[owner])
    owner_in_walk = np.repeat(np.arange(len(counts)), counts + 2)
    in_whole = is_whole[owner_in_walk]
    order = np.argsort(np.r_[owner_in_walk[in_whole], owner[loose]], kind="stable")
    sizes = np.repeat(np.where(is_whole, counts + 2, 3), np.where(is_whole, 1, counts))
    return Rings(sizes, np.r_[first[walk[in_whole]], loose][order])
