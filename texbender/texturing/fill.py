"""The projected and completed picture as voxels: what a small model starts from, and corrects."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from texbender.arrays import Array, to_srgb, unit
from texbender.recovery.observation import MATTE_ROUGHNESS
from texbender.recovery.surface import RAY_OFFSET, Surface
from texbender.texturing.operator import VoxelField
from texbender.voxels.sparse import Trilinear

FILL_POINTS = 16_000
_EXPOSURE_RAYS = 6


@dataclass(frozen=True)
class Splat:
    """Averages values at surface points into voxels. Surface that is hidden inside the mesh has little say."""

    sampler: Trilinear
    say: Tensor  # [P]
    field: VoxelField

    @classmethod
    def of(cls, field: VoxelField, surface: Surface, face: Array, points: Array) -> "Splat":
        say = torch.as_tensor(exposure(surface, face, points) + 0.01, dtype=torch.float32)
        return cls(field.at(points), say.to(field.voxels.coords.device), field)

    def __call__(self, values: Array) -> Tensor:
        """[P, C] to [N, C]. A voxel that no point reaches takes after its neighbours."""
        rows = torch.as_tensor(np.c_[values, np.ones(len(values))], dtype=torch.float32).to(self.say.device)
        rows = rows * self.say[:, None]
        total = 1e-9 * rows.mean(0).repeat(len(self.field.voxels), 1)
        for index, weight in zip(self.sampler.index.T, self.sampler.weight.T, strict=True):
            total.index_add_(0, index, rows * weight[:, None])
        for own, other in 2 * self.field.voxels.neighbours:
            total.index_add_(0, own, 1e-3 * total[other]).index_add_(0, other, 1e-3 * total[own])
        return total[:, :-1] / total[:, -1:]

    def colours(self, linear: Array) -> Tensor:
        """[N, 3] sRGB."""
        return self(to_srgb(linear.clip(0, 1)))


def exposure(surface: Surface, face: Array, points: Array) -> Array:
    """[P]: the share of directions from which each point can be seen."""
    normals = surface.normals[face]
    scatter = unit(np.random.default_rng(0).normal(size=(_EXPOSURE_RAYS, *points.shape)))
    origins = points + RAY_OFFSET * normals
    return 1 - np.mean([surface.caster.blocked(origins, unit(normals + 0.99 * offset)) for offset in scatter], 0)


def matte_material(colours: Tensor) -> Tensor:
    """Attributes [N, 6] from sRGB colours [N, 3]."""
    return torch.cat([colours, colours.new_tensor([0, MATTE_ROUGHNESS, 1]).expand(len(colours), 3)], 1)
