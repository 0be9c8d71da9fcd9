"""Compiled loops for training a transformer in bfloat16 on a CPU, where torch's own take as long as the matrices do.

Each has a twin in plain torch. numba has no bfloat16, so they see its bits: the upper half of a float32's.
"""

from functools import cache
from typing import Any

import numba
import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from texbender.arrays import Array

_HALF_BITS = 16
_BELOW_HALFWAY = 0x7FFF  # added before the lower half is dropped, so that it rounds to the nearest
_LEAST_SQUARE = 1e-24  # of a head's length, as in the twin
_MOST_THREADS = 4  # torch's own passes take about five times the work
# Sums may be reordered, so that they use vector instructions. Compiling takes a second, so nothing is cached.
_compiled = numba.njit(nogil=True, error_model="numpy", fastmath={"reassoc", "contract"})


def applies_to(x: Tensor) -> bool:
    """Return whether these loops should take `x`. They use one core, so with many, torch's are quicker."""
    return x.is_cpu and x.dtype == torch.bfloat16 and torch.get_num_threads() <= _MOST_THREADS


def _bits(x: Tensor) -> Array:
    return x.detach().contiguous().view(torch.uint16).numpy()


@_compiled
def _value(bits: Any) -> Any:
    return np.uint32(np.uint32(bits) << np.uint32(_HALF_BITS)).view(np.float32)


@_compiled
def _rounded(value: Any) -> Any:
    bits = np.float32(value).view(np.uint32)
    is_odd = np.uint32(bits >> np.uint32(_HALF_BITS)) & np.uint32(1)
    return np.uint16(np.uint32(bits + np.uint32(_BELOW_HALFWAY) + is_odd) >> np.uint32(_HALF_BITS))


@_compiled
def _gain(x: Array, row: int, head: int) -> Any:
    total = np.float32(0)
    for channel in range(x.shape[2]):
        total += _value(x[row, head, channel]) ** 2
    return np.sqrt(np.float32(x.shape[2]) / max(total, np.float32(_LEAST_SQUARE)))


@_compiled
def _norm_heads(x: Array, gamma: Array, rotation: Array, y: Array) -> None:
    for row in range(x.shape[0]):
        turn = row if len(rotation) > 1 else 0
        for head in range(x.shape[1]):
            gain = _gain(x, row, head)
            for pair in range(x.shape[2] // 2):
                real = gain * _value(x[row, head, 2 * pair]) * gamma[head, 2 * pair]
                imaginary = gain * _value(x[row, head, 2 * pair + 1]) * gamma[head, 2 * pair + 1]
                cos = rotation[turn, 2 * pair]
                sin = rotation[turn, 2 * pair + 1]
                y[row, head, 2 * pair] = _rounded(real * cos - imaginary * sin)
                y[row, head, 2 * pair + 1] = _rounded(imaginary * cos + real * sin)


@_compiled
def _norm_heads_gradient(
    x: Array, gamma: Array, rotation: Array, slope: Array, unturned: Array, by_x: Array, by_gamma: Array
) -> None:
    """`unturned` [D] is scratch space, and `by_gamma` starts at zero."""
    size = x.shape[2]
    for row in range(x.shape[0]):
        turn = row if len(rotation) > 1 else 0
        for head in range(x.shape[1]):
            for pair in range(size // 2):
                real = _value(slope[row, head, 2 * pair])
                imaginary = _value(slope[row, head, 2 * pair + 1])
                cos = rotation[turn, 2 * pair]
                sin = rotation[turn, 2 * pair + 1]
                unturned[2 * pair] = real * cos + imaginary * sin
                unturned[2 * pair + 1] = imaginary * cos - real * sin
            gain = _gain(x, row, head)
            along = np.float32(0)
            for channel in range(size):
                product = unturned[channel] * gain * _value(x[row, head, channel])
                by_gamma[head, channel] += product
                along += product * gamma[head, channel]
            along *= gain / np.float32(size)
            for channel in range(size):
                across = unturned[channel] * gamma[head, channel] - along * _value(x[row, head, channel])
                by_x[row, head, channel] = _rounded(gain * across)


class _HeadNorm(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, gamma: Tensor, rotation: Tensor) -> Tensor:
        x = x.contiguous()
        ctx.save_for_backward(x, gamma, rotation)
        y = torch.empty_like(x)
        _norm_heads(_bits(x), gamma.detach().numpy(), rotation.numpy(), _bits(y))
        return y

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor, Tensor, None]:
        x, gamma, rotation = ctx.saved_tensors
        by_x = torch.empty_like(x)
        by_gamma = torch.zeros_like(gamma)
        given = _bits(x), gamma.detach().numpy(), rotation.numpy(), _bits(gradients[0])
        _norm_heads_gradient(*given, np.empty(x.shape[2], np.float32), _bits(by_x), by_gamma.numpy())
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


@cache
def _gelu_tables() -> tuple[Array, Array]:
    """GELU's bits and its slope, for each of bfloat16's 65,536 values."""
    every = torch.from_numpy(np.arange(1 << _HALF_BITS, dtype=np.uint16)).view(torch.bfloat16).float()
    slope = torch.ops.aten.gelu_backward(torch.ones_like(every), every, approximate="tanh")
    return _bits(F.gelu(every, approximate="tanh").bfloat16()), slope.numpy()


@_compiled
def _look_up(table: Array, x: Array, y: Array) -> None:
    for at in range(len(x)):
        y[at] = table[x[at]]


@_compiled
def _times_looked_up(table: Array, x: Array, factor: Array, y: Array) -> None:
    for at in range(len(x)):
        y[at] = _rounded(table[x[at]] * _value(factor[at]))


class _Gelu(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor) -> Tensor:
        ctx.save_for_backward(x)
        y = x.new_empty(x.shape)
        _look_up(_gelu_tables()[0], _bits(x).ravel(), _bits(y).ravel())
        return y

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> Tensor:
        (x,) = ctx.saved_tensors
        by_x = x.new_empty(x.shape)
        _times_looked_up(_gelu_tables()[1], _bits(x).ravel(), _bits(gradients[0]).ravel(), _bits(by_x).ravel())
        return by_x


def gelu(x: Tensor) -> Tensor:
    """Return the GELU of `x`, in its tanh form, from a table of every value."""
    return _Gelu.apply(x)
