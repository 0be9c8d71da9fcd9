"""Find lettering in a picture: rows of thin, unlike shapes of one size and ink, on an even background."""

from dataclasses import dataclass
from itertools import product

import cv2
import numpy as np
from scipy.spatial import cKDTree

from texbender.arrays import Array, dot, length, unit
from texbender.assets.topology import components

_LARGEST_SIDE = 640  # pixels
_BACKGROUND_SCALES = 1 / 70, 1 / 25, 1 / 9  # of the picture's side, for small print up to a logo
_LEAST_INK = 0.05  # sRGB, against the background
_INK_OVER_USUAL = 0.6  # of the usual difference from the background, near by
_SPECK = 9  # pixels in area
_SMALLEST_GLYPH = 6  # pixels; smaller print cannot be read, mirrored or not
_MOST_FILL = 0.8  # of its convex hull; a window, a spot or a stripe fills more
_LEAST_VARIETY = 0.025  # the spread of that share within a row
_NEIGHBOURS = 4  # of a glyph are tried as the next in its row
_SAME_SIZE = 0.45  # a log ratio
_MOST_SPACING = 1.15  # diagonals of a glyph
_STRAIGHT = -0.94  # the cosine at a glyph between its two neighbours
_LEAST_GLYPHS = 4  # in a row
_TWO_TONE = 0.62  # the share of variance around a row that ink and background explain; fur and foliage reach less


@dataclass(frozen=True)
class _Blobs:
    label: Array  # [H, W]
    number: Array  # [G], in `label`
    box: Array  # [G, 4]: left, top, width, height
    centre: Array  # [G, 2]


def find_lettering(picture: Array, usable: Array) -> Array:
    """[H, W] booleans, over and a little around the words of an sRGB `picture`, where `usable` [H, W] is true."""
    zoom = min(_LARGEST_SIDE / max(usable.shape), 1)
    small, inside = (
        cv2.resize(x.astype(np.float32), None, None, zoom, zoom, cv2.INTER_AREA) for x in (picture, usable)
    )
    found = np.zeros(inside.shape, np.uint8)
    # The darkest channel shows coloured ink on white, and the brightest shows it on black.
    for grey, scale in product((small.min(2), small.max(2)), _BACKGROUND_SCALES):
        side = 2 * round(scale * max(grey.shape)) + 1
        above = grey - cv2.blur(grey * inside, (side, side)) / (cv2.blur(inside, (side, side)) + 1e-6)
        usual = cv2.blur(np.abs(above) * inside, (side, side))
        for sign in (1, -1):
            blobs = _blobs((sign * above > np.maximum(_LEAST_INK, _INK_OVER_USUAL * usual)) & (inside > 0.5))
            for row in _rows(blobs):
                if (outline := _word_outline(blobs, row, grey)) is not None:
                    cv2.fillConvexPoly(found, outline, 1)
                    cv2.polylines(found, [outline], True, 1, int(0.5 * np.median(blobs.box[row, 2:].max(1))) + 1)
    return cv2.resize(found, usable.shape[::-1], interpolation=cv2.INTER_NEAREST) > 0


def _blobs(ink: Array) -> _Blobs:
    _, label, stats, centre = cv2.connectedComponentsWithStats(ink.astype(np.uint8), connectivity=4)
    size = stats[:, 2:4].max(1)
    number = 1 + np.flatnonzero(((size >= _SMALLEST_GLYPH) & (size < max(ink.shape) / 3) & (stats[:, 4] > _SPECK))[1:])
    return _Blobs(label, number, stats[number, :4], centre[number])


def _rows(blobs: _Blobs) -> list[Array]:
    """Chains of blobs of about one size, each in line between two others."""
    count = len(blobs.number)
    if count < _LEAST_GLYPHS:
        return []
    size = length(blobs.box[:, 2:].astype(float))
    distance, near = cKDTree(blobs.centre).query(blobs.centre, range(2, min(count, 1 + _NEIGHBOURS) + 1))
    alike = (np.abs(np.log(size[near] / size[:, None])) < _SAME_SIZE) & (distance < _MOST_SPACING * size[:, None])
    towards = unit(blobs.centre[near] - blobs.centre[:, None])
    in_line = (dot(towards[:, :, None], towards[:, None]) < _STRAIGHT) & alike[:, :, None] & alike[:, None]
    middle, end = np.nonzero(in_line.any(2))
    row = components(count, middle, near[middle, end])
    return [np.flatnonzero(row == number) for number in np.flatnonzero(np.bincount(row) >= _LEAST_GLYPHS)]


def _word_outline(blobs: _Blobs, row: Array, grey: Array) -> Array | None:
    """The row's convex hull, if it reads as a word."""
    shapes = []
    fills = []
    for number, (left, top, width, height) in zip(blobs.number[row], blobs.box[row], strict=True):
        own = blobs.label[top : top + height, left : left + width] == number
        hull = cv2.convexHull(cv2.findNonZero(own.astype(np.uint8)))
        fills.append(own.sum() / (cv2.contourArea(hull) + cv2.arcLength(hull, True) / 2 + 1))
        shapes.append(hull + np.array([left, top], np.int32))
    if np.median(fills) > _MOST_FILL or np.std(fills) < _LEAST_VARIETY:  # solid, or one shape repeated
        return None
    outline = cv2.convexHull(np.concatenate(shapes))
    left, top, width, height = cv2.boundingRect(outline)
    within = cv2.fillConvexPoly(np.zeros((height, width), np.uint8), outline - np.array([left, top], np.int32), 1) > 0
    window = slice(top, top + height), slice(left, left + width)
    ink = np.isin(blobs.label[window], blobs.number[row])[within]
    if ink.all():
        return None
    return outline if np.corrcoef(ink, grey[window][within])[0, 1] ** 2 > _TWO_TONE else None
