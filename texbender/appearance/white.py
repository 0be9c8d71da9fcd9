"""Corrections for pale things: a label's paper mends the white balance, white stays white, and no more turns so."""

import cv2
import numpy as np

from texbender.appearance.regions import DARK, tone_of
from texbender.arrays import Array, length, smoothstep, to_linear, unit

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
_BLOWN = 0.7, 0.9  # linear, in the darkest channel
_BLOWN_SHARE = 0.25, 0.5  # of a base colour's area; less is a highlight
_ALIKE_TONE = 0.1  # base colours this near are one paint, with the errors that de-lighting leaves

_PALE_TINT = 0.35, 0.5  # a log ratio between channels
_PALE_LEVEL = 0.2, 0.3  # linear, in the darkest channel
_LEAST_PALE_SHARE = 0.3  # of the picture
_BEST_LIT = 0.8  # a quantile
_SAME_TINT = 0.7  # a cosine between hues

_PALER = 0.0, 0.3  # a log ratio to the whole object
_LONE_SHARE = 0.05, 0.2  # of the picture
_LONE_DOUBT = 0.8  # of the shading is left in


def printedness(picture: Array, patch: Array, usable: Array, zoom: float = 1) -> float:
    """Tell how surely, from 0 to 1, a picture shows coloured print: fine changes of hue within a patch.

    Args:
        picture: [H, W, 3] sRGB.
        patch: [H, W]: the smooth patch that each pixel shows.
        usable: [H, W] booleans.
        zoom: By how much the picture has been enlarged.

    Returns:
        That certainty.
    """
    step = max(max(usable.shape) // _PRINT_SIDE + 1, round(zoom))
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


def back_to_white(picture: Array, colour: Array, area: Array) -> Array:
    """[N, 3]: a change in regions' log base `colour` that takes the tint off those that the `picture` shows white.

    Both are linear. A highlight blows out part of a colour; if most of its `area` [N] is blown out, it is white.
    """
    tone = tone_of(colour)
    alike = area * np.exp(-((length(tone[:, None] - tone) / _ALIKE_TONE) ** 2)) + 1e-9
    blown = alike * smoothstep(picture.min(1), *_BLOWN)
    difference = np.log(picture + DARK) - np.log(colour + DARK)
    tint = blown @ (difference - difference.min(1, keepdims=True)) / (blown.sum(1, keepdims=True) + 1e-12)
    return tint * smoothstep(blown.sum(1) / alike.sum(1), *_BLOWN_SHARE)[:, None]


def without_room_tint(picture: Array, colour: Array, log_shading: Array, area: Array, floor: Array) -> Array:
    """Take a room's tint off a pale object, where its best lit parts show that the tint is not its own.

    Args:
        picture: [N, 3] linear: each region's colour in the picture.
        colour: [N, 3] linear: its base colour.
        log_shading: [N].
        area: [N]: its share of the picture.
        floor: [3] linear: the colour around the object.

    Returns:
        [N, 3]: a change in log base colour.
    """
    hue = _log_hue(colour)
    paleness = (1 - smoothstep(np.ptp(hue, axis=1), *_PALE_TINT)) * smoothstep(colour.min(1), *_PALE_LEVEL)
    weight = area * paleness
    if weight.sum() < _LEAST_PALE_SHARE:
        return np.zeros_like(colour)
    is_best_lit = log_shading >= np.quantile(log_shading, _BEST_LIT, weights=weight, method="inverted_cdf")
    own = np.average(_log_hue(picture), 0, weight * is_best_lit)
    usual = np.average(hue, 0, weight)
    cast = unit(usual - own)
    if cast @ unit(_log_hue(floor)) < _SAME_TINT or cast @ usual <= 0:
        return np.zeros_like(colour)
    return -(paleness * np.clip((hue - own) @ cast, 0, 2 * length(usual - own)))[:, None] * cast


def without_lone_brightening(picture: Array, colour: Array, log_shading: Array, area: Array) -> Array:
    """[N, 1]: a change in log base `colour` [N, 3] for small parts that the linear `picture` shows paler than the rest.

    Their `log_shading` [N] is a guess, since little `area` [N] shares their colour. Thin parts that let light through
    would be brightened to white.
    """
    tone = tone_of(colour)
    company = np.exp(-((length(tone[:, None] - tone) / _ALIKE_TONE) ** 2)) @ area
    level = np.log(picture.mean(1) + DARK)
    doubt = smoothstep(level - area @ level, *_PALER) * (1 - smoothstep(company, *_LONE_SHARE))
    return (_LONE_DOUBT * doubt * np.minimum(log_shading - area @ log_shading, 0))[:, None]


def _log_hue(colour: Array) -> Array:
    logs = np.log(colour + DARK)
    return logs - logs.mean(-1, keepdims=True)
