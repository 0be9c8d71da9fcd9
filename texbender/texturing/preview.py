"""What a job shows of a model's work while it samples."""

from dataclasses import dataclass

from texbender.arrays import Array


@dataclass(frozen=True)
class Preview:
    """The model's guess at one sampling step, seen as the first picture shows the mesh."""

    step: int
    steps: int
    render: Array  # [H, W, 3] sRGB, from 0 to 1
    picture: Array  # the same shape
    error: float  # the root-mean-square difference over all pictures
