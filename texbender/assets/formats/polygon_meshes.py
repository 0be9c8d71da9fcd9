"""Meshes as modelling tools store them, with polygons and values at their corners, as glTF primitives and nodes."""

from dataclasses import dataclass, field

import numpy as np
from scipy.spatial.transform import Rotation

from texbender.arrays import Array, label_rows, length, unit
from texbender.assets.building import add_mesh, add_primitive, origin_for
from texbender.assets.gltf import Document, Json
from texbender.assets.limits import check_limit
from texbender.assets.polygons import polygon_of_triangles, triangulate
from texbender.errors import InputError

MOST_INFLUENCES = 16  # joints kept for each vertex, the strongest; engines read 4 or 8
DEFAULT_GREY = (0.6, 0.6, 0.6)  # linear, for a material that gives no colour

_UP_TO_Y = {"X": [0, 0, 90], "Y": [0, 0, 0], "Z": [-90, 0, 0]}  # Euler angles in degrees, by the file's up axis
_LEAST_SHEAR = 1e-4  # of a matrix's largest entry: less is rounding
_OPAQUE_ALPHA = 0.999  # from which alpha is 1 but for rounding


@dataclass
class PolygonMesh:
    """G polygons with K corners in all, over V vertices."""

    positions: Array  # [V, 3]
    sizes: Array  # [G]: each polygon's corners
    vertex: Array  # [K]: each corner's, polygon after polygon
    at_corners: dict[str, Array] = field(default_factory=dict)  # [K, C], by glTF's names; v points up
    material: Array | None = None  # [G], in the document; -1 for none
    influences: tuple[Array, Array] | None = None  # joints and weights, [V, J]
    morphs: dict[str, Array] = field(default_factory=dict)  # offsets [V, 3]

    def add_to(self, document: Document, name: str) -> int | None:
        """Add it to `document` as the mesh `name`, a primitive to a material. Returns its number; None if faceless."""
        check_limit(len(self.vertex) - 2 * len(self.sizes), "faces")
        if self.sizes.sum() != len(self.vertex) or not ((self.vertex >= 0) & (self.vertex < len(self.positions))).all():
            raise InputError("a face refers to a vertex that does not exist")
        ends = np.cumsum(self.sizes)
        faces = triangulate(self.positions[self.vertex], list(map(range, ends - self.sizes, ends)))
        by_polygon = np.full(len(self.sizes), -1) if self.material is None else self.material
        polygon = polygon_of_triangles(self.sizes)
        material = by_polygon[polygon]
        origin = np.zeros(3) if self.influences else origin_for(self.positions)  # a skin ignores its node's transform
        primitives = [
            self._primitive(document, faces[material == slot], polygon[material == slot], int(slot), origin)
            for slot in np.unique(material)
        ]
        if not primitives:
            return None
        mesh: Json = {"name": name, "primitives": primitives}
        if self.morphs:
            mesh["extras"] = {"targetNames": list(self.morphs)}
        return add_mesh(document, mesh, origin)

    def _primitive(self, document: Document, faces: Array, polygon: Array, material: int, origin: Array) -> Json:
        """`faces` [F, 3] count corners. Corners that agree in their vertex and in every value become one vertex."""
        corners = faces.ravel()
        at_corners = {name: np.nan_to_num(values[corners]).astype("<f4") for name, values in self.at_corners.items()}
        bits = [values.view("<i4") for values in at_corners.values()]
        first, index = label_rows(np.column_stack([self.vertex[corners], *bits]))
        vertex = self.vertex[corners[first]]
        attributes = {name: _in_gltf_terms(name, values[first]) for name, values in at_corners.items()}
        joint_sets, weight_sets = self._influence_sets(vertex)
        attributes |= {f"WEIGHTS_{number}": weights for number, weights in enumerate(weight_sets)}
        attributes["POSITION"] = self.positions[vertex] - origin
        slot = None if material < 0 else material
        primitive = add_primitive(document, attributes, index.reshape(-1, 3), slot, polygon=polygon, vertex_ids=vertex)
        for number, joints in enumerate(joint_sets):
            primitive["attributes"][f"JOINTS_{number}"] = document.add_accessor(joints.astype("<u2"))
        for offsets in self.morphs.values():
            target = {"POSITION": document.add_accessor(offsets[vertex].astype("<f4"))}
            primitive.setdefault("targets", []).append(target)
        return primitive

    def _influence_sets(self, vertex: Array) -> tuple[list[Array], list[Array]]:
        """The joints and the normalised weights of each `vertex` [N], in glTF's sets of [N, 4]."""
        if not self.influences:
            return [], []
        padding = (0, 0), (0, -self.influences[0].shape[1] % 4)
        joints, weights = (np.pad(values[vertex], padding) for values in self.influences)
        weights[weights.sum(1) <= 0, 0] = 1
        weights = weights / weights.sum(1, keepdims=True)
        set_count = weights.shape[1] // 4
        return np.hsplit(joints * (weights > 0), set_count), np.hsplit(weights, set_count)


def _in_gltf_terms(name: str, values: Array) -> Array:
    if name.startswith("TEXCOORD"):
        return values * [1, -1] + [0, 1]  # glTF's v points down
    return values.clip(0, 1) if name.startswith("COLOR") else values


