"""What changes below compute capability 8.0, and with an nvdiffrast that does not load."""

import numpy as np
import pytest
import torch

from texbender.models import budget, speedups
from texbender.models.layers import Recomputing
from texbender.renderers import visibility

GPU = torch.device("cuda", 7)  # which no other test has a cached answer for


@pytest.mark.parametrize(
    ("capability", "named", "is_used"), [((7, 5), None, False), ((7, 5), "convolution", True), ((8, 0), None, True)]
)
def test_the_triton_convolution_is_the_default_only_with_tensor_cores(monkeypatch, capability, named, is_used):
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda _: capability)
    monkeypatch.setattr(speedups, "kernels", lambda: type("Kernels", (), {"trial_error": lambda device: 0.0}))
    monkeypatch.setattr(speedups, "triton_problem", speedups.triton_problem.__wrapped__)
    monkeypatch.delenv(speedups.VARIABLE, raising=False)
    if named:
        monkeypatch.setenv(speedups.VARIABLE, named)
    assert speedups.in_use("convolution", GPU) == is_used


def test_the_forecast_counts_a_transformer_in_float32(tiny, monkeypatch):
    model = tiny()
    model.device = GPU

    def for_the_transformer(capability):
        monkeypatch.setattr(torch.cuda, "get_device_capability", lambda _: capability)
        by_x_t, by_clean = (
            budget.Workload(model, [4**n * 2900 for n in range(4, -1, -1)], by) for by in ("x_t", "clean")
        )
        return by_x_t.bytes_needed(Recomputing.NOTHING) - by_clean.bytes_needed(Recomputing.NOTHING)

    assert for_the_transformer((7, 5)) == pytest.approx(2 * for_the_transformer((8, 0)))


def test_an_nvdiffrast_that_does_not_load_is_reported_once_and_embree_is_used(tmp_path, monkeypatch, caplog):
    (tmp_path / "nvdiffrast.py").write_text("raise ImportError('undefined symbol')")
    monkeypatch.syspath_prepend(tmp_path)
    names = {visibility.visibility_for(np.eye(3), np.array([[0, 1, 2]]), GPU).name for _ in range(2)}
    assert names == {"embree"} and caplog.text.count("undefined symbol") == 1
