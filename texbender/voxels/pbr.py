"""Materials averaged into the dual grid's voxels, as TRELLIS.2's training data holds them."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from PIL import Image

from texbender.arrays import Array, compiled, dot, interpolate, length, sum_by, unit
from texbender.assets.materials import REPEAT, Texture, bilinear
from texbender.assets.mesh import Mesh
from texbender.voxels.crossings import FIRST_CAPACITY, Occupancy, crossings_of, voxel_beside, voxel_number
from texbender.voxels.frame import to_grid

_ALPHA = 5  # its channel
_TEXTURE_SIDES = [1 << power for power in range(20)]  # a texture is resized to the nearest


@dataclass(frozen=True)
class MipMap:
    """A texture, filtered to any footprint."""

    pixels: Array  # [H, W, C] bytes
    wrap: tuple[int, int] = (REPEAT, REPEAT)
    nearest: bool = False

    @cached_property
    def levels(self) -> list[Array]:
        """Square, and each half the size of the one before."""
        longer = max(self.pixels.shape[:2])
        side = min(_TEXTURE_SIDES, key=lambda size: abs(size - longer))
        planes = [
            Image.fromarray(plane).resize((side, side), Image.Resampling.LANCZOS)
            for plane in self.pixels.transpose(2, 0, 1)
        ]
        levels = [np.dstack([np.asarray(plane) for plane in planes])]
        while side > 1 and not self.nearest:
            side //= 2
            levels.append((levels[-1].reshape(side, 2, side, 2, -1).sum((1, 3)) // 4).astype(np.uint8))
        return levels

    def sample(self, uv: Array, footprint: Array) -> Array:
        """[P, C] at `uv` [P, 2] with v pointing up, where a voxel is `footprint` [P] wide in UV units."""
        level = np.log2(np.maximum(footprint * len(self.levels[0]), 1)).clip(0, len(self.levels) - 1)
        values = np.zeros((len(uv), self.pixels.shape[2]))
        for number, pixels in enumerate(self.levels):
            weight = 1 - np.abs(level - number)
            own = np.flatnonzero(weight > 0)
            values[own] += weight[own, None] * bilinear(pixels, uv[own] * [1, -1] + [0, 1], self.wrap, self.nearest)
        return values


@dataclass(frozen=True)
class VoxelMaterial:
    """Channels are red, green, blue (as stored, not linear), metallic, roughness and alpha."""

    factors: Array = field(default_factory=lambda: np.array([0.8, 0.8, 0.8, 0.0, 0.5, 1.0]))
    maps: dict[int, MipMap] = field(default_factory=dict)  # by the first channel that each one fills
    alpha_mode: str = "OPAQUE"
    alpha_cutoff: float = 0.5

    def sample(self, uv: Array, footprint: Array) -> Array:
        """Return [P, 6] at `uv` [P, 2], where a voxel is `footprint` [P] wide in UV units."""
        values = np.tile(self.factors.astype(np.float64), (len(uv), 1))
        for channel, texture in self.maps.items():
            values[:, channel : channel + texture.pixels.shape[2]] *= texture.sample(uv, footprint)
        if self.alpha_mode == "MASK":
            values[:, _ALPHA] = values[:, _ALPHA] >= self.alpha_cutoff
        elif self.alpha_mode == "OPAQUE" and _ALPHA not in self.maps:
            values[:, _ALPHA] = 1
        return values


@dataclass(frozen=True)
class Contributions:
    """Each triangle contributes once to each voxel that it activates, from the point nearest the voxel's centre."""

    coords: Array  # [N, 3]
    edges: Array  # [F, 2, 3], from each face's first corner, in grid units
    face: Array  # [P]
    voxel: Array  # [P]
    weights: Array  # [P, 3] barycentric, in the face's plane but maybe outside it
    share: Array  # [P]

    @classmethod
    def of(cls, corners: Array, occupancy: Occupancy) -> "Contributions":
        """Return those of triangles with these `corners` [F, 3, 3], in grid units, to their `occupancy`."""
        coords = occupancy.coords()
        face, voxel = _contributions(corners, occupancy.bits, occupancy.before, occupancy.resolution).T
        edges = corners[:, 1:] - corners[:, :1]
        normal = np.cross(edges[:, 0], edges[:, 1])
        duals = np.stack([np.cross(edges[:, 1], normal), np.cross(normal, edges[:, 0])], 1)
        duals /= np.maximum(dot(normal, normal), 1e-30)[:, None, None]
        offset = coords[voxel] + 0.5 - corners[face, 0]
        along = dot(duals[face], offset[:, None])
        share = 1 - dot(offset, unit(normal)[face]) / occupancy.resolution
        return cls(coords, edges, face, voxel, np.c_[1 - along.sum(1), along], share)

    def average(self, values: Array) -> Array:
        """Return the voxels' bytes [N, 6], from the contributions' `values` [P, 6]."""
        total = sum_by(self.voxel, values * self.share[:, None], len(self.coords))
        return (total / np.bincount(self.voxel, self.share)[:, None] * 255 + 1e-6).clip(0, 255).astype(np.uint8)


