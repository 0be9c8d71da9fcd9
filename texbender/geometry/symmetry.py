"""The motions that carry a mesh, or one of its parts, onto itself or onto a copy. Distances are in mesh radii."""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product

import numpy as np
from scipy.spatial import cKDTree
from scipy.spatial.transform import Rotation

from texbender.arrays import Array, dot, length, sphere_directions, tangent_frame, unit
from texbender.geometry.bending import fitted_bend, terms_at
from texbender.geometry.surface import Samples, Surface
from texbender.geometry.up import upright_rotation
from texbender.parallel import in_threads

# The whole mesh's candidates are first ranked on a grid of distances to the surface.
_SAMPLES = 30_000
_RANKING_POINTS = 400
_GRID = 96  # cells across
_GRID_SPAN = 2.4
_FARTHEST_CELLS = 4  # a point that lands further from the surface misses no worse
_HOPELESS_CELLS = 2.2  # a mean miss
_AXIS_BONUS = 0.15  # cells; quarter turns and mirrors about the axes matter most on a round shape
_MOST_POLISHED = 40
_OFF_CENTRE = 0.005  # the centroid is this far from the box's middle before both are tried
_FOLDS = 5, 7, 8, 9, 10, 12  # with their divisors, the turns of wheels, stars and polygonal cylinders
_MIRROR_STEP = 7.5  # degrees
_SAME_AXIS = 0.998  # a cosine
_SAME_MOTION = np.radians(24)
_LEAST_COVERAGE = 0.5
_COVERAGE_WORTH = 0.05  # in error, when symmetries are ranked

# Polishing is point-to-plane ICP.
_NORMAL_SCALE = 0.05  # how far apart a point counts as for each unit of difference between normals
_QUERY_SLACK = 0.3  # a neighbour may be this much further off than the nearest
_MEASURED_POINTS = 700
_FITTED_POINTS = 250
_ICP_STEPS = 5
_ICP_DAMPING = 3e-4
_ICP_WIDTH = 1.5, 1e-3  # of the robust weight: times the median miss, plus this
_CONVERGED = 1e-3  # radians and mesh radii, of a step
_SAMPLE_SPACING = 0.02  # a point this far to the side of a sample may still lie on the surface
_NEAR_SURFACE = 0.04
_EXACT = 1e-4
_WORTH_MOVING = 0.9  # of the guess's error

# Bending is non-rigid ICP.
_STRAIGHT = 1e-3  # an error
_MOST_BENT = 8
_BENDING_POINTS = 1200
_BENDING_STEPS = 8
_BENDING_WIDTH = 3.0  # of the robust weight, times the median miss
_WORTH_BENDING = 0.35  # of the rigid error

_MOST_COMPARED_PARTS = 400
_MOST_PARTS = 24  # that are tried against themselves
_MOST_COPIES = 3  # of one part
_SPECK = 1e-4  # of the surface
_SEEN_COPY = 0.05  # the share of a part that must be seen, for it to lend to its copies
_SEEN_SELF = 0.02  # and to itself
_SAME_SHAPE = 0.02  # in proportions
_SIDEWAYS_WEIGHT = 0.3  # against height and size: a copy at the same height is likelier to look the same
_COPY_PROBES = 64


@dataclass(frozen=True)
class Symmetry:
    """The motion p → `linear` p + `shift`, and then any `bend` at p."""

    linear: Array  # [3, 3]
    shift: Array  # [3]
    error: float = 0.0  # the distance by which a typical point misses the surface
    coverage: float = 1.0  # the share of points that land near it
    bend: Array | None = None  # [K, 3]; see `geometry.bending`

    @property
    def mirrors(self) -> bool:
        """Whether it swaps left and right hands."""
        return bool(np.linalg.det(self.linear) < 0)

    def move(self, points: Array) -> Array:
        """Where `points` [..., 3] land."""
        moved = points @ self.linear.T + self.shift
        return moved if self.bend is None else moved + terms_at(points) @ self.bend

    def then(self, other: "Symmetry") -> "Symmetry":
        """This motion, followed by the `other`."""
        shift = other.linear @ self.shift + other.shift
        both = Symmetry(other.linear @ self.linear, shift, self.error + other.error)
        if self.bend is None and other.bend is None:
            return both
        probes = np.concatenate([radius * sphere_directions(40) for radius in (0.2, 0.4, 0.6, 0.8)])
        missing = other.move(self.move(probes)) - both.move(probes)
        return replace(both, bend=np.linalg.lstsq(terms_at(probes), missing)[0])

    def turn(self, normals: Array) -> Array:
        """The unit vectors that `normals` [..., 3] become."""
        return unit(normals @ self.linear.T)


