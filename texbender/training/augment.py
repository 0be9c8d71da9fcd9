"""Variants of an asset: turned or mirrored about the vertical, and recoloured."""

from dataclasses import dataclass
from itertools import permutations, product

import numpy as np
import torch
from torch import Tensor

from texbender.arrays import Array
from texbender.models.autoencoder import shape_features
from texbender.voxels.dual_grid import DualGrid
from texbender.voxels.sparse import Voxels

_CHANNEL_ORDERS = [list(order) for order in permutations(range(3))]
# Restyling, so that an autoencoder meets more materials than a corpus has. Shares are of the samples, colours are sRGB
# from 0 to 1, and a lone number for a random change is its standard deviation.
_MIXED_SHARE = 0.5
_CONTRAST = (0.6, 1.4)
_CHANNEL_MIXING = 0.25
_BRIGHTNESS_SHIFT = 0.12
_TINT_SHIFT = 0.08
_WAVY_SHARE = 0.4  # these get slow waves, so that a plain asset teaches more than one colour
_WAVE_NUMBER = 0.1  # radians a voxel
_WAVE_HEIGHT = 0.25
_WAVE_PHASE = 7  # radians: about a whole turn
_METAL_SHARE = 0.15  # these get metal where the colour differs from the rest, as on real objects
_METAL_EDGE_SHARPNESS = 20  # logits for each unit of colour
_METAL_ROUGHNESS = (0.2, 0.6)
# A patch's mean is drawn from this range, which leaves room for its detail.
_PATCH_LEAST = 0.05
_PATCH_SPAN = 0.9
_PATCH_FREEDOM = (1, 1, 1, 0.3, 0.7, 0.1)  # how far each channel moves; real metallic and alpha vary little


@dataclass(frozen=True)
class TurnedGrid:
    """An asset's dual grid, after a turn."""

    voxels: Voxels
    source: Tensor  # [N]: each voxel's row in the asset as stored
    shape: Tensor  # [N, 6], the shape encoder's input


@dataclass(frozen=True)
class Variant:
    """Only what a stored picture can follow: the grid's own symmetries, and exchanged colour channels."""

    flips: tuple[bool, bool] = (False, False)
    swaps: bool = False
    channels: tuple[int, ...] = (0, 1, 2)

    @classmethod
    def drawn(cls, random: np.random.Generator) -> "Variant":
        """Return one that is chosen by `random`."""
        x, y, swaps, recolours = (random.random(4) < 0.5).tolist()
        return cls((x, y), swaps, tuple(_CHANNEL_ORDERS[random.integers(len(_CHANNEL_ORDERS)) if recolours else 0]))

    @property
    def mirrors(self) -> bool:
        """Whether a picture must be flipped to follow it."""
        return bool((sum(self.flips) + self.swaps) % 2)

    def turned(self, grid: DualGrid, resolution: int, device: torch.device) -> TurnedGrid:
        """Return a dual `grid` of this `resolution`, turned and sorted anew, on `device`."""
        coords = grid.coords.astype(np.int64)
        offsets = grid.offsets.copy()
        flags = grid.flags.astype(bool)
        steps = np.array([resolution**2, resolution, 1])
        for axis in np.flatnonzero(self.flips):
            # A flag belongs to the edge on a voxel's far side, which a mirror hands to its neighbour.
            keys = coords @ steps
            order = np.argsort(keys)
            behind = order[np.searchsorted(keys, keys - steps[axis], sorter=order).clip(0, len(keys) - 1)]
            present = (keys[behind] == keys - steps[axis]) & (coords[:, axis] > 0)
            flags = np.where(np.arange(3) == axis, flags, flags[behind] & present[:, None])
            coords[:, axis] = resolution - 1 - coords[:, axis]
            offsets[:, axis] = 1 - offsets[:, axis]
        axes = [1, 0, 2] if self.swaps else [0, 1, 2]
        source = np.argsort(coords[:, axes] @ steps)
        parts = [torch.as_tensor(values[source][:, axes]).to(device) for values in (coords, offsets, flags)]
        return TurnedGrid(Voxels.single(parts[0]), torch.as_tensor(source).to(device), shape_features(*parts[1:]))

    def recoloured(self, values: Tensor) -> Tensor:
        """Return `values` [..., C], which have colour first, with the colour channels exchanged."""
        return values[..., [*self.channels, *range(3, values.shape[-1])]]

    def picture(self, rgba: Array) -> Array:
        """Return the picture `rgba` [H, W, 4] as it would show this variant."""
        return np.ascontiguousarray((rgba[:, ::-1] if self.mirrors else rgba)[..., [*self.channels, 3]])


TURNS = [Variant((x, y), swaps) for x, y, swaps in product((False, True), repeat=3)]
"""The grid's eight symmetries about the vertical."""


def restyled(attributes: Tensor, voxels: Voxels, random: np.random.Generator) -> Tensor:
    """Vary a material, for autoencoders, which need no picture of it.

    Args:
        attributes: [N, 6], from 0 to 1.
        voxels: Where they are.
        random: Chooses the changes.

    Returns:
        Attributes [N, 6] in other colours, and at times partly metal.
    """
    colour = attributes[:, :3]
    metal_rough = attributes[:, 3:].clone()
    mean = colour.mean(0)
    if random.random() < _MIXED_SHARE:
        mixing = np.eye(3) * random.uniform(*_CONTRAST) + random.normal(0, _CHANNEL_MIXING, (3, 3))
        shift = random.normal(0, _BRIGHTNESS_SHIFT) + random.normal(0, _TINT_SHIFT, 3)
        colour = (colour - mean) @ colour.new_tensor(mixing) + mean + colour.new_tensor(shift)
    if random.random() < _WAVY_SHARE:
        phase = voxels.coords[:, 1:].float() @ colour.new_tensor(random.normal(0, _WAVE_NUMBER, (3, 3)))
        colour = colour + _WAVE_HEIGHT * (phase + colour.new_tensor(random.uniform(0, _WAVE_PHASE, 3))).sin()
    if random.random() < _METAL_SHARE:
        direction = colour.new_tensor(random.normal(0, _METAL_EDGE_SHARPNESS, 3))
        is_metal = ((attributes[:, :3] - mean) @ direction + random.normal()).sigmoid()
        metal_rough[:, 0] = is_metal
        metal_rough[:, 1] = torch.lerp(
            metal_rough[:, 1], metal_rough.new_tensor(random.uniform(*_METAL_ROUGHNESS)), is_metal
        )
    return torch.cat([colour, metal_rough], 1).clamp(0, 1)


def patchwork(attributes: Tensor, voxels: Voxels, halvings: int) -> Tensor:
    """Give each token another mean material, for networks that cannot see from one token to the next.

    Args:
        attributes: [N, 6], from 0 to 1.
        voxels: Where they are.
        halvings: From voxels to tokens.

    Returns:
        Attributes [N, 6].
    """
    token = voxels.tokens_of_voxels(halvings)
    chances = torch.rand(int(token.max()) + 1, attributes.shape[1], device=token.device)
    shift = _PATCH_LEAST + _PATCH_SPAN * chances - attributes.mean(0)
    shift *= shift.new_tensor(_PATCH_FREEDOM) * torch.rand_like(shift[:, :1]).sqrt()
    return (attributes + shift[token]).clamp(0, 1)
