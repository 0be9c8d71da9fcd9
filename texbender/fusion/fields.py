"""Smooth maps over a frame, through values that are known at some of its pixels."""

import cv2
import numpy as np
from scipy.sparse import csc_array

from texbender.arrays import Array
from texbender.fusion.source import Source

_CELLS = 50  # along a frame's longer side
_CELL_RANGE = 2, 8  # map pixels
_GUIDED_BLUR = 1.5  # cells
_FAR_CELLS = 11  # a cell without points follows this many around it, or else the whole frame
_FAR_WEIGHT = 0.02
_WHOLE_WEIGHT = 1e-4
_GUIDE_STIFFNESS = np.diag([0.006, 0.02, 0.02, 0.02, 0])  # on slopes along depth and the normal, and on the level
_FINE_BLUR = 0.6  # of the spacing of the known pixels
_LEAST_FINE_BLUR = 0.5  # map pixels
_EMPTY_WEIGHT = 0.05  # of the usual density of known pixels; with far fewer, a fine map fades to zero


def _cell_side(source: Source) -> int:
    return int(np.clip(round(max(source.camera.width, source.camera.height) / _CELLS), *_CELL_RANGE))


def splatted(source: Source, pixel: Array, values: Array, side: int | None = None) -> Array:
    """The sums of `values` [P, C] at each `pixel` [P] of the maps of `source`, in coarse cells or those of a `side`."""
    side = side or _cell_side(source)
    rows = -(-source.camera.height // side)
    columns = -(-source.camera.width // side)
    row, column = np.divmod(pixel, source.camera.width)
    cell = row // side * columns + column // side
    adding = csc_array((np.ones(len(cell), np.float32), cell, np.arange(len(cell) + 1)), (rows * columns, len(cell)))
    return (adding @ values.astype(np.float32, copy=False)).reshape(rows, columns, -1)


def enlarged(source: Source, grid: Array) -> Array:
    """A `grid` of coarse cells, at the size of the maps of `source`."""
    side = _cell_side(source)
    return cv2.resize(grid, None, fx=side, fy=side)[: source.camera.height, : source.camera.width]


def fine(source: Source, pixel: Array, values: Array) -> Array:
    """[h, w, C]: a map of `source` through `values` [P, C] at each `pixel`, as sharp as their spacing allows."""
    density = max(len(pixel), 1) / max(source.is_usable.sum(), 1)
    sums = splatted(source, pixel, np.c_[values, np.ones(len(values))], 1)
    sums = cv2.GaussianBlur(sums, (0, 0), max(_FINE_BLUR / density**0.5, _LEAST_FINE_BLUR))
    return sums[..., :-1] / (sums[..., -1:] + np.float32(_EMPTY_WEIGHT * density))


def guided(source: Source, pixel: Array, values: Array, weight: Array) -> Array:
    """[h, w, 3]: a smooth map of `source` through `values` [P, 3] of that `weight`, at each `pixel`.

    It may step at creases and occluding edges, since it is locally linear in depth and normal: the guided filter of
    He, Sun and Tang 2010.
    """
    if not len(pixel):
        return np.zeros_like(source.gain)
    middle = np.array([source.geometry.reshape(-1, 4)[pixel, 0].mean(), 0, 0, 0], np.float32)
    guide = source.geometry - middle
    basis = np.c_[guide.reshape(-1, 4).take(pixel, 0), np.ones(len(pixel), np.float32)]
    products = (basis * weight[:, None])[:, :, None] * np.c_[basis, values][:, None]
    sums = splatted(source, pixel, products.reshape(len(pixel), -1))
    near = cv2.GaussianBlur(sums, (0, 0), _GUIDED_BLUR)
    sums = near + _FAR_WEIGHT * cv2.blur(near, (_FAR_CELLS, _FAR_CELLS)) + _WHOLE_WEIGHT * sums.mean((0, 1))
    sums = sums.reshape(*sums.shape[:2], 5, 8).astype(float)
    normal = sums[..., :5] + sums[..., 4:, 4:5] * _GUIDE_STIFFNESS
    slopes = np.linalg.solve(normal, sums[..., 5:]).astype(np.float32)
    field = enlarged(source, np.ascontiguousarray(slopes[:, :, 4]))
    for number in range(4):
        field += enlarged(source, np.ascontiguousarray(slopes[:, :, number])) * guide[..., number, None]
    return field.clip(*np.quantile(values, [0, 1]).astype(np.float32))
