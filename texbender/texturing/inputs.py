"""Read a job's pictures, each with its mask, camera and pointer."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from PIL import Image

from texbender.alignment.view import View
from texbender.assets.pictures import PictureSource, load_mask, load_picture
from texbender.capture.frame import Box, Frame, Point
from texbender.errors import InputError
from texbender.files import PathLike
from texbender.renderers.camera import Camera

CameraSource = PathLike | Camera


@dataclass(frozen=True)
class PictureInput:
    """One picture as the user gave it. The viewer passes pictures that it has aligned already."""

    image: PictureSource | View
    mask: PictureSource | None = None
    camera: CameraSource | None = None
    at: Point | None = None
    box: Box | None = None

    @property
    def files(self) -> list[Path]:
        """Those of its parts that are files."""
        return [Path(part) for part in (self.image, self.mask, self.camera) if isinstance(part, str | os.PathLike)]

    def load(self) -> Frame | View:
        """The picture with its hints, read and checked."""
        if isinstance(self.image, View):
            return self.image
        picture = load_picture(self.image)
        mask = None if self.mask is None else load_mask(self.mask, picture)
        camera = Camera.load(self.camera) if isinstance(self.camera, str | os.PathLike) else self.camera
        return Frame(picture, mask, camera, self.at, self.box)


def picture_inputs(images: Any, masks: Any, cameras: Any, at: Any, box: Any) -> list[PictureInput]:
    """Pair up `texture`'s arguments by picture. Each is a single value, or one for each picture.

    Args:
        images: The pictures.
        masks: Their masks, or None.
        cameras: Their cameras, or None.
        at: Points on the object, or None.
        box: Boxes around it, or None.

    Returns:
        One input for each picture.
    """
    sources = _listed(images)
    if not sources:
        raise InputError("Give at least one picture.")
    hints = {"mask": masks, "camera": cameras, "point": at, "box": box}
    columns = [_one_each(value, len(sources), name) for name, value in hints.items()]
    return [PictureInput(*row) for row in zip(sources, *columns, strict=True)]


def _listed(value: Any) -> list[Any]:
    is_coordinates = isinstance(value, Sequence) and len(value) > 0 and isinstance(value[0], int | float)
    is_single = is_coordinates or isinstance(value, str | os.PathLike | Image.Image | Camera)
    return [value] if is_single else list(value)


def _one_each(value: Any, count: int, what: str) -> list[Any]:
    values = [] if value is None else _listed(value)
    if values and len(values) != count:
        raise InputError(f"Give one {what} for each picture, or none: {count} pictures came with {len(values)}.")
    return values or [None] * count
