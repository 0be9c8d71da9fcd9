"""A set that TRELLIS.2's or FlowBender's scripts prepared: its latents are kept, and its views rendered anew."""

import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from texbender.arrays import Array
from texbender.datasets.layout import Layout, load_arrays
from texbender.datasets.metadata import TABLE_FILE, label, score_of, split_of
from texbender.datasets.recipe import UpstreamSource
from texbender.datasets.sources.folder import LocalFile, mesh_digests
from texbender.datasets.sources.item import Item
from texbender.errors import InputError
from texbender.jobs.tables import Row, read_table

_LEAST_OVERLAP = 0.9  # of our tokens and theirs, as intersection over union; rounding alone leaves more
_COORDINATE_RANGE = 1 << 16  # they are stored as uint16


@dataclass(frozen=True)
class AdoptedFile:
    """An asset whose latents upstream's scripts made.

    Upstream renders its shape decoder's mesh. We render the source mesh, so that must be at hand too.
    """

    mesh: Path | None
    latent_files: tuple[Path, Path]

    def fetch(self, raw: Path) -> Path:
        """The source mesh, or for a .blend, its conversion in `raw`."""
        if self.mesh is None:
            raise InputError("Its source mesh was not found. Name their folder as `meshes` in a recipe.")
        return LocalFile(self.mesh).fetch(raw)

    def latents(self) -> tuple[Array, Array, Array]:
        """The tokens' coordinates [T, 3], and the shape and texture latents [T, C], sorted by coordinate."""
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
        """Make our voxels have exactly the stored tokens, from which rounding may differ a little.

        Args:
            voxels: Arrays [N, ...] by name, with their `coords`.
            halvings: How often the encoder halves the grid.

        Returns:
            The same arrays, sorted: without voxels under no stored token, and with a blank one under each token that
            had none.

        Raises:
            InputError: If the two differ by more than rounding explains.
        """
        strides = _COORDINATE_RANGE ** np.array([2, 1, 0], np.int64)  # to make one number of each coordinate
        tokens = self.latents()[0].astype(np.int64)
        ours = (voxels["coords"].astype(np.int64) >> halvings) @ strides
        theirs = tokens @ strides
        if len(np.intersect1d(ours, theirs)) < _LEAST_OVERLAP * len(np.union1d(ours, theirs)):
            raise InputError(
                "Its latents do not lie on its mesh: they were made from another mesh, pose or resolution."
            )
        kept = np.isin(ours, theirs)
        childless = tokens[~np.isin(theirs, ours)]
        padded = {name: np.pad(values[kept], ((0, len(childless)), (0, 0))) for name, values in voxels.items()}
        padded["coords"][kept.sum() :] = childless << halvings
        order = np.lexsort(padded["coords"].T[::-1])
        return {name: values[order] for name, values in padded.items()}


def upstream_items(source: UpstreamSource, layout: Layout) -> list[Item]:
    """The assets in `source` that have latents under the model and the resolution of `layout`'s set."""
    if layout.manifest.model is None:
        raise InputError("Adopting a set needs the --model that encoded it, and --until latents or views.")
    theirs = Layout(source.path, layout.manifest)
    rows = {sha: row for sha, row in _merged_rows(source.path).items() if all(map(Path.exists, theirs.latents(sha)))}
    if not rows:
        raise InputError(
            f"{source.path} has no latents in {theirs.latents('')[1].parent}. Check --model and --resolution."
        )
    meshes = {digest: path for path, digest in mesh_digests(source.meshes or source.path).items()}
    return [
        Item(
            row.get("file_identifier", sha),
            AdoptedFile(meshes.get(sha), theirs.latents(sha)),
            version=sha,
            sha256=sha,
            licence=label(row, "licence"),
            aesthetic_score=score_of(row),
            split=split_of(row),
            group=label(row, "group"),
            path=meshes.get(sha),
            other_inputs=theirs.latents(sha),
        )
        for sha, row in rows.items()
    ]


def _merged_rows(folder: Path) -> dict[str, Row]:
    """All its tables' rows, merged by sha256. Each of upstream's stages adds its columns in a table of its own."""
    tables = [folder / TABLE_FILE, *sorted(folder.glob(f"*/{TABLE_FILE}")), *sorted(folder.glob(f"*/*/{TABLE_FILE}"))]
    merged: dict[str, Row] = {}
    for row in (row for path in tables for row in read_table(path, ["sha256"])):
        if not re.fullmatch("[0-9a-f]{64}", sha256 := row.get("sha256", "").lower()):
            raise row.error(f"has the sha256 {sha256!r}, which is not 64 hexadecimal digits.")
        own = merged.setdefault(sha256, Row((), row.path, row.line))
        if split_of(own) and split_of(row) and split_of(own) != split_of(row):
            raise row.error(f"puts {sha256} in another split than line {own.line} of {own.path} does.")
        own.update({name: value for name, value in row.items() if value})
    return merged
