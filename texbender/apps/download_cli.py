"""`texbender download`."""

from typing import Annotated, Literal

import typer

from texbender.apps.console import say
from texbender.apps.options import Dinov3


def download(
    model: Annotated[Literal["trellis2"], typer.Argument(help="The model to fetch.")],
    resolution: Annotated[int, typer.Option(help="512 or 1024: each has its own 2.6 GB network.")] = 512,
    training: Annotated[bool, typer.Option("--training", help="Also the texture encoder, for training data.")] = False,
    dinov3: Dinov3 = None,
) -> None:
    """Fetch a model into Hugging Face's cache."""
    from texbender.models.hub import fetch_trellis2
    from texbender.models.trellis import flow_size

    say(f"{model} is in {fetch_trellis2([flow_size(resolution)], dinov3, training)}")
