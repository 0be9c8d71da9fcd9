"""The sparse diffusion transformer. Attribute names are the checkpoint's, and so is its time: 1 is noise."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import torch
import torch.nn.functional as F
from pydantic import BaseModel, PositiveFloat, PositiveInt
from torch import Tensor, nn

from texbender.models import cpu, speedups
from texbender.models.attention import attention
from texbender.models.layers import BLOCK_EPS, FINAL_EPS, LayerNorm, Linear, fuses_norm, normalised, recomputed, widened
from texbender.voxels.sparse import Voxels

# The checkpoint's own constants.
_TIME_FREQUENCIES = 128
_TIME_SCALE = 1000
_LONGEST_PERIOD = 10000  # of the waves that encode times and positions
_MODULATIONS = 6  # a shift, a scale and a gate, for attention and for the MLP

ImageKeys = dict[nn.Module, tuple[Tensor, Tensor]]
"""Each block's keys and values of one picture, which are the same at every step."""


class DiTConfig(BaseModel):
    """Keys that do not affect results are ignored; those that would need other layers are refused."""

    in_channels: PositiveInt
    out_channels: PositiveInt
    model_channels: PositiveInt
    cond_channels: PositiveInt
    num_blocks: PositiveInt
    num_heads: PositiveInt
    mlp_ratio: PositiveFloat
    pe_mode: Literal["rope"] = "rope"
    share_mod: Literal[True] = True
    qk_rms_norm: Literal[True] = True
    qk_rms_norm_cross: Literal[True] = True


@dataclass(frozen=True)
class _Context:
    sizes: tuple[int, ...]
    owner: Tensor  # [N, B]: 1 for each token's item
    rotation: Tensor  # [N, 1, D / 2, 2]: cosine and sine
    image: Tensor  # [B, M, C]
    keys: ImageKeys | None


class HeadNorm(nn.Module):
    """The RMS norm of each head's queries or keys."""

    def __init__(self, heads: int, size: int) -> None:
        super().__init__()
        self.gamma = nn.Parameter(torch.ones(heads, size))

    def forward(self, x: Tensor, rotation: Tensor | None = None) -> Tensor:
        """`x` [N, heads, D] at unit size in each head, then turned by any `rotation`."""
        if fuses_norm(x, self.gamma):
            return speedups.kernels().normed_heads(x, self.gamma, rotation)
        if cpu.applies_to(x):
            return cpu.normed_heads(x, self.gamma, rotation)
        normed = F.normalize(widened(x), dim=-1) * x.shape[-1] ** 0.5 * self.gamma
        return (normed if rotation is None else _rotated(normed, rotation)).to(x.dtype)


class _Attention(nn.Module):
    def __init__(self, config: DiTConfig) -> None:
        super().__init__()
        self.heads = config.num_heads, config.model_channels // config.num_heads
        self.q_rms_norm = HeadNorm(*self.heads)
        self.k_rms_norm = HeadNorm(*self.heads)
        self.to_out = Linear(config.model_channels, config.model_channels)


class SelfAttention(_Attention):
    """Attention among an item's tokens."""

    def __init__(self, config: DiTConfig) -> None:
        super().__init__(config)
        self.to_qkv = Linear(config.model_channels, 3 * config.model_channels)

    def forward(self, h: Tensor, context: _Context) -> Tensor:
        """Return [N, C], from the tokens' `h` [N, C] and their positions in `context`."""
        q, k, v = self.to_qkv(h).unflatten(1, (3, *self.heads)).unbind(1)
        q = self.q_rms_norm(q, context.rotation)
        k = self.k_rms_norm(k, context.rotation)
        return self.to_out(attention(q, k, v, context.sizes, context.sizes).flatten(1))


class CrossAttention(_Attention):
    """Attention from an item's tokens to its picture's."""

    def __init__(self, config: DiTConfig) -> None:
        super().__init__(config)
        self.to_q = Linear(config.model_channels, config.model_channels)
        self.to_kv = Linear(config.cond_channels, 2 * config.model_channels)

    def forward(self, h: Tensor, context: _Context) -> Tensor:
        """Return [N, C], from the tokens' `h` [N, C] and the picture in `context`."""
        keys = {} if context.keys is None else context.keys
        if self not in keys:
            k, v = self.to_kv(context.image.flatten(0, 1)).unflatten(1, (2, *self.heads)).unbind(1)
            keys[self] = self.k_rms_norm(k), v.contiguous()
        k, v = keys[self]
        q = self.q_rms_norm(self.to_q(h).unflatten(1, self.heads))
        return self.to_out(attention(q, k, v, context.sizes, (context.image.shape[1],) * len(context.sizes)).flatten(1))


class Gelu(nn.Module):
    """The GELU activation, in its tanh form."""

    def forward(self, x: Tensor) -> Tensor:
        """Return the GELU of `x`."""
        return cpu.gelu(x) if cpu.applies_to(x) else F.gelu(x, approximate="tanh")


class Perceptron(nn.Module):
    """Two linear layers, with an activation between."""

    def __init__(self, inputs: int, hidden: int, outputs: int, activation: nn.Module) -> None:
        super().__init__()
        self.mlp = nn.Sequential(Linear(inputs, hidden), activation, Linear(hidden, outputs))

    def forward(self, x: Tensor) -> Tensor:
        """Return [N, outputs], from `x` [N, inputs]."""
        return self.mlp(x)


