"""The small networks' operations in torch, with gradients."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from safetensors.numpy import save
from scipy.linalg import lu_solve
from torch import Tensor, nn

from texbender.appearance.operations import LEAST_EXPONENT, Operations, factorised
from texbender.arrays import Array
from texbender.files import write_bytes

_USUAL_SPREAD = 0.8  # of a new layer's outputs
_NEAR_ZERO_SPREAD = 0.05


class _Solve(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, right: Tensor, factors: list[tuple[Array, Array]]) -> Tensor:
        context.factors = factors
        return _solved(factors, right, transposed=True)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None]:
        return _solved(context.factors, gradient, transposed=False), None


def _solved(factors: list[tuple[Array, Array]], right: Tensor, transposed: bool) -> Tensor:
    pairs = zip(factors, right.detach().numpy(), strict=True)
    return torch.as_tensor(np.stack([lu_solve(*pair, trans=int(transposed), check_finite=False) for pair in pairs]))


class TorchOperations(Operations):
    """The network's operations in torch. Layers are made when they are first used."""

    xp = torch

    def __init__(self, weights: Mapping[str, Array] | None = None) -> None:
        self.weights: dict[str, nn.Parameter] = {
            name: nn.Parameter(torch.tensor(values, dtype=torch.float32)) for name, values in (weights or {}).items()
        }
        self.generator = torch.Generator().manual_seed(0)

    def as_module(self) -> nn.Module:
        """The layers that have been used so far, for the training loop."""
        return nn.ParameterDict({name.replace(".", "/"): values for name, values in self.weights.items()})

    def layer(self, name: str, values: Tensor, width: int, starts_near_zero: bool = False) -> Tensor:
        """The `width` outputs of the linear layer `name` for `values`. A new one `starts_near_zero` or not."""
        if f"{name}.weight" not in self.weights:
            spread = (_NEAR_ZERO_SPREAD if starts_near_zero else _USUAL_SPREAD) / values.shape[-1] ** 0.5
            self.weights[f"{name}.weight"] = nn.Parameter(
                spread * torch.randn(width, values.shape[-1], generator=self.generator)
            )
            self.weights[f"{name}.bias"] = nn.Parameter(torch.zeros(width))
        return F.linear(values, self.weights[f"{name}.weight"], self.weights[f"{name}.bias"])

    def relu(self, values: Tensor) -> Tensor:
        """The `values`, with negative ones at zero."""
        return values.relu()

    def sigmoid(self, values: Tensor) -> Tensor:
        """The logistic function of `values`."""
        return values.sigmoid()

    def normed(self, values: Tensor) -> Tensor:
        """The layer norm of `values`."""
        return F.layer_norm(values, values.shape[-1:])

    def rows(self, values: Tensor, index: Tensor) -> Tensor:
        """[B, P, K, C]: from `values` [B, N, C], by `index` [B, P, K]."""
        flat = index + values.shape[1] * torch.arange(len(values))[:, None, None]
        return values.flatten(0, 1).index_select(0, flat.flatten()).reshape(*index.shape, -1)

    def gathered(self, values: Tensor, index: Tensor) -> Tensor:
        """[B, N, C]: the sum of the `values` [B, N, K, C] whose `index` [B, N, K] names each row."""
        rows = index.flatten(1)[..., None].expand(-1, -1, values.shape[-1])
        return values.new_zeros(*values.shape[:2], values.shape[-1]).scatter_add(1, rows, values.flatten(1, 2))

    def clamped_exp(self, exponent: Tensor) -> Tensor:
        """The exponential of `exponent`, bounded below, in place."""
        return exponent.clamp_(LEAST_EXPONENT, 0).exp_()

    def constant(self, values: Tensor) -> Tensor:
        """The `values`, detached."""
        return values.detach()

    def given(self, values: Array) -> Tensor:
        """NumPy's `values`, as a tensor."""
        return torch.as_tensor(values)

    def solver(self, *system: Tensor) -> Callable[[Tensor], Tensor]:
        """A function that solves the `system`, with a gradient by its right-hand side alone."""
        factors = [factorised(*own) for own in zip(*(part.detach().numpy() for part in system), strict=True)]
        return lambda right: _Solve.apply(right, factors)

    def save(self, path: Path) -> None:
        """Write the weights to `path`, as they ship."""
        write_bytes(path, save({name: own.detach().numpy().astype(np.float16) for name, own in self.weights.items()}))
