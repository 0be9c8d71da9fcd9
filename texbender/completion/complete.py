"""A colour for every texel that the pictures miss: a copy by symmetry, or else inpainting and texture synthesis."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from texbender.appearance.observation import SURE, Seen
from texbender.arrays import Array, compiled, mixed, smoothstep, unit
from texbender.completion.appearance import Appearance
from texbender.completion.copies import Sources, choose_copies
from texbender.completion.diffusion import diffuse_colours
from texbender.completion.ends import unseen_ends
from texbender.completion.nodes import Nodes
from texbender.completion.synthesis import TextureSynthesis
from texbender.fusion.evidence import Evidence
from texbender.geometry.bending import terms_at
from texbender.geometry.surface import Surface
from texbender.geometry.symmetry import Symmetry
from texbender.geometry.up import Y_UP

_COPY_SURENESS = 0.6  # how much a copied colour counts in diffusion inpainting, against a seen one
_LABEL_ART_SURENESS = 0.03  # likewise, the colours of a logo or of words
_COVERED = 0.9  # a node that is seen and copied this surely needs no pattern
_SLACK_PER_ERROR = 8  # how far off the surface a rough symmetry may land, in its typical errors
_MOST_SLACK = 0.06  # mesh radii
_FAINT_COPY = 1e-3  # a share too small to be worth reading


@dataclass(frozen=True)
class Completion:
    """How to colour the N nodes' texels where no picture shows them."""

    nodes: Nodes
    evidence: Evidence
    colour: Array  # [N, 3] linear
    sources: Sources
    synthesis: TextureSynthesis | None

    @classmethod
    def plain(cls, nodes: Nodes, colour: Array) -> "Completion":
        """A completion that has only the linear `colour` [N, 3] of the `nodes`."""
        return cls(nodes, Evidence([]), colour, Sources.none(len(nodes)), None)

    @classmethod
    def plan(
        cls,
        surface: Surface,
        symmetries: list[Symmetry],
        nodes: Nodes,
        evidence: Evidence,
        seen: Seen,
        seed: int,
        up: Array = Y_UP,
        is_plain: bool = False,
    ) -> "Completion":
        """Choose the copies, and inpaint the rest.

        Args:
            surface: The object.
            symmetries: Those of the whole of it, best first.
            nodes: Its nodes.
            evidence: The de-lit pictures.
            seen: What they show of the texels that the nodes were gathered from.
            seed: For the layout of the pattern.
            up: [3], the object's.
            is_plain: Whether to copy no lettering or emblem.

        Returns:
            The completion, to be asked with `at`.
        """
        look = Appearance.of(nodes, evidence, seen, is_plain)
        known = look.known
        sources = choose_copies(surface, nodes, look, symmetries, up)
        copied = (1 - known) * sources.strength * known[sources.node]
        merged = known[:, None] * look.colour + copied[:, None] * look.colour[sources.node]
        merged /= np.maximum(known + copied, 1e-9)[:, None]
        # Lettering on a curved wall must not bleed into the background that goes on round it.
        is_label_art = np.where(known > 0.5, look.is_label_art, look.is_label_art[sources.node]) & ~nodes.is_on_plane
        sureness = (known + _COPY_SURENESS * copied) * np.where(is_label_art, _LABEL_ART_SURENESS, 1)
        diffused = diffuse_colours(surface, nodes, merged, sureness, up)
        is_bare = nodes.widened(known + copied < _COVERED)
        for end in unseen_ends(nodes, look, known + copied, diffused):
            diffused[end.nodes] = end.colour
            is_bare &= ~end.nodes
        bare = np.flatnonzero(is_bare)
        return cls(
            nodes, evidence, diffused, sources, TextureSynthesis.plan(nodes, evidence, look, diffused, bare, seed)
        )

    def at(self, texel: Array, points: Array, normals: Array) -> tuple[Array, Array]:
        """The linear colours [P, 3] of each `texel`, at `points` with `normals`, and how far each is a copy [P]."""
        around, weights = self.nodes.around(self.nodes.of_texel[texel], points)
        colour = mixed(self.colour, around, weights)
        if self.synthesis:
            colour = self.synthesis.over(colour, points, around, weights)
        share = np.zeros(len(colour), np.float32)
        if not self.sources.motions:
            return colour, share
        node = np.empty((2, len(colour)), np.int32)
        amount = np.zeros((2, len(colour)), np.float32)
        _weigh_sources(around, weights, *self._source_tables, node, amount)
        invented = colour.copy()
        for side in range(2):
            on = np.flatnonzero(amount[side] > _FAINT_COPY)
            start = points.take(on, 0)
            if through := self.sources.through:  # the mirror reverses the shift, which lies along its normal
                bent = np.flatnonzero(self.sources.motion[node[side, on]] == len(self.sources.motions) - 1)
                start[bent] -= mixed(through.shift, around[on[bent]], weights[on[bent]])
            copy = self._copied(node[side, on], start, normals.take(on, 0))
            taken = amount[side, on] * smoothstep(copy.confidence, 0, SURE)
            _add_copies(on, np.ascontiguousarray(copy.colour), taken, invented, colour, share)
        return colour.clip(0), share.clip(0, 1)

    @cached_property
    def _source_tables(self) -> tuple[Array, Array]:
        """By node: its motion, and its strength."""
        return self.sources.motion.astype(np.int32), self.sources.strength.astype(np.float32)

    @cached_property
    def _motion_tables(self) -> tuple[Array, Array]:
        """By motion: its matrix [M, 3, 4], and its slack [M]."""
        motions = self.sources.motions
        matrices = np.array([np.c_[motion.linear, motion.shift] for motion in motions], np.float32)
        return matrices, np.minimum([_SLACK_PER_ERROR * motion.error for motion in motions], _MOST_SLACK)

    def _copied(self, node: Array, points: Array, normals: Array) -> Seen:
        matrices, slack = self._motion_tables
        motion = self.sources.motion[node]
        moved, turned = np.empty((2, len(node), 3), np.float32)
        _move(
            matrices,
            motion.astype(np.int32),
            np.asarray(points, np.float32),
            np.asarray(normals, np.float32),
            moved,
            turned,
        )
        for number, own in enumerate(self.sources.motions):
            if own.bend is not None and len(on := np.flatnonzero(motion == number)):
                moved[on] += terms_at(points.take(on, 0)) @ own.bend.astype(np.float32)
        return self.evidence.look_up(moved, unit(turned), self.nodes.patch[self.sources.node[node]], slack[motion])