class Block(nn.Module):
    """Self-attention, cross-attention and an MLP. The time modulates the first and the last."""

    def __init__(self, config: DiTConfig) -> None:
        super().__init__()
        width = config.model_channels
        self.modulation = nn.Parameter(torch.randn(_MODULATIONS * width) / width**0.5)
        self.self_attn = SelfAttention(config)
        self.norm2 = LayerNorm(width)
        self.cross_attn = CrossAttention(config)
        self.mlp = Perceptron(width, int(width * config.mlp_ratio), width, Gelu())

    def forward(self, h: Tensor, timing: Tensor, context: _Context) -> Tensor:
        """Return the next `h` [N, C], given the embedded `timing` [B, 6C] and the pass's `context`."""
        modulation = (timing + self.modulation).to(h.dtype)
        if len(timing) > 1 and not h.is_cpu:
            # As a product, whose gradient is summed in float32; an index's would be in h's type.
            modulation = context.owner @ modulation
        shift_1, scale_1, gate_1, shift_2, scale_2, gate_2 = modulation.chunk(_MODULATIONS, 1)
        attended = self.self_attn(_modulated(h, scale_1, shift_1, context.sizes), context)
        h = _gated(h, attended, gate_1, context.sizes)
        h = h + self.cross_attn(self.norm2(h), context)
        mixed = self.mlp(_modulated(h, scale_2, shift_2, context.sizes))
        return _gated(h, mixed, gate_2, context.sizes)


class DiT(nn.Module):
    """The flow's network."""

    def __init__(self, config: DiTConfig) -> None:
        super().__init__()
        width = config.model_channels
        self.config = config
        self.compute_dtype: torch.dtype | None = None  # inside the blocks; None is the input's
        self.checkpointing = False  # recompute each block in the backward pass, to save memory
        self.t_embedder = Perceptron(2 * _TIME_FREQUENCIES, width, width, nn.SiLU())
        self.adaLN_modulation = nn.Sequential(nn.SiLU(), Linear(width, _MODULATIONS * width))
        self.input_layer = Linear(config.in_channels, width)
        self.out_layer = Linear(width, config.out_channels)
        self.blocks = nn.ModuleList(Block(config) for _ in range(config.num_blocks))

    def forward(self, x: Tensor, tokens: Voxels, t: Tensor, image: Tensor, keys: ImageKeys | None = None) -> Tensor:
        """Predict the velocity towards noise.

        Args:
            x: [N, in_channels]: the latent, with whatever else each token is told.
            tokens: Where those rows are.
            t: [B], from 1 for noise to 0.
            image: [B, M, C]: the pictures' tokens.
            keys: A cache of the pictures' keys and values, for frozen weights. It is filled on first use.

        Returns:
            [N, out_channels].
        """
        phase = _TIME_SCALE * t[:, None] * _frequencies(_TIME_FREQUENCIES, t.device)
        timing = self.adaLN_modulation(self.t_embedder(torch.cat([phase.cos(), phase.sin()], 1)))
        h = self.input_layer(x).to(self.compute_dtype or x.dtype)
        head_size = self.config.model_channels // self.config.num_heads
        rotation = _rotation(tokens.coords[:, 1:], head_size)
        owner = (tokens.coords[:, :1] == torch.arange(len(t), device=t.device)).to(h.dtype)
        context = _Context(tokens.sizes, owner, rotation, image.to(h.dtype), keys)
        for block in self.blocks:
            if self.checkpointing:
                h = recomputed(block, h, timing, context, has_dropout=self.training)
            else:
                h = block(h, timing, context)
        return self.out_layer(normalised(widened(h), FINAL_EPS))


def _gated(h: Tensor, change: Tensor, gate: Tensor, sizes: tuple[int, ...]) -> Tensor:
    if cpu.applies_to(h):
        return cpu.gated_sum(h, change, gate, sizes)
    return _by_item(torch.addcmul, sizes, [h, change], [gate])


def _modulated(h: Tensor, scale: Tensor, shift: Tensor, sizes: tuple[int, ...]) -> Tensor:
    if cpu.applies_to(h):
        return cpu.scaled_norm(h, 1 + scale.float(), shift, sizes, BLOCK_EPS)
    return _by_item(_modulated_rows, sizes, [h], [scale, shift])


def _modulated_rows(h: Tensor, scale: Tensor, shift: Tensor) -> Tensor:
    if fuses_norm(h, h, scale, shift):  # this kernel has no gradient at all
        return speedups.kernels().modulated(h, scale, shift)
    return shift.addcmul(normalised(h), 1 + scale)


def _by_item(
    function: Callable[..., Tensor], sizes: tuple[int, ...], rows: list[Tensor], settings: list[Tensor]
) -> Tensor:
    """`function` of `rows` [N, C] and `settings`, which a CPU keeps at [B, C], since spreading them would cost more."""
    if len(sizes) == 1 or not rows[0].is_cpu:
        return function(*rows, *settings)
    items = zip(*(x.split(list(sizes)) for x in rows), *(x.split(1) for x in settings), strict=True)
    return torch.cat([function(*item) for item in items])


def _frequencies(count: int, device: torch.device) -> Tensor:
    return _LONGEST_PERIOD ** -(torch.arange(count, device=device) / count)


def _rotation(coords: Tensor, head_size: int) -> Tensor:
    per_axis = head_size // 2 // 3  # pairs of channels
    angle = (coords[:, :, None] * _frequencies(per_axis, coords.device)).flatten(1)
    angle = F.pad(angle, (0, head_size // 2 - 3 * per_axis))[:, None]
    return torch.stack([angle.cos(), angle.sin()], -1)


def _rotated(x: Tensor, rotation: Tensor) -> Tensor:
    """Adjacent channels of `x` [N, heads, D] are one complex number."""
    turned = torch.view_as_complex(x.unflatten(-1, (-1, 2))) * torch.view_as_complex(rotation)
    return torch.view_as_real(turned).flatten(-2)
