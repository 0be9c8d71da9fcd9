"""Outlines of masks as points with normals, and quick matching between such points."""

import cv2
import numpy as np

from texbender.arrays import Array, compiled, dot

_TYPICAL_SHARE = 0.67  # of an outline; the rest may be hidden, or a moved limb
_NORMAL_BLUR = 1.0  # pixels; evens out the steps of an outline
_NORMAL_WINDOW = (5, 5)  # pixels that the blur reads


def crossings(mask: Array) -> Array:
    """[P, 2]: where `mask` [H, W] passes one half, between neighbouring pixels."""
    inside = mask > 0.5
    found = []
    for dx, dy in ((1, 0), (0, 1)):
        row, column = np.nonzero(inside[: mask.shape[0] - dy, : mask.shape[1] - dx] != inside[dy:, dx:])
        here = mask[row, column]
        along = (0.5 - here) / (mask[row + dy, column + dx] - here)
        found.append(np.c_[column + dx * along, row + dy * along])
    return np.concatenate(found)


def normals_at(mask: Array, points: Array) -> Array:
    """[P, 2]: the direction in which `mask` [H, W] rises at `points` [P, 2]."""
    height, width = mask.shape
    smooth = cv2.GaussianBlur(mask, _NORMAL_WINDOW, _NORMAL_BLUR).ravel()
    column, row = np.minimum(np.maximum(points.astype(int), 0), (width - 2, height - 2)).T
    corner = row * width + column
    falling = smooth[corner + (width + 1)] - smooth[corner]
    rising = smooth[corner + 1] - smooth[corner + width]
    slopes = np.array([falling + rising, falling - rising], float)
    return (slopes / np.maximum(np.hypot(*slopes), 1e-30)).T


def values_at(image: Array, points: Array) -> Array:
    """The pixels of `image` that are nearest to `points` [P, 2]."""
    column, row = np.round(points).astype(int).T
    return image[row.clip(0, image.shape[0] - 1), column.clip(0, image.shape[1] - 1)]


def distance_inside(mask: Array) -> Array:
    """[H, W]: how far each pixel of a boolean `mask` lies from the nearest one outside it."""
    return cv2.distanceTransform(mask.view(np.uint8), cv2.DIST_L2, cv2.DIST_MASK_5)


def area_of(mask: Array) -> int:
    """How many pixels of `mask` are set."""
    return int(np.count_nonzero(mask))


def overlap_of(first: Array, second: Array) -> float:
    """The intersection over union of the masks `first` and `second` [H, W]."""
    a = first >= 0.5
    b = second >= 0.5
    return area_of(a & b) / max(area_of(a | b), 1)


def typical_gap(silhouette: Array, mask: Array) -> float:
    """The distance in pixels within which two thirds of the silhouette's outline meets the mask's."""
    ours = crossings(silhouette)
    theirs = crossings(mask)
    if not len(ours) or not len(theirs):
        return 0.0
    closest = theirs[nearest(theirs, ours)]
    return float(np.quantile(np.abs(dot(closest - ours, normals_at(mask, closest))), _TYPICAL_SHARE))


def nearest(keys: Array, queries: Array) -> Array:
    """For each of `queries` [Q, C], the index of the nearest of `keys` [K, C]. Column 1 is a picture's row."""
    order = np.argsort(keys[:, 1], kind="stable")
    ordered = np.ascontiguousarray(keys.take(order, 0), float)
    found = np.zeros(len(queries), np.int64)
    _sweep(ordered, np.ascontiguousarray(queries, float), ordered[:, 1].searchsorted(queries[:, 1]), found)
    return order[found]


@compiled
def _sweep(keys: Array, queries: Array, starts: Array, found: Array) -> None:
    """Look up and down from each query's row. For the few hundred points of an outline, this beats building a tree."""
    for q in range(len(queries)):
        least = np.inf
        for direction in (1, -1):
            k = starts[q] if direction == 1 else starts[q] - 1
            while 0 <= k < len(keys) and (keys[k, 1] - queries[q, 1]) ** 2 < least:
                squared = 0.0
                for c in range(keys.shape[1]):
                    squared += (keys[k, c] - queries[q, c]) ** 2
                if squared < least:
                    least = squared
                    found[q] = k
                k += direction


def thick_parts(mask: Array, radius: float) -> Array:
    """A boolean `mask` [H, W] without what is thinner than a disc of that `radius`."""
    disc = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (2 * round(radius) + 1,) * 2)
    return cv2.morphologyEx(mask.view(np.uint8), cv2.MORPH_OPEN, disc) > 0
