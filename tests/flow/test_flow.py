import subprocess
import sys
from dataclasses import replace

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn

from texbender.flow.analysis import correction_of, shortcut_similarity
from texbender.flow.batch import FIXED, Batch
from texbender.flow.feedback import FeedbackKind, Mismatch, SquaredError, look_ahead, signal_of
from texbender.flow.guidance import FlowChef
from texbender.flow.objectives import (
    AlignmentObjective,
    Draw,
    FeedbackObjective,
    SinglePassObjective,
    StandardObjective,
    draw_for,
)
from texbender.flow.sampler import ClosedLoop, Descent, sample
from texbender.flow.schedule import Path, sampling_times

KINDS = [
    FeedbackKind("clean"),
    FeedbackKind("x_t"),
    FeedbackKind(None, True),
    FeedbackKind("clean", True),
    FeedbackKind("x_t", True),
]
PATH = Path()
TIMES = sampling_times(6)


class Network(nn.Module):
    """Points in the plane. It is never told the observation, so only feedback can bring it closer."""

    def __init__(self):
        super().__init__()
        torch.manual_seed(0)
        self.layers = nn.Sequential(nn.Linear(6, 48), nn.SiLU(), nn.Linear(48, 48), nn.SiLU(), nn.Linear(48, 2))
        self.calls = []

    def forward(self, x, t, s):
        self.calls.append(s)
        parts = [torch.zeros(len(x), n) if part is None else part for part, n in ((s.gradient, 2), (s.residual, 1))]
        return self.layers(torch.cat([x, t[:, None], *parts], 1))


def first_coordinate(x_1, differentiable=True):
    return SquaredError(lambda x: x[:, :1], x_1[:, :1], differentiable)


def points(count=5, seed=1):
    return torch.randn(count, 2, generator=torch.manual_seed(seed))


def run(network, steering, count=5):
    steps = []
    return sample(network, points(count, 2), TIMES, PATH, steering, steps.append), steps


def test_the_core_imports_only_torch():
    code = (
        "import sys, texbender.flow.analysis, texbender.flow.guidance, texbender.flow.objectives; print(*sys.modules)"
    )
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    ours = {name.split(".")[1] for name in loaded if name.startswith("texbender.")}
    assert ours == {"flow", "errors", "lazy"}  # the package's own __init__ imports the last two


@given(st.floats(0, 0.99), st.sampled_from([0, 1e-5, 0.1]))
def test_the_true_velocity_leads_to_the_data(t, sigma_min):
    path = Path(sigma_min=sigma_min)
    noise = points(seed=3).double()
    x_1 = points().double()
    times = torch.full((5,), t).double()
    x_t = path.at(noise, x_1, times)
    v = path.target_velocity(noise, x_1)
    torch.testing.assert_close(path.clean_estimate(x_t, times, v), x_1)
    torch.testing.assert_close(path.velocity_towards(x_t, times, x_1), v)


@given(st.lists(st.integers(1, 6), min_size=1, max_size=4), st.sampled_from(["clean", "x_t"]))
def test_items_of_a_packed_batch_get_the_feedback_that_they_would_alone(sizes, by):
    x = points(sum(sizes))
    t = torch.linspace(0.1, 0.8, len(sizes))

    def feedback(x, t, batch):
        def velocity(x, t, _):
            return x.sin() * batch.broadcast(t, x)

        def operator(x_1):
            return Mismatch(batch.sum((x_1 - 1) ** 2))

        operator.differentiable = True
        return look_ahead(velocity, operator, FeedbackKind(by, normalise=True), Path(batch), x, t)[1].feedback.gradient

    together = feedback(x, t, Batch(tuple(sizes))).split(sizes)
    for item, time, packed in zip(x.split(sizes), t, together, strict=True):
        torch.testing.assert_close(packed, feedback(item[None], time[None], FIXED)[0], atol=1e-3, rtol=1e-3)
        assert packed.std().item() == pytest.approx(1, abs=1e-3)


@given(st.integers(-30, 30), st.sampled_from(KINDS))
def test_a_large_items_feedback_does_not_depend_on_the_scale_of_the_loss(exponent, kind):
    x_t, y = torch.randn(2, 5, 16, generator=torch.manual_seed(0))

    def feedback(scale):
        def operator(x_1):
            error = (x_1 - y) * torch.tensor([1, 1, 0, 1, 1])[:, None]
            return Mismatch(scale * FIXED.sum(error**2), scale * error)

        operator.differentiable = True
        return vars(look_ahead(lambda x, *_: 2 * x, operator, kind, PATH, x_t, torch.zeros(5))[1].feedback)

    torch.testing.assert_close(feedback(10.0**exponent), feedback(1), rtol=1e-3, atol=1e-4)
    assert not any(part[2].any() for part in feedback(1).values() if part is not None)


