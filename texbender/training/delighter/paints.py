"""Repaint meshes at random, so that the network meets plain, printed and grainy things in every shape."""

from dataclasses import dataclass
from string import ascii_letters, digits

import cv2
import numpy as np
from numpy.random import Generator
from scipy.spatial.transform import Rotation

from texbender.arrays import Array, to_linear

_SHEET_SIDE = 256  # pixels
_METALS = np.array(
    [[0.95, 0.64, 0.54], [0.9, 0.45, 0.25], [1.0, 0.77, 0.34], [0.8, 0.6, 0.25], *[[0.7, 0.7, 0.72]] * 3]
)  # linear: copper, darker copper, gold, brass and steel

# A pair is a range to draw from evenly. Distances are in mesh radii.
_FADED_SHARE = 0.25
_SATURATION = 0.3, 1.2
_BRIGHTNESS = 0.5, 1.5
_BRIGHTEST = 0.95  # linear
_TEXTURED_RARITY = 5  # a textured mesh is repainted this many times less often
_STYLES = 0.09, 0.27, 0.39  # the shares that get one colour; that or print; and those or a pattern
_LABEL_REPEATS = 0.5, 1.2  # in a mesh radius
_BAND_MIDDLE = -0.2, 0.2
_BAND_HALF_HEIGHT = 0.15, 0.5
_LABEL_HALF_HEIGHT = 0.35, 0.6  # of a tin's height
_LID_SLOPE = 0.8  # a cosine to the vertical
_PATTERN_BLACK = 0.05  # linear
_COLOURED_PATTERN_SHARE = 0.3
_PATTERN_DEPTH = 0.15, 0.8  # a power
_SIDE_SHIFT = 0.37  # so that the sides of a box show other parts of the sheet

_TARNISH = 0.8, 1.6  # a power
_METAL_LEVEL = 0.5, 0.95
_BY_PART_SHARE = 0.25  # of mixed finishes
_BY_OLD_COLOUR_SHARE = 0.3
_BRIGHTNESS_DISCOUNT = 0.6
_OTHER_MATERIAL = 0.15  # between square roots of linear colours

_GREY_SHARE = 0.45  # white, grey and black things are common
_GREYS = 0.85, 0.8, 0.7, 0.4, 0.15, 0.03  # linear
_GREY_TINT = 0.96, 1.04
_CHANNELS = 0.08, 0.95  # sRGB

_GAMMA = 2.2
_PAPER = [235, 235, 232]  # sRGB bytes
_PAPER_SHARE = 0.3  # of a label's inks
_OVERHANG = 30  # pixels by which print may start off the sheet
_WINDOW_RADII = 20, 170  # pixels
_WORDS = 2, 9
_LETTERS = 3, 12
_FONT_SIZE = 0.4, 2  # as OpenCV counts it


@dataclass(frozen=True)
class Blank:
    """Surface points with the colours that their file gives them."""

    colour: Array  # [P, 3] linear
    points: Array  # [P, 3]
    normals: Array  # [P, 3]
    part: Array  # [P]


def repainted(blank: Blank, pictures: list[Array], is_textured: bool, random: Generator) -> Array:
    """The linear base colours [P, 3] of a `blank`, changed at `random`, and less often if it `is_textured`.

    `pictures` are sRGB bytes, to print from.
    """
    colour = blank.colour
    if random.random() < 0.5:
        colour = colour[:, random.permutation(3)]
    if random.random() < _FADED_SHARE:
        grey = colour.mean(1, keepdims=True)
        colour = (grey + random.uniform(*_SATURATION) * (colour - grey)).clip(0) * random.uniform(*_BRIGHTNESS)
    style = random.random() * (_TEXTURED_RARITY if is_textured else 1)
    if style < _STYLES[0]:
        colour = np.broadcast_to(_any_colour(random), colour.shape)
    elif style < _STYLES[1]:
        printed = _wrapped(blank, _label(pictures, random), random.uniform(*_LABEL_REPEATS), random)
        if random.random() < 0.5:
            in_band = np.abs(blank.points[:, 1] - random.uniform(*_BAND_MIDDLE)) < random.uniform(*_BAND_HALF_HEIGHT)
            printed = np.where(in_band[:, None], printed, _any_colour(random))
        colour = printed
    elif style < _STYLES[2]:
        pattern = _wrapped(blank, pictures[random.integers(len(pictures))], random.uniform(0.5, 4), random)
        pattern = pattern if random.random() < _COLOURED_PATTERN_SHARE else pattern.mean(1, keepdims=True)
        pattern = pattern + _PATTERN_BLACK
        colour = colour * (pattern / pattern.mean(0)) ** random.uniform(*_PATTERN_DEPTH)
    return colour.clip(0, _BRIGHTEST)


