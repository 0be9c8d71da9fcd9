"""The flexible dual grid: in each active voxel, the point that best stands for the surface, and its crossed edges."""

from dataclasses import dataclass

import numpy as np

from texbender.arrays import Array, compiled, length, unit
from texbender.assets.topology import area_vectors
from texbender.voxels.crossings import FIRST_CAPACITY, Occupancy, crossings_of, voxel_beside, voxel_number
from texbender.voxels.frame import to_grid

# TRELLIS.2's weights, against 1 for the distance to a face's plane.
_BOUNDARY_WEIGHT = 0.2  # on the distance to an open edge
_CENTRING_WEIGHT = 0.01  # on the distance to each crossing
_SHORTEST_EDGE = 1e-6  # of the grid's side; a shorter one has no direction


@dataclass(frozen=True)
class DualGrid:
    """The shape encoder's input."""

    coords: Array  # [N, 3], sorted
    offsets: Array  # [N, 3], from 0 to 1 within the voxel
    flags: Array  # [N, 3]: whether the surface crosses each edge that ends at the voxel's highest corner


def dual_grid(vertices: Array, faces: Array, resolution: int, occupancy: Occupancy | None = None) -> DualGrid:
    """Voxelise a mesh as TRELLIS.2 does.

    Args:
        vertices: [V, 3], in the model's frame.
        faces: [F, 3].
        resolution: The grid's side.
        occupancy: The mesh's, if it has been made already.

    Returns:
        The grid.
    """
    points = to_grid(vertices, resolution)
    corners = points[faces]
    occupancy = occupancy or Occupancy.of(corners, resolution)
    grid = occupancy.bits, occupancy.before, resolution
    # Each voxel's energy is qᵀAq − 2bᵀq in its own coordinates, held as the rows [A | b].
    energy = np.zeros((len(occupancy), 3, 4))
    flags = np.zeros((len(occupancy), 3), bool)
    normals = unit(area_vectors(corners))
    _add_crossings(corners, normals, *grid, energy, flags)
    _add_overlaps(corners, normals, *grid, energy)
    _add_boundaries(_boundary_edges(points, faces, _SHORTEST_EDGE * resolution), *grid, energy)
    return DualGrid(occupancy.coords(), _minimise(energy), flags)


def _boundary_edges(points: Array, faces: Array, shortest: float) -> Array:
    sides = np.sort(np.stack([faces, np.roll(faces, -1, 1)], 2).reshape(-1, 2), 1).astype(np.int64)
    keys, counts = np.unique(sides[:, 0] * len(points) + sides[:, 1], return_counts=True)
    edges = points[np.stack(np.divmod(keys[counts == 1], len(points)), 1)]
    return edges[length(edges[:, 1] - edges[:, 0]) >= shortest]


@compiled
def _add_plane(energy: Array, n: Array, p: Array, x: int, y: int, z: int, weight: float) -> None:
    height = n[0] * (p[0] - x) + n[1] * (p[1] - y) + n[2] * (p[2] - z)
    for i in range(3):
        for j in range(3):
            energy[i, j] += weight * n[i] * n[j]
        energy[i, 3] += weight * n[i] * height


@compiled
def _add_point(energy: Array, p: Array, x: int, y: int, z: int, weight: float) -> None:
    for i, corner in enumerate((x, y, z)):
        energy[i, i] += weight
        energy[i, 3] += weight * (p[i] - corner)


@compiled
def _add_crossings(
    corners: Array, normals: Array, bits: Array, before: Array, size: int, energy: Array, flags: Array
) -> None:
    found = np.empty((FIRST_CAPACITY, 4))
    point = np.empty(3)
    for face in range(len(corners)):
        found, count = crossings_of(corners[face], size, found)
        for crossing in found[:count]:
            c = int(crossing[0])
            point[c] = crossing[3]
            point[(c + 1) % 3] = crossing[1]
            point[(c + 2) % 3] = crossing[2]
            for which in range(4):
                x, y, z = voxel_beside(crossing, which)
                voxel = voxel_number(bits, before, size, x, y, z)
                flags[voxel, c] |= which == 0
                _add_plane(energy[voxel], normals[face], corners[face, 0], x, y, z, 1.0)
                _add_point(energy[voxel], point, x, y, z, _CENTRING_WEIGHT)


