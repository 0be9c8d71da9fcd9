"""ComfyUI's MESH to and from a glTF file of one primitive. Both put a UV's origin at the top left."""

import base64
import copy
import io
import json
import struct
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch.nn.utils.rnn import pad_sequence

# glTF's names, by the MESH's. ComfyUI 0.24 has only `vertices`, `uvs`, `vertex_colors` and `texture`.
_ATTRIBUTES = {
    "vertices": "POSITION",
    "uvs": "TEXCOORD_0",
    "vertex_colors": "COLOR_0",
    "normals": "NORMAL",
    "tangents": "TANGENT",
}
_MAPS = {
    "texture": "baseColorTexture",
    "metallic_roughness": "metallicRoughnessTexture",
    "normal_map": "normalTexture",
    "emissive": "emissiveTexture",
}
_FACTORS = {
    "base_color_factor": "baseColorFactor",
    "metallic_factor": "metallicFactor",
    "roughness_factor": "roughnessFactor",
}
_METAL_ROUGH_FACTORS = ("metallic_factor", "roughness_factor")
_IN_PBR = ("baseColorTexture", "metallicRoughnessTexture")
_COMPONENTS = {5123: "<u2", 5125: "<u4", 5126: "<f4"}
_WIDTHS = {"SCALAR": 1, "VEC2": 2, "VEC3": 3, "VEC4": 4}
_GLB_START = struct.Struct("<12xI4x")  # the file's header, and the length and type of its JSON
_CHUNK_HEADER_BYTES = 8


def png(image: torch.Tensor) -> bytes:
    """The PNG file of `image` [H, W] or [H, W, C], from 0 to 1."""
    file = io.BytesIO()
    pixels = (image.detach().float().cpu().clamp(0, 1) * 255).round().byte().numpy()
    Image.fromarray(pixels).save(file, "PNG", compress_level=1)
    return file.getvalue()


def write_item(mesh: Any, item: int, folder: Path) -> Path:
    """Write one `item` of the batch `mesh` to `folder`, as glTF, and return that file's path."""
    tree: dict[str, Any] = {"asset": {"version": "2.0"}, "scenes": [{"nodes": [0]}], "nodes": [{"mesh": 0}]}

    def add(kind: str, entry: dict[str, Any]) -> int:
        tree.setdefault(kind, []).append(entry)
        return len(tree[kind]) - 1

    def accessor(values: np.ndarray, component: int) -> int:
        data = values.astype(_COMPONENTS[component]).tobytes()
        buffer = add("buffers", {"uri": _data_uri(data), "byteLength": len(data)})
        view = add("bufferViews", {"buffer": buffer, "byteLength": len(data)})
        kind = next(name for name, width in _WIDTHS.items() if width == values.shape[1])
        bounds = {"min": values.min(0).tolist(), "max": values.max(0).tolist()}
        return add(
            "accessors", {"bufferView": view, "componentType": component, "type": kind, "count": len(values), **bounds}
        )

    is_padded = getattr(mesh, "vertex_counts", None) is not None
    vertex_count, face_count = (
        (int(mesh.vertex_counts[item]), int(mesh.face_counts[item])) if is_padded else (None, None)
    )
    faces = mesh.faces[item][:face_count].cpu().numpy()
    if not len(faces):
        raise ValueError(f"Mesh {item + 1} of the batch has no faces.")
    attributes = {
        name: accessor(values[item][:vertex_count].detach().float().cpu().numpy(), 5126)
        for field, name in _ATTRIBUTES.items()
        if (values := getattr(mesh, field, None)) is not None
    }
    settings = getattr(mesh, "material", None) or {}
    pbr = {} if getattr(mesh, "metallic_roughness", None) is not None else {"metallicFactor": 0, "roughnessFactor": 0.5}
    pbr |= {name: settings[key] for key, name in _FACTORS.items() if key in settings and np.min(settings[key]) >= 0}
    material = {"pbrMetallicRoughness": pbr, "doubleSided": settings.get("double_sided", True)}
    for field, slot in _MAPS.items():
        if (images := getattr(mesh, field, None)) is not None:
            image = add("images", {"uri": _data_uri(png(images[item % len(images)]))})
            (pbr if slot in _IN_PBR else material)[slot] = {"index": add("textures", {"source": image})}
    if getattr(mesh, "occlusion_in_mr", False) and "metallicRoughnessTexture" in pbr:
        material["occlusionTexture"] = dict(pbr["metallicRoughnessTexture"])
    if "emissiveTexture" in material or "emissive_factor" in settings:
        material["emissiveFactor"] = list(settings.get("emissive_factor", [1, 1, 1]))
    primitive = {
        "attributes": attributes,
        "indices": accessor(faces.reshape(-1, 1), 5125),
        "material": add("materials", material),
    }
    add("meshes", {"primitives": [primitive]})
    (folder / "mesh.gltf").write_text(json.dumps(tree))
    return folder / "mesh.gltf"


