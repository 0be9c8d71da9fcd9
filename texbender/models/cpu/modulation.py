"""A transformer block's norms and gates, in bfloat16 on a CPU, each in one compiled pass. `dit` has their twins.

Rows [N, C] belong to B items, of which item b has rows `starts[b]` to `starts[b + 1]`.
"""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from texbender.arrays import Array
from texbender.models.cpu.bfloat16 import bits_of, compiled, rounded, value_of


def scaled_norm(x: Tensor, gain: Tensor, shift: Tensor, sizes: tuple[int, ...], eps: float) -> Tensor:
    """Take each row's layer norm, and scale and shift it as its item says.

    Args:
        x: [N, C].
        gain: [B, C].
        shift: [B, C].
        sizes: How many rows each item has.
        eps: Added to the variance.

    Returns:
        [N, C].
    """
    return _ScaledNorm.apply(x, gain.float(), shift.float(), np.cumsum([0, *sizes]), np.float32(eps))


def gated_sum(x: Tensor, change: Tensor, gate: Tensor, sizes: tuple[int, ...]) -> Tensor:
    """Return `x` plus `change` [N, C] times each row's `gate` [B, C], for items of these `sizes`."""
    return _GatedSum.apply(x, change, gate.float(), np.cumsum([0, *sizes]))


def _floats(x: Tensor) -> Array:
    return x.detach().contiguous().numpy()


class _ScaledNorm(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, gain: Tensor, shift: Tensor, starts: Array, eps: np.float32) -> Tensor:
        y = x.new_empty(x.shape)
        ctx.starts = starts
        ctx.moments = np.empty((len(x), 2), np.float32)
        ctx.save_for_backward(x, gain)
        _scale_norms(bits_of(x), _floats(gain), _floats(shift), starts, eps, ctx.moments, bits_of(y))
        return y

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor, Tensor, Tensor, None, None]:
        x, gain = ctx.saved_tensors
        by_x = x.new_empty(x.shape)
        by_gain = gain.new_zeros(gain.shape)
        by_shift = gain.new_zeros(gain.shape)
        given = bits_of(x), _floats(gain), ctx.starts, ctx.moments, bits_of(gradients[0])
        _scale_norms_gradient(*given, bits_of(by_x), by_gain.numpy(), by_shift.numpy())
        return by_x, by_gain, by_shift, None, None


class _GatedSum(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, change: Tensor, gate: Tensor, starts: Array) -> Tensor:
        y = x.new_empty(x.shape)
        ctx.starts = starts
        ctx.save_for_backward(change, gate)
        _add_gated(bits_of(x), bits_of(change), _floats(gate), starts, bits_of(y))
        return y

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor, Tensor, Tensor, None]:
        change, gate = ctx.saved_tensors
        by_change = change.new_empty(change.shape)
        by_gate = gate.new_zeros(gate.shape)
        given = bits_of(change), _floats(gate), ctx.starts, bits_of(gradients[0])
        _add_gated_gradient(*given, bits_of(by_change), by_gate.numpy())
        return gradients[0], by_change, by_gate, None


@compiled
def _scale_norms(x: Array, gain: Array, shift: Array, starts: Array, eps: Any, moments: Array, y: Array) -> None:
    """Also fills in each row's mean, and one over its deviation: its `moments` [N, 2]."""
    width = x.shape[1]
    for item in range(len(gain)):
        for row in range(starts[item], starts[item + 1]):
            mean = np.float32(0)
            for c in range(width):
                mean += value_of(x[row, c])
            mean /= np.float32(width)
            variance = np.float32(0)
            for c in range(width):
                variance += (value_of(x[row, c]) - mean) ** 2
            inverse = np.float32(1) / np.sqrt(variance / np.float32(width) + eps)
            moments[row, 0] = mean
            moments[row, 1] = inverse
            for c in range(width):
                y[row, c] = rounded((value_of(x[row, c]) - mean) * inverse * gain[item, c] + shift[item, c])


@compiled
def _scale_norms_gradient(
    x: Array, gain: Array, starts: Array, moments: Array, slope: Array, by_x: Array, by_gain: Array, by_shift: Array
) -> None:
    width = x.shape[1]
    for item in range(len(gain)):
        for row in range(starts[item], starts[item + 1]):
            mean = moments[row, 0]
            inverse = moments[row, 1]
            level = np.float32(0)
            along = np.float32(0)
            for c in range(width):
                by_normed = value_of(slope[row, c]) * gain[item, c]
                level += by_normed
                along += by_normed * (value_of(x[row, c]) - mean) * inverse
            level /= np.float32(width)
            along /= np.float32(width)
            for c in range(width):
                normed = (value_of(x[row, c]) - mean) * inverse
                by_gain[item, c] += value_of(slope[row, c]) * normed
                by_shift[item, c] += value_of(slope[row, c])
                by_x[row, c] = rounded(inverse * (value_of(slope[row, c]) * gain[item, c] - level - along * normed))


@compiled
def _add_gated(x: Array, change: Array, gate: Array, starts: Array, y: Array) -> None:
    for item in range(len(gate)):
        for row in range(starts[item], starts[item + 1]):
            for c in range(x.shape[1]):
                y[row, c] = rounded(value_of(x[row, c]) + value_of(change[row, c]) * gate[item, c])


@compiled
def _add_gated_gradient(
    change: Array, gate: Array, starts: Array, slope: Array, by_change: Array, by_gate: Array
) -> None:
    for item in range(len(gate)):
        for row in range(starts[item], starts[item + 1]):
            for c in range(change.shape[1]):
                by_change[row, c] = rounded(value_of(slope[row, c]) * gate[item, c])
                by_gate[item, c] += value_of(slope[row, c]) * value_of(change[row, c])
