"""Screen-space ambient occlusion, which needs only a depth layer and so serves every visibility back end."""

import numpy as np

from texbender.arrays import Array, compiled, unit
from texbender.renderers.camera import Camera

_REACH = 0.1  # of the longest side of the mesh's box
_SEED = 42
_SAMPLE_SETS = 61  # a prime, so that no row's length lines them up
_SCRAMBLE = 2654435761  # Knuth's multiplicative hash
_LEAST_RISE = 0.15  # the sine of an occluder's angle over the tangent plane


def occluded_fraction(
    camera: Camera, pixel: Array, points: Array, normals: Array, samples: int, extent: float
) -> Array:
    """Estimate how much of each point's surroundings is hidden by the surface near it.

    Args:
        camera: In the unit frame.
        pixel: [P], of one layer.
        points: [P, 3].
        normals: [P, 3], facing the camera.
        samples: For each point.
        extent: The longest side of the mesh's box.

    Returns:
        [P], from 0 to 1.
    """
    random = np.random.default_rng(_SEED)
    count = _SAMPLE_SETS * samples
    offsets = unit(random.normal(size=(count, 3))) * _REACH * extent * random.random((count, 1)) ** 2
    offsets = offsets.reshape(_SAMPLE_SETS, samples, 3)
    owner = np.full(camera.width * camera.height, -1, np.int64)
    owner[pixel] = np.arange(len(pixel))
    points, normals = (np.ascontiguousarray(values, np.float64) for values in (points, normals))
    grid = owner.reshape(camera.height, camera.width)
    return _count(camera.projection, grid, points, normals, offsets, _REACH * extent) / samples


@compiled
def _count(projection: Array, owner: Array, points: Array, normals: Array, offsets: Array, reach: float) -> Array:
    depth = np.zeros(len(points)) + projection[2, 3]
    for axis in range(3):
        depth += points[:, axis] * projection[2, axis]
    count = np.zeros(len(points))
    at = np.empty(3)
    for i in range(len(points)):
        p = points[i]
        n = normals[i]
        # Neighbours use different sample sets, so that downsampling averages the noise away.
        for offset in offsets[(i * _SCRAMBLE >> 7) % len(offsets)]:
            side = 1.0 if offset[0] * n[0] + offset[1] * n[1] + offset[2] * n[2] > 0 else -1.0
            for row in range(3):
                at[row] = projection[row, 3]
                for axis in range(3):
                    at[row] += projection[row, axis] * (p[axis] + side * offset[axis])
            x = at[0] / at[2] + 0.5
            y = at[1] / at[2] + 0.5
            if not (0 <= x < owner.shape[1] and 0 <= y < owner.shape[0]):
                continue
            other = owner[int(y), int(x)]
            if other < 0 or not 0 < at[2] - depth[other] < reach:
                continue
            dx = points[other, 0] - p[0]
            dy = points[other, 1] - p[1]
            dz = points[other, 2] - p[2]
            # An occluder must rise above the tangent plane, or a slanted surface would shade itself.
            if dx * n[0] + dy * n[1] + dz * n[2] > _LEAST_RISE * np.sqrt(dx * dx + dy * dy + dz * dz):
                count[i] += 1
    return count
