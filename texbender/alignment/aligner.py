"""Lay pictures over one mesh, and let a user correct the result."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np
from scipy.spatial.transform import Rotation

from texbender.alignment.assessment import assessed, fixed_pose
from texbender.alignment.few import FewPictures
from texbender.alignment.lens import straightened, undistorted, with_lens_of
from texbender.alignment.many import Capture, warnings_about
from texbender.alignment.placing import Placing
from texbender.alignment.pose.coarse import is_distinct
from texbender.alignment.pose.model import Pose
from texbender.alignment.pose.search import PoseFinder
from texbender.alignment.searching import Hints, Searched, Searcher
from texbender.alignment.segmentation.regions import Segmenter
from texbender.alignment.segmentation.segmenters import load_segmenter
from texbender.alignment.view import View, silhouette_of
from texbender.arrays import Array
from texbender.assets.mesh import Mesh
from texbender.capture.frame import Frame
from texbender.errors import InputError
from texbender.geometry.surface import Surface
from texbender.geometry.symmetry import Symmetry, whole_symmetries
from texbender.parallel import in_background
from texbender.progress import Progress
from texbender.renderers.camera import Camera
from texbender.renderers.visibility import RayVisibility

MOST_FEW = 6  # pictures that are each segmented and searched; more are a capture

_CHECK_SIDE = 128  # pixels, at which a given camera is checked for seeing the mesh
_ROUGH_REFITS = 3  # rounds at a low resolution, before a refit at the full one
_MOST_POSES = 8  # on offer for a frame
_OTHER_DEGREES = 20  # between any two of them


class Aligner:
    """For one mesh. The segmenter, if a picture needs it, runs on `device`. `up` [3] is the user's up axis."""

    def __init__(self, mesh: Mesh, device: str = "auto", up: Array | None = None) -> None:
        self.surface = Surface(mesh)
        self._symmetries = in_background(partial(whole_symmetries, self.surface))
        self.finder = PoseFinder(self.surface, self._symmetries, up)
        self.visibility = RayVisibility(self.surface.caster)
        self._device = device
        self._segmenter: Segmenter | None = None

    @property
    def symmetries(self) -> list[Symmetry]:
        """Of the whole mesh, best first."""
        return self._symmetries()

    def align(self, frames: Sequence[Frame | View], progress: Progress) -> list[View]:
        """Find each picture's mask and camera, and make the cameras agree.

        Args:
            frames: The pictures. Those that are aligned already stay as they are, and anchor the rest.
            progress: Told of the stages, and warned of each doubt.

        Returns:
            A view for each picture, or for each view in it if it is a sheet.
        """
        searcher = Searcher(self.surface, self.finder, lambda: self.segmenter(progress), progress)
        if len(frames) > MOST_FEW or any(isinstance(frame, Frame) and frame.posed for frame in frames):
            views = Capture(searcher, self.visibility, self._given_camera).align(frames)
            warnings = warnings_about(views)
        else:
            views = FewPictures(searcher, partial(self._placed, searcher)).align(frames)
            warnings = [warning for view in views for warning in view.warnings]
        for warning in warnings:
            progress.warn(warning)
        return views

    def moved(self, view: View, camera: Camera) -> View:
        """`view` with a user's `camera`, judged anew."""
        placing = Placing(view.mask, fixed_pose(Pose.of(camera)), view.masked_by)
        judged = assessed(straightened(view.frame, camera), view.mask_source, placing, self.finder, camera)
        return replace(judged, frame=view.frame, candidates=view.candidates)

    def refitted(self, view: View) -> View:
        """`view` with the best camera near its present one, through the same lens."""
        pose = Pose.of(view.camera)
        for _ in range(_ROUGH_REFITS):  # at full resolution, a pose that is far off stalls on the way
            pose = self.finder.rough_fits(view.rgb, view.mask, 0, [pose])[0].pose
        fits = [self.finder.refit(view.rgb, view.mask, start) for start in (Pose.of(view.camera), pose)]
        camera = min(fits, key=lambda fit: fit.data_cost).pose.camera(view.camera.width, view.camera.height)
        mask = view.real_mask
        camera = with_lens_of(view.camera, camera)
        return self.moved(replace(view, stored_mask=undistorted(mask, camera), camera=camera), camera)

    def poses_for(self, view: View) -> list[Camera]:
        """The poses to choose among. A frame that was not searched gets those that the mesh's symmetries suggest."""
        if len(view.candidates) != 1:
            return view.candidates
        poses = [Pose.of(view.camera)]
        for pose in map(poses[0].through, self.finder.turns):
            if len(poses) < _MOST_POSES and is_distinct(pose, poses, _OTHER_DEGREES):
                poses.append(pose)
        return [*view.candidates, *(pose.camera(view.camera.width, view.camera.height) for pose in poses[1:])]

    def segmenter(self, progress: Progress) -> Segmenter:
        """The segmenter, which loads on first use. `progress` is told if it must be downloaded."""
        self._segmenter = self._segmenter or load_segmenter(self._device, progress)
        return self._segmenter

    def _placed(self, searcher: Searcher, frame: Frame, hints: Hints) -> Searched:
        """One picture by itself. Its frame remembers the last outcome, which a job that changes little can reuse."""
        key, searched = frame.memory.get(("searched", self.finder), (None, None))
        if key != hints.key:
            camera = self._given_camera(frame)
            searched = searcher.around(frame, camera, is_given=True) if camera else searcher.search(frame, hints)
            frame.memory["searched", self.finder] = hints.key, searched
        return searched

    def _given_camera(self, frame: Frame) -> Camera | None:
        """The user's camera in the unit frame, at the frame's size."""
        if frame.camera is None:
            return None
        camera = frame.camera.to_unit_frame(self.surface.mesh.centre, self.surface.mesh.radius).resized(*frame.size)
        small = camera.strided(max(frame.size) // _CHECK_SIDE + 1)
        if not len(self.visibility.layers(small)[0].pixel) and not silhouette_of(self.visibility, camera).any():
            raise InputError(f"The camera given for {frame.name} does not see the mesh. Check its axes and units.")
        return camera


def turned(camera: Camera, around: float, above: float, roll: float) -> Camera:
    """Turn the mesh before a camera, keeping it where it shows.

    Args:
        camera: In the unit frame.
        around: Degrees about the mesh's vertical.
        above: Degrees about the picture's horizontal.
        roll: Degrees about the line of sight.

    Returns:
        The new camera.
    """
    in_picture = Rotation.from_euler("xz", [above, roll], degrees=True).as_matrix()
    rotation = in_picture @ camera.rotation @ Rotation.from_euler("y", around, degrees=True).as_matrix()
    pose = np.r_[np.c_[rotation, camera.translation], [[0, 0, 0, 1]]]
    return replace(camera, mesh_to_camera=pose)
