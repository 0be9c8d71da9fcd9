"""Train a small model's latent spaces: a texture autoencoder, and a shape encoder by reconstructing the dual grid."""

from collections.abc import Callable
from itertools import pairwise
from pathlib import Path
from typing import Literal

import numpy as np
import torch
from pydantic import Field, NonNegativeFloat, PositiveInt
from torch import Tensor, nn

from texbender.arrays import Array
from texbender.configs import Config
from texbender.datasets.cameras import camera_of, conditioning_frames
from texbender.datasets.loading import Dataset
from texbender.errors import InputError
from texbender.models import small
from texbender.models.autoencoder import AutoencoderConfig, Decoder, DownBlock, Encoder, PlainBlock, UpBlock
from texbender.models.convolution import SparseConv
from texbender.models.pipeline_file import OwnSettings, Statistics
from texbender.renderers.rig import load_rig
from texbender.training.augment import Variant, patchwork, restyled
from texbender.training.settings import LoopSettings
from texbender.training.sheets import TILE_SIDE, sheet_items, sheet_of
from texbender.training.task import Outcome, Sample
from texbender.voxels.sparse import Voxels

_STATISTICS_SAMPLES = 300  # assets, whose latents give each channel's mean and deviation
_CHANNEL_WEIGHTS = (1.0, 1.0, 1.0, 0.3, 0.3, 0.3)  # colour matters more than the other channels
_PATCHWORK_SHARE = 0.6  # of the micro-batches
_ROUNDING = 1e-4  # a squared error below which the absolute error's corner is rounded off
# How the networks start.
_RESAMPLING_GAIN = 3.0
_OUTPUT_GAIN = 0.3  # so that first outputs lie from 0 to 1
_INPUT_BIAS_SPREAD = 0.7  # or layer norm would divide brightness away
_FIRST_LOG_VARIANCE = -8  # almost no noise on the latent


