"""Carry the known colours along the surface, as regions of a palette, so that they do not wash into one another."""

import numpy as np

from texbender.arrays import Array, length
from texbender.recovery.surface import Surface
from texbender.texturing.completion.kinship import after_kin
from texbender.texturing.completion.nodes import LEAST_FLOW, OVER_CREASE, WITHIN_PATCH, Nodes
from texbender.texturing.completion.palette import palette_of

_FIRMNESS = 30  # how hard a known node holds its colour, where a link within a patch pulls by 1
_PULL = 0.06  # likewise, how hard any node is drawn to the colours of its kin
_SHARPNESS = 3.5  # the power on the palette's chances; 1 would mix colours, and wash them out
_NEAR_TONE = 0.12  # colours this near pool their chances
_LEAST_STEP = 0.005  # in tone, between neighbours
_KIN_CELL = 2.5  # node cells; the nodes of a patch within one such cell share their kin


def spread_colours(surface: Surface, nodes: Nodes, colour: Array, known: Array) -> Array:
    """Linear colours [N, 3], by a random walk to the known nodes that now and then jumps to one of like traits."""
    tone = np.sqrt(colour)
    sure = np.flatnonzero(known >= min(0.3, known.max()))
    weight = (known * nodes.area)[sure]
    centres, _ = palette_of(tone[sure], weight)
    label = ((centres**2).sum(1) - 2 * tone @ centres.T).argmin(1)
    values = np.c_[np.eye(len(centres))[label], tone - centres[label]]
    guess = values.copy()
    if len(unknown := np.flatnonzero(known < 0.5)):
        asked, answer = nodes.thinned(unknown, _KIN_CELL)
        guess[unknown] = after_kin(surface, nodes, asked, sure, weight, tone, values)[answer]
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
