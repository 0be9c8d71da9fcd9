"""Toys4K, from the user's own toys4k_blend_files.zip."""

import hashlib
import tempfile
import zipfile
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from texbender.assets.formats.blender import blend_to_glb
from texbender.datasets.metadata import score_of
from texbender.datasets.recipe import Toys4kSource
from texbender.datasets.sources.downloads import trellis_table
from texbender.datasets.sources.item import Item
from texbender.errors import InputError
from texbender.files import is_hidden
from texbender.jobs.done import is_whole

_NAME_DIGITS = 24  # hexadecimal, of a converted file's name


@dataclass(frozen=True)
class ZippedBlend:
    """One .blend file in the zip."""

    archive: Path
    member: str
    checksum: str  # the CRCs of the member and of the other files in and below its folder

    @property
    def raw_name(self) -> str:
        """The name of its conversion."""
        digest = hashlib.sha256(f"{self.member}:{self.checksum}".encode()).hexdigest()
        return f"{digest[:_NAME_DIGITS]}.glb"

    def fetch(self, raw: Path) -> Path:
        """The member as a GLB in `raw`, converted with its textures unless it is there."""
        target = raw / self.raw_name
        if not is_whole(target):
            with tempfile.TemporaryDirectory() as scratch, zipfile.ZipFile(self.archive) as archive:
                beside = self.member.rpartition("/")[0] + "/"
                archive.extractall(scratch, [name for name in archive.namelist() if name.startswith(beside)])
                blend_to_glb(Path(archive.extract(self.member, scratch)), target)
        return target


def toys4k_items(source: Toys4kSource) -> list[Item]:
    """The toys in `source`'s zip, named category/toy/file as in TRELLIS-500K's table."""
    try:
        with zipfile.ZipFile(source.path) as archive:
            files = [m for m in archive.infolist() if not m.is_dir() and not is_hidden(PurePosixPath(m.filename))]
    except (OSError, zipfile.BadZipFile) as error:
        raise InputError(f"Cannot read {source.path} as Toys4K's zip: {error}.") from error
    members = [member for member in files if member.filename.lower().endswith(".blend")]
    if not members:
        raise InputError(
            f"{source.path} has no .blend files. Use toys4k_blend_files.zip: the OBJ files have no materials."
        )
    scores = None
    if source.trellis500k:
        scores = {row["file_identifier"]: score_of(row) for row in trellis_table("Toys4k.csv")}
    below = defaultdict(list)  # the checksums of the other files in and below each folder, such as textures
    for file in sorted(set(files) - set(members), key=lambda file: file.filename):
        for folder in PurePosixPath(file.filename).parents:
            below[folder].append(file.CRC)
    items = []
    for member in members:
        name = "/".join(PurePosixPath(member.filename).parts[-3:])
        if scores is None or name in scores:
            checksum = " ".join(map(str, [member.CRC, *below[PurePosixPath(member.filename).parent]]))
            origin = ZippedBlend(source.path, member.filename, checksum)
            score = (scores or {}).get(name)
            items.append(Item(name, origin, checksum, credit="Toys4K", aesthetic_score=score, raw_name=origin.raw_name))
    return items
