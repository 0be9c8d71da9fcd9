"""A trained 2D model: its files, and sampling a picture of any size."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Annotated, Literal

import torch
import torch.nn.functional as F
from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt
from safetensors.torch import save_file
from torch import Tensor

from texbender.configs import Config, read_versioned
from texbender.errors import InputError
from texbender.flow.feedback import FeedbackKind
from texbender.flow.guidance import ClassifierFree, FlowChef
from texbender.flow.sampler import ClosedLoop, OpenLoop, Steering, Step, sample
from texbender.flow.schedule import Path as FlowPath
from texbender.flow.schedule import sampling_times
from texbender.imaging.operators import BUILT_IN, ImageOperator, PictureError, load_operator
from texbender.imaging.pixels import PixelSettings
from texbender.imaging.sd3 import StableDiffusionSettings
from texbender.models.checkpoints import check_tensors, read_tensors

CONFIG_FILE = "image_model.json"
WEIGHTS_FILE = "image_model.safetensors"
GRID = 16  # pixels; sizes and tiles keep to JPEG's blocks and the networks' patches
_TILE_STRIDE = 7 / 8  # of a tile's side; the rest overlaps the next tile, and hides the seam

Network = Annotated[PixelSettings | StableDiffusionSettings, Field(discriminator="kind")]


class ImageModelConfig(Config):
    """The contents of an export folder's image_model.json."""

    format_version: Literal[1] = 1
    operator: str
    operator_weights: Path | None = None
    network: Network
    feedback: FeedbackKind | None
    sampling_steps: PositiveInt
    temperature: NonNegativeFloat = 1.0  # that it samples at by default
    condition_dropout: float = 0.0  # that it was trained with


class Sampling(Config):
    """How to sample. `w` and `t_thresh` are the paper's, for a model that was trained with feedback."""

    steps: PositiveInt | None = None
    temperature: NonNegativeFloat | None = None  # scales the noise; by default, the model's
    cfg: float = 1.0  # classifier-free guidance: against no caption, or for the pixel model, no condition
    w: float = 1.0
    t_thresh: float = Field(default=1.0, ge=0, le=1)
    guidance: PositiveFloat | None = None  # FlowChef's rate, as a multiple of Polyak's step, for an open-loop model
    largest_move: PositiveFloat = 0.15
    polyak: bool = True  # if not, `guidance` is the paper's fixed rate, on the mean squared error


