"""A light made of an ambient term, a sky, and distant lamps that may be wide and may cast shadows."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Literal

import numpy as np
from scipy.spatial import cKDTree

from texbender.arrays import GOLDEN_ANGLE, Array, dot, interpolate, tangent_frame, unit
from texbender.geometry.surface import RAY_OFFSET, SMOOTH_UP_TO, Surface
from texbender.renderers import brdf
from texbender.renderers.lighting import Illumination, ShadingPoints, look_up, map_directions, map_position

Smoothing = Literal["file", "flat", "creased", "smooth"]

_SMOOTH_UP_TO = {"creased": SMOOTH_UP_TO, "smooth": np.radians(100)}  # as modelling tools offer
_DISC_RAYS = 6  # over a wide lamp
_TABLE_ROWS = 64  # of the panorama of unshadowed shading
_LEAST_COSINE = 1e-4
_SPREAD_NEIGHBOURS = 8  # traced points that each other point averages
_NORMAL_DISTANCE = 0.15  # mesh radii that a unit of difference between normals counts as
_NORMAL_CELLS = 3  # along a unit of a normal's component
_LAST_NEIGHBOUR_WEIGHT = 0.02


@dataclass(frozen=True)
class _ShadowDetail:
    """How finely soft shadows are worked out."""

    points: int  # that are traced
    rays: int  # from each
    cells: int  # along a mesh radius; points within one share a value


_FINE_SHADOWS = _ShadowDetail(points=12_000, rays=96, cells=200)  # for a light that is divided out
_ROUGH_SHADOWS = _ShadowDetail(points=5000, rays=32, cells=100)  # for one that is only drawn


@dataclass(frozen=True)
class Lamp:
    """A distant disc of light."""

    direction: Array  # [3], towards the lamp
    radius: float = 0.0  # radians
    shadows: bool = True

    def spread(self, count: int, turn: Array | float = 0.0) -> Array:
        """[count, ..., 3] directions over the lamp's disc, rotated about its middle by `turn` [...] radians."""
        across, up = tangent_frame(self.direction)
        index = (np.arange(count) + 0.5).reshape(-1, *[1] * np.ndim(turn))
        angle = index * GOLDEN_ANGLE + turn
        reach = np.tan(self.radius) * np.sqrt(index / count)
        offset = (reach * np.cos(angle))[..., None] * across + (reach * np.sin(angle))[..., None] * up
        return unit(self.direction + offset)

    def ring(self, angle: float, count: int, turn: float) -> Array:
        """[count, 3] directions at `angle` radians from the lamp's, starting at `turn` radians round it."""
        across, up = tangent_frame(self.direction)
        around = turn + 2 * np.pi * np.arange(count)[:, None] / count
        return np.cos(angle) * self.direction + np.sin(angle) * (np.cos(around) * across + np.sin(around) * up)


