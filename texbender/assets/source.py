"""A mesh file being read, and the files that it may refer to."""

import unicodedata
from dataclasses import dataclass, field
from importlib import import_module
from pathlib import Path
from types import ModuleType

from texbender.errors import InputError

_TEXTURE_FOLDERS = ("textures", "texture", "tex", "maps", "materials", "sourceimages")


@dataclass
class Source:
    """Side files end up inside the output, so a file from a stranger must not be able to name just any path."""

    path: Path
    root: Path  # side files lie in or below this folder
    is_bundle: bool  # a zip or an upload; otherwise textures may also lie in a folder for them beside `root`
    side_files: list[Path] = field(default_factory=list)
    lost_textures: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)  # what the user should know of the conversion

    def find(self, reference: str, is_picture: bool = False) -> Path | None:
        """Exporters write paths from the author's machine, in any case: follow the path, then ever less of it."""
        parts = [part for part in reference.strip('"').replace("\\", "/").split("/") if part not in ("", ".")]
        if not parts or "\0" in reference or max(map(len, parts)) > 255:
            return None
        tails = [parts[start:] for start in range(max(len(parts) - 32, 0), len(parts))]
        for tail in [*tails, ["textures", parts[-1]], *([["..", "textures", parts[-1]]] * self.is_bundle)]:
            path = self.path.parent
            for part in tail:
                path = _entry(path, part)
            if path.is_file() and (self.allows(path) or (is_picture and self._is_in_texture_folder(path))):
                self.side_files.append(path)
                return path
        return None

    def require(self, reference: str) -> Path:
        if "://" not in reference and (path := self.find(reference)):
            return path
        if "://" in reference or not self.allows(self.path.parent / reference.replace("\\", "/")):
            raise InputError(
                f"it refers to {reference}, which is outside its folder; put side files beside it or below"
            )
        raise InputError(f"its side file {reference} is missing")

    def allows(self, path: Path) -> bool:
        return path.resolve().is_relative_to(self.root.resolve())

    def note(self, message: str) -> None:
        if message not in self.notes:
            self.notes.append(message)

    def note_lost(self, texture: str) -> None:
        self.lost_textures.append(texture)
        self.note(f"Its texture {texture[:100]} is missing, unreadable or outside its folder, and was left out.")

    def _is_in_texture_folder(self, path: Path) -> bool:
        project, path = self.root.resolve().parent, path.resolve()
        beside = not self.is_bundle and path.is_relative_to(project)
        return beside and path.relative_to(project).parts[0].casefold() in _TEXTURE_FOLDERS


def _entry(folder: Path, name: str) -> Path:
    def plain(text: str) -> str:
        return unicodedata.normalize("NFC", text).casefold()

    if (folder / name).exists() or not folder.is_dir():
        return folder / name
    return next((entry for entry in sorted(folder.iterdir()) if plain(entry.name) == plain(name)), folder / name)


def optional_library(module: str, purpose: str) -> ModuleType:
    try:
        return import_module(module)
    except ImportError as error:
        raise InputError(f"{purpose} needs {module.partition('.')[0]}: pip install 'texbender[formats]'") from error
