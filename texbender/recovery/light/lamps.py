"""A light made of an ambient term, a sky, and distant lamps that may be wide and may cast shadows."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Literal

import numpy as np
from scipy.spatial import cKDTree

from texbender.arrays import Array, dot, interpolate, tangent_frame, unit
from texbender.recovery.surface import RAY_OFFSET, Surface
from texbender.renderers import brdf
from texbender.renderers.lighting import Illumination, ShadingPoints, look_up, map_directions, map_position

Smoothing = Literal["file", "flat", "creased", "smooth"]

_SMOOTH_UP_TO = {"creased": np.radians(35), "smooth": np.radians(100)}
_SOFT_POINTS, _SOFT_RAYS = 12_000, 96


@dataclass(frozen=True)
class Lamp:
    direction: Array  # [3], towards the lamp
    radius: float = 0.0  # radians
    shadows: bool = True

    def spread(self, count: int, turn: Array | float = 0.0) -> Array:
        """[count, ..., 3] directions over the lamp's disc, rotated about its middle by `turn` [...]."""
        across, up = tangent_frame(self.direction)
        index = (np.arange(count) + 0.5).reshape(-1, *[1] * np.ndim(turn))
        angle, reach = index * np.pi * (3 - 5**0.5) + turn, np.tan(self.radius) * np.sqrt(index / count)
        return unit(
            self.direction + (reach * np.cos(angle))[..., None] * across + (reach * np.sin(angle))[..., None] * up
        )


@dataclass(frozen=True)
class Receivers:
    """Surface points as the picture shaded them."""

    surface: Surface
    origins: Array  # [P, 3], where shadow rays start
    normals: Array  # [P, 3]

    @classmethod
    def at(cls, surface: Surface, at: ShadingPoints, smoothing: Smoothing) -> "Receivers":
        flat = surface.normals[at.face]
        side = np.where(dot(flat, at.towards_camera) < 0, -1.0, 1.0)[:, None]
        origins = at.points + RAY_OFFSET * side * flat
        if smoothing == "flat":
            return cls(surface, origins, side * flat)
        if smoothing == "file":
            corner = surface.mesh.normals[surface.mesh.faces[at.face]]
            corner = corner * np.sign(dot(corner, (side * flat)[:, None]))[..., None]
        else:
            corner = surface.corner_normals(_SMOOTH_UP_TO[smoothing])[at.face] * side[:, None]
        # Lift each point onto the curved surface that its normals describe, or facets would shadow one another.
        below = np.maximum(dot(surface.corners[at.face] - at.points[:, None], corner), 0)
        origins = origins + interpolate(corner * below[..., None], at.weights)
        return cls(surface, origins, at.normals if smoothing == "file" else unit(interpolate(corner, at.weights)))

    def __getitem__(self, index: Array) -> "Receivers":
        return Receivers(self.surface, self.origins[index], self.normals[index])

    @cached_property
    def fill(self) -> Array:
        """[P, 2]: the response to the ambient term and to the sky."""
        return np.c_[np.ones(len(self.normals)), (1 + self.normals[:, 1]) / 2]

    def response(self, lamp: Lamp, rays: int = 6) -> Array:
        """[P]: the brightness of a white matte surface under this lamp at strength one."""
        if not lamp.radius:
            return self._lit(lamp.direction, lamp.shadows)
        turn = np.arange(len(self.normals)) * 2.4 if lamp.shadows else 0.0
        return np.mean([self._lit(directions, lamp.shadows) for directions in lamp.spread(rays, turn)], 0)

    def _lit(self, directions: Array, shadows: bool) -> Array:
        cosine = np.maximum(dot(self.normals, directions), 0)
        if shadows and len(facing := np.flatnonzero(cosine)):
            towards = directions if directions.ndim == 1 else directions[facing]
            cosine[facing[self.surface.caster.blocked(self.origins[facing], towards)]] = 0
        return cosine


@dataclass(frozen=True)
class Highlight:
    lamp: Lamp
    roughness: float
    strength: float

    def reflected(self, normals: Array, towards_camera: Array, lit: Array, roughness: float) -> Array:
        """[P]: the lamp's prefiltered radiance. `lit` is the receivers' response to it."""
        n_dot_v = dot(normals, towards_camera).clip(1e-4, 1)
        n_dot_h = dot(normals, unit(towards_camera + self.lamp.direction))
        lobe = brdf.distribution(n_dot_h, roughness) * brdf.masking(n_dot_v, lit, roughness)
        return self.strength * np.pi * lobe * lit


