"""Lay pictures over one mesh, and let a user correct the result."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy.spatial.transform import Rotation

from texbender.arrays import Array, unit
from texbender.assets.mesh import Mesh
from texbender.assets.pictures import Picture
from texbender.progress import Progress
from texbender.renderers.camera import Camera
from texbender.renderers.visibility import RayVisibility
from texbender.texturing.alignment import Alignment, align, overlap_of, silhouette_of
from texbender.texturing.pose.model import Pose
from texbender.texturing.pose.search import PoseFinder
from texbender.texturing.surface import Surface
from texbender.texturing.symmetry import whole_symmetries

View = tuple[Picture, Array | None, Camera | None]
"""A picture, with its mask and its camera in the unit frame if they are known."""


class Aligner:
    def __init__(self, mesh: Mesh) -> None:
        self.surface = Surface(mesh)
        self.symmetries = whole_symmetries(self.surface)
        self.finder, self.visibility = PoseFinder(self.surface, self.symmetries), RayVisibility(self.surface.caster)

    def align(self, views: Sequence[View | Alignment], progress: Progress) -> list[Alignment]:
        alignments: list[Alignment] = []
        for view in views:
            taken = [unit(earlier.camera.position) for earlier in alignments if earlier.shows_mesh]
            found = view if isinstance(view, Alignment) else align(*view, self.finder, self.visibility, taken, progress)
            alignments.append(found)
            for warning in found.warnings:
                progress.warn(warning)
        return alignments

    def moved(self, alignment: Alignment, camera: Camera) -> Alignment:
        overlap = overlap_of(silhouette_of(self.visibility, camera), alignment.matte)
        return replace(alignment, camera=camera, overlap=overlap, shows_mesh=True, warnings=[])

    def refitted(self, alignment: Alignment) -> Alignment:
        """With the best camera near its present one."""
        fit = self.finder.refit(alignment.rgb, alignment.matte, Pose.of(alignment.camera))
        return self.moved(alignment, fit.pose.camera(alignment.camera.width, alignment.camera.height))


def turned(camera: Camera, around: float, above: float, roll: float) -> Camera:
    """By degrees: about the mesh's vertical, then about the picture's own axes. The mesh stays where it shows."""
    in_picture = Rotation.from_euler("xz", [above, roll], degrees=True).as_matrix()
    rotation = in_picture @ camera.rotation @ Rotation.from_euler("y", around, degrees=True).as_matrix()
    return Camera.from_pose(camera.width, camera.height, camera.K, np.asarray(rotation), camera.translation)
