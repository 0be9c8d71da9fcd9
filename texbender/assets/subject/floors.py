"""Find a floor by its shape: level, thin, under everything else and wider than it."""

import numpy as np

from texbender.arrays import Array, length
from texbender.assets.mesh import Mesh
from texbender.assets.subject.extras import Certainty, Extra
from texbender.assets.subject.names import FLOOR, Names
from texbender.assets.subject.scraps import find_scrap
from texbender.assets.topology import area_vectors, components, weld

_UP_AXES = (1, 2)  # glTF's Y, and the Z of printers, scanners and many OBJ files
_SHEET_THICKNESS = 0.002  # of its width: a plane, as opposed to a rug or a tile
_SLAB_THICKNESS = 0.08  # of its width: the most that a generator or a scanner leaves
_DEEPEST_SINKING = 0.25  # of the object's height, which may lie below its floor
_LEAST_FILL = 0.6  # of its bounding rectangle; a disc fills 0.79
_LEAST_WIDTH_RATIO = 1.25  # times the object's footprint, both ways, to be considered at all
_VAST_WIDTH_RATIO = 2.5  # times the object's longest side, for a plane to be taken for a floor without asking
_RIM_START = 0.9  # of the way from the scene's middle to its edge, beyond which only a floor lies
_LEVEL_SLACK = 0.015  # of the object's height: bumps that still belong to the floor
_LOW_CLUTTER = 0.08  # of the object's height: pebbles and ripples, which do not count as its footprint
_STEEPEST_TILT = 0.2  # rise over run; a scan is seldom quite level


def find_floor(scene: Mesh, names: list[Names], present: Array) -> Extra | None:
    """Look for a floor, as a part of its own, welded to the object, or as a scanner's scrap.

    Args:
        scene: The whole file.
        names: Those of each of its placements.
        present: [F], true on the faces to consider.

    Returns:
        The floor, or None.
    """
    for search in (_separate_floor, _welded_floor):
        for up in _UP_AXES:
            # With the axes in this order, a point's last number is its height.
            corners = np.roll(scene.vertices, 2 - up, 1)[scene.faces]
            if floor := search(scene, names, present, corners):
                return floor
    return find_scrap(scene, present)


def _separate_floor(scene: Mesh, names: list[Names], present: Array, corners: Array) -> Extra | None:
    """A floor made of whole placements. `corners` [F, 3, 3] have their height last."""
    candidates = [number for number, placement in enumerate(scene.placements) if present[placement.faces.start]]
    boxes = np.array([_box(corners[scene.placements[number].faces]) for number in candidates])
    size = boxes[:, 1] - boxes[:, 0]
    is_flat = size[:, 2] <= _SLAB_THICKNESS * size[:, :2].min(1)
    if is_flat.all():  # the object is flat too, so only the widest part can be its floor
        is_flat = size[:, :2].min(1) == size[:, :2].min(1).max()
    if is_flat.all() or not is_flat.any():
        return None
    low, high = _box(boxes[~is_flat])
    is_under = is_flat & (boxes[:, 1, 2] <= low[2] + _DEEPEST_SINKING * (high[2] - low[2]) + 1e-6 * size.max())
    middle = (low[:2] + high[:2]) / 2
    is_floor = is_under & ((boxes[:, 0, :2] <= middle) & (middle <= boxes[:, 1, :2])).all(1)
    is_floor &= size[:, :2].min(1) >= (high - low)[:2].min()
    if not is_floor.any():
        return None
    # Tiles and decals in the floor's own plane go with it.
    is_floor |= is_under & (size[:, 2] <= _SHEET_THICKNESS * size[:, :2].min(1)) & _is_beside(boxes, low, high)
    faces = np.zeros(len(corners), bool)
    for number in np.array(candidates)[is_floor]:
        faces[scene.placements[number].faces] = True
    if not _is_filled(corners[faces]):
        return None
    floor_size = np.ptp(_box(boxes[is_floor]), axis=0)
    body_size = np.ptp(_box(boxes[~is_floor]), axis=0)
    is_sheet = (size[is_floor, 2] <= _SHEET_THICKNESS * floor_size[:2].min()).all()
    is_named = all(any(map(FLOOR.search, names[number].own)) for number in np.array(candidates)[is_floor])
    is_vast = floor_size[:2].min() >= _VAST_WIDTH_RATIO * body_size.max()
    is_wider = (floor_size[:2] >= _LEAST_WIDTH_RATIO * body_size[:2]).all()
    if (is_sheet and (is_vast or is_named or scene.see_through[faces].all())) or (is_named and is_wider):
        return Extra("floor", faces, "likely")
    return Extra("floor", faces, "doubtful") if is_sheet or is_wider else None


