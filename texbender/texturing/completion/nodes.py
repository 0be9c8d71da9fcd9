"""A coarse stand-in for the texels: one node for each piece of a smooth patch within a grid cell."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.sparse import coo_matrix, diags
from scipy.sparse.linalg import splu
from scipy.spatial import cKDTree

from texbender.arrays import Array, compiled, dot, length, sum_by, unit
from texbender.recovery.surface import Surface

WITHIN_PATCH, OVER_CREASE, BETWEEN_PARTS = range(3)
LEAST_FLOW = np.array([1, 0.02, 0.002])  # for paint that follows the modelling

_NODES_ON_A_PLANE = 14_000
_THROUGH_A_SHEET = 0.2
_CELLS = 1024  # per axis, in a key


@dataclass(frozen=True)
class Nodes:
    cell: float
    keys: Array  # [N], sorted: region, then cell
    of_texel: Array  # [P]
    face: Array  # [N], one of those that the node covers
    anchors: Array  # [N, 3]: a point on that face
    points: Array  # [N, 3]: the middle, which may lie a little off a curved surface
    normals: Array  # [N, 3]
    area: Array  # [N], summing to one
    patch: Array  # [N]
    part: Array  # [N]

    @classmethod
    def gather(cls, surface: Surface, face: Array, points: Array) -> "Nodes":
        """From the texels' faces [P] and points [P, 3]."""
        cell = float(np.clip(np.sqrt(surface.area.sum() / min(_NODES_ON_A_PLANE, len(face) / 4 + 1)), 0.005, 0.06))
        # Specks of patches, as on a noisy scan, are pooled by the way they face.
        speck = np.bincount(surface.patch, surface.area)[surface.patch] < 0.2 * cell**2
        facing = (surface.normals @ np.kron(np.eye(3), [[1], [-1]]).T).argmax(1)
        region = np.where(speck, facing, surface.patch + 6)
        keys, first, of_texel = np.unique(_keys(region[face], points, cell), return_index=True, return_inverse=True)
        count = np.bincount(of_texel)
        middle = sum_by(of_texel, points, len(keys)) / count[:, None]
        normals = unit(sum_by(of_texel, surface.normals.astype(np.float32)[face], len(keys)))
        area = (
            np.bincount(of_texel, (surface.area / np.maximum(np.bincount(face, minlength=len(region)), 1))[face])
            + 1e-12
        )
        own = face[first]
        area /= area.sum()
        return cls(
            cell, keys, of_texel, own, points[first], middle, normals, area, surface.patch[own], surface.part[own]
        )

    def __len__(self) -> int:
        return len(self.keys)

    def mean(self, values: Array, weight: Array) -> tuple[Array, Array]:
        """Each node's weighted mean of the texels' `values` [P, C], and its mean weight."""
        total = np.bincount(self.of_texel, weight)
        mean = sum_by(self.of_texel, values * weight[:, None], len(self)) / np.maximum(total, 1e-12)[:, None]
        return mean, total / np.bincount(self.of_texel)

    def around(self, own: Array, points: Array) -> tuple[Array, Array]:
        """For points [P, 3] in the nodes `own`: the eight nodes of their patch around each, and trilinear weights."""
        return _around(self._neighbours, self.keys, own, points, self.cell)

    def widened(self, chosen: Array) -> Array:
        """[N] booleans: the `chosen` nodes, and their neighbours on the same patch."""
        wider = np.zeros(len(self) + 1, bool)
        wider[self._neighbours[chosen]] = True
        return wider[:-1]

    def thinned(self, index: Array, cells: float) -> tuple[Array, Array]:
        """Of the nodes numbered `index`, one for each patch within so many `cells`; and which stands for each."""
        region = self.keys[index] // _CELLS**3
        keys = _keys(region, self.points[index], cells * self.cell)
        _, first, group = np.unique(keys, return_index=True, return_inverse=True)
        return index[first], group

    @cached_property
    def _neighbours(self) -> Array:
        """[N, 27]: nodes of the same region in the cells around, or -1."""
        steps = (np.indices((3, 3, 3)).reshape(3, -1).T - 1) @ [_CELLS**2, _CELLS, 1]
        wanted = self.keys[:, None] + steps
        found = np.searchsorted(self.keys, wanted).clip(0, len(self) - 1)
        return np.where(self.keys[found] == wanted, found, -1)

    @cached_property
    def tree(self) -> cKDTree:
        return cKDTree(self.keyed(self.points, self.normals))

    def keyed(self, points: Array, normals: Array) -> Array:
        return np.c_[points, 2 * self.cell * normals]

    @cached_property
    def links(self) -> tuple[Array, Array, Array]:
        """Neighbours [E] and [E], and what lies between them [E]: WITHIN_PATCH, OVER_CREASE or BETWEEN_PARTS."""
        own, slot = np.nonzero(self._neighbours[:, :13] >= 0)
        within = np.c_[own, self._neighbours[own, slot]]
        within = within[length(self.points[within[:, 0]] - self.points[within[:, 1]]) < 1.5 * self.cell]
        distance, nearest = cKDTree(self.points).query(self.points, range(1, 8), distance_upper_bound=1.2 * self.cell)
        across = np.c_[np.nonzero(np.isfinite(distance))[0], nearest[np.isfinite(distance)]]
        region = self.keys // _CELLS**3
        across = across[region[across[:, 0]] != region[across[:, 1]]]
        crossing = np.where(self.part[across[:, 0]] == self.part[across[:, 1]], OVER_CREASE, BETWEEN_PARTS)
        a, b = np.r_[within, across].T
        return a, b, np.r_[np.full(len(within), WITHIN_PATCH), crossing]

    def diffuse(self, values: Array, hold: Array, flow: Array = LEAST_FLOW) -> Array:
        """The smoothest field [N, C] along the surface that stays near `values` as firmly as `hold` [N] > 0 says.

        `flow` [3] says how freely it passes each kind of link.
        """
        a, b, kind = self.links
        weight = flow[kind] * np.where(dot(self.normals[a], self.normals[b]) < -0.5, _THROUGH_A_SHEET, 1)
        links = coo_matrix((weight, (a, b)), (len(self),) * 2)
        links = links + links.T
        system = (diags(np.asarray(links.sum(1)).ravel() + hold) - links).tocsc()
        solver = splu(system, "MMD_AT_PLUS_A", diag_pivot_thresh=0, options={"SymmetricMode": True})
        return solver.solve(values * hold[:, None])


