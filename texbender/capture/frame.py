"""A picture, with whatever the user knows about it."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

import cv2
import numpy as np

from texbender.arrays import Array
from texbender.assets.pictures import AnyPicture, Picture
from texbender.capture.cache import remembered
from texbender.capture.lens import Lens
from texbender.capture.stored import StoredMask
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


@dataclass(frozen=True, eq=False)
class Frame:
    """Making one refuses what cannot work, before any slow step. Hints are in the pixels of the whole `picture`.

    Its pixels are decoded on demand, and shared through a small cache: do not change them, or hold many for long.
    """

    picture: AnyPicture
    given_mask: Array | StoredMask | None = None  # [H, W] bytes
    camera: Camera | None = None  # in the file's frame
    at: Point | None = None  # on the object
    box: Box | None = None  # around the object
    crop: Bounds | None = None  # where `picture` lies in the sheet that it was cut from
    index: int | None = None  # in the video that it came from
    lens: Lens = field(default_factory=Lens)
    path: Path | None = None  # of the picture or the video
    posed: Camera | None = None  # from a pose file, in that file's own frame and scale, at `full_size`
    memory: dict[Any, Any] = field(default_factory=dict, init=False, repr=False)  # slow work that was done on it

    @classmethod
    def of(cls, rgb: Array, alpha: Array | None = None, name: str = "the picture", **hints: Any) -> "Frame":
        """The frame of sRGB bytes `rgb` [H, W, 3] and `alpha` [H, W], under a `name`. `hints` are its other fields."""
        return cls(Picture(name, rgb, alpha), **hints)

    def __post_init__(self) -> None:
        name = self.name
        width, height = self.full_size
        given = self._mask_bytes()
        if min(height, width) < FEWEST_PIXELS:
            raise InputError(f"{name} is too small: {width}×{height} pixels.")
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
        # As plain floats, since NumPy's numbers neither compare as a whole nor go into JSON.
        object.__setattr__(self, "at", _numbers(self.at, 2, f"point for {name}"))
        object.__setattr__(self, "box", _numbers(self.box, 4, f"box for {name}"))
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
        corners = np.sort(np.reshape(self.box, (2, 2)), 0) * size / self.full_size
        low, high = np.round(corners.clip(0, size)).astype(int)
        return int(low[0]), int(low[1]), int(high[0] - low[0]), int(high[1] - low[1])

    @property
    def name(self) -> str:
        """As the user knows the picture."""
        return self.picture.name

    @property
    def full_size(self) -> tuple[int, int]:
        """The upright picture's width and height."""
        return self.picture.size

    @property
    def is_blank(self) -> bool:
        """Whether it has one colour all over, and no mask to give it a shape."""
        # A speck may vanish from the smallest size, which is the quickest to decode, so the full one has the last word.
        picture = self.picture
        return not self.mask_source and has_one_colour(picture.at_least((1, 1))) and has_one_colour(picture.rgb)

    @property
    def mask_source(self) -> Literal["mask", "alpha"] | None:
        """Where `mask` comes from, if there is one."""
        if self.given_mask is not None:
            return "mask"
        return "alpha" if self.picture.has_alpha else None

    def reduced(self, side: int) -> Array:
        """[h, w, 3] sRGB bytes, in the shape of `size`, with at most `side` pixels along the longer side."""
        size = self._size_within(side)
        return remembered(self.picture, size, lambda: _resized(self.picture.at_least(size), size)).copy()

    def reduced_mask(self, side: int) -> Array | None:
        """[h, w] from 0 to 1: `mask` at the size of `reduced(side)`."""
        given = self._mask_bytes()
        return None if given is None else _as_floats(_resized(given, self._size_within(side)))

    def cropped(self, bounds: Bounds, keep: Array | None = None) -> "Frame":
        """The part within `bounds`, in the pixels of `full_size`, as a frame of its own with no point or box.

        Where `keep` [h, w] is given, the part's mask and alpha channel are cleared wherever it is zero.
        """
        left, top, width, height = bounds
        part = np.s_[top : top + height, left : left + width]
        kept = np.uint8(1) if keep is None else keep != 0
        alpha, mask = (None if given is None else given[part] * kept for given in (self.picture.alpha, self.given_mask))
        cameras = self.camera, self.posed
        camera, posed = (None if it is None else it.resized(*self.full_size).cropped(*bounds) for it in cameras)
        focal = self.lens.focal and self.lens.focal * max(self.full_size) / max(width, height)
        corner = self.crop or (0, 0)
        return replace(
            self,
            picture=Picture(self.name, self.picture.rgb[part].copy(), alpha),
            given_mask=mask,
            camera=camera,
            at=None,
            box=None,
            crop=(corner[0] + left, corner[1] + top, width, height),
            lens=replace(self.lens, focal=focal),
            posed=posed,
        )

    @property
    def is_pointed_at(self) -> bool:
        """Whether the user gave a point or a box."""
        return self.at is not None or self.box is not None

    @cached_property
    def size(self) -> tuple[int, int]:
        """The width and height at which it is worked on. Pixels are square at this size."""
        width, height = self.full_size
        if self.camera:
            lens = self.camera.resized(width, height).K
            height = round(height * lens[0, 0] / lens[1, 1])
        zoom = min(_LARGEST_SIDE / max(width, height), 1)
        return max(round(width * zoom), 1), max(round(height * zoom), 1)

    @property
    def rgb(self) -> Array:
        """[H, W, 3] sRGB from 0 to 1, at `size`. That is up to 200 MB, so prefer `reduced` where it will do."""
        return remembered(self, "rgb", lambda: _as_floats(_resized(self.picture.at_least(self.size), self.size)))

    @property
    def mask(self) -> Array | None:
        """[H, W] from 0 to 1, at `size`: the mask or the alpha channel, if there is either."""
        return remembered(self, "mask", lambda: self.reduced_mask(max(self.size))) if self.mask_source else None

    def _mask_bytes(self) -> Array | None:
        return self.picture.alpha if self.given_mask is None else self.given_mask[:]

    def _size_within(self, side: int) -> tuple[int, int]:
        zoom = min(side / max(self.size), 1)
        return max(round(self.size[0] * zoom), 1), max(round(self.size[1] * zoom), 1)


def _numbers(hint: Any, count: int, what: str) -> tuple[float, ...] | None:
    if hint is None:
        return None
    try:
        numbers = np.asarray(hint, float)
    except (TypeError, ValueError):
        numbers = np.empty(0)
    if numbers.shape != (count,) or not np.isfinite(numbers).all():
        raise InputError(f"The {what} must be {count} numbers, not {hint}.")
    return tuple(numbers.tolist())


def _resized(image: Array, size: tuple[int, int]) -> Array:
    return image if image.shape[1::-1] == size else cv2.resize(image, size, interpolation=cv2.INTER_AREA)


def _as_floats(image: Array) -> Array:
    floats = np.empty(image.shape, np.float32)
    list(in_threads(lambda rows: np.divide(image[rows], np.float32(255), floats[rows]), slices(len(image), _BAND)))
    return floats


def has_one_colour(pixels: Array) -> bool:
    """Whether the bytes `pixels` [H, W, ...] are all but the same everywhere."""
    # One axis at a time is fifty times quicker than both at once.
    return bool((pixels.max(0).max(0) - pixels.min(0).min(0)).max() < _BLANK_RANGE)
