"""Every trainable tensor gets its gradient, under autocast too. `make test-lowest` runs these on the oldest torch."""

import pytest
import torch
from safetensors.torch import load_file

import texbender
from texbender.flow.feedback import FeedbackKind, Mismatch, SquaredError, signal_of
from texbender.flow.objectives import FeedbackObjective, draw_for
from texbender.flow.schedule import Path
from texbender.training import settings
from texbender.training.flows import Adapter


def train(tiny_set, conformance, folder, mode):
    paths = {"model": conformance / "tiny", "dinov3": conformance / "tiny_dinov3", "data.dataset": tiny_set}
    changes = {f"task.{key}": str(path) for key, path in paths.items()}
    changes |= {"loop.steps": 2, "loop.sheet_items": 0, "loop.precision": "fastest", "task.objective.mode": mode}
    return texbender.train("debug", output=folder, changes=changes, device="cpu")


@pytest.mark.parametrize("by", ["clean", "x_t"])
def test_a_users_network_learns_from_feedback_under_autocast(by):
    network = torch.nn.Linear(4, 2)

    def velocity(x_t, t, feedback):
        return network(torch.cat([x_t, 0 * x_t if feedback.gradient is None else feedback.gradient], 1)).float()

    x_1 = torch.randn(8, 2, generator=torch.manual_seed(0))
    draw = draw_for(x_1, Path(), torch.Generator())
    with torch.autocast("cpu", torch.bfloat16):
        loss = FeedbackObjective(FeedbackKind(by))(velocity, SquaredError(torch.sin, x_1), Path(), draw)
    loss.total.backward()
    assert network.weight.grad.all()


def test_an_operator_that_asks_for_float32_has_it_backwards_too():
    matrix, x_1 = torch.randn(2, 40, 40, generator=torch.manual_seed(0))

    def operator(x):
        with torch.autocast("cpu", enabled=False):
            return Mismatch((x @ matrix).square().sum(1))

    operator.differentiable = True
    expected = signal_of(operator, FeedbackKind(), Path().batch, x_1).slope
    with torch.autocast("cpu", torch.bfloat16):
        assert torch.equal(signal_of(operator, FeedbackKind(), Path().batch, x_1).slope, expected)


@pytest.mark.parametrize("mode", ["feedback-clean", "feedback-x_t"])
def test_the_feedback_columns_train_in_bfloat16(tiny_set, conformance, tmp_path, monkeypatch, mode):
    monkeypatch.setattr(settings, "has_bfloat16", lambda device: True)
    weights = load_file(train(tiny_set, conformance, tmp_path, mode) / "adapter.safetensors")
    assert weights["input_layer.weight"][:, 64:].all()
    assert all(weight.any() for weight in weights.values())


def test_a_tensor_without_a_gradient_stops_the_run(tiny_set, conformance, tmp_path, monkeypatch):
    start = Adapter.__init__

    def with_a_stray_tensor(task, *arguments):
        start(task, *arguments)
        task.network.stray = torch.nn.Parameter(torch.ones(1))

    monkeypatch.setattr(Adapter, "__init__", with_a_stray_tensor)
    with pytest.raises(texbender.InputError, match=r"1 of \d+ trainable tensors got no gradient, such as stray"):
        train(tiny_set, conformance, tmp_path, "standard")
    assert not (tmp_path / "export").exists()