@compiled
def _keys(region: Array, points: Array, cell: float) -> Array:
    keys = region.astype(np.int64)
    for i in range(len(points)):
        for axis in range(3):
            keys[i] = keys[i] * _CELLS + int(np.floor(points[i, axis] / cell + _CELLS / 2 + 0.37))
    return keys


@compiled
def _around(neighbours: Array, keys: Array, own: Array, points: Array, cell: float) -> tuple[Array, Array]:
    nodes, weights = np.empty((len(own), 8), np.int32), np.zeros((len(own), 8), np.float32)
    offset = np.empty(3)
    for i in range(len(own)):
        for axis in range(3):
            index = keys[own[i]] // _CELLS ** (2 - axis) % _CELLS
            offset[axis] = points[i, axis] / cell + _CELLS / 2 + 0.37 - index - 0.5
        total = 0.0
        for corner in range(8):
            slot, weight = 0, 1.0
            for axis in range(3):
                away = corner >> axis & 1
                slot = 3 * slot + 1 + away * (1 if offset[axis] > 0 else -1)
                weight *= abs(offset[axis]) if away else 1 - abs(offset[axis])
            found = neighbours[own[i], slot]
            nodes[i, corner] = found if found >= 0 else own[i]
            weights[i, corner] = weight if found >= 0 else 0
            total += weights[i, corner]
        for corner in range(8):
            weights[i, corner] /= total
    return nodes, weights
