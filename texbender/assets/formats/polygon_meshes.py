"""Meshes as modelling tools store them, with polygons and values at their corners, as glTF primitives and nodes."""

from dataclasses import dataclass, field

import numpy as np
from scipy.spatial.transform import Rotation

from texbender.arrays import Array, label_rows, length, unit
from texbender.assets.building import add_primitive
from texbender.assets.gltf import Document, Json
from texbender.assets.limits import check_limit
from texbender.assets.polygons import triangulate
from texbender.errors import InputError

_UP_TO_Y = {"X": [0, 0, 90], "Y": [0, 0, 0], "Z": [-90, 0, 0]}


@dataclass
class PolygonMesh:
    positions: Array  # [V, 3]
    sizes: Array  # [G]: each polygon's corners
    vertex: Array  # [K]: each corner's, polygon after polygon
    at_corners: dict[str, Array] = field(default_factory=dict)  # [K, C], by glTF's names; v points up
    material: Array | None = None  # [G], in the document; -1 for none
    influences: tuple[Array, Array] | None = None  # joints and weights, [V, J]
    morphs: dict[str, Array] = field(default_factory=dict)  # offsets [V, 3]

    def add_to(self, document: Document, name: str) -> int | None:
        """The new glTF mesh's number, unless it has no faces."""
        check_limit(len(self.vertex) - 2 * len(self.sizes), "faces")
        if self.sizes.sum() != len(self.vertex) or not ((self.vertex >= 0) & (self.vertex < len(self.positions))).all():
            raise InputError("a face refers to a vertex that does not exist")
        ends = np.cumsum(self.sizes)
        faces = triangulate(self.positions[self.vertex], list(map(range, ends - self.sizes, ends)))
        material = np.repeat(-1 + 0 * self.sizes if self.material is None else self.material, (self.sizes - 2).clip(0))
        primitives = [self._primitive(document, faces[material == slot], int(slot)) for slot in np.unique(material)]
        extras = {"extras": {"targetNames": list(self.morphs)}} if self.morphs else {}
        return document.add("meshes", {"name": name, "primitives": primitives} | extras) if primitives else None

    def _primitive(self, document: Document, faces: Array, material: int) -> Json:
        values = {name: np.nan_to_num(own[faces.ravel()]).astype("<f4") for name, own in self.at_corners.items()}
        first, index = label_rows(
            np.column_stack([self.vertex[faces.ravel()], *(v.view("<i4") for v in values.values())])
        )
        vertex = self.vertex[faces.ravel()[first]]
        attributes = {
            n: v[first] * [1, -1] + [0, 1] if n.startswith("TEXCOORD") else v[first] for n, v in values.items()
        }
        attributes |= {name: v.clip(0, 1) for name, v in attributes.items() if name.startswith("COLOR")}
        if self.influences:
            padding = (0, 0), (0, -self.influences[0].shape[1] % 4)
            joints, weights = (np.pad(own[vertex], padding) for own in self.influences)
            weights[weights.sum(1) <= 0, 0] = 1
            weights = weights / weights.sum(1, keepdims=True)
            attributes |= {f"WEIGHTS_{n}": part for n, part in enumerate(np.hsplit(weights, weights.shape[1] // 4))}
        attributes["POSITION"] = self.positions[vertex]
        primitive = add_primitive(document, attributes, index.reshape(-1, 3), None if material < 0 else material)
        for n, part in enumerate(np.hsplit(joints * (weights > 0), joints.shape[1] // 4) if self.influences else ()):
            primitive["attributes"][f"JOINTS_{n}"] = document.add_accessor(part.astype("<u2"))
        if self.morphs:
            primitive["targets"] = [
                {"POSITION": document.add_accessor(m[vertex].astype("<f4"))} for m in self.morphs.values()
            ]
        return primitive


def decomposed(matrices: Array) -> dict[str, Array]:
    """glTF's translation, rotation and scale of [..., 4, 4]. Any shear is lost."""
    linear = matrices[..., :3, :3]
    scale = length(linear.swapaxes(-1, -2)) * np.where(np.linalg.det(linear) < 0, -1, 1)[..., None]
    left, _, right = np.linalg.svd(
        linear * np.sign(scale[..., None, :]) / np.maximum(np.abs(scale[..., None, :]), 1e-30)
    )
    left[..., 2] *= np.sign(np.linalg.det(left @ right))[..., None]
    return {
        "translation": matrices[..., :3, 3],
        "rotation": Rotation.from_matrix(left @ right).as_quat(),
        "scale": scale,
    }


def add_node(document: Document, parent: int | None, name: str, matrix: Array, mesh: int | None = None) -> int:
    """A glTF node cannot shear, so such a matrix becomes two nodes."""
    check_limit(len(document.json.get("nodes", [])), "instances")
    parts = decomposed(matrix)
    linear = matrix[:3, :3]
    if (
        np.abs(Rotation.from_quat(parts["rotation"]).as_matrix() * parts["scale"] - linear).max()
        > 1e-4 * np.abs(linear).max()
    ):
        outer = matrix.copy()
        inner = np.eye(4)
        left, sizes, inner[:3, :3] = np.linalg.svd(linear)
        outer[:3, :3] = left * sizes
        parent = add_node(document, parent, f"{name} shear", outer)
        parts = decomposed(inner)
    node = {"name": name, **{key: value.tolist() for key, value in parts.items()}} | (
        {} if mesh is None else {"mesh": mesh}
    )
    number = document.add("nodes", node)
    holder = document.json["scenes"][0] if parent is None else document.json["nodes"][parent]
    holder.setdefault("nodes" if parent is None else "children", []).append(number)
    return number


def add_root(document: Document, name: str, up: str, metres: float) -> int:
    """A node that brings a file's declared axes and units to glTF's."""
    matrix = np.eye(4)
    matrix[:3, :3] = metres * Rotation.from_euler("xyz", _UP_TO_Y[up], degrees=True).as_matrix()
    return add_node(document, None, name, matrix)


def add_skin(document: Document, joints: list[int], inverse_binds: Array) -> int:
    """Add a skin of the nodes `joints`, with `inverse_binds` [J, 4, 4], and return its number."""
    rows = inverse_binds.swapaxes(1, 2).reshape(-1, 16).astype("<f4")
    return document.add("skins", {"joints": joints, "inverseBindMatrices": document.add_accessor(rows, None)})


def add_track(document: Document, clip: Json, node: int, path: str, times: Array, values: Array) -> None:
    """`clip` is a glTF animation, which may be empty so far."""
    times, kept = np.unique(times.clip(0).astype("<f4"), return_index=True)
    values = (
        unit(values[kept]) if path == "rotation" else values[kept].reshape(-1, 1) if path == "weights" else values[kept]
    )
    sampler = {
        "input": document.add_accessor(times[:, None], None),
        "output": document.add_accessor(values.astype("<f4"), None),
    }
    clip.setdefault("samplers", []).append(sampler)
    clip.setdefault("channels", []).append(
        {"sampler": len(clip["samplers"]) - 1, "target": {"node": node, "path": path}}
    )


def add_material(
    document: Document, name: str, colour: Array, metallic: float, roughness: float, maps: dict[str, Json | None]
) -> int:
    """`colour` is linear RGBA. `maps` are references to textures, by glTF's names."""
    found = {slot: reference for slot, reference in maps.items() if reference}
    pbr: Json = {"baseColorFactor": np.clip(colour, 0, 1).tolist()}
    pbr |= {"metallicFactor": float(np.clip(metallic, 0, 1)), "roughnessFactor": float(np.clip(roughness, 0, 1))}
    if base := found.pop("baseColorTexture", None):
        pbr |= {"baseColorTexture": base, "baseColorFactor": [1.0, 1.0, 1.0, pbr["baseColorFactor"][3]]}
    material = {"name": name, "pbrMetallicRoughness": pbr, "doubleSided": True} | found
    return document.add("materials", material | ({"alphaMode": "BLEND"} if colour[3] < 0.999 else {}))
