"""STL and PLY, parsed by trimesh."""

import io
import re
import struct
from pathlib import Path

import numpy as np

from texbender.arrays import to_linear
from texbender.assets.building import add_map, add_object, add_primitive, find_side_file, new_document, read_map
from texbender.assets.gltf import Document
from texbender.assets.polygons import triangulate
from texbender.errors import InputError


def read_stl(data: bytes, path: Path) -> Document:
    from trimesh.exchange.stl import load_stl

    is_whole_binary = len(data) >= 84 and len(data) == 84 + 50 * struct.unpack_from("<I", data, 80)[0]
    if not is_whole_binary and b"endsolid" not in data[-1024:].lower():
        raise InputError("it is truncated, or not an STL file")
    loaded = load_stl(io.BytesIO(data))
    document = new_document()
    for name, solid in loaded.get("geometry", {path.stem: loaded}).items():
        add_object(document, name, [add_primitive(document, {"POSITION": solid["vertices"]}, solid["faces"])])
    return document


def read_ply(data: bytes, path: Path) -> Document:
    from trimesh.exchange.ply import load_ply

    loaded = load_ply(io.BytesIO(data), skip_materials=True, fix_texture=True)
    if "vertices" not in loaded:
        raise InputError("it holds no geometry")
    for name, element in loaded["metadata"]["_ply_raw"].items():
        columns = element.get("data")
        if isinstance(columns, dict) and any(len(np.atleast_1d(c)) < element["length"] for c in columns.values()):
            raise InputError(f"it has fewer {name} entries than its header says; the file is truncated")
    vertices = np.asarray(loaded["vertices"], float)
    faces = triangulate(vertices, [list(polygon) for polygon in loaded.get("faces", [])])
    attributes = {"POSITION": vertices}
    if len(loaded.get("vertex_normals", [])) == len(vertices):
        attributes["NORMAL"] = np.asarray(loaded["vertex_normals"], float)
    if (colours := loaded.get("vertex_colors")) is not None and len(colours) == len(vertices):
        attributes["COLOR_0"] = to_linear(colours[:, :3] / (255 if colours.max() > 1 else 1))
    document, material = new_document(), None
    if (uv := getattr(loaded.get("visual"), "uv", None)) is not None:
        attributes["TEXCOORD_0"] = uv * [1, -1] + [0, 1]
        named = re.search(rb"comment TextureFile (.+)", data[: data.find(b"end_header")], re.IGNORECASE)
        if named and (found := find_side_file(named[1].decode(errors="replace").strip(), path.parent)):
            pbr = {"baseColorTexture": add_map(document, read_map(document, found)), "metallicFactor": 0.0}
            material = document.add("materials", {"pbrMetallicRoughness": pbr, "doubleSided": True})
    add_object(document, path.stem, [add_primitive(document, attributes, faces, material)])
    return document
