"""How far each asset has come. The tables are made from these, so they can always be made again."""

import json
import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from texbender.configs import Config
from texbender.datasets.layout import Layout
from texbender.datasets.recipe import STAGES, Stage
from texbender.datasets.sources.item import Item
from texbender.files import located, write_bytes
from texbender.jobs.done import fingerprint, is_whole


class MadeFrom(Config):
    """The files that went into an asset from the user's own folders."""

    side_files: tuple[str, ...] = ()  # from the mesh's folder
    contents: str  # a fingerprint of them, of the mesh and of any adopted latents
    is_complete: bool = True  # it names no file that is absent

    @classmethod
    def of(cls, item: Item, side_files: Iterable[Path], is_complete: bool) -> "MadeFrom":
        """The fingerprint of `item` and its `side_files` as they are now. `is_complete` says that none is absent."""
        assert item.path is not None
        folder = located(item.path).parent
        names = tuple(Path(os.path.relpath(located(path), folder)).as_posix() for path in side_files)
        return cls(side_files=names, contents=_contents(item, names), is_complete=is_complete)

    def is_current(self, item: Item) -> bool:
        """Whether `item`'s files are surely unchanged.

        A file that was missing may have arrived under any spelling, which only opening the mesh can tell.
        """
        return self.is_complete and self.contents == _contents(item, self.side_files)


def _contents(item: Item, side_files: Iterable[str]) -> str:
    assert item.path is not None
    beside = (item.path.parent / name for name in side_files)
    return fingerprint(None, [item.path, *beside, *item.other_inputs])


class Record(Config):
    """One asset's progress through the stages, and what they found."""

    stages_done: int = 0
    failure: str | None = None  # the cause, in the stage after those done
    skipped: str | None = None  # the reason, if it is left out
    sha256: str | None = None
    shape: str | None = None  # a digest that duplicates share
    voxels: int | None = None
    tokens: int | None = None
    made_from: MadeFrom | None = None  # None for what was downloaded, and in the records of TexBender 0.2

    @classmethod
    def read(cls, path: Path) -> "Record":
        """The record in the file at `path`. One that is absent or damaged says that nothing is done."""
        with suppress(OSError, ValueError):
            return cls.model_validate(json.loads(path.read_bytes()))
        return cls()

    def write(self, path: Path) -> None:
        """Store it at `path`, atomically."""
        write_bytes(path, json.dumps(self.model_dump()).encode())

    def has(self, stage: Stage) -> bool:
        """Whether `stage` is done."""
        return self.stages_done > STAGES.index(stage)

    def may_be_stale(self, item: Item) -> bool:
        """Whether `item`'s mesh must be opened, to see if it is still what this was made from."""
        if item.path is None or not self.has("fetch"):
            return False
        return self.made_from is None or not self.made_from.is_current(item)

    def rolled_back(self, layout: Layout) -> "Record":
        """The record, taken back to before the first stage that has a file missing or damaged in `layout`."""
        if self.sha256 is None or self.skipped:
            return self
        for number, stage in enumerate(STAGES[: self.stages_done]):
            if not all(map(is_whole, layout.files_of(stage, self.sha256))):
                return self.model_copy(update={"stages_done": number, "failure": None})
        return self
