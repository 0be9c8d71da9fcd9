"""The motions that carry a mesh, or one of its parts, onto itself or onto a copy."""

from dataclasses import dataclass
from itertools import product

import numpy as np
from scipy.ndimage import distance_transform_edt
from scipy.spatial import cKDTree
from scipy.spatial.transform import Rotation

from texbender.arrays import Array, dot, length, tangent_frame, unit
from texbender.recovery.surface import Samples, Surface

_GRID = 96
_NORMAL_SCALE = 0.05  # how far apart a point counts as for each unit of difference between normals
_MOST_POLISHED = 40
_MOST_PARTS = 24
_STRETCHES, _STRETCH_RADIUS = 24, 0.33  # how many, and how wide in mesh radii, are tried for a mirror of their own
_STRETCH_COVERAGE = 0.8
_CLEARLY_WORSE = 1.25  # times the best mirror's miss: any other must miss by this, or a face might be taken for a nape
_LIMB = 0.07  # mesh radii from its mirror; a stretch this thin has no front or back to confuse


@dataclass(frozen=True)
class Symmetry:
    linear: Array  # [3, 3]
    shift: Array  # [3]
    error: float = 0.0  # the distance by which a typical point misses the surface
    coverage: float = 1.0  # the share of points that land near it

    @property
    def mirrors(self) -> bool:
        return bool(np.linalg.det(self.linear) < 0)

    def move(self, points: Array) -> Array:
        return points @ self.linear.T + self.shift

    def turn(self, normals: Array) -> Array:
        return unit(normals @ self.linear.T)


def whole_symmetries(surface: Surface) -> list[Symmetry]:
    """Exact, rough and partial symmetries of the whole mesh, best first."""
    samples = surface.sample(30_000)
    centroid = np.average(surface.corners.mean(1), 0, surface.area)
    axes = _distinct_axes(np.r_[np.eye(3)[[1, 0, 2]], np.linalg.eigh(np.cov(samples.points.T))[1].T])
    linear = _candidates(axes)
    centres = [centroid] if length(centroid) < 0.005 else [centroid, np.zeros(3)]
    shift = np.concatenate([centre - linear @ centre for centre in centres])
    linear = np.tile(linear, (len(centres), 1, 1))

    def cell(points: Array) -> tuple[Array, ...]:
        return tuple(np.moveaxis(((points / 2.4 + 0.5) * _GRID).astype(int).clip(0, _GRID - 1), -1, 0))

    empty = np.ones((_GRID,) * 3, bool)
    empty[cell(samples.points)] = False
    moved = samples.points[:400] @ linear.swapaxes(1, 2) + shift[:, None]
    miss = np.minimum(distance_transform_edt(empty)[cell(moved)], 4).mean(1)
    tree = cKDTree(np.c_[samples.points, _NORMAL_SCALE * samples.normals])
    tried, found = [np.eye(3)], [Symmetry(np.eye(3), np.zeros(3))]
    # Quarter turns and mirrors about the axes come first among equals: on a round shape they matter most.
    plain = np.abs(np.abs(linear).sum((1, 2)) - 3) < 1e-6
    for index in np.argsort(miss - 0.15 * plain, kind="stable"):
        if len(tried) > _MOST_POLISHED or miss[index] > 2.2:
            break
        if _is_new(linear[index], tried):
            tried.append(linear[index])
            polished = _polish(Symmetry(linear[index], shift[index]), samples, tree, samples)
            if polished.coverage > 0.5 and _is_new(polished.linear, [s.linear for s in found]):
                found.append(polished)
    return sorted(found[1:], key=lambda symmetry: symmetry.error - 0.05 * symmetry.coverage)


@dataclass(frozen=True)
class LocalMirror:
    """The mirror between left and right of the surface within a ball."""

    centre: Array  # [3]
    radius: float
    mirror: Symmetry


