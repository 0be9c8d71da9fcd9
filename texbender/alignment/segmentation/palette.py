"""An object's colours, in a form that changes little with the light and the side from which it is seen."""

from dataclasses import dataclass

import cv2
import numpy as np

from texbender.arrays import Array

_BINS = 12  # for each of two chromaticities
_DARK = 0.08  # keeps the noise in dark pixels from reading as colour
_PUREST = 0.9  # no channel has a larger share, once `_DARK` is added to all
_PIXELS = 4000  # about as many are sampled


@dataclass(frozen=True)
class Palette:
    """A histogram of chromaticities."""

    shares: Array  # [BINS, BINS], summing to one

    @classmethod
    def of(cls, rgb: Array, mask: Array) -> "Palette":
        """The palette of the pixels of `rgb` [H, W, 3] where the boolean `mask` is set."""
        step = int(np.sqrt(np.count_nonzero(mask) / _PIXELS)) + 1
        colours = rgb[::step, ::step][mask[::step, ::step]] + _DARK
        chroma = colours[:, :2] / colours.sum(1, keepdims=True)
        counts = np.histogram2d(chroma[:, 0], chroma[:, 1], _BINS, [[0, _PUREST]] * 2)[0]
        counts = cv2.GaussianBlur(counts, (3, 3), 0.5)
        return cls(counts / max(counts.sum(), 1e-9))

    def overlap_with(self, other: "Palette") -> float:
        """How much it has in common with `other`: from 0, for no colour, to 1."""
        return float(np.minimum(self.shares, other.shares).sum())
