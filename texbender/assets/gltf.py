"""A glTF file held as its JSON and buffers, so that whatever we do not understand survives an edit."""

import base64
import copy
import json
import struct
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import numpy as np

from texbender.arrays import Array
from texbender.errors import InputError
from texbender.files import read_bytes

Json = dict[str, Any]

ARRAY_BUFFER, ELEMENT_ARRAY_BUFFER = 34962, 34963
_COMPONENTS = {5120: "i1", 5121: "u1", 5122: "<i2", 5123: "<u2", 5125: "<u4", 5126: "<f4"}
_WIDTHS = {"SCALAR": 1, "VEC2": 2, "VEC3": 3, "VEC4": 4, "MAT4": 16}
_JSON_CHUNK, _BINARY_CHUNK = 0x4E4F534A, 0x004E4942
_MESHOPT = {"EXT_meshopt_compression", "KHR_meshopt_compression"}
_COMPRESSION = {"KHR_draco_mesh_compression", *_MESHOPT}
_IMAGE_TYPES = {b"\x89PNG": "image/png", b"\xff\xd8": "image/jpeg", b"RIFF": "image/webp", b"\xabKTX": "image/ktx2"}


@dataclass
class Document:
    """glTF's JSON, with the bytes of each buffer view in `views`. Images are held in views too."""

    json: Json
    views: list[bytes] = field(default_factory=list)
    side_files: list[Path] = field(default_factory=list)

    @classmethod
    def parse(cls, data: bytes, folder: Path) -> "Document":
        """From the bytes of a .glb or .gltf whose side files are in `folder`."""
        text, binary = _split_glb(data) if data[:4] == b"glTF" else (data, b"")
        document = cls(json.loads(text))
        tree = document.json
        if not str(tree["asset"]["version"]).startswith("2."):
            raise InputError(f"it is glTF {tree['asset']['version']}, and only version 2 can be read")
        if packed := _COMPRESSION.intersection(tree.get("extensionsRequired", [])):
            raise InputError(f"it is compressed with {min(packed)}; export it without compression")
        buffers = [document._fetch(b["uri"], folder) if "uri" in b else binary for b in tree.pop("buffers", [])]
        for view in tree.get("bufferViews", []):
            start = view.get("byteOffset", 0)
            document.views.append(buffers[view["buffer"]][start : start + view["byteLength"]])
            if len(document.views[-1]) != view["byteLength"]:
                raise InputError("its buffer is shorter than it should be; the file is truncated")
        # An optional meshopt copy of the data points into buffers by offset, and those do not survive repacking.
        for name in _MESHOPT.intersection(tree.get("extensionsUsed", [])):
            tree["extensionsUsed"].remove(name)
            for view in tree.get("bufferViews", []):
                view.get("extensions", {}).pop(name, None)
        for image in tree.get("images", []):
            if "uri" in image:
                document._embed(image, folder)
        return document

    def copy(self) -> "Document":
        return Document(copy.deepcopy(self.json), list(self.views), self.side_files)

    def add(self, kind: str, item: Json) -> int:
        self.json.setdefault(kind, []).append(item)
        return len(self.json[kind]) - 1

    def add_view(self, data: bytes, **fields: int) -> int:
        self.views.append(data)
        return self.add("bufferViews", dict(fields))

    def stored(self, index: int) -> Array:
        """An accessor's values [count, width] in their stored type."""
        accessor = self.json["accessors"][index]
        layout = _COMPONENTS[accessor["componentType"]], _WIDTHS[accessor["type"]]
        if "bufferView" in accessor:
            values = self._rows(accessor, accessor["count"], *layout)
        else:
            values = np.zeros((accessor["count"], layout[1]), layout[0])
        if sparse := accessor.get("sparse"):
            where = self._rows(sparse["indices"], sparse["count"], _COMPONENTS[sparse["indices"]["componentType"]], 1)
            values[where[:, 0]] = self._rows(sparse["values"], sparse["count"], *layout)
        return values

    def floats(self, index: int) -> Array:
        """An accessor's values as the numbers that they stand for."""
        values = self.stored(index)
        if self.json["accessors"][index].get("normalized"):
            return np.maximum(values / np.iinfo(values.dtype).max, -1.0)
        return values.astype(np.float64)

    def add_accessor(self, values: Array, target: int = ARRAY_BUFFER, normalized: bool = False) -> int:
        """Store `values` [count, width] in their own type."""
        rows = np.ascontiguousarray(values).view(np.uint8)
        fields = {"target": target}
        if target == ARRAY_BUFFER and rows.shape[1] % 4:  # glTF aligns each vertex to four bytes
            rows = np.pad(rows, ((0, 0), (0, -rows.shape[1] % 4)))
            fields["byteStride"] = rows.shape[1]
        accessor = {
            "bufferView": self.add_view(rows.tobytes(), **fields),
            "componentType": next(code for code, name in _COMPONENTS.items() if np.dtype(name) == values.dtype),
            "type": next(name for name, width in _WIDTHS.items() if width == values.shape[1]),
            "count": len(values),
        }
        if np.isfinite(values).all():
            accessor |= {"min": values.min(0).tolist(), "max": values.max(0).tolist()}
        return self.add("accessors", accessor | ({"normalized": True} if normalized else {}))

    def to_glb(self) -> bytes:
        binary, views = bytearray(), []
        for view, data in zip(self.json.get("bufferViews", []), self.views, strict=True):
            views.append(view | {"buffer": 0, "byteOffset": len(binary), "byteLength": len(data)})
            binary += data + bytes(-len(data) % 4)
        tree = self.json | {"bufferViews": views, "buffers": [{"byteLength": len(binary)}]}
        text = json.dumps({key: value for key, value in tree.items() if value != []}, separators=(",", ":")).encode()
        text += b" " * (-len(text) % 4)
        header = struct.pack("<4sIIII", b"glTF", 2, 28 + len(text) + len(binary), len(text), _JSON_CHUNK)
        return header + text + struct.pack("<II", len(binary), _BINARY_CHUNK) + binary

    def _rows(self, source: Json, count: int, component: str, width: int) -> Array:
        size = np.dtype(component).itemsize
        stride = self.json["bufferViews"][source["bufferView"]].get("byteStride") or size * width
        data = self.views[source["bufferView"]]
        return np.ndarray((count, width), component, data, source.get("byteOffset", 0), (stride, size)).copy()

    def _fetch(self, uri: str, folder: Path) -> bytes:
        if uri.startswith("data:"):
            return base64.b64decode(uri.partition(",")[2])
        path = side_file(unquote(uri), folder)
        self.side_files.append(path)
        return read_bytes(path)

    def _embed(self, image: Json, folder: Path) -> None:
        data = self._fetch(image.pop("uri"), folder)
        sniffed = (kind for magic, kind in _IMAGE_TYPES.items() if data.startswith(magic))
        image["mimeType"] = next(sniffed, image.get("mimeType", "application/octet-stream"))
        image["bufferView"] = self.add_view(data)


def read_gltf(data: bytes, path: Path) -> Document:
    return Document.parse(data, path.parent)


def side_file(reference: str, folder: Path) -> Path:
    """Side files end up inside the output, so a file from a stranger must not be able to name just any path."""
    path = folder / reference.replace("\\", "/")
    if "://" in reference or not path.resolve().is_relative_to(folder.resolve()):
        raise InputError(f"it refers to {reference}, which is outside its folder; put side files beside it or below")
    return path


def _split_glb(data: bytes) -> tuple[bytes, bytes]:
    if len(data) < 20 or struct.unpack_from("<I", data, 8)[0] > len(data):
        raise InputError("it is shorter than its header says; the file is truncated")
    version, end = struct.unpack_from("<II", data, 4)
    if version != 2:
        raise InputError(f"it is glTF {version}, and only version 2 can be read")
    chunks: dict[int, bytes] = {}
    at = 12
    while at + 8 <= end:
        size, kind = struct.unpack_from("<II", data, at)
        chunks.setdefault(kind, data[at + 8 : at + 8 + size])
        at += 8 + size
    return chunks[_JSON_CHUNK].rstrip(b"\0"), chunks.get(_BINARY_CHUNK, b"")
