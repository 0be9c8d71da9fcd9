"""Read a visitor's files, from private copies that outlive the uploads."""

import itertools
import os
import re
import shutil
import tempfile
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path

from texbender import InputError
from texbender.toolkit import Asset, load_bundle


@dataclass(frozen=True, eq=False)
class Upload:
    """One picture file."""

    source: str  # as the page names it
    path: Path  # our copy, whose name no other of the visitor's pictures has

    @property
    def name(self) -> str:
        """Our copy's, by which the session knows it."""
        return self.path.name

    @property
    def is_renamed(self) -> bool:
        """Whether our copy has another name than the visitor's file."""
        return self.path.name != Path(self.source).name


class Uploads:
    """One visitor's private copies. Each lies one folder below `folder`."""

    def __init__(self, folder: tempfile.TemporaryDirectory[str]) -> None:
        self._folder = folder

    def new_folder(self) -> Path:
        """An empty private folder."""
        return Path(tempfile.mkdtemp(dir=self._folder.name))

    def scrubbed(self, text: str) -> str:
        """`text` with files named as the visitor knows them."""
        separator = re.escape(os.sep)
        return re.sub(rf"{re.escape(self._folder.name)}{separator}\w+{separator}", "", text)

    def mesh(self, sources: Sequence[str]) -> Asset:
        """The one mesh among `sources`, which may use no file but the others."""
        folder = self.new_folder()
        for source in sources:
            _copied(source, folder / Path(source).name)
        return load_bundle(folder)

    def picture(self, source: str, taken: Collection[str]) -> Upload:
        """The picture in `source`, under a name that is not among those `taken`."""
        given = Path(source)
        names = itertools.chain([given.name], (f"{given.stem}_{n}{given.suffix}" for n in itertools.count(2)))
        name = next(name for name in names if name.casefold() not in map(str.casefold, taken))
        return Upload(source, _copied(source, self.new_folder() / name))

    def close(self) -> None:
        """Remove every copy."""
        self._folder.cleanup()


def _copied(source: str, path: Path) -> Path:
    try:
        return Path(shutil.copyfile(source, path))
    except FileNotFoundError as error:
        raise InputError(f"{Path(source).name} is no longer on the server. Add it again.") from error