def whole_symmetries(surface: Surface) -> list[Symmetry]:
    """The exact, rough and partial symmetries of the whole `surface`, best first."""
    samples = surface.sample(_SAMPLES)
    centroid = np.average(surface.corners.mean(1), 0, surface.area)
    axes = _distinct_axes(np.r_[np.eye(3)[[1, 0, 2]], np.linalg.eigh(np.cov(samples.points.T))[1].T])
    linear = _candidates(axes)
    centres = [centroid] if length(centroid) < _OFF_CENTRE else [centroid, np.zeros(3)]
    shift = np.concatenate([centre - linear @ centre for centre in centres])
    linear = np.tile(linear, (len(centres), 1, 1))
    miss = _cells_from(samples.points, samples.points[:_RANKING_POINTS] @ linear.mT + shift[:, None]).mean(1)
    follows_axes = np.abs(np.abs(linear).sum((1, 2)) - 3) < 1e-6
    guesses = [Symmetry(np.eye(3), np.zeros(3))]
    for index in np.argsort(miss - _AXIS_BONUS * follows_axes, kind="stable"):
        if len(guesses) > _MOST_POLISHED or miss[index] > _HOPELESS_CELLS:
            break
        if _is_new(linear[index], guesses):
            guesses.append(Symmetry(linear[index], shift[index]))
    target = _Target(samples)
    found = guesses[:1]
    for polished in in_threads(lambda guess: target.polished(guess, samples), guesses[1:]):
        if polished.coverage > _LEAST_COVERAGE and _is_new(polished.linear, found):
            found.append(polished)
    return sorted(found[1:], key=_rank)


def bent_to_fit(surface: Surface, symmetries: list[Symmetry]) -> list[Symmetry]:
    """The whole `surface`'s `symmetries`, best first, bent where that makes them fit far better."""
    if not symmetries or symmetries[0].error < _STRAIGHT:  # a mesh that has one exact symmetry is not bent
        return symmetries
    samples = surface.sample(_SAMPLES)
    target = _Target(samples)
    bent = in_threads(lambda own: target.bent(own, samples), symmetries[:_MOST_BENT])
    return sorted([*bent, *symmetries[_MOST_BENT:]], key=_rank)


def _rank(symmetry: Symmetry) -> float:
    return symmetry.error - _COVERAGE_WORTH * symmetry.coverage


def part_symmetries(surface: Surface, seen_share: Array, up: Array) -> list[tuple[int, Symmetry]]:
    """Guess motions for the parts of a mesh, onto better seen copies and onto themselves.

    Args:
        surface: The mesh.
        seen_share: Of each part.
        up: [3], the mesh's.

    Returns:
        Each guess, after the number of its part.
    """
    area = np.bincount(surface.part, surface.area)
    if len(area) == 1:
        return []
    order = np.argsort(surface.part, kind="stable")
    members = np.split(order, np.cumsum(np.bincount(surface.part))[:-1])
    largest = np.argsort(-area, kind="stable")[:_MOST_COMPARED_PARTS]
    largest = largest[area[largest] > _SPECK * area.sum()]
    shapes = {part: _PartShape(surface.corners[members[part]], surface.area[members[part]]) for part in largest}
    lenders = [part for part in shapes if seen_share[part] > _SEEN_COPY]
    guesses = []
    for rank, (part, shape) in enumerate(shapes.items()):
        copies = [other for other in lenders if other != part and shape.is_copy_of(shapes[other])]
        copies.sort(key=lambda other: shape.distance_to(shapes[other], up) - seen_share[other])
        guesses += [(part, shape.motion_onto(shapes[other])) for other in copies[:_MOST_COPIES]]
        if rank < _MOST_PARTS and seen_share[part] > _SEEN_SELF:
            guesses += [(part, symmetry) for symmetry in shape.own_guesses(up)]
    return guesses


