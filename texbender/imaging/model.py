"""A trained 2D model: its files, and sampling a picture of any size."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Annotated, Literal

import torch
import torch.nn.functional as F
from pydantic import Field, PositiveFloat, PositiveInt
from safetensors.torch import save_file
from torch import Tensor

from texbender.configs import Config, read_versioned
from texbender.errors import InputError
from texbender.flow.feedback import FeedbackKind
from texbender.flow.guidance import FlowChef
from texbender.flow.sampler import ClosedLoop, OpenLoop, Steering, Step, sample
from texbender.flow.schedule import Path as FlowPath
from texbender.flow.schedule import sampling_times
from texbender.imaging.operators import BUILT_IN, ImageOperator, PictureError, load_operator
from texbender.imaging.pixels import PixelSettings
from texbender.imaging.sd3 import StableDiffusionSettings
from texbender.models.checkpoints import check_tensors, read_tensors

CONFIG_FILE, WEIGHTS_FILE = "image_model.json", "image_model.safetensors"
GRID = 16  # sizes and tiles keep to JPEG's blocks and the networks' patches

Network = Annotated[PixelSettings | StableDiffusionSettings, Field(discriminator="kind")]


class ImageModelConfig(Config):
    format_version: Literal[1] = 1
    operator: str
    operator_weights: Path | None = None
    network: Network
    feedback: FeedbackKind | None
    sampling_steps: PositiveInt


class Sampling(Config):
    steps: PositiveInt | None = None
    w: float = 1.0
    t_thresh: float = Field(default=1.0, ge=0, le=1)
    guidance: PositiveFloat | None = None  # FlowChef's rate, as a multiple of Polyak's step, for an open-loop model
    largest_move: PositiveFloat = 0.15
    polyak: bool = True  # if not, `guidance` is the paper's fixed rate, on the mean squared error


@dataclass
class ImageModel:
    config: ImageModelConfig
    device: torch.device

    def __post_init__(self) -> None:
        self.operator: ImageOperator = load_operator(self.config.operator, self.config.operator_weights, self.device)
        if self.config.feedback and self.config.feedback.gradient:
            self.operator.require_gradients("First-order feedback")
        self.network = self.config.network.build(self.config.feedback, self.operator.restores, self.device)

    @classmethod
    def load(cls, folder: Path, device: torch.device, operator: str | None = None) -> "ImageModel":
        """A model's own files never choose code to run: a custom `operator` must be named again."""
        config = read_versioned(ImageModelConfig, folder / CONFIG_FILE, "image model", 1)
        if (config.operator in BUILT_IN) == (operator is not None) and operator != config.operator:
            advice = "so leave --operator out" if operator else "which is code: name it with --operator to run it"
            raise InputError(f"{folder} was trained with the operator {config.operator}, {advice}.")
        model = cls(config.model_copy(update={"operator": operator or config.operator}), device)
        tensors = read_tensors(folder / WEIGHTS_FILE, device)
        check_tensors(model._trained(), tensors, folder / WEIGHTS_FILE)
        model.network.load_state_dict(tensors, strict=False)
        model.network.eval().requires_grad_(False)
        return model

    def save(self, folder: Path) -> None:
        save_file({name: p.detach().cpu().contiguous() for name, p in self._trained().items()}, folder / WEIGHTS_FILE)
        (folder / CONFIG_FILE).write_text(self.config.model_dump_json(indent=2), "utf-8")

    def _trained(self) -> dict[str, Tensor]:
        return {name: weight for name, weight in self.network.named_parameters() if weight.requires_grad}

    def error_against(self, y: Tensor) -> PictureError:
        return PictureError(self.operator, lambda x_1: self.network.decode(x_1, y), y)

    def steering(self, y: Tensor, sampling: Sampling) -> Steering:
        kind = self.config.feedback
        if (kind and sampling.guidance) or (not kind and (sampling.w != 1 or sampling.t_thresh != 1)):
            raise InputError("w and t_thresh are for models trained with feedback, and guidance is for the others.")
        if sampling.t_thresh < 1 and sampling.w != 1:
            raise InputError("A t_thresh below 1 needs w = 1.")
        if sampling.guidance:
            self.operator.require_gradients("Guidance")
            largest_move = sampling.largest_move if sampling.polyak else None
            return FlowChef(self.error_against(y), sampling.guidance, largest_move)
        return ClosedLoop(self.error_against(y), kind, sampling.w, sampling.t_thresh) if kind else OpenLoop()

    @torch.no_grad()
    def generate(
        self,
        y: Tensor,
        caption: str = "",
        sampling: Sampling = Sampling(),  # noqa: B008
        seed: int = 0,
        on_progress: Callable[[int, int], None] | None = None,
    ) -> Tensor:
        """From a condition [1, 3, H, W]. A large one is done in overlapping tiles, which share their noise."""
        height, width = y.shape[2:]
        y = F.pad(y.to(self.device), (0, -width % GRID, 0, -height % GRID), "replicate")
        shape = self.network.latent_shape(y.shape[2], y.shape[3])
        noise, reduction = torch.randn(1, *shape, generator=torch.Generator().manual_seed(seed)), y.shape[2] // shape[1]
        times = sampling_times(sampling.steps or self.config.sampling_steps, self.network.time_shift)
        tiles = list(product(*(_spans(side, self.network.tile) for side in y.shape[2:])))
        total, weights, steps_done = torch.zeros_like(y), torch.zeros_like(y[:, :1]), 0

        def watch(step: Step) -> None:
            nonlocal steps_done
            steps_done += 1
            if not step.v.isfinite().all() or (step.signal and step.signal.failed.any()):
                raise InputError("The model or its operator gave values that are not finite.")
            if on_progress:
                on_progress(steps_done, len(tiles) * (len(times) - 1))

        for rows, columns in tiles:
            part, at = (
                y[..., rows, columns],
                [slice(s.start // reduction, s.stop // reduction) for s in (rows, columns)],
            )
            velocity, start = self.network.velocity(part, [caption]), noise[..., at[0], at[1]].to(self.device)
            x_1 = sample(velocity, start, times, FlowPath(), self.steering(part, sampling), watch)
            weight = torch.outer(
                *(torch.bartlett_window(side + 2, False, device=self.device)[1:-1] ** 2 for side in part.shape[2:])
            )
            total[..., rows, columns] += weight * self.network.decode(x_1, part)
            weights[..., rows, columns] += weight
        return (total / weights)[..., :height, :width].clamp(0, 1)


def _spans(side: int, tile: int) -> list[slice]:
    tile = min(max(tile // GRID, 1) * GRID, side)
    stride = max(7 * tile // 8 // GRID, 1) * GRID
    return [slice(start, start + tile) for start in [*range(0, side - tile, stride), side - tile]]
