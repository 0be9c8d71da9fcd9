"""STL and PLY, parsed by trimesh, and OFF."""

import io
import re
import struct
from collections.abc import Sequence
from typing import Any

import numpy as np

from texbender.arrays import Array, to_linear
from texbender.assets.building import add_object, add_primitive, find_map, new_document, origin_for
from texbender.assets.file_frame import UNSTATED_FRAME
from texbender.assets.formats.text import linear_colours, with_decimal_points
from texbender.assets.gltf import Document
from texbender.assets.limits import check_limit
from texbender.assets.polygons import polygon_of_triangles, triangulate
from texbender.assets.source import Source
from texbender.errors import InputError

# A binary STL file is an 80-byte title, a count, and then its triangles.
_STL_HEADER = struct.Struct("<80xI")
_STL_TRIANGLE_BYTES = 50
_STL_ENDING_BYTES = 1024  # at a text file's end, in which "endsolid" must stand


def read_stl(data: bytes, source: Source) -> Document:
    """The document that an STL file's `data` describes: an object for each solid, or one named after `source`."""
    from trimesh.exchange.stl import load_stl

    count = _STL_HEADER.unpack_from(data)[0] if len(data) >= _STL_HEADER.size else 0
    is_whole_binary = len(data) == _STL_HEADER.size + _STL_TRIANGLE_BYTES * count
    if not is_whole_binary and b"endsolid" not in data[-_STL_ENDING_BYTES:].lower():
        raise InputError("it is truncated, or not an STL file")
    check_limit(count if is_whole_binary else data.count(b"endfacet"), "faces")
    loaded = load_stl(io.BytesIO(data if is_whole_binary else with_decimal_points(data)))
    document = new_document(UNSTATED_FRAME)
    for name, solid in loaded.get("geometry", {source.path.stem: loaded}).items():
        positions = np.asarray(solid["vertices"], float)
        origin = origin_for(positions)
        add_object(document, name, [add_primitive(document, {"POSITION": positions - origin}, solid["faces"])], origin)
    return document


def _add_polygons(
    document: Document,
    name: str,
    attributes: dict[str, Array],
    polygons: Sequence[Sequence[int]],
    material: int | None = None,
) -> None:
    """Add an object of `polygons` over vertices with these `attributes`."""
    origin = origin_for(attributes["POSITION"])
    positions = attributes["POSITION"] - origin
    faces = triangulate(positions, polygons)
    polygon = polygon_of_triangles([len(corners) for corners in polygons])
    # Vertices with UVs have been split along the seams, so their numbers no longer say which are one.
    ids = None if "TEXCOORD_0" in attributes or not len(faces) else np.arange(len(positions))
    attributes = attributes | {"POSITION": positions}
    primitive = add_primitive(document, attributes, faces, material, polygon=polygon, vertex_ids=ids)
    add_object(document, name, [primitive], origin)


def read_ply(data: bytes, source: Source) -> Document:
    """The document that a PLY file's `data` describes. `source` finds its texture."""
    header, marker, body = data.partition(b"end_header")
    if re.search(rb"format\s+ascii", header):
        body = with_decimal_points(body)
    loaded = _load_whole_ply(header, header + marker + body)
    vertices = np.asarray(loaded["vertices"], float)
    polygons = [list(polygon) for polygon in loaded.get("faces", [])]
    attributes = {"POSITION": vertices}
    if len(loaded.get("vertex_normals", [])) == len(vertices):
        attributes["NORMAL"] = np.asarray(loaded["vertex_normals"], float)
    if (colours := loaded.get("vertex_colors")) is not None and len(colours) == len(vertices):
        attributes["COLOR_0"] = to_linear(colours[:, :3] / (255 if colours.max() > 1 else 1))
    comments = re.findall(rb"comment TextureFile (.+)", header, re.IGNORECASE)
    textures = [comment.decode(errors="replace").strip() for comment in comments]
    for texture in textures:
        source.mention(texture)
    for texture in textures[1:]:
        source.note_dropped("further textures", texture)
    document = new_document(UNSTATED_FRAME)
    material = None
    if (uv := getattr(loaded.get("visual"), "uv", None)) is not None:
        attributes["TEXCOORD_0"] = uv * [1, -1] + [0, 1]  # PLY's v points up
        if textures and (found := find_map(document, textures[0], source)):
            pbr = {"baseColorTexture": found, "metallicFactor": 0.0}
            material = document.add("materials", {"pbrMetallicRoughness": pbr, "doubleSided": True})
    _add_polygons(document, source.path.stem, attributes, polygons, material)
    return document


def _load_whole_ply(header: bytes, data: bytes) -> dict[str, Any]:
    """trimesh's arrays for the file `data`. It would take a truncated one without complaint."""
    from trimesh.exchange.ply import load_ply

    for name, count in re.findall(rb"element\s+(vertex|face)\s+(\d+)", header):
        check_limit(int(count), "faces" if name == b"face" else "vertices")
        if int(count) > len(data):
            raise InputError(f"it has fewer {name.decode()} entries than its header says; the file is truncated")
    loaded = load_ply(io.BytesIO(data), skip_materials=True, fix_texture=True)
    if "vertices" not in loaded:
        raise InputError("it holds no geometry")
    for name, element in loaded["metadata"]["_ply_raw"].items():
        columns = element.get("data")
        if isinstance(columns, dict) and any(len(np.atleast_1d(c)) < element["length"] for c in columns.values()):
            raise InputError(f"it has fewer {name} entries than its header says; the file is truncated")
    return loaded


def read_off(data: bytes, source: Source) -> Document:
    """The document that an OFF file's `data` describes, with one object named after `source`.

    trimesh's reader is not used, since it fans concave polygons and drops colours.
    """
    text = re.sub("#.*", "", with_decimal_points(data).decode("utf-8-sig", "replace"))
    header = re.match(r"\s*(?:ST)?(?P<colours>C?)(?P<normals>N?)OFF\s*(?P<vertices>\d+)\s+(?P<faces>\d+).*", text)
    if not header:
        raise InputError("it is not a text OFF file")
    vertex_count = int(header["vertices"])
    face_count = int(header["faces"])
    check_limit(face_count, "faces")
    rows = [words for line in text[header.end() :].splitlines() if (words := line.split())]
    face_rows = rows[vertex_count:][:face_count]  # each is a count, and then that many vertices
    polygons = [[int(word) for word in row[1 : 1 + int(row[0])]] for row in face_rows]
    if len(rows) < vertex_count + face_count or any(len(row) <= int(row[0]) for row in face_rows):
        raise InputError("it has fewer entries than its header says; the file is truncated")
    if not all(0 <= corner < vertex_count for polygon in polygons for corner in polygon):
        raise InputError("a face refers to a vertex that does not exist")
    values = np.array(rows[:vertex_count], float)
    attributes = {"POSITION": values[:, :3]}
    if header["normals"]:
        attributes["NORMAL"] = values[:, 3:6]
    colours = values[:, 6:9] if header["normals"] else values[:, 3:6]
    if header["colours"] and colours.shape[1] == 3:
        attributes["COLOR_0"] = linear_colours(colours).clip(0, 1)
    document = new_document(UNSTATED_FRAME)
    _add_polygons(document, source.path.stem, attributes, polygons)
    return document
