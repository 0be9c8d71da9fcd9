"""The pretrained networks that serve as operators: HED edges and Depth Anything V2."""

import pickle
from collections.abc import Callable
from pathlib import Path

import torch
import torch.nn.functional as F
from torch import Tensor

from texbender.errors import InputError
from texbender.models.hub import fetch_file
from texbender.models.image_encoder import standardised

HED_REPOSITORY, HED_FILE = "lllyasviel/Annotators", "ControlNetHED.pth"
DEPTH_REPOSITORY = "depth-anything/Depth-Anything-V2-Large-hf"
_HED_DEPTHS = (2, 2, 3, 3, 3)
_OPTION = "operator_weights"


def load_edges(weights: Path | None, device: torch.device) -> Callable[[Tensor], Tensor]:
    path = weights or fetch_file(HED_REPOSITORY, HED_FILE, option=_OPTION)
    try:
        stored = torch.load(path, device, weights_only=True)
        stages = [
            [[stored[f"block{stage}.{layer}.{part}"].float() for part in ("weight", "bias")] for layer in layers]
            for stage, depth in enumerate(_HED_DEPTHS, 1)
            for layers in [[*(f"convs.{number}" for number in range(depth)), "projection"]]
        ]
        offset = stored["norm"]
    except (OSError, KeyError, TypeError, RuntimeError, EOFError, pickle.UnpicklingError) as error:
        raise InputError(f"Cannot read {path} as {HED_FILE} ({type(error).__name__}).") from error

    def edges(pictures: Tensor) -> Tensor:
        h, sides = 255 * pictures - offset, []
        for number, (*convolutions, projection) in enumerate(stages):
            h = F.max_pool2d(h, 2) if number else h
            for weight, bias in convolutions:
                h = F.conv2d(h, weight, bias, padding=1).relu()
            sides.append(F.interpolate(F.conv2d(h, projection[0], projection[1]), pictures.shape[2:], mode="bilinear"))
        return torch.stack(sides).mean(0).sigmoid().expand_as(pictures)

    return edges


def load_depth(weights: Path | None, device: torch.device) -> Callable[[Tensor], Tensor]:
    """Near is 0 and far is 1, in each picture."""
    from transformers import DepthAnythingForDepthEstimation

    names = "config.json", "model.safetensors"
    folder = weights or [fetch_file(DEPTH_REPOSITORY, name, option=_OPTION) for name in names][-1].parent
    if not all((folder / name).is_file() for name in names):
        raise InputError(f"{folder} is not a Depth Anything folder: it must hold {' and '.join(names)}.")
    network, found = DepthAnythingForDepthEstimation.from_pretrained(folder, output_loading_info=True)
    if found["missing_keys"]:
        raise InputError(f"{folder} is not a Depth Anything folder: it lacks {min(found['missing_keys'])}.")
    network.to(device, torch.float32).eval().requires_grad_(False)

    def depth(pictures: Tensor) -> Tensor:
        pixels = standardised(F.interpolate(pictures, network.config.backbone_config.image_size, mode="bilinear"))
        far = F.interpolate(-network(pixel_values=pixels).predicted_depth[:, None], pictures.shape[2:], mode="bilinear")
        low, high = far.amin((2, 3), keepdim=True), far.amax((2, 3), keepdim=True)
        return ((far - low) / (high - low + 1e-8)).expand_as(pictures)

    return depth
