"""Compare a mask with the mesh seen from every side and at every roll."""

from dataclasses import dataclass
from itertools import product

import cv2
import numpy as np
from scipy.spatial.transform import Rotation

from texbender.alignment.pose.model import Pose, degrees_between, tilt
from texbender.alignment.pose.sketch import Proxy
from texbender.alignment.pose.target import Target
from texbender.arrays import Array, dot, sphere_directions, tangent_frame, unit
from texbender.parallel import in_threads

_DIRECTIONS = 520  # about 9° apart, which refining bridges
_ROLLS = 60  # 6° apart
_PERSPECTIVES = (0.14, 0.36)  # a long lens and a close one
_DRAWN = 80  # pixels across each drawing
_DRAWN_FILL = 0.9  # of a drawing that the mesh spans
_STAMP = 40  # pixels across each stamp, which is a silhouette with its position and size normalised
_STAMP_RADII = 2.2  # a stamp's half width, in root-mean-square radii of the silhouette
_STAMP_BLUR = 0.6  # pixels of the stamp
_PIXEL_VARIANCE = 0.2  # square pixels; gives a speck some size
_FAINT_EDGES = 0.1  # inner edges weaker than this in all are not scaled up
_MISFIT_FLOOR = 0.004  # what the steps between directions and rolls alone cause
_EDGE_WEIGHT = 1.2  # nats for inner edges that match fully
_UPRIGHT_BIAS = 0.8  # nats against an upside-down pose, for most picks
_SLIGHT_BIAS = 0.1  # for every third pick, which goes by fit nearly alone
_DISTINCT_DEGREES = 18  # closer poses would refine to the same one

_LEAST_CUT = 0.12  # a shorter contact with the frame, as a share of the object's size, cuts off next to nothing
_CUT_OFF_SHARES = (0.08, 0.18, 0.3, 0.45)  # guesses at how much of the silhouette lies outside the frame
_CUT_OFF_COST = 0.8  # nats for each whole share: the less there is to see, the more poses fit it
_CUT_OFF_TAPER = 0.4  # where the lost part's centroid lies, as a share of its depth
_EVEN_SPREAD = 12  # an even stretch's squared length, over its variance


@dataclass(frozen=True)
class Moments:
    """Where a silhouette lies, and how large it is."""

    centroid: Array
    radius: float  # root mean square
    cut_off: float = 0.0  # the share of it that is taken to lie outside the frame

    @classmethod
    def of(cls, mask: Array) -> "Moments":
        found = cv2.moments(mask)
        mass = max(found["m00"], 1e-6)
        variance = (found["mu20"] + found["mu02"]) / mass + _PIXEL_VARIANCE
        return cls(np.array([found["m10"], found["m01"]]) / mass, float(np.sqrt(variance)))

    def completed(self, target: Target, share: float) -> "Moments":
        """With a lump beyond the frame that makes up `share` of the whole."""
        points, inward = target.frame_crossings
        area = float(target.mask.sum()) * share / (1 - share)
        breadth = max(len(points), np.sqrt(area))
        depth = area / breadth
        lump = points.mean(0) - unit(inward.mean(0)) * _CUT_OFF_TAPER * depth
        offset = lump - self.centroid
        own_variance = max(points.var(0).sum(), breadth**2 / _EVEN_SPREAD) + depth**2 / _EVEN_SPREAD
        variance = (1 - share) * self.radius**2 + share * own_variance + share * (1 - share) * dot(offset, offset)
        return Moments(self.centroid + share * offset, float(np.sqrt(variance)), share)

    def stamps(self, layers: Array, rolls: Array) -> Array:
        """[C, R, n]: `layers` [H, W, C] at each of the `rolls`, free of position and size."""
        step = _STAMP_RADII * self.radius / (_STAMP / 2)
        smooth = cv2.GaussianBlur(layers, (0, 0), _STAMP_BLUR * step)
        matrices = np.empty((len(rolls), 2, 3))
        matrices[:, 0, 0] = matrices[:, 1, 1] = step * np.cos(rolls)
        matrices[:, 1, 0] = step * np.sin(rolls)
        matrices[:, 0, 1] = -matrices[:, 1, 0]
        matrices[:, :, 2] = self.centroid - matrices[:, :, :2].sum(2) * (_STAMP - 1) / 2
        flags = cv2.WARP_INVERSE_MAP | cv2.INTER_LINEAR
        turned = [cv2.warpAffine(smooth, m, (_STAMP, _STAMP), None, flags, cv2.BORDER_REPLICATE) for m in matrices]
        return np.ascontiguousarray(np.reshape(turned, (len(rolls), _STAMP**2, -1)).transpose(2, 0, 1))


def _normalised(edges: Array, shapes: Array) -> Array:
    """Stamps of inner edges [R, n], with a mean of zero inside their silhouettes and a length near one."""
    mean = edges.sum(1, keepdims=True) / np.maximum(shapes.sum(1, keepdims=True), 1e-6)
    inner = (edges - mean * shapes) * shapes
    return inner / (np.linalg.norm(inner, axis=1, keepdims=True) + _FAINT_EDGES)


