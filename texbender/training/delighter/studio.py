"""A fast stand-in for a path tracer: trace one view's rays once, then light and paint it many times.

Every ray ends in one table of radiances: the panorama's texels, then the floor's, then the mesh's faces.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import cv2
import numpy as np
from numpy.random import Generator

from texbender.appearance.gbuffer import FLOOR, FLOOR_REACH, MESH, GBuffer
from texbender.appearance.lamps import Receivers
from texbender.appearance.transport import lobe
from texbender.arrays import (
    GOLDEN_ANGLE,
    Array,
    dot,
    interpolate,
    length,
    mixed,
    sphere_directions,
    tangent_frame,
    to_linear,
    unit,
)
from texbender.geometry.surface import RAY_OFFSET
from texbender.renderers import brdf
from texbender.renderers.camera import Camera
from texbender.renderers.lighting import map_position
from texbender.training.delighter.paints import Blank
from texbender.training.delighter.rooms import ROWS, Room

FLOOR_SIDE = 128  # texels
_SHADOW_SIDE = 28  # points along the floor, at which the object's shadow is traced
_SKY_TEXELS = 2 * ROWS**2
_DIFFUSE_RAYS = 10
_GLOSSY_RAYS = 5
_LAMP_RAYS = 3
_TILE = 3  # pixels; neighbours within a tile use different rays, and are then averaged
_RAY_SHARE = 0.88  # of a roughness, spread by the rays; the panorama is blurred by the rest
_BLUR_SHARE = 0.78
_OPENNESS = 0.6  # how much light reaches a face that another face looks at
_LEAST_FACING = 0.02  # a cosine
_FLOOR_BLUR = 0.3, 6  # texels: the first, plus the second times the roughness squared
_SMOOTH = 0.3  # a roughness under which reflections keep some of their sharpness
_MOST_SHARPNESS = 0.8
_ROUGH = 0.45  # and one over which they are denoised twice
_FARTHEST = 1e3  # mesh radii
_FLOOR_RAYS = 20  # towards the sky
_FLOOR_LAMP_STRIDE = 5  # every so many of the lamps cast the floor's shadow
_SKY_BAND = slice(_SKY_TEXELS // 12, _SKY_TEXELS * 5 // 12)  # the texels that mostly light the floor
_SAME_NORMAL = 0.25
_SAME_PLACE = 0.1  # mesh radii
_BUMP_WIDTHS = 1, 8  # pixels
_GLASS_BOUNCES = 5
_FLASH_ON_FLOOR = 0.4  # of what a facing surface gets


@dataclass(frozen=True)
class Light:
    """What reaches the P points of one view."""

    diffuse: Array  # [P, 3]
    reflected: Array  # [R, P, 3], at each of the studio's roughnesses
    backdrop: Array  # [H, W, 3], the whole frame without the object
    table: Array  # [T, 3]: the radiance at the end of any ray


@dataclass(frozen=True)
class _Rays:
    entry: Array  # [P, K], in the table
    weight: Array  # [P, K], summing to one


class Studio:
    """One view of one mesh. `receivers` may have other normals than the G-buffer's, as a real object has.

    `brushing` over one stretches the reflections of the middle roughness upwards, as on turned metal.
    """

    def __init__(
        self, gbuffer: GBuffer, receivers: Receivers, frame: Camera, roughnesses: Array, brushing: float
    ) -> None:
        self.gbuffer = gbuffer
        self.receivers = receivers
        self.frame = frame
        self.roughnesses = roughnesses
        row, column = np.divmod(gbuffer.pixel, gbuffer.camera.width)
        self.slot = row % _TILE * _TILE + column % _TILE
        self.facing = dot(receivers.normals, gbuffer.at.towards_camera).clip(_LEAST_FACING, 1)
        self.fresnel = np.stack([brdf.split_sum(self.facing, roughness) for roughness in roughnesses])
        self.diffuse_rays = self._traced(None, 1)
        stretches = zip(roughnesses, (1, brushing, 1), strict=True)
        self.glossy_rays = [self._traced(_RAY_SHARE * roughness, stretch) for roughness, stretch in stretches]
        entries = np.concatenate([rays.entry.ravel() for rays in (self.diffuse_rays, *self.glossy_rays)])
        self.faces = np.flatnonzero(np.bincount(entries)[_SKY_TEXELS + FLOOR_SIDE**2 :])

    @cached_property
    def blank(self) -> Blank:
        """The G-buffer's points, and then the middle of each face that a ray meets."""
        surface = self.gbuffer.surface
        face = np.r_[self.gbuffer.at.face, self.faces]
        weights = np.r_[self.gbuffer.at.weights, np.full((len(self.faces), 3), 1 / 3)]
        colour = to_linear(surface.mesh.attributes(face, weights)[:, :3])
        return Blank(colour, interpolate(surface.corners[face], weights), surface.normals[face], surface.part[face])

    def lit(self, room: Room, floor_colour: Array | None, face_colour: Array, random: Generator) -> Light:
        """Light the view.

        Args:
            room: The panorama.
            floor_colour: [FLOOR_SIDE, FLOOR_SIDE, 3] linear, or None for no floor.
            face_colour: Linear, for each face that a ray meets.
            random: For the room's turn and its lamps.

        Returns:
            The light at each point, and the backdrop.
        """
        roll = int(random.integers(2 * ROWS))
        directions, colours = room.lamps(_LAMP_RAYS * _TILE**2, random)
        cos = np.cos(roll * np.pi / ROWS)
        sin = np.sin(roll * np.pi / ROWS)
        directions = directions @ np.array([[cos, 0, -sin], [0, 1, 0], [sin, 0, cos]]) @ self.gbuffer.frame

        def texels(panorama: Array) -> Array:
            return np.roll(panorama, roll, 1).reshape(-1, 3)

        soft = texels(room.soft)
        if floor_colour is None:
            floor = np.broadcast_to(soft[_SKY_TEXELS // 2 :].mean(0), (FLOOR_SIDE, FLOOR_SIDE, 3))
        else:
            floor = floor_colour * self._floor_light(soft, directions, colours)
            colours = colours * (directions @ self.gbuffer.frame[1] > 0)[:, None]
        floor = floor.astype(np.float32)
        normals = self.gbuffer.surface.normals[self.faces]
        down = (1 - normals @ self.gbuffer.frame[1:2].T) / 2
        on_faces = (1 - down**2) * texels(room.blurred(1))[self._sky_entry(normals)] + down**2 * floor.mean((0, 1))
        faces = np.zeros((len(self.gbuffer.surface.faces), 3))
        faces[self.faces] = _OPENNESS * face_colour * on_faces

        def gathered(rays: _Rays, sky: Array, floor_blur: float) -> Array:
            ground = cv2.GaussianBlur(floor, (0, 0), floor_blur).reshape(-1, 3)
            return mixed(np.concatenate([sky, ground, faces], dtype=np.float32), rays.entry, rays.weight)

        diffuse = gathered(self.diffuse_rays, soft, 2) + self._lamp_light(directions, colours)
        reflected = []
        for roughness, rays in zip(self.roughnesses, self.glossy_rays, strict=True):
            floor_blur = _FLOOR_BLUR[0] + _FLOOR_BLUR[1] * roughness**2
            raw = gathered(rays, texels(room.blurred(_BLUR_SHARE * roughness)), floor_blur)
            smooth = self._denoised(raw)
            sharp = random.uniform(0, _MOST_SHARPNESS) if roughness < _SMOOTH else 0
            reflected.append(self._denoised(smooth) if roughness > _ROUGH else smooth + sharp * (raw - smooth))
        table = np.concatenate([texels(room.radiance), floor.reshape(-1, 3)])
        return Light(self._denoised(self._denoised(diffuse)), np.stack(reflected), table[self._backdrop_entry], table)

    def through_glass(self, light: Light, index: float) -> Array:
        """[P, 3]: what would show of a `light` through the mesh, if it were glass of that refractive `index`."""
        surface = self.gbuffer.surface
        points = self.gbuffer.at.points.copy()
        directions = _refracted(-self.gbuffer.at.towards_camera, self.receivers.normals, 1 / index)
        is_inside = np.ones(len(points), bool)
        going = np.arange(len(points))
        for _ in range(_GLASS_BOUNCES):
            hits = surface.caster.cast(points[going] + RAY_OFFSET * directions[going], directions[going])
            met = hits.face >= 0
            going = going[met]
            points[going] = interpolate(surface.corners[hits.face[met]], hits.weights[met])
            normals = unit(interpolate(surface.shading_corners[hits.face[met]], hits.weights[met]))
            normals *= -np.sign(dot(normals, directions[going]))[:, None]
            ratio = np.where(is_inside[going], index, 1 / index)[:, None]
            directions[going] = _refracted(directions[going], normals, ratio)
            is_inside[going] ^= dot(directions[going], normals) < 0
        return light.table[self._open_entry(points, directions)]

    def flashed(self, light: Light, ambient: float, floor_colour: Array | None) -> Light:
        """The `light` dimmed to `ambient`, and with a flash at the camera, which also reaches any `floor_colour`."""
        distance = length(self.frame.position - self.gbuffer.at.points)
        fall_off = ((np.median(distance) / distance) ** 2)[:, None]
        facing = self.facing[:, None]
        glare = np.stack([np.pi * lobe(facing, facing, facing, roughness) for roughness in self.roughnesses])
        backdrop = ambient * light.backdrop
        if floor_colour is not None:
            on_floor = self._backdrop_entry >= _SKY_TEXELS
            backdrop[on_floor] += (
                _FLASH_ON_FLOOR * floor_colour.reshape(-1, 3)[self._backdrop_entry[on_floor] - _SKY_TEXELS]
            )
        diffuse = ambient * light.diffuse + fall_off * facing
        return replace(
            light, diffuse=diffuse, reflected=ambient * light.reflected + fall_off * glare, backdrop=backdrop
        )

    def _traced(self, roughness: float | None, stretch: float) -> _Rays:
        """Rays about the normal by the cosine, or about the mirror direction by GGX."""
        count = _DIFFUSE_RAYS if roughness is None else _GLOSSY_RAYS
        index = np.arange(count) * _TILE**2 + self.slot[:, None] + 0.5
        share = index / (count * _TILE**2)
        turn = index * GOLDEN_ANGLE
        cosine = np.sqrt(1 - share if roughness is None else (1 - share) / (1 - share + roughness**4 * share))
        sine = np.sqrt(1 - cosine**2)
        normals = self.receivers.normals
        axes = np.stack([*tangent_frame(normals), normals], 1)
        directions = unit(np.stack([sine * np.cos(turn) / stretch, sine * np.sin(turn) * stretch, cosine], 2)) @ axes
        weight = np.ones(index.shape)
        if roughness is not None:
            towards = self.gbuffer.at.towards_camera[:, None]
            along = dot(directions, towards)
            directions = 2 * along[..., None] * directions - towards
            rising = dot(directions, normals[:, None]).clip(0)
            weight = brdf.masking(self.facing[:, None], rising, roughness) * rising * along.clip(0) / cosine + 1e-9
        directions = directions.reshape(-1, 3)
        ends = self.gbuffer.trace(np.repeat(self.receivers.origins, count, 0), directions)
        entry = np.where(ends.kind == FLOOR, self._floor_entry(ends.points), self._sky_entry(directions))
        entry = np.where(ends.kind == MESH, _SKY_TEXELS + FLOOR_SIDE**2 + ends.face, entry)
        return _Rays(entry.reshape(-1, count), (weight / weight.sum(1, keepdims=True)).astype(np.float32))

    def _sky_entry(self, directions: Array) -> Array:
        row, column = (map_position((directions @ self.gbuffer.frame.T).astype(np.float32)) * ROWS).astype(int)
        return row.clip(0, ROWS - 1) * 2 * ROWS + column % (2 * ROWS)

    def _floor_entry(self, points: Array) -> Array:
        along = (points @ self.gbuffer.frame[::2].T / FLOOR_REACH + 1) / 2
        return _SKY_TEXELS + (along * FLOOR_SIDE).astype(int).clip(0, FLOOR_SIDE - 1) @ [FLOOR_SIDE, 1]

    @cached_property
    def _backdrop_entry(self) -> Array:
        rays = self.frame.rays(np.arange(self.frame.width * self.frame.height))
        return self._open_entry(np.broadcast_to(self.frame.position, rays.shape), rays).reshape(self.frame.height, -1)

    def _open_entry(self, origins: Array, directions: Array) -> Array:
        """Where rays end if the mesh is out of their way."""
        distance = self.gbuffer.floor_distance(origins, directions)
        on_floor = self._floor_entry(origins + np.minimum(distance, _FARTHEST)[:, None] * directions)
        return np.where(np.isfinite(distance), on_floor, self._sky_entry(directions))

    @cached_property
    def _floor_points(self) -> Array:
        """[S², 3], over the middle half of the floor."""
        across, along = (np.indices((_SHADOW_SIDE,) * 2).reshape(2, -1) + 0.5) / _SHADOW_SIDE - 0.5
        height = np.full(len(across), self.gbuffer.floor_height)
        return np.c_[across * FLOOR_REACH, height, along * FLOOR_REACH] @ self.gbuffer.frame

    def _open_from_floor(self, directions: Array) -> Array:
        """[S², D]: each direction's cosine, where the object is not in its way."""
        points = self._floor_points
        rays = np.repeat(points, len(directions), 0), np.tile(directions, (len(points), 1))
        free = ~self.gbuffer.surface.caster.blocked(*rays).reshape(len(points), -1)
        return free * (directions @ self.gbuffer.frame[1]).clip(0)

    @cached_property
    def _floor_openness(self) -> Array:
        upward = sphere_directions(2 * _FLOOR_RAYS)[:_FLOOR_RAYS]
        return self._open_from_floor(upward @ self.gbuffer.frame).sum(1, keepdims=True) / upward[:, 1].sum()

    def _floor_light(self, soft: Array, directions: Array, colours: Array) -> Array:
        sky = soft[_SKY_BAND].mean(0)
        some = slice(None, None, _FLOOR_LAMP_STRIDE)
        lamps = self._open_from_floor(directions[some]) @ colours[some] / len(colours[some])
        light = (sky * self._floor_openness + lamps).reshape(_SHADOW_SIDE, _SHADOW_SIDE, 3)
        middle = cv2.resize(light, (FLOOR_SIDE // 2,) * 2)
        return np.pad(middle, [(FLOOR_SIDE // 4,) * 2] * 2 + [(0, 0)], "edge")

    def _lamp_light(self, directions: Array, colours: Array) -> Array:
        chosen = np.arange(_LAMP_RAYS) * _TILE**2 + self.slot[:, None]
        cosine = dot(directions[chosen], self.receivers.normals[:, None]).clip(0)
        point, ray = np.nonzero(cosine)
        blocked = self.gbuffer.surface.caster.blocked(self.receivers.origins[point], directions[chosen[point, ray]])
        cosine[point[blocked], ray[blocked]] = 0
        return mixed(colours, chosen, cosine / _LAMP_RAYS)

    @cached_property
    def _neighbours(self) -> _Rays:
        """The tile around each pixel, as far as it shows the same smooth surface."""
        count = len(self.gbuffer.pixel)
        number = np.pad(self.gbuffer.gridded(np.arange(1, count + 1)), 1) - 1
        row, column = np.divmod(self.gbuffer.pixel, self.gbuffer.camera.width)
        index = np.stack([number[row + down, column + across] for down, across in np.ndindex(_TILE, _TILE)], 1)
        keys = np.c_[self.receivers.normals / _SAME_NORMAL, self.gbuffer.at.points / _SAME_PLACE].astype(np.float32)
        apart = keys[index] - keys[:, None]
        weight = (index >= 0) * np.exp(-(dot(apart, apart) ** 2))
        return _Rays(index.clip(0), weight / weight.sum(1, keepdims=True))

    def _denoised(self, light: Array) -> Array:
        return mixed(light, self._neighbours.entry, self._neighbours.weight)


def _refracted(directions: Array, normals: Array, ratio: Array | float) -> Array:
    """By Snell's law, with `normals` against the `directions`. A ray that cannot pass is reflected."""
    cosine = -dot(directions, normals)[:, None]
    square = 1 - ratio**2 * (1 - cosine**2)
    passed = ratio * directions + (ratio * cosine - np.sqrt(square.clip(0))) * normals
    return unit(np.where(square > 0, passed, directions + 2 * cosine * normals))


def with_bumps(gbuffer: GBuffer, receivers: Receivers, slope: float, random: Generator) -> Receivers:
    """The `receivers` of a `gbuffer`, with `random` relief of that `slope`, which the mesh lacks."""
    noise = cv2.GaussianBlur(random.normal(size=(*gbuffer.shape, 3)), (0, 0), random.uniform(*_BUMP_WIDTHS))
    noise = noise.reshape(-1, 3)[gbuffer.pixel] / noise.std() * slope
    return Receivers(receivers.surface, receivers.origins, unit(receivers.normals + noise))
