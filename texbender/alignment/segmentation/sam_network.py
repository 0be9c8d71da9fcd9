"""SAM 2.1's network for single pictures, as functions of its published weights.

transformers has it too, and a test compares the two. But importing that takes longer than cutting out a picture does.
Images are laid out [H, W, C], and the layers have the names that they have in the checkpoint.
"""

import math
from dataclasses import dataclass
from enum import IntEnum
from itertools import accumulate
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

_BACKBONE = "vision_encoder.backbone"
_TRANSFORMER = "mask_decoder.transformer"
_USED = ("vision_encoder.", "mask_decoder.", "prompt_encoder.", "no_memory_embedding")  # the rest is for video
_BACKBONE_EPSILON = 1e-6
_DECODER_EPSILON = 1e-5
_PATCH_STRIDE = 4  # pixels
_DECODER_HEADS = 8
_DECODER_LAYERS = 2
# The decoder's tokens are: whether there is an object, the masks' scores, one lone mask, and then these three.
_SCORE_TOKEN = 1
_FIRST_MASK_TOKEN = 2
_CANDIDATE_MASKS = (1, 2, 3)


class Role(IntEnum):
    """What a point of a prompt says. The numbers are rows of the checkpoint's table."""

    OUTSIDE = 0
    INSIDE = 1
    TOP_LEFT = 2
    BOTTOM_RIGHT = 3


@dataclass(frozen=True)
class Features:
    """One picture, encoded. It has n × n coarse cells, each of 2 × 2 medium ones, each of 2 × 2 fine ones."""

    coarse: Tensor  # [n², 256]
    position: Tensor  # [n², 256]
    medium: Tensor  # [n² · 4, 64], coarse cell by coarse cell
    fine: Tensor  # [n² · 16, 32], medium cell by medium cell


