"""The norm and rotation of attention heads, in bfloat16 on a CPU."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from texbender.arrays import Array
from texbender.models.cpu.bfloat16 import bits_of, compiled, rounded, value_of

_LEAST_SQUARE = 1e-24  # of a head's length, as in the twin


@compiled
def _gain(x: Array, row: int, head: int) -> Any:
    total = np.float32(0)
    for channel in range(x.shape[2]):
        total += value_of(x[row, head, channel]) ** 2
    return np.sqrt(np.float32(x.shape[2]) / max(total, np.float32(_LEAST_SQUARE)))


@compiled
def _norm_heads(x: Array, gamma: Array, rotation: Array, y: Array) -> None:
    for row in range(x.shape[0]):
        turn = row if len(rotation) > 1 else 0
        for head in range(x.shape[1]):
            gain = _gain(x, row, head)
            for pair in range(x.shape[2] // 2):
                real = gain * value_of(x[row, head, 2 * pair]) * gamma[head, 2 * pair]
                imaginary = gain * value_of(x[row, head, 2 * pair + 1]) * gamma[head, 2 * pair + 1]
                cos = rotation[turn, 2 * pair]
                sin = rotation[turn, 2 * pair + 1]
                y[row, head, 2 * pair] = rounded(real * cos - imaginary * sin)
                y[row, head, 2 * pair + 1] = rounded(imaginary * cos + real * sin)


@compiled
def _norm_heads_gradient(
    x: Array, gamma: Array, rotation: Array, slope: Array, unturned: Array, by_x: Array, by_gamma: Array
) -> None:
    """`unturned` [D] is scratch space, and `by_gamma` starts at zero."""
    size = x.shape[2]
    for row in range(x.shape[0]):
        turn = row if len(rotation) > 1 else 0
        for head in range(x.shape[1]):
            for pair in range(size // 2):
                real = value_of(slope[row, head, 2 * pair])
                imaginary = value_of(slope[row, head, 2 * pair + 1])
                cos = rotation[turn, 2 * pair]
                sin = rotation[turn, 2 * pair + 1]
                unturned[2 * pair] = real * cos + imaginary * sin
                unturned[2 * pair + 1] = imaginary * cos - real * sin
            gain = _gain(x, row, head)
            along = np.float32(0)
            for channel in range(size):
                product = unturned[channel] * gain * value_of(x[row, head, channel])
                by_gamma[head, channel] += product
                along += product * gamma[head, channel]
            along *= gain / np.float32(size)
            for channel in range(size):
                across = unturned[channel] * gamma[head, channel] - along * value_of(x[row, head, channel])
                by_x[row, head, channel] = rounded(gain * across)


class _HeadNorm(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, gamma: Tensor, rotation: Tensor) -> Tensor:
        x = x.contiguous()
        ctx.save_for_backward(x, gamma, rotation)
        y = torch.empty_like(x)
        _norm_heads(bits_of(x), gamma.detach().numpy(), rotation.numpy(), bits_of(y))
        return y

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor, Tensor, None]:
        x, gamma, rotation = ctx.saved_tensors
        by_x = torch.empty_like(x)
        by_gamma = torch.zeros_like(gamma)
        given = bits_of(x), gamma.detach().numpy(), rotation.numpy(), bits_of(gradients[0])
        _norm_heads_gradient(*given, np.empty(x.shape[2], np.float32), bits_of(by_x), by_gamma.numpy())
        return by_x, by_gamma, None


def normed_heads(x: Tensor, gamma: Tensor, rotation: Tensor | None) -> Tensor:
    """The twin of `HeadNorm`.

    Args:
        x: [N, heads, D], with D even.
        gamma: [heads, D].
        rotation: [N, 1, D / 2, 2], the cosine and sine for each pair of channels; or None.

    Returns:
        [N, heads, D].
    """
    if rotation is None:
        rotation = torch.tensor([1.0, 0.0]).repeat(1, x.shape[2] // 2)
    return _HeadNorm.apply(x, gamma.float(), rotation.flatten(1))
