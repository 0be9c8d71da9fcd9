"""Regions whose gaps a segmenter has filled."""

import numpy as np
import pytest

from texbender.alignment.segmentation.gaps import opened_up
from texbender.alignment.segmentation.regions import Region

ROW, COLUMN = np.indices((160, 200))
RADIUS = np.hypot(ROW - 80, COLUMN - 70)
RING = (RADIUS > 25) & (RADIUS < 36)
HANDLE = (np.abs(ROW - 80) < 6) & (COLUMN > 100) & (COLUMN < 180)
FILLED = Region((RADIUS < 36) | HANDLE, 0.9)
PALE_TIP = HANDLE & (COLUMN > 150)


def picture(backdrop, inside=None):
    rgb = np.repeat(backdrop[..., None], 3, 2).astype(np.float32)
    if inside is not None:
        rgb[RADIUS < 30] = inside
    rgb[(RING | HANDLE) & ~PALE_TIP] = 0.15
    return rgb


def test_a_ring_is_opened_on_an_unevenly_lit_backdrop_and_keeps_its_pale_tip():
    (opened,) = opened_up([FILLED], picture(0.6 + COLUMN / 1000))
    assert np.count_nonzero(opened.mask != (RING | HANDLE)) < 10
    assert opened.filled is FILLED


@pytest.mark.parametrize(
    "rgb",
    [
        picture(np.full(ROW.shape, 0.7), inside=(0.8, 0.1, 0.1)),
        picture(np.where((ROW // 9 + COLUMN // 9) % 2, 0.9, 0.5)),
    ],
    ids=["paint inside", "busy backdrop"],
)
def test_nothing_is_opened_unless_a_plain_backdrop_shows_through(rgb):
    assert not opened_up([FILLED], rgb)
