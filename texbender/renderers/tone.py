"""From stored colour to linear light, and from linear light to the picture."""

import torch
from torch import Tensor

from texbender.renderers.rig import Tone


def decode(colour: Tensor, tone: Tone) -> Tensor:
    if tone == "aces":  # the paper's renderer treats sRGB as a pure power
        return colour**2.2
    return torch.where(colour <= 0.04045, colour / 12.92, ((colour + 0.055) / 1.055) ** 2.4)


def encode(light: Tensor, tone: Tone) -> Tensor:
    """Linear light [..., 3] to display values from 0 to 1."""
    if tone == "aces":
        mapped = light * (2.51 * light + 0.03) / (light * (2.43 * light + 0.59) + 0.14)
        return ((mapped.clamp(0, 1) + 1e-6) ** (1 / 2.2)).clamp(0, 1)
    light = (_neutral(light) if tone == "neutral" else light).clamp(0, 1)
    return torch.where(light <= 0.0031308, light * 12.92, 1.055 * light.clamp_min(0.0031308) ** (1 / 2.4) - 0.055)


def _neutral(light: Tensor) -> Tensor:
    """Khronos PBR Neutral: base colours come through unchanged, and only highlights are compressed."""
    darkest = light.amin(-1, keepdim=True)
    light = light - torch.where(darkest < 0.08, darkest - 6.25 * darkest**2, 0.04)
    peak = light.amax(-1, keepdim=True).clamp_min(0.76)
    compressed = 1 - 0.24**2 / (peak - 0.52)
    whiteness = 1 - 1 / (0.15 * (peak - compressed) + 1)
    return light * compressed / peak * (1 - whiteness) + compressed * whiteness
