import numpy as np
import pytest

from texbender.appearance.white_balance import packaging_chance, white_balance
from texbender.arrays import to_srgb

COPPER, TEAL = np.array([[0.9, 0.5, 0.3], [0.05, 0.3, 0.35]])


@pytest.mark.parametrize(
    ("paper", "is_mended"),
    [((0.43, 0.68, 0.83), True), ((0.33, 0.58, 0.79), True), ((0.1, 0.4, 0.8), False), ((0.85, 0.75, 0.45), False)],
    ids=["cyan cast", "strong cast", "blue", "cream"],
)
def test_a_labels_paper_sets_the_white_balance(paper, is_mended):
    colour = np.r_[np.tile(paper, (70, 1)), np.full((30, 3), 0.05)]
    gain = white_balance(to_srgb(colour), colour)
    balanced = gain * paper
    if is_mended:  # it becomes neutral, and stays about as bright as its brightest channel was
        assert balanced.min() > 0.85 * balanced.max()
        assert 0.85 * max(paper) < balanced.mean() <= max(paper)
    else:
        np.testing.assert_allclose(balanced, paper)


def test_colours_that_follow_the_modelling_are_no_print():
    patch = np.indices((96, 96)).sum(0) // 8 % 2
    picture = np.where(patch[..., None], COPPER, TEAL)
    everywhere = np.ones(patch.shape, bool)
    assert packaging_chance(picture, 0 * patch, everywhere) == 1 and packaging_chance(picture, patch, everywhere) == 0
