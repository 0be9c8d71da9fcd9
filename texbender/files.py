"""Reading inputs with plain errors, and writing files atomically. jobs/outputs.py says which may be replaced."""

import hashlib
import os
import shutil
import unicodedata
import uuid
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path, PurePath

from texbender.errors import InputError, OutputError, lack_of_room
from texbender.interrupts import check_interrupt, uninterrupted

PathLike = str | os.PathLike[str]

_SYSTEM_NAMES = ("__macosx", "thumbs.db", "desktop.ini")  # what macOS and Windows add to folders and zips


def is_hidden(relative: PurePath) -> bool:
    """Whether any part of a path is a dot file or an operating system's own.

    The path is `relative` to the folder or archive being searched, so that a dot in a folder above that hides nothing.
    """
    return any(part.startswith(".") or part.casefold() in _SYSTEM_NAMES for part in relative.parts)


def written_path(text: PathLike, folder: Path) -> Path:
    """The path that a user means by `text`, in a table or a recipe that lies in `folder`.

    Either kind of slash works. Only a leading `~/` means the home folder.
    """
    plain = str(text).replace("\\", "/")
    if plain.partition("/")[0] == "~":
        plain = os.path.expanduser(plain)
    # Pasted text brings no-break spaces, and macOS splits accents off. The exact name comes first: files have both too.
    spaced = plain.replace("\N{NO-BREAK SPACE}", " ")
    spellings = [plain, spaced, *(unicodedata.normalize(form, spaced) for form in ("NFC", "NFD"))]
    return folder / next((name for name in spellings if os.path.lexists(folder / name)), plain)


def located(path: PathLike) -> Path:
    """The absolute place of `path`, with links resolved in its folder but not in its name. Neither need exist."""
    folder, name = os.path.split(Path(path))
    return Path(os.path.realpath(path)) if name in ("", "..") else Path(os.path.realpath(folder), name)


def read_bytes(path: PathLike) -> bytes:
    """The contents of the file at `path`. Raises an InputError that names it, if it cannot be read."""
    try:
        return Path(path).read_bytes()
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error


def sha256_of(*paths: Path) -> str:
    """The SHA-256, in hexadecimal, of the bytes of the files at `paths`, one after another."""
    digest = hashlib.sha256()
    for path in paths:
        digest.update(read_bytes(path))
    return digest.hexdigest()


@contextmanager
def writing(path: PathLike) -> Iterator[None]:
    """Turn the system's refusals inside the block into an OutputError that names `path`."""
    try:
        yield
    except OutputError:
        raise
    except OSError as error:
        raise OutputError(f"Cannot write {path}: {error.strerror or error}.") from error
    except Exception as error:
        if (cause := lack_of_room(error)) is None:
            raise
        raise OutputError(f"Cannot write {path}: {cause}.") from error


@contextmanager
def atomic_path(path: PathLike) -> Iterator[Path]:
    """Yields a scratch file's path. That file takes the place of `path` only if the block finishes."""
    target = located(path)
    scratch = target.with_name(f".{uuid.uuid4().hex}{target.suffix}")
    with writing(path):
        target.parent.mkdir(parents=True, exist_ok=True)
        try:
            yield scratch
            with scratch.open("rb+") as written:
                os.fsync(written.fileno())
            check_interrupt()
            scratch.replace(target)
        finally:
            with uninterrupted():
                scratch.unlink(missing_ok=True)


@contextmanager
def atomic_folder(path: PathLike, replace: bool = False) -> Iterator[Path]:
    """Yields a scratch folder, whose files become those of `path` only if the block finishes.

    Args:
        path: The folder to fill.
        replace: Whether it may hold files already. Those of the same names are replaced, and all others stay.
    """
    target = Path(os.path.realpath(path))
    scratch = target.with_name(f".{uuid.uuid4().hex}")
    with writing(path):
        if not replace and target.exists() and any(target.iterdir()):
            raise InputError(f"{path} is not empty. Choose another folder, or delete this one.")
        try:
            scratch.mkdir(parents=True)
            yield scratch
            with uninterrupted():
                check_interrupt()
                _move_into(scratch, target)
        finally:
            with uninterrupted():
                shutil.rmtree(scratch, ignore_errors=True)


def _move_into(source: Path, target: Path) -> None:
    if source.is_dir() and target.is_dir():
        for entry in sorted(source.iterdir()):
            _move_into(entry, target / entry.name)
    else:
        source.replace(target)


def write_bytes(path: PathLike, data: bytes) -> None:
    """Write `data` to `path` atomically, and make its folder if need be."""
    with atomic_path(path) as scratch:
        scratch.write_bytes(data)


def write_files(files: Mapping[Path, bytes]) -> None:
    """Write several `files`, given as bytes by path, in the mapping's order.

    All are on the disk before any takes its place, so a full disk leaves the earlier versions whole. An interrupt
    leaves all the earlier versions, or all the new ones.
    """
    with ExitStack() as stack:
        for path, data in reversed(list(files.items())):  # the stack renames them last in, first out
            with stack.enter_context(atomic_path(path)).open("wb") as file:
                file.write(data)
                file.flush()
                os.fsync(file.fileno())
        with uninterrupted():
            stack.close()
