"""Slide a pose until the mesh's outline and creases lie on the picture's, and say how well they do."""

from dataclasses import dataclass

import cv2
import numpy as np
from scipy.spatial import cKDTree

from texbender.arrays import Array, dot
from texbender.recovery.pose.model import Pose, tilt
from texbender.recovery.pose.sketch import Proxy
from texbender.recovery.pose.target import Target, normals_at

_USUAL_PERSPECTIVE = 0.22
_MOST_POINTS = 500


@dataclass(frozen=True)
class Fit:
    pose: Pose  # in the pixels of the whole picture
    overlap: float
    outline_error: float  # the mean gap between the outlines, as a share of the object's size
    edge_match: float  # correlation of the picture's inner edges with the mesh's

    @property
    def evidence(self) -> float:
        """Lower is better."""
        return float(np.log(self.outline_error + 2e-4) - 3 * self.edge_match)

    @property
    def cost(self) -> float:
        return self.evidence + 0.7 * float(tilt(self.pose.rotation))


def refine(
    pose: Pose,
    proxy: Proxy,
    target: Target,
    steps: int,
    slant: Array | None = None,
    free_slant: bool = False,
    one_way: bool = False,
) -> Pose:
    """Gauss-Newton on point-to-line distances. Slant is held at `slant` (zero if None) unless it is set free.

    With `one_way`, the mesh's outline need not lie on the matte's, and the matte's may run inside the mesh.
    """
    pose = pose.zoomed(target.zoom, target.corner)
    theirs, their_normals = (values[:: len(values) // _MOST_POINTS + 1] for values in target.outline)
    for _ in range(steps):
        sketch = proxy.sketch(pose, target.width, target.height)
        rows = sketch.edges()[1].astype(float)
        rows = rows[target.holds(rows[:, :2])]
        outline, inner = rows[rows[:, 3] > 0], rows[rows[:, 3] == 0]
        if len(outline) < 8 or not len(theirs):
            break
        keys = target.keyed(outline[:, :2], normals_at(sketch.silhouette, outline[:, :2]))
        ours = np.arange(0, len(outline), len(outline) // _MOST_POINTS + 1)[: 0 if one_way else None]
        matched = target.outline_tree.query(keys[ours])[1]
        ours = np.r_[ours, cKDTree(keys, balanced_tree=False).query(target.keyed(theirs, their_normals))[1]]
        rows, goal = outline[ours], np.r_[target.outline[0][matched], theirs]
        normals = np.r_[target.outline[1][matched], their_normals]
        gap = dot(goal - rows[:, :2], normals)
        spread = max(2.5 * float(np.median(np.abs(gap))), 0.8)
        weight = 1 / (1 + (gap / spread) ** 2) / len(gap)
        if one_way:  # normals point inwards, so a positive gap is a matte that falls short of the mesh
            short = max(2 * float(np.quantile(np.abs(gap), 0.35)), 0.6)
            weight = np.where(gap > 0, 1 / (1 + (gap / short) ** 2) ** 2 / len(gap), weight)
        if len(inner) > 8 and len(target.edges[0]) > 8:
            share = min(len(inner) / len(outline), 1.0)
            inner = inner[:: len(inner) // _MOST_POINTS + 1]
            distance, nearest = target.edges[2].query(inner[:, :2])
            rows, normals = np.r_[rows, inner], np.r_[normals, target.edges[1][nearest]]
            gap = np.r_[gap, dot(target.edges[0][nearest] - inner[:, :2], target.edges[1][nearest])]
            weight = np.r_[weight, 0.5 * share / len(inner) / (1 + (distance / 1.5) ** 2) ** 2]
        jacobian = pose.jacobian(rows[:, :2], rows[:, 2], normals)
        # The priors count for more as the outline fits worse.
        noise = max(float(np.median(np.abs(gap[: len(ours)]))) - 0.2, 0.03) ** 2
        stiffness = np.r_[np.zeros(6), 2 * noise, np.full(2, 2 * noise if free_slant else 1e4 * pose.scale**2)]
        pull = np.r_[np.zeros(6), _USUAL_PERSPECTIVE - pose.perspective, (0 if slant is None else slant) - pose.slant]
        normal_matrix = (jacobian.T * weight) @ jacobian + np.diag(stiffness + 2e-6 * pose.scale**2 + noise)
        step = np.linalg.solve(normal_matrix, (jacobian.T * weight) @ gap + stiffness * pull)
        pose = pose.stepped(step * min(1, 0.3 / (np.abs(step).max() + 1e-12)))
        if np.sqrt(weight @ (jacobian @ step) ** 2) < 0.015:
            break
    return pose.unzoomed(target.zoom, target.corner)


def measure(pose: Pose, proxy: Proxy, target: Target) -> Fit:
    size = (target.width, target.height)
    sketch = proxy.sketch(pose.zoomed(2 * target.zoom, target.corner), 2 * target.width, 2 * target.height)
    cover = cv2.resize(sketch.silhouette, size, interpolation=cv2.INTER_AREA) * target.in_frame
    difference = float(np.abs(cv2.blur(cover - target.matte, (2, 2))).sum())
    overlap = float(np.minimum(cover, target.matte).sum() / np.maximum(cover, target.matte).sum())
    creases = cv2.GaussianBlur(cv2.resize(sketch.edges()[0], size, interpolation=cv2.INTER_AREA), (0, 0), 0.9)
    a, b = creases[target.interior], target.edge_strength[target.interior]
    match = float(((a - a.mean()) * (b - b.mean())).mean() / ((a.std() + 0.01) * (b.std() + 0.01))) if len(a) else 0.0
    return Fit(pose, overlap, difference / max(len(target.outline[0]), 1) / target.span, match)
