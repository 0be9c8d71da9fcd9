"""The parts that a user can name: nodes, materials, and the loose shells of a mesh that has neither."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from texbender.arrays import Array, length, sum_by
from texbender.assets.mesh import Mesh
from texbender.assets.topology import area_vectors, components, weld

SHELL_PREFIX = "shell:"

_AREA_DIGITS = 6  # of the whole surface; shells that agree so far are copies, and keep the file's order


@dataclass(frozen=True, eq=False)
class MeshPart:
    """Something that `only`, `exclude` and `fill` can name."""

    name: str
    kind: Literal["node", "material", "shell"]
    faces: Array  # [N]: the numbers of its triangles
    share: float  # of the mesh's area


def shell_numbers(scene: Mesh) -> Array:
    """[F]: each face's shell, from 1 for the largest. A shell is all that hangs together within one node."""
    vertices, faces = weld(scene.unit_vertices, scene.faces)
    corners = np.unique(faces + len(vertices) * scene.face_nodes[:, None].astype(np.int64), return_inverse=True)[
        1
    ].reshape(-1, 3)
    labels = components(corners.max() + 1, corners[:, :2].ravel(), corners[:, 1:].ravel())[corners[:, 0]]
    _, first, shell = np.unique(labels, return_index=True, return_inverse=True)
    share = np.bincount(shell, area_shares(scene)).round(_AREA_DIGITS)
    return np.argsort(np.lexsort((first, -share)))[shell] + 1


def shells_of(scene: Mesh) -> list[MeshPart]:
    """The shells of `scene`, the largest first."""
    number = shell_numbers(scene)
    faces = np.split(np.argsort(number, kind="stable"), np.cumsum(np.bincount(number))[1:-1])
    shares = sum_by(number, area_shares(scene)[:, None], number.max() + 1)[1:, 0]
    return [
        MeshPart(f"{SHELL_PREFIX}{place}", "shell", own, float(share))
        for place, (own, share) in enumerate(zip(faces, shares, strict=True), 1)
    ]


def area_shares(scene: Mesh) -> Array:
    """[F]: each face's share of the area of `scene`."""
    area = length(area_vectors(scene.unit_vertices[scene.faces].astype(np.float64)))
    return area / area.sum()
