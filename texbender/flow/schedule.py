"""The straight path from noise to data, and the times at which it is sampled."""

from dataclasses import dataclass

from torch import Tensor

from texbender.flow.batch import FIXED, Batch


@dataclass(frozen=True)
class Path:
    """x_t = t·x_1 + (1 − (1 − σ)·t)·noise, for a batch with the given layout. Times are [B]."""

    batch: Batch = FIXED
    sigma_min: float = 0.0

    def at(self, noise: Tensor, x_1: Tensor, t: Tensor) -> Tensor:
        """Return x_t, between `noise` and the data `x_1` at times `t`."""
        return self.batch.broadcast(t, x_1) * x_1 + self._noise_level(t, x_1) * noise

    def target_velocity(self, noise: Tensor, x_1: Tensor) -> Tensor:
        """Return the velocity that leads from `noise` to the data `x_1`."""
        return x_1 - (1 - self.sigma_min) * noise

    def clean_estimate(self, x_t: Tensor, t: Tensor, v: Tensor) -> Tensor:
        """Return the x_1 that the velocity `v` leads to, from `x_t` at times `t`."""
        return (1 - self.sigma_min) * x_t + self._noise_level(t, x_t) * v

    def velocity_towards(self, x_t: Tensor, t: Tensor, x_1: Tensor) -> Tensor:
        """Return the velocity that leads to `x_1`, from `x_t` at times `t`."""
        return (x_1 - (1 - self.sigma_min) * x_t) / self._noise_level(t, x_t)

    def _noise_level(self, t: Tensor, like: Tensor) -> Tensor:
        return self.batch.broadcast(1 - (1 - self.sigma_min) * t, like)


def sampling_times(steps: int, shift: float = 1.0) -> list[float]:
    """Return `steps` + 1 times from 0 to 1. A `shift` above 1 spends more of them near the noise."""
    if steps < 1 or shift <= 0:
        raise ValueError("Sampling needs at least one step, and a shift above zero.")
    return [k / (shift * steps - (shift - 1) * k) for k in range(steps)] + [1.0]
