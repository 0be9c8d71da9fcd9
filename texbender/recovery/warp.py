"""Bend a picture smoothly so that its outline meets the mesh's."""

import cv2
import numpy as np
from scipy.spatial import cKDTree

from texbender.arrays import Array, dot
from texbender.recovery.pose.target import crossings, normals_at

_GRID = 128
_WIDTHS = (0.12, 0.08, 0.055, 0.04, 0.03, 0.03)  # of each round's smoothing, as shares of the picture's size


def outline_warp(silhouette: Array, matte: Array, in_frame: Array) -> Array:
    """[H, W, 2]: for each pixel of the silhouette's picture, where to read the matte's."""
    height, width = matte.shape
    size = max(height, width)
    source = np.dstack(np.meshgrid(np.arange(width), np.arange(height))).astype(np.float32)
    clear = cv2.erode(in_frame.astype(np.uint8), np.ones((7, 7), np.uint8)) > 0
    ours, our_normals = _outline(silhouette, clear)
    for share in _WIDTHS:
        theirs, their_normals = _outline(cv2.remap(matte, source, None, cv2.INTER_LINEAR), clear)
        if min(len(ours), len(theirs)) < 8:
            break
        our_keys, their_keys = np.c_[ours, 0.03 * size * our_normals], np.c_[theirs, 0.03 * size * their_normals]
        mine = np.r_[np.arange(len(ours)), cKDTree(our_keys).query(their_keys)[1]]
        other = np.r_[cKDTree(their_keys).query(our_keys)[1], np.arange(len(theirs))]
        gap = theirs[other] - ours[mine]
        # A deep bite or a spur is something in the way, or something that the mesh lacks: it must not pull.
        weight = dot(our_normals[mine], their_normals[other]).clip(0) / (1 + (dot(gap, gap) / (0.04 * size) ** 2) ** 2)
        step = _spread(ours[mine], gap, weight, share, width, height)
        grid = np.dstack(np.meshgrid(np.arange(width), np.arange(height))).astype(np.float32)
        source = (
            step + cv2.remap(source - grid, grid + step, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE) + grid
        )
    return source


def _outline(matte: Array, clear: Array) -> tuple[Array, Array]:
    points = crossings(matte)
    points = points[clear[points[:, 1].astype(int), points[:, 0].astype(int)]]
    return points, normals_at(matte, points)


def _spread(at: Array, gap: Array, weight: Array, share: float, width: int, height: int) -> Array:
    """A smooth field [H, W, 2] through the gaps, fading away from the outline."""
    column, row = ((at + 0.5) / [width, height] * _GRID).astype(int).clip(0, _GRID - 1).T
    splat = np.zeros((_GRID, _GRID, 3), np.float32)
    np.add.at(splat, (row, column), np.c_[gap * weight[:, None], weight])
    sigma = share * _GRID * max(width, height)
    splat = cv2.GaussianBlur(splat, (0, 0), sigmaX=sigma / width, sigmaY=sigma / height)
    field = splat[..., :2] / (splat[..., 2:] + 0.1 * np.median(splat[row, column, 2]) + 1e-12)
    return cv2.resize(field.astype(np.float32), (width, height), interpolation=cv2.INTER_CUBIC)
