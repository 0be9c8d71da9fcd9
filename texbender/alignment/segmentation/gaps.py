"""A segmenter often fills an open thing's gaps, such as the rings of scissors, where the backdrop shows through."""

from dataclasses import replace

import cv2
import numpy as np

from texbender.alignment.segmentation.regions import Region
from texbender.arrays import Array, length
from texbender.capture.window import Window

_RING = 0.02, 0.08  # of a region's size: how far outside it the backdrop is read
_REACH = 0.15  # of its size, over which the backdrop's colour is carried inside
_SMALL_SPAN = 48  # pixels across it, at which that is done
_MOST_NOISE = 0.04  # in sRGB: the backdrop's typical distance from that smooth colour
_OWN_QUANTILE = 0.75  # of the region's distances from it, which is taken for the thing's own contrast
_LEAST_CONTRAST = 0.2  # in sRGB
_GAP_CONTRAST = 0.5  # of the thing's own; a gap lies in its shade, so it is darker than the open backdrop
_GAP_SHARE = 0.1, 0.7  # of the region: from too little to matter, to so much that the thing has the backdrop's colour


def opened_up(regions: list[Region], rgb: Array) -> list[Region]:
    """Return a second reading of those `regions` of `rgb` [H, W, 3] through which a plain backdrop seems to show.

    What has the backdrop's colour may as well be paint, so only the mesh can choose between the two.
    """
    return [opened for region in regions if region.area and (opened := _without_gaps(region, rgb))]


def _without_gaps(region: Region, rgb: Array) -> Region | None:
    window = Window.around(region.bounds, _SMALL_SPAN, _RING[1], within=rgb.shape)
    small = window.crop(rgb)
    outside = (window.crop(region.soft_mask) < 0.5).view(np.uint8)
    distance = cv2.distanceTransform(outside, cv2.DIST_L2, 3) / _SMALL_SPAN
    ring = (distance > _RING[0]) & (distance < _RING[1])
    if not ring.any():
        return None
    sums = cv2.GaussianBlur(np.dstack([small * ring[..., None], ring]), (0, 0), _REACH * _SMALL_SPAN)
    backdrop = sums[..., :3] / (sums[..., 3:] + 1e-9)
    if np.median(length(small - backdrop)[ring]) > _MOST_NOISE:
        return None
    row, column = np.nonzero(region.mask)
    x, y = np.round(window.to_window(np.c_[column, row])).astype(int).clip(0, np.array(ring.shape[::-1]) - 1).T
    contrast = length(rgb[row, column] - backdrop[y, x])
    own = np.quantile(contrast, _OWN_QUANTILE)
    if own < _LEAST_CONTRAST:
        return None
    is_clear = ~region.mask
    is_clear[row, column] = contrast < _GAP_CONTRAST * own
    # What reaches the region's edge may be a pale tip or rim, so only gaps that the thing surrounds count.
    _, pieces = cv2.connectedComponents(np.pad(is_clear, 1, constant_values=True).view(np.uint8), connectivity=4)
    gaps = is_clear & (pieces[1:-1, 1:-1] != pieces[0, 0]) & region.mask
    if not _GAP_SHARE[0] < np.count_nonzero(gaps) / region.area < _GAP_SHARE[1]:
        return None
    return replace(Region(region.mask & ~gaps, region.quality).cleaned(), filled=region)
