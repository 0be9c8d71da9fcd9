"""Compare a matte with the mesh seen from every side and at every roll."""

from itertools import product

import cv2
import numpy as np
from scipy.spatial.transform import Rotation

from texbender.arrays import Array, sphere_directions, tangent_frame
from texbender.parallel import in_threads
from texbender.recovery.pose.model import Pose, degrees_between, tilt
from texbender.recovery.pose.sketch import Proxy
from texbender.recovery.pose.target import Target

_DIRECTIONS, _ROLLS = 520, 60
_PERSPECTIVES = (0.14, 0.36)
_DRAWN, _STAMP = 80, 40
_STAMP_RADII = 2.2  # a stamp's half width, in root-mean-square radii of the silhouette
_DISTINCT_DEG = 18


def _moments(matte: Array) -> tuple[Array, float]:
    found = cv2.moments(matte)
    mass = max(found["m00"], 1e-6)
    return np.array([found["m10"], found["m01"]]) / mass, float(np.sqrt((found["mu20"] + found["mu02"]) / mass + 0.2))


def _stamp(matte: Array, edges: Array, centroid: Array, radius: float, roll: float) -> Array:
    """[2, n]: silhouette and inner edges, free of position and size."""
    step = _STAMP_RADII * radius / (_STAMP / 2)
    linear = step * np.array([[np.cos(roll), -np.sin(roll)], [np.sin(roll), np.cos(roll)]])
    smooth = cv2.GaussianBlur(np.dstack([matte, edges]), (0, 0), 0.6 * step)
    matrix = np.c_[linear, centroid - linear.sum(1) * (_STAMP - 1) / 2]
    shape, inner = cv2.warpAffine(smooth, matrix, (_STAMP, _STAMP), flags=cv2.WARP_INVERSE_MAP | 1).reshape(-1, 2).T
    inner = (inner - inner.sum() / max(shape.sum(), 1e-6) * shape) * shape
    return np.stack([shape, inner / (np.linalg.norm(inner) + 0.1)])


def _template(proxy: Proxy, rotation: Array, perspective: float) -> tuple[Pose, Array]:
    outline = Pose(rotation, np.zeros(2), 1.0, perspective).project(proxy.vertices)
    low, high = (np.array([f(outline[:, 0]), f(outline[:, 1])]) for f in (np.min, np.max))
    scale = 0.9 * _DRAWN / max((high - low).max(), 1e-6)
    pose = Pose(rotation, _DRAWN / 2 - scale * (low + high) / 2, scale, perspective)
    sketch = proxy.sketch(pose, _DRAWN, _DRAWN)
    centroid, radius = _moments(silhouette := sketch.silhouette)
    stamp = _stamp(silhouette, sketch.edges()[0], centroid, radius, 0)
    return Pose(rotation, (pose.centre - centroid) / radius, scale / radius, perspective), stamp


class Templates:
    def __init__(self, proxy: Proxy) -> None:
        back = sphere_directions(_DIRECTIONS)
        right, up = tangent_frame(back)
        views = product(np.stack([right, -up, -back], 1), _PERSPECTIVES)
        # Each pose is for a picture whose silhouette has centroid 0 and radius 1.
        self.poses, stamps = zip(*in_threads(lambda view: _template(proxy, *view), views), strict=True)
        self.shapes, self.edges = np.stack(stamps, 1)
        self.rolls = np.arange(_ROLLS) * 2 * np.pi / _ROLLS
        self.turns = Rotation.from_rotvec(self.rolls[:, None] * [0, 0, 1]).as_matrix()
        self.rotations = (self.turns[None] @ np.array([p.rotation for p in self.poses])[:, None]).reshape(-1, 3, 3)
        self.tilts = tilt(self.rotations)

    def candidates(self, target: Target, count: int, equivalents: list[Array]) -> list[Pose]:
        """Distinct poses in `target`'s pixels. Of those that the rotations in `equivalents` relate, only one."""
        centroid, radius = _moments(target.matte)
        stamps = [_stamp(target.matte, target.edge_strength, centroid, radius, roll) for roll in self.rolls]
        shapes, edges = np.stack(stamps, 1)
        own, theirs = (shapes**2).sum(1), (self.shapes**2).sum(1)[:, None]
        misfit = (1 - 2 * self.shapes @ shapes.T / (own + theirs + 1e-6)).ravel()
        cost = np.log(misfit.clip(0) + 0.004) / 2 - 1.2 * (self.edges @ edges.T).ravel()
        chosen: list[int] = []
        free = np.ones(len(cost), bool)
        flat = self.rotations.reshape(-1, 9).astype(np.float32)
        for rank in range(count):
            # Most picks favour upright poses; the rest go by fit alone.
            biased = np.where(free, cost + (0.8 if rank % 3 else 0.1) * self.tilts, np.inf)
            if not free.any():
                break
            chosen.append(int(biased.argmin()))
            same = (self.rotations[chosen[-1]] @ np.array([np.eye(3), *equivalents])).reshape(-1, 9).astype(np.float32)
            free &= (same @ flat.T).max(0) < 1 + 2 * np.cos(np.radians(_DISTINCT_DEG))
        return [self._placed(index, centroid, radius) for index in chosen]

    def _placed(self, index: int, centroid: Array, radius: float) -> Pose:
        pose, turn = self.poses[index // _ROLLS], self.turns[index % _ROLLS]
        centre = centroid + radius * turn[:2, :2] @ pose.centre
        return Pose(self.rotations[index], centre, pose.scale * radius, pose.perspective)


def is_distinct(pose: Pose, others: list[Pose], degrees: float) -> bool:
    return all(degrees_between(pose.rotation, other.rotation) > degrees for other in others)
