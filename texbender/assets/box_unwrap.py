"""A fast unwrapper for any mesh: flatten connected faces along their nearest axis, and shelve the charts."""

import numpy as np

from texbender.arrays import Array, compiled, sum_by, unit
from texbender.assets.texels import rasterise_uv
from texbender.assets.topology import Hinges, area_vectors

_PEELS = 3  # times that faces hidden under others move to charts of their own
_DIRECTIONS = 6
_SMOOTHING_ROUNDS = 4  # of averaging the normals of neighbours
_LEAST_FACING = 0.3  # cosine to its axis; a face is never stretched by more than about three
_GAP_TEXELS = 4  # between charts
_BISECTIONS = 24  # for the largest scale at which the charts fit


def box_unwrap(vertices: Array, faces: Array, size: int) -> Array:
    """The UVs [F, 3, 2] of the welded mesh with these `vertices` and `faces`, for a map `size` texels wide."""
    corners = vertices[faces]
    hinges = Hinges.find(vertices, faces)
    direction = _directions(area_vectors(corners), hinges)
    axis = direction // 2
    flat = np.take_along_axis(corners, np.stack([(axis + 1) % 3, (axis + 2) % 3], 1)[:, None], 2)
    layer = np.zeros(len(faces), np.int64)
    for peel in range(_PEELS + 1):
        kind = direction + _DIRECTIONS * layer
        chart = hinges.regions(len(faces), kind[hinges.face[:, 0]] == kind[hinges.face[:, 1]])
        uv = _pack(flat, chart, size)
        if peel == _PEELS:
            break
        # A ramp or a spiral lies over itself when flattened: move what is underneath to charts of its own.
        texels = rasterise_uv(uv, np.arange(len(faces)), size, layers=2)
        hidden = np.unique(texels.face[1:][texels.index[1:] == texels.index[:-1]])
        if not len(hidden):
            break
        layer[hidden] = layer.max() + 1 + (np.arange(len(hidden)) if peel == _PEELS - 1 else 0)
    return uv.astype(np.float32)


def _directions(normals: Array, hinges: Hinges) -> Array:
    """One of six axis directions per face, following its neighbours where it can, so noise makes few charts."""
    axes = np.kron(np.eye(3), [[1], [-1]])
    smooth = unit(normals)
    a = hinges.face.ravel()
    b = hinges.face[:, ::-1].ravel()
    for _ in range(_SMOOTHING_ROUNDS):
        smooth = unit(smooth + sum_by(a, smooth[b], len(smooth)))
    own = unit(normals) @ axes.T
    return np.where(own > _LEAST_FACING, smooth @ axes.T, own - 2).argmax(1)


def _pack(flat: Array, chart: Array, size: int) -> Array:
    count = chart.max() + 1
    low = np.full((count, 2), np.inf)
    high = np.full((count, 2), -np.inf)
    np.minimum.at(low, chart, flat.min(1))
    np.maximum.at(high, chart, flat.max(1))
    local = flat - low[chart, None]
    extent = high - low
    tall = extent[:, 1] > extent[:, 0]
    local = np.where(tall[chart, None, None], local[..., ::-1], local)
    extent = np.sort(extent, 1)[:, ::-1]
    order = np.argsort(-extent[:, 1], kind="stable")
    gap = min(_GAP_TEXELS / size, 0.5 / np.sqrt(count))
    fits = 0.0
    overflows = (1 - gap) / max(extent.max(), 1e-12)
    for _ in range(_BISECTIONS):
        scale = (fits + overflows) / 2
        fits, overflows = (scale, overflows) if _shelve(extent[order] * scale + gap)[1] <= 1 else (fits, scale)
    origin = np.empty((count, 2))
    origin[order] = _shelve(extent[order] * fits + gap)[0]
    return local * fits + origin[chart, None] + gap / 2


@compiled
def _shelve(boxes: Array) -> tuple[Array, float]:
    """Origins for boxes sorted by falling height, in rows of width one, and the height used."""
    origin = np.empty((len(boxes), 2))
    x = 0.0
    y = 0.0
    top = 0.0
    for number in range(len(boxes)):
        if x + boxes[number, 0] > 1:
            x = 0.0
            y = top
        origin[number, 0] = x
        origin[number, 1] = y
        x = x + boxes[number, 0]
        top = max(top, y + boxes[number, 1])
    return origin, top
