"""A deformation graph over the surface that one view shows. Parts that only overlap in the view move apart freely."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.ndimage import distance_transform_edt
from scipy.sparse.csgraph import connected_components
from scipy.sparse.linalg import splu

from texbender.alignment.outlines import values_at
from texbender.arrays import Array, sum_by

_CELL = 10  # pixels across a node
_SLIVER = 15  # pixels; a smaller piece of a cell gets no node of its own
_ACROSS_STEP = 0.02  # how much of a link remains across a step in depth
_BENDING = 1.5 * _CELL  # pixels: turns a difference in rotation into one in position
_JOINT = 0.06  # radians between neighbours, beyond which a bend is a joint, and yields
_RIGIDITY = 1.2 * _CELL  # pixels: likewise for a change of size
_ANCHOR = 1e-4  # keeps a part that nothing pulls on where it is
_SLIDING = 0.01  # how much a match resists sliding along its line
_SMOOTHING_ROUNDS = 10  # of averaging neighbours, which hides the cells' borders


@dataclass(frozen=True)
class Matches:
    """Points of the surface, each of which should come to lie on a line."""

    at: Array  # [P, 2], before any deformation
    goal: Array  # [P, 2]
    normals: Array  # [P, 2] of the line
    weight: Array  # [P]


class Graph:
    """A state is [N, 4]: each node's turn and scale as a complex number less one, and its shift."""

    def __init__(self, nearness: Array, step: float) -> None:
        """`nearness` [h, w] is zero on the background, and a jump of over `step` in it parts two surfaces."""
        self.inside = nearness > 0
        row, column = np.nonzero(self.inside)
        self.pixels = np.c_[column, row].astype(float)
        number = np.full(nearness.shape, -1)
        number[row, column] = np.arange(len(row))
        pairs = np.concatenate([np.c_[n[:-1].ravel(), n[1:].ravel()] for n in (number, number.T)])
        a, b = pairs[(pairs >= 0).all(1)].T
        joined = np.abs(nearness[row[a], column[a]] - nearness[row[b], column[b]]) < step
        cell = row // _CELL * nearness.shape[1] + column // _CELL
        within = joined & (cell[a] == cell[b])
        piece = connected_components(_links(a[within], b[within], 1.0, len(row)), directed=False)[1]
        # A steep surface crumbles into slivers, which share one node in each cell.
        piece = np.where(np.bincount(piece)[piece] < _SLIVER, -1 - cell, piece)
        self.node = np.unique(piece, return_inverse=True)[1]
        count = self.node.max() + 1
        self.centres = sum_by(self.node, self.pixels, count) / np.bincount(self.node)[:, None]
        self.neighbours = _links(a[joined], b[joined], 1.0, len(row)) + sparse.identity(len(row))
        apart = self.node[a] != self.node[b]
        strength = np.where(joined, 1, _ACROSS_STEP)[apart] / _CELL
        links = sparse.triu(_links(self.node[a[apart]], self.node[b[apart]], strength, count)).tocoo()
        self.links = np.c_[links.row, links.col]
        self.link_weight = links.data
        self.rest = np.zeros((count, 4))
        closest = distance_transform_edt(~self.inside, return_distances=False, return_indices=True)
        self.closest_pixel = number[tuple(closest)]  # [h, w]: which of `pixels` is nearest
        self._nearness = nearness[self.inside]

    def node_at(self, at: Array) -> Array:
        """The nodes that points `at` [P, 2] belong to."""
        return self.node[values_at(self.closest_pixel, at)]

    def nearer_node_at(self, at: Array, normals: Array) -> Array:
        """The nodes of points `at` [P, 2] on inner contours: of the two sides along their `normals`, the nearer."""
        first, second = (values_at(self.closest_pixel, at + side * normals) for side in (1, -1))
        return self.node[np.where(self._nearness[first] > self._nearness[second], first, second)]

    def moved(self, state: Array, node: Array, at: Array) -> Array:
        """Where points `at` [P, 2], which belong to `node` [P], come to lie in `state`."""
        return at + state[node, 2:] + _times(state[node, :2], at - self.centres[node])

    def turned(self, state: Array, node: Array, normals: Array) -> Array:
        """`normals` [P, 2], turned as their `node` [P] is in `state`."""
        return _times(_rotations(state)[node], normals)

    def solved(self, state: Array, node: Array, matches: Matches, stiffness: float) -> Array:
        """Take one Gauss-Newton step.

        Args:
            state: About which the problem is linearised.
            node: [P], that each match's point belongs to.
            matches: Where the points should lie.
            stiffness: How much neighbouring nodes hold together, against that.

        Returns:
            The new state.
        """
        blocks = []
        for normals, share in ((matches.normals, 1), (matches.normals[:, ::-1] * [1, -1], _SLIDING)):
            wanted = ((matches.goal - matches.at) * normals).sum(1)
            blocks.append((self._shifts(node, matches.at, normals), wanted, share * matches.weight))
        first, second = self.links.T
        middle = self.centres[self.links].mean(1)
        bend = np.linalg.norm(state[first, :2] - state[second, :2], axis=1)
        bending = stiffness * self.link_weight * _BENDING**2 / (1 + bend / _JOINT)
        unscaled = _rotations(state) - [1, 0]
        for axis, direction in enumerate(np.eye(2)):
            along = np.tile(direction, (len(middle), 1))
            seam = self._shifts(first, middle, along) - self._shifts(second, middle, along)
            turns = sparse.identity(state.size, format="csr")[axis::4]
            blocks.append((seam, 0.0, stiffness * self.link_weight))
            blocks.append((turns[first] - turns[second], 0.0, bending))
            blocks.append((turns, unscaled[:, axis], np.full(len(state), stiffness * _RIGIDITY**2)))
        matrix = sparse.vstack([block[0] for block in blocks], "csr")
        wanted = np.concatenate([np.zeros(len(weight)) + goal for _, goal, weight in blocks])
        weighted = matrix.T.multiply(np.concatenate([block[2] for block in blocks])).tocsr()
        normal_matrix = weighted @ matrix + _ANCHOR * sparse.identity(state.size)
        factors = splu(normal_matrix.tocsc(), "MMD_AT_PLUS_A", diag_pivot_thresh=0, options={"SymmetricMode": True})
        return factors.solve(weighted @ wanted).reshape(-1, 4)

    def smoothed(self, values: Array) -> Array:
        """`values` [pixels, C], evened out between nodes but not across steps in depth."""
        counts = np.asarray(self.neighbours.sum(1))
        for _ in range(_SMOOTHING_ROUNDS):
            values = self.neighbours @ values / counts
        return values

    def _shifts(self, node: Array, at: Array, normals: Array) -> sparse.csr_matrix:
        """[P, 4N]: how the state moves each point along its normal."""
        x, y = (at - self.centres[node]).T
        nx, ny = normals.T
        values = np.c_[nx * x + ny * y, ny * x - nx * y, nx, ny]
        columns = 4 * node[:, None] + np.arange(4)
        return sparse.csr_matrix(
            (values.ravel(), columns.ravel(), 4 * np.arange(len(at) + 1)), (len(at), self.rest.size)
        )


def _links(a: Array, b: Array, weight: Array | float, count: int) -> sparse.csr_matrix:
    one_way = sparse.csr_matrix((np.zeros(len(a)) + weight, (a, b)), (count, count))
    return one_way + one_way.T


def _rotations(state: Array) -> Array:
    factor = state[:, :2] + [1, 0]
    return factor / np.maximum(np.linalg.norm(factor, axis=1, keepdims=True), 1e-9)


def _times(a: Array, b: Array) -> Array:
    """The product of complex numbers that are held as [P, 2]."""
    return np.c_[a[:, 0] * b[:, 0] - a[:, 1] * b[:, 1], a[:, 0] * b[:, 1] + a[:, 1] * b[:, 0]]
