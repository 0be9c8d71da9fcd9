"""What counts as done: made from these bytes of every input, with these settings, and still whole.

Take a fingerprint before the work starts and again when it ends, and keep the result only if they agree.
"""

import hashlib
import json
import os
import struct
import zipfile
from collections.abc import Iterable
from functools import lru_cache
from pathlib import Path

from texbender.files import PathLike, is_hidden

# Larger files, such as weights, are read once for each process. Smaller ones can change within one tick of a file
# system's clock, so they are read every time.
_SMALLEST_CACHED_BYTES = 1 << 20
_MODEL_SUFFIXES = (".json", ".safetensors")
_GLB_HEADER = struct.Struct("<4sII")  # magic, version, length of the file


def digest_of(path: PathLike) -> str | None:
    """The SHA-256 of the file at `path`, or None where there is no file to read."""
    try:
        if not os.path.isfile(path):
            return None
        stat = os.stat(path)
        if stat.st_size < _SMALLEST_CACHED_BYTES:
            return hashlib.sha256(Path(path).read_bytes()).hexdigest()
        return _cached_digest(Path(path), (stat.st_ino, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns))
    except OSError:
        return None


@lru_cache(256)
def _cached_digest(path: Path, _version: tuple[int, ...]) -> str:
    """`_version` is only the cache's key: it changes when the file does."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def files_of(*places: PathLike | None) -> list[Path]:
    """The files at `places`: each that is a file, and the settings and weights in each that is a model's folder."""
    files = []
    for place in (Path(place) for place in places if place):
        if os.path.isdir(place):
            inside = (path for path in place.rglob("*") if not is_hidden(path.relative_to(place)))
            files += sorted(path for path in inside if path.suffix in _MODEL_SUFFIXES)
        else:
            files.append(place)
    return [path for path in files if os.path.isfile(path)]


def contents_of(*places: PathLike | None) -> list[str | None]:
    """The digest of each of `files_of(*places)`."""
    return [digest_of(path) for path in files_of(*places)]


def fingerprint(settings: object, files: Iterable[PathLike | None] = ()) -> str:
    """A digest of `settings`, which are JSON's types, and of the bytes of `files`, wherever those lie."""
    digests = [file and digest_of(file) for file in files]
    return hashlib.sha256(json.dumps([settings, digests], sort_keys=True).encode()).hexdigest()


def is_whole(path: Path) -> bool:
    """Whether the file at `path` is there in full, as far as its format's own lengths and checksums tell."""
    from PIL import Image

    try:
        if path.suffix == ".npz":
            with zipfile.ZipFile(path) as archive:
                return archive.testzip() is None
        if path.suffix == ".png":
            with Image.open(path) as image:
                image.verify()
        elif path.suffix == ".jpg":
            with Image.open(path) as image:
                image.draft("L", (1, 1))  # JPEG has no checksum, so it is decoded, as coarsely as it can be
                image.load()
        elif path.suffix == ".json":
            json.loads(path.read_bytes())
        elif path.suffix == ".glb":
            with path.open("rb") as file:
                magic, _, length = _GLB_HEADER.unpack(file.read(_GLB_HEADER.size))
            return magic == b"glTF" and length <= path.stat().st_size
        return path.stat().st_size > 0
    except Exception:  # a damaged file can trip a parser in any way
        return False
