"""Objaverse 1.0: by uid, by LVIS category, or from TRELLIS-500K's table."""

import difflib
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath

from texbender.datasets.recipe import ObjaverseSource
from texbender.datasets.sources.downloads import cached_json, download, trellis_table
from texbender.datasets.sources.item import Item
from texbender.errors import InputError
from texbender.files import read_bytes
from texbender.jobs.tables import score_of

REPOSITORY = "allenai/objaverse"


@dataclass(frozen=True)
class ObjaverseFile:
    path: str | None  # in the repository
    sha256: str | None

    def fetch(self, raw: Path) -> Path:
        if self.path is None:
            raise InputError("Objaverse has no object with this uid.")
        if not (target := raw / PurePosixPath(self.path).name).exists():
            download(REPOSITORY, self.path, target, self.sha256)
        return target


def objaverse_items(source: ObjaverseSource) -> list[Item]:
    named = list(source.uids)
    if source.uid_file:
        named += re.findall(r"[^\s,;\"']+", read_bytes(source.uid_file).decode("utf-8-sig", "replace"))
    if source.categories:
        lvis = cached_json(REPOSITORY, "lvis-annotations.json.gz")
        for category in source.categories:
            if category not in lvis:
                near = ", ".join(difflib.get_close_matches(category, lvis)) or "none"
                raise InputError(f"LVIS has no category {category!r}. Similar names: {near}.")
            named += lvis[category]
    known: dict[str, tuple[str | None, float | None]] = {_uid(text): (None, None) for text in named}
    if source.trellis500k:
        table, rows = trellis_table("ObjaverseXL_sketchfab.csv")
        known |= {_uid(row["file_identifier"]): (row.get("sha256"), score_of(row, table)) for row in rows}
    if not known:
        raise InputError("An Objaverse source needs uids, a uid_file, categories or trellis500k = true.")
    paths = cached_json(REPOSITORY, "object-paths.json.gz")
    return [
        Item(uid, ObjaverseFile(paths.get(uid), sha256), aesthetic_score=score)
        for uid, (sha256, score) in known.items()
    ]


def _uid(text: str) -> str:
    """From a uid or a Sketchfab address."""
    return re.split("[/-]", text.strip().rstrip("/"))[-1].lower()


def with_licences(items: list[Item]) -> Iterator[Item]:
    """Annotations come in large shards, so only those that are needed are fetched, and one is held at a time."""
    shards = defaultdict(list)
    for item in items:
        if isinstance(item.origin, ObjaverseFile) and item.origin.path:
            shards[PurePosixPath(item.origin.path).parent.name].append(item)
        else:
            yield item
    for shard, members in shards.items():
        annotations = cached_json(REPOSITORY, f"metadata/{shard}.json.gz")
        for item in members:
            notes = annotations.get(item.name, {})
            licence = str(notes.get("license") or "").upper()
            author = (notes.get("user") or {}).get("displayName", "")
            credit = f"{author} https://sketchfab.com/3d-models/{item.name}".strip()
            yield replace(item, licence=f"CC-{licence}" if licence.startswith("BY") else licence, credit=credit)
