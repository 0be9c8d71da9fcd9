"""Which point of the surface each texel stands for."""

from dataclasses import dataclass

import cv2
import numpy as np

from texbender.arrays import Array, compiled

MARGIN_TEXELS = 1.5  # around an island, so that bilinear filtering stays inside it


@dataclass(frozen=True)
class Texels:
    """Surface samples of one square map. Where UVs are stacked, a texel has several."""

    index: Array  # [P], row * size + column
    face: Array  # [P]
    weights: Array  # [P, 3] barycentric


def rasterise_uv(corner_uv: Array, faces: Array, size: int, layers: int = 1, margin: float = 0.0) -> Texels:
    """Sample `faces` at texel centres, with UVs [F, 3, 2] repeating outside the unit square.

    The first `layers` faces over a texel get it. Free texels within `margin` texels of a face take its nearest point,
    which gives slivers a colour and keeps bilinear filtering inside an island.
    """
    corners = np.ascontiguousarray(corner_uv[faces], np.float64) * size - 0.5
    owner = _claim(corners, size, layers, float(margin))
    index, local, weights = _samples(corners, owner, size)
    return Texels(index, faces[local].astype(np.int32), weights)


def padded(index: Array, values: Array, size: int) -> Array:
    """An image [S, S, C] of `values` [P, C] at the distinct, rising texels `index` [P].

    Every other texel takes the nearest of those, so that no mip level mixes in a background.
    """
    if not len(index):
        return np.zeros((size, size, values.shape[1]), values.dtype)
    empty = np.ones(size * size, np.uint8)
    empty[index] = 0
    # Labels count the painted texels row by row, which is their order here.
    _, nearest = cv2.distanceTransformWithLabels(
        empty.reshape(size, size), cv2.DIST_L2, 3, labelType=cv2.DIST_LABEL_PIXEL
    )
    return values[nearest - 1]


@compiled
def _barycentric(c: Array, x: float, y: float) -> tuple[float, float, float]:
    area = (c[1, 0] - c[0, 0]) * (c[2, 1] - c[0, 1]) - (c[2, 0] - c[0, 0]) * (c[1, 1] - c[0, 1])
    if abs(area) < 1e-12:
        return -1.0, -1.0, -1.0
    b = ((x - c[0, 0]) * (c[2, 1] - c[0, 1]) - (c[2, 0] - c[0, 0]) * (y - c[0, 1])) / area
    g = ((c[1, 0] - c[0, 0]) * (y - c[0, 1]) - (x - c[0, 0]) * (c[1, 1] - c[0, 1])) / area
    return 1 - b - g, b, g


@compiled
def _nearest_side(c: Array, x: float, y: float) -> tuple[float, int, float]:
    """Squared distance to the triangle's outline, the side, and how far along it."""
    best, best_side, best_along = np.inf, 0, 0.0
    for side in range(3):
        dx, dy = c[(side + 1) % 3, 0] - c[side, 0], c[(side + 1) % 3, 1] - c[side, 1]
        px, py = x - c[side, 0], y - c[side, 1]
        along = min(max((px * dx + py * dy) / (dx * dx + dy * dy + 1e-20), 0.0), 1.0)
        distance = (px - along * dx) ** 2 + (py - along * dy) ** 2
        if distance < best:
            best, best_side, best_along = distance, side, along
    return best, best_side, best_along


@compiled
def _row_span(c: Array, y: float, reach: float) -> tuple[int, int]:
    """The columns within `reach` of the triangle on row y, so that long diagonal slivers stay cheap."""
    low, high = np.inf, -np.inf
    for side in range(3):
        x0, y0, x1, y1 = c[side, 0], c[side, 1], c[(side + 1) % 3, 0], c[(side + 1) % 3, 1]
        if min(y0, y1) <= y + reach and max(y0, y1) >= y - reach:
            for level in (y - reach, y + reach):
                t = min(max((level - y0) / (y1 - y0), 0.0), 1.0) if y1 != y0 else 0.0
                low, high = min(low, x0 + t * (x1 - x0)), max(high, x0 + t * (x1 - x0))
    return (int(np.ceil(low - reach - 1e-6)), int(np.floor(high + reach + 1e-6)) + 1) if low <= high else (0, 0)


@compiled
def _claim(corners: Array, size: int, layers: int, margin: float) -> Array:
    """[size², layers, 3]: face, and the unwrapped column and row at which it covers the texel."""
    owner = np.full((size * size, layers, 3), -1, np.int32)
    gap = np.full(size * size, margin * margin, np.float32)
    for face in range(len(corners)):
        c = corners[face]
        for y in range(int(np.ceil(c[:, 1].min() - margin)), int(np.floor(c[:, 1].max() + margin)) + 1):
            first, last = _row_span(c, float(y), margin)
            for x in range(first, last):
                texel = y % size * size + x % size
                # The nudge settles texel centres that lie exactly on a shared edge.
                a, b, g = _barycentric(c, x + 1.3e-7, y + 0.7e-7)
                layer = 0
                if min(a, b, g) >= 0:
                    while gap[texel] < 0 and layer < layers and owner[texel, layer, 0] >= 0:
                        layer += 1
                    gap[texel] = -1
                elif gap[texel] > 0 and _nearest_side(c, float(x), float(y))[0] < gap[texel]:
                    gap[texel] = _nearest_side(c, float(x), float(y))[0]
                else:
                    continue
                if layer < layers:
                    owner[texel, layer, 0], owner[texel, layer, 1], owner[texel, layer, 2] = face, x, y
    return owner


@compiled
def _samples(corners: Array, owner: Array, size: int) -> tuple[Array, Array, Array]:
    count = int((owner[:, :, 0] >= 0).sum())
    index, faces, weights = np.empty(count, np.int32), np.empty(count, np.int32), np.zeros((count, 3), np.float32)
    at = 0
    for texel in range(size * size):
        for layer in range(owner.shape[1]):
            face, x, y = owner[texel, layer, 0], float(owner[texel, layer, 1]), float(owner[texel, layer, 2])
            if face < 0:
                break
            a, b, g = _barycentric(corners[face], x, y)
            if min(a, b, g) >= 0:
                weights[at, 0], weights[at, 1], weights[at, 2] = a, b, g
            else:
                _, side, along = _nearest_side(corners[face], x, y)
                weights[at, side], weights[at, (side + 1) % 3] = 1 - along, along
            index[at], faces[at] = texel, face
            at += 1
    return index, faces, weights
