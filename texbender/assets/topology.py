"""Which faces touch, whatever the file's vertex splits and winding."""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import coo_matrix
from scipy.sparse.csgraph import connected_components

from texbender.arrays import Array, dot, label_rows, unit

_WELD_STEPS = 2**18  # in each mesh radius; closer vertices differ by rounding alone


def weld(vertices: Array, faces: Array) -> tuple[Array, Array]:
    """The `vertices` of a mesh in the unit frame with coincident ones merged, and its `faces` in their order."""
    first, labels = label_rows(np.round(vertices * _WELD_STEPS).astype(np.int64))
    return vertices[first], labels[faces]


def area_vectors(corners: Array) -> Array:
    """[F, 3]: normals as long as the triangles with these `corners` [F, 3, 3] are large."""
    return np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0]) / 2


def components(count: int, a: Array, b: Array) -> Array:
    """A label for each of `count` items, shared by those that the links (a, b) join."""
    links = coo_matrix((np.ones(len(a), bool), (a, b)), (count, count))
    return connected_components(links, directed=False)[1].astype(np.int64)


@dataclass(frozen=True)
class Hinges:
    """Pairs of faces that share an edge. Side k of a face runs from its corner k to the next."""

    face: Array  # [E, 2]
    side: Array  # [E, 2]
    bend: Array  # [E], radians; 0 is flat
    same_winding: Array  # [E]

    @classmethod
    def find(cls, vertices: Array, faces: Array) -> "Hinges":
        """The hinges of the welded mesh with these `vertices` and `faces`."""
        start, end, apex = (np.roll(faces, -shift, 1).ravel() for shift in range(3))
        key = np.minimum(start, end) * len(vertices) + np.maximum(start, end)
        proper = np.flatnonzero((start != end) & (start != apex) & (end != apex))
        order = proper[np.argsort(key[proper], kind="stable")]
        # Two steps, so that faces meeting three or four to an edge still find the one that continues them.
        pairs = np.concatenate([np.stack([order[:-step], order[step:]], 1) for step in (1, 2)])
        pairs = pairs[key[pairs[:, 0]] == key[pairs[:, 1]]]
        origin = vertices[start[pairs[:, :1]]]
        along = unit(vertices[end[pairs[:, :1]]] - origin)
        wings = vertices[apex[pairs]] - origin
        wings = unit(wings - dot(wings, along)[..., None] * along)
        bend = np.arccos(np.clip(-dot(wings[:, 0], wings[:, 1]), -1, 1))
        return cls(pairs // 3, pairs % 3, bend, start[pairs[:, 0]] != start[pairs[:, 1]])

    def regions(self, face_count: int, joined: Array) -> Array:
        """A label for each of `face_count` faces, spreading across the hinges marked in `joined`."""
        return components(face_count, *self.face[joined].T)
