"""Micro-batches for a small colour-only model, made a whole batch at a time from data that stays on the device."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from texbender.arrays import Array, unit
from texbender.datasets.loading import Dataset
from texbender.errors import InputError
from texbender.flow.batch import Batch, scattered
from texbender.flow.feedback import Mismatch
from texbender.models.adapters import ANY_RIG
from texbender.models.autoencoder import Encoder
from texbender.models.image_encoder import SmallEncoder, standardised
from texbender.models.trellis import TextureModel
from texbender.renderers import tone
from texbender.training.asset_tables import TableStore, ViewTable
from texbender.training.augment import TURNS, Variant
from texbender.training.data import BatchedSettings, MicroBatch
from texbender.training.resident import ResidentVoxels, on_device, with_metal_rough
from texbender.training.task import Sample
from texbender.voxels.sparse import Trilinear, Voxels

_USUAL_LAMP = (0.0, -0.5, -0.8)  # in the camera's frame: above it, and behind it
_LAMP_SCATTER = 0.6  # the deviation of each coordinate, so that most lamps stay on the camera's side
_AMBIENT = (0.25, 1.0)  # the share of all light


@dataclass(frozen=True)
class _Shot:
    """One picture of one sample."""

    item: int  # in the batch
    view: ViewTable
    light: Array  # [7]: ambient, then the operator's lamp and the picture's
    noise: Array | None  # [P, 3]

    @property
    def pixels(self) -> int:
        return self.view.pixel.shape[0]


@dataclass(frozen=True)
class MatteErrors:
    """H for matte surfaces under a lamp and ambient light, for all the pixels of a batch at once."""

    decode: Callable[[Tensor], Tensor]
    sampler: Trilinear
    shading: Tensor  # [P, 1]
    target: Tensor  # [P, 3]
    pixels: Batch
    differentiable: bool = True

    def __call__(self, x_1: Tensor) -> Mismatch:
        return Mismatch(self.pixels.sum((self.render(x_1) - self.target).square().sum(1)))

    def render(self, x_1: Tensor) -> Tensor:
        """Return the pixels [P, 3] of the latent `x_1`, in sRGB."""
        return shaded(self.sampler(self.decode(x_1)[:, :3].float()), self.shading)


def shaded(colours: Tensor, shading: Tensor) -> Tensor:
    """Return sRGB `colours` [P, 3] under linear `shading` [P, 1], in sRGB."""
    return tone.encode(tone.decode(colours.clamp(0, 1), "srgb") * shading, "srgb")


class BatchedSource:
    """The `Source` that makes whole micro-batches at once. It needs only a data set's voxels."""

    rig = ANY_RIG

    def __init__(self, settings: BatchedSettings, dataset: Dataset, model: TextureModel) -> None:
        networks = model.shape_encoder, model.texture_encoder, model.decoder
        if not model.own or model.needs_projection or any(network.config.kernel_size > 1 for network in networks):
            raise InputError("data.batched needs a small model with 1×1×1 kernels that takes no fills, such as mini.")
        self.settings = settings
        self.dataset = dataset
        self.model = model
        self.resident = ResidentVoxels(dataset, model.decoder.config.halvings)
        self.costs = self.resident.token_counts
        self.tables = TableStore(dataset, settings, model.stems[Encoder])
        if model.device.type != "cpu":
            self.tables.make_all()

    @torch.no_grad()
    def micro_batch(self, samples: list[Sample], renders: bool = True) -> MicroBatch:
        """See `Source.micro_batch`."""
        return self._scene(samples, 0)[0]

    def sheet_column(self, sample: Sample, generate: Callable[[MicroBatch], Tensor]) -> list[Tensor]:
        """See `Source.sheet_column`."""
        scenes = [self._scene([sample], later) for later in (0, 1)]
        x_1 = generate(scenes[0][0])
        return [
            self._pictures(rows, [shot])[0]
            for _, errors, shot in scenes
            for rows in (errors.target, errors.render(x_1))
        ]

    def _scene(self, samples: list[Sample], later: int) -> tuple[MicroBatch, MatteErrors, _Shot]:
        """`later` moves each sample on by that many of its asset's cameras. Also returns the first picture's shot."""
        model = self.model
        indices = [sample.index for sample in samples]
        randoms = [sample.random() for sample in samples]
        variants = [TURNS[random.integers(len(TURNS))] for random in randoms]
        voxels = self.resident.voxels(indices, variants)
        colours = self.resident.colours(indices, voxels, randoms)
        shots = [self._shots(item, index, randoms[item], later) for item, index in enumerate(indices)]
        errors = self._errors(shots, voxels, colours)
        given = [own[0] for own in shots]
        pieces = errors.target.split(list(errors.pixels.sizes or ()))
        pictures = self._pictures(torch.cat([p[: s.pixels] for p, s in zip(pieces, given, strict=True)]), given)
        micro_batch = MicroBatch(
            names=[self.dataset.rows[index]["file_identifier"] for index in indices],
            tokens=voxels.pyramid(self.resident.halvings)[-1],
            shape=torch.cat(
                [self.tables[index].shapes[turn] for index, turn in zip(indices, variants, strict=True)]
            ).float(),
            x_1=model.encode_texture(with_metal_rough(colours), voxels),
            fill=None,
            pixels=self._cropped(pictures, given, variants),
            errors=errors,
            values=on_device(3 * np.maximum([len(piece) for piece in pieces], 1), model.device),
        )
        return micro_batch, errors, given[0]

    def _shots(self, item: int, index: int, random: np.random.Generator, later: int) -> list[_Shot]:
        settings = self.settings
        first = int(random.integers(settings.views)) + later
        shots = []
        for number in range(first, first + 1 + (random.random() < settings.second_picture)):
            view = self.tables[index].views[number % settings.views]
            lamp = unit(random.normal(_USUAL_LAMP, _LAMP_SCATTER))
            light = np.r_[random.uniform(*_AMBIENT), lamp, unit(random.normal(lamp, settings.light_error))]
            noise = random.standard_normal((len(view.pixel), 3), np.float32) if settings.pixel_noise else None
            shots.append(_Shot(item, view, light, noise))
        return shots

    def _errors(self, by_item: list[list[_Shot]], voxels: Voxels, colours: Tensor) -> MatteErrors:
        device = self.model.device
        shots = [shot for own in by_item for shot in own]
        owner = Batch(tuple(shot.pixels for shot in shots)).owner(device)
        first_voxel = (np.cumsum(voxels.sizes) - voxels.sizes)[[shot.item for shot in shots]]
        index = torch.cat([shot.view.index for shot in shots]) + on_device(first_voxel, device)[owner, None]
        sampler = Trilinear(index, torch.cat([shot.view.weight for shot in shots]).float())
        normals = torch.cat([shot.view.normals for shot in shots]).float()
        lights = on_device(np.array([shot.light for shot in shots], np.float32), device).index_select(0, owner)
        ambient, *lamps = lights.split([1, 3, 3], 1)
        assumed, actual = (ambient + (1 - ambient) * (normals * lamp).sum(1, keepdim=True).relu() for lamp in lamps)
        target = shaded(sampler(colours), actual)
        if noises := [shot.noise for shot in shots if shot.noise is not None]:
            target += self.settings.pixel_noise * on_device(np.concatenate(noises), device)
        pixels = Batch(tuple(sum(shot.pixels for shot in own) for own in by_item))
        return MatteErrors(lambda x_1: self.model.decode(x_1, voxels), sampler, assumed, target, pixels)

    def _pictures(self, rows: Tensor, shots: list[_Shot]) -> Tensor:
        """[B, S, S, 3] on black, from the shots' pixels [P, 3], one after another."""
        side = self.settings.view_size
        owner = Batch(tuple(shot.pixels for shot in shots)).owner(rows.device)
        place = torch.cat([shot.view.pixel for shot in shots]) + side**2 * owner
        return scattered(rows[: len(place)], place, len(shots) * side**2).view(-1, side, side, 3)

    def _cropped(self, pictures: Tensor, shots: list[_Shot], variants: list[Variant]) -> Tensor:
        """As `crop_to_object` would, and mirrored with the asset."""
        encoder = self.model.image_encoder
        assert isinstance(encoder, SmallEncoder)
        frames = [
            [[-half if variant.mirrors else half, 0, x], [0, half, y]]
            for (x, y, half), variant in zip((shot.view.crop for shot in shots), variants, strict=True)
        ]
        side = 2 * encoder.config.size  # and then halved, against aliasing
        where = F.affine_grid(
            on_device(np.array(frames, np.float32), pictures.device), [len(shots), 3, side, side], False
        )
        return standardised(F.avg_pool2d(F.grid_sample(pictures.movedim(3, 1), where, align_corners=False), 2))
