"""What batched training reuses of each asset: what a few cameras see of it, and its shape latent in every turn."""

from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from texbender.arrays import Array, interpolate, unit
from texbender.datasets.loading import Dataset, Example
from texbender.errors import InputError
from texbender.jobs.isolation import TaskError
from texbender.jobs.workers import Workers
from texbender.models import checkpoints
from texbender.models.autoencoder import Encoder
from texbender.parallel import available_cores
from texbender.renderers.rays import ray_caster
from texbender.renderers.visibility import RayVisibility
from texbender.texturing.operator import VoxelField
from texbender.training.augment import TURNS, Variant
from texbender.training.data import BatchedSettings
from texbender.training.lights import random_camera
from texbender.training.resident import on_device

_CPU = torch.device("cpu")
_ASSETS_A_WORKER = 100  # with fewer, starting a process takes longer than its work
_SECONDS_AN_ASSET = 600

_Arrays = tuple[list[list[Array]], list[Array]]  # each view's fields, and each turn's latent


@dataclass(frozen=True)
class ViewTable:
    """What one camera sees of one asset, in small types."""

    pixel: Tensor  # [P]
    index: Tensor  # [P, 8], the voxels around each pixel's point
    weight: Tensor  # [P, 8]
    normals: Tensor  # [P, 3], in the camera's frame
    crop: Array  # the object's middle and half side, where the picture spans −1 to 1

    @classmethod
    def of(cls, fields: list[Array], device: torch.device) -> "ViewTable":
        """Return the table on `device`, from its `fields` in order."""
        pixel, index, weight, normals = (on_device(field, device) for field in fields[:-1])
        return cls(pixel, index, weight, normals, crop=fields[-1])


@dataclass(frozen=True)
class AssetTables:
    """One asset's views and shape latents."""

    views: list[ViewTable]
    shapes: dict[Variant, Tensor]  # [tokens, C] for each turn, with the tokens in their stored order


class TableStore:
    """Makes each asset's tables on first use, and keeps them on the data set's device."""

    def __init__(self, dataset: Dataset, settings: BatchedSettings, shape_encoder: Path) -> None:
        self._dataset = dataset
        self._settings = settings
        self._encoder = checkpoints.load(Encoder, shape_encoder, _CPU)
        self._encoder_stem = shape_encoder
        self._made: dict[int, AssetTables] = {}

    def __getitem__(self, index: int) -> AssetTables:
        if index not in self._made:
            self._keep(index, _arrays_of(self._example(index), self._settings, self._encoder))
        return self._made[index]

    def make_all(self) -> None:
        """Make them now, on every core, if there are enough for that to pay. A GPU would otherwise wait for them."""
        count = min(available_cores(), len(self._dataset) // _ASSETS_A_WORKER)
        if count < 2:
            return
        calls = [
            (index, self._example(index), self._settings, self._encoder_stem) for index in range(len(self._dataset))
        ]
        for (index, *_), outcome in Workers(count, None, _SECONDS_AN_ASSET, None).map(_in_worker, calls):
            if isinstance(outcome, TaskError):
                raise InputError(f"Cannot prepare {self._dataset.rows[index]['file_identifier']}: {outcome}")
            self._keep(index, outcome)

    def _example(self, index: int) -> Example:
        return Example(self._dataset.layout, self._dataset.rows[index]["sha256"], _CPU)

    def _keep(self, index: int, arrays: _Arrays) -> None:
        device = self._dataset.device
        views, shapes = arrays
        self._made[index] = AssetTables(
            views=[ViewTable.of(fields, device) for fields in views],
            shapes={turn: on_device(latent, device) for turn, latent in zip(TURNS, shapes, strict=True)},
        )


def _in_worker(_: int, example: Example, settings: BatchedSettings, encoder_stem: Path) -> _Arrays:
    return _arrays_of(example, settings, _encoder_in_worker(encoder_stem))


@lru_cache(1)
def _encoder_in_worker(stem: Path) -> Encoder:
    torch.set_num_threads(1)  # each core has a worker
    return checkpoints.load(Encoder, stem, _CPU)


@torch.no_grad()
def _arrays_of(example: Example, settings: BatchedSettings, shape_encoder: Encoder) -> _Arrays:
    return _views_of(example, settings), [_shape_of(example, turn, shape_encoder) for turn in TURNS]


def _views_of(example: Example, settings: BatchedSettings) -> list[list[Array]]:
    mesh = example.mesh
    visibility = RayVisibility(ray_caster(mesh.unit_vertices, mesh.faces))
    field = VoxelField(mesh, example.voxels, example.layout.manifest.resolution)
    random = np.random.default_rng(example.seed)
    views = []
    for _ in range(settings.views):
        camera = random_camera(random, settings.view_size)
        (layer,) = visibility.layers(camera)
        points = interpolate(mesh.unit_vertices[mesh.faces[layer.face]], layer.weights)
        normals = mesh.shading_normals(layer.face, layer.weights, unit(camera.position - points))
        sampler = field.at(points)
        views.append(
            [
                layer.pixel.astype(np.int32),
                sampler.index.int().numpy(),
                sampler.weight.half().numpy(),
                (normals @ camera.rotation.T).astype(np.float16),
                _square_around(layer.pixel, settings.view_size),
            ]
        )
    return views


def _shape_of(example: Example, turn: Variant, encoder: Encoder) -> Array:
    turned = turn.turned(example.grid, example.layout.manifest.resolution, _CPU)
    latent = encoder(turned.shape, turned.voxels).mean
    halvings = encoder.config.halvings
    # Each voxel says which row its token has as stored, and which when turned.
    row_when_turned = torch.empty(len(latent), dtype=torch.long)
    as_stored = example.voxels.tokens_of_voxels(halvings)[turned.source]
    row_when_turned[as_stored] = turned.voxels.tokens_of_voxels(halvings)
    return latent[row_when_turned].half().numpy()


def _square_around(pixel: Array, side: int) -> Array:
    if not len(pixel):  # a flat asset, seen edge on
        return np.array([0, 0, 1])
    at = np.stack([pixel % side, pixel // side]) * 2 / side - 1
    return np.r_[(at.min(1) + at.max(1)) / 2, max(np.ptp(at, axis=1).max() / 2, 1 / side)]
