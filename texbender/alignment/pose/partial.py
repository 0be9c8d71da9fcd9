"""The camera where only part of the outline can fit: the object is partly hidden, or a limb of it has moved."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from texbender.alignment.outlines import crossings, nearest
from texbender.alignment.pose.model import Pose
from texbender.alignment.pose.refine import Fit, Tolerance, measure, refine
from texbender.alignment.pose.search import ROUGH_SPAN, PoseFinder
from texbender.alignment.pose.sketch import Proxy
from texbender.alignment.pose.target import Target
from texbender.arrays import Array, length
from texbender.parallel import in_threads

_FINE_SPAN = 192  # pixels
_POSES = 36  # from the templates
_MEETS = 0.7  # pixels of the target within which two outlines are the same
_EDGE_MATCH_WEIGHT = 0.6  # these are all in shares of the outline
_TILT_COST = 0.1  # for a pose that is upside down
_OUTSIDE_COST: dict[Tolerance, float] = {"hidden": 5, "altered": 0.5}
_LEAST_GAIN = 0.12  # in merit, over the pose that fits the whole outline best
_LEAST_SHARED = 0.45  # of the mask's outline, that must lie on the mesh's
_LEAST_OVERLAP = 0.45  # with less, too little of the object shows to place it
_MOST_OUTSIDE = 0.02  # of the mask, for an object that is only hidden
_NOWHERE = [[-1e6, 0]]  # a point that stands in for an outline that is out of view
# Coarse to fine: the steps that each trial takes, and how many trials go on.
_ROUGH_ROUND = (14, 8)
_MEDIUM_ROUND = (12, 2)
_FINE_ROUND = (8, 1)


@dataclass(frozen=True)
class PartialFit:
    """A fit that is judged by how much of the outline meets exactly."""

    fit: Fit
    tolerance: Tolerance
    shared: float  # of the mask's outline, what lies on the mesh's
    outside: float  # of the mask's area, what lies outside the mesh's outline

    @classmethod
    def of(cls, pose: Pose, proxy: Proxy, target: Target, tolerance: Tolerance) -> "PartialFit":
        """How well `proxy` in `pose` fits `target`, under that `tolerance`."""
        cover = proxy.cover(pose.into(target.window), target.window.shape)
        ours = np.r_[crossings(cover), _NOWHERE]
        gaps = length(ours[nearest(ours, target.outline[0])] - target.outline[0])
        outside = float((target.mask - cover).clip(0).sum() / target.mask.sum())
        return cls(measure(pose, proxy, target), tolerance, float(np.mean(gaps < _MEETS)), outside)

    @property
    def merit(self) -> float:
        """In shares of the outline. Higher is better."""
        doubt = _OUTSIDE_COST[self.tolerance] * self.outside + _TILT_COST * self.fit.tilt
        return self.shared + _EDGE_MATCH_WEIGHT * self.fit.edge_match - doubt


def find_partial(finder: PoseFinder, rgb: Array, mask: Array, whole: Sequence[Pose]) -> PartialFit | None:
    """Seek a pose in which much of the outline fits exactly.

    Args:
        finder: For the mesh.
        rgb: [H, W, 3].
        mask: [H, W], of the object.
        whole: The poses that fit the whole outline, best first.

    Returns:
        The fit, or None if none is clearly better than the first of those.
    """
    rough = Target(rgb, mask, ROUGH_SPAN)
    fine = Target(rgb, mask, _FINE_SPAN)
    starts = [*whole, *finder.templates.candidates(rough, _POSES, finder.equivalents)]
    trials: list[tuple[Pose, Tolerance]] = [(pose, "hidden") for pose in starts]
    trials += [(pose, "altered") for pose in starts[: len(starts) // 2]]
    stages = (
        (finder.rough, rough, *_ROUGH_ROUND),
        (finder.medium, fine, *_MEDIUM_ROUND),
        (finder.fine, fine, *_FINE_ROUND),
    )
    for proxy, target, steps, kept in stages:
        fits = in_threads(partial(_fitted, proxy, target, steps), trials)
        best = sorted(fits, key=lambda option: -option.merit)[:kept]
        trials = [(option.fit.pose, option.tolerance) for option in best]
    found = best[0]
    before = PartialFit.of(whole[0], finder.fine, fine, "altered")
    if found.merit < before.merit + _LEAST_GAIN or found.shared < _LEAST_SHARED or found.fit.overlap < _LEAST_OVERLAP:
        return None
    return PartialFit(found.fit, "hidden" if found.outside < _MOST_OUTSIDE else "altered", found.shared, found.outside)


def _fitted(proxy: Proxy, target: Target, steps: int, trial: tuple[Pose, Tolerance]) -> PartialFit:
    pose, tolerance = trial
    return PartialFit.of(refine(pose, proxy, target, steps, tolerance=tolerance), proxy, target, tolerance)
