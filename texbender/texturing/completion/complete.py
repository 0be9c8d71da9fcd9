"""A colour for every texel that the pictures miss: copied by symmetry where possible, else spread and grained."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from texbender.arrays import Array, compiled, mixed, smoothstep
from texbender.recovery.evidence import Evidence
from texbender.recovery.observation import SURE, Seen
from texbender.recovery.surface import Surface
from texbender.recovery.symmetry import Symmetry
from texbender.texturing.completion.appearance import Appearance
from texbender.texturing.completion.copies import Sources, choose_copies
from texbender.texturing.completion.grain import Grain
from texbender.texturing.completion.nodes import Nodes
from texbender.texturing.completion.spread import spread_colours

_COPY_SURENESS = 0.6  # how much a copied colour counts when colours are spread, against a seen one
_SLACK_PER_ERROR, _MOST_SLACK = 8, 0.06  # how far off the surface a rough symmetry may land, in mesh radii


@dataclass(frozen=True)
class Completion:
    nodes: Nodes
    evidence: Evidence
    colour: Array  # [N, 3] linear
    sources: Sources
    grain: Grain | None

    @classmethod
    def plain(cls, nodes: Nodes, colour: Array) -> "Completion":
        """With only the nodes' linear `colour` [N, 3]."""
        return cls(nodes, Evidence([]), colour, Sources.none(len(nodes)), None)

    @classmethod
    def plan(
        cls, surface: Surface, symmetries: list[Symmetry], nodes: Nodes, evidence: Evidence, seen: Seen, seed: int
    ) -> "Completion":
        """`seen` is what the evidence says of the texels that the nodes were gathered from."""
        look = Appearance.of(nodes, evidence, seen)
        known = look.known
        sources = choose_copies(surface, nodes, look, symmetries)
        copied = (1 - known) * sources.strength * known[sources.node]
        merged = known[:, None] * look.colour + copied[:, None] * look.colour[sources.node] * sources.gain
        merged /= np.maximum(known + copied, 1e-9)[:, None]
        spread = spread_colours(surface, nodes, merged, known + _COPY_SURENESS * copied)
        grain = Grain.plan(nodes, evidence, look, spread, np.flatnonzero(nodes.widened(known + copied < 0.9)), seed)
        return cls(nodes, evidence, spread, sources, grain)

    def at(self, texel: Array, points: Array, normals: Array) -> tuple[Array, Array]:
        """For the texels numbered `texel`, at `points`: linear colours [P, 3], and how far each is a copy [P]."""
        around, weights = self.nodes.around(self.nodes.of_texel[texel], points)
        invented = mixed(self.colour, around, weights)
        if self.grain:
            invented = self.grain.over(self.evidence, invented, points, around, weights)
        total = np.zeros_like(invented)
        share = np.zeros(len(invented), np.float32)
        if not self.sources.motions:
            return invented, share
        sources = _two_sources(around, weights, self.sources.motion, self.sources.strength, self.sources.gain)
        for node, amount, gain in zip(*sources, strict=True):
            on = np.flatnonzero(amount > 1e-3)
            copy = self._copied(node[on], points[on], normals[on])
            taken = amount[on] * smoothstep(copy.confidence, 0, SURE)
            total[on] += taken[:, None] * copy.colour * gain[on]
            share[on] += taken
        return total + (1 - share)[:, None] * invented, share.clip(0, 1)

    @cached_property
    def _motions(self) -> tuple[Array, ...]:
        motions = self.sources.motions
        return tuple(np.array([getattr(m, name) for m in motions], np.float32) for name in ("linear", "shift", "error"))

    def _copied(self, node: Array, points: Array, normals: Array) -> Seen:
        linear, shift, error = self._motions
        motion = self.sources.motion[node]
        moved, turned = _moved(linear, shift, motion, points, normals)
        slack = np.minimum(_SLACK_PER_ERROR * error, _MOST_SLACK)[motion]
        return self.evidence.look_up(moved, turned, self.nodes.patch[self.sources.node[node]], slack)


@compiled
def _two_sources(
    around: Array, weights: Array, motion: Array, strength: Array, gain: Array
) -> tuple[Array, Array, Array]:
    """Where two sources meet they are cross-faded: the texel's own, and the weightiest other.

    For both: their nodes [2, P], how much they count [2, P], and their mean gains [2, P, 3].
    """
    count = len(around)
    nodes = np.empty((2, count), np.int32)
    amounts = np.zeros((2, count), np.float32)
    gains = np.zeros((2, count, 3), np.float32)
    for i in range(count):
        nodes[:, i] = around[i, 0]
        heaviest = 0.0
        for k in range(around.shape[1]):
            node = around[i, k]
            weight = weights[i, k] * strength[node]
            side = int(motion[node] != motion[around[i, 0]])
            if side and weight > heaviest:
                nodes[1, i], heaviest = node, weight
            amounts[side, i] += weight
            for c in range(3):
                gains[side, i, c] += weight * gain[node, c]
        for side in range(2):
            for c in range(3):
                gains[side, i, c] /= max(amounts[side, i], 1e-12)
    return nodes, amounts, gains


@compiled
def _moved(linear: Array, shift: Array, motion: Array, points: Array, normals: Array) -> tuple[Array, Array]:
    moved, turned = np.empty((len(points), 3), np.float32), np.empty((len(points), 3), np.float32)
    for i in range(len(points)):
        m = motion[i]
        size = 1e-60
        for a in range(3):
            x, y, z = linear[m, a, 0], linear[m, a, 1], linear[m, a, 2]
            moved[i, a] = x * points[i, 0] + y * points[i, 1] + z * points[i, 2] + shift[m, a]
            turned[i, a] = x * normals[i, 0] + y * normals[i, 1] + z * normals[i, 2]
            size += turned[i, a] ** 2
        for a in range(3):
            turned[i, a] /= np.sqrt(size)
    return moved, turned
