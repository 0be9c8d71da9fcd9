"""Bring another tool's mesh back onto the asset, however it was turned, scaled or moved."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from scipy.spatial import cKDTree
from scipy.spatial.transform import Rotation

from texbender.arrays import Array, dot, length, unit
from texbender.assets.mesh import Mesh
from texbender.assets.topology import area_vectors
from texbender.errors import InputError

# Distances are in the asset's radii.
_SAME_POINT = 1e-4
_SAME_SHAPE = 0.03  # how far a remeshed result may stray from the asset
_EQUAL_FIT = 0.003  # poses that fit within this of the best are the shape's symmetries
_COMPARED_SHARE = 0.95  # of the surface; the rest may be small parts that a tool dropped
_DENSE_POINTS = 30_000
_SEARCH_POINTS = 300
_FINE_POINTS = 4000
_ITERATIONS = 12
_DAMPING = 1e-6  # of ICP's normal equations, which a surface that slides along itself leaves singular
_SAME_TURN_DEG = 2.0
_CLEARLY_BETTER_DB = 3.0


@dataclass(frozen=True)
class Similarity:
    """x → scale · rotation · x + shift."""

    scale: float
    rotation: Array
    shift: Array

    def __call__(self, points: Array) -> Array:
        return self.scale * points @ self.rotation.T + self.shift

    def moved(self, mesh: Mesh) -> Mesh:
        """Return `mesh` under this transform, with its look unchanged."""
        tangents = np.c_[mesh.tangents[:, :3] @ self.rotation.T, mesh.tangents[:, 3]]
        return replace(mesh, vertices=self(mesh.vertices), normals=mesh.normals @ self.rotation.T, tangents=tangents)


class _Surface:
    """A mesh's surface as points, with moments that do not depend on how it is triangulated."""

    def __init__(self, mesh: Mesh) -> None:
        corners = mesh.vertices[mesh.faces].astype(np.float64)
        normals = area_vectors(corners)
        shares = length(normals) / length(normals).sum()
        self.centroid = shares @ corners.mean(1)
        corners -= self.centroid
        spanning = np.concatenate([corners, corners.sum(1, keepdims=True)], 1)
        covariance = np.einsum("f,fki,fkj->ij", shares, spanning, spanning) / 12  # exact over each triangle
        self.spread = float(np.sqrt(np.trace(covariance)))
        axes = np.linalg.eigh(covariance)[1]
        self.axes = axes * np.linalg.det(axes)
        face, weights = mesh.scatter(np.arange(len(mesh.faces)), _DENSE_POINTS)
        order = np.random.default_rng(0).permutation(_DENSE_POINTS)  # so that the first few cover all of it
        self.points = mesh.points(face, weights)[order].astype(np.float64)
        self.normals = unit(normals[face[order]])
        self.tree = cKDTree(self.points)

    def distance(self, points: Array) -> float:
        """Within which nearly all of `points` lie from this surface."""
        return float(np.quantile(self.tree.query(points)[0], _COMPARED_SHARE))


def registered(theirs: Mesh, own: Mesh, match: Callable[[Mesh], float] | None = None) -> Mesh:
    """Return `theirs` in the frame of `own`.

    Args:
        theirs: A textured result.
        own: The asset.
        match: The PSNR of a placed result against the picture that its tool was given. It chooses among the poses of
            a symmetric shape, which the shape alone cannot tell apart.

    Returns:
        The placed mesh.

    Raises:
        InputError: If no pose puts it on the asset.
    """
    if (exact := _by_face_order(theirs, own)) is not None:
        return exact.moved(theirs)
    least_turned, *others = (pose.moved(theirs) for pose in _by_shape(theirs, own))
    if match is None or not others:
        return least_turned
    # Without the margin, a poor result would be scored in whichever pose happened to flatter it.
    scores = [match(least_turned) + _CLEARLY_BETTER_DB, *map(match, others)]
    return [least_turned, *others][int(np.argmax(scores))]


