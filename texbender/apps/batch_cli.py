"""`texbender batch`."""

from pathlib import Path
from typing import Annotated, Literal

import typer

import texbender
from texbender.apps import options
from texbender.apps.console import counting_bar, say

_MOST_FAILURES_SHOWN = 10

Format = Annotated[Literal["glb", "gltf", "obj", "vrm"], typer.Option("--format", help="Of the results.")]
Keep = Annotated[Path | None, typer.Option(help="Write each job's masks, cameras and overlays below this folder.")]


def batch(
    jobs: Annotated[Path, typer.Argument(help="A CSV of jobs, or a folder of meshes with their pictures.")],
    output: Annotated[Path, typer.Option("--output", "-o", help="The results' folder. The same command resumes it.")],
    file_format: Format = "glb",
    light: options.Light = None,
    only: options.Only = None,
    exclude: options.Except = None,
    metallic: options.Metallic = None,
    roughness: options.Roughness = None,
    keep: Keep = None,
    model: options.Model = "auto",
    adapter: options.Adapter = None,
    resolution: options.Resolution = None,
    dinov3: options.Dinov3 = None,
    method: options.HowMade = "auto",
    feedback_weight: options.FeedbackWeight = None,
    shortcut: options.Shortcut = None,
    uv: options.Uv = "auto",
    alpha: options.Alpha = "keep",
    refine: options.Refine = True,
    seed: options.Seed = 0,
    texture_size: options.TextureSize = 2048,
    device: options.Device = "auto",
    workers: Annotated[int | None, typer.Option(min=1, help="Processes; each loads the model once.")] = None,
) -> None:
    """Texture many meshes. One that fails does not stop the others."""
    with counting_bar("meshes") as show:
        rows = texbender.texture_many(
            jobs,
            output,
            file_format=file_format,
            keep=keep,
            light=light,
            only=only,
            exclude=exclude,
            metallic=metallic,
            roughness=roughness,
            model=model,
            adapter=adapter,
            resolution=resolution,
            dinov3=dinov3,
            method=method,
            feedback_weight=feedback_weight,
            shortcut=shortcut,
            uv=uv,
            alpha=alpha,
            refine=refine,
            seed=seed,
            texture_size=texture_size,
            device=device,
            workers=workers,
            on_progress=show,
            on_note=say,
        )
    failed = [row for row in rows if row["failure"]]
    for row in failed[:_MOST_FAILURES_SHOWN]:
        say(f"{row['mesh']}: {row['failure']}", "yellow")
    if doubtful := [row for row in rows if set(row["verdict"].split(", ")) - {"sure", ""}]:
        say(f"{len(doubtful)} have a picture to check, or one that was not used; see the column verdict.", "yellow")
    say(f"{len(rows) - len(failed)} of {len(rows)} are done. {output / 'results.csv'} lists them, with any warnings.")
    raise typer.Exit(bool(failed))
