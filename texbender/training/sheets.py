"""Sample sheets: a column for each item."""

from collections.abc import Sequence

import cv2
import numpy as np
from torch import Tensor

from texbender.arrays import Array, to_bytes

TILE_SIDE = 128  # pixels


def sheet_items(count: int, shown: int) -> list[int]:
    """Return the items of a sheet: as many as are `shown`, spread over all `count`."""
    return sorted({number * count // shown for number in range(shown)})


def sheet_of(columns: Sequence[Sequence[Tensor]]) -> Array:
    """Return [H, W, 3] bytes, from `columns` of pictures [h, w, 3] between 0 and 1.

    What is not finite shows in magenta, never as black.
    """

    def tile(picture: Tensor) -> Array:
        pixels = picture.float().cpu().numpy()
        pixels = np.where(np.isfinite(pixels).all(2, keepdims=True), pixels, [1, 0, 1])
        return cv2.resize(to_bytes(pixels), (TILE_SIDE, TILE_SIDE), interpolation=cv2.INTER_AREA)

    return np.hstack([np.vstack([tile(picture) for picture in column]) for column in columns])
