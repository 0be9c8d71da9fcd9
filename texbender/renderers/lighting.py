"""What a light gives the shader, and the environment maps that give it."""

import hashlib
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from typing import Protocol

import cv2
import numpy as np
from scipy import fft

from texbender.arrays import Array, compiled, dot, smoothstep, unit
from texbender.errors import InputError
from texbender.files import PathLike, read_bytes
from texbender.renderers.brdf import ROUGHNESS_LEVELS, distribution

_LEVEL_ROWS = (256, 128, 128, 64, 64, 32)  # of the prefiltered map, at each roughness level
_SHAPE_TOLERANCE = 0.05  # in a panorama's width over its height
_LARGEST_HALF = 65504  # the largest half-precision number, which stands in for an overflowed sun
_LOBE_REACH = 40  # radians, times roughness²: the GGX lobe's tail beyond this holds under 0.3%
_STUDIO_ROWS = 128  # enough for such soft lights
_ROOM_RADIANCE = 0.46  # at the horizon
_CEILING_EXCESS = 0.14  # straight up, and as much less straight down
# Each box's direction, radius in degrees, and radiance.
_SOFT_BOXES = (((-5, 7, 6), 20, 4.0), ((8, 1, 4), 28, 1.0), ((2, 5, -8), 24, 2.6))
_SOFT_EDGE = 4  # degrees to each side of a box's rim


@dataclass(frozen=True)
class ShadingPoints:
    """In the unit frame."""

    face: Array  # [P]
    weights: Array  # [P, 3] barycentric
    points: Array  # [P, 3]
    normals: Array  # [P, 3], facing the camera
    towards_camera: Array  # [P, 3]


@dataclass(frozen=True)
class Illumination:
    """The light that arrives at some points, in the form that the shader takes."""

    normals: Array  # [P, 3], those that the light was gathered around
    diffuse: Array  # [P, 3]: what a white matte surface would send back
    specular: Array  # [P, L, 3]: prefiltered radiance at each of ROUGHNESS_LEVELS
    gloss: float = 1.0  # scales the reflection of non-metals; 0 is perfectly matte


class Light(Protocol):
    """Anything that can shine on a mesh."""

    def illuminate(self, at: ShadingPoints) -> Illumination:
        """The light that arrives `at` these points."""


def map_directions(rows: int) -> Array:
    """[rows, 2 rows, 3]: where each texel of an equirectangular map looks. Its middle is +Z and its top +Y."""
    polar = (np.arange(rows)[:, None] + 0.5) * np.pi / rows
    turn = (np.arange(2 * rows) + 0.5) * np.pi / rows - np.pi
    return np.stack(np.broadcast_arrays(np.sin(polar) * np.sin(turn), np.cos(polar), np.sin(polar) * np.cos(turn)), 2)


def solid_angles(rows: int) -> Array:
    """[rows]: of one texel in each row."""
    return -np.diff(np.cos(np.linspace(0, np.pi, rows + 1))) * np.pi / rows


@dataclass(frozen=True)
class Environment:
    """Distant light from all round, as an equirectangular map. It casts no shadows."""

    radiance: Array  # [H, 2H, 3], linear

    @classmethod
    def load(cls, path: PathLike) -> "Environment":
        """The light in the equirectangular .exr or Radiance .hdr file at `path`."""
        data = read_bytes(path)
        radiance = _read_exr(path) if data.startswith(b"\x76\x2f\x31\x01") else None
        if data.startswith(b"#?"):
            decoded = cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_COLOR | cv2.IMREAD_ANYDEPTH)
            radiance = None if decoded is None else decoded[..., ::-1]
        if radiance is None:
            raise InputError(f"Cannot read {path} as a light: it must be a whole, RGB .exr or .hdr file.")
        if abs(radiance.shape[1] / radiance.shape[0] - 2) > _SHAPE_TOLERANCE:
            raise InputError(f"{path} is not an equirectangular panorama: it must be twice as wide as it is high.")
        radiance = np.nan_to_num(radiance.astype(np.float32), posinf=_LARGEST_HALF).clip(0)
        if not radiance.any():
            raise InputError(f"The light {path} is completely black.")
        return cls(radiance)

    @cached_property
    def digest(self) -> str:
        """A hash of the radiance, at half precision."""
        return hashlib.sha256(self.radiance.astype("<f2").tobytes()).hexdigest()

    def resized(self, rows: int) -> Array:
        """[rows, 2 rows, 3]: the radiance, resampled to so many `rows`."""
        method = cv2.INTER_AREA if rows <= len(self.radiance) else cv2.INTER_LINEAR
        return cv2.resize(self.radiance, (2 * rows, rows), interpolation=method)

    @cached_property
    def _prefiltered(self) -> list[Array]:
        return [convolve(self.resized(rows), r) for rows, r in zip(_LEVEL_ROWS, ROUGHNESS_LEVELS, strict=True)]

    def illuminate(self, at: ShadingPoints) -> Illumination:
        """The light that arrives `at` these points."""
        mirrored = map_position(2 * dot(at.normals, at.towards_camera)[:, None] * at.normals - at.towards_camera)
        specular = np.stack([look_up(level, mirrored) for level in self._prefiltered], 1)
        # At roughness 1 the GGX prefilter is exactly the cosine-weighted mean.
        return Illumination(at.normals, look_up(self._prefiltered[-1], map_position(at.normals)), specular)


