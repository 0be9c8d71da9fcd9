"""GELU in bfloat16 on a CPU, from a table."""

from functools import cache
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from texbender.arrays import Array
from texbender.models.cpu.bfloat16 import BITS, bits_of, compiled, rounded, value_of


@cache
def _gelu_tables() -> tuple[Array, Array]:
    """GELU's bits and its slope, for each of bfloat16's 65,536 values."""
    every = torch.from_numpy(np.arange(1 << BITS, dtype=np.uint16)).view(torch.bfloat16).float()
    slope = torch.ops.aten.gelu_backward(torch.ones_like(every), every, approximate="tanh")
    return bits_of(F.gelu(every, approximate="tanh").bfloat16()), slope.numpy()


@compiled
def _look_up(table: Array, x: Array, y: Array) -> None:
    for at in range(len(x)):
        y[at] = table[x[at]]


@compiled
def _times_looked_up(table: Array, x: Array, factor: Array, y: Array) -> None:
    for at in range(len(x)):
        y[at] = rounded(table[x[at]] * value_of(factor[at]))


class _Gelu(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor) -> Tensor:
        ctx.save_for_backward(x)
        y = x.new_empty(x.shape)
        _look_up(_gelu_tables()[0], bits_of(x).ravel(), bits_of(y).ravel())
        return y

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> Tensor:
        (x,) = ctx.saved_tensors
        by_x = x.new_empty(x.shape)
        _times_looked_up(_gelu_tables()[1], bits_of(x).ravel(), bits_of(gradients[0]).ravel(), bits_of(by_x).ravel())
        return by_x


def gelu(x: Tensor) -> Tensor:
    """Return the GELU of `x`, in its tanh form, from a table of every value."""
    return _Gelu.apply(x)
