"""Slide a pose until the mesh's outline and creases lie on the picture's, and say how well they do."""

from dataclasses import dataclass
from typing import Literal

import cv2
import numpy as np

from texbender.arrays import Array, dot, length
from texbender.recovery.outlines import nearest, normals_at
from texbender.recovery.pose.model import Pose, tilt
from texbender.recovery.pose.sketch import Proxy
from texbender.recovery.pose.target import FEWEST_POINTS, Target

Tolerance = Literal["whole", "hidden", "altered"]
"""How much of the outlines must meet: all of both; the matte's, where it is not a bite; or what can of each."""

_MOST_POINTS = 500  # of each kind, in one step
_SPREAD = 2.5  # a gap of this many typical ones counts half
_LEAST_SPREAD = 0.8  # pixels
_AGREEING_SHARE = 0.35  # of an outline that is partly something else, at least this much is the object's
_LEAST_TIGHT_SPREAD = 0.6  # pixels
_INNER_WEIGHT = 0.5  # of all inner edges, against the outline's 1
_INNER_REACH = 1.5  # pixels

_USUAL_PERSPECTIVE = 0.22
_PIXEL_GAP = 0.2  # the typical gap that pixels alone cause
_LEAST_NOISE = 0.03  # pixels
_HELD = 1e4  # a stiffness that no outline overcomes
_DAMPING = 2e-6
_LARGEST_STEP = 0.3  # radians, or mesh radii
_SETTLED = 0.015  # pixels

_ERROR_FLOOR = 2e-4  # an outline error under this is rounding
_GROSS_ERROR = 0.01  # beyond this, a worse outline soon outweighs any inner edges
_EDGE_MATCH_WORTH = 3  # in nats of outline error
_TILT_COST = 0.7  # nats, for an object that is upside down
_CREASE_BLUR = 0.9  # pixels
_PRINT_ALLOWANCE = 0.2  # print lies where a mesh is smooth, so a negative correlation says little against a pose
_FEW_PIXELS = 80  # a correlation over this many counts half
_FLAT_SPREAD = 0.01  # keeps featureless pictures from correlating


@dataclass(frozen=True)
class Fit:
    pose: Pose  # in the pixels of the whole picture
    overlap: float
    outline_error: float  # the mean gap between the outlines, as a share of the object's size
    edge_match: float  # correlation of the picture's inner edges with the mesh's

    @property
    def evidence(self) -> float:
        """Lower is better."""
        outline = np.log(self.outline_error + _ERROR_FLOOR) + self.outline_error / _GROSS_ERROR
        return float(outline - _EDGE_MATCH_WORTH * self.edge_match)

    @property
    def cost(self) -> float:
        """The evidence, with a preference for upright poses."""
        return self.evidence + _TILT_COST * float(tilt(self.pose.rotation))


@dataclass(frozen=True)
class Pulls:
    """Points of the mesh, each of which should move across a line in the picture."""

    rows: Array  # [P, 3]: column, row and nearness
    normals: Array  # [P, 2]
    gap: Array  # [P]: how far to move along the normal
    weight: Array  # [P]

    def __add__(self, other: "Pulls") -> "Pulls":
        return Pulls(*(np.concatenate([own, vars(other)[name]]) for name, own in vars(self).items()))


def pulled(pose: Pose, pulls: Pulls, typical_gap: float, slant: Array, free_slant: bool) -> tuple[Pose, bool]:
    """One Gauss-Newton step, and whether it was too small to matter. Slant is held at `slant` unless it is set free."""
    jacobian = pose.jacobian(pulls.rows[:, :2], pulls.rows[:, 2], pulls.normals)
    # The priors count for more as the outline fits worse.
    noise = max(typical_gap - _PIXEL_GAP, _LEAST_NOISE) ** 2
    stiffness = np.zeros(9)
    stiffness[6] = 2 * noise
    stiffness[7:] = 2 * noise if free_slant else _HELD * pose.scale**2
    wanted = np.zeros(9)
    wanted[6] = _USUAL_PERSPECTIVE - pose.perspective
    wanted[7:] = slant - pose.slant
    weighted = jacobian.T * pulls.weight
    normal_matrix = weighted @ jacobian + np.diag(stiffness + _DAMPING * pose.scale**2 + noise)
    step = np.linalg.solve(normal_matrix, weighted @ pulls.gap + stiffness * wanted)
    settled = np.sqrt(pulls.weight @ (jacobian @ step) ** 2) < _SETTLED
    return pose.stepped(step * _LARGEST_STEP / max(np.abs(step).max(), _LARGEST_STEP)), bool(settled)


