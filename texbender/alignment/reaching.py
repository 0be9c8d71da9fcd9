"""Draw the mesh's outline out to the parts that a user has added to the mask.

The search's robust loss writes off a thin part that lies far from the outline, as it should a shadow. A part that was
added by hand is no outlier.
"""

import cv2
import numpy as np

from texbender.alignment.aligner import Aligner
from texbender.alignment.outlines import distance_inside, nearest, values_at
from texbender.alignment.pose.model import Pose
from texbender.alignment.pose.refine import Constraints, gauss_newton_step, mask_constraints, measure
from texbender.alignment.pose.search import fine_target
from texbender.alignment.pose.sketch import Proxy
from texbender.alignment.pose.target import Target
from texbender.alignment.view import View
from texbender.arrays import Array, length, unit

_REACH = 0.02  # of the object's size: a place this near the outline counts as reached
_PULL = 0.5  # the weight of all places that are not reached, against the whole outline's 1
_STEPS = 20  # of Gauss-Newton
_MOST_WORSE = 2  # times the outline's error before; with more, the mesh lacks that part
_DIRECTIONS = 8  # in which a part's ends are taken


def ends_of(gained: Array) -> Array:
    """[P, 2]: the outermost pixels of the largest piece of `gained` [H, W]. The other pieces are slivers of the rim."""
    count, labels, stats, _ = cv2.connectedComponentsWithStats(gained.astype(np.uint8))
    if count == 1:
        return np.zeros((0, 2))
    pixels = np.argwhere(labels == 1 + stats[1:, cv2.CC_STAT_AREA].argmax())[:, ::-1]
    angles = np.linspace(0, 2 * np.pi, _DIRECTIONS, endpoint=False)
    return pixels[np.unique((pixels @ [np.cos(angles), np.sin(angles)]).argmax(0))].astype(float)


def reaching(view: View, added: Array, aligner: Aligner) -> View | None:
    """`view` in a pose whose outline reaches the pixels `added` [P, 2].

    The answer is None if it reaches them already, or if the mesh would then fit clearly worse.
    """
    straight = view.without_lens()
    proxy = aligner.finder.medium
    target = fine_target(straight.rgb, straight.mask)
    places = target.window.to_window(added[values_at(straight.mask, added) > 0.5])  # the rest were taken away again

    def reaches(pose: Pose) -> bool:
        return bool((_distances(pose.into(target.window), proxy, target, places) <= _REACH * target.span).all())

    if not len(places) or reaches(Pose.of(view.camera)):
        return None
    before = Pose.of(view.camera)
    pose = _pulled(before, proxy, target, places)
    error, old_error = (measure(own, proxy, target).outline_error for own in (pose, before))
    if not reaches(pose) or error > _MOST_WORSE * old_error:
        return None
    return aligner.moved(straight, pose.camera(*view.frame.size))


def _distances(pose: Pose, proxy: Proxy, target: Target, places: Array) -> Array:
    """[P]: how far `places` [P, 2] lie outside the mesh's silhouette. All is in the target's pixels."""
    return values_at(distance_inside(proxy.cover(pose, target.window.shape) < 0.5), places)


def _pulled(pose: Pose, proxy: Proxy, target: Target, places: Array) -> Pose:
    """The best fit near `pose`, with the nearest points of the outline pulled towards `places` [P, 2]."""
    pose = pose.into(target.window)
    for _ in range(_STEPS):
        if (found := mask_constraints(pose, proxy, target, "whole")) is None:
            break
        constraints, typical_gap = found
        if len(outside := places[_distances(pose, proxy, target, places) > 0]):
            rows = constraints.rows[nearest(constraints.rows[:, :2], outside)]
            offsets = outside - rows[:, :2]
            constraints += Constraints(rows, unit(offsets), length(offsets), np.full(len(rows), _PULL / len(rows)))
        pose = gauss_newton_step(pose, constraints, typical_gap, pose.off_axis, False)[0]
    return pose.out_of(target.window)
