"""Quick drawings of the mesh: its outline and creases. The search makes thousands, too many for ray casting."""

from dataclasses import dataclass

import cv2
import numpy as np

from texbender.arrays import Array, compiled, label_rows, sum_by, unit
from texbender.assets.topology import area_vectors
from texbender.recovery.pose.model import Pose

STEP_PIXELS = 6  # a jump in depth of this many pixels' width is an edge
_STEP_SHARPNESS = 0.8
_FLAT_EDGE_SHARPNESS = 0.15  # colours often change at an edge between faces even where the surface is flat
_LEAST_SHARPNESS = 0.45  # of an edge that a picture is expected to show: a bend of about 18°
_CELL_GROWTH = 1.25


@dataclass(frozen=True)
class Sketch:
    face: Array  # [H, W], -1 on the background
    nearness: Array  # [H, W]
    normals: Array  # [F, 3], facing the camera
    pose: Pose

    @property
    def silhouette(self) -> Array:
        return (self.face >= 0).astype(np.float32)

    def edges(self) -> tuple[Array, Array]:
        """How likely a visible edge is at each inner pixel, [H, W]; and the outline and sharp edges as rows [P, 4] of
        column, row, nearness and whether it is outline."""
        return _edges(self.face, self.nearness, self.normals, self.pose.perspective / self.pose.scale)


@dataclass(frozen=True)
class Proxy:
    vertices: Array
    faces: Array
    normals: Array

    @classmethod
    def of(cls, vertices: Array, faces: Array, most_faces: int) -> "Proxy":
        """Simplified, if need be, by merging the vertices in each cell of a grid."""
        points = vertices
        kept = faces
        cell = float(np.sqrt(1.5 * np.linalg.norm(area_vectors(vertices[faces]), axis=1).sum() / most_faces)) / 2
        while len(kept) > most_faces:
            first, cluster = label_rows(np.floor(vertices / cell).astype(np.int64))
            points = sum_by(cluster, vertices, len(first)) / np.bincount(cluster)[:, None]
            kept = cluster[faces]
            kept = kept[(kept != np.roll(kept, 1, 1)).all(1)]
            kept = kept[label_rows(np.sort(kept, 1))[0]]
            cell *= _CELL_GROWTH
        return cls(points, np.ascontiguousarray(kept), unit(area_vectors(points[kept])))

    def sketch(self, pose: Pose, width: int, height: int) -> Sketch:
        face, nearness = _rasterise(pose.project(self.vertices), self.faces, width, height)
        position = pose.towards_camera / pose.perspective
        return Sketch(face, nearness, _facing(self.normals, self.vertices, self.faces, position), pose)

    def cover(self, pose: Pose, shape: tuple[int, ...]) -> Array:
        """[H, W]: the share of each pixel that the mesh covers, in a picture of that `shape`."""
        face, _ = _rasterise(pose.zoomed(2).project(self.vertices), self.faces, 2 * shape[1], 2 * shape[0])
        return cv2.resize((face >= 0).astype(np.float32), shape[1::-1], interpolation=cv2.INTER_AREA)


@compiled
def _facing(normals: Array, vertices: Array, faces: Array, position: Array) -> Array:
    turned = np.empty((len(normals), 3))
    for f in range(len(normals)):
        side = 0.0
        for axis in range(3):
            side += normals[f, axis] * (position[axis] - vertices[faces[f, 0], axis])
        for axis in range(3):
            turned[f, axis] = normals[f, axis] if side > 0 else -normals[f, axis]
    return turned


@compiled
def _rasterise(at: Array, faces: Array, width: int, height: int) -> tuple[Array, Array]:
    owner = np.full((height, width), -1, np.int32)
    nearness = np.zeros((height, width), np.float32)
    for f in range(len(faces)):
        a, b, c = faces[f, 0], faces[f, 1], faces[f, 2]
        # Most triangles of a small drawing fall between the pixels' centres.
        rows = np.ceil(max(at[a, 1], at[b, 1], at[c, 1])) - np.ceil(min(at[a, 1], at[b, 1], at[c, 1]))
        columns = np.ceil(max(at[a, 0], at[b, 0], at[c, 0])) - np.ceil(min(at[a, 0], at[b, 0], at[c, 0]))
        if rows * columns == 0 or min(at[a, 2], at[b, 2], at[c, 2]) <= 0:  # or it reaches behind the camera
            continue
        if at[a, 1] > at[b, 1]:
            a, b = b, a
        if at[b, 1] > at[c, 1]:
            b, c = c, b
        if at[a, 1] > at[b, 1]:
            a, b = b, a
        x0, y0, x1, y1, x2, y2 = at[a, 0], at[a, 1], at[b, 0], at[b, 1], at[c, 0], at[c, 1]
        top, bottom = max(int(np.ceil(y0)), 0), min(int(np.ceil(y2)), height)
        area = (x1 - x0) * (y2 - y0) - (x2 - x0) * (y1 - y0)
        if top >= bottom or abs(area) < 1e-12:
            continue
        per_x = ((at[b, 2] - at[a, 2]) * (y2 - y0) - (at[c, 2] - at[a, 2]) * (y1 - y0)) / area
        per_y = ((at[c, 2] - at[a, 2]) * (x1 - x0) - (at[b, 2] - at[a, 2]) * (x2 - x0)) / area
        for y in range(top, bottom):
            long = x0 + (x2 - x0) * (y - y0) / (y2 - y0)
            short = x0 + (x1 - x0) * (y - y0) / (y1 - y0) if y < y1 else x1 + (x2 - x1) * (y - y1) / (y2 - y1)
            for x in range(max(int(np.ceil(min(long, short))), 0), min(int(np.ceil(max(long, short))), width)):
                value = at[a, 2] + per_x * (x - x0) + per_y * (y - y0)
                if value > nearness[y, x]:
                    nearness[y, x], owner[y, x] = value, f
    return owner, nearness


@compiled
def _edges(face: Array, nearness: Array, normals: Array, nearness_per_pixel: float) -> tuple[Array, Array]:
    height, width = face.shape
    strength = np.zeros((height, width), np.float32)
    rows = np.empty((2 * height * width, 4), np.float32)
    count = 0
    for y in range(height - 1):
        for x in range(width - 1):
            for dy in range(2):
                dx = 1 - dy
                a, b = face[y, x], face[y + dy, x + dx]
                if a == b:
                    continue
                here, there = nearness[y, x], nearness[y + dy, x + dx]
                sharp = 1.0
                if a >= 0 and b >= 0:
                    cosine = (
                        normals[a, 0] * normals[b, 0] + normals[a, 1] * normals[b, 1] + normals[a, 2] * normals[b, 2]
                    )
                    sharp = min(np.sqrt(max(1 - cosine, 0.0)) * 2, 1.0)
                    if abs(here - there) > STEP_PIXELS * nearness_per_pixel:
                        sharp = max(sharp, _STEP_SHARPNESS)
                    likely = max(sharp, _FLAT_EDGE_SHARPNESS)
                    strength[y, x] = max(strength[y, x], likely)
                    strength[y + dy, x + dx] = max(strength[y + dy, x + dx], likely)
                if sharp > _LEAST_SHARPNESS:
                    rows[count, 0], rows[count, 1] = x + dx / 2, y + dy / 2
                    rows[count, 2], rows[count, 3] = max(here, there), min(a, b) < 0
                    count += 1
    return strength, rows[:count].copy()
