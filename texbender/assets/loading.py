"""Open a mesh file. Every format becomes a glTF document, which is what gets patched and written."""

import io
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from texbender.assets.gltf import Document
from texbender.assets.mesh import Mesh
from texbender.assets.scene import flatten
from texbender.errors import InputError
from texbender.files import PathLike, read_bytes

MESH_SUFFIXES = (".glb", ".gltf", ".obj", ".stl", ".ply")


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
        document = Document.parse(data, path.parent) if suffix in (".glb", ".gltf") else _convert(data, path)
        with np.errstate(invalid="ignore", over="ignore"):
            mesh = flatten(document)
        if not np.isfinite(mesh.vertices).all():
            raise InputError("some vertex positions are NaN or infinite")
    except InputError as error:
        raise InputError(f"Cannot read {path}: {str(error).rstrip('.')}.") from error
    except (ValueError, LookupError, TypeError, AttributeError, ArithmeticError) as error:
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


def _convert(data: bytes, path: Path) -> Document:
    import trimesh

    scene = trimesh.load_scene(
        io.BytesIO(data),
        file_type=path.suffix.lower()[1:],
        resolver=trimesh.resolvers.FilePathResolver(path),
        process=False,
        split_objects=True,
    )
    if scene.is_empty:
        raise InputError("it holds no geometry")
    for geometry in scene.geometry.values():
        geometry.metadata.clear()  # trimesh would export it, local paths included
    scene.metadata.clear()
    document = Document.parse(scene.export(file_type="glb"), path.parent)
    for material in document.json.get("materials", []):
        material.setdefault("pbrMetallicRoughness", {}).setdefault("metallicFactor", 0.0)
    return document
