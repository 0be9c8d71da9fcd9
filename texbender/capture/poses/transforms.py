"""Read a transforms.json, as NeRF, instant-ngp and nerfstudio write it."""

from functools import partial
from pathlib import Path
from typing import Annotated

import numpy as np
from pydantic import BaseModel, Field, FiniteFloat

from texbender.arrays import length
from texbender.capture.poses.intrinsics import PosedImage, camera_of
from texbender.configs import read_config
from texbender.renderers.camera import Camera

_Positive = Annotated[FiniteFloat, Field(gt=0)]
_Row = Annotated[list[FiniteFloat], Field(min_length=4, max_length=4)]
_FROM_OPENGL = np.array([1, -1, -1])  # its cameras have y up, and look along −z
_RIGID_TOLERANCE = 0.02
_PERSPECTIVE_MODELS = "OPENCV", "PINHOLE", "SIMPLE_PINHOLE", "SIMPLE_RADIAL", "RADIAL", "PERSPECTIVE"


class _Intrinsics(BaseModel):
    """These stand at the top of the file, or in each frame."""

    camera_model: str = "OPENCV"
    is_fisheye: bool = False
    w: _Positive | None = None
    h: _Positive | None = None
    fl_x: _Positive | None = None
    fl_y: _Positive | None = None
    camera_angle_x: _Positive | None = None
    camera_angle_y: _Positive | None = None
    cx: FiniteFloat | None = None
    cy: FiniteFloat | None = None
    k1: FiniteFloat = 0
    k2: FiniteFloat = 0
    k3: FiniteFloat = 0
    k4: FiniteFloat = 0
    p1: FiniteFloat = 0
    p2: FiniteFloat = 0


class _Entry(_Intrinsics):
    file_path: str
    transform_matrix: Annotated[list[_Row], Field(min_length=3, max_length=4)]  # from the camera to the world


class _Transforms(_Intrinsics):
    frames: list[_Entry]


def read_transforms(path: Path) -> list[PosedImage]:
    """The frames of the file at `path`."""
    stored = read_config(_Transforms, path, "transforms.json")
    shared = stored.model_dump(exclude={"frames"}, exclude_unset=True)
    entries = (_Entry(**shared | entry.model_dump(exclude_unset=True, exclude_none=True)) for entry in stored.frames)
    return [PosedImage(entry.file_path, partial(_camera, entry)) for entry in entries]


def _camera(entry: _Entry, picture_size: tuple[int, int]) -> Camera:
    is_fisheye = entry.is_fisheye or entry.camera_model == "OPENCV_FISHEYE"
    if not is_fisheye and entry.camera_model.upper() not in _PERSPECTIVE_MODELS:
        raise ValueError(f"the camera model {entry.camera_model} is not supported")
    width, height = (round(entry.w), round(entry.h)) if entry.w and entry.h else picture_size
    fx = entry.fl_x or (entry.camera_angle_x and width / 2 / np.tan(entry.camera_angle_x / 2))
    fy = entry.fl_y or (entry.camera_angle_y and height / 2 / np.tan(entry.camera_angle_y / 2))
    if not (focal := fx or fy):
        raise ValueError("it gives no focal length, as fl_x or camera_angle_x")
    values = {
        "fx": focal,
        "fy": fy or focal,
        "cx": width / 2 if entry.cx is None else entry.cx,
        "cy": height / 2 if entry.cy is None else entry.cy,
    }
    coefficients = entry.model_dump(include={"k1", "k2", "k3", "k4", "p1", "p2"})
    lens = camera_of("OPENCV_FISHEYE" if is_fisheye else "OPENCV", (width, height), values | coefficients)
    matrix = np.array(entry.transform_matrix)
    axes = matrix[:3, :3].T * _FROM_OPENGL[:, None]
    axes /= np.maximum(length(axes), 1e-30)[:, None]  # a camera in Blender may be scaled
    is_rigid = np.allclose(axes @ axes.T, np.eye(3), atol=_RIGID_TOLERANCE) and np.linalg.det(axes) > 0
    if not is_rigid or not np.allclose(matrix[3:, :3], 0):
        raise ValueError(f"the matrix of {entry.file_path} must be a rotation, with the position in its last column")
    left, _, right = np.linalg.svd(axes)
    rotation = left @ right
    return Camera.from_pose(width, height, lens.K, rotation, -rotation @ matrix[:3, 3]).with_distortion(lens.distortion)
