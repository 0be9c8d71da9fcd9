"""CSV tables, as spreadsheets save them and safe for spreadsheets to open. What is ambiguous is an error."""

import csv
import io
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from texbender.errors import InputError
from texbender.files import read_bytes, write_bytes

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")
_DELIMITERS = ",;\t"
_MOST_TITLE_LINES = 20  # searched for the header, since spreadsheets often put a title and notes above it
_LOOKS_LIKE_A_KEY = re.compile(r".*\S\.[A-Za-z0-9]{3,5}|[0-9a-fA-F]{64}")  # a file's name, or its SHA-256


class Row(dict[str, str]):
    """Cells by column, with their place in the file for messages."""

    def __init__(self, cells: Iterable[tuple[str, str]], path: Path, line: int) -> None:
        super().__init__(cells)
        self.path = path
        self.line = line

    def error(self, complaint: str) -> InputError:
        """An error to raise about this row, in which `complaint` carries on from "Line 3 of table.csv"."""
        return InputError(f"Line {self.line} of {self.path} {complaint}")


@dataclass(frozen=True)
class Table:
    """A CSV file's header and rows."""

    path: Path
    columns: list[str]  # in lower case, with underscores between words
    header_line: int
    rows: list[Row]

    def error(self, complaint: str) -> InputError:
        """An error to raise about the header, in which `complaint` carries on from "Line 1 of table.csv"."""
        return InputError(f"Line {self.header_line} of {self.path} {complaint}")

    def cells(self, column: str) -> list[str]:
        """The cells of `column` that are not empty."""
        return [row[column] for row in self.rows if row.get(column)]


@dataclass(frozen=True)
class _Header:
    line: int
    delimiter: str
    names: list[str]


def load_table(path: Path, keys: Sequence[str], is_used: Callable[[str], bool] | None = None) -> Table:
    """Read a table that may have titles above its header, empty rows, and commas, semicolons or tabs.

    Args:
        path: A UTF-8 file.
        keys: Columns, of which it must have at least one. The first is the usual name.
        is_used: Says which other columns the caller reads. These may not repeat, and they help to find the header.

    Returns:
        Its rows, with spaces stripped from each cell. A row may lack its last columns.
    """
    try:
        lines = io.StringIO(read_bytes(path).decode("utf-8-sig"), newline="").readlines()
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise InputError(f"Line {line} of {path} is not UTF-8. Save the table as CSV in UTF-8.") from error

    def is_known(name: str) -> bool:
        return name in keys or bool(is_used and is_used(name))

    header = _find_header(lines, keys, is_known, path)
    table = Table(path, [name for name in header.names if name], header.line, [])
    for name in filter(is_known, table.columns):
        if table.columns.count(name) > 1:
            raise table.error(f"has the column {name} twice. Give each column a name of its own.")
    key_places = [place for place, name in enumerate(header.names) if name in keys]
    for first, last, cells in _records(lines, header, path):
        if not any(cells) or _column_names(cells) == header.names:  # tables that were joined repeat their header
            continue
        row = Row(((name, cell) for name, cell in zip(header.names, cells, strict=False) if name), path, first)
        _check_cells(row, cells, header)
        if any(_has_key(line, header, key_places) for line in lines[first:last]):
            raise row.error('has a quote (") that is closed only on a later row. Close it, or remove it.')
        table.rows.append(row)
    return table


def read_table(path: Path, keys: Sequence[str]) -> list[Row]:
    """The rows of the table at `path`, which must have one of the columns `keys`. See `load_table`."""
    return load_table(path, keys).rows


def _column_names(cells: Iterable[str]) -> list[str]:
    """Header cells in one spelling: "Aesthetic Score" and "aesthetic-score" are both aesthetic_score."""
    names = ["_".join(re.findall(r"[^\W_]+", cell.lower())) for cell in cells]
    while names and not names[-1]:
        names.pop()
    return names


def _find_header(lines: list[str], keys: Sequence[str], is_known: Callable[[str], bool], path: Path) -> _Header:
    """A title may read like a column's name, so the header is the line that names the most columns."""
    candidates = []
    for number, line in enumerate(lines[:_MOST_TITLE_LINES], 1):
        for delimiter in _DELIMITERS:
            cells = next(csv.reader([line[: csv.field_size_limit()]], delimiter=delimiter, skipinitialspace=True), [])
            if set(keys) & set(names := _column_names(cells)):
                candidates.append(_Header(number, delimiter, names))
    if not candidates:
        raise InputError(
            f"{path} needs a header with a column named {keys[0]}, and commas, semicolons or tabs between its columns."
        )
    # A line of the same width as a better one may be a row that happens to hold a column's name: the first wins.
    return max(candidates, key=lambda header: (sum(map(is_known, header.names)), len(header.names)))


def _records(lines: list[str], header: _Header, path: Path) -> Iterator[tuple[int, int, list[str]]]:
    """The first and last line of each record below the header, and its cells."""
    reader = csv.reader(lines[header.line - 1 :], delimiter=header.delimiter, skipinitialspace=True, strict=True)
    first = header.line
    try:
        for cells in reader:
            last = header.line - 1 + reader.line_num
            if first > header.line:
                yield first, last, [cell.strip() for cell in cells]
            elif last > first:
                raise csv.Error("in the header")
            first = last + 1
    except csv.Error as error:
        raise InputError(
            f'Line {first} of {path} has a quote (") that is not closed at the end of its cell ({error}). '
            "Close it, or remove it."
        ) from error


def _check_cells(row: Row, cells: list[str], header: _Header) -> None:
    for place, cell in enumerate(cells):
        # pandas and R write row numbers in a first column without a name.
        is_unnamed = place >= len(header.names) or (place > 0 and not header.names[place])
        if cell and is_unnamed:
            raise row.error(
                f"has {cell!r} in column {place + 1}, to which line {header.line} gives no name. "
                f"Name the column, or put quotes around a cell that holds {header.delimiter!r}."
            )
        if "\0" in cell:
            raise row.error("has a NUL character. Save the table as CSV in UTF-8.")


def _has_key(line: str, header: _Header, key_places: list[int]) -> bool:
    """Whether a line inside a quoted cell is really a row: it has a file's name or digest in a key column."""
    cells = [cell.strip().strip('"') for cell in line.split(header.delimiter)]
    return any(place < len(cells) and _LOOKS_LIKE_A_KEY.fullmatch(cells[place]) for place in key_places)


def as_cell(text: str) -> str:
    """`text` as a table that we write holds it: behind an apostrophe, if a spreadsheet would run it as a formula."""
    storable = text.encode(errors="replace").decode()
    return f"'{storable}" if storable.startswith(_FORMULA_STARTS) else storable


def write_table(path: Path, columns: Sequence[str], rows: Iterable[Mapping[str, object]]) -> None:
    """Write a CSV table atomically, in UTF-8 with commas.

    Args:
        path: The file.
        columns: Its header.
        rows: Each row's cells, by column. A column that a row lacks is left empty.
    """
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(columns)
    for row in rows:
        cells = (row.get(column) for column in columns)
        writer.writerow(as_cell(cell) if isinstance(cell, str) else cell for cell in cells)
    write_bytes(path, text.getvalue().encode())
