"""Ask a segmenter for every thing in a picture, and for the wholes that its pieces may make."""

from collections.abc import Callable, Iterator
from itertools import product

import cv2
import numpy as np

from texbender.alignment.outlines import distance_inside
from texbender.alignment.segmentation.regions import SURE_QUALITY, Prompt, Region, Regions, box_of, without_specks
from texbender.capture.frame import Box, Point

_GRID = 5  # points across
_MORE_POINTS = 24  # wherever nothing has been found yet
_LEAST_GAP = 1.5  # pixels: an unexplained place that is thinner is just the border between two regions
_BOX_INSETS = (0.03, 0.14, 0.26)  # of the picture's size
_POINTER_BOXES = (0.12, 0.25, 0.4)  # half widths, as shares of the picture's size
_LEAST_QUALITY = 0.55  # a less sure answer is a chance blend of things
_LEAST_AREA = 4e-4  # of the picture
_SAME_OVERLAP = 0.93  # above which two regions are one
_BACKGROUND_CONTACT = 0.16  # a region that touches more of the border is taken for floor or wall
_BACKGROUND_QUALITY = 0.8  # for floor or wall to be taken away
_MOST_CONTACT = 0.45  # and with more than this, it cannot be an object that the frame cuts
_MOST_ISLANDS = 8  # the largest, of what is then left
_ISLAND_OPENING = 5  # pixels; removes the seams between background regions
_POINT_SPACINGS = 40  # across the picture; no place is asked about again within one of them of an earlier point


def propose(
    regions: Regions, shape: tuple[int, ...], at: Point | None, box: Box | None, advance: Callable[[float], None]
) -> list[Region]:
    """Prompt a segmenter all over a picture.

    Args:
        regions: The picture, as the segmenter has taken it in.
        shape: The picture's.
        at: The point that the user gave, if any.
        box: The box that the user gave, if any.
        advance: Told the share that is done.

    Returns:
        The distinct regions, the surest first.
    """
    found: list[Region] = []
    explained = np.zeros(shape[:2], bool)

    def ask(prompt: Prompt) -> None:
        answers = [region for region in regions.select(prompt) if region.quality > _LEAST_QUALITY]
        found.extend(answers)
        if prompt.box is None:
            cv2.circle(explained.view(np.uint8), np.array(prompt.inside[0], int), max(shape) // _POINT_SPACINGS, 1, -1)
            explained[max(answers, key=lambda region: region.quality).mask if answers else False] = True

    for prompt in _first_prompts(shape, at, box):
        ask(prompt)
    advance(0.5)
    for _ in range(_MORE_POINTS):
        gap = distance_inside(np.pad(~explained, 1))[1:-1, 1:-1]
        if gap.max() < _LEAST_GAP:
            break
        row, column = np.unravel_index(gap.argmax(), gap.shape)
        ask(Prompt(inside=((float(column), float(row)),)))
    for island in _islands(found, shape):
        found.append(island)
        ask(Prompt(box_of(island.bounds)))
    large = [region for region in found if region.area > _LEAST_AREA * explained.size]
    things = [region.cleaned() for region in distinct(large) if region.frame_contact < _MOST_CONTACT]
    # Things of one kind often come back as one region.
    return distinct(things + [piece for thing in things if thing.quality > SURE_QUALITY for piece in thing.pieces()])


def distinct(regions: list[Region]) -> list[Region]:
    """The surest of each set of regions that are nearly the same, surest first."""
    ordered = sorted(regions, key=lambda region: -region.quality)
    if not ordered:
        return []
    thumbnails = np.array([region.thumbnail for region in ordered])
    both = thumbnails @ thumbnails.T
    overlap = both / np.maximum(both.diagonal() + both.diagonal()[:, None] - both, 1e-6)
    kept: list[int] = []
    for index in range(len(ordered)):
        if not (overlap[index, kept] > _SAME_OVERLAP).any():
            kept.append(index)
    return [ordered[index] for index in kept]


def is_background(region: Region) -> bool:
    """Whether `region` runs along so much of the picture's border that it is probably floor or wall."""
    return region.frame_contact > _BACKGROUND_CONTACT


def _first_prompts(shape: tuple[int, ...], at: Point | None, box: Box | None) -> Iterator[Prompt]:
    size = np.array(shape[1::-1], float)
    if box is not None:
        yield Prompt(box)
    if at is not None:
        yield Prompt(inside=(at,))
        for share in _POINTER_BOXES:
            corners = np.clip([at - share * size.max(), at + share * size.max()], 0, size - 1)
            yield Prompt(tuple(corners.ravel()), inside=(at,))
    for inset in _BOX_INSETS:
        yield Prompt((*(inset * size), *((1 - inset) * size)))
    for cell in product(range(_GRID), repeat=2):
        yield Prompt(inside=(tuple((np.array(cell) + 1) / (_GRID + 1) * size),))


def _islands(found: list[Region], shape: tuple[int, ...]) -> list[Region]:
    """What is left when floors and walls are taken away. This finds things of many colours, and thin ones."""
    background = [region for region in found if is_background(region) and region.quality > _BACKGROUND_QUALITY]
    if not background:
        return []
    rest = ~np.any([region.mask for region in background], 0)
    opened = cv2.morphologyEx(rest.view(np.uint8), cv2.MORPH_OPEN, np.ones((_ISLAND_OPENING,) * 2, np.uint8)) > 0
    _, labels = cv2.connectedComponents(without_specks(opened, _LEAST_AREA * rest.size).view(np.uint8))
    largest = np.argsort(-np.bincount(labels.ravel())[1:])[:_MOST_ISLANDS] + 1
    quality = min(region.quality for region in background)
    return [Region(labels == label, quality) for label in largest]
