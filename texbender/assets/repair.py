"""Mend the slips of common exporters that viewers forgive and validators do not. No value changes."""

import numpy as np

from texbender.assets.gltf import Document

_FLOAT = 5126
_QUANTISATION = "KHR_mesh_quantization"


def repair(document: Document) -> None:
    _unstride_motion_data(document)
    _correct_bounds(document)
    _declare_quantisation(document)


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
            for key, actual in (("min", values.min(0)), ("max", values.max(0))) if np.isfinite(values).all() else ():
                if not np.array_equal(np.array(accessor.get(key, [])).astype(values.dtype), actual):
                    accessor[key] = actual.tolist()


def _declare_quantisation(document: Document) -> None:
    tree = document.json
    attributes = [primitive["attributes"] for mesh in tree["meshes"] for primitive in mesh["primitives"]]
    geometry = [a[name] for a in attributes for name in ("POSITION", "NORMAL", "TANGENT") if name in a]
    if any(tree["accessors"][index]["componentType"] != _FLOAT for index in geometry):
        for listing in ("extensionsUsed", "extensionsRequired"):
            if _QUANTISATION not in tree.setdefault(listing, []):
                tree[listing].append(_QUANTISATION)
