"""Cut the seen surface into small regions of one colour and one slope, and find each pixel's nearest ones."""

from dataclasses import dataclass

import numpy as np

from texbender.appearance.gbuffer import GBuffer
from texbender.arrays import Array, compiled, dot, length, sum_by, unit
from texbender.parallel import slices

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
_FAR_APART = 1e4  # squared regions' widths; no two keys are
_LEAST_WEIGHT = 1e-4  # of a region near a pixel
_BLOCK = 16  # regions that are ruled out at once; it divides REGIONS
_CACHED_PIXELS = 512  # whose distances to all regions fit the processor's cache

# A key has three numbers for place, three for slope, one for brightness and two for hue. This sums each kind, and all.
_KEY_KINDS = np.c_[np.repeat(np.eye(4), [3, 3, 1, 2], 0), np.ones(9)].astype(np.float32)
_BRIGHTNESS_KEY = 6
_HUE_AXES = np.array([[1, -1, 0], [1, 1, -2]]) / np.sqrt([[2], [6]])  # at right angles to grey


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
    def find(cls, gbuffer: GBuffer, pixels: Pixels) -> "Regions":
        """The regions of `pixels`, which are at least `REGIONS` of those of `gbuffer`."""
        pixel_size = np.median(gbuffer.camera.project(pixels.points)[:, 2]) / gbuffer.camera.K[0, 0]
        width = pixel_size * np.sqrt(len(pixels.colour) / REGIONS)
        view_axes = gbuffer.camera.rotation * np.array([[1], [1], [_DEPTH_WEIGHT]]) / width
        own = _keys(pixels, view_axes)
        random = np.random.default_rng(0)
        pool = own[random.permutation(len(own))[:_SEED_POOL]]
        keys = pool[_spread_seeds(pool, random.random(REGIONS))]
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
        """The regions nearest to any `pixels` of the same picture, at any resolution."""
        region, weight, features = _nearest(_keys(pixels, self.view_axes), self.keys)
        return Neighbourhood(pixels.colour.astype(np.float32), region, weight, features)


def tone_of(colour: Array) -> Array:
    """The tone of a linear `colour`: about its square root, a scale on which equal differences look about equal."""
    return np.sqrt(colour + DARK)


def _keys(pixels: Pixels, view_axes: Array) -> Array:
    tone = tone_of(pixels.colour)
    grey = tone.mean(1, keepdims=True)
    hue = (tone - grey) @ _HUE_AXES.T
    parts = pixels.points @ view_axes.T, _NORMAL_WEIGHT * pixels.normals, _BRIGHTNESS_WEIGHT * grey, _HUE_WEIGHT * hue
    return np.concatenate(parts, 1, dtype=np.float32)


def _spread_seeds(keys: Array, chance: Array) -> Array:
    """k-means++ on `keys` [P, C]: each seed is drawn by its squared distance from the earlier ones."""
    seeds = np.zeros(len(chance), np.int64)
    nearest = np.full(len(keys), _FAR_APART, np.float32)
    # One product then gives the squared distances from a seed.
    centred = keys - keys.mean(0)
    square = dot(centred, centred)
    left = np.column_stack([-2 * centred, square, np.ones_like(square)])
    right = np.vstack([centred.T, np.ones_like(square), square])
    for number, share in enumerate(chance):
        total = nearest.cumsum()
        seeds[number] = min(total.searchsorted(np.float32(share) * total[-1]), len(total) - 1)
        np.minimum(nearest, np.abs(left[seeds[number]] @ right), out=nearest)
    return seeds


def _nearest(keys: Array, centres: Array) -> tuple[Array, Array, Array]:
    """For `keys` [P, 9] among `centres` [N, 9]: a `Neighbourhood`'s regions, weights and features."""
    region = np.zeros((len(keys), NEAREST_REGIONS + 1), np.int32)
    least = np.full(region.shape, np.inf, np.float32)
    scaled = np.r_[-2 * centres.T, [dot(centres, centres)]]
    extended = np.c_[keys, np.ones(len(keys), np.float32)]
    for part in slices(len(keys), _CACHED_PIXELS):
        _keep_least(extended[part] @ scaled, least[part], region[part])
    offset = keys[:, None] - centres.take(region, 0)
    by_kind = (offset * offset).reshape(-1, keys.shape[1]) @ _KEY_KINDS
    place, slope, _, hue, distance = np.sqrt(by_kind.T).reshape(-1, *region.shape)
    last = distance[:, -1:] ** 2
    weight = np.maximum(last - distance[:, :-1] ** 2, 0) / (last + 1e-6) + _LEAST_WEIGHT
    brighter = offset[..., _BRIGHTNESS_KEY]
    features = place / 2, slope, hue, brighter, np.abs(brighter), distance - distance[:, :1]
    return region[:, :-1], weight, np.stack([feature[:, :-1] for feature in features], 2)


@compiled
def _keep_least(values: Array, least: Array, index: Array) -> None:
    """Fill `least` [P, K], which starts infinite, with the lowest of each row of `values`, and `index` with which."""
    last = least.shape[1] - 1
    for i in range(len(values)):
        # The pixel before has much the same regions, so few others are as near as the farthest of those.
        bound = values[i, index[i - 1, 0]] if i else np.float32(np.inf)
        for place in range(1, last + 1 if i else 0):
            bound = max(bound, values[i, index[i - 1, place]])
        for block in range(REGIONS // _BLOCK):
            within = 0
            for n in range(_BLOCK):  # this loop alone uses vector instructions
                within += values[i, np.uint32(block * _BLOCK + n)] <= bound
            for n in range(block * _BLOCK, (block + 1) * _BLOCK if within else 0):
                value = values[i, np.uint32(n)]
                if value <= bound and value < least[i, last]:
                    place = last
                    while place and value < least[i, place - 1]:
                        least[i, place] = least[i, place - 1]
                        index[i, place] = index[i, place - 1]
                        place -= 1
                    least[i, place] = value
                    index[i, place] = n
