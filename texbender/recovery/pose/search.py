"""From a matte to a camera: many rough poses, a few careful ones, one choice."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import cv2
import numpy as np
from scipy.spatial import cKDTree

from texbender.arrays import Array
from texbender.parallel import in_threads
from texbender.recovery.pose.coarse import Templates, is_distinct
from texbender.recovery.pose.model import Pose, degrees_between, tilt
from texbender.recovery.pose.refine import Fit, measure, refine
from texbender.recovery.pose.sketch import Proxy
from texbender.recovery.pose.target import Target
from texbender.recovery.surface import Surface
from texbender.recovery.symmetry import Symmetry

_RIVAL_MARGIN = 0.25
_MOST_CANDIDATES = 8
_FRONT_PREFERENCE = 0.12


@dataclass(frozen=True)
class Found:
    best: Fit
    rivals: list[Fit]  # other poses that fit nearly as well, and that no symmetry explains
    others: list[Pose]  # the next best that differ from it, for a user to choose from


class PoseFinder:
    """Holds what the search needs to know about one mesh, for any number of pictures."""

    def __init__(self, surface: Surface, symmetries: list[Symmetry]) -> None:
        triangles = surface.opaque_triangles()
        self.rough, self.medium, self.fine = (Proxy.of(*triangles, most) for most in (4000, 20_000, 120_000))
        self.turns = [symmetry for symmetry in symmetries if not symmetry.mirrors and symmetry.coverage > 0.6]
        self.equivalents = [s.linear for s in self.turns if s.error < 0.008 and s.coverage > 0.97]

    @cached_property
    def templates(self) -> Templates:
        return Templates(self.rough)

    def rough_fits(self, rgb: Array, matte: Array, count: int, starts: Sequence[Pose] = ()) -> list[Fit]:
        """Best first. `rgb` [H, W, 3] and `matte` [H, W] are floats from 0 to 1."""
        target = Target(rgb, matte, 96)
        found = self.templates.candidates(target, count, self.equivalents) if count else []
        poses = [*starts, *(pose.unzoomed(target.zoom, target.corner) for pose in found)]
        return _ranked(in_threads(lambda pose: measure(refine(pose, self.rough, target, 9), self.rough, target), poses))

    def find(
        self,
        rgb: Array,
        matte: Array,
        taken: Sequence[Array] = (),
        advance: Callable[[float], None] = lambda _: None,
        starts: Sequence[Pose] = (),
    ) -> Found:
        """`taken` holds earlier pictures' directions: where symmetry leaves a choice, this one looks elsewhere."""
        medium, fine = _target(rgb, matte, 128, 192), _target(rgb, matte, 192, 400)

        def polished(pose: Pose, proxy: Proxy, target: Target, steps: int, free_slant: bool = False) -> Fit:
            slant = pose.slant if free_slant else None
            return measure(refine(pose, proxy, target, steps, slant, free_slant), proxy, target)

        def with_symmetric_poses(fits: list[Fit], leaders: list[Fit], free_slant: bool) -> list[Fit]:
            """A shape that is nearly symmetric fits nearly as well in each of its symmetric poses."""
            for pose in (leader.pose.through(turn) for leader in leaders for turn in self.turns):
                if is_distinct(pose, [fit.pose for fit in fits], 5):
                    fits = [*fits, polished(pose, self.medium, medium, 6 if free_slant else 4, free_slant)]
            return sorted(_ranked(fits), key=preference)

        def preference(fit: Fit) -> float:
            towards = fit.pose.towards_camera
            away = max(float(towards @ earlier) for earlier in taken) if len(taken) else -float(towards[2])
            return fit.cost + _FRONT_PREFERENCE * (1 + away) / 2 * (2 if len(taken) else 1)

        fits = self.rough_fits(rgb, matte, 42, starts)
        advance(0.4)
        fits = _ranked(in_threads(lambda fit: polished(fit.pose, self.medium, medium, 10), fits[:12]))
        advance(0.6)
        shortlist = fits
        fits = with_symmetric_poses(fits, fits[:2], free_slant=False)
        advance(0.8)
        close = [fit for fit in fits[:6] if preference(fit) < preference(fits[0]) + 0.8]
        fits = sorted(in_threads(lambda fit: polished(fit.pose, self.fine, fine, 8), close), key=preference)
        # An exact fit has nothing to gain from another framing, but a rough one may change places with a rival.
        contenders = 1 if fits[0].outline_error < 0.001 else 6
        fits[:contenders] = sorted(
            (self._with_best_framing(f, fine, matte.shape) for f in fits[:contenders]), key=preference
        )
        # In a crop from far off the optical axis, the right pose only stands out once the slant is known.
        slanted = [fit for fit in fits[:3] if np.abs(fit.pose.slant).max() > 0.1]
        if fits[0].outline_error > 0.002 and slanted:
            others = with_symmetric_poses([], slanted, free_slant=True)[:2]
            fits = sorted(
                fits + [polished(fit.pose, self.fine, fine, 8, free_slant=True) for fit in others], key=preference
            )
        best = self._canonical(fits[0], preference)
        rivals: list[Fit] = []
        for fit in fits[1:]:
            known = [best.pose.rotation, *(rival.pose.rotation for rival in rivals)]
            same = np.array([rotation @ turn for rotation in known for turn in (np.eye(3), *self.equivalents)])
            if fit.cost < fits[0].cost + _RIVAL_MARGIN and degrees_between(same, fit.pose.rotation).min() > 20:
                rivals.append(fit)
        poses = [best.pose]
        for pose in [fit.pose for fit in (*fits, *shortlist)] + [best.pose.through(turn) for turn in self.turns]:
            poses += [pose] if len(poses) < _MOST_CANDIDATES and is_distinct(pose, poses, 20) else []
        return Found(best, rivals, poses[1:])

    def refit(self, rgb: Array, matte: Array, pose: Pose) -> Fit:
        """The best fit near `pose`, after the matte has changed."""
        target = _target(rgb, matte, 192, 400)
        centred = measure(refine(pose, self.fine, target, 10), self.fine, target)
        return self._with_best_framing(centred, target, matte.shape)

    def _canonical(self, fit: Fit, preference: Callable[[Fit], float]) -> Fit:
        """Of the poses that an exact symmetry makes equal, the upright one that is preferred."""
        exact = [turn for turn in self.turns if turn.error < 1e-5 and turn.coverage == 1 and self._is_exact(turn)]
        equal = [fit, *(replace(fit, pose=fit.pose.through(turn)) for turn in exact)]
        return min(equal, key=lambda option: preference(option) + float(tilt(option.pose.rotation)))

    def _is_exact(self, symmetry: Symmetry) -> bool:
        return bool(cKDTree(self.fine.vertices).query(symmetry.move(self.fine.vertices))[0].max() < 1e-3)

    def _with_best_framing(self, fit: Fit, target: Target, shape: tuple[int, ...]) -> Fit:
        """The optical axis may pass through the object, through the picture's middle, or, in a crop, anywhere."""
        pose = fit.pose
        off_centre = (pose.centre - (np.array(shape[1::-1]) - 1) / 2) * pose.perspective / pose.scale
        uncropped = measure(refine(pose, self.fine, target, 8, off_centre), self.fine, target)
        fit = min(fit, uncropped, key=lambda option: option.evidence)
        anywhere = measure(refine(fit.pose, self.fine, target, 10, fit.pose.slant, free_slant=True), self.fine, target)
        return anywhere if anywhere.evidence < fit.evidence - 0.15 else fit


def _target(rgb: Array, matte: Array, least_span: int, most_span: int) -> Target:
    span = max(cv2.boundingRect((matte > 0.5).astype(np.uint8))[2:])
    return Target(rgb, matte, int(np.clip(span, least_span, most_span)))


def _ranked(fits: Iterable[Fit]) -> list[Fit]:
    """Best first, without those that slid into one another."""
    kept: list[Fit] = []
    for fit in sorted(fits, key=lambda fit: fit.cost):
        if is_distinct(fit.pose, [other.pose for other in kept], 4):
            kept.append(fit)
    return kept
