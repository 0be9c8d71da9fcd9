"""Sparse voxel sets on a device: their neighbours, their parents, and trilinear sampling."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import product

import torch
import torch.nn.functional as F
from torch import Tensor

CENTRE = 13  # of a 3×3×3 kernel's offsets
_SIDE = 4096  # per axis in a key, with room for one step outside the grid
_STRIDES = (_SIDE**3, _SIDE**2, _SIDE, 1)

Link = tuple[int, Tensor, Tensor]
"""A kernel offset, the voxels that receive through it, and those that give."""


def _keys(coords: Tensor) -> Tensor:
    return ((coords.long() + 1) * coords.new_tensor(_STRIDES, dtype=torch.long)).sum(-1)


@dataclass(frozen=True)
class Packing:
    parents: "Voxels"
    place: Tensor  # [N]: 8 · parent + the child's slot, with x fastest


@dataclass(frozen=True)
class Trilinear:
    """Fixed sample positions, ready to gather any values. Gradients reach the values only."""

    index: Tensor  # [P, 8]
    weight: Tensor  # [P, 8], all zero where no voxel is near

    def __call__(self, values: Tensor) -> Tensor:
        """[N, C] to [P, C]."""
        weight = self.weight.to(values.dtype)
        return sum(
            (values.index_select(0, self.index[:, k]) * weight[:, k, None] for k in range(8)), values.new_zeros(())
        )


@dataclass(frozen=True)
class Voxels:
    """What is derived from the coordinates is computed once, and kept."""

    coords: Tensor  # [N, 4]: item, x, y, z, sorted

    @classmethod
    def single(cls, coords: Tensor) -> "Voxels":
        return cls(F.pad(coords, (1, 0)))

    @classmethod
    def packed(cls, items: "Sequence[Voxels]") -> "Voxels":
        """Single sets as the items of one batch."""
        batch = cls(torch.cat([F.pad(item.coords[:, 1:], (1, 0), value=number) for number, item in enumerate(items)]))
        vars(batch)["sizes"] = tuple(map(len, items))  # counting them would wait for the device
        return batch

    @classmethod
    def unsorted(cls, coords: Tensor, sizes: tuple[int, ...]) -> "Voxels":
        """Items of known `sizes`, each in any order. Neighbours and points cannot be looked up in these."""
        voxels = cls(coords)
        vars(voxels)["sizes"] = sizes
        return voxels

    def attach(self, parents: "Voxels", parent: Tensor) -> None:
        """Give each voxel's row [N] among its `parents`, so that these need not be found."""
        x, y, z = (self.coords[:, 1:] & 1).unbind(1)
        vars(self)["packing"] = Packing(parents, 8 * parent + x + 2 * y + 4 * z)

    def __len__(self) -> int:
        return len(self.coords)

    @cached_property
    def sizes(self) -> tuple[int, ...]:
        return tuple(torch.bincount(self.coords[:, 0].cpu()).tolist())

    @cached_property
    def keys(self) -> Tensor:
        return _keys(self.coords)

    @cached_property
    def neighbours(self) -> list[tuple[Tensor, Tensor]]:
        """For the first 13 offsets of a 3×3×3 kernel: the voxels that have a neighbour there, and those neighbours.

        Offset 13 is the voxel itself, and offset 26 − k is offset k with the two exchanged.
        """
        pairs = []
        for x, y, z in list(product((-1, 0, 1), repeat=3))[:13]:
            index, present = self._find(self.keys + (x * _SIDE + y) * _SIDE + z)
            pairs.append((present.nonzero()[:, 0], index[present]))
        return pairs

    @property
    def links(self) -> list[Link]:
        """For all offsets but the centre."""
        pairs = enumerate(self.neighbours)
        return [link for k, (own, other) in pairs for link in ((k, own, other), (26 - k, other, own))]

    @cached_property
    def packing(self) -> Packing:
        item, position = self.coords[:, :1].long(), self.coords[:, 1:].long()
        keys, parent = torch.unique(_keys(torch.cat([item, position // 2], 1)), return_inverse=True)
        coords = torch.stack([keys // stride % _SIDE - 1 for stride in _STRIDES], 1)
        return Packing(Voxels(coords), 8 * parent + (position % 2 * position.new_tensor([1, 2, 4])).sum(1))

    def pyramid(self, halvings: int) -> list["Voxels"]:
        """This set, then its parents, and so on."""
        return [self, *self.packing.parents.pyramid(halvings - 1)] if halvings else [self]

    def trilinear(self, points: Tensor, item: int = 0) -> Trilinear:
        """At `points` [P, 3] in grid units. Absent voxels are left out, and the other weights rescaled."""
        low = (points - 0.5).floor()
        beyond = points - 0.5 - low
        base = _keys(F.pad(low.long(), (1, 0), value=item))
        indices, weights = [], []
        for corner in product((0, 1), repeat=3):
            index, present = self._find(base + (corner[0] * _SIDE + corner[1]) * _SIDE + corner[2])
            indices.append(index)
            weights.append((1 - (beyond - beyond.new_tensor(corner)).abs()).prod(1) * present)
        weight = torch.stack(weights, 1)
        return Trilinear(torch.stack(indices, 1), weight / weight.sum(1, keepdim=True).clamp_min(1e-12))

    def _find(self, keys: Tensor) -> tuple[Tensor, Tensor]:
        index = torch.searchsorted(self.keys, keys).clamp_max(len(self) - 1)
        return index, self.keys[index] == keys
