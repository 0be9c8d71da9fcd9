"""The options that a table's row sets for its own job. A column is named as the option is."""

import re
from collections.abc import Mapping
from typing import Any

from texbender.errors import InputError
from texbender.files import written_path
from texbender.jobs.tables import Row
from texbender.texturing.batch.settings import FILE_OPTIONS, OPTION_TYPES, export_options
from texbender.texturing.filling.values import Fills, colour_in, fills_in
from texbender.texturing.options import TextureOptions

# Each column's option. The command line names two of them otherwise than Python does.
OPTION_COLUMNS = {name: name for name in OPTION_TYPES if name not in ("completer", "target")}
OPTION_COLUMNS |= {"except": "exclude", "for": "target"}
_MODEL_NAMES = ("auto", "mini", "trellis2")
_SEPARATOR = "|"  # between the values of an option that repeats; commas and semicolons may part the cells
_TRUTH = {"yes": True, "true": True, "1": True, "no": False, "false": False, "0": False}
_WHOLE_NUMBER = re.compile(r"(\d{1,19})([.,]00?)?")  # a spreadsheet may add decimals; 1,000 is not 1
_NUMBER = re.compile(r"-?(\d+([.,]\d*)?|[.,]\d+)")


def options_in(row: Row, columns: Mapping[str, str]) -> dict[str, Any]:
    """The options, by Python's names, that `row` sets. `columns` gives each one's heading. An empty cell sets none."""
    cells = {column: row[heading] for column, heading in columns.items() if row.get(heading)}
    options = {OPTION_COLUMNS[column]: _value(row, column, text) for column, text in cells.items()}
    try:
        TextureOptions.of(options)
        export_options(options).check_choices()
    except InputError as error:
        raise row.error(f"has a wrong option: {error}") from error
    return options


def _fills(row: Row, text: str) -> Fills:
    try:
        fills = fills_in([entry for entry in text.split(_SEPARATOR) if entry.strip()])
    except InputError as error:
        raise row.error(f"has a wrong fill: {error}") from error
    return fills_in([(part, own if colour_in(own) else written_path(own, row.path.parent)) for part, own in fills])


def _value(row: Row, column: str, text: str) -> Any:
    name = OPTION_COLUMNS[column]
    kind = OPTION_TYPES[name]
    if name in FILE_OPTIONS:
        return text if name == "model" and text in _MODEL_NAMES else written_path(text, row.path.parent)
    if name == "fill":
        return _fills(row, text)
    if kind.startswith("tuple"):
        return tuple(filter(None, map(str.strip, text.split(_SEPARATOR))))
    if re.search(r"\bbool\b", kind):
        if text.lower() not in _TRUTH:
            raise row.error(f"has {text} for {column}, which takes yes or no.")
        return _TRUTH[text.lower()]
    if re.search(r"\bint\b", kind):
        if not (match := _WHOLE_NUMBER.fullmatch(text)):
            raise row.error(f"has the {column} {text}, which is not a whole number in plain digits.")
        return int(match[1])
    if re.search(r"\bfloat\b", kind):
        if not _NUMBER.fullmatch(text):
            raise row.error(f"has the {column} {text}, which is not a number in plain digits.")
        return float(text.replace(",", "."))
    return text.lower().removeprefix("'")  # a spreadsheet needs '-z, or it takes the cell for a formula