def textured_copy(mesh: Any, results: list[bytes]) -> Any:
    """A copy of `mesh`, with the arrays and maps of each item's GLB in `results`. New UVs split vertices at seams."""
    items = [_read(data) for data in results]
    made = copy.copy(mesh)
    for field in ("faces", *_ATTRIBUTES):
        has_all = all(field in item for item in items)
        setattr(made, field, pad_sequence([item[field] for item in items], batch_first=True) if has_all else None)
    for field in _MAPS:
        setattr(
            made, field, _stacked([item[field] for item in items]) if all(field in item for item in items) else None
        )
    made.vertex_counts = torch.tensor([len(item["vertices"]) for item in items])
    made.face_counts = torch.tensor([len(item["faces"]) for item in items])
    if all(
        len(item["vertices"]) == made.vertices.shape[1] and len(item["faces"]) == made.faces.shape[1] for item in items
    ):
        made.vertex_counts = made.face_counts = None
    if getattr(mesh, "occlusion_in_mr", False) and all("occlusion" in item for item in items):
        size = made.metallic_roughness.shape[1:3]
        made.metallic_roughness[..., 0] = _stacked([item["occlusion"] for item in items], size)[..., 0]
    if hasattr(mesh, "material"):
        stale = {"base_color_factor"} | (set() if items[0]["glows"] else {"emissive_factor", "emissive_strength"})
        kept = {key: value for key, value in (mesh.material or {}).items() if key not in stale}
        made.material = kept | items[0]["factors"]
    return made


def _read(glb: bytes) -> dict[str, Any]:
    """The tensors of the command's result, by the MESH's names."""
    text_end = _GLB_START.size + _GLB_START.unpack_from(glb)[0]
    tree = json.loads(glb[_GLB_START.size : text_end])

    def view(holder: dict[str, Any]) -> bytes:
        span = tree["bufferViews"][holder["bufferView"]]
        start = text_end + _CHUNK_HEADER_BYTES + span["byteOffset"]
        return glb[start : start + span["byteLength"]]

    def values(number: int) -> np.ndarray:
        accessor = tree["accessors"][number]
        return np.frombuffer(view(accessor), _COMPONENTS[accessor["componentType"]]).reshape(accessor["count"], -1)

    (primitive,) = tree["meshes"][0]["primitives"]
    attributes = primitive["attributes"]
    item = {field: torch.tensor(values(attributes[name])) for field, name in _ATTRIBUTES.items() if name in attributes}
    item["faces"] = torch.tensor(values(primitive["indices"]).astype(np.int64)).reshape(-1, 3)
    material = tree["materials"][primitive["material"]]
    for field, slot in (*_MAPS.items(), ("occlusion", "occlusionTexture")):
        if reference := (material["pbrMetallicRoughness"] if slot in _IN_PBR else material).get(slot):
            image = Image.open(io.BytesIO(view(tree["images"][tree["textures"][reference["index"]]["source"]])))
            item[field] = torch.tensor(np.array(image.convert("RGB"))) / 255
    # A mesh that keeps its own finish may have no map for it, and then these are all that there is.
    factors = {key: material["pbrMetallicRoughness"].get(_FACTORS[key], 1.0) for key in _METAL_ROUGH_FACTORS}
    return item | {"glows": "emissiveFactor" in material, "factors": factors}


def _stacked(images: list[torch.Tensor], size: tuple[int, ...] | None = None) -> torch.Tensor:
    """[B, H, W, 3]: `images` at `size`, or else at that of the largest."""
    size = size or max(image.shape[:2] for image in images)
    resized = [torch.nn.functional.interpolate(image.movedim(2, 0)[None], size, mode="bilinear") for image in images]
    return torch.cat(resized).movedim(1, 3).contiguous()


def _data_uri(data: bytes) -> str:
    return "data:application/octet-stream;base64," + base64.b64encode(data).decode()
