"""Train a colour-only latent space, in whole batches, beside another model's shape encoder."""

from pathlib import Path
from typing import Literal

import numpy as np
import torch
from pydantic import NonNegativeFloat
from torch import Tensor, nn

from texbender.arrays import Array
from texbender.configs import Config
from texbender.datasets.loading import Dataset
from texbender.errors import InputError
from texbender.models import small
from texbender.models.layers import Recomputing
from texbender.models.pipeline_file import OwnSettings, Statistics
from texbender.models.trellis import load_model
from texbender.training.augment import Variant
from texbender.training.autoencoders import Sizes, reconstructions
from texbender.training.resident import ResidentVoxels, with_metal_rough
from texbender.training.settings import LoopSettings
from texbender.training.task import Outcome, Sample
from texbender.voxels.sparse import Voxels

_STATISTICS_SAMPLES = 128  # assets, whose latents give each channel's mean and deviation
_SQUARED_WEIGHT = 10.0  # beside the absolute error, which alone would let rare large errors be
_SIZE_WEIGHT = 1e-3  # on the latent's mean square, or it would grow to drown the noise


class ColourAutoencoderSettings(Config):
    """A config's task of the kind "colour-autoencoder"."""

    kind: Literal["colour-autoencoder"]
    model: str  # whose shape encoder is kept
    dataset: Path
    split: str = "fit"
    texture: Sizes
    latent_noise: NonNegativeFloat = 0.03

    def task(self, loop: LoopSettings, device: torch.device) -> "ColourAutoencoder":
        """Return the task, for a `loop` on `device`."""
        return ColourAutoencoder(self, device)


class ColourAutoencoder:
    """The `Task` that trains a texture autoencoder for colour alone."""

    def __init__(self, settings: ColourAutoencoderSettings, device: torch.device) -> None:
        self.latent_noise = settings.latent_noise
        self.encoder, self.decoder = settings.texture.networks()
        self.donor = load_model(settings.model, device=device)
        halvings = self.donor.shape_encoder.config.halvings
        if settings.texture.kernel_size > 1 or self.encoder.config.halvings != halvings:
            raise InputError(
                f"texture needs a kernel_size of 1, and {halvings + 1} levels like {settings.model}'s shape."
            )
        self.resident = ResidentVoxels(Dataset(settings.dataset, settings.split, device).not_empty(), halvings)
        self.costs = [len(asset.colours) for asset in self.resident.assets]
        self.network = nn.ModuleList([self.encoder, self.decoder]).to(device)
        self.encoder.recompute(Recomputing.NOTHING)
        self.decoder.recompute(Recomputing.NOTHING)

    def prepare(self, samples: list[Sample]) -> tuple[Voxels, Tensor]:
        """Return the `samples`' voxels, and their attributes [N, 6]."""
        indices = [sample.index for sample in samples]
        randoms = [sample.random() for sample in samples]
        voxels = self.resident.voxels(indices, [Variant.drawn(random) for random in randoms])
        return voxels, with_metal_rough(self.resident.colours(indices, voxels, randoms))

    def loss(self, batch: tuple[Voxels, Tensor]) -> Outcome:
        """Return the reconstruction loss of a prepared `batch`."""
        voxels, attributes = batch
        latent = self.encoder(2 * attributes - 1, voxels).mean.float()
        error = self.decoder(latent + self.latent_noise * torch.randn_like(latent), voxels).float() - attributes
        loss = (_SQUARED_WEIGHT * error.square() + error.abs()).sum(1).mean() / 3
        psnr = -10 * error.detach()[:, :3].square().mean().log10()
        return Outcome(loss + _SIZE_WEIGHT * latent.square().mean(), {"colour_psnr": psnr})

    def sheet(self, shown: int) -> Array:
        """Return a few assets, over their reconstructions."""
        return reconstructions(
            self.resident.dataset, shown, self.encoder, self.decoder, lambda x: with_metal_rough(x[:, :3])
        )

    def export(self, folder: Path) -> None:
        """Write the autoencoders into `folder`, with their latents' statistics."""
        indices = np.linspace(0, len(self.costs) - 1, min(_STATISTICS_SAMPLES, 4 * len(self.costs))).astype(int)
        batches = (self.prepare([Sample(index, (number,))]) for number, index in enumerate(indices))
        latents = torch.cat([self.encoder(2 * attributes - 1, voxels).mean for voxels, attributes in batches])
        own = OwnSettings(resolution=self.resident.dataset.layout.manifest.resolution, colour_only=True)
        statistics = self.donor.config.shape_slat_normalization, Statistics.of(latents)
        small.save_autoencoders(folder, own, self.donor.shape_encoder, self.encoder, self.decoder, *statistics)
