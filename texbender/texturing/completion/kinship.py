"""Which seen places an unseen one is likely to match in colour, by their shape and position.

A scorer with one hidden layer weighs each pair. Its weights were trained on exactly these features.
"""

from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
from safetensors.numpy import load_file
from scipy.special import softmax

from texbender.arrays import Array, dot, length, sphere_directions, sum_by, tangent_frame
from texbender.parallel import in_threads
from texbender.recovery.light.network import Operations, Values
from texbender.recovery.surface import RAY_OFFSET, Surface
from texbender.texturing.completion.nodes import Nodes

WEIGHTS_FILE = Path(__file__).with_name("kinship.safetensors")
SAME_TONE = 0.08

_WITNESSES = 256
_HIDDEN = 24
_OPENNESS_RAYS = 10
_SOFT_BEND = np.radians(50)
_CHUNK = 32  # places; their pairs' features then stay in the processor's cache

# The scales of the features, which are part of the trained model.
_HEIGHT = 5  # columns of `Traits.measures`
_REACH = 6
_NEAR_MEASURES = np.array([0.5, 0.7, 0.5, 0.03, 0.03, 0.04, 0.05, 0.3, 0.4, 0.25, 0.3], np.float32)
_SAME_SIZE = 0.004  # a log ratio of areas
_FLIPS = np.array([[1, 1, 1], [-1, 1, 1], [1, 1, -1], [-1, 1, -1], [1, -1, 1]], np.float32)  # the usual symmetries
_TURN_DISTANCE = 0.015  # squared mesh radii, for a squared unit between normals
_NEAR_PLACE = 0.4, 0.12  # nearness is the first over (the second + a distance)
_NEAR_RING = 0.15, 0.05  # likewise, for height and distance from the axis


@dataclass(frozen=True)
class Traits:
    """Of N places on the surface."""

    place: Array  # [N, 6]: position and normal
    measures: Array  # [N, 11]: see `of`
    groups: Array  # [N, 4]: its patch, its region without sharp edges, its region without hollows, and its part

    @classmethod
    def of(cls, surface: Surface, face: Array, points: Array, normals: Array) -> "Traits":
        """At `points` [N, 3] on `face` [N]."""
        middles = surface.corners.mean(1)
        a, b = surface.hinges.face.T
        convex = (dot(surface.normals[a], middles[b] - middles[a]) < 0) | (surface.hinges.bend < 0.1)
        soft = surface.hinges.regions(len(middles), surface.hinges.bend < _SOFT_BEND)
        bulge = surface.hinges.regions(len(middles), convex)

        def size_and_height(region: Array) -> tuple[Array, Array]:
            area = np.bincount(region, surface.area) + 1e-9
            return np.log(area)[region[face]], (np.bincount(region, surface.area * middles[:, 1]) / area)[region[face]]

        patch_size, patch_height = size_and_height(surface.patch)
        part_size, part_height = size_and_height(surface.part)
        reach = length(points[:, ::2])
        inside = surface.caster.cast(points - 3 * RAY_OFFSET * normals, -normals)
        measures = [
            np.log(surface.area[face] + 1e-9),
            patch_size,
            part_size,
            patch_height,
            part_height,
            points[:, 1],
            reach,
            normals[:, 1],
            dot(normals[:, ::2], points[:, ::2]) / (reach + 0.05),
            _openness(surface, points, normals),
            np.log(np.where(inside.face >= 0, inside.distance, 0) + 0.01),
        ]
        groups = np.stack([region[face] for region in (surface.patch, soft, bulge, surface.part)], 1)
        return cls(np.c_[points, normals].astype(np.float32), np.stack(measures, 1, dtype=np.float32), groups)

    def __getitem__(self, index: Array | slice) -> "Traits":
        return Traits(self.place[index], self.measures[index], self.groups[index])

    @property
    def features(self) -> Array:
        """[N, C], of about unit size."""
        usual = np.array([-5, -3, 0, 0, 0, 0, 0.5, 0, 0, 0.7, -2], np.float32)
        return (self.measures - usual) / np.array([3, 3, 3, *[0.5] * 7, 2], np.float32)

    @property
    def openness(self) -> Array:
        """[N]: the share of directions from which each place is seen."""
        return self.measures[:, 9]


@dataclass(frozen=True)
class Witnesses:
    """M seen places, drawn so that small patches are heard too."""

    index: Array  # [M]
    traits: Traits
    log_weight: Array  # [M]
    features: Array  # [M, C]
    habits: Array  # [C]: how far this object's colours follow its patches, parts and heights

    @classmethod
    def of(cls, index: Array, weight: Array, traits: Traits, tone: Array) -> "Witnesses":
        """From what `drawn` returns, and those places' traits and tones [M, 3]."""
        alike = np.exp(-np.minimum((length(tone[:, None] - tone) / SAME_TONE) ** 2, 30))
        others = weight * (1 - np.eye(len(index)))
        level = np.abs(traits.place[:, None, 1] - traits.place[:, 1]) < 0.04
        circles = [*(group[:, None] == group for group in traits.groups.T), level, level | True]
        purity = np.stack([((alike * others * c).sum(1) + 1e-3) / ((others * c).sum(1) + 1.5e-3) for c in circles], 1)
        offset = tone - weight @ tone
        colour = np.c_[np.log(purity[:, -1]) / 2, 4 * offset.mean(1), 3 * length(offset), 3 * np.ptp(tone, axis=1)]
        features = np.c_[traits.features, 3 * purity - 2, colour, np.log(weight * len(weight))]
        habits = np.r_[3 * weight @ purity - 2, [np.log(len(np.unique(group))) / 2 - 1 for group in traits.groups.T]]
        return cls(index, traits, *(values.astype(np.float32) for values in (np.log(weight), features, habits)))


