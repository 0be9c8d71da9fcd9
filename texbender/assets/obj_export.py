"""An old name, until its last user has moved to `texbender.exports`."""

from importlib import import_module
from pathlib import Path

from texbender.assets.gltf import Document


def lost_in(document: Document, path: Path) -> list[str]:
    """Nothing: `add_export` names the losses."""
    return import_module("texbender.exports.losses").lost_in(document, path.suffix) if path.suffix == ".obj" else []
