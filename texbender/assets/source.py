"""A mesh file being read, and the files that it may refer to."""

import os
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import reduce
from pathlib import Path

from texbender.errors import InputError

_TEXTURE_FOLDERS = ("textures", "texture", "tex", "maps", "materials", "sourceimages")
_LONGEST_NAME_BYTES = 255  # what file systems allow
_MOST_FOLDERS = 32  # of a reference's path that are tried, counting from its end
LONGEST_QUOTED_NAME = 100  # characters of a name from the file that a message repeats
LONGEST_QUOTED_ERROR = 200  # characters of a parser's own error that a message repeats


@dataclass
class Source:
    """A mesh file being read: it finds the side files, and collects what the user should be told.

    Side files end up inside the output, so a file from a stranger must not be able to name just any path.
    """

    path: Path
    root: Path  # side files lie in or below this folder
    is_bundle: bool  # a zip or an upload; otherwise textures may also lie in a folder for them beside `root`
    side_files: list[Path] = field(default_factory=list)  # every file that it names and that exists, read or not
    lost_textures: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)  # what the user should know of the conversion
    missing_files: list[Path] = field(default_factory=list)  # each place where an absent file was looked for
    dropped: dict[str, list[str]] = field(default_factory=dict)  # the names of what was not converted, by kind

    def find(self, reference: str, is_picture: bool = False) -> Path | None:
        """Look for a side file, and record it as one, or else as missing.

        Args:
            reference: Its path as the mesh file has it.
            is_picture: Whether it may also lie in a folder of textures beside the mesh's own.

        Returns:
            The file, or None if there is none that may be read.
        """
        absent = []
        for path in self._places(reference):
            may_read = self.allows(path) or (is_picture and self._is_in_texture_folder(path))
            if not os.path.isfile(path):
                absent += [path] if may_read else []
            elif may_read:
                self.side_files.append(path)
                return path
            elif not self.is_bundle:
                self.side_files.append(path)  # never read, but no output may replace it
        self.missing_files += absent
        return None

    def mention(self, reference: str) -> None:
        """Record the file that `reference` names, so that no output replaces it, though it may never be read."""
        self.find(reference, is_picture=True)

    def _places(self, reference: str) -> Iterator[Path]:
        """Exporters write paths from the author's machine, in any case: follow the path, then ever less of it."""
        text = reference.strip('"').replace("\\", "/")
        parts = [part for part in text.split("/") if part not in ("", ".")]
        if not parts or "\0" in text or max(len(os.fsencode(part)) for part in parts) > _LONGEST_NAME_BYTES:
            return
        if text.startswith("/") and not text.startswith("//"):  # Windows would ask another host for //name
            yield Path(text)
        tails = [parts[start:] for start in range(max(len(parts) - _MOST_FOLDERS, 0), len(parts))]
        tails.append(["textures", parts[-1]])
        if self.is_bundle:
            tails.append(["..", "textures", parts[-1]])
        for tail in tails:
            yield reduce(_entry_in_any_case, tail, self.path.parent)

    def require(self, reference: str) -> Path:
        """The side file that `reference` names. Raises an InputError if it is missing or out of bounds."""
        if "://" not in reference and (path := self.find(reference)):
            return path
        if "://" in reference or not self.allows(self.path.parent / reference.replace("\\", "/")):
            raise InputError(
                f"it refers to {reference}, which is outside its folder; put side files beside it or below"
            )
        raise InputError(f"its side file {reference} is missing")

    def allows(self, path: Path) -> bool:
        """Whether `path`, with its links followed, lies in or below `root`."""
        return path.resolve().is_relative_to(self.root.resolve())

    def note(self, message: str) -> None:
        """Record a `message` for the user, once."""
        if message not in self.notes:
            self.notes.append(message)

    def note_dropped(self, kind: str, name: str) -> None:
        """Record that the conversion leaves out `name`, one of a `kind` of thing, named in the plural."""
        self.dropped.setdefault(kind, []).append(name[:LONGEST_QUOTED_NAME])

    def note_lost(self, texture: str) -> None:
        """Record that the picture named `texture` could not be read."""
        self.lost_textures.append(texture)
        name = texture[:LONGEST_QUOTED_NAME]
        self.note(f"Its texture {name} is missing, unreadable or outside its folder, and was left out.")

    def _is_in_texture_folder(self, path: Path) -> bool:
        project = self.root.resolve().parent
        path = path.resolve()
        beside = not self.is_bundle and path.is_relative_to(project)
        return beside and path.relative_to(project).parts[0].casefold() in _TEXTURE_FOLDERS


def _entry_in_any_case(folder: Path, name: str) -> Path:
    def plain(text: str) -> str:
        return unicodedata.normalize("NFC", text).casefold()

    if (folder / name).exists() or not folder.is_dir():
        return folder / name
    return next((entry for entry in sorted(folder.iterdir()) if plain(entry.name) == plain(name)), folder / name)
