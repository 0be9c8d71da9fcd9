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
from texbender.imaging.model import GRID, ImageModel, Sampling
from texbender.imaging.operators import SCALE

_MOST_PIXELS = 8192**2


def as_batch(pixels: Array) -> torch.Tensor:
    """[H, W, 3] bytes to [1, 3, H, W]."""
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
    """`picture` is the condition, such as a small picture or an edge map. With `degrade`, the operator makes it."""
    settings, source = validated(Sampling, sampling), load_picture(picture)
    loaded = ImageModel.load(Path(model), resolve_device(device), operator)
    zoom = SCALE if loaded.operator.name == "super-resolution" and not degrade else 1
    height, width = (zoom * side for side in source.rgb.shape[:2])
    if height * width > _MOST_PIXELS:
        raise InputError(f"The result would be {width}×{height} pixels, and the limit is 8192×8192.")
    y = F.interpolate(as_batch(source.rgb).to(loaded.device), scale_factor=zoom)
    if degrade:
        with torch.no_grad():
            y = loaded.operator.H(F.pad(y, (0, -width % GRID, 0, -height % GRID), "replicate"))
    made = loaded.generate(y, caption, settings, seed, on_progress)[0, :, :height, :width]
    result = Image.fromarray(to_bytes(made.permute(1, 2, 0).cpu().numpy()))
    if source.alpha is not None:
        result.putalpha(Image.fromarray(source.alpha).resize(result.size, Image.Resampling.BICUBIC))
    return result
