"""The pinhole camera. docs/conventions.md fixes the axes."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Annotated, Any

import numpy as np
from pydantic import BaseModel, Field, FiniteFloat, PositiveInt, ValidationError

from texbender.arrays import Array, unit
from texbender.configs import read_config
from texbender.errors import InputError
from texbender.files import PathLike

_Three = Field(min_length=3, max_length=3)
_Four = Field(min_length=4, max_length=4)
_COEFFICIENTS = 5  # of distortion
_ROUNDING = 1e-12
_RIGID_TOLERANCE = 0.02  # lets through a rotation that was written with two decimals


class _CameraFile(BaseModel):
    width: PositiveInt
    height: PositiveInt
    K: Annotated[list[Annotated[list[FiniteFloat], _Three]], _Three]
    mesh_to_camera: Annotated[list[Annotated[list[FiniteFloat], _Four]], Field(min_length=3, max_length=4)]
    distortion: Annotated[list[FiniteFloat], Field(max_length=_COEFFICIENTS)] = []
    mirrored: bool = False
    channel: str | None = None


@dataclass(frozen=True)
class Camera:
    """OpenCV axes (x right, y down, z forward), with pixel centres at integers.

    Its methods, and the renderers, use the pinhole part alone. The lens says how a real picture differs from that.
    """

    width: int
    height: int
    K: Array  # [3, 3]
    mesh_to_camera: Array  # [4, 4], rigid
    distortion: tuple[float, ...] = ()  # OpenCV's k1, k2, p1, p2 and k3; none for a straight lens
    mirrored: bool = False  # the picture was then flipped left to right, as by a phone's front camera
    channel: str | None = None  # "base_color" if its picture is such a render, and so has no light to take out

    @classmethod
    def load(cls, path: PathLike) -> "Camera":
        """The camera in the JSON file at `path`. One that is no pinhole, or not rigid, raises an InputError."""
        return cls._checked(read_config(_CameraFile, path, "camera file"), str(path))

    @classmethod
    def from_json(cls, values: Any, name: str) -> "Camera":
        """The camera whose `to_json` gave `values`. An InputError calls it by `name`."""
        try:
            return cls._checked(_CameraFile.model_validate(values), name)
        except ValidationError as error:
            raise InputError(f"{name} is not a camera: {error.errors()[0]['msg']}.") from error

    @classmethod
    def _checked(cls, stored: _CameraFile, name: str) -> "Camera":
        K = np.array(stored.K)
        pose = np.array(stored.mesh_to_camera)
        if min(K[0, 0], K[1, 1]) <= 0 or not np.allclose(K[2], [0, 0, 1]) or K[1, 0]:
            raise InputError(f"{name}: K must be [[fx, s, cx], [0, fy, cy], [0, 0, 1]], with fx and fy above zero.")
        rotation = pose[:3, :3]
        rigid = np.allclose(rotation @ rotation.T, np.eye(3), atol=_RIGID_TOLERANCE) and np.linalg.det(rotation) > 0
        if not rigid or not np.allclose(pose[3:], [0, 0, 0, 1]):
            raise InputError(f"{name}: mesh_to_camera must be a rotation, with the translation in its last column.")
        if np.abs(rotation @ rotation.T - np.eye(3)).max() > _ROUNDING:  # some files carry few digits
            left, _, right = np.linalg.svd(rotation)
            rotation = left @ right
        pinhole = cls.from_pose(stored.width, stored.height, K, rotation, pose[:3, 3])
        return replace(pinhole.with_distortion(stored.distortion), mirrored=stored.mirrored, channel=stored.channel)

    @classmethod
    def from_pose(cls, width: int, height: int, K: Array, rotation: Array, translation: Array) -> "Camera":
        """Put a camera together.

        Args:
            width: In pixels.
            height: In pixels.
            K: [3, 3], the intrinsics.
            rotation: [3, 3], from the mesh's axes to the camera's.
            translation: [3], the mesh's origin in the camera's axes.

        Returns:
            The camera.
        """
        return cls(width, height, K, np.r_[np.c_[rotation, translation], [[0, 0, 0, 1]]])

    @classmethod
    def orbit(
        cls, centre: Array, distance: float, azimuth_deg: float, elevation_deg: float, fov_deg: float, size: int
    ) -> "Camera":
        """Make an upright camera that faces a point.

        Args:
            centre: [3], that point.
            distance: From it.
            azimuth_deg: 0 looks at the front, from +Z; 90 looks from +X.
            elevation_deg: Above the horizon.
            fov_deg: Across the picture.
            size: Width and height in pixels.

        Returns:
            The camera.
        """
        azimuth, elevation = np.radians([azimuth_deg, elevation_deg])
        back = np.array([np.sin(azimuth) * np.cos(elevation), np.sin(elevation), np.cos(azimuth) * np.cos(elevation)])
        right = np.array([np.cos(azimuth), 0, -np.sin(azimuth)])
        rotation = np.stack([right, np.cross(right, back), -back])
        focal = size / 2 / np.tan(np.radians(fov_deg) / 2)
        middle = (size - 1) / 2
        K = np.array([[focal, 0, middle], [0, focal, middle], [0, 0, 1]])
        return cls.from_pose(size, size, K, rotation, -rotation @ (centre + distance * back))

    def to_json(self) -> dict[str, Any]:
        """The contents of a camera file."""
        pose = self.mesh_to_camera.tolist()
        pinhole = {"width": self.width, "height": self.height, "K": self.K.tolist(), "mesh_to_camera": pose}
        more = {"distortion": list(self.distortion), "mirrored": self.mirrored, "channel": self.channel}
        return pinhole | {key: value for key, value in more.items() if value}

    def with_distortion(self, coefficients: Sequence[float]) -> "Camera":
        """The camera with a lens of these `coefficients`: OpenCV's k1, k2, p1, p2 and k3, or the first few."""
        padded = [*map(float, coefficients), *[0.0] * (_COEFFICIENTS - len(coefficients))]
        return replace(self, distortion=tuple(padded) if any(padded) else ())

    @property
    def has_lens(self) -> bool:
        """Whether its pictures differ from those of its pinhole part."""
        return self.mirrored or bool(self.distortion)

    @property
    def rotation(self) -> Array:
        """[3, 3], from the mesh's axes to the camera's."""
        return self.mesh_to_camera[:3, :3]

    @property
    def translation(self) -> Array:
        """[3]: the mesh's origin, in the camera's axes."""
        return self.mesh_to_camera[:3, 3]

    @property
    def position(self) -> Array:
        """[3]: the camera, in the mesh's axes."""
        return -self.translation @ self.rotation

    @property
    def projection(self) -> Array:
        """[3, 4], from homogeneous points to (column · depth, row · depth, depth)."""
        return self.K @ self.mesh_to_camera[:3]

    def project(self, points: Array) -> Array:
        """[P, 3]: the column, row and depth of `points` [P, 3]."""
        projected = points @ self.projection[:, :3].T + self.projection[:, 3]
        projected[:, :2] /= np.maximum(projected[:, 2:], 1e-9)
        return projected

    def rays(self, pixel: Array) -> Array:
        """[P, 3]: the unit direction through each `pixel` [P], numbered row by row."""
        at = np.stack([pixel % self.width, pixel // self.width, np.ones(len(pixel))], 1)
        return unit(at @ (np.linalg.inv(self.K).T @ self.rotation))

    def ray_grid(self, rows: slice) -> Array:
        """[3, h, W]: the unit directions through all the pixels of some `rows`. This is far quicker than `rays`."""
        per_column, per_row, corner = (np.linalg.inv(self.K).T @ self.rotation)[..., None, None]
        directions = per_column * np.arange(self.width) + (per_row * np.arange(self.height)[rows, None] + corner)
        return directions / np.sqrt((directions * directions).sum(0))

    def opposite(self) -> "Camera":
        """The camera half a turn further around the vertical through the origin."""
        return replace(self, mesh_to_camera=self.mesh_to_camera * [-1, 1, -1, 1])

    def resized(self, width: int, height: int) -> "Camera":
        """The same view, in a picture of that `width` and `height`."""
        sx = width / self.width
        sy = height / self.height
        scaling = np.array([[sx, 0, (sx - 1) / 2], [0, sy, (sy - 1) / 2], [0, 0, 1]])
        return replace(self, width=width, height=height, K=scaling @ self.K)

    def strided(self, step: int) -> "Camera":
        """The camera of the picture that keeps only every `step`th row and column, from the first."""
        width = len(range(0, self.width, step))
        height = len(range(0, self.height, step))
        return replace(self, width=width, height=height, K=self.K / [[step], [step], [1]])

    def cropped(self, left: int, top: int, width: int, height: int) -> "Camera":
        """The camera of the window on its picture that starts at `left` and `top`, `width` by `height` pixels."""
        shift = np.array([[1, 0, -left], [0, 1, -top], [0, 0, 1]])
        return replace(self, width=width, height=height, K=shift @ self.K)

    def to_unit_frame(self, centre: Array, radius: float) -> "Camera":
        """The same view of points given as (p − centre) / radius."""
        pose = self.mesh_to_camera.copy()
        pose[:3, 3] = (self.translation + self.rotation @ centre) / radius
        return replace(self, mesh_to_camera=pose)

    def to_file_frame(self, centre: Array, radius: float) -> "Camera":
        """The same view of the file's own points: this undoes `to_unit_frame` with `centre` and `radius`."""
        return self.to_unit_frame(-centre / radius, 1 / radius)
