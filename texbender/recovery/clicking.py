"""Correct a picture's cut-out by clicks and brush strokes, and find its pose again."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

import cv2
import numpy as np

from texbender.arrays import Array
from texbender.errors import InputError
from texbender.progress import Progress
from texbender.recovery.aligner import Aligner
from texbender.recovery.alignment import Alignment
from texbender.recovery.assessment import assessed
from texbender.recovery.cutout.closeup import is_something
from texbender.recovery.cutout.feather import feathered
from texbender.recovery.cutout.grabcut import GrabCut
from texbender.recovery.cutout.prompting import prompted_by
from texbender.recovery.cutout.regions import Prompt, Region, Segmenter
from texbender.recovery.frames import Frame
from texbender.recovery.placing import Placer
from texbender.recovery.pose.model import Pose
from texbender.recovery.pose.refine import Fit
from texbender.recovery.pose.search import PoseFinder
from texbender.recovery.verdict import Doubt
from texbender.recovery.views import Point, View

Intent = Literal["select", "add", "remove"]
"""A click means the whole object, a part that the cut-out lacks, or a part that it should not have."""

_WINDOW_SIDE = 1024  # pixels along the picture's longer side, at which regions are found
_BOX_REACHES = (100, 240, 420)  # pixels of that window, from a click to the sides of a box around it
_SAME_REGION = 0.9  # overlap
_MOST_CANDIDATES = 6  # masks, for one click
_TRIAL_POSES = 4  # tried on each thing that a click may mean
_QUICK_POSES = 8  # tried for the outline that is shown before the full search ends
# What speaks for one meaning of a click, besides its overlap with the mesh.
_QUALITY_WEIGHT = 0.15  # for the segmenter's full confidence
_SIZE_WEIGHT = 0.04  # for each factor of e: a label fits a plain shape as well as the whole object does
_MOST_FRAME_CONTACT = 0.5  # of the picture's border; what touches more is the background
_SEAM = 5  # pixels of the window: a gap or a rim this thin, beside an added or removed part, goes with it
_POINTED_PRIOR = 2.0  # log odds that what a user has marked is the object
_SUBPIXEL_BITS = 4  # of a stroke's points, for OpenCV


@dataclass(frozen=True)
class Stroke:
    """One drag of the brush, in the pixels of the picture as it is worked on."""

    points: Sequence[Point]
    radius: float
    adds: bool


class Selector:
    """One picture `rgb` [H, W, 3], which `segmenter` takes in once for any number of clicks."""

    def __init__(self, rgb: Array, segmenter: Segmenter) -> None:
        self._name = segmenter.name
        self._frame = Frame.whole(rgb.shape, _WINDOW_SIDE)
        self._window = self._frame.view(rgb)
        self._regions = segmenter.look(self._window, closely=True)

    def clicked(self, alignment: Alignment, at: Point, intent: Intent, finder: PoseFinder) -> Alignment:
        """Change a cut-out by one click.

        A click may mean a label, the object or a whole shelf. It is taken to mean what the mesh fits best.

        Args:
            alignment: Before the click.
            at: The pixel that was clicked.
            intent: What the click asks for.
            finder: For the mesh.

        Returns:
            The alignment with its new matte and a quick pose. `searched` finishes it.
        """
        x, y = np.round(self._frame.to_window(np.array(at))).clip(0, np.array(self._frame.shape[::-1]) - 1)
        point = (float(x), float(y))
        regions = self._regions_at(point)
        if intent == "select":
            matte = self._selected(alignment, regions, point, finder)
        else:
            matte = self._amended(alignment, regions, point, intent == "add", finder)
        return roughly_placed(replace(alignment, matte=matte, matte_source="automatic", cut=self._name), finder)

    def _regions_at(self, point: Point) -> list[Region]:
        """A point alone often gives no more than a label or a lid, so boxes around it ask for larger things."""
        boxed = []
        for reach in _BOX_REACHES:
            box = (np.array(point) + np.array([[-reach], [reach]])).clip(0, self._frame.shape[::-1])
            boxed += self._regions.select(Prompt(tuple(box.ravel()), (point,)))
        distinct: list[Region] = []
        for region in self._regions.select(Prompt(inside=(point,))) + sorted(boxed, key=lambda own: -own.quality):
            is_thing = _holds(region.mask, point) and region.frame_contact < _MOST_FRAME_CONTACT
            if is_thing and all(region.overlap(other) < _SAME_REGION for other in distinct):
                distinct.append(region)
        return [region.cleaned() for region in distinct[:_MOST_CANDIDATES]]

    def _selected(self, alignment: Alignment, regions: list[Region], point: Point, finder: PoseFinder) -> Array:
        if not (regions := [region for region in regions if is_something(region.mask)]):
            raise InputError("No object stands out there. Click nearer its middle, or paint it with the brush.")
        starts = [Pose.of(alignment.camera).into(self._frame)]
        fits = {region: self._fit(region, finder, _TRIAL_POSES, starts) for region in regions}

        def merit(region: Region) -> float:
            return fits[region].overlap + _QUALITY_WEIGHT * region.quality + _SIZE_WEIGHT * float(np.log(region.area))

        # The mesh's outline is a better prompt than one point: it takes in a cap or a handle that the click missed.
        pose = fits[max(fits, key=merit)].pose
        for region in prompted_by(finder.medium.cover(pose, self._frame.shape) > 0.5, self._regions, False)[:1]:
            if _holds(region.mask, point) and is_something((region := region.cleaned()).mask):
                fits[region] = self._fit(region, finder, 0, [pose])
        return feathered(max(fits, key=merit).mask, self._frame, self._window, alignment.rgb)

    def _amended(
        self, alignment: Alignment, regions: list[Region], point: Point, adds: bool, finder: PoseFinder
    ) -> Array:
        before = self._frame.view(alignment.matte) > 0.5
        if _holds(before, point) == adds:
            raise InputError(f"That place is already {'part of' if adds else 'outside'} the object.")
        kernel = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (_SEAM, _SEAM))
        tidying = cv2.MORPH_CLOSE if adds else cv2.MORPH_OPEN
        nearby: dict[Region, Array] = {}
        for part in regions:
            after = before | part.mask if adds else before & ~part.mask
            near = cv2.dilate((after != before).view(np.uint8), kernel, iterations=2) > 0
            after = np.where(near, cv2.morphologyEx(after.view(np.uint8), tidying, kernel) > 0, after)
            if is_something(after) and _holds(after, point) == adds:
                nearby[Region(after, part.quality)] = near
        if not nearby:
            raise InputError("No separate part stands out there. Use the brush for it.")
        starts = [Pose.of(alignment.camera).into(self._frame)]

        def merit(region: Region) -> float:
            return self._fit(region, finder, _TRIAL_POSES, starts).overlap + _QUALITY_WEIGHT * region.quality

        best = max(nearby, key=merit)
        # Away from the part, the edge stays as it was cut or painted.
        share = self._frame.pasted(nearby[best].astype(np.float32), alignment.matte.shape)
        redrawn = feathered(best.mask, self._frame, self._window, alignment.rgb)
        return alignment.matte + share * (redrawn - alignment.matte)

    def _fit(self, region: Region, finder: PoseFinder, count: int, starts: Sequence[Pose]) -> Fit:
        return finder.rough_fits(self._window, region.matte, count, starts)[0]


def _holds(mask: Array, point: Point) -> bool:
    return bool(mask[int(point[1]), int(point[0])])


def brushed(alignment: Alignment, stroke: Stroke, finder: PoseFinder) -> Alignment:
    """`alignment` after `stroke`, with a quick pose from `finder`. `searched` finishes it."""
    paint = np.zeros(alignment.matte.shape, np.uint8)
    points = np.round(np.array([stroke.points[0], *stroke.points]) * 2**_SUBPIXEL_BITS).astype(np.int32)
    cv2.polylines(paint, [points], False, 255, max(round(2 * stroke.radius), 1), cv2.LINE_AA, _SUBPIXEL_BITS)
    cover = paint.astype(np.float32) / 255
    matte = np.maximum(alignment.matte, cover) if stroke.adds else np.minimum(alignment.matte, 1 - cover)
    return roughly_placed(replace(alignment, matte=matte, matte_source="mask", cut=None), finder)


def roughly_placed(alignment: Alignment, finder: PoseFinder) -> Alignment:
    """`alignment`, whose matte is new, with a quick pose from `finder`. Nothing about the old matte is kept."""
    if not is_something(alignment.matte):
        raise InputError("The cut-out must keep some of the object, and leave out some of the background.")
    fit = finder.rough_fits(alignment.rgb, alignment.matte, _QUICK_POSES, [Pose.of(alignment.camera)])[0]
    camera = fit.pose.camera(alignment.camera.width, alignment.camera.height)
    return Alignment(
        alignment.picture,
        alignment.rgb,
        alignment.matte.astype(np.float32),
        alignment.matte_source,
        camera,
        fit.overlap,
        shows_mesh=True,
        cut=alignment.cut,
        crop=alignment.crop,
        candidates=[camera],
        doubts=[Doubt("The search for its pose did not finish.", "pose")],
    )


def searched(alignment: Alignment, aligner: Aligner, others: Sequence[Alignment], progress: Progress) -> Alignment:
    """Search all poses for a matte that the user has corrected, and judge the result.

    Args:
        alignment: With that matte.
        aligner: For the mesh.
        others: The other pictures. Where symmetry leaves a choice, this one shows another side than they do.
        progress: Told how far the search has come.

    Returns:
        The finished alignment.
    """
    taken = [Pose.of(other.camera).towards_camera for other in others if other.shows_mesh]
    placer = Placer(View(alignment.picture), aligner.finder, lambda: aligner.segmenter(progress), progress, taken)
    placing = replace(placer.fitted(alignment.matte, [Pose.of(alignment.camera)]), cut=alignment.cut)
    if alignment.cut == GrabCut.name:
        placing.doubts.append(Doubt("It was cut out by colour alone: SAM 2.1 could not be downloaded.", "download"))
    placing = replace(placing, prior=_POINTED_PRIOR)
    judged = assessed(alignment.picture, alignment.rgb, alignment.matte_source, placing, aligner.finder, None)
    return replace(judged, crop=alignment.crop)
