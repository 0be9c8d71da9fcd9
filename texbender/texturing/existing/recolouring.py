"""The colour transfer from a mesh's old texture to what the pictures show in its place. Colours are sRGB."""

from dataclasses import dataclass

import numpy as np

from texbender.arrays import Array, label_rows, mixed, sum_by

_ROUNDS = 4  # of reweighting
_OUTLIER = 0.08  # a pair that the transfer misses by this much counts half
_NOISE = 0.03  # in a contrast, which keeps a plain object's from vanishing
_GAIN_RANGE = (0.6, 2.5)
_LEAST_MISFIT = 0.02**2  # sRGB, squared
_RIDGE = 4.0  # times the misfit: the variance that colours need along a direction, to have half the say on it
_BINS = 12  # along each channel, in which pairs are pooled
_KERNEL_WIDTH = 0.15
_KERNEL_RIDGE = 10.0  # times the misfit: the share of the pairs that a colour needs, to be moved half way
_TABLE_SIZE = 17  # along each channel


@dataclass(frozen=True)
class ColourTransfer:
    """An affine map, and a kernel regression on what that leaves, as one look-up table."""

    table: Array  # [17³, 3]

    @classmethod
    def fit(cls, old: Array, new: Array, weight: Array) -> "ColourTransfer":
        """The transfer that takes the `old` colours [N, 3] near the `new` ones, by `weight` [N], but for outliers.

        Where details lie in other places, least squares would wash all colours out towards their mean. So the worse
        the fit, the nearer the transfer stays to matching just the mean and the contrast.
        """
        grid = np.indices((_TABLE_SIZE,) * 3).reshape(3, -1).T / (_TABLE_SIZE - 1)
        robust = weight / weight.sum()
        misfit = _LEAST_MISFIT
        for _ in range(_ROUNDS):
            matrix, offset = _affine(old, new, robust, _RIDGE * misfit)
            rest = _kernel_fit(old, new - old @ matrix - offset, robust, grid, _KERNEL_RIDGE * misfit)
            transfer = cls(grid @ matrix + offset + rest)
            squares = ((transfer(old) - new) ** 2).sum(1)
            robust = weight / (1 + squares / _OUTLIER**2)
            robust /= robust.sum()
            misfit = max(robust @ squares / 3, _LEAST_MISFIT)
        return transfer

    def __call__(self, colours: Array) -> Array:
        """[P, 3]: what `colours` [P, 3] become, by trilinear interpolation."""
        at = colours.clip(0, 1).astype(np.float32) * np.float32(_TABLE_SIZE - 1 - 1e-4)
        low = at.astype(np.int32)
        red, green, blue = (np.stack([1 - share, share], 1) for share in (at - low).astype(np.float32).T)
        weights = (red[:, :, None, None] * green[:, None, :, None] * blue[:, None, None]).reshape(-1, 8)
        strides = np.array([_TABLE_SIZE**2, _TABLE_SIZE, 1], np.int32)
        corners = np.indices((2, 2, 2), np.int32).reshape(3, -1).T @ strides
        return mixed(self.table, (low @ strides)[:, None] + corners, weights).clip(0, 1)


def _affine(old: Array, new: Array, weight: Array, ridge: float) -> tuple[Array, Array]:
    """The matrix [3, 3] and offset [3]. Directions in which the colours hardly vary just get the overall contrast."""
    old_mean, new_mean = weight @ old, weight @ new
    a, b = old - old_mean, new - new_mean
    spread = (a.T * weight) @ a
    gain = np.sqrt((weight @ (b**2).sum(1) + _NOISE**2) / (np.trace(spread) + _NOISE**2)).clip(*_GAIN_RANGE)
    matrix = np.linalg.solve(spread + ridge * np.eye(3), (a.T * weight) @ b + ridge * gain * np.eye(3))
    return matrix, new_mean - old_mean @ matrix


def _kernel_fit(old: Array, residual: Array, weight: Array, wanted: Array, ridge: float) -> Array:
    """[M, 3]: the `residual` [N, 3] of the `old` colours at the `wanted` ones [M, 3]. Far from them all, it is zero."""
    _, group = label_rows((old * _BINS).astype(int))
    sums = sum_by(group, weight[:, None] * np.c_[old, residual, np.ones(len(old))], group.max() + 1)
    mass = sums[:, 6] + 1e-12
    centres = sums[:, :3] / mass[:, None]

    def kernel(colours: Array) -> Array:
        squared = (colours**2).sum(1)[:, None] - 2 * colours @ centres.T + (centres**2).sum(1)
        return np.exp(-squared / (2 * _KERNEL_WIDTH**2))

    system = kernel(centres) + np.diag(ridge / mass)
    return kernel(wanted) @ np.linalg.solve(system, sums[:, 3:6] / mass[:, None])