@dataclass
class ImageModel:
    """A network, and the operator that it inverts. A new one is untrained."""

    config: ImageModelConfig
    device: torch.device

    def __post_init__(self) -> None:
        self.operator: ImageOperator = load_operator(self.config.operator, self.config.operator_weights, self.device)
        if self.config.feedback and self.config.feedback.gradient:
            self.operator.require_gradients("First-order feedback")
        self.network = self.config.network.build(self.config.feedback, self.operator, self.device)

    @classmethod
    def load(cls, folder: Path, device: torch.device, operator: str | None = None) -> "ImageModel":
        """The model that was exported to `folder`, on `device`.

        A model's own files never choose code to run: a custom `operator` must be named again.
        """
        config = read_versioned(ImageModelConfig, folder / CONFIG_FILE, "image model", 1)
        if operator is None and config.operator not in BUILT_IN:
            raise InputError(
                f"{folder} was trained with the operator {config.operator}, which is code: "
                "name it with --operator to run it."
            )
        if config.operator in BUILT_IN and operator not in (None, config.operator):
            raise InputError(f"{folder} was trained with the operator {config.operator}, so leave --operator out.")
        model = cls(config.model_copy(update={"operator": operator or config.operator}), device)
        tensors = read_tensors(folder / WEIGHTS_FILE, device)
        check_tensors(model._trained_tensors(), tensors, folder / WEIGHTS_FILE)
        model.network.load_state_dict(tensors, strict=False)
        model.network.eval().requires_grad_(False)
        return model

    def save(self, folder: Path) -> None:
        """Write the config and the trained weights into `folder`. Frozen weights are left out."""
        tensors = {name: weight.detach().cpu().contiguous() for name, weight in self._trained_tensors().items()}
        save_file(tensors, folder / WEIGHTS_FILE)
        (folder / CONFIG_FILE).write_text(self.config.model_dump_json(indent=2), "utf-8")

    def _trained_tensors(self) -> dict[str, Tensor]:
        return {name: weight for name, weight in self.network.named_parameters() if weight.requires_grad}

    def error_against(self, y: Tensor) -> PictureError:
        """The feedback core's operator for the condition `y` [B, 3, H, W]."""
        return PictureError(self.operator, lambda x_1: self.network.decode(x_1, y), y)

    def steering(self, y: Tensor, sampling: Sampling) -> Steering:
        """What steers the sampler towards the condition `y`. `sampling` that does not suit the model is an error."""
        kind = self.config.feedback
        if (kind and sampling.guidance) or (not kind and (sampling.w != 1 or sampling.t_thresh != 1)):
            raise InputError("w and t_thresh are for models trained with feedback, and guidance is for the others.")
        if sampling.t_thresh < 1 and sampling.w != 1:
            raise InputError("A t_thresh below 1 needs w = 1.")
        if sampling.cfg != 1 and self.config.network.kind == "pixels" and not self.config.condition_dropout:
            raise InputError("cfg needs a pixel model that was trained with condition_dropout.")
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
        on_step: Callable[[Step], None] | None = None,
    ) -> Tensor:
        """Sample a picture. A large one is done in overlapping tiles, which share their noise.

        Args:
            y: The condition, [1, 3, H, W].
            caption: What the picture shows, for a network that reads text.
            sampling: The steps and the steering.
            seed: For the noise.
            on_progress: Called with how many steps have ended, and how many there are in all tiles.
            on_step: Shown each step.

        Returns:
            The picture, [1, 3, H, W], from 0 to 1.
        """
        height, width = y.shape[2:]
        y = padded_to_grid(y.to(self.device))
        latent_shape = self.network.latent_shape(y.shape[2], y.shape[3])
        noise = torch.randn(1, *latent_shape, generator=torch.Generator().manual_seed(seed))
        noise *= self.config.temperature if sampling.temperature is None else sampling.temperature
        reduction = y.shape[2] // latent_shape[1]
        times = sampling_times(sampling.steps or self.config.sampling_steps, self.network.time_shift)
        tiles = list(product(*(_tile_spans(side, self.network.tile) for side in y.shape[2:])))
        watch = _step_watcher(len(tiles) * (len(times) - 1), on_progress, on_step)
        weighted_sum = torch.zeros_like(y)
        total_weight = torch.zeros_like(y[:, :1])
        for rows, columns in tiles:
            tile = y[..., rows, columns]
            start = noise[..., _downscaled(rows, reduction), _downscaled(columns, reduction)].to(self.device)
            velocity = self.network.velocity(tile, [caption])
            steering = self.steering(tile, sampling)
            if sampling.cfg != 1:
                steering = ClassifierFree(steering, self.network.velocity(tile, [caption], [True]), sampling.cfg)
            x_1 = sample(velocity, start, times, FlowPath(), steering, watch)
            weight = _blending_weight(tile)
            weighted_sum[..., rows, columns] += weight * self.network.decode(x_1, tile)
            total_weight[..., rows, columns] += weight
        return (weighted_sum / total_weight)[..., :height, :width].clamp(0, 1)


def padded_to_grid(pictures: Tensor) -> Tensor:
    """`pictures` [B, 3, H, W], with their last row and column repeated until both sides are multiples of GRID."""
    height, width = pictures.shape[2:]
    return F.pad(pictures, (0, -width % GRID, 0, -height % GRID), "replicate")


def _step_watcher(
    total: int, on_progress: Callable[[int, int], None] | None, on_step: Callable[[Step], None] | None
) -> Callable[[Step], None]:
    """Counts the sampler's steps, and stops it at one that failed."""
    done = 0

    def watch(step: Step) -> None:
        nonlocal done
        done += 1
        if not step.v.isfinite().all() or (step.signal and step.signal.failed.any()):
            raise InputError("The model or its operator gave values that are not finite.")
        if on_progress:
            on_progress(done, total)
        if on_step:
            on_step(step)

    return watch


def _tile_spans(side: int, tile: int) -> list[slice]:
    tile = min(max(tile // GRID, 1) * GRID, side)
    stride = max(int(_TILE_STRIDE * tile) // GRID, 1) * GRID
    starts = [*range(0, side - tile, stride), side - tile]
    return [slice(start, start + tile) for start in starts]


def _downscaled(span: slice, reduction: int) -> slice:
    return slice(span.start // reduction, span.stop // reduction)


def _blending_weight(tile: Tensor) -> Tensor:
    """[H, W]: largest in the middle, and nearly but not quite zero at the edges."""
    ramps = [torch.bartlett_window(side + 2, periodic=False, device=tile.device)[1:-1] for side in tile.shape[2:]]
    return torch.outer(ramps[0] ** 2, ramps[1] ** 2)