class Sizes(Config):
    """Widths and block counts are by level, from the finest. There is one halving between levels."""

    encoder: list[PositiveInt]
    decoder: list[PositiveInt]
    blocks: list[int]
    decoder_blocks: list[int] | None = None  # if not the encoder's
    latent: PositiveInt
    kernel_size: Literal[1, 3] = 1

    def networks(self) -> tuple[Encoder, Decoder]:
        """Return a new encoder and decoder of these sizes."""
        down = self.encoder
        up = self.decoder[::-1]
        up_blocks = (self.decoder_blocks or self.blocks)[::-1]
        fits = all(b % 8 == 0 and 8 * a % b == 0 for a, b in pairwise(down))
        fits &= all(a % 8 == 0 and b % (a // 8) == 0 for a, b in pairwise(up))
        if not fits or not len(down) == len(up) == len(self.blocks) == len(up_blocks):
            raise InputError(
                "encoder, decoder and blocks need one entry for each level. Each width after the first must be a "
                "multiple of 8, and divide 8 times the one before it."
            )
        config = AutoencoderConfig(
            model_channels=down, num_blocks=self.blocks, latent_channels=self.latent, kernel_size=self.kernel_size
        )
        return Encoder(config), Decoder(config.model_copy(update={"model_channels": up, "num_blocks": up_blocks}))


@torch.no_grad()
def _start_as_resampling(network: nn.Module) -> None:
    """Each down block starts by averaging its children, and each up block by copying to them.

    From random weights, most of a short run would go on learning that. The gain drowns the skip connections, which
    treat each child differently.
    """

    def pointwise(convolution: SparseConv, outputs: int, inputs: int) -> None:
        """With one matrix for all of the `outputs` and `inputs` slots."""
        rows = convolution.weight.shape[0] // outputs
        columns = convolution.weight.shape[4] // inputs
        matrix = nn.init.orthogonal_(
            torch.empty(rows, columns), _RESAMPLING_GAIN * max(rows / columns, 1) ** 0.5 / inputs**0.5
        )
        convolution.weight.zero_().flatten(1, 3)[:, convolution.weight.shape[1] ** 3 // 2] = matrix.repeat(
            outputs, inputs
        )

    for block in network.modules():
        if isinstance(block, DownBlock | UpBlock):
            pointwise(block.conv1, 8 if isinstance(block, UpBlock) else 1, 1)
            pointwise(block.conv2, 1, 8 if isinstance(block, DownBlock) else 1)
        elif isinstance(block, PlainBlock):
            block.mlp.get_parameter("2.weight").zero_()
    if isinstance(network, Decoder):
        network.output_layer.weight.mul_(_OUTPUT_GAIN)
    if isinstance(network, Encoder):
        network.input_layer.bias.normal_(0, _INPUT_BIAS_SPREAD)


def reconstructions(
    dataset: Dataset, shown: int, encoder: Encoder, decoder: Decoder, kept: Callable[[Tensor], Tensor]
) -> Array:
    """Draw a sample sheet of some assets, over the same through an autoencoder.

    Args:
        dataset: The assets.
        shown: How many of them.
        encoder: Of textures.
        decoder: Of textures.
        kept: Gives what the autoencoder is meant to keep of attributes [N, 6].

    Returns:
        [H, W, 3] bytes.
    """
    camera = camera_of(conditioning_frames(4, np.random.default_rng(0))[2], TILE_SIDE)
    columns = []
    for example in map(dataset.__getitem__, sheet_items(len(dataset), shown)):
        truth = kept(example.attributes / 255)
        view = example.seen_through(camera, load_rig())
        decoded = decoder(encoder(2 * truth - 1, example.voxels).mean, example.voxels)
        columns.append([view.render(truth).colour, view.render(decoded).colour])
    return sheet_of(columns)


class AutoencoderSettings(Config):
    """A config's task of the kind "autoencoders"."""

    kind: Literal["autoencoders"]
    dataset: Path
    split: str = "fit"
    texture: Sizes
    shape: Sizes
    shape_share: float = Field(default=0.25, gt=0, le=1)  # of the micro-batches, which also train the shape encoder
    kl_weight: NonNegativeFloat = 1e-5

    def task(self, loop: LoopSettings, device: torch.device) -> "Autoencoders":
        """Return the task, for a `loop` on `device`."""
        return Autoencoders(self, loop, device)


class Autoencoders:
    """The `Task` that trains a texture autoencoder and a shape encoder together."""

    def __init__(self, settings: AutoencoderSettings, loop: LoopSettings, device: torch.device) -> None:
        self.settings = settings
        self.device = device
        self.dataset = Dataset(settings.dataset, settings.split, device).not_empty()
        self.costs = [int(row["voxels"]) for row in self.dataset.rows]
        self.texture = settings.texture.networks()
        self.shape = settings.shape.networks()
        if len(settings.texture.blocks) != len(settings.shape.blocks):
            raise InputError("The shape and texture networks need the same number of levels.")
        self.network = nn.ModuleList([*self.texture, *self.shape]).to(device)
        for network in (*self.texture, *self.shape):
            network.checkpointing = bool(loop.activation_checkpointing)
            _start_as_resampling(network)
        nn.init.constant_(self.texture[0].to_latent.bias[settings.texture.latent :], _FIRST_LOG_VARIANCE)

    def prepare(self, samples: list[Sample]) -> tuple[Voxels, Tensor, Tensor]:
        """Return the `samples`' voxels, with the texture and shape encoders' inputs."""
        parts = []
        for sample in samples:
            example = self.dataset[sample.index]
            random = sample.random()
            variant = Variant.drawn(random)
            turned = variant.turned(example.grid, self.dataset.layout.manifest.resolution, self.device)
            attributes = restyled(variant.recoloured(example.attributes[turned.source] / 255), turned.voxels, random)
            parts.append((turned.voxels, 2 * attributes - 1, turned.shape))
        voxels, texture, shape = zip(*parts, strict=True)
        return Voxels.packed(voxels), torch.cat(texture), torch.cat(shape)

    def loss(self, batch: tuple[Voxels, Tensor, Tensor]) -> Outcome:
        """Return the reconstruction loss of a prepared `batch`."""
        voxels, texture, shape = batch
        encoder, decoder = self.texture
        if encoder.config.kernel_size == 1 and torch.rand(()) < _PATCHWORK_SHARE:
            texture = 2 * patchwork((texture + 1) / 2, voxels, encoder.config.halvings) - 1
        posterior = encoder(texture, voxels)
        latent = posterior.mean + (posterior.logvar / 2).exp() * torch.randn_like(posterior.mean)
        error = decoder(latent, voxels) - (texture + 1) / 2
        divergence = (posterior.mean**2 + posterior.logvar.exp() - 1 - posterior.logvar).mean() / 2
        loss = ((error**2 + _ROUNDING).sqrt() * error.new_tensor(_CHANNEL_WEIGHTS)).mean()
        curves = {"colour_psnr": -10 * error.detach()[:, :3].square().mean().log10()}
        trains_shape = bool(torch.rand(()) < self.settings.shape_share)
        if trains_shape:
            shape_loss = (self.shape[1](self.shape[0](shape, voxels).mean, voxels) - (shape + 0.5)).square().mean()
            loss = loss + shape_loss
            curves["shape"] = shape_loss.detach()
        return Outcome(loss + self.settings.kl_weight * divergence, curves, left_out=() if trains_shape else self.shape)

    def sheet(self, shown: int) -> Array:
        """Return a few assets, over their reconstructions."""
        return reconstructions(self.dataset, shown, *self.texture, lambda attributes: attributes)

    def export(self, folder: Path) -> None:
        """Write the autoencoders into `folder`, with their latents' statistics."""
        count = min(_STATISTICS_SAMPLES, 4 * len(self.costs))
        batches = (self.prepare([Sample(n * len(self.costs) // count, (n,))]) for n in range(count))
        latents = [(self.shape[0](shape, at).mean, self.texture[0](texture, at).mean) for at, texture, shape in batches]
        statistics = [Statistics.of(torch.cat(own)) for own in zip(*latents, strict=True)]
        own = OwnSettings(resolution=self.dataset.layout.manifest.resolution)
        small.save_autoencoders(folder, own, self.shape[0], *self.texture, *statistics)
