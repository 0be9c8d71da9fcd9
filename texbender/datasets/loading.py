"""Read a built data set."""

import hashlib
import json
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from texbender.arrays import Array
from texbender.assets.mesh import Mesh
from texbender.datasets.cameras import camera_of
from texbender.datasets.layout import RIG_FILE, Layout, load_arrays, read_manifest
from texbender.datasets.splits import spelled_out, split_named
from texbender.errors import InputError
from texbender.files import PathLike, read_bytes
from texbender.jobs.tables import read_table
from texbender.models import bundled
from texbender.models.trellis import TextureModel
from texbender.renderers.camera import Camera
from texbender.renderers.lighting import Light
from texbender.renderers.rig import Rig, load_rig
from texbender.renderers.view import prepare_view
from texbender.renderers.visibility import Visibility, visibility_for
from texbender.texturing.operator import PictureView, RenderOperator, VoxelField
from texbender.voxels.dual_grid import DualGrid
from texbender.voxels.sparse import Voxels

_VALIDATION_SHARE = 0.08


@dataclass(frozen=True)
class Example:
    """One asset. Each part is read when it is first used."""

    layout: Layout
    sha256: str
    device: torch.device

    @property
    def seed(self) -> int:
        """For random choices that belong to this asset, whichever set it is in."""
        return int(self.sha256[:16], 16)

    @cached_property
    def mesh(self) -> Mesh:
        """Its bare shape, as stored."""
        stored = load_arrays(self.layout.mesh(self.sha256))
        return Mesh.bare(stored["vertices"].astype(np.float64), stored["faces"].astype(np.int64), stored["normals"])

    @cached_property
    def _voxel_file(self) -> dict[str, Array]:
        return load_arrays(self.layout.voxels(self.sha256))

    @property
    def grid(self) -> DualGrid:
        """The shape encoder's input."""
        stored = self._voxel_file
        return DualGrid(stored["coords"].astype(np.int32), stored["offsets"] / np.float32(255), stored["flags"])

    @property
    def attributes(self) -> Tensor:
        """Bytes [N, 6], on `voxels`."""
        return torch.as_tensor(self._voxel_file["attrs"]).to(self.device)

    @cached_property
    def voxels(self) -> Voxels:
        """The finest level."""
        return Voxels.single(torch.as_tensor(self._voxel_file["coords"].astype(np.int32)).to(self.device))

    @cached_property
    def latents(self) -> tuple[Voxels, Tensor, Tensor]:
        """The tokens, and the raw shape and texture latents."""
        shape, texture = map(load_arrays, self.layout.latents(self.sha256))
        coords, *features = (
            torch.as_tensor(x).to(self.device)
            for x in (shape["coords"].astype(np.int32), shape["feats"], texture["feats"])
        )
        return Voxels.single(coords), features[0].float(), features[1].float()

    @cached_property
    def cameras(self) -> list[Camera]:
        """Of its stored views."""
        if (views := self.layout.manifest.views) is None:
            raise InputError(f"{self.layout.root} has no views. Build it again without --until.")
        return [
            camera_of(frame, views.size)
            for frame in json.loads(read_bytes(self.layout.transforms(self.sha256)))["frames"]
        ]

    def picture(self, number: int) -> Array:
        """Return the stored view with this `number`, as [S, S, 4] bytes."""
        with Image.open(self.layout.view(self.sha256, number)) as image:
            return np.array(image)

    def view(self, number: int) -> Tensor:
        """Return the stored view with this `number`, as [S, S, 3] on black: what H gives for the true latent."""
        rgba = torch.tensor(self.picture(number), device=self.device) / 255
        return rgba[..., :3] * rgba[..., 3:]

    def seen_through(
        self, camera: Camera, rig: Rig, target: Tensor | None = None, light: Light | None = None
    ) -> PictureView:
        """Prepare H, without its decoder.

        Args:
            camera: In the stored mesh's frame.
            rig: How to render.
            target: [H, W, 3], what the render should be; by default black.
            light: In place of the rig's.

        Returns:
            The view.
        """
        mesh = self.mesh
        view = prepare_view(
            mesh,
            self._visibility,
            camera.to_unit_frame(mesh.centre, mesh.radius),
            light or rig.environment,
            rig.settings,
            self.device,
        )
        sampler = VoxelField(mesh, self.voxels, self.layout.manifest.resolution).at(view.surface.points)
        weight = torch.ones(camera.height, camera.width, 1, device=self.device)
        return PictureView(view, sampler, None, 0 * weight if target is None else target, weight)

    def operator(self, number: int, model: TextureModel, rig: Rig) -> RenderOperator:
        """Return the error of a `model`'s normalised latent under `rig`, against the stored view with this `number`."""
        view = self.seen_through(self.cameras[number], rig, self.view(number))
        return RenderOperator(lambda x_1: model.decode(x_1, self.voxels), [view])

    @cached_property
    def _visibility(self) -> Visibility:
        return visibility_for(self.mesh.unit_vertices, self.mesh.faces, self.device)


def _splits_of(row: dict[str, str]) -> tuple[str | None, ...]:
    if row["split"] != "train":
        return None, spelled_out(row["split"])
    digest = hashlib.sha256(f"validation {row['group'] or row['sha256']}".encode()).digest()
    return None, "train", "validation" if digest[0] < 256 * _VALIDATION_SHARE else "fit"


class Dataset:
    """Whole groups of the train split are set aside as `validation`, and the rest of it is `fit`."""

    def __init__(self, folder: PathLike, split: str | None = None, device: str | torch.device = "cpu") -> None:
        self.layout = Layout(Path(folder), read_manifest(Path(folder)))
        self.device = torch.device(device)
        self.split = split = None if split is None else split_named(split)
        self.rows = [row for row in read_table(Path(folder, "metadata.csv"), ["sha256"]) if split in _splits_of(row)]

    def not_empty(self) -> "Dataset":
        """Return itself, having checked that its split has assets."""
        if not self.rows:
            raise InputError(f"{self.layout.root} has no assets in the split {self.split}.")
        return self

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, index: int) -> Example:
        return Example(self.layout, self.rows[index]["sha256"], self.device)

    @cached_property
    def rig(self) -> Rig:
        """The one that its views were rendered with."""
        return load_rig(self.layout.root / RIG_FILE)

    def model_named(self, model: str) -> str:
        """`model`, but "mini" means whichever bundled model encoded this set."""
        encoder = self.layout.manifest.model
        return model if encoder is None else str(bundled.matching_set(model, encoder.digest))

    def require(self, model: TextureModel, rig: Rig | None = None) -> None:
        """Refuse to train with another model or rig than made the set: its feedback would never be zero."""
        manifest = self.layout.manifest
        root = self.layout.root
        if manifest.model is None or manifest.views is None or any(row["cond_rendered"] != "True" for row in self.rows):
            raise InputError(f"{root} does not have all its views. Build it again without --until.")
        if manifest.model.digest != model.latent_digest:
            raise InputError(f"{root} was encoded by another model than {model.name}. Build it anew with this one.")
        if manifest.views.rig != (rig or self.rig).digest:
            raise InputError(
                f"{root} was rendered with another rig. Use its {RIG_FILE}, or build it anew with this one."
            )
