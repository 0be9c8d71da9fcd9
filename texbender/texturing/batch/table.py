"""The jobs in a CSV table."""

import difflib
import os
import re
from collections.abc import Callable
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple

from texbender.assets.pictures import PICTURE_SUFFIXES
from texbender.capture.folders import VIDEO_SUFFIXES
from texbender.errors import InputError
from texbender.exports.options import OUTPUT_SUFFIXES, TARGET_SUFFIXES
from texbender.files import written_path
from texbender.jobs.tables import Row, Table, load_table
from texbender.texturing.batch.job import Job
from texbender.texturing.batch.row_options import OPTION_COLUMNS, options_in
from texbender.texturing.batch.settings import default_suffix
from texbender.texturing.inputs import Input
from texbender.texturing.wording import parse_pixels

_PICTURE_ROLES = ("image", "mask", "camera", "at", "box")
_SYNONYMS = {"picture": "image", "photo": "image", "meshes": "mesh"}
_FILLERS = ("path", "file", "filename", "name")  # words that add nothing to a column's name
_MESH_COLUMNS = ("mesh", "mesh_path", "mesh_file", "mesh_filename")
_BATCH_OPTIONS = ("keep", "workers")
_PIXEL_COUNTS = {"at": 2, "box": 4}  # how many numbers each takes
_SHORTEST_MATCHED = 6  # letters of an option's name; too many words are one letter from a shorter one
_LEAST_LIKENESS = 0.8  # difflib's ratio, from which a column's name is taken for a typing error


class _Column(NamedTuple):
    role: str
    view: str = ""  # which picture: "" for the first, else a number or a word such as "back"


def _meaning(name: str) -> _Column | None:
    """What a column holds, by a name such as mask, mask_path, mask2 or back_mask. None if it is none of ours."""
    if name in (*OPTION_COLUMNS, "poses"):
        return _Column(name)
    words = [word for word in re.findall(r"\d+|[^\W\d_]+", name) if word not in _FILLERS]
    singular = [_SYNONYMS.get(word) or _SYNONYMS.get(word.removesuffix("s"), word.removesuffix("s")) for word in words]
    if name in _MESH_COLUMNS or singular in (["output"], ["seed"], ["format"]):
        return _Column(singular[0])
    # In image_mask, the word that says more is the role.
    role = next((role for role in reversed(_PICTURE_ROLES) if role in singular), None)
    if role is None and "video" in singular:  # video and image may stand side by side
        role = "image"
    if role is None:
        return None
    rest = [word for word, plain in zip(words, singular, strict=True) if plain not in (role, "image")]
    view = "_".join(str(int(word)) if word.isdecimal() else word for word in rest)
    return _Column(role, "" if view == "1" else view)


def jobs_in_table(path: Path, suffix: str, on_note: Callable[[str], None] | None = None) -> list[Job]:
    """Read a table of jobs.

    Args:
        path: The table. The paths in it are relative to it.
        suffix: That of each result whose name has none.
        on_note: Called with a message that names any columns that are not used.

    Returns:
        One job for each row.

    Raises:
        InputError: For a wrong row or column. The message gives its line.
    """
    table = load_table(path, _MESH_COLUMNS, lambda name: _meaning(name) is not None)
    columns = _used_columns(table)
    unused = [name for name in table.columns if name not in columns.values() and table.cells(name)]
    for name in unused:
        _check_unused_column(table, name)
    if unused and on_note:
        on_note(f"These columns of {path.name} are not used: {', '.join(unused)}.")
    views = list(dict.fromkeys(column.view for column in columns if column.role in _PICTURE_ROLES))
    views.sort(key=_view_order)
    return [_job(row, columns, views, suffix) for row in table.rows]


def _view_order(view: str) -> tuple[bool, int]:
    """Numbers in their order, then words in the order of their columns."""
    return (False, int(view or 1)) if view.isdecimal() or not view else (True, 0)


def _used_columns(table: Table) -> dict[_Column, str]:
    columns: dict[_Column, str] = {}
    for name in table.columns:
        if (column := _meaning(name)) is None or _is_remark(table, name, column):
            continue
        if column in columns:
            advice = f" Name the next picture's {column.role}2." if column.role in _PICTURE_ROLES else ""
            raise table.error(f"has the columns {columns[column]} and {name}, which mean the same.{advice}")
        columns[column] = name
    return columns


