"""Let the mesh choose among a picture's regions and their unions."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import cv2
import numpy as np

from texbender.alignment.edges import PictureEdges
from texbender.alignment.outlines import area_of
from texbender.alignment.pose.model import Pose
from texbender.alignment.pose.refine import Fit
from texbender.alignment.pose.search import PoseFinder
from texbender.alignment.pose.target import Target
from texbender.alignment.segmentation.prompting import prompted_by
from texbender.alignment.segmentation.proposals import is_background
from texbender.alignment.segmentation.regions import SURE_QUALITY, Region, Regions
from texbender.arrays import Array
from texbender.capture.frame import FEWEST_PIXELS
from texbender.parallel import in_threads

_SCREENED = 50  # regions whose outline is compared with the templates
_SCREENING_SPAN = 48  # pixels
_JOINED = 7  # regions that are tried with each of their neighbours, in each round
_JOINING_ROUNDS = 2  # so a union has up to three parts
_MOST_UNIONS = 24  # in each round
_LEAST_ADDED = 0.04  # of a region's area, for a neighbour to make a union worth trying
_TOUCHING = 5  # pixels between regions that count as neighbours
_FITTED = 12  # regions to which the mesh is fitted
_FIRST_POSES = 6  # tried on each of those
_PROMPTED = (5, 3)  # fits that prompt the segmenter, in each round
_LATER_POSES = 12  # tried on each answer to such a prompt
_SAME_OVERLAP = 0.9  # above which two regions are one reading
_SAME_ANSWER = 0.985  # overlap with an earlier answer to a prompt, from which one is not fitted again
_SAME_UNION = 0.94  # the same for unions, which differ less
_MOSTLY_INSIDE = 0.8  # of a region, for another to be a larger reading of it and not a neighbour
_SAME_THING = 0.5  # overlap

_INSIDE = 0.9  # of a region, for it to lie inside another
_LARGER = 1.25  # times a region's area, for another that holds it to be a larger thing
_TIE = 0.2  # nats; rounding in the segmenter moves scores by about half this
_CLEARLY_LARGER = 1.12  # times; more than a loose edge or a thin shadow adds

# What speaks for a region, in nats. These began as a logistic regression on rendered and real photographs.
_SIZE_WEIGHT = 0.7  # for each factor of e in its area
_OFF_CENTRE_COST = 2.0  # at the picture's edge
_QUALITY_WEIGHT = 3.0  # for the segmenter's full confidence
_CONTACT_COST = 7.0  # for touching the whole border
_ENCLOSED_COST = 1.2  # for lying inside some larger thing, as a label or a lid does
_SUPPORT_WEIGHT = 2.2  # for an outline that runs along edges all the way
_OUTLINE_SCORE_WEIGHT = 1.8  # for each nat by which the templates match its outline
# And for the mesh's fit to it.
_MISFIT_COST = 1.6  # for each factor of e in the share that does not overlap
_LEAST_MISFIT = 0.02  # what a segmenter alone causes
_EDGE_MATCH_WEIGHT = 2.8  # for inner edges that correlate fully
_INTRICACY_WEIGHT = 2.0  # few things fit an intricate outline by chance, and even the right thing overlaps it less
_RAGGED_COST = 0.6  # for a region that is more intricate than the mesh
_MESH_SUPPORT_WEIGHT = 1.5  # for a mesh whose outline runs along edges all the way
_BREADTH_WEIGHT = 3.0  # seen end-on, most things are a blob or a line, and people rarely show them so
_BROAD_ENOUGH = 0.7  # of the broadest silhouette
_TILT_COST = 0.4  # for a pose that is upside down
_SMOOTHING = 0.01  # of the root of a region's area: finer wiggles of its outline do not count as intricate
_DONE_AFTER_SCREENING = 0.3  # shares of the time, for progress
_DONE_AFTER_FITTING = 0.5


@dataclass(frozen=True)
class Candidate:
    """A region that may be the object, and the mesh's fit to it."""

    region: Region
    fit: Fit
    score: float  # in nats; higher is better


