"""Bundle adjustment's term for matching pixels.

Any match must lie on its epipolar line. One on the object must also lie where the mesh puts it along that line, to
within the mesh's own error. So an inexact mesh fixes scale and place without bending the cameras, and no 3D point is
an unknown.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, fields

import numpy as np

from texbender.alignment.lens import ideal_rays
from texbender.alignment.multiview.cameras import projected
from texbender.alignment.multiview.reconstruction import Pair, Rays, Reconstruction, Scene
from texbender.alignment.multiview.residuals import Residuals, cauchy_weights, spread_of
from texbender.arrays import Array, dot, length, unit
from texbender.renderers.camera import Camera

_MATCH_BUDGET = 60_000  # a pair has at most this over the number of shots, which bounds memory
_MOST_MATCHES = 120  # of a pair, on the object; and as many around it
_ACROSS_GATE = 4.0  # pixels from its epipolar line; a match that is further off is wrong
_ALONG_GATE = 0.12  # mesh radii from the surface; a match that is further off is not on the object
_STILL = 2.0  # pixels; a backdrop that moves less than this stands still while the object turns
_RIGID_SHARE = 0.4  # of the matches around the object that must fit, if the scene moves with it
_FEWEST_MATCHES = 6  # of a pair; fewer fit by chance
_LEAST_NOISE = 0.25  # pixels
_LEAST_MESH_ERROR = 0.001  # mesh radii
_LEAST_FACING = 0.15  # cosine; a ray that grazes the mesh tells little of depth
_TELLING_PARALLAX = 30.0  # pixels for each mesh radius of depth; with less, a match says nothing of the mesh's error
_SURE_PARALLAX = 100.0  # the same, from which a triangulated point beats the mesh's
_FARTHEST = 100.0  # mesh radii
_NO_KEYPOINT = -1


@dataclass(frozen=True)
class Matches:
    """Pixels of two shots that show one point. The rows of a pair lie together."""

    shots: Array  # [M, 2]
    at: Array  # [M, 2, 2]: in each of the two
    keypoints: Array  # [M, 2], or -1 for a match by optical flow

    @classmethod
    def of(cls, model: Reconstruction, touching: Collection[int]) -> "Matches":
        """All of `model`'s matches with a shot among `touching`, right or wrong."""
        scene = model.scene
        parts = [cls(np.zeros((0, 2), int), np.zeros((0, 2, 2)), np.zeros((0, 2), int))]
        for pair in sorted(model.pairs | set(model.flow)):
            if pair[0] not in touching and pair[1] not in touching:
                continue
            if pair in model.pairs:
                parts.append(cls.of_features(scene, pair))
            if pair in model.flow:
                at = np.stack(model.flow[pair], 1)
                parts.append(cls(np.tile(pair, (len(at), 1)), at, np.full((len(at), 2), _NO_KEYPOINT)))
        return cls(*(np.concatenate([getattr(part, field.name) for part in parts]) for field in fields(cls)))

    @classmethod
    def of_features(cls, scene: Scene, pair: Pair) -> "Matches":
        """The feature matches of one `pair` of `scene`'s shots."""
        keypoints = scene.matches(*pair)
        keypoints = keypoints[:: len(keypoints) * len(scene.shots) // _MATCH_BUDGET + 1]
        at = [scene.shots[number].features.at[own] for number, own in zip(pair, keypoints.T, strict=True)]
        return cls(np.tile(pair, (len(keypoints), 1)), np.stack(at, 1), keypoints)

    def __getitem__(self, chosen: Array) -> "Matches":
        return Matches(self.shots[chosen], self.at[chosen], self.keypoints[chosen])

    def __len__(self) -> int:
        return len(self.shots)

    @property
    def pair_spans(self) -> list[slice]:
        """The rows of each pair."""
        starts = np.flatnonzero(np.diff(self.shots, axis=0, prepend=-1).any(1))
        return list(map(slice, starts, [*starts[1:], len(self)]))


@dataclass(frozen=True)
class Transfer:
    """Each match's first pixel, carried along its ray into the second shot."""

    matches: Matches
    across: Array  # [M]: pixels from the epipolar line
    along: Array  # [M]: pixels along it; zero for a match that is not on the object
    parallax: Array  # [M]: pixels along it for each mesh radius that the surface is off
    is_on_object: Array  # [M]
    is_in_front: Array  # [M]: of both cameras
    triangulated: Array  # [M, 3]
    jacobian: Array  # [M, 2, 2, UNKNOWNS]: of `across` and `along`, by each of the two cameras

    @classmethod
    def of(cls, scene: Scene, cameras: Sequence[Camera], matches: Matches) -> "Transfer":
        """Carry `matches`, which must not be empty, between the `cameras` of all of `scene`'s shots."""
        first, second = matches.shots.T
        spans = matches.pair_spans
        rays = scene.cast([(cameras[first[span.start]], matches.at[span, 0]) for span in spans])
        depth, is_in_front = _triangulated(rays, cameras, matches)
        facing = np.abs(dot(rays.normals, rays.directions))
        on_mesh = np.isfinite(rays.distance)
        sensitivity = _parallax(rays, cameras, second, np.where(on_mesh, rays.distance, depth))
        # With little parallax the triangulated depth is noise, so the gate is never under a few pixels.
        gate = _ALONG_GATE / np.maximum(facing, _LEAST_FACING) + _ACROSS_GATE / np.maximum(sensitivity, 1e-9)
        is_on_object = on_mesh & ((np.abs(depth - rays.distance) < gate) | (sensitivity < _TELLING_PARALLAX))
        points = rays.origins + np.where(is_on_object, rays.distance, depth)[:, None] * rays.directions
        normals = np.where((is_on_object & (facing > _LEAST_FACING))[:, None], rays.normals, rays.directions)

        # When the first camera moves, the point slides over the mesh's tangent plane, and stays under its pixel.
        own = projected(cameras, first, points)
        theirs = projected(cameras, second, points)
        sliding = theirs.by_point @ np.linalg.inv(np.concatenate([own.by_point, normals[:, None]], 1))
        line = unit(np.einsum("pij,pj->pi", theirs.by_point, rays.directions) + 1e-9)
        axes = np.stack([line[:, ::-1] * [1, -1], line], 1)
        across, along = np.einsum("pij,pj->ip", axes, theirs.at - matches.at[:, 1])
        jacobian = np.stack([-(axes @ sliding[..., :2]) @ own.by_camera, axes @ theirs.by_camera], 2)
        parallax = sensitivity / np.maximum(facing, _LEAST_FACING)
        triangulated = rays.origins + depth[:, None] * rays.directions
        return cls(matches, across, along * is_on_object, parallax, is_on_object, is_in_front, triangulated, jacobian)

    @property
    def noise(self) -> float:
        """The standard deviation of a match, in pixels."""
        return spread_of(self.across, _LEAST_NOISE)

    @property
    def is_telling(self) -> Array:
        """[M]: whether each match lies on the object, with enough parallax to tell how far off the mesh is there."""
        return self.is_on_object & (self.parallax > _TELLING_PARALLAX)

    @property
    def mesh_error(self) -> float:
        """How far the matched points typically lie from the mesh, in mesh radii. The wider baselines tell."""
        parallax = self.parallax[self.is_telling]
        errors = (self.along[self.is_telling] / parallax)[parallax >= np.median(parallax) if len(parallax) else []]
        return spread_of(errors, _LEAST_MESH_ERROR)

    @property
    def is_right(self) -> Array:
        """[M]: whether each match fits the cameras. One around the object does only if most of its pair's do."""
        matches = self.matches
        fits = np.abs(self.across) < _ACROSS_GATE
        gate = _ACROSS_GATE + _ALONG_GATE * self.parallax
        right = fits & self.is_on_object & (np.abs(self.along) < gate)
        around = ~self.is_on_object & (length(matches.at[:, 0] - matches.at[:, 1]) > _STILL)
        rigid = around & fits & self.is_in_front
        for span in matches.pair_spans:
            if rigid[span].sum() > _RIGID_SHARE * (~self.is_on_object[span]).sum():
                right[span] |= rigid[span]
            right[span] &= right[span].sum() >= _FEWEST_MATCHES
        return right

    def chosen(self) -> Matches:
        """Enough of the right matches to adjust the cameras by."""
        right = self.is_right
        rows = []
        for span in self.matches.pair_spans:
            for kind in (self.is_on_object[span], ~self.is_on_object[span]):
                own = span.start + np.flatnonzero(right[span] & kind)
                rows.append(own[:: len(own) // _MOST_MATCHES + 1])
        return self.matches[np.concatenate(rows)]

    def residuals(self) -> Residuals:
        """Those across the epipolar lines, then those along them."""
        noise = self.noise
        across = cauchy_weights(self.across, noise)
        along = cauchy_weights(self.along, np.hypot(noise, self.mesh_error * self.parallax)) * self.is_on_object
        along *= across * noise**2  # a match that is off its line is wrong along it too
        jacobian = np.concatenate([self.jacobian[:, 0], self.jacobian[:, 1]])
        shots = np.tile(self.matches.shots, (2, 1))
        return Residuals(np.r_[self.across, self.along], np.r_[across, along], shots, jacobian)

    def store_points(self, model: Reconstruction) -> None:
        """Give `model`'s keypoints the points that are well triangulated. Each takes its widest baseline."""
        matches = self.matches
        is_sure = self.is_right & self.is_in_front & (np.abs(self.across) < 3 * self.noise)
        is_sure &= (self.parallax > _SURE_PARALLAX) | ~self.is_on_object
        rows = np.flatnonzero(is_sure & (matches.keypoints[:, 0] != _NO_KEYPOINT))
        rows = rows[np.argsort(self.parallax[rows], kind="stable")]
        shots = matches.shots[rows].ravel()
        keypoints = matches.keypoints[rows].ravel()
        points = np.repeat(self.triangulated[rows], 2, 0)
        for number in np.unique(shots).tolist():
            unknown = np.full((len(model.scene.shots[number].features.at), 3), np.nan)
            model.points.setdefault(number, unknown)[keypoints[shots == number]] = points[shots == number]


def _triangulated(rays: Rays, cameras: Sequence[Camera], matches: Matches) -> tuple[Array, Array]:
    """How far along each of `rays` its partner's passes closest, [M]; and whether that is ahead of both, [M]."""
    origins = np.empty_like(rays.origins)
    directions = np.empty_like(rays.directions)
    for span in matches.pair_spans:
        camera = cameras[matches.shots[span.start, 1]]
        ideal = ideal_rays(matches.at[span, 1], camera)
        origins[span] = camera.position
        directions[span] = unit(np.c_[ideal, np.ones(len(ideal))] @ camera.rotation)
    baseline = origins - rays.origins
    cosine = dot(rays.directions, directions)
    ours = dot(baseline, rays.directions)
    theirs = dot(baseline, directions)
    depth = (ours - cosine * theirs) / np.maximum(1 - cosine**2, 1e-12)
    is_in_front = (depth > 0) & (depth < _FARTHEST) & (depth * cosine > theirs)
    return np.where(is_in_front, depth, _FARTHEST), is_in_front


def _parallax(rays: Rays, cameras: Sequence[Camera], second: Array, depth: Array) -> Array:
    """[M]: the pixels that each point moves in its `second` camera, for each mesh radius along its ray."""
    positions = np.array([camera.position for camera in cameras])[second]
    focal = np.array([camera.K[0, 0] for camera in cameras])[second]
    sight = rays.origins + depth[:, None] * rays.directions - positions
    return focal * length(np.cross(sight, rays.directions)) / dot(sight, sight)
