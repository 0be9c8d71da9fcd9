"""The picture as a model sees it: cropped to the object, on black, through DINOv3 or a small encoder."""

from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from PIL import Image
from pydantic import PositiveInt
from safetensors import SafetensorError
from torch import Tensor, nn

from texbender.arrays import Array
from texbender.configs import Config
from texbender.devices import sent_to
from texbender.errors import InputError
from texbender.models.layers import FINAL_EPS, Linear, normalised

Box = tuple[float, float, float, float]
"""Left, top, right and bottom, in pixels. It may reach outside the picture."""

_LARGEST_SIDE = 1024  # pixels: TRELLIS.2 shrinks a larger picture before it crops
_IMAGENET = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
_OPAQUE_ABOVE = 204  # of 255: the alpha that TRELLIS.2 crops to
_POSITION_SPREAD = 0.02  # of the small encoder's first position embeddings


def crop_to_object(rgba: Array) -> Array:
    """Return a square [S, S, 3] around the object, on black, from `rgba` [H, W, 4] bytes.

    The odd roundings are those that the model was trained with.
    """
    image = Image.fromarray(rgba)
    if (scale := _LARGEST_SIDE / max(image.size)) < 1:
        image = image.resize(
            (max(int(image.width * scale), 1), max(int(image.height * scale), 1)), Image.Resampling.LANCZOS
        )
    alpha = np.asarray(image)[..., 3]
    rows, columns = np.nonzero(alpha > _OPAQUE_ABOVE if alpha.max() > _OPAQUE_ABOVE else alpha == alpha.max())
    x = (columns.min() + columns.max()) / 2
    y = (rows.min() + rows.max()) / 2
    half = max(max(np.ptp(columns), np.ptp(rows)) // 2, 1)
    # Halves round to even. Pillow's own rounding differs between its versions.
    box = round(x - half), round(y - half), round(x + half), round(y + half)
    crop = np.asarray(image.crop(box), np.float32) / 255
    return (crop[..., :3] * crop[..., 3:] * 255).astype(np.uint8)


def crop_to_frame(rgba: Array, frame: Box | None) -> Array:
    """Return [S, S, 3] on black, from `rgba` [H, W, 4] bytes: the square `frame`, or else the whole picture."""
    image = Image.fromarray(rgba)
    if frame is not None:
        side = min(max(round(frame[2] - frame[0]), 1), _LARGEST_SIDE)
        image = image.transform((side, side), Image.Transform.EXTENT, frame, Image.Resampling.BICUBIC)
    crop = np.asarray(image, np.float32) / 255
    return (crop[..., :3] * crop[..., 3:] * 255).round().astype(np.uint8)


def pixel_values(crop: Array, size: int) -> Tensor:
    """Return an encoder's input [1, 3, `size`, `size`], from a square `crop` in bytes."""
    pixels = torch.tensor(np.asarray(Image.fromarray(crop).resize((size, size), Image.Resampling.LANCZOS))) / 255
    return standardised(pixels.permute(2, 0, 1)[None])


def standardised(pictures: Tensor, statistics: tuple[tuple[float, ...], ...] = _IMAGENET) -> Tensor:
    """Return `pictures` [B, 3, H, W], from 0 to 1, standardised by the means and deviations in `statistics`."""
    mean, std = sent_to(torch.tensor(statistics, dtype=pictures.dtype), pictures.device)[..., None, None]
    return (pictures - mean) / std


class DinoEncoder(nn.Module):
    """DINOv3, as TRELLIS.2 uses it."""

    def __init__(self, folder: Path) -> None:
        from transformers import DINOv3ViTModel
        from transformers.utils import logging

        super().__init__()
        for name in ("config.json", "model.safetensors"):
            if not (folder / name).is_file():
                raise InputError(f"{folder} is not a DINOv3 folder: it has no {name}.")
        logging.disable_progress_bar()
        try:
            self.network, found = DINOv3ViTModel.from_pretrained(
                folder, output_loading_info=True, use_safetensors=True, local_files_only=True, dtype=torch.float32
            )
        except (OSError, ValueError, RuntimeError, SafetensorError) as error:
            raise InputError(f"Cannot load DINOv3 from {folder}: {str(error).splitlines()[0]}") from error
        for fault in ("missing", "unexpected", "mismatched"):
            if names := sorted(found[f"{fault}_keys"]):
                raise InputError(f"Cannot load DINOv3 from {folder}: {len(names)} {fault} tensors, such as {names[0]}.")
        self.network.norm = nn.Identity()  # TRELLIS.2 reads the last block, without the learned final norm
        self.width: int = self.network.config.hidden_size
        self.eval().requires_grad_(False)

    def forward(self, pixels: Tensor) -> Tensor:
        """Return the class, register and patch tokens [B, M, C] of `pixels` [B, 3, S, S]."""
        return normalised(self.network(pixel_values=pixels).last_hidden_state, FINAL_EPS)


class SmallEncoderConfig(Config):
    """`size` is the side of its input, in pixels."""

    size: PositiveInt = 32
    widths: list[PositiveInt] = [24, 48, 64]  # each halves the picture  # noqa: RUF012


class SmallEncoder(nn.Module):
    """Merges two by two patches, over and over. It learns together with the flow model."""

    def __init__(self, config: SmallEncoderConfig) -> None:
        super().__init__()
        self.config = config
        self.width = config.widths[-1]
        self.compute_dtype: torch.dtype | None = None  # unused: it is too small to gain from half precision
        self.blocks = nn.ModuleList(
            nn.Sequential(Linear(4 * before, 2 * width), nn.SiLU(), Linear(2 * width, width))
            for before, width in zip([3, *config.widths], config.widths, strict=False)
        )
        self.position = nn.Parameter(
            _POSITION_SPREAD * torch.randn((config.size >> len(config.widths)) ** 2 + 1, self.width)
        )

    def forward(self, pixels: Tensor) -> Tensor:
        """Return [B, M, C] from `pixels` [B, 3, S, S]: the whole picture's token, then its patches'."""
        for block in self.blocks:
            pixels = block(F.pixel_unshuffle(pixels, 2).movedim(1, 3)).movedim(3, 1)
        patches = pixels.flatten(2).transpose(1, 2)
        return normalised(torch.cat([patches.mean(1, keepdim=True), patches], 1) + self.position, FINAL_EPS)
