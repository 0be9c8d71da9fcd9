"""Draw the README's pictures: path-trace an object of our own, run the default command on it, and show the result.

The meshes, pictures and results are left in out/figures. A picture that is there already is not traced again.
"""

import argparse
import subprocess
import sys
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont
from props import objects, rooms, tracing
from props.parts import Part, srgb, write_bare

import texbender
from texbender.arrays import Array

ROOT = Path(__file__).parent.parent
WORK = ROOT / "out" / "figures"
PICTURE_SIZE = (800, 600)  # pixels
SAMPLES = 64  # in each pixel, which leaves about as much noise as a phone does indoors
LENS_DEGREES = 40
TABLE_HALF_SIDE = 12
WINDOW_DEGREES = 150  # around the panorama, which puts the window behind the camera's left shoulder

PANEL_HEIGHT = 360  # pixels
CAPTION_HEIGHT = 36
CAPTION_SIZE = 21
MARGIN = 0.05  # of a panel's side, around a render
RENDER_SIDE = 640  # pixels; a render is cropped to its object, and then shrunk
JPEG_QUALITY = 88
WALKTHROUGH = "cluttered"  # the figure whose overlay the walk-through shows
OVERLAY_SIZE = (560, 420)  # pixels


@dataclass(frozen=True)
class Figure:
    """An object on a table, and where its picture is taken from: in degrees, and from a `distance` off its `height`."""

    parts: Callable[[], Iterable[Part]]
    clutter: Callable[[], Iterable[Part]]
    table: Array
    azimuth: float
    elevation: float
    distance: float
    height: float


FIGURES = {
    "cluttered": Figure(objects.locomotive, rooms.desk_clutter, rooms.planks(srgb(176, 132, 92)), 52, 25, 6.8, 0.6),
    "metal": Figure(objects.kettle, rooms.tea_things, rooms.gingham(srgb(150, 178, 205)), 68, 24, 5.6, 0.72),
    "back": Figure(objects.rocket, list, rooms.planks(srgb(140, 128, 116)), 22, 24, 5.4, 1.05),
}


def trace(figure: Figure) -> Image.Image:
    """The picture that `figure` describes."""
    azimuth, elevation = np.radians([figure.azimuth, figure.elevation])
    direction = np.array([np.sin(azimuth) * np.cos(elevation), np.sin(elevation), np.cos(azimuth) * np.cos(elevation)])
    target = np.array([0, figure.height, 0])
    scene = tracing.stage(target + figure.distance * direction, target, LENS_DEGREES, PICTURE_SIZE)
    scene["room"] = tracing.panorama(rooms.daylit_room(WINDOW_DEGREES))
    scene["table"] = tracing.table(figure.table, TABLE_HALF_SIDE)
    scene |= tracing.meshes(figure.parts(), "part") | tracing.meshes(figure.clutter(), "clutter")
    return tracing.picture(scene, SAMPLES)


def view_of(mesh: Path, azimuth: float, elevation: float) -> Image.Image:
    """A square panel of `mesh` on white, seen from `azimuth` and `elevation`."""
    render = texbender.render(mesh, azimuth=azimuth, elevation=elevation, size=RENDER_SIDE)
    render = render.crop(render.getbbox())
    side = round(max(render.size) * (1 + 2 * MARGIN))
    panel = Image.new("RGB", (side, side), "white")
    panel.paste(render, ((side - render.width) // 2, (side - render.height) // 2), render)
    return panel


def in_a_row(panels: dict[str, Image.Image]) -> Image.Image:
    """One picture of `panels` side by side, each over its caption."""
    widths = [panel.width * PANEL_HEIGHT // panel.height for panel in panels.values()]
    sheet = Image.new("RGB", (sum(widths), PANEL_HEIGHT + CAPTION_HEIGHT), "white")
    font = ImageFont.load_default(CAPTION_SIZE)
    left = 0
    for (caption, panel), width in zip(panels.items(), widths, strict=True):
        sheet.paste(panel.resize((width, PANEL_HEIGHT), Image.Resampling.LANCZOS), (left, 0))
        middle = (left + width / 2, PANEL_HEIGHT + CAPTION_HEIGHT / 2)
        ImageDraw.Draw(sheet).text(middle, caption, "#333", font, anchor="mm")
        left += width
    return sheet


def publish(image: Image.Image, name: str) -> None:
    """Write `image` as docs/images/`name`.jpg. Colour keeps its full resolution, or red edges would bleed."""
    image.save(ROOT / "docs" / "images" / f"{name}.jpg", quality=JPEG_QUALITY, subsampling=0, optimize=True)


def draw(name: str, figure: Figure) -> None:
    """Texture the object of `figure`, and publish the outcome under `name`."""
    mesh = WORK / f"{name}.glb"
    picture = WORK / f"{name}.jpg"
    result = WORK / f"{name}_textured.glb"
    write_bare(figure.parts(), mesh)
    if not picture.exists():
        trace(figure).save(picture, quality=JPEG_QUALITY)
    job = ["texture", mesh, picture, "-o", result, "--keep", WORK / name]
    subprocess.run([sys.executable, "-m", "texbender", *job], check=True)
    panels = {
        "The picture": Image.open(picture),
        "The bare mesh": view_of(mesh, figure.azimuth, figure.elevation),
        "The result": view_of(result, figure.azimuth, figure.elevation),
        "Its unseen side": view_of(result, figure.azimuth + 180, figure.elevation),
    }
    publish(in_a_row(panels), name)
    if name == WALKTHROUGH:
        overlay = Image.open(WORK / name / "view1_overlay.png").convert("RGB")
        overlay.thumbnail(OVERLAY_SIZE)
        publish(overlay, "overlay")


def main() -> None:
    """Draw the figure that the command line names, or else all of them."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("name", nargs="?", choices=FIGURES)
    only = parser.parse_args().name
    WORK.mkdir(parents=True, exist_ok=True)
    for name in [only] if only else FIGURES:
        draw(name, FIGURES[name])


if __name__ == "__main__":
    main()
