"""Colours from a picture of some other object: its palette, at about the heights where it has them."""

import numpy as np

from texbender.arrays import Array, to_linear
from texbender.texturing.completion.nodes import Nodes
from texbender.texturing.completion.palette import palette_of

_BANDS = 12


def borrow_colours(nodes: Nodes, rgb: Array, matte: Array) -> Array:
    """Linear colours [N, 3], flat over each small patch so that borders follow the mesh."""
    row, column = np.nonzero(matte >= min(0.9, matte.max()))
    row, column = (values[:: len(values) // 20_000 + 1] for values in (row, column))
    tone = np.sqrt(to_linear(rgb[row, column]))
    # Brightness counts for less, so that the lit and the shaded side of a material are one colour.
    _, label = palette_of(tone - 0.6 * tone.mean(1, keepdims=True), np.ones(len(tone)), 5)
    used, label = np.unique(label, return_inverse=True)
    palette = np.array([np.quantile(tone[label == k], 0.7, 0) for k in range(len(used))]) ** 2
    band = np.linspace(0, 1, _BANDS)
    nearness = np.exp(-(((band[:, None] - (row.max() - row) / max(np.ptp(row), 1)) * _BANDS) ** 2))
    votes = nearness @ np.eye(len(used))[label] / np.bincount(label) ** 0.3 + 1e-12
    height = (nodes.points[:, 1] - nodes.points[:, 1].min()) / max(np.ptp(nodes.points[:, 1]), 1e-9)
    patch_area = np.bincount(nodes.patch, nodes.area)
    patch_height = np.bincount(nodes.patch, nodes.area * height) / np.maximum(patch_area, 1e-30)
    height = np.where(patch_area[nodes.patch] < 0.1, patch_height[nodes.patch], height)
    chance = np.stack([np.interp(height, band, column) for column in (votes / votes.sum(1, keepdims=True)).T], 1) ** 6
    return chance @ palette / chance.sum(1, keepdims=True)
