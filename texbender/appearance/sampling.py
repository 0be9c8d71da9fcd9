"""Read a picture at points of the mesh, using only the pixels that show the very surface that each point is on."""

from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np

from texbender.arrays import Array, compiled
from texbender.geometry.raster import Raster
from texbender.geometry.surface import Surface
from texbender.parallel import in_threads, slices
from texbender.renderers.camera import Camera

# A subsample shows a point's surface if it passes three tests.
_LEAST_NORMAL_COSINE = 0.3  # between their normals
_OFF_PLANE = 1.5  # pixel widths from the point's tangent plane
_REACH = 3.0  # pixel widths from the point, on a surface that faces the camera
_LEAST_FACING = 0.15  # cosine; the reach grows as the surface turns away, but no further than this

_WINDOW = 4  # pixels across the square that is read around each point
# Against the bilinear weights, so that a point whose own pixels are unusable takes the next ones.
_WINDOW_WEIGHT = np.float32(0.03)
_SURE_WINDOW = np.float32(0.25)  # a pixel with this weight in the window gives all its confidence
# The weight of a pixel that the point's patch only partly fills, and of one that shows only a neighbouring patch.
_MIXED_WEIGHT = 0.002
_NEIGHBOUR_WEIGHT = 1e-4
# The confidence that those give.
_MIXED_CONFIDENCE = 0.05
_NEIGHBOUR_CONFIDENCE = 0.15
_GRAZING_FADE = (1 / 3, 11 / 6)  # times the grazing cosine: from no confidence to full
_SMOOTH_BEND = 0.4  # pixel widths of depth, by which a pixel may differ from its four neighbours in all
_DEPTH_ROUNDING = 1e-4  # mesh radii


@dataclass(frozen=True)
class PixelGeometry:
    """The surface under each of a picture's pixels, which have S subsamples each."""

    camera: Camera  # unit frame
    patch: Array  # [H, W, S], -1 on the background
    placement: Array  # [H, W, S, 6]: position and outward normal
    is_smooth: Array  # [H, W]: the window around it shows one patch, with no step or sharp bend in depth
    farthest: Array  # [H, W]: the greatest depth that is shown near each pixel

    @classmethod
    def of(cls, surface: Surface, camera: Camera, raster: Raster) -> "PixelGeometry":
        """The points of `raster`, which is what `camera` sees of `surface`, laid out for `read`."""
        subsamples = raster.factor**2
        placement = np.zeros((raster.patch.size, 6), np.float32)
        depth = np.zeros((subsamples, *raster.shape), np.float32)
        normals = surface.normals

        def fill(part: slice) -> None:
            row, column, within = (numbers[part] for numbers in raster.slot)
            points = raster.at.points[part]
            slot = (row * raster.shape[1] + column) * subsamples + within
            placement[slot] = np.concatenate([points, normals.take(raster.at.face[part], 0)], 1)
            depth[within, row, column] = points @ camera.rotation[2] + camera.translation[2]

        list(in_threads(fill, slices(len(raster.point_patch))))
        deepest = depth.max(0)
        around = np.ones((_WINDOW + 1,) * 2, np.uint8)
        pixel_width = deepest / np.float32(camera.K[0, 0])
        first = raster.patch[..., 0].astype(np.float32)
        is_broken = (first < 0) | (cv2.morphologyEx(first, cv2.MORPH_GRADIENT, around[:2, :2]) > 0)
        for within in range(1, subsamples):
            is_broken |= raster.patch[..., within] != raster.patch[..., 0]
        is_broken |= np.abs(cv2.Laplacian(deepest, -1)) > _SMOOTH_BEND * pixel_width
        is_smooth = cv2.dilate(is_broken.view(np.uint8), around) == 0
        farthest = cv2.dilate(deepest, around)
        return cls(camera, raster.patch, placement.reshape(*raster.patch.shape, 6), is_smooth, farthest)

    def read(self, values: Array, points: Array, normals: Array, patch: Array, slack: Array, grazing: float) -> Array:
        """Interpolate a picture at points of the mesh.

        Args:
            values: [H, W, 5] float32: colour, how much to prefer each pixel to its neighbours, and how usable it is.
            points: [P, 3], in the unit frame.
            normals: [P, 3], outward.
            patch: [P], the smooth patch of each.
            slack: [P], how far off the surface each may lie.
            grazing: The cosine to the camera around which confidence fades out.

        Returns:
            [P, 5]: colour, confidence, and pixels per unit of surface. All are zero for a point that is not shown.
        """
        camera = self.camera
        found = np.zeros((len(points), 5), np.float32)
        _read(
            camera.projection,
            (*map(float, camera.position), float(camera.K[0, 0])),
            (self.patch, self.placement, self.is_smooth, self.farthest, values),
            np.ascontiguousarray(points, np.float32),
            np.ascontiguousarray(normals, np.float32),
            np.ascontiguousarray(patch, np.int32),
            np.ascontiguousarray(slack, np.float32),
            float(grazing),
            found,
        )
        return found


