"""Prompt a segmenter with the mesh's own outline."""

import cv2
import numpy as np

from texbender.alignment.outlines import distance_inside, overlap_of
from texbender.alignment.segmentation.regions import Prompt, Region, Regions, box_of, spread_points
from texbender.arrays import Array
from texbender.capture.window import bounds_of

_BOX_MARGIN = 0.015  # of the silhouette's size
_FEW_POINTS = 3  # of each kind, in the second prompt
_MANY_POINTS = 9  # inside, in the third
_HOLE_POINTS = 5  # outside, in the third
_LEAST_HOLE = 0.012  # a hole's radius, as a share of the object's size; the pose may be too rough to hit a smaller one
_QUALITY_WEIGHT = 0.15  # in overlap


def prompted_by(silhouette: Array, regions: Regions, thoroughly: bool = True) -> list[Region]:
    """Ask a segmenter what lies under a silhouette.

    Args:
        silhouette: [H, W] booleans.
        regions: The picture, as the segmenter has taken it in.
        thoroughly: Whether to prompt with points in the silhouette and in its holes, besides its box.

    Returns:
        The answers, the closest to the silhouette first.
    """
    if not silhouette.any():
        return []
    bounds = bounds_of(silhouette)
    box = box_of(bounds, _BOX_MARGIN)
    inside = spread_points(distance_inside(np.pad(silhouette, 1))[1:-1, 1:-1], _MANY_POINTS)
    hull = np.zeros(silhouette.shape, np.uint8)
    cv2.fillConvexPoly(hull, cv2.convexHull(cv2.findNonZero(silhouette.view(np.uint8))), 1)
    holes = distance_inside((hull > 0) & ~silhouette)
    outside = spread_points(holes * (holes > _LEAST_HOLE * max(bounds[2:])), _HOLE_POINTS)
    prompts = (Prompt(box), Prompt(box, inside[:_FEW_POINTS], outside[:_FEW_POINTS]), Prompt(box, inside, outside))
    answers = [region for prompt in prompts[: 3 if thoroughly else 1] for region in regions.select(prompt)]
    return sorted(answers, key=lambda region: -overlap_of(region.mask, silhouette) - _QUALITY_WEIGHT * region.quality)
