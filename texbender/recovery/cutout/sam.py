"""SAM 2.1, through transformers."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import torch
from torch import Tensor

from texbender.arrays import Array
from texbender.errors import InputError
from texbender.recovery.cutout.regions import Prompt, Region

# It was trained at 1024 pixels. At half that it finds the same things in a sixth of the time, and a crop at 768 gives
# a finer edge than the whole picture at 1024.
_SURVEY_SIDE = 512
_CLOSE_SIDE = 768
_FEATURE_STRIDES = (4, 8, 16)
_MEAN = np.array([0.485, 0.456, 0.406], np.float32)
_DEVIATION = np.array([0.229, 0.224, 0.225], np.float32)
_STABILITY_LOGIT = 1.0  # a region is stable if it hardly changes between this threshold and its negative
_LEAST_CELLS = 4
_LOADING = threading.Lock()


class Sam:
    name = "sam2.1-hiera-tiny"

    def __init__(self, folder: Path, device: torch.device) -> None:
        self.folder = folder
        self.device = device

    def look(self, rgb: Array, closely: bool) -> "_Encoded":
        side = _CLOSE_SIDE if closely else _SURVEY_SIDE
        with _LOADING:
            network = _network(self.folder, side, self.device)
        square = cv2.resize(rgb, (side, side), interpolation=cv2.INTER_CUBIC).clip(0, 1)
        pixels = torch.from_numpy((square - _MEAN) / _DEVIATION).permute(2, 0, 1)[None].to(self.device)
        with _inference(self.device):
            return _Encoded(network, network.get_image_embeddings(pixels), side, rgb.shape[:2])


@dataclass(frozen=True)
class _Encoded:
    network: Any
    features: list[Tensor]
    side: int
    shape: tuple[int, ...]

    def select(self, prompt: Prompt) -> list[Region]:
        device = self.features[0].device
        scale = self.side / np.array(self.shape[::-1])
        inputs = {}
        if points := (*prompt.inside, *prompt.outside):
            inputs["input_points"] = torch.tensor(np.array([[points]]) * scale, dtype=torch.float32)
            inputs["input_labels"] = torch.tensor([[[1] * len(prompt.inside) + [0] * len(prompt.outside)]])
        if prompt.box is not None:
            inputs["input_boxes"] = torch.tensor(np.array([[prompt.box]]) * np.tile(scale, 2), dtype=torch.float32)
        with _inference(device):
            answer = self.network(image_embeddings=self.features, **{k: v.to(device) for k, v in inputs.items()})
        regions = []
        for logits, score in zip(answer.pred_masks[0, 0].float().cpu().numpy(), answer.iou_scores[0, 0], strict=True):
            if np.count_nonzero(logits > 0) >= _LEAST_CELLS:
                stability = np.count_nonzero(logits > _STABILITY_LOGIT) / np.count_nonzero(logits > -_STABILITY_LOGIT)
                mask = cv2.resize(logits, self.shape[::-1], interpolation=cv2.INTER_CUBIC) > 0
                regions.append(Region(mask, (float(score) + stability) / 2))
        return regions


@cache
def _network(folder: Path, side: int, device: torch.device) -> Any:
    from safetensors import SafetensorError
    from transformers import Sam2Config, Sam2Model

    try:
        with _quiet_loading():
            config = Sam2Config.from_pretrained(folder)
            config.prompt_encoder_config.image_size = side
            config.vision_config.backbone_feature_sizes = [[side // stride] * 2 for stride in _FEATURE_STRIDES]
            network, found = Sam2Model.from_pretrained(folder, config=config, output_loading_info=True)
    except (OSError, ValueError, RuntimeError, SafetensorError) as error:
        raise InputError(f"SAM 2.1 in {folder} is damaged ({error}). Delete that folder, and try again.") from error
    if found["missing_keys"]:
        raise InputError(f"The weights in {folder} are not those of SAM 2.1.")
    return network.eval().to(device)


@contextmanager
def _quiet_loading() -> Iterator[None]:
    """transformers draws a bar, and remarks that the checkpoint also holds the parts for video."""
    from transformers.utils import logging

    verbosity = logging.get_verbosity()
    had_bars = logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        yield
    finally:
        logging.set_verbosity(verbosity)
        if had_bars:
            logging.enable_progress_bar()


@contextmanager
def _inference(device: torch.device) -> Iterator[None]:
    """In bfloat16 on a CPU that has it natively, where that halves the time. Elsewhere float32 is quick or quicker."""
    is_native = device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()
    with torch.inference_mode(), torch.autocast("cpu", torch.bfloat16, enabled=is_native):
        yield
