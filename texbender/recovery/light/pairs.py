"""The evidence for a light: pairs of points that have one hue, and so probably one base colour.

A light can only be a function of the geometry. Print changes colour where geometry does not, so it makes pairs
that no light can explain, and a bounded loss ignores them.
"""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize
from scipy.spatial import cKDTree

from texbender.arrays import Array, compiled, length

_HUE_TOLERANCE = 0.025
_HUE_REACH = 6  # how far away a partner counts as, for each unit of difference in hue
_CONTRAST_PRICE = 0.02  # on the variance of log shading: without evidence, the light stays flat


@dataclass(frozen=True)
class Pairs:
    a: Array  # [n]
    b: Array  # [n]
    weight: Array  # [n], summing to one
    noise: Array  # [n]: how exactly the pair's brightness ratio is known, squared
    log_level: Array  # [P]: of the mean of the channels

    @classmethod
    def find(cls, colour: Array, points: Array, normals: Array) -> "Pairs":
        """From linear colours [P, 3] at random points of the picture."""
        random = np.random.default_rng(0)
        colour = colour.astype(np.float64) + 1e-4
        count = len(colour)
        level = colour.mean(1)
        hue = colour / (3 * level[:, None])
        keys = np.c_[hue * _HUE_REACH, points]
        partners = [cKDTree(keys[: max(count // n, 2)]).query(keys, 2)[1][:, 1] for n in (2, 24, 200)]
        # The most telling partner is near by, but faces another way.
        tree = cKDTree(np.c_[keys, 0.4 * normals])
        partners += [tree.query(np.c_[keys, 0.4 * random.permutation(normals)], eps=1)[1] for _ in range(3)]
        a = np.tile(np.arange(count), len(partners))
        b = np.concatenate(partners)
        rounding = 0.004 / np.sqrt(np.minimum(level[a], level[b]))  # of 8-bit sRGB, as a log ratio
        weight = np.exp(-0.5 * length(hue[a] - hue[b]) ** 2 / (_HUE_TOLERANCE**2 + (rounding / 2) ** 2)) * (a != b)
        weight /= 1 + (length(points[a] - points[b]) / 0.5) ** 2
        kept = weight > 0.03
        noise = (0.015**2 + rounding**2)[kept]
        return cls(a[kept], b[kept], weight[kept] / weight[kept].sum(), noise, np.log(level))

    def cost(self, shading: Array) -> float:
        """From 0, when `shading` [P] leaves every pair one base colour, to about 1."""
        return self._cost_and_slope(shading)[0]

    def strengths(self, responses: Array, start: Array, steps: int) -> Array:
        """The best non-negative mix [L] of `responses` [P, L], within so many `steps` of the `start`."""
        responses = np.asfortranarray(responses)
        means = responses.mean(0)

        def objective(mix: Array) -> tuple[float, Array]:
            cost, slope = self._cost_and_slope(responses @ mix + 1e-6)
            excess = means @ mix - means @ start  # the pairs fix only ratios
            return cost + excess**2, slope @ responses + 2 * excess * means

        bounds = [(0.04 * float(means @ start), None)] + [(0, None)] * (len(start) - 1)
        found = minimize(objective, start, jac=True, method="L-BFGS-B", bounds=bounds, options={"maxfun": steps})
        return found.x

    def _cost_and_slope(self, shading: Array) -> tuple[float, Array]:
        log_shading = np.log(shading)
        cost, slope = _loss(self.log_level - log_shading, self.a, self.b, self.weight, self.noise)
        centred = log_shading - log_shading.mean()
        slope = (2 * _CONTRAST_PRICE * centred / len(shading) - slope) / shading
        return cost + _CONTRAST_PRICE * float(centred @ centred) / len(shading), slope


@compiled
def _loss(log_albedo: Array, a: Array, b: Array, weight: Array, noise: Array) -> tuple[float, Array]:
    """Geman-McClure at three widths: the wide one finds the basin, the narrow one its floor."""
    cost, slope = 0.0, np.zeros(len(log_albedo))
    for i in range(len(a)):
        difference = log_albedo[a[i]] - log_albedo[b[i]]
        square, pull = difference * difference, 0.0
        for width in (noise[i], noise[i] + 0.08**2, noise[i] + 0.3**2):
            inverse = 1 / (square + width)
            cost += weight[i] * square * inverse / 3
            pull += weight[i] * 2 * difference * width * inverse * inverse / 3
        slope[a[i]] += pull
        slope[b[i]] -= pull
    return cost, slope
