"""Screen-space ambient occlusion, which needs only a depth layer and so serves every visibility back end."""

import numpy as np

from texbender.arrays import Array, compiled, unit
from texbender.renderers.camera import Camera

_REACH = 0.1  # of the longest side of the mesh's box
_SEED = 42


def occluded_fraction(
    camera: Camera, pixel: Array, points: Array, normals: Array, samples: int, extent: float
) -> Array:
    """[P] for one layer's points, in a mesh whose box has `extent` as its longest side."""
    random = np.random.default_rng(_SEED)
    offsets = unit(random.normal(size=(61 * samples, 3))) * _REACH * extent * random.random((61 * samples, 1)) ** 2
    owner = np.full(camera.width * camera.height, -1, np.int64)
    owner[pixel] = np.arange(len(pixel))
    points, normals = (np.ascontiguousarray(values, np.float64) for values in (points, normals))
    grid = owner.reshape(camera.height, camera.width)
    return _count(camera.projection, grid, points, normals, offsets.reshape(61, samples, 3), _REACH * extent) / samples


@compiled
def _count(projection: Array, owner: Array, points: Array, normals: Array, offsets: Array, reach: float) -> Array:
    depth = np.zeros(len(points)) + projection[2, 3]
    for axis in range(3):
        depth += points[:, axis] * projection[2, axis]
    count = np.zeros(len(points))
    at = np.empty(3)
    for i in range(len(points)):
        p, n = points[i], normals[i]
        # Neighbours use different sample sets, so that downsampling averages the noise away.
        for offset in offsets[(i * 2654435761 >> 7) % len(offsets)]:
            side = 1.0 if offset[0] * n[0] + offset[1] * n[1] + offset[2] * n[2] > 0 else -1.0
            for row in range(3):
                at[row] = projection[row, 3]
                for axis in range(3):
                    at[row] += projection[row, axis] * (p[axis] + side * offset[axis])
            x, y = at[0] / at[2] + 0.5, at[1] / at[2] + 0.5
            if not (0 <= x < owner.shape[1] and 0 <= y < owner.shape[0]):
                continue
            other = owner[int(y), int(x)]
            if other < 0 or not 0 < at[2] - depth[other] < reach:
                continue
            dx, dy, dz = points[other, 0] - p[0], points[other, 1] - p[1], points[other, 2] - p[2]
            # An occluder must rise above the tangent plane, or a slanted surface would shade itself.
            if dx * n[0] + dy * n[1] + dz * n[2] > 0.15 * np.sqrt(dx * dx + dy * dy + dz * dz):
                count[i] += 1
    return count
