"""Colours from a picture of some other object: its palette, at about the heights where it has them."""

import numpy as np

from texbender.arrays import Array, to_linear
from texbender.completion.nodes import Nodes
from texbender.completion.palette import palette_of

_SOLID = 0.9  # of the mask
_PIXELS = 20_000  # that are looked at
_COLOURS = 5
_BRIGHTNESS_DISCOUNT = 0.6  # so that the lit and the shaded side of a material are one colour
_WELL_LIT = 0.7  # the quantile of a colour's pixels that stands for it
_BANDS = 12  # of height
_RARE_COLOUR_FAVOUR = 0.3  # a power on its number of pixels
_SMALL_PATCH = 0.1  # of the surface
_SHARPNESS = 6  # the power on the colours' chances; 1 would mix them


def borrow_colours(nodes: Nodes, rgb: Array, mask: Array, up: Array) -> Array:
    """The linear colours [N, 3] of the `nodes`, from an sRGB picture `rgb` within its `mask`, by height along `up`.

    They are flat over each small patch, so that borders follow the mesh.
    """
    row, column = np.nonzero(mask >= min(_SOLID, mask.max()))
    row, column = (values[:: len(values) // _PIXELS + 1] for values in (row, column))
    tone = np.sqrt(to_linear(rgb[row, column]))
    _, label = palette_of(tone - _BRIGHTNESS_DISCOUNT * tone.mean(1, keepdims=True), np.ones(len(tone)), _COLOURS)
    used, label = np.unique(label, return_inverse=True)
    palette = np.array([np.quantile(tone[label == k], _WELL_LIT, 0) for k in range(len(used))]) ** 2
    band = np.linspace(0, 1, _BANDS)
    nearness = np.exp(-(((band[:, None] - (row.max() - row) / max(np.ptp(row), 1)) * _BANDS) ** 2))
    votes = nearness @ np.eye(len(used))[label] / np.bincount(label) ** _RARE_COLOUR_FAVOUR + 1e-12
    height = nodes.points @ up
    height = (height - height.min()) / max(np.ptp(height), 1e-9)
    patch_area = np.bincount(nodes.patch, nodes.area)
    patch_height = np.bincount(nodes.patch, nodes.area * height) / np.maximum(patch_area, 1e-30)
    height = np.where(patch_area[nodes.patch] < _SMALL_PATCH, patch_height[nodes.patch], height)
    chance = np.stack([np.interp(height, band, column) for column in (votes / votes.sum(1, keepdims=True)).T], 1)
    chance **= _SHARPNESS
    return chance @ palette / chance.sum(1, keepdims=True)
