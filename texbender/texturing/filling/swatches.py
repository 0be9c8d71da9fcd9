"""Make a picture of a material repeat without seams, and lay it over a surface."""

from dataclasses import dataclass

import cv2
import numpy as np

from texbender.arrays import Array, interpolate, length, smoothstep, sum_by, tangent_frame, to_linear, unit
from texbender.geometry.surface import Surface
from texbender.geometry.up import upright_rotation
from texbender.texturing.bake import Canvas
from texbender.texturing.editing import read_bilinear

SWATCH_SPAN = 0.7  # mesh radii that a swatch's longer side covers, on every part alike

_LARGEST_SIDE = 1024  # pixels
_SMALLEST_SIDE = 16  # pixels; a smaller swatch is enlarged, to have room for an overlap
_OVERLAP = 1 / 6  # of a swatch's width: the strip in which it is joined to its next copy
_SHORTEST_PERIOD = 0.5  # of its width
_SHORTNESS_COST = 0.3  # relative error that it is worth, to keep all of the swatch in place of none
_FEATHER = 0.06  # of the overlap, on each side of the cut
_DARK = 0.01  # linear; keeps a ratio of colours finite

_FLAT = 0.93  # the length of a patch's mean normal, from which one projection serves all of it
_AXIS_SAMPLES = 400
_AXIS_SHARPNESS = 16  # the power of the cosine by which normals vote for an axis
_BLEND = 0.08  # the difference in cosine over which one projection gives way to the next


def tileable(swatch: Array) -> Array:
    """[h, w, 3] linear: most of `swatch` [H, W, 3], which is sRGB bytes, changed so that its opposite edges meet."""
    size = np.array(swatch.shape[1::-1])
    size = np.maximum(size * min(_LARGEST_SIDE / size.max(), 1), _SMALLEST_SIDE).astype(int)
    linear = cv2.resize(to_linear(swatch / np.float32(255)), size, interpolation=cv2.INTER_AREA)
    return np.ascontiguousarray(_joined(_joined(linear).swapaxes(0, 1)).swapaxes(0, 1), np.float32).clip(0, 1)


def _joined(image: Array) -> Array:
    """`image`, narrowed so that its left edge follows on from its right.

    The width is the one at which the pattern repeats best. The join follows the minimum error boundary, as in Efros
    and Freeman 2001, "Image quilting for texture synthesis and transfer".
    """
    width = image.shape[1]
    overlap = int(_OVERLAP * width)
    shortest = int(_SHORTEST_PERIOD * width)
    tone = np.ascontiguousarray(np.sqrt(image), np.float32)
    likeness = cv2.matchTemplate(tone[:, shortest:], tone[:, :overlap], cv2.TM_CCOEFF_NORMED)[0]
    periods = shortest + np.arange(len(likeness))
    period = periods[np.argmin((1 - likeness + _DARK) * (1 - _SHORTNESS_COST * periods / width))]
    # Light that falls off across the swatch would show as bands.
    start, end = (image[:, left : left + overlap].mean((0, 1)) + _DARK for left in (0, period))
    image = image * (start / end) ** (np.arange(width)[:, None] / period - 0.5)
    first, last = image[:, :overlap], image[:, period : period + overlap]
    cut = _cheapest_path(((np.sqrt(first) - np.sqrt(last)) ** 2).sum(2))
    feather = max(_FEATHER * overlap, 0.5)
    share = smoothstep(np.arange(overlap) - cut[:, None].clip(feather, overlap - 1 - feather), -feather, feather)
    return np.hstack([last + share[..., None] * (first - last), image[:, overlap:period]])


def _cheapest_path(cost: Array) -> Array:
    """[H]: the columns of the cheapest way down through `cost` [H, W]. Both ends are in the middle, so it tiles."""
    middle = cost.shape[1] // 2
    total = np.pad(cost, ((0, 0), (1, 1)), constant_values=np.inf)
    total[0] = np.inf
    total[0, middle + 1] = 0
    for row in range(1, len(total)):
        above = total[row - 1]
        total[row, 1:-1] += np.minimum.reduce([above[:-2], above[1:-1], above[2:]])
    path = [middle]
    for above in total[-2::-1]:
        path.append(path[-1] - 1 + int(np.argmin(above[path[-1] : path[-1] + 3])))
    return np.array(path[::-1])


