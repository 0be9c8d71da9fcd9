"""The operations of our small networks. The same code runs on NumPy in a job, and on torch in training."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from safetensors.numpy import load_file
from scipy.linalg import lu_factor, lu_solve
from scipy.sparse import csr_matrix

from texbender.arrays import Array, sum_by

Values = Any  # a NumPy array or a torch tensor, with a batch axis B in front

LEAST_EXPONENT = -25  # smaller exponentials would slow the arithmetic

_NORM_EPSILON = 1e-5  # as torch's


class Operations:
    """What NumPy and torch spell differently. This class is NumPy's; training has a subclass."""

    xp: Any = np

    def __init__(self, weights: Mapping[str, Values]) -> None:
        self.weights = weights

    @classmethod
    def load(cls, path: Path) -> "Operations":
        """Those with the weights in the file at `path`."""
        return cls({name: values.astype(np.float32) for name, values in load_file(path).items()})

    def layer(self, name: str, values: Values, width: int, starts_near_zero: bool = False) -> Values:
        """The `width` outputs of the linear layer `name` for `values`. `starts_near_zero` is for training."""
        flat = values.reshape(-1, values.shape[-1]) @ self.weights[f"{name}.weight"].T + self.weights[f"{name}.bias"]
        return flat.reshape(*values.shape[:-1], width)

    def relu(self, values: Values) -> Values:
        """The `values`, with negative ones at zero."""
        return np.maximum(values, 0)

    def sigmoid(self, values: Values) -> Values:
        """The logistic function of `values`."""
        return 0.5 + 0.5 * np.tanh(values / 2)

    def normed(self, values: Values) -> Values:
        """The `values` with a mean of zero and a variance of one along their last axis."""
        centred = values - values.mean(-1, keepdims=True)
        return centred / np.sqrt((centred**2).mean(-1, keepdims=True) + _NORM_EPSILON)

    def rows(self, values: Values, index: Values) -> Values:
        """[B, P, K, C]: from `values` [B, N, C], by `index` [B, P, K]."""
        return np.stack([np.take(own, chosen, 0) for own, chosen in zip(values, index, strict=True)])

    def gathered(self, values: Values, index: Values) -> Values:
        """[B, N, C]: the sum of the `values` [B, N, K, C] whose `index` [B, N, K] names each row."""
        sums = [sum_by(to.ravel(), own.reshape(to.size, -1), len(to)) for own, to in zip(values, index, strict=True)]
        return np.stack(sums).astype(values.dtype)

    def constant(self, values: Values) -> Values:
        """The `values`, with no gradient."""
        return values

    def given(self, values: Array) -> Values:
        """NumPy's `values`, as this back end's."""
        return values

    def solver(self, *system: Values) -> Callable[[Values], Values]:
        """A function that solves for right-hand sides [B, N, 3], with no gradient by the `system`: see `factorised`."""
        factors = [factorised(*own) for own in zip(*system, strict=True)]
        return lambda right: np.stack([lu_solve(*pair, trans=1) for pair in zip(factors, right, strict=True)])

    def joined(self, *parts: Values) -> Values:
        """The `parts`, concatenated along their last axis."""
        return self.xp.concatenate(parts, axis=-1)

    def nearness(self, keys: Values) -> Values:
        """[B, N, N]: a Gaussian of the distance between `keys` [B, N, C]."""
        square = (keys * keys).sum(-1)[..., None]
        one = self.xp.ones_like(square)
        return self.clamped_exp(self.joined(2 * keys, -square, one) @ self.joined(keys, one, -square).mT)

    def clamped_exp(self, exponent: Values) -> Values:
        """The exponential of `exponent`, in place, and never so small that arithmetic on it slows down."""
        return np.exp(exponent.clip(LEAST_EXPONENT, 0, out=exponent), out=exponent)


def factorised(alone: Array, basis: Array, smooth: Array, near: Array, pull: Array, link: Array) -> tuple[Array, Array]:
    """The LU factors of (1 + C L)ᵀ, for one picture.

    C = diag(`alone`) + `basis` `basis`ᵀ + `smooth` `near` `smooth`ᵀ, and L is the Laplacian of each `link`'s `pull`.
    """
    covariance = basis @ basis.T + smooth * near * smooth.T
    covariance.flat[:: len(near) + 1] += alone[:, 0]
    return lu_factor(_system_matrix(covariance, pull, link), overwrite_a=True, check_finite=False)


def _system_matrix(covariance: Array, pull: Array, link: Array) -> Array:
    """1 + L C."""
    count = len(link)
    links = csr_matrix((pull.ravel(), link.ravel(), np.arange(count + 1) * link.shape[1]), (count, count))
    degree = pull.sum(1) + np.bincount(link.ravel(), pull.ravel(), count).astype(pull.dtype)
    result = degree[:, None] * covariance - links @ covariance - links.T @ covariance
    result.flat[:: count + 1] += 1
    return result
