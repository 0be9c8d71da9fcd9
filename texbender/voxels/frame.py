"""TRELLIS.2's frame: Z up, inside the cube from −0.5 to 0.5."""

import numpy as np

from texbender.arrays import Array


def to_model_frame(points: Array, bounds: Array) -> Array:
    """From glTF's axes, for a mesh whose box has the corners `bounds` [2, 3]."""
    x, y, z = ((points - bounds.mean(0)) * (0.99999 / np.ptp(bounds, axis=0).max())).T
    return np.stack([x, -z, y], 1)


def to_grid(points: Array, resolution: int) -> Array:
    """Grid units, in which voxel i spans [i, i + 1). The rounding decides the voxels of faces on a grid plane."""
    return (points.astype(np.float32) + np.float32(0.5)).astype(np.float64) * resolution
