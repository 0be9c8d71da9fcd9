"""Pictures and masks that stay compressed until their pixels are asked for."""

import hashlib
import threading
import weakref
import zlib
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from PIL import ExifTags, Image, JpegImagePlugin

from texbender.arrays import Array
from texbender.assets.pictures import Picture, decode_picture, open_image, reading_picture
from texbender.capture.cache import remembered
from texbender.capture.lens import lens_of
from texbender.errors import InputError
from texbender.files import PathLike, read_bytes

_MOST_HELD = 300_000_000  # bytes of files, in all; later ones are read from the disk again when they are needed
_JPEG_REDUCTIONS = 8, 4, 2  # that its decoder offers, at a fraction of the cost
_THUMBNAIL_SIZE = 32, 32
_ON_ITS_SIDE = 5, 6, 7, 8  # EXIF orientations that swap width and height

_holding = threading.Lock()
_held: "weakref.WeakKeyDictionary[StoredPicture, int]" = weakref.WeakKeyDictionary()


class StoredPicture:
    """A picture's file. It is checked at once, and decoded on demand, upright and in sRGB.

    Args:
        name: As the user knows the picture.
        data: The file's contents.
        path: Where they can be read again, if anywhere.
    """

    def __init__(self, name: str, data: bytes, path: Path | None = None) -> None:
        self.name = name
        self.path = path
        self._data: bytes | None = data
        self._digest = b""
        with reading_picture(name):
            image = open_image(data)
            self.lens = lens_of(image)
            # HEIC's decoder turns the picture itself, and moves the tag.
            tagged = image.getexif().get(ExifTags.Base.Orientation, 1)
            self.orientation = image.info.get("original_orientation") or tagged
        self._is_jpeg = isinstance(image, JpegImagePlugin.JpegImageFile)
        # Decoding once now finds a damaged file before any slow step.
        if self._is_jpeg:
            self.size = (image.height, image.width) if self.orientation in _ON_ITS_SIDE else image.size
            self.has_alpha = False
            decoded = self._decoded(_JPEG_REDUCTIONS[0])
        else:
            decoded = self._decoded(1)
            self.size = decoded.size
            self.has_alpha = decoded.has_alpha
        # So that telling whether a frame is blank costs no decoding.
        self._thumbnail = cv2.resize(decoded.rgb, _THUMBNAIL_SIZE, interpolation=cv2.INTER_NEAREST)
        self._hold_if_room(data)

    @classmethod
    def open(cls, path: PathLike, name: str | None = None) -> "StoredPicture":
        """The picture in the file at `path`, called `name` if one is given. A damaged one raises an InputError."""
        file = Path(path)
        lasting = file.absolute() if file.is_file() else None  # a pipe can be read only once
        return cls(name or str(path), read_bytes(path), lasting)

    @property
    def data(self) -> bytes:
        """The file's contents, as they were when it was opened."""
        if self._data is not None:
            return self._data
        assert self.path is not None
        data = read_bytes(self.path)
        if hashlib.sha256(data).digest() != self._digest:
            raise InputError(f"{self.name} has changed since it was added. Add it again.")
        return data

    @property
    def rgb(self) -> Array:
        """[H, W, 3] sRGB bytes."""
        return self._decoded(1).rgb

    @property
    def alpha(self) -> Array | None:
        """[H, W] bytes; None unless it cuts something out."""
        return self._decoded(1).alpha if self.has_alpha else None

    def at_least(self, size: tuple[int, int]) -> Array:
        """[h, w, 3] sRGB bytes: the whole picture at the cheapest size that is no less than `size`."""
        if size == (1, 1):
            return self._thumbnail
        for reduction in _JPEG_REDUCTIONS if self._is_jpeg else ():
            # With a remainder, the last row or column would be a part of a pixel, and shift all the others.
            fits = (own % reduction == 0 and own >= reduction * side for own, side in zip(self.size, size, strict=True))
            if all(fits):
                return self._decoded(reduction).rgb
        return self.rgb

    def _decoded(self, reduction: int) -> Picture:
        def decode() -> Picture:
            data = self.data
            with reading_picture(self.name):
                image: Image.Image = open_image(data)
                if reduction > 1:
                    image.draft(None, (max(image.width // reduction, 1), max(image.height // reduction, 1)))
            return decode_picture(image, self.name)

        return remembered(self, reduction, decode)

    def _hold_if_room(self, data: bytes) -> None:
        """A file that is held may be replaced or deleted, as temporary ones are, with no harm to the job."""
        with _holding:
            if self.path is None or sum(_held.values()) + len(data) <= _MOST_HELD:
                _held[self] = len(data)
                return
        self._digest = hashlib.sha256(data).digest()
        self._data = None


class StoredMask:
    """A mask's bytes [H, W], deflated. Index it as an array: `mask[:]` is all of it."""

    def __init__(self, pixels: Array) -> None:
        self.shape = pixels.shape
        self._deflated = zlib.compress(pixels.tobytes(), 1)

    def __getitem__(self, part: Any) -> Array:
        return np.frombuffer(bytearray(zlib.decompress(self._deflated)), np.uint8).reshape(self.shape)[part]
