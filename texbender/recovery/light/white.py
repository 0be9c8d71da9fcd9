"""Mend a camera's white balance by the paper of a printed label."""

import numpy as np

from texbender.arrays import Array, smoothstep

_LEAST_LETTERING = 0.004  # of the object's pixels
_PALEST = 0.97  # the quantile, by the darkest channel, that is taken for the paper
_DARKEST_PAPER = 0.2  # linear
# Ratios of the brightest channel to the darkest, over which a tint passes from the camera's to the ink's.
# Cream and buff are common papers, but hardly any label has pale blue as its lightest colour.
_WARM_CAST = 1.2, 1.4
_COOL_CAST = 2.0, 2.6


def white_balance(colour: Array, lettering: Array) -> Array:
    """The gain [3] for linear base colours [P, 3]. It is one unless `lettering` [P] shows a printed object."""
    if not len(colour) or lettering.mean() < _LEAST_LETTERING:
        return np.ones(3)
    darkest = colour.min(1)
    paper = np.median(colour[darkest >= np.quantile(darkest, _PALEST)], 0)
    if paper.min() < _DARKEST_PAPER:
        return np.ones(3)
    red, green, blue = paper
    is_cool = red <= green and blue > 0.9 * green
    belief = 1 - smoothstep(paper.max() / paper.min(), *(_COOL_CAST if is_cool else _WARM_CAST))
    return (min(paper.max(), max(paper.mean(), 0.8)) / paper) ** belief
