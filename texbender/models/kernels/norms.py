"""Layer norms fused with what follows them. torch gives each row a block of threads, which narrow rows waste."""

# ruff: noqa: ANN001, ANN202
# mypy: allow-untyped-defs, disable-error-code="no-untyped-def"
# Triton reads a kernel's annotations as its own types, so pointers and sizes have none.

from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

from texbender.models.kernels import launching

_TILE_VALUES = 2048  # that one program holds: as many whole rows as fit, and at least one


@triton.jit
def _standardised(X, at, inside, width):
    """The tile's rows with a mean of 0 and a variance of 1, and what each was multiplied by."""
    x = tl.load(X + at, mask=inside, other=0.0).to(tl.float32)
    centred = tl.where(inside, x - tl.sum(x, 1)[:, None] / width, 0.0)
    gain = tl.rsqrt(tl.sum(centred * centred, 1)[:, None] / width + 1e-6)
    return centred * gain, gain


@triton.jit(do_not_specialize=["count", "plus", "silu"])
def _norm(X, SCALE, SHIFT, Y, count, width, by_row, plus, silu, ROWS: tl.constexpr, BLOCK: tl.constexpr):
    rows = tl.program_id(0).to(tl.int64) * ROWS + tl.arange(0, ROWS)[:, None]
    columns = tl.arange(0, BLOCK)[None, :]
    inside = (rows < count) & (columns < width)
    at = rows * width + columns
    normal, _ = _standardised(X, at, inside, width)
    scale = tl.load(SCALE + rows * by_row + columns, mask=inside, other=0.0).to(tl.float32)
    shift = tl.load(SHIFT + rows * by_row + columns, mask=inside, other=0.0).to(tl.float32)
    y = normal * (plus + scale) + shift
    if silu != 0:
        y = y * tl.sigmoid(y)
    tl.store(Y + at, y.to(Y.dtype.element_ty), mask=inside)


@triton.jit(do_not_specialize=["count", "silu"])
def _norm_gradient(X, SCALE, SHIFT, SLOPE, Y, count, width, silu, ROWS: tl.constexpr, BLOCK: tl.constexpr):
    rows = tl.program_id(0).to(tl.int64) * ROWS + tl.arange(0, ROWS)[:, None]
    columns = tl.arange(0, BLOCK)[None, :]
    inside = (rows < count) & (columns < width)
    at = rows * width + columns
    normal, gain = _standardised(X, at, inside, width)
    scale = tl.load(SCALE + columns, mask=columns < width, other=0.0).to(tl.float32)
    slope = tl.load(SLOPE + at, mask=inside, other=0.0).to(tl.float32)
    if silu != 0:
        y = normal * scale + tl.load(SHIFT + columns, mask=columns < width, other=0.0).to(tl.float32)
        gate = tl.sigmoid(y)
        slope = slope * gate * (1 + y * (1 - gate))
    slope = slope * scale
    by_x = gain * (slope - tl.sum(slope, 1)[:, None] / width - normal * tl.sum(slope * normal, 1)[:, None] / width)
    tl.store(Y + at, by_x.to(Y.dtype.element_ty), mask=inside)


def _over_rows(kernel: Any, x: Tensor, tensors: tuple[Tensor, ...], numbers: tuple[int, ...]) -> Tensor:
    """Runs a kernel that takes `x`, the `tensors`, its output, `x`'s shape, the `numbers` and its tile's shape."""
    x = x.contiguous()
    y = torch.empty_like(x)
    count, width = x.shape
    block = triton.next_power_of_2(width)
    rows = max(_TILE_VALUES // block, 1)
    launching.launch(kernel, triton.cdiv(count, rows), x, *tensors, y, count, width, *numbers, rows, block)
    return y


class _LayerNorm(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, bias: Tensor, silu: bool) -> Tensor:
        ctx.save_for_backward(x)
        ctx.affine = weight, bias
        ctx.silu = silu
        return _over_rows(_norm, x, (weight, bias), (0, 0, int(silu)))

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor, None, None, None]:
        (x,) = ctx.saved_tensors
        by_x = _over_rows(_norm_gradient, x, (*ctx.affine, gradients[0].contiguous()), (int(ctx.silu),))
        return by_x, None, None, None


def layer_norm(x: Tensor, weight: Tensor, bias: Tensor, silu: bool) -> Tensor:
    """Return the layer norm of `x` [N, C] with a frozen `weight` and `bias` [C], and then SiLU if `silu`."""
    return _LayerNorm.apply(x, weight, bias, silu)


def modulated(x: Tensor, scale: Tensor, shift: Tensor) -> Tensor:
    """Return the layer norm of `x` [N, C], times 1 + `scale`, plus `shift`. It has no gradient.

    `scale` and `shift` are [N, C] or [1, C], and have the same strides.
    """
    by_row = scale.stride(0) if len(scale) > 1 else 0
    return _over_rows(_norm, x, (scale, shift), (by_row, 1, 0))
