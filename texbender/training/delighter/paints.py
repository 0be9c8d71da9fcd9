"""Repaint meshes at random, so that the network meets plain, printed and grainy things in every shape."""

from dataclasses import dataclass
from string import ascii_letters, digits

import cv2
import numpy as np
from numpy.random import Generator
from scipy.spatial.transform import Rotation

from texbender.arrays import Array, to_linear

_SHEET_SIDE = 256
_METALS = np.array(
    [[0.95, 0.64, 0.54], [0.9, 0.45, 0.25], [1.0, 0.77, 0.34], [0.8, 0.6, 0.25], *[[0.7, 0.7, 0.72]] * 3]
)


@dataclass(frozen=True)
class Blank:
    """Surface points with the colours that their file gives them."""

    colour: Array  # [P, 3] linear
    points: Array  # [P, 3]
    normals: Array  # [P, 3]
    part: Array  # [P]


def repainted(blank: Blank, pictures: list[Array], is_textured: bool, random: Generator) -> Array:
    """Linear base colours [P, 3]. `pictures` are sRGB bytes, to print from."""
    colour = blank.colour
    if random.random() < 0.5:
        colour = colour[:, random.permutation(3)]
    if random.random() < 0.25:
        grey = colour.mean(1, keepdims=True)
        colour = (grey + random.uniform(0.3, 1.2) * (colour - grey)).clip(0) * random.uniform(0.5, 1.5)
    style = random.random() * (5 if is_textured else 1)
    if style < 0.08:
        colour = np.broadcast_to(_any_colour(random), colour.shape)
    elif style < 0.22:
        printed = _wrapped(blank, _label(pictures, random), random.uniform(0.5, 1.2), random)
        if random.random() < 0.5:
            in_band = np.abs(blank.points[:, 1] - random.uniform(-0.2, 0.2)) < random.uniform(0.15, 0.5)
            printed = np.where(in_band[:, None], printed, _any_colour(random))
        colour = printed
    elif style < 0.32:
        pattern = _wrapped(blank, pictures[random.integers(len(pictures))], random.uniform(0.5, 4), random)
        pattern = pattern + 0.05 if random.random() < 0.3 else pattern.mean(1, keepdims=True) + 0.05
        colour = colour * (pattern / pattern.mean(0)) ** random.uniform(0.15, 0.8)
    return colour.clip(0, 0.95)


def metal_colour(random: Generator) -> Array:
    """[3] linear: copper, gold, brass or steel, more or less tarnished."""
    return _METALS[random.integers(len(_METALS))] ** random.uniform(0.8, 1.6) * random.uniform(0.5, 0.95)


def material_groups(blank: Blank, colour: Array, count: int, random: Generator) -> Array:
    """[P]: which of `count` finishes each point gets, by colour, or by part."""
    if random.random() < 0.25:
        return random.integers(count, size=blank.part.max() + 1)[blank.part]
    tone = np.sqrt(blank.colour if random.random() < 0.3 else colour)
    tone = tone - 0.6 * tone.mean(1, keepdims=True)
    seeds = tone[random.integers(len(tone), size=1)]
    for _ in range(count - 1):
        distance = np.linalg.norm(tone[:, None] - seeds, axis=2).min(1)
        if (unlike := np.flatnonzero(distance > 0.15)).size:
            seeds = np.r_[seeds, tone[random.choice(unlike, 1)]]
    return np.linalg.norm(tone[:, None] - seeds, axis=2).argmin(1)


def _any_colour(random: Generator) -> Array:
    if random.random() < 0.45:  # white, grey and black things are common
        return np.full(3, random.choice([0.85, 0.8, 0.7, 0.4, 0.15, 0.03])) * random.uniform(0.96, 1.04, 3)
    return to_linear(random.uniform(0.08, 0.95, 3))


def _label(pictures: list[Array], random: Generator) -> Array:
    """sRGB bytes [S, S, 3] like a pack's print: fields of colour, a picture, and lettering."""

    def ink() -> list[float]:
        return (255 * _any_colour(random) ** (1 / 2.2)).tolist()

    def spot() -> list[int]:
        return random.integers(-30, _SHEET_SIDE, 2).tolist()

    sheet = np.full((_SHEET_SIDE, _SHEET_SIDE, 3), ink(), np.uint8)
    for _ in range(random.integers(3)):
        cv2.rectangle(sheet, spot(), spot(), ink(), -1)
    window = np.zeros(sheet.shape[:2], np.uint8)
    cv2.ellipse(window, spot(), random.integers(20, 170, 2).tolist(), 0, 0, 360, 1, -1)
    sheet[window > 0] = cv2.resize(pictures[random.integers(len(pictures))], sheet.shape[:2])[window > 0]
    for _ in range(random.integers(2, 9)):
        word = "".join(random.choice(list(ascii_letters + digits), random.integers(3, 12)))
        size = random.uniform(0.4, 2)
        cv2.putText(sheet, word, spot(), cv2.FONT_HERSHEY_SIMPLEX, size, ink(), round(1 + 2 * size), cv2.LINE_AA)
    return sheet


def _wrapped(blank: Blank, sheet: Array, repeats: float, random: Generator) -> Array:
    """Linear colours [P, 3]: the sheet projected along one direction, or along each side's own axis."""
    if random.random() < 0.5:
        flat = Rotation.from_rotvec(random.normal(size=3)).apply(blank.points)[:, :2]
    else:
        side = np.abs(blank.normals).argmax(1)
        flat = np.take_along_axis(blank.points, np.array([[1, 2], [0, 2], [1, 0]])[side], 1) + 0.37 * side[:, None]
    row, column = ((flat * repeats + random.random(2)) % 1 * (np.array(sheet.shape[:2]) - 1)).astype(int).T
    return to_linear(sheet[row, column] / 255)
