"""Layers that keep their weights in the checkpoint's type and compute in the input's.

On a CPU that is float32 arithmetic at half the memory; on a GPU, half precision throughout.
"""

from collections.abc import Callable, Iterable
from enum import IntEnum
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

from texbender.models import speedups
from texbender.voxels.cone import Region
from texbender.voxels.sparse import CENTRE, Link, Voxels

_GATHERED_VALUES = 1 << 18


class Linear(nn.Linear):
    def forward(self, x: Tensor) -> Tensor:
        return F.linear(x, self.weight.to(x.dtype), self.bias.to(x.dtype))


class Recomputing(IntEnum):
    """What a backward pass makes again, in place of keeping it. Each includes the one before."""

    NOTHING = 0
    HIDDEN_LAYERS = 1  # of the autoencoders' MLPs: most of what they keep, and a tenth of their time
    BLOCKS = 2


def recomputed(function: Callable[..., Tensor], *arguments: Any, has_dropout: bool = False) -> Tensor:
    """The function's value, keeping only its arguments for the backward pass."""
    if not torch.is_grad_enabled():
        return function(*arguments)
    return checkpoint(function, *arguments, use_reentrant=False, preserve_rng_state=has_dropout)


def with_scaled_gradient(function: Callable[[Tensor], Tensor], x: Tensor) -> Tensor:
    """`function(x)`, whose gradient by `x` is carried through it at a peak of about 1, and then scaled back.

    float16 holds nothing under 6e-8 or over 65,504, so the gradient would otherwise depend on the loss's scale.
    The function must have no weights that train.
    """
    if not (torch.is_grad_enabled() and x.requires_grad):
        return function(x)
    scales: list[Tensor] = []

    def scale_down(gradient: Tensor) -> Tensor:
        peak = gradient.abs().amax().clamp_min(torch.finfo(gradient.dtype).tiny)
        scales.append(peak.log2().ceil().exp2())  # a power of two loses no digits
        return gradient / scales[-1]

    x = x.view_as(x)  # the hook must not see gradients from x's other uses
    x.register_hook(lambda gradient: gradient * scales.pop())
    y = function(x)
    y.register_hook(scale_down)
    return y


def widened(x: Tensor) -> Tensor:
    return x if x.dtype == torch.float64 else x.float()


def normalised(x: Tensor, eps: float = 1e-6) -> Tensor:
    """torch takes a half-precision layer norm's statistics in float32, so it needs no wider copy."""
    return F.layer_norm(x, x.shape[-1:], eps=eps).to(x.dtype)


class LayerNorm(nn.LayerNorm):
    def __init__(self, width: int) -> None:
        super().__init__(width, eps=1e-6)

    def forward(self, x: Tensor) -> Tensor:
        return F.layer_norm(x, x.shape[-1:], self.weight.to(x.dtype), self.bias.to(x.dtype), self.eps).to(x.dtype)


class SparseConv(nn.Module):
    """Submanifold, 3×3×3 or 1×1×1: absent voxels contribute nothing, and cost nothing."""

    def __init__(self, inputs: int, outputs: int, size: int = 3) -> None:
        super().__init__()
        bound = (size**3 * inputs) ** -0.5
        self.weight = nn.Parameter(torch.empty(outputs, size, size, size, inputs).uniform_(-bound, bound))
        self.bias = nn.Parameter(torch.zeros(outputs))

    def forward(self, x: Tensor, where: Voxels | Region) -> Tensor:
        weight = self.weight.flatten(1, 3)
        if weight.shape[1] == 1:
            return F.linear(at_outputs(x, where), weight[:, 0].to(x.dtype), self.bias.to(x.dtype))
        if self._takes_kernel(x.dtype):
            return speedups.kernels().convolve(x, weight, where).add_(self.bias.to(x.dtype))
        own = where.own if isinstance(where, Region) else None
        return _Convolution.apply(x, weight, own, where.links).add_(self.bias.to(x.dtype))

    def prepare(self, where: Voxels | Region, dtype: torch.dtype | None) -> None:
        """Make the tables that a call on `where` would. That waits for the device, which a step must not."""
        if self._takes_kernel(dtype):
            speedups.kernels().tables_of(where)
        elif self.weight.shape[1] > 1:
            _ = where.links

    def _takes_kernel(self, dtype: torch.dtype | None) -> bool:
        outputs, size, *_, inputs = self.weight.shape
        fits = size == 3 and all(width >= 16 and width.bit_count() == 1 for width in (inputs, outputs))
        is_half = dtype in (torch.float16, torch.bfloat16)
        return fits and is_half and not self.weight.requires_grad and speedups.in_use("convolution", self.weight.device)


def at_outputs(x: Tensor, where: Voxels | Region) -> Tensor:
    return x.index_select(0, where.own) if isinstance(where, Region) else x


def _runs(x: Tensor, receiver: Tensor, giver: Tensor) -> Iterable[tuple[Tensor, Tensor]]:
    """On a CPU, few enough links at a time that what is gathered stays in the cache."""
    size = max(_GATHERED_VALUES // x.shape[1], 1024) if x.is_cpu else max(len(receiver), 1)
    return zip(receiver.split(size), giver.split(size), strict=True)


class _Convolution(torch.autograd.Function):
    """Autograd would keep 27 gathered copies of the input; this keeps none, or one when the weights train."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, own: Tensor | None, links: list[Link]) -> Tensor:
        ctx.own, ctx.links, ctx.rows = own, links, len(x)
        ctx.save_for_backward(weight, x if ctx.needs_input_grad[1] else None)
        with torch.autocast(x.device.type, enabled=False):
            y = (x if own is None else x[own]) @ weight[:, CENTRE].to(x.dtype).T
            for k, *ends in links:
                matrix = weight[:, k].to(x.dtype).T
                for receiver, giver in _runs(y, *ends):
                    y.index_add_(0, receiver, x.index_select(0, giver) @ matrix)
        return y

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor, Tensor | None, None, None]:
        (slope,), (weight, x) = gradients, ctx.saved_tensors
        by_x = slope @ weight[:, CENTRE].to(slope.dtype)
        if ctx.own is not None:
            by_x = by_x.new_zeros(ctx.rows, by_x.shape[1]).index_copy_(0, ctx.own, by_x)
        by_weight = None if x is None else torch.zeros_like(weight)
        if by_weight is not None:
            by_weight[:, CENTRE] = slope.T @ (x if ctx.own is None else x[ctx.own])
        for k, *ends in ctx.links:
            matrix = weight[:, k].to(slope.dtype)
            for receiver, giver in _runs(slope, *ends):
                received = slope.index_select(0, receiver)
                by_x.index_add_(0, giver, received @ matrix)
                if by_weight is not None:
                    by_weight[:, k] += received.T @ x.index_select(0, giver)
        return by_x, by_weight, None, None
