"""What projection knows, in the forms that a model can use: as voxels, and as colours to steer towards."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from texbender.appearance.observation import SURE
from texbender.arrays import Array, smoothstep, to_srgb, unit
from texbender.completion.completer import CompletionTask
from texbender.geometry.surface import RAY_OFFSET, Surface
from texbender.material import Material
from texbender.texturing.operator import ColourHints, VoxelField
from texbender.voxels.sparse import Trilinear

FILL_POINTS = 16_000
_EXPOSURE_RAYS = 6
_HIDDEN_INFLUENCE = 0.01  # of surface that no ray leaves, against 1 for surface in the open
_NEIGHBOUR_INFLUENCE = 1e-3  # so small that it matters only to a voxel that no point reaches
_MATTE_MATERIAL = (0.0, 0.8, 1.0)  # metallic, roughness and alpha of the fills that correcting models trained on
# How hard a copy and a spread colour steer, against the same area of picture. Chosen on the validation split.
_COPY_PULL = 0.5
_SPREAD_PULL = 0.2
_LEAST_SEEN_SHARE = 0.1  # of the surface; or a close-up's few pixels would stand for all of it
_RAY_SCATTER = 0.99  # just under a unit vector, which gives cosine-weighted directions and never a zero one


@dataclass(frozen=True)
class Splat:
    """Averages values at surface points into voxels. Surface that is hidden inside the mesh has little influence."""

    sampler: Trilinear
    influence: Tensor  # [P]
    field: VoxelField

    @classmethod
    def of(cls, field: VoxelField, surface: Surface, face: Array, points: Array) -> "Splat":
        """Prepare to average values into voxels.

        Args:
            field: The voxels.
            surface: The mesh, to tell which points are hidden.
            face: [P], each point's.
            points: [P, 3], in the unit frame.

        Returns:
            The splat.
        """
        influence = torch.as_tensor(exposure(surface, face, points) + _HIDDEN_INFLUENCE, dtype=torch.float32)
        return cls(field.at(points), influence.to(field.voxels.coords.device), field)

    def __call__(self, values: Array) -> Tensor:
        """[P, C] to [N, C]. A voxel that no point reaches takes after its neighbours."""
        rows = torch.as_tensor(np.c_[values, np.ones(len(values))], dtype=torch.float32).to(self.influence.device)
        rows = rows * self.influence[:, None]
        total = 1e-9 * rows.mean(0).repeat(len(self.field.voxels), 1)
        for index, weight in zip(self.sampler.index.T, self.sampler.weight.T, strict=True):
            total.index_add_(0, index, rows * weight[:, None])
        for own, other in 2 * self.field.voxels.neighbours:
            total.index_add_(0, own, _NEIGHBOUR_INFLUENCE * total[other]).index_add_(
                0, other, _NEIGHBOUR_INFLUENCE * total[own]
            )
        return total[:, :-1] / total[:, -1:]

    def colours(self, linear: Array) -> Tensor:
        """Return the voxels' sRGB colours [N, 3], from the points' `linear` ones [P, 3]."""
        return self(to_srgb(linear))


@dataclass(frozen=True)
class Projection:
    """The texels as the pictures and their copies paint them."""

    face: Array  # [P]
    points: Array  # [P, 3]
    material: Material
    confidence: Array  # [P]: how well the pictures show each
    copied: Array  # [P], from 0 to 1: how far an unseen point's colour is a trusted copy of seen ones

    @classmethod
    def of(cls, task: CompletionTask) -> "Projection":
        """What the completers so far have made of `task`."""
        assert task.earlier is not None
        copied = np.broadcast_to(task.earlier.confidence, len(task.face))
        return cls(task.face, task.points, task.earlier.material, task.seen.confidence, copied)

    @property
    def colour(self) -> Array:
        """[P, 3], linear."""
        return self.material["base_color"]

    def shares(self, texels: Array | slice = slice(None)) -> tuple[Array, Array]:
        """Return how much of the colour of `texels` is the pictures' own, and how much a trusted copy.

        The rest is spread.
        """
        pictured = smoothstep(self.confidence[texels], 0, SURE)
        return pictured, (1 - pictured) * self.copied[texels]


@dataclass(frozen=True)
class ProjectedVoxels:
    """A projection, at enough random texels to stand for it on a model's grid."""

    projection: Projection
    texels: Array
    splat: Splat

    @classmethod
    def of(cls, projection: Projection, field: VoxelField, surface: Surface) -> "ProjectedVoxels":
        """Return `projection` on the voxels of `field`. `surface` tells which texels are hidden."""
        texels = np.random.default_rng(0).integers(len(projection.face), size=2 * FILL_POINTS)
        return cls(projection, texels, Splat.of(field, surface, projection.face[texels], projection.points[texels]))

    def colours(self) -> Tensor:
        """[N, 3] sRGB."""
        return self.splat.colours(self.projection.colour[self.texels])

    def material(self) -> tuple[Tensor, Tensor]:
        """Return matte attributes [N, 6], and how well the pictures show each voxel [N]."""
        return matte_material(self.colours()), self.splat(self.projection.confidence[self.texels, None])[:, 0]

    def metallic_roughness(self) -> Tensor:
        """[N, 2]: the estimated metallic and roughness."""
        material = self.projection.material
        return self.splat(np.c_[material["metallic"][self.texels], material["roughness"][self.texels]])

    def hints(self, pixels: float, with_spread: bool) -> ColourHints:
        """Turn the unseen side's colours into targets.

        Args:
            pixels: How many the pictures have on the object; the hints are weighted to stand beside those.
            with_spread: Whether spread colours pull too, weakly, and not only copies.

        Returns:
            The hints.
        """
        influence = self.splat.influence
        pictured, copied = (torch.as_tensor(share).to(influence) for share in self.projection.shares(self.texels))
        pull = _COPY_PULL * copied + with_spread * _SPREAD_PULL * (1 - pictured - copied)
        seen_area = torch.maximum((influence * pictured).sum(), _LEAST_SEEN_SHARE * influence.sum())
        colours = torch.as_tensor(to_srgb(self.projection.colour[self.texels])).to(influence)
        return ColourHints(self.splat.sampler, colours, (pull * influence * pixels / seen_area)[:, None])


def exposure(surface: Surface, face: Array, points: Array) -> Array:
    """Return the share [P] of directions that see each of the `points` [P, 3], each on its `face` of `surface`."""
    normals = surface.normals[face]
    scatter = unit(np.random.default_rng(0).normal(size=(_EXPOSURE_RAYS, *points.shape)))
    origins = points + RAY_OFFSET * normals
    return 1 - np.mean(
        [surface.caster.blocked(origins, unit(normals + _RAY_SCATTER * offset)) for offset in scatter], 0
    )


def matte_material(colours: Tensor) -> Tensor:
    """Return attributes [N, 6], from sRGB `colours` [N, 3]."""
    return torch.cat([colours, colours.new_tensor(_MATTE_MATERIAL).expand(len(colours), 3)], 1)
