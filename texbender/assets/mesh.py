"""A file's triangles in one frame, and what its materials say at any point on them."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from texbender.arrays import Array, dot, interpolate, length, to_linear, to_srgb, unit
from texbender.assets.materials import Material, Texture, bilinear
from texbender.assets.topology import area_vectors

Sampler = Callable[[Texture, Array, Array], Array]
"""A texture's stored values [P, 4], given faces [P] and barycentric weights [P, 3]."""

Part = tuple[int, int]
"""A node's number, and that of a primitive of its mesh."""


@dataclass(frozen=True)
class Placement:
    """One use of a glTF primitive in the scene. An instanced primitive has several."""

    primitive: tuple[int, int]  # (mesh, primitive) in the document
    faces: slice
    has_uv: bool
    node: int
    mirrored: bool  # its transform turns its faces inside out
    hidden: bool = False  # by KHR_node_visibility, on its node or above
    kept: bool = False  # it is matched to the pictures, but keeps its old look

    @property
    def part(self) -> Part:
        """Its node's and its primitive's numbers, which GPU instances share."""
        return self.node, self.primitive[1]


@dataclass
class Mesh:
    """The default scene in its default pose, in the file's own frame and units."""

    vertices: Array  # [V, 3]
    faces: Array  # [F, 3]
    normals: Array  # [V, 3], zero where the file has none
    tangents: Array  # [V, 4], zero where the file has none
    colours: Array  # [V, 4], linear
    uvs: list[Array]  # [V, 2] for each UV set, v pointing down
    face_material: Array  # [F]; -1, the last material, is for faces that have none
    materials: list[Material]
    placements: list[Placement]
    strokes: list[Array] = field(default_factory=list)  # vertices of points [N, 1] and of line segments [N, 2]
    polygons: Array | None = None  # [F], rising: the polygon that each face was cut from; None if all were triangles
    vertex_ids: Array | None = None  # [V]: each vertex's number in the source file, or -1; None if it gave none

    @classmethod
    def bare(cls, vertices: Array, faces: Array, normals: Array) -> "Mesh":
        """A mesh of `vertices` [V, 3], `faces` [F, 3] and `normals` [V, 3] alone, in the default grey."""
        blank = np.zeros((len(vertices), 4), np.float32)
        return cls(vertices, faces, normals, blank, blank + 1, [], np.full(len(faces), -1), [Material()], [])

    @property
    def painted(self) -> list[Placement]:
        """The placements that get a new look."""
        return [placement for placement in self.placements if not placement.kept]

    @property
    def is_painted(self) -> Array:
        """[F]: whether each face gets a new look."""
        flags = np.zeros(len(self.faces), bool)
        for placement in self.painted:
            flags[placement.faces] = True
        return flags

    @property
    def face_nodes(self) -> Array:
        """[F]: each face's node."""
        return np.repeat([p.node for p in self.placements], [p.faces.stop - p.faces.start for p in self.placements])

    @cached_property
    def is_textured(self) -> bool:
        """Whether it has a look of its own: a base colour map, or colours that vary between vertices or materials."""
        materials = [self.material_of(placement) for placement in self.placements]
        has_map = any("base_colour" in material.textures for material in materials)
        has_several = len({material.base_colour[:3].tobytes() for material in materials}) > 1
        return has_map or has_several or bool((self.colours[:, :3] != self.colours[:1, :3]).any())

    def material_of(self, placement: Placement) -> Material:
        """The material that all of `placement`'s faces have."""
        return self.materials[self.face_material[placement.faces.start]]

    @cached_property
    def bounds(self) -> Array:
        """[2, 3]: the lowest and the highest corner of the triangles' box."""
        used = self.vertices[np.unique(self.faces)] if len(self.faces) else self.vertices
        return np.stack([used.min(0), used.max(0)])

    @cached_property
    def centre(self) -> Array:
        """[3]: the middle of `bounds`."""
        return self.bounds.mean(0)

    @cached_property
    def radius(self) -> float:
        """The distance from `centre` to the farthest corner of any face."""
        return float(length(self.vertices - self.centre)[self.faces].max())

    @cached_property
    def unit_vertices(self) -> Array:
        """The vertices in the unit frame: centred on the box, just inside the unit sphere."""
        return (self.vertices - self.centre) / self.radius

    @cached_property
    def see_through(self) -> Array:
        """[F]: whether a face's material may let through what is behind it."""
        return np.array([material.alpha_mode != "OPAQUE" for material in self.materials])[self.face_material]

    def scatter(self, faces: Array, count: int) -> tuple[Array, Array]:
        """Sample points uniformly by area, the same ones each time.

        Args:
            faces: The numbers of the faces to sample.
            count: How many points, P.

        Returns:
            Each point's face [P] and barycentric weights [P, 3].
        """
        area = np.cumsum(length(area_vectors(self.vertices[self.faces[faces]])))
        chosen = np.searchsorted(area, (np.arange(count) + 0.5) / count * area[-1])
        return faces[chosen], np.random.default_rng(0).dirichlet([1, 1, 1], count)

    def points(self, face: Array, weights: Array) -> Array:
        """[P, 3]: the positions at barycentric `weights` [P, 3] on `face` [P]."""
        return interpolate(self._at_corners(self.vertices, face), weights)

    def attributes(self, face: Array, weights: Array, sample: Sampler | None = None) -> Array:
        """Evaluate the materials at points on the surface.

        Args:
            face: Each point's face [P].
            weights: Its barycentric weights [P, 3].
            sample: How textures are read; by default, bilinearly at full size.

        Returns:
            [P, 6]: sRGB base colour, metallic, roughness and alpha.
        """
        result = np.empty((len(face), 6), np.float32)
        sample = sample or self.sampled
        for material, own in self._by_material(face):
            colour = self._base_colour(material, face[own], weights[own], sample)
            rough_metal = np.array([[material.roughness, material.metallic]])
            if texture := material.textures.get("metallic_roughness"):
                rough_metal = rough_metal * sample(texture, face[own], weights[own])[:, 1:3]
            alpha = {"BLEND": colour[:, 3], "MASK": colour[:, 3] >= material.alpha_cutoff}.get(material.alpha_mode, 1)
            result[own, :3] = to_srgb(colour[:, :3])
            result[own, 3:5] = rough_metal[:, ::-1]
            result[own, 5] = alpha
        return result

    def _base_colour(self, material: Material, face: Array, weights: Array, sample: Sampler) -> Array:
        """Linear RGBA [P, 4] before the alpha mode is applied."""
        # Vertex colours take the place of the default grey, and are not darkened by it.
        factor = material.base_colour if material is not self.materials[-1] or (self.colours == 1).all() else 1
        colour = factor * interpolate(self._at_corners(self.colours, face), weights)
        if texture := material.textures.get("base_colour"):
            stored = sample(texture, face, weights)
            colour *= np.c_[to_linear(stored[:, :3]), stored[:, 3]]
        return colour

    def stored_alpha(self, face: Array, weights: Array) -> Array:
        """[P]: alpha before any cutoff, at barycentric `weights` [P, 3] on `face` [P]; 1 on opaque materials."""
        alpha = np.ones(len(face), np.float32)
        for material, own in self._by_material(face):
            if material.alpha_mode != "OPAQUE":
                alpha[own] = self._base_colour(material, face[own], weights[own], self.sampled)[:, 3]
        return alpha

    def transmission(self, face: Array, weights: Array) -> Array:
        """[P]: the share of light that passes through, as through glass, at `weights` [P, 3] on `face` [P]."""
        result = np.zeros(len(face), np.float32)
        for material, own in self._by_material(face):
            result[own] = material.transmission
            if material.transmission and (texture := material.textures.get("transmission")):
                result[own] *= self.sampled(texture, face[own], weights[own])[:, 0]
        return result

    def emission(self, face: Array, weights: Array) -> Array:
        """[P, 3]: the linear light that the surface gives off, at barycentric `weights` [P, 3] on `face` [P]."""
        result = np.zeros((len(face), 3), np.float32)
        for material, own in self._by_material(face):
            result[own] = material.emission
            if texture := material.textures.get("emission"):
                result[own] *= to_linear(self.sampled(texture, face[own], weights[own])[:, :3])
        return result

    def shading_normals(self, face: Array, weights: Array, towards: Array) -> Array:
        """The file's vertex normals, or else the faces' own, bent by any normal maps.

        Args:
            face: Each point's face [P].
            weights: Its barycentric weights [P, 3].
            towards: Directions [P, 3] to the viewer. Normals are flipped to the side of the face that is seen.

        Returns:
            Unit normals [P, 3].
        """
        flat = self._face_normals.take(face, 0)
        given = unit(interpolate(self._at_corners(self.normals, face), weights))
        normals = np.where(length(given)[:, None] > 0.5, given, flat)
        side = np.where(dot(flat, towards) * dot(flat, normals) < 0, -1.0, 1.0)
        for material, own in self._by_material(face):
            if texture := material.textures.get("normal"):
                bend = self.sampled(texture, face[own], weights[own])[:, :3] * 2 - 1
                tangent, bitangent = self._tangent_frame(texture, face[own], weights[own], normals[own])
                sideways = material.normal_scale * (bend[:, :1] * tangent + bend[:, 1:2] * bitangent)
                normals[own] = unit(sideways + bend[:, 2:] * normals[own])
        return normals * side[:, None]

    def _tangent_frame(self, texture: Texture, face: Array, weights: Array, normals: Array) -> tuple[Array, Array]:
        """The tangent and bitangent [P, 3]: from the file's tangents, or else from the texture's UVs."""
        corners = self.faces[face]
        edges = self.unit_vertices[corners[:, 1:]] - self.unit_vertices[corners[:, :1]]
        uv = self.corner_uv(texture, face)
        (du1, dv1), (du2, dv2) = (uv[:, 1:] - uv[:, :1]).transpose(1, 2, 0)[..., None]
        winding = np.sign(du1 * dv2 - du2 * dv1)
        along_u = winding * (dv2 * edges[:, 0] - dv1 * edges[:, 1])
        against_v = winding * (du2 * edges[:, 0] - du1 * edges[:, 1])
        given = interpolate(self.tangents[corners], weights)
        has_tangent = np.abs(given[:, 3:]) > 0.5
        tangent = np.where(has_tangent, given[:, :3], along_u)
        tangent = unit(tangent - dot(tangent, normals)[:, None] * normals)
        bitangent = np.cross(normals, tangent)
        return tangent, bitangent * np.sign(np.where(has_tangent, given[:, 3:], dot(bitangent, against_v)[:, None]))

    def corner_uv(self, texture: Texture, face: Array) -> Array:
        """[P, 3, 2]: the UVs of the corners of each `face` [P], from `texture`'s own set and after its transform."""
        has_set = texture.uv_set < len(self.uvs)
        uv = self._at_corners(self.uvs[texture.uv_set], face) if has_set else np.zeros((len(face), 3, 2))
        return (uv.reshape(-1, 2) @ texture.transform[:, :2].T + texture.transform[:, 2]).reshape(-1, 3, 2)

    def sampled(self, texture: Texture, face: Array, weights: Array) -> Array:
        """[P, 4]: the values that `texture` stores, from 0 to 1, at barycentric `weights` [P, 3] on `face` [P]."""
        uv = interpolate(self.corner_uv(texture, face), weights)
        return bilinear(texture.pixels, uv, texture.wrap, texture.nearest)

    @cached_property
    def _face_normals(self) -> Array:
        return unit(area_vectors(self.unit_vertices[self.faces]))

    def _at_corners(self, values: Array, face: Array) -> Array:
        """[P, 3, C]: the vertices' `values` [V, C]. `take` is several times as quick as indexing."""
        return values.take(self.faces.take(face, 0), 0)

    def _by_material(self, face: Array) -> Iterator[tuple[Material, Array]]:
        """Each material among `face` [P], with the positions in `face` that have it."""
        used = self.face_material[face]
        for index in np.flatnonzero(np.bincount(used + 1)) - 1:
            yield self.materials[index], np.flatnonzero(used == index)