@dataclass(frozen=True)
class Receivers:
    """Surface points as the picture shaded them."""

    surface: Surface
    origins: Array  # [P, 3], where shadow rays start
    normals: Array  # [P, 3]

    @classmethod
    def at(cls, surface: Surface, at: ShadingPoints, smoothing: Smoothing) -> "Receivers":
        """The points `at` of `surface`, with their normals under that `smoothing`."""
        flat = surface.normals.take(at.face, 0)
        side = np.where(dot(flat, at.towards_camera) < 0, -1.0, 1.0)[:, None]
        flat = side * flat
        origins = at.points + RAY_OFFSET * flat
        if smoothing == "flat":
            return cls(surface, origins, flat)
        if smoothing == "file":
            corner = surface.mesh.normals[surface.mesh.faces[at.face]]
            corner = corner * np.sign(dot(corner, flat[:, None]))[..., None]
        else:
            corner = surface.corner_normals(_SMOOTH_UP_TO[smoothing]).take(at.face, 0) * side[:, None]
        # Lift each point onto the curved surface that its normals describe, or facets would shadow one another.
        below = np.maximum(dot(surface.corners.take(at.face, 0) - at.points[:, None], corner), 0)
        origins = origins + interpolate(corner, below * at.weights)
        return cls(surface, origins, at.normals if smoothing == "file" else unit(interpolate(corner, at.weights)))

    def __getitem__(self, index: Array) -> "Receivers":
        return Receivers(self.surface, self.origins[index], self.normals[index])

    @cached_property
    def fill(self) -> Array:
        """[P, 2]: the response to the ambient term and to the sky."""
        return np.c_[np.ones(len(self.normals)), (1 + self.normals[:, 1]) / 2]

    def response(self, lamp: Lamp) -> Array:
        """[P]: the brightness of a white matte surface under this `lamp` at strength one."""
        if not lamp.radius:
            return self._lit(lamp.direction, lamp.shadows)
        turn = np.arange(len(self.normals)) * GOLDEN_ANGLE if lamp.shadows else 0.0
        return np.mean([self._lit(directions, lamp.shadows) for directions in lamp.spread(_DISC_RAYS, turn)], 0)

    def _lit(self, directions: Array, shadows: bool) -> Array:
        is_shared = directions.ndim == 1
        cosine = np.maximum(self.normals @ directions if is_shared else dot(self.normals, directions), 0)
        if shadows and len(facing := np.flatnonzero(cosine)):
            towards = directions if is_shared else directions[facing]
            cosine[facing[self.surface.caster.blocked(self.origins.take(facing, 0), towards)]] = 0
        return cosine


@dataclass(frozen=True)
class Highlight:
    """A lamp's reflection in glossy paint."""

    lamp: Lamp
    roughness: float
    strength: float

    def reflected(self, normals: Array, towards_camera: Array, lit: Array, roughness: float) -> Array:
        """[P]: the lamp's radiance as `roughness` blurs it, off `normals` [P, 3] and `towards_camera` [P, 3].

        `lit` [P] is the receivers' response to the lamp.
        """
        n_dot_v = dot(normals, towards_camera).clip(_LEAST_COSINE, 1)
        n_dot_h = dot(normals, unit(towards_camera + self.lamp.direction))
        lobe = brdf.distribution(n_dot_h, roughness) * brdf.masking(n_dot_v, lit, roughness)
        return self.strength * np.pi * lobe * lit

    def removed_from(self, colour: Array, receivers: Receivers, towards_camera: Array) -> Array:
        """The linear `colour` [P, 3] that `receivers` send `towards_camera` [P, 3], less the highlight."""
        lobe = self.reflected(receivers.normals, towards_camera, receivers.response(self.lamp), self.roughness)
        return colour - np.minimum(brdf.DIELECTRIC_F0 * lobe, colour.min(1))[:, None]


@dataclass(frozen=True)
class Lamps:
    """The default is even, white light: the picture's colours are the base colours."""

    surface: Surface
    smoothing: Smoothing = "flat"
    lamps: list[Lamp] = field(default_factory=list)
    colours: Array = field(default_factory=lambda: np.array([[1.0] * 3, [0.0] * 3]))  # ambient, sky, then each lamp
    highlight: Highlight | None = None
    is_reflected: bool = False  # a room's light, which non-metals mirror, and which is only drawn, never divided out

    def scaled(self, gain: Array | float) -> "Lamps":
        """A copy with every colour multiplied by `gain`."""
        return replace(self, colours=self.colours * gain)

    def diffuse(self, receivers: Receivers) -> Array:
        """[P, 3]: what white matte `receivers` send back."""
        total = receivers.fill @ self.colours[:2]
        shadowless = []
        soft = []
        for lamp, colour in zip(self.lamps, self.colours[2:], strict=True):
            if not lamp.shadows:
                shadowless.append((lamp, colour))
            elif lamp.radius:
                soft.append((lamp, colour))
            else:
                total += receivers.response(lamp)[:, None] * colour
        if shadowless:
            total += _unshadowed(receivers, shadowless)
        if soft and len(total):
            total += _softly_shadowed(receivers, soft, _ROUGH_SHADOWS if self.is_reflected else _FINE_SHADOWS)
        return total

    def illuminate(self, at: ShadingPoints) -> Illumination:
        """The light that reaches the points `at`."""
        receivers = Receivers.at(self.surface, at, self.smoothing)
        diffuse = self.diffuse(receivers)
        specular = np.repeat(diffuse[:, None], len(brdf.ROUGHNESS_LEVELS), 1)
        if highlight := self.highlight:
            lit = receivers.response(highlight.lamp)
            for level, roughness in enumerate(brdf.ROUGHNESS_LEVELS):
                specular[:, level] += highlight.reflected(receivers.normals, at.towards_camera, lit, roughness)[:, None]
        return Illumination(receivers.normals, diffuse, specular, float(self.is_reflected or bool(self.highlight)))


