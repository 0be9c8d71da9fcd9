"""`texbender batch`."""

from pathlib import Path
from typing import Annotated, Literal

import typer

import texbender
from texbender import TextureOptions
from texbender.apps.console import counting_bar, print_message
from texbender.apps.export_cli import ImageFormat, Occlusion, Target, Unit
from texbender.apps.options import with_texture_options

_MOST_FAILURES_SHOWN = 10

Format = Annotated[
    Literal["glb", "gltf", "vrm", "obj", "usdz", "3mf", "fbx"] | None,
    typer.Option("--format", help="Of the results.  [default: glb, or the usual one for --for]"),
]
Keep = Annotated[Path | None, typer.Option(help="Write each job's masks, cameras and overlays below this folder.")]


@with_texture_options
def batch(
    jobs: Annotated[Path, typer.Argument(help="A CSV of jobs, or a folder of meshes with their pictures.")],
    output: Annotated[Path, typer.Option("--output", "-o", help="The results' folder. The same command resumes it.")],
    options: TextureOptions,
    file_format: Format = None,
    target: Target = None,
    unit: Unit = None,
    occlusion: Occlusion = False,
    image_format: ImageFormat = None,
    keep: Keep = None,
    workers: Annotated[int | None, typer.Option(min=1, help="Processes; each loads the model once.")] = None,
) -> None:
    """Texture many meshes. One that fails does not stop the others."""
    with counting_bar("meshes") as show:
        rows = texbender.texture_many(
            jobs,
            output,
            file_format=file_format,
            target=target,
            unit=unit,
            occlusion=occlusion,
            image_format=image_format,
            keep=keep,
            workers=workers,
            on_progress=show,
            on_note=print_message,
            **vars(options),
        )
    failed = [row for row in rows if row["failure"]]
    for row in failed[:_MOST_FAILURES_SHOWN]:
        print_message(f"{row['mesh']}: {row['failure']}", "yellow")
    if doubtful := [row for row in rows if set(row["verdict"].split(", ")) - {"sure", ""}]:
        print_message(
            f"{len(doubtful)} have a picture to check, or one that was not used; see the column verdict.", "yellow"
        )
    print_message(
        f"{len(rows) - len(failed)} of {len(rows)} are done. {output / 'results.csv'} lists them, with any warnings, "
        "and results.html shows them."
    )
    raise typer.Exit(bool(failed))