class SamNetwork:
    """Runs in the type and on the device that it is made with."""

    def __init__(
        self, config: dict[str, Any], weights: dict[str, Tensor], dtype: torch.dtype, device: torch.device
    ) -> None:
        """From the checkpoint's config.json and its tensors."""
        self.layout = config["vision_config"]["backbone_config"]
        self.dtype = dtype
        self.device = device
        self.weights = {name: value.to(device, dtype) for name, value in weights.items() if name.startswith(_USED)}
        self.frequencies = weights["shared_image_embedding.positional_embedding"].float().to(device)

    @torch.inference_mode()
    def encode(self, pixels: Tensor) -> Features:
        """Return the features of standardised `pixels` [S, S, 3], where S is a multiple of 32."""
        first, second, third, last = self._stages(pixels.to(self.device, self.dtype))
        deepest = self._linear("vision_encoder.neck.convs.0", last).repeat_interleave(2, 0).repeat_interleave(2, 1)
        coarse = self._linear("vision_encoder.neck.convs.1", third) + deepest
        coarse = coarse + self.weights["no_memory_embedding"] + self.weights["prompt_encoder.no_mask_embed.weight"]
        medium = self._linear("mask_decoder.conv_s1", self._linear("vision_encoder.neck.convs.2", second))
        fine = self._linear("mask_decoder.conv_s0", self._linear("vision_encoder.neck.convs.3", first))
        cells = len(coarse)
        middles = (torch.arange(cells, device=self.device) + 0.5) / cells
        position = self._position(torch.stack(torch.meshgrid(middles, middles, indexing="xy"), -1))
        medium = medium.view(cells, 2, cells, 2, -1).transpose(1, 2)
        fine = fine.view(cells, 2, 2, cells, 2, 2, -1).permute(0, 3, 1, 4, 2, 5, 6)
        return Features(*(image.flatten(0, -2) for image in (coarse, position, medium, fine)))

    @torch.inference_mode()
    def decode(self, features: Features, points: Tensor, roles: list[Role]) -> tuple[Tensor, Tensor]:
        """Answer one prompt.

        Args:
            features: The picture's.
            points: [P, 2]: column and row, from 0 to 1 across the picture.
            roles: What each point says.

        Returns:
            Three candidate masks: their logits [3, S / 4, S / 4], and the overlap [3] that each expects to have.
        """
        weights = self.weights
        marks = self._position(points.to(self.device)) + weights["prompt_encoder.point_embed.weight"][list(roles)]
        asked = [weights[f"mask_decoder.{name}.weight"] for name in ("obj_score_token", "iou_token", "mask_tokens")]
        prompt = torch.cat([*asked, marks, weights["prompt_encoder.not_a_point_embed.weight"]])
        tokens, image = self._mixed(prompt, features)
        medium = self._enlarged("mask_decoder.upscale_conv1", image) + features.medium
        medium = F.gelu(self._normed("mask_decoder.upscale_layer_norm", medium, _BACKBONE_EPSILON))
        fine = F.gelu(self._enlarged("mask_decoder.upscale_conv2", medium) + features.fine)
        filters = [
            self._head(f"mask_decoder.output_hypernetworks_mlps.{number}", tokens[_FIRST_MASK_TOKEN + number])
            for number in _CANDIDATE_MASKS
        ]
        cells = math.isqrt(len(image))
        logits = F.linear(fine, torch.stack(filters)).float().view(cells, cells, 2, 2, 2, 2, -1)
        scores = self._head("mask_decoder.iou_prediction_head", tokens[_SCORE_TOKEN]).float().sigmoid()
        return logits.permute(6, 0, 2, 4, 1, 3, 5).reshape(-1, 4 * cells, 4 * cells), scores[list(_CANDIDATE_MASKS)]

    def _stages(self, pixels: Tensor) -> list[Tensor]:
        """Hiera's four outputs, each half as wide as the one before."""
        kernel = self.weights[f"{_BACKBONE}.patch_embed.projection.weight"]
        bias = self.weights[f"{_BACKBONE}.patch_embed.projection.bias"]
        image = F.conv2d(pixels[None].permute(0, 3, 1, 2), kernel, bias, _PATCH_STRIDE, kernel.shape[-1] // 2)
        side = image.shape[-1]
        tile = self.weights[f"{_BACKBONE}.pos_embed_window"]
        position = F.interpolate(self.weights[f"{_BACKBONE}.pos_embed"].float(), (side, side), mode="bicubic")
        image = (image + position + tile.tile((side // tile.shape[-1],) * 2))[0].permute(1, 2, 0)
        image = image.to(self.dtype).contiguous()
        windows = self.layout["window_size_per_stage"]
        starts = [0, *accumulate(self.layout["blocks_per_stage"])]
        stages = []
        for stage, heads in enumerate(self.layout["num_attention_heads_per_stage"]):
            for number in range(starts[stage], starts[stage + 1]):
                halves = stage > 0 and number == starts[stage]
                window = len(image) if number in self.layout["global_attention_blocks"] else windows[stage - halves]
                image = self._block(f"{_BACKBONE}.blocks.{number}", image, heads, window, halves)
            stages.append(image)
        return stages

    def _block(self, name: str, image: Tensor, heads: int, window: int, halves: bool) -> Tensor:
        """Attention within square windows, and a hidden layer. One that `halves` the image pools its queries."""
        normed = self._normed(f"{name}.layer_norm1", image, _BACKBONE_EPSILON)
        if halves:
            image = _pooled(self._linear(f"{name}.proj", normed))
        across = math.ceil(len(normed) / window)
        missing = across * window - len(normed)
        padded = F.pad(normed, (0, 0, 0, missing, 0, missing)) if missing else normed
        tiles = padded.view(across, window, across, window, -1).transpose(1, 2).reshape(across**2, window, window, -1)
        query, key, value = self._linear(f"{name}.attn.qkv", tiles).chunk(3, -1)
        query = _pooled(query) if halves else query
        answer = _attention(query.flatten(1, 2), key.flatten(1, 2), value.flatten(1, 2), heads)
        window = query.shape[1]
        answer = answer.view(across, across, window, window, -1).transpose(1, 2).flatten(2, 3).flatten(0, 1)
        image = image + self._linear(f"{name}.attn.proj", answer[: len(image), : len(image)].contiguous())
        hidden = self._linear(f"{name}.mlp.proj_in", self._normed(f"{name}.layer_norm2", image, _BACKBONE_EPSILON))
        return image + self._linear(f"{name}.mlp.proj_out", F.gelu(hidden))

    def _mixed(self, prompt: Tensor, features: Features) -> tuple[Tensor, Tensor]:
        """The tokens and the coarse image, after each has attended to the other."""
        tokens = prompt
        image = features.coarse
        for number in range(_DECODER_LAYERS):
            name = f"{_TRANSFORMER}.layers.{number}"
            placed = image + features.position
            if number == 0:
                tokens = self._attended(f"{name}.self_attn", tokens, tokens, tokens)
            else:
                tokens = tokens + self._attended(f"{name}.self_attn", tokens + prompt, tokens + prompt, tokens)
            tokens = self._normed(f"{name}.layer_norm1", tokens)
            tokens = tokens + self._attended(f"{name}.cross_attn_token_to_image", tokens + prompt, placed, image)
            tokens = self._normed(f"{name}.layer_norm2", tokens)
            hidden = self._linear(f"{name}.mlp.proj_in", tokens).relu()
            tokens = self._normed(f"{name}.layer_norm3", tokens + self._linear(f"{name}.mlp.proj_out", hidden))
            image = image + self._attended(f"{name}.cross_attn_image_to_token", placed, tokens + prompt, tokens)
            image = self._normed(f"{name}.layer_norm4", image)
        placed = image + features.position
        tokens = tokens + self._attended(f"{_TRANSFORMER}.final_attn_token_to_image", tokens + prompt, placed, image)
        return self._normed(f"{_TRANSFORMER}.layer_norm_final_attn", tokens), image

    def _attended(self, name: str, queries: Tensor, keys: Tensor, values: Tensor) -> Tensor:
        inputs = {"q_proj": queries, "k_proj": keys, "v_proj": values}
        query, key, value = (self._linear(f"{name}.{layer}", rows)[None] for layer, rows in inputs.items())
        return self._linear(f"{name}.o_proj", _attention(query, key, value, _DECODER_HEADS)[0])

    def _head(self, name: str, token: Tensor) -> Tensor:
        hidden = self._linear(f"{name}.proj_in", token).relu()
        return self._linear(f"{name}.proj_out", self._linear(f"{name}.layers.0", hidden).relu())

    def _enlarged(self, name: str, cells: Tensor) -> Tensor:
        """A transposed 2 × 2 convolution of `cells` [N, C], as [4 N, C'] with each cell's quarters together."""
        kernel = self.weights[f"{name}.weight"]
        quarters = F.linear(cells, kernel.permute(2, 3, 1, 0).flatten(0, 2), self.weights[f"{name}.bias"].repeat(4))
        return quarters.view(-1, kernel.shape[1])

    def _position(self, points: Tensor) -> Tensor:
        """[..., 256]: Fourier features of `points` [..., 2], which run from 0 to 1."""
        phase = 2 * math.pi * (2 * points.float() - 1) @ self.frequencies
        return torch.cat([phase.sin(), phase.cos()], -1).to(self.dtype)

    def _linear(self, name: str, rows: Tensor) -> Tensor:
        return F.linear(rows, self.weights[f"{name}.weight"].flatten(1), self.weights[f"{name}.bias"])

    def _normed(self, name: str, rows: Tensor, epsilon: float = _DECODER_EPSILON) -> Tensor:
        gain = self.weights[f"{name}.weight"]
        return F.layer_norm(rows, gain.shape, gain, self.weights[f"{name}.bias"], epsilon)


def _attention(query: Tensor, key: Tensor, value: Tensor, heads: int) -> Tensor:
    """[B, Q, C], from `query` [B, Q, C], and `key` and `value` [B, K, C]."""
    query, key, value = (part.unflatten(-1, (heads, -1)).transpose(1, 2) for part in (query, key, value))
    return F.scaled_dot_product_attention(query, key, value).transpose(1, 2).flatten(2)


def _pooled(image: Tensor) -> Tensor:
    """The largest of each 2 × 2 cells of `image` [..., H, W, C]."""
    rows = torch.maximum(image[..., 0::2, :, :], image[..., 1::2, :, :])
    return torch.maximum(rows[..., 0::2, :], rows[..., 1::2, :])
