"""Which point of the surface each texel stands for."""

from dataclasses import dataclass

import cv2
import numpy as np

from texbender.arrays import Array, compiled
from texbender.parallel import in_threads, slices

MARGIN_TEXELS = 1.5  # around an island, so that bilinear filtering stays inside it

_BAND_TEXELS = 1 << 18  # are sampled at a time, so that their arrays stay in the processor's cache
_NUDGE_X = 1.3e-7  # texels; these settle centres that lie exactly on an edge that two faces share
_NUDGE_Y = 0.7e-7


@dataclass(frozen=True)
class Texels:
    """Surface samples of one square map. Where UVs are stacked, a texel has several."""

    index: Array  # [P], row * size + column
    face: Array  # [P]
    weights: Array  # [P, 3] barycentric


def rasterise_uv(
    corner_uv: Array, faces: Array, size: int, layers: int = 1, margin: float = 0.0, rows: slice | None = None
) -> Texels:
    """Sample faces at the centres of a map's texels.

    Args:
        corner_uv: [F, 3, 2], repeating outside the unit square.
        faces: The numbers of those to sample. The earlier ones come first where they overlap.
        size: The map's width in texels.
        layers: How many faces may share a texel.
        margin: Free texels within this many of a face take its nearest point, which gives slivers a colour and keeps
            bilinear filtering inside an island.
        rows: Those of the map that are wanted; by default, all.

    Returns:
        The samples, by rising texel.
    """
    corners = np.ascontiguousarray(corner_uv[faces], np.float64) * size - 0.5
    faces = faces.astype(np.int32)
    highest = np.ceil(np.minimum.reduce(list(corners[..., 1].T)) - margin).astype(np.int64)
    lowest = np.floor(np.maximum.reduce(list(corners[..., 1].T)) + margin).astype(np.int64)

    def of_band(rows: slice) -> Texels:
        count = (rows.stop - rows.start) * size
        depth = np.zeros(count, np.uint8)
        gap = np.full(count, margin**2, np.float32)
        owner = np.empty(layers * count, np.int32)
        weights = np.empty((layers * count, 3), np.float32)
        above = (highest - rows.start) % size  # rows from the band's top to each face's, around the repeating map
        near = np.flatnonzero((above < rows.stop - rows.start) | (above + lowest - highest >= size))
        spans = np.stack([near, highest[near], lowest[near]], 1)
        _claim(corners, spans, size, rows.start, float(margin), depth, gap, owner, weights)
        depth = np.maximum(depth, gap < np.float32(margin**2))
        texel = slot = np.flatnonzero(depth)
        if depth.max() > 1:
            texel, layer = np.nonzero(depth[:, None] > np.arange(layers))
            slot = layer * count + texel
        return Texels((texel + rows.start * size).astype(np.int32), faces[owner[slot]], weights.take(slot, 0))

    top, bottom, _ = (rows or slice(size)).indices(size)
    parts = slices(bottom - top, max(_BAND_TEXELS // size, 1))
    bands = list(in_threads(of_band, [slice(top + part.start, top + part.stop) for part in parts]))
    return Texels(*(np.concatenate([getattr(band, name) for band in bands]) for name in ("index", "face", "weights")))


def padded(index: Array, values: Array, size: int) -> Array:
    """An image [size, size, C] of `values` [P, C] at the distinct, rising texels `index` [P].

    Every other texel takes the nearest of those, so that no mip level mixes in a background.
    """
    if not len(index):
        return np.zeros((size, size, values.shape[1]), values.dtype)
    return values.take(nearest_texels(index, size), 0)


def nearest_texels(index: Array, size: int) -> Array:
    """[size, size]: which of the distinct, rising texels `index` [P] is nearest to each texel of the map."""
    empty = np.ones(size * size, np.uint8)
    empty[index] = 0
    # Labels count the painted texels row by row, which is their order here.
    _, nearest = cv2.distanceTransformWithLabels(
        empty.reshape(size, size), cv2.DIST_L2, 3, labelType=cv2.DIST_LABEL_PIXEL
    )
    nearest -= 1
    return nearest


@compiled
def _claim(
    corners: Array,
    spans: Array,
    size: int,
    top: int,
    margin: float,
    depth: Array,
    gap: Array,
    owner: Array,
    weights: Array,
) -> None:
    """Give the T texels of a band of rows, from row `top` on, to faces.

    `corners` [F, 3, 2] are in texels, and each row of `spans` is a face with its first and last row. This fills in
    `depth` [T], the faces over each texel; `gap` [T], a free texel's squared distance to the nearest face; and each
    layer's `owner` [layers · T] and barycentric `weights` [layers · T, 3].
    """
    count = len(depth)
    for number in range(len(spans)):
        face = spans[number, 0]
        x0 = corners[face, 0, 0]
        y0 = corners[face, 0, 1]
        x1 = corners[face, 1, 0] - x0
        y1 = corners[face, 1, 1] - y0
        x2 = corners[face, 2, 0] - x0
        y2 = corners[face, 2, 1] - y0
        area = x1 * y2 - x2 * y1
        for y in range(spans[number, 1], spans[number, 2] + 1):
            row_start = (y % size - top) * size
            if not 0 <= row_start < count:
                continue
            first, last = _row_span(corners, face, float(y), margin)
            column = first % size - 1
            for x in range(first, last):
                column = column + 1 if column + 1 < size else 0
                slot = texel = row_start + column
                second = ((x + _NUDGE_X - x0) * y2 - x2 * (y + _NUDGE_Y - y0)) / area
                third = (x1 * (y + _NUDGE_Y - y0) - (x + _NUDGE_X - x0) * y1) / area
                if (second >= 0) & (third >= 0) & (second + third <= 1) & (abs(area) > 1e-12):
                    slot += depth[texel] * count
                    if slot >= len(owner):
                        continue
                    depth[texel] += 1
                elif depth[texel] == 0 and margin > 0:
                    squared, second, third = _nearest_on_outline(corners, face, float(x), float(y))
                    if squared >= gap[texel]:
                        continue
                    gap[texel] = squared
                else:
                    continue
                owner[slot] = face
                weights[slot, 0] = 1 - second - third
                weights[slot, 1] = second
                weights[slot, 2] = third


@compiled
def _row_span(corners: Array, face: int, y: float, reach: float) -> tuple[int, int]:
    """The columns within `reach` of a face on row `y`, so that long diagonal slivers stay cheap."""
    low = np.inf
    high = -np.inf
    for side in range(3):
        x0 = corners[face, side - 1, 0]
        y0 = corners[face, side - 1, 1]
        x1 = corners[face, side, 0]
        y1 = corners[face, side, 1]
        if min(y0, y1) <= y + reach and max(y0, y1) >= y - reach:
            for level in (y - reach, y + reach):
                along = min(max((level - y0) / (y1 - y0), 0.0), 1.0) if y1 != y0 else 0.0
                low = min(low, x0 + along * (x1 - x0))
                high = max(high, x0 + along * (x1 - x0))
    if low > high:
        return 0, 0
    return int(np.ceil(low - reach - 1e-6)), int(np.floor(high + reach + 1e-6)) + 1


@compiled
def _nearest_on_outline(corners: Array, face: int, x: float, y: float) -> tuple[float, float, float]:
    """The squared distance to a face's outline, and the weights of its second and third corner at the nearest point."""
    least = np.inf
    second = third = 0.0
    for side in range(3):
        end = (side + 1) % 3
        dx = corners[face, end, 0] - corners[face, side, 0]
        dy = corners[face, end, 1] - corners[face, side, 1]
        px = x - corners[face, side, 0]
        py = y - corners[face, side, 1]
        along = min(max((px * dx + py * dy) / (dx * dx + dy * dy + 1e-20), 0.0), 1.0)
        squared = (px - along * dx) ** 2 + (py - along * dy) ** 2
        if squared < least:
            least = squared
            second = (side == 1) * (1 - along) + (end == 1) * along
            third = (side == 2) * (1 - along) + (end == 2) * along
    return least, second, third
