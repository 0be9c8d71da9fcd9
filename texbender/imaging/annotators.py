"""The pretrained networks that serve as operators: HED edges and Depth Anything V2."""

import pickle
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import torch
import torch.nn.functional as F
from torch import Tensor

from texbender.errors import InputError
from texbender.models.hub import fetch_file, fetch_files
from texbender.models.image_encoder import standardised

HED_REPOSITORY = "lllyasviel/Annotators"
HED_FILE = "ControlNetHED.pth"
DEPTH_REPOSITORY = "depth-anything/Depth-Anything-V2-Large-hf"
_DEPTH_FILES = ("config.json", "model.safetensors")
_HED_STAGE_DEPTHS = (2, 2, 3, 3, 3)  # convolutions in each stage, as in VGG-16
_LOCAL_OPTION = "operator_weights"  # how a user names a copy of their own


@dataclass(frozen=True)
class _HedStage:
    """Each layer is its weight and its bias."""

    convolutions: list[tuple[Tensor, Tensor]]
    projection: tuple[Tensor, Tensor]


def _hed_stage(stored: dict[str, Tensor], number: int, depth: int) -> _HedStage:
    def layer(name: str) -> tuple[Tensor, Tensor]:
        return stored[f"block{number}.{name}.weight"].float(), stored[f"block{number}.{name}.bias"].float()

    return _HedStage([layer(f"convs.{index}") for index in range(depth)], layer("projection"))


def load_edges(weights: Path | None, device: torch.device) -> Callable[[Tensor], Tensor]:
    """HED's edge map as a function of pictures, on `device`. `weights` is its file, or None to download it."""
    path = weights or fetch_file(HED_REPOSITORY, HED_FILE, option=_LOCAL_OPTION)
    try:
        stored = torch.load(path, device, weights_only=True)
        stages = [_hed_stage(stored, number, depth) for number, depth in enumerate(_HED_STAGE_DEPTHS, 1)]
        mean_colour = stored["norm"]
    except (OSError, KeyError, TypeError, RuntimeError, EOFError, pickle.UnpicklingError) as error:
        raise InputError(f"Cannot read {path} as {HED_FILE} ({type(error).__name__}).") from error

    def edges(pictures: Tensor) -> Tensor:
        hidden = 255 * pictures - mean_colour
        side_outputs = []
        for number, stage in enumerate(stages):
            if number:
                hidden = F.max_pool2d(hidden, 2)
            for weight, bias in stage.convolutions:
                hidden = F.conv2d(hidden, weight, bias, padding=1).relu()
            projected = F.conv2d(hidden, *stage.projection)
            side_outputs.append(F.interpolate(projected, pictures.shape[2:], mode="bilinear"))
        return torch.stack(side_outputs).mean(0).sigmoid().expand_as(pictures)

    return edges


def load_depth(weights: Path | None, device: torch.device) -> Callable[[Tensor], Tensor]:
    """Depth as a function of pictures, on `device`: 0 at each picture's nearest point, and 1 at its farthest.

    `weights` is Depth Anything's folder, or None to download it.
    """
    from transformers import DepthAnythingForDepthEstimation

    folder = weights or fetch_files(DEPTH_REPOSITORY, _DEPTH_FILES, option=_LOCAL_OPTION)
    if not all((folder / name).is_file() for name in _DEPTH_FILES):
        raise InputError(f"{folder} is not a Depth Anything folder: it must hold {' and '.join(_DEPTH_FILES)}.")
    network, found = DepthAnythingForDepthEstimation.from_pretrained(folder, output_loading_info=True)
    if found["missing_keys"]:
        raise InputError(f"{folder} is not a Depth Anything folder: it lacks {min(found['missing_keys'])}.")
    network.to(device, torch.float32).eval().requires_grad_(False)

    def depth(pictures: Tensor) -> Tensor:
        pixels = standardised(F.interpolate(pictures, network.config.backbone_config.image_size, mode="bilinear"))
        nearness = network(pixel_values=pixels).predicted_depth[:, None]
        distance = F.interpolate(-nearness, pictures.shape[2:], mode="bilinear")
        nearest = distance.amin((2, 3), keepdim=True)
        farthest = distance.amax((2, 3), keepdim=True)
        return ((distance - nearest) / (farthest - nearest + 1e-8)).expand_as(pictures)

    return depth