def tin(blank: Blank, pictures: list[Array], is_bare: bool, random: Generator) -> tuple[Array, Array]:
    """A `blank` with a `random` label from `pictures`: colours [P, 3], and lids [P], which may be `is_bare`."""
    height = blank.points[:, 1]
    is_lid = np.abs(height - height.mean()) > np.ptp(height) * random.uniform(*_LABEL_HALF_HEIGHT)
    is_lid |= np.abs(blank.normals[:, 1]) > _LID_SLOPE
    printed = _wrapped(blank, _label(pictures, random), random.uniform(*_LABEL_REPEATS), random)
    lid = metal_colour(random) if is_bare else _any_colour(random)
    return np.where(is_lid[:, None], lid, printed).clip(0, _BRIGHTEST), is_lid


def metal_colour(random: Generator) -> Array:
    """[3] linear: copper, gold, brass or steel at `random`, more or less tarnished."""
    return _METALS[random.integers(len(_METALS))] ** random.uniform(*_TARNISH) * random.uniform(*_METAL_LEVEL)


def material_groups(blank: Blank, colour: Array, count: int, random: Generator) -> Array:
    """[P]: which of `count` finishes each point of `blank` gets at `random`, by `colour` or by part."""
    if random.random() < _BY_PART_SHARE:
        return random.integers(count, size=blank.part.max() + 1)[blank.part]
    tone = np.sqrt(blank.colour if random.random() < _BY_OLD_COLOUR_SHARE else colour)
    tone = tone - _BRIGHTNESS_DISCOUNT * tone.mean(1, keepdims=True)
    seeds = tone[random.integers(len(tone), size=1)]
    for _ in range(count - 1):
        distance = np.linalg.norm(tone[:, None] - seeds, axis=2).min(1)
        if (unlike := np.flatnonzero(distance > _OTHER_MATERIAL)).size:
            seeds = np.r_[seeds, tone[random.choice(unlike, 1)]]
    return np.linalg.norm(tone[:, None] - seeds, axis=2).argmin(1)


def _any_colour(random: Generator) -> Array:
    if random.random() < _GREY_SHARE:
        return np.full(3, random.choice(_GREYS)) * random.uniform(*_GREY_TINT, 3)
    return to_linear(random.uniform(*_CHANNELS, 3))


def _label(pictures: list[Array], random: Generator) -> Array:
    """sRGB bytes [S, S, 3] like a pack's print: fields of colour, a picture, and lettering."""

    def ink() -> list[float]:
        return [*_PAPER] if random.random() < _PAPER_SHARE else (255 * _any_colour(random) ** (1 / _GAMMA)).tolist()

    def spot() -> list[int]:
        return random.integers(-_OVERHANG, _SHEET_SIDE, 2).tolist()

    sheet = np.full((_SHEET_SIDE, _SHEET_SIDE, 3), ink(), np.uint8)
    for _ in range(random.integers(3)):
        cv2.rectangle(sheet, spot(), spot(), ink(), -1)
    window = np.zeros(sheet.shape[:2], np.uint8)
    cv2.ellipse(window, spot(), random.integers(*_WINDOW_RADII, 2).tolist(), 0, 0, 360, 1, -1)
    sheet[window > 0] = cv2.resize(pictures[random.integers(len(pictures))], sheet.shape[:2])[window > 0]
    for _ in range(random.integers(*_WORDS)):
        word = "".join(random.choice(list(ascii_letters + digits), random.integers(*_LETTERS)))
        size = random.uniform(*_FONT_SIZE)
        cv2.putText(sheet, word, spot(), cv2.FONT_HERSHEY_SIMPLEX, size, ink(), round(1 + 2 * size), cv2.LINE_AA)
    return sheet


def _wrapped(blank: Blank, sheet: Array, repeats: float, random: Generator) -> Array:
    """Linear colours [P, 3]: the sheet projected along one direction, or along each side's own axis."""
    if random.random() < 0.5:
        flat = Rotation.from_rotvec(random.normal(size=3)).apply(blank.points)[:, :2]
    else:
        side = np.abs(blank.normals).argmax(1)
        flat = (
            np.take_along_axis(blank.points, np.array([[1, 2], [0, 2], [1, 0]])[side], 1) + _SIDE_SHIFT * side[:, None]
        )
    row, column = ((flat * repeats + random.random(2)) % 1 * (np.array(sheet.shape[:2]) - 1)).astype(int).T
    return to_linear(sheet[row, column] / 255)
