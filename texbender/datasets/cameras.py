"""TRELLIS.2's conditioning cameras, and the frames of its transforms.json."""

from typing import Any

import numpy as np

from texbender.arrays import Array, unit
from texbender.renderers.camera import Camera

_HALF_DIAGONAL = 3**0.5 / 2
_MODEL_FROM_FILE = np.array([[1.0, 0, 0], [0, 0, -1], [0, 1, 0]])


def conditioning_frames(count: int, random: np.random.Generator) -> list[dict[str, Any]]:
    """Spread evenly, with fewer from below, and from 10° to 70° wide. Z is up, and camera axes are OpenGL's."""
    (along, around), index = random.random(2), np.arange(count)
    u = (index + along) / count
    pitch = np.arccos(1 - 2 * np.where(u < 0.25, 2 * u, (2 * u + 1) / 3)) - np.pi / 2
    yaw = 2 * np.pi * (np.array([int(f"{i:032b}"[::-1], 2) for i in index]) / 2**32 + around)
    back = np.stack([np.cos(yaw) * np.cos(pitch), np.sin(yaw) * np.cos(pitch), np.sin(pitch)], 1)
    sine = np.sqrt(
        random.uniform(np.sin(np.radians(5)) ** 2, np.sin(np.radians(35)) ** 2, count)
    )  # of half the field of view
    return [
        {
            "file_path": f"{i:03d}.png",
            "camera_angle_x": 2 * float(np.arcsin(sine[i])),
            "transform_matrix": _facing_origin(back[i], _HALF_DIAGONAL / sine[i]),
        }
        for i in index
    ]


def _facing_origin(back: Array, radius: float) -> list[list[float]]:
    right = unit(np.cross([0, 0, 1], back))
    return np.r_[np.stack([right, np.cross(back, right), back, radius * back], 1), [[0, 0, 0, 1]]].tolist()


def camera_of(frame: dict[str, Any], size: int) -> Camera:
    """For the set's stored mesh, which has glTF's axes."""
    matrix = np.array(frame["transform_matrix"])
    rotation = (matrix[:3, :3] * [1, -1, -1]).T
    K = Camera.orbit(np.zeros(3), 1, 0, 0, np.degrees(frame["camera_angle_x"]), size).K
    return Camera.from_pose(size, size, K, rotation @ _MODEL_FROM_FILE, -rotation @ matrix[:3, 3])
