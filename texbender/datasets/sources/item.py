"""One asset of a source, before anything is known of its contents."""

import hashlib
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

_KEY_DIGITS = 24  # hexadecimal; part of the stored format, since they name the records


class Origin(Protocol):
    """Where an asset's mesh comes from."""

    def fetch(self, raw: Path) -> Path:
        """A mesh file that can be loaded. Anything downloaded or converted is kept in `raw`, and not fetched twice."""


@dataclass(frozen=True)
class Item:
    """An asset as its source lists it."""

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
    raw_name: str = ""  # of any other mesh, once it has been fetched into the set's raw folder
    other_inputs: tuple[Path, ...] = ()  # further files that it is made from, such as adopted latents

    @property
    def key(self) -> str:
        """The name of its record, which changes with its name and its version."""
        return hashlib.sha256(f"{self.name}\n{self.version}".encode(errors="replace")).hexdigest()[:_KEY_DIGITS]
