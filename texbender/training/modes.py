"""The paper's ways to train a flow model, for any kind of data."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Literal

import torch
from pydantic import Field, PositiveFloat
from torch import Tensor, nn

from texbender.configs import Config
from texbender.devices import sent_to
from texbender.flow.feedback import FeedbackKind, Operator, Velocity
from texbender.flow.objectives import AlignmentObjective, Draw, FeedbackObjective, Loss, StandardObjective
from texbender.flow.schedule import Path
from texbender.training.task import Sample

Mode = Literal[
    "standard", "alignment", "feedback-x_t", "feedback-clean", "residual", "combined-x_t", "combined-clean"
]  # fmt: skip

# Normalised as in the paper, which is what a stored adapter or 2D model is sampled with.
_KINDS = {
    "feedback-x_t": FeedbackKind("x_t", normalise=True),
    "feedback-clean": FeedbackKind("clean", normalise=True),
    "residual": FeedbackKind(None, residual=True, normalise=True),
    "combined-x_t": FeedbackKind("x_t", residual=True, normalise=True),
    "combined-clean": FeedbackKind("clean", residual=True, normalise=True),
}


def feedback_kind(mode: Mode) -> FeedbackKind | None:
    """Return the feedback that a `mode` trains with, or None."""
    return _KINDS.get(mode)


class ObjectiveSettings(Config):
    """A flow's loss. docs/training.md explains each key."""

    mode: Mode = "standard"
    p_un: float = Field(default=0.1, ge=0, le=1)
    alignment_weight: PositiveFloat = 5e-3
    alignment_after: float = Field(default=0.3, ge=0, lt=1)
    times: Literal["uniform", "logit-normal"] = "uniform"
    time_shift: PositiveFloat = 1.0  # above 1, more times are drawn near the noise

    def draw(self, samples: list[Sample], x_1: list[Tensor]) -> Draw:
        """Return noise and times for the `samples`, given each one's `x_1`: rows of a packed batch, or [1, ...]."""
        generators = [sample.generator() for sample in samples]
        noise = torch.cat([torch.randn(x.shape, generator=g) for x, g in zip(x_1, generators, strict=True)])
        u, chance = torch.stack([torch.rand(2, generator=generator) for generator in generators]).T
        if self.times == "logit-normal":
            u = torch.special.ndtri(u).sigmoid()
        clean = torch.cat(x_1).float()
        t = u / (u + self.time_shift * (1 - u))
        return Draw(clean, *(sent_to(values, clean.device) for values in (noise, t, chance)))

    def loss(self, network: nn.Module, velocity: Velocity, operator: Operator, path: Path, draw: Draw) -> Loss:
        """Score one batch in this mode.

        Args:
            network: Its dropout is turned off for the look-ahead.
            velocity: Calls that network.
            operator: Compares a clean estimate with each item's observation.
            path: The flow's path, with the batch's layout.
            draw: The batch's data and random numbers.

        Returns:
            The loss.
        """
        if kind := feedback_kind(self.mode):
            return FeedbackObjective(kind, self.p_un)(velocity, operator, path, draw, lambda: _evaluating(network))
        if self.mode == "alignment":
            return AlignmentObjective(self.alignment_weight, self.alignment_after)(velocity, operator, path, draw)
        return StandardObjective()(velocity, operator, path, draw)


@contextmanager
def _evaluating(network: nn.Module) -> Iterator[None]:
    network.eval()
    try:
        yield
    finally:
        network.train()
