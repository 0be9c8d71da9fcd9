"""What the loop needs of the thing that it trains."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol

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

    def random(self) -> np.random.Generator:
        return np.random.default_rng(self.seed)

    def generator(self) -> torch.Generator:
        return torch.Generator().manual_seed(int(np.random.default_rng([*self.seed, 1]).integers(2**63)))


@dataclass(frozen=True)
class Outcome:
    loss: Tensor  # a mean in which each sample counts by its cost
    curves: dict[str, float] = field(default_factory=dict)
    failures: list[str] = field(default_factory=list)  # one for each render that failed

    @classmethod
    def of(cls, loss: Loss, names: Sequence[str]) -> "Outcome":
        if loss.operator is None or loss.failed is None:
            return cls(loss.total)
        failed, finite = loss.failed.nonzero()[:, 0].tolist(), loss.operator[~loss.failed]
        curves = {"operator": float(finite.mean())} if len(finite) else {}
        return cls(loss.total, curves, [f"{names[item]}: the operator's values are not finite" for item in failed])


class Task(Protocol):
    @property
    def network(self) -> nn.Module:
        """Its parameters that require gradients are trained."""

    @property
    def costs(self) -> Sequence[int]:
        """For each item of the data, its size, such as its tokens."""

    def loss(self, samples: list[Sample]) -> Outcome: ...

    def sheet(self) -> Array:
        """[H, W, 3] bytes: what the network makes of a few fixed items."""

    def export(self, folder: Path) -> None:
        """Write what users load, into an empty folder."""
