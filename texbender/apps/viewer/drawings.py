"""The pictures and 3D previews that the viewer shows."""

import base64
import io
from pathlib import Path

import cv2
import numpy as np
import torch
from PIL import Image

from texbender.alignment import overlays
from texbender.alignment.aligner import Aligner
from texbender.alignment.view import View
from texbender.apps.viewer.form import Lighting
from texbender.arrays import Array, smoothstep, to_bytes, unit
from texbender.assets.gltf import Document
from texbender.assets.mesh import Mesh
from texbender.assets.movies import best_movie_suffix, write_movie
from texbender.assets.pictures import encode_png
from texbender.assets.prune import drop_textures, prune
from texbender.capture.window import Window, bounds_of
from texbender.progress import Progress
from texbender.renderers.asset import AssetRenderer
from texbender.renderers.camera import Camera
from texbender.renderers.lighting import Environment, map_directions, studio
from texbender.renderers.rig import RenderSettings, Rig
from texbender.texturing.result import Result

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

_PICTURE_SIDE = 1280  # pixels: enough to zoom in on an edge
_THUMBNAIL_SIDE = 128  # pixels
_THUMBNAIL_MARGIN = 1.2  # times the object's size
_ORBIT_DISTANCE = 3.6  # mesh radii, from which the whole mesh fits in the field of view below
_ORBIT_FOV = 35  # degrees
_CLAY_LIGHT = unit(np.array([0.4, 0.6, 1]))  # in the camera's frame
# Greys from 0 to 1, such that even a face that is lit head-on stands out from the backdrop.
_CLAY_BACKDROP = 0.95
_CLAY_AMBIENT = 0.2
_CLAY_DIFFUSE = 0.6
_JPEG_QUALITY = 88  # a thin outline stays crisp
_LIT_SIDE = 512  # pixels
_TURNTABLE_SIDE = 384  # pixels
_TURNTABLE_FRAMES = 36  # one for every 10°
_ELEVATION = 15  # degrees, of the camera for both
_OCCLUSION_SAMPLES = 12  # rays from each point: few, since a visitor is waiting
_MARKED_SIDE = 1024  # texels: the marked preview's maps are thinned to about this, to be quick to send
_INVENTED = np.array([255, 0, 200])  # magenta, which few objects are
_INVENTED_OPACITY = 0.75  # lets the invented pattern show through
_KTX2 = "KHR_texture_basisu"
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


def outlined(aligner: Aligner, alignment: View) -> Array:
    """The `alignment`'s picture as RGB bytes, faded outside its cut-out, with the outline of `aligner`'s mesh.

    If nothing is cut out, it is the picture alone.
    """
    if not alignment.mask.any():
        return to_bytes(Window.whole(alignment.mask.shape, _PICTURE_SIDE).crop(alignment.rgb))
    return overlays.outlined(alignment, aligner.finder.fine, _PICTURE_SIDE)


def picture_thumbnail(alignment: View) -> Array:
    """The `alignment`'s whole picture, small, as RGB bytes."""
    return to_bytes(Window.whole(alignment.mask.shape, _THUMBNAIL_SIDE).crop(alignment.rgb))


