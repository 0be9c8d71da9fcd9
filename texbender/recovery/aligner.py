"""Lay pictures over one mesh, and let a user correct the result."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy.spatial.transform import Rotation

from texbender.arrays import unit
from texbender.assets.mesh import Mesh
from texbender.progress import Progress
from texbender.recovery.alignment import Alignment, align, overlap_of, silhouette_of
from texbender.recovery.pose.model import Pose
from texbender.recovery.pose.search import PoseFinder
from texbender.recovery.surface import Surface
from texbender.recovery.symmetry import whole_symmetries
from texbender.recovery.views import View
from texbender.renderers.camera import Camera
from texbender.renderers.visibility import RayVisibility


class Aligner:
    def __init__(self, mesh: Mesh, device: str = "auto") -> None:
        self.device = device
        self.surface = Surface(mesh)
        self.symmetries = whole_symmetries(self.surface)
        self.finder, self.visibility = PoseFinder(self.surface, self.symmetries), RayVisibility(self.surface.caster)

    def align(self, views: Sequence[View | Alignment], progress: Progress) -> list[Alignment]:
        alignments: list[Alignment] = []
        for view in views:
            taken = [unit(earlier.camera.position) for earlier in alignments if earlier.shows_mesh]
            found = (
                view
                if isinstance(view, Alignment)
                else align(
                    view.picture,
                    view.mask,
                    view.camera and view.camera.to_unit_frame(self.surface.mesh.centre, self.surface.mesh.radius),
                    self.finder,
                    self.visibility,
                    taken,
                    progress,
                )
            )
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