class _Target:
    """Samples of the surface, for moved points to land on."""

    def __init__(self, samples: Samples) -> None:
        self.samples = samples
        self.tree = cKDTree(np.c_[samples.points, _NORMAL_SCALE * samples.normals], balanced_tree=False)

    def nearest(self, motion: Symmetry, moving: Samples, count: int, reach: float = np.inf) -> tuple[Array, Array]:
        """The distances and numbers of the samples on which the first `count` of `moving` land."""
        keys = np.hstack([motion.move(moving.points[:count]), _NORMAL_SCALE * motion.turn(moving.normals[:count])])
        return self.tree.query(keys, eps=_QUERY_SLACK, distance_upper_bound=reach)

    def polished(self, guess: Symmetry, moving: Samples) -> Symmetry:
        """Measured, and moved to fit. The guess stands if it fits about as well, so exact symmetries stay exact."""
        guess, landing = self._measured(guess, moving, _MEASURED_POINTS)
        if guess.error <= _EXACT:
            return guess
        current = guess
        for attempt in range(_ICP_STEPS):
            if attempt:
                current, landing = self._measured(current, moving, _FITTED_POINTS)
            step = landing.step(_ICP_WIDTH[0] * current.error + _ICP_WIDTH[1])
            turn = Rotation.from_rotvec(step[:3]).as_matrix()
            current = Symmetry(turn @ current.linear, turn @ current.shift + step[3:])
            if length(step) < _CONVERGED:
                break
        current, _ = self._measured(current, moving, _MEASURED_POINTS)
        return current if current.error < _WORTH_MOVING * guess.error else guess

    def bent(self, rigid: Symmetry, moving: Samples) -> Symmetry:
        """The `rigid` motion with the bend that lays `moving` on the surface, or as it is if that gains little."""
        points = moving.points[:_BENDING_POINTS]
        terms = terms_at(points)
        start = rigid.move(points)
        current = rigid
        for _ in range(_BENDING_STEPS):
            current, landing = self._measured(current, moving, _BENDING_POINTS)
            heights = landing.height + dot(landing.moved - start, landing.normals)
            width = _BENDING_WIDTH * current.error + _ICP_WIDTH[1]
            bend = fitted_bend(terms, landing.normals, heights, 1 / (1 + (landing.distance / width) ** 2))
            current = replace(current, bend=bend)
        current, _ = self._measured(current, moving, 2 * _BENDING_POINTS)
        return current if current.error < _WORTH_BENDING * rigid.error else rigid

    def _measured(self, motion: Symmetry, moving: Samples, count: int) -> tuple[Symmetry, "_Landing"]:
        moved = motion.move(moving.points[:count])
        _, nearest = self.nearest(motion, moving, count)
        offset = self.samples.points[nearest] - moved
        normals = self.samples.normals[nearest]
        height = dot(offset, normals)
        distance = np.maximum(np.abs(height), length(offset) - _SAMPLE_SPACING)
        error = float(np.sort(distance)[len(distance) // 2])
        measured = replace(motion, error=error, coverage=float((distance < _NEAR_SURFACE).mean()))
        return measured, _Landing(moved, normals, height, distance)


@dataclass(frozen=True)
class _Landing:
    moved: Array  # [P, 3]
    normals: Array  # [P, 3], of the surface there
    height: Array  # [P], from each point to the surface, along that normal
    distance: Array  # [P]

    def step(self, width: float) -> Array:
        """[6]: a rotation vector and a shift. Points that miss by more than `width` count less."""
        jacobian = np.hstack([np.cross(self.moved, self.normals), self.normals])
        weighted = jacobian.T / (1 + (self.distance / width) ** 2) / len(jacobian)
        return np.linalg.solve(weighted @ jacobian + _ICP_DAMPING * np.eye(len(weighted)), weighted @ self.height)


class _PartShape:
    def __init__(self, corners: Array, area: Array) -> None:
        self.points = corners.mean(1)
        self.centre = np.average(self.points, 0, area)
        offsets = corners - self.centre
        # A triangle's second moment is that of its corners and of their sum, over twelve.
        terms = np.concatenate([offsets, offsets.sum(1, keepdims=True)], 1)
        weighted = terms * (area / area.sum() / (3 * 4))[:, None, None]
        spread, axes = np.linalg.eigh(weighted.reshape(-1, 3).T @ terms.reshape(-1, 3))
        self.axes = axes.T
        self.size = float(np.sqrt(spread.sum()))
        self.signature = np.r_[np.sqrt(spread.clip(0)), np.sqrt(area.sum()) / 4] / self.size
        self.corners = corners

    @cached_property
    def tree(self) -> cKDTree:
        """Of its distinct vertices."""
        return cKDTree(np.unique(self.corners.reshape(-1, 3), axis=0))

    def is_copy_of(self, other: "_PartShape") -> bool:
        return len(self.points) == len(other.points) and np.abs(self.signature - other.signature).max() < _SAME_SHAPE

    def distance_to(self, other: "_PartShape", up: Array) -> float:
        offset = self.centre - other.centre
        return float(_SIDEWAYS_WEIGHT * length(offset) + abs(offset @ up) + abs(np.log(self.size / other.size)))

    def motion_onto(self, other: "_PartShape") -> Symmetry:
        """Copies usually list their faces in one order; failing that, match principal axes."""
        left, _, right = np.linalg.svd((other.points - other.centre).T @ (self.points - self.centre))
        turns = [np.eye(3), left @ right]
        turns += [other.axes.T * signs @ self.axes for signs in product((1, -1), repeat=3)]
        linear = other.size / self.size * np.array(turns)
        shift = other.centre - linear @ self.centre
        probes = self.tree.data[:: max(self.tree.n // _COPY_PROBES, 1)]
        miss = other.tree.query(probes @ linear.mT + shift[:, None])[0].mean(1) / other.size
        best = miss.round(2).argmin()
        return Symmetry(linear[best], shift[best])

    def own_guesses(self, up: Array) -> list[Symmetry]:
        axes = _distinct_axes(np.r_[upright_rotation(up), self.axes])
        mirrors = np.eye(3) - 2 * axes[:, :, None] * axes[:, None]
        return [Symmetry(turn, self.centre - turn @ self.centre) for turn in np.r_[-mirrors, mirrors]]


def _cells_from(points: Array, others: Array) -> Array:
    """[...]: the distance of `others` [..., 3] from `points` [P, 3], in grid cells, up to _FARTHEST_CELLS."""

    def cell(at: Array) -> Array:
        return ((at / _GRID_SPAN + 0.5) * _GRID).astype(int).clip(0, _GRID - 1) @ [_GRID**2, _GRID, 1]

    square = np.full((_GRID,) * 3, _FARTHEST_CELLS**2, np.uint8)
    square.flat[cell(points)] = 0
    for axis in range(3):  # squared distances add up axis by axis
        along = np.moveaxis(square, axis, 0)
        before = along.copy("K")
        for cells in range(1, _FARTHEST_CELLS):
            np.minimum(along[cells:], before[:-cells] + cells**2, out=along[cells:])
            np.minimum(along[:-cells], before[cells:] + cells**2, out=along[:-cells])
    return np.sqrt(square.take(cell(others)), dtype=float)


def _distinct_axes(axes: Array) -> Array:
    return axes[~np.tril(np.abs(axes @ axes.T) > _SAME_AXIS, -1).any(1)]


def _candidates(axes: Array) -> Array:
    """Turns about each axis, mirrors through it, and half turns across it."""
    turns = np.array(sorted({step / fold for fold in _FOLDS for step in range(1, fold)})) * 2 * np.pi
    angle = np.radians(np.arange(0, 180, _MIRROR_STEP))[:, None]
    linear = [-np.eye(3)[None]]
    for axis, across, up in zip(axes, *tangent_frame(axes), strict=True):
        normals = np.cos(angle) * across + np.sin(angle) * up
        mirrors = np.eye(3) - 2 * normals[:, :, None] * normals[:, None]
        linear += [mirrors, -mirrors, Rotation.from_rotvec(turns[:, None] * axis).as_matrix()]
    return np.concatenate(linear)


def _is_new(linear: Array, known: list[Symmetry]) -> bool:
    traces = np.einsum("kab,ab->k", np.array([symmetry.linear for symmetry in known]), linear)
    return bool((traces < 1 + 2 * np.cos(_SAME_MOTION)).all())
