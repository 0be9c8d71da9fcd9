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
from texbender.errors import InputError
from texbender.files import atomic_path, write_bytes
from texbender.renderers.lighting import studio
from texbender.renderers.rig import Rig

FORMAT_VERSION = 1
MANIFEST_FILE, RIG_FILE, LIGHT_FILE = "manifest.json", "rig.toml", "light.exr"


class LatentSpace(Config):
    digest: str
    shape_encoder: str
    texture_encoder: str


class ViewSettings(Config):
    count: int
    size: int
    rig: str  # its digest


class Manifest(Config):
    """`model` and `views` are null until a build has gone that far."""

    format_version: Literal[1] = 1
    resolution: int
    max_tokens: int
    test_share: float
    seed: int
    model: LatentSpace | None = None
    views: ViewSettings | None = None

    def continued_by(self, new: "Manifest", folder: Path) -> "Manifest":
        for name, value in self:
            if None not in (value, wanted := getattr(new, name)) and value != wanted:
                raise InputError(
                    f"{folder} was built with {name} {value}, not {wanted}. Use the same, or another folder."
                )
        return new.model_copy(update={"model": new.model or self.model, "views": new.views or self.views})


def read_manifest(folder: Path) -> Manifest:
    return read_versioned(Manifest, folder / MANIFEST_FILE, "manifest", FORMAT_VERSION)


@dataclass(frozen=True)
class Layout:
    root: Path
    manifest: Manifest

    def record(self, key: str) -> Path:
        return self.root / "records" / f"{key}.json"

    def mesh(self, sha256: str) -> Path:
        return self.root / "meshes" / f"{sha256}.npz"

    def voxels(self, sha256: str) -> Path:
        return self.root / f"voxels_{self.manifest.resolution}" / f"{sha256}.npz"

    def latents(self, sha256: str) -> tuple[Path, Path]:
        """Of the shape, and of the texture."""
        if (model := self.manifest.model) is None:
            raise InputError(f"{self.root} has no latents. Build it again without --until.")
        tail = f"_{self.manifest.resolution}/{sha256}.npz"
        return self.root / "shape_latents" / (model.shape_encoder + tail), self.root / "pbr_latents" / (
            model.texture_encoder + tail
        )

    def transforms(self, sha256: str) -> Path:
        return self.root / "renders_cond" / sha256 / "transforms.json"

    def view(self, sha256: str, number: int) -> Path:
        return self.transforms(sha256).with_name(f"{number:03d}.png")

    def save_rig(self, rig: Rig) -> None:
        """A copy, so that the set can be trained on anywhere."""
        if rig.environment is not studio():
            with atomic_path(self.root / LIGHT_FILE) as scratch:
                OpenEXR.File({}, {"RGB": np.ascontiguousarray(rig.environment.radiance)}).write(str(scratch))
        fields = rig.settings.model_dump() | {"light": "studio" if rig.environment is studio() else LIGHT_FILE}
        write_bytes(
            self.root / RIG_FILE, "".join(f"{key} = {json.dumps(value)}\n" for key, value in fields.items()).encode()
        )


def save_arrays(path: Path, **arrays: Array) -> None:
    packed = io.BytesIO()
    np.savez_compressed(packed, allow_pickle=False, **arrays)
    write_bytes(path, packed.getvalue())


def load_arrays(path: Path) -> dict[str, Array]:
    with np.load(path) as stored:
        return dict(stored)
