"""Cameras as bundle adjustment sees them: projection through a real lens, its derivatives, and a step."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import cv2
import numpy as np

from texbender.arrays import Array, dot
from texbender.renderers.camera import Camera

# A camera's unknowns. A step in focal length also moves the camera along its axis, so that the object keeps its size.
# The principal point is held, as in COLMAP: set free, it wanders to make up for the mesh's errors.
ROTATION = slice(0, 3)  # a rotation vector, about the mesh's origin
TRANSLATION = slice(3, 6)
POSE = slice(0, 6)
FOCAL = 6  # its logarithm
RADIAL = slice(7, 9)  # k1 and k2
UNKNOWNS = 9

_NEAREST_DEPTH = 1e-3  # mesh radii


@dataclass(frozen=True)
class Projected:
    """Points, each as one camera shows it."""

    at: Array  # [P, 2] pixels
    by_camera: Array  # [P, 2, UNKNOWNS]
    by_point: Array  # [P, 2, 3]


def coefficients_of(camera: Camera) -> Array:
    """[5]: `camera`'s k1, k2, p1, p2 and k3."""
    return np.array(camera.distortion or (0.0,) * 5)


def shown_at(camera: Camera, points: Array) -> Array:
    """[P, 2]: where `camera`'s real lens shows `points` [P, 3]."""
    local = points @ camera.rotation.T + camera.translation
    ideal = local[:, :2] / np.maximum(local[:, 2:], _NEAREST_DEPTH)
    return _bent(ideal, coefficients_of(camera)[None]) @ camera.K[:2, :2].T + camera.K[:2, 2]


def through_lens(camera: Camera, pixels: Array) -> Array:
    """[P, 2]: where `camera`'s real lens shows what its pinhole part shows at `pixels` [P, 2]."""
    ideal = (pixels - camera.K[:2, 2]) @ np.linalg.inv(camera.K[:2, :2]).T
    return _bent(ideal, coefficients_of(camera)[None]) @ camera.K[:2, :2].T + camera.K[:2, 2]


def projected(cameras: Sequence[Camera], which: Array, points: Array) -> Projected:
    """Project points, and differentiate that.

    Args:
        cameras: All of them.
        which: [P], the camera for each point.
        points: [P, 3], in the unit frame.

    Returns:
        Where they show, and how that moves.
    """
    pose = np.array([camera.mesh_to_camera[:3] for camera in cameras])[which]
    K = np.array([camera.K[:2] for camera in cameras])[which]
    coefficients = np.array([coefficients_of(camera) for camera in cameras])[which]
    rotation = pose[..., :3]
    focal = K[..., :2]
    turned = _times(rotation, points)
    local = turned + pose[..., 3]
    depth = np.maximum(local[:, 2], _NEAREST_DEPTH)
    ideal = local[:, :2] / depth[:, None]
    from_centre = _times(focal, _bent(ideal, coefficients))

    # Tangential distortion is slight, and left out of the derivatives.
    k1, k2, _, _, k3 = coefficients.T
    r2 = dot(ideal, ideal)
    gain = 1 + r2 * (k1 + r2 * (k2 + r2 * k3))
    slope = 2 * (k1 + r2 * (2 * k2 + 3 * r2 * k3))
    outwards = _times(focal, ideal)
    by_ideal = gain[:, None, None] * focal + (slope[:, None] * outwards)[..., None] * ideal[:, None]
    by_local = np.concatenate([by_ideal, -_times(by_ideal, ideal)[..., None]], 2) / depth[:, None, None]
    by_camera = np.empty((len(points), 2, UNKNOWNS))
    by_camera[..., ROTATION] = np.cross(turned[:, None], by_local)
    by_camera[..., TRANSLATION] = by_local
    by_camera[..., FOCAL] = from_centre + by_local[..., 2] * pose[:, 2, 3:]
    by_camera[..., RADIAL] = outwards[..., None] * np.c_[r2, r2 * r2][:, None]
    return Projected(from_centre + K[..., 2], by_camera, by_local @ rotation)


def stepped(camera: Camera, step: Array) -> Camera:
    """`camera` after a `step` [UNKNOWNS]."""
    zoom = np.exp(step[FOCAL])
    K = camera.K.copy()
    K[:2, :2] *= zoom
    pose = np.eye(4)
    pose[:3, :3] = cv2.Rodrigues(step[ROTATION])[0] @ camera.rotation
    pose[:3, 3] = (camera.translation + step[TRANSLATION]) * [1, 1, zoom]
    coefficients = coefficients_of(camera) + np.r_[step[RADIAL], 0, 0, 0]
    return replace(camera, K=K, mesh_to_camera=pose).with_distortion(coefficients.tolist())


def _times(matrices: Array, vectors: Array) -> Array:
    return np.einsum("pij,pj->pi", matrices, vectors)


def _bent(ideal: Array, coefficients: Array) -> Array:
    """Brown and Conrady's distortion of the rays `ideal` [P, 2], by `coefficients` [P or 1, 5]."""
    k1, k2, p1, p2, k3 = coefficients.T
    x, y = ideal.T
    r2 = x * x + y * y
    gain = 1 + r2 * (k1 + r2 * (k2 + r2 * k3))
    return np.c_[x * gain + 2 * p1 * x * y + p2 * (r2 + 2 * x * x), y * gain + 2 * p2 * x * y + p1 * (r2 + 2 * y * y)]
