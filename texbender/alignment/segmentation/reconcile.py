"""Where a mask and the mesh's outline disagree, let the picture's own edges say which is right."""

from dataclasses import dataclass

import cv2
import numpy as np

from texbender.alignment.edges import Lines, PictureEdges, along_lines
from texbender.alignment.outlines import nearest, thick_parts, values_at
from texbender.arrays import Array

_SMOOTHING = 0.025  # of the object's size: the stretch of outline over which support is averaged
_LEAST_SUPPORT = 0.5  # of the whole outline; with less, the mesh is not this object's exact shape
_SUPPORTED = 0.4  # of a stretch
_MOSTLY = 0.7  # of the outline along a large disagreement
BESIDE = 2.5  # pixels within which a disagreement is only the edge's blur
_PRIOR_POINTS = 1e-3  # of supported outline; makes the share 1 where there is none


@dataclass(frozen=True)
class Outline:
    """The mesh's outline in a window, and how far edges run along each stretch of it."""

    edges: PictureEdges
    cover: Array  # [h, w]
    lines: Lines
    own_support: Array  # [P]
    support: Array  # [P], averaged along the outline

    @classmethod
    def of(cls, edges: PictureEdges, cover: Array, lines: Lines) -> "Outline":
        """The outline among the mesh's `lines`, measured against `edges`. `cover` [h, w] is its silhouette."""
        lines = lines[lines.is_outline]
        support = edges.support(lines.at, lines.normals)[0]
        return cls(
            edges, cover, lines, support, along_lines(lines.at, lines.normals, support, _SMOOTHING * max(cover.shape))
        )

    @property
    def is_supported(self) -> bool:
        """Whether edges run along enough of it for the mesh to be the object's exact shape."""
        return len(self.lines) > 0 and self.support.mean() > _LEAST_SUPPORT

    def pieces_of(self, area: Array) -> tuple[Array, Array]:
        """The thick pieces of the boolean `area` [h, w], numbered from 1; and how much of the outline along each has
        an edge. That is 1 for a piece that the outline does not touch."""
        count, labels = cv2.connectedComponents(thick_parts(area, BESIDE * self.edges.pixel_size).view(np.uint8))
        grown = cv2.dilate(labels.astype(np.float32), np.ones((5, 5), np.uint8)).astype(int)
        bounding = values_at(grown, self.lines.at)
        supported = np.bincount(bounding, self.support > _SUPPORTED, count)
        return grown, (supported + _PRIOR_POINTS) / (np.bincount(bounding, minlength=count) + _PRIOR_POINTS)


def reconciled(mask: Array, outline: Outline) -> Array:
    """`mask` [H, W], with the parts that it missed and without its shadows, wherever the mesh's outline has edges."""
    if not outline.is_supported:
        return mask
    window = outline.edges.window
    cropped = window.crop(mask) > 0.5
    silhouette = outline.cover > 0.5
    supported = outline.support > _SUPPORTED
    # A sliver goes by the stretch of outline that it lies on.
    near = (cropped != silhouette) | (np.abs(outline.cover - 0.5) < 0.5)
    row, column = np.nonzero(cv2.dilate(near.view(np.uint8), np.ones((3, 3), np.uint8)))
    follows_mesh = np.ones(cropped.shape, np.float32)
    follows_mesh[row, column] = supported[nearest(outline.lines.at, np.c_[column, row])]
    # A large piece goes by all the outline that bounds it. One that none bounds is a hole or a stray island.
    for disagreement in (silhouette & ~cropped, cropped & ~silhouette):
        pieces, share = outline.pieces_of(disagreement)
        follows_mesh[pieces > 0] = (share > _MOSTLY)[pieces[pieces > 0]]
    weight = window.pasted(follows_mesh * outline.edges.visible, mask.shape)
    mended = window.pasted(outline.cover, mask.shape)
    mended -= mask  # in place, since a large picture's mask takes 50 MB
    mended *= weight
    mended += mask
    return mended
