"""TRELLIS.2's frame: Z up, inside the cube from −0.5 to 0.5."""

import numpy as np

from texbender.arrays import Array

_FILL = 0.99999  # of the cube's side, as in TRELLIS.2, so that no vertex lies on its far faces


def to_model_frame(points: Array, bounds: Array) -> Array:
    """Return `points` [P, 3] in the model's frame, from glTF's axes, for a mesh with these `bounds` [2, 3]."""
    x, y, z = ((points - bounds.mean(0)) * (_FILL / np.ptp(bounds, axis=0).max())).T
    return np.stack([x, -z, y], 1)


def to_grid(points: Array, resolution: int) -> Array:
    """Return `points` [P, 3] in units of a grid of this `resolution`, in which voxel i spans [i, i + 1).

    The rounding decides the voxels of faces that lie on a grid plane.
    """
    return (points.astype(np.float32) + np.float32(0.5)).astype(np.float64) * resolution