def pbr_voxels(
    vertices: Array,
    faces: Array,
    corner_uv: Array,
    face_material: Array,
    materials: list[VoxelMaterial],
    resolution: int,
) -> tuple[Array, Array]:
    """Voxelise materials exactly as TRELLIS.2 does.

    Args:
        vertices: [V, 3], in the model's frame.
        faces: [F, 3].
        corner_uv: [F, 3, 2], with v pointing up.
        face_material: [F], each a number among the materials, or -1 for none.
        materials: The mesh's.
        resolution: The grid's side.

    Returns:
        Coordinates [N, 3], and attributes [N, 6] in bytes.
    """
    corners = to_grid(vertices, resolution)[faces]
    at = Contributions.of(corners, Occupancy.of(corners, resolution))
    uv = interpolate(corner_uv[at.face], at.weights)
    footprint = footprints(at.edges, corner_uv.astype(np.float64))[at.face]
    values = np.empty((len(at.face), 6))
    for number in np.unique(face_material):
        own = np.flatnonzero(face_material[at.face] == number)
        values[own] = (materials[number] if number >= 0 else VoxelMaterial()).sample(uv[own], footprint[own])
    return at.coords, at.average(values)


def gltf_attributes(mesh: Mesh, at: Contributions) -> Array:
    """Return bytes [N, 6]: the `mesh`'s materials as glTF defines them, filtered to the voxels of `at`."""
    mip_maps: dict[int, MipMap] = {}

    def filtered(texture: Texture, face: Array, weights: Array) -> Array:
        mip_map = mip_maps.setdefault(id(texture), MipMap(texture.pixels, texture.wrap, texture.nearest))
        uv = mesh.corner_uv(texture, face) * [1, -1] + [0, 1]
        return mip_map.sample(interpolate(uv, weights), footprints(at.edges[face], uv))

    inside = at.weights.clip(0)  # beyond a face's edge lies some other island, or another swatch of a palette
    return at.average(mesh.attributes(at.face, inside / inside.sum(1, keepdims=True), filtered))


def footprints(edges: Array, corner_uv: Array) -> Array:
    """Return a voxel's width [F] in UV units, from `edges` [F, 2, 3] in grid units and `corner_uv` [F, 3, 2]."""
    (du1, dv1), (du2, dv2) = (corner_uv[:, 1:] - corner_uv[:, :1]).transpose(1, 2, 0)[..., None]
    determinant = np.abs(du1 * dv2 - du2 * dv1)[:, 0]
    stretch = length(dv2 * edges[:, 0] - dv1 * edges[:, 1]) * length(du1 * edges[:, 1] - du2 * edges[:, 0])
    return np.where(determinant < 1e-6, 0, determinant / np.sqrt(stretch + 1e-60))


@compiled
def _contributions(corners: Array, bits: Array, before: Array, resolution: int) -> Array:
    """[n, 2]: each triangle with each voxel that it activates, once."""
    latest = np.full(before[-1], -1)
    found = np.empty((FIRST_CAPACITY, 4))
    pairs = np.empty((2 * before[-1] + 1, 2), np.int64)
    total = 0
    for face in range(len(corners)):
        found, count = crossings_of(corners[face], resolution, found)
        for crossing in found[:count]:
            for which in range(4):
                x, y, z = voxel_beside(crossing, which)
                voxel = voxel_number(bits, before, resolution, x, y, z)
                if latest[voxel] != face:
                    if total == len(pairs):
                        pairs = np.concatenate((pairs, pairs))
                    latest[voxel] = face
                    pairs[total, 0] = face
                    pairs[total, 1] = voxel
                    total += 1
    return pairs[:total]
