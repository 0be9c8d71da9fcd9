"""Toys4K, from the user's own toys4k_blend_files.zip."""

import hashlib
import tempfile
import zipfile
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from texbender.assets.formats.blender import blend_to_glb
from texbender.datasets.recipe import Toys4kSource
from texbender.datasets.sources.downloads import trellis_table
from texbender.datasets.sources.item import Item
from texbender.errors import InputError
from texbender.jobs.tables import score_of


@dataclass(frozen=True)
class ZippedBlend:
    archive: Path
    member: str
    checksum: int

    def fetch(self, raw: Path) -> Path:
        target = raw / f"{hashlib.sha256(f'{self.member}:{self.checksum}'.encode()).hexdigest()[:24]}.glb"
        if not target.exists():
            with tempfile.TemporaryDirectory() as scratch, zipfile.ZipFile(self.archive) as archive:
                beside = self.member.rpartition("/")[0] + "/"
                archive.extractall(scratch, [name for name in archive.namelist() if name.startswith(beside)])
                blend_to_glb(Path(archive.extract(self.member, scratch)), target)
        return target


def toys4k_items(source: Toys4kSource) -> list[Item]:
    try:
        with zipfile.ZipFile(source.path) as archive:
            members = [
                m for m in archive.infolist() if m.filename.lower().endswith(".blend") and "/._" not in m.filename
            ]
    except (OSError, zipfile.BadZipFile) as error:
        raise InputError(f"Cannot read {source.path} as Toys4K's zip: {error}.") from error
    if not members:
        raise InputError(
            f"{source.path} has no .blend files. Use toys4k_blend_files.zip: the OBJ files have no materials."
        )
    scores = None
    if source.trellis500k:
        table, rows = trellis_table("Toys4k.csv")
        scores = {row["file_identifier"]: score_of(row, table) for row in rows}
    items = []
    for member in members:
        name = "/".join(PurePosixPath(member.filename).parts[-3:])
        if scores is None or name in scores:
            origin = ZippedBlend(source.path, member.filename, member.CRC)
            items.append(Item(name, origin, str(member.CRC), credit="Toys4K", aesthetic_score=(scores or {}).get(name)))
    return items
