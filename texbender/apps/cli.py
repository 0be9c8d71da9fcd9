"""The `texbender` command. Heavy modules are imported inside the commands, so that `--help` is quick."""

import atexit
import gc
import json
import sys
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

import texbender
from texbender import TextureOptions
from texbender.apps.batch_cli import batch
from texbender.apps.console import print_message, progress_bars
from texbender.apps.dataset_cli import dataset_app
from texbender.apps.download_cli import download
from texbender.apps.evaluation_cli import evaluate
from texbender.apps.image_cli import image_app
from texbender.apps.options import Device, with_texture_options
from texbender.apps.training_cli import train
from texbender.apps.ui_cli import ui
from texbender.errors import InputError, plain_disk_errors
from texbender.files import atomic_path
from texbender.toolkit import Channel, Inputs, check_output, parse_pixels, summary_of

app = typer.Typer(
    help="Texture a 3D mesh from reference pictures.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

Output = Annotated[Path, typer.Option("--output", "-o", help="The file to write.")]
MeshArgument = Annotated[
    Path, typer.Argument(help="glTF, GLB, OBJ, FBX, USD, DAE, STL, PLY, 3MF, OFF, .blend or a zip.")
]
_GARBAGE_THRESHOLD = 50_000  # new objects between collections


def _show_version(wanted: bool) -> None:
    if wanted:
        print(f"texbender {texbender.__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[bool, typer.Option("--version", callback=_show_version, help="Show the version.")] = False,
) -> None:
    pass


@app.command()
@with_texture_options
def texture(
    mesh: MeshArgument,
    images: Annotated[
        list[Path], typer.Argument(help="Pictures of the object, folders of them or videos; the best first.")
    ],
    output: Output,
    options: TextureOptions,
    mask: Annotated[
        list[str] | None, typer.Option(metavar="PATH", help="White on the object. Once for each picture.")
    ] = None,
    camera: Annotated[
        list[str] | None, typer.Option(metavar="PATH", help="A known camera. Once for each picture.")
    ] = None,
    at: Annotated[
        list[str] | None, typer.Option(metavar="X,Y", help="A pixel on the object. Once for each picture.")
    ] = None,
    box: Annotated[
        list[str] | None, typer.Option(metavar="X0,Y0,X1,Y1", help="Around the object. Once for each picture.")
    ] = None,
    keep: Annotated[
        Path | None, typer.Option(help="Write each view's mask, camera and overlay to this folder.")
    ] = None,
    report: Annotated[Path | None, typer.Option(help="Write cameras, scores and warnings as JSON.")] = None,
    maps: Annotated[Path | None, typer.Option(help="Also write the maps, as PNG, to this folder.")] = None,
) -> None:
    """Texture a mesh so that it looks like the pictures."""
    points = [parse_pixels(text, 2) for text in at or []]
    boxes = [parse_pixels(text, 4) for text in box or []]

    masks, cameras = ([None if text == "auto" else Path(text) for text in texts or []] for texts in (mask, camera))

    from texbender.toolkit import paired_inputs

    inputs = paired_inputs(images, masks, cameras, points, boxes)
    outputs = {"report": report, "maps": maps, "keep": keep}
    with progress_bars() as show:
        session = texbender.Session(mesh, on_progress=show, on_note=print_message, **vars(options))
        session.extend(inputs)
        session.check_outputs(output, **outputs)
        result = session.texture()
    remarks = result.save(output, **outputs)
    for view in result.report["views"]:
        print_message(summary_of(view))
    for warning in result.warnings + remarks:
        print_message(f"Warning: {warning}", "yellow")
    print_message(f"Wrote {output}")


@app.command()
def render(
    mesh: MeshArgument,
    output: Output,
    camera: Annotated[Path | None, typer.Option(help="A camera file, in place of the angles and size.")] = None,
    light: Annotated[Path | None, typer.Option(help="An .exr or .hdr panorama, in place of the rig's.")] = None,
    channel: Annotated[Channel, typer.Option(help="What to show.")] = "shaded",
    rig: Annotated[str, typer.Option(help="preview, paper or a TOML file.")] = "preview",
    azimuth: Annotated[float, typer.Option(help="Degrees around the mesh; 0 is its front.")] = 30.0,
    elevation: Annotated[float, typer.Option(help="Degrees above the horizon.")] = 15.0,
    size: Annotated[int, typer.Option(help="Width and height in pixels.")] = 512,
    frames: Annotated[int, typer.Option(help="Frames in a turntable.")] = 36,
    device: Device = "auto",
) -> None:
    """Render a still (.png) or a turntable (.gif, .mp4)."""
    from texbender.toolkit import MOVIE_SUFFIXES, check_writer, load_asset, write_movie

    asset = load_asset(mesh)
    inputs = Inputs([mesh, *asset.side_files, *asset.missing_files, camera, light, rig])
    check_output(output, (".png", *MOVIE_SUFFIXES), inputs)
    check_writer(output)
    for warning in asset.warnings:
        print_message(f"Warning: {warning}", "yellow")
    count = frames if output.suffix.lower() in MOVIE_SUFFIXES else 1
    view: dict[str, Any] = {"camera": camera, "azimuth": azimuth, "elevation": elevation, "size": size}
    pictures = []
    with progress_bars() as show:
        for picture in texbender.turntable(
            asset, frames=count, channel=channel, rig=rig, light=light, device=device, **view
        ):
            pictures.append(picture)
            show("render", len(pictures) / count)
    if output.suffix.lower() in MOVIE_SUFFIXES:
        write_movie(output, pictures)
    else:
        with atomic_path(output) as scratch:
            pictures[0].save(scratch, "PNG")
    print_message(f"Wrote {output}")


@app.command()
def inspect(
    file: Annotated[Path, typer.Argument(help="A mesh or a picture.")],
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
) -> None:
    """Say what is in a mesh or a picture."""
    facts = texbender.inspect(file)
    print(json.dumps(facts) if as_json else "\n".join(f"{key}: {json.dumps(value)}" for key, value in facts.items()))


@app.command()
def import_adapter(
    checkpoint: Annotated[Path, typer.Argument(help="A denoiser_step*.pt file from the FlowBender authors' code.")],
    output: Annotated[Path, typer.Option("--output", "-o", help="The folder to make.")],
    feedback: Annotated[
        Literal["clean", "x_t"] | None, typer.Option(help="clean: with_prox_grad. x_t: with_grad.")
    ] = None,
    alpha: Annotated[float | None, typer.Option(help="LoRA's alpha, if it was not equal to the rank.")] = None,
) -> None:
    """Convert one of the paper authors' checkpoints to an adapter."""
    from texbender import toolkit

    toolkit.import_adapter(checkpoint, output, feedback, alpha)
    print_message(
        "Warning: it was trained against the authors' renderer, and is unverified with TexBender's.", "yellow"
    )
    print_message(f"Wrote {output}")


@app.command()
def doctor() -> None:
    """Say what is installed, what can run, and what to do about the rest."""
    from texbender.apps.doctor import examine

    findings = list(examine())
    for finding in findings:
        print(f"{'yes' if finding.usable else 'no':<4}{finding.topic:<22}{finding.detail}")
    raise typer.Exit(any(finding.essential and not finding.usable for finding in findings))


app.add_typer(dataset_app, name="dataset")
app.add_typer(image_app, name="image")
app.command()(download)
app.command()(batch)
app.command()(ui)
app.command()(train)
app.command()(evaluate)


def main() -> None:
    """Run the command line. Bad input ends it with one line, and the exit status 2."""
    # Collecting garbage among torch's modules costs about a second while they are imported, and again on exit.
    gc.set_threshold(_GARBAGE_THRESHOLD)
    atexit.register(gc.freeze)
    try:
        with plain_disk_errors():
            app(prog_name="texbender")
    except InputError as error:
        print_message(f"Error: {error}", "red")
        sys.exit(2)
    except OSError as error:
        if error.filename is None:
            raise
        print_message(f"Error: Cannot use {error.filename}: {error.strerror}.", "red")
        sys.exit(2)
