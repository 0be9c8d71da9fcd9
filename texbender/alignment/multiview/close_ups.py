"""Place a close-up that shares too few features with the other shots, as one of a plain thing does.

It is found within a placed shot by template matching over scales. Optical flow then gives the matches for PnP.
"""

from dataclasses import dataclass

import cv2
import numpy as np

from texbender.alignment.multiview.drawing import Drawing
from texbender.alignment.multiview.reconstruction import Reconstruction
from texbender.alignment.multiview.tracking import FEWEST_INLIERS, Correspondences, Tracked, by_ransac
from texbender.alignment.outlines import values_at
from texbender.arrays import Array, length, to_bytes
from texbender.renderers.camera import Camera

_SEARCH_SPAN = 128  # pixels across the object
_SHARES = np.geomspace(0.2, 0.75, 16)  # of that, which a close-up may span
_OVERHANG = 16  # pixels by which it may reach beyond the window on the object
_LEAST_CORRELATION = 0.6
_FLOW_SIDE = 192  # pixels
_CORNERS = 200
_CORNER_QUALITY = 0.01  # of the best corner's
_CORNER_SPACING = 4  # pixels
_ROUND_TRIP = 1.5  # pixels by which a match may miss its start when tracked back


@dataclass(frozen=True)
class _Sighting:
    """Where a close-up lies in another shot."""

    correlation: float
    partner: int
    corner: Array  # [2], in that shot's pixels
    zoom: float  # the close-up's pixels to each of those


def track_close_up(model: Reconstruction, number: int) -> Tracked | None:
    """The camera of `model`'s shot `number`, if that shows part of what a placed shot does, from about as far round."""
    sightings = [_sighting(model, number, partner) for partner in sorted(model.cameras)]
    best = max(sightings, key=lambda own: own.correlation)
    if best.correlation < _LEAST_CORRELATION:
        return None
    shot = model.scene.shots[number]
    camera = model.cameras[best.partner]
    ours, theirs = _flow_matches(shot.rgb, model.scene.shots[best.partner].rgb, best)
    if len(ours) < FEWEST_INLIERS:
        return None
    points = model.scene.cast([(camera, theirs)]).points
    on_mesh = np.isfinite(points[:, 0])
    if on_mesh.sum() < FEWEST_INLIERS:
        return None
    found = Correspondences.of(ours[on_mesh], points[on_mesh], camera.position, best.partner)
    # It was taken from nearer, or through a longer lens.
    focals = [shot.focal] if shot.focal else [camera.K[0, 0], best.zoom * camera.K[0, 0]]
    lenses = (np.array([[focal, 0, shot.middle[0]], [0, focal, shot.middle[1]], [0, 0, 1]]) for focal in focals)
    outcomes = filter(None, (by_ransac(Camera(*shot.size, K, np.eye(4)), found) for K in lenses))
    return max(outcomes, key=lambda own: own.inliers, default=None)


def _sighting(model: Reconstruction, number: int, partner: int) -> _Sighting:
    shot = model.scene.shots[number]
    drawing = Drawing.of(model, partner, span=_SEARCH_SPAN)
    whole = cv2.copyMakeBorder(to_bytes(drawing.edges.rgb), *[_OVERHANG] * 4, cv2.BORDER_REPLICATE)
    small = _reduced(shot.rgb, _FLOW_SIDE)
    best = _Sighting(-1, partner, np.zeros(2), 1)
    for side in _SHARES * max(drawing.window.shape):
        template = _reduced(small, side)
        if np.greater(template.shape, whole.shape).any():
            break
        _, correlation, _, at = cv2.minMaxLoc(cv2.matchTemplate(whole, template, cv2.TM_CCOEFF_NORMED))
        if correlation > best.correlation:
            corner = drawing.to_shot(np.array([at]) - _OVERHANG - 0.5)[0] + 0.5
            best = _Sighting(correlation, partner, corner, max(shot.size) / side * drawing.window.zoom)
    return best


def _flow_matches(close_up: Array, whole: Array, sighting: _Sighting) -> tuple[Array, Array]:
    """Pixels [M, 2] of the `close_up`, and those of the `whole` that show the same, near the `sighting`."""
    ours = _reduced(close_up, _FLOW_SIDE)
    step = max(close_up.shape) / _FLOW_SIDE
    their_step = step / sighting.zoom
    origin = sighting.corner + (their_step - 1) / 2
    smooth = cv2.GaussianBlur(whole, (0, 0), their_step / 2) if their_step > 1 else whole
    flags = cv2.INTER_CUBIC | cv2.WARP_INVERSE_MAP
    to_whole = np.c_[their_step * np.eye(2), origin]
    theirs = cv2.warpAffine(smooth, to_whole, ours.shape[1::-1], flags=flags, borderMode=cv2.BORDER_REPLICATE)
    ours, theirs = (cv2.cvtColor(picture, cv2.COLOR_RGB2GRAY) for picture in (ours, theirs))
    corners = cv2.goodFeaturesToTrack(ours, _CORNERS, _CORNER_QUALITY, _CORNER_SPACING)
    if corners is None:
        return np.zeros((0, 2)), np.zeros((0, 2))
    search = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_MEDIUM)
    at = corners[:, 0].astype(float)
    moved = at + values_at(search.calc(ours, theirs, None), at)
    kept = length(moved + values_at(search.calc(theirs, ours, None), moved) - at) < _ROUND_TRIP
    return (at[kept] + 0.5) * step - 0.5, origin + their_step * moved[kept]


def _reduced(picture: Array, side: float) -> Array:
    size = np.maximum(np.round(np.array(picture.shape[1::-1]) * side / max(picture.shape)), 1).astype(int)
    return cv2.resize(picture, size.tolist(), interpolation=cv2.INTER_AREA)
