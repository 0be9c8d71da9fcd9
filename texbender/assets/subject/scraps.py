"""Find the scrap of table that a scanner leaves under an object: a flat, open sheet of any outline, size and tilt."""

import numpy as np
from scipy.spatial import ConvexHull, QhullError

from texbender.arrays import Array, dot, label_rows, length, tangent_frame, unit
from texbender.assets.mesh import Mesh
from texbender.assets.subject.extras import Extra
from texbender.assets.topology import area_vectors, components, weld

_LEAST_FACES = 100  # a scanner's sheet is finely divided, unlike a modelled panel or leaf
_TRIALS = 32  # planes tried, each through a face on an open edge
_SAMPLES = 1000  # faces that vote on each
_ROUGHNESS = 0.015  # mesh radii from the plane, within which a face lies in it
_LEAST_LEVEL = 0.9  # cosine between such a face and the plane
_LEAST_AREA = 0.1  # square mesh radii
_MOST_BEHIND = 0.01  # of the object's area, on the far side of the sheet
_FOOT_HEIGHT = 0.15  # mesh radii over the sheet, within which the object stands on it
_LEAST_EXPOSED = 0.15  # of the sheet's area, beyond the object's feet; less is the object's own bottom


def find_scrap(scene: Mesh, present: Array) -> Extra | None:
    """The scrap among the `present` [F] faces of `scene`, if there seems to be one. The pictures have to confirm it."""
    candidates = np.flatnonzero(present)
    vertices, faces = weld(scene.unit_vertices, scene.faces[candidates])
    corners = vertices[faces]
    vectors = area_vectors(corners)
    area = length(vectors)
    is_open = _on_open_edge(faces) & (area > 0)
    if len(faces) <= _LEAST_FACES or not is_open.any():
        return None
    centres = corners.mean(1)
    origin, normal = _ground_plane(centres, unit(vectors), area, is_open)
    height = (corners - origin) @ normal
    is_low = np.abs(height).max(1) <= _ROUGHNESS
    is_foot = ~is_low & (height.min(1) < _FOOT_HEIGHT)
    if not is_foot.any() or area[height.mean(1) < -_ROUGHNESS].sum() > _MOST_BEHIND * area[~is_low].sum():
        return None
    axes = np.stack(tangent_frame(normal), 1)
    feet = corners[is_foot][height[is_foot] < _FOOT_HEIGHT]
    is_exposed = is_low & _outside_hull(centres @ axes, feet @ axes, is_low)
    low = faces[is_low]
    piece = components(len(vertices), low[:, :2].ravel(), low[:, 1:].ravel())[faces[:, 0]]
    is_scrap = is_low & np.isin(piece, piece[is_exposed & is_open])
    size = area[is_scrap].sum()
    if is_scrap.sum() < _LEAST_FACES or size < _LEAST_AREA or area[is_scrap & is_exposed].sum() < _LEAST_EXPOSED * size:
        return None
    flags = np.zeros(len(present), bool)
    flags[candidates[is_scrap]] = True
    return Extra("floor", flags, "doubtful")


def _on_open_edge(faces: Array) -> Array:
    """[F]: which of the welded `faces` have a side that no other face shares."""
    following = np.roll(faces, -1, 1)
    edge = label_rows(np.c_[np.minimum(faces, following).ravel(), np.maximum(faces, following).ravel()])[1]
    return (np.bincount(edge)[edge] == 1).reshape(-1, 3).any(1)


def _ground_plane(centres: Array, normals: Array, area: Array, is_open: Array) -> tuple[Array, Array]:
    """By RANSAC, the plane with most area in it and least behind it: a point, and the normal towards the rest."""
    random = np.random.default_rng(0)
    voters = random.choice(len(area), _SAMPLES, p=area / area.sum())
    points = centres[voters]
    best = -np.inf, centres[0], normals[0]
    for seed in random.choice(len(area), _TRIALS, p=area * is_open / area[is_open].sum()):
        origin = centres[seed]
        normal = normals[seed]
        # One bumpy face gives only a rough plane, which those in it then refine.
        for slack in (4 * _ROUGHNESS, _ROUGHNESS):
            inside = (np.abs((points - origin) @ normal) < slack) & (np.abs(normals[voters] @ normal) > _LEAST_LEVEL)
            if inside.sum() < 3:
                break
            origin = points[inside].mean(0)
            normal = np.linalg.eigh(np.cov(points[inside].T))[1][:, 0]
        height = dot(points - origin, normal)
        above, below = (height > _ROUGHNESS).sum(), (height < -_ROUGHNESS).sum()
        if (score := inside.sum() - min(above, below)) > best[0]:
            best = score, origin, normal if above >= below else -normal
    return best[1:]


def _outside_hull(points: Array, feet: Array, asked: Array) -> Array:
    """[P]: which of the `asked` `points` [P, 2] lie beyond the convex hull of `feet` [N, 2]."""
    try:
        sides = ConvexHull(feet).equations
    except QhullError:  # the feet are a point or a line
        return asked
    outside = np.zeros(len(points), bool)
    chosen = points[asked]
    outside[asked] = np.logical_or.reduce([chosen @ side[:2] + side[2] > _ROUGHNESS for side in sides])
    return outside
