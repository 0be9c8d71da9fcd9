"""Flatten a glTF scene to one mesh: nodes, instances, skins and morphs in their default pose."""

from collections import Counter
from collections.abc import Container, Iterator

import numpy as np
from scipy.spatial.transform import Rotation

from texbender.arrays import Array, unit
from texbender.assets.gltf import Document, Json
from texbender.assets.limits import check_limit
from texbender.assets.materials import Material, read_material
from texbender.assets.mesh import Mesh, Part, Placement
from texbender.assets.polygons import VERTEX_ID, recorded_polygons
from texbender.errors import InputError

POINTS, LINES, LINE_LOOP, LINE_STRIP, TRIANGLES, TRIANGLE_STRIP, TRIANGLE_FAN = range(7)
VISIBILITY = "KHR_node_visibility"


def triangles_of(document: Document, primitive: Json) -> Array:
    """The faces [F, 3] of `document`'s `primitive`, with strips and fans unrolled; none for points and lines."""
    index = _indices(document, primitive)
    mode = primitive.get("mode", TRIANGLES)
    step = np.arange(max(len(index) - 2, 0))
    if mode == TRIANGLES:
        return index[: len(index) // 3 * 3].reshape(-1, 3)
    if mode == TRIANGLE_STRIP:
        return index[np.stack([step, step + 1 + step % 2, step + 2 - step % 2], 1)]
    if mode == TRIANGLE_FAN:
        return index[np.stack([step + 1, step + 2, 0 * step], 1)]
    return np.zeros((0, 3), np.int64)


def _strokes_of(document: Document, primitive: Json) -> Array:
    """A primitive's points [N, 1] or line segments [N, 2]."""
    index = _indices(document, primitive)
    if primitive["mode"] == POINTS:
        return index[:, None]
    if primitive["mode"] == LINES:
        return index[: len(index) // 2 * 2].reshape(-1, 2)
    loop = np.stack([index, np.roll(index, -1)], 1)
    return loop if primitive["mode"] == LINE_LOOP else loop[:-1]


def _indices(document: Document, primitive: Json) -> Array:
    count = document.json["accessors"][primitive["attributes"]["POSITION"]]["count"]
    if "indices" not in primitive:
        return np.arange(count)
    index = document.stored(primitive["indices"])[:, 0].astype(np.int64)
    if index.size and not 0 <= index.min() <= index.max() < count:
        raise InputError("a face refers to a vertex that does not exist")
    return index


def hidden_nodes(tree: Json) -> set[int]:
    """The numbers of the nodes in glTF's JSON `tree` that KHR_node_visibility hides, with all below them."""
    nodes = tree.get("nodes", [])
    flags = (node.get("extensions", {}).get(VISIBILITY, {}).get("visible") for node in nodes)
    pending = [number for number, is_visible in enumerate(flags) if is_visible is False]
    hidden = set()
    while pending:
        if (number := pending.pop()) not in hidden:
            hidden.add(number)
            pending += nodes[number].get("children", [])
    return hidden


def flatten(document: Document, parts: Container[Part] | None = None, *, with_hidden: bool = False) -> Mesh:
    """Join the default scene into one mesh.

    Args:
        document: The file.
        parts: If given, just these are taken, hidden or not.
        with_hidden: Take hidden nodes too.

    Returns:
        The mesh, in the file's own frame and units.
    """
    tree = document.json
    hidden = hidden_nodes(tree)
    pieces: list[dict[str, Array]] = []
    faces: list[Array] = []
    face_material: list[Array] = []
    polygons: list[Array] = []
    placements: list[Placement] = []
    strokes: list[Array] = []
    vertex_count = face_count = 0
    for index, number, transform in _placed_primitives(document):
        is_taken = (with_hidden or index not in hidden) if parts is None else (index, number) in parts
        if not is_taken:
            continue
        node = tree["nodes"][index]
        primitive = tree["meshes"][node["mesh"]]["primitives"][number]
        triangles = triangles_of(document, primitive)
        pieces.append(_posed(document, node, primitive, transform))
        faces.append(triangles + vertex_count)
        face_material.append(np.full(len(triangles), primitive.get("material", -1)))
        polygons.append(recorded_polygons(primitive, len(triangles)) + face_count)
        if len(triangles):
            span = slice(face_count, face_count + len(triangles))
            mirrored = bool(np.linalg.det(transform.reshape(-1, 4, 4)[0]) < 0)
            has_uv = "TEXCOORD_0" in pieces[-1]
            placements.append(Placement((node["mesh"], number), span, has_uv, index, mirrored, index in hidden))
        elif primitive.get("mode", TRIANGLES) < TRIANGLES:
            strokes.append(_strokes_of(document, primitive) + vertex_count)
        vertex_count += len(pieces[-1]["POSITION"])
        face_count += len(triangles)
    if not face_count and hidden and parts is None and not with_hidden:
        return flatten(document, with_hidden=True)  # a file that hides everything is meant to be shown later
    if not vertex_count:
        raise InputError("it holds no geometry")
    materials = [read_material(document, source) for source in tree.get("materials", [])]
    if np.concatenate(face_material).max(initial=-1) >= len(materials):
        raise InputError("a primitive refers to a material that does not exist")
    uv_sets = max(sum(name.startswith("TEXCOORD_") for name in piece) for piece in pieces)
    polygon = np.concatenate(polygons)
    has_ids = any(VERTEX_ID in piece for piece in pieces)
    return Mesh(
        vertices=np.concatenate([piece["POSITION"] for piece in pieces]),
        faces=np.concatenate(faces),
        normals=_joined(pieces, "NORMAL", 3, 0),
        tangents=_joined(pieces, "TANGENT", 4, 0),
        colours=_joined(pieces, "COLOR_0", 4, 1),
        uvs=[_joined(pieces, f"TEXCOORD_{number}", 2, 0) for number in range(uv_sets)],
        face_material=np.concatenate(face_material),
        materials=[*materials, Material()],
        placements=placements,
        strokes=strokes,
        polygons=polygon if (polygon[1:] == polygon[:-1]).any() else None,
        vertex_ids=_joined(pieces, VERTEX_ID, 1, -1)[:, 0].astype(np.int64) if has_ids else None,
    )


def _joined(pieces: list[dict[str, Array]], name: str, width: int, default: float) -> Array:
    """One attribute [V, width] of all the pieces, with `default` where a piece lacks it."""
    rows = np.full((sum(len(piece["POSITION"]) for piece in pieces), width), default, np.float32)
    start = 0
    for piece in pieces:
        stop = start + len(piece["POSITION"])
        if name in piece:
            rows[start:stop, : piece[name].shape[1]] = piece[name]
        start = stop
    return np.nan_to_num(rows, posinf=0, neginf=0)


def _compose(translation: Array, rotation: Array, scale: Array) -> Array:
    matrix = np.eye(4)
    matrix[:3, :3] = Rotation.from_quat(rotation).as_matrix() * scale
    matrix[:3, 3] = translation
    return matrix


def _world_matrices(nodes: list[Json], roots: list[int]) -> dict[int, Array]:
    """Each node's transform [4, 4], by its number, for the `roots` and all below them."""
    world: dict[int, Array] = {}
    pending = [(root, np.eye(4), 0) for root in reversed(roots)]
    while pending:
        index, parent, depth = pending.pop()
        check_limit(depth, "levels of nesting")
        if index in world:
            raise InputError("its nodes do not form a tree")
        node = nodes[index]
        if "matrix" in node:
            local = np.array(node["matrix"], float).reshape(4, 4).T
        else:
            local = _compose(node.get("translation", 0), node.get("rotation", [0, 0, 0, 1]), node.get("scale", 1))
        world[index] = parent @ local
        pending += [(child, world[index], depth + 1) for child in reversed(node.get("children", []))]
    return world


def _placed_primitives(document: Document) -> Iterator[tuple[int, int, Array]]:
    """Each node's and primitive's number, and transform: one [4, 4] matrix, or one per vertex under a skin."""
    tree = document.json
    nodes = tree.get("nodes", [])
    children = {child for node in nodes for child in node.get("children", [])}
    roots = [index for index in range(len(nodes)) if index not in children]
    world = _world_matrices(nodes, roots)
    shown = tree["scenes"][tree.get("scene", 0)].get("nodes", []) if tree.get("scenes") else roots
    placed = _world_matrices(nodes, shown)
    _check_size(tree, [nodes[index] for index in placed if "mesh" in nodes[index]])
    for index in placed:
        node = nodes[index]
        for number, primitive in enumerate(tree["meshes"][node["mesh"]]["primitives"] if "mesh" in node else []):
            if "POSITION" not in primitive["attributes"]:
                continue
            if "skin" in node and "JOINTS_0" in primitive["attributes"]:
                yield index, number, _skinning(document, tree["skins"][node["skin"]], primitive["attributes"], world)
            else:
                yield from ((index, number, world[index] @ instance) for instance in _instances(document, node))


def _check_size(tree: Json, nodes: list[Json]) -> None:
    """Refuse a scene that is over the limits, from its stated counts alone."""

    def count(index: int) -> int:
        return abs(int(tree["accessors"][index]["count"]))

    totals = Counter[str]()
    for node in nodes:
        copies = max(map(count, _instancing(node).values()), default=1)
        for primitive in (p for p in tree["meshes"][node["mesh"]]["primitives"] if "POSITION" in p["attributes"]):
            vertices = count(primitive["attributes"]["POSITION"])
            corners = count(primitive["indices"]) if "indices" in primitive else vertices
            faces = corners // 3 if primitive.get("mode", TRIANGLES) <= TRIANGLES else corners
            totals.update(instances=copies, faces=copies * faces, vertices=copies * vertices)
            for what, total in totals.items():
                check_limit(total, what)


def _instancing(node: Json) -> dict[str, int]:
    return node.get("extensions", {}).get("EXT_mesh_gpu_instancing", {}).get("attributes", {})


def _instances(document: Document, node: Json) -> list[Array]:
    """Each GPU instance's transform [4, 4] within the node; just the identity if it has none."""
    columns = {name: document.floats(index) for name, index in _instancing(node).items()}
    count = max(map(len, columns.values()), default=1)
    defaults = {"TRANSLATION": [0, 0, 0], "ROTATION": [0, 0, 0, 1], "SCALE": [1, 1, 1]}
    rows = [columns.get(name, np.tile(default, (count, 1))) for name, default in defaults.items()]
    return [_compose(*row) for row in zip(*rows, strict=True)]


def _skinning(document: Document, skin: Json, attributes: Json, world: dict[int, Array]) -> Array:
    """Each vertex's transform [V, 4, 4]: its joints' matrices, blended by its weights."""
    joints = np.stack([world[joint] for joint in skin["joints"]])
    if "inverseBindMatrices" in skin:
        joints = joints @ document.floats(skin["inverseBindMatrices"]).reshape(-1, 4, 4)[: len(joints)].swapaxes(1, 2)
    sets = range(sum(name.startswith("JOINTS_") for name in attributes))
    which = np.hstack([document.stored(attributes[f"JOINTS_{number}"]) for number in sets])
    weights = np.hstack([document.floats(attributes[f"WEIGHTS_{number}"]) for number in sets])
    weights /= np.maximum(weights.sum(1, keepdims=True), 1e-12)
    return np.einsum("vj,vjab->vab", weights, joints[np.where(weights > 0, which, 0)])


def _posed(document: Document, node: Json, primitive: Json, transform: Array) -> dict[str, Array]:
    """The primitive's attributes by name, after its default morph weights and `transform`."""
    wanted = ("POSITION", "NORMAL", "TANGENT", "COLOR_0", "TEXCOORD_", VERTEX_ID)
    values = {name: document.floats(at) for name, at in primitive["attributes"].items() if name.startswith(wanted)}
    morphs = node.get("weights", document.json["meshes"][node["mesh"]].get("weights", []))
    for weight, target in zip(morphs, primitive.get("targets", []), strict=False):
        for name in ("POSITION", "NORMAL"):
            if weight and name in target and name in values:
                values[name] += weight * document.floats(target[name])
    linear = transform[..., :3, :3]
    handedness = np.where(np.linalg.det(linear) < 0, -1.0, 1.0)[..., None]
    values["POSITION"] = np.einsum("...ab,...b->...a", linear, values["POSITION"]) + transform[..., :3, 3]
    if "NORMAL" in values:
        # Cofactors turn normals as the inverse transpose does, and exist for a flattened node too.
        cofactors = np.cross(np.roll(linear, -1, -2), np.roll(linear, -2, -2))
        values["NORMAL"] = handedness * unit(np.einsum("...ab,...b->...a", cofactors, values["NORMAL"]))
    if "TANGENT" in values:
        turned = unit(np.einsum("...ab,...b->...a", linear, values["TANGENT"][:, :3]))
        values["TANGENT"] = np.c_[turned, values["TANGENT"][:, 3:] * handedness]
    return values
