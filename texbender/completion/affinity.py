"""Which seen places an unseen one is likely to match in colour, by their shape and position.

It is attention over seen places: a scorer with one hidden layer weighs each pair.
Its weights were trained on exactly these features.
"""

from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
from scipy.special import softmax

from texbender.appearance.operations import Operations, Values
from texbender.arrays import Array, dot, length, sphere_directions, sum_by, tangent_frame
from texbender.completion.nodes import Nodes
from texbender.geometry.surface import RAY_OFFSET, Surface
from texbender.geometry.up import Y_UP, upright_rotation
from texbender.parallel import in_threads

WEIGHTS_FILE = Path(__file__).with_name("affinity.safetensors")
SAME_TONE = 0.08  # the distance between square roots of linear colours, within which they are one paint

_SEEN_SAMPLES = 256
_HIDDEN = 24
_OPENNESS_RAYS = 10
_SOFT_BEND = np.radians(50)
_NO_BEND = 0.1  # radians
_CHUNK = 32  # places; their pairs' features then stay in the processor's cache

# The scales of the features, which are part of the trained model.
_HEIGHT = 5  # columns of `PlaceFeatures.measures`
_REACH = 6
_OPENNESS = 9
_USUAL_MEASURES = np.array([-5, -3, 0, 0, 0, 0, 0.5, 0, 0, 0.7, -2], np.float32)
_MEASURE_SPREADS = np.array([3, 3, 3, *[0.5] * 7, 2], np.float32)
_NEAR_AXIS = 0.05  # mesh radii
_THINNEST = 0.01  # mesh radii
_SAME_HEIGHT = 0.04  # mesh radii
_FAINTEST = 30  # an exponent
_PRIOR_PURITY = 1e-3, 1.5e-3  # the weights of like and of all samples that a lone one is taken to have around it
_NEAR_MEASURES = np.array([0.5, 0.7, 0.5, 0.03, 0.03, 0.04, 0.05, 0.3, 0.4, 0.25, 0.3], np.float32)
_SAME_SIZE = 0.004  # a log ratio of areas
_FLIPS = np.array([[1, 1, 1], [-1, 1, 1], [1, 1, -1], [-1, 1, -1], [1, -1, 1]], np.float32)  # the usual symmetries
_TURN_DISTANCE = 0.015  # squared mesh radii, for a squared unit between normals
_NEAR_PLACE = 0.4, 0.12  # nearness is the first over (the second + a distance)
_NEAR_RING = 0.15, 0.05  # likewise, for height and distance from the axis


@dataclass(frozen=True)
class PlaceFeatures:
    """Of N places on the surface."""

    place: Array  # [N, 6]: position and normal
    measures: Array  # [N, 11]: see `of`
    groups: Array  # [N, 4]: its patch, its region without sharp edges, its region without hollows, and its part

    @classmethod
    def of(cls, surface: Surface, face: Array, points: Array, normals: Array, up: Array = Y_UP) -> "PlaceFeatures":
        """The features of `surface` at `points` [N, 3] with `normals`, each on its `face` [N], stood `up`."""
        middles = surface.corners.mean(1)
        a, b = surface.hinges.face.T
        convex = (dot(surface.normals[a], middles[b] - middles[a]) < 0) | (surface.hinges.bend < _NO_BEND)
        soft = surface.hinges.regions(len(middles), surface.hinges.bend < _SOFT_BEND)
        bulge = surface.hinges.regions(len(middles), convex)

        def size_and_height(region: Array) -> tuple[Array, Array]:
            area = np.bincount(region, surface.area) + 1e-9
            return np.log(area)[region[face]], (np.bincount(region, surface.area * (middles @ up)) / area)[region[face]]

        patch_size, patch_height = size_and_height(surface.patch)
        part_size, part_height = size_and_height(surface.part)
        inside = surface.caster.cast(points - 3 * RAY_OFFSET * normals, -normals)
        openness = _openness(surface, points, normals)
        points, normals = np.stack([points, normals]) @ upright_rotation(up).T
        reach = length(points[:, ::2])
        measures = [
            np.log(surface.area[face] + 1e-9),
            patch_size,
            part_size,
            patch_height,
            part_height,
            points[:, 1],
            reach,
            normals[:, 1],
            dot(normals[:, ::2], points[:, ::2]) / (reach + _NEAR_AXIS),
            openness,
            np.log(np.where(inside.face >= 0, inside.distance, 0) + _THINNEST),
        ]
        groups = np.stack([region[face] for region in (surface.patch, soft, bulge, surface.part)], 1)
        return cls(np.c_[points, normals].astype(np.float32), np.stack(measures, 1, dtype=np.float32), groups)

    def __getitem__(self, index: Array | slice) -> "PlaceFeatures":
        return PlaceFeatures(self.place[index], self.measures[index], self.groups[index])

    @property
    def features(self) -> Array:
        """[N, C], of about unit size."""
        return (self.measures - _USUAL_MEASURES) / _MEASURE_SPREADS

    @property
    def openness(self) -> Array:
        """[N]: the share of directions from which each place is seen."""
        return self.measures[:, _OPENNESS]


