"""`texbender batch`."""

from pathlib import Path
from typing import Annotated, Any, Literal

import typer

import texbender
from texbender.apps import options
from texbender.apps.console import counting_bar, say


def batch(
    jobs: Annotated[Path, typer.Argument(help="A CSV of jobs, or a folder of meshes with their pictures.")],
    output: Annotated[Path, typer.Option("--output", "-o", help="The results' folder. The same command resumes it.")],
    file_format: Annotated[Literal["glb", "gltf", "obj"], typer.Option("--format", help="Of the results.")] = "glb",
    model: options.Model = "auto",
    adapter: options.Adapter = None,
    resolution: options.Resolution = None,
    dinov3: options.Dinov3 = None,
    method: options.HowMade = "auto",
    uv: options.Uv = "auto",
    alpha: options.Alpha = "keep",
    refine: options.Refine = True,
    seed: options.Seed = 0,
    texture_size: options.TextureSize = 2048,
    device: options.Device = "auto",
    workers: Annotated[int | None, typer.Option(min=1, help="Processes; each loads the model once.")] = None,
) -> None:
    """Texture many meshes. One that fails does not stop the others."""
    chosen: dict[str, Any] = {"model": model, "adapter": adapter, "resolution": resolution, "dinov3": dinov3}
    chosen |= {"method": method, "uv": uv, "alpha": alpha, "refine": refine, "seed": seed, "texture_size": texture_size}
    with counting_bar("meshes") as show:
        rows = texbender.texture_many(
            jobs, output, file_format=file_format, device=device, workers=workers, on_progress=show, **chosen
        )
    failed = [row for row in rows if row["failure"]]
    for row in failed[:10]:
        say(f"{row['mesh']}: {row['failure']}", "yellow")
    say(f"{len(rows) - len(failed)} of {len(rows)} are done. {output / 'results.csv'} lists them, with any warnings.")
    raise typer.Exit(bool(failed))