@compiled
def _overlaps(triangle: Array, n: Array, cell: Array) -> bool:
    """The separating-axis test against a closed unit cube that lies within the triangle's box."""
    height = 0.0
    for i in range(3):
        height += n[i] * (cell[i] + 0.5 - triangle[0, i])
    if abs(height) > (abs(n[0]) + abs(n[1]) + abs(n[2])) / 2:
        return False
    for c in range(3):
        a = (c + 1) % 3
        b = (c + 2) % 3
        for side in range(3):
            p = triangle[side]
            q = triangle[(side + 1) % 3]
            inward_a, inward_b = (p[b] - q[b], q[a] - p[a]) if n[c] >= 0 else (q[b] - p[b], p[a] - q[a])
            if inward_a * (cell[a] - p[a]) + inward_b * (cell[b] - p[b]) + max(inward_a, 0) + max(inward_b, 0) < 0:
                return False
    return True


@compiled
def _add_overlaps(corners: Array, normals: Array, bits: Array, before: Array, size: int, energy: Array) -> None:
    cell = np.empty(3, np.int64)
    for face in range(len(corners)):
        triangle = corners[face]
        n = normals[face]
        c = int(np.abs(n).argmax())
        if n[c] == 0:
            continue
        a = (c + 1) % 3
        b = (c + 2) % 3
        lowest = int(triangle[:, c].min())
        highest = int(triangle[:, c].max())
        for i in range(int(triangle[:, a].min()), int(triangle[:, a].max()) + 1):
            for j in range(int(triangle[:, b].min()), int(triangle[:, b].max()) + 1):
                # Along its steepest axis the plane can only meet the few voxels around its height in this column.
                height = triangle[0, c] - (n[a] * (i + 0.5 - triangle[0, a]) + n[b] * (j + 0.5 - triangle[0, b])) / n[c]
                for k in range(max(int(np.floor(height)) - 2, lowest), min(int(np.floor(height)) + 1, highest) + 1):
                    cell[a] = i
                    cell[b] = j
                    cell[c] = k
                    if _overlaps(triangle, n, cell):
                        voxel = voxel_number(bits, before, size, cell[0], cell[1], cell[2])
                        if voxel >= 0:
                            _add_plane(energy[voxel], n, triangle[0], cell[0], cell[1], cell[2], 1.0)


@compiled
def _add_boundaries(edges: Array, bits: Array, before: Array, size: int, energy: Array) -> None:
    for edge in edges:
        span = edge[1] - edge[0]
        direction = span / np.sqrt((span * span).sum())
        cell = np.floor(edge[0]).astype(np.int64)
        while True:
            x = cell[0]
            y = cell[1]
            z = cell[2]
            voxel = voxel_number(bits, before, size, x, y, z)
            if voxel >= 0:  # distance to a line is distance to a point on it, less the part along it
                _add_point(energy[voxel], edge[0], x, y, z, _BOUNDARY_WEIGHT)
                _add_plane(energy[voxel], direction, edge[0], x, y, z, -_BOUNDARY_WEIGHT)
            soonest = np.inf
            axis = 0
            for i in range(3):
                leaves = (cell[i] + (span[i] > 0) - edge[0, i]) / span[i]
                if span[i] != 0 and leaves <= soonest:
                    soonest = leaves
                    axis = i
            if soonest > 1:
                break
            cell[axis] += 1 if span[axis] > 0 else -1


@compiled
def _minimise(energy: Array) -> Array:
    """The exact minimum over the cube: each coordinate is free, at 0 or at 1, and all 27 cases are tried."""
    best = np.empty((len(energy), 3), np.float32)
    system = np.empty((3, 4))
    q = np.empty(3)
    for voxel in range(len(energy)):
        lowest = np.inf
        for case in range(3**3):
            for i in range(3):
                state = case // 3**i % 3
                for j in range(4):
                    system[i, j] = energy[voxel, i, j] if state == 0 else (state - 1.0 if j == 3 else 1.0 * (i == j))
            for i in range(3):  # the centring term makes A positive definite, so no pivot is zero
                for row in range(3):
                    if row != i:
                        factor = system[row, i] / system[i, i]
                        for j in range(4):
                            system[row, j] -= factor * system[i, j]
            value = 0.0
            for i in range(3):
                q[i] = system[i, 3] / system[i, i]
            if min(q[0], q[1], q[2]) < 0 or max(q[0], q[1], q[2]) > 1:
                continue
            for i in range(3):
                e = energy[voxel, i]
                value += q[i] * (e[0] * q[0] + e[1] * q[1] + e[2] * q[2] - 2 * e[3])
            if value < lowest:
                lowest = value
                best[voxel, 0] = q[0]
                best[voxel, 1] = q[1]
                best[voxel, 2] = q[2]
            if case == 0:
                break
    return best
