"""Quick drawings of the mesh: its outline and creases. The search makes thousands, too many for ray casting."""

from dataclasses import dataclass

import cv2
import numpy as np

from texbender.alignment.pose.model import Pose
from texbender.arrays import Array, compiled, dot, label_rows, length, sum_by, unit
from texbender.assets.topology import area_vectors

STEP_PIXELS = 6  # a jump in depth of this many pixels' width is an edge
_STEP_SHARPNESS = 0.8  # of such a jump, where the outline has 1
_FLAT_EDGE_SHARPNESS = 0.15  # colours often change at an edge between faces even where the surface is flat
_LEAST_SHARPNESS = 0.45  # of an edge that a picture is expected to show: a bend of about 18°
_FIRST_CELL_AREA = 0.375  # of the mean area that the faces will have; too small, so that the grid grows to fit
_CELL_GROWTH = 1.25  # in width, at each try


@dataclass(frozen=True)
class Sketch:
    """A proxy, drawn in one pose."""

    face: Array  # [H, W], -1 on the background
    nearness: Array  # [H, W]
    proxy: "Proxy"
    pose: Pose

    @property
    def silhouette(self) -> Array:
        """[H, W]: 1 where the mesh is, and 0 elsewhere."""
        return (self.face >= 0).astype(np.float32)

    def normals(self) -> Array:
        """[H, W, 3]: the normal under each pixel, on the side that faces the camera."""
        planes = self.proxy.planes
        return (planes[:, :3] * np.where(planes @ self._eye > 0, 1, -1)[:, None]).take(self.face, 0)

    def edges(self) -> tuple[Array, Array]:
        """Find the outline, creases and inner contours.

        Returns:
            How likely a visible edge is at each inner pixel, [H, W]; and the outline and sharp edges as rows [P, 4] of
            column, row, nearness and whether it is outline.
        """
        strength = np.zeros(self.face.shape, np.float32)
        rows = np.empty((2 * self.face.size, 4), np.float32)
        step = float(STEP_PIXELS * self.pose.perspective / self.pose.scale)
        count = _find_edges(self.face, self.nearness, self.proxy.planes, self._eye, step, strength, rows)
        return strength, rows[:count].copy()

    @property
    def _eye(self) -> Array:
        """[4]: the camera's position, in homogeneous coordinates."""
        off_axis_x, off_axis_y = self.pose.off_axis
        return np.append(np.array([-off_axis_x, -off_axis_y, -1]) @ self.pose.rotation, self.pose.perspective)


@dataclass(frozen=True)
class Proxy:
    """A mesh with few enough faces to be drawn quickly."""

    vertices: Array  # [V, 3]
    faces: Array  # [F, 3]
    planes: Array  # [F, 4]: each face's normal, and the origin's height over its plane
    up: Array | None = None  # [3], if the user has named it

    @classmethod
    def of(cls, vertices: Array, faces: Array, most_faces: int, up: Array | None = None) -> "Proxy":
        """Simplify a mesh, if need be, by merging the vertices in each cell of a grid.

        Args:
            vertices: [V, 3], in the unit frame.
            faces: [F, 3].
            most_faces: How many may be left.
            up: [3], if the user has named it.

        Returns:
            The proxy.
        """
        points = vertices
        kept = faces
        area = length(area_vectors(vertices[faces])).sum()
        cell = float(np.sqrt(_FIRST_CELL_AREA * area / most_faces))
        while len(kept) > most_faces:
            first, cluster = label_rows(np.floor(vertices / cell).astype(np.int64))
            points = sum_by(cluster, vertices, len(first)) / np.bincount(cluster)[:, None]
            kept = cluster[faces]
            kept = kept[(kept[:, 0] != kept[:, 1]) & (kept[:, 1] != kept[:, 2]) & (kept[:, 2] != kept[:, 0])]
            kept = kept[label_rows(np.sort(kept, 1))[0]]
            cell *= _CELL_GROWTH
        normals = unit(area_vectors(points[kept]))
        planes = np.c_[normals, -dot(normals, points[kept[:, 0]])]
        return cls(np.ascontiguousarray(points, float), np.ascontiguousarray(kept, np.uint32), planes, up)

    def sketch(self, pose: Pose, width: int, height: int) -> Sketch:
        """Return the mesh drawn in `pose`, in a picture of that `width` and `height`."""
        face = np.full((height, width), -1, np.int32)
        nearness = np.zeros((height, width), np.float32)
        shown = np.empty((len(self.vertices), 3))
        cells = np.empty((len(self.vertices), 2), np.int32)
        _place(self.vertices, pose.projection, float(width), float(height), shown, cells)
        _rasterise(shown, cells, self.faces, face, nearness)
        return Sketch(face, nearness, self, pose)

    def cover(self, pose: Pose, shape: tuple[int, ...]) -> Array:
        """[H, W]: the share of each pixel that the mesh covers in `pose`, in a picture of that `shape`."""
        doubled = self.sketch(pose.zoomed(2), 2 * shape[1], 2 * shape[0])
        return cv2.resize(doubled.silhouette, shape[1::-1], interpolation=cv2.INTER_AREA)


