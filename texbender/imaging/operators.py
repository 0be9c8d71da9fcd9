"""Forward operators H for pictures. Each returns a picture of the same size."""

import io
import runpy
from collections.abc import Callable
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from PIL import Image
from torch import Tensor

from texbender.errors import InputError
from texbender.flow.feedback import Mismatch
from texbender.imaging.annotators import load_depth, load_edges

BUILT_IN = ("super-resolution", "jpeg", "edges", "depth")
SCALE, JPEG_QUALITY = 8, 10


@dataclass(frozen=True)
class ImageOperator:
    name: str
    H: Callable[[Tensor], Tensor]
    differentiable: bool = True

    @property
    def restores(self) -> bool:
        """Whether its output is a worse copy of the picture, and not a map of something else."""
        return self.name not in ("edges", "depth")

    def require_gradients(self, user: str) -> None:
        if not self.differentiable:
            raise InputError(f"{user} needs gradients, and the operator {self.name} has none. Use the mode `residual`.")


@dataclass(frozen=True)
class PictureError:
    """For the feedback core: the mean squared error of H(decode(x_1))."""

    operator: ImageOperator
    decode: Callable[[Tensor], Tensor]
    y: Tensor

    @property
    def differentiable(self) -> bool:
        return self.operator.differentiable

    def __call__(self, x_1: Tensor) -> Mismatch:
        residual = self.operator.H(self.decode(x_1).float()).float() - self.y
        return Mismatch(residual.square().mean((1, 2, 3)), residual)


def downsampled(pictures: Tensor) -> Tensor:
    return F.interpolate(F.avg_pool2d(pictures, SCALE), scale_factor=SCALE)


def compressed(pictures: Tensor) -> Tensor:
    def through_codec(pixels: np.ndarray) -> np.ndarray:
        Image.fromarray(pixels).save(file := io.BytesIO(), "JPEG", quality=JPEG_QUALITY)
        return np.asarray(Image.open(file))

    pixels = (pictures.detach().nan_to_num().clamp(0, 1) * 255).round().byte().permute(0, 2, 3, 1).cpu().numpy()
    result = torch.as_tensor(np.stack([through_codec(picture) for picture in pixels])).permute(0, 3, 1, 2)
    return result.to(pictures) / 255 + 0 * pictures.detach()  # what was not finite stays so, and is noticed


def load_operator(name: str, weights: Path | None, device: torch.device) -> ImageOperator:
    """A built-in one by name, or a user's function as FILE.py:NAME or MODULE:NAME."""
    if name == "super-resolution":
        return ImageOperator(name, downsampled)
    if name == "jpeg":
        return ImageOperator(name, compressed, differentiable=False)
    if name in BUILT_IN:
        return ImageOperator(name, (load_edges if name == "edges" else load_depth)(weights, device))
    home, _, attribute = name.rpartition(":")
    if not home:
        raise InputError(f"There is no operator {name}: give {', '.join(BUILT_IN)}, or your own as FILE.py:FUNCTION.")
    probe = torch.rand(2, 3, 32, 32, generator=torch.Generator()).to(device)
    try:
        function = (runpy.run_path(home) if home.endswith(".py") else vars(import_module(home)))[attribute]
        result = function(probe)
    except Exception as error:  # the user's own code may raise anything
        raise InputError(f"Cannot use the operator {name} ({type(error).__name__}: {error}).") from error
    if not isinstance(result, Tensor) or result.shape != probe.shape:
        raise InputError(f"The operator {name} must return a tensor of its argument's shape, [B, 3, H, W].")
    try:
        with torch.enable_grad():
            return ImageOperator(name, function, function(probe.requires_grad_()).requires_grad)
    except RuntimeError:  # as when it hands the tensor to NumPy
        return ImageOperator(name, function, differentiable=False)
