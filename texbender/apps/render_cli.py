"""`texbender render`."""

from pathlib import Path
from typing import Annotated

import typer

import texbender
from texbender.apps.console import print_message, progress_bars
from texbender.apps.export_cli import MeshArgument
from texbender.apps.options import Device
from texbender.toolkit import Channel


def render(
    mesh: MeshArgument,
    output: Annotated[Path, typer.Option("--output", "-o", help="A .png, .gif or .mp4 file.")],
    sheet: Annotated[bool, typer.Option("--sheet", help="Show all six sides in one picture.")] = False,
    camera: Annotated[Path | None, typer.Option(help="A camera file, in place of the angles and size.")] = None,
    save_camera: Annotated[Path | None, typer.Option(help="Write the picture's camera to this .json file.")] = None,
    light: Annotated[Path | None, typer.Option(help="An .exr or .hdr panorama, in place of the rig's.")] = None,
    channel: Annotated[Channel, typer.Option(help="What to show.")] = "shaded",
    rig: Annotated[str, typer.Option(help="preview, paper or a TOML file.")] = "preview",
    azimuth: Annotated[float, typer.Option(help="Degrees around the mesh; 0 is its front.")] = 30.0,
    elevation: Annotated[float, typer.Option(help="Degrees above the horizon.")] = 15.0,
    size: Annotated[int, typer.Option(help="Width and height in pixels; on a sheet, of each side.")] = 512,
    frames: Annotated[int, typer.Option(help="Frames in a turntable.")] = 36,
    device: Device = "auto",
) -> None:
    """Render a still or a sheet of all sides (.png), or a turntable (.gif, .mp4)."""
    with progress_bars() as show:
        warnings = texbender.render_file(
            mesh,
            output,
            sheet=sheet,
            camera=camera,
            save_camera=save_camera,
            light=light,
            channel=channel,
            rig=rig,
            azimuth=azimuth,
            elevation=elevation,
            size=size,
            frames=frames,
            device=device,
            on_progress=show,
        )
    for warning in warnings:
        print_message(f"Warning: {warning}", "yellow")
    print_message(f"Wrote {output}")
