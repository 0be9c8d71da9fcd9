"""A document as the files of each output format."""

import json
import re
import zlib
from pathlib import Path

from texbender.assets.gltf import Document
from texbender.assets.obj_export import obj_files

OUTPUT_SUFFIXES = (".glb", ".gltf", ".obj")


def files_for(document: Document, path: Path) -> dict[Path, bytes]:
    """Side files come first, and `path` last."""
    if path.suffix.lower() == ".glb":
        return {path: document.to_glb()}
    return _as_gltf(document, path) if path.suffix.lower() == ".gltf" else obj_files(document, path, _stem(path))


def _as_gltf(original: Document, path: Path) -> dict[Path, bytes]:
    document, files = original.copy(), {}
    for number, image in enumerate(document.json.get("images", [])):
        suffix = {"image/jpeg": "jpg", "image/webp": "webp", "image/ktx2": "ktx2"}.get(image.get("mimeType"), "png")
        target, view = path.with_name(f"{_stem(path)}_{number}.{suffix}"), image.pop("bufferView")
        files[target], image["uri"] = original.views[view], target.name
        if all(accessor.get("bufferView") != view for accessor in document.json["accessors"]):
            document.views[view] = bytes(4)  # dropping it would renumber views, which an unknown extension may use
    tree, binary = document.packed()
    tree["buffers"][0]["uri"] = f"{_stem(path)}.bin"
    return files | {path.with_name(f"{_stem(path)}.bin"): binary, path: json.dumps(tree, indent=1).encode()}


def _stem(path: Path) -> str:
    """For side files. Readers disagree about spaces and escapes, so it needs none; the checksum keeps names apart."""
    plain = re.sub(r"[^\w.-]+", "_", path.stem, flags=re.ASCII)
    return plain if plain == path.stem else f"{plain}_{zlib.crc32(path.stem.encode(errors='replace')):08x}"
