"""A document as a .gltf file, with its buffer and maps beside it."""

import json

from texbender.assets.gltf import Document

_IMAGE_SUFFIXES = {"image/jpeg": "jpg", "image/webp": "webp", "image/ktx2": "ktx2", "image/avif": "avif"}


def gltf_files(original: Document, name: str, stem: str) -> dict[str, bytes]:
    """The bytes, by name, of the side files that start with `stem`, and then of the .gltf file `name`."""
    document = original.copy()
    files = {}
    for number, image in enumerate(document.json.get("images", [])):
        view = image.pop("bufferView")
        image["uri"] = f"{stem}_{number}.{_IMAGE_SUFFIXES.get(image.get('mimeType'), 'png')}"
        files[image["uri"]] = original.views[view]
        if all(accessor.get("bufferView") != view for accessor in document.json["accessors"]):
            document.views[view] = bytes(4)  # dropping it would renumber views, which an unknown extension may use
    tree, binary = document.packed()
    tree["buffers"][0]["uri"] = f"{stem}.bin"
    return files | {f"{stem}.bin": binary, name: json.dumps(tree, indent=1).encode()}