@dataclass(frozen=True)
class Lamps:
    """The default is even, white light: the picture's colours are the base colours."""

    surface: Surface
    smoothing: Smoothing = "flat"
    lamps: list[Lamp] = field(default_factory=list)
    colours: Array = field(default_factory=lambda: np.array([[1.0] * 3, [0.0] * 3]))  # ambient, sky, then each lamp
    highlight: Highlight | None = None
    is_reflected: bool = False  # whether non-metals mirror some of it, even with no highlight
    explained: float = 0.0  # of the picture's differences in brightness, for a sun that was fitted to them

    def scaled(self, gain: Array | float) -> "Lamps":
        return replace(self, colours=self.colours * gain)

    def diffuse(self, receivers: Receivers) -> Array:
        """[P, 3]."""
        total = receivers.fill @ self.colours[:2]
        soft: dict[bool, list[tuple[Lamp, Array]]] = {False: [], True: []}
        for lamp, colour in zip(self.lamps, self.colours[2:], strict=True):
            if lamp.radius or not lamp.shadows:
                soft[lamp.shadows].append((lamp, colour))
            else:
                total += receivers.response(lamp)[:, None] * colour
        if soft[False]:
            total += _unshadowed(receivers, soft[False])
        if soft[True] and len(total):
            total += _unshadowed(receivers, soft[True]) * _soft_shadows(receivers, soft[True])
        return total

    def illuminate(self, at: ShadingPoints) -> Illumination:
        receivers = Receivers.at(self.surface, at, self.smoothing)
        diffuse = self.diffuse(receivers)
        specular = np.repeat(diffuse[:, None], len(brdf.ROUGHNESS_LEVELS), 1)
        if self.highlight:
            lit = receivers.response(self.highlight.lamp)
            for level, roughness in enumerate(brdf.ROUGHNESS_LEVELS):
                specular[:, level] += self.highlight.reflected(receivers.normals, at.towards_camera, lit, roughness)[
                    :, None
                ]
        return Illumination(receivers.normals, diffuse, specular, float(self.is_reflected or bool(self.highlight)))


def _unshadowed(receivers: Receivers, lamps: list[tuple[Lamp, Array]]) -> Array:
    """[P, 3]. It depends on the normal alone, so it is tabulated."""
    table = sum(
        np.maximum(map_directions(64) @ lamp.spread(6).T, 0).mean(2)[..., None] * colour for lamp, colour in lamps
    )
    return look_up(np.asarray(table), map_position(receivers.normals))


def _soft_shadows(receivers: Receivers, lamps: list[tuple[Lamp, Array]]) -> Array:
    """[P, 3]: the share of light that arrives. It changes slowly, so it is traced at some points and spread."""
    some = receivers[np.random.default_rng(0).permutation(len(receivers.normals))[:_SOFT_POINTS]]
    total = sum(colour.mean() for _, colour in lamps) + 1e-12
    rays = [max(round(_SOFT_RAYS * colour.mean() / total), 2) for _, colour in lamps]
    shadowed = sum(some.response(lamp, n)[:, None] * colour for (lamp, colour), n in zip(lamps, rays, strict=True))
    traced = np.c_[shadowed, _unshadowed(some, lamps)]
    cells = np.c_[receivers.origins * 200, receivers.normals * 3].round().astype(np.int64) @ 1024 ** np.arange(6)
    _, first, cell = np.unique(cells, return_index=True, return_inverse=True)
    tree = cKDTree(np.c_[some.origins, 0.15 * some.normals])
    keys = np.c_[receivers.origins[first], 0.15 * receivers.normals[first]]
    distance, nearest = tree.query(keys, range(1, min(9, tree.n + 1)), eps=0.5)
    spread = np.einsum("pk,pkc->pc", 1.02 - distance / (distance[:, -1:] + 1e-12), traced[nearest]) + 1e-6
    return np.minimum(spread[:, :3] / spread[:, 3:], 1)[cell]
