"""`texbender download`."""

from typing import Annotated, Literal

import typer

from texbender.apps.console import print_message, progress_bars
from texbender.apps.options import Dinov3


def download(
    model: Annotated[Literal["matte", "trellis2"], typer.Argument(help="matte is SAM 2.1, which makes masks.")],
    resolution: Annotated[int, typer.Option(help="512 or 1024: each has its own 2.6 GB network.")] = 512,
    training: Annotated[bool, typer.Option("--training", help="Also the texture encoder, for training data.")] = False,
    dinov3: Dinov3 = None,
) -> None:
    """Fetch a model into Hugging Face's cache."""
    if model == "matte":
        from texbender.toolkit import fetch_weights, weights_on_disk

        with progress_bars() as show:
            folder = weights_on_disk(thoroughly=True) or fetch_weights(lambda share: show("download", share))
    else:
        from texbender.toolkit import fetch_trellis2, flow_size

        folder = fetch_trellis2([flow_size(resolution)], dinov3, training)
    print_message(f"{model} is in {folder}")
