"""A picture, with whatever the user knows about it."""

from dataclasses import dataclass

from texbender.arrays import Array
from texbender.assets.pictures import Picture
from texbender.renderers.camera import Camera

Point = tuple[float, float]
"""Column and row, in pixels."""

Box = tuple[float, float, float, float]
"""Left, top, right and bottom, in pixels."""


@dataclass(frozen=True)
class View:
    picture: Picture
    mask: Array | None = None  # [H, W] bytes
    camera: Camera | None = None  # in the file's frame
    at: Point | None = None  # on the object
    box: Box | None = None  # around the object
