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
from texbender.apps.doctor import doctor
from texbender.apps.download_cli import download
from texbender.apps.evaluation_cli import evaluate
from texbender.apps.export_cli import ImageFormat, MeshArgument, Occlusion, Output, Target, Unit, export
from texbender.apps.image_cli import image_app
from texbender.apps.options import with_texture_options
from texbender.apps.render_cli import render
from texbender.apps.reproduce_cli import reproduce
from texbender.apps.training_cli import presets, train
from texbender.apps.ui_cli import ui
from texbender.errors import InputError, plain_errors
from texbender.interrupts import interruptible
from texbender.memory import tune_allocation
from texbender.toolkit import parse_pixels, summary_of

app = typer.Typer(
    help="Texture a 3D mesh from reference pictures.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

_INTERRUPTED = 130  # the exit status that shells give for Ctrl-C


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
    output: Output,
    options: TextureOptions,
    images: Annotated[
        list[Path] | None, typer.Argument(help="Pictures of the object, folders of them or videos; the best first.")
    ] = None,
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
    poses: Annotated[
        Path | None, typer.Option(help="A COLMAP model or a transforms.json for the pictures, in any frame and scale.")
    ] = None,
    keep: Annotated[
        Path | None, typer.Option(help="Write each view's mask, camera and overlay to this folder.")
    ] = None,
    report: Annotated[Path | None, typer.Option(help="Write cameras, scores and warnings as JSON.")] = None,
    maps: Annotated[Path | None, typer.Option(help="Also write the maps, as PNG, to this folder.")] = None,
    target: Target = None,
    unit: Unit = None,
    occlusion: Occlusion = False,
    image_format: ImageFormat = None,
) -> None:
    """Texture a mesh so that it looks like the pictures."""
    points = [parse_pixels(text, 2) for text in at or []]
    boxes = [parse_pixels(text, 4) for text in box or []]
    masks, cameras = ([None if text == "auto" else Path(text) for text in texts or []] for texts in (mask, camera))

    from texbender.toolkit import paired_inputs

    inputs = paired_inputs(images, masks, cameras, points, boxes)
    outputs: dict[str, Any] = {"report": report, "maps": maps, "keep": keep}
    outputs |= {"target": target, "unit": unit, "occlusion": occlusion, "image_format": image_format}
    if options.up != "auto":
        outputs["up"] = options.up
    with progress_bars() as show:
        session = texbender.Session(mesh, on_progress=show, on_note=print_message, **vars(options))
        session.extend(inputs)
        if poses is not None:
            session.set_poses(poses)
        session.check_outputs(output, **outputs)
        result = session.texture()
    remarks = result.save(output, **outputs)
    for view in result.report["views"]:
        print_message(summary_of(view))
    for warning in result.warnings + remarks:
        print_message(f"Warning: {warning}", "yellow")
    print_message(f"Wrote {output}")


@app.command()
def inspect(
    file: Annotated[Path, typer.Argument(help="A mesh or a picture.")],
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
) -> None:
    """Say what is in a mesh or a picture."""
    facts = texbender.inspect(file)
    if as_json:
        print(json.dumps(facts))
        return
    for key, value in facts.items():
        is_table = key == "shells" and value
        print(
            f"{key}:", *([f"\n  {json.dumps(row)}" for row in value] if is_table else [f" {json.dumps(value)}"]), sep=""
        )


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


app.add_typer(dataset_app, name="dataset")
app.add_typer(image_app, name="image")
app.command()(render)
app.command()(export)
app.command()(download)
app.command()(batch)
app.command()(ui)
app.command()(train)
app.command()(evaluate)
app.command()(reproduce)
app.command()(presets)
app.command()(doctor)


def main() -> None:
    """Run the command line. Bad input ends it with one line, and the exit status 2."""
    tune_allocation()
    atexit.register(gc.freeze)  # a last collection among torch's modules would cost a second
    try:
        with interruptible(), plain_errors():
            app(prog_name="texbender")
    except KeyboardInterrupt:
        sys.exit(_INTERRUPTED)
    except InputError as error:
        print_message(f"Error: {error}", "red")
        sys.exit(2)
    except OSError as error:
        if error.filename is None:
            raise
        print_message(f"Error: Cannot use {error.filename}: {error.strerror}.", "red")
        sys.exit(2)
