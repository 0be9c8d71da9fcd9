"""Smooth displacements of the unit ball, by which a symmetry can follow a bent or lumpy mesh.

A bend is a polynomial. Its terms are scaled as in the series of a Gaussian kernel, so that a ridge on them is a
Gaussian-process prior.
"""

from itertools import product

import numpy as np
from scipy.special import factorial

from texbender.arrays import Array

DEGREE = 4
EXPONENTS = np.array([powers for powers in product(range(DEGREE + 1), repeat=3) if sum(powers) <= DEGREE], np.int32)

_LENGTH_SCALE = 0.6  # mesh radii
_TERM_SIZES = _LENGTH_SCALE ** -EXPONENTS.sum(1) / np.sqrt(factorial(EXPONENTS).prod(1))
_RIDGE = 2e-4


def terms_at(points: Array) -> Array:
    """[..., K]: the monomials of `points` [..., 3]. A bend [K, 3] displaces them by the product of the two."""
    powers = np.cumprod(np.stack([np.ones_like(points), *[points] * DEGREE], -1), -1)
    return powers[..., 0, EXPONENTS[:, 0]] * powers[..., 1, EXPONENTS[:, 1]] * powers[..., 2, EXPONENTS[:, 2]]


def fitted_bend(terms: Array, normals: Array, heights: Array, weights: Array) -> Array:
    """[K, 3]: the least bend that moves points with these `terms` [P, K] by `heights` [P] along `normals` [P, 3].

    Each counts by its `weights` [P], from 0 to 1.
    """
    jacobian = ((terms * _TERM_SIZES)[:, :, None] * normals[:, None]).reshape(len(terms), -1)
    weighted = jacobian.T * weights / len(terms)
    scaled = np.linalg.solve(weighted @ jacobian + _RIDGE * np.eye(len(weighted)), weighted @ heights)
    return scaled.reshape(-1, 3) * _TERM_SIZES[:, None]
