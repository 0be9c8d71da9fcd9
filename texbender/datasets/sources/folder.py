"""Any folder of meshes, with an optional metadata.csv."""

import unicodedata
from dataclasses import dataclass
from pathlib import Path

from texbender.assets.formats.blender import blend_to_glb
from texbender.assets.loading import MESH_SUFFIXES
from texbender.datasets.sources.item import Item, split_of
from texbender.errors import InputError
from texbender.files import sha256_of
from texbender.jobs.tables import read_table, score_of

_NAME_COLUMNS = ("file", "local_path", "file_identifier", "filename", "path")


@dataclass(frozen=True)
class LocalFile:
    path: Path

    def fetch(self, raw: Path) -> Path:
        if not self.path.is_file():
            raise InputError(f"{self.path} is listed, but does not exist.")
        if self.path.suffix.lower() != ".blend":
            return self.path
        if not (converted := raw / f"{sha256_of(self.path)}.glb").exists():
            blend_to_glb(self.path, converted)
        return converted


def mesh_files(folder: Path, output: Path) -> list[Path]:
    """Hidden files, such as macOS's `._` companions, and the set's own folder are left out."""
    if not folder.is_dir():
        raise InputError(f"There is no folder {folder}.")
    found = (
        path for path in folder.rglob("*") if path.suffix.lower() in set(MESH_SUFFIXES) - {".zip"} and path.is_file()
    )
    return sorted(
        p
        for p in found
        if not p.is_relative_to(output) and not any(s.startswith(".") for s in p.relative_to(folder).parts)
    )


def version_of(path: Path) -> str:
    try:
        return sha256_of(path)
    except InputError:  # an unreadable file fails later, alone
        return ""


def folder_items(folder: Path, output: Path) -> list[Item]:
    table = folder / "metadata.csv"
    rows = read_table(table, (*_NAME_COLUMNS, "sha256")) if table.exists() else []
    files = {path.relative_to(folder).as_posix(): version_of(path) for path in mesh_files(folder, output)}
    by_name, by_hash = (
        {_plain(name): name for name in files},
        {version: name for name, version in files.items() if version},
    )
    described: dict[str, dict[str, str]] = {}
    for row in rows:
        listed = next((row[column] for column in _NAME_COLUMNS if row.get(column)), "")
        name = listed if listed in files else by_name.get(_plain(listed)) or by_hash.get(row.get("sha256", "").lower())
        name = name or listed or row.get("sha256", "")
        if name and split_of(described.setdefault(name, row), table) != split_of(row, table):
            raise InputError(f"{table} lists {name} twice, in different splits.")
    items = []
    for name in files.keys() | described.keys():
        row = described.get(name, {})
        items.append(
            Item(
                name,
                LocalFile(folder / name if name in files else folder / Path(name).name),
                files.get(name, ""),
                licence=row.get("licence") or row.get("license", ""),
                credit=row.get("author") or row.get("credit", ""),
                aesthetic_score=score_of(row, table),
                split=split_of(row, table),
                group=row.get("group", ""),
            )
        )
    return items


def _plain(name: str) -> str:
    return unicodedata.normalize("NFC", name).replace("\\", "/").removeprefix("./").casefold()
