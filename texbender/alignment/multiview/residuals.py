"""The linear form of a term of bundle adjustment, and the robust weights that all terms use."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from texbender.alignment.multiview.cameras import UNKNOWNS
from texbender.arrays import Array

_MAD_TO_SIGMA = 1.48
_CAUCHY_WIDTH = 2.0  # standard deviations at which a residual counts half


@dataclass(frozen=True)
class Residuals:
    """P residuals, each of which depends on C cameras."""

    values: Array  # [P]
    weights: Array  # [P]: one over the variance, less for an outlier
    cameras: Array  # [P, C]
    jacobian: Array  # [P, C, UNKNOWNS]

    def normal_equations(self, count: int) -> tuple[Array, Array]:
        """JᵀWJ and JᵀWr, over the unknowns of `count` cameras."""
        root = np.sqrt(self.weights)
        columns = self.cameras[..., None] * UNKNOWNS + np.arange(UNKNOWNS)
        starts = np.arange(len(root) + 1) * self.cameras.shape[1] * UNKNOWNS
        entries = self.jacobian * root[:, None, None]
        jacobian = sparse.csr_array((entries.ravel(), columns.ravel(), starts), (len(root), count * UNKNOWNS))
        return (jacobian.T @ jacobian).toarray(), jacobian.T @ (root * self.values)


def spread_of(values: Array, least: float) -> float:
    """The standard deviation of those of `values` [P] that are no outliers, but at `least` this."""
    return max(_MAD_TO_SIGMA * float(np.median(np.abs(values))), least) if len(values) else least


def cauchy_weights(values: Array, sigma: Array | float) -> Array:
    """[P]: the weights that fit Cauchy's loss to `values` [P] of standard deviation `sigma`."""
    return 1 / (sigma**2 + (values / _CAUCHY_WIDTH) ** 2)
