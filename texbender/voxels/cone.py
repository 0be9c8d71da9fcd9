"""The voxels that some of a decoder's outputs depend on, block by block, so that the rest need not be decoded."""

from dataclasses import dataclass

import torch
from torch import Tensor

from texbender.voxels.sparse import Link, Voxels


@dataclass(frozen=True)
class Region:
    """One convolution, from some of a level's voxels to fewer. Both are numbered from zero."""

    own: Tensor  # for each output, its own row among the inputs
    links: list[Link]
    inputs: int  # how many rows it reads


@dataclass(frozen=True)
class Growth:
    """One up block."""

    parents: Region
    place: Tensor  # for each child: 8 · its parent + its slot
    children: Region


@dataclass(frozen=True)
class Cone:
    tokens: Tensor  # the latent's rows that are needed
    blocks: list[Region | Growth]  # in the decoder's order
    outputs: Tensor  # the finest voxels that come out

    @classmethod
    def of(cls, voxels: Voxels, wanted: Tensor, plain_blocks: list[int]) -> "Cone":
        """`wanted` numbers some of the finest `voxels`. `plain_blocks` is by level, from the coarsest."""
        needed, blocks = _marked(len(voxels), wanted), list[Region | Growth]()
        outputs = needed.nonzero()[:, 0]
        finer = voxels
        for level, count in zip(voxels.pyramid(len(plain_blocks) - 1), plain_blocks[::-1], strict=True):
            if level is not voxels:
                children, needed = _widened(finer, needed)
                place = finer.packing.place[needed]
                chosen = _marked(len(level), place // 8)
                parents, needed = _widened(level, chosen)
                blocks.append(Growth(parents, 8 * _rows(chosen)[place // 8] + place % 8, children))
            for _ in range(count):
                region, needed = _widened(level, needed)
                blocks.append(region)
            finer = level
        return cls(needed.nonzero()[:, 0], blocks[::-1], outputs)


def _marked(count: int, some: Tensor) -> Tensor:
    return torch.zeros(count, dtype=torch.bool, device=some.device).index_fill_(0, some.flatten(), True)


def _rows(marked: Tensor) -> Tensor:
    return marked.cumsum(0) - 1


def _widened(level: Voxels, outputs: Tensor) -> tuple[Region, Tensor]:
    """The convolution that gives the marked `outputs`, and the inputs that it reads."""
    used = [(k, receiver[kept], giver[kept]) for k, receiver, giver in level.links for kept in [outputs[receiver]]]
    inputs = outputs | _marked(len(level), torch.cat([giver for *_, giver in used]))
    output_row, input_row = _rows(outputs), _rows(inputs)
    links = [(k, output_row[receiver], input_row[giver]) for k, receiver, giver in used]
    return Region(input_row[outputs], links, int(inputs.sum())), inputs
