"""Per-item arithmetic, for batches of one size and for packed ones."""

from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor


@dataclass(frozen=True)
class Batch:
    """Items of one size are [B, ...]. With `sizes`, items are runs of rows in [N, ...], one after another."""

    sizes: tuple[int, ...] | None = None

    def count(self, x: Tensor) -> int:
        return len(x) if self.sizes is None else len(self.sizes)

    def spread(self, per_item: Tensor, like: Tensor) -> Tensor:
        """Values [B], shaped to broadcast against `like`."""
        if self.sizes is not None and len(self.sizes) > 1:
            per_item = per_item[self._owner.to(per_item.device)]
        return per_item.reshape(-1, *[1] * (like.ndim - 1))

    def sum(self, x: Tensor) -> Tensor:
        """[B]."""
        if self.sizes is None:
            return x.reshape(len(x), -1).sum(1)
        return torch.stack([item.sum() for item in x.split(list(self.sizes))])

    def mean(self, x: Tensor) -> Tensor:
        return self.sum(x) / self.sum(torch.ones_like(x))

    def std(self, x: Tensor) -> Tensor:
        """[B], unbiased, over all of an item's values."""
        squares = self.sum((x - self.spread(self.mean(x), x)) ** 2)
        return (squares / (self.sum(torch.ones_like(x)) - 1).clamp_min(1)).sqrt()

    @cached_property
    def _owner(self) -> Tensor:
        return torch.repeat_interleave(torch.tensor(self.sizes))


FIXED = Batch()
