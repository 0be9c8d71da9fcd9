"""Reading inputs with plain errors, and writing outputs atomically."""

import hashlib
import os
import shutil
import uuid
from collections.abc import Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack, contextmanager
from pathlib import Path, PurePath

from texbender.errors import InputError, OutputError

PathLike = str | os.PathLike[str]

_SYSTEM_NAMES = ("__macosx", "thumbs.db", "desktop.ini")


def is_hidden(relative: PurePath) -> bool:
    """Whether a path, relative to the folder or archive being searched, is in or is a dot file or a system's litter."""
    return any(part.startswith(".") or part.casefold() in _SYSTEM_NAMES for part in relative.parts)


def read_bytes(path: PathLike) -> bytes:
    try:
        return Path(path).read_bytes()
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error


@contextmanager
def atomic_path(path: PathLike) -> Iterator[Path]:
    """A scratch file that takes the place of `path` only if the block finishes."""
    target = Path(path)
    scratch = target.with_name(f".{uuid.uuid4().hex}{target.suffix}")
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        try:
            yield scratch
            with scratch.open("rb+") as written:
                os.fsync(written.fileno())
            scratch.replace(target)
        finally:
            scratch.unlink(missing_ok=True)
    except OSError as error:
        raise OutputError(f"Cannot write {target}: {error.strerror or error}.") from error


@contextmanager
def atomic_folder(path: PathLike, replace: bool = False) -> Iterator[Path]:
    """A scratch folder that becomes `path` only if the block finishes.

    Unless it is to be replaced, `path` must be absent or empty.
    """
    target = Path(path).absolute()
    scratch = target.with_name(f".{uuid.uuid4().hex}")
    try:
        if not replace and target.exists() and any(target.iterdir()):
            raise InputError(f"{path} is not empty. Choose another folder, or delete this one.")
        scratch.mkdir(parents=True)
        yield scratch
        old = target.with_name(f"{scratch.name}.old")
        if target.exists():
            target.rename(old) if replace else target.rmdir()
        scratch.rename(target)
        shutil.rmtree(old, ignore_errors=True)
    except OSError as error:
        raise OutputError(f"Cannot write {path}: {error.strerror or error}.") from error
    finally:
        shutil.rmtree(scratch, ignore_errors=True)


def remove_scratch_files(folder: Path) -> None:
    """Those that a killed process left anywhere below `folder`."""
    for path in list(folder.rglob(f".{'[0-9a-f]' * 32}*")):
        shutil.rmtree(path, ignore_errors=True) if path.is_dir() else path.unlink(missing_ok=True)


def sha256_of(*paths: Path) -> str:
    digest = hashlib.sha256()
    for path in paths:
        digest.update(read_bytes(path))
    return digest.hexdigest()


def write_bytes(path: PathLike, data: bytes) -> None:
    with atomic_path(path) as scratch:
        scratch.write_bytes(data)


def write_files(files: Mapping[Path, bytes]) -> None:
    """All are written before any takes its place, so a full disk leaves the earlier ones whole. The last goes last."""
    with ExitStack() as stack:
        for path, data in reversed(list(files.items())):
            with stack.enter_context(atomic_path(path)).open("wb") as file:
                file.write(data)
                file.flush()
                os.fsync(file.fileno())


def check_output(path: PathLike, suffixes: Iterable[str] | None, inputs: Iterable[PathLike]) -> None:
    """Refuse an output that has the wrong type, is a folder, or would replace an input."""
    target = Path(path)
    if suffixes is not None and target.suffix.lower() not in suffixes:
        raise InputError(f"Cannot write {target}: the name must end in {' or '.join(suffixes)}.")
    if target.is_dir():
        raise InputError(f"Cannot write {target}: it is a folder.")
    if target.exists() and any(Path(source).exists() and target.samefile(source) for source in inputs):
        raise InputError(f"{target} is one of the inputs, and inputs are never overwritten. Choose another name.")


def held(folder: Path, job: str) -> AbstractContextManager[object]:
    """The folder's lock, which ends with its process."""
    from filelock import FileLock, Timeout

    try:
        folder.mkdir(parents=True, exist_ok=True)
        return FileLock(folder / ".lock").acquire(timeout=0)
    except Timeout as error:
        raise InputError(f"Another {job} is running in {folder}.") from error
    except OSError as error:
        raise OutputError(f"Cannot write {folder}: {error.strerror}.") from error


def claim_folder(folder: Path, marker: str, what: str) -> None:
    """Refuse a folder that holds anything but an earlier `what`, which is known by its file `marker`."""
    if folder.is_file() or (not (folder / marker).exists() and any(folder.glob("[!.]*"))):
        raise InputError(f"{folder} already holds something that is not a TexBender {what}. Choose another folder.")
