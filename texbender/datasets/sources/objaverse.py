"""Objaverse 1.0: by uid, by LVIS category, or from TRELLIS-500K's table."""

import difflib
import re
from collections import defaultdict
from collections.abc import Container, Iterator
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath

from texbender.datasets.metadata import score_of
from texbender.datasets.recipe import ObjaverseSource
from texbender.datasets.sources.downloads import cached_json, download, trellis_table
from texbender.datasets.sources.item import Item
from texbender.errors import InputError
from texbender.files import read_bytes
from texbender.jobs.done import is_whole
from texbender.jobs.tables import Row

REPOSITORY = "allenai/objaverse"


@dataclass(frozen=True)
class ObjaverseFile:
    """One object on the hub."""

    path: str | None  # in the repository; None for a uid that it lacks
    sha256: str | None

    @property
    def raw_name(self) -> str:
        """The name of its download."""
        return PurePosixPath(self.path or "").name

    def fetch(self, raw: Path) -> Path:
        """The object's GLB, downloaded into `raw` unless it is there."""
        if self.path is None:
            raise InputError("Objaverse has no object with this uid.")
        if not is_whole(target := raw / self.raw_name):
            download(REPOSITORY, self.path, target, self.sha256)
        return target


def objaverse_items(source: ObjaverseSource) -> list[Item]:
    """The objects that `source` names. Their licences are added later, by `with_licences`."""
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
    if not (named or source.trellis500k):
        raise InputError("An Objaverse source needs uids, a uid_file, categories or trellis500k = true.")
    paths = cached_json(REPOSITORY, "object-paths.json.gz")
    rows: dict[str, Row | None] = {_uid(text, paths): None for text in named}
    if source.trellis500k:
        rows |= {_uid(row["file_identifier"], paths): row for row in trellis_table("ObjaverseXL_sketchfab.csv")}
    files = {uid: ObjaverseFile(paths.get(uid), row.get("sha256") if row else None) for uid, row in rows.items()}
    return [Item(uid, file, aesthetic_score=score_of(rows[uid]), raw_name=file.raw_name) for uid, file in files.items()]


def _uid(text: str, known: Container[str]) -> str:
    """From a uid or a Sketchfab address. Older uids have capitals; only a hexadecimal one is the same in any case."""
    uid = re.split("[/-]", re.split("[?#]", text.strip())[0].rstrip("/"))[-1]
    return uid.lower() if uid not in known and re.fullmatch("[0-9a-fA-F]{32}", uid) else uid


def with_licences(items: list[Item]) -> Iterator[Item]:
    """Yields `items` in any order, those from Objaverse with their licence and credit.

    Annotations come in large shards, so only those that are needed are fetched, and one is held at a time.
    """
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
