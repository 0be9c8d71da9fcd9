"""One asset of a source, before anything is known of its contents."""

import hashlib
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol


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
    split: str = ""  # train, validation or test, where the source says
    group: str = ""
    path: Path | None = None  # of a mesh in the user's own folders, whose side files may change
    other_inputs: tuple[Path, ...] = ()

    @property
    def key(self) -> str:
        return hashlib.sha256(f"{self.name}\n{self.version}".encode(errors="replace")).hexdigest()[:24]
