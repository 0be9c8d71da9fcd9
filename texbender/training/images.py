"""Train a 2D model to invert an operator."""

from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path
from typing import Literal

import torch
from pydantic import Field, NonNegativeFloat, PositiveInt
from torch import Tensor

from texbender.arrays import Array
from texbender.configs import Config
from texbender.datasets.images import Photograph, list_photographs
from texbender.errors import InputError
from texbender.flow.schedule import Path as FlowPath
from texbender.imaging.model import GRID, ImageModel, ImageModelConfig, Network
from texbender.imaging.pixels import PixelSettings
from texbender.imaging.run import as_batch
from texbender.training.modes import BatchObjective, ObjectiveSettings, feedback_kind
from texbender.training.settings import LoopSettings
from texbender.training.sheets import sheet_items, sheet_of
from texbender.training.task import Outcome, Sample

_DROPOUT_STREAM = 2  # of a sample's random numbers, apart from those of its crop and its noise
_CACHED_BYTES = 1 << 30  # of decoded pictures; decoding would otherwise take longer than a small model's step


class PictureSettings(Config):
    """The pictures to train on."""

    folder: Path
    split: str = "fit"
    size: int = Field(default=256, gt=0, multiple_of=GRID)  # each picture's middle square is brought to this
    crop: int | None = Field(default=None, gt=0, multiple_of=GRID)  # train on random, mirrored squares of this size


class ImageSettings(Config):
    """A config's `[task]` with `kind = "image"`, whose keys docs/images.md lists."""

    kind: Literal["image"]
    operator: str
    operator_weights: Path | None = None
    network: Network = PixelSettings()
    data: PictureSettings
    objective: ObjectiveSettings = ObjectiveSettings()
    condition_dropout: float = Field(default=0.0, ge=0, le=1)  # of the caption; for the pixel model, of the condition
    sampling_steps: PositiveInt = 40  # these two are recorded, for sampling
    temperature: NonNegativeFloat = 1.0

    def task(self, loop: LoopSettings, device: torch.device) -> "ImageTask":
        """The task, on `device`. `loop` says whether to checkpoint activations."""
        return ImageTask(self, loop, device)


@dataclass
class _Prepared:
    samples: list[Sample]
    pictures: Tensor  # [B, 3, H, W]
    encoded: tuple[Tensor, BatchObjective] | None = None  # with the conditions; made by the first visit


class ImageTask:
    """Learns to make each picture from what the operator leaves of it."""

    def __init__(self, settings: ImageSettings, loop: LoopSettings, device: torch.device) -> None:
        self.data = settings.data
        self.objective = settings.objective
        self.objective.check(loop)
        if (self.data.crop or 0) > self.data.size:
            raise InputError("data.crop cannot be larger than data.size.")
        self.photographs = list_photographs(self.data.folder, self.data.split)
        self.costs = [1] * len(self.photographs)
        config = ImageModelConfig(
            operator=settings.operator,
            operator_weights=settings.operator_weights and settings.operator_weights.absolute(),
            network=settings.network,
            feedback=feedback_kind(self.objective.mode),
            sampling_steps=settings.sampling_steps,
            temperature=settings.temperature,
            condition_dropout=settings.condition_dropout,
        )
        self.model = ImageModel(config, device)
        if self.objective.mode == "alignment":
            self.model.operator.require_gradients("The alignment loss")
        self.network = self.model.network
        captions = [photograph.caption for photograph in self.photographs] + [""] * (settings.condition_dropout > 0)
        self.network.prepare(captions, bool(loop.activation_checkpointing))
        self._square = lru_cache(_CACHED_BYTES // (3 * self.data.size**2))(Photograph.square)

    def _picture(self, sample: Sample) -> Tensor:
        pixels = self._square(self.photographs[sample.index], self.data.size)
        if side := self.data.crop:
            positions = self.data.size - side + 1
            top, left, is_mirrored = sample.random().integers([positions, positions, 2])
            crop = pixels[top : top + side, left : left + side]
            pixels = (crop[:, ::-1] if is_mirrored else crop).copy()
        return as_batch(pixels).to(self.model.device)

    def prepare(self, samples: list[Sample]) -> _Prepared:
        """The batch for `loss`: the `samples`, and their pictures."""
        return _Prepared(samples, torch.cat([self._picture(sample) for sample in samples]))

    def loss(self, batch: _Prepared) -> Outcome:
        """The objective's loss on a `batch` from `prepare`."""
        photographs = [self.photographs[sample.index] for sample in batch.samples]
        if batch.encoded is None:
            with torch.no_grad():
                y = self.model.operator.H(batch.pictures).float()
                x_1 = list(self.network.encode(batch.pictures, y).split(1))
            batch.encoded = y, BatchObjective(self.objective, batch.samples, x_1)
        y, objective = batch.encoded
        dropout = self.model.config.condition_dropout
        is_blind = [bool(sample.random(_DROPOUT_STREAM).random() < dropout) for sample in batch.samples]
        velocity = self.network.velocity(y, [photograph.caption for photograph in photographs], is_blind)
        loss = objective.loss(self.network, velocity, self.model.error_against(y), FlowPath())
        outcome = Outcome.of(loss, [photograph.path.name for photograph in photographs])
        return replace(outcome, left_out=self.network.unused)

    def sheet(self, shown: int) -> Array:
        """A sheet of samples as [H, W, 3] bytes. Its rows are the condition, the model's picture and the original."""
        columns = []
        for index in sheet_items(len(self.costs), shown):
            picture = self._picture(Sample(index, (index,)))
            y = self.model.operator.H(picture)
            made = self.model.generate(y, self.photographs[index].caption)
            columns.append([image[0].permute(1, 2, 0) for image in (y, made, picture)])
        return sheet_of(columns)

    def export(self, folder: Path) -> None:
        """Write the trained model into `folder`."""
        self.model.save(folder)
