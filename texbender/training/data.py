"""What a flow model's training step takes from its data, wherever that comes from."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveInt, model_validator
from torch import Tensor

from texbender.configs import Config
from texbender.flow.feedback import Operator
from texbender.models.trellis import ProjectedLatent
from texbender.training.task import Sample
from texbender.voxels.sparse import Voxels


class FillSettings(Config):
    """Where a correcting model's projected pictures come from."""

    meshes: Path  # the folder that the data set was built from
    pictures: PositiveInt = 2  # of each asset


class RealismSettings(Config):
    """Each picture gets a light of its own, and errors of up to these sizes between it and the operator."""

    camera_degrees: NonNegativeFloat = 2.0
    light_error: NonNegativeFloat = 0.2


class BatchedSettings(Config):
    """The data stays on the device, and whole batches are turned, recoloured, encoded and shaded at once."""

    views: PositiveInt = 4  # random cameras for each asset
    view_size: int = Field(default=128, ge=16, le=1024)
    light_error: NonNegativeFloat = 0.0  # between the picture's lamp and the operator's, in radians
    pixel_noise: NonNegativeFloat = 0.0
    second_picture: float = Field(default=0.0, ge=0, le=1)  # the chance that another view steers too


class DataSettings(Config):
    """A flow's data. docs/training.md explains each key."""

    dataset: Path
    split: str = "fit"
    variants: NonNegativeInt = 0  # turned and recoloured copies of each asset; 0 uses the stored latents
    fills: FillSettings | None = None
    realism: RealismSettings | None = None
    batched: BatchedSettings | None = None

    @model_validator(mode="after")
    def _one_way(self) -> "DataSettings":
        if self.batched and (self.variants or self.fills or self.realism):
            raise ValueError("batched data varies its assets and lights itself: leave out variants, fills and realism")
        return self


@dataclass(frozen=True)
class MicroBatch:
    """Some samples, packed, on the device."""

    names: list[str]
    tokens: Voxels
    shape: Tensor  # [N, C], raw latent
    x_1: Tensor  # [N, C], normalised
    fill: ProjectedLatent | None
    pixels: Tensor  # [B, 3, S, S], the image encoder's input
    errors: Operator  # each sample's summed render error
    values: Tensor  # [B]: how many values each of those sums has


class Source(Protocol):
    """Makes micro-batches from a data set."""

    @property
    def costs(self) -> Sequence[int]:
        """Each item's tokens."""

    @property
    def rig(self) -> str:
        """What an adapter records of the light that it trained under."""

    def micro_batch(self, samples: list[Sample], renders: bool) -> MicroBatch:
        """Return the `samples`, packed.

        Without `renders`, their errors will not be asked for. This may run in any thread.
        """

    def sheet_column(self, sample: Sample, generate: Callable[[MicroBatch], Tensor]) -> list[Tensor]:
        """Draw one column of a sample sheet.

        Args:
            sample: The item to show.
            generate: Samples a latent for a micro-batch.

        Returns:
            Pictures [H, W, 3]: the given one and the generated latent from there, then the truth and it from elsewhere.
        """
