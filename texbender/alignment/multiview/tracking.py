"""Place a shot by its feature matches with the placed ones: perspective-n-point on the mesh, with RANSAC."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import cv2
import numpy as np

from texbender.alignment.lens import ideal_rays
from texbender.alignment.multiview.bundle import is_drawable
from texbender.alignment.multiview.cameras import shown_at
from texbender.alignment.multiview.features import matches_between
from texbender.alignment.multiview.reconstruction import Attempt, Reconstruction
from texbender.alignment.multiview.synthesis import synthetic_views
from texbender.alignment.outlines import values_at
from texbender.arrays import Array, dot, length
from texbender.renderers.camera import Camera

FEWEST_INLIERS = 10
_INLIER_GAP = 0.007  # of the picture's longer side; wide, since the mesh may be inexact
_TRIALS = 1000
_CONFIDENCE = 0.999
_LEAST_SPREAD = 0.02  # of the picture's longer side; matches that crowd together fix no pose
_OTHER_FOCALS = (0.6, 1.2, 2.4, 4.8)  # in the picture's longer side; tried where the lens is unknown or seems zoomed
_LIKELY_SHARE = 0.5  # of the matches; with fewer inliers the lens may be another one
_OTHER_LENS_GAIN = 1.5  # in inliers, which it takes to believe that


@dataclass(frozen=True)
class Tracked:
    """A camera that matches gave."""

    camera: Camera
    inliers: int
    partners: list[int]  # the placed shots that these came from


@dataclass(frozen=True)
class Correspondences:
    """Keypoints of one shot, and the points that other shots show there."""

    at: Array  # [P, 2]
    points: Array  # [P, 3]
    seen_from: Array  # [P, 3]: the other camera
    partner: Array  # [P]

    @classmethod
    def of(cls, at: Array, points: Array, seen_from: Array, partner: int) -> "Correspondences":
        """The keypoints `at`, and the `points` that the one `partner`, `seen_from` there, shows at them."""
        return cls(at, points, np.tile(seen_from, (len(at), 1)), np.full(len(at), partner))


def track(model: Reconstruction, attempt: Attempt, object_only: bool = False) -> Tracked | None:
    """The camera that an `attempt` on `model` gives, if any. Unless `object_only`, the scene around it counts too."""
    number = attempt.shot
    parts = [_real_matches(model, number, partner, object_only) for partner in attempt.partners]
    if attempt.is_synthetic:
        parts += [part for partner in attempt.partners for part in _synthetic_matches(model, number, partner)]
    found = Correspondences(*map(np.concatenate, zip(*(vars(part).values() for part in parts), strict=True)))
    if len(found.at) < FEWEST_INLIERS:
        return None
    shot = model.scene.shots[number]
    usual = model.usual_camera(number)
    best = by_ransac(usual, found) if usual else None
    is_poor = best is None or best.inliers < _LIKELY_SHARE * len(np.unique(found.at, axis=0))
    if usual is None or (is_poor and not attempt.is_synthetic):
        focals = [shot.focal] if shot.focal else np.multiply(_OTHER_FOCALS, max(shot.size))
        least = _OTHER_LENS_GAIN * max(best.inliers if best else 0, FEWEST_INLIERS) if usual else 0
        for focal in focals:
            K = np.array([[focal, 0, shot.middle[0]], [0, focal, shot.middle[1]], [0, 0, 1]])
            other = by_ransac(Camera(*shot.size, K, np.eye(4)), found)
            if other and other.inliers > least:
                best = other
                least = other.inliers
    return best


def posed_on(lens: Camera, points: Array, at: Array) -> Camera | None:
    """The camera with the intrinsics of `lens` that best shows `points` [P, 3] at the pixels `at` [P, 2]."""
    points = np.ascontiguousarray(points)
    try:
        _, rotation, translation = cv2.solvePnP(points, ideal_rays(at, lens), np.eye(3), None, flags=cv2.SOLVEPNP_SQPNP)
    except cv2.error:  # the points lie on a line
        return None
    return _posed(lens, rotation, translation)


def _real_matches(model: Reconstruction, number: int, partner: int, object_only: bool) -> Correspondences:
    scene = model.scene
    ours, theirs = scene.matches(number, partner).T
    camera = model.cameras[partner]
    at = scene.shots[partner].features.at[theirs]
    points = scene.cast([(camera, at)]).points if len(at) else np.zeros((0, 3))
    if partner in model.masks:
        points[values_at(model.masks[partner], at) < 128] = np.nan
    if partner in model.points and not object_only:
        triangulated = model.points[partner][theirs]
        points = np.where(np.isfinite(triangulated), triangulated, points)
    known = np.isfinite(points[:, 0])
    return Correspondences.of(scene.shots[number].features.at[ours[known]], points[known], camera.position, partner)


def _synthetic_matches(model: Reconstruction, number: int, partner: int) -> Iterator[Correspondences]:
    features = model.scene.shots[number].features
    for view in synthetic_views(model, partner):
        ours, theirs = matches_between(features, view.features).T
        yield Correspondences.of(features.at[ours], view.points[theirs], view.seen_from, partner)


def by_ransac(lens: Camera, found: Correspondences) -> Tracked | None:
    """The camera with the intrinsics of `lens` that fits the most of what was `found`, if that is enough."""
    side = max(lens.width, lens.height)
    gap = _INLIER_GAP * side
    focal = lens.K[0, 0]
    ideal = focal * ideal_rays(found.at, lens)
    settings = cv2.UsacParams()
    settings.threshold = gap
    settings.maxIterations = _TRIALS
    settings.confidence = _CONFIDENCE
    settings.isParallel = False  # so that the result repeats
    is_found, _, rotation, translation, rows = cv2.solvePnPRansac(
        found.points, ideal, np.diag([focal, focal, 1]), None, params=settings
    )
    if not is_found or rows is None or len(rows) < FEWEST_INLIERS:
        return None
    rows = rows.ravel()
    cv2.solvePnPRefineLM(found.points[rows], ideal[rows], np.diag([focal, focal, 1]), None, rotation, translation)
    if (camera := _posed(lens, rotation, translation)) is None:
        return None
    fits = length(shown_at(camera, found.points) - found.at) < gap
    fits &= dot(camera.position - found.points, found.seen_from - found.points) > 0  # SIFT matches no further round
    distinct = np.unique(found.at[fits], axis=0)
    if len(distinct) < FEWEST_INLIERS or length(distinct.std(0)) < _LEAST_SPREAD * side:
        return None
    return Tracked(camera, len(distinct), np.unique(found.partner[fits]).tolist())


def _posed(lens: Camera, rotation: Array, translation: Array) -> Camera | None:
    pose = np.r_[np.c_[cv2.Rodrigues(rotation)[0], translation], [[0, 0, 0, 1]]]
    camera = replace(lens, mesh_to_camera=pose)
    return camera if is_drawable(camera) else None
