"""Shots that the pose search has placed by their outlines. Texture chooses among the poses that fit equally."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.spatial.transform import Rotation

from texbender.alignment.multiview.drawing import Drawing
from texbender.alignment.multiview.photoconsistency import SharedSurface
from texbender.alignment.multiview.reconstruction import Reconstruction
from texbender.alignment.multiview.tracking import posed_on
from texbender.alignment.outlines import overlap_of
from texbender.alignment.pose.model import Pose, degrees_between
from texbender.alignment.pose.refine import Tolerance, measure, refine
from texbender.alignment.pose.search import fine_target
from texbender.alignment.pose.sketch import Proxy
from texbender.arrays import Array, dot, length, unit
from texbender.geometry.symmetry import Symmetry
from texbender.parallel import in_threads
from texbender.renderers.camera import Camera

_SPAN = 160  # pixels across the object, at which poses are compared
_PARTNERS = 3  # the shots nearest in direction are enough
_REFIT_STEPS = 6  # of Gauss-Newton, from each start
_OVERLAP_ALLOWANCE = 0.02  # a pose that overlaps the object this much less is not its equal
_ROUND_TURNS = 6  # a shape with this many turns about one axis counts as round
_ROUND_STEP = np.radians(5)  # between the turns of a round shape that are tried
_ROUND_ERROR = 0.02  # mesh radii
_SAME_AXIS = 0.995  # cosine
_ALONG_AXIS = 1e-3  # a singular value under this is that of the axis, along which the centre is free
_OTHER_DEGREES = 12  # a closer pose is the same choice
_LEAST_AGREEMENT = 0.2  # a lower correlation may be chance
_LEAST_GAIN = 0.1  # in agreement, for one pose to be clearly better
_LENS_POINTS = 300
_SAME_THING = 0.6  # overlap; much of an object may be hidden
_SAME_VIEW = np.cos(np.radians(12))  # a closer direction repeats a picture


@dataclass(frozen=True)
class Seed:
    """What the pose search found in one shot. Poses are in its pixels."""

    pose: Pose
    alternatives: Sequence[Pose]
    mask: Array  # [h, w] bytes
    shows_mesh: bool
    is_sure: bool
    tolerance: Tolerance = "whole"
    cut: str | None = None  # what made the mask

    def covers(self, proxy: Proxy, camera: Camera) -> bool:
        """Whether the mask is that of the mesh `proxy`, as `camera` shows it."""
        return overlap_of(proxy.cover(Pose.of(camera), self.mask.shape), self.mask / 255) > _SAME_THING


@dataclass(frozen=True)
class Choice:
    """The poses that fit a seed's outline equally, and how well texture speaks for each."""

    cameras: list[Camera]  # the search's own comes first
    agreement: Array

    @property
    def best(self) -> int:
        """The one that agrees best."""
        return int(self.agreement.argmax())

    @property
    def is_clear(self) -> bool:
        """Whether texture tells that one from all that differ from it."""
        others = self.agreement[self._degrees_from(self.best) > _OTHER_DEGREES]
        score = self.agreement[self.best]
        return bool(score > _LEAST_AGREEMENT and score > others.max(initial=-1) + _LEAST_GAIN)

    @property
    def is_only(self) -> bool:
        """Whether the outline leaves no choice."""
        return bool(self._degrees_from(0).max() < _OTHER_DEGREES)

    @property
    def plausible(self) -> list[Camera]:
        """Those that texture does not speak against."""
        least = self.agreement.max() - _LEAST_GAIN if self.agreement.max() > _LEAST_AGREEMENT else -np.inf
        return [camera for camera, score in zip(self.cameras, self.agreement, strict=True) if score >= least]

    def without_repeats(self, model: Reconstruction) -> "Choice":
        """With no credit for repeating one of `model`'s views. Of a few pictures, that is a back like the front."""
        taken = np.reshape([unit(camera.position) for camera in model.cameras.values()], (-1, 3))
        repeats = np.array([(taken @ unit(camera.position) > _SAME_VIEW).any() for camera in self.cameras])
        return replace(self, agreement=np.where(repeats & (self._degrees_from(0) > _OTHER_DEGREES), 0, self.agreement))

    def _degrees_from(self, index: int) -> Array:
        return degrees_between(np.array([camera.rotation for camera in self.cameras]), self.cameras[index].rotation)


