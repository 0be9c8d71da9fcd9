"""Draw the README's pictures: path-trace an object of our own, run the default command on it, and show the result.

The meshes, pictures and results are left in out/figures. A picture that is there already is not traced again.
"""

import argparse
import subprocess
import sys
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import imageio_ffmpeg
import numpy as np
import trimesh
from PIL import Image, ImageDraw, ImageFont
from props import objects, rooms, tracing
from props.parts import Part, srgb, write_bare

import texbender
from texbender.arrays import Array, to_bytes

ROOT = Path(__file__).parent.parent
WORK = ROOT / "out" / "figures"
PICTURE_SIZE = (800, 600)  # pixels
SAMPLES = 64  # in each pixel, which leaves about as much noise as a phone does indoors
LENS_DEGREES = 40
TABLE_HALF_SIDE = 12
WINDOW_DEGREES = 150  # around the panorama, which puts the window behind the camera's left shoulder
VIDEO_FRAMES = 16
VIDEO_SIZE = (560, 420)
VIDEO_SAMPLES = 16
OLD_LOOK_BLUR = 0.06
OLD_LOOK_TAPS = 24
OLD_LOOK_DRIFT = np.array([[0.55, 0.1, 0.12], [0.1, 0.55, 0.1], [0.02, 0.08, 0.55]])  # on linear colour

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


def trace(figure: Figure, turns: Sequence[float], size: tuple[int, int], samples: int) -> list[Image.Image]:
    """Pictures of `figure` of that `size` and so many `samples`, from each of these `turns` round it, in degrees."""
    target = np.array([0, figure.height, 0])
    things = tracing.meshes(figure.parts(), "part") | tracing.meshes(figure.clutter(), "clutter")
    things["room"] = tracing.panorama(rooms.daylit_room(WINDOW_DEGREES))
    things["table"] = tracing.table(figure.table, TABLE_HALF_SIDE)
    pictures = []
    for turn in turns:
        azimuth, elevation = np.radians([figure.azimuth + turn, figure.elevation])
        direction = np.array([np.sin(azimuth), np.tan(elevation), np.cos(azimuth)]) * np.cos(elevation)
        stage = tracing.stage(target + figure.distance * direction, target, LENS_DEGREES, size)
        pictures.append(tracing.picture(stage | things, samples))
    return pictures


def picture_of(name: str) -> Path:
    """The file of the figure with this `name`."""
    path = WORK / f"{name}.jpg"
    if not path.exists():
        trace(FIGURES[name], [0], PICTURE_SIZE, SAMPLES)[0].save(path, quality=JPEG_QUALITY)
    return path


def textured(mesh: Path, source: Path, *options: str | Path) -> Path:
    """The command's result for `mesh` and `source`, with any `options`."""
    result = mesh.with_stem(f"{mesh.stem}_textured")
    subprocess.run([sys.executable, "-m", "texbender", "texture", mesh, source, "-o", result, *options], check=True)
    return result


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


def draw_photograph(name: str) -> None:
    """Texture the object of the figure with this `name` from one picture, and publish the outcome."""
    figure = FIGURES[name]
    mesh = WORK / f"{name}.glb"
    write_bare(figure.parts(), mesh)
    picture = picture_of(name)
    result = textured(mesh, picture, "--keep", WORK / name)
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


def draw_video() -> None:
    """Texture the locomotive from a walk round it."""
    figure = replace(FIGURES["cluttered"], clutter=list, distance=5.6)
    mesh = WORK / "video.glb"
    video = WORK / "video.mp4"
    write_bare(figure.parts(), mesh)
    frames = trace(figure, np.arange(VIDEO_FRAMES) * 360 / VIDEO_FRAMES, VIDEO_SIZE, VIDEO_SAMPLES)
    writer = imageio_ffmpeg.write_frames(str(video), VIDEO_SIZE, fps=4, quality=9, macro_block_size=1)
    writer.send(None)
    for frame in frames:
        writer.send(frame.tobytes())
    writer.close()
    result = textured(mesh, video)
    first, second, third, fourth = frames[:: VIDEO_FRAMES // 4]
    panels = {
        "Frames of a video": Image.fromarray(np.vstack([np.hstack([first, second]), np.hstack([third, fourth])])),
        "The bare mesh": view_of(mesh, figure.azimuth, figure.elevation),
        "The result": view_of(result, figure.azimuth, figure.elevation),
        "From behind": view_of(result, figure.azimuth + 180, figure.elevation),
    }
    publish(in_a_row(panels), "video")


def draw_match() -> None:
    """Match the rocket to its picture, from the soft, off-colour look that a generator might have given it."""
    figure = FIGURES["back"]
    mesh = WORK / "match.glb"
    random = np.random.default_rng(0)
    shapes = []
    for part in figure.parts():
        shape = part.shape.subdivide_to_size(OLD_LOOK_BLUR)
        around = (shape.vertices + random.normal(0, OLD_LOOK_BLUR / 2, 3) for _ in range(OLD_LOOK_TAPS))
        colours = np.mean([part.colours_at(points) for points in around], 0) @ OLD_LOOK_DRIFT
        shape.visual.vertex_colors = to_bytes(colours)
        shapes.append(shape)
    trimesh.util.concatenate(shapes).export(mesh)
    result = textured(mesh, picture_of("back"), "--existing", "match")
    panels = {
        "The picture": Image.open(picture_of("back")),
        "The mesh's own texture": view_of(mesh, figure.azimuth, figure.elevation),
        "Matched": view_of(result, figure.azimuth, figure.elevation),
        "Its unseen side": view_of(result, figure.azimuth + 180, figure.elevation),
    }
    publish(in_a_row(panels), "match")


def main() -> None:
    """Draw the figure that the command line names, or else all of them."""
    parser = argparse.ArgumentParser(description=__doc__)
    drawings = {name: partial(draw_photograph, name) for name in ("cluttered", "metal")}
    drawers = drawings | {"video": draw_video, "match": draw_match}
    parser.add_argument("name", nargs="?", choices=drawers)
    only = parser.parse_args().name
    WORK.mkdir(parents=True, exist_ok=True)
    for name in [only] if only else drawers:
        drawers[name]()


if __name__ == "__main__":
    main()
