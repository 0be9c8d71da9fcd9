"""`texbender image run`: apply a trained model to a picture."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
import torch.nn.functional as F
from PIL import Image

from texbender.arrays import Array, to_bytes
from texbender.assets.pictures import PictureSource, load_picture
from texbender.configs import validated
from texbender.devices import resolve_device
from texbender.errors import InputError
from texbender.files import PathLike
from texbender.imaging.model import ImageModel, Sampling, padded_to_grid
from texbender.imaging.operators import SCALE

_LARGEST_SIDE = 8192  # pixels, of a square result; sampling holds several float copies of it


def as_batch(pixels: Array) -> torch.Tensor:
    """`pixels`, which are [H, W, 3] bytes, as a batch [1, 3, H, W] from 0 to 1."""
    return torch.tensor(pixels).permute(2, 0, 1)[None] / 255


def run_image_model(
    model: PathLike,
    picture: PictureSource,
    *,
    degrade: bool = False,
    caption: str = "",
    operator: str | None = None,
    seed: int = 0,
    device: str = "auto",
    on_progress: Callable[[int, int], None] | None = None,
    **sampling: Any,
) -> Image.Image:
    """Apply a trained model to a picture of any size.

    Args:
        model: A training run's export folder.
        picture: The condition, such as a small picture or an edge map.
        degrade: Whether `picture` is a clean one, from which the operator is to make the condition.
        caption: What the picture shows, for Stable Diffusion.
        operator: The custom operator that the model was trained with, if any, as FILE.py:FUNCTION.
        seed: For the noise.
        device: Where the model runs.
        on_progress: Called with how many steps have ended, and how many there are.
        **sampling: The fields of `Sampling`.

    Returns:
        The model's picture, with the transparency of `picture`.
    """
    settings = validated(Sampling, sampling)
    source = load_picture(picture)
    loaded = ImageModel.load(Path(model), resolve_device(device), operator)
    zoom = SCALE if loaded.operator.name == "super-resolution" and not degrade else 1
    height, width = (zoom * side for side in source.rgb.shape[:2])
    if height * width > _LARGEST_SIDE**2:
        raise InputError(
            f"The result would be {width}×{height} pixels, and the limit is {_LARGEST_SIDE}×{_LARGEST_SIDE}."
        )
    y = F.interpolate(as_batch(source.rgb).to(loaded.device), scale_factor=zoom)
    if degrade:
        with torch.no_grad():
            y = loaded.operator.H(padded_to_grid(y))
    made = loaded.generate(y, caption, settings, seed, on_progress)[0, :, :height, :width]
    result = Image.fromarray(to_bytes(made.permute(1, 2, 0).cpu().numpy()))
    if source.alpha is not None:
        result.putalpha(Image.fromarray(source.alpha).resize(result.size, Image.Resampling.BICUBIC))
    return result
