"""Euler sampling. What happens in a step is up to a steering: none, feedback, or guidance."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Protocol

import torch
from torch import Tensor

from texbender.flow.batch import Batch
from texbender.flow.feedback import NULL, FeedbackKind, Operator, Signal, Velocity, look_ahead, signal_of
from texbender.flow.schedule import Path


@dataclass(frozen=True)
class Step:
    t: float
    x_t: Tensor  # where the Euler step starts
    v: Tensor
    x_1: Tensor  # the clean estimate
    signal: Signal | None = None
    v_look_ahead: Tensor | None = None


class Steering(Protocol):
    def step(self, velocity: Velocity, path: Path, x_t: Tensor, t: float, previous: Step | None) -> Step: ...


def item_times(path: Path, x_t: Tensor, t: float | Tensor) -> Tensor:
    """[B], all `t`. A step that is being recorded has its time in a tensor."""
    if isinstance(t, Tensor):
        return t.expand(path.batch.count(x_t))
    return torch.full((path.batch.count(x_t),), t, dtype=x_t.dtype, device=x_t.device)


class OpenLoop:
    def step(self, velocity: Velocity, path: Path, x_t: Tensor, t: float, previous: Step | None) -> Step:
        times = item_times(path, x_t, t)
        v = velocity(x_t, times, NULL)
        return Step(t, x_t, v, path.clean_estimate(x_t, times, v))


@dataclass(frozen=True)
class Descent:
    """One gradient step on x_t.

    Alone, `rate` is plain SGD's, whose right value depends on the scale of the loss. With `largest_move`, it scales
    Polyak's step instead, and no item moves further than that root-mean-square distance.
    """

    rate: float
    largest_move: float | None = None

    def moved(self, x_t: Tensor, signal: Signal, batch: Batch) -> Tensor:
        """`x_t` after a step down the `signal`'s gradient."""
        if signal.slope is None:
            raise ValueError("A gradient step needs first-order feedback.")
        if self.largest_move is None:
            return x_t - self.rate * signal.slope
        peak = batch.peak(signal.slope)
        direction = batch.divided(signal.slope, peak)  # the gradient's own squares could underflow
        polyak = signal.loss / peak / batch.sum(direction**2)
        distance = torch.minimum(self.rate * polyak, self.largest_move / batch.mean(direction**2).sqrt())
        return x_t - batch.spread(distance.masked_fill(peak == 0, 0), x_t) * direction


@dataclass(frozen=True)
class ClosedLoop:
    """The paper's Algorithm 2. After `t_thresh`, the previous step's estimate stands in for the look-ahead.

    With a `descent`, each step also takes guidance's, which costs nothing since the gradient is at hand.
    """

    operator: Operator
    kind: FeedbackKind
    w: float = 1.0
    t_thresh: float = 1.0
    descent: Descent | None = None

    def __post_init__(self) -> None:
        if not 0 <= self.t_thresh <= 1:
            raise ValueError(f"t_thresh must be from 0 to 1, not {self.t_thresh}.")
        if self.t_thresh < 1 and self.w != 1:
            raise ValueError("A shortcut step has no look-ahead velocity to weight: t_thresh below 1 needs w = 1.")

    def step(self, velocity: Velocity, path: Path, x_t: Tensor, t: float, previous: Step | None) -> Step:
        times = item_times(path, x_t, t)
        if previous is not None and t > self.t_thresh:
            v_look_ahead, signal = None, signal_of(self.operator, self.kind, path.batch, previous.x_1)
        else:
            v_look_ahead, signal = look_ahead(velocity, self.operator, self.kind, path, x_t, times)
        v = velocity(x_t, times, signal.feedback)
        if v_look_ahead is not None and self.w != 1:
            v = self.w * v + (1 - self.w) * v_look_ahead
        if self.descent:
            x_t = self.descent.moved(x_t, signal, path.batch)
        return Step(t, x_t, v, path.clean_estimate(x_t, times, v), signal, v_look_ahead)


@torch.no_grad()
def sample(
    velocity: Velocity,
    noise: Tensor,
    times: Sequence[float],
    path: Path,
    steering: Steering | None = None,
    on_step: Callable[[Step], None] | None = None,
) -> Tensor:
    steering = steering or OpenLoop()
    x_t, step = noise, None
    for t, t_next in pairwise(times):
        step = steering.step(velocity, path, x_t, t, step)
        x_t = step.x_t + (t_next - t) * step.v
        if on_step:
            on_step(step)
    return x_t
