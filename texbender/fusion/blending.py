"""Colour any point of the mesh from the few frames that show it best."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from texbender.appearance.observation import Seen
from texbender.arrays import Array, compiled, to_linear
from texbender.fusion.source import Source

FROM_BEHIND = 0.02  # of its quality is left to a picture that shows the other of two faces that lie back to back
SHARPEST = 0.75  # the least quality in a blend that is quick and sharp, but noisier

_SELECTIVITY = 3  # a frame's weight is its quality to this power
_LEAST_QUALITY = 0.4  # of the best frame's; a worse frame has no weight
_DEPTH_TOLERANCE = 2.0  # map pixel widths, on a surface that faces the camera
_LEAST_FACING = 0.15  # cosine; the tolerance grows as the surface turns away, but no further than this
_OTHER_SIDE = -0.3  # a cosine between normals, under which a pixel shows the other side of a thin wall
_OTHER_SLOPE = 1e-3  # the weight of a pixel across a crease, when corrections are interpolated
_FACET = 0.9  # a cosine; a face this near to the shading normal follows that, so that blends show no facets
_FACET_GAIN = 0.2  # about the most that this adds to its cosine to the camera
_GRAZING = (0.05, 0.3)  # the cosine to the camera, from no confidence to full
_TABLE_STEPS = 8  # to each level of a byte
_LINEAR = to_linear(np.arange(255 * _TABLE_STEPS + 1) / (255 * _TABLE_STEPS)).astype(np.float32)
LINEAR = _LINEAR[::_TABLE_STEPS].copy()  # of each byte


def qualities(sources: Sequence[Source], points: Array, normals: Array) -> Array:
    """[V, P]: the sharp pixels per unit of surface that `sources` have at `points` with `normals`, by preference."""
    return _rated(sources, _query(points, normals, 0, 0), 0.0)[0]


def shares(sources: Sequence[Source], points: Array, normals: Array) -> Array:
    """[V, P]: the part that each of the `sources` has in the blend at `points` with `normals`."""
    rated, best = _rated(sources, _query(points, normals, 0, 0), _LEAST_QUALITY)
    weights = ((rated / (best + 1e-20)) ** _SELECTIVITY - _LEAST_QUALITY**_SELECTIVITY).clip(0)
    return weights / (weights.sum(0) + 1e-20)


def blend(
    sources: Sequence[Source],
    points: Array,
    normals: Array,
    slack: Array | float = 0.0,
    side: Array | int = 0,
    least: float = _LEAST_QUALITY,
) -> Seen:
    """Mix the frames at points of the mesh. Each is warped and levelled first, so no seam shows.

    Args:
        sources: The frames.
        points: [P, 3], in the unit frame.
        normals: [P, 3], outward.
        slack: How far off the surface the points may lie: one distance, or [P].
        side: `Surface.side` at each.
        least: A frame has no weight where its quality is under this share of the best one's.

    Returns:
        What the frames show at each, and how well.
    """
    query = _query(points, normals, slack, side)
    rated, best = _rated(sources, query, least)
    sums = np.zeros((len(points), 5), np.float32)
    for source, quality in zip(sources, rated, strict=True):
        maps = source.geometry, source.quality, source.gain, source.shift
        _add(*source.optics, maps, source.picture, _LINEAR, query, best, quality, sums, least)
    colour = sums[:, :3] / np.maximum(sums[:, 3:4], np.float32(1e-12))
    return Seen(colour, sums[:, 4].copy(), best)


def _query(points: Array, normals: Array, slack: Array | float, side: Array | int) -> tuple[Array, ...]:
    vectors = (np.ascontiguousarray(values, np.float32) for values in (points, normals))
    return *vectors, np.full(len(points), slack, np.float32), np.full(len(points), side, np.int8)


def _rated(sources: Sequence[Source], query: tuple[Array, ...], least: float) -> tuple[Array, Array]:
    """Each frame's quality at each point, [V, P], and the best. One under `least` times the best may be left zero."""
    best = np.zeros(len(query[0]), np.float32)
    rated = np.zeros((len(sources), len(best)), np.float32)
    for source, own in zip(sources, rated, strict=True):
        _rate(*source.optics, source.geometry, source.quality, query, best, own, least)
    return rated, best


@compiled
def _locate(projection: Array, optics: tuple[float, ...], points: Array, normals: Array, i: int) -> tuple[Any, ...]:
    """Point `i`'s column and row on the maps, its depth, and its normal's cosine to the camera."""
    px, py, pz = points[i, 0], points[i, 1], points[i, 2]
    depth = projection[2, 0] * px + projection[2, 1] * py + projection[2, 2] * pz + projection[2, 3]
    x = (projection[0, 0] * px + projection[0, 1] * py + projection[0, 2] * pz + projection[0, 3]) / depth
    y = (projection[1, 0] * px + projection[1, 1] * py + projection[1, 2] * pz + projection[1, 3]) / depth
    dx, dy, dz = optics[0] - px, optics[1] - py, optics[2] - pz
    cosine = (dx * normals[i, 0] + dy * normals[i, 1] + dz * normals[i, 2]) / np.sqrt(dx * dx + dy * dy + dz * dz)
    return x, y, depth, cosine


