"""Refine a camera on the surface that it shares with other pictures, so that no print is doubled."""

from collections.abc import Sequence

import cv2
import numpy as np

from texbender.alignment.outlines import distance_inside, values_at
from texbender.alignment.pose.model import Pose
from texbender.alignment.pose.refine import Constraints, Tolerance, gauss_newton_step, matte_constraints, measure
from texbender.alignment.pose.target import FEWEST_POINTS, Target
from texbender.alignment.together.shared_surface import PosedPicture, SharedSurface
from texbender.arrays import Array, dot, length

_ROUNDS = 4  # of matching print
_STEPS = 4  # of Gauss-Newton in each
_CORNERS = 200  # of the print that are tracked
_CORNER_QUALITY = 0.02  # of the best corner's; low, since print is often faint
_CORNER_SPACING = 4  # pixels
_CLEAR_OF_EDGE = 4  # pixels
_WINDOW = (17, 17)  # pixels around each that are compared
_PYRAMID_LEVELS = 3  # enough for a start that is a sixth of the object off
_CONTRAST = 5  # levels of 255 for each unit of CIELAB
_ROUND_TRIP = 0.7  # pixels by which a match may miss its start when tracked back
_IN_REGISTER = 0.25  # pixels; a typical miss under this needs no mending
_SPREAD = 2.0  # a match that is this many typical misses off counts half
_LEAST_SPREAD = 0.5  # pixels
_PRINT_WEIGHT = 1.0  # of all matches, against the outline's 1
_LEAST_AGREEMENT = 0.3  # a lower correlation may be chance
_LEAST_GAIN = 0.02  # in agreement, for the new pose to be taken
_OVERLAP_ALLOWANCE = 0.015  # that the outline may lose for it
_MID_GREY = 128


def adjusted(
    picture: PosedPicture, others: Sequence[PosedPicture], target: Target, tolerance: Tolerance
) -> Pose | None:
    """Seek a nearby pose that fits both a picture's outline and other pictures' print.

    Args:
        picture: With its present pose.
        others: The pictures to agree with.
        target: The object in the picture.
        tolerance: How much of the outlines must meet.

    Returns:
        The pose, in the whole picture's pixels; or None, if it agrees with the others no better.
    """
    start = picture.pose.out_of(picture.window)
    shared = first = picture.as_others_show_it(others)
    pose = start
    for _ in range(_ROUNDS):
        if (matches := _matches(shared)) is None:
            break
        points, seen_at = matches
        goal = target.window.to_window(picture.window.to_picture(seen_at))
        pose = _refined(pose.into(target.window), points, goal, picture, target, tolerance).out_of(target.window)
        shared = picture.posed(pose.into(picture.window)).as_others_show_it(others)
    if shared.agreement < max(first.agreement + _LEAST_GAIN, _LEAST_AGREEMENT):
        return None
    before, after = (measure(each, picture.proxy, target).overlap for each in (start, pose))
    return pose if after > before - _OVERLAP_ALLOWANCE else None


def _matches(shared: SharedSurface) -> tuple[Array, Array] | None:
    """Points of the mesh [P, 3], and where the picture shows the print that the others have there, [P, 2]."""
    if not shared.evidence:
        return None
    ours, theirs = ((_MID_GREY + _CONTRAST * detail[..., 0]).clip(0, 255).astype(np.uint8) for detail in shared.details)
    inside = (distance_inside(shared.mask) > _CLEAR_OF_EDGE).view(np.uint8)
    corners = cv2.goodFeaturesToTrack(theirs, _CORNERS, _CORNER_QUALITY, _CORNER_SPACING, mask=inside)
    if corners is None:
        return None
    tracking = {"winSize": _WINDOW, "maxLevel": _PYRAMID_LEVELS}
    found, is_found, _ = cv2.calcOpticalFlowPyrLK(theirs, ours, corners, None, **tracking)
    back, is_back, _ = cv2.calcOpticalFlowPyrLK(ours, theirs, found, None, **tracking)
    corners, found, back = (np.reshape(each, (-1, 2)).astype(float) for each in (corners, found, back))
    kept = (is_found & is_back).ravel().astype(bool) & (length(back - corners) < _ROUND_TRIP)
    if kept.sum() < FEWEST_POINTS or np.median(length(found - corners)[kept]) < _IN_REGISTER:
        return None
    picture = shared.picture
    return picture.pose.lift(corners[kept], values_at(picture.nearness, corners[kept])), found[kept]


def _refined(
    pose: Pose, points: Array, goal: Array, picture: PosedPicture, target: Target, tolerance: Tolerance
) -> Pose:
    """In the target's pixels."""
    axes = np.repeat(np.eye(2), len(points), 0)
    for _ in range(_STEPS):
        if (outline := matte_constraints(pose, picture.proxy, target, tolerance)) is None:
            break
        rows = np.tile(pose.project(points), (2, 1))
        miss = np.tile(goal, (2, 1)) - rows[:, :2]
        spread = max(_SPREAD * float(np.median(length(miss))), _LEAST_SPREAD)
        weight = _PRINT_WEIGHT / len(points) / (1 + (length(miss) / spread) ** 2)
        on_outline, typical_gap = outline
        constraints = on_outline + Constraints(rows, axes, dot(miss, axes), weight)
        pose, _ = gauss_newton_step(pose, constraints, typical_gap, pose.slant, free_slant=False)
    return pose
