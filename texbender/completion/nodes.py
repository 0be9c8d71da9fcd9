"""A coarse stand-in for the texels: one node for each piece of a smooth patch within a grid cell."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.sparse import coo_matrix, diags
from scipy.sparse.linalg import splu
from scipy.spatial import cKDTree

from texbender.arrays import Array, compiled, dot, label_rows, length, sum_by, unit
from texbender.geometry.surface import Surface
from texbender.parallel import in_threads, slices

WITHIN_PATCH, OVER_CREASE, BETWEEN_PARTS = range(3)  # what lies between two linked nodes
LEAST_FLOW = np.array([1, 0.02, 0.002])  # of colour through each, for paint that follows the modelling

_NODES_ON_A_PLANE = 14_000  # of the mesh's area; curves and small patches add more
_LEAST_TEXELS = 4  # to a node
_CELL_RANGE = 0.005, 0.06  # mesh radii
_CELLS = 1024  # per axis, in a key
_GRID_SHIFT = _CELLS / 2 + 0.37  # cells; the fraction keeps faces at round coordinates off the cells' walls
_SPECK = 0.2  # of a cell's side squared; smaller patches are pooled
_FACINGS = np.kron(np.eye(3), [[1], [-1]])
_CORNERS = 8  # of a cell
_OWN_SLOT = 13  # the middle one of the 27 cells around
_CHUNK = 1 << 16  # texels
_SHARES = 4  # of the texels are summed apart, whatever the threads, so that rounding is always the same

_FLAT = 0.9  # the length of a patch's mean normal
_LARGE_PATCH = 0.02  # of the surface

_WITHIN_REACH = 1.5  # cells, between the middles of linked nodes on one patch
_ACROSS_REACH = 1.2  # and on two
_ACROSS_NEIGHBOURS = 7
_SOLVER_PANEL = 4  # columns; SuperLU's default suits denser systems, and takes half as long again
_THROUGH_A_SHEET = 0.2  # of the flow, between nodes that face opposite ways


@dataclass(frozen=True)
class Nodes:
    """N nodes that stand for P texels."""

    cell: float  # mesh radii
    keys: Array  # [N], sorted: region, then cell
    of_texel: Array  # [P]
    face: Array  # [N], one of those that the node covers
    anchors: Array  # [N, 3]: a point on that face
    points: Array  # [N, 3]: the middle, which may lie a little off a curved surface
    normals: Array  # [N, 3]
    area: Array  # [N], summing to one
    patch: Array  # [N]
    part: Array  # [N]
    texels: Array  # [N]: how many each stands for

    @classmethod
    def gather(cls, surface: Surface, face: Array, points: Array) -> "Nodes":
        """The nodes of `surface`, from its texels' `face` [P] and `points` [P, 3]."""
        wanted = min(_NODES_ON_A_PLANE, len(face) / _LEAST_TEXELS + 1)
        cell = float(np.clip(np.sqrt(surface.area.sum() / wanted), *_CELL_RANGE))
        # Specks of patches, as on a noisy scan, are pooled by the way they face.
        is_speck = np.bincount(surface.patch, surface.area)[surface.patch] < _SPECK * cell**2
        region = np.where(is_speck, (surface.normals @ _FACINGS.T).argmax(1), surface.patch + len(_FACINGS))
        # Texels come in rows, so runs of them share a node, and sorting the runs is enough.
        runs = in_threads(lambda part: _runs(region, face, points, cell, part), slices(len(face), _CHUNK))
        starts, run_keys = (np.concatenate(pieces) for pieces in zip(*runs, strict=True))
        first, of_run = label_rows(run_keys[:, None])
        keys = run_keys[first]
        first = starts[first]
        run_length = np.diff(starts, append=len(face))
        of_texel = np.repeat(of_run.astype(np.int32), run_length)
        texels = np.bincount(of_run, run_length)
        texel_area = surface.area / np.maximum(np.bincount(face, minlength=len(region)), 1)
        by_face = np.c_[surface.normals, texel_area].astype(np.float32)
        middles = _summed(of_texel, len(keys), lambda part: (points[part], None))[:, :3] / texels[:, None]
        sums = _summed(of_texel, len(keys), lambda part: (by_face.take(face[part], 0), None))
        area = sums[:, 3] + 1e-12
        own = face[first]
        return cls(
            cell=cell,
            keys=keys,
            of_texel=of_texel,
            face=own,
            anchors=points[first],
            points=middles,
            normals=unit(sums[:, :3]),
            area=area / area.sum(),
            patch=surface.patch[own],
            part=surface.part[own],
            texels=texels,
        )

    def __len__(self) -> int:
        return len(self.keys)

    def mean(self, values: Array, weight: Array) -> tuple[Array, Array]:
        """Each node's mean [N, C] of the texels' `values` [P, C] by `weight` [P], and its mean weight [N]."""
        return self.mean_of(lambda part: values[part], weight)

    def mean_of(self, values_at: Callable[[slice], Array], weight: Array) -> tuple[Array, Array]:
        """The same as `mean` by `weight`, for values that `values_at` works out for one slice of texels at a time."""
        sums = _summed(self.of_texel, len(self), lambda part: (values_at(part), weight[part]))
        total = sums[:, -1]
        return sums[:, :-1] / np.maximum(total, 1e-12)[:, None], total / self.texels

    def around(self, own: Array, points: Array) -> tuple[Array, Array]:
        """For `points` [P, 3] in the nodes `own`: the nodes [P, 8] of their patch around each, and their weights."""
        offset = (points - self._cell_middles.take(own, 0)).astype(np.float32, copy=False) / np.float32(self.cell)
        nodes = np.empty((len(own), _CORNERS), np.int32)
        weights = np.empty((len(own), _CORNERS), np.float32)
        _fill_corners(self._neighbours, np.ascontiguousarray(own, np.int32), offset, nodes, weights)
        return nodes, weights

    def widened(self, chosen: Array) -> Array:
        """[N] booleans: the `chosen` nodes, and their neighbours on the same patch."""
        wider = np.zeros(len(self) + 1, bool)
        wider[self._neighbours[chosen]] = True
        return wider[:-1]

    def thinned(self, index: Array, cells: float) -> tuple[Array, Array]:
        """One of the nodes numbered `index` for each patch within so many `cells`, and which stands for each."""
        keys = _keys(self._region[index], self.points[index], cells * self.cell)
        _, first, group = np.unique(keys, return_index=True, return_inverse=True)
        return index[first], group

    def nearest(self, points: Array, normals: Array, reach: float) -> Array:
        """[P]: the node nearest each of `points` that faces about as its `normals` do, or -1 if none is in `reach`."""
        distance, node = self._tree.query(self._keyed(points, normals), distance_upper_bound=reach)
        return np.where(np.isfinite(distance), node, -1)

    def patch_mean(self, values: Array) -> Array:
        """[N, C]: for each node, the mean of `values` [N, C] over its patch."""
        return (
            sum_by(self.patch, values * self.area[:, None], self.patch.max() + 1)[self.patch] / self.patch_area[:, None]
        )

    @cached_property
    def patch_area(self) -> Array:
        """[N]: of each node's patch, as a share of the surface."""
        return np.bincount(self.patch, self.area)[self.patch]

    @cached_property
    def is_on_plane(self) -> Array:
        """[N] booleans: whether each node's patch is large and about flat."""
        return (length(self.patch_mean(self.normals)) > _FLAT) & (self.patch_area > _LARGE_PATCH)

    @cached_property
    def links(self) -> tuple[Array, Array, Array]:
        """Neighbours [E] and [E], and what lies between them [E]: WITHIN_PATCH, OVER_CREASE or BETWEEN_PARTS."""
        own, slot = np.nonzero(self._neighbours[:, : self._neighbours.shape[1] // 2] >= 0)
        within = np.c_[own, self._neighbours[own, slot]]
        within = within[length(self.points[within[:, 0]] - self.points[within[:, 1]]) < _WITHIN_REACH * self.cell]
        distance, nearest = cKDTree(self.points).query(
            self.points, _ACROSS_NEIGHBOURS, distance_upper_bound=_ACROSS_REACH * self.cell
        )
        across = np.c_[np.nonzero(np.isfinite(distance))[0], nearest[np.isfinite(distance)]]
        across = across[self._region[across[:, 0]] != self._region[across[:, 1]]]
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
        tuning = {"relax": _SOLVER_PANEL, "panel_size": _SOLVER_PANEL, "options": {"SymmetricMode": True}}
        solver = splu(system, "MMD_AT_PLUS_A", diag_pivot_thresh=0, **tuning)
        return solver.solve(values * hold[:, None])

    @cached_property
    def _region(self) -> Array:
        return self.keys // _CELLS**3

    @cached_property
    def _cell_middles(self) -> Array:
        """[N, 3]."""
        index = self.keys[:, None] // [_CELLS**2, _CELLS, 1] % _CELLS
        return ((index + 0.5 - _GRID_SHIFT) * self.cell).astype(np.float32)

    @cached_property
    def _neighbours(self) -> Array:
        """[N, 27]: nodes of the same region in the cells around, or -1."""
        steps = (np.indices((3, 3, 3)).reshape(3, -1).T - 1) @ [_CELLS**2, _CELLS, 1]
        wanted = steps[:, None] + self.keys
        found = np.searchsorted(self.keys, wanted).clip(0, len(self) - 1)
        return np.ascontiguousarray(np.where(self.keys[found] == wanted, found, -1).T, np.int32)

    @cached_property
    def _tree(self) -> cKDTree:
        return cKDTree(self._keyed(self.points, self.normals))

    def _keyed(self, points: Array, normals: Array) -> Array:
        return np.hstack([points, 2 * self.cell * normals])


def _keys(region: Array, points: Array, cell: float) -> Array:
    index = (points / np.float32(cell) + np.float32(_GRID_SHIFT)).astype(np.int32)
    return region.astype(np.int64) * _CELLS**3 + ((index[:, 0] * _CELLS + index[:, 1]) * _CELLS + index[:, 2])


def _runs(region: Array, face: Array, points: Array, cell: float, part: slice) -> tuple[Array, Array]:
    """Where each run of texels with one key starts, within that `part` of them, and its key. `region` is by face."""
    key = _keys(region.take(face[part]), points[part], cell)
    starts = np.flatnonzero(np.r_[True, key[1:] != key[:-1]])
    return part.start + starts, key[starts]


def _summed(node: Array, count: int, rows_at: Callable[[slice], tuple[Array, Array | None]]) -> Array:
    """[count, C + 1]: sums by `node` [P] of the weighted values [.., C] that `rows_at` gives, and of the weights."""

    def of_share(chunks: list[slice]) -> Array:
        sums = np.zeros((count, rows_at(slice(0, 0))[0].shape[1] + 1))
        for part in chunks:
            values, weight = rows_at(part)
            weight = np.ones(len(values), np.float32) if weight is None else np.ascontiguousarray(weight, np.float32)
            _add_rows(node[part], np.ascontiguousarray(values, np.float32), weight, sums)
        return sums

    chunks = slices(len(node), _CHUNK)
    return np.asarray(sum(in_threads(of_share, [chunks[first::_SHARES] for first in range(_SHARES)])))


@compiled
def _add_rows(node: Array, values: Array, weight: Array, sums: Array) -> None:
    for i in range(len(node)):
        for c in range(values.shape[1]):
            sums[node[i], c] += weight[i] * values[i, c]
        sums[node[i], values.shape[1]] += weight[i]


@compiled
def _fill_corners(neighbours: Array, own: Array, offset: Array, nodes: Array, weights: Array) -> None:
    """Trilinear weights, for points at `offset` [P, 3] cells from their own cell's middle."""
    for i in range(len(own)):
        x = abs(offset[i, 0])
        y = abs(offset[i, 1])
        z = abs(offset[i, 2])
        step_x = 3 * 3 if offset[i, 0] > 0 else -3 * 3
        step_y = 3 if offset[i, 1] > 0 else -3
        step_z = 1 if offset[i, 2] > 0 else -1
        total = 0.0
        for corner in range(_CORNERS):
            slot = _OWN_SLOT + (corner & 1) * step_x + (corner >> 1 & 1) * step_y + (corner >> 2) * step_z
            weight = (x if corner & 1 else 1 - x) * (y if corner & 2 else 1 - y) * (z if corner & 4 else 1 - z)
            found = neighbours[own[i], slot]
            nodes[i, corner] = found if found >= 0 else own[i]
            weights[i, corner] = weight if found >= 0 else 0
            total += weights[i, corner]
        scale = 1 / total
        for corner in range(_CORNERS):
            weights[i, corner] *= scale
