"""Open meshes in isolation, to learn which files they name. This module is light, so its workers start quickly."""

import json
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path

from pydantic import TypeAdapter

from texbender.assets.loading import load_asset
from texbender.configs import Config
from texbender.files import write_bytes
from texbender.jobs.done import fingerprint
from texbender.jobs.isolation import TaskError
from texbender.jobs.workers import Workers


class MeshFacts(Config):
    """What a mesh file was found to be."""

    failure: str = ""
    faces: int = 0
    side_files: tuple[str, ...] = ()
    missing_files: tuple[str, ...] = ()
    lacks_textures: bool = False
    contents: str = ""  # a fingerprint of the mesh and its side files

    def is_current(self, mesh: Path) -> bool:
        """Whether they surely still hold for the file `mesh`.

        A side file that was missing may have arrived under any spelling, so such a mesh is always opened again.
        """
        is_complete = not (self.failure or self.missing_files or self.lacks_textures)
        return is_complete and self.contents == fingerprint(None, [mesh, *self.side_files])


_STORED = TypeAdapter(dict[str, MeshFacts])


def _facts_of(mesh: Path) -> MeshFacts:
    asset = load_asset(mesh)
    return MeshFacts(
        faces=len(asset.mesh.faces),
        side_files=tuple(map(str, asset.side_files)),
        missing_files=tuple(map(str, asset.missing_files)),
        lacks_textures=bool(asset.lost_textures),
        contents=fingerprint(None, [mesh, *asset.side_files]),
    )


def open_meshes(meshes: Iterable[Path], workers: Workers, stored: Path | None = None) -> dict[Path, MeshFacts]:
    """Learn the facts of mesh files.

    Args:
        meshes: The files.
        workers: Where they are opened.
        stored: A file that `store_facts` wrote, whose facts are reused where they are current.

    Returns:
        The facts, by path. A mesh that cannot be read has a failure.
    """
    earlier: dict[str, MeshFacts] = {}
    with suppress(OSError, ValueError):
        earlier = _STORED.validate_python(json.loads(stored.read_bytes())) if stored else {}
    mesh_facts = {mesh: earlier.get(str(mesh), MeshFacts(failure="not opened yet")) for mesh in meshes}
    calls = [(mesh,) for mesh, facts in mesh_facts.items() if not facts.is_current(mesh)]
    for (mesh,), outcome in workers.map(_facts_of, calls):
        mesh_facts[mesh] = MeshFacts(failure=str(outcome)) if isinstance(outcome, TaskError) else outcome
    return mesh_facts


def store_facts(path: Path, mesh_facts: Mapping[Path, MeshFacts]) -> None:
    """Write `mesh_facts` to `path`, for a later run's `open_meshes`."""
    write_bytes(path, json.dumps({str(mesh): facts.model_dump() for mesh, facts in mesh_facts.items()}).encode())
