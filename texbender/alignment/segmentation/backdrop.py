"""Key out a plain backdrop, as behind renders, artwork and shop photographs. This needs no segmenter."""

import cv2
import numpy as np

from texbender.alignment.segmentation.regions import border_of, without_specks
from texbender.arrays import Array, length

_MOST_NOISE = 1.5  # CIELAB distance within which a plain backdrop's border lies
_BORDER_SHARE = 0.55  # of the border; the object may cross the rest
_LEAST_TOLERANCE = 0.8  # CIELAB
_MOST_TOLERANCE = 6.0  # CIELAB; more would take in pale parts of the object
_NOISE_TOLERANCE = 3  # times the border's noise
_FAINT_OUTLINE = 0.0875  # of the strongest contrast nearby: fainter pixels beside the backdrop are JPEG's ringing
_SPECK = 0.002  # of the object's area
_FEWEST_PIXELS = 16  # that differ, for there to be an object


def has_plain_border(picture: Array) -> bool:
    """Whether `picture` [H, W, 3], in bytes, may have a plain backdrop. It is quick, however large the picture."""
    return _usual_colour(border_of(picture, 0) / np.float32(255))[1] <= _MOST_NOISE


def off_plain_backdrop(rgb: Array) -> Array | None:
    """The mask [H, W] of all that differs from the backdrop of `rgb` [H, W, 3], or None if that is not plain.

    Shadows count as differing.
    """
    backdrop, noise = _usual_colour(border_of(rgb, 0))
    if noise > _MOST_NOISE:
        return None
    difference = length(cv2.cvtColor(rgb, cv2.COLOR_RGB2Lab) - backdrop)
    strongest = cv2.dilate(difference, np.ones((5, 5), np.uint8))
    tolerance = min(_LEAST_TOLERANCE + _NOISE_TOLERANCE * noise, _MOST_TOLERANCE)
    ringing = np.minimum(_FAINT_OUTLINE * cv2.dilate(difference, np.ones((11, 11), np.uint8)), _MOST_TOLERANCE)
    mask = difference > np.maximum(tolerance, ringing)
    if np.count_nonzero(mask) < _FEWEST_PIXELS:
        return None
    least_area = _SPECK * np.count_nonzero(mask)
    mask = without_specks(mask, least_area)
    # Next to the backdrop, a pixel counts as far as it has come towards the object's colour.
    inner = cv2.erode(mask.view(np.uint8), np.ones((3, 3), np.uint8)) > 0
    return np.where(inner, 1, mask * difference / (strongest + 1e-6)).astype(np.float32)


def _usual_colour(border: Array) -> tuple[Array, float]:
    """Of the sRGB pixels `border` [P, 3], in CIELAB; and the distance from it within which most of them lie."""
    lab = cv2.cvtColor(border[None], cv2.COLOR_RGB2Lab)[0]
    usual = np.median(lab, 0)
    return usual, float(np.quantile(length(lab - usual), _BORDER_SHARE))
