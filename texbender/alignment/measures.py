"""What can be measured about a mesh laid over a picture. The verdict is drawn from these."""

from dataclasses import dataclass

import numpy as np

from texbender.alignment.edges import Lines, PictureEdges
from texbender.alignment.outlines import (
    area_of,
    crossings,
    distance_inside,
    nearest,
    overlap_of,
    thick_parts,
    values_at,
)
from texbender.alignment.pose.model import Pose
from texbender.alignment.pose.sketch import Proxy
from texbender.alignment.segmentation.reconcile import Outline
from texbender.arrays import Array, length
from texbender.capture.window import Bounds, Window, bounds_of

_THICK = 0.012  # of the object's size: a disagreement of a smaller radius is a sliver along the outline
_MEETS = 0.004  # of the object's size, within which two outlines are the same; but at least a pixel
_SAMPLING = 0.4  # pixels by which points on one outline lie apart
_CLOSEST = 0.7  # in perspective; what a closer camera shows of the mesh is counted only this far out
_CLEAR_OF_OUTLINE = 3  # pixels
_FEW_LINES = 0.3  # inner lines that are this share of the outline's length count as half the evidence
_FARTHEST_REACH = 1e6  # pixels; keeps a wild pose's window finite
_IN_FRAME_SPAN = 96  # pixels across the drawing from which the share inside the picture is counted


@dataclass(frozen=True)
class FitMeasures:
    """How well the posed mesh agrees with the mask, and with the picture's own edges."""

    # Of the mask and the mesh's silhouette:
    overlap: float
    gap: float  # the mean distance between their outlines, as a share of the object's size, less a pixel's blur
    shared: float  # of the mask's outline, what lies on the mesh's
    missing: float  # of the silhouette, what the mask clearly lacks
    extra: float  # of the mask, what lies clearly outside the silhouette
    in_frame: float  # of the whole silhouette, what lies inside the picture
    # Of the picture itself, whatever the mask:
    outline_support: float  # of the mesh's outline, what has an edge along it
    inner_support: float  # of its creases and inner contours, how much more has an edge along it than beside it

    @classmethod
    def of(cls, overlay: "Overlay", mask: Array) -> "FitMeasures":
        """The measures of `overlay` against the object `mask` [H, W], as it was segmented or given."""
        edges = overlay.edges
        cropped = edges.window.crop(mask) * edges.visible
        cover = overlay.cover * edges.visible
        span = max(bounds_of(np.maximum(cropped, cover))[2:]) + 1
        missing, extra = (
            area_of(thick_parts((a > 0.5) & (b < 0.5), _THICK * span)) / max(area_of(a > 0.5), 1)
            for a, b in ((cover, cropped), (cropped, cover))
        )
        outlines = [crossings(each) for each in (cropped, cover)]
        theirs, ours = (points[values_at(edges.clear_of_frame, points)] for points in outlines)
        gaps = [_distances(theirs, ours, span), _distances(ours, theirs, span)]
        mean_gap = np.sqrt(gaps[0].mean() * gaps[1].mean())  # a fringe that only one of them has counts for little
        lines = overlay.lines
        along, beside = edges.support(lines.at, lines.normals)
        # A crease right beside the outline would borrow the outline's edge.
        depth = values_at(distance_inside(overlay.cover > 0.5), lines.at)
        inner = ~lines.is_outline & (depth > _CLEAR_OF_OUTLINE * edges.pixel_size)
        outline_points = max(area_of(lines.is_outline), 1)
        return cls(
            overlap=overlap_of(cover, cropped),
            gap=float(max(mean_gap - _SAMPLING * edges.pixel_size, 0) / span),
            shared=float(np.mean(gaps[0] < max(_MEETS * span, edges.pixel_size) + _SAMPLING)),
            missing=missing,
            extra=extra,
            in_frame=overlay.in_frame,
            outline_support=float(along[lines.is_outline].sum() / outline_points),
            inner_support=float((along - beside)[inner].sum() / (inner.sum() + _FEW_LINES * outline_points)),
        )


def _distances(points: Array, others: Array, farthest: float) -> Array:
    if not len(points) or not len(others):
        return np.array([farthest])
    return length(points - others[nearest(others, points)])


@dataclass(frozen=True)
class Overlay:
    """The mesh drawn in a window that holds both it and the object."""

    bounds: Bounds  # in the picture's pixels
    edges: PictureEdges
    cover: Array  # [h, w]
    lines: Lines
    in_frame: float

    @classmethod
    def of(cls, rgb: Array, mask: Array, proxy: Proxy, pose: Pose) -> "Overlay":
        """Draw the mesh over a picture.

        Args:
            rgb: [H, W, 3].
            mask: [H, W], of the object.
            proxy: The mesh.
            pose: In the picture's pixels.

        Returns:
            The overlay.
        """
        bounds = joint_bounds(mask, proxy, pose)
        edges = PictureEdges.around(rgb, bounds)
        in_frame = _share_in_frame(proxy, pose, mask.shape)
        pose = pose.into(edges.window)
        return cls(bounds, edges, proxy.cover(pose, edges.window.shape), Lines.of(proxy, pose, edges.visible), in_frame)

    @property
    def outline(self) -> Outline:
        """The mesh's outline, and how far the picture's edges run along it."""
        return Outline.of(self.edges, self.cover, self.lines)


def _share_in_frame(proxy: Proxy, pose: Pose, shape: tuple[int, ...]) -> float:
    reach = int(np.clip(pose.scale / (1 - min(pose.perspective, _CLOSEST)), 1, _FARTHEST_REACH))
    window = Window.around(
        (int(pose.centre[0]) - reach, int(pose.centre[1]) - reach, 2 * reach, 2 * reach), _IN_FRAME_SPAN, 0
    )
    cover = proxy.cover(pose.into(window), window.shape)
    return float((cover * window.reach(shape)).sum() / max(cover.sum(), 1e-6))


def joint_bounds(mask: Array, proxy: Proxy, pose: Pose) -> Bounds:
    """The box that holds both the object `mask` [H, W] and what the picture shows of `proxy` in `pose`."""
    shown = pose.project(proxy.vertices)
    corners = shown[shown[:, 2] > 0, :2].clip(0, np.array(mask.shape[::-1]) - 1)
    left, top, width, height = bounds_of(mask)
    if width:
        corners = np.r_[corners, [[left, top], [left + width - 1, top + height - 1]]]
    if not len(corners):
        return 0, 0, mask.shape[1], mask.shape[0]
    low = corners.min(0).astype(int)
    size = np.ceil(corners.max(0)).astype(int) + 1 - low
    return int(low[0]), int(low[1]), int(size[0]), int(size[1])
