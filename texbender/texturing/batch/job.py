"""One job of a batch."""

from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from texbender.capture.poses import pose_files
from texbender.errors import InputError
from texbender.texturing.batch.settings import Settings
from texbender.texturing.inputs import Input


@dataclass(frozen=True)
class Job:
    """A mesh, its pictures, and the name of its result."""

    mesh: Path
    pictures: tuple[Input, ...]  # their parts are paths
    name: str  # of the result, relative to the output folder
    is_named: bool = False  # the user chose `name`
    own_options: dict[str, Any] = field(default_factory=dict, compare=False)  # those that its row sets, by name
    poses: Path | None = None  # a COLMAP model or a transforms.json
    failure: str = ""  # why it cannot run
    settings: Settings = field(default_factory=Settings, compare=False)  # those, and the batch's other options

    @property
    def files(self) -> list[Path]:
        """The mesh, each picture with its mask and camera, and the poses."""
        files = [self.mesh, *(file for picture in self.pictures for file in picture.files)]
        with suppress(InputError):  # the job itself will fail, and say why
            files += pose_files(self.poses) if self.poses else []
        return files
