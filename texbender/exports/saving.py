"""Find names for an export's side files that leave all other files alone."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import count
from pathlib import Path

from texbender.assets.gltf import Document
from texbender.exports.conversion import Conversion, side_stem
from texbender.exports.options import ExportOptions
from texbender.files import PathLike, located
from texbender.jobs.outputs import Delivery, Ledger


@dataclass(frozen=True)
class AddedExport:
    """The files that an export became."""

    paths: list[Path]
    warnings: list[str]  # of what the format cannot hold


def add_export(
    delivery: Delivery,
    path: PathLike,
    document: Document,
    options: ExportOptions | None = None,
    beside: Mapping[str, bytes] | None = None,
) -> AddedExport:
    """Add an export to a delivery, with side files under the first stem that is free.

    Args:
        delivery: What the files join.
        path: The main file.
        document: What it is to hold.
        options: What it is for.
        beside: In a batch, where the user names no file, more files by name. The ledger then vouches for `path` too.

    Returns:
        The paths of all these files, and warnings.
    """
    target = located(path)
    conversion = Conversion(document, target, options)
    ledger = Ledger.read(target.parent, target.name)
    # Without the file that used them, earlier side files may belong to it under a new name, and must stay as they are.
    is_orphaned = not target.exists()

    def may_write(name: str, data: bytes) -> bool:
        if not delivery.is_free(ledger, name):
            return False
        earlier = ledger.folder / name
        return not (is_orphaned and earlier.exists()) or earlier.read_bytes() == data

    for number in count(1):
        files = conversion.files(side_stem(target) + (f"-{number}" if number > 1 else ""))
        own = files.pop(target.name)
        if all(may_write(name, data) for name, data in files.items()):
            break
    if is_orphaned:
        ledger.digests = {name: digests for name, digests in ledger.digests.items() if name in files}
    if beside is not None:
        delivery.add_recorded(ledger, {**files, **beside, target.name: own})
    else:
        if files:
            delivery.add_recorded(ledger, files)
        delivery.add(target, own)
    paths = [target.with_name(name) for name in (*files, *(beside or {}), target.name)]
    return AddedExport(paths, conversion.warnings)