def points_of(at: ShadingPoints, index: Array) -> ShadingPoints:
    """The points of `at` that `index` numbers."""
    return ShadingPoints(*(values.take(index, 0) for values in vars(at).values()))


def _unshadowed(receivers: Receivers, lamps: list[tuple[Lamp, Array]]) -> Array:
    """[P, 3]. It depends on the normal alone, so it is tabulated."""
    directions = np.concatenate([lamp.spread(_DISC_RAYS) for lamp, _ in lamps]).astype(np.float32)
    colours = np.repeat([colour / _DISC_RAYS for _, colour in lamps], _DISC_RAYS, 0).astype(np.float32)
    table = np.maximum(map_directions(_TABLE_ROWS).astype(np.float32) @ directions.T, 0) @ colours
    return look_up(table, map_position(receivers.normals))


def _softly_shadowed(receivers: Receivers, lamps: list[tuple[Lamp, Array]], detail: _ShadowDetail) -> Array:
    """[P, 3]. The share of light that arrives changes slowly, so it is traced at some points and spread."""
    count = len(receivers.normals)
    some = receivers[np.random.default_rng(0).choice(count, min(detail.points, count), replace=False)]
    traced = _traced(some, lamps, detail.rays)
    cell = np.zeros(count, np.int64)
    for column in (*(receivers.origins.T * detail.cells), *(receivers.normals.T * _NORMAL_CELLS)):
        cell = cell * 1024 + np.rint(column).astype(np.int64)
    _, first, cell = np.unique(cell, return_index=True, return_inverse=True)
    tree = cKDTree(np.c_[some.origins, _NORMAL_DISTANCE * some.normals])
    keys = np.c_[receivers.origins[first], _NORMAL_DISTANCE * receivers.normals[first]]
    distance, nearest = tree.query(keys, range(1, min(_SPREAD_NEIGHBOURS, tree.n) + 1), eps=1)
    weight = 1 + _LAST_NEIGHBOUR_WEIGHT - distance / (distance[:, -1:] + 1e-12)
    arriving, unhindered = np.split((weight[:, None] @ traced[nearest])[:, 0] + 1e-6, 2, 1)
    return _unshadowed(receivers, lamps) * (arriving / unhindered)[cell]


def _traced(receivers: Receivers, lamps: list[tuple[Lamp, Array]], rays: int) -> Array:
    """[P, 6]: the light that arrives, and that would with nothing in the way. Brighter lamps get more of the rays."""
    colours = np.array([colour for _, colour in lamps]) + 1e-12
    power = np.cumsum(colours.mean(1))
    random = np.random.default_rng(0)
    count = len(receivers.normals)
    lamp = np.searchsorted(power / power[-1], (np.arange(rays) + random.random((count, 1))) / rays)
    discs = np.array([own.spread(rays) for own, _ in lamps], np.float32)
    directions = discs[lamp, random.integers(rays, size=lamp.shape)]
    cosine = np.maximum(directions @ receivers.normals.astype(np.float32)[..., None], 0)[..., 0]
    point, ray = np.nonzero(cosine)
    arriving = cosine.copy()
    arriving[point, ray] *= ~receivers.surface.caster.blocked(receivers.origins[point], directions[point, ray])
    tints = (colours / colours.mean(1, keepdims=True)).astype(np.float32)[lamp]
    return (np.stack([arriving, cosine], 1) @ tints).reshape(count, -1)
