"""Diffusion inpainting of palette labels (Grady 2006, "Random walks for image segmentation"), so colours stay pure."""

import numpy as np

from texbender.arrays import Array, length
from texbender.completion.affinity import attended_mean
from texbender.completion.nodes import LEAST_FLOW, OVER_CREASE, WITHIN_PATCH, Nodes
from texbender.completion.palette import nearest_centre, palette_of
from texbender.geometry.surface import Surface

_FIRMNESS = 30  # how hard a known node holds its colour, where a link within a patch pulls by 1
_PULL = 0.06  # likewise, how hard any node is drawn to the colours of places of like shape
_SHARPNESS = 3.5  # the power on the palette's chances; 1 would mix colours, and wash them out
_NEAR_TONE = 0.12  # colours this near pool their chances
_SURE = 0.3  # a node that is known this well has a say in the palette
_LEAST_STEP = 0.005  # in tone, between neighbours
_ATTENTION_CELL = 2.5  # node cells; the nodes of a patch within one such cell share one answer


def diffuse_colours(surface: Surface, nodes: Nodes, colour: Array, known: Array, up: Array) -> Array:
    """Colour every node by a random walk to the known ones, which now and then jumps to one of like shape.

    Args:
        surface: The object.
        nodes: Its nodes.
        colour: [N, 3] linear.
        known: [N], from 0 to 1: how surely each has that colour.
        up: [3], the object's.

    Returns:
        Linear colours [N, 3].
    """
    tone = np.sqrt(colour)
    sure = np.flatnonzero(known >= min(_SURE, known.max()))
    weight = (known * nodes.area)[sure]
    centres, _ = palette_of(tone[sure], weight)
    label = nearest_centre(tone, centres)
    values = np.c_[np.eye(len(centres))[label], tone - centres[label]]
    guess = values.copy()
    if len(unknown := np.flatnonzero(known < 0.5)):
        asked, answer = nodes.thinned(unknown, _ATTENTION_CELL)
        guess[unknown] = attended_mean(surface, nodes, asked, sure, weight, tone, values, up)[answer]
    firm = _FIRMNESS * known**2
    wanted = (firm[:, None] * values + _PULL * guess) / (firm + _PULL)[:, None]
    field = nodes.diffuse(wanted, firm + _PULL, _flow(nodes, tone, known))
    chance = field[:, :-3].clip(1e-9)
    # Without pooling, a colour split over many shades would lose to a rare one.
    nearness = np.exp(-((length(centres[:, None] - centres) / _NEAR_TONE) ** 2))
    chance = chance * (chance @ nearness) ** (_SHARPNESS - 1)
    tone = chance @ centres / chance.sum(1, keepdims=True) + field[:, -3:]
    return tone.clip(0) ** 2


def _flow(nodes: Nodes, tone: Array, known: Array) -> Array:
    """[3]: how freely colour passes each kind of link. On a scan or a sculpt, creases are no borders of paint."""
    a, b, kind = nodes.links
    weight = known[a] * known[b] * np.sqrt(nodes.area[a] * nodes.area[b])
    steps = np.bincount(kind, weight * length(tone[a] - tone[b]), 3) / (np.bincount(kind, weight, 3) + 1e-30)
    flow = LEAST_FLOW.copy()
    flow[OVER_CREASE] = np.clip((steps[WITHIN_PATCH] / (steps[OVER_CREASE] + _LEAST_STEP)) ** 3, flow[OVER_CREASE], 1)
    return flow
