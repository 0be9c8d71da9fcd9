"""Choose, for unseen nodes, a seen place to copy from by one of the mesh's symmetries."""

from dataclasses import dataclass
from itertools import groupby, product

import numpy as np

from texbender.arrays import Array, dot, length, smoothstep
from texbender.parallel import in_threads
from texbender.recovery.symmetry import Symmetry
from texbender.texturing.completion.nodes import Nodes

_LEAST_TRUST = 0.68
_SURE_TRUST = 0.82
_UPSIDE_DOWN = 0.75
_PRIOR_AREA = 0.03  # the share of surface, seen at both ends, whose colours count as much as the geometry
_COLOUR_TOLERANCE = 0.14


@dataclass
class Sources:
    """Where each node's texels read the pictures."""

    motions: list[Symmetry]
    motion: Array  # [N], -1 for none
    node: Array  # [N]: the node that the motion leads to
    strength: Array  # [N]
    gain: Array  # [N, 3]

    @classmethod
    def none(cls, count: int) -> "Sources":
        return cls([], np.full(count, -1), np.arange(count), np.zeros(count), np.ones((count, 3)))

    def assign(self, own: Array, motion: Symmetry, node: Array, strength: Array | float) -> None:
        self.motion[own], self.node[own], self.strength[own] = len(self.motions), node, strength
        self.motions.append(motion)


@dataclass(frozen=True)
class _Option:
    motion: Symmetry
    own: Array
    node: Array
    fits: Array  # how well each node lands on the surface
    usable: Array  # that, times how well the place is seen
    trust: float
    merit: float


def choose_copies(
    nodes: Nodes, colour: Array, known: Array, detail: Array, whole: list[Symmetry], by_part: list[tuple[int, Symmetry]]
) -> Sources:
    """`colour` [N, 3] is linear; `known` and `detail` [N], from 0 to 1, say how surely and how sharply a node is seen.

    One symmetry takes all that it can before the next is tried, so that a label comes over in one piece.
    """
    tone = np.sqrt(colour)
    tone = tone - 0.45 * tone.mean(1, keepdims=True)  # brightness counts for less: some shading is always left
    up = _standing_axis(whole)
    groups = [list(in_threads(lambda s: _option(nodes, tone, known, np.arange(len(nodes)), s, up), whole[:32]))]
    for part, guesses in groupby(by_part, key=lambda guess: guess[0]):
        own = np.flatnonzero(nodes.part == part)
        groups.append([_option(nodes, tone, known, own, s, up) for _, s in guesses if len(own)])
    sources = Sources.none(len(nodes))

    def free(option: _Option, least: float) -> Array:
        return (option.usable > least) & (sources.motion[option.own] < 0) & (known[option.own] < 0.999)

    for least, group in product((0.5, 0.15), groups):
        options = [option for option in group if option.trust > _LEAST_TRUST]
        while options:
            worth = [
                (o.usable * detail[o.node] * nodes.area[o.own] * (1 - known[o.own])) @ free(o, least) for o in options
            ]
            if not max(worth):
                break
            option = options.pop(int(np.argmax([w * o.merit for w, o in zip(worth, options, strict=True)])))
            taken = free(option, least)
            strength = option.usable[taken] * smoothstep(np.array(option.trust), _LEAST_TRUST - 0.1, _LEAST_TRUST + 0.1)
            sources.assign(option.own[taken], option.motion, option.node[taken], np.minimum(1.5 * strength, 1))
    _chain([option for group in groups for option in group if option.trust > _LEAST_TRUST], known, sources)
    _level_seams(nodes, colour, known, sources)
    return sources


def _chain(options: list[_Option], known: Array, sources: Sources) -> None:
    """What is left may reach a seen place in two steps: the back of a hidden post is the back of a seen post."""
    direct = np.where(sources.strength > 0.7, sources.motion, -1)
    for option in sorted(options, key=lambda option: -option.merit):
        free = (option.fits > 0.5) & (sources.motion[option.own] < 0) & (known[option.own] < 0.999)
        for number in np.unique(direct[option.node[free]]):
            if number >= 0:
                taken = free & (direct[option.node] == number)
                first, second, via = option.motion, sources.motions[number], option.node[taken]
                both = Symmetry(second.linear @ first.linear, second.move(first.shift), first.error + second.error)
                sources.assign(option.own[taken], both, sources.node[via], option.fits[taken] * sources.strength[via])


