"""`texbender evaluate`."""

from pathlib import Path
from typing import Annotated, Any, Literal

import typer

import texbender
from texbender.apps.console import counting_bar, print_message

ReportFolder = Annotated[Path, typer.Option("--output", "-o", help="The report's folder. The same command resumes it.")]
Count = Annotated[int | None, typer.Option(min=1, help="Take only the first so many.")]
WorkerCount = Annotated[int | None, typer.Option(min=1, help="Local processes: one for each core, or one on a GPU.")]
Scheduler = Annotated[str | None, typer.Option(help="A Dask scheduler's address, in place of local processes.")]


def evaluate(
    dataset: Annotated[Path, typer.Argument(help="A data set made by `texbender dataset build`.")],
    output: ReportFolder,
    model: Annotated[str | None, typer.Option(help="The one that built the set: mini, trellis2 or a folder.")] = None,
    method: Annotated[
        list[str] | None, typer.Option(help="open-loop, guidance, feedback or project; repeatable.")
    ] = None,
    adapter: Annotated[Path | None, typer.Option(help="An adapter: for feedback, or else for each --method.")] = None,
    glbs: Annotated[list[Path] | None, typer.Option(help="A folder of another tool's results; repeatable.")] = None,
    config: Annotated[Path | None, typer.Option(help="A .toml file of methods and settings, or a preset.")] = None,
    cameras: Annotated[Literal["true", "recovered"] | None, typer.Option(help="true by default.")] = None,
    reference: Annotated[
        Literal["auto", "source", "latent"] | None,
        typer.Option(help="What to score against: by default the source asset, unless all methods are latent models."),
    ] = None,
    split: Annotated[str | None, typer.Option(help="test (default), validation, fit or train.")] = None,
    count: Count = None,
    views: Annotated[int | None, typer.Option(help="Other views of each asset (50).")] = None,
    size: Annotated[int | None, typer.Option(help="Their width in pixels; by default, the set's.")] = None,
    metrics: Annotated[str | None, typer.Option(help="Any of lpips,clip,fid,dinov2 (default: all), or none.")] = None,
    dinov3: Annotated[Path | None, typer.Option(help="A local DINOv3 folder, for trellis2.")] = None,
    workers: WorkerCount = None,
    scheduler: Scheduler = None,
    device: Annotated[str, typer.Option(help="Each worker's device: auto, cpu, cuda or mps.")] = "auto",
) -> None:
    """Score texturing methods side by side, from many views."""
    chosen = {"model": model, "cameras": cameras, "split": split, "count": count, "views": views, "size": size}
    with counting_bar("assets") as show:
        summary = texbender.evaluate(
            dataset,
            output,
            config=config,
            methods=method or (),
            adapter=adapter,
            glbs=glbs or (),
            workers=workers,
            scheduler=scheduler,
            device=device,
            on_progress=show,
            dinov3=dinov3,
            reference=reference,
            metrics=listed_metrics(metrics),
            **chosen,  # type: ignore[arg-type]
        )
    print_summary_and_exit(summary, output)


def listed_metrics(text: str | None) -> list[str] | None:
    """The metrics named in the `text` of --metrics; an empty list for "none", and None if it was not given."""
    return None if text is None else [name for name in text.replace(",", " ").split() if name != "none"]


def print_summary_and_exit(summary: dict[str, Any], output: Path) -> None:
    """Print an evaluation's `summary` and where in `output` its report is. Exits 1 if nothing could be compared."""
    for name, result in summary["methods"].items():
        print_message(f"{name}: {', '.join(f'{metric} {value:.4g}' for metric, value in result['mean'].items())}")
    for name, reason in summary["unavailable"].items():
        print_message(f"{name} is unavailable. {reason}", "yellow")
    if failures := summary["failures"]:
        first = failures[0]
        print_message(
            f"{len(failures)} failed, such as {first['method']} on {first['item']}: {first['cause']}", "yellow"
        )
    print_message(f"Compared {summary['compared']} of {summary['items']} with {summary['reference']}.")
    print_message(f"The report is {output / 'report.html'}")
    raise typer.Exit(not summary["compared"])
