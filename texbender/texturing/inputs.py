"""What a job is given: pictures, folders and videos, each with its hints."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from numbers import Real
from pathlib import Path
from typing import Any

import numpy as np

from texbender.assets.pictures import PictureSource
from texbender.capture.frame import Box, Frame, Point
from texbender.capture.inputs import CameraSource, files_of, frames_in
from texbender.errors import InputError
from texbender.renderers.camera import Camera

_MOST_CHANNELS = 4  # of a picture, which tells an array of one from a stack of grey ones


@dataclass(frozen=True)
class Input:
    """A picture, a folder of pictures or a video, with what the user said of it. `Session.add` explains each."""

    source: PictureSource
    mask: PictureSource | None = None
    camera: CameraSource | None = None
    at: Point | None = None
    box: Box | None = None

    @property
    def files(self) -> list[Path]:
        """Every file that it stands for, its pictures' first."""
        return [file for part in (self.source, self.mask, self.camera) for file in files_of(part)]

    def frames(self, advance: Callable[[float], None] = lambda _: None) -> list[Frame]:
        """Its frames, read and checked. `advance` is told how much of a video has been read."""
        camera = checked_camera(self.camera) if isinstance(self.camera, Camera) else self.camera
        return frames_in(self.source, mask=self.mask, camera=camera, at=self.at, box=self.box, advance=advance)


def checked_camera(source: CameraSource) -> Camera:
    """The camera in `source`, exactly as its file would give it, so that storing it changes no result."""
    return Camera.from_json(source.to_json(), "The camera") if isinstance(source, Camera) else Camera.load(source)


def paired_inputs(images: Any, masks: Any, cameras: Any, at: Any, box: Any) -> list[Input]:
    """Pair up `texture`'s arguments. Each is a single value, or one for each input.

    Args:
        images: The pictures, folders and videos.
        masks: Their masks, or None.
        cameras: Their cameras, or None.
        at: Points on the object, or None.
        box: Boxes around it, or None.

    Returns:
        An input for each of the `images`.
    """
    sources = _listed(images)
    hints = {"mask": _listed(masks), "camera": _listed(cameras), "point": _places(at), "box": _places(box)}
    for what, values in hints.items():
        if values and len(values) != len(sources):
            raise InputError(
                f"Give one {what} for each picture, or none: {len(sources)} pictures came with {len(values)}."
            )
    columns = [values or [None] * len(sources) for values in hints.values()]
    return [Input(*row) for row in zip(sources, *columns, strict=True)]


def _listed(value: Any) -> list[Any]:
    if value is None:
        return []
    if isinstance(value, np.ndarray):
        is_stack = value.ndim > 3 or (value.ndim == 3 and value.shape[2] > _MOST_CHANNELS)
        return list(value) if is_stack else [value]
    is_single = isinstance(value, str | bytes | os.PathLike) or not hasattr(value, "__iter__")
    return [value] if is_single else list(value)


def _places(value: Any) -> list[Any]:
    """The points or boxes in `value`, which may be just one."""
    values = value.tolist() if isinstance(value, np.ndarray) else value
    is_one = isinstance(values, Sequence) and len(values) > 0 and isinstance(values[0], Real)
    return [values] if is_one else _listed(values)
