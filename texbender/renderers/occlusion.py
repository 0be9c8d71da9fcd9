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
    offsets = np.ascontiguousarray(offsets.reshape(_SAMPLE_SETS, samples, 3).mT)
    linear = camera.projection[:, :3]
    shown = points @ linear.T + camera.projection[:, 3]
    # Position and depth by pixel. The last row is for samples that leave the picture.
    surface = np.full((camera.width * camera.height + 1, 4), np.inf, np.float32)
    surface[pixel] = np.c_[points, shown[:, 2]]
    normals = np.ascontiguousarray(normals, np.float64)
    shown = np.ascontiguousarray(shown, np.float64)
    shown_offsets = np.ascontiguousarray(linear @ offsets)
    occluders = np.empty(len(pixel))
    reach = _REACH * extent
    pixel = pixel.astype(np.int64)
    _count_occluders(surface, pixel, camera.width, normals, shown, offsets, shown_offsets, reach, occluders)
    return occluders / samples


@compiled
def _count_occluders(
    surface: Array,
    pixel: Array,
    width: int,
    normals: Array,
    shown: Array,
    offsets: Array,
    shown_offsets: Array,
    reach: float,
    count: Array,
) -> None:
    """`shown` [P, 3] and `shown_offsets` [sets, 3, samples] are in the camera's homogeneous pixels.

    The inner loops have no branches, since half of those would be mispredicted.
    """
    outside = len(surface) - 1
    height = outside // width
    target = np.empty(offsets.shape[2], np.uint32)
    depth = np.empty(offsets.shape[2])
    for i in range(len(pixel)):
        nx, ny, nz = normals[i, 0], normals[i, 1], normals[i, 2]
        u, v, w = shown[i, 0], shown[i, 1], shown[i, 2]
        px, py, pz = surface[pixel[i], 0], surface[pixel[i], 1], surface[pixel[i], 2]
        # Neighbours use different sample sets, so that downsampling averages the noise away.
        own = (i * _SCRAMBLE >> 7) % len(offsets)
        for k in range(len(target)):
            side = 1.0 if offsets[own, 0, k] * nx + offsets[own, 1, k] * ny + offsets[own, 2, k] * nz > 0 else -1.0
            z = w + side * shown_offsets[own, 2, k]
            x = np.floor((u + side * shown_offsets[own, 0, k]) / z + 0.5)
            y = np.floor((v + side * shown_offsets[own, 1, k]) / z + 0.5)
            is_inside = (x >= 0) & (x < width) & (y >= 0) & (y < height)
            target[k] = np.int32(y * width + x if is_inside else outside)
            depth[k] = z
        occluders = 0
        for k in range(len(target)):
            dx = surface[target[k], 0] - px
            dy = surface[target[k], 1] - py
            dz = surface[target[k], 2] - pz
            in_front = depth[k] - surface[target[k], 3]
            # An occluder must rise above the tangent plane, or a tilted surface would shade itself.
            rises = dx * nx + dy * ny + dz * nz > _LEAST_RISE * np.sqrt(dx * dx + dy * dy + dz * dz)
            occluders += (in_front > 0) & (in_front < reach) & rises
        count[i] = occluders
