"""Training through a float16 decoder, as on a GPU."""

import pytest
import torch

from texbender.flow.feedback import FeedbackKind, signal_of
from texbender.flow.objectives import AlignmentObjective, Draw
from texbender.training.data import DataSettings
from texbender.training.rendered import RenderedSource
from texbender.training.task import Sample


@pytest.fixture(scope="module")
def rendered(tiny, tiny_set):
    return RenderedSource(DataSettings(dataset=tiny_set, split="train"), tiny(resolution=32)).of(Sample(1, (0,)))


class Scaled:
    """The render error, at the scale that a mean over a larger picture would have."""

    differentiable = True

    def __init__(self, rendered, scale):
        self.errors = rendered.operator()
        self.scale = scale

    def __call__(self, x_1):
        mismatch = self.errors(x_1)
        return type(mismatch)(self.scale * mismatch.loss / 1000)


def in_both_precisions(rendered, work):
    decoder = rendered.source.model.decoder
    return [work() for decoder.compute_dtype in (torch.float16, None)]


@pytest.mark.parametrize("scale", [1e-9, 1e-3, 1e9])
def test_feedback_is_the_same_in_half_precision_at_any_scale(rendered, scale):
    model = rendered.source.model
    batch = model.path(rendered.encoded.tokens).batch
    x_1 = model.noise(rendered.encoded.tokens, 0)
    half, full = in_both_precisions(
        rendered, lambda: signal_of(Scaled(rendered, scale), FeedbackKind("clean"), batch, x_1).feedback.gradient
    )
    assert (half - full).norm() < 0.05 * full.norm() and half.std() == pytest.approx(1, abs=1e-3)


def test_a_lightly_weighted_alignment_loss_has_its_gradient_in_half_precision(rendered):
    model = rendered.source.model
    path = model.path(rendered.encoded.tokens)
    x_1 = model.noise(rendered.encoded.tokens, 0)
    draw = Draw(x_1, torch.zeros_like(x_1), torch.tensor([0.5]), torch.ones(1))

    def gradient():
        v = x_1.clone().requires_grad_()  # the flow loss is at its minimum, so all of the gradient is alignment's
        AlignmentObjective(5e-3)(lambda *_: v, Scaled(rendered, 1e-3), path, draw).total.backward()
        return v.grad

    half, full = in_both_precisions(rendered, gradient)
    assert (half - full).norm() < 0.05 * full.norm()
