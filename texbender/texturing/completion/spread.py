"""Carry the known colours along the surface, as regions of a palette, so that they do not wash into one another."""

from dataclasses import dataclass

import numpy as np
from scipy.spatial import cKDTree

from texbender.arrays import Array, length, sum_by
from texbender.texturing.completion.nodes import Nodes
from texbender.texturing.surface import Surface

_PALETTE_SIZE = 12
_PULL = 0.02
_SHARPNESS = 2.5
_FELLOWS = 24
_TRAITS = dict(height=3.0, reach=1.5, side=0.7, place=0.4, upward=0.35, outward=0.15, part_size=0.25, patch_size=0.06, part=0.15, patch_height=1.0, part_height=1.0)


@dataclass(frozen=True)
class Spread:
    colour: Array  # [N, 3] linear
    label: Array  # [N], into the palette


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
            centres = np.where(total > 0, sum_by(label, tone * weight[:, None], len(centres)) / (total + 1e-30), centres)
    return centres, label


def spread_colours(surface: Surface, nodes: Nodes, colour: Array, known: Array) -> Spread:
    """A random walk from each node to the known ones, which now and then jumps to a node with like traits."""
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
    return Spread(tone.clip(0) ** 2, chance.argmax(1))


def _traits(surface: Surface, nodes: Nodes) -> Array:
    """[N, C]: what nodes of one colour tend to share."""
    x, y, z = nodes.points.T
    reach = np.hypot(x, z)

    def of_regions(region: Array) -> tuple[Array, Array]:
        area = np.bincount(region, surface.area) + 1e-9
        height = np.bincount(region, surface.area * surface.corners[..., 1].mean(1)) / area
        return np.log(area)[region[nodes.face]], height[region[nodes.face]]

    (part_size, part_height), (patch_size, patch_height) = of_regions(surface.part), of_regions(surface.patch)
    columns = {
        "height": y,
        "reach": reach,
        "side": np.abs(np.c_[x, z]),
        "place": np.c_[x, z],
        "upward": nodes.normals[:, 1],
        "outward": (nodes.normals[:, 0] * x + nodes.normals[:, 2] * z) / (reach + 0.05),
        "part_size": part_size,
        "patch_size": patch_size,
        "part": np.random.default_rng(0).normal(size=(surface.part.max() + 1, 3))[nodes.part],
        "patch_height": patch_height,
        "part_height": part_height,
    }
    return np.column_stack([_TRAITS[name] * column for name, column in columns.items()])
