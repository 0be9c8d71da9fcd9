"""How far the view of the object has changed in a video, in degrees, from tracked corners alone.

A turn by an angle a foreshortens a surface of slant s by a · tan s, whether the camera or the object moves, and at any
distance and focal length. Shaking and panning foreshorten nothing. So the angle is read from the strain of
patches of corners (Shi and Tomasi 1994), which are tracked by the method of Lucas and Kanade (1981).
"""

import cv2
import numpy as np
from scipy.spatial import KDTree

from texbender.arrays import Array, length

TRACKING_SIDE = 480  # pixels

_CORNERS = 400
_CORNER_QUALITY = 0.01  # of the best corner's
_CORNER_GAP = 8  # pixels
_TRACKING = {"winSize": (11, 11), "maxLevel": 4}
_MOST_ROUND_TRIP = 0.5  # pixels by which a corner, tracked there and back, may miss its start
_PATCH = 12  # neighbouring corners, to which one affine map is fitted
_LEAST_KEPT = 0.15  # of the corners; with fewer tracked, the view has jumped
_RENEW_BELOW = 0.6  # of the corners
_OFF_PLANE = 0.7  # pixels from the homography that most corners follow
_PLANE_TRIES = 100  # enough to find a plane that holds half the corners
_PLANE_WEIGHT = 0.5  # a floor, seen at a grazing angle, is strained about twice as much as the object
_STRAIN_PER_RADIAN = 1.1  # typical of boxes and balls, from the side and from above
_DEGREES_PER_SHIFT = 30  # a pan by the whole shorter side counts as this, so that close-ups overlap well
_DEGREES_PER_ZOOM = 25  # for each factor of e


class Tracker:
    """Follows corners from one frame, the anchor, on. Measuring from there keeps noise from adding up."""

    def __init__(self, grey: Array) -> None:
        corners = cv2.goodFeaturesToTrack(grey, _CORNERS, _CORNER_QUALITY, _CORNER_GAP)
        self._start = np.empty((0, 2), np.float32) if corners is None else corners[:, 0]
        self._now = self._start
        self._found = len(self._start)
        self._grey = grey

    @property
    def has_corners(self) -> bool:
        """Whether the anchor had enough to track."""
        return self._found >= _PATCH

    @property
    def is_worn(self) -> bool:
        """Whether so many corners were lost that it needs a new anchor."""
        return len(self._now) < _RENEW_BELOW * self._found

    def degrees_to(self, grey: Array) -> float | None:
        """Track on to the frame `grey` [H, W], and return the change since the anchor; None if the tracks are lost."""
        if len(self._now) < _PATCH or grey.shape != self._grey.shape:
            return None
        there, found, _ = cv2.calcOpticalFlowPyrLK(self._grey, grey, self._now, None, **_TRACKING)
        back, returned, _ = cv2.calcOpticalFlowPyrLK(grey, self._grey, there, None, **_TRACKING)
        kept = (found & returned)[:, 0].astype(bool) & (length(back - self._now) < _MOST_ROUND_TRIP)
        self._start, self._now, self._grey = self._start[kept], there[kept], grey
        if len(self._now) < max(_PATCH, _LEAST_KEPT * self._found):
            return None
        return _degrees_between(self._start, self._now, min(grey.shape))


def _degrees_between(before: Array, after: Array, side: int) -> float:
    """The change of view between the places `before` and `after` [P, 2] of corners, in a picture `side` across."""
    turn, zoom = _turn_and_zoom(before, after)
    # A still backdrop or a floor may hold most of the corners, and the object those that are off its plane. Or else
    # the object is that plane, so it is not ignored.
    _, on_plane = cv2.findHomography(before, after, cv2.RANSAC, _OFF_PLANE, maxIters=_PLANE_TRIES)
    if on_plane is not None and (off_plane := on_plane[:, 0] == 0).sum() >= _PATCH:
        turn = max(_turn_and_zoom(before[off_plane], after[off_plane])[0], _PLANE_WEIGHT * turn)
    shift = float(length(np.median(after - before, 0))) / side
    return max(turn, _DEGREES_PER_ZOOM * zoom, _DEGREES_PER_SHIFT * shift)


def _turn_and_zoom(before: Array, after: Array) -> tuple[float, float]:
    """In degrees and in log size: the medians, over the patches around each corner, of what an affine fit says."""
    patches = KDTree(before).query(before, _PATCH)[1]
    start, end = (places[patches] - places[patches].mean(1, keepdims=True) for places in (before, after))
    # The small ridge leans a patch whose corners lie on one line towards no change.
    maps = np.linalg.solve(start.mT @ start + np.eye(2), start.mT @ end + np.eye(2))
    misfit = np.square(start @ maps - end).sum((1, 2))
    # A patch across an outline, or with a false track, fits badly.
    stretches = np.log(np.linalg.svd(maps[misfit <= np.median(misfit)], compute_uv=False) + 1e-6)
    strain = np.median(stretches[:, 0] - stretches[:, 1])
    return float(np.degrees(strain / _STRAIN_PER_RADIAN)), float(abs(np.median(stretches.mean(1))))