class Chooser:
    """For one window on a picture, and one mesh. `bias` adds, in nats, what else is known about a region."""

    def __init__(
        self,
        edges: PictureEdges,
        regions: Regions,
        proposals: list[Region],
        finder: PoseFinder,
        bias: Callable[[Region], float],
    ) -> None:
        self.edges = edges
        self.rgb = edges.rgb
        self.regions = regions
        self.things = [region for region in proposals if not is_background(region)]
        self.proposals = proposals
        self.finder = finder
        self.bias = bias
        self._priors: dict[Region, float] = {}

    def candidates(self, advance: Callable[[float], None]) -> list[Candidate]:
        """The best reading of each distinct thing that the mesh may be, best first. `advance` gets the share done."""
        likeliest = _unlike_each_other(self._screened(), _SAME_OVERLAP)[:_FITTED]
        advance(_DONE_AFTER_SCREENING)
        found = list(filter(None, in_threads(lambda region: self._fitted(region, _FIRST_POSES), likeliest)))
        answers: list[Region] = []
        for number, count in enumerate(_PROMPTED):
            advance(_DONE_AFTER_FITTING + (1 - _DONE_AFTER_FITTING) * number / len(_PROMPTED))
            trials = []
            for leader in _best_of_each(found, _SAME_OVERLAP)[:count]:
                silhouette = self.finder.medium.cover(leader.fit.pose, self.rgb.shape) > 0.5
                for answer in prompted_by(silhouette, self.regions)[:1]:
                    answer = answer.cleaned()
                    if all(answer.overlap(earlier) < _SAME_ANSWER for earlier in answers):
                        answers.append(answer)
                        trials.append((answer, _LATER_POSES, [leader.fit.pose]))
            found += filter(None, in_threads(lambda trial: self._fitted(*trial), trials))
        return [_whole_of(best, found) for best in _best_of_each(found, _SAME_THING)]

    def _screened(self) -> list[Region]:
        """Regions and unions, by how promising their outlines are."""
        scores: dict[Region, float] = {}
        templates = self.finder.templates

        def outline_score(region: Region) -> float:
            return templates.outline_score(Target(self.rgb, region.soft_mask, _SCREENING_SPAN))

        def screen(regions: list[Region], most: int) -> None:
            priors = {region: self._prior(region) for region in regions}
            chosen = sorted((r for r in regions if np.isfinite(priors[r])), key=lambda r: -priors[r])[:most]
            for region, value in zip(chosen, in_threads(outline_score, chosen), strict=True):
                scores[region] = priors[region] + _OUTLINE_SCORE_WEIGHT * value

        screen(self.proposals, _SCREENED)
        for _ in range(_JOINING_ROUNDS):
            leaders = sorted(scores, key=lambda region: -scores[region])[:_JOINED]
            unions = _unlike_each_other([*scores, *self._unions(leaders)], _SAME_UNION)
            screen([union for union in unions if union not in scores], _MOST_UNIONS)
        return sorted(scores, key=lambda region: -scores[region])

    def _unions(self, leaders: list[Region]) -> list[Region]:
        unions = []
        reach = np.ones((2 * _TOUCHING + 1,) * 2, np.uint8)
        for leader in leaders:
            around = Region(cv2.dilate(leader.mask.view(np.uint8), reach) > 0, 0)
            for other in self.things:
                added = other.area * (1 - other.share_in(leader))
                if (
                    other.share_in(around) > 0
                    and added > _LEAST_ADDED * leader.area
                    and leader.share_in(other) < _MOSTLY_INSIDE
                ):
                    joined = cv2.morphologyEx((leader.mask | other.mask).view(np.uint8), cv2.MORPH_CLOSE, reach[:3, :3])
                    unions.append(Region(joined > 0, leader.quality * other.quality))
        return sorted(unions, key=lambda union: -union.quality)

    def _prior(self, region: Region) -> float:
        """How likely a region is to be the object, whatever the mesh; in nats."""
        if region.filled:
            return self._prior(region.filled)
        if region not in self._priors:
            height, width = region.mask.shape
            left, top, across, down = region.bounds
            off_centre = np.hypot((2 * left + across) / width - 1, (2 * top + down) / height - 1)
            is_enclosed = any(
                other.quality > SURE_QUALITY and other.area > _LARGER * region.area and region.share_in(other) > _INSIDE
                for other in self.things
            )
            self._priors[region] = (
                _SIZE_WEIGHT * np.log(region.area / region.mask.size)
                - _OFF_CENTRE_COST * off_centre
                + _QUALITY_WEIGHT * region.quality
                - _CONTACT_COST * region.frame_contact
                - _ENCLOSED_COST * is_enclosed
                + _SUPPORT_WEIGHT * self.edges.outline_support(region.soft_mask)
                + self.bias(region)
            )
        return self._priors[region]

    def _fitted(self, region: Region, poses: int, starts: Sequence[Pose] = ()) -> Candidate | None:
        if region.area < FEWEST_PIXELS or not np.isfinite(self._prior(region)) or not (region.soft_mask > 0.5).any():
            return None
        fit = self.finder.rough_fits(self.rgb, region.soft_mask, poses, starts)[0]
        cover = self.finder.rough.cover(fit.pose, self.rgb.shape)
        mesh_intricacy = _intricacy(cover > 0.5)
        score = (
            self._prior(region)
            - _MISFIT_COST * np.log(1 - fit.overlap + _LEAST_MISFIT)
            + _EDGE_MATCH_WEIGHT * fit.edge_match * fit.overlap
            + _INTRICACY_WEIGHT * mesh_intricacy * fit.overlap
            - _RAGGED_COST * max(_intricacy(region.mask) - mesh_intricacy, 0)
            + _MESH_SUPPORT_WEIGHT * self.edges.outline_support(cover)
            + _BREADTH_WEIGHT * min(cover.sum() / fit.pose.scale**2 / self.finder.broadest, _BROAD_ENOUGH)
            - _TILT_COST * fit.tilt
        )
        return Candidate(region, fit, float(score))