@compiled
def _weigh_sources(around: Array, weights: Array, motion: Array, strength: Array, nodes: Array, sums: Array) -> None:
    """Where two sources meet they are cross-faded: the texel's own, and the weightiest other.

    Fills their `nodes` [2, P], and their `sums` [2, P] of the nodes' `strength`.
    """
    for i in range(len(around)):
        nodes[0, i] = nodes[1, i] = around[i, 0]
        heaviest = 0.0
        for k in range(around.shape[1]):
            node = around[i, k]
            side = 1 if motion[node] != motion[around[i, 0]] else 0
            if side and weights[i, k] * strength[node] > heaviest:
                nodes[1, i] = node
                heaviest = weights[i, k] * strength[node]
            sums[side, i] += weights[i, k] * strength[node]


@compiled
def _move(matrices: Array, motion: Array, points: Array, normals: Array, moved: Array, turned: Array) -> None:
    """Fill in where each of the `points` and `normals` goes by its `motion`, one of the `matrices` [M, 3, 4]."""
    for i in range(len(motion)):
        for row in range(3):
            moved[i, row] = matrices[motion[i], row, 3]
            turned[i, row] = 0
            for column in range(3):
                moved[i, row] += matrices[motion[i], row, column] * points[i, column]
                turned[i, row] += matrices[motion[i], row, column] * normals[i, column]


@compiled
def _add_copies(on: Array, copy: Array, taken: Array, invented: Array, colour: Array, share: Array) -> None:
    """At the points numbered `on`, a `copy` replaces the `invented` part of the `colour`, as far as it is `taken`."""
    for k in range(len(on)):
        i = on[k]
        for c in range(3):
            colour[i, c] += taken[k] * (copy[k, c] - invented[i, c])
        share[i] += taken[k]
