"""A colour for every texel that the pictures miss: copied by symmetry where possible, else spread and grained."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from texbender.arrays import Array, dot, length, smoothstep, unit
from texbender.texturing.completion.copies import Sources, choose_copies
from texbender.texturing.completion.grain import add_grain
from texbender.texturing.completion.nodes import Nodes
from texbender.texturing.completion.spread import spread_colours
from texbender.texturing.evidence import Evidence
from texbender.texturing.observation import Seen
from texbender.texturing.surface import Surface
from texbender.texturing.symmetry import Symmetry, part_symmetries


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

    def at(self, texel: Array, points: Array, normals: Array) -> Array:
        """Linear colours [P, 3] for the texels numbered `texel`, which lie at `points`."""
        own = self.nodes.of_texel[texel]
        around, weights = self.nodes.around(own, points)
        plain = np.einsum("pk,pkc->pc", weights, self.colour.astype(np.float32)[around])
        if not self.sources.motions:
            return plain
        # Where two sources meet they are cross-faded: the texel's own, and the weightiest other.
        motion, strength = self.sources.motion[around], weights * self.sources.strength.astype(np.float32)[around]
        is_own = motion == motion[:, :1]
        other = np.take_along_axis(around, (strength * ~is_own).argmax(1)[:, None], 1)[:, 0]
        total, share = np.zeros_like(plain), np.zeros(len(plain))
        for node, weight in ((own, strength * is_own), (other, strength * ~is_own)):
            on = np.flatnonzero(weight.sum(1) > 1e-3)
            amount = weight[on].sum(1)
            gain = (
                np.einsum("pk,pkc->pc", weight[on], self.sources.gain.astype(np.float32)[around[on]]) / amount[:, None]
            )
            colour, confidence = self._copied(node[on], points[on], normals[on], gain, plain[on])
            total[on] += (amount * confidence)[:, None] * colour
            share[on] += amount * confidence
        return total + (1 - share)[:, None] * plain

    @cached_property
    def _motions(self) -> tuple[Array, ...]:
        motions = self.sources.motions
        return tuple(np.array([getattr(m, name) for m in motions], np.float32) for name in ("linear", "shift", "error"))

    def _copied(self, node: Array, points: Array, normals: Array, gain: Array, plain: Array) -> tuple[Array, Array]:
        linear, shift, error = (values[self.sources.motion[node]] for values in self._motions)
        moved, turned = np.einsum("pab,pb->pa", linear, points) + shift, unit(np.einsum("pab,pb->pa", linear, normals))
        seen = self.evidence.look_up(
            moved, turned, self.nodes.patch[self.sources.node[node]], np.minimum(8 * error, 0.06)
        )
        change = np.sqrt(seen.colour * gain) - np.sqrt(plain)
        change /= np.hypot(1, length(change) / self.limit[node])[:, None]
        return (np.sqrt(plain) + change) ** 2, smoothstep(seen.confidence, 0, 0.7)
