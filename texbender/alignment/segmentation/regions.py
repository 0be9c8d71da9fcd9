"""What a segmenter is asked, and what it answers."""

from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

import cv2
import numpy as np

from texbender.arrays import Array
from texbender.capture.frame import Box, Point
from texbender.capture.window import Bounds, bounds_of

SURE_QUALITY = 0.85  # from which a region is taken to be one whole thing

_THUMBNAIL = 96  # pixels; regions are compared with each other at this size
_PIECE = 0.08  # of a region's area
_SPECK = 0.004  # of a region's area: smaller islands and holes are noise


@dataclass(frozen=True)
class Prompt:
    """In the pixels of the picture that the segmenter looked at."""

    box: Box | None = None
    inside: tuple[Point, ...] = ()
    outside: tuple[Point, ...] = ()


@dataclass(frozen=True, eq=False)
class Region:
    """A part of a picture that may be one thing."""

    mask: Array  # [H, W] booleans
    quality: float  # from 0 to 1: how sure the segmenter is that this is one thing
    filled: "Region | None" = None  # the segmenter's own reading, if this is that one without its gaps

    @cached_property
    def area(self) -> int:
        """In pixels."""
        return int(np.count_nonzero(self.mask))

    @cached_property
    def bounds(self) -> Bounds:
        """The box around it."""
        return bounds_of(self.mask)

    @cached_property
    def soft_mask(self) -> Array:
        """[H, W] floats, with an edge that is one pixel soft."""
        return cv2.GaussianBlur(self.mask.astype(np.float32), (3, 3), 0)

    @cached_property
    def thumbnail(self) -> Array:
        """The mask at a small, fixed size, flattened. Dot products of these measure overlap."""
        small = cv2.resize(self.mask.view(np.uint8) * 255, (_THUMBNAIL, _THUMBNAIL), interpolation=cv2.INTER_AREA)
        return np.sqrt(small.ravel() / np.float32(255))

    @cached_property
    def frame_contact(self) -> float:
        """The share of the picture's border that it touches."""
        return float(border_of(self.mask).mean())

    def share_in(self, other: "Region") -> float:
        """How much of it lies in `other`."""
        return float(self.thumbnail @ other.thumbnail / max(self.thumbnail @ self.thumbnail, 1e-6))

    def overlap(self, other: "Region") -> float:
        """Its intersection with `other`, over their union."""
        both = self.thumbnail @ other.thumbnail
        return float(both / max(self.thumbnail @ self.thumbnail + other.thumbnail @ other.thumbnail - both, 1e-6))

    def pieces(self) -> list["Region"]:
        """Its large separate pieces, if it has several."""
        _, labels, stats, _ = cv2.connectedComponentsWithStats(self.mask.view(np.uint8))
        large = np.flatnonzero(stats[1:, cv2.CC_STAT_AREA] > _PIECE * self.area) + 1
        return [Region(labels == label, self.quality) for label in large] if len(large) > 1 else []

    def cleaned(self) -> "Region":
        """The region without specks and pinholes."""
        least = _SPECK * self.area
        return Region(~without_specks(~without_specks(self.mask, least), least / 4), self.quality)


class Regions(Protocol):
    """One picture, as a segmenter has taken it in."""

    def select(self, prompt: Prompt) -> list[Region]:
        """The regions that `prompt` may mean; perhaps none."""


class Segmenter(Protocol):
    """Finds the things in a picture that prompts point at."""

    name: str  # for the report

    def look(self, rgb: Array, closely: bool) -> Regions:
        """Return `rgb` [H, W, 3] taken in: quickly for many prompts, or `closely` for a few exact answers."""


def border_of(image: Array, inset: int = 1) -> Array:
    """The pixels along the four sides of `image`, `inset` pixels in from its edge."""
    return np.concatenate([image[inset], image[-1 - inset], image[:, inset], image[:, -1 - inset]])


def without_specks(mask: Array, least_area: float) -> Array:
    """`mask` [H, W] less its islands of under `least_area` pixels."""
    _, labels, stats, _ = cv2.connectedComponentsWithStats(mask.view(np.uint8))
    kept = stats[:, cv2.CC_STAT_AREA] >= least_area
    kept[0] = False
    return mask if kept[1:].all() else kept[labels]


def box_of(bounds: Bounds, margin: float = 0.0) -> Box:
    """`bounds` as a prompt, widened on each side by `margin`, a share of its size."""
    left, top, width, height = bounds
    return left - margin * width, top - margin * height, left + (1 + margin) * width, top + (1 + margin) * height


def spread_points(depth: Array, count: int) -> tuple[Point, ...]:
    """Return up to `count` points where `depth` [H, W] is above zero: deep inside, and far from one another."""
    row, column = np.nonzero((depth > 0) & (depth >= cv2.dilate(depth, np.ones((3, 3), np.uint8)) - 0.5))
    merit = np.sqrt(depth[row, column])
    apart = np.full(len(row), float(max(depth.shape)))
    points: list[Point] = []
    while len(points) < count and len(row) and (merit * apart).max() > 0:
        best = (merit * apart).argmax()
        points.append((float(column[best]), float(row[best])))
        apart = np.minimum(apart, np.hypot(row - row[best], column - column[best]))
    return tuple(points)
