"""The pictures that the viewer shows."""

import io
from pathlib import Path
from typing import Any, Literal

import numpy as np
from PIL import Image

import texbender
from texbender.arrays import Array, smoothstep, unit
from texbender.progress import Listener
from texbender.toolkit import (
    Asset,
    Environment,
    RenderSettings,
    Rig,
    best_movie_suffix,
    map_directions,
    studio,
    write_movie,
)

# The sky's and the ground's colours, the direction of the sun, and its colour.
_SKIES = {
    "Noon": ((0.35, 0.45, 0.65), (0.25, 0.22, 0.18), (0.4, 1, 0.5), (80, 76, 68)),
    "Sunset": ((0.2, 0.2, 0.35), (0.1, 0.07, 0.06), (-1, 0.25, 0.6), (110, 55, 22)),
    "Overcast": ((1, 1, 1.05), (0.3, 0.3, 0.3), (0, 1, 0), (0, 0, 0)),
    "Night": ((0.04, 0.06, 0.12), (0.01, 0.01, 0.02), (0.8, 0.6, 0.5), (14, 18, 30)),
}
_SUN_EDGE = (0.992, 0.998)  # cosines, between which its disc fades in
_HORIZON = (-0.1, 0.1)  # sines of elevation, between which the ground fades into the sky
_SKY_ROWS = 64  # of its panorama: enough to put several texels on the sun

LightName = Literal["Studio", "Noon", "Sunset", "Overcast", "Night"]

FIRST_AZIMUTH = 30.0  # degrees
THUMBNAIL_SIDE = 128  # pixels
_JPEG_QUALITY = 88  # a thin outline stays crisp
_LIT_SIDE = 512  # pixels
_TURNTABLE_SIDE = 384  # pixels
_TURNTABLE_FRAMES = 36  # one for every 10°
_ELEVATION = 15  # degrees, of the camera for both
_OCCLUSION_SAMPLES = 12  # rays from each point: few, since a visitor is waiting


def jpeg(pixels: Array) -> bytes:
    """The JPEG file of the RGB or grey bytes `pixels`."""
    encoded = io.BytesIO()
    Image.fromarray(pixels).save(encoded, "JPEG", quality=_JPEG_QUALITY, subsampling=0)
    return encoded.getvalue()


def png(pixels: Array) -> bytes:
    """The PNG file of the RGB or RGBA bytes `pixels`."""
    encoded = io.BytesIO()
    Image.fromarray(pixels).save(encoded, "PNG")
    return encoded.getvalue()


def on_grey(rgba: Array) -> Array:
    """The bytes `rgba` [H, W, 4] over a light grey, as RGB."""
    backdrop = Image.new("RGBA", rgba.shape[1::-1], "#d8d8d8")
    return np.asarray(Image.alpha_composite(backdrop, Image.fromarray(rgba)))[..., :3]


def lit(asset: Asset, light: LightName, degrees: float, device: str) -> Array:
    """[S, S, 3] bytes: `asset` under that `light`, from so many `degrees` around, rendered on `device`."""
    view: dict[str, Any] = {"azimuth": degrees, "elevation": _ELEVATION, "size": _LIT_SIDE}
    return on_grey(np.asarray(texbender.render(asset, rig=_rig_for(light), device=device, **view)))


def write_turntable(asset: Asset, device: str, folder: Path, listener: Listener) -> Path:
    """Render `asset` from all around on `device`, reporting to `listener`, and return the movie in `folder`."""
    path = folder / f"turntable{best_movie_suffix()}"
    view: dict[str, Any] = {"azimuth": FIRST_AZIMUTH, "elevation": _ELEVATION, "size": _TURNTABLE_SIDE}
    frames = []
    listener("turntable", 0)
    for frame in texbender.turntable(asset, frames=_TURNTABLE_FRAMES, rig=_rig_for("Studio"), device=device, **view):
        frames.append(frame)
        listener("turntable", len(frames) / _TURNTABLE_FRAMES)
    write_movie(path, frames)
    return path


def _rig_for(light: str) -> Rig:
    environment = studio()
    if light in _SKIES:
        sky, ground, sun, colour = map(np.array, _SKIES[light])
        directions = map_directions(_SKY_ROWS)
        radiance = ground + smoothstep(directions[..., 1:2], *_HORIZON) * (sky - ground)
        radiance += smoothstep(directions @ unit(sun), *_SUN_EDGE)[..., None] * colour
        environment = Environment(radiance.astype(np.float32))
    return Rig(RenderSettings(occlusion_samples=_OCCLUSION_SAMPLES), environment)
