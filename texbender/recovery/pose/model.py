"""A camera in the form that is easiest to fit: placing, size and perspective are separate numbers."""

from dataclasses import dataclass, field, replace

import cv2
import numpy as np

from texbender.arrays import Array, compiled, unit
from texbender.recovery.frames import Frame
from texbender.recovery.symmetry import Symmetry
from texbender.renderers.camera import Camera

PERSPECTIVE_RANGE = (0.02, 0.8)  # from a long lens to a camera that nearly touches the object

# How unusual a photograph is, from 0 to 1: by its roll in degrees, and by the sine of its angle below the horizon.
_TILT_BY_ROLL = ([12, 45, 90, 180], [0, 0.5, 0.7, 1])
_TILT_BY_PITCH = ([-1, -0.85, 0, 0.25, 0.7], [0.3, 0, 0, 0.12, 0.6])


@dataclass(frozen=True)
class Pose:
    """If (x, y, z) = rotation · p, p shows at centre + scale · ((x, y) − z · slant) / (1 + z · perspective)."""

    rotation: Array  # [3, 3]
    centre: Array  # [2]: the pixel at which the unit frame's origin shows
    scale: float  # pixels per unit at the origin's depth
    perspective: float  # one over the origin's depth
    slant: Array = field(default_factory=lambda: np.zeros(2))  # the origin's tangents off the optical axis

    @classmethod
    def of(cls, camera: Camera) -> "Pose":
        """From a camera in the unit frame, with square pixels."""
        x, y, depth = camera.translation
        centre = camera.project(np.zeros((1, 3)))[0, :2]
        return cls(camera.rotation, centre, camera.K[0, 0] / depth, 1 / depth, np.array([x, y]) / depth)

    def camera(self, width: int, height: int) -> Camera:
        focal = self.scale / self.perspective
        cx, cy = self.centre - focal * self.slant
        K = np.array([[focal, 0, cx], [0, focal, cy], [0, 0, 1]])
        return Camera.from_pose(width, height, K, self.rotation, np.r_[self.slant, 1] / self.perspective)

    def zoomed(self, factor: float, corner: Array | float = 0.0) -> "Pose":
        """For the picture cropped at `corner` (left, top), then resized."""
        return replace(self, centre=(self.centre - corner + 0.5) * factor - 0.5, scale=self.scale * factor)

    def into(self, frame: Frame) -> "Pose":
        """In the pixels of a window on the picture."""
        return self.zoomed(frame.zoom, frame.corner)

    def out_of(self, frame: Frame) -> "Pose":
        """In the pixels of the picture, from those of a window on it."""
        return self.zoomed(1 / frame.zoom, -frame.corner * frame.zoom)

    def project(self, points: Array) -> Array:
        """[P, 3]: column, row, and nearness 1 / (1 + z · perspective), which is linear across the picture."""
        return _project(np.ascontiguousarray(points, float), np.ascontiguousarray(self.rotation), self._numbers)

    def lift(self, at: Array, nearness: Array) -> Array:
        """The points [P, 3] that `project` takes to `at` [P, 2] and `nearness` [P]."""
        z = (1 / nearness - 1) / self.perspective
        across = (at - self.centre) / (self.scale * nearness[:, None]) + z[:, None] * self.slant
        return np.c_[across, z] @ self.rotation

    def jacobian(self, at: Array, nearness: Array, normals: Array) -> Array:
        """[P, 9]: how each number of `stepped` moves the surface points showing `at` [P, 2] along `normals` [P, 2]."""
        at, nearness, normals = (np.ascontiguousarray(values, float) for values in (at, nearness, normals))
        return _jacobian(at, nearness, normals, self._numbers)

    @property
    def _numbers(self) -> tuple[float, ...]:
        return tuple(map(float, (*self.centre, *self.slant, self.scale, self.perspective)))

    def stepped(self, step: Array) -> "Pose":
        """Moved by a rotation vector, a shift in mesh units, a log zoom, and changes of perspective and slant."""
        return Pose(
            cv2.Rodrigues(step[:3])[0] @ self.rotation,
            self.centre + self.scale * step[3:5],
            self.scale * float(np.exp(step[5])),
            min(max(self.perspective + float(step[6]), PERSPECTIVE_RANGE[0]), PERSPECTIVE_RANGE[1]),
            self.slant + step[7:],
        )

    def through(self, symmetry: Symmetry) -> "Pose":
        """The pose that shows the mesh as this one shows it moved by a rotational `symmetry`."""
        origin = self.rotation @ symmetry.shift + np.r_[self.slant, 1] / self.perspective
        column, row, nearness = self.project(symmetry.shift[None])[0]
        perspective = float(np.clip(1 / origin[2], *PERSPECTIVE_RANGE))
        rotation = self.rotation @ symmetry.linear
        return Pose(rotation, np.array([column, row]), self.scale * nearness, perspective, origin[:2] / origin[2])

    @property
    def towards_camera(self) -> Array:
        return unit(-np.append(self.slant, 1) @ self.rotation)