def _whole_of(best: Candidate, candidates: list[Candidate]) -> Candidate:
    """A sure, larger reading of `best` that scores about as well, if there is one, with the score of `best`.

    A mesh that is only similar may fit a pot's body alone as well as the whole pot, by hiding its own spout.
    """
    wholes = [
        other
        for other in candidates
        if other.score > best.score - _TIE
        and other.region.quality > SURE_QUALITY
        and other.region.area > _CLEARLY_LARGER * best.region.area
        and best.region.share_in(other.region) > _INSIDE
    ]
    return replace(max(wholes, key=lambda whole: whole.score), score=best.score) if wholes else best


def _intricacy(mask: Array) -> float:
    """The logarithm of how many times longer the outline of `mask` [H, W] is than that of a disc of its area."""
    contours = cv2.findContours(mask.view(np.uint8), cv2.RETR_LIST, cv2.CHAIN_APPROX_NONE)[0]
    tolerance = _SMOOTHING * np.sqrt(area_of(mask)) + 1
    perimeter = sum(cv2.arcLength(cv2.approxPolyDP(contour, tolerance, True), True) for contour in contours)
    return float(np.log(max(perimeter / np.sqrt(4 * np.pi * max(area_of(mask), 1)), 1)))


def _unlike_each_other(regions: list[Region], overlap: float) -> list[Region]:
    kept: list[Region] = []
    for region in regions:
        if all(region.overlap(other) < overlap for other in kept):
            kept.append(region)
    return kept


def _best_of_each(candidates: list[Candidate], overlap: float) -> list[Candidate]:
    ordered = sorted(candidates, key=lambda candidate: -candidate.score)
    kept = _unlike_each_other([candidate.region for candidate in ordered], overlap)
    return [candidate for candidate in ordered if candidate.region in kept]
