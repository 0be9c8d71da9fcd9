"""Measure blur by the width of edges, and compare it between pictures where they show the same surface."""

import cv2
import numpy as np

from texbender.arrays import Array
from texbender.renderers.camera import Camera

_DIRECTIONS = (0, 1), (1, 0), (1, 1), (1, -1)  # rows and columns; a shaken camera blurs along one line only
_REACH = 6  # pixels; wider edges cannot be told apart
_CELLS = 16  # across the picture, in each of which one width is measured
_NOISE = 2.0  # levels of 255, which a step must pass to count
_ROUNDS = 6  # of the two-way fit
_SHARP = 0.3  # the quantile of blur that counts as none
_FAINT = 1.0  # squared levels of 255


def edge_energies(picture: Array, is_usable: Array) -> Array:
    """Measure a picture's edges, cell by cell.

    A step that is w pixels wide has differences whose squares add up to 1/w over one pixel, and to about k over k > w.

    Args:
        picture: [H, W, 3] sRGB bytes.
        is_usable: Booleans over the same field, at any size.

    Returns:
        [16, 16, D, 2]: in each of D directions, the energy over one pixel, and that over several, divided by how many.
    """
    grey = cv2.cvtColor(picture, cv2.COLOR_RGB2GRAY)
    height, width = grey.shape
    usable = cv2.resize(is_usable.view(np.uint8), (width, height), interpolation=cv2.INTER_NEAREST)
    usable = cv2.erode(usable, np.ones((_REACH + 1,) * 2, np.uint8))
    padded = cv2.copyMakeBorder(grey, *[_REACH] * 4, cv2.BORDER_REPLICATE)
    squares = np.maximum(np.arange(256, dtype=np.float32) - _NOISE, 0) ** 2
    energies = np.zeros((_CELLS, _CELLS, len(_DIRECTIONS), 2), np.float32)
    for number, (down, across) in enumerate(_DIRECTIONS):
        for scale, reach in enumerate((1, _REACH)):
            ends = (-(reach // 2), reach - reach // 2)
            a, b = (padded[_REACH + end * down :, _REACH + end * across :][:height, :width] for end in ends)
            steps = cv2.LUT(cv2.absdiff(a, b) * usable, squares)
            energies[..., number, scale] = cv2.resize(steps, (_CELLS, _CELLS), interpolation=cv2.INTER_AREA) / reach
    return energies


def energies_at(energies: Array, camera: Camera, points: Array) -> Array:
    """[P, D, 2]: the `energies` of the cells in which `camera` shows `points` [P, 3]."""
    where = camera.project(points)[:, :2] / [camera.width, camera.height]
    column, row = (where * _CELLS).clip(0, _CELLS - 1).astype(int).T
    return energies[row, column]


def relative_blur(energies: Array, weights: Array) -> Array:
    """Compare the width of pictures' edges.

    Soft paint has wide edges in any picture. So each log width is split into a term for the place, and one for the
    picture, by alternating least squares.

    Args:
        energies: [V, P, D, 2]: of each picture, at the same points of the surface.
        weights: [V, P]: how well it shows them.

    Returns:
        [V]: each picture's width over that of the sharp ones, and at least one.
    """
    fine, coarse = np.moveaxis(energies + _FAINT, 3, 0)
    widths = np.log(coarse / fine)
    weights = weights[..., None] * np.sqrt(coarse - _FAINT).clip(0)
    own = np.zeros((len(widths), 1, widths.shape[2]))
    for _ in range(_ROUNDS):
        place = (weights * (widths - own)).sum(0) / (weights.sum(0) + 1e-9)
        own = ((weights * (widths - place)).sum(1) / (weights.sum(1) + 1e-9))[:, None]
    own = own[:, 0] - np.quantile(own[:, 0], _SHARP, 0, method="lower")
    return np.exp(((own.max(1) + own.mean(1)) / 2).clip(0))
