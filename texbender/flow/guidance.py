"""Steering that needs no training: classifier-free guidance, and FlowChef's gradient steps."""

from dataclasses import dataclass

from torch import Tensor

from texbender.flow.feedback import Feedback, FeedbackKind, Operator, Velocity, look_ahead
from texbender.flow.sampler import Descent, Steering, Step, item_times
from texbender.flow.schedule import Path

_RAW_GRADIENT = FeedbackKind("clean", normalise=False)


@dataclass(frozen=True)
class FlowChef:
    """One gradient step on x_t at each time, by the gradient at the clean estimate. `Descent` explains the rate."""

    operator: Operator
    rate: float = 0.1
    largest_move: float | None = None

    def step(self, velocity: Velocity, path: Path, x_t: Tensor, t: float, previous: Step | None) -> Step:
        """See `Steering.step`."""
        times = item_times(path, x_t, t)
        v, signal = look_ahead(velocity, self.operator, _RAW_GRADIENT, path, x_t, times)
        x_t = Descent(self.rate, self.largest_move).moved(x_t, signal, path.batch)
        return Step(t, x_t, v, path.clean_estimate(x_t, times, v), signal, v)


@dataclass(frozen=True)
class ClassifierFree:
    """Any steering, with the velocity pushed away from `unconditional` at times inside a closed interval."""

    inner: Steering
    unconditional: Velocity
    strength: float
    interval: tuple[float, float] = (0.0, 1.0)
    rescale: float = 0.0  # how far the clean estimate's spread is brought back to the unguided one's

    def is_active(self, t: float) -> bool:
        """Return whether the velocity is changed at time `t`."""
        return self.strength != 1 and self.interval[0] - 1e-9 <= t <= self.interval[1] + 1e-9

    def step(self, velocity: Velocity, path: Path, x_t: Tensor, t: float, previous: Step | None) -> Step:
        """See `Steering.step`."""

        def guided(x: Tensor, times: Tensor, feedback: Feedback) -> Tensor:
            plain = velocity(x, times, feedback)
            v = self.strength * plain + (1 - self.strength) * self.unconditional(x, times, feedback)
            if not self.rescale:
                return v
            x_1 = path.clean_estimate(x, times, v)
            ratio = path.batch.std(path.clean_estimate(x, times, plain)) / path.batch.std(x_1)
            return path.velocity_towards(
                x, times, x_1 * path.batch.broadcast(self.rescale * ratio + 1 - self.rescale, x)
            )

        return self.inner.step(guided if self.is_active(t) else velocity, path, x_t, t, previous)
