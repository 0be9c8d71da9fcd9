"""A cropped and resized window on a picture, and the way back from it."""

from dataclasses import dataclass, replace

import cv2
import numpy as np

from texbender.arrays import Array

Bounds = tuple[int, int, int, int]
"""Left, top, width and height, in pixels."""

_BLUR_BELOW_ZOOM = 0.8  # a stronger reduction would alias
_BLUR = 0.35  # pixels of the window
_BINNING = 0.33  # a very large picture is first binned to about this zoom, which is far quicker than blurring it


def bounds_of(mask: Array) -> Bounds:
    """The box around where `mask` [H, W] is over one half."""
    return cv2.boundingRect((mask > 0.5).view(np.uint8))


@dataclass(frozen=True)
class Window:
    """The picture's pixel p shows at (p − corner + ½) · zoom − ½."""

    corner: Array  # [2]: left and top, in pixels of the picture
    zoom: float
    width: int
    height: int

    @classmethod
    def around(cls, bounds: Bounds, span: float, margin: float, within: tuple[int, ...] | None = None) -> "Window":
        """Frame a box.

        Args:
            bounds: The box, in the picture's pixels.
            span: The window's pixels along its longer side.
            margin: Around it, as a share of that side.
            within: The shape of a picture at whose edges the window stops, if it should.

        Returns:
            The window.
        """
        size = np.array(bounds[2:])
        zoom = span / max(size.max(), 1)
        border = int(margin * size.max()) + 2
        low = np.array(bounds[:2]) - border
        high = low + size + 2 * border
        if within is not None:
            low = np.maximum(low, 0)
            high = np.minimum(high, within[1::-1])
        width, height = (max(round(side * zoom), 1) for side in high - low)
        return cls(low.astype(float), float(zoom), width, height)

    @classmethod
    def whole(cls, shape: tuple[int, ...], side: int) -> "Window":
        """All of a picture of that `shape`, with its longer side at `side` pixels."""
        return cls.around((0, 0, shape[1], shape[0]), side, 0, shape)

    @property
    def shape(self) -> tuple[int, int]:
        """Rows and columns."""
        return self.height, self.width

    def to_window(self, points: Array) -> Array:
        """The picture's pixels `points` [..., 2], as the window's."""
        return (np.asarray(points) - self.corner + 0.5) * self.zoom - 0.5

    def to_picture(self, points: Array) -> Array:
        """The window's pixels `points` [..., 2], as the picture's."""
        return (np.asarray(points) + 0.5) / self.zoom - 0.5 + self.corner

    def source(self, shape: tuple[int, ...]) -> tuple[tuple[slice, slice], "Window"]:
        """The part of a picture of that `shape` that the window reads, and the same window on that part alone."""
        reach = 2 / self.zoom + 2
        last = np.array(shape[1::-1])
        low = np.clip(self.corner - reach, 0, last - 1).astype(int)
        high = np.clip(self.corner + np.array([self.width, self.height]) / self.zoom + reach, low + 1, last).astype(int)
        return np.s_[low[1] : high[1], low[0] : high[0]], replace(self, corner=self.corner - low)

    def crop(self, image: Array, border: int = cv2.BORDER_REPLICATE, interpolation: int = cv2.INTER_LINEAR) -> Array:
        """What the window shows of a float32 `image` [H, W] or [H, W, C]. `border` and `interpolation` are OpenCV's."""
        part, local = self.source(image.shape)
        image = image[part]
        binning = int(np.clip(_BINNING / self.zoom, 1, min(image.shape[:2])))
        if binning > 1:
            image = cv2.resize(image, None, fx=1 / binning, fy=1 / binning, interpolation=cv2.INTER_AREA)
        zoom = self.zoom * binning
        if zoom < _BLUR_BELOW_ZOOM:
            image = cv2.GaussianBlur(image, (0, 0), _BLUR / zoom)
        shift = (0.5 - local.corner / binning) * zoom - 0.5
        matrix = np.c_[np.eye(2) * zoom, shift]
        return cv2.warpAffine(image, matrix, (self.width, self.height), flags=interpolation, borderMode=border)

    def reach(self, shape: tuple[int, ...]) -> Array:
        """[h, w]: which of the window's pixels lie inside a picture of that `shape`."""
        columns = self.to_picture(np.arange(self.width)[:, None])[:, 0]
        rows = self.to_picture(np.arange(self.height)[:, None])[:, 1]
        return np.outer((rows >= 0) & (rows <= shape[0] - 1), (columns >= 0) & (columns <= shape[1] - 1))

    def pasted(self, mask: Array, shape: tuple[int, ...]) -> Array:
        """The window's `mask` [h, w] in a picture of that `shape`, with zero around it."""
        whole = np.zeros(shape[:2], np.float32)
        if not mask.any():  # untouched memory costs nothing, however large the picture is
            return whole
        low = np.maximum(self.corner, 0).astype(int)
        high = np.minimum(np.round(self.corner + np.array([self.width, self.height]) / self.zoom), shape[1::-1])
        width, height = (high - low).astype(int)
        inverse = Window((low - self.corner) * self.zoom, 1 / self.zoom, width, height)
        whole[low[1] : low[1] + height, low[0] : low[0] + width] = inverse.crop(mask)
        return whole
