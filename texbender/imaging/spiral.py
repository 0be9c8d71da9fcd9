"""The paper's toy problem (A.1): points on a spiral, conditioned on the quarter turn that they lie in."""

from dataclasses import dataclass
from functools import cache

import numpy as np
import torch
import torch.nn.functional as F
from PIL import Image, ImageDraw
from scipy.spatial import cKDTree
from torch import Tensor, nn

from texbender.flow.feedback import Feedback, Mismatch, Velocity

PITCH, SIGMA = 2.0, 0.12
_HIDDEN, _TIME_FEATURES = 64, 16
_COLOURS = ("#0072b2", "#e69f00", "#009e73", "#cc79a7")
_PANEL, _VIEW = 400, (-8.5, -12.5, 23.0)  # pixels; the left and lower edges, and the side


def _curve(angle: Tensor) -> Tensor:
    return PITCH * angle[:, None] * torch.stack([angle.cos(), angle.sin()], 1)


def draw_points(count: int, generator: torch.Generator) -> tuple[Tensor, Tensor]:
    """Points [N, 2], and their quarters [N]."""
    turns = torch.rand(count, generator=generator)
    return _curve(2 * torch.pi * turns) + SIGMA * torch.randn(count, 2, generator=generator), (4 * turns).long()


@cache
def statistics() -> tuple[Tensor, Tensor]:
    points = draw_points(200_000, torch.Generator().manual_seed(0))[0]
    return points.mean(0), points.std(0)


def to_plane(x: Tensor) -> Tensor:
    mean, std = statistics()
    return x * std + mean


@dataclass(frozen=True)
class BandLoss:
    """How far each normalised point lies outside its quarter's band of radii."""

    quarter: Tensor
    differentiable: bool = True

    def __call__(self, x_1: Tensor) -> Mismatch:
        beyond = to_plane(x_1).norm(dim=1) - torch.pi * self.quarter
        return Mismatch(F.softplus(-beyond) + F.softplus(beyond - torch.pi))


class SpiralNetwork(nn.Module):
    def __init__(self, takes_feedback: bool) -> None:
        super().__init__()
        self.timing, self.quarter = nn.Linear(_TIME_FEATURES, _HIDDEN), nn.Embedding(4, _HIDDEN)
        self.entry = nn.Linear(2 + _HIDDEN, _HIDDEN)
        self.rest = nn.Sequential(nn.SiLU(), nn.Linear(_HIDDEN, _HIDDEN), nn.SiLU(), nn.Linear(_HIDDEN, 2))
        self.feedback = nn.Parameter(torch.zeros(2, _HIDDEN)) if takes_feedback else None

    def velocity(self, quarter: Tensor) -> Velocity:
        frequencies = 10_000 ** -(torch.arange(_TIME_FEATURES // 2) / (_TIME_FEATURES // 2))

        def towards_clean(x_t: Tensor, t: Tensor, feedback: Feedback) -> Tensor:
            phase = t[:, None] * frequencies
            context = self.timing(torch.cat([phase.sin(), phase.cos()], 1)) + self.quarter(quarter)
            h = self.entry(torch.cat([x_t, context], 1))
            if feedback.gradient is not None and self.feedback is not None:
                h = h + feedback.gradient @ self.feedback
            return self.rest(h)

        return towards_clean


def shares(points: Tensor, quarter: Tensor) -> dict[str, float]:
    distance = cKDTree(_curve(torch.linspace(0, 2 * torch.pi, 4000)).numpy()).query(points.nan_to_num(1e9).numpy())[0]
    in_band = (points.norm(dim=1) / torch.pi).floor() == quarter
    return {"in_band": float(in_band.double().mean()), "on_spiral": float(np.mean(distance <= 3 * SIGMA))}


def panel(title: str, points: Tensor, quarter: Tensor) -> Image.Image:
    """Points are coloured by the quarter that they were asked for. The circles bound the bands."""
    size, (left, bottom, side) = 2 * _PANEL, _VIEW
    image = Image.new("RGB", (size, size), "white")
    canvas, scale = ImageDraw.Draw(image), size / side

    def at(x: float, y: float) -> tuple[float, float]:
        return (x - left) * scale, size - (y - bottom) * scale

    for band in range(1, 5):
        canvas.circle(at(0, 0), band * np.pi * scale, outline="#cccccc", width=2)
    for (x, y), own in zip(points[:4000].nan_to_num().clamp(-99, 99).tolist(), quarter.tolist(), strict=False):
        canvas.circle(at(x, y), 2, fill=_COLOURS[own])
    caption = f"{title}\n" + ", ".join(
        f"{share:.1%} {name.replace('_', ' ')}" for name, share in shares(points, quarter).items()
    )
    canvas.text((20, 16), caption, "black", font_size=34, stroke_width=4, stroke_fill="white")
    return image.reduce(2)
