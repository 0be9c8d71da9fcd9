"""Each Triton kernel against its twin in plain torch: on a GPU, or else under Triton's interpreter."""

import importlib.util
import os
import subprocess
import sys

import pytest
import torch

from texbender.errors import InputError
from texbender.models import attention, speedups
from texbender.models.autoencoder import AutoencoderConfig, Decoder
from texbender.models.convolution import SparseConv
from texbender.models.dit import DiT, DiTConfig
from texbender.models.layers import LayerNorm, silu_of_normalised
from texbender.voxels.sparse import Voxels

DEVICE = torch.device(os.environ.get("TEXBENDER_TEST_DEVICE", "cpu"))
KERNELS_RUN = DEVICE.type == "cuda" or os.environ.get("TRITON_INTERPRET") == "1"
pytestmark = pytest.mark.skipif(not (importlib.util.find_spec("triton") or os.environ.get("CI")), reason="needs Triton")


@pytest.fixture
def both_ways(monkeypatch):
    """Runs some work with a speed-up and without, and checks that it really launched kernels."""
    assert speedups.triton_problem(DEVICE) is None
    launches = []
    launch = speedups.kernels().launching.launch
    monkeypatch.setattr(speedups.kernels().launching, "launch", lambda *a, **k: launches.append(launch(*a, **k)))

    def run(speedup, work):
        monkeypatch.setenv(speedups.VARIABLE, "none")
        plain = work()
        assert not launches
        monkeypatch.setenv(speedups.VARIABLE, speedup)
        fast = work()
        assert launches
        for found, expected in zip(fast, plain, strict=True):
            assert (found - expected).float().norm() < 5e-3 * expected.float().norm()

    return run


def scattered(items, side, share):
    torch.manual_seed(0)
    return Voxels((torch.rand(items, side, side, side) < share).nonzero().to(DEVICE))


class TestTwins:
    __test__ = KERNELS_RUN

    @pytest.mark.parametrize("spoiled", [0.8, torch.nan])
    def test_a_convolution_that_gives_wrong_numbers_is_not_used(self, monkeypatch, spoiled):
        launch = speedups.kernels().launching.launch

        def faulty(kernel, programs, *arguments, **options):
            launch(kernel, programs, *arguments, **options)
            arguments[kernel.arg_names.index("Y")].mul_(spoiled)

        monkeypatch.setattr(speedups.kernels().launching, "launch", faulty)
        assert "is off by" in speedups.triton_problem.__wrapped__(DEVICE)

    @pytest.mark.parametrize(("inputs", "outputs", "share"), [(16, 32, 0.4), (128, 256, 0.02)])
    def test_the_convolution_equals_its_twin_in_value_and_gradient(self, both_ways, inputs, outputs, share):
        voxels = scattered(2, 6, share)
        layer = SparseConv(inputs, outputs).to(DEVICE, torch.float16).requires_grad_(False)
        layer.bias.normal_()
        x = torch.randn(len(voxels), inputs).to(layer.weight).requires_grad_()

        def work():
            y = layer(x, voxels)
            return y, *torch.autograd.grad(y.float().sin().sum(), x)

        both_ways("convolution", work)

    def test_a_cone_decodes_the_same_through_the_kernel(self, both_ways):
        voxels = scattered(1, 12, 0.05)
        decoder = Decoder(AutoencoderConfig(model_channels=[16, 16], num_blocks=[1, 0], latent_channels=4))
        decoder.to(DEVICE).requires_grad_(False).compute_dtype = torch.float16
        cone = decoder.cone_for(voxels, torch.arange(5, device=DEVICE))
        latent = torch.randn(len(voxels.packing.parents), 4).to(DEVICE).requires_grad_()

        def work():
            values = decoder(latent, voxels, cone)
            return values, *torch.autograd.grad(values.square().sum(), latent)

        both_ways("convolution", work)

    @pytest.mark.parametrize(("width", "silu"), [(24, True), (256, False)])
    def test_the_layer_norm_equals_its_twin_in_value_and_gradient(self, both_ways, width, silu):
        torch.manual_seed(0)
        layer = LayerNorm(width).to(DEVICE).requires_grad_(False)
        layer.weight.normal_()
        layer.bias.normal_()
        x = (1 + torch.randn(11, width)).to(DEVICE, torch.float16).requires_grad_()

        def work():
            y = layer(x, silu) + silu_of_normalised(x)
            return y, *torch.autograd.grad(y.float().sin().sum(), x)

        both_ways("norms", work)

    @pytest.mark.parametrize("items", [1, 2])
    def test_the_transformers_norms_equal_their_twins_in_value_and_gradient(self, both_ways, items):
        tokens = scattered(items, 3, 0.2)
        sizes = {"in_channels": 4, "out_channels": 4, "model_channels": 36, "cond_channels": 8, "mlp_ratio": 1}
        dit = DiT(DiTConfig(**sizes, num_blocks=1, num_heads=3)).requires_grad_(False)
        for weight in dit.parameters():
            weight += 0.1 * torch.randn_like(weight)
        dit.to(DEVICE).compute_dtype = torch.float16
        x = torch.randn(len(tokens), 4).to(DEVICE).requires_grad_()
        t = torch.rand(items).to(DEVICE)
        image = torch.randn(items, 3, 8).to(DEVICE)

        def work():
            with torch.no_grad():  # which lets more of them fuse
                alone = dit(x, tokens, t, image)
            velocity = dit(x, tokens, t, image)
            return alone, velocity, *torch.autograd.grad(velocity.sin().sum(), x)

        both_ways("norms", work)


