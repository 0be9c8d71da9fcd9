"""The mesh as geometry alone: welded, turned outwards, and cut into parts and smooth patches."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from texbender.arrays import Array, dot, interpolate, label_rows, length, sum_by, unit
from texbender.assets.mesh import Mesh
from texbender.assets.topology import Hinges, area_vectors, components, weld
from texbender.parallel import in_background
from texbender.renderers.rays import Hits, RayCaster, ray_caster

CREASE = np.radians(25)  # a sharper bend parts two smooth patches
SMOOTH_UP_TO = np.radians(35)  # a gentler bend is shaded smoothly, as modelling tools do
RAY_OFFSET = 1e-3  # lifts a ray's origin clear of its own surface
# Which way a sheet faces is decided by rays from some of its faces, taken by number and by area.
_VOTING_FACES = 20_000
_VOTING_POINTS = 8000
_RAY_SPREAD = 0.8  # of a random direction, added to the normal
_OUTWARD_VOTE = 0.1  # for facing away from the origin, which decides where both sides are open
# Cut-outs are subdivided until their holes show.
_CUT_OUT_ROUNDS = 6
_CUT_OUT_DETAIL = 0.02  # mesh radii across a face
_MOST_CUT_OUT_FACES = 50_000
_HOLE_ALPHA = 0.1  # under this, nothing of a surface shows
_MOST_HOLES = 16  # that one ray passes through
_PAST_HOLE = 1e-4  # mesh radii from which it then goes on


@dataclass(frozen=True)
class Samples:
    """Points spread over a surface."""

    face: Array  # [P]
    points: Array  # [P, 3]
    normals: Array  # [P, 3], outward

    def __getitem__(self, index: Array | slice) -> "Samples":
        return Samples(self.face[index], self.points[index], self.normals[index])


class Surface:
    """In the unit frame. Faces are numbered as in the mesh, and keep their corner order."""

    def __init__(self, mesh: Mesh) -> None:
        self.mesh = mesh
        self.vertices, self.faces = weld(mesh.unit_vertices, mesh.faces)
        self.corners = self.vertices[self.faces]
        vectors = area_vectors(self.corners)
        self.area = length(vectors)
        self._wound = unit(vectors)
        solid = in_background(lambda: ray_caster(self.vertices, self.faces))
        distinct, self._twin = label_rows(np.sort(self.faces, 1))
        self._twin = distinct[self._twin]  # a doubled face stands for the first of its kind
        found = Hinges.find(self.vertices, self.faces[distinct])
        self.hinges = Hinges(distinct[found.face], found.side, found.bend, found.same_winding)
        self.patch = self._regions(self.hinges.bend < CREASE)
        self.part = self._regions(np.ones(len(found.bend), bool))
        self.caster = _CutOutCaster(solid(), mesh) if mesh.see_through.any() else solid()
        self._corner_normals: dict[float, Array] = {}

    def sample(self, count: int, seed: int = 0) -> Samples:
        """`count` points spread by area, in random order. The same `seed` gives the same ones."""
        random = np.random.default_rng(seed)
        total = np.cumsum(self.area)
        face = np.searchsorted(total, (np.arange(count) + random.random(count)) / count * total[-1])
        face = random.permutation(face.clip(0, len(total) - 1))
        return Samples(face, interpolate(self.corners[face], random.dirichlet([1, 1, 1], count)), self.normals[face])

    @cached_property
    def normals(self) -> Array:
        """[F, 3]: wound consistently, and facing the side from which more rays escape."""
        count = len(self.faces)
        a, b = self.hinges.face.T
        sides = (3 * self.hinges.face + self.hinges.side).ravel()
        manifold = (np.bincount(sides, minlength=3 * count)[sides] == 1).reshape(-1, 2).all(1)
        a = a[manifold]
        b = b[manifold]
        flip = count * ~self.hinges.same_winding[manifold]
        # Each face has two sides; a sheet is a connected set of sides.
        sheet = components(2 * count, np.r_[a, a + count], np.r_[b + flip, b + count - flip]).reshape(2, count)
        normals = (self._wound * np.where(sheet[0] <= sheet[1], 1, -1)[:, None])[self._twin]
        sheet = sheet.min(0)[self._twin]
        random = np.random.default_rng(0)
        face = np.r_[
            np.arange(0, count, max(count // _VOTING_FACES, 1)),
            random.choice(count, _VOTING_POINTS, p=self.area / self.area.sum()),
        ]
        points = interpolate(self.corners[face], random.dirichlet([2, 2, 2], len(face)))
        directions = unit(normals[face] + _RAY_SPREAD * unit(random.normal(size=points.shape)))
        front, back = (self.caster.blocked(points + s * RAY_OFFSET * normals[face], s * directions) for s in (1, -1))
        vote = back.astype(float) - front + _OUTWARD_VOTE * dot(points, normals[face])
        return normals * np.where(np.bincount(sheet[face], vote, 2 * count)[sheet] < 0, -1, 1)[:, None]

    @cached_property
    def side(self) -> Array:
        """[F]: for faces that lie back to back, 1 or -1: whether each is seen from along its normal, or from behind.

        They share one normal. Every other face has 0, since its texels show on both its sides.
        """
        sign = np.sign(dot(self._wound, self.normals)).astype(np.int8)
        has_front, has_back = (np.bincount(self._twin, sign == own, len(sign)) > 0 for own in (1, -1))
        return sign * (has_front & has_back)[self._twin]

    def is_from_behind(self, samples: Samples, position: Array) -> Array:
        """[P]: whether a camera at `position` shows, where the `samples` lie, the other of two back-to-back faces."""
        return self.side[samples.face] * dot(position - samples.points, samples.normals) < 0

    def corner_normals(self, smooth_up_to: float) -> Array:
        """[F, 3, 3]: smoothed as a modelling tool would, across edges that bend under `smooth_up_to` radians."""
        if smooth_up_to not in self._corner_normals:
            soft = self.hinges.bend < smooth_up_to
            face = self.hinges.face[soft]
            side = self.hinges.side[soft]
            same = self.hinges.same_winding[soft]
            start = 3 * face + side
            end = 3 * face + (side + 1) % 3
            partners = np.r_[np.where(same, end[:, 1], start[:, 1]), np.where(same, start[:, 1], end[:, 1])]
            fan = components(self.faces.size, np.r_[start[:, 0], end[:, 0]], partners)
            weighted = (self.normals[:, None] * self._corner_angles[..., None]).reshape(-1, 3)
            self._corner_normals[smooth_up_to] = unit(sum_by(fan, weighted, fan.max() + 1))[fan].reshape(-1, 3, 3)
        return self._corner_normals[smooth_up_to]

    @cached_property
    def shading_corners(self) -> Array:
        """[F, 3, 3] float32: the corners' outward normals in the file, or else a real object's, which has no facets."""
        given = self.mesh.normals[self.mesh.faces]
        side = np.sign(dot(given, self.normals[:, None]))[..., None]
        return (given * side if side.all() else self.corner_normals(SMOOTH_UP_TO)).astype(np.float32)

    def opaque_triangles(self) -> tuple[Array, Array]:
        """The vertices and faces of what a camera would see: masks are subdivided, and their holes left out."""
        face = np.flatnonzero(self.mesh.see_through)
        if not len(face):
            return self.vertices, self.faces
        weights = np.tile(np.eye(3), (len(face), 1, 1))
        for _ in range(_CUT_OUT_ROUNDS):
            size = np.ptp(weights @ self.corners[face], axis=1).max(1)
            if not (large := size > _CUT_OUT_DETAIL).any() or len(face) > _MOST_CUT_OUT_FACES:
                break
            points = np.concatenate([weights[large], (weights[large] + np.roll(weights[large], -1, 1)) / 2], 1)
            quarters = points[:, [[0, 3, 5], [3, 1, 4], [5, 4, 2], [3, 4, 5]]].reshape(-1, 3, 3)
            face = np.r_[face[~large], np.repeat(face[large], 4)]
            weights = np.r_[weights[~large], quarters]
        kept = ~_is_hole(self.mesh, face, weights.mean(1))
        corners = np.r_[self.corners[~self.mesh.see_through], (weights @ self.corners[face])[kept]]
        if not len(corners):
            return self.vertices, self.faces
        return weld(corners.reshape(-1, 3), np.arange(3 * len(corners)).reshape(-1, 3))

    @cached_property
    def _corner_angles(self) -> Array:
        """[F, 3], in radians."""
        edges = unit(np.roll(self.corners, -1, 1) - self.corners)
        return np.arccos(np.clip(-dot(edges, np.roll(edges, 1, 1)), -1, 1))

    def _regions(self, joined: Array) -> Array:
        return np.unique(self.hinges.regions(len(self.faces), joined)[self._twin], return_inverse=True)[1]


def _is_hole(mesh: Mesh, face: Array, weights: Array) -> Array:
    return mesh.attributes(face, weights)[:, 5] < _HOLE_ALPHA


class _CutOutCaster(RayCaster):
    """Lets rays pass through the holes that a material's alpha cuts."""

    def __init__(self, solid: RayCaster, mesh: Mesh) -> None:
        self.solid = solid
        self.mesh = mesh

    def cast(self, origins: Array, directions: Array) -> Hits:
        origins, directions = np.broadcast_arrays(origins, directions)
        hits = self.solid.cast(origins, directions)
        on = np.arange(len(origins))
        for _ in range(_MOST_HOLES):
            on = on[(hits.face[on] >= 0) & self.mesh.see_through[hits.face[on]]]
            on = on[_is_hole(self.mesh, hits.face[on], hits.weights[on])]
            if not len(on):
                break
            passed = hits.distance[on] + _PAST_HOLE
            further = self.solid.cast(origins[on] + passed[:, None] * directions[on], directions[on])
            hits.face[on] = further.face
            hits.weights[on] = further.weights
            hits.distance[on] = passed + np.where(further.face >= 0, further.distance, 0)
        return hits

    def blocked(self, origins: Array, directions: Array) -> Array:
        return self.cast(origins, directions).face >= 0
