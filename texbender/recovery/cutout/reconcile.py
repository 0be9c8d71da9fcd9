"""Where a cut-out and the mesh's outline disagree, let the picture's own edges say which is right."""

from dataclasses import dataclass

import cv2
import numpy as np
from scipy.spatial import cKDTree

from texbender.arrays import Array
from texbender.recovery.cutout.closeup import CloseUp
from texbender.recovery.cutout.regions import Prompt, spread_points
from texbender.recovery.edges import Lines, PictureEdges, along_lines
from texbender.recovery.outlines import distance_inside, nearest, thick_parts, values_at

_SMOOTHING = 0.025  # of the object's size: the stretch of outline over which support is averaged
_LEAST_SUPPORT = 0.5  # of the whole outline; with less, the mesh is not this object's exact shape
_SUPPORTED = 0.4  # of a stretch
_MOSTLY = 0.7  # of the outline along a large disagreement
_BESIDE = 2.5  # pixels
_COLOUR_SAMPLES = 500
_COMMON_COLOUR = 8  # samples that must be near a colour, for it to be one of the object's
_OTHER_COLOUR = 9.0  # CIELAB distance
_FOREIGN_SHARE = 0.25  # of a piece
_HALO = 0.015  # of the object's size: how far around its foreign colours a stranger is taken to reach
_STICKS_OUT = 0.6  # of a piece's rim that is the mesh's outline
_COVER_PROMPTS = 4
_COVER_OFFSET = 0.02  # of the object's size: how far outside the outline a cover is sought
_COVER_QUALITY = 0.8
_COVER_SUPPORT = 0.6  # of its outline across the object; shadow that merges with a dark side has less
_MOST_COVER_INSIDE = 0.6  # of a cover; a region that lies further inside is a part of the object
_MOST_COVER_CONTACT = 0.3  # of the window's border; a region that touches more is the background
_MOST_COVERED = 0.4  # of the object
_LEAST_COVERED = 0.003


@dataclass(frozen=True)
class Outline:
    """The mesh's outline in a window, and how far edges run along each stretch of it."""

    edges: PictureEdges
    cover: Array  # [h, w]
    lines: Lines
    support: Array  # [P]

    @classmethod
    def of(cls, edges: PictureEdges, cover: Array, lines: Lines) -> "Outline":
        lines = lines[lines.is_outline]
        support = edges.support(lines.at, lines.normals)[0]
        return cls(edges, cover, lines, along_lines(lines.at, lines.normals, support, _SMOOTHING * max(cover.shape)))

    @property
    def is_supported(self) -> bool:
        return len(self.lines) > 0 and self.support.mean() > _LEAST_SUPPORT

    def pieces_of(self, area: Array) -> tuple[Array, Array]:
        """The thick pieces of the boolean `area` [h, w], numbered from 1; and how much of the outline along each has
        an edge. That is 1 for a piece that the outline does not touch."""
        count, labels = cv2.connectedComponents(thick_parts(area, _BESIDE * self.edges.grain).view(np.uint8))
        grown = cv2.dilate(labels.astype(np.float32), np.ones((5, 5), np.uint8)).astype(int)
        bounding = values_at(grown, self.lines.at)
        supported = np.bincount(bounding, self.support > _SUPPORTED, count)
        return grown, (supported + 1e-3) / (np.bincount(bounding, minlength=count) + 1e-3)


def reconciled(matte: Array, outline: Outline) -> Array:
    """`matte` [H, W], with the parts that it missed and without its shadows, wherever the mesh's outline has edges."""
    if not outline.is_supported:
        return matte
    frame = outline.edges.frame
    cut = frame.view(matte) > 0.5
    silhouette = outline.cover > 0.5
    supported = outline.support > _SUPPORTED
    # A sliver goes by the stretch of outline that it lies on.
    near = (cut != silhouette) | (np.abs(outline.cover - 0.5) < 0.5)
    row, column = np.nonzero(cv2.dilate(near.view(np.uint8), np.ones((3, 3), np.uint8)))
    follows_mesh = np.ones(cut.shape, np.float32)
    follows_mesh[row, column] = supported[nearest(outline.lines.at, np.c_[column, row])]
    # A large piece goes by all the outline that bounds it. One that none bounds is a hole or a stray island.
    for disagreement in (silhouette & ~cut, cut & ~silhouette):
        pieces, share = outline.pieces_of(disagreement)
        follows_mesh[pieces > 0] = (share > _MOSTLY)[pieces[pieces > 0]]
    weight = frame.pasted(follows_mesh * outline.edges.visible, matte.shape)
    return matte + weight * (frame.pasted(outline.cover, matte.shape) - matte)


