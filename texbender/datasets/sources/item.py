"""One asset of a source, before anything is known of its contents."""

import hashlib
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from texbender.errors import InputError


class Origin(Protocol):
    def fetch(self, raw: Path) -> Path:
        """A mesh file that can be loaded. Anything downloaded or converted is kept in `raw`, and not fetched twice."""


@dataclass(frozen=True)
class Item:
    name: str
    origin: Origin
    version: str = ""  # changes when the file under this name does
    sha256: str | None = None  # where the source's own identifier must be kept
    licence: str = ""
    credit: str = ""
    aesthetic_score: float | None = None
    split: str = ""
    group: str = ""

    @property
    def key(self) -> str:
        return hashlib.sha256(f"{self.name}\n{self.version}".encode(errors="replace")).hexdigest()[:24]


def split_of(row: dict[str, str], table: Path) -> str:
    split = row.get("split", "").lower()
    split = {"training": "train", "validation": "val", "valid": "val", "testing": "test"}.get(split, split)
    if split not in ("", "train", "val", "test"):
        raise InputError(f"{table} has the split {row['split']!r}. It must be train, val, test or empty.")
    return split
