"""A visitor's files on the server. A folder is removed once nothing refers to it."""

import itertools
import os
import re
import secrets
import shutil
import tempfile
import threading
import weakref
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path, PurePosixPath

from texbender import Camera, InputError
from texbender.toolkit import MESH_SUFFIXES, Asset, load_bundle

_MOST_FILES = 2000  # in one batch
_MOST_BATCHES = 4  # that one visitor has begun and not used
_FOLDER_PREFIX = "upload-"
_BAD_NAME = re.compile(r"\.{0,2}|.*[\\\x00-\x1f].*" + (r"|.*[:<>|?*\"].*" if os.name == "nt" else ""), re.DOTALL)


def new_id() -> str:
    """A name that cannot be guessed."""
    return secrets.token_hex(16)


class Folder:
    """A new folder in `parent`, which lasts as long as this object."""

    def __init__(self, parent: Path) -> None:
        self.path = Path(tempfile.mkdtemp(prefix=_FOLDER_PREFIX, dir=parent))
        weakref.finalize(self, shutil.rmtree, self.path, ignore_errors=True)

    def upload(self, name: str, camera: Camera | None = None) -> "Upload":
        """Its file or folder of this `name`, with the `camera` that took it, if that is known."""
        return Upload(name, self.path / name, camera, self)

    def written(self, name: str, data: bytes) -> "Upload":
        """Its new file of this `name`, which holds `data`."""
        (self.path / name).write_bytes(data)
        return self.upload(name)


@dataclass(frozen=True, eq=False)
class Upload:
    """A file or a folder on the page."""

    name: str  # by which the page and the session know it
    path: Path | None = None  # None for a picture that lies inside an opened session file
    camera: Camera | None = None
    folder: Folder | None = None
    id: str = field(default_factory=new_id)

    @property
    def file(self) -> Path:
        """Its `path`, where it must have one."""
        assert self.path is not None
        return self.path

    @property
    def is_mesh(self) -> bool:
        """Whether it is or holds a mesh, and is not just a side file."""
        return any(path.suffix.lower() in MESH_SUFFIXES for path in (self.file, *self.file.rglob("*")))

    def renamed(self, taken: Collection[str]) -> "Upload":
        """It, under a name that is not among those `taken`."""
        given = PurePosixPath(self.name)
        names = itertools.chain([self.name], (f"{given.stem}_{n}{given.suffix}" for n in itertools.count(2)))
        return replace(self, name=next(name for name in names if name.casefold() not in map(str.casefold, taken)))


class Inbox:
    """The files that one visitor is sending, below `parent`. Each drop is a batch, which the page names."""

    def __init__(self, parent: Path) -> None:
        self._parent = parent
        self._lock = threading.Lock()
        self._batches: dict[str, tuple[Folder, set[str]]] = {}

    def place_for(self, batch: str, relative: str) -> Path:
        """Where to write the file that has this `relative` path in `batch`."""
        parts = relative.split("/")
        if any(map(_BAD_NAME.fullmatch, parts)):
            raise InputError(f"A file cannot be called {relative}. Rename it.")
        with self._lock:
            if batch not in self._batches:
                self._batches[batch] = Folder(self._parent), set()
                if len(self._batches) > _MOST_BATCHES:
                    del self._batches[next(iter(self._batches))]
            folder, paths = self._batches[batch]
            paths.add(relative)
            if len(paths) > _MOST_FILES:
                raise InputError(f"The viewer takes up to {_MOST_FILES} files at a time.")
        return folder.path.joinpath(*parts)

    def take(self, batch: str, names: Sequence[str]) -> list[Upload]:
        """The files and folders at the top of `batch`, in the order of `names`."""
        with self._lock:
            folder, paths = self._batches.pop(batch, (None, set()))
        if folder is None or not names or not {path.split("/")[0] for path in paths}.issuperset(names):
            raise InputError("Those files are not on the server. Add them again.")
        return [folder.upload(name) for name in dict.fromkeys(names)]


def mesh_in(uploads: Sequence[Upload], folder: Folder) -> Asset:
    """The one mesh among `uploads`, which are copied into the empty `folder`. It may use no file but those."""
    for upload in uploads:
        (shutil.copytree if upload.file.is_dir() else shutil.copyfile)(upload.file, folder.path / upload.name)
    return load_bundle(folder.path)


def scrubbed(text: str, parent: Path) -> str:
    """`text` with the files in the folders below `parent` named as the visitor knows them."""
    return re.sub(rf"{re.escape(f'{parent}{os.sep}')}{_FOLDER_PREFIX}\w+{re.escape(os.sep)}", "", text)