def _welded_floor(scene: Mesh, _: list[Names], present: Array, corners: Array) -> Extra | None:
    """A floor that shares a placement with the object, as in a scan. `corners` [F, 3, 3] have their height last."""
    candidates = np.flatnonzero(present)
    corners = corners[candidates]
    if (height := _height_over_rim(corners)) is None:
        return None
    is_low = height.max(1) <= _LEVEL_SLACK * height.max()
    if is_low.all() or not is_low.any() or not _is_filled(corners[is_low]):
        return None
    low, high = _box(corners[height.max(1) > _LOW_CLUTTER * height.max()])
    floor_size = np.ptp(_box(corners[is_low]), axis=0)
    if (floor_size[:2] < _LEAST_WIDTH_RATIO * (high - low)[:2]).any():
        return None
    vertices, faces = weld(scene.unit_vertices, scene.faces[candidates])
    piece = components(len(vertices), faces[:, :2].ravel(), faces[:, 1:].ravel())[faces[:, 0]]
    is_beside = _is_beside(np.stack([corners.min(1), corners.max(1)], 1), low, high)
    reaches_beyond = np.isin(piece, piece[is_low & is_beside])
    is_clutter = is_beside & (height.max(1) <= _LOW_CLUTTER * height.max())
    is_floor = reaches_beyond & (is_low | is_clutter)
    if not is_floor.any():
        return None
    is_apart = not np.isin(piece[~is_floor], piece[is_floor]).any()
    is_sheet = np.ptp(height[is_floor]) <= _SHEET_THICKNESS * floor_size[:2].min()
    is_vast = floor_size[:2].min() >= _VAST_WIDTH_RATIO * (high - low).max()
    certainty: Certainty = "likely" if is_apart and is_sheet and is_vast else "doubtful"
    flags = np.zeros(len(present), bool)
    flags[candidates[is_floor]] = True
    return Extra("floor", flags, certainty)


def _height_over_rim(corners: Array) -> Array | None:
    """[F, 3]: above the top of the scene's outer rim. None unless that rim is thin, level and at the bottom."""
    low, high = _box(corners)
    width = (high - low)[:2].min()
    if width <= 0:
        return None
    across = (corners[..., :2] - (low + high)[:2] / 2) / ((high - low)[:2] / 2)
    on_rim = np.maximum(np.abs(across[..., 0]), np.abs(across[..., 1])) >= _RIM_START
    basis = np.c_[across[on_rim], np.ones(on_rim.sum())]
    slope = np.linalg.lstsq(basis, corners[on_rim][:, 2], rcond=None)[0][:2]
    height = corners[..., 2] - across @ slope
    if np.ptp(height[on_rim]) > _SLAB_THICKNESS * width or length(slope) > _STEEPEST_TILT * width / 2:
        return None
    bottom = height[on_rim].min()
    top = height[on_rim].max()
    if height.max() - top <= top - bottom or bottom - height.min() > _DEEPEST_SINKING * (height.max() - top):
        return None
    return height - top


def _box(points: Array) -> Array:
    """[2, 3]: the lowest and the highest corner."""
    columns = np.ascontiguousarray(points.reshape(-1, 3).T)  # NumPy is ten times as quick along rows
    return np.stack([columns.min(1), columns.max(1)])


def _is_beside(boxes: Array, low: Array, high: Array) -> Array:
    """Which `boxes` [N, 2, 3] reach clearly beyond the footprint from `low` to `high`."""
    margin = (_LEAST_WIDTH_RATIO - 1) / 4 * (high - low)[:2]
    return ((boxes[:, 0, :2] < low[:2] - margin) | (boxes[:, 1, :2] > high[:2] + margin)).any(1)


def _is_filled(corners: Array) -> bool:
    """Whether triangles, seen from above, cover their rectangle as a floor does, and not as legs or spokes do."""
    upward = area_vectors(corners)[:, 2]
    covered = max(upward.clip(0).sum(), -upward.clip(None, 0).sum())
    return bool(covered >= _LEAST_FILL * np.ptp(_box(corners), axis=0)[:2].prod())
