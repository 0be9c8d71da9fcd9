"""Per-item arithmetic, for batches of one size and for packed ones. None of it waits for the device."""

from dataclasses import dataclass, field

import torch
from torch import Tensor


def scattered(x: Tensor, place: Tensor, count: int) -> Tensor:
    """Return `count` rows of zeros, with those of `x` [N, ...] at the distinct rows `place` [N]."""
    rows = x.new_zeros(count, *x.shape[1:])
    if x.is_mps:  # whose index_copy is missing or wrong in some versions of torch
        return rows.index_put_((place,), x)
    return rows.index_copy_(0, place, x)


@dataclass(frozen=True)
class Batch:
    """Items of one size are [B, ...]. With `sizes`, items are runs of rows in [N, ...], one after another."""

    sizes: tuple[int, ...] | None = None
    _layouts: dict[torch.device, tuple[Tensor, Tensor]] = field(default_factory=dict, repr=False, compare=False)

    def count(self, x: Tensor) -> int:
        """Return how many items `x` holds."""
        return len(x) if self.sizes is None else len(self.sizes)

    def owner(self, device: torch.device) -> Tensor:
        """Return [N] on `device`: the item that each row of a packed batch belongs to."""
        return self._layout(device)[0]

    def padded(self, x: Tensor) -> Tensor:
        """Return a packed `x` [N, ...] as [B, longest, ...], filled up with zeros."""
        assert self.sizes is not None
        rows = scattered(x, self._layout(x.device)[1], len(self.sizes) * max(self.sizes))
        return rows.unflatten(0, (len(self.sizes), max(self.sizes)))

    def unpadded(self, x: Tensor) -> Tensor:
        """Return a padded `x` [B, longest, ...] as [N, ...]."""
        return x.flatten(0, 1).index_select(0, self._layout(x.device)[1])

    def broadcast(self, per_item: Tensor, like: Tensor) -> Tensor:
        """Return the values `per_item` [B], shaped to broadcast against `like`."""
        if self.sizes is not None and len(self.sizes) > 1:
            per_item = per_item[self.owner(per_item.device)]
        return per_item.reshape(-1, *[1] * (like.ndim - 1))

    def sum(self, x: Tensor) -> Tensor:
        """Return each item's sum of `x`, as [B]."""
        return self._by_item(x).sum(1)

    def mean(self, x: Tensor) -> Tensor:
        """Return each item's mean of `x`, as [B]."""
        return self.sum(x) / self.sum(torch.ones_like(x))

    def std(self, x: Tensor) -> Tensor:
        """Return each item's unbiased standard deviation of `x`, over all its values, as [B]."""
        squares = self.sum((x - self.broadcast(self.mean(x), x)) ** 2)
        return (squares / (self.sum(torch.ones_like(x)) - 1).clamp_min(1)).sqrt()

    def peak(self, x: Tensor) -> Tensor:
        """Return each item's largest magnitude in `x`, as [B]."""
        return self._by_item(x.abs()).amax(1)

    def divided(self, x: Tensor, per_item: Tensor) -> Tensor:
        """Return `x` over the values `per_item` [B]. An item whose divisor is zero comes out as zeros."""
        return x / self.broadcast(per_item.masked_fill(per_item == 0, torch.inf), x)

    def _by_item(self, x: Tensor) -> Tensor:
        """[B, values], padded with zeros."""
        is_ragged = self.sizes is not None and len(self.sizes) > 1
        return (self.padded(x) if is_ragged else x).reshape(self.count(x), -1)

    def _layout(self, device: torch.device) -> tuple[Tensor, Tensor]:
        """Each row's item, and its row when padded."""
        assert self.sizes is not None
        if device not in self._layouts:
            sizes = torch.tensor(self.sizes).to(device, non_blocking=device.type == "cuda")
            owner = torch.repeat_interleave(sizes, output_size=sum(self.sizes))
            within = torch.arange(len(owner), device=device) - (sizes.cumsum(0) - sizes)[owner]
            self._layouts[device] = owner, owner * max(self.sizes) + within
        return self._layouts[device]


FIXED = Batch()
