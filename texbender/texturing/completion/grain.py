"""Give invented colour the grain of the seen surface, so that wood stays wood and fur stays fur."""

import numpy as np
from scipy.spatial import cKDTree

from texbender.arrays import Array, dot, length, tangent_frame
from texbender.recovery.symmetry import Symmetry
from texbender.texturing.completion.copies import Sources
from texbender.texturing.completion.nodes import Nodes

_TILE_CELLS = 7
_TRIES = 24


def add_grain(
    nodes: Nodes, colour: Array, contrast: Array, known: Array, spread: Array, sources: Sources, seed: int
) -> Array:
    """Tile the nodes that have no source with plain pieces of the seen surface.

    `contrast` [N] is the spread of tone within each node. Returns how far each node's tone may stray from its plain
    colour: as far as is usual on that material, so that flat paint stays flat. It is infinite for nodes not tiled.
    """
    random = np.random.default_rng(seed)
    bare = np.flatnonzero((sources.motion < 0) & (known < 0.9))
    donors = np.flatnonzero(known > 0.95)
    limit = np.full(len(nodes), np.inf)
    if not len(bare) or len(donors) < 50:
        return limit
    tone, wanted = np.sqrt(colour), np.sqrt(spread)
    keys = np.c_[nodes.points, 0.6 * _TILE_CELLS * nodes.cell * nodes.normals][bare]
    sites = random.choice(len(bare), min(len(bare) // _TILE_CELLS**2 + 1, 500), replace=False)
    tile = cKDTree(keys[sites]).query(keys)[1]
    frames = np.stack([*tangent_frame(nodes.normals), nodes.normals], 2)
    donors = random.permutation(donors)[:3000]
    alike = cKDTree(tone[donors]).query(wanted[bare[sites]], range(1, min(200, len(donors)) + 1))[1]
    for number, site in enumerate(bare[sites]):
        own = bare[tile == number]
        usual = float(np.median(contrast[donors[alike[number]]]))
        if not len(own) or usual < 0.002:
            continue
        tried = donors[random.choice(alike[number], _TRIES)]
        linear = frames[tried] @ frames[site].T
        shift = nodes.points[tried] - linear @ nodes.points[site]
        probes = own[:: len(own) // 12 + 1]
        landed, fit = _land(nodes, known, probes, linear, shift)
        # A donor with an edge or a letter in it would stamp that all over the back.
        odd = (length(tone[landed] - wanted[site]) / 0.12) ** 2 + ((contrast[landed] / usual - 1.5).clip(0) / 2) ** 2
        best = (fit * np.exp(-odd)).mean(1).argmax()
        (landed,), (fit,) = _land(nodes, known, own, linear[best, None], shift[best, None])
        fit *= np.exp(-((length(tone[landed] - tone[tried[best]]) / 0.2) ** 4))
        sources.assign(own, Symmetry(linear[best], shift[best], error=0.4 * nodes.cell), landed, fit)
        mean = np.average(colour[landed], 0, fit + 1e-6)
        sources.gain[own] = (spread[own] + 0.002) / (mean + 0.002)
        limit[own] = 2.5 * usual
    return limit


def _land(nodes: Nodes, known: Array, own: Array, linear: Array, shift: Array) -> tuple[Array, Array]:
    """For each of several motions: the nodes on which `own` land, and how well seen and placed they are."""
    moved, turned = (
        nodes.points[own] @ linear.swapaxes(1, 2) + shift[:, None],
        nodes.normals[own] @ linear.swapaxes(1, 2),
    )
    distance, landed = nodes.tree.query(
        nodes.keyed(moved.reshape(-1, 3), turned.reshape(-1, 3)), distance_upper_bound=2 * nodes.cell
    )
    landed = np.where(np.isfinite(distance), landed, 0).reshape(moved.shape[:2])
    return landed, np.isfinite(distance).reshape(landed.shape) * known[landed] * (
        dot(turned, nodes.normals[landed]) > 0.6
    )