def local_mirrors(surface: Surface) -> list[LocalMirror]:
    """For a posed or bent figure: its head, trunk and limbs each keep a mirror, though the whole has none."""
    samples = surface.sample(20_000)
    tree = cKDTree(np.c_[samples.points, _NORMAL_SCALE * samples.normals])
    angle = np.radians(np.arange(0, 180, 15))
    planes = np.c_[np.cos(angle), 0 * angle, np.sin(angle)]
    found = []
    remoteness = np.full(len(samples.points), np.inf)
    for _ in range(_STRETCHES):
        centre = samples.points[remoteness.argmax()]
        for _ in range(2):  # from the skin to the core
            inside = np.flatnonzero(length(samples.points - centre) < _STRETCH_RADIUS)
            centre = samples.points[inside].mean(0)
        remoteness = np.minimum(remoteness, length(samples.points - samples.points[remoteness.argmax()]))
        own = Samples(samples.face[inside], samples.points[inside], samples.normals[inside])
        guesses = [Symmetry(np.eye(3) - 2 * np.outer(plane, plane), 2 * (plane @ centre) * plane) for plane in planes]
        keys = [np.c_[guess.move(own.points[:120]), _NORMAL_SCALE * guess.turn(own.normals[:120])] for guess in guesses]
        miss = np.minimum(tree.query(keys, eps=0.3, distance_upper_bound=0.1)[0], 0.1).mean(1)
        plane = planes[miss.argmin()]
        is_clear = miss[np.abs(planes @ plane) < 0.6].min() > _CLEARLY_WORSE * miss.min()
        if is_clear or np.median(np.abs((own.points - centre) @ plane)) < _LIMB / 2:
            mirror = _polish(guesses[miss.argmin()], samples, tree, own)
            if mirror.coverage > _STRETCH_COVERAGE:
                found.append(LocalMirror(centre, _STRETCH_RADIUS, mirror))
    return found


def part_symmetries(surface: Surface, seen_share: Array) -> list[tuple[int, Symmetry]]:
    """Guesses, each for one part: onto its better seen copies, and onto itself. `seen_share` is by part."""
    area = np.bincount(surface.part, surface.area)
    if len(area) == 1:
        return []
    order = np.argsort(surface.part, kind="stable")
    members = np.split(order, np.cumsum(np.bincount(surface.part))[:-1])
    largest = [part for part in np.argsort(-area, kind="stable")[:400] if area[part] > 1e-4 * area.sum()]
    shapes = {part: _PartShape(surface.corners[members[part]], surface.area[members[part]]) for part in largest}
    guesses = []
    for rank, (part, shape) in enumerate(shapes.items()):
        copies = [other for other in shapes if other != part and seen_share[other] > 0.05 and shape.like(shapes[other])]
        copies.sort(key=lambda other: shape.remoteness(shapes[other]) - seen_share[other])
        guesses += [(part, shape.onto(shapes[other])) for other in copies[:3]]
        if rank < _MOST_PARTS and seen_share[part] > 0.02:
            guesses += [(part, symmetry) for symmetry in shape.own_guesses()]
    return guesses


