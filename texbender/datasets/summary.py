"""The tables and the contact sheet, made anew from the records after each run."""

import hashlib
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from texbender.assets.pictures import encode_png
from texbender.datasets.layout import Layout, load_arrays
from texbender.datasets.recipe import STAGES
from texbender.datasets.records import Record
from texbender.datasets.sources.item import Item
from texbender.files import write_bytes
from texbender.jobs.tables import write_table

_COLUMNS = (
    *("sha256", "file_identifier", "split", "group", "licence", "credit", "aesthetic_score"),
    *("voxels", "pbr_latent_tokens", "shape_latent_encoded", "pbr_latent_encoded", "cond_rendered"),
)
_SHEET_COLUMNS, _SHEET_ROWS, _TILE = 10, 6, 128


@dataclass(frozen=True)
class Summary:
    splits: dict[str, int]
    failed: int
    skipped: int
    contact_sheet: Path | None
    worked: int = 0  # assets taken up in this run
    seconds: dict[str, float] = field(default_factory=dict)  # by stage, summed over this run's workers


def summarise(layout: Layout, items: list[Item], left_out: list[tuple[Item, str]]) -> Summary:
    skipped, failures, built = list(left_out), [], []
    for item in items:
        record = Record.read(layout.record(item.key))
        if record.failure:
            failures.append(
                {"file_identifier": item.name, "stage": STAGES[record.stages_done], "cause": record.failure}
            )
        elif record.skipped:
            skipped.append((item, record.skipped))
        elif record.has("voxels"):
            built.append((item, record, item.split or _split_by_hash(item.group or str(record.shape), layout)))
    held_out = {record.shape for _, record, split in built if split == "test"}
    held_back = {record.shape for _, record, split in built if split != "train"}
    rows: dict[str | None, dict[str, Any]] = {}
    for item, record, split in built:
        if record.shape in (held_back if split == "train" else held_out) and split != "test":
            skipped.append((item, "a duplicate of a held-out asset"))
        elif record.sha256 in rows:
            skipped.append((item, f"the same file as {rows[record.sha256]['file_identifier']}"))
        else:
            done = record.has("latents"), record.has("latents"), record.has("views")
            values = (
                record.sha256,
                item.name,
                split,
                item.group or record.shape,
                item.licence,
                item.credit,
                item.aesthetic_score,
            )
            rows[record.sha256] = dict(zip(_COLUMNS, (*values, record.voxels, record.tokens, *done), strict=True))
    ordered = sorted(rows.values(), key=lambda row: row["sha256"])
    write_table(layout.root / "metadata.csv", _COLUMNS, ordered)
    write_table(layout.root / "failures.csv", ["file_identifier", "stage", "cause"], failures)
    write_table(
        layout.root / "skipped.csv",
        ["file_identifier", "reason"],
        ({"file_identifier": i.name, "reason": r} for i, r in skipped),
    )
    splits = dict(Counter(row["split"] for row in ordered).most_common())
    return Summary(splits, len(failures), len(skipped), _contact_sheet(layout, ordered))


def _split_by_hash(group: str, layout: Layout) -> str:
    """It depends on nothing else in the set, so it holds as the set grows."""
    draw = int(hashlib.sha256(f"{layout.manifest.seed}:{group}".encode()).hexdigest()[:8], 16) / 16**8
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
    sheet = Image.new("RGB", (_SHEET_COLUMNS * _TILE, -(-len(tiles) // _SHEET_COLUMNS) * _TILE), (110, 110, 120))
    for number, tile in enumerate(tile.resize((_TILE, _TILE)) for tile in tiles):
        sheet.paste(tile, (number % _SHEET_COLUMNS * _TILE, number // _SHEET_COLUMNS * _TILE), tile)
    write_bytes(layout.root / "contact_sheet.png", encode_png(np.asarray(sheet)))
    return layout.root / "contact_sheet.png"


def _from_the_front(layout: Layout, sha256: str) -> Image.Image:
    stored, size = load_arrays(layout.voxels(sha256)), layout.manifest.resolution
    x, _, z = stored["coords"].astype(np.int64).T
    pixel, nearest = np.unique((size - 1 - z) * size + x, return_index=True)  # sorted voxels put the front first
    rgba = np.zeros((size * size, 4), np.uint8)
    rgba[pixel] = stored["attrs"][nearest][:, [0, 1, 2, 5]]
    return Image.fromarray(rgba.reshape(size, size, 4))
