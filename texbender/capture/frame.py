"""A picture, with whatever the user knows about it."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal

import cv2
import numpy as np

from texbender.arrays import Array
from texbender.assets.pictures import Picture
from texbender.capture.window import Bounds
from texbender.errors import InputError
from texbender.parallel import in_threads, slices
from texbender.renderers.camera import Camera

Point = tuple[float, float]
"""Column and row, in pixels."""

Box = tuple[float, float, float, float]
"""Left, top, right and bottom, in pixels."""

FEWEST_PIXELS = 16  # across a picture, and in an object

_LARGEST_SIDE = 4096  # pixels; a larger picture is reduced
_BAND = 256  # rows that one thread converts at a time
_BLANK_RANGE = 4  # levels of 255
_SHAPE_TOLERANCE = 0.01  # between a camera's aspect ratio and its picture's
_SMALLEST_BOX = 4  # pixels across


@dataclass(frozen=True)
class Lens:
    """What is known of the lens before any fitting. Frames with equal lenses share their intrinsics."""

    name: str = ""  # the camera's model and zoom from EXIF, or a video's name
    focal: float | None = None  # in lengths of the picture's longer side


@dataclass(frozen=True, eq=False)
class Frame:
    """Making one refuses what cannot work, before any slow step. Hints are in the pixels of the whole `picture`."""

    picture: Picture
    given_mask: Array | None = None  # [H, W] bytes
    camera: Camera | None = None  # in the file's frame
    at: Point | None = None  # on the object
    box: Box | None = None  # around the object
    crop: Bounds | None = None  # where `picture` lies in the sheet that it was cut from
    index: int | None = None  # in the video that it came from
    lens: Lens = Lens()
    memory: dict[str, Any] = field(default_factory=dict, init=False, repr=False)  # slow work that no mesh affects

    def __post_init__(self) -> None:
        name = self.picture.name
        height, width = self.picture.rgb.shape[:2]
        given = self.picture.alpha if self.given_mask is None else self.given_mask
        if min(height, width) < FEWEST_PIXELS:
            raise InputError(f"{name} is too small: {width}×{height} pixels.")
        if given is None and _is_blank(self.picture.rgb):
            raise InputError(f"{name} is blank: it has one colour all over.")
        if given is not None and np.count_nonzero(given > 255 // 2) < FEWEST_PIXELS:
            raise InputError(f"The object in {name} covers under {FEWEST_PIXELS} pixels of its mask or alpha channel.")
        if (camera := self.camera) and abs(camera.width / camera.height * height / width - 1) > _SHAPE_TOLERANCE:
            raise InputError(
                f"The camera is for {camera.width}×{camera.height} pixels, but {name} is {width}×{height}."
            )
        self._check_pointer(width, height)

    def _check_pointer(self, width: int, height: int) -> None:
        name = self.picture.name
        where = f"{name}, which is {width}×{height} pixels when upright"
        for hint, count, what in ((self.at, 2, "point"), (self.box, 4, "box")):
            if hint is not None and (len(hint) != count or not np.isfinite(hint).all()):
                raise InputError(f"The {what} for {name} must be {count} numbers, not {hint}.")
        if self.at is not None and self.box is not None:
            raise InputError(f"Give a point or a box for {name}, not both.")
        if self.is_pointed_at and (self.given_mask is not None or self.camera is not None):
            raise InputError(
                f"A mask or a camera already says where the object is in {name}. Leave out the point or box."
            )
        if self.at is not None and not (0 <= self.at[0] < width and 0 <= self.at[1] < height):
            raise InputError(f"The point {self.at[0]:g},{self.at[1]:g} lies outside {where}.")
        if self.box is not None and min(self.box_bounds(width, height)[2:]) < _SMALLEST_BOX:
            corners = ",".join(f"{number:g}" for number in self.box)
            raise InputError(f"The box {corners} holds next to nothing of {where}. It is X0,Y0,X1,Y1, in pixels.")

    def box_bounds(self, width: int, height: int) -> Bounds:
        """The part of `box` that is in the picture, if that were resized to `width` and `height`."""
        assert self.box is not None
        size = np.array([width, height])
        corners = np.sort(np.reshape(self.box, (2, 2)), 0) * size / self.picture.rgb.shape[1::-1]
        low, high = np.round(corners.clip(0, size)).astype(int)
        return int(low[0]), int(low[1]), int(high[0] - low[0]), int(high[1] - low[1])

    @property
    def name(self) -> str:
        """As the user knows the picture."""
        return self.picture.name

    @property
    def full_size(self) -> tuple[int, int]:
        """The upright picture's width and height."""
        height, width = self.picture.rgb.shape[:2]
        return width, height

    @property
    def mask_source(self) -> Literal["mask", "alpha"] | None:
        """Where `mask` comes from, if there is one."""
        if self.given_mask is not None:
            return "mask"
        return None if self.picture.alpha is None else "alpha"

    def reduced(self, side: int) -> Array:
        """[h, w, 3] sRGB bytes, in the shape of `size`, with at most `side` pixels along the longer side."""
        zoom = min(side / max(self.size), 1)
        size = [max(round(length * zoom), 1) for length in self.size]
        return cv2.resize(self.picture.rgb, size, interpolation=cv2.INTER_AREA)

    @property
    def is_pointed_at(self) -> bool:
        """Whether the user gave a point or a box."""
        return self.at is not None or self.box is not None

    @cached_property
    def size(self) -> tuple[int, int]:
        """The width and height at which it is worked on. Pixels are square at this size."""
        height, width = self.picture.rgb.shape[:2]
        if self.camera:
            lens = self.camera.resized(width, height).K
            height = round(height * lens[0, 0] / lens[1, 1])
        zoom = min(_LARGEST_SIDE / max(width, height), 1)
        return max(round(width * zoom), 1), max(round(height * zoom), 1)

    @cached_property
    def rgb(self) -> Array:
        """[H, W, 3] sRGB from 0 to 1, at `size`."""
        return self._as_floats(self.picture.rgb)

    @cached_property
    def mask(self) -> Array | None:
        """[H, W] from 0 to 1, at `size`: the mask or the alpha channel, if there is either."""
        given = self.picture.alpha if self.given_mask is None else self.given_mask
        return None if given is None else self._as_floats(given)

    def _as_floats(self, image: Array) -> Array:
        if image.shape[1::-1] != self.size:
            image = cv2.resize(image, self.size, interpolation=cv2.INTER_AREA)
        floats = np.empty(image.shape, np.float32)
        list(in_threads(lambda rows: np.divide(image[rows], np.float32(255), floats[rows]), slices(len(image), _BAND)))
        return floats


def _is_blank(rgb: Array) -> bool:
    # One axis at a time is fifty times quicker than both at once.
    return bool((rgb.max(0).max(0) - rgb.min(0).min(0)).max() < _BLANK_RANGE)
