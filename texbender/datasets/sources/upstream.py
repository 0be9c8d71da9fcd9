"""A set that TRELLIS.2's or FlowBender's scripts prepared: its latents are kept, and its views rendered anew."""

import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from texbender.arrays import Array
from texbender.datasets.layout import Layout, load_arrays
from texbender.datasets.recipe import UpstreamSource
from texbender.datasets.sources.folder import LocalFile, mesh_files, version_of
from texbender.datasets.sources.item import Item, split_of
from texbender.errors import InputError
from texbender.jobs.tables import read_table, score_of

_LEAST_OVERLAP = 0.9


@dataclass(frozen=True)
class AdoptedFile:
    """Upstream renders its shape decoder's mesh. We render the source mesh, so that must be at hand too."""

    mesh: Path | None
    latent_files: tuple[Path, Path]

    def fetch(self, raw: Path) -> Path:
        if self.mesh is None:
            raise InputError("Its source mesh was not found. Name their folder as `meshes` in a recipe.")
        return LocalFile(self.mesh).fetch(raw)

    def latents(self) -> tuple[Array, Array, Array]:
        """Coordinates, shape and texture, sorted."""
        shape, texture = map(load_arrays, self.latent_files)
        if not np.array_equal(shape["coords"], texture["coords"]):
            raise InputError("Its shape and texture latents have different coordinates.")
        order = np.lexsort(shape["coords"].T[::-1])
        return (
            shape["coords"][order],
            shape["feats"][order].astype(np.float32),
            texture["feats"][order].astype(np.float32),
        )

    def fitted(self, voxels: dict[str, Array], halvings: int) -> dict[str, Array]:
        """Our voxels, made to have exactly the stored tokens, from which rounding may differ a little."""
        strides = np.array([1 << 32, 1 << 16, 1])
        tokens, coords = self.latents()[0].astype(np.int64), voxels["coords"].astype(np.int64)
        ours, theirs = (coords >> halvings) @ strides, tokens @ strides
        if len(np.intersect1d(ours, theirs)) < _LEAST_OVERLAP * len(np.union1d(ours, theirs)):
            raise InputError(
                "Its latents do not lie on its mesh: they were made from another mesh, pose or resolution."
            )
        kept, childless = np.isin(ours, theirs), tokens[~np.isin(theirs, ours)]
        padded = {name: np.pad(values[kept], ((0, len(childless)), (0, 0))) for name, values in voxels.items()}
        padded["coords"][kept.sum() :] = childless << halvings
        order = np.lexsort(padded["coords"].T[::-1])
        return {name: values[order] for name, values in padded.items()}


def upstream_items(source: UpstreamSource, layout: Layout) -> list[Item]:
    if layout.manifest.model is None:
        raise InputError("Adopting a set needs the --model that encoded it, and --until latents or views.")
    theirs, rows = Layout(source.path, layout.manifest), dict[str, dict[str, str]]()
    table = source.path / "metadata.csv"
    for path in [table, *sorted(source.path.glob("*/metadata.csv")), *sorted(source.path.glob("*/*/metadata.csv"))]:
        for row in read_table(path, ["sha256"]):
            rows.setdefault(row.get("sha256", ""), {}).update({name: value for name, value in row.items() if value})
    rows = {
        sha: row
        for sha, row in rows.items()
        if re.fullmatch("[0-9a-f]{64}", sha) and all(map(Path.exists, theirs.latents(sha)))
    }
    if not rows:
        raise InputError(
            f"{source.path} has no latents in {theirs.latents('')[1].parent}. Check --model and --resolution."
        )
    by_hash = {version_of(path): path for path in mesh_files(source.meshes or source.path, layout.root)}
    return [
        Item(
            row.get("file_identifier", sha),
            AdoptedFile(by_hash.get(sha), theirs.latents(sha)),
            version=sha,
            sha256=sha,
            licence=row.get("license", ""),
            aesthetic_score=score_of(row, table),
            split=split_of(row, table),
        )
        for sha, row in rows.items()
    ]
