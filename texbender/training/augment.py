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


@dataclass(frozen=True)
class Turned:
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
        x, y, swaps, recolours = (random.random(4) < 0.5).tolist()
        return cls((x, y), swaps, tuple(_CHANNEL_ORDERS[random.integers(6) if recolours else 0]))

    @property
    def mirrors(self) -> bool:
        return bool((sum(self.flips) + self.swaps) % 2)

    def turned(self, grid: DualGrid, resolution: int, device: torch.device) -> Turned:
        coords, offsets, flags = grid.coords.astype(np.int64), grid.offsets.copy(), grid.flags.astype(bool)
        steps = np.array([resolution**2, resolution, 1])
        for axis in np.flatnonzero(self.flips):
            # A flag belongs to the edge on a voxel's far side, which a mirror hands to its neighbour.
            keys = coords @ steps
            order = np.argsort(keys)
            behind = order[np.searchsorted(keys, keys - steps[axis], sorter=order).clip(0, len(keys) - 1)]
            present = (keys[behind] == keys - steps[axis]) & (coords[:, axis] > 0)
            flags = np.where(np.arange(3) == axis, flags, flags[behind] & present[:, None])
            coords[:, axis], offsets[:, axis] = resolution - 1 - coords[:, axis], 1 - offsets[:, axis]
        axes = [1, 0, 2] if self.swaps else [0, 1, 2]
        source = np.argsort(coords[:, axes] @ steps)
        parts = [torch.as_tensor(values[source][:, axes]).to(device) for values in (coords, offsets, flags)]
        return Turned(Voxels.single(parts[0]), torch.as_tensor(source).to(device), shape_features(*parts[1:]))

    def recoloured(self, values: Tensor) -> Tensor:
        """[..., C], with colour first."""
        return values[..., [*self.channels, *range(3, values.shape[-1])]]

    def picture(self, rgba: Array) -> Array:
        return np.ascontiguousarray((rgba[:, ::-1] if self.mirrors else rgba)[..., [*self.channels, 3]])


TURNS = [Variant((x, y), swaps) for x, y, swaps in product((False, True), repeat=3)]
"""The grid's eight symmetries about the vertical."""


def restyled(attributes: Tensor, voxels: Voxels, random: np.random.Generator) -> Tensor:
    """Attributes [N, 6] from 0 to 1 in any other colours and finish, for autoencoders, which need no picture."""
    colour, finish = attributes[:, :3], attributes[:, 3:].clone()
    mean = colour.mean(0)
    if random.random() < 0.5:
        mixing = np.eye(3) * random.uniform(0.6, 1.4) + random.normal(0, 0.25, (3, 3))
        shift = random.normal(0, 0.12) + random.normal(0, 0.08, 3)
        colour = (colour - mean) @ colour.new_tensor(mixing) + mean + colour.new_tensor(shift)
    if random.random() < 0.4:  # slow waves, so that a plain asset teaches more than one colour
        phase = voxels.coords[:, 1:].float() @ colour.new_tensor(random.normal(0, 0.1, (3, 3)))
        colour = colour + 0.25 * (phase + colour.new_tensor(random.uniform(0, 7, 3))).sin()
    if random.random() < 0.15:  # metal where the colour differs from the rest, as on real objects
        region = ((attributes[:, :3] - mean) @ colour.new_tensor(random.normal(0, 20, 3)) + random.normal()).sigmoid()
        finish[:, 0], finish[:, 1] = (
            region,
            torch.lerp(finish[:, 1], finish.new_tensor(random.uniform(0.2, 0.6)), region),
        )
    return torch.cat([colour, finish], 1).clamp(0, 1)


def patchwork(attributes: Tensor, voxels: Voxels, halvings: int) -> Tensor:
    """With another mean material for each token, for networks that cannot see from one token to the next."""
    token = voxels.tokens_of_voxels(halvings)
    shift = 0.05 + 0.9 * torch.rand(int(token.max()) + 1, 6, device=token.device) - attributes.mean(0)
    shift *= shift.new_tensor([1, 1, 1, 0.3, 0.7, 0.1]) * torch.rand_like(shift[:, :1]).sqrt()
    return (attributes + shift[token]).clamp(0, 1)
