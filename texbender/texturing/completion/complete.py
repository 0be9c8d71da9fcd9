"""A colour for every texel that the pictures miss: copied by symmetry where possible, else spread and grained."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from texbender.arrays import Array, compiled, dot, length, mixed, smoothstep
from texbender.recovery.evidence import Evidence
from texbender.recovery.observation import Seen
from texbender.recovery.surface import Surface
from texbender.recovery.symmetry import Symmetry, part_symmetries
from texbender.texturing.completion.copies import Sources, choose_copies
from texbender.texturing.completion.grain import add_grain
from texbender.texturing.completion.nodes import Nodes
from texbender.texturing.completion.spread import spread_colours


@dataclass(frozen=True)
class Completion:
    nodes: Nodes
    evidence: Evidence
    colour: Array  # [N, 3] linear
    sources: Sources
    limit: Array  # [N]: how far a node's source may move its tone

    @classmethod
    def plain(cls, nodes: Nodes, colour: Array) -> "Completion":
        return cls(nodes, Evidence([]), colour, Sources.none(len(nodes)), np.zeros(len(nodes)))

    @classmethod
    def plan(
        cls, surface: Surface, symmetries: list[Symmetry], nodes: Nodes, evidence: Evidence, seen: Seen, seed: int
    ) -> "Completion":
        """`seen` is what the evidence says of the texels that the nodes were gathered from."""
        colour, known = nodes.mean(seen.colour, seen.confidence**2)
        tone = np.sqrt(seen.colour)
        moments, _ = nodes.mean(np.c_[tone, dot(tone, tone), seen.detail], seen.confidence**2)
        contrast = np.sqrt((moments[:, 3] - dot(moments[:, :3], moments[:, :3])).clip(0))
        detail = moments[:, 4]
        colour, known = colour.clip(0, 1), np.minimum(1.3 * np.sqrt(known), 1)
        parts = surface.part.max() + 1
        seen_share = np.bincount(nodes.part, known * nodes.area, parts) / (
            np.bincount(nodes.part, nodes.area, parts) + 1e-30
        )
        sources = choose_copies(
            nodes, colour, known, detail / detail.max(), symmetries, part_symmetries(surface, seen_share)
        )
        copied = (1 - known) * sources.strength * known[sources.node]
        merged = known[:, None] * colour + copied[:, None] * colour[sources.node] * sources.gain
        spread = spread_colours(
            surface, nodes, merged / np.maximum(known + copied, 1e-9)[:, None], known + 0.6 * copied
        )
        limit = add_grain(nodes, colour, contrast, known, spread, sources, seed)
        return cls(nodes, evidence, spread, sources, limit)

    def at(self, texel: Array, points: Array, normals: Array) -> tuple[Array, Array]:
        """For the texels numbered `texel`, at `points`: linear colours [P, 3], and how far each is a copy [P]."""
        own = self.nodes.of_texel[texel]
        around, weights = self.nodes.around(own, points)
        plain = mixed(self.colour, around, weights)
        copied = np.zeros(len(plain), np.float32)
        if not self.sources.motions:
            return plain, copied
        total, share = np.zeros_like(plain), np.zeros(len(plain), np.float32)
        for node, amount, gain in zip(
            *_two_sources(around, weights, self.sources.motion, self.sources.strength, self.sources.gain), strict=True
        ):
            on = np.flatnonzero(amount > 1e-3)
            colour, confidence = self._copied(node[on], points[on], normals[on], gain[on], plain[on])
            total[on] += (amount[on] * confidence)[:, None] * colour
            share[on] += amount[on] * confidence
            copied[on] += amount[on] * confidence * np.isinf(self.limit[node[on]])  # grain has a limit, and is no copy
        return total + (1 - share)[:, None] * plain, copied.clip(0, 1)

    @cached_property
    def _motions(self) -> tuple[Array, ...]:
        motions = self.sources.motions
        return tuple(np.array([getattr(m, name) for m in motions], np.float32) for name in ("linear", "shift", "error"))

    def _copied(self, node: Array, points: Array, normals: Array, gain: Array, plain: Array) -> tuple[Array, Array]:
        (linear, shift, error), motion = self._motions, self.sources.motion[node]
        moved, turned = _moved(linear, shift, motion, points, normals)
        seen = self.evidence.look_up(
            moved, turned, self.nodes.patch[self.sources.node[node]], np.minimum(8 * error, 0.06)[motion]
        )
        change = np.sqrt(seen.colour * gain) - np.sqrt(plain)
        change /= np.hypot(1, length(change) / self.limit[node].astype(np.float32))[:, None]
        return (np.sqrt(plain) + change) ** 2, smoothstep(seen.confidence, 0, 0.7)


@compiled
def _two_sources(
    around: Array, weights: Array, motion: Array, strength: Array, gain: Array
) -> tuple[Array, Array, Array]:
    """Where two sources meet they are cross-faded: the texel's own, and the weightiest other.

    For both: their nodes [2, P], how much they count [2, P], and their mean gains [2, P, 3].
    """
    count = len(around)
    nodes, amounts, gains = (
        np.empty((2, count), np.int32),
        np.zeros((2, count), np.float32),
        np.zeros((2, count, 3), np.float32),
    )
    for i in range(count):
        nodes[0, i], nodes[1, i], heaviest = around[i, 0], around[i, 0], 0.0
        for k in range(around.shape[1]):
            node = around[i, k]
            weight, side = weights[i, k] * strength[node], int(motion[node] != motion[around[i, 0]])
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
        m, size = motion[i], 1e-60
        for a in range(3):
            x, y, z = linear[m, a, 0], linear[m, a, 1], linear[m, a, 2]
            moved[i, a] = x * points[i, 0] + y * points[i, 1] + z * points[i, 2] + shift[m, a]
            turned[i, a] = x * normals[i, 0] + y * normals[i, 1] + z * normals[i, 2]
            size += turned[i, a] ** 2
        for a in range(3):
            turned[i, a] /= np.sqrt(size)
    return moved, turned
