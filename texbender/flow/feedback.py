"""The look-ahead pass, and the error signal s_t made from it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, Protocol

import torch
from torch import Tensor

from texbender.flow.batch import FIXED, Batch
from texbender.flow.schedule import Path

_FEWEST_TO_RESCALE = 16  # values in an item; with fewer, its size is too much of what it has to tell


@dataclass(frozen=True)
class Feedback:
    """What the network is told of its error. A part that is None stands for zeros."""

    gradient: Tensor | None = None  # shaped like x_t
    residual: Tensor | None = None  # [B, ...], in the measurement's space


NULL = Feedback()

Velocity = Callable[[Tensor, Tensor, Feedback], Tensor]
"""v(x_t, t [B], s_t). The condition is bound inside it."""


@dataclass(frozen=True)
class Mismatch:
    """How far H(x_1) is from the observation."""

    loss: Tensor  # [B]
    residual: Tensor | None = None  # [B, ...]
    observed: Tensor | None = None  # [B]: the loss without its priors, if it has any


class Operator(Protocol):
    """Compares H(x_1) with the observation."""

    @property
    def differentiable(self) -> bool:
        """Whether the loss has a gradient by x_1."""

    def __call__(self, x_1: Tensor) -> Mismatch:
        """Return the mismatch of the clean estimate `x_1`."""


@dataclass(frozen=True)
class SquaredError:
    """An operator from any function H and its observation y [B, ...]."""

    H: Callable[[Tensor], Tensor]
    y: Tensor
    differentiable: bool = True

    def __call__(self, x_1: Tensor) -> Mismatch:
        residual = self.H(x_1) - self.y
        return Mismatch(FIXED.sum(residual**2), residual)


@dataclass(frozen=True)
class FeedbackKind:
    """First-order by x_t or by the clean estimate, zero-order, or one of each.

    Attributes:
        gradient: What the loss's gradient is taken by, or None for no gradient.
        residual: Whether the network is given H(x_1) − y.
        normalise: "auto" suits items of any size. True is the paper's way, for large ones: a gradient over its
            standard deviation, and a residual over its largest magnitude. False leaves both as they are.
    """

    gradient: Literal["x_t", "clean"] | None = "clean"
    residual: bool = False
    normalise: bool | Literal["auto"] = "auto"

    def __post_init__(self) -> None:
        if self.gradient not in ("x_t", "clean", None) or not (self.gradient or self.residual):
            raise ValueError("Feedback needs a gradient (by x_t or by the clean estimate), a residual, or both.")


@dataclass(frozen=True)
class Signal:
    """Nothing here carries a gradient."""

    feedback: Feedback
    loss: Tensor  # [B]
    failed: Tensor  # [B]: the operator gave values that are not finite, so the item's feedback is null
    observed: Tensor  # [B]: the loss without its priors
    x_1: Tensor  # the estimate that was compared
    slope: Tensor | None  # the gradient before it was normalised


def require_gradients(operator: Operator) -> None:
    """Raise a ValueError if `operator` has no gradient."""
    if not operator.differentiable:
        raise ValueError("This operator has no gradient, so it can only give zero-order (residual) feedback.")


def look_ahead(
    velocity: Velocity, operator: Operator, kind: FeedbackKind, path: Path, x_t: Tensor, t: Tensor
) -> tuple[Tensor, Signal]:
    """Run the network without feedback, and compare its clean estimate with the observation.

    Args:
        velocity: The network.
        operator: What compares.
        kind: The feedback to make.
        path: The flow's path, with the batch's layout.
        x_t: The present state.
        t: Its times [B].

    Returns:
        The unguided velocity, and the signal.
    """
    through_network = kind.gradient == "x_t"
    with torch.set_grad_enabled(through_network):
        x_t = x_t.detach().requires_grad_(through_network)
        v = velocity(x_t, t, NULL)
        x_1 = path.clean_estimate(x_t, t, v)
    # Up to torch 2.10, autocast would hand the trained pass these casts of the weights, which may have no gradient.
    torch.clear_autocast_cache()
    return v.detach(), signal_of(operator, kind, path.batch, x_1, x_t if through_network else None)


def signal_of(operator: Operator, kind: FeedbackKind, batch: Batch, x_1: Tensor, by: Tensor | None = None) -> Signal:
    """Turn a clean estimate's mismatch into feedback.

    Args:
        operator: What compares.
        kind: The feedback to make.
        batch: The items' layout.
        x_1: The clean estimate.
        by: What any gradient is taken by, on which x_1 depends; by default x_1 itself.

    Returns:
        The signal. An item whose mismatch is not finite gets null feedback, and is marked as failed.
    """
    gradient = residual = None
    if kind.gradient:
        require_gradients(operator)
        if by is None:
            by = x_1 = x_1.detach().requires_grad_()
        with torch.enable_grad():
            mismatch = operator(x_1)
            with torch.autocast(by.device.type, enabled=False):  # each step back keeps its forward step's type
                (gradient,) = torch.autograd.grad(mismatch.loss.sum(), by)
    else:
        with torch.no_grad():
            mismatch = operator(x_1)
    loss = mismatch.loss.detach()
    failed = ~loss.isfinite()
    slope = None
    if gradient is not None:
        failed |= ~batch.peak(gradient).isfinite()
        slope = gradient.masked_fill(batch.broadcast(failed, gradient), 0)
        gradient = _normalised_gradient(slope, batch, kind)
    if kind.residual:
        if mismatch.residual is None:
            raise ValueError("This operator gives no residual, so it cannot give zero-order feedback.")
        residual = mismatch.residual.detach()
        residual = _normalised_residual(residual.masked_fill(FIXED.broadcast(failed, residual), 0), kind)
    observed = loss if mismatch.observed is None else mismatch.observed.detach()
    return Signal(Feedback(gradient, residual), loss, failed, observed, x_1.detach(), slope)


def _normalised_gradient(gradient: Tensor, batch: Batch, kind: FeedbackKind) -> Tensor:
    if not kind.normalise:
        return gradient
    bounded = batch.divided(gradient, batch.peak(gradient))  # or its squares could underflow
    if kind.normalise != "auto":
        return batch.divided(bounded, batch.std(bounded))
    # Not by the standard deviation, which is near zero whenever an item's values happen to be alike.
    return _unless_small(batch.divided(bounded, batch.mean(bounded**2).sqrt()), gradient, batch)


def _normalised_residual(residual: Tensor, kind: FeedbackKind) -> Tensor:
    if not kind.normalise:
        return residual
    bounded = FIXED.divided(residual, FIXED.peak(residual))
    return _unless_small(bounded, residual, FIXED) if kind.normalise == "auto" else bounded


def _unless_small(rescaled: Tensor, raw: Tensor, batch: Batch) -> Tensor:
    """Rescaling would leave one number only its sign. So a small item keeps its size, with the tails drawn in."""
    is_small = batch.sum(torch.ones_like(raw)) < _FEWEST_TO_RESCALE
    return torch.where(batch.broadcast(is_small, raw), raw.asinh(), rescaled)


def nulled(feedback: Feedback, items: Tensor, batch: Batch) -> Feedback:
    """Return `feedback` with zeros for those items of the `batch` that `items` [B] marks."""
    parts = (feedback.gradient, batch), (feedback.residual, FIXED)
    return Feedback(*(None if x is None else x.masked_fill(layout.broadcast(items, x), 0) for x, layout in parts))
