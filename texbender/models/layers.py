"""Layers that keep their weights in the checkpoint's type and compute in the input's.

On a CPU that is float32 arithmetic at half the memory; on a GPU, half precision throughout.
"""

from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

from texbender.voxels.sparse import Voxels

_CENTRE = 13


class Linear(nn.Linear):
    def forward(self, x: Tensor) -> Tensor:
        return F.linear(x, self.weight.to(x.dtype), self.bias.to(x.dtype))


def recomputed(function: Callable[..., Tensor], *arguments: Any) -> Tensor:
    """The function's value, keeping only its arguments for the backward pass."""
    return checkpoint(function, *arguments, use_reentrant=False) if torch.is_grad_enabled() else function(*arguments)


def widened(x: Tensor) -> Tensor:
    return x if x.dtype == torch.float64 else x.float()


def normalised(x: Tensor, eps: float = 1e-6) -> Tensor:
    return F.layer_norm(widened(x), x.shape[-1:], eps=eps).to(x.dtype)


class LayerNorm(nn.LayerNorm):
    def __init__(self, width: int) -> None:
        super().__init__(width, eps=1e-6)

    def forward(self, x: Tensor) -> Tensor:
        wide = widened(x)
        return F.layer_norm(wide, x.shape[-1:], self.weight.to(wide.dtype), self.bias.to(wide.dtype), self.eps).to(
            x.dtype
        )


class SparseConv(nn.Module):
    """Submanifold, 3×3×3 or 1×1×1: absent voxels contribute nothing, and cost nothing."""

    def __init__(self, inputs: int, outputs: int, size: int = 3) -> None:
        super().__init__()
        bound = (size**3 * inputs) ** -0.5
        self.weight = nn.Parameter(torch.empty(outputs, size, size, size, inputs).uniform_(-bound, bound))
        self.bias = nn.Parameter(torch.zeros(outputs))

    def forward(self, x: Tensor, voxels: Voxels) -> Tensor:
        if self.weight.shape[1] == 1:
            return F.linear(x, self.weight.flatten(1).to(x.dtype), self.bias.to(x.dtype))
        return _Convolution.apply(x, self.weight.flatten(1, 3), voxels.neighbours).add_(self.bias.to(x.dtype))


def _links(neighbours: list[tuple[Tensor, Tensor]]) -> list[tuple[int, Tensor, Tensor]]:
    """(kernel offset, receiving voxels, giving voxels) for all offsets but the centre."""
    return [link for k, (own, other) in enumerate(neighbours) for link in ((k, own, other), (26 - k, other, own))]


class _Convolution(torch.autograd.Function):
    """Autograd would keep 27 gathered copies of the input; this keeps none, or one when the weights train."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, neighbours: list[tuple[Tensor, Tensor]]) -> Tensor:
        ctx.neighbours = neighbours
        ctx.save_for_backward(weight, x if ctx.needs_input_grad[1] else None)
        with torch.autocast(x.device.type, enabled=False):
            y = x @ weight[:, _CENTRE].to(x.dtype).T
            for k, receiver, giver in _links(neighbours):
                y.index_add_(0, receiver, x.index_select(0, giver) @ weight[:, k].to(x.dtype).T)
        return y

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor, Tensor | None, None]:
        (slope,), (weight, x) = gradients, ctx.saved_tensors
        by_x = slope @ weight[:, _CENTRE].to(slope.dtype)
        by_weight = None if x is None else torch.empty_like(weight)
        if by_weight is not None:
            by_weight[:, _CENTRE] = slope.T @ x
        for k, receiver, giver in _links(ctx.neighbours):
            received = slope.index_select(0, receiver)
            by_x.index_add_(0, giver, received @ weight[:, k].to(slope.dtype))
            if by_weight is not None:
                by_weight[:, k] = received.T @ x.index_select(0, giver)
        return by_x, by_weight, None
