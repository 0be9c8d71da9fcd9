"""Panoramas to light training pictures: real ones, and made-up rooms with windows and lamps."""

from dataclasses import dataclass, field

import cv2
import numpy as np
from numpy.random import Generator

from texbender.arrays import Array, smoothstep, tangent_frame, to_linear, unit
from texbender.renderers.lighting import convolve, map_directions, solid_angles

ROWS = 64
_PEAK = 3.0  # times the mean radiance; what is brighter is sampled as a lamp, so that its shadows are sharp
_ROUGHNESS_STEP = 1.22  # between the blurred copies that are kept


@dataclass(frozen=True)
class Room:
    """Radiance [ROWS, 2 ROWS, 3], with a mean of one."""

    radiance: Array
    _blurred: dict[int, Array] = field(default_factory=dict)

    @classmethod
    def of(cls, radiance: Array) -> "Room":
        """White-balanced, as a camera would."""
        small = cv2.resize(radiance.astype(np.float32), (2 * ROWS, ROWS), interpolation=cv2.INTER_AREA)
        return cls(small / small.mean((0, 1)))

    @classmethod
    def invented(cls, pictures: list[Array], random: Generator) -> "Room":
        """Walls papered with `pictures`, sRGB bytes, and one to four windows, soft boxes or bulbs."""
        directions = map_directions(ROWS)
        walls = np.hstack([pictures[number] for number in random.integers(len(pictures), size=3)])
        walls = to_linear(cv2.resize(walls, (2 * ROWS, ROWS), interpolation=cv2.INTER_AREA) / 255) + 0.02
        grey = walls.mean(2, keepdims=True)
        walls = grey ** random.uniform(0.1, 1) * (walls / grey) ** random.uniform(0, 0.7)
        walls = walls * np.exp(random.uniform(-0.2, 1.2) * directions[..., 1:2])
        lamps = np.zeros_like(walls)
        for _ in range(random.integers(1, 5)):
            towards = unit(random.normal([0, 0.7, 0], [1, 0.5, 1]))
            sides = np.stack(tangent_frame(towards), 1) / np.exp(random.uniform(-3, -0.4) + random.normal(0, 0.3, 2))
            shape = (1 - smoothstep(np.abs(directions @ sides).max(2), 0.8, 1.2)) * (directions @ towards > 0)
            tint = np.exp(random.normal(0, 0.2) * np.array([1, 0, -1.3]))
            lamps += shape[..., None] / (shape.mean() + 1e-9) * tint * random.uniform(0.2, 1)
        share = random.uniform(0.15, 0.85)
        return cls.of((1 - share) * walls / walls.mean() + share * lamps / (lamps.mean() + 1e-9))

    def blurred(self, roughness: float) -> Array:
        """As a surface of that roughness reflects it."""
        level = round(np.log(roughness) / np.log(_ROUGHNESS_STEP))
        if level not in self._blurred:
            self._blurred[level] = convolve(self.radiance, _ROUGHNESS_STEP**level)
        return self._blurred[level]

    @property
    def soft(self) -> Array:
        """Without its lamps."""
        return self.radiance / np.maximum(self.radiance.mean(2, keepdims=True) / _PEAK, 1)

    def lamps(self, count: int, random: Generator) -> tuple[Array, Array]:
        """Directions [count, 3] drawn from the rest, and colours [count, 3] whose mean lights a surface facing them."""
        power = ((self.radiance - self.soft) * solid_angles(ROWS)[:, None, None]).reshape(-1, 3) / np.pi + 1e-12
        total = np.cumsum(power.mean(1))
        drawn = np.searchsorted(total, (np.arange(count) + random.random()) / count * total[-1]).clip(0, len(total) - 1)
        directions = unit(map_directions(ROWS).reshape(-1, 3)[drawn] + random.normal(0, 0.008, (count, 3)))
        return directions, power[drawn] / power[drawn].mean(1, keepdims=True) * total[-1]
