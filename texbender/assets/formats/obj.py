"""Wavefront OBJ. trimesh's reader merges material slots and drops names, which must survive."""

from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path

import numpy as np

from texbender.arrays import Array, label_rows, to_linear
from texbender.assets.building import add_object, add_primitive, new_document
from texbender.assets.formats.mtl import add_mtl_material, read_libraries
from texbender.assets.formats.text import numbers, statements
from texbender.assets.gltf import Document, Json
from texbender.assets.limits import check_limit
from texbender.assets.polygons import triangulate
from texbender.assets.scene import LINES, POINTS
from texbender.assets.source import Source
from texbender.errors import InputError

_OTHER_FILE_KEYS = ("maplib", "call", "shadow_obj", "trace_obj")


@dataclass
class _Object:
    polygons: dict[str | None, list[list[int]]] = field(default_factory=dict)  # corners' numbers, by material
    strokes: dict[int, list[int]] = field(default_factory=dict)  # corners' numbers, by glTF's mode


@dataclass
class _Parsed:
    lists: dict[str, list[list[float]]] = field(default_factory=lambda: {"v": [], "vt": [], "vn": []})
    corners: list[tuple[int, ...]] = field(default_factory=list)
    objects: dict[str, _Object] = field(default_factory=dict)
    libraries: list[Path] = field(default_factory=list)

    def add_corners(self, text: str) -> list[int]:
        """Position, UV and normal numbers go from zero; -1 is none. Negative ones count back from the latest."""
        start = len(self.corners)
        for word in text.partition("#")[0].split():
            given = [int(part or 0) for part in [*word.split("/"), "", ""][:3]]
            pairs = zip(given, self.lists.values(), strict=True)
            self.corners.append(tuple(n - 1 if n >= 0 else max(len(rows) + n, -1) for n, rows in pairs))
        return list(range(start, len(self.corners)))


def read_obj(data: bytes, source: Source) -> Document:
    """The document that an OBJ file's `data` describes, with its materials."""
    check_limit(data.count(b"\nf "), "faces")
    parsed = _parse(data, source)
    lists = parsed.lists
    if not lists["v"]:
        raise InputError("it holds no geometry")
    table = np.array(parsed.corners, np.int64).reshape(-1, 3)
    if (table >= [len(rows) for rows in lists.values()]).any() or (table[:, 0] < 0).any():
        raise InputError("a face refers to a vertex that does not exist; the file may be truncated")
    columns = {
        "POSITION": (0, np.array([row[:3] for row in lists["v"]])),
        "TEXCOORD_0": (1, np.array([[row[0], 1 - [*row, 0][1]] for row in lists["vt"]])),
        "NORMAL": (2, np.array([row[:3] for row in lists["vn"]])),
    }
    if all(len(row) >= 6 for row in lists["v"]):
        colours = np.array([row[3:6] for row in lists["v"]]).clip(0)
        columns["COLOR_0"] = 0, to_linear(colours / (255 if colours.max() > 1 else 1))
    document = new_document()
    described = read_libraries(parsed.libraries, source)
    slots = dict.fromkeys(slot for own in parsed.objects.values() for slot in own.polygons if slot is not None)
    materials: dict[str | None, int] = {s: add_mtl_material(document, s, described.get(s, {}), source) for s in slots}
    points = columns["POSITION"][1][table[:, 0]]
    for name, own in parsed.objects.items():
        primitives = []
        for slot, polygons in own.polygons.items():
            if len(used := table[triangulate(points, polygons).ravel()]):
                primitives.append(_primitive(document, columns, used, materials.get(slot)))
        for mode, corners in own.strokes.items():
            if corners:
                primitives.append(
                    _primitive(document, columns, table[corners] * [1, 0, 0] - [0, 1, 1], None) | {"mode": mode}
                )
        if primitives:
            add_object(document, name, primitives)
    if not parsed.objects:
        add_object(document, source.path.stem, [add_primitive(document, {"POSITION": columns["POSITION"][1]}, table)])
    return document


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
            elif key == "f":
                parsed.objects.setdefault(name, _Object()).polygons.setdefault(slot, []).append(
                    parsed.add_corners(rest)
                )
            elif key in ("l", "p"):
                corners = parsed.add_corners(rest)
                strokes = parsed.objects.setdefault(name, _Object()).strokes.setdefault(
                    LINES if key == "l" else POINTS, []
                )
                strokes += [end for pair in pairwise(corners) for end in pair] if key == "l" else corners
        except ValueError as error:
            cause = "has commas where spaces must part its numbers" if "," in rest else "is cut short or malformed"
            raise InputError(f"line {line} {cause}: {key} {rest[:60]}") from error
        if key == "o" or (key == "g" and not has_objects):
            name = rest or source.path.stem
            has_objects = key == "o"
        elif key == "usemtl":
            slot = rest
        elif key == "mtllib":  # one name with spaces in it, or several names
            found = [whole] if (whole := source.find(rest)) else [source.find(word) for word in rest.split()]
            parsed.libraries += filter(None, found)
            if not any(found):
                source.note(f"Its material library {rest[:100]} is missing or outside its folder.")
        elif key in _OTHER_FILE_KEYS:
            source.mention(rest)
        elif key in ("curv", "surf"):
            source.note_dropped("free-form curves and surfaces", name)
    return parsed


def _primitive(document: Document, columns: dict[str, tuple[int, Array]], used: Array, material: int | None) -> Json:
    """`used` [K, 3] holds each corner's numbers; `columns` says which of them picks from each attribute's values."""
    first, index = label_rows(used)
    vertices = used[first]
    attributes = {name: values[vertices[:, k]] for name, (k, values) in columns.items() if vertices[:, k].min() >= 0}
    return add_primitive(document, attributes, index, material)
