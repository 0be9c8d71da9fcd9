"""Find what wraps the subject: a case of clear glass, or a toon outline."""

from collections import defaultdict

import numpy as np
from scipy.spatial import ConvexHull, QhullError, cKDTree

from texbender.arrays import Array, dot, label_rows, length, unit
from texbender.assets.mesh import Mesh
from texbender.assets.subject.extras import Certainty, Extra
from texbender.assets.subject.names import on_faces
from texbender.assets.topology import area_vectors, weld
from texbender.errors import InputError

_SAMPLES = 1000  # points that judge one part
_CLEAR_OPACITY = 0.5  # the most light that clear glass stops
_LEAST_CLEAR_SHARE = 0.9  # of a part's area
_LEAST_OPACITY = 0.01  # a texture under this is a hole, as around a leaf, and not glass
_CASE_SAMPLES = 20_000  # points on the glass, dense enough to tell a wall from an opening
_WALL_DISTANCE = 0.015  # of the root of a case's area: twice the spacing of those samples
_LEAST_CLOSED = 0.64  # of its convex hull that a case covers; a dome covers 0.67, and a shower's two panes less
_SOME_ENCLOSED = 0.15  # of the other surfaces' area: less is a visor or a lantern's pane
_ALL_ENCLOSED = 0.97  # of that area, from which the glass is likely a display case
_LIQUID_FILL = 0.85  # of a vessel's width that its liquid fills, and more than it fills of the height
_LEAST_TOUCHING = 0.5  # of a liquid's surface that lies against its vessel
_WALL_DEPTH = 0.08  # of the glass's shortest side: how far inside its convex hull a case's walls may lie
_LEAST_ON_HULL = 0.8  # of a case's area; a knob or a shelf is the rest
_MOST_HULL_POINTS = 4000  # vertices given to Qhull, to bound its time
_HULL_SLACK = 0.01  # of the glass's size: an object stands on the rim of its dome

_BODY_SAMPLES = 30_000  # dense enough for the nearest to lie on the surface just under an outline
_WIDEST_OUTLINE = 0.08  # of the scene's radius: a shell farther out is a thing of its own
_THINNEST_OUTLINE = 1e-4  # of the same: a surface nearer than that coincides with the body
_LEAST_NEAR = 0.9  # of an outline that lies within that of the body
_LEAST_FACING = 0.55  # of an outline that faces the body; the rest is buried where parts overlap
_LEAST_FACING_COPY = 0.2  # the same where it has as many faces as the body, which is evidence in itself
_DOUBLED_DISTINCT_SHARE = 0.75  # the share of distinct faces, when half of them or more have a twin
_LEAST_SOLIDITY = 1e-4  # volume over area to the power of 1.5, above which a surface encloses something
_LEAST_WRAPPED = 0.2  # an outline's area over the body's
_SIZE_SLACK = 0.02  # of the scene's radius: an outline shrinks where the body's own faces are flipped
_INK_SPREAD = 0.05  # the most that ink's sRGB colour varies
_INK_BRIGHTNESS = 0.3  # sRGB, under which a shell counts as ink even if it is two-sided or patterned


def find_glass(scene: Mesh, present: Array) -> Extra | None:
    """The clear glass among `scene`'s `present` faces [F] that has other surfaces inside it, or None."""
    area = length(area_vectors(scene.vertices[scene.faces]))
    clear = [faces for faces in _by_material(scene, present) if _is_clear(scene, faces)]
    rest = present.copy()
    for faces in clear:
        rest[faces] = False
    if not clear or not area[rest].sum():
        return None
    others = scene.points(*scene.scatter(np.flatnonzero(rest), _SAMPLES))
    # One material may be that of the case, and also of small things inside or beside it.
    by_node: dict[int, list[Array]] = defaultdict(list)
    for placement in scene.placements:
        if present[placement.faces.start] and not rest[placement.faces.start]:
            by_node[placement.node].append(np.arange(placement.faces.start, placement.faces.stop))
    largest = max(map(np.concatenate, by_node.values()), key=lambda faces: area[faces].sum())
    for faces in (largest, np.concatenate(clear)):
        glass = scene.vertices[np.unique(scene.faces[faces])]
        on_glass = scene.points(*scene.scatter(faces, _CASE_SAMPLES))
        inside = _enclosed(glass, on_glass, others)
        if inside.mean() >= _SOME_ENCLOSED:
            is_vessel = _is_liquid(others[inside], on_glass)
            certainty: Certainty = "likely" if inside.mean() >= _ALL_ENCLOSED and not is_vessel else "doubtful"
            return Extra("glass", np.isin(np.arange(len(area)), faces), certainty, is_cover=not is_vessel)
    return None


def _by_material(scene: Mesh, present: Array) -> list[Array]:
    own = np.flatnonzero(present)
    return [own[scene.face_material[own] == material] for material in np.unique(scene.face_material[own])]


def _is_clear(scene: Mesh, faces: Array) -> bool:
    material = scene.materials[scene.face_material[faces[0]]]
    if material.alpha_mode != "BLEND" and not material.transmission:
        return False
    at = scene.scatter(faces, _SAMPLES)
    alpha = scene.stored_alpha(*at)
    is_hole = (alpha < _LEAST_OPACITY) & ("base_colour" in material.textures)
    is_clear = (alpha * (1 - scene.transmission(*at)) <= _CLEAR_OPACITY) & ~is_hole
    return bool(is_clear.mean() >= _LEAST_CLEAR_SHARE)


