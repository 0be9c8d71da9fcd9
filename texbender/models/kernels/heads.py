"""The norm of each attention head, fused with its rotary position embedding."""

# ruff: noqa: ANN001, ANN202
# mypy: allow-untyped-defs, disable-error-code="no-untyped-def"
# Triton reads a kernel's annotations as its own types, so pointers and sizes have none.

from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

from texbender.models.kernels import launching

_TILE_VALUES = 2048  # that one program holds, in whole heads


@triton.jit
def _rotated(x, ROTATION, at, inside, SIGN: tl.constexpr, HEADS: tl.constexpr, BLOCK: tl.constexpr):
    """Adjacent channels are one complex number. A SIGN of -1 turns them back."""
    real, imaginary = tl.split(tl.reshape(x, (HEADS, BLOCK // 2, 2)))
    cos, sin = tl.split(tl.reshape(tl.load(ROTATION + at, mask=inside, other=0.0), (HEADS, BLOCK // 2, 2)))
    turned = tl.join(real * cos - SIGN * imaginary * sin, imaginary * cos + SIGN * real * sin)
    return tl.reshape(turned, (HEADS, BLOCK))


@triton.jit(do_not_specialize=["count"])
def _norm_heads(X, GAMMA, ROTATION, SLOPE, Y, count, heads, size, by_row, HEADS: tl.constexpr, BLOCK: tl.constexpr):
    """With a SLOPE, it gives the gradient by X in place of the value."""
    number = tl.program_id(0) * HEADS + tl.arange(0, HEADS)[:, None]  # among all rows' heads
    row = (number // heads).to(tl.int64)
    channel = tl.arange(0, BLOCK)[None, :]
    inside = (row < count) & (channel < size)
    in_row = number % heads * size + channel
    at = number.to(tl.int64) * size + channel
    x = tl.load(X + row * by_row + in_row, mask=inside, other=0.0).to(tl.float32)
    gamma = tl.load(GAMMA + in_row, mask=inside, other=0.0).to(tl.float32)
    gain = tl.rsqrt(tl.maximum(tl.sum(x * x, 1), 1e-24) / size)[:, None]
    normal = x * gain
    if SLOPE is None:
        y = normal * gamma
        if ROTATION is not None:
            y = _rotated(y, ROTATION, row * size + channel, inside, 1, HEADS, BLOCK)
    else:
        slope = tl.load(SLOPE + at, mask=inside, other=0.0).to(tl.float32)
        if ROTATION is not None:
            slope = _rotated(slope, ROTATION, row * size + channel, inside, -1, HEADS, BLOCK)
        slope = slope * gamma
        y = gain * (slope - normal * tl.sum(slope * normal, 1)[:, None] / size)
    tl.store(Y + at, y.to(Y.dtype.element_ty), mask=inside)


def _over_heads(x: Tensor, gamma: Tensor, rotation: Tensor | None, slope: Tensor | None) -> Tensor:
    count, heads, size = x.shape
    y = x.new_empty(x.shape)
    block = triton.next_power_of_2(size)
    heads_in_tile = max(_TILE_VALUES // block, 1)
    launching.launch(
        _norm_heads,
        triton.cdiv(count * heads, heads_in_tile),
        *(x, gamma, rotation, slope, y),
        *(count, heads, size, x.stride(0)),
        *(heads_in_tile, block),
    )
    return y


class _HeadNorm(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, gamma: Tensor, rotation: Tensor | None) -> Tensor:
        ctx.save_for_backward(x)
        ctx.gamma = gamma
        ctx.rotation = rotation
        return _over_heads(x, gamma, rotation, None)

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor, None, None]:
        (x,) = ctx.saved_tensors
        return _over_heads(x, ctx.gamma, ctx.rotation, gradients[0].contiguous()), None, None


def normed_heads(x: Tensor, gamma: Tensor, rotation: Tensor | None) -> Tensor:
    """The twin of `HeadNorm`.

    Args:
        x: [N, heads, D]. Its rows may be spaced out.
        gamma: [heads, D], frozen.
        rotation: [N, 1, D / 2, 2], the cosine and sine for each pair of channels; or None.

    Returns:
        [N, heads, D].
    """
    if not x.requires_grad:  # autograd's own overhead is as much as the launch
        return _over_heads(x, gamma, rotation, None)
    return _HeadNorm.apply(x, gamma, rotation)
