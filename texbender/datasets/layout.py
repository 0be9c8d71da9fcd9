"""Where a data set keeps each thing, and the manifest that says how it was made."""

import io
import json
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np
import OpenEXR

from texbender.arrays import Array
from texbender.configs import Config, read_versioned
from texbender.datasets.recipe import Stage
from texbender.errors import InputError, OutputError
from texbender.files import atomic_path, write_bytes
from texbender.jobs.outputs import Inputs, check_output
from texbender.renderers.lighting import studio
from texbender.renderers.rig import Rig, load_rig

FORMAT_VERSION = 1
MANIFEST_FILE = "manifest.json"
TABLE_FILE = "metadata.csv"
FAILURES_FILE = "failures.csv"
RIG_FILE = "rig.toml"
LIGHT_FILE = "light.exr"


class LatentSpace(Config):
    """Which autoencoders made the set's latents."""

    digest: str
    shape_encoder: str
    texture_encoder: str


class ViewSettings(Config):
    """How the set's views were rendered."""

    count: int  # for each asset
    size: int  # pixels
    rig: str  # its digest


class Manifest(Config):
    """The settings that all of a set's assets share. `model` and `views` are null until a build has gone that far."""

    format_version: Literal[1] = 1
    resolution: int
    max_tokens: int
    test_share: float
    seed: int
    model: LatentSpace | None = None
    views: ViewSettings | None = None

    def continued_by(self, new: "Manifest", folder: Path) -> "Manifest":
        """The manifest once a build with the settings `new` has run on this set, in `folder`.

        Raises:
            InputError: If any setting differs from the one that the set was built with.
        """
        for name, value in self:
            if None not in (value, wanted := getattr(new, name)) and value != wanted:
                raise InputError(
                    f"{folder} was built with {name} {value}, not {wanted}. Use the same, or another folder."
                )
        return new.model_copy(update={"model": new.model or self.model, "views": new.views or self.views})


def read_manifest(folder: Path) -> Manifest:
    """The manifest of the set in `folder`. Raises an InputError if it is absent, damaged or too new."""
    return read_versioned(Manifest, folder / MANIFEST_FILE, "manifest", FORMAT_VERSION)


@dataclass(frozen=True)
class Layout:
    """The paths within one set. An asset's files are named by its `sha256`, as upstream's are."""

    root: Path
    manifest: Manifest

    @property
    def raw(self) -> Path:
        """The folder of downloaded and converted meshes."""
        return self.root / "raw"

    def record(self, key: str) -> Path:
        """The file that says how far the item with this `key` has come."""
        return self.root / "records" / f"{key}.json"

    def mesh(self, sha256: str) -> Path:
        """The file of the asset `sha256`'s vertices, faces and normals."""
        return self.root / "meshes" / f"{sha256}.npz"

    def voxels(self, sha256: str) -> Path:
        """The file of the asset `sha256`'s dual grid and PBR voxels."""
        return self.root / f"voxels_{self.manifest.resolution}" / f"{sha256}.npz"

    def latents(self, sha256: str) -> tuple[Path, Path]:
        """The files of the asset `sha256`'s shape latent and texture latent."""
        if (model := self.manifest.model) is None:
            raise InputError(f"{self.root} has no latents. Build it again without --until.")
        tail = f"_{self.manifest.resolution}/{sha256}.npz"
        shape = self.root / "shape_latents" / (model.shape_encoder + tail)
        texture = self.root / "pbr_latents" / (model.texture_encoder + tail)
        return shape, texture

    def transforms(self, sha256: str) -> Path:
        """The file of the cameras of the asset `sha256`'s views."""
        return self.root / "renders_cond" / sha256 / "transforms.json"

    def view(self, sha256: str, number: int) -> Path:
        """The picture of the asset `sha256` from its camera `number`."""
        return self.transforms(sha256).with_name(f"{number:03d}.png")

    def files_of(self, stage: Stage, sha256: str) -> list[Path]:
        """The files that `stage` makes for the asset `sha256`, and that the set is read from."""
        if stage == "voxels":
            return [self.mesh(sha256), self.voxels(sha256)]
        if stage == "latents":
            return list(self.latents(sha256))
        if stage == "views" and self.manifest.views:
            return [self.transforms(sha256), *(self.view(sha256, n) for n in range(self.manifest.views.count))]
        return []

    def check_rig_files(self, rig: Rig, inputs: Inputs) -> None:
        """Raise an InputError if the set's copy of `rig` would be written over one of `inputs`."""
        if not self._holds(rig):
            check_output(self.root / RIG_FILE, None, inputs)
            check_output(self.root / LIGHT_FILE, None, inputs)

    def save_rig(self, rig: Rig) -> None:
        """Write a copy of `rig` and its light into the set, so that the set can be trained on anywhere."""
        if self._holds(rig):
            return
        is_built_in = rig.environment is studio()
        if not is_built_in:
            with atomic_path(self.root / LIGHT_FILE) as scratch:
                try:
                    OpenEXR.File({}, {"RGB": np.ascontiguousarray(rig.environment.radiance)}).write(str(scratch))
                except RuntimeError as error:
                    raise OSError(str(error)) from error
        fields = rig.settings.model_dump() | {"light": "studio" if is_built_in else LIGHT_FILE}
        lines = [f"{key} = {json.dumps(value)}\n" for key, value in fields.items()]
        write_bytes(self.root / RIG_FILE, "".join(lines).encode())
        if not self._holds(rig):  # OpenEXR does not report every failed write
            raise OutputError(f"Cannot write {self.root / LIGHT_FILE} in full. The disk may be full.")

    def _holds(self, rig: Rig) -> bool:
        try:
            return load_rig(self.root / RIG_FILE).digest == rig.digest
        except InputError:
            return False


def save_arrays(path: Path, **arrays: Array) -> None:
    """Write the named `arrays` to the compressed .npz file at `path`, atomically."""
    packed = io.BytesIO()
    np.savez_compressed(packed, allow_pickle=False, **arrays)
    write_bytes(path, packed.getvalue())


def load_arrays(path: Path) -> dict[str, Array]:
    """The arrays in the .npz file at `path`, by name."""
    with np.load(path) as stored:
        return dict(stored)
