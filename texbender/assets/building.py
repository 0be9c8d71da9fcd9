"""Make a glTF document from plain arrays, for files that were not glTF."""

import re
from collections.abc import Collection

import numpy as np

from texbender.arrays import Array, length, unit
from texbender.assets.gltf import ELEMENT_ARRAY_BUFFER, Document, Json
from texbender.assets.pictures import encode_png, open_image, to_rgba
from texbender.assets.source import Source
from texbender.files import read_bytes

GENERATOR = "TexBender"
_POINTS = 0
_IMAGE_TYPES = {
    b"\x89PNG": "image/png",
    b"\xff\xd8": "image/jpeg",
    b"RIFF....WEBP": "image/webp",
    b"\xabKTX": "image/ktx2",
    b"....ftypavif": "image/avif",
}


def new_document() -> Document:
    return Document({"asset": {"version": "2.0", "generator": GENERATOR}, "scene": 0, "scenes": [{"nodes": []}]})


def add_object(document: Document, name: str, primitives: list[Json]) -> None:
    mesh = document.add("meshes", {"name": name, "primitives": primitives})
    document.json["scenes"][0]["nodes"].append(document.add("nodes", {"name": name, "mesh": mesh}))


def add_primitive(document: Document, attributes: dict[str, Array], faces: Array, material: int | None = None) -> Json:
    """Points, if there are no `faces` [F, 3]. Normals are dropped unless every vertex has one."""
    attributes = dict(attributes)
    if "NORMAL" in attributes and (length(normals := attributes.pop("NORMAL")) > 1e-6).all():
        attributes["NORMAL"] = unit(normals)
    primitive: Json = {"attributes": {name: document.add_accessor(v.astype("<f4")) for name, v in attributes.items()}}
    if not len(faces):
        return primitive | {"mode": _POINTS}
    primitive["indices"] = document.add_accessor(faces.reshape(-1, 1).astype("<u4"), ELEMENT_ARRAY_BUFFER)
    return primitive if material is None else primitive | {"material": material}


def read_map(reference: str, source: Source) -> Array | None:
    """A texture beside the mesh, as [H, W, 4] bytes. Losing one only costs the old look."""
    path = source.find(reference, is_picture=True)
    if (pixels := _decoded(read_bytes(path)) if path else None) is None:
        source.note_lost(reference)
    return pixels


def add_map(document: Document, pixels: Array) -> Json:
    """A reference to a new texture, for a material."""
    return _add_texture(document, "image/png", encode_png(pixels))


def find_map(document: Document, reference: str, source: Source) -> Json | None:
    path = source.find(reference, is_picture=True)
    return add_picture(document, read_bytes(path) if path else b"", reference, source)


def add_picture(document: Document, data: bytes, name: str, source: Source) -> Json | None:
    if stored := as_texture(data, ("image/png", "image/jpeg")):
        return _add_texture(document, *stored)
    source.note_lost(name)
    return None


def as_texture(data: bytes, allowed: Collection[str] = _IMAGE_TYPES.values()) -> tuple[str, bytes] | None:
    """Its MIME type and bytes, which are PNG unless they were of an allowed type. None if it is no picture."""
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
