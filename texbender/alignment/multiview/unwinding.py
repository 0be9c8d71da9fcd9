"""Where neither shape nor texture tells symmetric poses apart, take those that make the camera's path smooth.

On a plain crate, the next frame matches as well a quarter turn back, so a walk round it can double back on itself.
"""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import pairwise

import numpy as np
from scipy.spatial.transform import Rotation

from texbender.alignment.multiview.drawing import Drawing
from texbender.alignment.multiview.photoconsistency import CHANCE_AGREEMENT, SharedSurface
from texbender.alignment.multiview.reconstruction import Reconstruction
from texbender.arrays import Array, length
from texbender.geometry.symmetry import Symmetry
from texbender.renderers.camera import Camera

_NEARLY_WHOLE = 0.9  # of the surface, that a turn must carry onto itself; a latch or a handle may be out of sight
_KINK = 40.0  # degrees by which one step of the path may differ from the next
_STEP_COST = 0.3  # for a degree of a step, against one of its change; of two smooth paths, the shorter is taken
_LEAST_GAIN = 30.0  # degrees of roughness
_MOST_TRIES = 6  # of the moves that gain most, before the path is left as it is
_ALLOWANCE = 0.06  # by which a move may lower the agreement of texture, or the share of lines on edges
_CHECKED = 3  # of the shots that a move turns
_SMOOTH_SHARE = 0.8  # of the steps that must then be no kink; shots in any order are no path
_SPAN = 160  # pixels across the object


def unwind(model: Reconstruction) -> None:
    """Turn shots of `model` by the mesh's symmetries, alone or with all that follow, to take kinks out of its path."""
    order = sorted(model.cameras)
    cameras = dict(model.cameras)
    while len(order) > 3 and (_kinks(_rotations(cameras)) > _KINK).any():
        move = next((move for move in _moves(model, cameras) if _is_no_worse(model, cameras, move)), None)
        if move is None:
            break
        cameras |= move
    if len(order) > 3 and np.mean(_kinks(_rotations(cameras)) < _KINK) >= _SMOOTH_SHARE:
        model.cameras = cameras


def _rotations(cameras: Mapping[int, Camera]) -> Array:
    return np.array([cameras[number].rotation for number in sorted(cameras)])


def _steps(rotations: Array) -> Array:
    """[N − 1, 3]: the rotation vectors from each to the next, in the mesh's axes and in degrees."""
    return Rotation.from_matrix(rotations[:-1].swapaxes(1, 2) @ rotations[1:]).as_rotvec(degrees=True)


def _kinks(rotations: Array) -> Array:
    return length(np.diff(_steps(rotations), axis=0))


def _roughness(rotations: Array) -> float:
    return float(_kinks(rotations).sum() + _STEP_COST * length(_steps(rotations)).sum())


def _moves(model: Reconstruction, cameras: Mapping[int, Camera]) -> Iterator[dict[int, Camera]]:
    """The new cameras of each move that smooths the path, best first."""
    order = sorted(cameras)
    rotations = _rotations(cameras)
    at_kinks = np.unique(np.flatnonzero(_kinks(rotations) > _KINK)[:, None] + np.arange(3))
    spans = [span for place in at_kinks for span in (slice(place, place + 1), slice(place, None), slice(0, place))]
    before = _roughness(rotations)
    turns = [turn for turn in model.scene.finder.turns if turn.coverage > _NEARLY_WHOLE]
    gains = []
    for span in (span for span in spans if order[span] and not model.fixed.intersection(order[span])):
        for turn in turns:
            moved = rotations.copy()
            moved[span] = moved[span] @ turn.linear
            gains.append((before - _roughness(moved), order[span], turn))
    for gain, numbers, turn in sorted(gains, key=lambda entry: -entry[0])[:_MOST_TRIES]:
        if gain > _LEAST_GAIN:
            yield {number: _through(cameras[number], turn) for number in numbers}


def _through(camera: Camera, turn: Symmetry) -> Camera:
    motion = np.r_[np.c_[turn.linear, turn.shift], [[0, 0, 0, 1]]]
    return replace(camera, mesh_to_camera=camera.mesh_to_camera @ motion)


def _is_no_worse(model: Reconstruction, cameras: Mapping[int, Camera], move: Mapping[int, Camera]) -> bool:
    """Whether the pictures speak for the cameras of a `move` as well as for the present ones."""
    order = sorted(cameras)
    links = [(a, b) for a, b in pairwise(order) if (a in move) != (b in move)]
    checked = sorted(move)[:: len(move) // _CHECKED + 1]

    def evidence(own: Mapping[int, Camera]) -> Array:
        numbers = set(checked).union(*links)
        drawings = {number: Drawing.of(model, number, own[number], _SPAN) for number in numbers}
        agreement = np.mean([SharedSurface.of(drawings[a], [drawings[b]]).agreement for a, b in links] or [0])
        return np.array([max(agreement, CHANCE_AGREEMENT), np.mean([drawings[number].on_edges for number in checked])])

    return bool((evidence({**cameras, **move}) > evidence(cameras) - _ALLOWANCE).all())