def strangers(matte: Array, core: Array, outline: Outline) -> Array:
    """[H, W]: what lies on the object, like a throw on a sofa.

    These are the pieces of `matte` beyond its sure `core` that have other colours, and do not stick out as legs do.
    """
    frame = outline.edges.frame
    sure = frame.view(core) > 0.5
    pieces, _ = outline.pieces_of((frame.view(matte) > 0.5) & ~sure)
    lab = cv2.cvtColor(outline.edges.rgb, cv2.COLOR_RGB2Lab)
    known = lab[distance_inside(sure) > 2 * _BESIDE]
    found = np.zeros(sure.shape, np.float32)
    if len(known) > _COLOUR_SAMPLES:
        tree = cKDTree(known[:: len(known) // _COLOUR_SAMPLES])
        near_outline = distance_inside(outline.cover > 0.5) < 2 * _BESIDE
        halo = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (2 * round(_HALO * max(sure.shape)) + 1,) * 2)
        for piece in (pieces == label for label in range(1, pieces.max() + 1)):
            rim = cv2.morphologyEx(piece.view(np.uint8), cv2.MORPH_GRADIENT, np.ones((2, 2), np.uint8)) > 0
            foreign = np.zeros(piece.shape, np.uint8)
            foreign[piece] = tree.query(lab[piece], [_COMMON_COLOUR], eps=0.5)[0][:, 0] > _OTHER_COLOUR
            if foreign.sum() > _FOREIGN_SHARE * piece.sum() and near_outline[rim].mean() < _STICKS_OUT:
                found[piece] = cv2.dilate(thick_parts(foreign > 0, 1).view(np.uint8), halo)[piece]
    return frame.pasted(cv2.dilate(found, np.ones((5, 5), np.uint8)), matte.shape)


def covers(outline: Outline, closeup: CloseUp) -> Array:
    """[H, W]: the things that stand in front of the object.

    Something in front hides the mesh's outline, and reaches from outside that outline to inside it.
    """
    frame = closeup.frame
    shape = closeup.rgb.shape[:2]
    if not outline.is_supported:
        return np.zeros(shape, np.float32)
    own = outline.edges.frame
    gaps = outline.lines[outline.support < _SUPPORTED]
    outside = frame.to_window(own.to_picture(gaps.at - _COVER_OFFSET * max(own.shape) * gaps.normals))
    silhouette = frame.view(own.pasted(outline.cover, shape)) > 0.5
    sought = np.zeros(frame.shape, np.uint8)
    for point in outside.astype(int):
        cv2.circle(sought, point, int(_COVER_OFFSET * max(frame.shape)), 1, -1)
    found = np.zeros(frame.shape, bool)
    area = np.count_nonzero(silhouette)
    inner = distance_inside(silhouette) > 2 * _BESIDE
    for point in spread_points(distance_inside((sought > 0) & ~silhouette), _COVER_PROMPTS):
        for region in closeup.regions.select(Prompt(inside=(point,))):
            covered = np.count_nonzero(thick_parts(region.mask & silhouette, 2 * _BESIDE))
            crosses = _LEAST_COVERED < covered / area < _MOST_COVERED and covered < _MOST_COVER_INSIDE * region.area
            is_thing = region.quality > _COVER_QUALITY and region.frame_contact < _MOST_COVER_CONTACT
            if crosses and is_thing and closeup.edges.outline_support(region.matte, within=inner) > _COVER_SUPPORT:
                found |= region.mask
    return frame.pasted(cv2.dilate(found.astype(np.float32), np.ones((5, 5), np.uint8)), shape)