def _standing_axis(symmetries: list[Symmetry]) -> Array:
    """+Y, unless the mesh is a round thing lying on its side."""
    turns = np.array([s.linear for s in symmetries if not s.mirrors and s.coverage > 0.9]).reshape(-1, 3, 3)
    axes = np.r_[[[0.0, 1.0, 0.0]], np.linalg.eigh(turns + turns.swapaxes(1, 2))[1][..., 2]]
    kept = (np.einsum("ka,tab,kb->kt", axes, turns, axes) > 0.99).sum(1)
    return axes[kept.argmax()] if kept.max() > kept[0] + 3 else axes[0]


def _option(nodes: Nodes, tone: Array, known: Array, own: Array, motion: Symmetry, up: Array) -> _Option:
    moved, turned = motion.move(nodes.points[own]), motion.turn(nodes.normals[own])
    slack = 0.15 * nodes.cell + min(4 * motion.error, 0.04)
    distance, node = nodes.tree.query(nodes.keyed(moved, turned), distance_upper_bound=2 * nodes.cell + 2 * slack)
    node = np.where(np.isfinite(distance), node, 0)
    offset = nodes.points[node] - moved
    fits = np.isfinite(distance) * (1 - smoothstep(np.abs(dot(offset, turned)), slack, 2 * slack))
    fits *= smoothstep(dot(turned, nodes.normals[node]), 0.6, 0.85)
    area = nodes.area[own] / nodes.area[own].sum()
    geometry = float(area @ fits)
    # Where both ends are seen, the picture itself says whether colours follow this symmetry.
    both = area * fits * known[own] * known[node] * (length(moved - nodes.points[own]) > 2 * nodes.cell)
    upright = up @ motion.turn(up) > 0.5
    spins = upright and not motion.mirrors
    if spins:  # that the print on a lid does not repeat says little about the sides
        both *= np.where(np.abs(turned @ up) > 0.5, 0.03, 1)
    agreement = float(both @ np.exp(-((length(tone[own] - tone[node]) / _COLOUR_TOLERANCE) ** 2)))
    belief = geometry ** (2 if spins else 4) * (1 if upright else _UPSIDE_DOWN)
    trust = (_PRIOR_AREA * belief + agreement * np.sqrt(belief)) / (_PRIOR_AREA + both.sum())
    if not upright and trust < _SURE_TRUST:  # on a mere guess, only undersides take after tops
        fits *= np.abs(turned @ up) > 0.5
    # Lettering stays readable under an upright turn, and under nothing else.
    merit = trust**2 * (1 if upright else 0.1) * (1 if motion.mirrors else 1 + smoothstep(np.array(geometry), 0.8, 0.9))
    return _Option(motion, own, node, fits, fits * known[node], trust, float(merit))


def _level_seams(nodes: Nodes, colour: Array, known: Array, sources: Sources) -> None:
    """Light that was not quite removed makes a copy a little brighter or darker than what it joins."""
    shown = np.log(np.where(known[:, None] > 0.5, colour, colour[sources.node]) + 0.01)
    origin = np.where(known > 0.5, -2, sources.motion)
    a, b = nodes.laplacian.nonzero()
    step = shown[b] - shown[a]
    seam = (origin[a] >= 0) & (origin[b] != -1) & (origin[a] != origin[b]) & (nodes.patch[a] == nodes.patch[b])
    seam &= (np.abs(step).max(1) < 0.5) & (np.ptp(step, axis=1) < 0.25)
    if not seam.any():
        return
    a, step = a[seam], step[seam] * np.where(origin[b[seam]] == -2, 1, 0)[:, None]
    count = np.bincount(a, minlength=len(nodes))
    wanted = np.stack([np.bincount(a, channel, len(nodes)) for channel in step.T], 1) / np.maximum(count, 1)[:, None]
    sources.gain = np.exp(nodes.diffuse(wanted, np.where(count > 0, 0.5, 0.02)))
