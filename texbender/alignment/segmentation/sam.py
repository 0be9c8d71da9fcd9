"""SAM 2.1 as a segmenter."""

import json
import threading
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import cv2
import numpy as np
import torch
from safetensors import SafetensorError
from safetensors.torch import load_file

from texbender.alignment.segmentation.regions import Prompt, Region
from texbender.alignment.segmentation.sam_network import Features, Role, SamNetwork
from texbender.alignment.segmentation.weights import CONFIG_FILE, WEIGHTS_FILE
from texbender.arrays import Array
from texbender.devices import has_bfloat16
from texbender.errors import InputError

# It was trained at 1024 pixels. At half that it finds the same things in a sixth of the time, and a crop at 768 gives
# a finer edge than the whole picture at 1024.
_SURVEY_SIDE = 512
_CLOSE_SIDE = 768
_TRIAL_SIDE = 32  # the least that it takes
_MEAN = np.array([0.485, 0.456, 0.406], np.float32)  # of its training pictures
_DEVIATION = np.array([0.229, 0.224, 0.225], np.float32)
_STABILITY_LOGIT = 1.0  # a region is stable if it hardly changes between this threshold and its negative
_LEAST_CELLS = 4  # of the logits; a smaller region is noise
_LOADING = threading.Lock()


class Sam:
    """The segmenter whose checkpoint is in `folder`. The weights load onto `device` when they are first needed."""

    name = "sam2.1-hiera-tiny"

    def __init__(self, folder: Path, device: torch.device) -> None:
        self.folder = folder
        self.device = device

    def look(self, rgb: Array, closely: bool) -> "_Encoded":
        """Take in `rgb` [H, W, 3], quickly or `closely`, and return it ready for prompts."""
        side = _CLOSE_SIDE if closely else _SURVEY_SIDE
        with _LOADING:
            network = _network(self.folder, self.device)
        square = cv2.resize(rgb, (side, side), interpolation=cv2.INTER_CUBIC).clip(0, 1)
        return _Encoded(network, network.encode(torch.from_numpy((square - _MEAN) / _DEVIATION)), side, rgb.shape[:2])


@dataclass(frozen=True)
class _Encoded:
    network: SamNetwork
    features: Features
    side: int
    shape: tuple[int, ...]

    def select(self, prompt: Prompt) -> list[Region]:
        """The regions that `prompt` may mean: up to three."""
        points = [*prompt.inside, *prompt.outside]
        roles = [Role.INSIDE] * len(prompt.inside) + [Role.OUTSIDE] * len(prompt.outside)
        if prompt.box is not None:
            points += [prompt.box[:2], prompt.box[2:]]
            roles += [Role.TOP_LEFT, Role.BOTTOM_RIGHT]
        shares = np.array(points) / self.shape[::-1] + 0.5 / self.side
        readings, scores = self.network.decode(self.features, torch.from_numpy(shares).float(), roles)
        regions = []
        for logits, score in zip(readings.cpu().numpy(), scores.tolist(), strict=True):
            if np.count_nonzero(logits > 0) >= _LEAST_CELLS:
                stability = np.count_nonzero(logits > _STABILITY_LOGIT) / np.count_nonzero(logits > -_STABILITY_LOGIT)
                mask = cv2.resize(logits, self.shape[::-1], interpolation=cv2.INTER_CUBIC) > 0
                regions.append(Region(mask, (score + stability) / 2))
        return regions


@cache
def _network(folder: Path, device: torch.device) -> SamNetwork:
    # bfloat16 halves the time on a CPU that has it. Elsewhere float32 is quick, or quicker.
    dtype = torch.bfloat16 if device.type == "cpu" and has_bfloat16(device) else torch.float32
    try:
        config = json.loads((folder / CONFIG_FILE).read_bytes())
        weights = load_file(folder / WEIGHTS_FILE)
    except (OSError, ValueError, SafetensorError) as error:
        advice = "Run `texbender download matte` to fetch it again."
        raise InputError(f"SAM 2.1 in {folder} is damaged ({error}). {advice}") from error
    try:
        network = SamNetwork(config, weights, dtype, device)
        network.decode(network.encode(torch.zeros(_TRIAL_SIDE, _TRIAL_SIDE, 3)), torch.zeros(1, 2), [Role.INSIDE])
    except (KeyError, TypeError) as error:
        raise InputError(f"The weights in {folder} are not those of SAM 2.1: they lack {error}.") from error
    return network
