"""Small NumPy helpers used throughout.

Shapes in comments use the same letters everywhere: V vertices, F faces, P surface points, N nodes or tokens,
H and W image rows and columns, C channels, L lights or levels, B batch items.
"""

import os
import stat
import tempfile
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import Any, TypeVar, cast

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Function = TypeVar("Function", bound=Callable[..., Any])

LUMINANCE = np.array([0.2126, 0.7152, 0.0722], np.float32)


def compiled(function: Function) -> Function:
    """Return `function`, a hot loop, compiled by numba on first use and once per installation.

    The first job waits for that, and the wait doubles if the loop allocates, slices or calls NumPy's array functions.
    So a kernel works on scalars, fills arrays that its caller made, and is always called with the same types.
    """
    import numba

    jit = partial(numba.njit, nogil=True, error_model="numpy", no_cfunc_wrapper=True)
    try:
        return cast(Function, jit(cache=True)(function))
    except RuntimeError:  # neither the package nor the home folder can be written, as in a container
        numba.config.CACHE_DIR = _private_cache()
        return cast(Function, jit(cache=bool(numba.config.CACHE_DIR))(function))


def _private_cache() -> str:
    """A temporary folder that only this user can write, or "". numba runs what it finds there."""
    try:
        folder = Path(tempfile.gettempdir(), f"texbender-cache-{os.getuid()}")
        folder.mkdir(0o700, exist_ok=True)
        found = folder.lstat()
    except (OSError, AttributeError):  # Windows has no user ids, and always has a cache folder
        return ""
    is_private = found.st_uid == os.getuid() and found.st_mode == stat.S_IFDIR | 0o700
    return str(folder) if is_private and os.access(folder, os.W_OK) else ""


def dot(a: Array, b: Array) -> Array:
    return np.einsum("...i,...i->...", a, b)


def length(vectors: Array) -> Array:
    return np.sqrt(dot(vectors, vectors))


def unit(vectors: Array) -> Array:
    """Vectors of length one; zero stays zero."""
    return vectors / np.maximum(length(vectors), 1e-30)[..., None]


def smoothstep(x: Array, low: float, high: float) -> Array:
    t = np.clip((x - low) / (high - low), 0, 1)
    return t * t * (3 - 2 * t)


def to_linear(srgb: Array) -> Array:
    return np.where(srgb <= 0.04045, srgb / 12.92, ((np.maximum(srgb, 0) + 0.055) / 1.055) ** 2.4)


def to_srgb(linear: Array) -> Array:
    linear = np.clip(linear, 0, 1)
    return np.where(linear <= 0.0031308, linear * 12.92, 1.055 * linear ** (1 / 2.4) - 0.055)


def to_bytes(values: Array) -> Array:
    return (np.clip(values, 0, 1) * 255 + 0.5).astype(np.uint8)


def interpolate(corners: Array, weights: Array) -> Array:
    """Values [P, 3, C] at triangle corners, mixed by barycentric weights [P, 3]."""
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
    """Rows of `values` [P, C] added up by label, as [count, C]."""
    return np.stack([np.bincount(labels, column, count) for column in values.T], 1)


def label_rows(rows: Array) -> tuple[Array, Array]:
    """For rows [P, C]: the first index of each distinct row, and each row's number among them."""
    order = np.lexsort(rows.T[::-1])
    ordered = rows[order]
    starts = np.r_[True, (ordered[1:] != ordered[:-1]).any(1)][: len(rows)]
    labels = np.empty(len(rows), np.int64)
    labels[order] = np.cumsum(starts) - 1
    return order[starts], labels


def sphere_directions(count: int) -> Array:
    """Evenly spread unit vectors [count, 3], from +Y down to -Y."""
    index = np.arange(count) + 0.5
    y = 1 - 2 * index / count
    turn = np.pi * (3 - np.sqrt(5)) * index
    return np.stack([np.sqrt(1 - y * y) * np.sin(turn), y, np.sqrt(1 - y * y) * np.cos(turn)], 1)


def tangent_frame(normals: Array) -> tuple[Array, Array]:
    """Two unit vectors that make a right-handed frame with each normal; the second leans towards +Y."""
    up = np.where(np.abs(normals[..., 1:2]) < 0.99, [0.0, 1.0, 0.0], [0.0, 0.0, -1.0])
    across = unit(np.cross(up, normals))
    return across, np.cross(normals, across)
