"""Keep the backdrop off the mesh. Most frames have no mask, and a mesh may be fatter than the object."""

from dataclasses import replace

import cv2
import numpy as np
from scipy.spatial import cKDTree

from texbender.arrays import Array, length
from texbender.fusion.source import Source

_REACH = 8  # map pixels to either side of the outline, within which a pixel may be either
_CLEAR = 4  # map pixels outside it, from which the backdrop's colour is read
_OBJECT_SAMPLES = 500
_LIKE_SAMPLES = 3  # a colour that fewer have is not the object's
_NEARER = 0.5  # the backdrop's colour must be this much nearer than the object's
_FRINGE = np.ones((3, 3), np.uint8)  # pixels beside the backdrop are mixed with it


def without_backdrop(source: Source) -> Source:
    """The `source`, unusable wherever it would give the mesh the backdrop's colour."""
    backdrop = backdrop_near_outline(source.small_picture(), source.geometry[..., 0] > 0)
    quality = source.quality.copy()
    quality[..., :2] *= 1 - source.shifted(cv2.dilate(backdrop.astype(np.float32), _FRINGE))[..., None]
    return replace(source, quality=quality)


def backdrop_near_outline(picture: Array, is_covered: Array) -> Array:
    """Find the pixels that have the colour of the backdrop beside them, and none of the object's.

    Args:
        picture: [h, w, 3] sRGB bytes.
        is_covered: [h, w] booleans: where the mesh is drawn.

    Returns:
        [h, w] booleans, which are false far from the mesh's outline.
    """
    inside, outside = (cv2.distanceTransform(own.view(np.uint8), cv2.DIST_L2, 3) for own in (is_covered, ~is_covered))
    found = np.zeros(is_covered.shape, bool)
    of_object = picture[inside > _REACH]
    is_clear = outside > _CLEAR
    if not (len(of_object) and is_clear.any()):
        return found
    _, nearest = cv2.distanceTransformWithLabels(
        (~is_clear).view(np.uint8), cv2.DIST_L2, 3, labelType=cv2.DIST_LABEL_PIXEL
    )
    is_near = np.maximum(inside, outside) <= _REACH
    colours = picture[is_near].astype(np.float32)
    from_backdrop = length(colours - picture[is_clear][nearest[is_near] - 1])
    samples = cKDTree(of_object[:: len(of_object) // _OBJECT_SAMPLES + 1])
    from_object = samples.query(colours, [min(_LIKE_SAMPLES, samples.n)], eps=0.3)[0][:, 0]
    found[is_near] = from_backdrop < _NEARER * from_object
    return found
