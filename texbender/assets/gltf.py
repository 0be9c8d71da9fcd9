"""A glTF file held as its JSON and buffers, so that whatever we do not understand survives an edit."""

import copy
import json
import struct
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from texbender.arrays import Array
from texbender.assets.limits import check_limit

Json = dict[str, Any]

ARRAY_BUFFER = 34962  # a buffer view's target, for vertex attributes
ELEMENT_ARRAY_BUFFER = 34963  # and for indices
COMPONENTS = {5120: "i1", 5121: "u1", 5122: "<i2", 5123: "<u2", 5125: "<u4", 5126: "<f4"}  # NumPy's types, by glTF's
_WIDTHS = {"SCALAR": 1, "VEC2": 2, "VEC3": 3, "VEC4": 4, "MAT4": 16}
GLB_HEADER = struct.Struct("<4sII")  # magic, version, length of the file
CHUNK_HEADER = struct.Struct("<II")  # length of the chunk's data, and its type
JSON_CHUNK = 0x4E4F534A
BINARY_CHUNK = 0x004E4942


def accessor_for(values: Array, with_bounds: bool = True) -> Json:
    """The accessor that describes `values` [count, width], but not where they are stored."""
    accessor: Json = {
        "componentType": next(code for code, name in COMPONENTS.items() if np.dtype(name) == values.dtype),
        "type": next(name for name, width in _WIDTHS.items() if width == values.shape[1]),
        "count": len(values),
    }
    if with_bounds and np.isfinite(values).all():
        accessor |= {"min": values.min(0).tolist(), "max": values.max(0).tolist()}
    return accessor


@dataclass
class Document:
    """glTF's JSON, with the bytes of each buffer view in `views`. Images are held in views too."""

    json: Json
    views: list[bytes] = field(default_factory=list)

    def copy(self) -> "Document":
        """A copy that can be edited. The views' bytes are shared, since they never change."""
        return Document(copy.deepcopy(self.json), list(self.views))

    def add(self, kind: str, item: Json) -> int:
        """Append `item` to the top-level list `kind`, such as "nodes", and return its number there."""
        self.json.setdefault(kind, []).append(item)
        return len(self.json[kind]) - 1

    def declare(self, extension: str, is_required: bool = False) -> None:
        """List `extension` among those that the file uses, and if `is_required`, that a reader must know."""
        for listing in ("extensionsUsed", "extensionsRequired")[: 1 + is_required]:
            if extension not in self.json.setdefault(listing, []):
                self.json[listing].append(extension)

    def primitive(self, place: tuple[int, int]) -> Json:
        """The primitive at `place`: a mesh's number, and its own within that."""
        return self.json["meshes"][place[0]]["primitives"][place[1]]

    def add_view(self, data: bytes, **fields: int) -> int:
        """Store `data` as a buffer view with the further JSON `fields`, and return its number."""
        self.views.append(data)
        return self.add("bufferViews", dict(fields))

    def stored(self, index: int) -> Array:
        """The values [count, width] of the accessor at `index`, in their stored type."""
        accessor = self.json["accessors"][index]
        component = COMPONENTS[accessor["componentType"]]
        width = _WIDTHS[accessor["type"]]
        check_limit(accessor["count"], "vertices")
        if "bufferView" in accessor:
            values = self._rows(accessor, accessor["count"], component, width)
        else:
            values = np.zeros((accessor["count"], width), component)
        if sparse := accessor.get("sparse"):
            where = self._rows(sparse["indices"], sparse["count"], COMPONENTS[sparse["indices"]["componentType"]], 1)
            values[where[:, 0]] = self._rows(sparse["values"], sparse["count"], component, width)
        return values

    def floats(self, index: int) -> Array:
        """The values [count, width] of the accessor at `index` as floats, with normalised integers scaled."""
        values = self.stored(index)
        if self.json["accessors"][index].get("normalized"):
            return np.maximum(values / np.iinfo(values.dtype).max, -1.0)
        return values.astype(np.float64)

    def add_accessor(self, values: Array, target: int | None = ARRAY_BUFFER, normalized: bool = False) -> int:
        """Store an array in its own type.

        Args:
            values: [count, width], in one of glTF's component types.
            target: ARRAY_BUFFER for a vertex attribute, ELEMENT_ARRAY_BUFFER for indices, or None for skins and
                animations.
            normalized: Whether its integers stand for values from 0, or -1, to 1.

        Returns:
            The new accessor's number.
        """
        rows = np.ascontiguousarray(values).view(np.uint8)
        fields = {"target": target} if target else {}
        if target == ARRAY_BUFFER and rows.shape[1] % 4:  # glTF aligns each vertex to four bytes
            rows = np.pad(rows, ((0, 0), (0, -rows.shape[1] % 4)))
            fields["byteStride"] = rows.shape[1]
        accessor = {"bufferView": self.add_view(rows.tobytes(), **fields)} | accessor_for(values)
        return self.add("accessors", accessor | ({"normalized": True} if normalized else {}))

    def reindex(self, primitive: Json, vertices: Array, faces: Array) -> None:
        """Give `primitive` copies of its `vertices` [V], bit for bit, and `faces` [F, 3] that count among those."""
        for attributes in (primitive["attributes"], *primitive.get("targets", [])):
            for name, accessor in attributes.items():
                normalized = self.json["accessors"][accessor].get("normalized", False)
                attributes[name] = self.add_accessor(self.stored(accessor)[vertices], normalized=normalized)
        index = faces.reshape(-1, 1).astype("<u2" if len(vertices) < 0xFFFF else "<u4")
        primitive["indices"] = self.add_accessor(index, ELEMENT_ARRAY_BUFFER)
        primitive.pop("mode", None)

    def packed(self) -> tuple[Json, bytes]:
        """The JSON as a file holds it, and the one buffer into which its views are packed."""
        binary = bytearray()
        views = []
        for view, data in zip(self.json.get("bufferViews", []), self.views, strict=True):
            views.append(view | {"buffer": 0, "byteOffset": len(binary), "byteLength": len(data)})
            binary += data + bytes(-len(data) % 4)
        tree = self.json | {"bufferViews": views, "buffers": [{"byteLength": len(binary)}]}
        return {key: value for key, value in tree.items() if value != []}, bytes(binary)

    def to_glb(self) -> bytes:
        """The bytes of a GLB file."""
        tree, binary = self.packed()
        text = json.dumps(tree, separators=(",", ":")).encode()
        text += b" " * (-len(text) % 4)
        chunks = [CHUNK_HEADER.pack(len(text), JSON_CHUNK), text, CHUNK_HEADER.pack(len(binary), BINARY_CHUNK), binary]
        header = GLB_HEADER.pack(b"glTF", 2, GLB_HEADER.size + sum(map(len, chunks)))
        return b"".join([header, *chunks])

    def _rows(self, source: Json, count: int, component: str, width: int) -> Array:
        size = np.dtype(component).itemsize
        stride = self.json["bufferViews"][source["bufferView"]].get("byteStride") or size * width
        data = self.views[source["bufferView"]]
        return np.ndarray((count, width), component, data, source.get("byteOffset", 0), (stride, size)).copy()
