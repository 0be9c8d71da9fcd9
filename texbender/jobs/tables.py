"""CSV tables, as spreadsheets save them and safe for spreadsheets to open."""

import csv
import io
import math
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from texbender.errors import InputError
from texbender.files import read_bytes, write_bytes

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def read_table(path: Path, keys: Sequence[str]) -> list[dict[str, str]]:
    """Rows under the first line that names one of the columns `keys`. Names come back in lower case."""
    try:
        lines = io.StringIO(read_bytes(path).decode("utf-8-sig"), newline="").readlines()
        for number, line in enumerate(lines[:20]):
            for delimiter in ",;\t":
                names = ["_".join(name.lower().split()) for name in next(csv.reader([line], delimiter=delimiter), [])]
                if set(keys) & set(names):
                    rows = (
                        [cell.strip() for cell in row] for row in csv.reader(lines[number + 1 :], delimiter=delimiter)
                    )
                    return [dict(zip(names, row, strict=False)) for row in rows if any(row)]
    except (UnicodeDecodeError, csv.Error) as error:
        raise InputError(f"Cannot read {path} ({error}). Save it as CSV in UTF-8.") from error
    raise InputError(f"{path} needs a column named {' or '.join(keys)}.")


def score_of(row: Mapping[str, str], path: Path) -> float | None:
    text = row.get("aesthetic_score", "")
    try:
        score = (
            float(text.replace(",", ".")) if text else math.nan
        )  # scores are under 10, so a comma is the decimal mark
    except ValueError as error:
        raise InputError(f"{path} has the aesthetic_score {text!r}, which is not a number.") from error
    return score if math.isfinite(score) else None


def write_table(path: Path, columns: Sequence[str], rows: Iterable[Mapping[str, object]]) -> None:
    def inert(value: object) -> object:
        return f"'{value}" if isinstance(value, str) and value.startswith(_FORMULA_STARTS) else value

    text = io.StringIO()
    csv.writer(text).writerows([columns, *([inert(row.get(column)) for column in columns] for row in rows)])
    write_bytes(path, text.getvalue().encode(errors="replace"))