def test_each_kind_of_feedback_is_what_the_paper_defines():
    x = points()
    t = torch.full((5,), 0.25)
    y = points(seed=4)

    def signal(kind):
        return look_ahead(lambda x, *_: 2 * x, SquaredError(lambda x: x, y), kind, PATH, x, t)[1].feedback

    error = 2.5 * x - y
    torch.testing.assert_close(signal(FeedbackKind("clean", normalise=False)).gradient, 2 * error)
    torch.testing.assert_close(signal(FeedbackKind("x_t", normalise=False)).gradient, 2.5 * 2 * error)
    assert signal(FeedbackKind(None, True)).gradient is None
    papers = signal(FeedbackKind("x_t", True, normalise=True))
    torch.testing.assert_close(papers.residual, error / error.abs().amax(1, keepdim=True))
    torch.testing.assert_close(papers.gradient, error / error.std(1, keepdim=True))


@given(st.integers(1, 40), st.floats(0.01, 100))
def test_default_feedback_is_bounded_and_points_downhill_when_an_items_values_are_alike(size, error):
    operator = SquaredError(lambda x: x.mean(1, keepdim=True), torch.zeros(2, 1))
    x_1 = torch.tensor([[error], [2 * error]]).expand(2, size)
    feedback = signal_of(operator, FeedbackKind("clean", residual=True), FIXED, x_1).feedback
    assert 0 < feedback.gradient.min() <= feedback.gradient.max() < 7
    assert feedback.residual[0] < feedback.residual[1]  # one number keeps its size


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(("t_thresh", "calls"), [(1.0, 12), (0.5, 10), (0.0, 7)])
def test_network_calls_are_2n_or_n_plus_1(kind, t_thresh, calls):
    network = Network()
    run(network, ClosedLoop(first_coordinate(points()), kind, t_thresh=t_thresh))
    assert len(network.calls) == calls


def test_a_shortcut_step_uses_the_gradient_at_the_cached_estimate():
    y = points()
    _, steps = run(
        Network(), ClosedLoop(SquaredError(lambda x: x, y), FeedbackKind("x_t", normalise=False), t_thresh=0)
    )
    assert steps[3].v_look_ahead is None
    torch.testing.assert_close(steps[3].signal.feedback.gradient, 2 * (steps[2].x_1 - y))


def test_w_weights_the_look_ahead_and_is_refused_with_the_shortcut():
    network = Network()
    operator = first_coordinate(points())
    plain, strong = (run(network, ClosedLoop(operator, KINDS[0], w))[1][0] for w in (1, 3))
    torch.testing.assert_close(strong.v, 3 * plain.v - 2 * plain.v_look_ahead)
    torch.testing.assert_close(run(network, ClosedLoop(operator, KINDS[0], 0))[0], run(network, None)[0])
    with pytest.raises(ValueError, match="w = 1"):
        ClosedLoop(operator, KINDS[0], w=2, t_thresh=0.5)


def test_feedback_can_take_guidances_step_too():
    network = Network()
    operator = first_coordinate(points())
    both = run(network, ClosedLoop(operator, KINDS[0], w=0, descent=Descent(1.0, 0.5)))[0]
    torch.testing.assert_close(both, run(network, FlowChef(operator, 1.0, 0.5))[0])


@given(st.integers(-25, 25))
def test_polyaks_step_halves_a_linear_error_at_any_scale_of_the_loss(exponent):
    def operator(x_1):
        return Mismatch(10.0**exponent * FIXED.sum((x_1 * torch.tensor([1, 1, 0, 1, 1])[:, None]) ** 2))

    operator.differentiable = True
    moved = Descent(1.0, 100.0).moved(points(), signal_of(operator, KINDS[0], FIXED, points()), FIXED)
    torch.testing.assert_close(moved, points() * torch.tensor([0.5, 0.5, 1, 0.5, 0.5])[:, None])


def test_a_black_box_operator_gives_only_residuals():
    operator = first_coordinate(points(), differentiable=False)
    assert run(Network(), ClosedLoop(operator, KINDS[2]))[0].isfinite().all()
    with pytest.raises(ValueError, match="zero-order"):
        run(Network(), ClosedLoop(operator, KINDS[0]))