@compiled
def _place(vertices: Array, projection: Array, width: float, height: float, shown: Array, cells: Array) -> None:
    """Fill in each vertex's column, row and nearness, `shown` [V, 3], and the next pixel centre, `cells` [V, 2]."""
    for i in range(len(vertices)):
        x = vertices[i, 0]
        y = vertices[i, 1]
        z = vertices[i, 2]
        nearness = 1 / (projection[2, 0] * x + projection[2, 1] * y + projection[2, 2] * z + projection[2, 3])
        column = (projection[0, 0] * x + projection[0, 1] * y + projection[0, 2] * z + projection[0, 3]) * nearness
        row = (projection[1, 0] * x + projection[1, 1] * y + projection[1, 2] * z + projection[1, 3]) * nearness
        shown[i, 0] = column
        shown[i, 1] = row
        shown[i, 2] = nearness
        cells[i, 0] = np.ceil(min(column, width)) if column > 0 else 0.0
        cells[i, 1] = np.ceil(min(row, height)) if row > 0 else 0.0


@compiled
def _rasterise(shown: Array, cells: Array, faces: Array, owner: Array, nearness: Array) -> None:
    """Fill in the nearest face at each pixel's centre, `owner` [H, W], and its `nearness` [H, W]."""
    width = float(owner.shape[1])
    for face in range(len(faces)):
        a = faces[face, 0]
        b = faces[face, 1]
        c = faces[face, 2]
        # Most triangles of a small drawing fall between the pixels' centres.
        between_columns = (cells[a, 0] == cells[b, 0]) & (cells[a, 0] == cells[c, 0])
        between_rows = (cells[a, 1] == cells[b, 1]) & (cells[a, 1] == cells[c, 1])
        if between_columns | between_rows:
            continue
        a, b = (b, a) if shown[a, 1] > shown[b, 1] else (a, b)
        b, c = (c, b) if shown[b, 1] > shown[c, 1] else (b, c)
        a, b = (b, a) if shown[a, 1] > shown[b, 1] else (a, b)
        x0 = shown[a, 0]
        y0 = shown[a, 1]
        x1 = shown[b, 0] - x0
        y1 = shown[b, 1] - y0
        x2 = shown[c, 0] - x0
        y2 = shown[c, 1] - y0
        area = x1 * y2 - x2 * y1
        is_in_front = (shown[a, 2] > 0) & (shown[b, 2] > 0) & (shown[c, 2] > 0)
        if not (is_in_front & (abs(area) > 1e-12)):
            continue
        top_nearness = shown[a, 2]
        per_x = ((shown[b, 2] - top_nearness) * y2 - (shown[c, 2] - top_nearness) * y1) / area
        per_y = ((shown[c, 2] - top_nearness) * x1 - (shown[b, 2] - top_nearness) * x2) / area
        long_slope = x2 / y2
        upper_slope = x1 / y1
        lower_slope = (x2 - x1) / (y2 - y1)
        for row in range(cells[a, 1], cells[c, 1]):
            y = row - y0
            long = x0 + long_slope * y
            short = x0 + (upper_slope * y if row < cells[b, 1] else x1 + lower_slope * (y - y1))
            long = min(max(long, 0.0), width)
            short = min(max(short, 0.0), width)
            for column in range(int(np.ceil(min(long, short))), int(np.ceil(max(long, short)))):
                value = top_nearness + per_x * (column - x0) + per_y * y
                if value > nearness[row, column]:
                    nearness[row, column] = value
                    owner[row, column] = face


@compiled
def _find_edges(
    face: Array, nearness: Array, planes: Array, eye: Array, step: float, strength: Array, rows: Array
) -> int:
    """Fill in `strength` and `rows` as `Sketch.edges` returns them, and count the rows. `step` is in nearness."""
    count = 0
    for y in range(face.shape[0] - 1):
        for x in range(face.shape[1] - 1):
            for dy in range(2):
                dx = 1 - dy
                a = face[y, x]
                b = face[y + dy, x + dx]
                if a == b:
                    continue
                here = float(nearness[y, x])
                there = float(nearness[y + dy, x + dx])
                is_outline = (a < 0) | (b < 0)
                sharpness = 1.0
                if not is_outline:
                    cosine = planes[a, 0] * planes[b, 0] + planes[a, 1] * planes[b, 1] + planes[a, 2] * planes[b, 2]
                    side_a = side_b = 0.0
                    for axis in range(4):
                        side_a += planes[a, axis] * eye[axis]
                        side_b += planes[b, axis] * eye[axis]
                    cosine = cosine if (side_a > 0) == (side_b > 0) else -cosine  # as both face the camera
                    sharpness = min(np.sqrt(max(1 - cosine, 0.0)) * 2, 1.0)
                    sharpness = max(sharpness, _STEP_SHARPNESS if abs(here - there) > step else _FLAT_EDGE_SHARPNESS)
                    strength[y, x] = max(np.float64(strength[y, x]), sharpness)
                    strength[y + dy, x + dx] = max(np.float64(strength[y + dy, x + dx]), sharpness)
                if sharpness > _LEAST_SHARPNESS:
                    rows[count, 0] = x + dx / 2
                    rows[count, 1] = y + dy / 2
                    rows[count, 2] = here if here > there else there
                    rows[count, 3] = is_outline
                    count += 1
    return count