def _template(proxy: Proxy, rotation: Array, perspective: float) -> tuple[Pose, Array]:
    outline = Pose(rotation, np.zeros(2), 1.0, perspective).project(proxy.vertices).T[:2]
    low = outline.min(1)
    high = outline.max(1)
    scale = _DRAWN_FILL * _DRAWN / max((high - low).max(), 1e-6)
    pose = Pose(rotation, _DRAWN / 2 - scale * (low + high) / 2, scale, perspective)
    sketch = proxy.sketch(pose, _DRAWN, _DRAWN)
    silhouette = sketch.silhouette
    moments = Moments.of(silhouette)
    stamp = moments.stamps(np.dstack([silhouette, sketch.edges()[0]]), np.zeros(1))[:, 0]
    return Pose(rotation, (pose.centre - moments.centroid) / moments.radius, scale / moments.radius, perspective), stamp


class Templates:
    """Small drawings of one mesh from all round."""

    def __init__(self, proxy: Proxy) -> None:
        back = sphere_directions(_DIRECTIONS)
        right, up = tangent_frame(back)
        views = product(np.stack([right, -up, -back], 1), _PERSPECTIVES)
        # Each pose is for a picture whose silhouette has centroid 0 and radius 1.
        self.poses, stamps = zip(*in_threads(lambda view: _template(proxy, *view), views), strict=True)
        self.shapes, edges = np.stack(stamps, 1)
        self.edges = _normalised(edges, self.shapes)
        self.squares = self.shapes**2
        self.sizes = self.squares.sum(1, keepdims=True)
        self.rolls = np.arange(_ROLLS) * 2 * np.pi / _ROLLS
        self.turns = Rotation.from_rotvec(self.rolls[:, None] * [0, 0, 1]).as_matrix()
        self.rotations = (self.turns[None] @ np.array([p.rotation for p in self.poses])[:, None]).reshape(-1, 3, 3)
        self.tilts = tilt(self.rotations, proxy.up).astype(np.float32)
        self._flat_rotations = np.ascontiguousarray(self.rotations.reshape(-1, 9).T, np.float32)

    def outline_score(self, target: Target) -> float:
        """A quick score of how well any view of the mesh matches `target`'s outline. Higher is better."""
        costs = self._costs(target, Moments.of(target.mask), with_edges=False)
        return -float((costs + _SLIGHT_BIAS * self.tilts).min())

    def candidates(self, target: Target, count: int, equivalents: list[Array]) -> list[Pose]:
        """Pick the poses whose drawings match a target best.

        Args:
            target: The object in the picture.
            count: How many distinct poses to pick.
            equivalents: Rotations after which the mesh looks the same. Of the poses that they relate, one is picked.

        Returns:
            The poses, in the picture's pixels.
        """
        options = [Moments.of(target.mask)]
        if len(target.frame_crossings[0]) > _LEAST_CUT * target.span:
            options += [options[0].completed(target, share) for share in _CUT_OFF_SHARES]
        costs = np.array([self._costs(target, moments, with_edges=True) for moments in options])
        cost = costs.min(0)
        alike = np.array([np.eye(3), *equivalents])
        poses = []
        for rank in range(count):
            index = int((cost + (_UPRIGHT_BIAS if rank % 3 else _SLIGHT_BIAS) * self.tilts).argmin())
            if np.isinf(cost[index]):
                break
            poses.append(self._placed(index, options[costs[:, index].argmin()]).out_of(target.window))
            same = (self.rotations[index] @ alike).reshape(-1, 9).astype(np.float32)
            cost[(same @ self._flat_rotations).max(0) >= 1 + 2 * np.cos(np.radians(_DISTINCT_DEGREES))] = np.inf
        return poses

    def _costs(self, target: Target, moments: Moments, with_edges: bool) -> Array:
        """For each template and roll, in nats."""
        edges = target.edge_strength if with_edges else target.mask
        layers = np.dstack([target.mask, edges, target.in_frame]).astype(np.float32)
        shapes, edges, visible = moments.stamps(layers, self.rolls)
        theirs = self.sizes if target.is_inside_frame else self.squares @ visible.T
        misfit = 1 - 2 * (self.shapes @ shapes.T) / ((shapes**2).sum(1) + theirs + 1e-6)
        cost = np.log(misfit.clip(0) + _MISFIT_FLOOR) / 2 + _CUT_OFF_COST * moments.cut_off
        if with_edges:
            cost -= _EDGE_WEIGHT * (self.edges @ _normalised(edges, shapes).T)
        return cost.ravel()

    def _placed(self, index: int, moments: Moments) -> Pose:
        pose = self.poses[index // _ROLLS]
        centre = moments.centroid + moments.radius * self.turns[index % _ROLLS][:2, :2] @ pose.centre
        return Pose(self.rotations[index], centre, pose.scale * moments.radius, pose.perspective)


def is_distinct(pose: Pose, others: list[Pose], degrees: float) -> bool:
    """Whether `pose` is turned by more than `degrees` from each of the `others`."""
    rotations = np.reshape([other.rotation for other in others], (-1, 3, 3))
    return bool((degrees_between(pose.rotation, rotations) > degrees).all())
