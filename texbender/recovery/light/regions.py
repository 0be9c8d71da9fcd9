"""Cut the seen surface into small regions of one colour and one slope, and find each pixel's nearest ones."""

from dataclasses import dataclass

import numpy as np

from texbender.arrays import Array, compiled, length, sum_by, unit
from texbender.recovery.light.survey import Survey

REGIONS = 320
NEAREST_REGIONS = 5  # that a pixel draws on
DARK = 0.005  # linear; added before a logarithm, since black pixels are mostly noise

# Each of these says how many regions' widths a difference of one counts as.
_NORMAL_WEIGHT = 3.5
_BRIGHTNESS_WEIGHT = 10.0
_HUE_WEIGHT = 22.0
_DEPTH_WEIGHT = 0.4
_ROUNDS = 2  # of k-means
_SEED_POOL = 2000  # pixels that its seeds are drawn from


@dataclass(frozen=True)
class Pixels:
    """Points of the seen surface, with the picture's colour there."""

    colour: Array  # [P, 3] linear
    points: Array  # [P, 3]
    normals: Array  # [P, 3]

    def __getitem__(self, index: Array | slice) -> "Pixels":
        return Pixels(self.colour[index], self.points[index], self.normals[index])


@dataclass(frozen=True)
class Neighbourhood:
    """The K regions nearest to each of P pixels."""

    colour: Array  # [P, 3] linear, the pixel's own
    region: Array  # [P, K]
    weight: Array  # [P, K], falling to zero as a region leaves the list, so that results have no steps
    features: Array  # [P, K, C]


@dataclass(frozen=True)
class Regions:
    """N regions. Their pixels need not touch: small facets that are alike share a region."""

    view_axes: Array  # [3, 3]: from the unit frame to regions' widths across, down and in depth
    keys: Array  # [N, 9]: the centres, in the space where they were clustered
    means: Pixels  # [N]
    label: Array  # [P]
    middle: Array  # [N]: each region's most typical pixel
    area: Array  # [N], summing to one

    @classmethod
    def find(cls, survey: Survey, pixels: Pixels) -> "Regions":
        """From at least `REGIONS` of the `survey`'s pixels."""
        pixel_size = np.median(survey.camera.project(pixels.points)[:, 2]) / survey.camera.K[0, 0]
        width = pixel_size * np.sqrt(len(pixels.colour) / REGIONS)
        view_axes = survey.camera.rotation * np.array([[1], [1], [_DEPTH_WEIGHT]]) / width
        own = _keys(pixels, view_axes)
        random = np.random.default_rng(0)
        pool = own[random.permutation(len(own))[:_SEED_POOL]]
        keys = pool[_spread_seeds(np.ascontiguousarray(pool.T), random.random(REGIONS))]
        extended = np.c_[own, np.ones(len(own), np.float32)]  # so that one product gives the nearest centre
        for _ in range(_ROUNDS):
            label = (extended @ np.c_[keys, -(keys**2).sum(1) / 2].T).argmax(1)
            count = np.bincount(label, minlength=REGIONS)[:, None]
            keys = np.where(count > 0, sum_by(label, own, REGIONS) / np.maximum(count, 1), keys).astype(np.float32)
        middle = np.zeros(REGIONS, np.int64)
        farthest_first = np.argsort(-length(own - keys[label]))
        middle[label[farthest_first]] = farthest_first
        values = np.c_[pixels.colour, pixels.points, pixels.normals]
        means = np.where(count > 0, sum_by(label, values, REGIONS) / np.maximum(count, 1), values[middle])
        typical = Pixels(means[:, :3], means[:, 3:6], unit(means[:, 6:]))
        return cls(view_axes, keys, typical, label, middle, count[:, 0] / len(label))

    def mean(self, values: Array) -> Array:
        """[N, C]: each region's mean of its pixels' `values` [P, C]."""
        return sum_by(self.label, values, REGIONS) / np.maximum(self.area * len(self.label), 1)[:, None]

    def around(self, pixels: Pixels) -> Neighbourhood:
        """For any `pixels` of the same picture, at any resolution."""
        region, weight, features = _nearest(_keys(pixels, self.view_axes), np.ascontiguousarray(self.keys.T))
        return Neighbourhood(pixels.colour.astype(np.float32), region, weight, features)


