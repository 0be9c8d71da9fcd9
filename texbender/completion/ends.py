"""The two ends of a can or a tin are of one material, whatever is printed on the wall between them."""

from dataclasses import dataclass

import numpy as np

from texbender.arrays import Array
from texbender.completion.appearance import Appearance
from texbender.completion.nodes import Nodes

_END_DEPTH = 0.08  # of the length: how far an end's rim and hollow reach
_FACES_ALONG = 0.8  # a cosine to the axis, on an end
_FACES_ACROSS = 0.3  # and on the wall
_LEAST_END = 0.06  # of the surface
_LIKE_ENDS = 0.7  # the smaller one's area over the larger's
_PRISM = 0.7  # of the surface is wall or end; the rest is rims and ridges
_LABELLED_WALL = 0.3  # of the seen wall has words, marks or busy detail
_ONE_PIECE = 0.9  # of the surface
_FLOOR_QUANTILE = 0.02  # of the heights of an end
_SEEN_END = 0.3  # of its area is seen, and free of words
_UNSEEN_END = 0.25  # of its area, at most, is seen or copied


@dataclass(frozen=True)
class UnseenEnd:
    """An end that no picture shows."""

    nodes: Array  # [N] booleans
    colour: Array  # [3] linear


def unseen_ends(nodes: Nodes, look: Appearance, covered: Array, diffused: Array) -> list[UnseenEnd]:
    """Find the unseen ends of a labelled can or tin. Each gets the colour of the other end, or else its own median.

    Args:
        nodes: The object's.
        look: What the pictures show of them.
        covered: [N], from 0 to 1: how surely each is seen or copied.
        diffused: [N, 3]: their linear colours after diffusion inpainting.

    Returns:
        The ends; none for any other object.
    """
    if np.bincount(nodes.part, nodes.area).max() < _ONE_PIECE:
        return []
    covariances = (np.cov(values.T, ddof=0, aweights=nodes.area) for values in (nodes.points, nodes.normals))
    for axis in np.concatenate([np.eye(3), *(np.linalg.eigh(own)[1].T for own in covariances)]):
        ends = (_end_towards(direction, nodes, look, covered, diffused) for direction in (axis, -axis))
        if found := list(filter(None, ends)):
            return found
    return []


def _end_towards(direction: Array, nodes: Nodes, look: Appearance, covered: Array, diffused: Array) -> UnseenEnd | None:
    area = nodes.area
    facing = nodes.normals @ direction
    height = nodes.points @ direction
    depth = _END_DEPTH * np.ptp(height)
    far = (facing > _FACES_ALONG) & (height > height.max() - depth)
    near = (facing < -_FACES_ALONG) & (height < height.min() + depth)
    wall = np.abs(facing) < _FACES_ACROSS
    smaller, larger = sorted([area @ far, area @ near])
    is_prism = smaller > max(_LEAST_END, _LIKE_ENDS * larger) and area @ (far | near | wall) > _PRISM
    is_labelled = area @ (wall * look.known * look.distinctive) > _LABELLED_WALL * (area @ (wall * look.known))
    if not (is_prism and is_labelled and area @ (far * covered) < _UNSEEN_END * (area @ far)):
        return None
    shown = area * near * look.known * ~look.lettered
    colours, weights = (look.colour, shown) if shown.sum() > _SEEN_END * (area @ near) else (diffused, area * far)
    colour = np.quantile(colours, 0.5, 0, weights=weights, method="inverted_cdf")
    # Its ridges and its rim face every way, so all that lies beyond its floor belongs to it.
    is_beyond = height > np.quantile(height[far], _FLOOR_QUANTILE)
    return UnseenEnd((far | is_beyond) & (covered < 0.5), colour)
