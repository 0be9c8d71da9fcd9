"""Cut an object out of a picture that has no alpha or mask, with the mesh's silhouette as the prior."""

from collections.abc import Callable
from dataclasses import dataclass

import cv2
import numpy as np

from texbender.arrays import Array, dot
from texbender.errors import InputError
from texbender.recovery.pose.model import Pose, tilt
from texbender.recovery.pose.refine import Fit
from texbender.recovery.pose.search import PoseFinder
from texbender.recovery.pose.target import crossings, normals_at, typical_gap

_SEARCH_SIZE, _FINAL_SIZE = 200, 1024
_PLAIN_TOLERANCE = 6.0  # CIELAB


@dataclass(frozen=True)
class _Guess:
    mask: Array
    pose: Pose
    score: float


def cut_out(rgb: Array, name: str, finder: PoseFinder, advance: Callable[[float], None]) -> tuple[Array, list[Pose]]:
    """A matte [H, W] for `rgb` [H, W, 3], both floats from 0 to 1, and the poses that led to it."""
    if (plain := _off_plain_backdrop(rgb)) is not None:
        return plain, []
    zoom = _SEARCH_SIZE / max(rgb.shape[:2])
    small = _resized(rgb, zoom)
    edges = _EdgeMap(small)

    def fitted(mask: Array, count: int, starts: list[Pose]) -> list[_Guess]:
        fits = finder.rough_fits(small, mask.astype(np.float32), count, starts) if mask.sum() > 30 else []
        guesses = []
        for fit in fits[:3]:
            silhouette = _silhouette(finder, fit.pose, mask.shape)
            score = edges.support(silhouette) + fit.overlap + 0.1 * np.log(silhouette.mean() + 1e-6)
            guesses.append(_Guess(mask, fit.pose, float(score - 0.1 * tilt(fit.pose.rotation))))
        return sorted(guesses, key=lambda guess: -guess.score)[:1]

    guesses = [guess for mask in _first_cuts(small) for guess in fitted(mask, 8, [])]
    if not guesses:
        raise InputError(f"No object stands out from the background of {name}. Give a mask with --mask.")
    for step, (keep, band) in enumerate(((4, 0.10), (3, 0.07), (2, 0.05))):
        advance((step + 1) / 5)
        guesses = sorted(guesses, key=lambda guess: -guess.score)[:keep]
        for guess in list(guesses):
            guesses += fitted(_cut_near(small, _silhouette(finder, guess.pose, small.shape), band), 5, [guess.pose])
    pose = max(guesses, key=lambda guess: guess.score).pose.unzoomed(zoom, np.zeros(2))
    return cut_around(rgb, _silhouette(finder, pose, rgb.shape)), [pose]


def tighten(rgb: Array, matte: Array, fit: Fit, finder: PoseFinder) -> tuple[Array, Fit]:
    """Where most of the outline already agrees, cut ever closer to the mesh, which sheds shadows and clutter."""
    for band in (0.012, 0.006):
        silhouette = _silhouette(finder, fit.pose, rgb.shape)
        if typical_gap(silhouette, matte) > band * np.sqrt(silhouette.sum()):
            break
        matte = cut_around(rgb, silhouette, band)
        fit = finder.refit(rgb, matte, fit.pose)
    return matte, fit


def outline_support(rgb: Array, pose: Pose, finder: PoseFinder) -> float:
    """From 0 to 1: how far the picture itself has edges along the mesh's outline. A cut may only echo its prior."""
    zoom = _SEARCH_SIZE / max(rgb.shape[:2])
    small = _resized(rgb, zoom)
    return _EdgeMap(small).support(_silhouette(finder, pose.zoomed(zoom), small.shape))


def cut_around(rgb: Array, silhouette: Array, band: float = 0.03) -> Array:
    """The matte, for a silhouette [H, W] that is already about right."""
    if (plain := _off_plain_backdrop(rgb)) is not None:
        return plain
    zoom = min(_FINAL_SIZE / max(rgb.shape[:2]), 1)
    mask = _cut_near(_resized(rgb, zoom), _resized(silhouette, zoom), band).astype(np.float32)
    return cv2.resize(cv2.GaussianBlur(mask, (0, 0), 0.6), rgb.shape[1::-1], interpolation=cv2.INTER_LINEAR)


def _resized(image: Array, zoom: float) -> Array:
    size = tuple(max(round(side * zoom), 8) for side in image.shape[1::-1])
    return cv2.resize(image, size, interpolation=cv2.INTER_AREA if zoom < 1 else cv2.INTER_LINEAR)


def _silhouette(finder: PoseFinder, pose: Pose, shape: tuple[int, ...]) -> Array:
    return finder.medium.sketch(pose, shape[1], shape[0]).silhouette


def _off_plain_backdrop(rgb: Array) -> Array | None:
    """Renders and artwork on one flat colour need no guessing, unless the object's shadow lies on it."""
    lab = cv2.cvtColor(rgb, cv2.COLOR_RGB2Lab)
    border = np.concatenate([lab[0], lab[-1], lab[:, 0], lab[:, -1]])
    backdrop = np.median(border, 0)
    noise = float(np.quantile(np.linalg.norm(border - backdrop, axis=1), 0.8))
    if noise > 1.5:
        return None
    difference = np.linalg.norm(lab - backdrop, axis=2)
    mask = (difference > min(1.5 + 3 * noise, _PLAIN_TOLERANCE)).astype(np.uint8)
    around = np.ones((5, 5), np.uint8)
    strongest = cv2.dilate(difference, around)
    rim = cv2.morphologyEx(mask, cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8)) > 0
    if (
        mask.sum() < 16 or (strongest[rim] < 1.5 * _PLAIN_TOLERANCE).mean() > 0.15
    ):  # a shadow fades; an outline does not
        return None
    # Next to the backdrop, a pixel counts as far as it has come towards the object's colour.
    matte = np.where(cv2.erode(mask, np.ones((3, 3), np.uint8)) > 0, 1, mask * difference / (strongest + 1e-6))
    return (matte * _large_pieces(mask, 0.002)).astype(np.float32)


