"""How far each asset has come. The tables are made from these, so they can always be made again."""

from pathlib import Path

from texbender.configs import Config, read_config
from texbender.datasets.recipe import STAGES, Stage
from texbender.files import write_bytes


class Record(Config):
    stages_done: int = 0
    failure: str | None = None  # the cause, in the stage after those done
    skipped: str | None = None
    sha256: str | None = None
    shape: str | None = None  # a digest that duplicates share
    voxels: int | None = None
    tokens: int | None = None

    @classmethod
    def read(cls, path: Path) -> "Record":
        return read_config(cls, path, "record") if path.exists() else cls()

    def write(self, path: Path) -> None:
        write_bytes(path, self.model_dump_json().encode())

    def has(self, stage: Stage) -> bool:
        return self.stages_done > STAGES.index(stage)
