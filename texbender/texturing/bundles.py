"""A mesh that came from a stranger, with its side files."""

from pathlib import Path

from texbender.assets.formats.archives import mesh_among
from texbender.assets.loading import MESH_SUFFIXES, Asset, load_asset
from texbender.errors import InputError


def load_bundle(folder: Path) -> Asset:
    """The one mesh among the files in `folder`. It may read no file outside that."""
    files = list(folder.iterdir())
    try:
        path = files[0] if len(files) == 1 and files[0].is_file() else mesh_among(folder, MESH_SUFFIXES)
    except InputError as error:
        raise InputError(f"Cannot read the upload: {error}.") from error
    return load_asset(path, root=folder)
