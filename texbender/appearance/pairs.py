"""The mix of lamps that best evens out pairs of regions which have one hue, and so probably one base colour.

The de-lighting network was trained on exactly this fit: a change here needs a new training run.
"""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize

from texbender.arrays import Array

# Geman-McClure losses, as variances of a log ratio: the wide one finds the basin, and the narrow one its floor.
_WIDTHS = 0.06**2 + np.array([[0], [0.08**2], [0.3**2]])
_CONTRAST_PRICE = 0.02  # on the variance of log shading: without evidence, the light stays flat
_LEAST_FILL = 0.04  # of the mean shading


@dataclass(frozen=True)
class Pairs:
    """M pairs among N regions."""

    a: Array  # [M]
    b: Array  # [M]
    weight: Array  # [M], summing to one
    log_level: Array  # [N]: of the mean of the channels

    def strengths(self, responses: Array, start: Array, steps: int) -> Array:
        """The best non-negative mix [L] of `responses` [N, L], within so many `steps` of the `start`."""
        responses = np.asfortranarray(responses)
        means = responses.mean(0)

        def objective(mix: Array) -> tuple[float, Array]:
            cost, slope = self._cost_and_slope(responses @ mix + 1e-6)
            excess = means @ mix - means @ start  # the pairs fix only ratios
            return cost + excess**2, slope @ responses + 2 * excess * means

        bounds = [(_LEAST_FILL * float(means @ start), None)] + [(0, None)] * (len(start) - 1)
        return minimize(objective, start, jac=True, method="L-BFGS-B", bounds=bounds, options={"maxfun": steps}).x

    def _cost_and_slope(self, shading: Array) -> tuple[float, Array]:
        count = len(shading)
        log_shading = np.log(shading)
        log_base = self.log_level - log_shading
        difference = log_base[self.a] - log_base[self.b]
        inverse = 1 / (difference**2 + _WIDTHS)
        cost = self.weight @ (difference**2 * inverse.mean(0))
        pull = 2 * self.weight * difference * (_WIDTHS * inverse**2).mean(0)
        centred = log_shading - log_shading.mean()
        slope = (
            2 * _CONTRAST_PRICE * centred / count - np.bincount(self.a, pull, count) + np.bincount(self.b, pull, count)
        )
        return float(cost + _CONTRAST_PRICE * (centred @ centred) / count), slope / shading
