"""A document as the files of each output format."""

import json
import re
import zlib
from pathlib import Path

from texbender.assets.gltf import Document
from texbender.assets.obj_export import obj_files

OUTPUT_SUFFIXES = (".glb", ".gltf", ".obj", ".vrm")
_IMAGE_SUFFIXES = {"image/jpeg": "jpg", "image/webp": "webp", "image/ktx2": "ktx2"}
_LONGEST_STEM = 180  # characters, which leaves room in a file name's 255 for a checksum, a number and a map's role


def files_for(document: Document, path: Path, stem: str | None = None) -> dict[Path, bytes]:
    """The files that hold `document` in the format of `path`.

    Args:
        document: What to write.
        path: A .gltf, .obj or .glb file, or a .vrm, which is a GLB under the name that avatar programs open.
        stem: What the names of its side files start with; by default, `side_stem(path)`.

    Returns:
        Their bytes by path. Side files come first, and `path` last.
    """
    if path.suffix.lower() in (".glb", ".vrm"):
        return {path: document.to_glb()}
    writer = _gltf_files if path.suffix.lower() == ".gltf" else obj_files
    return writer(document, path, stem or side_stem(path))


def side_stem(path: Path) -> str:
    """The start of the names of `path`'s side files.

    Readers disagree about spaces and escapes, so the stem needs none. Where it had to change, a checksum keeps names
    apart.
    """
    plain = re.sub(r"[^\w.-]+", "_", path.stem, flags=re.ASCII)[:_LONGEST_STEM]
    return plain if plain == path.stem else f"{plain}_{zlib.crc32(path.stem.encode(errors='replace')):08x}"


def _gltf_files(original: Document, path: Path, stem: str) -> dict[Path, bytes]:
    document = original.copy()
    files = {}
    for number, image in enumerate(document.json.get("images", [])):
        view = image.pop("bufferView")
        image["uri"] = f"{stem}_{number}.{_IMAGE_SUFFIXES.get(image.get('mimeType'), 'png')}"
        files[path.with_name(image["uri"])] = original.views[view]
        if all(accessor.get("bufferView") != view for accessor in document.json["accessors"]):
            document.views[view] = bytes(4)  # dropping it would renumber views, which an unknown extension may use
    tree, binary = document.packed()
    tree["buffers"][0]["uri"] = f"{stem}.bin"
    return files | {path.with_name(f"{stem}.bin"): binary, path: json.dumps(tree, indent=1).encode()}
