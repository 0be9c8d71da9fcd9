"""What may be replaced: a path that the user named, or a file that we can show we wrote. Never an input."""

import hashlib
import json
import os
import tempfile
import unicodedata
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path

from texbender.errors import InputError
from texbender.files import PathLike, located, write_files, writing
from texbender.jobs.done import digest_of

LEDGER_FOLDER = ".texbender"


class Inputs:
    """The files that a job reads or that its inputs name.

    `path in inputs` holds however the path is spelled or linked.
    """

    def __init__(self, paths: Iterable[PathLike | None] = ()) -> None:
        self._inodes: set[tuple[int, int] | None] = set()
        self._places: set[Path] = set()
        for path in filter(None, paths):
            self._inodes.add(_inode(path))
            self._places.update(_links_from(path))
        self._inodes.discard(None)
        self._folded_places = set(map(_folded, self._places))

    def __contains__(self, path: PathLike) -> bool:
        return located(path) in self._places or _inode(located(path)) in self._inodes

    def could_mean(self, path: PathLike) -> bool:
        """Whether a file at `path` would be an input, or be taken for one by a reader that ignores case."""
        return path in self or _folded(located(path)) in self._folded_places


def _inode(path: PathLike) -> tuple[int, int] | None:
    """The device and inode of the file at `path`, which its hard links share. None if they are unknown."""
    try:
        stat = os.stat(path)
    except OSError:
        return None
    return (stat.st_dev, stat.st_ino) if stat.st_ino else None  # some network file systems number no file


def _links_from(path: PathLike) -> list[Path]:
    """Each place on the way from `path` through symbolic links to a file, which need not exist."""
    places = [located(path)]
    while os.path.islink(places[-1]) and places[-1] not in places[:-1]:
        places.append(located(places[-1].parent / os.readlink(places[-1])))
    return places


def _folded(path: Path) -> str:
    return unicodedata.normalize("NFC", str(path)).casefold()


def check_output(path: PathLike, suffixes: Sequence[str] | None, inputs: Inputs) -> None:
    """Raise an InputError unless a file may be written at `path`. Nothing is left on the disk.

    Args:
        path: The output. It must be no folder, and its folder must be writable.
        suffixes: Those that it may have, in lower case; None allows any.
        inputs: The files that it must not replace.
    """
    if suffixes is not None and Path(path).suffix.lower() not in suffixes:
        raise InputError(f"Cannot write {path}: the name must end in {' or '.join(suffixes)}.")
    if os.path.isdir(located(path)):
        raise InputError(f"Cannot write {path}: it is a folder.")
    if path in inputs:
        raise InputError(f"{path} is one of the inputs, and inputs are never overwritten. Choose another name.")
    with writing(path), suppress(FileNotFoundError):
        os.lstat(located(path))  # this fails for a name that is too long, or below a file
    check_writable(located(path).parent, path)


def check_writable(folder: PathLike, shown: PathLike | None = None) -> None:
    """Raise an InputError if `folder` cannot be made or written in. The message names `shown`, if that is given."""
    place = Path(os.path.realpath(folder))
    nearest = next(parent for parent in (place, *place.parents) if os.path.lexists(parent))
    with writing(shown or folder), tempfile.TemporaryFile(dir=nearest, buffering=0) as probe:
        probe.write(b"0")  # permissions do not show a full disk or a read-only mount, so only trying can tell


def numbered(path: Path, label: str = "") -> Iterator[Path]:
    """Yields other names for `path`, without end: a_2.png, a_3.png, or with the `label` old, a_old.png, a_old_2.png."""
    stem = f"{path.stem}_{label}" if label else path.stem
    if label:
        yield path.with_stem(stem)
    for number in count(2):
        yield path.with_stem(f"{stem}_{number}")


@dataclass
class Ledger:
    """The digests of the files that we wrote in one folder for one purpose: the proof that they may be replaced."""

    folder: Path
    purpose: str  # a file name: that of the output whose side files these are, or a word such as "maps"
    digests: dict[str, list[str]] = field(default_factory=dict)  # by file name

    @classmethod
    def read(cls, folder: PathLike, purpose: str) -> "Ledger":
        """The ledger for `purpose` in `folder`. One that is absent or damaged proves nothing, and so is empty."""
        ledger = cls(Path(os.path.realpath(folder)), purpose)
        with suppress(OSError, ValueError, TypeError, AttributeError):
            stored = json.loads(ledger.path.read_bytes())
            ledger.digests = {name: list(digests) for name, digests in stored.items() if Path(name).name == name}
        return ledger

    @property
    def path(self) -> Path:
        """The JSON file in which it is stored."""
        return self.folder / LEDGER_FOLDER / self.purpose

    def wrote(self, name: str) -> bool:
        """Whether the file of this name is there, just as we wrote it."""
        path = self.folder / name
        return name in self.digests and not path.is_symlink() and digest_of(path) in self.digests[name]


class Delivery:
    """Files to be written together. None takes its place until all are on the disk."""

    def __init__(self, inputs: Inputs) -> None:
        self.inputs = inputs
        self.files: dict[Path, bytes] = {}
        self._ledgers: dict[Path, bytes] = {}
        self._outdated: list[Path] = []

    def is_free(self, ledger: Ledger, name: str) -> bool:
        """Whether a file that the user did not name may be written as `name`, in the `ledger`'s folder."""
        path = ledger.folder / name
        if self.inputs.could_mean(path) or _folded(path) in map(_folded, self.files):
            return False
        return not os.path.lexists(path) or ledger.wrote(name) or (name in ledger.digests and _is_empty_file(path))

    def add(self, path: PathLike, data: bytes) -> None:
        """Add `data` as the file at `path`, which the user named or whose name `is_free`."""
        check_output(path, None, self.inputs)
        if located(path) in self.files:
            raise InputError(f"Two outputs would both be {path}. Choose another name.")
        self.files[located(path)] = data

    def add_recorded(self, ledger: Ledger, files: Mapping[str, bytes]) -> None:
        """Add files that a later run may replace, because their digests are recorded.

        Args:
            ledger: Where they are recorded. Files that it lists and that are not added again will be removed.
            files: Their bytes, by name in the ledger's folder.
        """
        for name, data in files.items():
            self.add(ledger.folder / name, data)
        # The ledger goes first and keeps the old digests, so that it is true wherever the writing stops.
        present = [name for name in ledger.digests if ledger.wrote(name)]
        digests = {name: {str(digest_of(ledger.folder / name))} for name in present}
        for name, data in files.items():
            digests.setdefault(name, set()).add(hashlib.sha256(data).hexdigest())
        check_output(ledger.path, None, self.inputs)
        self._ledgers[ledger.path] = json.dumps({name: sorted(digests[name]) for name in sorted(digests)}).encode()
        self._outdated += [ledger.folder / name for name in present]

    def data(self, path: PathLike) -> bytes:
        """The bytes that were added for `path`."""
        return self.files[located(path)]

    def write(self) -> None:
        """Write the files in the order in which they were added, and remove the recorded ones that they outdate."""
        write_files(self._ledgers | self.files)
        for path in self._outdated:
            if path not in self.files and path not in self.inputs:
                with writing(path):
                    path.unlink(missing_ok=True)


def _is_empty_file(path: Path) -> bool:
    return path.is_file() and not path.is_symlink() and path.stat().st_size == 0