@dataclass(frozen=True)
class Tiling:
    """A swatch on a surface. A flat patch takes it head on, and a curved one by triplanar mapping."""

    surface: Surface
    tile: Array  # [h, w, 3] linear
    density: float  # its pixels to a unit of length
    patch_normals: Array  # [patches, 3]: the mean of each one's
    axes: Array  # [3, 3], of the triplanar mapping
    upright: Array  # [3, 3]: the rotation that takes the object's up to +Y

    @classmethod
    def of(cls, swatch: Array, surface: Surface, span: float, up: Array, texel: float) -> "Tiling":
        """Prepare a swatch for a surface.

        Args:
            swatch: [H, W, 3] sRGB bytes.
            surface: What it will cover.
            span: The length, in that surface's unit frame, that the swatch's longer side covers.
            up: [3]: where the swatch's top points, as far as the surface allows.
            texel: The width of the maps' texels on the surface. Finer detail is averaged, or it would alias.

        Returns:
            The tiling.
        """
        side = min(max(swatch.shape[:2]), _LARGEST_SIDE)
        tile = tileable(swatch)
        density = max(side, _SMALLEST_SIDE) / span
        if (sigma := density * texel / 2) > 0.5:
            reach = min(int(3 * sigma) + 1, *tile.shape[:2])
            wrapped = np.pad(tile, ((reach, reach), (reach, reach), (0, 0)), "wrap")
            tile = cv2.GaussianBlur(wrapped, (0, 0), np.sqrt(sigma**2 - 0.25) + _DARK)[reach:-reach, reach:-reach]
        sums = sum_by(
            surface.patch, surface.area[:, None] * np.c_[surface.normals, surface.area > 0], len(surface.area)
        )
        normals = sums[:, :3] / np.maximum(sums[:, 3:], 1e-30)
        upright = upright_rotation(up)
        return cls(surface, np.ascontiguousarray(tile), density, normals, _main_axes(surface, upright), upright)

    def colours(self, canvas: Canvas) -> Array:
        """[P, 3]: the linear colour at each of the `canvas`'s points."""
        mean = self.patch_normals[self.surface.patch[canvas.face]]
        is_flat = length(mean) > _FLAT
        colours = np.zeros((len(mean), 3), np.float32)
        colours[is_flat] = self._projected(canvas.points[is_flat], unit(mean[is_flat]))
        curved = np.flatnonzero(~is_flat)
        normals = unit(interpolate(self.surface.shading_corners[canvas.face[curved]], canvas.weights[curved]))
        facing = normals @ self.axes.T
        weights = smoothstep(np.abs(facing) - np.abs(facing).max(1, keepdims=True), -_BLEND, 0)
        weights /= weights.sum(1, keepdims=True)
        for axis, side, weight in zip(self.axes, np.where(facing < 0, -1, 1).T, weights.T, strict=True):
            own = np.flatnonzero(weight)
            along = side[own, None] * axis
            colours[curved[own]] += weight[own, None] * self._projected(canvas.points[curved[own]], along)
        return colours

    def _projected(self, points: Array, normals: Array) -> Array:
        """[P, 3]: the tile at `points` [P, 3], as seen from along their `normals` [P, 3]."""
        across, upwards = tangent_frame(normals @ self.upright.T)
        points = self.density * points @ self.upright.T
        height, width = self.tile.shape[:2]
        x = (points * across).sum(1) % width
        y = -(points * upwards).sum(1) % height
        return read_bilinear(self.tile, np.c_[x, y], cv2.BORDER_WRAP)


def _main_axes(surface: Surface, upright: Array) -> Array:
    """[3, 3]: the perpendicular axes that most of `surface` faces along. The rows of `upright` win a near tie."""
    normals = surface.sample(_AXIS_SAMPLES).normals

    def most_faced(candidates: Array, preferred: int) -> Array:
        votes = (np.abs(candidates @ normals.T) ** _AXIS_SHARPNESS).sum(1) + 1
        votes[:preferred] *= 2
        return candidates[np.argmax(votes * (length(candidates) > 0.5))]

    candidates = np.r_[upright, normals]
    first = most_faced(candidates, 3)
    beside = candidates - (candidates @ first)[:, None] * first
    second = most_faced(unit(beside) * (length(beside) > 0.5)[:, None], 3)
    return np.stack([first, second, np.cross(first, second)])
