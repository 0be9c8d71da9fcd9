"""The paper's ways to train a flow model, for any kind of data."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Literal

import torch
from pydantic import Field, PositiveFloat
from torch import Tensor, nn

from texbender.configs import Config
from texbender.devices import sent_to
from texbender.errors import InputError
from texbender.flow.feedback import FeedbackKind, Operator, Velocity
from texbender.flow.objectives import (
    AlignmentObjective,
    Draw,
    FeedbackObjective,
    Loss,
    SinglePassObjective,
    StandardObjective,
)
from texbender.flow.schedule import Path
from texbender.training.settings import LoopSettings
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
    single_pass: bool = False  # take feedback from the batch's first visit, in place of a look-ahead

    def check(self, loop: LoopSettings) -> None:
        """Raise an InputError unless these settings suit the `loop`."""
        kind = feedback_kind(self.mode)
        if self.single_pass and not (kind and kind.gradient != "x_t" and loop.visits > 1):
            raise InputError("single_pass needs loop.visits of 2 or more, and a mode with feedback that is not by x_t.")


class BatchObjective:
    """The objective on one prepared micro-batch, which the loop may visit several times running."""

    def __init__(self, settings: ObjectiveSettings, samples: list[Sample], x_1: list[Tensor]) -> None:
        """`x_1` has each of the `samples`' data: rows of a packed batch, or [1, ...]."""
        self.settings = settings
        self.kind = feedback_kind(settings.mode)
        self.single_pass = SinglePassObjective(self.kind) if self.kind and settings.single_pass else None
        self.generators = [sample.generator() for sample in samples]
        self.shapes = [x.shape for x in x_1]
        self.x_1 = torch.cat(x_1).float()
        self.draw = self._drawn()
        self.is_visited = False

    def _drawn(self) -> Draw:
        noise = torch.cat(
            [torch.randn(shape, generator=g) for shape, g in zip(self.shapes, self.generators, strict=True)]
        )
        u, chance = torch.stack([torch.rand(2, generator=generator) for generator in self.generators]).T
        if self.settings.times == "logit-normal":
            u = torch.special.ndtri(u).sigmoid()
        t = u / (u + self.settings.time_shift * (1 - u))
        return Draw(self.x_1, *(sent_to(values, self.x_1.device) for values in (noise, t, chance)))

    def loss(self, network: nn.Module, velocity: Velocity, operator: Operator, path: Path) -> Loss:
        """Score the next visit.

        Args:
            network: Its dropout is turned off for the look-ahead.
            velocity: Calls that network.
            operator: Compares a clean estimate with each item's observation.
            path: The flow's path, with the batch's layout.

        Returns:
            The loss.
        """
        settings = self.settings
        if self.single_pass:
            return self.single_pass(velocity, operator, path, self.draw)
        draw = self._drawn() if self.is_visited else self.draw
        self.is_visited = True
        if self.kind:
            objective = FeedbackObjective(self.kind, settings.p_un)
            return objective(velocity, operator, path, draw, lambda: _evaluating(network))
        if settings.mode == "alignment":
            alignment = AlignmentObjective(settings.alignment_weight, settings.alignment_after)
            return alignment(velocity, operator, path, draw)
        return StandardObjective()(velocity, operator, path, draw)


@contextmanager
def _evaluating(network: nn.Module) -> Iterator[None]:
    network.eval()
    try:
        yield
    finally:
        network.train()
