"""What a pose is fitted to: the mask's outline and the picture's edges, at one resolution."""

from functools import cached_property

import cv2
import numpy as np

from texbender.alignment.outlines import crossings, normals_at, values_at
from texbender.arrays import Array, unit
from texbender.capture.window import Window, bounds_of

FEWEST_POINTS = 8  # with fewer, an outline says nothing

_MARGIN = 0.15  # of the object's size
_NORMAL_REACH = 0.02  # how far apart opposed normals count as, in shares of the object's size
_LEAST_MASK = 0.05  # colours are not recovered from fainter pixels
_SOLID_MASK = 0.9  # a pixel with none of the background in it
_BLACK_LEVEL = 0.02  # keeps noise in the dark from counting as edges
_EDGE_BLUR = 0.6  # pixels; quiets noise
_LEAST_KNEE = 0.004  # the slope of tone, per pixel, that counts as half an edge on a flat object
_CANNY_SCALE = 20_000  # from slopes to the integers that Canny takes
_CANNY_THRESHOLDS = (30, 60)  # in those integers: low, since creases are faint
_CANNY_LIMIT = 32_000  # what 16 bits hold


class Target:
    """The object's box with a margin, resized so that its longer side spans about `span` pixels."""

    def __init__(self, rgb: Array, mask: Array, span: int) -> None:
        self.window = Window.around(bounds_of(mask), span, _MARGIN)
        self.span = span
        self.in_frame = self.window.reach(mask.shape)
        self.mask = self.window.crop(mask) * self.in_frame
        self._picture = rgb, mask

    @cached_property
    def rgb(self) -> Array:
        """[h, w, 3], with none of the background's colour in it."""
        rgb, mask = self._picture
        part, local = self.window.source(mask.shape)
        return local.crop(rgb[part] * mask[part][..., None]) / np.maximum(self.mask, _LEAST_MASK)[..., None]

    @cached_property
    def interior(self) -> Array:
        """[h, w]: where the object is, clear of its outline."""
        return cv2.erode((self.mask > _SOLID_MASK).astype(np.uint8), np.ones((5, 5), np.uint8)) > 0

    def holds(self, at: Array) -> Array:
        """Whether points `at` [P, 2] are well inside the picture. Where that cuts the object, it has no outline."""
        return values_at(self._clear_of_frame, at)

    @cached_property
    def is_inside_frame(self) -> bool:
        """Whether all of the window lies inside the picture."""
        return bool(self.in_frame.all())

    @cached_property
    def _clear_of_frame(self) -> Array:
        return cv2.erode(self.in_frame.astype(np.uint8), np.ones((3, 3), np.uint8)) > 0

    @cached_property
    def outline(self) -> tuple[Array, Array]:
        """Points [P, 2] and their inward normals [P, 2]."""
        points = crossings(self.mask)
        clear = self.holds(points)
        points = points[clear] if clear.sum() > FEWEST_POINTS else points
        return points, normals_at(self.mask, points)

    @cached_property
    def frame_crossings(self) -> tuple[Array, Array]:
        """Points [P, 2] at which the frame cuts the object, and their inward normals [P, 2]."""
        points = crossings(self.mask)
        points = points[~self.holds(points)]
        return points, normals_at(self.mask, points)

    @cached_property
    def outline_keys(self) -> Array:
        """[P, 4]: the outline, as `keyed` gives it."""
        return self.keyed(*self.outline)

    def keyed(self, points: Array, normals: Array) -> Array:
        """[P, 4]: search keys of `points` and `normals` [P, 2], which keep the two sides of a thin part apart."""
        return np.concatenate([points, normals * (_NORMAL_REACH * self.span)], 1)

    @cached_property
    def _gradient(self) -> tuple[Array, Array]:
        """Of the colour channel that changes most at each pixel."""
        smooth = cv2.GaussianBlur(np.sqrt(self.rgb.clip(0) + _BLACK_LEVEL), (0, 0), _EDGE_BLUR)
        dx, dy = (cv2.Sobel(smooth, -1, *order, scale=1 / 8) for order in ((1, 0), (0, 1)))
        strongest = (dx * dx + dy * dy).argmax(2)[..., None]
        return np.take_along_axis(dx, strongest, 2)[..., 0], np.take_along_axis(dy, strongest, 2)[..., 0]

    @cached_property
    def edge_strength(self) -> Array:
        """[h, w] from 0 to 1. It saturates early, so that a faint crease counts as much as a bold texture."""
        magnitude = np.hypot(*self._gradient) * self.interior
        knee = max(float(np.median(magnitude[self.interior])) * 2, _LEAST_KNEE) if self.interior.any() else 1.0
        return magnitude / (magnitude + knee)

    @cached_property
    def edges(self) -> tuple[Array, Array]:
        """Points [P, 2] on the picture's inner edges, and their normals [P, 2]."""
        dx, dy = ((slope * _CANNY_SCALE).clip(-_CANNY_LIMIT, _CANNY_LIMIT).astype(np.int16) for slope in self._gradient)
        row, column = np.nonzero((cv2.Canny(dx, dy, *_CANNY_THRESHOLDS, L2gradient=True) > 0) & self.interior)
        return np.c_[column, row].astype(float), unit(np.c_[dx[row, column], dy[row, column]].astype(float))
