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

# The problem and its network are the paper's.
PITCH = 2.0  # the radius gained in each radian
SIGMA = 0.12  # the points' scatter about the curve
QUARTERS = 4
WIDTH = 64  # channels
_TIME_FREQUENCIES = 8  # a sine and a cosine of each make the 16 features of time
_STATISTICS_POINTS = 200_000  # drawn to fit the normalisation

_LONGEST_PERIOD = 10_000  # of the sinusoidal time embedding, as is usual
_CURVE_POINTS = 4000  # so that neighbours are much closer than SIGMA
_FAR_AWAY = 1e9  # where a point that is not finite counts as lying

COLOURS = ("#0072b2", "#e69f00", "#009e73", "#cc79a7")  # told apart by colour-blind readers too
_CANVAS = 800  # pixels; halved at the end, which smooths the dots
_VIEW_CORNER = (-8.5, -12.5)  # the lower left of the part of the plane that is drawn
_VIEW_SIDE = 23.0
_DRAWN_POINTS = 4000
_DRAWN_REACH = 99  # far outside the view, and small enough for Pillow's coordinates
_CAPTION_CORNER = (20, 16)  # pixels
_CAPTION_SIZE = 34


def _curve(angle: Tensor) -> Tensor:
    return PITCH * angle[:, None] * torch.stack([angle.cos(), angle.sin()], 1)


def draw_points(count: int, generator: torch.Generator) -> tuple[Tensor, Tensor]:
    """`count` true points [N, 2] drawn with `generator`, and the quarter [N] that each lies in."""
    turns = torch.rand(count, generator=generator)
    scatter = SIGMA * torch.randn(count, 2, generator=generator)
    return _curve(2 * torch.pi * turns) + scatter, (QUARTERS * turns).long()


@cache
def statistics() -> tuple[Tensor, Tensor]:
    """The true points' mean [2] and standard deviation [2], by which the flow's values are normalised."""
    points, _ = draw_points(_STATISTICS_POINTS, torch.Generator().manual_seed(0))
    return points.mean(0), points.std(0)


def to_plane(x: Tensor) -> Tensor:
    """The points that the normalised values `x` [N, 2] stand for."""
    mean, std = statistics()
    return x * std + mean


@dataclass(frozen=True)
class BandLoss:
    """How far each normalised point lies outside its quarter's band of radii, which is π wide."""

    quarter: Tensor
    differentiable: bool = True

    def __call__(self, x_1: Tensor) -> Mismatch:
        past_inner_edge = to_plane(x_1).norm(dim=1) - torch.pi * self.quarter
        return Mismatch(F.softplus(-past_inner_edge) + F.softplus(past_inner_edge - torch.pi))


class SpiralNetwork(nn.Module):
    """A perceptron of three layers, which may also take the loss's gradient."""

    def __init__(self, takes_feedback: bool, width: int = WIDTH) -> None:
        super().__init__()
        self.timing = nn.Linear(2 * _TIME_FREQUENCIES, width)
        self.quarter = nn.Embedding(QUARTERS, width)
        self.entry = nn.Linear(2 + width, width)
        self.rest = nn.Sequential(nn.SiLU(), nn.Linear(width, width), nn.SiLU(), nn.Linear(width, 2))
        self.feedback = nn.Parameter(torch.zeros(2, width)) if takes_feedback else None

    def velocity(self, quarter: Tensor) -> Velocity:
        """The velocity of points that are each asked to lie in their `quarter` [N]."""
        frequencies = _LONGEST_PERIOD ** -(torch.arange(_TIME_FREQUENCIES) / _TIME_FREQUENCIES)

        def towards_clean(x_t: Tensor, t: Tensor, feedback: Feedback) -> Tensor:
            phase = t[:, None] * frequencies
            context = self.timing(torch.cat([phase.sin(), phase.cos()], 1)) + self.quarter(quarter)
            hidden = self.entry(torch.cat([x_t, context], 1))
            if feedback.gradient is not None and self.feedback is not None:
                hidden = hidden + feedback.gradient @ self.feedback
            return self.rest(hidden)

        return towards_clean


def accuracy(points: Tensor, quarter: Tensor) -> dict[str, float]:
    """The shares of `points` [N, 2] that lie in the band of their `quarter` [N], and within 3σ of the spiral."""
    curve = cKDTree(_curve(torch.linspace(0, 2 * torch.pi, _CURVE_POINTS)).numpy())
    distance, _ = curve.query(points.nan_to_num(_FAR_AWAY).numpy())
    in_band = (points.norm(dim=1) / torch.pi).floor() == quarter
    return {"in_band": float(in_band.double().mean()), "on_spiral": float(np.mean(distance <= 3 * SIGMA))}


def panel(title: str, points: Tensor, quarter: Tensor) -> Image.Image:
    """A picture of `points`, each coloured by the `quarter` that it was asked for, under `title` and their shares."""
    image = Image.new("RGB", (_CANVAS, _CANVAS), "white")
    canvas = ImageDraw.Draw(image)
    scale = _CANVAS / _VIEW_SIDE
    left, bottom = _VIEW_CORNER

    def pixel_of(x: float, y: float) -> tuple[float, float]:
        return (x - left) * scale, _CANVAS - (y - bottom) * scale

    for band in range(1, QUARTERS + 1):
        canvas.circle(pixel_of(0, 0), band * np.pi * scale, outline="#cccccc", width=2)
    drawn = points[:_DRAWN_POINTS].nan_to_num().clamp(-_DRAWN_REACH, _DRAWN_REACH)
    for (x, y), asked in zip(drawn.tolist(), quarter.tolist(), strict=False):
        canvas.circle(pixel_of(x, y), 2, fill=COLOURS[asked])
    figures = ", ".join(f"{share:.1%} {name.replace('_', ' ')}" for name, share in accuracy(points, quarter).items())
    canvas.text(
        _CAPTION_CORNER, f"{title}\n{figures}", "black", font_size=_CAPTION_SIZE, stroke_width=4, stroke_fill="white"
    )
    return image.reduce(2)
