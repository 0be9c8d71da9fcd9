"""`texbender dataset`."""

from pathlib import Path
from typing import Annotated, Literal

import typer

import texbender
from texbender.apps.console import counting_bar, print_message

dataset_app = typer.Typer(help="Build training data.", no_args_is_help=True, rich_markup_mode=None)


@dataset_app.command()
def build(
    source: Annotated[
        Path, typer.Argument(help="A recipe (.toml or a preset), a folder of meshes, or upstream's set.")
    ],
    output: Annotated[Path, typer.Option("--output", "-o", help="The set's folder. The same command resumes it.")],
    model: Annotated[str, typer.Option(help="auto, mini, trellis2, or a checkpoint folder.")] = "auto",
    until: Annotated[Literal["fetch", "voxels", "latents", "views"], typer.Option(help="The last stage.")] = "views",
    resolution: Annotated[int | None, typer.Option(help="The voxel grid (512, or mini's 64).")] = None,
    views: Annotated[int | None, typer.Option(help="Views of each asset (16).")] = None,
    view_size: Annotated[int | None, typer.Option(help="Their width in pixels (512).")] = None,
    rig: Annotated[str | None, typer.Option(help="preview (default), paper, mini or a TOML file.")] = None,
    light: Annotated[Path | None, typer.Option(help="A panorama, in place of the rig's.")] = None,
    limit: Annotated[int | None, typer.Option(help="Build only this many assets.")] = None,
    workers: Annotated[int | None, typer.Option(help="Local processes: one for each core, or one on a GPU.")] = None,
    scheduler: Annotated[
        str | None, typer.Option(help="A Dask scheduler's address, in place of local processes.")
    ] = None,
    device: Annotated[str, typer.Option(help="Each worker's device: auto, cpu, cuda or mps.")] = "auto",
    timeout: Annotated[float, typer.Option(help="Seconds that one asset may take.")] = 1800,
    memory: Annotated[float | None, typer.Option(help="GB that one worker may use. By default, its share.")] = None,
    retry_failed: Annotated[bool, typer.Option("--retry-failed", help="Try failed assets again.")] = False,
) -> None:
    """Turn meshes into voxels, latents and views. Options override the recipe."""
    with counting_bar("assets") as show:
        summary = texbender.build_dataset(
            source,
            output,
            model=model,
            until=until,
            resolution=resolution,
            views=views,
            view_size=view_size,
            rig=rig,
            light=light,
            limit=limit,
            workers=workers,
            scheduler=scheduler,
            device=device,
            timeout=timeout,
            memory=memory,
            retry_failed=retry_failed,
            on_progress=show,
        )
    splits = ", ".join(f"{count} {name}" for name, count in summary.splits.items()) or "none"
    print_message(
        f"Built {sum(summary.splits.values())} assets ({splits}); {summary.worked} were worked on in this run."
    )
    print_message(f"{summary.failed} failed (failures.csv), and {summary.skipped} were left out (skipped.csv).")
    if summary.contact_sheet:
        print_message(f"A sample is in {summary.contact_sheet}")
    raise typer.Exit(bool(summary.failed and not summary.splits))
