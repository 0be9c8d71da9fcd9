"""Make a glTF document from plain arrays, for files that were not glTF."""

import re
from collections.abc import Collection

import numpy as np
from PIL import Image

from texbender.arrays import Array, length, unit
from texbender.assets.file_frame import GLTF_FRAME, FileFrame
from texbender.assets.gltf import ELEMENT_ARRAY_BUFFER, Document, Json
from texbender.assets.materials import read_texture
from texbender.assets.pictures import encode_png, open_image, to_rgba
from texbender.assets.polygons import MOST_VERTEX_IDS, VERTEX_ID, record_polygons
from texbender.assets.scene import POINTS, VISIBILITY
from texbender.assets.source import Source
from texbender.files import read_bytes

GENERATOR = "TexBender"
_FAR = 16  # times a mesh's size, from which its distance from the origin costs float32 positions four bits
_ORIGIN_KEY = "origin"  # in a mesh's JSON, until `place_origins` has moved it to the nodes
_EMISSIVE_STRENGTH = "KHR_materials_emissive_strength"
_IMAGE_TYPES = {  # by the pattern of a file's first bytes
    b"\x89PNG": "image/png",
    b"\xff\xd8": "image/jpeg",
    b"RIFF....WEBP": "image/webp",
    b"\xabKTX": "image/ktx2",
    b"....ftypavif": "image/avif",
}


def new_document(frame: FileFrame = GLTF_FRAME) -> Document:
    """A document with one empty scene. Its numbers are in `frame`; by default glTF's own."""
    document = Document({"asset": {"version": "2.0", "generator": GENERATOR}, "scene": 0, "scenes": [{"nodes": []}]})
    frame.record_in(document)
    return document


def origin_for(positions: Array) -> Array:
    """[3]: the point from which to measure `positions` [V, 3], so that float32 holds them.

    It is zero unless they lie far away, as in map coordinates, where float32 has steps of half a metre.
    """
    if not len(positions) or not np.isfinite(positions).all():
        return np.zeros(3)
    low = positions.min(0)
    high = positions.max(0)
    size = (high - low).max()
    if not 0 < _FAR * size < np.abs(low).max():
        return np.zeros(3)
    return np.round((low + high) / 2, -int(np.floor(np.log10(size))) + 1)


def add_mesh(document: Document, mesh: Json, origin: Array | None = None) -> int:
    """Add `mesh`, whose positions are measured from `origin`, and return its number. See `place_origins`."""
    return document.add("meshes", mesh if origin is None or not origin.any() else mesh | {_ORIGIN_KEY: origin.tolist()})


def place_origins(document: Document) -> None:
    """Put each mesh that has an origin back in its place, by a node's translation, which JSON holds in full."""
    meshes = document.json.get("meshes", [])
    origins = {number: mesh.pop(_ORIGIN_KEY) for number, mesh in enumerate(meshes) if _ORIGIN_KEY in mesh}
    for number, node in enumerate(list(document.json.get("nodes", []))):
        if origin := origins.get(node.get("mesh")):
            is_plain = node.keys() <= {"name", "mesh"}
            (node if is_plain else _mesh_in_child(document, number))["translation"] = origin


def add_object(document: Document, name: str, primitives: list[Json], origin: Array | None = None) -> None:
    """Add a mesh of `primitives`, measured from `origin`, and a node of the same `name` that shows it in the scene."""
    mesh = add_mesh(document, {"name": name, "primitives": primitives}, origin)
    document.json["scenes"][0]["nodes"].append(document.add("nodes", {"name": name, "mesh": mesh}))


def add_primitive(
    document: Document,
    attributes: dict[str, Array],
    faces: Array,
    material: int | None = None,
    *,
    polygon: Array | None = None,
    vertex_ids: Array | None = None,
) -> Json:
    """Store a primitive's arrays.

    Args:
        document: Where they are stored.
        attributes: Values [V, C] by glTF's names. Normals are dropped unless every vertex has one.
        faces: [F, 3]. With none, the primitive is a point cloud.
        material: Its material's number, if it has one.
        polygon: [F], the source's polygon that each face was cut from.
        vertex_ids: [V], each vertex's number in the source.

    Returns:
        The primitive's JSON, which belongs to no mesh yet.
    """
    attributes = dict(attributes)
    if "NORMAL" in attributes and (length(normals := attributes.pop("NORMAL")) > 1e-6).all():
        attributes["NORMAL"] = unit(normals)
    if vertex_ids is not None and vertex_ids.max() < MOST_VERTEX_IDS:
        attributes[VERTEX_ID] = vertex_ids[:, None]
    primitive: Json = {"attributes": {name: document.add_accessor(v.astype("<f4")) for name, v in attributes.items()}}
    if not len(faces):
        return primitive | {"mode": POINTS}
    primitive["indices"] = document.add_accessor(faces.reshape(-1, 1).astype("<u4"), ELEMENT_ARRAY_BUFFER)
    if polygon is not None:
        record_polygons(primitive, polygon)
    return primitive if material is None else primitive | {"material": material}


def hide(document: Document, node: Json) -> None:
    """Hide `document`'s `node`, and all below it."""
    document.declare(VISIBILITY)
    node.setdefault("extensions", {})[VISIBILITY] = {"visible": False}