@compiled
def _read(
    projection: Array,
    lens: tuple[float, ...],
    images: tuple[Array, ...],
    points: Array,
    normals: Array,
    patch: Array,
    slack: Array,
    grazing: float,
    found: Array,
) -> None:
    """See `PixelGeometry.read`. `lens` is the camera's position and focal length."""
    eye_x, eye_y, eye_z, focal = lens
    patches, placement, is_smooth, farthest, values = images
    height, width = farthest.shape
    for i in range(len(points)):
        px, py, pz = point = (points[i, 0], points[i, 1], points[i, 2])
        depth = projection[2, 0] * px + projection[2, 1] * py + projection[2, 2] * pz + projection[2, 3]
        x = (projection[0, 0] * px + projection[0, 1] * py + projection[0, 2] * pz + projection[0, 3]) / depth
        y = (projection[1, 0] * px + projection[1, 1] * py + projection[1, 2] * pz + projection[1, 3]) / depth
        if not (depth > 0 and 1 <= x < width - 2 and 1 <= y < height - 2):
            continue
        nx, ny, nz = normal = (normals[i, 0], normals[i, 1], normals[i, 2])
        distance = np.sqrt((eye_x - px) ** 2 + (eye_y - py) ** 2 + (eye_z - pz) ** 2)
        cosine = abs((eye_x - px) * nx + (eye_y - py) * ny + (eye_z - pz) * nz) / distance
        reach = _REACH * depth / focal / max(cosine, _LEAST_FACING) + 2 * slack[i]
        left = np.uint32(x)
        top = np.uint32(y)
        if depth > farthest[top, left] + reach + _DEPTH_ROUNDING:
            continue
        query = (point, normal, patch[i], _OFF_PLANE * depth / focal + slack[i], reach)
        # Well inside a smooth patch, one pixel answers for the whole window.
        is_inside = is_smooth[top, left] and _shares(patches, placement, top, left, query)[1] == 1
        across_near, across_wide = _tents(x - left)
        down_near, down_wide = _tents(y - top)
        red = green = blue = total = confidence = np.float32(0)
        for j in range(_WINDOW):
            row = np.uint32(top - 1 + j)  # numba would test a signed index for counting from the end
            for k in range(_WINDOW):
                column = np.uint32(left - 1 + k)
                window = across_wide[k] * down_wide[j]
                weight = (across_near[k] * down_near[j] + _WINDOW_WEIGHT * window) * values[row, column, 3]
                sure = values[row, column, 4] * (window if window < _SURE_WINDOW else _SURE_WINDOW)
                if not is_inside:
                    near, own = _shares(patches, placement, row, column, query)
                    weight *= np.float32(own**8 + _MIXED_WEIGHT * own + _NEIGHBOUR_WEIGHT * near)
                    beside = _NEIGHBOUR_CONFIDENCE * (near - own) * window * near**3
                    sure *= np.float32(min(own**4 + _MIXED_CONFIDENCE * own + beside, 1.0))
                red += weight * values[row, column, 0]
                green += weight * values[row, column, 1]
                blue += weight * values[row, column, 2]
                total += weight
                confidence = sure if sure > confidence else confidence
        if total > 0:
            facing = min(max((cosine / grazing - _GRAZING_FADE[0]) / (_GRAZING_FADE[1] - _GRAZING_FADE[0]), 0.0), 1.0)
            found[i, 0] = red / total
            found[i, 1] = green / total
            found[i, 2] = blue / total
            found[i, 3] = confidence / _SURE_WINDOW * facing * facing * (3 - 2 * facing)
            found[i, 4] = cosine * focal / depth


@compiled
def _tents(fraction: float) -> tuple[tuple[Any, ...], tuple[Any, ...]]:
    """Weights of four pixels in a line, for a point `fraction` past the second: bilinear, and twice as wide."""
    half = fraction / 2
    near = (np.float32(0), np.float32(1 - fraction), np.float32(fraction), np.float32(0))
    wide = (np.float32(0.5 - half), np.float32(1 - half), np.float32(0.5 + half), np.float32(half))
    return near, wide


@compiled
def _shares(patches: Array, placement: Array, row: Any, column: Any, query: tuple[Any, ...]) -> tuple[float, float]:
    """The shares of one pixel that show a point's surface, and that show it on the point's own patch."""
    (px, py, pz), (nx, ny, nz), patch, off_plane, reach = query
    near = own = 0
    subsamples = patches.shape[2]
    for within in range(subsamples):
        dx = placement[row, column, within, 0] - px
        dy = placement[row, column, within, 1] - py
        dz = placement[row, column, within, 2] - pz
        alike = placement[row, column, within, 3] * nx + placement[row, column, within, 4] * ny
        alike += placement[row, column, within, 5] * nz
        is_close = (abs(dx * nx + dy * ny + dz * nz) < off_plane) & (dx * dx + dy * dy + dz * dz < reach * reach)
        is_near = is_close & (alike >= _LEAST_NORMAL_COSINE)
        near += is_near
        own += is_near & (patches[row, column, within] == patch)
    return near / subsamples, own / subsamples
