"""The compiled bfloat16 loops, against their twins in float32."""

from unittest import mock

import pytest
import torch
import torch.nn.functional as F
from hypothesis import given, settings
from hypothesis import strategies as st

from texbender.models import cpu
from texbender.models.attention import attention
from texbender.models.dit import DiT, DiTConfig, HeadNorm
from texbender.voxels.sparse import Voxels

BFLOAT16_STEP = 2**-8


def value_and_gradients(function, *inputs):
    y = function()
    slope = torch.randn(y.shape, generator=torch.manual_seed(1)).bfloat16().to(y.dtype)
    return [x.float() for x in (y, *torch.autograd.grad(y, inputs, slope))]


@settings(deadline=None)
@given(st.integers(1, 9), st.integers(1, 3), st.integers(2, 20), st.booleans(), st.floats(-8, 8))
def test_the_head_norm_equals_its_twin_in_value_and_gradients(rows, heads, pairs, turns, log_scale):
    torch.manual_seed(0)
    layer = HeadNorm(heads, 2 * pairs)
    layer.gamma.data.normal_()
    spaced_out = (10**log_scale * torch.randn(rows, 3, heads, 2 * pairs)).bfloat16()
    x = spaced_out[:, 1].requires_grad_()
    rotation = F.normalize(torch.randn(rows, 1, pairs, 2), dim=3) if turns else None
    found = value_and_gradients(lambda: cpu.normed_heads(x, layer.gamma, rotation), x, layer.gamma)
    expected = value_and_gradients(lambda: layer(x.float(), rotation), x, layer.gamma)
    for own, twins in zip(found, expected, strict=True):
        assert (own - twins).abs().max() <= 2 * BFLOAT16_STEP * twins.abs().max()


def test_gelu_equals_its_twin_in_value_and_gradient():
    x = torch.linspace(-12, 12, 4000).view(-1, 4).bfloat16().requires_grad_()
    found = value_and_gradients(lambda: cpu.gelu(x), x)
    expected = value_and_gradients(lambda: F.gelu(x.float(), approximate="tanh"), x)
    torch.testing.assert_close(found, expected, rtol=BFLOAT16_STEP, atol=1e-6)


def assert_about_equal(found, expected, steps):
    for own, twins in zip(found, expected, strict=True):
        assert (own - twins).abs().max() <= steps * BFLOAT16_STEP * twins.abs().max() + 1e-6


@settings(deadline=None)
@given(st.lists(st.integers(1, 9), min_size=1, max_size=4), st.integers(4, 70), st.floats(-2, 4))
def test_norms_and_gates_equal_their_twins_in_value_and_gradients(sizes, width, log_scale):
    torch.manual_seed(0)
    x, change = ((10**log_scale * torch.randn(sum(sizes), width)).bfloat16().requires_grad_() for _ in range(2))
    gain, shift = (torch.randn(len(sizes), 2, width).unbind(1)[0].requires_grad_() for _ in range(2))
    item = torch.arange(len(sizes)).repeat_interleave(torch.tensor(sizes))

    def plain_norm():
        return F.layer_norm(x.float(), [width], eps=1e-6) * gain[item] + shift[item]

    found = value_and_gradients(lambda: cpu.scaled_norm(x, gain, shift, sizes, 1e-6), x, gain, shift)
    assert_about_equal(found, value_and_gradients(plain_norm, x, gain, shift), 2)
    found = value_and_gradients(lambda: cpu.gated_sum(x, change, gain, sizes), x, change, gain)
    assert_about_equal(found, value_and_gradients(lambda: x + change * gain[item], x, change, gain), 2)


@settings(deadline=None)
@given(
    st.lists(st.tuples(st.integers(1, 70), st.integers(3, 70)), min_size=1, max_size=3), st.sampled_from([1, 1 << 20])
)
def test_attention_equals_its_twin_in_value_and_gradients(sizes, at_once):
    queries, keys = zip(*sizes, strict=True)
    torch.manual_seed(0)
    inputs = [torch.randn(sum(rows), 3, 16).bfloat16().requires_grad_() for rows in (queries, keys, keys)]
    with mock.patch.object(cpu.attention, "_CACHED_SCORES", at_once):
        found = value_and_gradients(lambda: cpu.attend(*inputs, queries, keys), *inputs)
    expected = value_and_gradients(lambda: attention(*(x.float() for x in inputs), queries, keys), *inputs)
    assert_about_equal(found, expected, 6)


@pytest.mark.parametrize("sign", [1, -1])
def test_attention_picks_the_best_key_however_large_the_scores(sign):
    keys = sign * torch.tensor([1000.0, 3000, 2000]).view(3, 1, 1).bfloat16()
    values = torch.tensor([1.0, 2, 3]).view(3, 1, 1).bfloat16()
    assert cpu.attend(torch.ones(1, 1, 1).bfloat16(), keys, values, (1,), (3,)).item() == (2 if sign > 0 else 1)


def test_what_is_not_finite_stays_so():
    x = torch.tensor([[[torch.nan, 1.0]], [[torch.inf, 1.0]]]).bfloat16()
    assert not cpu.normed_heads(x, torch.ones(1, 2), None).isfinite().all(2).any()
    assert not cpu.gelu(x)[..., 0].isfinite().any()
    assert not cpu.attend(x, x, x.new_ones(x.shape), (1, 1), (1, 1)).isfinite().any()
    assert not cpu.scaled_norm(x[:, 0], torch.ones(1, 2), torch.ones(1, 2), (2,), 1e-6).isfinite().any()


@pytest.mark.parametrize("threads", [0, 64])
def test_a_transformer_learns_the_same_with_them_or_without(monkeypatch, threads):
    monkeypatch.setattr(cpu, "_MOST_THREADS", threads)
    torch.manual_seed(0)
    sizes = {"in_channels": 4, "out_channels": 4, "model_channels": 24, "cond_channels": 8, "mlp_ratio": 2}
    dit = DiT(DiTConfig(**sizes, num_blocks=1, num_heads=2))
    tokens = Voxels((torch.rand(3, 4, 4, 4) < 0.3).nonzero())
    inputs = torch.randn(len(tokens), 4), tokens, torch.rand(3), torch.randn(3, 5, 8)
    expected = value_and_gradients(lambda: dit(*inputs), *dit.parameters())
    dit.compute_dtype = torch.bfloat16
    found = value_and_gradients(lambda: dit(*inputs), *dit.parameters())
    for own, exact in zip(found, expected, strict=True):
        assert (own - exact).norm() < 0.05 * exact.norm()