def _large_pieces(mask: Array, share: float) -> Array:
    _, labels, stats, _ = cv2.connectedComponentsWithStats(mask.astype(np.uint8))
    area = stats[:, cv2.CC_STAT_AREA] * (np.arange(len(stats)) > 0)
    return (area >= max(share * area.max(), 1))[labels]


def _grab_cut(rgb: Array, trimap: Array, rounds: int) -> Array:
    inside = (trimap == cv2.GC_FGD) | (trimap == cv2.GC_PR_FGD)
    if min(inside.sum(), (~inside).sum()) < 10:
        return inside
    cv2.setRNGSeed(0)  # its colour models start from random clusters
    models = np.zeros((1, 65)), np.zeros((1, 65))
    left, top, width, height = cv2.boundingRect((trimap != cv2.GC_BGD).astype(np.uint8))
    margin = max(width, height) // 8 + 4
    near = np.s_[max(top - margin, 0) : top + height + margin, max(left - margin, 0) : left + width + margin]
    labels = trimap[near].astype(np.uint8)
    cv2.grabCut((rgb[near] * 255).astype(np.uint8), labels, None, *models, rounds, cv2.GC_INIT_WITH_MASK)
    inside[near] = (labels == cv2.GC_FGD) | (labels == cv2.GC_PR_FGD)
    return inside


def _first_cuts(rgb: Array) -> list[Array]:
    """Several readings of "the object in the middle"."""
    height, width = rgb.shape[:2]
    x, y = np.meshgrid(np.linspace(-1, 1, width), np.linspace(-1, 1, height))
    box, disc = np.maximum(np.abs(x), np.abs(y)), np.hypot(x, y)
    trimaps = [
        np.where(box < 0.96, cv2.GC_PR_FGD, cv2.GC_BGD),
        np.where(box < 0.8, cv2.GC_PR_FGD, cv2.GC_BGD),
        *(np.select([box > 0.96, disc < r], [cv2.GC_BGD, cv2.GC_PR_FGD], cv2.GC_PR_BGD) for r in (0.4, 0.65)),
        np.select([disc > 0.95, disc < 0.2, disc < 0.6], [cv2.GC_BGD, cv2.GC_FGD, cv2.GC_PR_FGD], cv2.GC_PR_BGD),
    ]
    cuts: list[Array] = []
    for trimap in trimaps:
        count, labels = cv2.connectedComponents(_grab_cut(rgb, trimap, 3).astype(np.uint8))
        if count > 1:
            cut = labels == 1 + np.bincount(labels.ravel(), np.exp(-3 * disc**2).ravel())[1:].argmax()
            if all((cut & other).sum() < 0.96 * (cut | other).sum() for other in cuts):
                cuts.append(cut)
    return cuts


def _cut_near(rgb: Array, silhouette: Array, band: float) -> Array:
    """A cut that stays within `band`, a share of the object's size, of the silhouette."""
    inside = (silhouette > 0.5).astype(np.uint8)
    depth, distance = (cv2.distanceTransform(side, cv2.DIST_L2, 3) for side in (inside, 1 - inside))
    reach = max(band * max(cv2.boundingRect(inside)[2:]), 1.5)
    thickest = cv2.dilate(depth, np.ones((2 * int(reach) + 3,) * 2, np.uint8))
    core = depth > np.minimum(reach, 0.8 * thickest)
    trimap = np.select([core, inside > 0, distance < reach], [cv2.GC_FGD, cv2.GC_PR_FGD, cv2.GC_PR_BGD], cv2.GC_BGD)
    return _large_pieces(_grab_cut(rgb, trimap, 1), 0.02)


class _EdgeMap:
    def __init__(self, rgb: Array) -> None:
        lab = cv2.GaussianBlur(cv2.cvtColor(rgb, cv2.COLOR_RGB2Lab), (0, 0), 0.8) * np.array([0.7, 1, 1], np.float32)
        self.slope = np.stack([cv2.Sobel(lab, -1, *order, scale=1 / 8) for order in ((1, 0), (0, 1))], 3)

    def support(self, silhouette: Array) -> float:
        """From 0 to 1: how much of the outline runs along an edge of the picture."""
        points = crossings(silhouette)
        if not len(points):
            return 0.0
        normals = normals_at(silhouette, points)
        best = np.zeros(len(points))
        for step in (-1.5, 0, 1.5):
            column, row = np.round(points + step * normals).astype(int).clip(0, np.array(silhouette.shape[::-1]) - 1).T
            slope = self.slope[row, column]
            across = np.linalg.norm(dot(slope, normals[:, None]), axis=1)
            along = np.linalg.norm(dot(slope, (normals[:, ::-1] * [1, -1])[:, None]), axis=1)
            best = np.maximum(best, across - along)
        return float((best / (best + 1.5)).mean())
