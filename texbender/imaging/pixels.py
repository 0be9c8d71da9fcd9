"""A small flow model in pixel space, which trains on a CPU."""

from collections.abc import Sequence
from typing import Literal

import torch
import torch.nn.functional as F
from pydantic import PositiveInt
from torch import Tensor, nn

from texbender.configs import Config
from texbender.flow.feedback import Feedback, FeedbackKind, Velocity

_PATCH = 4
_SPREAD, _DETAIL_SPREAD = 0.25, 0.08  # of a picture's values, and of what a degraded copy lacks


class PixelSettings(Config):
    kind: Literal["pixels"] = "pixels"
    width: PositiveInt = 64
    blocks: PositiveInt = 2

    def build(self, feedback: FeedbackKind | None, restores: bool, device: torch.device) -> "PixelFlow":
        return PixelFlow(self, feedback, restores).to(device)


class _Block(nn.Module):
    def __init__(self, width: int, timing_width: int) -> None:
        super().__init__()
        self.spatial, self.mix = nn.Conv2d(width, width, 3, padding=1), nn.Conv2d(width, width, 1)
        self.timing = nn.Linear(timing_width, 2 * width)

    def forward(self, h: Tensor, timing: Tensor) -> Tensor:
        scale, shift = self.timing(timing)[..., None, None].chunk(2, 1)
        return h + self.mix(F.silu(self.spatial(h) * (1 + scale) + shift))


class PixelFlow(nn.Module):
    """Where the condition is a degraded copy, the flow generates what that lacks."""

    tile, time_shift = 512, 1.0

    def __init__(self, settings: PixelSettings, feedback: FeedbackKind | None, restores: bool) -> None:
        super().__init__()
        width, values, self.restores = settings.width, 3 * _PATCH**2, restores
        self.timing = nn.Sequential(nn.Linear(16, width), nn.SiLU())
        given = [name for name in ("gradient", "residual") if feedback and getattr(feedback, name)]
        self.entry = nn.Conv2d(2 * values, width, 1)
        # Besides colours, it gives each pixel's gain on x_t and on each signal: too much to squeeze through `width`.
        self.exit = nn.Conv2d(width, values + _PATCH**2 * (1 + len(given)), 1)
        self.down, self.up = nn.Conv2d(4 * width, 2 * width, 1), nn.Conv2d(2 * width, 4 * width, 1)
        self.levels = nn.ModuleList(
            nn.ModuleList(_Block(size, width) for _ in range(count))
            for size, count in ((width, 1), (2 * width, settings.blocks), (width, settings.blocks))
        )
        self.feedback = nn.ModuleDict({name: nn.Conv2d(values, width, 1, bias=False) for name in given})
        for weight in (*self.exit.parameters(), *self.feedback.parameters()):
            nn.init.zeros_(weight)

    def encode(self, pictures: Tensor, y: Tensor) -> Tensor:
        return (pictures - y) / _DETAIL_SPREAD if self.restores else (pictures - 0.5) / _SPREAD

    def decode(self, x_1: Tensor, y: Tensor) -> Tensor:
        return y + _DETAIL_SPREAD * x_1 if self.restores else 0.5 + _SPREAD * x_1

    def latent_shape(self, height: int, width: int) -> tuple[int, int, int]:
        return 3, height, width

    def prepare(self, captions: Sequence[str], checkpointing: bool = False) -> None:
        """It reads no text, and is too small to gain from checkpointing."""

    def velocity(self, y: Tensor, captions: Sequence[str]) -> Velocity:
        def patches(x: Tensor) -> Tensor:
            return F.pixel_unshuffle(x, _PATCH).contiguous(memory_format=torch.channels_last)

        def through(level: int, h: Tensor, timing: Tensor) -> Tensor:
            for block in self.levels[level].children():
                h = block(h, timing)
            return h

        def towards_clean(x_t: Tensor, t: Tensor, feedback: Feedback) -> Tensor:
            phase = t[:, None] * 1.6 ** torch.arange(8, device=t.device)
            timing = self.timing(torch.cat([phase.sin(), phase.cos()], 1))
            h = self.entry(patches(torch.cat([x_t, (y - 0.5) / _SPREAD], 1)))
            signals = [_of_unit_power(getattr(feedback, name), x_t) for name in self.feedback]
            for layer, signal in zip(self.feedback.values(), signals, strict=True):
                h = h + layer(patches(signal))
            h = through(0, h, timing)
            h = h + F.pixel_shuffle(self.up(through(1, self.down(F.pixel_unshuffle(h, 2)), timing)), 2)
            linear = ((2 * t - 1) / (t**2 + (1 - t) ** 2)).view(-1, 1, 1, 1) * x_t  # exact for white Gaussian data
            colours, *gains = F.pixel_shuffle(self.exit(through(2, h, timing)), _PATCH).split(
                [3, 1, *[1] * len(signals)], 1
            )
            return linear + colours + sum(gain * x for gain, x in zip(gains, (x_t, *signals), strict=True))

        return towards_clean


def _of_unit_power(signal: Tensor | None, like: Tensor) -> Tensor:
    """The core scales a residual by its largest value, which would grow with the picture's size."""
    if signal is None:
        return torch.zeros_like(like)
    return signal / (signal.square().mean((1, 2, 3), keepdim=True).sqrt() + 1e-6)
