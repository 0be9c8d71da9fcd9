"""Which assets a set holds already. A later run keeps them: a smaller limit or another source must not cut it."""

import json
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from texbender.datasets.layout import FAILURES_FILE, TABLE_FILE, Layout
from texbender.datasets.recipe import Source
from texbender.datasets.sources.item import Item
from texbender.errors import InputError
from texbender.files import write_bytes
from texbender.jobs.done import fingerprint
from texbender.jobs.tables import as_cell, read_table


def listed_as(item: Item) -> str:
    """The `item`'s name, as it is read back from the set's tables."""
    return as_cell(item.name).strip()


def attempted_names(layout: Layout) -> set[str]:
    """The names of the assets that earlier runs built in `layout`'s set, or failed to."""
    return _names_in(layout.root / TABLE_FILE) | _names_in(layout.root / FAILURES_FILE)


def _names_in(table: Path) -> set[str]:
    with suppress(InputError):  # the tables are made anew from the records, so a damaged one is no obstacle
        return {row.get("file_identifier", "") for row in read_table(table, ["file_identifier"])}
    return set()


def _source_file(layout: Layout) -> Path:
    return layout.root / "records" / "source.json"


def _source_fingerprint(source: Source) -> str:
    return fingerprint({name: str(value.resolve()) if isinstance(value, Path) else value for name, value in source})


def record_source(layout: Layout, source: Source) -> None:
    """Note that `layout`'s set was last built from `source`."""
    write_bytes(_source_file(layout), json.dumps(_source_fingerprint(source)).encode())


def check_source(layout: Layout, source: Source, items: Sequence[Item]) -> None:
    """Raise an InputError if building from another source would drop assets from a set.

    A set follows its own source, as that gains and loses assets. Any other must hold all that the set has.

    Args:
        layout: The set.
        source: What it is to be built from now.
        items: That source's assets.
    """
    recorded = None
    with suppress(OSError, ValueError):
        recorded = json.loads(_source_file(layout).read_bytes())
    if recorded == _source_fingerprint(source):
        return
    members = _names_in(layout.root / TABLE_FILE)
    listed = [item for item in items if listed_as(item) in members]
    known = [item for item in listed if layout.record(item.key).exists()]
    # With no source on record, it is taken for the same if any of its meshes is, and the rest for edits.
    present = listed if recorded is None and known else known
    if absent := sorted(members - set(map(listed_as, present))):
        raise InputError(
            f"This source lacks {len(absent)} of the {len(members)} assets in {layout.root}, such as {absent[0]}. "
            f"Build it in another folder, or to drop those assets from this one, delete its {TABLE_FILE}."
        )
