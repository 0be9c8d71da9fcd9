"""The pictures and 3D previews that the viewer shows."""

from pathlib import Path

import cv2
import numpy as np
import torch
from PIL import Image

from texbender.arrays import Array, smoothstep, to_bytes, unit
from texbender.assets.gltf import Document
from texbender.assets.mesh import Mesh
from texbender.assets.pictures import encode_png
from texbender.assets.prune import drop_textures, prune
from texbender.recovery import overlays
from texbender.recovery.aligner import Aligner
from texbender.recovery.alignment import Alignment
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
LIGHTS = ["Studio", *_SKIES]
_PICTURE_SIDE = 768  # pixels
_INVENTED = np.array([255, 0, 200])


def matted(alignment: Alignment) -> Array:
    """The picture, faded to blue outside its matte."""
    return overlays.matted(alignment, _PICTURE_SIDE)


def outlined(aligner: Aligner, alignment: Alignment) -> Array:
    """The same, with the mesh's outline and creases."""
    return overlays.outlined(alignment, aligner.finder.fine, _PICTURE_SIDE)


def pose_thumbnail(aligner: Aligner, alignment: Alignment, camera: Camera) -> Array:
    """The bare mesh from that camera, cropped to the matte."""
    left, top, width, height = cv2.boundingRect((alignment.matte > 0.5).astype(np.uint8))
    side = round(1.2 * max(width, height))
    camera = camera.cropped(left + (width - side) // 2, top + (height - side) // 2, side, side).resized(256, 256)
    layer, pixels = aligner.visibility.layers(camera)[0], np.full(256 * 256, 0.95)
    pixels[layer.pixel] = 0.2 + 0.6 * np.abs(
        aligner.surface.normals[layer.face] @ unit(camera.rotation.T @ [0.4, 0.6, 1])
    )
    return cv2.resize(to_bytes(pixels.reshape(256, 256)), (128, 128), interpolation=cv2.INTER_AREA)


def error_curve(errors: list[float], steps: int) -> str:
    """As SVG."""
    top = max(errors) + 1e-9
    points = [(20 + 270 * n / max(steps - 1, 1), 130 - 105 * error / top) for n, error in enumerate(errors)]
    dots = "".join(f'<circle cx="{x:.1f}" cy="{y:.1f}" r="3"/>' for x, y in points)
    line = " ".join(f"{x:.1f},{y:.1f}" for x, y in points)
    return (
        '<svg viewBox="0 0 300 150" role="img" aria-label="Error by step" fill="currentColor" font-size="12">'
        f'<text x="20" y="14">Error at step {len(errors)} of {steps}: {errors[-1]:.1%}</text>{dots}'
        '<g fill="none" stroke="currentColor"><path d="M20 20V130H295" opacity=".4"/>'
        f'<polyline points="{line}"/></g></svg>'
    )


def enlarged(picture: Array, side: int = 288) -> Array:
    zoom = max(side // max(picture.shape[:2]), 1)
    return picture.repeat(zoom, 0).repeat(zoom, 1)


def on_grey(rgba: Array) -> Array:
    return np.asarray(Image.alpha_composite(Image.new("RGBA", rgba.shape[1::-1], "#d8d8d8"), Image.fromarray(rgba)))[
        ..., :3
    ]


def write_preview(document: Document, path: Path) -> Path:
    """For the browser, which would fetch a decoder for KTX2 from the internet."""
    document = document.copy()
    textures = document.json.get("textures", [])
    drop_textures(
        document, {n for n, texture in enumerate(textures) if "KHR_texture_basisu" in texture.get("extensions", {})}
    )
    for listing in ("extensionsUsed", "extensionsRequired"):
        document.json[listing] = [name for name in document.json.get(listing, []) if name != "KHR_texture_basisu"]
    prune(document)
    path.write_bytes(document.to_glb())
    return path


def with_invented_marked(result: Result) -> Document:
    """What no picture shows is tinted magenta."""
    document = result.document.copy()
    for maps in result.maps:
        assert maps.seen is not None
        step = max(len(maps.seen) // 1024, 1)
        marked, unseen = maps.base_colour[::step, ::step].copy(), 0.75 * (1 - maps.seen[::step, ::step, None] / 255)
        marked[..., :3] = marked[..., :3] + unseen * (_INVENTED - marked[..., :3])
        document.views = [encode_png(marked) if view is maps.png["base_color"] else view for view in document.views]
    return document


def renderer_for(mesh: Mesh, light: str, device: torch.device) -> AssetRenderer:
    environment = studio()
    if light in _SKIES:
        (sky, ground, sun, colour), directions = map(np.array, _SKIES[light]), map_directions(64)
        radiance = ground + smoothstep(directions[..., 1:2], -0.1, 0.1) * (sky - ground)
        radiance += smoothstep(directions @ unit(sun), 0.992, 0.998)[..., None] * colour
        environment = Environment(radiance.astype(np.float32))
    return AssetRenderer(mesh, Rig(RenderSettings(occlusion_samples=12), environment), device)
