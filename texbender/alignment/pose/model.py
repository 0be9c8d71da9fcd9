"""A camera in the form that is easiest to fit: placing, size and perspective are separate numbers."""

from dataclasses import dataclass, field, replace

import cv2
import numpy as np
from scipy.spatial.transform import Rotation

from texbender.arrays import Array, unit
from texbender.capture.window import Window
from texbender.geometry.symmetry import Symmetry
from texbender.renderers.camera import Camera

PERSPECTIVE_RANGE = (0.02, 0.8)  # from a long lens to a camera that nearly touches the object

# How unusual a photograph is, from 0 to 1: by its roll in degrees, and by the sine of its angle below the horizon.
_TILT_BY_ROLL = ([12, 45, 90, 180], [0, 0.5, 0.7, 1])
_TILT_BY_PITCH = ([-1, -0.85, 0, 0.25, 0.7], [0.3, 0, 0, 0.12, 0.6])


@dataclass(frozen=True)
class Pose:
    """If (x, y, z) = rotation · p, p shows at centre + scale · ((x, y) − z · off_axis) / (1 + z · perspective)."""

    rotation: Array  # [3, 3]
    centre: Array  # [2]: the pixel at which the unit frame's origin shows
    scale: float  # pixels per unit at the origin's depth
    perspective: float  # one over the origin's depth
    off_axis: Array = field(default_factory=lambda: np.zeros(2))  # the origin's tangents off the optical axis

    @classmethod
    def of(cls, camera: Camera) -> "Pose":
        """The pose of `camera`, which is in the unit frame and has square pixels."""
        x, y, depth = camera.translation
        centre = camera.project(np.zeros((1, 3)))[0, :2]
        return cls(camera.rotation, centre, camera.K[0, 0] / depth, 1 / depth, np.array([x, y]) / depth)

    def camera(self, width: int, height: int) -> Camera:
        """The same view as a camera in the unit frame, for a picture of that `width` and `height`."""
        focal = self.scale / self.perspective
        cx, cy = self.centre - focal * self.off_axis
        K = np.array([[focal, 0, cx], [0, focal, cy], [0, 0, 1]])
        return Camera.from_pose(width, height, K, self.rotation, np.r_[self.off_axis, 1] / self.perspective)

    def moved_off_axis(self, off_axis: Array) -> "Pose":
        """The mesh seen from the same side, by a camera that is turned so that the mesh lies at another `off_axis`."""
        turn = Rotation.align_vectors(np.r_[off_axis, 1], np.r_[self.off_axis, 1])[0]
        return replace(self, rotation=turn.as_matrix() @ self.rotation, off_axis=off_axis)

    def zoomed(self, factor: float, corner: Array | float = 0.0) -> "Pose":
        """The pose for the picture cropped at `corner` (left, top), then resized by `factor`."""
        return replace(self, centre=(self.centre - corner + 0.5) * factor - 0.5, scale=self.scale * factor)

    def into(self, window: Window) -> "Pose":
        """The pose in the pixels of `window`, a window on the picture."""
        return self.zoomed(window.zoom, window.corner)

    def out_of(self, window: Window) -> "Pose":
        """The pose in the pixels of the picture, from those of `window`, a window on it."""
        return self.zoomed(1 / window.zoom, -window.corner * window.zoom)

    @property
    def projection(self) -> Array:
        """[3, 4], from homogeneous points to (column, row, 1) / nearness."""
        column, row = self.centre
        lean_x, lean_y = self.perspective * self.centre - self.scale * self.off_axis
        lens = np.array([[self.scale, 0, lean_x, column], [0, self.scale, lean_y, row], [0, 0, self.perspective, 1]])
        lens[:, :3] = lens[:, :3] @ self.rotation
        return lens

    def project(self, points: Array) -> Array:
        """[P, 3]: the column, row and nearness 1 / (1 + z · perspective) of `points`. That is linear in the picture."""
        projection = self.projection
        shown = projection[:, :3] @ points.T + projection[:, 3:]
        shown[2] = 1 / shown[2]
        shown[:2] *= shown[2]
        return shown.T

    def lift(self, at: Array, nearness: Array) -> Array:
        """The points [P, 3] that `project` takes to `at` [P, 2] and `nearness` [P]."""
        z = (1 / nearness - 1) / self.perspective
        across = (at - self.centre) / (self.scale * nearness[:, None]) + z[:, None] * self.off_axis
        return np.c_[across, z] @ self.rotation

    def jacobian(self, at: Array, nearness: Array, normals: Array) -> Array:
        """Differentiate surface points' places in the picture by the pose.

        Args:
            at: [P, 2], where they show.
            nearness: [P], as `project` gives it.
            normals: [P, 2], the directions in the picture that matter.

        Returns:
            [P, 9]: how far each number of `stepped` moves each point along its normal.
        """
        normal_x, normal_y = normals.T
        from_centre = (at - self.centre).T
        gain = self.scale * nearness
        z = (1 / nearness - 1) / self.perspective
        x, y = from_centre / gain + z * self.off_axis[:, None]
        by_zoom = normal_x * from_centre[0] + normal_y * from_centre[1]
        by_x = gain * normal_x
        by_y = gain * normal_y
        by_z = -by_x * self.off_axis[0] - by_y * self.off_axis[1] - by_zoom * nearness * self.perspective
        by_turn = (y * by_z - z * by_y, z * by_x - x * by_z, x * by_y - y * by_x)
        by_shift = (normal_x * self.scale, normal_y * self.scale)
        return np.array([*by_turn, *by_shift, by_zoom, -by_zoom * nearness * z, -by_x * z, -by_y * z]).T

    def stepped(self, step: Array) -> "Pose":
        """The pose after a `step` [9]: rotation vector, shift in mesh units, log zoom, perspective, `off_axis`."""
        return Pose(
            cv2.Rodrigues(step[:3])[0] @ self.rotation,
            self.centre + self.scale * step[3:5],
            self.scale * float(np.exp(step[5])),
            min(max(self.perspective + float(step[6]), PERSPECTIVE_RANGE[0]), PERSPECTIVE_RANGE[1]),
            self.off_axis + step[7:],
        )

    def through(self, symmetry: Symmetry) -> "Pose":
        """The pose that shows the mesh as this one shows it moved by a rotational `symmetry`."""
        origin = self.rotation @ symmetry.shift + np.r_[self.off_axis, 1] / self.perspective
        column, row, nearness = self.project(symmetry.shift[None])[0]
        perspective = float(np.clip(1 / origin[2], *PERSPECTIVE_RANGE))
        rotation = self.rotation @ symmetry.linear
        return Pose(rotation, np.array([column, row]), self.scale * nearness, perspective, origin[:2] / origin[2])

    @property
    def towards_camera(self) -> Array:
        """[3]: the unit vector from the origin to the camera."""
        return unit(-np.append(self.off_axis, 1) @ self.rotation)


def degrees_between(a: Array, b: Array) -> Array:
    """The angle between rotations `a` and `b` [..., 3, 3]."""
    return np.degrees(np.arccos(np.clip(((a * b).sum((-1, -2)) - 1) / 2, -1, 1)))


def tilt(rotation: Array, up: Array | None) -> Array:
    """How unusual `rotation` [..., 3, 3] is: 0 if upright and seen from the side or above, up to 1 if upside down.

    `up` [3] is the mesh's up axis, if the user has named it; glTF's +Y is assumed otherwise.
    """
    right, down, away = np.moveaxis(rotation[..., 1] if up is None else rotation @ up, -1, 0)
    roll = np.abs(np.arctan2(right, -down)) * np.minimum(3 * np.hypot(right, down), 1)
    return np.minimum(np.interp(np.degrees(roll), *_TILT_BY_ROLL) + np.interp(away, *_TILT_BY_PITCH), 1)
