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
    """What a steering decided at one time."""

    t: float
    x_t: Tensor  # where the Euler step starts
    v: Tensor
    x_1: Tensor  # the clean estimate
    signal: Signal | None = None
    v_look_ahead: Tensor | None = None


class Steering(Protocol):
    """Decides each step of sampling."""

    def step(self, velocity: Velocity, path: Path, x_t: Tensor, t: float, previous: Step | None) -> Step:
        """Find the velocity at one time, and maybe move the state.

        Args:
            velocity: The network.
            path: The flow's path, with the batch's layout.
            x_t: The present state.
            t: Its time.
            previous: The step before, or None at the start.

        Returns:
            The step, from which the sampler goes on.
        """


def item_times(path: Path, x_t: Tensor, t: float | Tensor) -> Tensor:
    """Return `t` for each item of `x_t` on the `path`, as [B]. A step that is being recorded has `t` in a tensor."""
    if isinstance(t, Tensor):
        return t.expand(path.batch.count(x_t))
    return torch.full((path.batch.count(x_t),), t, dtype=x_t.dtype, device=x_t.device)


class OpenLoop:
    """No steering: the network's own velocity."""

    def step(self, velocity: Velocity, path: Path, x_t: Tensor, t: float, previous: Step | None) -> Step:
        """See `Steering.step`."""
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
        """Return `x_t` after a step down the `signal`'s gradient, sized for each item of the `batch`."""
        if signal.slope is None:
            raise ValueError("A gradient step needs first-order feedback.")
        if self.largest_move is None:
            return x_t - self.rate * signal.slope
        peak = batch.peak(signal.slope)
        direction = batch.divided(signal.slope, peak)  # the gradient's own squares could underflow
        polyak = signal.loss / peak / batch.sum(direction**2)
        distance = torch.minimum(self.rate * polyak, self.largest_move / batch.mean(direction**2).sqrt())
        return x_t - batch.broadcast(distance.masked_fill(peak == 0, 0), x_t) * direction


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
        """See `Steering.step`."""
        times = item_times(path, x_t, t)
        if previous is not None and t > self.t_thresh:
            v_look_ahead = None
            signal = signal_of(self.operator, self.kind, path.batch, previous.x_1)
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
    """Integrate the flow by Euler's method.

    Args:
        velocity: The network.
        noise: The state at the first time.
        times: Rising from 0 to 1.
        path: The flow's path, with the batch's layout.
        steering: Decides each step; by default, an open loop.
        on_step: Shown each step.

    Returns:
        The state at the last time, shaped like the noise.
    """
    steering = steering or OpenLoop()
    x_t = noise
    step = None
    for t, t_next in pairwise(times):
        step = steering.step(velocity, path, x_t, t, step)
        x_t = step.x_t + (t_next - t) * step.v
        if on_step:
            on_step(step)
    return x_t
