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

BUILT_IN = ("super-resolution", "jpeg", "edges", "depth", "sobel", "shading")
SCALE = 8  # the paper's factor of super-resolution
JPEG_QUALITY = 10  # the paper's, out of 100
_PROBE_SHAPE = (2, 3, 32, 32)  # of the pictures on which a user's operator is tried


@dataclass(frozen=True)
class ImageOperator:
    """A forward operator `H`, from pictures [B, 3, H, W] to conditions of the same shape."""

    name: str
    H: Callable[[Tensor], Tensor]
    differentiable: bool = True

    @property
    def restores(self) -> bool:
        """Whether its output is a worse copy of the picture, and not a map of something else."""
        return self.name not in ("edges", "depth", "sobel", "shading")

    def first_guess(self, y: Tensor) -> Tensor:
        """The pictures that the conditions `y` give with no model: a bicubic enlargement, or else `y` itself."""
        if self.name != "super-resolution":
            return y
        return F.interpolate(y[..., ::SCALE, ::SCALE], scale_factor=SCALE, mode="bicubic").clamp(0, 1)

    def require_gradients(self, purpose: str) -> None:
        """Raise an InputError unless it has gradients. `purpose` starts the message, as in "Guidance"."""
        if not self.differentiable:
            raise InputError(
                f"{purpose} needs gradients, and the operator {self.name} has none. Use the mode `residual`."
            )


@dataclass(frozen=True)
class PictureError:
    """For the feedback core: the mean squared error of H(decode(x_1))."""

    operator: ImageOperator
    decode: Callable[[Tensor], Tensor]
    y: Tensor

    @property
    def differentiable(self) -> bool:
        """Whether a gradient comes back through H."""
        return self.operator.differentiable

    def __call__(self, x_1: Tensor) -> Mismatch:
        residual = self.operator.H(self.decode(x_1).float()).float() - self.y
        return Mismatch(residual.square().mean((1, 2, 3)), residual)


def downsampled(pictures: Tensor) -> Tensor:
    """`pictures` with each block of SCALE × SCALE pixels replaced by its mean."""
    return F.interpolate(F.avg_pool2d(pictures, SCALE), scale_factor=SCALE)


def compressed(pictures: Tensor) -> Tensor:
    """`pictures` after a trip through JPEG at JPEG_QUALITY."""
    pixels = (pictures.detach().nan_to_num().clamp(0, 1) * 255).round().byte().permute(0, 2, 3, 1).cpu().numpy()
    result = torch.as_tensor(np.stack([_through_jpeg(picture) for picture in pixels])).permute(0, 3, 1, 2)
    return result.to(pictures) / 255 + 0 * pictures.detach()  # what was not finite stays so, and is noticed


def _through_jpeg(pixels: np.ndarray) -> np.ndarray:
    file = io.BytesIO()
    Image.fromarray(pixels).save(file, "JPEG", quality=JPEG_QUALITY)
    return np.asarray(Image.open(file))


def sobel_edges(pictures: Tensor) -> Tensor:
    """The strength of the edges in `pictures`, from 0 to 1, by Sobel's filter. It needs no weights, unlike HED."""
    across = pictures.new_tensor([[-1, 0, 1], [-2, 0, 2], [-1, 0, 1]])
    grey = F.pad(pictures.mean(1, keepdim=True), (1, 1, 1, 1), "replicate")
    slopes = F.conv2d(grey, torch.stack([across, across.T])[:, None]).float()
    return (slopes.square().sum(1, keepdim=True) + 1e-6).sqrt().tanh().expand_as(pictures)


def shading(pictures: Tensor) -> Tensor:
    """The brightness of `pictures`, blurred. Like depth it is a smooth map with no colour, but it needs no weights."""
    coarse = F.avg_pool2d(pictures.mean(1, keepdim=True), SCALE)
    return F.interpolate(coarse, scale_factor=SCALE, mode="bilinear").expand_as(pictures)


def load_operator(name: str, weights: Path | None, device: torch.device) -> ImageOperator:
    """Make an operator ready.

    Args:
        name: One of BUILT_IN, or a user's function as FILE.py:NAME or MODULE:NAME.
        weights: A local copy of the network for edges or depth, in place of a download.
        device: Where it will be given pictures.

    Returns:
        The operator. A user's is tried once, to check it and to learn whether it has gradients.
    """
    match name:
        case "super-resolution":
            return ImageOperator(name, downsampled)
        case "jpeg":
            return ImageOperator(name, compressed, differentiable=False)
        case "sobel":
            return ImageOperator(name, sobel_edges)
        case "shading":
            return ImageOperator(name, shading)
        case "edges":
            return ImageOperator(name, load_edges(weights, device))
        case "depth":
            return ImageOperator(name, load_depth(weights, device))
    return _load_custom(name, device)


def _load_custom(name: str, device: torch.device) -> ImageOperator:
    module, _, attribute = name.rpartition(":")
    if not module:
        raise InputError(f"There is no operator {name}: give {', '.join(BUILT_IN)}, or your own as FILE.py:FUNCTION.")
    probe = torch.rand(_PROBE_SHAPE, generator=torch.Generator()).to(device)
    try:
        namespace = runpy.run_path(module) if module.endswith(".py") else vars(import_module(module))
        function = namespace[attribute]
        result = function(probe)
    except Exception as error:  # the user's own code may raise anything
        raise InputError(f"Cannot use the operator {name} ({type(error).__name__}: {error}).") from error
    if not isinstance(result, Tensor) or result.shape != probe.shape:
        raise InputError(f"The operator {name} must return a tensor of its argument's shape, [B, 3, H, W].")
    try:
        with torch.enable_grad():
            differentiable = function(probe.requires_grad_()).requires_grad
    except RuntimeError:  # as when it hands the tensor to NumPy
        differentiable = False
    return ImageOperator(name, function, differentiable)
