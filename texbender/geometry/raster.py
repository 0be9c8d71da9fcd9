"""The surface that a camera sees, a few samples to each pixel."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from texbender.arrays import Array
from texbender.geometry.surface import Surface
from texbender.renderers.camera import Camera
from texbender.renderers.geometry import shading_points
from texbender.renderers.lighting import ShadingPoints
from texbender.renderers.visibility import Visibility

_LARGEST_SUBSAMPLED = 1100  # pixels along the longer side; in a larger picture, one sample to a pixel is enough


@dataclass(frozen=True)
class Raster:
    """Each pixel has S = `factor`² subsamples, and P of them all meet the mesh."""

    shape: tuple[int, int]  # H, W
    factor: int
    at: ShadingPoints  # [P]
    slot: tuple[Array, Array, Array]  # each point's row, column and subsample
    point_patch: Array  # [P]

    @classmethod
    def of(cls, surface: Surface, visibility: Visibility, camera: Camera, subsampled: bool = True) -> "Raster":
        """What `camera` sees of `surface`, which `visibility` draws. A small picture may be `subsampled`."""
        factor = 2 if subsampled and max(camera.height, camera.width) < _LARGEST_SUBSAMPLED else 1
        layer = visibility.layers(camera.resized(factor * camera.width, factor * camera.height))[0]
        at = shading_points(surface.mesh, camera, [layer])
        row, column = np.divmod(layer.pixel, factor * camera.width)
        odd = factor - 1  # masks and shifts are far quicker than division, and the factor is 1 or 2
        slot = (row >> odd, column >> odd, (row & odd) * factor + (column & odd))
        return cls((camera.height, camera.width), factor, at, slot, surface.patch[layer.face].astype(np.int32))

    def gridded(self, values: Array, empty: float = 0) -> Array:
        """The points' `values` [P, ...] as [H, W, S, ...], with `empty` on the background."""
        grid = np.full((*self.shape, self.factor**2, *values.shape[1:]), empty, values.dtype)
        grid[self.slot] = values
        return grid

    @cached_property
    def patch(self) -> Array:
        """[H, W, S]: each subsample's smooth patch, or -1 on the background."""
        return self.gridded(self.point_patch, -1)

    @cached_property
    def cover(self) -> Array:
        """[H, W]: the share of each pixel that the mesh covers."""
        subsamples = np.ascontiguousarray(np.moveaxis(self.patch >= 0, 2, 0))  # a mean along the last axis is slow
        return subsamples.mean(0, dtype=np.float32)