@dataclass(frozen=True)
class SeenSamples:
    """M seen places, sampled so that small patches are represented."""

    index: Array  # [M]
    places: PlaceFeatures
    log_weight: Array  # [M]
    features: Array  # [M, C]
    regularity: Array  # [C]: how far this object's colours follow its patches, parts and heights

    @classmethod
    def of(cls, index: Array, weight: Array, places: PlaceFeatures, tone: Array) -> "SeenSamples":
        """The samples with `index` and `weight` from `sample_places`, and these `places` and `tone` [M, 3]."""
        alike = np.exp(-np.minimum((length(tone[:, None] - tone) / SAME_TONE) ** 2, _FAINTEST))
        others = weight * (1 - np.eye(len(index)))
        level = np.abs(places.place[:, None, 1] - places.place[:, 1]) < _SAME_HEIGHT
        groupings = [*(group[:, None] == group for group in places.groups.T), level, level | True]
        like = np.stack([(alike * others * together).sum(1) for together in groupings], 1)
        total = np.stack([(others * together).sum(1) for together in groupings], 1)
        purity = (like + _PRIOR_PURITY[0]) / (total + _PRIOR_PURITY[1])
        offset = tone - weight @ tone
        colour = np.c_[np.log(purity[:, -1]) / 2, 4 * offset.mean(1), 3 * length(offset), 3 * np.ptp(tone, axis=1)]
        features = np.c_[places.features, 3 * purity - 2, colour, np.log(weight * len(weight))]
        regularity = np.r_[
            3 * weight @ purity - 2, [np.log(len(np.unique(group))) / 2 - 1 for group in places.groups.T]
        ]
        return cls(index, places, *(values.astype(np.float32) for values in (np.log(weight), features, regularity)))


def sample_places(patch: Array, weight: Array, count: int, random: np.random.Generator) -> tuple[Array, Array]:
    """`count` places at `random`, of those with this `patch` and `weight` [N], and the share that each stands for."""
    order = np.argsort(patch, kind="stable")
    favour = 1 / np.sqrt(sum_by(patch, weight[:, None], patch.max() + 1)[patch, 0] + 1e-12)
    total = np.cumsum((weight * favour)[order])
    chosen = order[
        np.searchsorted(total, (np.arange(count) + random.random()) / count * total[-1]).clip(0, len(order) - 1)
    ]
    return chosen, 1 / favour[chosen] / (1 / favour[chosen]).sum()


def scores(ops: Operations, asking: PlaceFeatures, samples: SeenSamples) -> Values:
    """[Q, M]: the log odds, by the weights in `ops`, that each of `asking` looks like each of `samples`."""
    given = ops.xp.asarray
    pairs = _pair_features(asking, samples.places)
    own = ops.joined(given(asking.features), given(np.tile(samples.regularity, (len(pairs), 1))))
    own = ops.layer("own.out", ops.relu(ops.layer("own.in", own, 2 * _HIDDEN)), _HIDDEN)
    other = ops.layer("witness.out", ops.relu(ops.layer("witness.in", given(samples.features), 2 * _HIDDEN)), _HIDDEN)
    hidden = ops.relu(ops.layer("pair", given(pairs), _HIDDEN) + own[:, None] + other)
    return 4 * ops.layer("score", hidden, 1, starts_near_zero=True)[..., 0] + given(samples.log_weight)


def attended_mean(
    surface: Surface, nodes: Nodes, asked: Array, seen: Array, weight: Array, tone: Array, values: Array, up: Array
) -> Array:
    """Average values over the seen nodes that unseen ones probably look like.

    Args:
        surface: The object.
        nodes: Its nodes.
        asked: [Q]: the numbers of the unseen ones.
        seen: The numbers of the seen ones.
        weight: For each of those, its area times how surely it is seen.
        tone: [N, 3]: the square root of each node's linear colour.
        values: [N, C].
        up: [3], the object's.

    Returns:
        [Q, C].
    """
    chosen, share = sample_places(nodes.patch[seen], weight, _SEEN_SAMPLES, np.random.default_rng(0))
    both = np.r_[seen[chosen], asked]
    places = PlaceFeatures.of(surface, nodes.face[both], nodes.anchors[both], surface.normals[nodes.face[both]], up)
    samples = SeenSamples.of(seen[chosen], share, places[:_SEEN_SAMPLES], tone[seen[chosen]])

    def of_chunk(start: int) -> Array:
        return softmax(scores(_shipped(), places[start : start + _CHUNK], samples), 1) @ values[samples.index]

    return np.concatenate(list(in_threads(of_chunk, range(_SEEN_SAMPLES, len(both), _CHUNK))))


@cache
def _shipped() -> Operations:
    return Operations.load(WEIGHTS_FILE)


def _openness(surface: Surface, points: Array, normals: Array) -> Array:
    across, up = tangent_frame(normals)
    origins = points + RAY_OFFSET * normals
    around = sphere_directions(2 * _OPENNESS_RAYS)[:_OPENNESS_RAYS]
    return 1 - np.mean([surface.caster.blocked(origins, x * across + y * normals + z * up) for x, y, z in around], 0)


def _pair_features(asking: PlaceFeatures, other: PlaceFeatures) -> Array:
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