def decomposed(matrices: Array) -> dict[str, Array]:
    """The translation, rotation and scale of `matrices` [..., 4, 4], under glTF's names. Any shear is lost."""
    linear = matrices[..., :3, :3]
    scale = length(linear.swapaxes(-1, -2)) * np.where(np.linalg.det(linear) < 0, -1, 1)[..., None]
    unscaled = linear * np.sign(scale[..., None, :]) / np.maximum(np.abs(scale[..., None, :]), 1e-30)
    left, _, right = np.linalg.svd(unscaled)  # their product is the nearest rotation
    left[..., 2] *= np.sign(np.linalg.det(left @ right))[..., None]
    return {
        "translation": matrices[..., :3, 3],
        "rotation": Rotation.from_matrix(left @ right).as_quat(),
        "scale": scale,
    }


def add_node(document: Document, parent: int | None, name: str, matrix: Array, mesh: int | None = None) -> int:
    """Add a node. A glTF node that can be animated cannot shear, so such a matrix becomes two nodes.

    Args:
        document: Where it is added.
        parent: The node above it, or None for the top of the scene.
        name: Its name.
        matrix: Its local transform [4, 4].
        mesh: The mesh that it shows, if any.

    Returns:
        Its number.
    """
    check_limit(len(document.json.get("nodes", [])), "instances")
    parts = decomposed(matrix)
    linear = matrix[:3, :3]
    unsheared = Rotation.from_quat(parts["rotation"]).as_matrix() * parts["scale"]
    if np.abs(unsheared - linear).max() > _LEAST_SHEAR * np.abs(linear).max():
        outer = matrix.copy()
        inner = np.eye(4)
        left, sizes, inner[:3, :3] = np.linalg.svd(linear)
        outer[:3, :3] = left * sizes
        parent = add_node(document, parent, f"{name} shear", outer)
        parts = decomposed(inner)
    node: Json = {"name": name, **{key: value.tolist() for key, value in parts.items()}}
    if mesh is not None:
        node["mesh"] = mesh
    number = document.add("nodes", node)
    holder = document.json["scenes"][0] if parent is None else document.json["nodes"][parent]
    holder.setdefault("nodes" if parent is None else "children", []).append(number)
    return number


def add_root(document: Document, name: str, up: str, metres: float) -> int:
    """Add a top node that brings a file's declared axes and units to glTF's.

    Args:
        document: Where it is added.
        name: Its name.
        up: The file's up axis: X, Y or Z.
        metres: The length of the file's unit.

    Returns:
        Its number.
    """
    matrix = np.eye(4)
    matrix[:3, :3] = metres * Rotation.from_euler("xyz", _UP_TO_Y[up], degrees=True).as_matrix()
    return add_node(document, None, name, matrix)


def add_skin(document: Document, joints: list[int], inverse_binds: Array) -> int:
    """Add a skin of the nodes `joints` to `document`, with `inverse_binds` [J, 4, 4], and return its number."""
    rows = inverse_binds.swapaxes(1, 2).reshape(-1, 16).astype("<f4")
    return document.add("skins", {"joints": joints, "inverseBindMatrices": document.add_accessor(rows, None)})


def add_track(document: Document, clip: Json, node: int, path: str, times: Array, values: Array) -> None:
    """Add a channel to an animation.

    Args:
        document: Where its keys are stored.
        clip: The glTF animation, which may be empty so far.
        node: The node that moves.
        path: translation, rotation, scale or weights.
        times: Seconds [T]. Of keys at the same time, or before zero, the first is kept.
        values: [T, C].
    """
    times, kept = np.unique(times.clip(0).astype("<f4"), return_index=True)
    values = values[kept]
    if path == "rotation":
        values = unit(values)
    elif path == "weights":
        values = values.reshape(-1, 1)
    sampler = {
        "input": document.add_accessor(times[:, None], None),
        "output": document.add_accessor(values.astype("<f4"), None),
    }
    clip.setdefault("samplers", []).append(sampler)
    channel = {"sampler": len(clip["samplers"]) - 1, "target": {"node": node, "path": path}}
    clip.setdefault("channels", []).append(channel)


def add_material(
    document: Document, name: str, colour: Array, metallic: float, roughness: float, maps: dict[str, Json | None]
) -> int:
    """Add a two-sided material.

    Args:
        document: Where it is added.
        name: Its name.
        colour: Linear RGBA. Beside a base colour map, only its alpha counts.
        metallic: From 0 to 1.
        roughness: From 0 to 1.
        maps: References to textures, by glTF's names; None where there is none.

    Returns:
        Its number.
    """
    found = {slot: reference for slot, reference in maps.items() if reference}
    pbr: Json = {"baseColorFactor": np.clip(colour, 0, 1).tolist()}
    pbr |= {"metallicFactor": float(np.clip(metallic, 0, 1)), "roughnessFactor": float(np.clip(roughness, 0, 1))}
    if base := found.pop("baseColorTexture", None):
        pbr |= {"baseColorTexture": base, "baseColorFactor": [1.0, 1.0, 1.0, pbr["baseColorFactor"][3]]}
    material = {"name": name, "pbrMetallicRoughness": pbr, "doubleSided": True} | found
    if colour[3] < _OPAQUE_ALPHA:
        material["alphaMode"] = "BLEND"
    return document.add("materials", material)
