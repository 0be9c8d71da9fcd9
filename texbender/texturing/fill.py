"""What projection knows, in the forms that a model can use: as voxels, and as colours to steer towards."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from texbender.arrays import Array, smoothstep, to_srgb, unit
from texbender.recovery.observation import Seen
from texbender.recovery.surface import RAY_OFFSET, Surface
from texbender.texturing.bake import Canvas
from texbender.texturing.operator import ColourHints, VoxelField
from texbender.texturing.projection import Paint
from texbender.voxels.sparse import Trilinear

FILL_POINTS = 16_000
_EXPOSURE_RAYS = 6
_HIDDEN_SAY = 0.01  # of surface that no ray leaves, against 1 for surface in the open
_NEIGHBOUR_SAY = 1e-3  # so small that it matters only to a voxel that no point reaches
_MATTE_FINISH = (0.0, 0.8, 1.0)  # metallic, roughness and alpha of the fills that correcting models trained on
_SURE = 0.7  # the confidence from which a texel is the pictures' alone
# How hard a copy and a spread colour steer, against the same area of picture. Chosen on the validation split.
_COPY_PULL = 0.5
_SPREAD_PULL = 0.2
_LEAST_SEEN_SHARE = 0.1  # of the surface; or a close-up's few pixels would stand for all of it


@dataclass(frozen=True)
class Splat:
    """Averages values at surface points into voxels. Surface that is hidden inside the mesh has little say."""

    sampler: Trilinear
    say: Tensor  # [P]
    field: VoxelField

    @classmethod
    def of(cls, field: VoxelField, surface: Surface, face: Array, points: Array) -> "Splat":
        say = torch.as_tensor(exposure(surface, face, points) + _HIDDEN_SAY, dtype=torch.float32)
        return cls(field.at(points), say.to(field.voxels.coords.device), field)

    def __call__(self, values: Array) -> Tensor:
        """[P, C] to [N, C]. A voxel that no point reaches takes after its neighbours."""
        rows = torch.as_tensor(np.c_[values, np.ones(len(values))], dtype=torch.float32).to(self.say.device)
        rows = rows * self.say[:, None]
        total = 1e-9 * rows.mean(0).repeat(len(self.field.voxels), 1)
        for index, weight in zip(self.sampler.index.T, self.sampler.weight.T, strict=True):
            total.index_add_(0, index, rows * weight[:, None])
        for own, other in 2 * self.field.voxels.neighbours:
            total.index_add_(0, own, _NEIGHBOUR_SAY * total[other]).index_add_(0, other, _NEIGHBOUR_SAY * total[own])
        return total[:, :-1] / total[:, -1:]

    def colours(self, linear: Array) -> Tensor:
        """[N, 3] sRGB."""
        return self(to_srgb(linear))


@dataclass(frozen=True)
class Projection:
    """The texels as the pictures and their copies paint them."""

    canvas: Canvas
    paint: Paint
    seen: Seen

    def shares(self, texels: Array | slice = slice(None)) -> tuple[Array, Array]:
        """How much of each texel's colour is the pictures' own, and how much a trusted copy. The rest is spread."""
        pictured = smoothstep(self.seen.confidence[texels], 0, _SURE)
        copied = 0 if self.paint.copied is None else self.paint.copied[texels]
        return pictured, (1 - pictured) * copied


@dataclass(frozen=True)
class ProjectedVoxels:
    """A projection, at enough random texels to stand for it on a model's grid."""

    projection: Projection
    texels: Array
    splat: Splat

    @classmethod
    def of(cls, projection: Projection, field: VoxelField, surface: Surface) -> "ProjectedVoxels":
        canvas = projection.canvas
        texels = np.random.default_rng(0).integers(len(canvas.face), size=2 * FILL_POINTS)
        return cls(projection, texels, Splat.of(field, surface, canvas.face[texels], canvas.points[texels]))

    def colours(self) -> Tensor:
        """[N, 3] sRGB."""
        return self.splat.colours(self.projection.paint.colour[self.texels])

    def material(self) -> tuple[Tensor, Tensor]:
        """Matte attributes [N, 6], and how well the pictures show each voxel [N]."""
        return matte_material(self.colours()), self.splat(self.projection.seen.confidence[self.texels, None])[:, 0]

    def finish(self) -> Tensor:
        """[N, 2]: the estimated metallic and roughness."""
        paint = self.projection.paint
        return self.splat(np.c_[paint.metallic[self.texels], paint.roughness[self.texels]])

    def hints(self, pixels: float, with_spread: bool) -> ColourHints:
        """The unseen side's colours, weighted to stand beside pictures that have `pixels` on the object."""
        say = self.splat.say
        pictured, copied = (torch.as_tensor(share).to(say) for share in self.projection.shares(self.texels))
        pull = _COPY_PULL * copied + with_spread * _SPREAD_PULL * (1 - pictured - copied)
        seen_area = torch.maximum((say * pictured).sum(), _LEAST_SEEN_SHARE * say.sum())
        colours = torch.as_tensor(to_srgb(self.projection.paint.colour[self.texels])).to(say)
        return ColourHints(self.splat.sampler, colours, (pull * say * pixels / seen_area)[:, None])


def exposure(surface: Surface, face: Array, points: Array) -> Array:
    """[P]: the share of directions from which each point can be seen."""
    normals = surface.normals[face]
    scatter = unit(np.random.default_rng(0).normal(size=(_EXPOSURE_RAYS, *points.shape)))
    origins = points + RAY_OFFSET * normals
    return 1 - np.mean([surface.caster.blocked(origins, unit(normals + 0.99 * offset)) for offset in scatter], 0)


def matte_material(colours: Tensor) -> Tensor:
    """Attributes [N, 6] from sRGB colours [N, 3]."""
    return torch.cat([colours, colours.new_tensor(_MATTE_FINISH).expand(len(colours), 3)], 1)