class _PartShape:
    def __init__(self, corners: Array, area: Array) -> None:
        self.points = corners.mean(1)
        self.centre = np.average(self.points, 0, area)
        offsets, middles = corners - self.centre, self.points - self.centre
        moments = np.einsum("f,fka,fkb->ab", area, offsets, offsets) + 9 * (middles.T * area) @ middles
        spread, axes = np.linalg.eigh(moments / (12 * area.sum()))
        self.axes, self.size = axes.T, float(np.sqrt(spread.sum()))
        self.signature = np.r_[np.sqrt(spread.clip(0)), np.sqrt(area.sum()) / 4] / self.size
        self.vertices = np.unique(corners.reshape(-1, 3), axis=0)

    def like(self, other: "_PartShape") -> bool:
        return len(self.points) == len(other.points) and np.abs(self.signature - other.signature).max() < 0.02

    def remoteness(self, other: "_PartShape") -> float:
        offset = self.centre - other.centre
        return float(0.3 * length(offset) + abs(offset[1]) + abs(np.log(self.size / other.size)))

    def onto(self, other: "_PartShape") -> Symmetry:
        """Copies usually list their faces in one order; failing that, match principal axes."""
        left, _, right = np.linalg.svd((other.points - other.centre).T @ (self.points - self.centre))
        turns = [np.eye(3), left @ right]
        turns += [other.axes.T * signs @ self.axes for signs in product((1, -1), repeat=3)]
        scale, tree = other.size / self.size, cKDTree(other.vertices)
        options = [Symmetry(scale * turn, other.centre - scale * turn @ self.centre) for turn in turns]
        probes = self.vertices[:: max(len(self.vertices) // 64, 1)]
        return min(options, key=lambda s: round(tree.query(s.move(probes))[0].mean() / other.size, 2))

    def own_guesses(self) -> list[Symmetry]:
        axes = _distinct_axes(np.r_[np.eye(3), self.axes])
        mirrors = np.eye(3) - 2 * axes[:, :, None] * axes[:, None]
        return [Symmetry(turn, self.centre - turn @ self.centre) for turn in np.r_[-mirrors, mirrors]]


def _distinct_axes(axes: Array) -> Array:
    return axes[~np.tril(np.abs(axes @ axes.T) > 0.998, -1).any(1)]


def _candidates(axes: Array) -> Array:
    """Turns about each axis, mirrors through it, and half turns across it."""
    turns = np.array(sorted({step / fold for fold in (5, 7, 8, 9, 10, 12) for step in range(1, fold)})) * 2 * np.pi
    angle = np.radians(np.arange(0, 180, 7.5))[:, None]
    linear = [-np.eye(3)[None]]
    for axis, across, up in zip(axes, *tangent_frame(axes), strict=True):
        normals = np.cos(angle) * across + np.sin(angle) * up
        mirrors = np.eye(3) - 2 * normals[:, :, None] * normals[:, None]
        linear += [mirrors, -mirrors, Rotation.from_rotvec(turns[:, None] * axis).as_matrix()]
    return np.concatenate(linear)


def _is_new(linear: Array, known: list[Array]) -> bool:
    return bool((np.einsum("kab,ab->k", np.array(known), linear) < 1 + 2 * np.cos(np.radians(24))).all())


def _polish(guess: Symmetry, samples: Samples, tree: cKDTree, moving: Samples) -> Symmetry:
    """ICP of `moving` onto `samples`. The guess stands if it fits about as well, so exact symmetries stay exact."""

    def misses(symmetry: Symmetry) -> tuple[Array, Array, Array, Array]:
        moved = symmetry.move(moving.points[:700])
        _, nearest = tree.query(np.c_[moved, _NORMAL_SCALE * symmetry.turn(moving.normals[:700])], eps=0.3)
        offset, normals = samples.points[nearest] - moved, samples.normals[nearest]
        return moved, normals, dot(offset, normals), np.maximum(np.abs(dot(offset, normals)), length(offset) - 0.02)

    def measured(symmetry: Symmetry, distance: Array) -> Symmetry:
        return Symmetry(symmetry.linear, symmetry.shift, float(np.median(distance)), float((distance < 0.04).mean()))

    moved, normals, height, distance = misses(guess)
    best = current = measured(guess, distance)
    for _ in range(5 if best.error > 1e-4 else 0):
        jacobian = np.c_[np.cross(moved, normals), normals]
        weighted = jacobian.T / (1 + (distance / (1.5 * current.error + 1e-3)) ** 2) / len(moved)
        step = np.linalg.solve(weighted @ jacobian + 3e-4 * np.eye(6), weighted @ height)
        turn = Rotation.from_rotvec(step[:3]).as_matrix()
        current = Symmetry(turn @ current.linear, turn @ current.shift + step[3:])
        moved, normals, height, distance = misses(current)
        current = measured(current, distance)
        if current.error < 0.9 * best.error:
            best = current
    return best
