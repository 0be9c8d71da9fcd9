"""Any folder of meshes, with an optional metadata.csv."""

from dataclasses import dataclass
from pathlib import Path

from texbender.assets.loading import MESH_SUFFIXES
from texbender.datasets.metadata import label, rows_by_file, score_of, split_of
from texbender.datasets.sources.blends import converted_blend
from texbender.datasets.sources.item import Item
from texbender.jobs.done import digest_of
from texbender.jobs.folders import input_files


@dataclass(frozen=True)
class LocalFile:
    """A mesh in the user's own folders."""

    path: Path

    def fetch(self, raw: Path) -> Path:
        """The file itself, or for a .blend, its conversion in `raw`."""
        return converted_blend(self.path, raw).glb if self.path.suffix.lower() == ".blend" else self.path


def mesh_digests(folder: Path) -> dict[Path, str]:
    """The SHA-256 of each mesh at any depth in `folder`. An unreadable one gets "", and fails later, alone."""
    suffixes = set(MESH_SUFFIXES) - {".zip"}
    return {path: digest_of(path) or "" for path in input_files(folder) if path.suffix.lower() in suffixes}


def folder_items(folder: Path) -> list[Item]:
    """The assets in `folder`, with the labels from its metadata.csv."""
    digests = {path.relative_to(folder).as_posix(): digest for path, digest in mesh_digests(folder).items()}
    described = rows_by_file(folder, digests, "mesh")
    items = []
    for name, digest in digests.items():
        row = described.get(name)
        items.append(
            Item(
                name,
                LocalFile(folder / name),
                digest,
                licence=label(row, "licence"),
                credit=label(row, "credit"),
                aesthetic_score=score_of(row),
                split=split_of(row),
                group=label(row, "group"),
                path=folder / name,
            )
        )
    return items