@compiled
def _project(points: Array, rotation: Array, numbers: tuple[float, ...]) -> Array:
    column, row, slant_x, slant_y, scale, perspective = numbers
    projected = np.empty((len(points), 3))
    for i in range(len(points)):
        x = rotation[0, 0] * points[i, 0] + rotation[0, 1] * points[i, 1] + rotation[0, 2] * points[i, 2]
        y = rotation[1, 0] * points[i, 0] + rotation[1, 1] * points[i, 1] + rotation[1, 2] * points[i, 2]
        z = rotation[2, 0] * points[i, 0] + rotation[2, 1] * points[i, 1] + rotation[2, 2] * points[i, 2]
        projected[i, 2] = nearness = 1 / (1 + perspective * z)
        projected[i, 0] = column + scale * (x - z * slant_x) * nearness
        projected[i, 1] = row + scale * (y - z * slant_y) * nearness
    return projected


@compiled
def _jacobian(at: Array, nearness: Array, normals: Array, numbers: tuple[float, ...]) -> Array:
    column, row, slant_x, slant_y, scale, perspective = numbers
    rows = np.empty((len(at), 9))
    for i in range(len(at)):
        nx = normals[i, 0]
        ny = normals[i, 1]
        gain = scale * nearness[i]
        z = (1 / nearness[i] - 1) / perspective
        x = (at[i, 0] - column) / gain + z * slant_x
        y = (at[i, 1] - row) / gain + z * slant_y
        outward = nx * (at[i, 0] - column) + ny * (at[i, 1] - row)
        by_z = -gain * (nx * slant_x + ny * slant_y) - outward * nearness[i] * perspective
        rows[i, 0] = y * by_z - z * gain * ny
        rows[i, 1] = z * gain * nx - x * by_z
        rows[i, 2] = gain * (x * ny - y * nx)
        rows[i, 3] = nx * scale
        rows[i, 4] = ny * scale
        rows[i, 5] = outward
        rows[i, 6] = -outward * nearness[i] * z
        rows[i, 7] = -nx * gain * z
        rows[i, 8] = -ny * gain * z
    return rows


def degrees_between(a: Array, b: Array) -> Array:
    """The angle between rotations [..., 3, 3]."""
    return np.degrees(np.arccos(np.clip(((a * b).sum((-1, -2)) - 1) / 2, -1, 1)))


def tilt(rotation: Array) -> Array:
    """0 for an upright object seen from the side or above, up to 1 for one that is upside down."""
    right, down, away = np.moveaxis(rotation[..., 1], -1, 0)  # where the mesh's +Y points for the camera
    roll = np.abs(np.arctan2(right, -down)) * np.minimum(3 * np.hypot(right, down), 1)
    return np.minimum(np.interp(np.degrees(roll), *_TILT_BY_ROLL) + np.interp(away, *_TILT_BY_PITCH), 1)
