"""Training losses: standard flow matching, with an alignment loss, and with feedback."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from typing import Protocol

import torch
from torch import Tensor

from texbender.flow.feedback import (
    NULL,
    FeedbackKind,
    Operator,
    Signal,
    Velocity,
    look_ahead,
    nulled,
    require_gradients,
    signal_of,
)
from texbender.flow.schedule import Path


@dataclass(frozen=True)
class Draw:
    """One batch's data and random numbers. The caller draws them, so that runs can be repeated and split."""

    x_1: Tensor
    noise: Tensor
    t: Tensor  # [B]
    chance: Tensor  # [B], uniform: an item's feedback is null where this is under p_un


@dataclass(frozen=True)
class Loss:
    """An objective's result for one batch."""

    total: Tensor  # the scalar to minimise
    flow: Tensor  # [B], each item's mean squared velocity error
    operator: Tensor | None = None  # [B], where the operator ran
    failed: Tensor | None = None  # [B], where it gave no finite answer


class Objective(Protocol):
    """A way to train a flow."""

    def __call__(self, velocity: Velocity, operator: Operator, path: Path, draw: Draw) -> Loss:
        """Score the network on one batch.

        Args:
            velocity: The network.
            operator: Compares a clean estimate with each item's observation.
            path: The flow's path, with the batch's layout.
            draw: The batch's data and random numbers.

        Returns:
            The loss.
        """


def _regression(v: Tensor, path: Path, draw: Draw) -> tuple[Tensor, Tensor]:
    squares = (v - path.target_velocity(draw.noise, draw.x_1)) ** 2
    return squares.mean(), path.batch.mean(squares.detach())


class StandardObjective:
    """Flow matching alone. It needs no operator."""

    def __call__(self, velocity: Velocity, operator: Operator | None, path: Path, draw: Draw) -> Loss:
        return Loss(*_regression(velocity(path.at(draw.noise, draw.x_1, draw.t), draw.t, NULL), path, draw))


@dataclass(frozen=True)
class AlignmentObjective:
    """Adds the operator's loss on the clean estimate, at times late enough for that to mean something."""

    weight: float = 5e-3
    after: float = 0.3

    def __call__(self, velocity: Velocity, operator: Operator, path: Path, draw: Draw) -> Loss:
        require_gradients(operator)
        x_t = path.at(draw.noise, draw.x_1, draw.t)
        v = velocity(x_t, draw.t, NULL)
        total, flow = _regression(v, path, draw)
        x_1 = path.clean_estimate(x_t, draw.t, v)
        loss = operator(x_1).loss
        failed = ~loss.isfinite()
        left_out = failed | (draw.t <= self.after)
        if x_1.requires_grad:  # masking the loss alone would still let a failed item's NaN flow back
            x_1.register_hook(lambda gradient: gradient.masked_fill(path.batch.broadcast(left_out, gradient), 0))
        return Loss(total + self.weight * loss.masked_fill(left_out, 0).mean(), flow, loss.detach(), failed)


@dataclass(frozen=True)
class FeedbackObjective:
    """The paper's Algorithm 1. `without_dropout` puts the network in evaluation mode for the look-ahead."""

    kind: FeedbackKind
    p_un: float = 0.1

    def __call__(
        self,
        velocity: Velocity,
        operator: Operator,
        path: Path,
        draw: Draw,
        without_dropout: Callable[[], AbstractContextManager[None]] = nullcontext,
    ) -> Loss:
        x_t = path.at(draw.noise, draw.x_1, draw.t)
        with without_dropout():
            _, signal = look_ahead(velocity, operator, self.kind, path, x_t, draw.t)
        v = velocity(x_t, draw.t, nulled(signal.feedback, draw.chance < self.p_un, path.batch))
        return Loss(*_regression(v, path, draw), signal.loss, signal.failed)


@dataclass
class SinglePassObjective:
    """Feedback training with one pass a step, which the paper's §6 leaves open. One of these serves one draw.

    The first call trains with null feedback, and so is also the look-ahead. Later calls, on the same draw, train with
    the feedback that was cached from it.
    """

    kind: FeedbackKind
    _signal: Signal | None = field(default=None, init=False, repr=False)

    def __post_init__(self) -> None:
        if self.kind.gradient == "x_t":
            raise ValueError("A gradient by x_t takes a second pass through the network. Take it by the estimate.")

    def __call__(self, velocity: Velocity, operator: Operator, path: Path, draw: Draw) -> Loss:
        x_t = path.at(draw.noise, draw.x_1, draw.t)
        if self._signal is not None:
            return Loss(*_regression(velocity(x_t, draw.t, self._signal.feedback), path, draw))
        v = velocity(x_t, draw.t, NULL)
        self._signal = signal_of(operator, self.kind, path.batch, path.clean_estimate(x_t, draw.t, v.detach()))
        return Loss(*_regression(v, path, draw), self._signal.loss, self._signal.failed)


def draw_for(x_1: Tensor, path: Path, generator: torch.Generator) -> Draw:
    """Draw noise and uniform times for a batch.

    Args:
        x_1: The clean data.
        path: Gives the batch's layout.
        generator: On the CPU, so that every device gets the same numbers.

    Returns:
        The draw, on the data's device.
    """
    noise = torch.randn(x_1.shape, generator=generator)
    t, chance = torch.rand(2, path.batch.count(x_1), generator=generator).to(x_1)
    return Draw(x_1, noise.to(x_1), t, chance)
