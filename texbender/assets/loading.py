"""Open a mesh file. Every format becomes a glTF document, which is what gets patched and written."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from texbender.assets.gltf import Document, read_gltf
from texbender.assets.mesh import Mesh
from texbender.assets.obj import read_obj
from texbender.assets.plain_formats import read_ply, read_stl
from texbender.assets.scene import flatten
from texbender.errors import InputError
from texbender.files import PathLike, read_bytes

_READERS = {".glb": read_gltf, ".gltf": read_gltf, ".obj": read_obj, ".stl": read_stl, ".ply": read_ply}
MESH_SUFFIXES = tuple(_READERS)


@dataclass(frozen=True)
class Asset:
    path: Path
    document: Document
    mesh: Mesh


def open_asset(path: PathLike) -> Asset:
    """Any readable file, a point cloud included."""
    path = Path(path)
    suffix = path.suffix.lower()
    data = read_bytes(path)
    if suffix not in MESH_SUFFIXES:
        raise InputError(f"Cannot read {path} as a mesh: the formats are {', '.join(MESH_SUFFIXES)}.")
    try:
        if not data:
            raise InputError("the file is empty")
        document = _READERS[suffix](data, path)
        with np.errstate(invalid="ignore", over="ignore"):
            mesh = flatten(document)
        if not np.isfinite(mesh.vertices).all():
            raise InputError("some vertex positions are NaN or infinite")
    except InputError as error:
        raise InputError(f"Cannot read {path}: {str(error).rstrip('.')}.") from error
    except Exception as error:  # a damaged file can trip a parser in any way
        cause = f"{type(error).__name__}: {error}"
        raise InputError(f"Cannot read {path}: it is damaged, or not a {suffix} file ({cause}).") from error
    return Asset(path, document, mesh)


def load_asset(path: PathLike) -> Asset:
    """A file with a surface to texture or render."""
    asset = open_asset(path)
    mesh = asset.mesh
    if not len(mesh.faces):
        raise InputError(f"{path} has no faces: it is a point cloud or only lines.")
    corners = mesh.vertices[mesh.faces]
    if not np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0]).any():
        raise InputError(f"{path} has no surface: every face has zero area.")
    return asset
