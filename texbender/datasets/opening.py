"""Open an asset's mesh, and check its record against the files that it is made from now."""

import os
from dataclasses import dataclass
from pathlib import Path

from texbender.assets.loading import Asset, load_asset
from texbender.datasets.layout import Layout
from texbender.datasets.records import MadeFrom, Record
from texbender.datasets.sources.blends import converted_blend
from texbender.datasets.sources.item import Item
from texbender.errors import InputError
from texbender.files import sha256_of

# Such a file fails to open for its own faults, and not for want of another that may yet arrive.
_SELF_CONTAINED = (".glb", ".vrm", ".stl", ".off", ".3mf", ".usdz", ".blend")


@dataclass(frozen=True)
class Opened:
    """An asset's record, which is true of its files as they are now."""

    record: Record
    asset: Asset | None = None  # the loaded mesh, unless it has to be read again


def identifier(item: Item, asset: Asset) -> str:
    """The SHA-256 that names `item`'s files in the set: its source's, or else that of the loaded `asset`'s files.

    Side files count, or two OBJ files that differ only in their textures would be taken for one.
    """
    return item.sha256 or sha256_of(asset.path, *asset.side_files)


def reopen(layout: Layout, item: Item, record: Record) -> Opened:
    """Open a local mesh to see whether it has changed, and write its record anew.

    Args:
        layout: The set.
        item: The asset, which has a `path`.
        record: Its record so far.

    Returns:
        That record if its inputs are the same, or else one from which the asset is built again.
    """
    assert item.path is not None
    path = layout.record(item.key)
    fetched = Record(stages_done=1)
    fetched.write(path)  # what stands if the mesh brings this worker down
    try:
        asset = load_asset(item.origin.fetch(layout.raw))
    except InputError:
        is_complete = item.path.suffix.lower() in _SELF_CONTAINED
        fetched.model_copy(update={"made_from": MadeFrom.of(item, [], is_complete)}).write(path)
        raise
    made_from = _made_from(item, asset, layout.raw)
    if record.made_from is None:
        is_same = record.sha256 == identifier(item, asset)
    else:
        is_same = record.made_from.contents == made_from.contents
    record = (record if is_same else fetched).model_copy(update={"made_from": made_from})
    record.write(path)
    # Side files were read before their fingerprint was taken. Read after it, a change between the two cannot hide.
    return Opened(record, None if asset.side_files else asset)


def _made_from(item: Item, asset: Asset, raw: Path) -> MadeFrom:
    assert item.path is not None
    if item.path.suffix.lower() == ".blend":
        named = converted_blend(item.path, raw).side_files
        return MadeFrom.of(item, named, is_complete=all(map(os.path.exists, named)))
    return MadeFrom.of(item, asset.side_files, is_complete=not (asset.missing_files or asset.lost_textures))