def tone_of(colour: Array) -> Array:
    """Linear colours on a scale where equal differences look about equal."""
    return np.sqrt(colour + DARK)


def _keys(pixels: Pixels, view_axes: Array) -> Array:
    tone = tone_of(pixels.colour)
    grey = tone.mean(1, keepdims=True)
    hue = (tone - grey) @ (np.array([[1, -1, 0], [1, 1, -2]]) / np.sqrt([[2], [6]])).T
    parts = pixels.points @ view_axes.T, _NORMAL_WEIGHT * pixels.normals, _BRIGHTNESS_WEIGHT * grey, _HUE_WEIGHT * hue
    return np.concatenate(parts, 1, dtype=np.float32)


@compiled
def _spread_seeds(keys: Array, chance: Array) -> Array:
    """k-means++ on `keys` [C, P]: each seed is drawn by its squared distance from the earlier ones."""
    count = keys.shape[1]
    seeds = np.zeros(len(chance), np.int64)
    nearest = np.full(count, 1e4, np.float32)
    distance = np.empty(count, np.float32)
    for n in range(len(chance)):
        seed = min(np.searchsorted(np.cumsum(nearest), chance[n] * nearest.sum()), count - 1)
        seeds[n] = seed
        distance[:] = 0
        for row in keys:
            value = row[seed]
            for i in range(count):
                distance[i] += (row[i] - value) * (row[i] - value)
        nearest = np.minimum(nearest, distance)
    return seeds


@compiled
def _nearest(keys: Array, centres: Array) -> tuple[Array, Array, Array]:
    """For `keys` [P, 9] among `centres` [9, N]: a `Neighbourhood`'s regions, weights and features."""
    kept = NEAREST_REGIONS
    region = np.zeros((len(keys), kept), np.int32)
    weight = np.zeros((len(keys), kept), np.float32)
    features = np.zeros((len(keys), kept, 6), np.float32)
    distance = np.empty(centres.shape[1], np.float32)
    best = np.zeros(kept + 1, np.int32)
    least = np.empty(kept + 1, np.float32)
    for i in range(len(keys)):
        distance[:] = 0
        for c in range(len(centres)):
            value = keys[i, c]
            for n in range(len(distance)):
                distance[n] += (centres[c, n] - value) * (centres[c, n] - value)
        least[:] = np.inf
        for n in range(len(distance)):
            if distance[n] < least[kept]:
                place = kept
                while place and distance[n] < least[place - 1]:
                    least[place], best[place] = least[place - 1], best[place - 1]
                    place -= 1
                least[place], best[place] = distance[n], n
        for k in range(kept):
            n = best[k]
            apart = turned = hue = 0.0
            for c in range(3):
                apart += (keys[i, c] - centres[c, n]) ** 2
                turned += (keys[i, 3 + c] - centres[3 + c, n]) ** 2
            for c in range(7, 9):
                hue += (keys[i, c] - centres[c, n]) ** 2
            brighter = keys[i, 6] - centres[6, n]
            region[i, k] = n
            weight[i, k] = (least[kept] - least[k]) / (least[kept] + 1e-6) + 1e-4
            features[i, k, 0] = np.sqrt(apart) / 2
            features[i, k, 1] = np.sqrt(turned)
            features[i, k, 2] = np.sqrt(hue)
            features[i, k, 3] = brighter
            features[i, k, 4] = abs(brighter)
            features[i, k, 5] = np.sqrt(least[k]) - np.sqrt(least[0])
    return region, weight, features
