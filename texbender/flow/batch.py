"""Per-item arithmetic, for batches of one size and for packed ones. None of it waits for the device."""

from dataclasses import dataclass, field

import torch
from torch import Tensor


@dataclass(frozen=True)
class Batch:
    """Items of one size are [B, ...]. With `sizes`, items are runs of rows in [N, ...], one after another."""

    sizes: tuple[int, ...] | None = None
    _owners: dict[torch.device, Tensor] = field(default_factory=dict, init=False, repr=False, compare=False)

    def count(self, x: Tensor) -> int:
        return len(x) if self.sizes is None else len(self.sizes)

    def owner(self, device: torch.device) -> Tensor:
        """[N]: the item that each row of a packed batch belongs to."""
        if device not in self._owners:
            self._owners[device] = torch.repeat_interleave(torch.tensor(self.sizes)).to(device, non_blocking=True)
        return self._owners[device]

    def spread(self, per_item: Tensor, like: Tensor) -> Tensor:
        """Values [B], shaped to broadcast against `like`."""
        if self.sizes is not None and len(self.sizes) > 1:
            per_item = per_item[self.owner(per_item.device)]
        return per_item.reshape(-1, *[1] * (like.ndim - 1))

    def sum(self, x: Tensor) -> Tensor:
        """[B]."""
        return self._by_item(x).sum(1)

    def mean(self, x: Tensor) -> Tensor:
        """[B]."""
        return self.sum(x) / self.sum(torch.ones_like(x))

    def std(self, x: Tensor) -> Tensor:
        """[B], unbiased, over all of an item's values."""
        squares = self.sum((x - self.spread(self.mean(x), x)) ** 2)
        return (squares / (self.sum(torch.ones_like(x)) - 1).clamp_min(1)).sqrt()

    def peak(self, x: Tensor) -> Tensor:
        """[B], the largest magnitude."""
        return self._by_item(x.abs()).amax(1)

    def divided(self, x: Tensor, per_item: Tensor) -> Tensor:
        """`x` over values [B]. An item whose divisor is zero comes out as zeros."""
        return x / self.spread(per_item.masked_fill(per_item == 0, torch.inf), x)

    def _by_item(self, x: Tensor) -> Tensor:
        """[B, values], padded with zeros."""
        if self.sizes is not None and len(self.sizes) > 1:
            x = torch.nn.utils.rnn.pad_sequence(list(x.split(list(self.sizes))), batch_first=True)
            return x.reshape(len(x), -1)
        return x.reshape(self.count(x), -1)


FIXED = Batch()
