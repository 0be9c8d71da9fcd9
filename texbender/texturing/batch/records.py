"""What a batch knows of each result: what it was made from, and what was written."""

import hashlib
import json
import os
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Any

from pydantic import Field

from texbender.capture.inputs import files_of
from texbender.configs import Config
from texbender.files import PathLike
from texbender.jobs.done import contents_of, digest_of, fingerprint
from texbender.texturing.batch.job import Job
from texbender.texturing.batch.settings import changed_options
from texbender.texturing.filling.values import swatch_files
from texbender.texturing.options import TextureOptions

RECORD_FOLDER = ".records"
_KEY_DIGITS = 24  # hexadecimal; part of the stored format, since they name the records
_FORMAT_1_COMMAND_OPTIONS = (
    *("model", "adapter", "resolution", "dinov3", "method"),
    *("uv", "alpha", "refine", "seed", "texture_size"),
)


class Written(Config):
    """A file as we wrote it, by which a later run tells whether it has changed."""

    size: int
    digest: str

    @classmethod
    def of(cls, data: bytes) -> "Written":
        """The size and the SHA-256 of `data`."""
        return cls(size=len(data), digest=hashlib.sha256(data).hexdigest())


class Record(Config):
    """What is stored of one finished job. Format 1 has only `fingerprint`, `side_files` and `warnings`."""

    format_version: int = 1
    fingerprint: str
    side_files: tuple[str, ...] = ()
    warnings: tuple[str, ...]
    verdicts: tuple[str, ...] = ()
    source: tuple[str, ...] = ()  # as `Batch.places` gives it, like `mesh`
    mesh: tuple[str, ...] = ()
    mesh_digest: str | None = None
    images: str = ""  # a fingerprint of the pictures alone
    faces: int = 0
    files: dict[str, Written] = Field(default_factory=dict)  # by name, beside the result
    kept: dict[str, Written] = Field(default_factory=dict)  # by name, in its folder of views

    def to_bytes(self) -> bytes:
        """The record's file."""
        return json.dumps(self.model_dump(exclude_defaults=True)).encode()


@dataclass(frozen=True)
class Batch:
    """What all of a batch's jobs share."""

    source: Path  # the table or folder of jobs
    folder: Path
    keep: Path | None

    def target(self, job: Job) -> Path:
        """The path of `job`'s result."""
        return self.folder / job.name

    def report(self, job: Job) -> Path:
        """The path of `job`'s report."""
        return self.folder / f"{job.name}.json"

    def keep_folder(self, job: Job) -> Path | None:
        """The folder for `job`'s views, if they are kept: chair for chair.glb, and chair_obj for chair.obj."""
        name = PurePosixPath(job.name)
        label = "" if name.suffix.lower() == ".glb" else f"_{name.suffix[1:]}"
        return self.keep and self.keep / name.with_name(name.stem + label)

    def record_path(self, job: Job) -> Path:
        """The path of `job`'s record."""
        return self._stored(job.name, ".json")

    def preview_path(self, name: str, is_done: bool = True) -> Path:
        """The path of the preview of the job whose result has this `name`. One that failed has its picture alone."""
        return self._stored(name, ".jpg" if is_done else ".failed.jpg")

    def _stored(self, name: str, suffix: str) -> Path:
        key = hashlib.sha256(name.encode(errors="replace")).hexdigest()[:_KEY_DIGITS]
        return self.folder / RECORD_FOLDER / f"{key}{suffix}"

    def read_record(self, job: Job) -> Record | None:
        """The record of `job`, or None if it is absent or damaged."""
        with suppress(OSError, ValueError):
            return Record.model_validate(json.loads(self.record_path(job).read_bytes()))
        return None

    def fingerprint(self, job: Job, side_files: Iterable[PathLike]) -> str:
        """A digest of all that decides `job`'s result: the settings, and the bytes of its files and `side_files`."""
        hints = [[picture.mask is None, picture.camera is None, picture.at, picture.box] for picture in job.pictures]
        options = job.settings.options
        files = [*job.files, options.light, *swatch_files(options.fill), *side_files]
        return fingerprint([job.settings.digest, options.seed, hints], files)

    def places(self, path: Path) -> tuple[str, ...]:
        """The real `path`, and the same from the output folder.

        One of them still holds when either or both are moved.
        """
        real = os.path.realpath(path)
        with suppress(ValueError):  # on Windows, there is no way from one drive to another
            return real, os.path.relpath(real, self.folder)
        return (real,)

    def new_record(self, job: Job, made_from: str, **facts: Any) -> Record:
        """A record for `job`, whose fingerprint is `made_from`. `facts` are the fields that describe its result."""
        return Record(
            format_version=2,
            fingerprint=made_from,
            source=self.places(self.source),
            mesh=self.places(job.mesh),
            mesh_digest=digest_of(job.mesh),
            images=images_fingerprint(job),
            **facts,
        )


def images_fingerprint(job: Job) -> str:
    """A digest of the bytes of `job`'s pictures, without their masks and cameras."""
    return fingerprint(None, [file for picture in job.pictures for file in files_of(picture.source)])


def format_1_fingerprints(job: Job, side_files: Iterable[str], given: Mapping[str, Any]) -> list[str]:
    """Recompute a job's fingerprint as format 1 did, to see whether an old record still holds.

    Args:
        job: The job.
        side_files: Those of its mesh.
        given: The batch's options, as the caller spelled them, on which format 1's fingerprint depended.

    Returns:
        What `texture_many` would have stored, and what the command would have. None of them, if format 1 could not do
        the job.
    """
    has_later_options = job.own_options.keys() - {"seed"} or job.poses or changed_options(job.settings.export)
    if has_later_options or any(picture.at or picture.box for picture in job.pictures):
        return []
    options = TextureOptions.of(given)
    spellings = [dict(given)]
    if changed_options(options).keys() <= {*_FORMAT_1_COMMAND_OPTIONS, "device"}:
        spellings.append({name: getattr(options, name) for name in _FORMAT_1_COMMAND_OPTIONS})
    parts: list[Any] = [getattr(picture, role) for role in ("source", "mask", "camera") for picture in job.pictures]
    digests = contents_of(job.mesh, *parts, *side_files, given.get("adapter"), given.get("model"))
    texts = [repr((sorted(spelling.items()), job.own_options.get("seed"), digests)) for spelling in spellings]
    return [hashlib.sha256(text.encode()).hexdigest() for text in texts]
