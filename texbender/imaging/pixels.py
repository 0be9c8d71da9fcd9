"""A small flow model in pixel space, which trains on a CPU."""

from collections.abc import Sequence
from typing import Literal

import torch
import torch.nn.functional as F
from pydantic import PositiveInt
from torch import Tensor, nn

from texbender.configs import Config
from texbender.flow.feedback import Feedback, FeedbackKind, Velocity
from texbender.imaging.operators import ImageOperator

_PATCH = 4  # pixels along a patch's side
_PICTURE_SPREAD = 0.25  # the standard deviation of a photograph's values, which run from 0 to 1
_DETAIL_SPREAD = 0.08  # and of what a degraded copy lacks
_DETAIL_REACH = 4  # pixels; a condition's fine detail is its difference from the mean this far around
_DETAIL_GAIN = 25.0  # which brings that to about unit spread
_COLOUR_GAIN = 0.5
_TIME_FREQUENCIES = 8  # sinusoids that encode the time; a few are enough for so small a network
_FREQUENCY_RATIO = 1.6  # from each to the next, so that the fastest turns about four times between noise and clean


class PixelSettings(Config):
    """The size of a `PixelFlow`: its channels at full resolution, and the blocks in each of its later levels."""

    kind: Literal["pixels"] = "pixels"
    width: PositiveInt = 64
    blocks: PositiveInt = 2
    from_first_guess: bool = False  # generate the residual of the operator's first guess, and read its fine detail

    def build(self, feedback: FeedbackKind | None, operator: ImageOperator, device: torch.device) -> "PixelFlow":
        """A new network on `device` that takes `feedback`, and inverts `operator`."""
        return PixelFlow(self, feedback, operator).to(device)


class _Block(nn.Module):
    def __init__(self, width: int, timing_width: int) -> None:
        super().__init__()
        self.spatial = nn.Conv2d(width, width, 3, padding=1)
        self.mix = nn.Conv2d(width, width, 1)
        self.timing = nn.Linear(timing_width, 2 * width)

    def forward(self, hidden: Tensor, timing: Tensor) -> Tensor:
        scale, shift = self.timing(timing)[..., None, None].chunk(2, 1)
        return hidden + self.mix(F.silu(self.spatial(hidden) * (1 + scale) + shift))


