"""Wavefront OBJ. trimesh's reader merges material slots and drops names, which must survive."""

import re
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path

import numpy as np

from texbender.arrays import Array, label_rows
from texbender.assets.building import add_object, add_primitive, new_document, origin_for
from texbender.assets.file_frame import UNSTATED_FRAME
from texbender.assets.formats.mtl import add_mtl_material, read_libraries
from texbender.assets.formats.text import linear_colours, numbers, statements
from texbender.assets.gltf import Document, Json
from texbender.assets.limits import check_limit
from texbender.assets.polygons import polygon_of_triangles, triangulate
from texbender.assets.scene import LINES, POINTS
from texbender.assets.source import LONGEST_QUOTED_NAME, Source
from texbender.errors import InputError

_OTHER_FILE_KEYS = ("maplib", "call", "shadow_obj", "trace_obj")  # statements that name a file which we do not read
_FACE = re.compile(rb"[\r\n][ \t]*[fF][ \t]([^\r\n#]*)")
_LONGEST_QUOTED_LINE = 60  # characters that an error repeats
_COLOURED_VERTEX = 6  # numbers: x y z r g b

_Columns = dict[str, tuple[int, Array]]
"""By glTF's attribute: which of a corner's three numbers picks its value, and the values."""


@dataclass
class _Object:
    polygons: dict[str | None, list[list[int]]] = field(default_factory=dict)  # corners' numbers, by material
    strokes: dict[int, list[int]] = field(default_factory=dict)  # corners' numbers, by glTF's mode


@dataclass
class _Parsed:
    lists: dict[str, list[list[float]]] = field(default_factory=lambda: {"v": [], "vt": [], "vn": []})
    corners: list[tuple[int, ...]] = field(default_factory=list)  # each one's position, UV and normal numbers
    objects: dict[str, _Object] = field(default_factory=dict)
    libraries: list[Path] = field(default_factory=list)

    def add_corners(self, text: str) -> list[int]:
        """Add the corners of a statement's `text`, such as "1/2/3 4/5/6", and return their numbers.

        Positions, UVs and normals are counted from zero here, with -1 for none. The file's negative ones count back
        from the latest.
        """
        start = len(self.corners)
        for word in text.partition("#")[0].split():
            given = [int(part or 0) for part in [*word.split("/"), "", ""][:3]]
            pairs = zip(given, self.lists.values(), strict=True)
            self.corners.append(tuple(n - 1 if n >= 0 else max(len(rows) + n, -1) for n, rows in pairs))
        return list(range(start, len(self.corners)))

    def add_element(self, key: str, text: str, name: str, slot: str | None) -> None:
        """Add a face (f), a line (l) or points (p) to the object `name`. A face gets the material `slot`."""
        corners = self.add_corners(text)
        owner = self.objects.setdefault(name, _Object())
        if key == "f":
            owner.polygons.setdefault(slot, []).append(corners)
        elif key == "l":
            owner.strokes.setdefault(LINES, []).extend(end for segment in pairwise(corners) for end in segment)
        else:
            owner.strokes.setdefault(POINTS, []).extend(corners)


def read_obj(data: bytes, source: Source) -> Document:
    """The document that an OBJ file's `data` describes, with the materials that `source` finds."""
    check_limit(sum(len(face[1].split()) - 2 for face in _FACE.finditer(data)), "faces")  # as triangles
    parsed = _parse(data, source)
    lists = parsed.lists
    if not lists["v"]:
        raise InputError("it holds no geometry")
    table = np.array(parsed.corners, np.int64).reshape(-1, 3)
    if (table >= [len(rows) for rows in lists.values()]).any() or (table[:, 0] < 0).any():
        raise InputError("a face refers to a vertex that does not exist; the file may be truncated")
    columns = _columns(lists)
    positions = columns["POSITION"][1]
    origin = origin_for(positions[table[:, 0]] if len(table) else positions)
    positions -= origin
    document = new_document(UNSTATED_FRAME)
    described = read_libraries(parsed.libraries, source)
    slots = dict.fromkeys(slot for own in parsed.objects.values() for slot in own.polygons if slot is not None)
    materials: dict[str | None, int] = {s: add_mtl_material(document, s, described.get(s, {}), source) for s in slots}
    points = positions[table[:, 0]]
    for name, own in parsed.objects.items():
        primitives = []
        for slot, polygons in own.polygons.items():
            if len(used := table[triangulate(points, polygons).ravel()]):
                polygon = polygon_of_triangles([len(corners) for corners in polygons])
                primitives.append(_primitive(document, columns, used, materials.get(slot), polygon))
        for mode, corners in own.strokes.items():
            if corners:
                positions_only = table[corners] * [1, 0, 0] - [0, 1, 1]
                primitives.append(_primitive(document, columns, positions_only, None) | {"mode": mode})
        if primitives:
            add_object(document, name, primitives, origin)
    if not parsed.objects:
        add_object(document, source.path.stem, [add_primitive(document, {"POSITION": positions}, table)], origin)
    return document


def _columns(lists: dict[str, list[list[float]]]) -> _Columns:
    uv = [[row[0], 1 - (row[1] if len(row) > 1 else 0)] for row in lists["vt"]]  # OBJ's v points up, and is optional
    columns = {
        "POSITION": (0, np.array([row[:3] for row in lists["v"]])),
        "TEXCOORD_0": (1, np.array(uv)),
        "NORMAL": (2, np.array([row[:3] for row in lists["vn"]])),
    }
    if all(len(row) >= _COLOURED_VERTEX for row in lists["v"]):
        columns["COLOR_0"] = 0, linear_colours(np.array([row[3:6] for row in lists["v"]]).clip(0))
    return columns


def _parse(data: bytes, source: Source) -> _Parsed:
    parsed = _Parsed()
    name = source.path.stem
    slot = None
    has_objects = False
    for line, key, rest in statements(data):
        try:
            if key in parsed.lists:
                parsed.lists[key].append(values := numbers(rest))
                if len(values) < (1 if key == "vt" else 3):
                    raise ValueError
            elif key in ("f", "l", "p"):
                parsed.add_element(key, rest, name, slot)
        except ValueError as error:
            cause = "has commas where spaces must part its numbers" if "," in rest else "is cut short or malformed"
            raise InputError(f"line {line} {cause}: {key} {rest[:_LONGEST_QUOTED_LINE]}") from error
        if key == "o" or (key == "g" and not has_objects):
            name = rest or source.path.stem
            has_objects = key == "o"
        elif key == "usemtl":
            slot = rest
        elif key == "mtllib":  # one name with spaces in it, or several names
            found = [whole] if (whole := source.find(rest)) else [source.find(word) for word in rest.split()]
            parsed.libraries += filter(None, found)
            if not any(found):
                source.note(f"Its material library {rest[:LONGEST_QUOTED_NAME]} is missing or outside its folder.")
        elif key in _OTHER_FILE_KEYS:
            source.mention(rest)
        elif key in ("curv", "surf"):
            source.note_dropped("free-form curves and surfaces", name)
    return parsed


def _primitive(
    document: Document, columns: _Columns, used: Array, material: int | None, polygon: Array | None = None
) -> Json:
    """A primitive of the corners `used` [K, 3]. It has each attribute that all of them give."""
    first, index = label_rows(used)
    vertices = used[first]
    attributes = {name: values[vertices[:, k]] for name, (k, values) in columns.items() if vertices[:, k].min() >= 0}
    return add_primitive(document, attributes, index, material, polygon=polygon, vertex_ids=vertices[:, 0])