@pytest.mark.skipif(DEVICE.type != "cuda", reason="FlashAttention needs a GPU")
def test_flash_attention_equals_padded_attention_in_value_and_gradient():
    torch.manual_seed(0)
    queries = (300, 1, 77)
    keys = (65, 9, 200)
    rows = [
        torch.randn(sum(sizes), 4, 64).to(DEVICE, torch.float16).requires_grad_() for sizes in (queries, keys, keys)
    ]
    results = []
    for way in (attention.by_flash, attention.by_padding):
        attended = way(*rows, queries, keys)
        results.append([attended, *torch.autograd.grad(attended.float().sin().sum(), rows)])
    for found, expected in zip(*results, strict=True):
        assert (found - expected).float().norm() < 5e-3 * expected.float().norm()


@pytest.mark.skipif(KERNELS_RUN, reason="the twins are compared in this process")
def test_the_twins_agree_under_the_interpreter():
    """In a process of its own, since Triton chooses the interpreter when it is first imported."""
    command = [sys.executable, "-m", "pytest", "-q", f"{__file__}::TestTwins"]
    run = subprocess.run(command, env=os.environ | {"TRITON_INTERPRET": "1"}, capture_output=True, text=True)
    assert run.returncode == 0 and "9 passed" in run.stdout, run.stdout


@pytest.mark.skipif(KERNELS_RUN, reason="they are compiled or interpreted as they run")
def test_the_kernels_compile_for_a_gpu(tmp_path, monkeypatch):
    import triton
    from triton.backends.compiler import GPUTarget

    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path))
    pointers = {torch.float16: "*fp16", torch.bfloat16: "*bf16", torch.float32: "*fp32", torch.int32: "*i32"}
    compiled = []

    def build(kernel, programs, *arguments, **options):
        given = list(zip(kernel.params, arguments, strict=True))
        constants = {p.name: value for p, value in given if p.is_constexpr or value is None}
        types = {p.name: pointers.get(value.dtype, "*i64") if torch.is_tensor(value) else "i32" for p, value in given}
        source = triton.compiler.ASTSource(kernel, types | dict.fromkeys(constants, "constexpr"), constants)
        compiled.append(triton.compile(source, GPUTarget("cuda", 89, 32), options))

    kernels = speedups.kernels()
    monkeypatch.setattr(kernels.launching, "launch", build)
    x = torch.zeros(1, 256).half().requires_grad_()
    y = kernels.convolve(x, torch.zeros(256, 27, 256).half(), x.detach()[0], Voxels(torch.zeros(1, 4).long()))
    y = kernels.layer_norm(y, x.detach()[0], x.detach()[0], silu=True)
    kernels.normed_heads(y.view(1, 2, 128), x.detach()[0], torch.zeros(1, 1, 64, 2)).sum().backward()
    assert [len(kernel.asm["cubin"]) > 0 and kernel.metadata.shared < 99_000 for kernel in compiled] == [True] * 6


def test_an_unknown_speedup_is_refused(monkeypatch):
    monkeypatch.setenv(speedups.VARIABLE, "norms, grahp")
    with pytest.raises(InputError, match="not grahp"):
        speedups.wanted()


def test_an_attention_that_mixes_the_items_is_not_used():
    def mixing(q, k, v, query_sizes, key_sizes):
        return attention.attention(q, k, v, (len(q),), (len(k),))

    assert "is off by" in attention._problem_of(mixing, DEVICE, torch.bfloat16, 64)
    assert attention._problem_of(attention.attention, DEVICE, torch.bfloat16, 64) is None