@compiled
def _corner(
    geometry: Array, normals: Array, i: int, x: float, y: float, depth: float, tolerance: float, corner: int
) -> tuple[Any, ...]:
    """One of the four pixels round point `i`: row, column, bilinear weight if it shows the point, and like slope."""
    column = np.uint32(np.uint32(x) + (corner & 1))
    row = np.uint32(np.uint32(y) + (corner >> 1))
    alike = geometry[row, column, 1] * normals[i, 0] + geometry[row, column, 2] * normals[i, 1]
    alike += geometry[row, column, 3] * normals[i, 2]
    is_shown = (abs(geometry[row, column, 0] - depth) < tolerance) & (alike > _OTHER_SIDE)
    return row, column, (1 - abs(x - column)) * (1 - abs(y - row)) * is_shown, alike


@compiled
def _rate(
    projection: Array,
    optics: tuple[float, ...],
    geometry: Array,
    quality: Array,
    query: tuple[Array, ...],
    best: Array,
    rated: Array,
    least: float,
) -> None:
    """Write one frame's quality at each point to `rated`, unless it is far below the `best`, and raise that."""
    points, normals, slack, side = query
    focal, sharp_pixels = optics[3:]
    height, width, _ = geometry.shape
    for i in range(len(points)):
        x, y, depth, cosine = _locate(projection, optics, points, normals, i)
        detail = focal * sharp_pixels / depth * (FROM_BEHIND if side[i] * cosine < 0 else 1.0)
        if not (detail * (abs(cosine) + _FACET_GAIN) > least * best[i] and 0 <= x < width - 1 and 0 <= y < height - 1):
            continue
        tolerance = _DEPTH_TOLERANCE * depth / focal / max(abs(cosine), _LEAST_FACING) + 2 * slack[i]
        preference = 0.0
        for corner in range(4):
            row, column, weight, alike = _corner(geometry, normals, i, x, y, depth, tolerance, corner)
            facing = quality[row, column, 2] if alike > _FACET else abs(cosine)
            preference += weight * quality[row, column, 0] * min(facing, abs(cosine) + _FACET_GAIN)
        rated[i] = detail * preference
        best[i] = max(best[i], rated[i])


@compiled
def _add(
    projection: Array,
    optics: tuple[float, ...],
    maps: tuple[Array, ...],
    picture: Array,
    linear: Array,
    query: tuple[Array, ...],
    best: Array,
    rated: Array,
    sums: Array,
    least: float,
) -> None:
    """Add one frame's weighted colour and its weight to `sums` [P, 5], whose last column is the best confidence."""
    points, normals, slack, _ = query
    geometry, quality, gain, shift = maps
    zoom_x = picture.shape[1] / geometry.shape[1]
    zoom_y = picture.shape[0] / geometry.shape[0]
    for i in range(len(points)):
        if rated[i] <= least * best[i]:
            continue
        x, y, depth, cosine = _locate(projection, optics, points, normals, i)
        tolerance = _DEPTH_TOLERANCE * depth / optics[3] / max(abs(cosine), _LEAST_FACING) + 2 * slack[i]
        usable = total = across = down = red_gain = green_gain = blue_gain = 0.0
        for corner in range(4):
            row, column, weight, alike = _corner(geometry, normals, i, x, y, depth, tolerance, corner)
            usable += weight * quality[row, column, 1]
            weight *= max(alike, 0.0) ** 4 + _OTHER_SLOPE
            total += weight
            across += weight * shift[row, column, 0]
            down += weight * shift[row, column, 1]
            red_gain += weight * gain[row, column, 0]
            green_gain += weight * gain[row, column, 1]
            blue_gain += weight * gain[row, column, 2]
        x = (x + across / total + 0.5) * zoom_x - 0.5
        y = (y + down / total + 0.5) * zoom_y - 0.5
        red, green, blue = _bicubic(picture, x, y)
        weight = (rated[i] / best[i]) ** _SELECTIVITY - least**_SELECTIVITY
        sums[i, 0] += weight * _decoded(linear, red) * red_gain / total
        sums[i, 1] += weight * _decoded(linear, green) * green_gain / total
        sums[i, 2] += weight * _decoded(linear, blue) * blue_gain / total
        sums[i, 3] += weight
        facing = min(max((abs(cosine) - _GRAZING[0]) / (_GRAZING[1] - _GRAZING[0]), 0.0), 1.0)
        sums[i, 4] = max(sums[i, 4], usable * facing * facing * (3 - 2 * facing))


@compiled
def _decoded(linear: Array, level: float) -> float:
    return linear[np.uint32(min(max(level, 0.0), 255.0) * _TABLE_STEPS + 0.5)]


@compiled
def _bicubic(picture: Array, x: float, y: float) -> tuple[Any, ...]:
    """The `picture`'s three channels at a column and row, by Catmull-Rom splines."""
    height, width, _ = picture.shape
    x = min(max(x, 0.0), width - 1.0)
    y = min(max(y, 0.0), height - 1.0)
    left = int(x)
    top = int(y)
    across = _spline(np.float32(x - left))
    down = _spline(np.float32(y - top))
    red = green = blue = np.float32(0)
    for j in range(4):
        row = np.uint32(min(max(top - 1 + j, 0), height - 1))
        for k in range(4):
            column = np.uint32(min(max(left - 1 + k, 0), width - 1))
            weight = across[k] * down[j]
            red += weight * np.float32(picture[row, column, 0])
            green += weight * np.float32(picture[row, column, 1])
            blue += weight * np.float32(picture[row, column, 2])
    return red, green, blue


@compiled
def _spline(t: Any) -> tuple[Any, ...]:
    """Weights of four pixels in a line, for a point `t` past the second."""
    s = 1 - t
    return (
        np.float32(-0.5 * t * s * s),
        np.float32(1 + t * t * (1.5 * t - 2.5)),
        np.float32(1 + s * s * (1.5 * s - 2.5)),
        np.float32(-0.5 * s * t * t),
    )