def refine(
    pose: Pose,
    proxy: Proxy,
    target: Target,
    steps: int,
    slant: Array | None = None,
    free_slant: bool = False,
    tolerance: Tolerance = "whole",
) -> Pose:
    """The best pose near `pose`, by point-to-line distances. Slant is as for `pulled`, and zero if None."""
    pose = pose.into(target.frame)
    for _ in range(steps):
        if (found := matte_pulls(pose, proxy, target, tolerance)) is None:
            break
        pose, settled = pulled(pose, *found, np.zeros(2) if slant is None else slant, free_slant)
        if settled:
            break
    return pose.out_of(target.frame)


def matte_pulls(pose: Pose, proxy: Proxy, target: Target, tolerance: Tolerance) -> tuple[Pulls, float] | None:
    """What `target` asks of a pose in its own pixels, and the outlines' median gap. None if no outline is in view."""
    sketch = proxy.sketch(pose, target.frame.width, target.frame.height)
    rows = sketch.edges()[1].astype(float)
    if not target.is_inside_frame:
        rows = rows[target.holds(rows[:, :2])]
    on_outline = rows[:, 3] > 0
    outline = rows[on_outline, :3]
    inner = rows[~on_outline, :3]
    if len(outline) < FEWEST_POINTS or not len(target.outline[0]):
        return None
    pulls = _outline_pulls(outline, normals_at(sketch.silhouette, outline[:, :2]), target, tolerance)
    typical_gap = _quantile(np.abs(pulls.gap), 0.5)
    if len(inner) > FEWEST_POINTS and len(target.edges[0]) > FEWEST_POINTS:
        pulls += _inner_pulls(inner, target, _INNER_WEIGHT * min(len(inner) / len(outline), 1.0))
    return pulls, typical_gap


def _outline_pulls(outline: Array, normals: Array, target: Target, tolerance: Tolerance) -> Pulls:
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
        # Normals point inwards, so a positive gap is a matte that falls short of the mesh.
        weight = tight if tolerance == "altered" else np.where(gap > 0, tight, weight)
    return Pulls(rows, inward, gap, weight / len(gap))


def _inner_pulls(inner: Array, target: Target, total_weight: float) -> Pulls:
    inner = inner[_some(len(inner))]
    closest = nearest(target.edges[0], inner[:, :2])
    offset = target.edges[0][closest] - inner[:, :2]
    normals = target.edges[1][closest]
    weight = total_weight / len(inner) / (1 + (length(offset) / _INNER_REACH) ** 2) ** 2
    return Pulls(inner, normals, dot(offset, normals), weight)


def _some(count: int) -> Array:
    return np.arange(0, count, count // _MOST_POINTS + 1)


def _quantile(values: Array, share: float) -> float:
    """NumPy's own takes ten times as long on so few values."""
    return float(np.sort(values)[int(share * len(values))])


def measure(pose: Pose, proxy: Proxy, target: Target) -> Fit:
    """How well the mesh, drawn as `proxy` in `pose`, fits `target`."""
    size = (target.frame.width, target.frame.height)
    sketch = proxy.sketch(pose.into(target.frame).zoomed(2), 2 * size[0], 2 * size[1])
    cover = cv2.resize(sketch.silhouette, size, interpolation=cv2.INTER_AREA) * target.in_frame
    difference = float(np.abs(cv2.blur(cover - target.matte, (2, 2))).sum())
    overlap = float(np.minimum(cover, target.matte).sum() / max(np.maximum(cover, target.matte).sum(), 1))
    creases = cv2.resize(sketch.edges()[0], size, interpolation=cv2.INTER_AREA)
    ours = cv2.GaussianBlur(creases, (0, 0), _CREASE_BLUR)[target.interior]
    match = _correlation(ours, target.edge_strength[target.interior])
    return Fit(pose, overlap, difference / max(len(target.outline[0]), 1) / target.span, match)


def _correlation(a: Array, b: Array) -> float:
    if not len(a):
        return 0.0
    value = float(((a - a.mean()) * (b - b.mean())).mean() / ((a.std() + _FLAT_SPREAD) * (b.std() + _FLAT_SPREAD)))
    return max(value, _PRINT_ALLOWANCE * value) * len(a) / (len(a) + _FEW_PIXELS)
