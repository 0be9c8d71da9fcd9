"""A data set's voxels, kept on the device, and made into turned and recoloured batches without a loop over items."""

from dataclasses import dataclass

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from texbender.arrays import Array
from texbender.datasets.loading import Dataset, Example
from texbender.devices import sent_to
from texbender.flow.batch import Batch
from texbender.training.augment import Variant
from texbender.voxels.sparse import Voxels

_OTHER_CHANNELS = (0.0, 0.6, 1.0)  # the metallic, roughness and alpha that a colour-only model's latents stand for
# Of the samples, so that no asset's colours are learned by heart. The rest go through a periodic map.
_KEPT_SHARE = 0.25
_LINEAR_SHARE = 0.45
# The maps' ranges, in sRGB from 0 to 1. A lone number is a standard deviation.
_CONTRAST = (0.6, 1.3)
_CHANNEL_MIXING = 0.15
_BRIGHTNESS_SHIFT = 0.1
_WAVE_NUMBER = 2  # radians for each unit of colour
_HUE_WAVE_HEIGHT = (0, 0.25)
_BRIGHTNESS_WAVE_HEIGHT = (0, 0.3)
_WAVE_MIDDLE = (0.3, 0.7)


@dataclass(frozen=True)
class _Asset:
    """Levels run from the finest voxels to the tokens."""

    colours: Tensor  # bytes [N, 3]
    coords: list[Tensor]  # [n, 3] for each level
    parents: list[Tensor]  # [n] for each level but the last

    @classmethod
    def of(cls, example: Example, halvings: int) -> "_Asset":
        levels = example.voxels.pyramid(halvings)
        coords = [level.coords[:, 1:].short() for level in levels]
        return cls(
            example.attributes[:, :3].clone(), coords, [(level.packing.place // 8).int() for level in levels[:-1]]
        )


class ResidentVoxels:
    """A data set's voxels on the device.

    Rows keep their stored order however an asset is turned, so one table of pixels serves all its turns.
    """

    def __init__(self, dataset: Dataset, halvings: int) -> None:
        self.dataset = dataset
        self.device = dataset.device
        self.halvings = halvings
        self.assets = [_Asset.of(dataset[index], halvings) for index in range(len(dataset))]
        self.token_counts = [len(asset.coords[-1]) for asset in self.assets]

    def voxels(self, indices: list[int], variants: list[Variant]) -> Voxels:
        """Return the assets at `indices` as one batch, turned by their `variants`. It suits 1×1×1 kernels only."""
        assets = [self.assets[index] for index in indices]
        turns = on_device(np.array([[*variant.flips, False, variant.swaps] for variant in variants]), self.device)
        coarser = None
        for level in reversed(range(self.halvings + 1)):
            sizes = tuple(len(asset.coords[level]) for asset in assets)
            owner = Batch(sizes).owner(self.device)
            coords = torch.cat([asset.coords[level] for asset in assets]).long()
            turn = turns.index_select(0, owner)
            coords = torch.where(turn[:, :3], (self.dataset.layout.manifest.resolution >> level) - 1 - coords, coords)
            coords = torch.where(turn[:, 3:], torch.cat([coords[:, :2].flip(1), coords[:, 2:]], 1), coords)
            voxels = Voxels.unsorted(torch.cat([owner[:, None], coords], 1), sizes)
            if coarser is not None:
                first = on_device(np.cumsum(coarser.sizes) - coarser.sizes, self.device)
                voxels.attach(coarser, torch.cat([asset.parents[level] for asset in assets]) + first[owner])
            coarser = voxels
        return voxels

    def colours(self, indices: list[int], voxels: Voxels, randoms: list[np.random.Generator]) -> Tensor:
        """Return sRGB [N, 3] on `voxels`: the colours of the assets at `indices`, each mapped by one of `randoms`."""
        colours = torch.cat([self.assets[index].colours for index in indices]) / 255
        maps = on_device(np.array([_colour_map(random) for random in randoms], np.float32), self.device)
        linear, frequency, amplitude = maps.index_select(0, voxels.coords[:, 0]).unbind(1)
        waves = _affine(colours, frequency).sin()
        return (_affine(colours, linear) + _affine(waves, amplitude)).clamp(0, 1)


def on_device(values: Array, device: torch.device) -> Tensor:
    """Return a copy of `values` on `device`, as `sent_to` makes it."""
    return sent_to(torch.as_tensor(values), device)


def with_metal_rough(colours: Tensor) -> Tensor:
    """Return attributes [N, 6], from `colours` [N, 3]."""
    return F.pad(colours, (0, 3)) + on_device(np.array([0, 0, 0, *_OTHER_CHANNELS], np.float32), colours.device)


def _affine(x: Tensor, matrices: Tensor) -> Tensor:
    """[N, 3] through each row's own matrix [N, 4, 3], whose last row is the offset."""
    return sum((x[:, k, None] * matrices[:, k] for k in range(3)), matrices[:, 3])


def _colour_map(random: np.random.Generator) -> Array:
    """[3, 4, 3]: affine maps L, F and A, for the colour L(c) + A(sin F(c))."""
    linear, frequency, amplitude = maps = np.zeros((3, 4, 3))
    choice = random.random()
    if choice < _KEPT_SHARE:
        linear[:3] = np.eye(3)
    elif choice < _KEPT_SHARE + _LINEAR_SHARE:  # channels exchanged and mixed, about a mid grey
        linear[:3] = np.eye(3)[random.permutation(3)] * random.uniform(*_CONTRAST) + random.normal(
            0, _CHANNEL_MIXING, (3, 3)
        )
        linear[3] = random.normal(0.5, _BRIGHTNESS_SHIFT) - 0.5 * linear[:3].sum(0)
    else:  # a wave for each channel, and the first one in brightness too
        frequency[:3] = random.normal(0, _WAVE_NUMBER, (3, 3))
        frequency[3] = random.uniform(0, 2 * np.pi, 3)
        amplitude[:3] = np.eye(3) * random.uniform(*_HUE_WAVE_HEIGHT)
        amplitude[0] += random.uniform(*_BRIGHTNESS_WAVE_HEIGHT)
        amplitude[3] = random.uniform(*_WAVE_MIDDLE)
    return maps