@pytest.mark.parametrize("kind", KINDS)
def test_training_feedback_has_no_gradient_and_is_null_with_p_un(kind):
    network = Network()
    x_1 = points()
    draw = Draw(x_1, points(seed=5), torch.full((5,), 0.5), torch.tensor([0.05, 0.5, 0.09, 0.11, 0.9]))
    loss = FeedbackObjective(kind, p_un=0.1)(network, first_coordinate(x_1), PATH, draw)
    assert all(parameter.grad is None for parameter in network.parameters()) and loss.total.requires_grad
    assert network.calls[0].gradient is None and network.calls[0].residual is None
    for part in (p for p in vars(network.calls[1]).values() if p is not None):
        assert not part.requires_grad and part.any(1).tolist() == [False, True, False, True, True]


@pytest.mark.parametrize("objective", [FeedbackObjective(KINDS[3]), AlignmentObjective(after=0)])
def test_a_failed_item_is_counted_and_harms_no_other(objective):
    network = Network()
    x_1 = points()
    y = x_1.clone()
    y[2] = torch.nan
    loss = objective(network, first_coordinate(y), PATH, draw_for(x_1, PATH, torch.manual_seed(0)))
    loss.total.backward()
    assert loss.failed.tolist() == [False, False, True, False, False]
    assert all(parameter.grad.isfinite().all() for parameter in network.parameters())


def test_the_alignment_loss_applies_only_late():
    network = Network()
    x_1 = points()
    for t, extra in ((0.2, 0), (0.6, 1)):
        draw = Draw(x_1, points(seed=5), torch.full((5,), t), torch.ones(5))
        aligned = AlignmentObjective(weight=2)(network, first_coordinate(x_1), PATH, draw)
        torch.testing.assert_close(
            aligned.total, StandardObjective()(network, None, PATH, draw).total + 2 * extra * aligned.operator.mean()
        )


@pytest.mark.parametrize("settings", [{"rate": 0.2}, {"rate": 1.0, "largest_move": 0.5}])
def test_guidance_lowers_the_error(settings):
    network = Network()
    operator = first_coordinate(points(50))
    assert (
        operator(run(network, FlowChef(operator, **settings), 50)[0]).loss.mean()
        < 0.2 * operator(run(network, None, 50)[0]).loss.mean()
    )


def test_a_network_trained_with_feedback_follows_it_and_the_analysis_shows_that():
    network = Network()
    kind = FeedbackKind("clean", True)
    generator = torch.manual_seed(0)
    optimiser = torch.optim.Adam(network.parameters(), 5e-3)
    for _ in range(400):
        x_1 = torch.randn(128, 2, generator=generator)
        optimiser.zero_grad()
        FeedbackObjective(kind, 0.2)(
            network, first_coordinate(x_1), PATH, draw_for(x_1, PATH, generator)
        ).total.backward()
        optimiser.step()
    operator = first_coordinate(points(200))
    steered, steps = run(network, ClosedLoop(operator, kind), 200)
    assert operator(steered).loss.mean() < 0.05 * operator(run(network, None, 200)[0]).loss.mean()
    assert steered[:, 1].std() > 0.6  # what is not observed keeps its spread
    correction = correction_of(steps[1], FIXED)
    torch.testing.assert_close(correction.along + correction.across, steps[1].v - steps[1].v_look_ahead)
    assert FIXED.sum(correction.along * correction.across).abs().max() < 1e-4
    assert correction.cosine.median() > 0.8 and correction.share_along.max() <= 1 + 1e-5
    similarity = shortcut_similarity(steps, operator, kind, FIXED)
    assert similarity["gradient"].shape == (5, 200)
    torch.testing.assert_close(similarity["gradient"], similarity["residual"])


def test_a_single_pass_trains_on_the_feedback_that_two_passes_would_make():
    network = Network()
    x_1 = points()
    draw = replace(draw_for(x_1, PATH, torch.manual_seed(0)), chance=torch.ones(5))
    arguments = network, first_coordinate(x_1), PATH, draw
    objective = SinglePassObjective(KINDS[3])
    first, second = (objective(*arguments).total for _ in range(2))
    assert len(network.calls) == 2 and first.requires_grad and second.requires_grad
    torch.testing.assert_close(first, StandardObjective()(*arguments).total)
    torch.testing.assert_close(second, FeedbackObjective(KINDS[3])(*arguments).total)
    with pytest.raises(ValueError, match="second pass"):
        SinglePassObjective(KINDS[1])
