"""Find what hides a part of the object, so that it is never painted on."""

from collections.abc import Iterable, Iterator

import cv2
import numpy as np
from scipy.spatial import cKDTree

from texbender.alignment.edges import along_lines
from texbender.alignment.outlines import distance_inside, thick_parts, values_at
from texbender.alignment.segmentation.closeup import CloseUp
from texbender.alignment.segmentation.reconcile import BESIDE, Outline
from texbender.alignment.segmentation.regions import Prompt, Region, spread_points
from texbender.arrays import Array

_COLOUR_SAMPLES = 500  # of the object's core
_COMMON_COLOUR = 8  # samples that must be near a colour, for it to be one of the object's
_OTHER_COLOUR = 9.0  # CIELAB distance
_FOREIGN_SHARE = 0.25  # of a piece
_HALO = 0.015  # of the object's size: how far around its foreign colours a foreign part is taken to reach
_STICKS_OUT = 0.6  # of a piece's rim that is the mesh's outline
_OCCLUDER_PROMPTS = 4  # points beside the gaps in the outline
_GAP_SMOOTHING = 0.008  # of the object's size: a finger hides little more of the outline
_GAP_SUPPORT = 0.35  # a stretch of outline with less is a gap
_MOST_HIDDEN_SUPPORT = 0.6  # of the mesh's outline behind an occluder
_OCCLUDER_OFFSET = 0.02  # of the object's size: how far outside the outline an occluder is sought
_OCCLUDER_QUALITY = 0.8  # the segmenter's confidence that it is one thing
_OCCLUDER_SUPPORT = 0.6  # of its outline across the object; shadow that merges with a dark side has less
_MOST_OCCLUDER_INSIDE = 0.6  # of an occluder; a region that lies further inside is a part of the object
_MOST_OCCLUDER_CONTACT = 0.3  # of the window's border; a region that touches more is the background
_MOST_COVERED = 0.4  # of the object
_LEAST_COVERED = 0.003  # of the object; less is a fringe


def foreign_parts(mask: Array, core: Array, outline: Outline) -> Array:
    """Find what lies on the object, like a throw on a sofa.

    These are pieces of the mask that have other colours than its core, and do not stick out as legs do.

    Args:
        mask: [H, W].
        core: [H, W], the part of it that is surely the object.
        outline: The mesh's.

    Returns:
        [H, W]: 1 on those pieces.
    """
    window = outline.edges.window
    sure = window.crop(core) > 0.5
    pieces, _ = outline.pieces_of((window.crop(mask) > 0.5) & ~sure)
    lab = cv2.cvtColor(outline.edges.rgb, cv2.COLOR_RGB2Lab)
    known = lab[distance_inside(sure) > 2 * BESIDE]
    found = np.zeros(sure.shape, np.float32)
    if len(known) > _COLOUR_SAMPLES:
        tree = cKDTree(known[:: len(known) // _COLOUR_SAMPLES])
        near_outline = distance_inside(outline.cover > 0.5) < 2 * BESIDE
        halo = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (2 * round(_HALO * max(sure.shape)) + 1,) * 2)
        for piece in (pieces == label for label in range(1, pieces.max() + 1)):
            rim = cv2.morphologyEx(piece.view(np.uint8), cv2.MORPH_GRADIENT, np.ones((2, 2), np.uint8)) > 0
            foreign = np.zeros(piece.shape, np.uint8)
            foreign[piece] = tree.query(lab[piece], [_COMMON_COLOUR], eps=0.5)[0][:, 0] > _OTHER_COLOUR
            if foreign.sum() > _FOREIGN_SHARE * piece.sum() and near_outline[rim].mean() < _STICKS_OUT:
                found[piece] = cv2.dilate(thick_parts(foreign > 0, 1).view(np.uint8), halo)[piece]
    return window.pasted(cv2.dilate(found, np.ones((5, 5), np.uint8)), mask.shape)


def occluders(outline: Outline, closeup: CloseUp, things: Iterable[Region]) -> Array:
    """Find what stands in front of the object, like a hand.

    Such a thing reaches from outside the mesh's outline to inside it, and hides that outline with one of its own.

    Args:
        outline: The mesh's.
        closeup: On the object, for more prompts.
        things: Known regions, in the close-up's window.

    Returns:
        [H, W]: 1 on the occluders.
    """
    window = closeup.window
    shape = closeup.rgb.shape[:2]
    if not outline.is_supported:
        return np.zeros(shape, np.float32)
    own = outline.edges.window
    silhouette = window.crop(own.pasted(outline.cover, shape)) > 0.5
    at = window.to_window(own.to_picture(outline.lines.at))
    area = np.count_nonzero(silhouette)
    inner = distance_inside(silhouette) > 2 * BESIDE

    def is_occluder(region: Region) -> bool:
        if region.quality < _OCCLUDER_QUALITY or region.frame_contact > _MOST_OCCLUDER_CONTACT:
            return False
        covered = np.count_nonzero(thick_parts(region.mask & silhouette, 2 * BESIDE))
        if not _LEAST_COVERED < covered / area < _MOST_COVERED or covered > _MOST_OCCLUDER_INSIDE * region.area:
            return False
        behind = outline.own_support[values_at(distance_inside(region.mask) > BESIDE, at)]
        hides = len(behind) > 0 and behind.mean() < _MOST_HIDDEN_SUPPORT
        return hides and closeup.edges.outline_support(region.soft_mask, within=inner) > _OCCLUDER_SUPPORT

    found = np.zeros(window.shape, np.float32)
    for region in filter(is_occluder, (*things, *_at_gaps(outline, at, silhouette, closeup))):
        found[region.mask] = 1
    return window.pasted(cv2.dilate(found, np.ones((7, 7), np.uint8)), shape)


def _at_gaps(outline: Outline, at: Array, silhouette: Array, closeup: CloseUp) -> Iterator[Region]:
    """The regions just outside the stretches of the outline, `at` [P, 2] in the close-up, that have no edge."""
    lines = outline.lines
    support = along_lines(lines.at, lines.normals, outline.own_support, _GAP_SMOOTHING * max(outline.cover.shape))
    reach = int(_OCCLUDER_OFFSET * max(silhouette.shape))
    sought = np.zeros(silhouette.shape, np.uint8)
    for point in (at - reach * lines.normals)[support < _GAP_SUPPORT]:
        cv2.circle(sought, point.astype(int), reach, 1, -1)
    for point in spread_points(distance_inside((sought > 0) & ~silhouette), _OCCLUDER_PROMPTS):
        yield from closeup.regions.select(Prompt(inside=(point,)))
