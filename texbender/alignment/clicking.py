"""Correct a picture's mask by clicks and brush strokes, and find its pose again."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

import cv2
import numpy as np

from texbender.alignment.aligner import Aligner
from texbender.alignment.assessment import assessed
from texbender.alignment.placing import Placer
from texbender.alignment.pose.model import Pose
from texbender.alignment.pose.refine import Fit
from texbender.alignment.pose.search import PoseFinder
from texbender.alignment.segmentation.closeup import is_something
from texbender.alignment.segmentation.feather import feathered
from texbender.alignment.segmentation.grabcut import GrabCut
from texbender.alignment.segmentation.prompting import prompted_by
from texbender.alignment.segmentation.regions import Prompt, Region, Segmenter
from texbender.alignment.verdict import Doubt
from texbender.alignment.view import View
from texbender.arrays import Array
from texbender.capture.frame import Point
from texbender.capture.window import Window
from texbender.errors import InputError
from texbender.progress import Progress

Intent = Literal["select", "add", "remove"]
"""A click means the whole object, a part that the mask lacks, or a part that it should not have."""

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
        self._window = Window.whole(rgb.shape, _WINDOW_SIDE)
        self._pixels = self._window.crop(rgb)
        self._regions = segmenter.look(self._pixels, closely=True)

    def clicked(self, view: View, at: Point, intent: Intent, finder: PoseFinder) -> View:
        """Change a mask by one click.

        A click may mean a label, the object or a whole shelf. It is taken to mean what the mesh fits best.

        Args:
            view: Before the click.
            at: The pixel that was clicked.
            intent: What the click asks for.
            finder: For the mesh.

        Returns:
            The alignment with its new mask and a quick pose. `searched` finishes it.
        """
        view = view.without_lens()
        x, y = np.round(self._window.to_window(np.array(at))).clip(0, np.array(self._window.shape[::-1]) - 1)
        point = (float(x), float(y))
        regions = self._regions_at(point)
        if intent == "select":
            mask = self._selected(view, regions, point, finder)
        else:
            mask = self._amended(view, regions, point, intent == "add", finder)
        return roughly_placed(replace(view, stored_mask=mask, mask_source="automatic", masked_by=self._name), finder)

    def _regions_at(self, point: Point) -> list[Region]:
        """A point alone often gives no more than a label or a lid, so boxes around it ask for larger things."""
        boxed = []
        for reach in _BOX_REACHES:
            box = (np.array(point) + np.array([[-reach], [reach]])).clip(0, self._window.shape[::-1])
            boxed += self._regions.select(Prompt(tuple(box.ravel()), (point,)))
        distinct: list[Region] = []
        for region in self._regions.select(Prompt(inside=(point,))) + sorted(boxed, key=lambda own: -own.quality):
            is_thing = _holds(region.mask, point) and region.frame_contact < _MOST_FRAME_CONTACT
            if is_thing and all(region.overlap(other) < _SAME_REGION for other in distinct):
                distinct.append(region)
        return [region.cleaned() for region in distinct[:_MOST_CANDIDATES]]

    def _selected(self, view: View, regions: list[Region], point: Point, finder: PoseFinder) -> Array:
        if not (regions := [region for region in regions if is_something(region.mask)]):
            raise InputError("No object stands out there. Click nearer its middle, or paint it with the brush.")
        starts = [Pose.of(view.camera).into(self._window)]
        fits = {region: self._fit(region, finder, _TRIAL_POSES, starts) for region in regions}

        def merit(region: Region) -> float:
            return fits[region].overlap + _QUALITY_WEIGHT * region.quality + _SIZE_WEIGHT * float(np.log(region.area))

        # The mesh's outline is a better prompt than one point: it takes in a cap or a handle that the click missed.
        pose = fits[max(fits, key=merit)].pose
        for region in prompted_by(finder.medium.cover(pose, self._window.shape) > 0.5, self._regions, False)[:1]:
            if _holds(region.mask, point) and is_something((region := region.cleaned()).mask):
                fits[region] = self._fit(region, finder, 0, [pose])
        return feathered(max(fits, key=merit).mask, self._window, self._pixels, view.rgb)

    def _amended(self, view: View, regions: list[Region], point: Point, adds: bool, finder: PoseFinder) -> Array:
        before = self._window.crop(view.mask) > 0.5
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
        starts = [Pose.of(view.camera).into(self._window)]

        def merit(region: Region) -> float:
            return self._fit(region, finder, _TRIAL_POSES, starts).overlap + _QUALITY_WEIGHT * region.quality

        best = max(nearby, key=merit)
        # Away from the part, the edge stays as it was segmented or painted.
        share = self._window.pasted(nearby[best].astype(np.float32), view.mask.shape)
        redrawn = feathered(best.mask, self._window, self._pixels, view.rgb)
        return view.mask + share * (redrawn - view.mask)

    def _fit(self, region: Region, finder: PoseFinder, count: int, starts: Sequence[Pose]) -> Fit:
        return finder.rough_fits(self._pixels, region.soft_mask, count, starts)[0]


def _holds(mask: Array, point: Point) -> bool:
    return bool(mask[int(point[1]), int(point[0])])


def brushed(view: View, stroke: Stroke, finder: PoseFinder) -> View:
    """`view` after `stroke`, with a quick pose from `finder`. `searched` finishes it."""
    view = view.without_lens()
    paint = np.zeros(view.mask.shape, np.uint8)
    points = np.round(np.array([stroke.points[0], *stroke.points]) * 2**_SUBPIXEL_BITS).astype(np.int32)
    cv2.polylines(paint, [points], False, 255, max(round(2 * stroke.radius), 1), cv2.LINE_AA, _SUBPIXEL_BITS)
    cover = paint.astype(np.float32) / 255
    mask = np.maximum(view.mask, cover) if stroke.adds else np.minimum(view.mask, 1 - cover)
    return roughly_placed(replace(view, stored_mask=mask, mask_source="mask", masked_by=None), finder)


def roughly_placed(view: View, finder: PoseFinder) -> View:
    """`view`, whose mask is new, with a quick pose from `finder`. Nothing about the old mask is kept."""
    if not is_something(view.mask):
        raise InputError("The mask must keep some of the object, and leave out some of the background.")
    fit = finder.rough_fits(view.rgb, view.mask, _QUICK_POSES, [Pose.of(view.camera)])[0]
    camera = fit.pose.camera(view.camera.width, view.camera.height)
    return View(
        view.frame,
        view.mask.astype(np.float32),
        view.mask_source,
        camera,
        fit.overlap,
        shows_mesh=True,
        masked_by=view.masked_by,
        candidates=[camera],
        doubts=[Doubt("The search for its pose did not finish.", "pose")],
    )


def searched(view: View, aligner: Aligner, others: Sequence[View], progress: Progress) -> View:
    """Search all poses for a mask that the user has corrected, and judge the result.

    Args:
        view: With that mask.
        aligner: For the mesh.
        others: The other pictures. Where symmetry leaves a choice, this one shows another side than they do.
        progress: Told how far the search has come.

    Returns:
        The finished alignment.
    """
    taken = [Pose.of(other.camera).towards_camera for other in others if other.shows_mesh]
    placer = Placer(view.frame, aligner.finder, lambda: aligner.segmenter(progress), progress, taken)
    placing = replace(placer.fitted(view.mask, [Pose.of(view.camera)]), masked_by=view.masked_by)
    if view.masked_by == GrabCut.name:
        placing.doubts.append(Doubt("It was masked by colour alone: SAM 2.1 could not be downloaded.", "download"))
    placing = replace(placing, prior=_POINTED_PRIOR)
    return assessed(view.frame, view.mask_source, placing, aligner.finder, None)
