"""Check a device: small networks of TRELLIS.2's classes must give there what they give on the CPU in float32.

The tests tie that reference to upstream's own outputs.
"""

from collections.abc import Callable, Iterator
from copy import deepcopy
from dataclasses import dataclass

import torch
from torch import Tensor

from texbender.models import checkpoints, speedups
from texbender.models.autoencoder import AutoencoderConfig, Decoder, Encoder
from texbender.models.dit import DiT, DiTConfig
from texbender.voxels.sparse import Voxels

# Wide enough for the Triton kernels, and with TRELLIS.2's own size of head.
_ENCODER = AutoencoderConfig(model_channels=[32, 128], num_blocks=[1, 1], latent_channels=32)
_DECODER = AutoencoderConfig(model_channels=[128, 32], num_blocks=[1, 1], latent_channels=32)
_DIT = DiTConfig(
    in_channels=32, out_channels=32, model_channels=256, cond_channels=32, num_blocks=2, num_heads=2, mlp_ratio=2
)
_SIDE = 8  # voxels; about half of this cube is filled, for each of two items
_IMAGE_TOKENS = 9


@dataclass(frozen=True)
class Check:
    """One line of a self-test."""

    topic: str
    passed: bool
    detail: str


def checked(topic: str, trial: Callable[[], tuple[bool, str]]) -> Check:
    """Return the check of a `topic`. Its `trial` says whether it passed and what it saw; an exception is a failure."""
    try:
        return Check(topic, *trial())
    except Exception as error:  # whatever a driver or a compiler raises is the finding
        return Check(topic, False, f"{type(error).__name__}: {' '.join(str(error).split())[:300]}")


def against_the_cpu(device: torch.device) -> Iterator[Check]:
    """Yield a check of each network's values and gradient on `device`, in the types and kernels that a job uses."""
    with torch.random.fork_rng([]):
        torch.default_generator.manual_seed(0)
        coords = (torch.rand(2, _SIDE, _SIDE, _SIDE) < 0.5).nonzero()
        features = torch.randn(len(coords), _ENCODER.in_channels)
        latent = torch.randn(len(Voxels(coords).pyramid(1)[-1]), _DECODER.latent_channels)
        image = torch.randn(2, _IMAGE_TOKENS, _DIT.cond_channels)
        encoder = Encoder(_ENCODER)
        decoder = Decoder(_DECODER)
        dit = DiT(_DIT)

    def flow(network: DiT, x: Tensor, voxels: Voxels) -> Tensor:
        return network(x, voxels.pyramid(1)[-1], x.new_tensor([0.3, 0.8]), image.to(x.device))

    def encode(network: Encoder, x: Tensor, voxels: Voxels) -> Tensor:
        return network(x, voxels).mean

    yield checked("Encoder", _Trial(encoder, torch.float16, encode, features, coords, device))
    yield checked("Decoder", _Trial(decoder, torch.float16, Decoder.__call__, latent, coords, device))
    yield checked("Transformer", _Trial(dit, torch.bfloat16, flow, latent, coords, device))
    if device.type == "cuda":  # a kernel that fails its own trial is not used, so it fails no job
        problem = speedups.triton_problem(device) if "convolution" in speedups.wanted() else "it is turned off"
        yield Check(
            "Triton", True, f"Plain torch is used: {problem}" if problem else "Its convolution passed, and is used."
        )


@dataclass(frozen=True)
class _Trial:
    network: Encoder | Decoder | DiT
    stored: torch.dtype  # as TRELLIS.2 has this network's blocks
    call: Callable[..., Tensor]
    x: Tensor
    coords: Tensor
    device: torch.device

    def __call__(self) -> tuple[bool, str]:
        self.network.blocks.to(self.stored)
        dtype = checkpoints.compute_dtype(self.stored, self.device)
        if speedups.in_use("bfloat16", self.device) and not isinstance(self.network, Encoder):
            dtype = torch.bfloat16
        pairs = zip(self._outputs(self.device, dtype), self._outputs(torch.device("cpu"), None), strict=True)
        values, gradient = (float((found - expected).norm() / expected.norm()) for found, expected in pairs)
        name = str(dtype or torch.float32).removeprefix("torch.")
        passed = values < speedups.TRIAL_TOLERANCE and gradient < speedups.TRIAL_TOLERANCE
        return passed, f"In {name}, values are {values:.2%} from the reference, and gradients {gradient:.2%}."

    @torch.enable_grad()
    def _outputs(self, device: torch.device, dtype: torch.dtype | None) -> tuple[Tensor, Tensor]:
        network = deepcopy(self.network).to(device).eval().requires_grad_(False)
        network.compute_dtype = dtype
        x = self.x.to(device).detach().requires_grad_()
        y = self.call(network, x, Voxels(self.coords.to(device))).float()
        (gradient,) = torch.autograd.grad(y.sin().sum(), x)
        return y.detach().cpu(), gradient.cpu()