def pose_thumbnail(aligner: Aligner, alignment: View, camera: Camera) -> Array:
    """The bare mesh of `aligner` from `camera`, cropped to `alignment`'s cut-out, as grey bytes."""
    left, top, width, height = bounds_of(alignment.mask)
    side = round(_THUMBNAIL_MARGIN * max(width, height))
    return _in_clay(aligner, camera.cropped(left + (width - side) // 2, top + (height - side) // 2, side, side))


def orbit_camera(azimuth: float, elevation: float) -> Camera:
    """A camera in the unit frame that sees the whole mesh from `azimuth` and `elevation`, in degrees."""
    return Camera.orbit(np.zeros(3), _ORBIT_DISTANCE, azimuth, elevation, _ORBIT_FOV, _THUMBNAIL_SIDE)


def orbit_thumbnail(aligner: Aligner, azimuth: float, elevation: float) -> Array:
    """The whole bare mesh of `aligner` from `azimuth` and `elevation`, in degrees, as grey bytes."""
    return _in_clay(aligner, orbit_camera(azimuth, elevation))


def _in_clay(aligner: Aligner, camera: Camera) -> Array:
    side = 2 * _THUMBNAIL_SIDE  # for smooth edges
    layer = aligner.visibility.layers(camera.resized(side, side))[0]
    facing = np.abs(aligner.surface.normals[layer.face] @ camera.rotation.T @ _CLAY_LIGHT)
    pixels = np.full(side * side, _CLAY_BACKDROP)
    pixels[layer.pixel] = _CLAY_AMBIENT + _CLAY_DIFFUSE * facing
    return cv2.resize(to_bytes(pixels.reshape(side, side)), (_THUMBNAIL_SIDE,) * 2, interpolation=cv2.INTER_AREA)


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


def write_preview(document: Document, path: Path) -> Path:
    """Write `document` as a GLB for the page's 3D view, and return its `path`.

    KTX2 maps are left out, since the browser would fetch their decoder from the internet.
    """
    document = document.copy()
    textures = document.json.get("textures", [])
    drop_textures(document, {n for n, texture in enumerate(textures) if _KTX2 in texture.get("extensions", {})})
    for listing in ("extensionsUsed", "extensionsRequired"):
        document.json[listing] = [name for name in document.json.get(listing, []) if name != _KTX2]
    prune(document)
    path.write_bytes(document.to_glb())
    return path


def with_invented_marked(result: Result) -> Document:
    """The result's document, in which what no picture shows is tinted magenta."""
    document = result.document.copy()
    for maps in result.maps:
        assert maps.seen is not None
        step = max(len(maps.seen) // _MARKED_SIDE, 1)
        marked = maps.base_colour[::step, ::step].copy()
        unseen = _INVENTED_OPACITY * (1 - maps.seen[::step, ::step, None] / 255)
        marked[..., :3] = marked[..., :3] + unseen * (_INVENTED - marked[..., :3])
        document.views = [encode_png(marked) if view is maps.png["base_color"] else view for view in document.views]
    return document


def write_lit(mesh: Mesh, lighting: Lighting, device: torch.device, folder: Path) -> Path:
    """Render `mesh` under `lighting` on `device`, and return the PNG file that is written in `folder`."""
    renderer = _renderer_for(mesh, lighting.name, device)
    image = renderer.image(renderer.orbit(lighting.degrees, _ELEVATION, _LIT_SIDE))
    path = folder / f"{lighting.name.lower()}.png"
    path.write_bytes(encode_png(on_grey(np.asarray(image))))
    return path


def write_turntable(mesh: Mesh, device: torch.device, folder: Path, progress: Progress) -> Path:
    """Render `mesh` from all around on `device`, reporting to `progress`, and return the movie in `folder`."""
    path = folder / f"turntable{best_movie_suffix()}"
    with progress.stage("turntable"):
        renderer = _renderer_for(mesh, "Studio", device)
        frames = []
        for share in np.arange(_TURNTABLE_FRAMES) / _TURNTABLE_FRAMES:
            progress.advance(share)
            frames.append(renderer.image(renderer.orbit(Lighting.degrees + 360 * share, _ELEVATION, _TURNTABLE_SIDE)))
        write_movie(path, frames)
    return path


def _renderer_for(mesh: Mesh, light: str, device: torch.device) -> AssetRenderer:
    environment = studio()
    if light in _SKIES:
        sky, ground, sun, colour = map(np.array, _SKIES[light])
        directions = map_directions(_SKY_ROWS)
        radiance = ground + smoothstep(directions[..., 1:2], *_HORIZON) * (sky - ground)
        radiance += smoothstep(directions @ unit(sun), *_SUN_EDGE)[..., None] * colour
        environment = Environment(radiance.astype(np.float32))
    return AssetRenderer(mesh, Rig(RenderSettings(occlusion_samples=_OCCLUSION_SAMPLES), environment), device)
