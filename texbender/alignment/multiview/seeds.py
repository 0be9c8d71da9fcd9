"""Shots that the pose search has placed by their outlines. Texture chooses among the poses that fit equally."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.spatial.transform import Rotation

from texbender.alignment.multiview.drawing import Drawing
from texbender.alignment.multiview.photoconsistency import CHANCE_AGREEMENT, SharedSurface
from texbender.alignment.multiview.reconstruction import Reconstruction
from texbender.alignment.multiview.tracking import posed_on
from texbender.alignment.outlines import overlap_of
from texbender.alignment.pose.model import Pose, degrees_between
from texbender.alignment.pose.refine import Fit, Tolerance, measure, refine
from texbender.alignment.pose.sketch import Proxy
from texbender.alignment.pose.target import Target
from texbender.arrays import Array, dot, length, unit
from texbender.geometry.symmetry import Symmetry
from texbender.parallel import in_threads
from texbender.renderers.camera import Camera

_SPAN = 192  # pixels across the object, at which poses are compared by shape
_TEXTURE_SPAN = 112  # and by texture
_PARTNERS = 2  # the shots nearest in direction are enough
_REFIT_STEPS = 6  # of Gauss-Newton, from each start
_OVERLAP_ALLOWANCE = 0.02  # a pose that overlaps the object this much less is not its equal
_ROUND_TURNS = 6  # a shape with this many turns about one axis counts as round
_ROUND_STEP = np.radians(5)  # between the turns of a round shape that are tried
_ROUND_ERROR = 0.02  # mesh radii
_SAME_AXIS = 0.995  # cosine
_ALONG_AXIS = 1e-3  # a singular value under this is that of the axis, along which the centre is free
_OTHER_DEGREES = 12  # a closer pose is the same choice
_LEAST_GAIN = 0.1  # in agreement, for one pose to be clearly better
_CONFIRMING_AGREEMENT = 0.3
_MISFIT_COST = 0.3  # in agreement, for a nat
_MOST_MISFIT = 1.2  # nats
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
    masked_by: str | None = None  # what made the mask

    def covers(self, proxy: Proxy, camera: Camera) -> bool:
        """Whether the mask is that of the mesh `proxy`, as `camera` shows it."""
        return overlap_of(proxy.cover(Pose.of(camera), self.mask.shape), self.mask / 255) > _SAME_THING


@dataclass(frozen=True)
class Choice:
    """The poses that fit a seed's outline about equally, and what speaks for each."""

    cameras: list[Camera]  # the search's own comes first
    misfit: Array  # nats by which each fits the outline and creases worse than that one
    agreement: Array  # of its texture with the other shots'

    @property
    def merit(self) -> Array:
        """In units of agreement. Higher is better."""
        return np.where(self.agreement.max() > CHANCE_AGREEMENT, self.agreement, 0) - _MISFIT_COST * self.misfit

    @property
    def best(self) -> int:
        """The one of most merit."""
        return int(self.merit.argmax())

    @property
    def is_clear(self) -> bool:
        """Whether shape and texture tell that one from all that differ from it."""
        others = self.merit[self._degrees_from(self.best) > _OTHER_DEGREES]
        return bool(self.merit[self.best] > others.max(initial=-np.inf) + _LEAST_GAIN)

    @property
    def is_told_by_texture(self) -> bool:
        """Whether it is clear, and the other shots confirm it."""
        return self.is_clear and self.agreement[self.best] > _CONFIRMING_AGREEMENT

    @property
    def plausible(self) -> list[Camera]:
        """Those that nothing clearly speaks against."""
        return [self.cameras[index] for index in np.flatnonzero(self.merit >= self.merit.max() - _LEAST_GAIN)]

    def without_repeats(self, model: Reconstruction) -> "Choice":
        """With no credit for repeating one of `model`'s views. Of a few pictures, that is a back like the front."""
        taken = np.reshape([unit(camera.position) for camera in model.cameras.values()], (-1, 3))
        repeats = np.array([(taken @ unit(camera.position) > _SAME_VIEW).any() for camera in self.cameras])
        return replace(self, agreement=np.where(repeats & (self._degrees_from(0) > _OTHER_DEGREES), 0, self.agreement))

    def _degrees_from(self, index: int) -> Array:
        return degrees_between(np.array([camera.rotation for camera in self.cameras]), self.cameras[index].rotation)


def equal_fits(model: Reconstruction, number: int, seed: Seed) -> list[Fit]:
    """The fit of the `seed`'s pose for shot `number` of `model`, then all others that are about as good."""
    finder = model.scene.finder
    rgb = model.scene.shots[number].rgb
    target = Target(rgb / np.float32(255), seed.mask / np.float32(255), _SPAN)

    def measured(pose: Pose) -> Fit:
        return measure(pose, finder.medium, target)

    def refitted(start: Pose) -> Fit:
        return measured(refine(start, finder.medium, target, _REFIT_STEPS, start.off_axis, tolerance=seed.tolerance))

    def equals(fits: Iterable[Fit]) -> list[Fit]:
        close = (fit for fit in fits if fit.overlap > own.overlap - _OVERLAP_ALLOWANCE)
        return [fit for fit in close if fit.data_cost < own.data_cost + _MOST_MISFIT]

    own = replace(refitted(seed.pose), pose=seed.pose)
    spins = _spins(finder.turns)
    turns = [turn for turn in finder.turns_from(own) if not _is_among(turn, spins)]
    if spins:
        turns = turns[:1]  # a can may also be upside down
    turned = equals(in_threads(refitted, map(seed.pose.through, turns)))
    others = equals(in_threads(refitted, seed.alternatives))
    spun = equals(in_threads(measured, [fit.pose.through(spin) for fit in (own, *turned) for spin in spins]))
    return [own, *turned, *others, *spun]


def choice_among(model: Reconstruction, number: int, fits: Sequence[Fit]) -> Choice:
    """How well each of `fits`, for shot `number`, agrees with the texture that `model`'s other shots show."""
    cameras = [fit.pose.camera(*model.scene.shots[number].size) for fit in fits]
    partners = [model.nearest(camera, number)[:_PARTNERS] for camera in cameras]
    drawings = {other: Drawing.of(model, other, span=_TEXTURE_SPAN) for other in set().union(*partners)}
    window = Drawing.of(model, number, cameras[0], _TEXTURE_SPAN)

    def agreement(index: int) -> float:
        others = [drawings[other] for other in partners[index]]
        return SharedSurface.of(window.seen_by(cameras[index]), others).agreement

    misfit = np.array([fit.data_cost - fits[0].data_cost for fit in fits])
    return Choice(cameras, misfit, np.array(list(in_threads(agreement, range(len(cameras))))))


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
