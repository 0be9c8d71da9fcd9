"""One job of a batch."""

from dataclasses import dataclass
from pathlib import Path

from texbender.texturing.inputs import Input


@dataclass(frozen=True)
class Job:
    """A mesh, its pictures, and the name of its result."""

    mesh: Path
    pictures: tuple[Input, ...]  # their parts are paths
    name: str  # of the result, relative to the output folder
    is_named: bool = False  # the user chose `name`
    seed: int | None = None  # by default, the batch's
    failure: str = ""  # why it cannot run

    @property
    def files(self) -> list[Path]:
        """The mesh, and each picture with its mask and camera."""
        return [self.mesh, *(file for picture in self.pictures for file in picture.files)]
