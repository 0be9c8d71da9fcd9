"""The voxels that some of a decoder's outputs depend on, block by block, so that the rest need not be decoded."""

from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

from texbender.voxels.sparse import CENTRE, CHILDREN, OFFSETS, Link, Voxels


@dataclass(frozen=True)
class PartialConv:
    """One convolution, from some of a level's voxels to fewer. Its outputs are the first of its inputs."""

    level: Voxels
    inputs: Tensor  # the voxels that it reads, by their numbers in the level
    outputs: int  # how many of those it gives

    @classmethod
    def for_outputs(cls, level: Voxels, outputs: Tensor) -> "PartialConv":
        """Return the convolution that gives the `level`'s voxels numbered `outputs`, in that order."""
        neighbours = level.input_rows.index_select(1, outputs).flatten().long()
        is_extra = torch.zeros(len(level) + 1, dtype=torch.bool, device=outputs.device)
        is_extra[neighbours] = True  # the -1 of a missing neighbour lands on the spare place at the end
        is_extra[outputs] = False
        return cls(level, torch.cat([outputs, is_extra[:-1].nonzero()[:, 0]]), len(outputs))

    def __len__(self) -> int:
        return self.outputs

    @property
    def input_rows(self) -> Tensor:
        """[27, outputs]: the input row that each output reads at each offset, or -1."""
        outputs = self.inputs[: self.outputs]
        return _rows_among(self.inputs, self.level)[self.level.input_rows.index_select(1, outputs)]

    @property
    def output_rows(self) -> Tensor:
        """[27, inputs]: the output row that reads each input at each offset, or -1."""
        outputs = self.inputs[: self.outputs]
        return _rows_among(outputs, self.level)[self.level.input_rows.index_select(1, self.inputs).flip(0)]

    @cached_property
    def links(self) -> list[Link]:
        """For all offsets but the centre."""
        input_rows = self.input_rows
        links = []
        for offset in range(OFFSETS):
            if offset != CENTRE:
                targets = (input_rows[offset] >= 0).nonzero()[:, 0]
                links.append((offset, targets, input_rows[offset, targets].long()))
        return links


@dataclass(frozen=True)
class PartialUpsampling:
    """One up block."""

    parents: PartialConv
    place: Tensor  # for each child: 8 · its parent + its slot
    children: PartialConv


@dataclass(frozen=True)
class Cone:
    """A receptive field: all that a decoder must compute for some of its finest voxels."""

    tokens: Tensor  # the latent's rows that are needed
    blocks: list[PartialConv | PartialUpsampling]  # in the decoder's order
    outputs: Tensor  # the finest voxels that come out

    @classmethod
    def of(cls, voxels: Voxels, wanted: Tensor, plain_blocks: list[int]) -> "Cone":
        """Work back through the decoder from its outputs.

        Args:
            voxels: The finest level.
            wanted: Numbers of some of those voxels, in any order and with repeats.
            plain_blocks: How many plain blocks each level has, from the coarsest.

        Returns:
            The cone.
        """
        outputs = _distinct(wanted, voxels)
        needed = outputs
        blocks: list[PartialConv | PartialUpsampling] = []
        finer = voxels
        for level, count in zip(voxels.pyramid(len(plain_blocks) - 1), plain_blocks[::-1], strict=True):
            if level is not voxels:
                upsampling = _upsampling(level, finer, needed)
                blocks.append(upsampling)
                needed = upsampling.parents.inputs
            for _ in range(count):
                region = PartialConv.for_outputs(level, needed)
                blocks.append(region)
                needed = region.inputs
            finer = level
        return cls(needed, blocks[::-1], outputs)


def _upsampling(level: Voxels, finer: Voxels, outputs: Tensor) -> PartialUpsampling:
    children = PartialConv.for_outputs(finer, outputs)
    place = finer.packing.place[children.inputs]
    parent = place // CHILDREN
    chosen = _distinct(parent, level)
    row = _rows_among(chosen, level)[parent].long()
    return PartialUpsampling(PartialConv.for_outputs(level, chosen), CHILDREN * row + place % CHILDREN, children)


def _distinct(numbers: Tensor, level: Voxels) -> Tensor:
    is_named = torch.zeros(len(level), dtype=torch.bool, device=numbers.device)
    return is_named.index_fill_(0, numbers.flatten(), True).nonzero()[:, 0]


def _rows_among(some: Tensor, level: Voxels) -> Tensor:
    """[N + 1]: each of the level's voxels' row in `some`, or -1. The last is for the -1 of a missing voxel."""
    rows = torch.full((len(level) + 1,), -1, dtype=torch.int32, device=some.device)
    rows[some] = torch.arange(len(some), dtype=torch.int32, device=some.device)
    return rows
