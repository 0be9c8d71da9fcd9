"""Lay pictures over one mesh, and let a user correct the result."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy.spatial.transform import Rotation

from texbender.alignment.assessment import assessed, fixed_pose
from texbender.alignment.placing import Placer, Placing
from texbender.alignment.pose.model import Pose
from texbender.alignment.pose.search import PoseFinder
from texbender.alignment.segmentation.palette import Palette
from texbender.alignment.segmentation.regions import Segmenter
from texbender.alignment.segmentation.segmenters import load_segmenter, prepare_segmenter
from texbender.alignment.sheets import views_in_sheet
from texbender.alignment.together.agreement import JointVerdict, PlacedPicture, settle_poses
from texbender.alignment.verdict import Doubt
from texbender.alignment.view import MaskSource, View, silhouette_of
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


@dataclass(frozen=True)
class _Placed:
    view: View
    frame: Frame | None = None  # None for a picture that came aligned
    placing: Placing | None = None

    @property
    def is_movable(self) -> bool:
        return self.frame is not None and self.frame.camera is None


class Aligner:
    """For one mesh. The segmenter, if a picture needs it, runs on `device`."""

    def __init__(self, mesh: Mesh, device: str = "auto", up: Array | None = None) -> None:
        self.up = up
        self.surface = Surface(mesh)
        self._symmetries = in_background(partial(whole_symmetries, self.surface))
        self.finder = PoseFinder(self.surface, self._symmetries)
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
            frames: The pictures, the best one first. Those that are aligned already stay as they are.
            progress: Told of the stages, and warned of each doubt.

        Returns:
            An alignment for each picture, or for each view in it if it is a sheet.
        """
        placed: list[_Placed] = []
        for frame in frames:
            placed += [_Placed(frame)] if isinstance(frame, View) else self._placed_parts(frame, placed, progress)
        for index, earlier in enumerate(placed):
            # A doubtful mask gets a second chance, if a later picture has shown the object's colours since.
            is_open = earlier.is_movable and earlier.view.cut and not _has_sure_cut(earlier.view)
            if earlier.frame and is_open and not _palette(placed[:index]) and _palette(placed[index + 1 :]):
                again = self._placed(earlier.frame, placed[:index] + placed[index + 1 :], progress)
                placed[index] = again if again.view.shows_mesh else earlier
        with progress.stage("camera"):
            views = self._agreed(placed)
        for view in views:
            for warning in view.warnings:
                progress.warn(warning)
        return views

    def moved(self, view: View, camera: Camera) -> View:
        """`view` with a user's `camera`, judged anew."""
        placing = Placing(view.mask, fixed_pose(Pose.of(camera)), view.cut)
        judged = assessed(view.frame, view.mask_source, placing, self.finder, camera)
        return replace(judged, candidates=view.candidates)

    def refitted(self, view: View) -> View:
        """`view` with the best camera near its present one."""
        pose = self.finder.refit(view.rgb, view.mask, Pose.of(view.camera)).pose
        return self.moved(view, pose.camera(view.camera.width, view.camera.height))

    def segmenter(self, progress: Progress) -> Segmenter:
        """The segmenter, which loads on first use. `progress` is told if it must be downloaded."""
        self._segmenter = self._segmenter or load_segmenter(self._device, progress)
        return self._segmenter

    def _placed_parts(self, frame: Frame, earlier: list[_Placed], progress: Progress) -> list[_Placed]:
        """Each view in a sheet, placed; or the whole picture, if it is no sheet."""
        with progress.stage("matte"):
            prepare_segmenter(frame)
            parts = views_in_sheet(frame, self.finder)
        found: list[_Placed] = []
        for part in parts:
            found.append(self._placed(part, earlier + found, progress))
        is_sheet = sum(each.view.shows_mesh for each in found) > 1
        return found if is_sheet else [self._placed(frame, earlier, progress)]

    def _placed(self, frame: Frame, others: list[_Placed], progress: Progress) -> _Placed:
        """One view's mask and camera, judged. The `others` lend their colours, and the sides that they show."""
        camera = self._given_camera(frame)
        taken = [Pose.of(other.view.camera).towards_camera for other in others if other.view.shows_mesh]
        placer = Placer(frame, self.finder, lambda: self.segmenter(progress), progress, taken, _palette(others))
        placing = placer.placed(fixed_pose(Pose.of(camera)) if camera else None)
        with progress.stage("camera"):
            return _Placed(self._assessed(frame, placing, camera), frame, placing)

    def _given_camera(self, frame: Frame) -> Camera | None:
        """The user's camera in the unit frame, at the view's working size."""
        if frame.camera is None:
            return None
        camera = frame.camera.to_unit_frame(self.surface.mesh.centre, self.surface.mesh.radius).resized(*frame.size)
        if not silhouette_of(self.visibility, camera).any():
            raise InputError(f"The camera given for {frame.name} does not see the mesh. Check its axes and units.")
        return camera

    def _assessed(self, frame: Frame, placing: Placing, camera: Camera | None) -> View:
        """The alignment for `placing`, with its verdict."""
        source: MaskSource = "automatic" if placing.cut else frame.mask_source or "mask"
        return assessed(frame, source, placing, self.finder, camera)

    def _agreed(self, placed: list[_Placed]) -> list[View]:
        """The alignments, after the pictures' poses have been settled together."""
        if all(each.frame is None for each in placed):
            return [each.view for each in placed]
        outcomes = settle_poses([_member(each) for each in placed], self.finder)
        return [self._settled(each, outcome) for each, outcome in zip(placed, outcomes, strict=True)]

    def _settled(self, placed: _Placed, outcome: JointVerdict) -> View:
        """One picture's alignment, with what the other pictures say about it."""
        view = placed.view
        if placed.frame is None or placed.placing is None or not (view.shows_mesh or outcome.is_vouched_for):
            return view
        if placed.is_movable and (outcome.pose or (outcome.is_vouched_for and view.doubts)):
            placing = placed.placing.moved(outcome.pose or placed.placing.pose)
            placing = replace(placing, prior=np.inf) if outcome.is_vouched_for else placing
            again = self._assessed(placed.frame, placing, None)
            view = again if again.shows_mesh else view
        if outcome.is_confirmed:
            view = replace(view, rivals=[])
        if outcome.clashes:
            clash = Doubt("Its colours differ from an earlier picture's on the surface that both show.", "pose")
            view = replace(view, doubts=[*view.doubts, clash])
        return view


def _member(placed: _Placed) -> PlacedPicture:
    """One picture, in the form that `settle_poses` takes."""
    view = placed.view
    pose = Pose.of(view.camera)
    member = PlacedPicture(view.rgb, view.mask, pose, view.fit, placed.is_movable, not view.shows_mesh)
    if (placing := placed.placing) is None:
        return member
    rivals = [rival.pose for rival in placing.found.rivals]
    alternatives = rivals if view.verdict == "sure" else [*rivals, *placing.found.others]
    return replace(member, tolerance=placing.tolerance, alternatives=alternatives)


def _has_sure_cut(view: View) -> bool:
    return view.shows_mesh and not any(doubt.remedy in ("point", "outline") for doubt in view.doubts)


def _palette(placed: list[_Placed]) -> Palette | None:
    """The object's colours, in those pictures whose mask is in no doubt."""
    sure = [each.view for each in placed if _has_sure_cut(each.view)]
    shares = [Palette.of(view.rgb, view.mask > 0.5).shares for view in sure]
    return Palette(np.mean(shares, 0)) if sure else None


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
    return Camera.from_pose(camera.width, camera.height, camera.K, np.asarray(rotation), camera.translation)
