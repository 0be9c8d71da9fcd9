"""Each Triton kernel against its twin in plain torch: on a GPU, or else under Triton's interpreter."""

import importlib.util
import os
import subprocess
import sys

import pytest
import torch

from texbender.errors import InputError
from texbender.models import speedups
from texbender.models.autoencoder import AutoencoderConfig, Decoder
from texbender.models.dit import DiT, DiTConfig
from texbender.models.layers import SparseConv
from texbender.voxels.sparse import Voxels

DEVICE = torch.device(os.environ.get("TEXBENDER_TEST_DEVICE", "cpu"))
KERNELS_RUN = DEVICE.type == "cuda" or os.environ.get("TRITON_INTERPRET") == "1"
pytestmark = pytest.mark.skipif(not (importlib.util.find_spec("triton") or os.environ.get("CI")), reason="needs Triton")


@pytest.fixture
def both_ways(monkeypatch):
    """Runs some work with a speed-up and without, and checks that it really launched kernels."""
    assert speedups.triton_problem(DEVICE) is None
    launches = []
    launch = speedups.kernels().launch
    monkeypatch.setattr(speedups.kernels(), "launch", lambda *a, **k: launches.append(launch(*a, **k)))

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

    @pytest.mark.parametrize("items", [1, 2])
    @torch.no_grad()
    def test_the_fused_norms_equal_their_twins(self, both_ways, items):
        tokens = scattered(items, 3, 0.2)
        sizes = {"in_channels": 4, "out_channels": 4, "model_channels": 36, "cond_channels": 8, "mlp_ratio": 1}
        dit = DiT(DiTConfig(**sizes, num_blocks=1, num_heads=3))
        for weight in dit.parameters():
            weight += 0.3 * torch.randn_like(weight)
        x, t, image = (
            values.to(DEVICE) for values in (torch.randn(len(tokens), 4), torch.rand(items), torch.randn(items, 3, 8))
        )
        both_ways("norms", lambda: [dit.to(DEVICE)(x, tokens, t, image)])


@pytest.mark.skipif(KERNELS_RUN, reason="the twins are compared in this process")
def test_the_twins_agree_under_the_interpreter():
    """In a process of its own, since Triton chooses the interpreter when it is first imported."""
    command = [sys.executable, "-m", "pytest", "-q", f"{__file__}::TestTwins"]
    run = subprocess.run(command, env=os.environ | {"TRITON_INTERPRET": "1"}, capture_output=True, text=True)
    assert run.returncode == 0 and "5 passed" in run.stdout, run.stdout


@pytest.mark.skipif(KERNELS_RUN, reason="they are compiled or interpreted as they run")
def test_the_kernels_compile_for_a_gpu(tmp_path, monkeypatch):
    import triton
    from triton.backends.compiler import GPUTarget

    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path))
    pointers = {torch.float16: "*fp16", torch.bfloat16: "*bf16", torch.float32: "*fp32", torch.int32: "*i32"}
    compiled = []

    def build(kernel, programs, *arguments, **options):
        given = list(zip(kernel.params, arguments, strict=True))
        constants = {p.name: value for p, value in given if p.is_constexpr}
        types = {p.name: pointers.get(value.dtype, "*i64") if torch.is_tensor(value) else "i32" for p, value in given}
        source = triton.compiler.ASTSource(kernel, types | dict.fromkeys(constants, "constexpr"), constants)
        compiled.append(triton.compile(source, GPUTarget("cuda", 89, 32), options))

    kernels = speedups.kernels()
    monkeypatch.setattr(kernels, "launch", build)
    kernels.convolve(torch.zeros(1, 256).half(), torch.zeros(256, 27, 256).half(), Voxels(torch.zeros(1, 4).long()))
    x = torch.zeros(2, 1536).bfloat16()
    kernels.modulated(x, x, x)
    kernels.normed_heads(x.view(2, 12, 128), x[0], torch.zeros(2, 1, 64, 2))
    assert [len(kernel.asm["cubin"]) > 0 and kernel.metadata.shared < 99_000 for kernel in compiled] == [True] * 3


def test_an_unknown_speedup_is_refused(monkeypatch):
    monkeypatch.setenv(speedups.VARIABLE, "norms, grahp")
    with pytest.raises(InputError, match="not grahp"):
        speedups.wanted()
