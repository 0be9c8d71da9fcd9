"""The tables and the contact sheet, made anew from the records after each run."""

import hashlib
import math
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from texbender.assets.pictures import encode_png
from texbender.datasets.layout import FAILURES_FILE, TABLE_FILE, Layout, load_arrays
from texbender.datasets.originals import record_originals
from texbender.datasets.recipe import STAGES
from texbender.datasets.records import Record
from texbender.datasets.sources.item import Item
from texbender.files import write_bytes
from texbender.jobs.tables import write_table

_COLUMNS = (
    *("sha256", "file_identifier", "split", "group", "licence", "credit", "aesthetic_score"),
    *("voxels", "pbr_latent_tokens", "shape_latent_encoded", "pbr_latent_encoded", "cond_rendered"),
)
_STORED_SPLITS = {"validation": "val"}  # as upstream's tables have it
_SHEET_COLUMNS = 10
_SHEET_ROWS = 6
_TILE = 128  # pixels
_BACKDROP = (110, 110, 120)  # a mid grey, against which both black and white assets show
_RGBA_CHANNELS = [0, 1, 2, 5]  # of a voxel's base colour, metallic, roughness and alpha


@dataclass(frozen=True)
class Summary:
    """What a data set holds after a build.

    Attributes:
        splits: How many assets are in each split.
        failed: How many failed. failures.csv has the causes.
        skipped: How many were left out. skipped.csv has the reasons.
        contact_sheet: A picture of a sample of the assets, if there are any.
        worked: How many assets this run worked on.
        seconds: The time that each stage took in this run, summed over its workers.
    """

    splits: dict[str, int]
    failed: int
    skipped: int
    contact_sheet: Path | None
    worked: int = 0
    seconds: dict[str, float] = field(default_factory=dict)


@dataclass(frozen=True)
class _Built:
    item: Item
    record: Record
    split: str

    def row(self) -> dict[str, Any]:
        return {
            "sha256": self.record.sha256,
            "file_identifier": self.item.name,
            "split": _STORED_SPLITS.get(self.split, self.split),
            "group": self.item.group or self.record.shape,
            "licence": self.item.licence,
            "credit": self.item.credit,
            "aesthetic_score": self.item.aesthetic_score,
            "voxels": self.record.voxels,
            "pbr_latent_tokens": self.record.tokens,
            "shape_latent_encoded": self.record.has("latents"),
            "pbr_latent_encoded": self.record.has("latents"),
            "cond_rendered": self.record.has("views"),
        }


def summarise(layout: Layout, items: list[Item], left_out: list[tuple[Item, str]]) -> Summary:
    """Write a set's tables and its contact sheet, from the records.

    Args:
        layout: The set.
        items: The assets that were to be built.
        left_out: Each asset that a filter stopped, with the reason.

    Returns:
        The counts.
    """
    skipped = list(left_out)
    failures = []
    built = []
    for item in items:
        record = Record.read(layout.record(item.key))
        if record.failure:
            stage = STAGES[record.stages_done]
            failures.append({"file_identifier": item.name, "stage": stage, "cause": record.failure})
        elif record.skipped:
            skipped.append((item, record.skipped))
        elif record.has("voxels"):
            built.append(_Built(item, record, item.split or _split_by_hash(item.group or str(record.shape), layout)))
    distinct, duplicates = _without_duplicates(built)
    skipped += duplicates
    rows = sorted((asset.row() for asset in distinct), key=lambda row: row["sha256"])
    write_table(layout.root / TABLE_FILE, _COLUMNS, rows)
    record_originals(layout, {str(a.record.sha256): a.item.path or layout.raw / a.item.raw_name for a in distinct})
    write_table(layout.root / FAILURES_FILE, ["file_identifier", "stage", "cause"], failures)
    reasons = [{"file_identifier": item.name, "reason": reason} for item, reason in skipped]
    write_table(layout.root / "skipped.csv", ["file_identifier", "reason"], reasons)
    splits = dict(Counter(row["split"] for row in rows).most_common())
    return Summary(splits, len(failures), len(skipped), _contact_sheet(layout, rows))


def _without_duplicates(built: list[_Built]) -> tuple[list[_Built], list[tuple[Item, str]]]:
    """Those to keep, and the rest with the reason. A shape stays in one split: test before validation before train."""
    in_test = {asset.record.shape for asset in built if asset.split == "test"}
    held_out = {asset.record.shape for asset in built if asset.split != "train"}
    barred = {"train": held_out, "validation": in_test, "test": set()}
    kept: dict[str | None, _Built] = {}
    dropped = []
    for asset in built:
        if asset.record.shape in barred[asset.split]:
            dropped.append((asset.item, "a duplicate of a held-out asset"))
        elif (first := kept.setdefault(asset.record.sha256, asset)) is not asset:
            dropped.append((asset.item, f"the same file as {first.item.name}"))
    return list(kept.values()), dropped


def _split_by_hash(group: str, layout: Layout) -> str:
    """A group's split. It depends on nothing else in the set, so it holds as the set grows."""
    digest = hashlib.sha256(f"{layout.manifest.seed}:{group}".encode()).digest()
    draw = int.from_bytes(digest[:4]) / 256**4  # uniform from 0 to 1
    return "test" if draw < layout.manifest.test_share else "train"


def _contact_sheet(layout: Layout, rows: list[dict[str, Any]]) -> Path | None:
    """For each of a sample: its voxels from the front, and beside them a stored view if it has any."""
    tiles = []
    for row in rows[: _SHEET_COLUMNS * _SHEET_ROWS // 2]:
        tiles.append(_from_the_front(layout, row["sha256"]))
        if row["cond_rendered"] and layout.manifest.views:
            tiles.append(Image.open(layout.view(row["sha256"], layout.manifest.views.count // 2)))
    if not tiles:
        return None
    sheet = Image.new("RGB", (_SHEET_COLUMNS * _TILE, math.ceil(len(tiles) / _SHEET_COLUMNS) * _TILE), _BACKDROP)
    for number, tile in enumerate(tile.resize((_TILE, _TILE)) for tile in tiles):
        sheet.paste(tile, (number % _SHEET_COLUMNS * _TILE, number // _SHEET_COLUMNS * _TILE), tile)
    write_bytes(layout.root / "contact_sheet.png", encode_png(np.asarray(sheet)))
    return layout.root / "contact_sheet.png"


def _from_the_front(layout: Layout, sha256: str) -> Image.Image:
    stored = load_arrays(layout.voxels(sha256))
    size = layout.manifest.resolution
    x, _, z = stored["coords"].astype(np.int64).T
    pixel, nearest = np.unique((size - 1 - z) * size + x, return_index=True)  # sorted voxels put the front first
    rgba = np.zeros((size * size, 4), np.uint8)
    rgba[pixel] = stored["attrs"][nearest][:, _RGBA_CHANNELS]
    return Image.fromarray(rgba.reshape(size, size, 4))
