"""What the closed loop does, from the steps of a run: the paper's §5.4 and Figure 6."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import torch
from torch import Tensor

from texbender.flow.batch import FIXED, Batch
from texbender.flow.feedback import FeedbackKind, Operator, signal_of
from texbender.flow.sampler import Step


@dataclass(frozen=True)
class Correction:
    """Δv = v − v_look_ahead, split about the direction in which the loss falls."""

    along: Tensor
    across: Tensor
    cosine: Tensor  # [B]; positive when Δv goes downhill
    share_along: Tensor  # [B], of Δv's squared norm


def cosine(a: Tensor, b: Tensor, batch: Batch) -> Tensor:
    """Return the cosine [B] between `a` and `b`, for each item of the `batch`."""
    return batch.sum(a * b) / (batch.sum(a * a).sqrt() * batch.sum(b * b).sqrt()).clamp_min(1e-30)


def correction_of(step: Step, batch: Batch) -> Correction:
    """Return what feedback changed in one `step`, for each item of the `batch`."""
    if step.v_look_ahead is None or step.signal is None or step.signal.feedback.gradient is None:
        raise ValueError("The correction can only be split for a step with a look-ahead and first-order feedback.")
    change = step.v - step.v_look_ahead
    downhill = -step.signal.feedback.gradient
    along = downhill * batch.broadcast(batch.sum(change * downhill) / batch.sum(downhill**2).clamp_min(1e-30), change)
    alignment = cosine(change, downhill, batch)
    return Correction(along, change - along, alignment, alignment**2)


def shortcut_similarity(
    steps: Sequence[Step], operator: Operator, kind: FeedbackKind, batch: Batch
) -> dict[str, Tensor]:
    """Compare each look-ahead's feedback with what the shortcut would have taken from the step before.

    Args:
        steps: A run with a look-ahead at every step.
        operator: The one that it ran with.
        kind: The feedback that it took.
        batch: The items' layout.

    Returns:
        Cosines [steps − 1, B] under "gradient" and "residual", as far as the run used them.
    """
    found: dict[str, list[Tensor]] = {}
    for previous, step in pairwise(steps):
        if step.signal is None or step.v_look_ahead is None:
            raise ValueError("Comparing with the shortcut needs a run with a look-ahead at every step.")
        cached = signal_of(operator, kind, batch, previous.x_1).feedback
        for name, layout in (("gradient", batch), ("residual", FIXED)):
            if getattr(cached, name) is not None:
                found.setdefault(name, []).append(
                    cosine(getattr(step.signal.feedback, name), getattr(cached, name), layout)
                )
    return {name: torch.stack(rows) for name, rows in found.items()}
