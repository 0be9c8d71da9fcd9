"""Carry the known colours along the surface, as regions of a palette, so that they do not wash into one another."""

import numpy as np
from scipy.spatial import cKDTree

from texbender.arrays import Array, length, sum_by
from texbender.recovery.surface import Surface
from texbender.texturing.completion.nodes import Nodes

_PALETTE_SIZE = 12
_PULL = 0.012
_SHARPNESS = 3.5
_FELLOWS = 24


def palette_of(tone: Array, weight: Array, size: int = _PALETTE_SIZE) -> tuple[Array, Array]:
    """Weighted k-means, seeded by the farthest colour and stopping when all are near: centres and labels."""
    centres = np.average(tone, 0, weight)[None]
    label = np.zeros(len(tone), np.int64)
    for _ in range(size - 1):
        distance = length(tone - centres[label])
        worst = np.bincount(label, weight * (distance - 0.03).clip(0) ** 2).argmax()
        own = np.flatnonzero((label == worst) & (distance > 0.03) & (weight > 0))
        if not len(own):
            break
        centres = np.r_[centres, tone[own[np.argsort(distance[own])[int(0.8 * len(own))]]][None]]
        for _ in range(3):
            label = ((centres**2).sum(1) - 2 * tone @ centres.T).argmin(1)
            total = np.bincount(label, weight, len(centres))[:, None]
            centres = np.where(
                total > 0, sum_by(label, tone * weight[:, None], len(centres)) / (total + 1e-30), centres
            )
    return centres, label


def spread_colours(surface: Surface, nodes: Nodes, colour: Array, known: Array) -> Array:
    """Linear colours [N, 3], by a random walk to the known nodes that now and then jumps to one with like traits."""
    tone = np.sqrt(colour)
    sure = np.flatnonzero(known >= min(0.3, known.max()))
    centres, _ = palette_of(tone[sure], (known * nodes.area)[sure])
    label = ((centres**2).sum(1) - 2 * tone @ centres.T).argmin(1)
    values = np.c_[np.eye(len(centres))[label], tone - centres[label]]
    traits = _traits(surface, nodes)
    pool = np.random.default_rng(0).permutation(sure)[:8000]
    distance, fellow = cKDTree(traits[pool]).query(traits, range(1, min(_FELLOWS, len(pool)) + 1), eps=1.0)
    vote = (known * np.sqrt(nodes.area))[pool][fellow] * np.exp(-(distance - distance[:, :1]) / 0.15)
    guess = sum(values[pool[fellow[:, k]]] * vote[:, k, None] for k in range(vote.shape[1])) / vote.sum(1)[:, None]
    firm = 30 * known**2
    field = nodes.diffuse((firm[:, None] * values + _PULL * guess) / (firm + _PULL)[:, None], firm + _PULL)
    chance = field[:, :-3].clip(1e-9)
    # Near colours pool their votes, or a colour split over many shades would lose to a rare one.
    kinship = np.exp(-((length(centres[:, None] - centres) / 0.12) ** 2))
    chance = chance * (chance @ kinship) ** (_SHARPNESS - 1)
    tone = chance @ centres / chance.sum(1, keepdims=True) + field[:, -3:]
    return tone.clip(0) ** 2


def _traits(surface: Surface, nodes: Nodes) -> Array:
    """[N, C]: what nodes of one colour tend to share."""
    x, y, z = nodes.points.T
    reach = np.hypot(x, z)

    def of_regions(region: Array) -> tuple[Array, Array]:
        area = np.bincount(region, surface.area) + 1e-9
        height = np.bincount(region, surface.area * surface.corners[..., 1].mean(1)) / area
        return np.log(area)[region[nodes.face]], height[region[nodes.face]]

    (part_size, part_height), (patch_size, patch_height) = of_regions(surface.part), of_regions(surface.patch)
    identity = np.random.default_rng(0).normal(size=(surface.part.max() + 1, 3))[nodes.part]
    outward = (nodes.normals[:, 0] * x + nodes.normals[:, 2] * z) / (reach + 0.05)
    place = [3 * y, 1.5 * reach, 0.5 * np.abs(np.c_[x, z]), 1.0 * np.c_[x, z]]
    facing = [0.35 * nodes.normals[:, 1], 0.15 * outward]
    belonging = [0.3 * identity, 0.25 * part_size, part_height, 0.06 * patch_size, 2.5 * patch_height]
    return np.column_stack(place + facing + belonging)
