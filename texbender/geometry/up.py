"""Which way is up: the direction that a shape stands on, that its file suggests, and that its cameras are held to.

A conditional logit chooses among the file's axes and the shape's own. `scripts/train_up.py` fits its weights.
"""

import json
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Literal

import numpy as np

from texbender.arrays import Array, tangent_frame, unit
from texbender.errors import InputError
from texbender.geometry.surface import Samples, Surface
from texbender.renderers.camera import Camera

UpChoice = Literal["auto", "x", "y", "z", "-x", "-y", "-z"]

WEIGHTS_FILE = Path(__file__).with_name("up.json")
FILE_AXES = dict(
    zip(("y", "z", "x", "-y", "-z", "-x"), np.r_[np.eye(3), 0 - np.eye(3)][[1, 2, 0, 4, 5, 3]], strict=True)
)
Y_UP = FILE_AXES["y"]

_SAMPLES = 2000
_VOTERS = 300  # of those propose their normal as an axis
_FLAT_AXES = 3
_SQUARE = np.radians(6)  # a face this near to level or upright counts as such
_SAME_AXIS = np.cos(np.radians(4))
_FOOT_HEIGHT = 0.05  # mesh radii
_FOOT_DIRECTIONS = 8
_WIDEST_STANCE = 0.2  # mesh radii; a wider one is no steadier
_USUAL_ELEVATION = np.radians(20)  # of a photographer over the object
_ELEVATION_SPREAD = np.radians(30)
_ROLL_SPREAD = np.radians(8)


def up_axis(surface: Surface, cameras: Sequence[Camera] = (), choice: UpChoice = "auto") -> Array:
    """Decide which way is up.

    Args:
        surface: The mesh.
        cameras: Those of its pictures, if any are known. Their order does not matter.
        choice: The user's. Any but "auto" is final.

    Returns:
        [3], a unit vector. It is exactly one of the file's axes, unless the mesh lies askew.
    """
    if choice in FILE_AXES:
        return FILE_AXES[choice].copy()
    if choice != "auto":
        raise InputError(f"up must be one of auto, {', '.join(sorted(FILE_AXES, reverse=True))}, not {choice}.")
    candidates, cues = up_cues(surface.sample(_SAMPLES), cameras)
    scores = np.sum([weight * cues[name] for name, weight in _weights().items()], 0)
    return candidates[scores.argmax()]


def upright_rotation(up: Array) -> Array:
    """[3, 3]: the shortest rotation that takes the unit vector `up` to +Y. From -Y, it is half a turn about Z."""
    if up[1] < -_SAME_AXIS:
        half_turn = np.diag([-1.0, -1.0, 1.0])
        return upright_rotation(half_turn @ up) @ half_turn
    cross = np.cross(np.eye(3), np.cross(up, Y_UP))
    return np.eye(3) + cross + cross @ cross / (1 + up[1])


def up_cues(samples: Samples, cameras: Sequence[Camera]) -> tuple[Array, dict[str, Array]]:
    """The candidates [K, 3] for up, and what speaks for each [K] by name, from a surface's `samples` and `cameras`."""
    points = samples.points - samples.points.mean(0)
    own = np.r_[_flat_axes(samples.normals), np.linalg.eigh(points.T @ points)[1].T]
    candidates = np.r_[list(FILE_AXES.values()), own, -own]
    candidates = candidates[~np.tril(candidates @ candidates.T > _SAME_AXIS, -1).any(1)]
    number = np.arange(len(candidates))
    height = points @ candidates.T
    lowest = height.min(0)
    facing = samples.normals @ candidates.T
    is_foot = height < lowest + _FOOT_HEIGHT
    is_head = height > height.max(0) - _FOOT_HEIGHT
    # People hold cameras upright and look down a little, but not always: both cues have heavy tails.
    rotations = np.array([camera.rotation for camera in cameras]).reshape(-1, 3, 3)
    right, down, forward = np.moveaxis(rotations @ candidates.T, 1, 0)
    roll = np.arcsin(right.clip(-1, 1)) / _ROLL_SPREAD
    pitch = (np.arctan2(-forward, -down) - _USUAL_ELEVATION) / _ELEVATION_SPREAD
    return candidates, {
        "y": number == 0,
        "z": number == 1,
        "file_axis": number < len(FILE_AXES),
        "level_area": np.sqrt((np.abs(facing) > np.cos(_SQUARE)).mean(0)),
        "upright_area": np.sqrt((np.abs(facing) < np.sin(_SQUARE)).mean(0)),
        "foot_area": np.sqrt((is_foot & (facing < -np.cos(_SQUARE))).mean(0)),
        "stance": _stance(points, candidates, is_foot),
        "head_stance": _stance(points, candidates, is_head),
        "top_heaviness": -lowest / (np.ptp(height, axis=0) + _FOOT_HEIGHT),
        "roll": np.log1p(roll**2).sum(0) / max(len(cameras), 1) ** 0.5,
        "pitch": np.log1p(pitch**2).sum(0) / max(len(cameras), 1) ** 0.5,
    }


@cache
def _weights() -> dict[str, float]:
    return json.loads(WEIGHTS_FILE.read_bytes())


def _flat_axes(normals: Array) -> Array:
    """[K, 3]: the commonest directions of `normals` [P, 3], and the one across the first two."""
    is_parallel = np.abs(normals[:_VOTERS] @ normals.T) > np.cos(2 * _SQUARE)
    axes = []
    for _ in range(_FLAT_AXES):
        best = is_parallel.sum(1).argmax()
        alike = normals[is_parallel[best]]
        axes.append(np.sign(alike @ normals[best]) @ alike)
        is_parallel &= ~is_parallel[best]
    found = unit(np.array([*axes, np.cross(axes[0], axes[1])]))
    return found[found.any(1)]


def _stance(points: Array, candidates: Array, is_foot: Array) -> Array:
    """[K], from -1 to 1: how far the centre of `points` [P, 3] lies within the outline of the feet [P, K]."""
    angle = np.linspace(0, 2 * np.pi, _FOOT_DIRECTIONS, endpoint=False)[:, None, None]
    across, along = tangent_frame(candidates)
    reach = (np.cos(angle) * across + np.sin(angle) * along) @ points.T
    return (np.where(is_foot.T, reach, -np.inf).max(2).min(0) / _WIDEST_STANCE).clip(-1, 1)
