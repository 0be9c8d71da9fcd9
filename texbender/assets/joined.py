"""A mesh as modelling tools hold it: shared vertices, whole polygons, and UVs and normals at the corners."""

from dataclasses import dataclass

import numpy as np

from texbender.arrays import Array, label_rows
from texbender.assets.mesh import Mesh, Placement
from texbender.assets.polygons import rings_of


@dataclass(frozen=True)
class Shared:
    """The N distinct rows among those of a mesh's V vertices."""

    values: Array  # [N, C]
    index: Array  # [V], into `values`

    @classmethod
    def of(cls, rows: Array) -> "Shared":
        """The distinct `rows` [V, C], in the order in which they first appear."""
        first, labels = label_rows(rows)
        order = np.argsort(first)
        return cls(rows[first[order]], np.argsort(order)[labels])


@dataclass(frozen=True)
class Polygons:
    """G polygons with K corners in all."""

    sizes: Array  # [G]
    corners: Array  # [K], as numbers among the mesh's own, split vertices


def source_vertices(mesh: Mesh) -> Shared:
    """The vertices that the source file had, in its order, as rows of position and colour [N, 6].

    Where it did not say, as glTF and STL do not, the vertices of one node that coincide are one.
    """
    node = np.full(len(mesh.vertices), -1)
    for placement in mesh.placements:
        node[mesh.faces[placement.faces]] = placement.node
    ids = np.full(len(node), -1) if mesh.vertex_ids is None else mesh.vertex_ids
    rows = np.c_[mesh.vertices, mesh.colours[:, :3]]
    first, labels = label_rows(np.c_[ids, np.where(ids < 0, node, 0), rows])
    # An OBJ numbers its vertices through the whole file. Other formats, and instances, start anew at each node.
    is_numbered_once = len(np.unique(ids[first])) == len(first)
    order = np.lexsort((first, ids[first], 0 * first if is_numbered_once else node[first]))
    return Shared(rows[first[order]], np.argsort(order)[labels])


def outward_faces(mesh: Mesh, placement: Placement) -> Array:
    """[F, 3]: the faces of `placement`, wound anticlockwise even where its transform mirrors them."""
    faces = mesh.faces[placement.faces]
    return faces[:, [0, 2, 1]] if placement.mirrored else faces


def polygons_of(mesh: Mesh, placement: Placement, identity: Array) -> Polygons:
    """The polygons of `placement`. `identity` [V] is equal for vertices that agree in all that will be written."""
    faces = outward_faces(mesh, placement)
    if mesh.polygons is None:
        return Polygons(np.full(len(faces), 3), faces.ravel())
    rings = rings_of(identity[faces], mesh.polygons[placement.faces])
    return Polygons(rings.sizes, faces.ravel()[rings.corners])
