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


class Survey(Config):
    """What a mesh file was found to be."""

    failure: str = ""
    faces: int = 0
    side_files: tuple[str, ...] = ()
    missing_files: tuple[str, ...] = ()
    lacks_textures: bool = False
    contents: str = ""  # a fingerprint of the mesh and its side files

    def holds_for(self, mesh: Path) -> bool:
        """A file that was missing may have arrived under any spelling, so such a mesh is always opened again."""
        is_complete = not (self.failure or self.missing_files or self.lacks_textures)
        return is_complete and self.contents == fingerprint(None, [mesh, *self.side_files])


_STORED = TypeAdapter(dict[str, Survey])


def _survey(mesh: Path) -> Survey:
    asset = load_asset(mesh)
    return Survey(
        faces=len(asset.mesh.faces),
        side_files=tuple(map(str, asset.side_files)),
        missing_files=tuple(map(str, asset.missing_files)),
        lacks_textures=bool(asset.lost_textures),
        contents=fingerprint(None, [mesh, *asset.side_files]),
    )


def survey_all(meshes: Iterable[Path], workers: Workers, stored: Path | None = None) -> dict[Path, Survey]:
    """By mesh. Those in the file `stored`, from `store_surveys`, are used where they still hold."""
    earlier: dict[str, Survey] = {}
    with suppress(OSError, ValueError):
        earlier = _STORED.validate_python(json.loads(stored.read_bytes())) if stored else {}
    surveys = {mesh: earlier.get(str(mesh), Survey(failure="not opened yet")) for mesh in meshes}
    calls = [(mesh,) for mesh, survey in surveys.items() if not survey.holds_for(mesh)]
    for (mesh,), outcome in workers.map(_survey, calls):
        surveys[mesh] = Survey(failure=str(outcome)) if isinstance(outcome, TaskError) else outcome
    return surveys


def store_surveys(path: Path, surveys: Mapping[Path, Survey]) -> None:
    write_bytes(path, json.dumps({str(mesh): survey.model_dump() for mesh, survey in surveys.items()}).encode())