def drawn(patch: Array, weight: Array, count: int, random: np.random.Generator) -> tuple[Array, Array]:
    """`count` of the places whose `patch` and `weight` [N] are given, and the share that each stands for."""
    order = np.argsort(patch, kind="stable")
    favour = 1 / np.sqrt(sum_by(patch, weight[:, None], patch.max() + 1)[patch, 0] + 1e-12)
    total = np.cumsum((weight * favour)[order])
    chosen = order[
        np.searchsorted(total, (np.arange(count) + random.random()) / count * total[-1]).clip(0, len(order) - 1)
    ]
    return chosen, 1 / favour[chosen] / (1 / favour[chosen]).sum()


def scores(ops: Operations, asking: Traits, witnesses: Witnesses) -> Values:
    """[Q, M]: the log odds that each place takes after each witness."""
    given = ops.xp.asarray
    pairs = _pair_features(asking, witnesses.traits)
    own = ops.joined(given(asking.features), given(np.tile(witnesses.habits, (len(pairs), 1))))
    own = ops.layer("own.out", ops.relu(ops.layer("own.in", own, 2 * _HIDDEN)), _HIDDEN)
    other = ops.layer("witness.out", ops.relu(ops.layer("witness.in", given(witnesses.features), 2 * _HIDDEN)), _HIDDEN)
    hidden = ops.relu(ops.layer("pair", given(pairs), _HIDDEN) + own[:, None] + other)
    return 4 * ops.layer("score", hidden, 1, quiet=True)[..., 0] + given(witnesses.log_weight)


def after_kin(
    surface: Surface, nodes: Nodes, asked: Array, seen: Array, weight: Array, tone: Array, values: Array
) -> Array:
    """For the nodes numbered `asked`: the mean of `values` [N, C] over their likely kin among those numbered `seen`.

    `weight` is each seen node's area and sureness, and `tone` [N, 3] the square root of linear colour.
    """
    chosen, share = drawn(nodes.patch[seen], weight, _WITNESSES, np.random.default_rng(0))
    both = np.r_[seen[chosen], asked]
    traits = Traits.of(surface, nodes.face[both], nodes.anchors[both], surface.normals[nodes.face[both]])
    witnesses = Witnesses.of(seen[chosen], share, traits[:_WITNESSES], tone[seen[chosen]])

    def of_chunk(start: int) -> Array:
        return softmax(scores(_shipped(), traits[start : start + _CHUNK], witnesses), 1) @ values[witnesses.index]

    return np.concatenate(list(in_threads(of_chunk, range(_WITNESSES, len(both), _CHUNK))))


@cache
def _shipped() -> Operations:
    return Operations({name: values.astype(np.float32) for name, values in load_file(WEIGHTS_FILE).items()})


def _openness(surface: Surface, points: Array, normals: Array) -> Array:
    across, up = tangent_frame(normals)
    origins = points + RAY_OFFSET * normals
    around = sphere_directions(2 * _OPENNESS_RAYS)[:_OPENNESS_RAYS]
    return 1 - np.mean([surface.caster.blocked(origins, x * across + y * normals + z * up) for x, y, z in around], 0)


def _pair_features(asking: Traits, other: Traits) -> Array:
    """[Q, M, C]. Most say how near two places are in some respect: from 2, for equal, down to 0."""
    same_group = asking.groups.T[:, :, None] == other.groups.T[:, None]
    change = asking.measures.T[:, :, None] - other.measures.T[:, None]
    apart = np.abs(change)
    near = _NEAR_MEASURES[:, None, None]
    distance = _squared_distances(asking.place[:, :3] * _FLIPS[:, None], other.place[:, :3])
    turn = _squared_distances(asking.place[:, 3:] * _FLIPS[:, None], other.place[:, 3:])
    features = [
        same_group,
        2 * near / (near + apart),
        1 / (1 + (change[:3] / _SAME_SIZE) ** 2),  # faces, patches or parts of the very same area are usually copies
        _NEAR_PLACE[0] / (_NEAR_PLACE[1] + np.sqrt(distance + _TURN_DISTANCE * turn)),
        [np.sqrt(distance[0]), 1 - turn[0] / 2, change[_HEIGHT], apart[_HEIGHT]],
        [_NEAR_RING[0] / (_NEAR_RING[1] + apart[_HEIGHT] + apart[_REACH])],
    ]
    return np.moveaxis(np.concatenate(features, dtype=np.float32), 0, 2)


def _squared_distances(a: Array, b: Array) -> Array:
    """[F, Q, M], between `a` [F, Q, 3] and `b` [M, 3]."""
    return np.maximum(dot(a, a)[..., None] + dot(b, b) - 2 * a @ b.T, 0)
