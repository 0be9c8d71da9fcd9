"""The sparse encoders and the texture decoder. Attribute names are the checkpoint's."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

import torch
from pydantic import BaseModel, PositiveInt, model_validator
from torch import Tensor, nn

from texbender.flow.batch import scattered
from texbender.models.convolution import SparseConv, at_outputs
from texbender.models.layers import (
    FINAL_EPS,
    LayerNorm,
    Linear,
    Recomputing,
    normalised,
    recomputed,
    silu_of_normalised,
    widened,
    with_scaled_gradient,
)
from texbender.voxels.cone import Cone, PartialConv, PartialUpsampling
from texbender.voxels.sparse import CHILDREN, Packing, Voxels

# Hidden activations held at a time. A CPU wants them in its cache; a GPU wants few launches, within 1 GB.
_CPU_HIDDEN_VALUES = 1 << 21
_GPU_HIDDEN_VALUES = 1 << 29


class AutoencoderConfig(BaseModel):
    """Keys that do not affect results are ignored; those that would need other layers are refused."""

    model_channels: list[PositiveInt]
    num_blocks: list[int]
    latent_channels: PositiveInt
    in_channels: PositiveInt = 6
    out_channels: PositiveInt = 6
    kernel_size: Literal[1, 3] = 3  # TexBender's own key; with 1, each token stands alone, which is far cheaper
    block_type: list[Literal["SparseConvNeXtBlock3d"]] = []
    down_block_type: list[Literal["SparseResBlockS2C3d"]] = []
    up_block_type: list[Literal["SparseResBlockC2S3d"]] = []
    pred_subdiv: Literal[False] = False

    @model_validator(mode="after")
    def _one_count_a_stage(self) -> "AutoencoderConfig":
        if len(self.model_channels) != len(self.num_blocks):
            raise ValueError("model_channels and num_blocks differ in length")
        return self

    @property
    def halvings(self) -> int:
        """From the finest voxels to the tokens."""
        return len(self.model_channels) - 1


class PlainBlock(nn.Module):
    """A residual convolution and MLP, within one level."""

    def __init__(self, width: int, kernel: int) -> None:
        super().__init__()
        self.conv = SparseConv(width, width, kernel)
        self.norm = LayerNorm(width)
        self.mlp = nn.Sequential(Linear(width, 4 * width), nn.SiLU(), Linear(4 * width, width))
        self.recomputes_hidden = True

    def forward(self, x: Tensor, where: Voxels | PartialConv, dtype: torch.dtype) -> Tensor:
        """Return the features [N, C] at the outputs of `where`, from `x` [M, C]. The branch computes in `dtype`."""
        h = self.conv(x.to(dtype), where)
        if not (x.is_cpu or self.recomputes_hidden):
            return at_outputs(x, where) + self._mixed(h)
        rows = max((_CPU_HIDDEN_VALUES if x.is_cpu else _GPU_HIDDEN_VALUES) // (4 * x.shape[1]), 1)
        pieces = [recomputed(self._mixed, p) if self.recomputes_hidden else self._mixed(p) for p in h.split(rows)]
        return at_outputs(x, where) + (pieces[0] if len(pieces) == 1 else torch.cat(pieces))

    def _mixed(self, h: Tensor) -> Tensor:
        return self.mlp(self.norm(h))


class DownBlock(nn.Module):
    """From one level to the next coarser."""

    def __init__(self, width: int, next_width: int, kernel: int) -> None:
        super().__init__()
        self.norm1 = LayerNorm(width)
        self.conv1 = SparseConv(width, next_width // 8, kernel)
        self.conv2 = SparseConv(next_width, next_width, kernel)

    def forward(self, x: Tensor, voxels: Voxels, dtype: torch.dtype) -> Tensor:
        """Return the parents' features, from `x` [N, C] on `voxels`. The branch computes in `dtype`."""
        parents = voxels.packing.parents
        place = voxels.packing.place

        def packed(children: Tensor) -> Tensor:
            return scattered(children, place, CHILDREN * len(parents)).view(len(parents), -1)

        h = packed(self.conv1(self.norm1(x, silu=True).to(dtype), voxels))
        h = self.conv2(silu_of_normalised(h), parents)
        return h + packed(x).view(*h.shape, -1).mean(2)


class UpBlock(nn.Module):
    """From one level to the next finer."""

    def __init__(self, width: int, next_width: int, kernel: int) -> None:
        super().__init__()
        self.norm1 = LayerNorm(width)
        self.conv1 = SparseConv(width, 8 * next_width, kernel)
        self.conv2 = SparseConv(next_width, next_width, kernel)

    def forward(self, x: Tensor, where: Voxels | PartialUpsampling, dtype: torch.dtype) -> Tensor:
        """Return the features on the finer level `where`, from its parents' `x` [M, C]. The branch is in `dtype`."""
        step, children = _upsampling_of(where)

        def unpacked(values: Tensor) -> Tensor:
            return values.reshape(CHILDREN * len(values), -1).index_select(0, step.place)

        h = unpacked(self.conv1(self.norm1(x, silu=True).to(dtype), step.parents))
        h = self.conv2(silu_of_normalised(h), children)
        skip = at_outputs(unpacked(at_outputs(x, step.parents)), children)
        return (h.view(*skip.shape, -1) + skip[..., None]).view(h.shape)


def _upsampling_of(where: Voxels | PartialUpsampling) -> tuple[Packing | PartialUpsampling, Voxels | PartialConv]:
    return (where, where.children) if isinstance(where, PartialUpsampling) else (where.packing, where)


