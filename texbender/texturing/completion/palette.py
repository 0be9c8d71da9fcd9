"""The few colours that a surface is mostly made of."""

import numpy as np

from texbender.arrays import Array, length, sum_by

_PALETTE_SIZE = 12
_NEAR_TONE = 0.03  # a colour this near a centre needs none of its own


def palette_of(tone: Array, weight: Array, size: int = _PALETTE_SIZE) -> tuple[Array, Array]:
    """Weighted k-means, seeded by the farthest colour and stopping when all are near: centres and labels."""
    centres = np.average(tone, 0, weight)[None]
    label = np.zeros(len(tone), np.int64)
    for _ in range(size - 1):
        distance = length(tone - centres[label])
        worst = np.bincount(label, weight * (distance - _NEAR_TONE).clip(0) ** 2).argmax()
        own = np.flatnonzero((label == worst) & (distance > _NEAR_TONE) & (weight > 0))
        if not len(own):
            break
        centres = np.r_[centres, tone[own[np.argsort(distance[own])[int(0.8 * len(own))]]][None]]
        for _ in range(3):
            label = ((centres**2).sum(1) - 2 * tone @ centres.T).argmin(1)
            total = np.bincount(label, weight, len(centres))[:, None]
            centres = np.where(
                total > 0, sum_by(label, tone * weight[:, None], len(centres)) / (total + 1e-30), centres
            )
    return centres, label
