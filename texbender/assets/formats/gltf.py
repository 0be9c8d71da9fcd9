"""Read glTF and GLB into a self-contained document, with its geometry uncompressed."""

import base64
import json
from urllib.parse import unquote

import DracoPy
import numpy as np

from texbender.assets.building import as_texture
from texbender.assets.formats import meshopt
from texbender.assets.gltf import (
    ARRAY_BUFFER,
    BINARY_CHUNK,
    CHUNK_HEADER,
    COMPONENTS,
    ELEMENT_ARRAY_BUFFER,
    GLB_HEADER,
    JSON_CHUNK,
    Document,
    Json,
)
from texbender.assets.limits import check_limit
from texbender.assets.pictures import encode_png
from texbender.assets.prune import drop_textures
from texbender.assets.source import Source
from texbender.errors import InputError
from texbender.files import read_bytes

_MESHOPT = ("EXT_meshopt_compression", "KHR_meshopt_compression")
_DRACO = "KHR_draco_mesh_compression"


def read_gltf(data: bytes, source: Source) -> Document:
    """The document in a glTF, GLB or VRM file's `data`, with the side files that `source` finds read into it."""
    text, binary = _split_glb(data) if data[:4] == b"glTF" else (data, b"")
    document = Document(json.loads(text))
    tree = document.json
    if not str(tree["asset"]["version"]).startswith("2."):
        raise InputError(f"it is glTF {tree['asset']['version']}, and only version 2 can be read")
    _read_views(document, binary, source)
    for primitive in (primitive for mesh in tree.get("meshes", []) for primitive in mesh["primitives"]):
        if (packed := _pop_extension(primitive, _DRACO)) is not None:
            _unpack_draco(document, primitive, packed)
    for listing in ("extensionsUsed", "extensionsRequired"):
        tree[listing] = [name for name in tree.get(listing, []) if name not in (_DRACO, *_MESHOPT)]
    _embed_images(document, source)
    return document


def _pop_extension(holder: Json, name: str) -> Json | None:
    """Remove the extension `name` from `holder`, and return it."""
    found = holder.get("extensions", {}).pop(name, None)
    if holder.get("extensions") == {}:
        del holder["extensions"]
    return found


def _read_views(document: Document, binary: bytes, source: Source) -> None:
    listed = document.json.pop("buffers", [])
    buffers: dict[int, bytes] = {}
    total = 0

    def span(view: Json) -> bytes:
        if (number := view["buffer"]) not in buffers:
            uri = listed[number].get("uri")
            buffers[number] = (
                binary if uri is None else _data_uri_bytes(uri) or read_bytes(source.require(unquote(uri)))
            )
        data = buffers[number][(start := view.get("byteOffset", 0)) : start + view["byteLength"]]
        if len(data) != view["byteLength"]:
            raise InputError("its buffer is shorter than it should be; the file is truncated")
        return data

    for number, buffer in enumerate(listed):  # so that a bad reference is named, even if no view uses it
        if not buffer.get("extensions"):
            span({"buffer": number, "byteLength": 0})
        elif not buffer.get("uri", "data:").startswith("data:"):
            source.mention(unquote(buffer["uri"]))  # the plain copy of compressed data
    views = document.json.get("bufferViews", [])
    check_limit(sum(view["byteLength"] for view in views), "bytes unpacked")
    for view in views:
        if packed := next(filter(None, [_pop_extension(view, name) for name in _MESHOPT]), None):
            check_limit(total := total + packed["count"] * packed["byteStride"], "bytes unpacked")
            layout = packed["count"], packed["byteStride"], packed["mode"], packed.get("filter", "NONE")
            document.views.append(meshopt.decode(span(packed), *layout))
        else:
            document.views.append(span(view))


def _data_uri_bytes(uri: str) -> bytes | None:
    return base64.b64decode(uri.partition(",")[2]) if uri.startswith("data:") else None


def _unpack_draco(document: Document, primitive: Json, packed: Json) -> None:
    accessors = document.json["accessors"]
    if "bufferView" in accessors[primitive["attributes"]["POSITION"]]:
        return  # the file holds a plain copy too
    check_limit(accessors[primitive["attributes"]["POSITION"]]["count"], "vertices")
    decoded = DracoPy.decode(document.views[packed["bufferView"]])

    def store(index: int, values: np.ndarray, target: int = ARRAY_BUFFER) -> None:
        stored = document.add_accessor(values, target, normalized=accessors[index].get("normalized", False))
        kept = {key: accessors[index][key] for key in ("name", "extras") if key in accessors[index]}
        accessors[index] = accessors.pop(stored) | kept

    for name, identifier in packed["attributes"].items():
        index = primitive["attributes"][name]
        values = np.asarray(decoded.get_attribute_by_unique_id(identifier)["data"])
        store(index, values.reshape(len(values), -1).astype(COMPONENTS[accessors[index]["componentType"]]))
    if "indices" in primitive:
        store(primitive["indices"], np.asarray(decoded.faces, "<u4").reshape(-1, 1), ELEMENT_ARRAY_BUFFER)
        primitive.pop("mode", None)  # Draco turns strips into plain triangles


def _embed_images(document: Document, source: Source) -> None:
    """A file is often passed on without its textures, which only costs the old look."""
    tree = document.json
    missing = set()
    for number, image in enumerate(tree.get("images", [])):
        if (uri := image.pop("uri", None)) is None:
            continue
        path = None if "://" in uri or uri.startswith("data:") else source.find(unquote(uri), is_picture=True)
        data = read_bytes(path) if path else _data_uri_bytes(uri) or b""
        if (stored := as_texture(data)) is None:  # nothing but a picture may get into the output
            source.note_lost(uri)
            missing.add(number)
            stored = "image/png", encode_png(np.full((1, 1, 3), 255, np.uint8))
        image |= {"mimeType": stored[0], "bufferView": document.add_view(stored[1])}
    textures = tree.get("textures", [])
    drop_textures(document, {number for number, texture in enumerate(textures) if texture.get("source") in missing})


def _split_glb(data: bytes) -> tuple[bytes, bytes]:
    """Its JSON text and its binary chunk."""
    truncated = InputError("it is shorter than its header says; the file is truncated")
    if len(data) < GLB_HEADER.size + CHUNK_HEADER.size:
        raise truncated
    _, version, end = GLB_HEADER.unpack_from(data)
    if end > len(data):
        raise truncated
    if version != 2:
        raise InputError(f"it is glTF {version}, and only version 2 can be read")
    chunks: dict[int, bytes] = {}
    at = GLB_HEADER.size
    while at + CHUNK_HEADER.size <= end:
        size, kind = CHUNK_HEADER.unpack_from(data, at)
        at += CHUNK_HEADER.size
        chunks.setdefault(kind, data[at : at + size])
        at += size
    return chunks[JSON_CHUNK].rstrip(b"\0"), chunks.get(BINARY_CHUNK, b"")
