"""Refine a mask's edge at the picture's own resolution."""

import cv2
import numpy as np

from texbender.alignment.outlines import distance_inside
from texbender.arrays import Array, dot, smoothstep
from texbender.capture.window import Window

_BAND = 2.5  # pixels of the window by which a segmenter's edge may be off
_COLOUR_REACH = 4.0  # pixels of the window over which the object's and the background's colours are averaged
_DISTINCT = (0.06, 0.2)  # sRGB distance between those colours: from no use to telling them apart
_MIXTURE = (0.25, 0.6)  # how far a pixel lies off the line between them, in their distance: from a mixture to neither
_MASK_BLUR = 0.8  # pixels of the window; softens the edge where colours cannot place it
_BAND_FADE = 1.5  # times the band, by which the mask has taken over
_ENOUGH_COLOUR = (0.02, 0.1)  # the share of the neighbourhood on one side: from too little for a mean to enough


def feathered(mask: Array, window: Window, pixels: Array, rgb: Array) -> Array:
    """The mask [H, W] for `rgb`, from a boolean `mask` [h, w] of its `pixels` [h, w, 3] through `window`.

    Near the edge, each pixel is read as a mixture of the colours just inside and just outside. Where those are alike,
    the mask stands.
    """
    depth = distance_inside(mask)
    distance = distance_inside(~mask)
    soft_mask = window.pasted(cv2.GaussianBlur(mask.astype(np.float32), (0, 0), _MASK_BLUR), rgb.shape)
    closeness = (1 - smoothstep(depth + distance, _BAND, _BAND_FADE * _BAND)).astype(np.float32)
    band = window.pasted(closeness, rgb.shape)
    row, column = np.nonzero(band > 0)
    x, y = np.round(window.to_window(np.c_[column, row])).astype(int).clip(0, np.array(mask.shape[::-1]) - 1).T

    def colour_of(side: Array) -> tuple[Array, Array]:
        sums = cv2.GaussianBlur(np.dstack([pixels * side[..., None], side]).astype(np.float32), (0, 0), _COLOUR_REACH)
        return sums[y, x, :3] / (sums[y, x, 3:] + 1e-6), smoothstep(sums[y, x, 3], *_ENOUGH_COLOUR)

    inside, has_inside = colour_of(depth > _BAND)
    outside, has_outside = colour_of(distance > _BAND)
    contrast = inside - outside
    squared = dot(contrast, contrast) + 1e-9
    offset = rgb[row, column] - outside
    share = dot(offset, contrast) / squared
    stray = np.sqrt((dot(offset, offset) / squared - share**2).clip(0))
    sure = band[row, column] * has_inside * has_outside
    sure *= smoothstep(np.sqrt(squared), *_DISTINCT) * (1 - smoothstep(stray, *_MIXTURE))
    soft_mask[row, column] += sure * (smoothstep(share, 0, 1) - soft_mask[row, column])
    return soft_mask
