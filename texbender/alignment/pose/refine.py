"""Slide a pose until the mesh's outline and creases lie on the picture's, and say how well they do."""

from dataclasses import dataclass
from typing import Literal

import cv2
import numpy as np

from texbender.alignment.outlines import nearest, normals_at
from texbender.alignment.pose.model import Pose, tilt
from texbender.alignment.pose.sketch import Proxy
from texbender.alignment.pose.target import FEWEST_POINTS, Target
from texbender.arrays import Array, dot, length

Tolerance = Literal["whole", "hidden", "altered"]
"""How much of the outlines must meet: all of both; the mask's, where it is not a bite; or what can of each."""

_MOST_POINTS = 500  # of each kind, in one step
_SPREAD = 2.5  # a gap of this many typical ones counts half
_LEAST_SPREAD = 0.8  # pixels; what sampling alone causes
_AGREEING_SHARE = 0.35  # of an outline that is partly something else, at least this much is the object's
_LEAST_TIGHT_SPREAD = 0.6  # pixels
_INNER_WEIGHT = 0.5  # of all inner edges, against the outline's 1
_INNER_REACH = 1.5  # pixels; an inner edge this far off counts a quarter

_USUAL_PERSPECTIVE = 0.22  # a camera 4.5 radii away, towards which a poor fit is drawn
_PIXEL_GAP = 0.2  # the typical gap that pixels alone cause
_LEAST_NOISE = 0.03  # pixels
_FIXED_STIFFNESS = 1e4  # a stiffness that no outline overcomes
_DAMPING = 2e-6  # of the squared scale; steadies what the outline leaves open
_LARGEST_STEP = 0.3  # radians, or mesh radii
_SETTLED = 0.015  # pixels that the outline moves in a step that is the last

_ERROR_FLOOR = 2e-4  # an outline error under this is rounding
_GROSS_ERROR = 0.01  # beyond this, a worse outline soon outweighs any inner edges
_EDGE_MATCH_WEIGHT = 3  # in nats of outline error
_TILT_COST = 0.7  # nats, for an object that is upside down
_CREASE_BLUR = 0.9  # pixels; about what the picture's edges have
_NEGATIVE_WEIGHT = 0.2  # texture detail lies where a mesh is smooth, so a negative correlation says little
_FEW_PIXELS = 80  # a correlation over this many counts half
_FLAT_SPREAD = 0.01  # keeps featureless pictures from correlating


@dataclass(frozen=True)
class Fit:
    """A pose, and how well the mesh then fits the picture."""

    pose: Pose  # in the pixels of the whole picture
    overlap: float
    outline_error: float  # the mean gap between the outlines, as a share of the object's size
    edge_match: float  # correlation of the picture's inner edges with the mesh's
    tilt: float  # from 0 for an upright pose to 1

    @property
    def data_cost(self) -> float:
        """What the picture alone says against the pose, in nats. Lower is better."""
        outline = np.log(self.outline_error + _ERROR_FLOOR) + self.outline_error / _GROSS_ERROR
        return float(outline - _EDGE_MATCH_WEIGHT * self.edge_match)

    @property
    def cost(self) -> float:
        """The data cost, with a preference for upright poses."""
        return self.data_cost + _TILT_COST * self.tilt


@dataclass(frozen=True)
class Constraints:
    """Points of the mesh, each of which should move across a line in the picture."""

    rows: Array  # [P, 3]: column, row and nearness
    normals: Array  # [P, 2]
    gap: Array  # [P]: how far to move along the normal
    weight: Array  # [P]

    def __add__(self, other: "Constraints") -> "Constraints":
        return Constraints(*(np.concatenate([own, vars(other)[name]]) for name, own in vars(self).items()))


def gauss_newton_step(
    pose: Pose, constraints: Constraints, typical_gap: float, off_axis: Array, free_off_axis: bool
) -> tuple[Pose, bool]:
    """Move a pose once towards what some constraints ask.

    Args:
        pose: In the constraints' pixels.
        constraints: Where points of the mesh should lie.
        typical_gap: Pixels between the outlines. The wider it is, the more the priors count.
        off_axis: [2], at which off-axis angle is held.
        free_off_axis: Whether off-axis angle is only drawn towards that.

    Returns:
        The new pose, and whether the step was too small to matter.
    """
    jacobian = pose.jacobian(constraints.rows[:, :2], constraints.rows[:, 2], constraints.normals)
    # The priors count for more as the outline fits worse.
    noise = max(typical_gap - _PIXEL_GAP, _LEAST_NOISE) ** 2
    stiffness = np.zeros(9)
    stiffness[6] = 2 * noise
    stiffness[7:] = 2 * noise if free_off_axis else _FIXED_STIFFNESS * pose.scale**2
    wanted = np.zeros(9)
    wanted[6] = _USUAL_PERSPECTIVE - pose.perspective
    wanted[7:] = off_axis - pose.off_axis
    weighted = jacobian.T * constraints.weight
    normal_matrix = weighted @ jacobian + np.diag(stiffness + _DAMPING * pose.scale**2 + noise)
    step = np.linalg.solve(normal_matrix, weighted @ constraints.gap + stiffness * wanted)
    settled = np.sqrt(constraints.weight @ (jacobian @ step) ** 2) < _SETTLED
    return pose.stepped(step * _LARGEST_STEP / max(np.abs(step).max(), _LARGEST_STEP)), bool(settled)


