"""A job's folder. One kind of job claims it, one process works in it, and no other job takes it for input."""

import json
import os
import re
import shutil
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from pathlib import Path, PurePath

from texbender.errors import InputError, plain_disk_errors
from texbender.files import PathLike, is_hidden, writing
from texbender.jobs.outputs import check_writable

_SCRATCH_NAME = re.compile(r"\.[0-9a-f]{32}(\.\w+)?")  # as `files.atomic_path` and `files.atomic_folder` make them


@dataclass(frozen=True)
class JobKind:
    """A kind of job. Names such as run.json are common, so its folder is known by what the file holds."""

    name: str  # for messages
    owns: Callable[[Path], bool]  # whether a job of this kind made the folder


def _has_keys(path: Path, *keys: str) -> bool:
    try:
        stored = json.loads(path.read_bytes())
    except (OSError, ValueError):
        return False
    return isinstance(stored, dict) and all(key in stored for key in keys)


def _is_data_set(folder: Path) -> bool:
    return _has_keys(folder / "manifest.json", "format_version", "max_tokens", "test_share")


def _is_training_run(folder: Path) -> bool:
    if not _has_keys(folder / "run.json", "task", "loop"):
        return False
    loop = json.loads((folder / "run.json").read_bytes())["loop"]
    return isinstance(loop, dict) and {"micro_batches", "decay_share"} <= loop.keys()


def _is_spiral(folder: Path) -> bool:
    # Its first run's folder is made a moment before that run's run.json.
    return any(os.path.exists(run / ".lock") or _is_training_run(run) for run in folder.glob("standard-*-steps-seed-*"))


def _is_unsplash(folder: Path) -> bool:
    failures = folder / "failures.csv"
    return os.path.isfile(failures) and failures.read_bytes().startswith(b"photo_id,cause")


BATCH = JobKind("batch", lambda folder: os.path.isdir(folder / ".records"))
DATA_SET = JobKind("data set", _is_data_set)
TRAINING_RUN = JobKind("training run", _is_training_run)
EVALUATION = JobKind("evaluation", lambda folder: os.path.isfile(folder / ".evaluation"))
SPIRAL = JobKind("spiral run", _is_spiral)
UNSPLASH = JobKind("copy of Unsplash", _is_unsplash)
_RESULT_KINDS = (BATCH, DATA_SET, TRAINING_RUN, EVALUATION, SPIRAL)  # whose files are never another job's inputs


def claim_folder(path: PathLike, kind: JobKind) -> Path:
    """Check that a job may use a folder. Nothing is written.

    Args:
        path: The folder. It must be new, empty or an earlier job's of the same kind.
        kind: The kind of job.

    Returns:
        The folder's real path.

    Raises:
        InputError: If it holds anything else, or cannot be written in.
    """
    folder = Path(os.path.realpath(path))
    if os.path.exists(folder) and not (kind.owns(folder) or _is_unused(folder)):
        raise InputError(f"{path} already holds something that is not a TexBender {kind.name}. Choose another folder.")
    check_writable(folder, path)
    return folder


def _is_unused(folder: Path) -> bool:
    if not folder.is_dir() or any(kind.owns(folder) for kind in _RESULT_KINDS):
        return False
    with writing(folder):
        return all(is_hidden(PurePath(name)) for name in os.listdir(folder))


@contextmanager
def working_in(path: PathLike, kind: JobKind) -> Iterator[Path]:
    """Claim, make and lock the folder at `path` for a job of this `kind`, and yield its real path.

    Scratch files that killed writers left in it are removed.
    """
    folder = claim_folder(path, kind)
    with plain_disk_errors(), _locked(folder, kind):
        _remove_scratch_files(folder)
        yield folder
        _remove_scratch_files(folder)  # a worker that was stopped may have left more


def _locked(folder: Path, kind: JobKind) -> AbstractContextManager[object]:
    """Lock `folder`, or raise an InputError if another process has.

    The lock ends with its process, however that ends.
    """
    from filelock import FileLock, Timeout

    with writing(folder):
        folder.mkdir(parents=True, exist_ok=True)
        try:
            return FileLock(folder / ".lock").acquire(timeout=0)
        except Timeout as error:
            raise InputError(f"Another command is working on the {kind.name} in {folder}.") from error


def _remove_scratch_files(folder: Path) -> None:
    """Remove them at any depth, but not from another job's folder inside this one, which may be in use."""
    for parent, folders, files in os.walk(folder):
        for name in filter(_SCRATCH_NAME.fullmatch, files):
            Path(parent, name).unlink(missing_ok=True)
        for name in filter(_SCRATCH_NAME.fullmatch, folders):
            shutil.rmtree(Path(parent, name), ignore_errors=True)
        folders[:] = [name for name in folders if not os.path.exists(Path(parent, name, ".lock"))]


def input_files(folder: Path) -> list[Path]:
    """The files at any depth in `folder`, sorted, without hidden ones and without the results of jobs below it."""
    if not os.path.isdir(folder):
        raise InputError(f"There is no folder {folder}.")

    def holds_inputs(below: Path) -> bool:
        return not is_hidden(PurePath(below.name)) and not any(kind.owns(below) for kind in _RESULT_KINDS)

    found = []
    for parent, folders, files in os.walk(folder):
        folders[:] = [name for name in folders if holds_inputs(Path(parent, name))]
        found += [Path(parent, name) for name in files if not is_hidden(PurePath(name))]
    return sorted(filter(os.path.isfile, found))
