"""What the loop needs of the thing that it trains."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol

import numpy as np
import torch
from torch import Tensor, nn

from texbender.arrays import Array
from texbender.flow.objectives import Loss


@dataclass(frozen=True)
class Sample:
    """An item of the data with random numbers of its own, which are the same however the batch is split."""

    index: int
    seed: tuple[int, ...]

    def random(self, *stream: int) -> np.random.Generator:
        """Return its NumPy generator. Each `stream` is another, independent one."""
        return np.random.default_rng([*self.seed, *stream])

    def generator(self) -> torch.Generator:
        """Return its torch generator, on the CPU."""
        return torch.Generator().manual_seed(int(self.random(1).integers(2**63)))


@dataclass(frozen=True)
class Outcome:
    """A micro-batch's loss and curves.

    They are tensors, so that the step need not wait for the device until it ends.
    """

    loss: Tensor  # a mean in which each sample counts by its cost
    curves: dict[str, Tensor] = field(default_factory=dict)  # scalars; NaN where there is nothing to tell
    failed: Tensor | None = None  # [B], where a render gave no finite answer
    names: Sequence[str] = ()
    left_out: Sequence[nn.Module] = ()  # parts of the network that this loss is not meant to train

    @classmethod
    def of(cls, loss: Loss, names: Sequence[str]) -> "Outcome":
        """Return the outcome of a flow's `loss`, whose items have these `names`."""
        if loss.operator is None or loss.failed is None:
            return cls(loss.total)
        mean = loss.operator.masked_fill(loss.failed, torch.nan).nanmean()
        return cls(loss.total, {"operator": mean}, loss.failed, names)

    def read(self) -> tuple[dict[str, float], list[str]]:
        """The curves, with the loss, and a line for each render that failed. This waits for the device."""
        curves = {name: value.item() for name, value in self.curves.items()}
        failed = [] if self.failed is None else self.failed.nonzero()[:, 0].tolist()
        return (
            {name: value for name, value in curves.items() if not math.isnan(value)} | {"loss": self.loss.item()},
            [f"{self.names[item]}: the operator's values are not finite" for item in failed],
        )


class Task(Protocol):
    """Something to train."""

    @property
    def network(self) -> nn.Module:
        """Its parameters that require gradients are trained."""

    @property
    def costs(self) -> Sequence[int]:
        """For each item of the data, its size, such as its tokens."""

    def prepare(self, samples: list[Sample]) -> Any:
        """Return what `loss` needs of the `samples`.

        It may run in any thread, so it leaves the network and the global seeds alone.
        """

    def loss(self, batch: Any) -> Outcome:
        """Return the outcome of a `batch` that `prepare` made."""

    def sheet(self, shown: int) -> Array:
        """[H, W, 3] bytes: what the network makes of a few fixed items, as many as are `shown`."""

    def export(self, folder: Path) -> None:
        """Write what users load, into an empty folder."""