def refine(
    pose: Pose,
    proxy: Proxy,
    target: Target,
    steps: int,
    off_axis: Array | None = None,
    free_off_axis: bool = False,
    tolerance: Tolerance = "whole",
    inner_weight: float = _INNER_WEIGHT,
) -> Pose:
    """Find the best pose near a given one, by point-to-line distances.

    Args:
        pose: In the picture's pixels.
        proxy: The mesh.
        target: The object in the picture.
        steps: The most to take.
        off_axis: [2], at which off-axis angle is held; zero if None.
        free_off_axis: Whether off-axis angle is only drawn towards that.
        tolerance: How much of the outlines must meet.
        inner_weight: What all inner edges count, against the outline's 1.

    Returns:
        The pose, in the picture's pixels.
    """
    pose = pose.into(target.window)
    for _ in range(steps):
        if (found := mask_constraints(pose, proxy, target, tolerance, inner_weight)) is None:
            break
        pose, settled = gauss_newton_step(pose, *found, np.zeros(2) if off_axis is None else off_axis, free_off_axis)
        if settled:
            break
    return pose.out_of(target.window)


def mask_constraints(
    pose: Pose, proxy: Proxy, target: Target, tolerance: Tolerance, inner_weight: float = _INNER_WEIGHT
) -> tuple[Constraints, float] | None:
    """Match the mesh's outline and creases to a target's.

    Args:
        pose: In the target's pixels.
        proxy: The mesh.
        target: The object in the picture.
        tolerance: How much of the outlines must meet.
        inner_weight: What all inner edges count, against the outline's 1.

    Returns:
        The constraints and the outlines' median gap; or None, if no outline is in view.
    """
    sketch = proxy.sketch(pose, target.window.width, target.window.height)
    rows = sketch.edges()[1].astype(float)
    if not target.is_inside_frame:
        rows = rows[target.holds(rows[:, :2])]
    on_outline = rows[:, 3] > 0
    outline = rows[on_outline, :3]
    inner = rows[~on_outline, :3]
    if len(outline) < FEWEST_POINTS or not len(target.outline[0]):
        return None
    constraints = _outline_constraints(outline, normals_at(sketch.silhouette, outline[:, :2]), target, tolerance)
    typical_gap = _quantile(np.abs(constraints.gap), 0.5)
    if len(inner) > FEWEST_POINTS and len(target.edges[0]) > FEWEST_POINTS:
        constraints += _inner_constraints(inner, target, inner_weight * min(len(inner) / len(outline), 1.0))
    return constraints, typical_gap


def _outline_constraints(outline: Array, normals: Array, target: Target, tolerance: Tolerance) -> Constraints:
    keys = target.keyed(outline[:, :2], normals)
    theirs = _some(len(target.outline_keys))
    ours = nearest(keys, target.outline_keys[theirs])
    if tolerance != "hidden":
        also = _some(len(keys))
        ours = np.concatenate([also, ours])
        theirs = np.concatenate([nearest(target.outline_keys, keys[also]), theirs])
    rows = outline[ours]
    goal, inward = (values[theirs] for values in target.outline)
    gap = dot(goal - rows[:, :2], inward)
    weight = 1 / (1 + (gap / max(_SPREAD * _quantile(np.abs(gap), 0.5), _LEAST_SPREAD)) ** 2)
    if tolerance != "whole":
        tight = 1 / (1 + (gap / max(2 * _quantile(np.abs(gap), _AGREEING_SHARE), _LEAST_TIGHT_SPREAD)) ** 2) ** 2
        # Normals point inwards, so a positive gap is a mask that falls short of the mesh.
        weight = tight if tolerance == "altered" else np.where(gap > 0, tight, weight)
    return Constraints(rows, inward, gap, weight / len(gap))


def _inner_constraints(inner: Array, target: Target, total_weight: float) -> Constraints:
    inner = inner[_some(len(inner))]
    closest = nearest(target.edges[0], inner[:, :2])
    offset = target.edges[0][closest] - inner[:, :2]
    normals = target.edges[1][closest]
    weight = total_weight / len(inner) / (1 + (length(offset) / _INNER_REACH) ** 2) ** 2
    return Constraints(inner, normals, dot(offset, normals), weight)


def _some(count: int) -> Array:
    return np.arange(0, count, count // _MOST_POINTS + 1)


def _quantile(values: Array, share: float) -> float:
    """NumPy's own takes ten times as long on so few values."""
    return float(np.sort(values)[int(share * len(values))])


def measure(pose: Pose, proxy: Proxy, target: Target) -> Fit:
    """How well the mesh, drawn as `proxy` in `pose`, fits `target`."""
    size = (target.window.width, target.window.height)
    sketch = proxy.sketch(pose.into(target.window).zoomed(2), 2 * size[0], 2 * size[1])
    cover = cv2.resize(sketch.silhouette, size, interpolation=cv2.INTER_AREA) * target.in_frame
    difference = float(np.abs(cv2.blur(cover - target.mask, (2, 2))).sum())
    overlap = float(np.minimum(cover, target.mask).sum() / max(np.maximum(cover, target.mask).sum(), 1))
    creases = cv2.resize(sketch.edges()[0], size, interpolation=cv2.INTER_AREA)
    ours = cv2.GaussianBlur(creases, (0, 0), _CREASE_BLUR)[target.interior]
    match = _correlation(ours, target.edge_strength[target.interior])
    outline_error = difference / max(len(target.outline[0]), 1) / target.span
    return Fit(pose, overlap, outline_error, match, float(tilt(pose.rotation, proxy.up)))


def _correlation(a: Array, b: Array) -> float:
    if not len(a):
        return 0.0
    value = float(((a - a.mean()) * (b - b.mean())).mean() / ((a.std() + _FLAT_SPREAD) * (b.std() + _FLAT_SPREAD)))
    return max(value, _NEGATIVE_WEIGHT * value) * len(a) / (len(a) + _FEW_PIXELS)
