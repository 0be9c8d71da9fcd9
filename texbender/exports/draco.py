"""Compress a document's triangles under KHR_draco_mesh_compression."""

import DracoPy
import numpy as np

from texbender.arrays import Array
from texbender.assets.gltf import Document, Json, accessor_for
from texbender.assets.polygons import VERTEX_ID, record_polygons
from texbender.assets.prune import prune
from texbender.assets.scene import triangles_of

_DRACO = "KHR_draco_mesh_compression"
_POSITION_BITS = 16
_NORMAL_BITS = 10
_UV_BITS = 14  # across one repeat of a map: an eighth of a texel at 2048
_MOST_BITS = 24
_EFFORT = 7  # of 10; Draco's own default
_NATIVE = {0: "POSITION", 1: "NORMAL", 3: "TEXCOORD_0"}  # by Draco's attribute type
_FIRST_OTHER_ID = 8  # past those that Draco gives to the native attributes
_OUR_ATTRIBUTES = (VERTEX_ID, "_COLOR_0", "_TEXCOORD_0")  # what a conversion or texturing left for later edits


def compress_geometry(document: Document) -> None:
    """Edit `document` in place. Draco renumbers vertices, so primitives with morph targets stay as they are."""
    streams: list[tuple[Json, bytes, dict[str, int]]] = []
    for mesh in document.json["meshes"]:
        primitives = [primitive for primitive in mesh["primitives"] if "POSITION" in primitive["attributes"]]
        if not primitives:
            continue
        # All of a mesh's primitives are rounded on one grid, so that no crack opens between them.
        points = np.concatenate([document.floats(primitive["attributes"]["POSITION"]) for primitive in primitives])
        for primitive in primitives:
            _drop_our_records(primitive)
            faces = triangles_of(document, primitive)
            if "targets" not in primitive and _has_area(document, primitive, faces):
                streams.append((primitive, *_encoded(document, primitive, faces, points)))
    prune(document)
    for primitive, data, ids in streams:
        document.declare(_DRACO, is_required=True)
        primitive.setdefault("extensions", {})[_DRACO] = {"bufferView": document.add_view(data), "attributes": ids}


def _drop_our_records(primitive: Json) -> None:
    record_polygons(primitive, np.arange(1))
    for name in _OUR_ATTRIBUTES:
        if not any(name in target for target in primitive.get("targets", [])):
            primitive["attributes"].pop(name, None)


def _has_area(document: Document, primitive: Json, faces: Array) -> bool:
    """Draco drops faces with no area, and refuses a mesh that has no others."""
    corners = document.floats(primitive["attributes"]["POSITION"])[faces]
    return bool((corners != np.roll(corners, 1, 1)).any(2).all(1).any())


def _encoded(document: Document, primitive: Json, faces: Array, grid_points: Array) -> tuple[bytes, dict[str, int]]:
    """The primitive's Draco stream, and its attributes' ids. Its accessors become descriptions of what that holds."""
    attributes = primitive["attributes"]
    native = {name: np.nan_to_num(document.floats(attributes[name])) for name in _NATIVE.values() if name in attributes}
    ids = {name: number for number, name in enumerate(attributes, _FIRST_OTHER_ID) if name not in native}
    others = {name: _storable(document, name, attributes[name]) for name in ids}
    repeats = np.ptp(native["TEXCOORD_0"], axis=0).max() if "TEXCOORD_0" in native else 1
    data = DracoPy.encode(
        native["POSITION"],
        faces,
        quantization_bits=_POSITION_BITS,
        quantization_origin=grid_points.min(0),
        quantization_range=np.ptp(grid_points, axis=0).max(),
        compression_level=_EFFORT,
        normals=native.get("NORMAL"),
        normal_quantization_bits=_NORMAL_BITS,
        tex_coord=native.get("TEXCOORD_0"),
        tex_coord_quantization_bits=min(_UV_BITS + int(np.ceil(np.log2(max(repeats, 1)))), _MOST_BITS),
        generic_attributes={ids[name]: values for name, values in others.items()} or None,
    )
    decoded = DracoPy.decode(data)
    ids |= {_NATIVE[a["attribute_type"]]: a["unique_id"] for a in decoded.attributes if a["attribute_type"] in _NATIVE}
    for name, number in ids.items():
        stored_as = others[name].dtype if name in others else np.dtype("<f4")
        values = np.asarray(decoded.get_attribute_by_unique_id(number)["data"], stored_as)
        accessor = accessor_for(values.reshape(len(values), -1), with_bounds=name == "POSITION")
        if stored_as.kind == "u" and (name.startswith("COLOR_") or _is_normalised(document, attributes[name])):
            accessor["normalized"] = True
        attributes[name] = document.add("accessors", accessor)
    index = np.asarray(decoded.faces, "<u2" if len(decoded.points) < 0xFFFF else "<u4").reshape(-1, 1)
    primitive["indices"] = document.add("accessors", accessor_for(index, with_bounds=False))
    primitive.pop("mode", None)
    return data, ids


def _storable(document: Document, name: str, accessor: int) -> Array:
    """An attribute's values in a type that Draco takes. It packs integers well, and floats not at all."""
    stored = document.stored(accessor)
    if stored.dtype.kind == "u":
        return stored
    if name.startswith("COLOR_"):
        return (document.floats(accessor).clip(0, 1) * 0xFFFF).round().astype("<u2")
    return np.nan_to_num(document.floats(accessor)).astype("<f4")


def _is_normalised(document: Document, accessor: int) -> bool:
    return document.json["accessors"][accessor].get("normalized", False)
