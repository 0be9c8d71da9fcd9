"""The few colours that a surface is mostly made of."""

import numpy as np

from texbender.arrays import Array, length, sum_by

_PALETTE_SIZE = 12
_NEAR_TONE = 0.03  # a colour this near a centre needs none of its own
_FAR_QUANTILE = 0.8  # of the distances within the worst cluster: where a new centre starts, clear of stray colours
_ROUNDS = 3  # of k-means, after each new centre


def palette_of(tone: Array, weight: Array, size: int = _PALETTE_SIZE) -> tuple[Array, Array]:
    """The centres [K, 3] and labels [N] of at most `size` clusters of `tone` [N, 3], by k-means with `weight` [N]."""
    centres = np.average(tone, 0, weight)[None]
    label = np.zeros(len(tone), np.int64)
    for _ in range(size - 1):
        distance = length(tone - centres[label])
        worst = np.bincount(label, weight * (distance - _NEAR_TONE).clip(0) ** 2).argmax()
        own = np.flatnonzero((label == worst) & (distance > _NEAR_TONE) & (weight > 0))
        if not len(own):
            break
        centres = np.r_[centres, tone[own[np.argsort(distance[own])[int(_FAR_QUANTILE * len(own))]]][None]]
        for _ in range(_ROUNDS):
            label = nearest_centre(tone, centres)
            total = np.bincount(label, weight, len(centres))[:, None]
            sums = sum_by(label, tone * weight[:, None], len(centres))
            centres = np.where(total > 0, sums / (total + 1e-30), centres)
    return centres, label


def nearest_centre(tone: Array, centres: Array) -> Array:
    """[N]: which of the `centres` [K, 3] is nearest to each `tone` [N, 3]."""
    return ((centres**2).sum(1) - 2 * tone @ centres.T).argmin(1)
