"""Panoramas to light training pictures: real ones, and made-up rooms and skies."""

from dataclasses import dataclass, field

import cv2
import numpy as np
from numpy.random import Generator

from texbender.arrays import Array, smoothstep, tangent_frame, to_linear, unit
from texbender.renderers.lighting import convolve, map_directions, solid_angles

ROWS = 64
_PEAK = 3.0  # times the mean radiance; what is brighter is sampled as a lamp, so that its shadows are sharp
_ROUGHNESS_STEP = 1.22  # between the blurred copies that are kept
_LAMP_JITTER = 0.008  # radians, within a texel

# Made-up rooms. A pair is a range to draw from evenly.
_DARKEST_WALL = 0.02  # linear
_WALL_CONTRAST = 0.1, 1  # a power
_WALL_SATURATION = 0, 0.7  # a power
_BRIGHTER_ABOVE = -0.2, 1.2  # a log ratio, from the horizon to the ceiling
_LAMP_COUNT = 1, 5
_LAMP_DIRECTION = (0, 0.7, 0), (1, 0.5, 1)  # the mean and the spread
_LOG_LAMP_SIZE = -3, -0.4  # of radians
_LAMP_OBLONGNESS = 0.3  # the spread of each side's logarithm
_LAMP_EDGE = 0.8, 1.2  # of its half width
_LAMP_TINT = 0.2  # the spread of a log gain
_WARMTH = np.array([1, 0, -1.3])  # the direction of a change in colour temperature
_LAMP_POWER = 0.2, 1
_LAMPS_SHARE = 0.15, 0.85  # of all light

# Skies.
_SKY_BLUENESS = 0, 0.5  # a log gain against the warmth
_GROUND = 0.1, 0.6  # of the sky's radiance
_SUN_HEIGHT = 0.15, 1.5  # over a step across
_SUN_SHARE = 0.3, 0.85

# Strip lights.
_STRIP_COUNT = 2, 5
_STRIP_WIDTH = 0.04  # radians
_STRIP_LENGTH = 0.3  # the cosine from its middle to its ends
_STRIP_TINT = 0.25  # the spread of each channel's log gain
_STRIPS_SHARE = 0.6, 0.9


@dataclass(frozen=True)
class Room:
    """Radiance [ROWS, 2 ROWS, 3], with a mean of one."""

    radiance: Array
    _blurred: dict[int, Array] = field(default_factory=dict)

    @classmethod
    def of(cls, radiance: Array) -> "Room":
        """The room of a panorama's `radiance`, white-balanced as by a camera."""
        small = cv2.resize(radiance.astype(np.float32), (2 * ROWS, ROWS), interpolation=cv2.INTER_AREA)
        return cls(small / small.mean((0, 1)))

    @classmethod
    def invented(cls, pictures: list[Array], random: Generator) -> "Room":
        """A room at `random`: walls papered with `pictures`, sRGB bytes, and one to four windows or bulbs."""
        directions = map_directions(ROWS)
        walls = np.hstack([pictures[number] for number in random.integers(len(pictures), size=3)])
        walls = to_linear(cv2.resize(walls, (2 * ROWS, ROWS), interpolation=cv2.INTER_AREA) / 255) + _DARKEST_WALL
        grey = walls.mean(2, keepdims=True)
        walls = grey ** random.uniform(*_WALL_CONTRAST) * (walls / grey) ** random.uniform(*_WALL_SATURATION)
        walls = walls * np.exp(random.uniform(*_BRIGHTER_ABOVE) * directions[..., 1:2])
        lamps = np.zeros_like(walls)
        for _ in range(random.integers(*_LAMP_COUNT)):
            towards = unit(random.normal(*_LAMP_DIRECTION))
            size = np.exp(random.uniform(*_LOG_LAMP_SIZE) + random.normal(0, _LAMP_OBLONGNESS, 2))
            sides = np.stack(tangent_frame(towards), 1) / size
            shape = (1 - smoothstep(np.abs(directions @ sides).max(2), *_LAMP_EDGE)) * (directions @ towards > 0)
            tint = np.exp(random.normal(0, _LAMP_TINT) * _WARMTH)
            lamps += shape[..., None] / (shape.mean() + 1e-9) * tint * random.uniform(*_LAMP_POWER)
        return cls._mixed(walls, lamps, random.uniform(*_LAMPS_SHARE))

    @classmethod
    def outdoors(cls, random: Generator) -> "Room":
        """A clear or hazy sky at `random`, with a sun."""
        directions = map_directions(ROWS)
        blue = np.exp(-random.uniform(*_SKY_BLUENESS) * _WARMTH)
        sky = np.where(directions[..., 1:2] > 0, blue, random.uniform(*_GROUND))
        nearness = directions @ unit(np.array([1, random.uniform(*_SUN_HEIGHT), 0]))
        return cls._mixed(sky, (nearness == nearness.max())[..., None] * np.ones(3), random.uniform(*_SUN_SHARE))

    @classmethod
    def strip_lit(cls, random: Generator) -> "Room":
        """A dim room with long, tinted tubes at `random`. No training picture has such light, so that it can test."""
        directions = map_directions(ROWS)
        strips = np.zeros_like(directions)
        for _ in range(random.integers(*_STRIP_COUNT)):
            middle = unit(random.normal(*_LAMP_DIRECTION))
            across = unit(np.cross(middle, random.normal(size=3)))
            shape = (np.abs(directions @ across) < _STRIP_WIDTH) & (directions @ middle > _STRIP_LENGTH)
            strips += shape[..., None] * np.exp(random.normal(0, _STRIP_TINT, 3))
        return cls._mixed(np.ones_like(strips), strips, random.uniform(*_STRIPS_SHARE))

    @classmethod
    def _mixed(cls, walls: Array, lamps: Array, share: float) -> "Room":
        return cls.of((1 - share) * walls / walls.mean() + share * lamps / (lamps.mean() + 1e-9))

    def blurred(self, roughness: float) -> Array:
        """The radiance as a surface of that `roughness` reflects it."""
        level = round(np.log(roughness) / np.log(_ROUGHNESS_STEP))
        if level not in self._blurred:
            self._blurred[level] = convolve(self.radiance, _ROUGHNESS_STEP**level)
        return self._blurred[level]

    @property
    def soft(self) -> Array:
        """Without its lamps."""
        return self.radiance / np.maximum(self.radiance.mean(2, keepdims=True) / _PEAK, 1)

    def lamps(self, count: int, random: Generator) -> tuple[Array, Array]:
        """`count` directions at `random` from what `soft` lacks, and colours whose mean lights a facing surface."""
        power = ((self.radiance - self.soft) * solid_angles(ROWS)[:, None, None]).reshape(-1, 3) / np.pi + 1e-12
        total = np.cumsum(power.mean(1))
        drawn = np.searchsorted(total, (np.arange(count) + random.random()) / count * total[-1]).clip(0, len(total) - 1)
        directions = unit(map_directions(ROWS).reshape(-1, 3)[drawn] + random.normal(0, _LAMP_JITTER, (count, 3)))
        return directions, power[drawn] / power[drawn].mean(1, keepdims=True) * total[-1]
