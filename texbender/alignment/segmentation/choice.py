"""Let the mesh choose among a picture's regions."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from texbender.alignment.edges import PictureEdges
from texbender.alignment.odds import Evidence, log_odds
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
_FITTED = 8  # regions to which the mesh is fitted
_POSES = 6  # tried on each of those
_PROMPTED = 3  # fits that then prompt the segmenter
_SAME_OVERLAP = 0.9  # above which two regions are one reading
_SAME_ANSWER = 0.985  # overlap with an earlier answer to a prompt, from which one is not fitted again
_SAME_THING = 0.5  # overlap

_INSIDE = 0.9  # of a region, for it to lie inside another
_LARGER = 1.25  # times a region's area, for another that holds it to be a larger thing

_OUTLINE_SCORE_WEIGHT = 1.8  # in screening, for each nat by which the templates match a region's outline
_LEAST_MISFIT = 0.02  # the share that does not overlap, which a segmenter alone causes
# A prior on how people photograph things, which pictures from random cameras cannot teach: seen end-on, most meshes are
# a blob or a line, and fit almost anything.
_BREADTH_WEIGHT = 6.0  # nats, for the share of the mesh's broadest silhouette that a pose shows
_BROAD_ENOUGH = 0.7
_SMOOTHING = 0.01  # of the root of a region's area: finer wiggles of its outline do not count as intricate
_DONE_AFTER_SCREENING = 0.3  # shares of the time, for progress
_DONE_AFTER_FITTING = 0.5


@dataclass(frozen=True)
class Candidate:
    """A region that may be the object, and the mesh's fit to it."""

    region: Region
    fit: Fit
    score: float  # in nats; higher is better
    evidence: Evidence  # what the score weighs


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
        self._evidence: dict[Region, Evidence] = {}

    def candidates(self, advance: Callable[[float], None]) -> list[Candidate]:
        """The best reading of each distinct thing that the mesh may be, best first. `advance` gets the share done."""
        return _best_of_each(self.readings(advance), _SAME_THING)

    def readings(self, advance: Callable[[float], None]) -> list[Candidate]:
        """Every region to which the mesh is fitted. `advance` gets the share done."""
        likeliest = _unlike_each_other(self._screened(), _SAME_OVERLAP)[:_FITTED]
        advance(_DONE_AFTER_SCREENING)
        found = list(filter(None, in_threads(self._fitted, likeliest)))
        advance(_DONE_AFTER_FITTING)
        answers: dict[Region, Pose] = {}
        for leader in _best_of_each(found, _SAME_OVERLAP)[:_PROMPTED]:
            silhouette = self.finder.medium.cover(leader.fit.pose, self.rgb.shape) > 0.5
            for answer in prompted_by(silhouette, self.regions)[:1]:
                answer = answer.cleaned()
                if all(answer.overlap(earlier) < _SAME_ANSWER for earlier in answers):
                    answers[answer] = leader.fit.pose
        return found + list(filter(None, in_threads(lambda answer: self._fitted(answer, [answers[answer]]), answers)))

    def _screened(self) -> list[Region]:
        """The likeliest proposals, by how promising their outlines are."""

        def promise(region: Region) -> float:
            outline = self.finder.templates.outline_score(Target(self.rgb, region.soft_mask, _SCREENING_SPAN))
            return self._prior(region) + _OUTLINE_SCORE_WEIGHT * outline

        possible = [region for region in self.proposals if np.isfinite(self._prior(region))]
        likeliest = sorted(possible, key=self._prior, reverse=True)[:_SCREENED]
        scores = dict(zip(likeliest, in_threads(promise, likeliest), strict=True))
        return sorted(scores, key=lambda region: -scores[region])

    def _prior(self, region: Region) -> float:
        """How likely a region is to be the object, whatever the mesh; in nats."""
        region = region.filled or region
        return log_odds("region", self._evidence_of(region)) + self.bias(region)

    def _evidence_of(self, region: Region) -> Evidence:
        if region not in self._evidence:
            height, width = region.mask.shape
            left, top, across, down = region.bounds
            self._evidence[region] = {
                "size": np.log(region.area / region.mask.size),
                "off_centre": np.hypot((2 * left + across) / width - 1, (2 * top + down) / height - 1),
                "contact": region.frame_contact,
                "enclosed": any(_encloses(other, region) for other in self.things),  # as a label or a lid is
                "support": self.edges.outline_support(region.soft_mask),
            }
        return self._evidence[region]

    def _fitted(self, region: Region, starts: Sequence[Pose] = ()) -> Candidate | None:
        if region.area < FEWEST_PIXELS or not np.isfinite(self._prior(region)) or not (region.soft_mask > 0.5).any():
            return None
        fit = self.finder.rough_fits(self.rgb, region.soft_mask, _POSES, starts)[0]
        cover = self.finder.rough.cover(fit.pose, self.rgb.shape)
        evidence = {
            "misfit": np.log(1 - fit.overlap + _LEAST_MISFIT),
            "edge_match": fit.edge_match * fit.overlap,
            "intricacy": _intricacy(cover > 0.5) * fit.overlap,  # few things fit an intricate outline by chance
            "mesh_support": self.edges.outline_support(cover),
        }
        breadth = min(self.finder.breadth(fit.pose), _BROAD_ENOUGH)
        score = self._prior(region) + log_odds("region", evidence) + _BREADTH_WEIGHT * breadth
        return Candidate(region, fit, float(score), {**self._evidence_of(region.filled or region), **evidence})


def _encloses(other: Region, region: Region) -> bool:
    return other.quality > SURE_QUALITY and other.area > _LARGER * region.area and region.share_in(other) > _INSIDE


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
