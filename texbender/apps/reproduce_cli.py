"""`texbender reproduce`."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from texbender import toolkit
from texbender.apps.console import counting_bar, print_message
from texbender.apps.evaluation_cli import WorkerCount
from texbender.apps.options import Device
from texbender.apps.training_cli import status_line


def reproduce(
    names: Annotated[
        list[str] | None, typer.Argument(help="Such as table4 or figure6, or all. None lists them.")
    ] = None,
    scale: Annotated[Literal["debug", "small", "paper"], typer.Option(help="small runs on two cores.")] = "small",
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="runs/reproduce-SCALE. The same command resumes it.")
    ] = None,
    pictures: Annotated[Path | None, typer.Option(help="A folder of photographs, for the 2D tasks.")] = None,
    meshes: Annotated[Path | None, typer.Option(help="A folder of textured meshes, for texturing.")] = None,
    light: Annotated[Path | None, typer.Option(help="forest.exr, for texturing at the paper's scale.")] = None,
    change: Annotated[
        list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="Change a size, as in picture_steps=500.")
    ] = None,
    start: Annotated[
        bool, typer.Option("--start", help="At the paper's scale, go on from saying what it needs.")
    ] = False,
    workers: WorkerCount = None,
    device: Device = "auto",
) -> None:
    """Make the FlowBender paper's tables and figures, from data to picture."""
    from texbender.configs import parse_changes

    if not names:
        print(*(f"{name:<16}{title}" for name, title in toolkit.experiments().items()), sep="\n")
        return
    if scale == "paper":
        print("At the paper's scale this needs:", *(f"- {need}" for need in toolkit.paper_needs(names)), sep="\n")
        if not start:
            print("Add --start to begin.")
            return
    with counting_bar("items") as show:
        findings = toolkit.reproduce(
            names,
            output or Path("runs", f"reproduce-{scale}"),
            scale=scale,
            pictures=pictures,
            meshes=meshes,
            light=light,
            changes=parse_changes(change or []),
            device=device,
            workers=workers,
            on_note=print_message,
            on_status=lambda status: print_message(status_line(status)),
            on_progress=show,
        )
    for finding in findings:
        print(f"{finding.verdict:<15}{finding.claim} ({finding.measured})")
