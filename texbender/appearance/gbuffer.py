"""The seen surface at a fixed, small resolution, and what stands around it in the picture."""

from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from texbender.appearance.lamps import Receivers, Smoothing
from texbender.arrays import Array, dot, interpolate, unit
from texbender.geometry.surface import Surface
from texbender.renderers.camera import Camera
from texbender.renderers.lighting import ShadingPoints

SKY, FLOOR, MESH = range(3)  # what a ray meets
FLOOR_REACH = 3.5  # mesh radii; beyond this a table or floor is taken to end

_OBJECT_PIXELS = 7000  # on the object; the network was trained at this size
_MOST_GRID_PIXELS = 260**2  # bounds the rays for a thin object, which then covers fewer
_FIRST_LOOK_SIDE = 64  # pixels, to measure how much of the frame the object covers
_BACKDROP_SIDE = 96  # pixels
_CLEAR_MASK = 0.02
_LEAST_BACKDROP = 0.05  # of the picture
_CLEAR_RADIUS = 1.01  # mesh radii, just outside the mesh
_FLOOR_GAP = 2e-3  # mesh radii under the lowest vertex
# A hole is filled from its neighbours, failing those from a wider square, and failing that from the whole picture.
_FAR_SIDE = 21  # pixels
_FAR_WEIGHT = 1e-2
_MEAN_WEIGHT = 1e-5
_USUAL_ELEVATION = np.radians(25)  # of a photographer over the object
_Y_UP_BONUS = 0.35  # as a cosine: most meshes stand as glTF says


@dataclass(frozen=True)
class RayEnds:
    """Where rays end."""

    kind: Array  # [P]: SKY, FLOOR or MESH
    face: Array  # [P], for MESH
    points: Array  # [P, 3], for FLOOR and MESH


@dataclass(frozen=True)
class GBuffer:
    """One surface point for each of the P pixels of a small picture that the mesh covers."""

    surface: Surface
    camera: Camera  # unit frame
    pixel: Array  # [P], row * width + column
    at: ShadingPoints
    receivers: Receivers

    @classmethod
    def of(cls, surface: Surface, camera: Camera) -> "GBuffer":
        """What `camera`, cropped to the object, sees of `surface`. Only its field of view counts, not its size."""
        area = camera.width * camera.height
        first = _scaled(camera, _FIRST_LOOK_SIDE**2 / area)
        cover = surface.caster.blocked(first.position, first.rays(np.arange(first.width * first.height))).mean()
        small = _scaled(camera, min(_OBJECT_PIXELS / max(cover, 1e-6), _MOST_GRID_PIXELS) / area)
        rays = small.rays(np.arange(small.width * small.height))
        # Start near the unit sphere: from a distant camera, single precision would blur the hits.
        origins = small.position + np.maximum(-rays @ small.position - _CLEAR_RADIUS, 0)[:, None] * rays
        hits = surface.caster.cast(origins, rays)
        pixel = np.flatnonzero(hits.face >= 0)
        face = hits.face[pixel]
        weights = hits.weights[pixel]
        points = interpolate(surface.corners[face], weights)
        towards = -rays[pixel]
        at = ShadingPoints(face, weights, points, surface.mesh.shading_normals(face, weights, towards), towards)
        return cls(surface, small, pixel, at, Receivers.at(surface, at, likely_smoothing(surface)))

    @property
    def shape(self) -> tuple[int, int]:
        """H and W."""
        return self.camera.height, self.camera.width

    def gridded(self, values: Array) -> Array:
        """The points' `values` [P, ...] as a picture [H, W, ...], with zero on the background."""
        grid = np.zeros((self.camera.height * self.camera.width, *values.shape[1:]), values.dtype)
        grid[self.pixel] = values
        return grid.reshape(*self.shape, *values.shape[1:])

    @cached_property
    def frame(self) -> Array:
        """[3, 3], as rows: to the right, up, and towards the camera along the floor.

        Up is the mesh's axis that makes the camera most like a photographer's.
        """
        _, down, forward = self.camera.rotation
        expected = -np.cos(_USUAL_ELEVATION) * down - np.sin(_USUAL_ELEVATION) * forward
        axes = np.r_[np.eye(3), -np.eye(3)]
        up = axes[np.argmax(axes @ expected + _Y_UP_BONUS * (axes[:, 1] == 1))]
        right = self.camera.rotation[0]
        right = unit(right - (right @ up) * up)
        return np.stack([right, up, np.cross(right, up)])

    @cached_property
    def floor_height(self) -> float:
        """Along `frame`'s up. The object is taken to stand on something."""
        return float((self.surface.vertices @ self.frame[1]).min()) - _FLOOR_GAP

    @cached_property
    def mirrored(self) -> Array:
        """[P, 3]: the direction that each point reflects into the camera."""
        normals = self.receivers.normals
        return 2 * dot(normals, self.at.towards_camera)[:, None] * normals - self.at.towards_camera

    @cached_property
    def in_mirror(self) -> RayEnds:
        """What each point would show if it were a mirror."""
        return self.trace(self.receivers.origins, self.mirrored)

    def trace(self, origins: Array, directions: Array) -> RayEnds:
        """Where rays from `origins` along `directions` [P, 3] meet the mesh, the floor or the sky."""
        hits = self.surface.caster.cast(origins, directions)
        to_floor = self.floor_distance(origins, directions)
        kind = np.where(hits.face >= 0, MESH, np.where(np.isfinite(to_floor), FLOOR, SKY))
        distance = np.where(kind == MESH, hits.distance, np.where(kind == FLOOR, to_floor, 0))
        return RayEnds(kind, hits.face, origins + distance[:, None] * directions)

    def floor_distance(self, origins: Array, directions: Array) -> Array:
        """[P]: how far each ray from `origins` along `directions` goes to the floor; infinite if it misses."""
        up = self.frame[1]
        distance = np.maximum(origins @ up - self.floor_height, 0) / np.maximum(-directions @ up, 1e-9)
        reached = origins + distance[:, None] * directions
        on_floor = (directions @ up < 0) & (dot(reached, reached) < FLOOR_REACH**2)
        return np.where(on_floor, distance, np.inf)


