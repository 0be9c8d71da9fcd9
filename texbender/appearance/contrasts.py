"""The evidence for a sun: steps in brightness between pixels of one hue, which probably share a base colour.

A light can only be a function of the geometry. Texture changes colour where the geometry does not, and a bounded loss
ignores such pairs. Most pairs lie close together: paint fades and scans darken over long distances, as shading does,
but they seldom change exactly at a facet's edge or a shadow's.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from texbender.appearance.lamps import Highlight, Receivers, Smoothing, points_of
from texbender.arrays import Array, length
from texbender.geometry.raster import Raster
from texbender.geometry.surface import Surface
from texbender.renderers.lighting import ShadingPoints

_CANDIDATES = 90_000  # pairs that are looked at
_KEPT = 5000  # the most informative of them
_DISTANCES = 1.3, 130.0  # pixels between a pair's ends, for an object that covers _USUAL_AREA
_USUAL_AREA = 60_000  # pixels
_NEAR_PREFERENCE = 0.8  # a pair counts as its distance to minus this power
_TURN_PREFERENCE = 8.0  # and this much more for each unit of difference between its normals
_HUE_TOLERANCE = 0.007  # in shares of the channels' sum
_ROUNDING = 0.003  # of 8-bit sRGB, as a log ratio at a linear level of one
_SAME_NORMALS = 0.002  # a mean difference
_BLACK = 1e-4  # linear; added before a logarithm
_OUTLIER = 0.2  # a log ratio; a larger unexplained step is paint, and costs no more
# A pair is drawn by how much it can tell: this much at least, plus its turn and its step up to these bounds.
_LEAST_INTEREST = 0.05
_INFORMATIVE_TURN = 0.4  # a difference between unit normals
_INFORMATIVE_STEP = 0.2  # a log ratio


@dataclass(frozen=True)
class Contrasts:
    """M pairs of pixels, in random order. Where ends are listed as 2 M, the first ends come first."""

    receivers: dict[Smoothing, Receivers]  # [2 M], for each way of smoothing that gives them other normals
    towards_camera: Array  # [2 M, 3]
    colour: Array  # [2, M, 3] linear
    weight: Array  # [M], summing to one

    @classmethod
    def find(cls, surface: Surface, raster: Raster, colour: Array, usable: Array) -> "Contrasts | None":
        """Draw pairs from a picture.

        Args:
            surface: The object.
            raster: What the picture's camera sees of it.
            colour: [H, W, 3] linear.
            usable: [H, W] booleans: pixels that the object fills. There must be some.

        Returns:
            The pairs, or None if hardly any usable pixels share a hue.
        """
        random = np.random.default_rng(0)
        pixel, distance = _nearby_pixels(usable, random)
        point = raster.gridded(np.arange(len(raster.point_patch), dtype=np.int32)).reshape(usable.size, -1)
        ends = colour.reshape(-1, 3).take(pixel, 0).astype(np.float32) + np.float32(_BLACK)
        step, noise = _steps(ends)
        hue = ends / (ends @ np.ones((3, 1), np.float32))
        normals = surface.normals.take(raster.at.face[point[pixel, 0]], 0)
        turn = length(normals[0] - normals[1])
        weight = np.exp(-(length(hue[0] - hue[1]) ** 2) / (2 * _HUE_TOLERANCE**2 + noise))
        weight *= (1 + _TURN_PREFERENCE * np.minimum(turn, 1)) / distance**_NEAR_PREFERENCE
        if weight.sum() < 1:
            return None
        interest = _LEAST_INTEREST + np.minimum(turn, _INFORMATIVE_TURN) + np.minimum(np.abs(step), _INFORMATIVE_STEP)
        chance = np.cumsum(weight * interest)
        drawn = np.searchsorted(chance, (random.permutation(_KEPT) + 0.5) / _KEPT * chance[-1])
        kept = (1 / interest[drawn]).astype(np.float32)
        within = point[pixel[:, drawn].ravel()]
        receivers = _distinct_receivers(surface, raster.at, within)
        return cls(receivers, raster.at.towards_camera[within[:, 0]], ends[:, drawn], kept / kept.sum())

    @cached_property
    def step(self) -> Array:
        """[M]: the log ratio of the first end's brightness to the second's."""
        return _steps(self.colour)[0]

    @cached_property
    def noise(self) -> Array:
        """[M]: the variance that rounding gives each step."""
        return _steps(self.colour)[1]

    def first(self, count: int) -> "Contrasts":
        """The first `count` pairs, for a quicker and rougher cost."""
        ends = np.arange(len(self.towards_camera)).reshape(2, -1)[:, :count].ravel()
        receivers = {name: own[ends] for name, own in self.receivers.items()}
        weight = self.weight[:count]
        return Contrasts(receivers, self.towards_camera[ends], self.colour[:, :count], weight / weight.sum())

    def without(self, highlight: Highlight, smoothing: Smoothing) -> "Contrasts":
        """The same pairs, less the glare of a `highlight` that was found with that `smoothing`."""
        colour = highlight.removed_from(self.colour.reshape(-1, 3), self.receivers[smoothing], self.towards_camera)
        return replace(self, colour=colour.reshape(self.colour.shape).astype(np.float32) + np.float32(_BLACK))

    def cost(self, shading: Array, tolerance: float) -> Array:
        """[...]: how badly `shading` [..., 2, M] explains the steps, forgiving log ratios within `tolerance`."""
        return self.cost_of_errors(self.errors(shading), tolerance)

    def errors(self, shading: Array) -> Array:
        """[..., M]: the steps that `shading` [..., 2, M] leaves unexplained."""
        return self.step - np.log(shading[..., 0, :] / shading[..., 1, :])

    def cost_of_errors(self, errors: Array, tolerance: float) -> Array:
        """[...]: as `cost` gives it for `tolerance`, from `errors` [..., M].

        It is a logarithm, so that each part of the picture is held to its own exactness: flat paint pins the light
        down, and texture beside it hardly pulls.
        """
        square = errors * errors + (self.noise + tolerance**2)
        return np.log(square / (square + _OUTLIER**2)) @ self.weight

    def irls_weights(self, errors: Array, tolerance: float) -> Array:
        """[..., M]: the weights of a least-squares step that lowers the cost of `errors` at this `tolerance`."""
        square = errors * errors + (self.noise + tolerance**2)
        return self.weight * _OUTLIER**2 / (square * (square + _OUTLIER**2))


def _nearby_pixels(usable: Array, random: np.random.Generator) -> tuple[Array, Array]:
    """Pairs of usable pixels [2, M], numbered row by row, and how far apart they lie [M], relative to the nearest."""
    pixels = np.flatnonzero(usable)
    nearest, farthest = _DISTANCES
    farthest *= np.sqrt(len(pixels) / _USUAL_AREA)
    distance = nearest * float(max(farthest / nearest, 2)) ** random.random(_CANDIDATES, np.float32)
    angle = 2 * np.pi * random.random(_CANDIDATES, np.float32)
    first = pixels[random.integers(len(pixels), size=_CANDIDATES)]
    height, width = usable.shape
    row = (first // width + (distance * np.sin(angle)).round().astype(int)).clip(0, height - 1)
    column = (first % width + (distance * np.cos(angle)).round().astype(int)).clip(0, width - 1)
    second = row * width + column
    kept = usable.ravel()[second] & (first != second)
    return np.stack([first[kept], second[kept]]), distance[kept] / nearest


def _steps(ends: Array) -> tuple[Array, Array]:
    """For colours [2, M, 3]: the log ratios of their brightness, and the variances of those."""
    first, second = ends @ np.full(3, 1 / 3, np.float32)
    return np.log(first / second), _ROUNDING**2 / np.minimum(first, second)


def _distinct_receivers(surface: Surface, at: ShadingPoints, within: Array) -> dict[Smoothing, Receivers]:
    """For pixels with these points `within` [P, S]. A picture may be shaded flat or smooth, whatever the file says."""
    ends = points_of(at, within[:, 0])
    flat = Receivers.at(surface, ends, "flat")
    # A pixel over several facets shows their mean shading.
    facets = surface.normals[at.face[within]]
    facing = np.sign(facets @ ends.towards_camera[..., None])
    found: dict[Smoothing, Receivers] = {"flat": replace(flat, normals=(facets * facing).mean(1))}
    known = [flat.normals]
    names: tuple[Smoothing, ...] = ("file", "creased", "smooth")
    for name in names:
        option = Receivers.at(surface, ends, name)
        if all(np.abs(option.normals - other).mean() > _SAME_NORMALS for other in known):
            found[name] = option
            known.append(option.normals)
    return found
