"""Make a glTF document from plain arrays, for files that were not glTF."""

import io
from pathlib import Path

import numpy as np
from PIL import Image

from texbender.arrays import Array, length, unit
from texbender.assets.gltf import ELEMENT_ARRAY_BUFFER, Document, Json
from texbender.assets.pictures import encode_png, to_rgba
from texbender.errors import InputError
from texbender.files import read_bytes

_POINTS = 0


def new_document() -> Document:
    return Document({"asset": {"version": "2.0", "generator": "TexBender"}, "scene": 0, "scenes": [{"nodes": []}]})


def add_object(document: Document, name: str, primitives: list[Json]) -> None:
    mesh = document.add("meshes", {"name": name, "primitives": primitives})
    document.json["scenes"][0]["nodes"].append(document.add("nodes", {"name": name, "mesh": mesh}))


def add_primitive(document: Document, attributes: dict[str, Array], faces: Array, material: int | None = None) -> Json:
    """Points, if there are no `faces` [F, 3]. Normals are dropped unless every vertex has one."""
    attributes = dict(attributes)
    if "NORMAL" in attributes and (length(normals := attributes.pop("NORMAL")) > 1e-6).all():
        attributes["NORMAL"] = unit(normals)
    primitive: Json = {"attributes": {name: document.add_accessor(v.astype("<f4")) for name, v in attributes.items()}}
    if not len(faces):
        return primitive | {"mode": _POINTS}
    primitive["indices"] = document.add_accessor(faces.reshape(-1, 1).astype("<u4"), ELEMENT_ARRAY_BUFFER)
    return primitive if material is None else primitive | {"material": material}


def read_map(document: Document, path: Path) -> Array:
    """A texture beside the mesh, as [H, W, 4] bytes."""
    document.side_files.append(path)
    try:
        return np.array(to_rgba(Image.open(io.BytesIO(read_bytes(path)))))
    except OSError as error:
        raise InputError(f"its texture {path.name} is damaged, or in an unknown format") from error


def add_map(document: Document, pixels: Array) -> Json:
    """A reference to a new texture, for a material."""
    image = document.add("images", {"mimeType": "image/png", "bufferView": document.add_view(encode_png(pixels))})
    return {"index": document.add("textures", {"source": image})}


def find_side_file(reference: str, folder: Path) -> Path | None:
    """Exporters write paths from the author's machine, in any case: look below `folder`, then just for the name."""
    parts = [part for part in reference.strip('"').replace("\\", "/").split("/") if part not in ("", ".", "..")]
    for start in range(len(parts)):
        path = folder
        for part in parts[start:]:
            if not (path / part).exists() and path.is_dir():
                part = next((entry.name for entry in path.iterdir() if entry.name.lower() == part.lower()), part)
            path = path / part
        if path.is_file() and path.resolve().is_relative_to(folder.resolve()):
            return path
    return None