def _by_face_order(theirs: Mesh, own: Mesh) -> Similarity | None:
    """Most tools keep the order of the faces, so Umeyama's method (1991) gives the pose exactly."""
    if len(theirs.faces) != len(own.faces):
        return None
    source, target = (mesh.vertices[mesh.faces].astype(np.float64).reshape(-1, 3) for mesh in (theirs, own))
    a = source - source.mean(0)
    b = target - target.mean(0)
    left, _, right = np.linalg.svd(b.T @ a)
    rotation = left * [1, 1, np.linalg.det(left @ right)] @ right
    scale = float(np.sqrt((b**2).sum() / (a**2).sum()))
    pose = Similarity(scale, rotation, target.mean(0) - scale * rotation @ source.mean(0))
    return pose if length(pose(source) - target).max() < _SAME_POINT * own.radius else None


def _by_shape(theirs: Mesh, own: Mesh) -> list[Similarity]:
    """The poses that fit best, the least turned first. It starts from quarter turns of the files' and shapes' axes."""
    source = _Surface(theirs)
    target = _Surface(own)
    scale = target.spread / source.spread
    quarter_turns = Rotation.create_group("O").as_matrix()
    rough = []
    for rotation in (*quarter_turns, *(target.axes @ quarter_turns @ source.axes.T)):
        start = Similarity(scale, rotation, target.centroid - scale * rotation @ source.centroid)
        rough.append(_refined(start, source.points[:_SEARCH_POINTS], target))
    near = _best(rough, source, target, _SEARCH_POINTS, _SAME_SHAPE * own.radius)
    fine = [_refined(pose, source.points[:_FINE_POINTS], target) for pose in near]
    poses = _best(fine, source, target, _FINE_POINTS, _EQUAL_FIT * own.radius)
    spacing = np.quantile(target.tree.query(target.points[:_FINE_POINTS], 2)[0][:, 1], _COMPARED_SHARE)
    if _misfit(poses[0], source, target, _FINE_POINTS) > _SAME_SHAPE * own.radius + spacing:
        raise InputError("No turn, scale or shift puts it on the asset: it is another mesh.")
    return poses


def _best(poses: list[Similarity], source: _Surface, target: _Surface, count: int, slack: float) -> list[Similarity]:
    """The distinct `poses` whose misfit on `count` points is within `slack` of the least, the least turned first."""
    misfits = np.array([_misfit(pose, source, target, count) for pose in poses])
    kept: list[Similarity] = []
    for number in np.argsort(misfits):
        is_new = all(_degrees(poses[number].rotation.T @ other.rotation) > _SAME_TURN_DEG for other in kept)
        if is_new and misfits[number] <= misfits.min() + slack:
            kept.append(poses[number])
    return sorted(kept, key=lambda pose: _degrees(pose.rotation))


def _degrees(rotation: Array) -> float:
    return float(np.degrees(Rotation.from_matrix(rotation).magnitude()))


def _misfit(pose: Similarity, source: _Surface, target: _Surface, count: int) -> float:
    """Both ways, so that a part of the asset does not pass for all of it."""
    back = (target.points[:count] - pose.shift) @ pose.rotation / pose.scale
    return max(target.distance(pose(source.points[:count])), pose.scale * source.distance(back))


def _refined(pose: Similarity, points: Array, target: _Surface) -> Similarity:
    """Point-to-plane ICP (Chen and Medioni 1992), with scale. Cauchy's weights discount points matched over an edge."""
    for _ in range(_ITERATIONS):
        placed = pose(points)
        nearest = target.tree.query(placed)[1]
        normals = target.normals[nearest]
        gaps = dot(target.points[nearest] - placed, normals) / target.spread
        arms = (placed - target.centroid) / target.spread
        jacobian = np.c_[np.cross(arms, normals), normals, dot(arms, normals)]
        weights = 1 / (1 + (gaps / (2 * np.abs(gaps).mean() + 1e-12)) ** 2)
        weighted = jacobian.T * weights / len(points)
        step = np.linalg.solve(weighted @ jacobian + _DAMPING * np.eye(7), weighted @ gaps)
        turn = Rotation.from_rotvec(step[:3]).as_matrix()
        growth = float(np.exp(np.clip(step[6], -_SAME_SHAPE, _SAME_SHAPE)))
        shift = growth * turn @ (pose.shift - target.centroid) + target.centroid + target.spread * step[3:6]
        pose = Similarity(growth * pose.scale, turn @ pose.rotation, shift)
    return pose
