"""Mend the slips of common exporters that viewers forgive and validators do not. The look never changes."""

import numpy as np

from texbender.arrays import length, sum_by, unit
from texbender.assets.gltf import Document, Json
from texbender.assets.scene import triangles_of
from texbender.assets.topology import area_vectors

_FLOAT = 5126  # glTF's component type
_QUANTISATION = "KHR_mesh_quantization"
_LENGTH_SLACK = 0.0067  # how far from 1 Khronos's validator lets a normal's length be
_SUM_SLACK = 2e-7  # the same for the sum of weights, for each of them


def repair(document: Document) -> None:
    """Edit `document` in place, so that Khronos's validator accepts its normals, weights, strides and bounds."""
    for primitive in (primitive for mesh in document.json["meshes"] for primitive in mesh["primitives"]):
        _normalise_directions(document, primitive)
        _normalise_weights(document, primitive["attributes"])
    _unstride_motion_data(document)
    _correct_bounds(document)
    _declare_quantisation(document)


def _normalise_directions(document: Document, primitive: Json) -> None:
    """Shaders make normals and tangents unit. A normal of no length takes its faces'."""
    attributes = primitive["attributes"]
    for name in sorted(attributes.keys() & {"NORMAL", "TANGENT"}):
        values = np.nan_to_num(document.floats(attributes[name]))
        lengths = length(values[:, :3])
        if (np.abs(lengths - 1) <= _LENGTH_SLACK).all():
            continue
        if name == "NORMAL" and not lengths.all() and "POSITION" in attributes:
            faces = triangles_of(document, primitive)
            vectors = np.repeat(area_vectors(document.floats(attributes["POSITION"])[faces]), 3, 0)
            values[lengths == 0] = sum_by(faces.ravel(), vectors, len(values))[lengths == 0]
        values[:, :3] = np.where(values[:, :3].any(1, keepdims=True), unit(values[:, :3]), [1, 0, 0])
        attributes[name] = document.add_accessor(values.astype("<f4"))


def _normalise_weights(document: Document, attributes: Json) -> None:
    """Engines divide a vertex's weights by their sum."""
    names = sorted(name for name in attributes if name.startswith("WEIGHTS_"))
    if not names:
        return
    weights = np.hstack([document.floats(attributes[name]) for name in names])
    total = weights.sum(1, keepdims=True)
    if (total > 0).all() and (np.abs(total[:, 0] - 1) > _SUM_SLACK * (weights > 0).sum(1)).any():
        for name, part in zip(names, np.hsplit(weights / total, len(names)), strict=True):
            attributes[name] = document.add_accessor(part.astype("<f4"))


def _unstride_motion_data(document: Document) -> None:
    """Only vertex attributes may sit in a buffer view that has a stride."""
    tree = document.json
    used = {skin["inverseBindMatrices"] for skin in tree.get("skins", []) if "inverseBindMatrices" in skin}
    used |= {s[key] for clip in tree.get("animations", []) for s in clip["samplers"] for key in ("input", "output")}
    for index in sorted(used):
        accessor = tree["accessors"][index]
        if "bufferView" in accessor and "byteStride" in tree["bufferViews"][accessor["bufferView"]]:
            accessor.update(bufferView=document.add_view(document.stored(index).tobytes()), byteOffset=0)


def _correct_bounds(document: Document) -> None:
    for index, accessor in enumerate(document.json["accessors"]):
        if "min" in accessor and "bufferView" in accessor and accessor["type"] not in ("MAT2", "MAT3"):
            values = document.stored(index)
            if not np.isfinite(values).all():
                continue
            for key, actual in (("min", values.min(0)), ("max", values.max(0))):
                if not np.array_equal(np.array(accessor.get(key, [])).astype(values.dtype), actual):
                    accessor[key] = actual.tolist()


def _declare_quantisation(document: Document) -> None:
    tree = document.json
    attributes = [primitive["attributes"] for mesh in tree["meshes"] for primitive in mesh["primitives"]]
    geometry = [a[name] for a in attributes for name in ("POSITION", "NORMAL", "TANGENT") if name in a]
    if any(tree["accessors"][index]["componentType"] != _FLOAT for index in geometry):
        document.declare(_QUANTISATION, is_required=True)