def _enclosed(glass: Array, on_glass: Array, points: Array) -> Array:
    """Which `points` lie within a case. None do, if the glass is mere panes or bulbs.

    `glass` holds its vertices, and `on_glass` points spread over its faces.
    """
    centre = glass.mean(0)
    size = np.ptp(glass, axis=0)
    try:
        hull = ConvexHull(glass[:: 1 + len(glass) // _MOST_HULL_POINTS] - centre)
    except QhullError:  # it is flat
        return np.zeros(len(points), bool)

    def outside(where: Array) -> Array:
        return ((where - centre) @ hull.equations[:, :3].T + hull.equations[:, 3]).max(1)

    wrapping = Mesh.bare(hull.points + centre, hull.simplices, np.zeros_like(hull.points))
    on_hull = wrapping.points(*wrapping.scatter(np.arange(len(hull.simplices)), _SAMPLES))
    is_closed = (cKDTree(on_glass).query(on_hull)[0] <= _WALL_DISTANCE * np.sqrt(hull.area)).mean() >= _LEAST_CLOSED
    is_hollow = (outside(on_glass[:: _CASE_SAMPLES // _SAMPLES]) >= -_WALL_DEPTH * size.min()).mean() >= _LEAST_ON_HULL
    return (outside(points) <= _HULL_SLACK * size.max()) & is_closed & is_hollow


def _is_liquid(contents: Array, on_glass: Array) -> bool:
    """Whether the points `contents` fill a vessel's width but not its height, and lie against its wall."""
    size = np.ptp(on_glass, axis=0)
    filled = np.ptp(contents, axis=0) / size
    touching = cKDTree(on_glass).query(contents)[0] <= (1 - _LIQUID_FILL) / 2 * np.median(size)
    return bool(filled.min() <= _LIQUID_FILL * np.median(filled) and touching.mean() >= _LEAST_TOUCHING)


def find_outline(scene: Mesh, present: Array) -> Extra | None:
    """The toon outline among `scene`'s `present` faces [F], or None: plain, inside out, and just over the rest."""
    groups = _by_material(scene, present)
    if len(groups) < 2:
        return None
    corners = scene.vertices[scene.faces]
    is_mirrored = on_faces(scene, [placement.mirrored for placement in scene.placements])
    vectors = area_vectors(corners) * np.where(is_mirrored, -1, 1)[:, None]
    area = length(vectors)
    centres = corners.mean(1)
    # The signed volume is negative for a surface that is inside out, and nearly 0 for a sheet.
    volumes = [dot(vectors[faces], centres[faces] - centres[faces].mean(0)).sum() for faces in groups]
    inverted = [faces for faces, volume in zip(groups, volumes, strict=True) if volume < 0]
    # Sheets and flipped faces spoil that volume, but a shell that was made by copying has half of all the faces.
    are_solids = min(volumes) > _LEAST_SOLIDITY * area[present].sum() ** (3 / 2)  # two solids, the right side out
    copies = [faces for faces in groups if 2 * len(faces) == present.sum() and not are_solids]
    for shells in (inverted, *([faces] for faces in copies)):
        flags = np.zeros(len(area), bool)
        for faces in shells:
            flags[faces] = _is_ink(scene, faces)
        body = present & ~flags
        if area[flags].sum() >= _LEAST_WRAPPED * area[body].sum() > 0 and _wraps(scene, flags, body, unit(vectors)):
            return Extra("outline", flags, "sure", is_cover=True)
    return None


def _is_ink(scene: Mesh, faces: Array) -> bool:
    """An outline is of one colour. It works by being one-sided, but many files cannot say so: then it must be dark."""
    material = scene.materials[scene.face_material[faces[0]]]
    try:
        colours = scene.attributes(*scene.scatter(faces, _SAMPLES))[:, :3]
    except InputError:  # an old texture that is about to be replaced need not be readable
        return False
    if _is_clear(scene, faces):
        return False
    return bool(colours.max() < _INK_BRIGHTNESS or (colours.std(0).max() < _INK_SPREAD and not material.double_sided))


def _wraps(scene: Mesh, shell: Array, body: Array, normals: Array) -> bool:
    """Whether the `shell` faces lie close to the `body` faces, outside them, and look at them."""
    face, weights = scene.scatter(np.flatnonzero(shell), _SAMPLES)
    points = scene.points(face, weights)
    body_face, body_weights = scene.scatter(np.flatnonzero(body), _BODY_SAMPLES)
    under = scene.points(body_face, body_weights)
    distance, nearest = cKDTree(under).query(points)
    radius = length(np.ptp(under, axis=0)) / 2
    is_near = distance < _WIDEST_OUTLINE * radius
    is_facing = dot(under[nearest] - points, normals[face]) > _THINNEST_OUTLINE * radius
    size = np.ptp(scene.vertices[scene.faces[shell]], axis=(0, 1))
    is_larger = (size >= np.ptp(under[nearest], axis=0) - _SIZE_SLACK * radius).all()
    if shell.sum() != body.sum():
        is_outside = is_facing.mean() >= _LEAST_FACING
    else:
        # A body whose faces are doubled has no outside to swell to, so its copy lies where it does.
        distinct = label_rows(np.sort(weld(scene.unit_vertices, scene.faces[body])[1], 1))[0]
        is_outside = is_facing.mean() >= _LEAST_FACING_COPY or len(distinct) <= _DOUBLED_DISTINCT_SHARE * body.sum()
    return bool(is_near.mean() >= _LEAST_NEAR and is_outside and is_larger)
