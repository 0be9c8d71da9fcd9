"""`texbender image`."""

from pathlib import Path
from typing import Annotated

import typer

from texbender.apps.console import counting_bar, print_message
from texbender.apps.evaluation_cli import (
    Count,
    ReportFolder,
    Scheduler,
    WorkerCount,
    listed_metrics,
    print_summary_and_exit,
)
from texbender.apps.options import Device
from texbender.apps.training_cli import training_display
from texbender.files import atomic_path
from texbender.toolkit import Inputs, check_output, files_of

image_app = typer.Typer(help="The paper's 2D tasks.", no_args_is_help=True, rich_markup_mode=None)

Folder = Annotated[Path, typer.Option("--output", "-o", help="The folder to write. The same command resumes it.")]
Operator = Annotated[str | None, typer.Option(help="FILE.py:FUNCTION, for a model trained with your own operator.")]
Seed = Annotated[int, typer.Option(min=0, max=2**62, help="The same seed gives the same result.")]


@image_app.command()
def run(
    model: Annotated[Path, typer.Argument(help="A training run's export folder.")],
    picture: Annotated[Path, typer.Argument(help="The condition: a small picture, a JPEG, an edge or a depth map.")],
    output: Annotated[Path, typer.Option("--output", "-o", help="The .png to write.")],
    degrade: Annotated[bool, typer.Option("--degrade", help="Make the condition from a clean picture.")] = False,
    caption: Annotated[str, typer.Option(help="What the picture shows, for Stable Diffusion.")] = "",
    steps: Annotated[int | None, typer.Option(help="Sampling steps; by default, the model's.")] = None,
    temperature: Annotated[
        float | None, typer.Option(help="From 0, the smoothest, to 1; by default, the model's.")
    ] = None,
    cfg: Annotated[float, typer.Option(help="Classifier-free guidance; 1 is none.")] = 1.0,
    w: Annotated[float, typer.Option(help="Above 1, feedback counts for more.")] = 1.0,
    t_thresh: Annotated[float, typer.Option(help="After this time, skip the look-ahead.")] = 1.0,
    guidance: Annotated[float | None, typer.Option(help="Steer an open-loop model at this rate, such as 1.")] = None,
    operator: Operator = None,
    seed: Seed = 0,
    device: Device = "auto",
) -> None:
    """Apply a trained model to a picture of any size."""
    from texbender.toolkit import run_image_model

    check_output(output, (".png",), Inputs([picture, *files_of(model)]))
    with counting_bar("steps") as show:
        result = run_image_model(
            model,
            picture,
            degrade=degrade,
            caption=caption,
            operator=operator,
            device=device,
            on_progress=show,
            seed=seed,
            steps=steps,
            temperature=temperature,
            cfg=cfg,
            w=w,
            t_thresh=t_thresh,
            guidance=guidance,
        )
    with atomic_path(output) as scratch:
        result.save(scratch, "PNG")
    print_message(f"Wrote {output}")


@image_app.command()
def evaluate(
    pictures: Annotated[Path, typer.Argument(help="A folder of clean pictures.")],
    output: ReportFolder,
    model: Annotated[list[Path] | None, typer.Option(help="An export folder; repeatable, the baseline first.")] = None,
    config: Annotated[Path | None, typer.Option(help="A .toml file of methods and settings, or a preset.")] = None,
    split: Annotated[str | None, typer.Option(help="test (default), validation, fit or train.")] = None,
    count: Count = None,
    size: Annotated[int | None, typer.Option(help="Each picture's middle square is brought to this (256).")] = None,
    metrics: Annotated[str | None, typer.Option(help="Any of lpips,fid,dinov2 (default: all), or none.")] = None,
    operator: Operator = None,
    workers: WorkerCount = None,
    scheduler: Scheduler = None,
    device: Device = "auto",
) -> None:
    """Score models of one task side by side."""
    from texbender.toolkit import evaluate_images

    with counting_bar("pictures") as show:
        summary = evaluate_images(
            pictures,
            output,
            models=model or (),
            config=config,
            workers=workers,
            scheduler=scheduler,
            device=device,
            on_progress=show,
            split=split,
            count=count,
            size=size,
            metrics=listed_metrics(metrics),
            operator=operator,
        )
    print_summary_and_exit(summary, output)


@image_app.command()
def spiral(
    output: Folder,
    steps: Annotated[int, typer.Option(min=1, help="Training steps for each of the two models.")] = 50_000,
    seed: Seed = 0,
) -> None:
    """Train the paper's toy problem, and draw its Figure 1."""
    from texbender.toolkit import run_spiral

    with training_display() as report:
        metrics = run_spiral(output, steps, seed, report)
    for name, shares in metrics.items():
        print_message(f"{name}: {shares['in_band']:.1%} in band, {shares['on_spiral']:.1%} on the spiral")
    print_message(f"Wrote {output / 'figure1.png'}")


@image_app.command()
def unsplash(
    tables: Annotated[Path, typer.Argument(help="The unpacked Unsplash Lite archive.")],
    output: Folder,
    width: Annotated[int, typer.Option(min=16, help="The width to download.")] = 1024,
    limit: Count = None,
) -> None:
    """Download Unsplash Lite's photographs, with captions and a split."""
    from texbender.toolkit import fetch_unsplash

    with counting_bar("photographs") as show:
        kept, failed = fetch_unsplash(tables, output, width, limit, show)
    print_message(f"{output} has {kept} photographs; {failed} failed (failures.csv).")
    raise typer.Exit(not kept)
