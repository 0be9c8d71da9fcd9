"""Sparse voxel sets on a device: their neighbours, their parents, and trilinear sampling."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import product

import torch
import torch.nn.functional as F
from torch import Tensor

OFFSETS = 27  # of a 3×3×3 kernel. Offset 26 − k is the opposite of offset k.
CENTRE = 13
CHILDREN = 8  # slots in a voxel, for those of the next finer level
_SIDE = 4096  # per axis in a key, with room for one step outside the grid
_STRIDES = (_SIDE**3, _SIDE**2, _SIDE, 1)
_OFFSET_KEYS = [(x * _SIDE + y) * _SIDE + z for x, y, z in product((-1, 0, 1), repeat=3)]

Link = tuple[int, Tensor, Tensor]
"""A kernel offset, the voxels that receive through it, and those that give."""


def _keys(coords: Tensor) -> Tensor:
    item, x, y, z = (coords.long() + 1).unbind(-1)
    return ((item * _SIDE + x) * _SIDE + y) * _SIDE + z


def _place(parent: Tensor, coords: Tensor) -> Tensor:
    x, y, z = (coords[:, 1:] & 1).unbind(1)
    return CHILDREN * parent + x + 2 * y + 4 * z


@dataclass(frozen=True)
class Packing:
    """How a level's voxels sit in the next coarser one's."""

    parents: "Voxels"
    place: Tensor  # [N]: 8 · parent + the child's slot, with x fastest


@dataclass(frozen=True)
class Trilinear:
    """Fixed sample positions, ready to gather any values. Gradients reach the values only."""

    index: Tensor  # [P, 8]
    weight: Tensor  # [P, 8], all zero where no voxel is near

    def __call__(self, values: Tensor) -> Tensor:
        """Return the voxels' `values` [N, C] at the positions, as [P, C]."""
        weight = self.weight.to(values.dtype)
        if not values.is_cpu:  # a GPU wants few launches, and a CPU small temporaries
            around = values.index_select(0, self.index.flatten()).unflatten(0, self.index.shape)
            return (around * weight[..., None]).sum(1)
        corners = zip(self.index.T, weight.T, strict=True)
        return sum((values.index_select(0, index) * share[:, None] for index, share in corners), values.new_zeros(()))


@dataclass(frozen=True)
class Voxels:
    """A batch of sparse grids. What is derived from the coordinates is computed once, and kept."""

    coords: Tensor  # [N, 4]: item, x, y, z, sorted

    @classmethod
    def single(cls, coords: Tensor) -> "Voxels":
        """Return a batch of one item, from its sorted `coords` [N, 3]."""
        return cls(F.pad(coords, (1, 0)))

    @classmethod
    def packed(cls, items: "Sequence[Voxels]") -> "Voxels":
        """Return single `items` as one batch."""
        batch = cls(torch.cat([F.pad(item.coords[:, 1:], (1, 0), value=number) for number, item in enumerate(items)]))
        vars(batch)["sizes"] = tuple(map(len, items))  # counting them would wait for the device
        return batch

    @classmethod
    def unsorted(cls, coords: Tensor, sizes: tuple[int, ...]) -> "Voxels":
        """Return items of known `sizes`, whose `coords` [N, 4] are in any order within each.

        Neighbours and points cannot be looked up in these.
        """
        voxels = cls(coords)
        vars(voxels)["sizes"] = sizes
        return voxels

    def attach(self, parents: "Voxels", parent: Tensor) -> None:
        """Give each voxel's `parent` [N], a row of `parents`, so that these need not be found."""
        vars(self)["packing"] = Packing(parents, _place(parent, self.coords))

    def __len__(self) -> int:
        return len(self.coords)

    @cached_property
    def sizes(self) -> tuple[int, ...]:
        """How many voxels each item has."""
        return tuple(torch.bincount(self.coords[:, 0].cpu()).tolist())

    @cached_property
    def keys(self) -> Tensor:
        """[N]: one number for each voxel, which sorts as its coordinates do."""
        return _keys(self.coords)

    @cached_property
    def input_rows(self) -> Tensor:
        """[27, N]: each voxel's neighbour at each of a kernel's offsets, or -1."""
        rows = []
        for step in _OFFSET_KEYS:
            index, present = self._find(self.keys + step)
            rows.append(torch.where(present, index, -1).int())
        return torch.stack(rows)

    @property
    def output_rows(self) -> Tensor:
        """[27, N]: the voxel whose neighbour each voxel is, at each of a kernel's offsets, or -1."""
        return self.input_rows.flip(0)

    @cached_property
    def neighbours(self) -> list[tuple[Tensor, Tensor]]:
        """For each offset before the centre: the voxels that have a neighbour there, and those neighbours."""
        pairs = []
        for step in _OFFSET_KEYS[:CENTRE]:
            index, present = self._find(self.keys + step)
            pairs.append((present.nonzero()[:, 0], index[present]))
        return pairs

    @property
    def links(self) -> list[Link]:
        """For all offsets but the centre."""
        links = []
        for offset, (own, other) in enumerate(self.neighbours):
            links += [(offset, own, other), (OFFSETS - 1 - offset, other, own)]
        return links

    @cached_property
    def packing(self) -> Packing:
        """The next coarser level, and each voxel's place in it."""
        halved = torch.cat([self.coords[:, :1], self.coords[:, 1:] // 2], 1)
        keys = _keys(halved)
        # On MPS, unique gives a wrong inverse for keys above 2²⁴ in some versions of torch.
        keys, parent = torch.unique(keys.cpu() if keys.is_mps else keys, return_inverse=True)
        coords = torch.stack([keys // stride % _SIDE - 1 for stride in _STRIDES], 1)
        return Packing(Voxels(coords.to(halved.device)), _place(parent.to(halved.device), self.coords))

    def pyramid(self, halvings: int) -> list["Voxels"]:
        """Return this set, then its parents, and so on, for so many `halvings`."""
        return [self, *self.packing.parents.pyramid(halvings - 1)] if halvings else [self]

    def tokens_of_voxels(self, halvings: int) -> Tensor:
        """Return [N]: each voxel's ancestor so many `halvings` up, as a row of that level."""
        row = torch.arange(len(self), device=self.coords.device)
        for level in self.pyramid(halvings)[:-1]:
            row = level.packing.place[row] // CHILDREN
        return row

    def trilinear(self, points: Tensor, item: int = 0) -> Trilinear:
        """Return a sampler of one `item` at `points` [P, 3], in grid units.

        Absent voxels are left out, and the other weights rescaled.
        """
        low = (points - 0.5).floor()
        beyond = points - 0.5 - low
        # Neighbouring pixels mostly lie in one cell, whose corners are then looked up once.
        cells, cell = _keys(F.pad(low.long(), (1, 0), value=item)).unique_consecutive(return_inverse=True)
        steps = cells.new_tensor([(x * _SIDE + y) * _SIDE + z for x, y, z in product((0, 1), repeat=3)])
        index, present = (found.index_select(0, cell) for found in self._find(cells[:, None] + steps))
        along_x, along_y, along_z = torch.stack([1 - beyond.T, beyond.T], 1)
        weight = (along_x[:, None, None] * along_y[:, None] * along_z).flatten(0, 2).T.contiguous() * present
        return Trilinear(index, weight / weight.sum(1, keepdim=True).clamp_min(1e-12))

    def _find(self, keys: Tensor) -> tuple[Tensor, Tensor]:
        index = torch.searchsorted(self.keys, keys).clamp_max(len(self) - 1)
        return index, self.keys[index] == keys
