"""Turn a choice of faces into a document and a mesh in which each primitive is wholly painted, kept or left out."""

import copy
from collections import defaultdict
from dataclasses import dataclass, field, replace
from enum import IntEnum

import numpy as np

from texbender.arrays import Array
from texbender.assets.gltf import Document, Json
from texbender.assets.mesh import Mesh, Part
from texbender.assets.polygons import record_polygons, recorded_polygons
from texbender.assets.scene import flatten, triangles_of


class Role(IntEnum):
    """What a job does with a face. Where faces cannot differ, the higher role wins."""

    LEFT_OUT = 0
    COVER = 1  # part of the object's outline in the pictures, and nothing more
    KEPT = 2  # in the pictures, where it hides and shades other parts
    PAINTED = 3


@dataclass(frozen=True)
class Subject:
    """What a job matches, lights and paints."""

    document: Document  # the user's, in which painted parts share no primitive with the others
    mesh: Mesh  # the painted and the kept parts
    roles: dict[Part, Role]
    left_out: list[Json] = field(default_factory=list)  # for the report

    def mesh_in(self, document: Document) -> Mesh:
        """The same parts of `document`, which is an edited copy of this subject's."""
        return _mesh_of(document, self.roles, Role.KEPT)

    def covered_mesh(self) -> Mesh | None:
        """The mesh with its covers on, made opaque, whose outline the pictures show. None if it has no cover."""
        if Role.COVER not in self.roles.values():
            return None
        mesh = _mesh_of(self.document, self.roles, Role.COVER)
        for placement in mesh.placements:
            if self.roles[placement.part] == Role.COVER:
                mesh.face_material[placement.faces] = -1
        return mesh


def carve(document: Document, scene: Mesh, face_roles: Array, left_out: list[Json]) -> Subject:
    """Split a document's primitives so that each has one role.

    Args:
        document: The user's file. It is not changed.
        scene: That document, flattened.
        face_roles: The `Role` of each of the scene's faces [F].
        left_out: The report's entries for what is not painted.

    Returns:
        The subject.
    """
    if (face_roles == Role.PAINTED).all():
        return Subject(document, scene, {placement.part: Role.PAINTED for placement in scene.placements}, left_out)
    by_node: dict[int, dict[int, Array]] = defaultdict(dict)
    for placement in scene.placements:  # a node's GPU instances cannot differ, so the highest role wins
        node, number = placement.part
        by_node[node][number] = np.maximum(face_roles[placement.faces], by_node[node].get(number, 0))
    carved = document.copy()
    _separate_instances(carved, by_node)
    roles: dict[Part, Role] = {}
    pieces: dict[tuple[int, int], list[int]] = {}
    for node, primitives in by_node.items():
        mesh = carved.json["nodes"][node]["mesh"]
        for number, own in primitives.items():
            if (mesh, number) not in pieces:
                pieces[mesh, number] = _split(carved, mesh, number, own)
            for piece, role in zip(pieces[mesh, number], np.unique(own)[::-1], strict=True):
                roles[node, piece] = Role(role)
    return Subject(carved, _mesh_of(carved, roles, Role.KEPT), roles, left_out)


def _mesh_of(document: Document, roles: dict[Part, Role], least: Role) -> Mesh:
    mesh = flatten(document, {part for part, role in roles.items() if role >= least})
    mesh.placements = [replace(p, kept=roles[p.part] != Role.PAINTED) for p in mesh.placements]
    return mesh


def _separate_instances(document: Document, by_node: dict[int, dict[int, Array]]) -> None:
    """Nodes that share a mesh but not their roles get a copy of it each. The least painted keeps the original."""
    originals = list(document.json["meshes"])
    versions: dict[int, dict[bytes, int]] = defaultdict(dict)
    for number in sorted(by_node, key=lambda node: sum(int(own.sum()) for own in by_node[node].values())):
        node = document.json["nodes"][number]
        known = versions[node["mesh"]]
        if (key := b"".join(own.tobytes() for own in by_node[number].values())) not in known:
            known[key] = document.add("meshes", copy.deepcopy(originals[node["mesh"]])) if known else node["mesh"]
        node["mesh"] = known[key]


def _split(document: Document, mesh: int, number: int, face_roles: Array) -> list[int]:
    """Cut a primitive into one for each role. Returns their numbers, the highest role first."""
    roles = np.unique(face_roles)[::-1]
    if len(roles) == 1:
        return [number]
    primitives = document.json["meshes"][mesh]["primitives"]
    faces = triangles_of(document, primitives[number])
    polygon = recorded_polygons(primitives[number], len(faces))
    numbers = [number, *range(len(primitives), len(primitives) + len(roles) - 1)]
    primitives += [copy.deepcopy(primitives[number]) for _ in roles[1:]]
    for piece, role in zip(numbers, roles, strict=True):
        vertices, index = np.unique(faces[face_roles == role], return_inverse=True)
        document.reindex(primitives[piece], vertices, index.reshape(-1, 3))
        record_polygons(primitives[piece], polygon[face_roles == role])
    return numbers