class PixelFlow(nn.Module):
    """A two-level U-Net on patches. Where the condition is a degraded copy, the flow generates what that lacks."""

    tile = 512  # pixels along the side of the largest piece that is sampled at once
    time_shift = 1.0
    unused: Sequence[nn.Module] = ()

    def __init__(self, settings: PixelSettings, feedback: FeedbackKind | None, operator: ImageOperator) -> None:
        super().__init__()
        self.operator = operator
        self.from_first_guess = settings.from_first_guess
        width = settings.width
        patch_values = 3 * _PATCH**2
        signals = [name for name in ("gradient", "residual") if feedback and getattr(feedback, name)]
        self.timing = nn.Sequential(nn.Linear(2 * _TIME_FREQUENCIES, width), nn.SiLU())
        self.entry = nn.Conv2d(2 * patch_values, width, 1)
        # Besides colours, it gives each pixel's gain on x_t and on each signal: too much to squeeze through `width`.
        self.exit = nn.Conv2d(width, patch_values + _PATCH**2 * (1 + len(signals)), 1)
        self.down = nn.Conv2d(4 * width, 2 * width, 1)
        self.up = nn.Conv2d(2 * width, 4 * width, 1)
        self.levels = nn.ModuleList(
            nn.ModuleList(_Block(channels, width) for _ in range(count))
            for channels, count in ((width, 1), (2 * width, settings.blocks), (width, settings.blocks))
        )
        self.feedback = nn.ModuleDict({name: nn.Conv2d(patch_values, width, 1, bias=False) for name in signals})
        for weight in (*self.exit.parameters(), *self.feedback.parameters()):
            nn.init.zeros_(weight)

    @property
    def core(self) -> nn.Module:
        """A layer that runs once in each call of the network."""
        return self.entry

    def encode(self, pictures: Tensor, y: Tensor) -> Tensor:
        """The flow's clean values, of about unit spread, for `pictures` whose condition is `y`."""
        return (
            (pictures - self._base(y)) / _DETAIL_SPREAD
            if self.operator.restores
            else (pictures - 0.5) / _PICTURE_SPREAD
        )

    def decode(self, x_1: Tensor, y: Tensor) -> Tensor:
        """The pictures that the clean values `x_1` stand for, under the condition `y`."""
        return self._base(y) + _DETAIL_SPREAD * x_1 if self.operator.restores else 0.5 + _PICTURE_SPREAD * x_1

    def _base(self, y: Tensor) -> Tensor:
        return self.operator.first_guess(y) if self.from_first_guess else y

    def _condition(self, y: Tensor) -> Tensor:
        """The residual follows from fine detail, which is so faint beside the colours that it would be learnt last."""
        base = self._base(y)
        colours = (base - 0.5) / _PICTURE_SPREAD
        if not self.from_first_guess:
            return colours
        side = 2 * _DETAIL_REACH + 1
        padded = F.pad(base, [_DETAIL_REACH] * 4, "replicate")
        blurred = padded.unfold(2, side, 1).mean(-1).unfold(3, side, 1).mean(-1)  # a box filter, one axis at a time
        return _COLOUR_GAIN * colours + _DETAIL_GAIN * (base - blurred)

    def latent_shape(self, height: int, width: int) -> tuple[int, int, int]:
        """The channels, rows and columns of the flow's values, for a picture of this `height` and `width`."""
        return 3, height, width

    def prepare(self, captions: Sequence[str], checkpointing: bool = False) -> None:
        """Do nothing: it reads no `captions`, and is too small to gain from `checkpointing`."""

    def velocity(self, y: Tensor, captions: Sequence[str], is_blind: Sequence[bool] = ()) -> Velocity:
        """The velocity under the condition `y` [B, 3, H, W], which is blank where `is_blind`. `captions` are unread."""
        condition = self._condition(y)
        if any(is_blind):
            condition = condition * (1 - y.new_tensor(is_blind).view(-1, 1, 1, 1))

        def towards_clean(x_t: Tensor, t: Tensor, feedback: Feedback) -> Tensor:
            phase = t[:, None] * _FREQUENCY_RATIO ** torch.arange(_TIME_FREQUENCIES, device=t.device)
            timing = self.timing(torch.cat([phase.sin(), phase.cos()], 1))
            hidden = self.entry(_patches(torch.cat([x_t, condition], 1)))
            signals = [_rms_normalised(getattr(feedback, name), x_t) for name in self.feedback]
            for layer, signal in zip(self.feedback.values(), signals, strict=True):
                hidden = hidden + layer(_patches(signal))
            output = F.pixel_shuffle(self.exit(self._u_net(hidden, timing)), _PATCH)
            colours, *gains = output.split([3, 1, *[1] * len(signals)], 1)
            linear = ((2 * t - 1) / (t**2 + (1 - t) ** 2)).view(-1, 1, 1, 1) * x_t  # exact for white Gaussian data
            return linear + colours + sum(gain * x for gain, x in zip(gains, (x_t, *signals), strict=True))

        return towards_clean

    def _u_net(self, hidden: Tensor, timing: Tensor) -> Tensor:
        fine = self._run_blocks(0, hidden, timing)
        coarse = self._run_blocks(1, self.down(F.pixel_unshuffle(fine, 2)), timing)
        return self._run_blocks(2, fine + F.pixel_shuffle(self.up(coarse), 2), timing)

    def _run_blocks(self, level: int, hidden: Tensor, timing: Tensor) -> Tensor:
        for block in self.levels[level].children():
            hidden = block(hidden, timing)
        return hidden


def _patches(pictures: Tensor) -> Tensor:
    return F.pixel_unshuffle(pictures, _PATCH).contiguous(memory_format=torch.channels_last)


def _rms_normalised(signal: Tensor | None, like: Tensor) -> Tensor:
    """The core scales a residual by its largest value, which would grow with the picture's size."""
    if signal is None:
        return torch.zeros_like(like)
    return signal / (signal.square().mean((1, 2, 3), keepdim=True).sqrt() + 1e-6)