class _Stages(nn.Module):
    def __init__(self, config: AutoencoderConfig, resampling: Callable[[int, int, int], nn.Module]) -> None:
        super().__init__()
        self.config = config
        self.compute_dtype: torch.dtype | None = None  # inside the blocks; None is the input's
        self.checkpointing = False  # recompute each block in the backward pass, to save memory
        widths = config.model_channels
        stages: list[list[nn.Module]] = [
            [PlainBlock(w, config.kernel_size) for _ in range(n)]
            for w, n in zip(widths, config.num_blocks, strict=True)
        ]
        for stage, width, next_width in zip(stages, widths, widths[1:], strict=False):
            stage.append(resampling(width, next_width, config.kernel_size))
        self.blocks = nn.ModuleList(map(nn.ModuleList, stages))

    def recompute(self, what: Recomputing) -> None:
        """Choose what later backward passes make again, to save memory."""
        self.checkpointing = what >= Recomputing.BLOCKS
        for block in self.modules():
            if isinstance(block, PlainBlock):
                block.recomputes_hidden = what >= Recomputing.HIDDEN_LAYERS

    def _placed(self, levels: list[Voxels], cone: Cone | None) -> list[tuple[nn.Module, Any]]:
        """Each block, with the voxels that it works on."""
        blocks = [(number, block) for number, stage in enumerate(self.blocks) for block in stage.children()]
        places = cone.blocks if cone else [levels[number + isinstance(block, UpBlock)] for number, block in blocks]
        return [(block, where) for (_, block), where in zip(blocks, places, strict=True)]

    def _through(self, h: Tensor, levels: list[Voxels], cone: Cone | None = None) -> Tensor:
        dtype = self.compute_dtype or h.dtype
        if dtype != torch.bfloat16:  # its 8 bits would round the residual stream enough to turn the gradient
            h = h.to(dtype)
        for block, where in self._placed(levels, cone):
            h = recomputed(block, h, where, dtype) if self.checkpointing else block(h, where, dtype)
        return normalised(widened(h), FINAL_EPS)


@dataclass(frozen=True)
class Posterior:
    """What an encoder makes of some voxels."""

    voxels: Voxels
    mean: Tensor  # [tokens, C]: the latent, not normalised
    logvar: Tensor


class Encoder(_Stages):
    """A sparse encoder, of shapes or of textures."""

    def __init__(self, config: AutoencoderConfig) -> None:
        super().__init__(config, DownBlock)
        self.input_layer = Linear(config.in_channels, config.model_channels[0])
        self.to_latent = Linear(config.model_channels[-1], 2 * config.latent_channels)

    def forward(self, features: Tensor, voxels: Voxels) -> Posterior:
        """Return the latent of `features` [N, 6] on the finest `voxels`."""
        levels = voxels.pyramid(self.config.halvings)
        return Posterior(levels[-1], *self.to_latent(self._through(self.input_layer(features), levels)).chunk(2, 1))


class Decoder(_Stages):
    """The sparse texture decoder. It is told which voxels exist."""

    def __init__(self, config: AutoencoderConfig) -> None:
        super().__init__(config, UpBlock)
        self.from_latent = Linear(config.latent_channels, config.model_channels[0])
        self.output_layer = Linear(config.model_channels[-1], config.out_channels)

    def forward(self, latent: Tensor, voxels: Voxels, cone: Cone | None = None) -> Tensor:
        """Decode a raw latent.

        Args:
            latent: [tokens, C].
            voxels: The finest level.
            cone: If given, only its outputs are decoded, and the other voxels are 0.

        Returns:
            Attributes [N, 6], nominally from 0 to 1.
        """
        if self.compute_dtype == torch.float16 and not self.from_latent.weight.requires_grad:
            return with_scaled_gradient(lambda x: self._decoded(x, voxels, cone), latent)
        return self._decoded(latent, voxels, cone)

    def _decoded(self, latent: Tensor, voxels: Voxels, cone: Cone | None) -> Tensor:
        levels = voxels.pyramid(self.config.halvings)[::-1]
        h = self.from_latent(latent[cone.tokens] if cone else latent)
        values = 0.5 * self.output_layer(self._through(h, levels, cone)) + 0.5
        return scattered(values, cone.outputs, len(voxels)) if cone else values

    def prepare(self, voxels: Voxels, cone: Cone | None) -> None:
        """Make every table that decoding `voxels`, or just a `cone` of them, needs."""
        for block, where in self._placed(voxels.pyramid(self.config.halvings)[::-1], cone):
            if isinstance(block, PlainBlock):
                block.conv.prepare(where, self.compute_dtype)
            elif isinstance(block, UpBlock):
                step, children = _upsampling_of(where)
                block.conv1.prepare(step.parents, self.compute_dtype)
                block.conv2.prepare(children, self.compute_dtype)

    def cone_for(self, voxels: Voxels, wanted: Tensor) -> Cone | None:
        """For decoding just the voxels numbered `wanted`. None where that would not pay."""
        pays = self.config.kernel_size > 1 and wanted.numel()
        return Cone.of(voxels, wanted, self.config.num_blocks) if pays else None


def shape_features(offsets: Tensor, flags: Tensor) -> Tensor:
    """Return the shape encoder's input [N, 6], from a dual grid's `offsets` and `flags`."""
    return torch.cat([offsets, flags.to(offsets.dtype)], 1) - 0.5


def texture_features(attributes: Tensor) -> Tensor:
    """Return the texture encoder's input [N, 6], from `attributes` in bytes."""
    return 2 * attributes.float() / 255 - 1
