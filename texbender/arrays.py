"""Small NumPy helpers used throughout.

Shapes in comments use the same letters everywhere: V vertices, F faces, P surface points, N nodes or tokens,
H and W image rows and columns, C channels, L lights or levels, B batch items.
"""

import math
from collections.abc import Callable
from functools import cache
from typing import Any, TypeVar, cast

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Function = TypeVar("Function", bound=Callable[..., Any])

LUMINANCE = np.array([0.2126, 0.7152, 0.0722], np.float32)  # of linear red, green and blue
GOLDEN_ANGLE = np.pi * (3 - 5**0.5)  # radians; steps of this spread points evenly around an axis
# sRGB is a line up to its knee, and a power beyond.
SRGB_KNEE = 0.04045
LINEAR_KNEE = 0.0031308
SRGB_SLOPE = 12.92
SRGB_POWER = 2.4
SRGB_GAIN = 1.055
SRGB_OFFSET = 0.055
_NEARLY_VERTICAL = 0.99  # cosine; such a normal's frame is built on another axis


def compiled(function: Function) -> Function:
    """Return `function`, a hot loop, compiled by numba on first use and once per installation.

    The first job waits for that, and the wait doubles if the loop allocates, slices or calls NumPy's array functions.
    So a kernel works on scalars, fills arrays that its caller made, and is always called with the same types.
    """
    from texbender.kernel_cache import cached_kernel  # it imports numba

    return cast(Function, cached_kernel(function))


def dot(a: Array, b: Array) -> Array:
    """The dot products of `a` and `b`, along their last axis."""
    return np.einsum("...i,...i->...", a, b)


def length(vectors: Array) -> Array:
    """The lengths of `vectors`, along their last axis."""
    return np.sqrt(dot(vectors, vectors))


def unit(vectors: Array) -> Array:
    """`vectors` scaled to length one; zero stays zero."""
    return vectors / np.maximum(length(vectors), 1e-30)[..., None]


def smoothstep(x: Array, low: float, high: float) -> Array:
    """A smooth rise from 0, where `x` is `low` or less, to 1, where it is `high` or more."""
    t = np.clip((x - low) / (high - low), 0, 1)
    return t * t * (3 - 2 * t)


def rolled_off(light: Array, knee: float) -> Array:
    """Linear `light`, compressed above the `knee` so that it never passes one, as cameras do with highlights."""
    return np.where(light < knee, light, 1 - (1 - knee) * np.exp(np.minimum(knee - light, 0) / (1 - knee))).clip(0, 1)


def to_linear(srgb: Array) -> Array:
    """The linear light of `srgb` values from 0 to 1."""
    curved = ((np.maximum(srgb, 0) + SRGB_OFFSET) / SRGB_GAIN) ** SRGB_POWER
    return np.where(srgb <= SRGB_KNEE, srgb / SRGB_SLOPE, curved)


def to_srgb(linear: Array) -> Array:
    """The sRGB values of `linear` light, which is clipped to between 0 and 1."""
    linear = np.clip(linear, 0, 1)
    return np.where(linear <= LINEAR_KNEE, linear * SRGB_SLOPE, SRGB_GAIN * linear ** (1 / SRGB_POWER) - SRGB_OFFSET)


def to_bytes(values: Array) -> Array:
    """`values` from 0 to 1, clipped and rounded to bytes."""
    return (np.clip(values, 0, 1) * 255 + 0.5).astype(np.uint8)


def interpolate(corners: Array, weights: Array) -> Array:
    """[P, C]: the values at triangles' `corners` [P, 3, C], mixed by barycentric `weights` [P, 3]."""
    return np.einsum("pkc,pk->pc", corners, weights)


def mixed(values: Array, index: Array, weights: Array) -> Array:
    """[P, C]: for each point, rows `index` [P, K] of `values` [N, C], added up by `weights` [P, K]."""
    result = np.zeros((len(index), values.shape[1]), np.float32)
    index = np.ascontiguousarray(index, np.int32)
    _mixer()(np.ascontiguousarray(values, np.float32), index, np.ascontiguousarray(weights, np.float32), result)
    return result


def _mix(values: Array, index: Array, weights: Array, result: Array) -> None:
    for i in range(len(index)):
        for k in range(index.shape[1]):
            for c in range(values.shape[1]):
                result[i, c] += weights[i, k] * values[index[i, k], c]


@cache
def _mixer() -> Callable[[Array, Array, Array, Array], None]:
    return compiled(_mix)  # on first use, so that importing this module does not import numba


def sum_by(labels: Array, values: Array, count: int) -> Array:
    """[count, C]: the rows of `values` [P, C], added up by their `labels` [P]."""
    return np.stack([np.bincount(labels, column, count) for column in values.T], 1)


def label_rows(rows: Array) -> tuple[Array, Array]:
    """For rows [P, C]: the first index of each distinct row, and each row's number among them."""
    keys = _packed(rows)
    order = np.argsort(keys[:, 0]) if keys.shape[1] == 1 else np.lexsort(keys.T[::-1])
    ordered = keys[order]
    starts = np.r_[True, (ordered[1:] != ordered[:-1]).any(1)][: len(rows)]
    labels = np.empty(len(rows), np.int64)
    labels[order] = np.cumsum(starts) - 1
    return np.minimum.reduceat(order, np.flatnonzero(starts)), labels


def _packed(rows: Array) -> Array:
    """Whole-numbered `rows` [P, C] as one column that sorts alike, and several times as fast, if they fit in one."""
    if not len(rows) or rows.dtype.kind != "i":
        return rows
    columns = np.array(rows.T, np.int64, order="C")
    lowest = columns.min(1)
    spans = [int(high) - int(low) + 1 for low, high in zip(lowest, columns.max(1), strict=True)]
    if math.prod(spans) > np.iinfo(np.intp).max:
        return rows
    return np.ravel_multi_index(tuple(columns - lowest[:, None]), spans)[:, None]


def sphere_directions(count: int) -> Array:
    """[count, 3]: evenly spread unit vectors, from +Y down to -Y."""
    index = np.arange(count) + 0.5
    y = 1 - 2 * index / count
    turn = GOLDEN_ANGLE * index
    return np.stack([np.sqrt(1 - y * y) * np.sin(turn), y, np.sqrt(1 - y * y) * np.cos(turn)], 1)


def tangent_frame(normals: Array) -> tuple[Array, Array]:
    """The two unit vectors that make a right-handed frame with `normals` [..., 3]; the second leans towards +Y."""
    up = np.where(np.abs(normals[..., 1:2]) < _NEARLY_VERTICAL, [0.0, 1.0, 0.0], [0.0, 0.0, -1.0])
    across = unit(np.cross(up, normals))
    return across, np.cross(normals, across)
