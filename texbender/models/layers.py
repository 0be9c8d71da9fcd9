"""Layers that keep their weights in the checkpoint's type and compute in the input's.

On a CPU that is float32 arithmetic at half the memory; on a GPU, half precision throughout.
"""

from collections.abc import Callable
from enum import IntEnum
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

from texbender.models import cpu, speedups

_HALF_TYPES = (torch.float16, torch.bfloat16)
BLOCK_EPS = 1e-6  # TRELLIS.2's, for the norms inside blocks
FINAL_EPS = 1e-5  # and for a network's last norm


class Linear(nn.Linear):
    """A linear layer that computes in its input's type."""

    def forward(self, x: Tensor) -> Tensor:
        """Return [..., outputs], from `x` [..., inputs]."""
        return F.linear(x, self.weight.to(x.dtype), self.bias.to(x.dtype))


class Recomputing(IntEnum):
    """What a backward pass makes again, in place of keeping it. Each includes the one before."""

    NOTHING = 0
    HIDDEN_LAYERS = 1  # of the autoencoders' MLPs: most of what they keep, and a tenth of their time
    BLOCKS = 2


def recomputed(function: Callable[..., Tensor], *arguments: Any, has_dropout: bool = False) -> Tensor:
    """Return `function` of the `arguments`, keeping only those for the backward pass.

    If it `has_dropout`, the random state is kept too.
    """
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
    """Return `x` in float32, or in float64 if it has that type."""
    return x if x.dtype == torch.float64 else x.float()


def normalised(x: Tensor, eps: float = BLOCK_EPS) -> Tensor:
    """Return the plain layer norm of `x` [..., C], with `eps` added to the variance.

    torch takes a half-precision layer norm's statistics in float32, so it needs no wider copy.
    """
    return F.layer_norm(x, x.shape[-1:], eps=eps).to(x.dtype)


def fuses_norm(x: Tensor, *weights: Tensor) -> bool:
    """Return whether a Triton kernel should take the norm of `x`. They give no gradient by the norm's `weights`."""
    trains = torch.is_grad_enabled() and any(weight.requires_grad for weight in weights)
    is_half = x.dtype in _HALF_TYPES  # in float32 the networks are small or the GPU old, and compiling would not pay
    return is_half and not trains and speedups.in_use("norms", x.device)


class LayerNorm(nn.LayerNorm):
    """A layer norm with a learned scale and shift."""

    def __init__(self, width: int) -> None:
        super().__init__(width, eps=BLOCK_EPS)

    def forward(self, x: Tensor, silu: bool = False) -> Tensor:
        """Return the norm of `x` [N, C], and then its SiLU if `silu`."""
        if fuses_norm(x, self.weight, self.bias):
            return speedups.kernels().layer_norm(x, self.weight, self.bias, silu)
        if cpu.applies_to(x):
            y = cpu.scaled_norm(x, self.weight[None], self.bias[None], (len(x),), self.eps)
        else:
            y = F.layer_norm(x, x.shape[-1:], self.weight.to(x.dtype), self.bias.to(x.dtype), self.eps).to(x.dtype)
        return F.silu(y) if silu else y


def silu_of_normalised(x: Tensor) -> Tensor:
    """Return the SiLU of the plain layer norm of `x` [N, C]."""
    if fuses_norm(x):
        return speedups.kernels().layer_norm(x, x.new_ones(x.shape[1]), x.new_zeros(x.shape[1]), silu=True)
    return F.silu(normalised(x))
