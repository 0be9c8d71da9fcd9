"""From stored colour to linear light, and from linear light to the picture."""

import torch
from torch import Tensor

from texbender.arrays import LINEAR_KNEE, SRGB_GAIN, SRGB_KNEE, SRGB_OFFSET, SRGB_POWER, SRGB_SLOPE
from texbender.renderers.rig import Tone

_POWER = 2.2  # the paper's renderer treats sRGB as this pure power
_ACES = (2.51, 0.03, 2.43, 0.59, 0.14)  # the coefficients of the usual rational fit to that curve
# The constants of Khronos PBR Neutral.
_REFLECTION = 0.04  # is taken off every colour, since non-metals add it
_TOE_END = 0.08  # darker colours lose less, along a parabola
_TOE_BEND = 6.25
_COMPRESSION_START = 0.76
_HEADROOM = 0.24  # from there to white
_DESATURATION = 0.15


def decode(colour: Tensor, tone: Tone) -> Tensor:
    """The linear values of a stored base `colour`, as the renderer with that `tone` reads them."""
    if tone == "aces":
        return colour**_POWER
    curved = ((colour + SRGB_OFFSET) / SRGB_GAIN) ** SRGB_POWER
    return torch.where(colour <= SRGB_KNEE, colour / SRGB_SLOPE, curved)


def encode(light: Tensor, tone: Tone) -> Tensor:
    """The display values, from 0 to 1, of linear `light` [..., 3] under that `tone` curve."""
    if tone == "aces":
        a, b, c, d, e = _ACES
        mapped = light * (a * light + b) / (light * (c * light + d) + e)
        return ((mapped.clamp(0, 1) + 1e-6) ** (1 / _POWER)).clamp(0, 1)
    light = (_neutral(light) if tone == "neutral" else light).clamp(0, 1)
    curved = SRGB_GAIN * light.clamp_min(LINEAR_KNEE) ** (1 / SRGB_POWER) - SRGB_OFFSET
    return torch.where(light <= LINEAR_KNEE, light * SRGB_SLOPE, curved)


def _neutral(light: Tensor) -> Tensor:
    """Khronos PBR Neutral: base colours come through unchanged, and only highlights are compressed."""
    darkest = light.amin(-1, keepdim=True)
    light = light - torch.where(darkest < _TOE_END, darkest - _TOE_BEND * darkest**2, _REFLECTION)
    peak = light.amax(-1, keepdim=True).clamp_min(_COMPRESSION_START)
    compressed = 1 - _HEADROOM**2 / (peak - (_COMPRESSION_START - _HEADROOM))
    whiteness = 1 - 1 / (_DESATURATION * (peak - compressed) + 1)
    return light * compressed / peak * (1 - whiteness) + compressed * whiteness
