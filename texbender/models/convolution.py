"""Submanifold sparse convolution: absent voxels contribute nothing, and cost nothing."""

from collections.abc import Iterable
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from texbender.models import speedups
from texbender.voxels.cone import PartialConv
from texbender.voxels.sparse import CENTRE, Link, Voxels

# A CPU takes links in runs, so that what is gathered stays in its cache.
_GATHERED_VALUES = 1 << 18
_SHORTEST_RUN = 1024  # links; a smaller product would not fill the vector units
_LEAST_KERNEL_WIDTH = 16  # the smallest matrix that tensor cores multiply


class SparseConv(nn.Module):
    """A convolution over sparse voxels, 3×3×3 or 1×1×1."""

    def __init__(self, inputs: int, outputs: int, size: int = 3) -> None:
        super().__init__()
        bound = (size**3 * inputs) ** -0.5
        self.weight = nn.Parameter(torch.empty(outputs, size, size, size, inputs).uniform_(-bound, bound))
        self.bias = nn.Parameter(torch.zeros(outputs))

    def forward(self, x: Tensor, where: Voxels | PartialConv) -> Tensor:
        """Return the convolution of `x` [M, in] at the N outputs of `where`, as [N, out]."""
        weight = self.weight.flatten(1, 3)
        if weight.shape[1] == 1:
            return F.linear(at_outputs(x, where), weight[:, 0].to(x.dtype), self.bias.to(x.dtype))
        if self._takes_kernel(x.dtype):
            return speedups.kernels().convolve(x, weight, self.bias, where)
        return _Convolution.apply(x, weight, len(where), where.links).add_(self.bias.to(x.dtype))

    def prepare(self, where: Voxels | PartialConv, dtype: torch.dtype | None) -> None:
        """Make the tables that a call on `where` in `dtype` would. That waits for the device, which a step must not."""
        if self._takes_kernel(dtype):
            speedups.kernels().tables_of(where)
        elif self.weight.shape[1] > 1:
            _ = where.links

    def _takes_kernel(self, dtype: torch.dtype | None) -> bool:
        outputs, size, *_, inputs = self.weight.shape
        fits = size == 3 and all(width >= _LEAST_KERNEL_WIDTH and width.bit_count() == 1 for width in (inputs, outputs))
        is_half = dtype in (torch.float16, torch.bfloat16)
        return fits and is_half and not self.weight.requires_grad and speedups.in_use("convolution", self.weight.device)


def at_outputs(x: Tensor, where: Voxels | PartialConv) -> Tensor:
    """Return the rows of `x` [M, C] that a convolution on `where` gives."""
    return x[: where.outputs] if isinstance(where, PartialConv) else x


def _runs(x: Tensor, target: Tensor, source: Tensor) -> Iterable[tuple[Tensor, Tensor]]:
    size = max(_GATHERED_VALUES // x.shape[1], _SHORTEST_RUN) if x.is_cpu else max(len(target), 1)
    return zip(target.split(size), source.split(size), strict=True)


class _Convolution(torch.autograd.Function):
    """Autograd would keep 27 gathered copies of the input; this keeps none, or one when the weights train."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, outputs: int, links: list[Link]) -> Tensor:
        ctx.links = links
        ctx.inputs = len(x)
        ctx.save_for_backward(weight, x if ctx.needs_input_grad[1] else None)
        with torch.autocast(x.device.type, enabled=False):
            y = x[:outputs] @ weight[:, CENTRE].to(x.dtype).T
            for offset, *ends in links:
                matrix = weight[:, offset].to(x.dtype).T
                for target, source in _runs(y, *ends):
                    y.index_add_(0, target, x.index_select(0, source) @ matrix)
        return y

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor, Tensor | None, None, None]:
        (slope,) = gradients
        weight, x = ctx.saved_tensors
        by_x = slope @ weight[:, CENTRE].to(slope.dtype)
        if ctx.inputs > len(slope):
            by_x = F.pad(by_x, (0, 0, 0, ctx.inputs - len(slope)))
        by_weight = None if x is None else torch.zeros_like(weight)
        if by_weight is not None:
            by_weight[:, CENTRE] = slope.T @ x[: len(slope)]
        for offset, *ends in ctx.links:
            matrix = weight[:, offset].to(slope.dtype)
            for target, source in _runs(slope, *ends):
                received = slope.index_select(0, target)
                by_x.index_add_(0, source, received @ matrix)
                if by_weight is not None:
                    by_weight[:, offset] += received.T @ x.index_select(0, source)
        return by_x, by_weight, None, None
