"""A folder's own metadata.csv. Each row belongs to just the file that it names, and no row or label is passed over."""

import difflib
import math
import os
import unicodedata
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path, PurePosixPath

from texbender.datasets.splits import spelled_out
from texbender.files import located, written_path
from texbender.jobs.tables import Row, Table, load_table

TABLE_FILE = "metadata.csv"
_NAME_COLUMNS = ("file", "local_path", "file_identifier", "filename", "file_name", "path", "file_path", "filepath")
# Each label, with its columns. Where several of them hold a value, the first counts.
_LABELS = {
    "split": ("split",),
    "group": ("group",),
    "licence": ("licence", "license"),
    "credit": ("author", "credit"),
    "aesthetic_score": ("aesthetic_score",),
    "caption": ("caption", "text"),
}
_DECISIVE_LABELS = ("split", "group", "licence", "aesthetic_score")  # they decide what is trained on
_LEAST_LIKENESS = 0.8  # difflib's ratio, from which a column's name is taken for a typing error
_ROW_SPLITS = ("train", "validation", "test")
_LABEL_COLUMNS = {column for columns in _LABELS.values() for column in columns}


def label(row: Row | None, name: str) -> str:
    """The `row`'s value for the label `name`, such as "licence", from any of its columns. "" if it has none."""
    value = next((row[column] for column in _LABELS[name] if row and row.get(column)), "")
    return value.replace("\N{NO-BREAK SPACE}", " ")  # or one group would be two, and could straddle the splits


def split_of(row: Row | None) -> str:
    """The `row`'s split: train, validation, test or "". Any other value is an InputError."""
    split = spelled_out(label(row, "split"))
    if row and split and split not in _ROW_SPLITS:
        raise row.error(f"has the split {row['split']!r}. It must be train, validation (or val), test or empty.")
    return split


def score_of(row: Row | None) -> float | None:
    """The `row`'s aesthetic score, or None. A value that is no number is an InputError."""
    if not row or not (text := label(row, "aesthetic_score")):
        return None
    try:
        score = float(text.replace(",", "."))  # scores are under 10, so a comma is the decimal mark
    except ValueError as error:
        raise row.error(f"has the aesthetic_score {text!r}, which is not a number.") from error
    return score if math.isfinite(score) else None


def rows_by_file(folder: Path, digests: Mapping[str, str], what: str) -> dict[str, Row]:
    """Match the rows of a folder's table, if it has one, to its files.

    Args:
        folder: Where the table and the files are.
        digests: Each file's SHA-256, or "" if rows may not name it by that, by its path from `folder`.
        what: What the files are, for messages: "mesh" or "picture".

    Returns:
        The row of each file that has one, by the same path.

    Raises:
        InputError: For a row that matches no file, or that contradicts another.
    """
    if not (folder / TABLE_FILE).exists():
        return {}
    table = load_table(folder / TABLE_FILE, (*_NAME_COLUMNS, "sha256"), lambda column: column in _LABEL_COLUMNS)
    _check_columns(table)
    files = _Files(folder, digests, what)
    described: dict[str, Row] = {}
    for row in table.rows:
        labels = _labels(row)
        for name in files.named_by(row):
            if _labels(earlier := described.setdefault(name, row)) != labels:
                raise row.error(f"describes {name} otherwise than line {earlier.line} does. Keep one of them.")
    return described


def _labels(row: Row) -> dict[str, object]:
    licences = {row[column] for column in _LABELS["licence"] if row.get(column)}
    if len(licences) > 1:
        raise row.error("has one value for licence and another for license. Keep one of these columns.")
    return {name: label(row, name) for name in _LABELS} | {"split": split_of(row), "aesthetic_score": score_of(row)}


def _check_columns(table: Table) -> None:
    """Other columns are welcome, unless one looks like a decisive label that the table lacks."""
    lacking = [name for name in _DECISIVE_LABELS if not set(_LABELS[name]) & set(table.columns)]
    for column in (column for column in table.columns if column not in _LABEL_COLUMNS and table.cells(column)):
        for name in lacking:
            parts = [column, *column.split("_")]
            sounds_alike = any(difflib.get_close_matches(part, _LABELS[name], cutoff=_LEAST_LIKENESS) for part in parts)
            holds_splits = name == "split" and all(spelled_out(cell) in _ROW_SPLITS for cell in table.cells(column))
            if sounds_alike or holds_splits:
                raise table.error(f"has the column {column}, which would be ignored. Name it {name}, or remove it.")


def _folded(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold()


class _Files:
    """A folder's files, by each way in which a row may name one."""

    def __init__(self, folder: Path, digests: Mapping[str, str], what: str) -> None:
        self.folder = folder
        self.real_folder = Path(os.path.realpath(folder))
        self.digests = digests
        self.what = what
        self.by_folded_name: dict[str, list[str]] = defaultdict(list)
        self.by_digest: dict[str, list[str]] = defaultdict(list)
        for name, digest in digests.items():
            self.by_folded_name[_folded(name)].append(name)
            if digest:
                self.by_digest[digest].append(name)

    def named_by(self, row: Row) -> Sequence[str]:
        """The files that `row` describes: one by its path, or else every copy of the bytes that its sha256 names."""
        listed = [row[column] for column in _NAME_COLUMNS if row.get(column)]
        # A table that we wrote puts an apostrophe before a name that looks like a formula.
        if listed and (name := self._by_path(row, listed[0]) or self._by_path(row, listed[0].removeprefix("'"))):
            return [name]
        if copies := self.by_digest.get(row.get("sha256", "").lower()):
            return copies
        if not listed and not row.get("sha256"):
            raise row.error(f"names no {self.what}. Give it one, or remove the row.")
        named = listed[0] if listed else row["sha256"]
        raise row.error(f"names {named}, which is no {self.what} in {self.folder}. {self._advice(named)}")

    def _by_path(self, row: Row, text: str) -> str | None:
        if text in self.digests:
            return text
        place = located(written_path(text, self.folder))
        if not place.is_relative_to(self.real_folder):
            return None
        name = place.relative_to(self.real_folder).as_posix()
        if name in self.digests:
            return name
        # Windows and macOS do not tell cases apart, so tables made there need not.
        alike = self.by_folded_name.get(_folded(name), [])
        if len(alike) > 1:
            raise row.error(f"names {text}, which could be {' or '.join(alike)}. Spell it as the file is.")
        return alike[0] if alike else None

    def _advice(self, named: str) -> str:
        wanted = _folded(PurePosixPath(named.replace("\\", "/")).name)
        paths = {name: PurePosixPath(_folded(name)) for name in self.digests}
        near = [name for name, path in paths.items() if wanted in (path.name, path.stem)]
        correction = f"Write {' or '.join(near[:3])} if you mean that" if near else "Give its path from that folder"
        return f"{correction}, or remove the row."