@dataclass(frozen=True)
class Backdrop:
    """A photograph's surroundings, small, with the object painted out."""

    camera: Camera  # unit frame
    colour: Array  # [H, W, 3] linear
    outside: Array  # [H, W]: whether the pixel is clear of the object

    @classmethod
    def of(cls, camera: Camera, colour: Array, mask: Array) -> "Backdrop | None":
        """The backdrop in `camera`'s linear `colour` [H, W, 3], outside `mask` [H, W]. None if the object fills it."""
        small = _scaled(camera, _BACKDROP_SIDE**2 / mask.size)
        size = small.width, small.height
        colour = cv2.resize(colour.astype(np.float32), size, interpolation=cv2.INTER_AREA)
        outside = cv2.resize(mask.astype(np.float32), size, interpolation=cv2.INTER_AREA) < _CLEAR_MASK
        if outside.mean() < _LEAST_BACKDROP:
            return None
        return cls(small, filled(colour, outside), outside)


def likely_smoothing(surface: Surface) -> Smoothing:
    """The smoothing of `surface`: its file's, or else a real object's, which has creases but no facets."""
    return "file" if surface.mesh.normals.any() else "creased"


def filled(colour: Array, known: Array) -> Array:
    """The picture `colour` [H, W, 3], whose pixels outside `known` [H, W] take after the known ones around them."""
    sums = np.dstack([colour * known[..., None], known]).astype(np.float32)
    near = (
        cv2.blur(sums, (3, 3)) + _FAR_WEIGHT * cv2.blur(sums, (_FAR_SIDE, _FAR_SIDE)) + _MEAN_WEIGHT * sums.mean((0, 1))
    )
    return np.where(known[..., None], colour, near[..., :3] / (near[..., 3:] + 1e-20)).astype(np.float32)


def shown_at(camera: Camera, colour: Array, points: Array) -> Array:
    """[P, 3]: the pixels of `camera`'s picture `colour` on which `points` fall, or the nearest ones in the frame."""
    column, row, _ = camera.project(points).T
    row = row.clip(0, camera.height - 1).round().astype(int)
    return colour[row, column.clip(0, camera.width - 1).round().astype(int)]


def _scaled(camera: Camera, area_ratio: float) -> Camera:
    zoom = np.sqrt(area_ratio)
    return camera.resized(max(round(camera.width * zoom), 1), max(round(camera.height * zoom), 1))