def _is_remark(table: Table, name: str, column: _Column) -> bool:
    """Whether a column such as photo_credit or created_at only sounds like one of ours."""
    if not column.view or column.view.isdecimal():
        return False
    if column.role in _PIXEL_COUNTS:
        return _Column("image", column.view) not in map(_meaning, table.columns)
    return not any(_names_a_file(cell) or _names_a_folder(cell, table) for cell in table.cells(name))


def _names_a_file(cell: str) -> bool:
    return cell.lower().endswith((*PICTURE_SUFFIXES, *VIDEO_SUFFIXES, ".json"))


def _names_a_folder(cell: str, table: Table) -> bool:
    return os.path.isdir(written_path(cell, table.path.parent))


def _check_unused_column(table: Table, name: str) -> None:
    """Notes may stand in a table. A column that was meant to change the results may not be passed over."""
    if name in _BATCH_OPTIONS:
        raise table.error(f"has the column {name}, but that is an option of the whole batch. Remove or rename it.")
    roles = ["mesh", "output", "seed", *_PICTURE_ROLES]
    long_roles = [role for role in roles if role != "at"]  # too many words are one letter from that
    long_roles += [option for option in OPTION_COLUMNS if len(option) >= _SHORTEST_MATCHED]
    near = difflib.get_close_matches(name, long_roles, n=1, cutoff=_LEAST_LIKENESS)
    if near or any(map(_names_a_file, table.cells(name))):
        raise table.error(
            f"has the column {name}, which would be ignored. Remove it, or name it {' or '.join(near or roles)}. "
            "A further picture's columns are image2, mask2 and so on."
        )


def _job(row: Row, columns: dict[_Column, str], views: list[str], suffix: str) -> Job:
    cells = {column: row[name] for column, name in columns.items() if row.get(name)}
    if _Column("mesh") not in cells:
        raise row.error("names no mesh.")
    mesh = written_path(cells[_Column("mesh")], row.path.parent)
    pictures = []
    for view in views:
        own = {column.role: text for column, text in cells.items() if column.view == view}
        given = [role for role in _PICTURE_ROLES if role in own]
        if given and "image" not in given:
            raise row.error(f"has a value for {columns[_Column(given[0], view)]}, but no image to go with it.")
        if given:
            values = {role: _value(row, role, own[role]) for role in given}
            pictures.append(Input(values.pop("image"), **values))
    options = options_in(row, {column.role: name for column, name in columns.items() if column.role in OPTION_COLUMNS})
    if not pictures and "fill" not in options:
        raise row.error("names no image.")
    suffix = _suffix(row, cells.get(_Column("format")), options.get("target"), suffix)
    output = cells.get(_Column("output"), "").replace("\\", "/")
    is_named = bool(PurePosixPath(output).name) and not output.endswith("/")
    name = _result_name(row, output if is_named else f"{output or '.'}/{mesh.stem}{suffix}", suffix, output)
    poses = written_path(cells[_Column("poses")], row.path.parent) if _Column("poses") in cells else None
    return Job(mesh, tuple(pictures), name, is_named, options, poses)


def _value(row: Row, role: str, text: str) -> Any:
    if role not in _PIXEL_COUNTS:
        return written_path(text, row.path.parent)
    try:
        return parse_pixels(text, _PIXEL_COUNTS[role])
    except InputError as error:
        raise row.error(f"has a wrong `{role}`: {error} Between commas, it needs quotes or spaces.") from error


def _suffix(row: Row, file_format: str | None, target: str | None, of_batch: str) -> str:
    """That of the row's own format; else the batch's, unless the row's `target` cannot be written in that."""
    if file_format is None and (target is None or of_batch in TARGET_SUFFIXES[target]):
        return of_batch
    try:
        return default_suffix(file_format and file_format.lower().lstrip("."), target)
    except InputError as error:
        raise row.error(f"has a wrong format: {error}") from error


def _result_name(row: Row, text: str, suffix: str, written: str) -> str:
    name = PurePosixPath(text)
    if name.is_absolute() or ".." in name.parts or ":" in written:
        raise row.error(f"has the output {written}, which is not inside the output folder.")
    return str(name) if name.suffix.lower() in OUTPUT_SUFFIXES else str(name).removesuffix(".") + suffix
