"""The pictures that the viewer shows."""

import base64
import io
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

import texbender
from texbender.apps.viewer.form import Lighting
from texbender.arrays import Array, smoothstep, unit
from texbender.progress import Progress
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
LIGHTS = ["Studio", *_SKIES]

THUMBNAIL_SIDE = 128  # pixels
_JPEG_QUALITY = 88  # a thin outline stays crisp
_LIT_SIDE = 512  # pixels
_TURNTABLE_SIDE = 384  # pixels
_TURNTABLE_FRAMES = 36  # one for every 10°
_ELEVATION = 15  # degrees, of the camera for both
_OCCLUSION_SAMPLES = 12  # rays from each point: few, since a visitor is waiting
# The error curve's plot, in the units of its SVG.
_PLOT_LEFT = 20
_PLOT_BOTTOM = 130
_PLOT_WIDTH = 270
_PLOT_HEIGHT = 105


def data_url(pixels: Array) -> str:
    """A data URL of the RGB or grey bytes `pixels`."""
    encoded = io.BytesIO()
    Image.fromarray(pixels).save(encoded, "JPEG", quality=_JPEG_QUALITY, subsampling=0)
    return f"data:image/jpeg;base64,{base64.b64encode(encoded.getvalue()).decode()}"


def error_curve(errors: list[float], steps: int) -> str:
    """The `errors` of the first of a model's `steps`, as SVG."""
    top = max(errors) + 1e-9
    points = [
        (_PLOT_LEFT + _PLOT_WIDTH * step / max(steps - 1, 1), _PLOT_BOTTOM - _PLOT_HEIGHT * error / top)
        for step, error in enumerate(errors)
    ]
    dots = "".join(f'<circle cx="{x:.1f}" cy="{y:.1f}" r="3"/>' for x, y in points)
    line = " ".join(f"{x:.1f},{y:.1f}" for x, y in points)
    return (
        '<svg viewBox="0 0 300 150" role="img" aria-label="Error by step" fill="currentColor" font-size="16">'
        f'<text x="20" y="14">Error at step {len(errors)} of {steps}: {errors[-1]:.1%}</text>{dots}'
        '<g fill="none" stroke="currentColor"><path d="M20 20V130H295" opacity=".4"/>'
        f'<polyline points="{line}"/></g></svg>'
    )


def on_grey(rgba: Array) -> Array:
    """The bytes `rgba` [H, W, 4] over a light grey, as RGB."""
    backdrop = Image.new("RGBA", rgba.shape[1::-1], "#d8d8d8")
    return np.asarray(Image.alpha_composite(backdrop, Image.fromarray(rgba)))[..., :3]


def write_lit(asset: Asset, lighting: Lighting, device: str, folder: Path) -> Path:
    """Render `asset` under `lighting` on `device`, and return the PNG file that is written in `folder`."""
    rig = _rig_for(lighting.name)
    image = texbender.render(
        asset, azimuth=lighting.degrees, elevation=_ELEVATION, size=_LIT_SIDE, rig=rig, device=device
    )
    path = folder / f"{lighting.name.lower()}.png"
    Image.fromarray(on_grey(np.asarray(image))).save(path)
    return path


def write_turntable(asset: Asset, device: str, folder: Path, progress: Progress) -> Path:
    """Render `asset` from all around on `device`, reporting to `progress`, and return the movie in `folder`."""
    path = folder / f"turntable{best_movie_suffix()}"
    view: dict[str, Any] = {"azimuth": Lighting.degrees, "elevation": _ELEVATION, "size": _TURNTABLE_SIDE}
    with progress.stage("turntable"):
        frames = []
        for frame in texbender.turntable(
            asset, frames=_TURNTABLE_FRAMES, rig=_rig_for("Studio"), device=device, **view
        ):
            frames.append(frame)
            progress.advance(len(frames) / _TURNTABLE_FRAMES)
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
