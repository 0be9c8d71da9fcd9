"""Muon (Jordan and others 2024). torch's own works in bfloat16, which most CPUs do several times slower."""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor

_LEAST_WIDTH = 16  # narrower matrices, and vectors, take Adam's steps
_NEWTON_SCHULZ = 3.4445, -4.7750, 2.0315  # the paper's coefficients
_ORTHOGONALISING_STEPS = 5
_ADAM_SIZE = 0.2  # the usual root mean square of Adam's steps, so that one learning rate suits both
_EPSILON = 1e-8


class Muon(torch.optim.Optimizer):
    """Orthogonalised momentum for wide matrices, which alone decay, and Adam for the rest."""

    def __init__(self, weights: Iterable[Tensor], betas: tuple[float, float], weight_decay: float) -> None:
        super().__init__(weights, {"lr": 0.0, "betas": betas, "weight_decay": weight_decay})

    @torch.no_grad()
    def step(self, closure: Any = None) -> None:  # type: ignore[override]
        """Move each weight by its gradient. There is no use for a `closure`."""
        (group,) = self.param_groups
        first, second = group["betas"]
        for weight in group["params"]:
            state = self.state[weight]
            if not state:
                state |= {"step": torch.zeros(()), "mean": torch.zeros_like(weight), "square": torch.zeros_like(weight)}
            state["step"] += 1
            mean = state["mean"].lerp_(weight.grad, 1 - first)
            if weight.ndim == 2 and min(weight.shape) >= _LEAST_WIDTH:
                update = _orthogonalised(weight.grad.lerp(mean, first)) * (_ADAM_SIZE * max(weight.shape) ** 0.5)
                update += group["weight_decay"] * weight
            else:
                square = state["square"].lerp_(weight.grad**2, 1 - second) / (1 - second ** state["step"])
                update = mean / (1 - first ** state["step"]) / (square.sqrt() + _EPSILON)
            weight.sub_(update, alpha=group["lr"])


def _orthogonalised(matrix: Tensor) -> Tensor:
    """The `matrix` with its singular values near one, by a Newton-Schulz iteration."""
    if len(matrix) > matrix.shape[1]:
        return _orthogonalised(matrix.T).T
    a, b, c = _NEWTON_SCHULZ
    matrix = matrix / (matrix.norm() + _EPSILON)
    for _ in range(_ORTHOGONALISING_STEPS):
        gram = matrix @ matrix.T
        matrix = torch.addmm(matrix, torch.addmm(gram, gram, gram, beta=b, alpha=c), matrix, beta=a)
    return matrix
