"""What a pose is fitted to: the matte's outline and the picture's edges, at one resolution."""

from functools import cached_property

import cv2
import numpy as np
from scipy.spatial import cKDTree

from texbender.arrays import Array, unit

_MARGIN = 0.15


class Target:
    """The object's box with a margin, resized so that its longer side spans about `span` pixels."""

    def __init__(self, rgb: Array, matte: Array, span: int) -> None:
        left, top, width, height = cv2.boundingRect((matte > 0.5).astype(np.uint8))
        margin = int(_MARGIN * max(width, height)) + 2
        self.corner = np.array([left - margin, top - margin], float)
        self.zoom = span / max(width, height)
        self.width, self.height = (round((side + 2 * margin) * self.zoom) for side in (width, height))
        self.span = span
        self.matte = self._resampled(matte, cv2.BORDER_REPLICATE)
        self.in_frame = self._resampled(np.ones_like(matte), cv2.BORDER_CONSTANT) > 0.99
        self.matte *= self.in_frame
        self.rgb = (
            self._resampled(rgb * matte[..., None], cv2.BORDER_REPLICATE) / np.maximum(self.matte, 0.05)[..., None]
        )
        self.interior = cv2.erode((self.matte > 0.9).astype(np.uint8), np.ones((5, 5), np.uint8)) > 0

    def _resampled(self, image: Array, border: int) -> Array:
        if self.zoom < 0.8:
            image = cv2.GaussianBlur(image, (0, 0), 0.35 / self.zoom)
        shift = (0.5 - self.corner) * self.zoom - 0.5
        return cv2.warpAffine(image, np.c_[np.eye(2) * self.zoom, shift], (self.width, self.height), borderMode=border)

    def holds(self, at: Array) -> Array:
        """Whether points [P, 2] are well inside the picture. Where the frame cuts the object, it has no outline."""
        column, row = np.round(at).astype(int).T
        return self._clear_of_frame[row.clip(0, self.height - 1), column.clip(0, self.width - 1)]

    @cached_property
    def _clear_of_frame(self) -> Array:
        return cv2.erode(self.in_frame.astype(np.uint8), np.ones((3, 3), np.uint8)) > 0

    @cached_property
    def outline(self) -> tuple[Array, Array]:
        """Points [P, 2] and their inward normals [P, 2]."""
        points = crossings(self.matte)
        clear = self.holds(points)
        points = points[clear] if clear.sum() > 8 else points
        return points, normals_at(self.matte, points)

    @cached_property
    def outline_tree(self) -> cKDTree:
        return cKDTree(self.keyed(*self.outline))

    def keyed(self, points: Array, normals: Array) -> Array:
        """Search keys that keep the two sides of a thin part apart."""
        return np.c_[points, normals * 0.02 * self.span]

    @cached_property
    def _gradient(self) -> tuple[Array, Array]:
        """Of the colour channel that changes most at each pixel."""
        smooth = cv2.GaussianBlur(np.sqrt(self.rgb.clip(0) + 0.02), (0, 0), 0.6)
        dx, dy = (cv2.Sobel(smooth, -1, *order, scale=1 / 8) for order in ((1, 0), (0, 1)))
        strongest = (dx * dx + dy * dy).argmax(2)[..., None]
        return np.take_along_axis(dx, strongest, 2)[..., 0], np.take_along_axis(dy, strongest, 2)[..., 0]

    @cached_property
    def edge_strength(self) -> Array:
        """[H, W] from 0 to 1. It saturates early, so that a faint crease counts as much as bold print."""
        magnitude = np.hypot(*self._gradient) * self.interior
        knee = max(float(np.median(magnitude[self.interior])) * 2, 0.004) if self.interior.any() else 1.0
        return magnitude / (magnitude + knee)

    @cached_property
    def edges(self) -> tuple[Array, Array, cKDTree]:
        """Points [P, 2] on the picture's inner edges, their normals, and a tree of the points."""
        dx, dy = ((component * 20_000).clip(-32_000, 32_000).astype(np.int16) for component in self._gradient)
        row, column = np.nonzero((cv2.Canny(dx, dy, 30, 60, L2gradient=True) > 0) & self.interior)
        points = np.c_[column, row].astype(float)
        return points, unit(np.c_[dx[row, column], dy[row, column]].astype(float)), cKDTree(points)


def crossings(matte: Array) -> Array:
    """[P, 2]: where a matte passes one half, between neighbouring pixels."""
    found = []
    for dx, dy in ((1, 0), (0, 1)):
        a, b = matte[: matte.shape[0] - dy, : matte.shape[1] - dx], matte[dy:, dx:]
        row, column = np.nonzero((a > 0.5) != (b > 0.5))
        along = (0.5 - a[row, column]) / (b[row, column] - a[row, column])
        found.append(np.c_[column + dx * along, row + dy * along])
    return np.concatenate(found)


def typical_gap(silhouette: Array, matte: Array) -> float:
    """The distance in pixels within which two thirds of the silhouette's outline meets the matte's."""
    ours, theirs = crossings(silhouette), crossings(matte)
    if not len(ours) or not len(theirs):
        return 0.0
    nearest = theirs[cKDTree(theirs).query(ours)[1]]
    return float(np.quantile(np.abs(((nearest - ours) * normals_at(matte, nearest)).sum(1)), 0.67))


def normals_at(matte: Array, points: Array) -> Array:
    """[P, 2]: the direction in which a matte rises."""
    smooth = cv2.GaussianBlur(matte, (5, 5), 1.0)
    x = (points[:, 0].astype(int)).clip(0, matte.shape[1] - 2)
    y = (points[:, 1].astype(int)).clip(0, matte.shape[0] - 2)
    a, b, c, d = smooth[y, x], smooth[y, x + 1], smooth[y + 1, x], smooth[y + 1, x + 1]
    return unit(np.c_[b + d - a - c, c + d - a - b].astype(float))
