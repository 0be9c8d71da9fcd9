"""Lay pictures over one mesh, and let a user correct the result."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy.spatial.transform import Rotation

from texbender.assets.mesh import Mesh
from texbender.errors import InputError
from texbender.parallel import in_background
from texbender.progress import Progress
from texbender.recovery.alignment import Alignment, MatteSource, silhouette_of
from texbender.recovery.assessment import assessed, fixed_pose
from texbender.recovery.cutout.palette import Palette
from texbender.recovery.cutout.regions import Segmenter
from texbender.recovery.cutout.segmenters import load_segmenter, prepare_segmenter
from texbender.recovery.placing import Placer, Placing
from texbender.recovery.pose.model import Pose
from texbender.recovery.pose.search import PoseFinder
from texbender.recovery.sheets import views_in_sheet
from texbender.recovery.surface import Surface
from texbender.recovery.symmetry import Symmetry, whole_symmetries
from texbender.recovery.together.agreement import JointVerdict, PlacedPicture, settle_poses
from texbender.recovery.verdict import Doubt
from texbender.recovery.views import View
from texbender.renderers.camera import Camera
from texbender.renderers.visibility import RayVisibility


@dataclass(frozen=True)
class _Placed:
    alignment: Alignment
    view: View | None = None  # None for a picture that came aligned
    placing: Placing | None = None

    @property
    def is_movable(self) -> bool:
        return self.view is not None and self.view.camera is None


class Aligner:
    """For one mesh. The segmenter, if a picture needs it, runs on `device`."""

    def __init__(self, mesh: Mesh, device: str = "auto") -> None:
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

    def align(self, views: Sequence[View | Alignment], progress: Progress) -> list[Alignment]:
        """Find each picture's matte and camera, and make the cameras agree.

        Args:
            views: The pictures, the best one first. Those that are aligned already stay as they are.
            progress: Told of the stages, and warned of each doubt.

        Returns:
            An alignment for each picture, or for each view in it if it is a sheet.
        """
        placed: list[_Placed] = []
        for view in views:
            placed += [_Placed(view)] if isinstance(view, Alignment) else self._placed_parts(view, placed, progress)
        for index, earlier in enumerate(placed):
            # A doubtful cut-out gets a second chance, if a later picture has shown the object's colours since.
            is_open = earlier.is_movable and earlier.alignment.cut and not _has_sure_cut(earlier.alignment)
            if earlier.view and is_open and not _palette(placed[:index]) and _palette(placed[index + 1 :]):
                again = self._placed(earlier.view, placed[:index] + placed[index + 1 :], progress)
                placed[index] = again if again.alignment.shows_mesh else earlier
        with progress.stage("camera"):
            alignments = self._agreed(placed)
        for alignment in alignments:
            for warning in alignment.warnings:
                progress.warn(warning)
        return alignments

    def moved(self, alignment: Alignment, camera: Camera) -> Alignment:
        """`alignment` with a user's `camera`, judged anew."""
        placing = Placing(alignment.matte, fixed_pose(Pose.of(camera)), alignment.cut)
        judged = assessed(alignment.picture, alignment.rgb, alignment.matte_source, placing, self.finder, camera)
        return replace(judged, crop=alignment.crop, candidates=alignment.candidates)

    def refitted(self, alignment: Alignment) -> Alignment:
        """`alignment` with the best camera near its present one."""
        pose = self.finder.refit(alignment.rgb, alignment.matte, Pose.of(alignment.camera)).pose
        return self.moved(alignment, pose.camera(alignment.camera.width, alignment.camera.height))

    def segmenter(self, progress: Progress) -> Segmenter:
        """The segmenter, which loads on first use. `progress` is told if it must be downloaded."""
        self._segmenter = self._segmenter or load_segmenter(self._device, progress)
        return self._segmenter

    def _placed_parts(self, view: View, earlier: list[_Placed], progress: Progress) -> list[_Placed]:
        """Each view in a sheet, placed; or the whole picture, if it is no sheet."""
        with progress.stage("matte"):
            prepare_segmenter(view)
            parts = views_in_sheet(view, self.finder)
        found: list[_Placed] = []
        for part in parts:
            found.append(self._placed(part, earlier + found, progress))
        is_sheet = sum(each.alignment.shows_mesh for each in found) > 1
        return found if is_sheet else [self._placed(view, earlier, progress)]

    def _placed(self, view: View, others: list[_Placed], progress: Progress) -> _Placed:
        """One view's matte and camera, judged. The `others` lend their colours, and the sides that they show."""
        camera = self._given_camera(view)
        taken = [Pose.of(other.alignment.camera).towards_camera for other in others if other.alignment.shows_mesh]
        placer = Placer(view, self.finder, lambda: self.segmenter(progress), progress, taken, _palette(others))
        placing = placer.placed(fixed_pose(Pose.of(camera)) if camera else None)
        with progress.stage("camera"):
            return _Placed(self._assessed(view, placing, camera), view, placing)

    def _given_camera(self, view: View) -> Camera | None:
        """The user's camera in the unit frame, at the view's working size."""
        if view.camera is None:
            return None
        camera = view.camera.to_unit_frame(self.surface.mesh.centre, self.surface.mesh.radius).resized(*view.size)
        if not silhouette_of(self.visibility, camera).any():
            raise InputError(
                f"The camera given for {view.picture.name} does not see the mesh. Check its axes and units."
            )
        return camera

    def _assessed(self, view: View, placing: Placing, camera: Camera | None) -> Alignment:
        """The alignment for `placing`, with its verdict."""
        source: MatteSource = "automatic" if placing.cut else "alpha" if view.mask is None else "mask"
        return replace(assessed(view.picture, view.rgb, source, placing, self.finder, camera), crop=view.crop)

    def _agreed(self, placed: list[_Placed]) -> list[Alignment]:
        """The alignments, after the pictures' poses have been settled together."""
        if all(each.view is None for each in placed):
            return [each.alignment for each in placed]
        outcomes = settle_poses([_member(each) for each in placed], self.finder)
        return [self._settled(each, outcome) for each, outcome in zip(placed, outcomes, strict=True)]

    def _settled(self, placed: _Placed, outcome: JointVerdict) -> Alignment:
        """One picture's alignment, with what the other pictures say about it."""
        alignment = placed.alignment
        if placed.view is None or placed.placing is None or not (alignment.shows_mesh or outcome.is_vouched_for):
            return alignment
        if placed.is_movable and (outcome.pose or (outcome.is_vouched_for and alignment.doubts)):
            placing = placed.placing.moved(outcome.pose or placed.placing.pose)
            placing = replace(placing, prior=np.inf) if outcome.is_vouched_for else placing
            again = self._assessed(placed.view, placing, None)
            alignment = again if again.shows_mesh else alignment
        if outcome.is_confirmed:
            alignment = replace(alignment, rivals=[])
        if outcome.clashes:
            clash = Doubt("Its colours differ from an earlier picture's on the surface that both show.", "pose")
            alignment = replace(alignment, doubts=[*alignment.doubts, clash])
        return alignment


def _member(placed: _Placed) -> PlacedPicture:
    """One picture, in the form that `settle_poses` takes."""
    alignment = placed.alignment
    pose = Pose.of(alignment.camera)
    member = PlacedPicture(
        alignment.rgb, alignment.matte, pose, alignment.fit, placed.is_movable, not alignment.shows_mesh
    )
    if (placing := placed.placing) is None:
        return member
    rivals = [rival.pose for rival in placing.found.rivals]
    alternatives = rivals if alignment.verdict == "sure" else [*rivals, *placing.found.others]
    return replace(member, tolerance=placing.tolerance, alternatives=alternatives)


def _has_sure_cut(alignment: Alignment) -> bool:
    return alignment.shows_mesh and not any(doubt.remedy in ("point", "outline") for doubt in alignment.doubts)


def _palette(placed: list[_Placed]) -> Palette | None:
    """The object's colours, in those pictures whose cut-out is in no doubt."""
    sure = [each.alignment for each in placed if _has_sure_cut(each.alignment)]
    shares = [Palette.of(alignment.rgb, alignment.matte > 0.5).shares for alignment in sure]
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
