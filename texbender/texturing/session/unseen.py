"""What no picture shows, from the cameras and the mesh alone, before anything is textured."""

from collections.abc import Sequence

import numpy as np

from texbender.alignment.view import View
from texbender.arrays import Array, dot, unit
from texbender.geometry.surface import RAY_OFFSET, Samples, Surface
from texbender.renderers.camera import Camera

_POINTS = 6000
_LEAST_FACING = 0.2  # cosine to the camera; a picture shows too little of a surface that is more oblique
_PATCH_RADIUS = 0.55  # of the spacing between points


def unseen_patches(surface: Surface, views: Sequence[View]) -> Array:
    """[P, 3, 3]: a small triangle, in the file's frame, at each point of `surface` that none of the `views` sees."""
    unseen = surface.sample(_POINTS)
    unseen = unseen[surface.mesh.is_painted[unseen.face]]
    for view in views:
        if view.shows_mesh:
            unseen = unseen[~_is_seen(unseen, view.camera, surface)]
    across = unit(surface.corners[unseen.face, 1] - surface.corners[unseen.face, 0])
    angles = np.arange(3)[:, None] * 2 * np.pi / 3
    spokes = np.cos(angles) * across[:, None] + np.sin(angles) * np.cross(unseen.normals, across)[:, None]
    corners = unseen.points[:, None] + _PATCH_RADIUS * np.sqrt(surface.area.sum() / _POINTS) * spokes
    return surface.mesh.centre + surface.mesh.radius * corners


def _is_seen(samples: Samples, camera: Camera, surface: Surface) -> Array:
    """[P]. Either side of a face counts, as both share its texels."""
    at = camera.project(samples.points)
    towards = unit(camera.position - samples.points)
    facing = dot(samples.normals, towards)
    is_seen = (np.abs(facing) > _LEAST_FACING) & ((at >= 0) & (at < [camera.width, camera.height, np.inf])).all(1)
    if is_seen.any():
        origins = samples.points + RAY_OFFSET * np.sign(facing)[:, None] * samples.normals
        is_seen[is_seen] = ~surface.caster.blocked(origins[is_seen], towards[is_seen])
    return is_seen
