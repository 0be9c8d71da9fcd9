"""Split a turnaround sheet: several views of the object, side by side on one backdrop."""

from dataclasses import replace

import cv2
import numpy as np

from texbender.alignment.outlines import thick_parts
from texbender.alignment.pose.search import PoseFinder
from texbender.alignment.segmentation.regions import border_of
from texbender.arrays import Array, length
from texbender.assets.pictures import Picture
from texbender.capture.frame import FEWEST_PIXELS, Frame
from texbender.capture.window import Bounds, Window, bounds_of

_SIDE = 900  # pixels, at which views are told apart
_MOST_VIEWS = 12  # more pieces are a scene or a pattern
_MOST_NOISE = 3.0  # CIELAB; paper and vignettes pass, and tables and rooms do not
_CLEAR_BORDER = 0.8  # of the border; views and captions may touch the rest
_LEAST_CONTRAST = 1.5  # CIELAB, between a view and a flawless backdrop
_NOISE_CONTRAST = 4  # times the backdrop's noise
_GUIDE_LINE = 1  # pixels: thinner things, such as height lines and lettering, join no views
_LEAST_VIEW = 0.12  # of the largest view's area; smaller pieces are loose parts, or captions
_LOOSE_REACH = 0.06  # of a view's size, within which a loose part belongs to it
_POSES = 12  # tried on each piece
_LEAST_OVERLAP = 0.8  # of each view with the mesh
_LEAST_SHARE = 0.6  # of the pieces' area that must be views
_MOST_SCALE_RATIO = 2.0  # between the views of one sheet
_WHOLE_ALLOWANCE = 0.03  # in overlap
_MARGIN = 0.15  # of a view's size


def views_in_sheet(frame: Frame, finder: PoseFinder) -> list[Frame]:
    """Each view of `finder`'s mesh in `frame`, in reading order and in its own crop; none if it is no sheet."""
    if frame.camera is not None or frame.is_pointed_at or frame.crop is not None:
        return []
    window = Window.whole(frame.rgb.shape, min(_SIDE, max(frame.size)))
    rgb = window.crop(frame.rgb)
    foreground = _off_smooth_backdrop(rgb) if frame.mask is None else window.crop(frame.mask) > 0.5
    pieces = [] if foreground is None else _pieces(foreground)
    if foreground is None or not 1 < len(pieces) <= _MOST_VIEWS:
        return []
    fits = [finder.rough_fits(rgb, piece.astype(np.float32), _POSES)[0] for piece in pieces]
    largest = max((fit.pose.scale for fit in fits if fit.overlap > _LEAST_OVERLAP), default=0)
    is_view = np.array([fit.overlap > _LEAST_OVERLAP and fit.pose.scale > largest / _MOST_SCALE_RATIO for fit in fits])
    areas = np.array([np.count_nonzero(piece) for piece in pieces])
    if is_view.sum() < 2 or areas[is_view].sum() < _LEAST_SHARE * areas.sum():
        return []
    # A mesh of several separate parts may fit all the pieces at once.
    whole = finder.rough_fits(rgb, np.any(pieces, 0).astype(np.float32), 2 * _POSES)[0]
    if whole.overlap > np.mean([fit.overlap for fit in fits]) - _WHOLE_ALLOWANCE:
        return []
    return [_cropped(frame, window, pieces, index) for index in _reading_order(pieces) if is_view[index]]


def _off_smooth_backdrop(rgb: Array) -> Array | None:
    """What differs from a backdrop that changes only slowly, or None if the picture has no such backdrop."""
    lab = cv2.cvtColor(rgb, cv2.COLOR_RGB2Lab)
    x, y = np.meshgrid(*(np.linspace(-1, 1, side, dtype=np.float32) for side in rgb.shape[1::-1]))
    terms = np.dstack([np.ones_like(x), x, y, x * y, x * x, y * y])
    rim = border_of(lab)
    rim_terms = border_of(terms)
    kept = np.ones(len(rim), bool)
    for _ in range(3):
        weights = np.linalg.lstsq(rim_terms[kept], rim[kept])[0]
        miss = length(rim - rim_terms @ weights)
        kept = miss <= np.quantile(miss, _CLEAR_BORDER)
    noise = miss[kept].max()
    if noise > _MOST_NOISE:
        return None
    return length(lab - terms @ weights) > _LEAST_CONTRAST + _NOISE_CONTRAST * noise


def _pieces(foreground: Array) -> list[Array]:
    """The large, separate pieces, each with its thin and loose parts."""
    _, labels = cv2.connectedComponents(thick_parts(foreground, _GUIDE_LINE).view(np.uint8))
    areas = np.bincount(labels.ravel())[1:]
    large = np.flatnonzero(areas > _LEAST_VIEW * areas.max(initial=0)) + 1
    if not 1 < len(large) <= _MOST_VIEWS:
        return []
    distances = np.array([cv2.distanceTransform((labels != label).view(np.uint8), cv2.DIST_L2, 3) for label in large])
    closest = distances.argmin(0)
    reaches = [_LOOSE_REACH * max(bounds_of(labels == label)[2:]) for label in large]
    return [foreground & (closest == index) & (distances[index] < reach) for index, reach in enumerate(reaches)]


def _reading_order(pieces: list[Array]) -> list[int]:
    bounds = np.array([bounds_of(piece) for piece in pieces])
    middle = bounds[:, 1] + bounds[:, 3] / 2
    row = [sum(top + height < own for _, top, _, height in bounds) for own in middle]
    return sorted(range(len(pieces)), key=lambda index: (row[index], bounds[index, 0]))


def _cropped(frame: Frame, window: Window, pieces: list[Array], index: int) -> Frame:
    """The view around one piece. Where the sheet has a mask, the other pieces are taken out of it."""
    picture = frame.picture
    size = np.array(picture.rgb.shape[1::-1])
    left, top, width, height = bounds_of(pieces[index])
    margin = _MARGIN * max(width, height) + FEWEST_PIXELS
    low = np.array([left, top]) - margin
    high = np.array([left + width, top + height]) + margin
    # The margin stops halfway to a neighbour that lies clear of this piece.
    for other in (np.array(bounds_of(piece)) for number, piece in enumerate(pieces) if number != index):
        gaps = np.r_[[left, top] - other[:2] - other[2:], other[:2] - [left + width, top + height]]
        side = int(gaps.argmax())
        if gaps[side] > 0 and side < 2:
            low[side] = max(low[side], (left, top)[side] - gaps[side] / 2)
        elif gaps[side] > 0:
            high[side - 2] = min(high[side - 2], other[side - 2] - gaps[side] / 2)
    low, high = (
        np.round(corner * size / [window.width, window.height]).clip(0, size).astype(int) for corner in (low, high)
    )
    part = np.s_[low[1] : high[1], low[0] : high[0]]
    others = np.any([piece for number, piece in enumerate(pieces) if number != index], 0)
    others = cv2.dilate(others.view(np.uint8), np.ones((5, 5), np.uint8)) > pieces[index]
    free = cv2.resize((~others).view(np.uint8), size, interpolation=cv2.INTER_NEAREST)[part]
    alpha, mask = (None if given is None else given[part] * free for given in (picture.alpha, frame.given_mask))
    crop: Bounds = int(low[0]), int(low[1]), int(high[0] - low[0]), int(high[1] - low[1])
    return replace(frame, picture=Picture(picture.name, picture.rgb[part], alpha), given_mask=mask, crop=crop)