@cache
def studio() -> Environment:
    """The default light: three white soft boxes in a grey room. Facing the main one, matte shows its base colour."""
    directions = map_directions(_STUDIO_ROWS)
    radiance = _ROOM_RADIANCE + _CEILING_EXCESS * directions[..., 1]
    for towards, radius_deg, strength in _SOFT_BOXES:
        angle = np.degrees(np.arccos((directions @ unit(np.array(towards, float))).clip(-1, 1)))
        radiance = radiance + strength * (1 - smoothstep(angle, radius_deg - _SOFT_EDGE, radius_deg + _SOFT_EDGE))
    return Environment(np.repeat(radiance[..., None], 3, 2).astype(np.float32))


def _read_exr(path: PathLike) -> Array | None:
    import OpenEXR

    try:
        channels = OpenEXR.File(str(Path(path))).channels()
    except (RuntimeError, ValueError):
        return None
    return next((channels[name].pixels[..., :3] for name in ("RGB", "RGBA") if name in channels), None)


def convolve(radiance: Array, roughness: float) -> Array:
    """The map `radiance` [H, 2H, 3] under the GGX prefilter for `roughness`, with view = normal.

    Between two rows the filter depends on the difference in longitude alone, so it is applied by FFT.
    """
    rows = len(radiance)
    polar = ((np.arange(rows) + 0.5) * np.pi / rows).astype(np.float32)
    around = np.cos(np.arange(2 * rows) * np.pi / rows).astype(np.float32)
    spectrum = fft.rfft(radiance, axis=1)
    area = solid_angles(rows).astype(np.float32)
    result = np.empty_like(radiance)
    for row in range(rows):
        near = np.abs(polar - polar[row]) < _LOBE_REACH * roughness**2
        cosine = (
            np.cos(polar[row]) * np.cos(polar[near, None]) + np.sin(polar[row]) * np.sin(polar[near, None]) * around
        )
        cosine = cosine.clip(0, 1).astype(np.float64)
        kernel = distribution(np.sqrt((1 + cosine) / 2), roughness) * cosine * area[near, None]
        mixed = np.einsum("rf,rfc->fc", fft.rfft(kernel, axis=1).real / kernel.sum(), spectrum[near])
        result[row] = fft.irfft(mixed, 2 * rows, axis=0)
    return result.clip(0)


def map_position(directions: Array) -> Array:
    """[2, P]: where `directions` [P, 3] lie on a map, from its top and its left, in units of its height."""
    x, y, z = directions.T
    return np.stack([np.arccos(y.clip(-1, 1)), np.arctan2(x, z) + np.pi]) / np.pi


def look_up(image: Array, position: Array) -> Array:
    """[P, 3]: the map `image` [H, 2H, 3], read bilinearly at `position`, as `map_position` gives it."""
    values = np.empty((position.shape[1], 3), np.float32)
    _read_bilinear(np.ascontiguousarray(image, np.float32), np.ascontiguousarray(position, np.float64), values)
    return values


@compiled
def _read_bilinear(image: Array, position: Array, values: Array) -> None:
    """Rows end at the poles, and columns wrap round."""
    rows, columns, _ = image.shape
    for i in range(len(values)):
        y = position[0, i] * rows - 0.5
        x = position[1, i] * rows - 0.5
        y = min(y, rows - 1.0) if y > 0 else 0.0  # also for NaN, which must not become an index
        x = x if x >= 0 else x + columns if x > -1 else 0.0
        top = int(y)
        left = min(int(x), columns - 1)
        bottom = min(top + 1, rows - 1)
        right = left + 1 if left + 1 < columns else 0
        for c in range(3):
            upper = image[top, left, c] + (x - left) * (image[top, right, c] - image[top, left, c])
            lower = image[bottom, left, c] + (x - left) * (image[bottom, right, c] - image[bottom, left, c])
            values[i, c] = upper + (y - top) * (lower - upper)
