"""How much of the surface was seen, copied and invented, and from where one more picture would help most."""

from typing import Any

import numpy as np

from texbender.arrays import Array, sphere_directions
from texbender.completion.nodes import Nodes
from texbender.geometry.surface import RAY_OFFSET, Surface

_PROBES = 1500
_DIRECTIONS = 120  # about 18° apart
_GRAZING = 0.25  # a cosine; a picture tells little of a surface that slants more
_COPY_WORTH = 0.35  # of seeing a copied place, against seeing an invented one
_FROM_BELOW = 0.6  # what a view straight up counts: undersides are seldom looked at
_WORTH_A_PICTURE = 0.01  # of the surface


def describe_coverage(surface: Surface, nodes: Nodes, seen: Array, copied: Array, up: Array) -> dict[str, Any]:
    """The report's entry for `surface`, from the `seen` and `copied` shares [N] of its `nodes`.

    Shares are of the area that can be seen from outside. Angles are as `Camera.orbit` takes them, in degrees.
    Views from below, as `up` has it, count for less.
    """
    probe = np.searchsorted(np.cumsum(nodes.area), (np.arange(_PROBES) + 0.5) / _PROBES).clip(0, len(nodes) - 1)
    normals = surface.normals[nodes.face[probe]]
    directions = sphere_directions(_DIRECTIONS)
    shown = normals @ directions.T > _GRAZING
    point, direction = np.nonzero(shown)
    origins = nodes.anchors[probe] + RAY_OFFSET * normals
    shown[point, direction] = ~surface.caster.blocked(origins[point], directions[direction])
    outside = shown.any(1) | (seen[probe] > 0.5)
    weight = outside / max(outside.sum(), 1)
    invented = (1 - seen - copied).clip(0)[probe]
    worth = (weight * (invented + _COPY_WORTH * copied[probe])) @ (shown * np.sqrt((normals @ directions.T).clip(0)))
    best = int(np.argmax(worth * np.interp(directions @ up, [-1, 0], [_FROM_BELOW, 1])))
    x, y, z = directions[best]
    gained = float((weight * (1 - seen[probe])) @ shown[:, best])
    next_view = {
        "azimuth": round(float(np.degrees(np.arctan2(x, z)))) % 360,
        "elevation": round(float(np.degrees(np.arcsin(y)))),
        "would_show": round(gained, 3),
    }
    seen_share, copied_share = (round(float(weight @ share[probe]), 3) for share in (seen, copied))
    return {
        "seen": seen_share,
        "copied": copied_share,
        "invented": max(round(1 - seen_share - copied_share, 3), 0.0),
        "next_view": next_view if gained >= _WORTH_A_PICTURE else None,
    }
