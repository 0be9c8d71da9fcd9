"""The camera of an object that is partly hidden: its matte lies inside the mesh's outline, and shares much of it."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np
from scipy.spatial import cKDTree

from texbender.arrays import Array
from texbender.parallel import in_threads
from texbender.recovery.pose.model import Pose, tilt
from texbender.recovery.pose.refine import Fit, measure, refine
from texbender.recovery.pose.search import PoseFinder
from texbender.recovery.pose.sketch import Proxy
from texbender.recovery.pose.target import Target, crossings

_TOLERANCE = 0.7  # pixels of the target
_LEAST_SHARED, _LEAST_GAIN, _MOST_OUTSIDE, _LEAST_OVERLAP, _LEAST_EDGE_MATCH = 0.6, 0.15, 0.01, 0.45, 0.2


@dataclass(frozen=True)
class _Share:
    fit: Fit
    shared: float  # of the matte's outline, what lies on the mesh's
    outside: float  # of the matte's area

    @classmethod
    def of(cls, pose: Pose, proxy: Proxy, target: Target) -> "_Share":
        drawn = proxy.sketch(pose.zoomed(2 * target.zoom, target.corner), 2 * target.width, 2 * target.height)
        cover = cv2.resize(drawn.silhouette, (target.width, target.height), interpolation=cv2.INTER_AREA)
        gaps = cKDTree(np.r_[crossings(cover), [[-1e6, 0]]]).query(target.outline[0])[0]
        outside = float((target.matte - cover).clip(0).sum() / target.matte.sum())
        return cls(measure(pose, proxy, target), float(np.mean(gaps < _TOLERANCE)), outside)

    @property
    def merit(self) -> float:
        return self.shared - 5 * self.outside + 0.6 * self.fit.edge_match - 0.1 * float(tilt(self.fit.pose.rotation))


def find_partly_hidden(
    finder: PoseFinder, rgb: Array, matte: Array, plain: Sequence[Pose], rejected: bool
) -> Fit | None:
    """`plain` are the poses that fit the whole outline, best first. `rejected` says that none did well.

    None unless hiding explains the matte far better.
    """
    rough, fine = Target(rgb, matte, 96), Target(rgb, matte, 192)
    found = finder.templates.candidates(rough, 48, finder.equivalents)
    poses = [*plain, *(pose.unzoomed(rough.zoom, rough.corner) for pose in found)]
    for proxy, target, steps, kept in (
        (finder.rough, rough, 14, 8),
        (finder.medium, fine, 12, 2),
        (finder.fine, fine, 8, 1),
    ):

        def fitted(pose: Pose, proxy: Proxy = proxy, target: Target = target, steps: int = steps) -> _Share:
            return _Share.of(refine(pose, proxy, target, steps, one_way=True), proxy, target)

        shares = sorted(in_threads(fitted, poses), key=lambda share: -share.merit)[:kept]
        poses = [share.fit.pose for share in shares]
    best, before = shares[0], _Share.of(plain[0], finder.fine, fine)
    explains = best.shared > max(_LEAST_SHARED, before.shared + _LEAST_GAIN) or (
        best.shared > _LEAST_SHARED and rejected
    )
    plausible = (
        best.outside < _MOST_OUTSIDE and best.fit.overlap > _LEAST_OVERLAP and best.fit.edge_match > _LEAST_EDGE_MATCH
    )
    return best.fit if explains and plausible else None
