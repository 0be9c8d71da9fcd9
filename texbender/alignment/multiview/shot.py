"""A frame at the size at which it is matched, and what is known of its lens."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import cv2
import numpy as np

from texbender.alignment.multiview.features import Features, matches_between
from texbender.arrays import Array, to_bytes
from texbender.capture.frame import Frame
from texbender.renderers.camera import Camera

SIDE = 1024  # pixels along a shot's longer side, at most


@dataclass(frozen=True, eq=False)
class Shot:
    """Nothing here depends on the mesh or on a pose, so it is worked out once for a frame."""

    rgb: Array  # [h, w, 3] sRGB bytes, as the real lens shows them
    lens: tuple[Any, ...]  # shots with equal ones are expected to share their intrinsics
    focal: float | None  # in this shot's pixels, if EXIF gives it
    mask: Array | None = None  # [h, w] bytes, if the user gave one
    is_marked: bool = False  # the user has said where the object is in it
    _matches: dict[Features, Array] = field(default_factory=dict, repr=False)

    @classmethod
    def of(cls, frame: Frame) -> "Shot":
        """The shot of `frame`, which keeps it."""
        if "shot" not in frame.memory:
            rgb = frame.reduced(SIDE)
            focal = frame.lens.focal and frame.lens.focal * max(rgb.shape[:2])
            mask = None if (given := frame.reduced_mask(SIDE)) is None else to_bytes(given)
            lens = frame.lens, frame.full_size, frame.crop
            frame.memory["shot"] = cls(rgb, lens, focal, mask, frame.is_pointed_at or mask is not None)
        return frame.memory["shot"]

    @staticmethod
    def forget(frame: Frame) -> None:
        """Free the shot of `frame`."""
        frame.memory.pop("shot", None)

    @property
    def size(self) -> tuple[int, int]:
        """Its width and height."""
        height, width = self.rgb.shape[:2]
        return width, height

    @property
    def middle(self) -> Array:
        """[2]: the pixel at which an uncropped picture has its principal point."""
        return (np.array(self.size) - 1) / 2

    @cached_property
    def features(self) -> Features:
        """Those on the object alone, if the user has said where that is."""
        return Features.of(self.rgb, self.mask)

    def matches(self, other: "Shot") -> Array:
        """[M, 2]: pairs of its own keypoints and `other`'s."""
        if other.features not in self._matches:
            self._matches[other.features] = matches_between(self.features, other.features)
        return self._matches[other.features]

    def fitting(self, camera: Camera) -> Camera:
        """`camera`, of the frame at any size, for this shot's pixels."""
        return camera.resized(*self.size)


def reduced_mask(mask: Array, like: Array) -> Array:
    """Bytes of the size of the picture `like`, from a `mask` [H, W] of floats."""
    return to_bytes(cv2.resize(mask, like.shape[1::-1], interpolation=cv2.INTER_AREA))
