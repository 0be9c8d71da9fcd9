"""Open a mesh file. Every format becomes a glTF document, which is what gets patched and written."""

import tempfile
from dataclasses import dataclass, field, replace
from importlib import import_module
from pathlib import Path

import numpy as np

from texbender.assets.building import place_origins
from texbender.assets.formats.archives import mesh_among, unpack
from texbender.assets.gltf import Document
from texbender.assets.mesh import Mesh
from texbender.assets.scene import flatten, hidden_nodes
from texbender.assets.source import LONGEST_QUOTED_ERROR, Source
from texbender.assets.subject.carving import Subject
from texbender.assets.subject.names import listed
from texbender.errors import InputError
from texbender.files import PathLike, read_bytes

# Each format's module in formats/ and its function, imported on first use. Of one model in several formats, the
# earliest here is read, so the formats that hold the most come first.
_READERS = {
    ".glb": "gltf.read_gltf",
    ".gltf": "gltf.read_gltf",
    ".vrm": "gltf.read_gltf",
    ".fbx": "fbx.read_fbx",
    **dict.fromkeys((".usdz", ".usdc", ".usda", ".usd"), "usd.read_usd"),
    ".obj": "obj.read_obj",
    ".dae": "collada.read_collada",
    ".blend": "blender.read_blend",
    ".3mf": "threemf.read_3mf",
    ".ply": "plain_formats.read_ply",
    ".off": "plain_formats.read_off",
    ".stl": "plain_formats.read_stl",
}
MESH_SUFFIXES = (*_READERS, ".zip")


@dataclass(frozen=True)
class Asset:
    """A mesh file that has been read: the document that gets patched, its triangles, and the files that it names."""

    path: Path
    document: Document
    mesh: Mesh
    side_files: list[Path] = field(default_factory=list)  # every file that it names and that exists, read or not
    warnings: list[str] = field(default_factory=list)
    lost_textures: list[str] = field(default_factory=list)
    missing_files: list[Path] = field(default_factory=list)  # each place where a named file would have been found
    subject: Subject | None = None  # once pictures have been aligned to it; otherwise each job finds its own


def open_asset(path: PathLike, root: Path | None = None) -> Asset:
    """The asset in the file at `path`, even if it has no surface. `root` and the errors are as for `load_asset`."""
    path = Path(path)
    suffix = path.suffix.lower()
    data = read_bytes(path)
    if suffix not in MESH_SUFFIXES:
        raise InputError(f"Cannot read {path} as a mesh: the formats are {', '.join(MESH_SUFFIXES)}.")
    source = Source(path, root or path.parent, is_bundle=root is not None)
    try:
        with np.errstate(all="ignore"):
            document = _read_zip(source) if suffix == ".zip" else _read(data, source)
            mesh = flatten(document)
        if not np.isfinite(mesh.vertices).all():
            raise InputError("some vertex positions are NaN or infinite")
    except InputError as error:
        raise InputError(f"Cannot read {path}: {str(error).rstrip('.')}.") from error
    except Exception as error:  # a damaged file can trip a parser in any way
        cause = f"{type(error).__name__}: {str(error)[:LONGEST_QUOTED_ERROR]}"
        raise InputError(f"Cannot read {path}: it is damaged, or not a {suffix} file ({cause}).") from error
    notes = source.notes + [f"Its {kind} were left out: {listed(names)}." for kind, names in source.dropped.items()]
    if suffix not in (".glb", ".gltf", ".vrm") and (hidden := _hidden_names(document)):
        notes.append(f"These stay hidden, but viewers without KHR_node_visibility show them: {listed(hidden)}.")
    warnings = [f"{path.name}: {note}" for note in notes]
    side_files = list(dict.fromkeys(source.side_files))
    missing_files = list(dict.fromkeys(source.missing_files))
    return Asset(path, document, mesh, side_files, warnings, source.lost_textures, missing_files)


def _hidden_names(document: Document) -> list[str]:
    nodes = [document.json["nodes"][number] for number in sorted(hidden_nodes(document.json))]
    return [node.get("name", "") for node in nodes if "mesh" in node]


def _read(data: bytes, source: Source) -> Document:
    if not data:
        raise InputError("the file is empty")
    module, function = _READERS[source.path.suffix.lower()].split(".")
    document = getattr(import_module(f"texbender.assets.formats.{module}"), function)(data, source)
    if module not in ("gltf", "blender"):
        place_origins(document)
    return document


def _read_zip(source: Source) -> Document:
    with tempfile.TemporaryDirectory(prefix="texbender-") as name:
        unpack(source.path, folder := Path(name))
        mesh = mesh_among(folder, MESH_SUFFIXES, depth=1)
        inner = replace(source, path=mesh, root=folder, is_bundle=True, side_files=[], missing_files=[])
        return _read(read_bytes(inner.path), inner)


def load_asset(path: PathLike, root: Path | None = None) -> Asset:
    """Read a mesh file that has a surface to texture or render.

    Args:
        path: The file, in one of `MESH_SUFFIXES`.
        root: If given, as for an upload, the file may use no other outside this folder.

    Returns:
        The asset.

    Raises:
        InputError: If it cannot be read, or has no face with any area.
    """
    asset = open_asset(path, root)
    mesh = asset.mesh
    if not len(mesh.faces):
        raise InputError(f"{path} has no faces: it is a point cloud or only lines.")
    corners = mesh.vertices[mesh.faces]
    if not np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0]).any():
        raise InputError(f"{path} has no surface: every face has zero area.")
    return asset