def hide_mesh(document: Document, number: int) -> None:
    """Hide the mesh of `document`'s node `number`, but not its children.

    If it has any, the mesh moves to a new child.
    """
    node = document.json["nodes"][number]
    hide(document, _mesh_in_child(document, number) if node.get("children") else node)


def _mesh_in_child(document: Document, number: int) -> Json:
    """Move the mesh of node `number` to a new child, and return that."""
    node = document.json["nodes"][number]
    child = {"name": node.get("name", ""), **{key: node.pop(key) for key in ("mesh", "skin", "weights") if key in node}}
    node.setdefault("children", []).append(document.add("nodes", child))
    for channel in (channel for clip in document.json.get("animations", []) for channel in clip["channels"]):
        if channel["target"] == {"node": number, "path": "weights"}:
            channel["target"]["node"] = node["children"][-1]
    return child


def set_emission(document: Document, material: Json, colour: Array, texture: Json | None) -> None:
    """Give a material an emission.

    Args:
        document: The material's document.
        material: The JSON to edit.
        colour: Linear RGB, which may be over 1. Exporters leave it black beside a texture, and then mean white.
        texture: A reference to the emission's map, if it has one.
    """
    colour = np.ones(3) if texture and not colour.any() else np.nan_to_num(colour).clip(0)
    if texture:
        material["emissiveTexture"] = texture
    if colour.any():
        material["emissiveFactor"] = (colour / max(colour.max(), 1)).tolist()
    if colour.max() > 1:
        document.declare(_EMISSIVE_STRENGTH)
        material.setdefault("extensions", {})[_EMISSIVE_STRENGTH] = {"emissiveStrength": float(colour.max())}


def add_metal_rough(document: Document, material: Json, roughness: Array | None, metallic: Array | None) -> None:
    """Pack a roughness map and a metallic map into glTF's one texture for both.

    Args:
        document: Where the texture is stored.
        material: The JSON that gets it. It is unchanged if there is neither map.
        roughness: Bytes [H, W], or None.
        metallic: Bytes of any size, or None.
    """
    given = {channel: grey for channel, grey in ((1, roughness), (2, metallic)) if grey is not None}
    if not given:
        return
    height, width = max(grey.shape for grey in given.values())
    pixels = np.full((height, width, 3), 255, np.uint8)
    pbr = material["pbrMetallicRoughness"]
    for channel, grey in given.items():
        pixels[..., channel] = np.asarray(Image.fromarray(grey).resize((width, height)))
        pbr["roughnessFactor" if channel == 1 else "metallicFactor"] = 1.0
    pbr["metallicRoughnessTexture"] = add_map(document, pixels)


def channel_of(document: Document, reference: Json | None, channel: int) -> Array | None:
    """One `channel`, as bytes [H, W], of `document`'s texture at `reference`. None if absent or undecodable."""
    pixels = _decoded(read_texture(document, reference).encoded) if reference else None
    return None if pixels is None else pixels[..., channel]


def read_map(reference: str, source: Source) -> Array | None:
    """The picture that `reference` names beside `source`, as bytes [H, W, 4]. None, with a note, if it is lost."""
    path = source.find(reference, is_picture=True)
    if (pixels := _decoded(read_bytes(path)) if path else None) is None:
        source.note_lost(reference)
    return pixels


def add_map(document: Document, pixels: Array) -> Json:
    """Store the bytes `pixels` [H, W, C] in `document` as a PNG, and return a material's reference to that texture."""
    return _add_texture(document, "image/png", encode_png(pixels))


def find_map(document: Document, reference: str, source: Source) -> Json | None:
    """Store the picture that `reference` names beside `source` in `document`.

    Returns:
        A material's reference to the texture; None, with a note, if the picture is lost.
    """
    path = source.find(reference, is_picture=True)
    return add_picture(document, read_bytes(path) if path else b"", reference, source)


def add_picture(document: Document, data: bytes, name: str, source: Source) -> Json | None:
    """Store a picture file's `data` in `document`.

    Returns:
        A material's reference to the texture. If `data` is no picture, None, and `source` notes `name` as lost.
    """
    if stored := as_texture(data, ("image/png", "image/jpeg")):
        return _add_texture(document, *stored)
    source.note_lost(name)
    return None


def as_texture(data: bytes, allowed: Collection[str] = _IMAGE_TYPES.values()) -> tuple[str, bytes] | None:
    """The MIME type and bytes under which a picture file's `data` can be stored. None if it is no picture.

    A file whose type is not `allowed` is converted to PNG.
    """
    kind = next((kind for magic, kind in _IMAGE_TYPES.items() if re.match(magic, data, re.DOTALL)), None)
    if kind in allowed and kind:
        return kind, data
    return None if (pixels := _decoded(data)) is None else ("image/png", encode_png(pixels))


def _decoded(data: bytes) -> Array | None:
    try:
        return np.array(to_rgba(open_image(data)))
    except (OSError, ValueError, SyntaxError):
        return None


def _add_texture(document: Document, kind: str, data: bytes) -> Json:
    """Materials often share a picture, which is then stored once."""
    for number, texture in enumerate(document.json.get("textures", [])):
        if document.views[document.json["images"][texture["source"]]["bufferView"]] == data:
            return {"index": number}
    image = document.add("images", {"mimeType": kind, "bufferView": document.add_view(data)})
    return {"index": document.add("textures", {"source": image})}
