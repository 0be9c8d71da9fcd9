"""Metrics that need a pretrained network. One whose weights are out of reach is never replaced by another."""

from collections.abc import Callable, Iterable
from functools import cache
from typing import Literal

import torch
import torch.nn.functional as F
from torch import Tensor

from texbender.evaluation import inception, lpips
from texbender.models.image_encoder import standardised

Learned = Literal["lpips", "clip", "fid", "dinov2"]
Embedder = Callable[[Tensor], Tensor]
"""From pictures [B, 3, H, W] between 0 and 1, to features [B, C]."""

CLIP = "openai/clip-vit-base-patch32"
DINOV2 = "facebook/dinov2-small"
_CLIP_MEAN = (0.48145466, 0.4578275, 0.40821073)
_CLIP_SPREAD = (0.26862954, 0.26130258, 0.27577711)
_DINOV2_PATCH = 14  # pixels
_DINOV2_MOST_PATCHES = 16  # along a side: 224 pixels, as in its own evaluations
_BATCH = 16  # pictures at once, which bounds memory
_LONGEST_CAUSE = 140  # characters of a library's own error that a report repeats


def _clip(device: torch.device) -> Embedder:
    from transformers import CLIPVisionModelWithProjection

    network = CLIPVisionModelWithProjection.from_pretrained(CLIP).to(device).eval()

    def embed(pictures: Tensor) -> Tensor:
        resized = F.interpolate(pictures, network.config.image_size, mode="bilinear")
        pixels = standardised(resized, (_CLIP_MEAN, _CLIP_SPREAD))
        return F.normalize(network(pixel_values=pixels).image_embeds)

    return embed


def _dinov2(device: torch.device) -> Embedder:
    from transformers import Dinov2Model

    network = Dinov2Model.from_pretrained(DINOV2).to(device).eval()

    def embed(pictures: Tensor) -> Tensor:
        patches = min(max(pictures.shape[-1] // _DINOV2_PATCH, 2), _DINOV2_MOST_PATCHES)
        pixels = standardised(F.interpolate(pictures, _DINOV2_PATCH * patches, mode="bilinear", antialias=True))
        return network(pixel_values=pixels).pooler_output

    return embed


def _fid(device: torch.device) -> Embedder:
    return inception.load_inception(device)


def resized_as_clean_fid(pictures: Tensor) -> Tensor:
    """`pictures` [B, 3, H, W] as clean-fid hands them to Inception: rounded to bytes, and resized as Pillow does.

    The network's own resizing does not smooth, so it aliases a large picture. It leaves one of this size alone.
    """
    rounded = (255 * pictures).round() / 255
    return F.interpolate(rounded, inception.SIDE, mode="bicubic", antialias=True).clamp(0, 1)


@cache
def embedder(name: Learned, device: torch.device) -> Embedder:
    """The network of any metric `name` but LPIPS, loaded once on `device`. It returns its features on the CPU."""
    from transformers.utils import logging

    logging.disable_progress_bar()
    logging.set_verbosity_error()
    embed = {"clip": _clip, "dinov2": _dinov2, "fid": _fid}[name](device)

    @torch.no_grad()
    def in_batches(pictures: Tensor) -> Tensor:
        return torch.cat([embed(part.to(device)).cpu() for part in pictures.split(_BATCH)])

    return in_batches


def unavailable(names: Iterable[Learned]) -> dict[Learned, str]:
    """The metrics among `names` that cannot be loaded here, each with the reason."""
    reasons = {}
    cpu = torch.device("cpu")
    for name in names:
        try:
            lpips.network(cpu) if name == "lpips" else embedder(name, cpu)
        except Exception as error:  # a missing package, or whatever the hub's HTTP library raises
            cause = " ".join(str(error).split())[:_LONGEST_CAUSE].rstrip(".")
            reasons[name] = f"{type(error).__name__}: {cause}."
    embedder.cache_clear()
    lpips.network.cache_clear()
    return reasons
