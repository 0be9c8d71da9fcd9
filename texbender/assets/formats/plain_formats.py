"""STL and PLY, parsed by trimesh, and OFF."""

import io
import re
import struct

import numpy as np

from texbender.arrays import to_linear
from texbender.assets.building import add_object, add_primitive, find_map, new_document
from texbender.assets.formats.text import with_decimal_points
from texbender.assets.gltf import Document
from texbender.assets.limits import check_limit
from texbender.assets.polygons import triangulate
from texbender.assets.source import Source
from texbender.errors import InputError


def read_stl(data: bytes, source: Source) -> Document:
    """The document that an STL file's `data` describes, with an object for each solid."""
    from trimesh.exchange.stl import load_stl

    is_whole_binary = len(data) >= 84 and len(data) == 84 + 50 * struct.unpack_from("<I", data, 80)[0]
    if not is_whole_binary and b"endsolid" not in data[-1024:].lower():
        raise InputError("it is truncated, or not an STL file")
    check_limit(len(data) // 50 - 2 if is_whole_binary else data.count(b"endfacet"), "faces")
    loaded = load_stl(io.BytesIO(data if is_whole_binary else with_decimal_points(data)))
    document = new_document()
    for name, solid in loaded.get("geometry", {source.path.stem: loaded}).items():
        add_object(document, name, [add_primitive(document, {"POSITION": solid["vertices"]}, solid["faces"])])
    return document


def read_ply(data: bytes, source: Source) -> Document:
    """The document that a PLY file's `data` describes."""
    from trimesh.exchange.ply import load_ply

    for name, count in re.findall(rb"element\s+(vertex|face)\s+(\d+)", data[: data.find(b"end_header")]):
        check_limit(int(count), "faces" if name == b"face" else "vertices")
        if int(count) > len(data):
            raise InputError(f"it has fewer {name.decode()} entries than its header says; the file is truncated")
    header, marker, body = data.partition(b"end_header")
    if re.search(rb"format\s+ascii", header):
        data = header + marker + with_decimal_points(body)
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
    comments = re.findall(rb"comment TextureFile (.+)", data[: data.find(b"end_header")], re.IGNORECASE)
    textures = [comment.decode(errors="replace").strip() for comment in comments]
    for texture in textures:
        source.mention(texture)
    for texture in textures[1:]:
        source.note_dropped("further textures", texture)
    document = new_document()
    material = None
    if (uv := getattr(loaded.get("visual"), "uv", None)) is not None:
        attributes["TEXCOORD_0"] = uv * [1, -1] + [0, 1]
        if textures and (found := find_map(document, textures[0], source)):
            pbr = {"baseColorTexture": found, "metallicFactor": 0.0}
            material = document.add("materials", {"pbrMetallicRoughness": pbr, "doubleSided": True})
    add_object(document, source.path.stem, [add_primitive(document, attributes, faces, material)])
    return document


def read_off(data: bytes, source: Source) -> Document:
    """trimesh's reader fans concave polygons, and drops colours."""
    text = re.sub("#.*", "", with_decimal_points(data).decode("utf-8-sig", "replace"))
    header = re.match(r"\s*(?:ST)?(C?)(N?)OFF\s*(\d+)\s+(\d+).*", text)
    if not header:
        raise InputError("it is not a text OFF file")
    vertex_count = int(header[3])
    face_count = int(header[4])
    check_limit(face_count, "faces")
    rows = [words for line in text[header.end() :].splitlines() if (words := line.split())]
    polygons = [[int(word) for word in row[1 : 1 + int(row[0])]] for row in rows[vertex_count:][:face_count]]
    if len(rows) < vertex_count + face_count or any(
        len(row) <= int(row[0]) for row in rows[vertex_count:][:face_count]
    ):
        raise InputError("it has fewer entries than its header says; the file is truncated")
    if not all(0 <= corner < vertex_count for polygon in polygons for corner in polygon):
        raise InputError("a face refers to a vertex that does not exist")
    values = np.array(rows[:vertex_count], float)
    attributes = {"POSITION": values[:, :3]} | ({"NORMAL": values[:, 3:6]} if header[2] else {})
    if header[1] and (colours := values[:, 6 if header[2] else 3 :][:, :3]).shape[1] == 3:
        attributes["COLOR_0"] = to_linear(colours / (255 if colours.max() > 1 else 1)).clip(0, 1)
    document = new_document()
    add_object(document, source.path.stem, [add_primitive(document, attributes, triangulate(values[:, :3], polygons))])
    return document
