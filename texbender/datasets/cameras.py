"""TRELLIS.2's conditioning cameras, and the frames of its transforms.json."""

from typing import Any

import numpy as np

from texbender.arrays import Array, unit
from texbender.renderers.camera import Camera

_HALF_DIAGONAL = 3**0.5 / 2  # of the unit cube that holds a stored mesh, which every view must take in
_MODEL_FROM_FILE = np.array([[1.0, 0, 0], [0, 0, -1], [0, 1, 0]])  # glTF's Y up to TRELLIS.2's Z up
_FOV_DEGREES = (10, 70)  # the narrowest and the widest view, as in TRELLIS.2
_SHARE_FROM_BELOW = 0.25  # of the views, as in TRELLIS.2; an even spread would give half


def conditioning_frames(count: int, random: np.random.Generator) -> list[dict[str, Any]]:
    """Choose one asset's cameras: spread evenly around it, with fewer from below, and each with its own lens.

    Args:
        count: How many.
        random: Shifts the pattern, and draws the fields of view.

    Returns:
        The `frames` of transforms.json. Z is up, and camera axes are OpenGL's.
    """
    # A Hammersley point set, shifted at random.
    shift_u, shift_v = random.random(2)
    index = np.arange(count)
    u = (index + shift_u) / count
    v = np.array([_radical_inverse(number) for number in range(count)]) + shift_v
    # The first quarter of u's range is stretched over the lower hemisphere, and the rest over the upper.
    pitch = np.arccos(1 - 2 * np.where(u < _SHARE_FROM_BELOW, 2 * u, (2 * u + 1) / 3)) - np.pi / 2
    yaw = 2 * np.pi * v
    back = np.stack([np.cos(yaw) * np.cos(pitch), np.sin(yaw) * np.cos(pitch), np.sin(pitch)], 1)
    narrowest, widest = (np.sin(np.radians(degrees / 2)) ** 2 for degrees in _FOV_DEGREES)
    half_fov_sine = np.sqrt(random.uniform(narrowest, widest, count))
    return [
        {
            "file_path": f"{i:03d}.png",
            "camera_angle_x": 2 * float(np.arcsin(half_fov_sine[i])),
            "transform_matrix": _facing_origin(back[i], _HALF_DIAGONAL / half_fov_sine[i]),
        }
        for i in index
    ]


def _radical_inverse(number: int) -> float:
    """The number's binary digits, mirrored about the point: 6 = 110 gives 0.011."""
    digits = f"{number:b}"
    return int(digits[::-1], 2) / 2 ** len(digits)


def _facing_origin(back: Array, radius: float) -> list[list[float]]:
    """The camera-to-world matrix [4, 4] of an upright camera at `radius` along the unit direction `back`."""
    right = unit(np.cross([0, 0, 1], back))
    return np.r_[np.stack([right, np.cross(back, right), back, radius * back], 1), [[0, 0, 0, 1]]].tolist()


def camera_of(frame: dict[str, Any], size: int) -> Camera:
    """The camera of one `frame` of transforms.json, `size` pixels square, for the stored mesh with glTF's axes."""
    matrix = np.array(frame["transform_matrix"])
    rotation = (matrix[:3, :3] * [1, -1, -1]).T
    K = Camera.orbit(np.zeros(3), 1, 0, 0, np.degrees(frame["camera_angle_x"]), size).K
    return Camera.from_pose(size, size, K, rotation @ _MODEL_FROM_FILE, -rotation @ matrix[:3, 3])