def equal_poses(model: Reconstruction, number: int, seed: Seed) -> list[Pose]:
    """The `seed`'s pose for shot `number` of `model`, then all others that fit its outline about as well."""
    finder = model.scene.finder
    rgb = model.scene.shots[number].rgb
    target = fine_target(rgb / np.float32(255), seed.mask / np.float32(255))
    own = measure(seed.pose, finder.medium, target)
    spins = _spins(finder.turns)
    turns = [turn for turn in finder.turns_from(own) if not _is_among(turn, spins)]
    if spins:
        turns = turns[:1]  # a can may also be upside down

    def refitted(start: Pose) -> Pose | None:
        pose = refine(start, finder.medium, target, _REFIT_STEPS, start.slant, tolerance=seed.tolerance)
        return pose if measure(pose, finder.medium, target).overlap > own.overlap - _OVERLAP_ALLOWANCE else None

    turned = [pose for pose in in_threads(refitted, map(seed.pose.through, turns)) if pose]
    others = [pose for pose in in_threads(refitted, seed.alternatives) if pose]
    spun = [pose.through(spin) for pose in (seed.pose, *turned) for spin in spins]
    return [seed.pose, *turned, *others, *spun]


def choice_among(model: Reconstruction, number: int, poses: Sequence[Pose]) -> Choice:
    """How well each of `poses`, for shot `number`, agrees with the texture that `model`'s other shots show."""
    cameras = [pose.camera(*model.scene.shots[number].size) for pose in poses]
    partners = [model.nearest(camera, number)[:_PARTNERS] for camera in cameras]
    drawings = {other: Drawing.of(model, other, span=_SPAN) for other in set().union(*partners)}
    window = Drawing.of(model, number, cameras[0], _SPAN)

    def agreement(index: int) -> float:
        others = [drawings[other] for other in partners[index]]
        return SharedSurface.of(window.seen_by(cameras[index]), others).agreement

    return Choice(cameras, np.array(list(in_threads(agreement, range(len(cameras))))))


def with_usual_lens(model: Reconstruction, number: int, camera: Camera) -> Camera:
    """The nearest camera to `camera` that has the lens of the rest of the capture, which one outline hardly tells."""
    shot = model.scene.shots[number]
    focal = shot.focal or camera.K[0, 0]
    uncropped = np.array([[focal, 0, shot.middle[0]], [0, focal, shot.middle[1]], [0, 0, 1]])
    return with_lens(model, number, camera, model.usual_camera(number) or replace(camera, K=uncropped))


def with_lens(model: Reconstruction, number: int, camera: Camera, lens: Camera) -> Camera:
    """The camera with `lens`'s intrinsics that shows the mesh most as `camera` does, in `model`'s shot `number`."""
    drawing = Drawing.of(model, number, camera, _SPAN)
    at, points, _ = drawing.surface
    some = slice(None, None, len(at) // _LENS_POINTS + 1)
    return posed_on(lens, points[some], drawing.to_shot(at[some])) or camera


def _spins(turns: list[Symmetry]) -> list[Symmetry]:
    """Small steps all the way round, if the mesh is a can or a bottle."""
    close = [turn for turn in turns if turn.error < _ROUND_ERROR]
    vectors = [Rotation.from_matrix(turn.linear).as_rotvec() for turn in close]
    for turn, vector in zip(close, vectors, strict=True):
        sharing_axis = sum(abs(dot(unit(vector), unit(other))) > _SAME_AXIS for other in vectors)
        if sharing_axis >= _ROUND_TURNS and length(vector) > 1:
            centre = np.linalg.lstsq(np.eye(3) - turn.linear, turn.shift, rcond=_ALONG_AXIS)[0]
            angles = np.arange(_ROUND_STEP, 2 * np.pi, _ROUND_STEP)
            steps = Rotation.from_rotvec(angles[:, None] * unit(vector)).as_matrix()
            return [Symmetry(step, centre - step @ centre) for step in steps]
    return []


def _is_among(turn: Symmetry, turns: list[Symmetry]) -> bool:
    return any(np.sum(turn.linear * other.linear) > 1 + 2 * np.cos(_ROUND_STEP) for other in turns)
