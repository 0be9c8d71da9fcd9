"""White-patch colour constancy (Land 1977) for printed things, whose palest colour is probably white paper.

The network leaves most of a strong cast in, since few of its training meshes are packaging.
"""

import cv2
import numpy as np

from texbender.appearance.regions import DARK
from texbender.arrays import Array, smoothstep, to_linear

_PRINT_SIDE = 200  # pixels across the picture at which print is looked for
_PRINT_STEP = 0.07  # in sRGB, of one channel against the others
_PRINT_SHARE = 0.05, 0.09  # of the object's pixels
_PALEST = 0.9  # the quantile, by the darkest channel, that is taken for the paper
_DARKEST_PAPER = 0.22  # linear, in the picture
# Ratios of the brightest channel to the darkest, over which a tint passes from the camera's to the ink's.
# Cream and buff are common papers, but hardly any label has pale blue as its lightest colour.
_WARM_CAST = 1.15, 1.3
_COOL_CAST = 2.6, 3.0
_BLUISH = 0.95  # blue over green, from which a cast is cool
_MENDED = 0.9  # of the cast, as a power
_WHITE = 0.8  # linear; paper is brightened no further


def packaging_chance(picture: Array, patch: Array, usable: Array) -> float:
    """Tell how surely, from 0 to 1, a picture shows coloured print: fine changes of hue within a patch.

    Args:
        picture: [H, W, 3] sRGB.
        patch: [H, W]: the smooth patch that each pixel shows.
        usable: [H, W] booleans.

    Returns:
        That certainty.
    """
    step = max(usable.shape) // _PRINT_SIDE + 1
    picture, patch, usable = (values[::step, ::step].astype(np.float32) for values in (picture, patch, usable))

    def varies(values: Array) -> Array:
        return cv2.morphologyEx(values, cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8))

    hue_steps = varies(picture - picture.mean(2, keepdims=True)).max(2) > _PRINT_STEP
    within = (varies(np.where(usable > 0, patch, -1).astype(np.float32)) == 0) & (usable > 0)
    return float(smoothstep((hue_steps & within).sum() / max(usable.sum(), 1), *_PRINT_SHARE))


def white_balance(picture: Array, colour: Array) -> Array:
    """The gain [3] that makes a printed thing's paper white, from its sRGB `picture` and base `colour` [P, 3]."""
    darkest = colour.min(1)
    palest = darkest >= np.quantile(darkest, _PALEST)
    shown = to_linear(np.median(picture[palest], 0))
    paper = np.median(colour[palest], 0) + DARK
    if shown.min() < _DARKEST_PAPER:
        return np.ones(3)
    red, green, blue = shown
    is_cool = red <= green and blue > _BLUISH * green
    belief = 1 - smoothstep(shown.max() / shown.min(), *(_COOL_CAST if is_cool else _WARM_CAST))
    return (min(paper.max(), max(paper.mean(), _WHITE)) / paper) ** (_MENDED * belief)
