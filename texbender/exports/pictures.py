"""Renders as files: a still with its camera, a sheet of all sides, or a turntable."""

import io
import json
from dataclasses import replace
from pathlib import Path

from PIL import Image

from texbender.assets.loading import Asset, load_asset
from texbender.assets.movies import MOVIE_SUFFIXES, check_writer, write_movie
from texbender.devices import resolve_device
from texbender.errors import InputError
from texbender.files import PathLike
from texbender.jobs.outputs import Delivery, Inputs, check_output
from texbender.progress import Listener
from texbender.renderers.asset import AssetRenderer
from texbender.renderers.camera import Camera
from texbender.renderers.channels import Channel
from texbender.renderers.rig import Rig, load_rig


def render_file(
    mesh: PathLike | Asset,
    output: PathLike,
    *,
    sheet: bool = False,
    camera: Camera | PathLike | None = None,
    save_camera: PathLike | None = None,
    azimuth: float = 30.0,
    elevation: float = 15.0,
    size: int = 512,
    frames: int = 36,
    channel: Channel = "shaded",
    rig: Rig | PathLike = "preview",
    light: PathLike | None = None,
    device: str = "auto",
    on_progress: Listener | None = None,
) -> list[str]:
    """Render an asset to a file, as `texbender render` does.

    Args:
        mesh: The file, or the asset that was loaded from it.
        output: A .png for a still or a sheet; a .gif or .mp4 for a turntable.
        sheet: Whether to show all six sides, each `size` pixels across, and ignore the angles.
        camera: A camera or its file, in place of the angles and the size.
        save_camera: A .json file for the camera of the still, or of a turntable's first frame.
        azimuth: Degrees around the mesh; 0 is its front.
        elevation: Degrees above the horizon.
        size: Width and height in pixels.
        frames: How many a turntable has.
        channel: What to show.
        rig: preview, paper, a TOML file or a loaded rig.
        light: An .exr or .hdr panorama, in place of the rig's.
        device: auto, cpu, cuda, cuda:N or mps.
        on_progress: Called with a stage's name and how far it has come.

    Returns:
        The warnings from reading the mesh.

    Raises:
        InputError: For bad input, with the cause.
    """
    if sheet and (camera or save_camera):
        raise InputError("A sheet has six cameras of its own, so --sheet takes neither --camera nor --save-camera.")
    asset = mesh if isinstance(mesh, Asset) else load_asset(mesh)
    named = [path for path in (camera, light, rig) if not isinstance(path, Camera | Rig)]
    delivery = Delivery(Inputs([asset.path, *asset.side_files, *asset.missing_files, *named]))
    check_output(output, (".png",) if sheet else (".png", *MOVIE_SUFFIXES), delivery.inputs)
    check_writer(output)
    renderer = AssetRenderer(asset.mesh, load_rig(rig, light), resolve_device(device))
    first = renderer.camera(camera, azimuth, elevation, size)
    if save_camera is not None:
        check_output(save_camera, (".json",), delivery.inputs)
        saved = replace(first, channel=channel if channel == "base_color" else None)
        delivery.add(save_camera, json.dumps(saved.to_json(), indent=2).encode())
    if Path(output).suffix.lower() in MOVIE_SUFFIXES:
        pictures = []
        for picture in renderer.turntable(first, frames, channel):
            pictures.append(picture)
            if on_progress:
                on_progress("render", len(pictures) / frames)
        write_movie(output, pictures)
    else:
        delivery.add(output, _png(renderer.sheet(size, channel) if sheet else renderer.image(first, channel)))
    delivery.write()
    return asset.warnings


def _png(picture: Image.Image) -> bytes:
    file = io.BytesIO()
    picture.save(file, "PNG")
    return file.getvalue()
