"""Choose, for unseen nodes, a seen place to copy from by one of the mesh's symmetries."""

from dataclasses import dataclass
from itertools import groupby

import numpy as np

from texbender.arrays import Array
from texbender.completion.appearance import Appearance
from texbender.completion.nodes import Nodes
from texbender.completion.through import Through
from texbender.completion.trust import Candidate, SymmetryScorer
from texbender.geometry.surface import Surface
from texbender.geometry.symmetry import Symmetry, bent_to_fit, part_symmetries
from texbender.geometry.up import upright_rotation
from texbender.parallel import in_threads

_MOST_SYMMETRIES = 32
_POOR_FIT = 0.15  # a copy that is less usable is not made
_STRENGTH_PER_FIT = 1.5  # a copy that fits fairly well is taken whole
_WHOLLY_SEEN = 0.999
_CLOSE = 0.003  # mesh radii; across a thin body, a symmetry that misses by more does worse than a straight line
_SAME_MOTION = np.radians(35)
_MOSTLY_COPIED = 0.5  # of what a line through the body could fill

_STRONG_COPY = 0.7  # only such a copy is copied again
_GOOD_COVERAGE = 0.9  # of a symmetry that says how the mesh stands
_ABOUT_AS_CLOSE = 0.004  # mesh radii, over the best symmetry's error
_UPRIGHT = 0.9  # a cosine
_PLANE_TRACE = 0.9  # a mirror in a plane has a trace of one; with a turn added it has less
_ERROR_PRICE = 5  # in coverage, for each mesh radius by which a mirror misses


@dataclass
class Sources:
    """Where each node's texels read the pictures."""

    motions: list[Symmetry]
    motion: Array  # [N], -1 for none
    node: Array  # [N]: the node that the motion leads to
    strength: Array  # [N]
    through: Through | None = None  # if there is one, its mirror is the last of the motions

    @classmethod
    def none(cls, count: int) -> "Sources":
        """The sources of `count` nodes that copy nothing."""
        return cls([], np.full(count, -1), np.arange(count), np.zeros(count))

    def assign(self, own: Array, motion: Symmetry, node: Array, strength: Array) -> None:
        """Let the nodes `own` copy, with that `strength`, from each `node` that the `motion` takes them to."""
        self.motion[own] = len(self.motions)
        self.node[own] = node
        self.strength[own] = strength
        self.motions.append(motion)

    def drop(self, own: Array) -> None:
        """Let the nodes `own` copy nothing."""
        self.motion[own] = -1
        self.node[own] = own
        self.strength[own] = 0


def choose_copies(surface: Surface, nodes: Nodes, look: Appearance, whole: list[Symmetry], up: Array) -> Sources:
    """Find what to copy: by the symmetries of the whole mesh, then of its parts, then through its body.

    One symmetry takes all that it can before the next is tried, so that a label comes over in one piece.

    Args:
        surface: The object.
        nodes: Its nodes.
        look: What the pictures show of them.
        whole: The whole mesh's symmetries, best first.
        up: [3], the object's.

    Returns:
        Each node's source.
    """
    groups = [[option for option in group if option] for group in _options(surface, nodes, look, whole, up)]
    sources = Sources.none(len(nodes))
    for group in groups:
        _assign(group, nodes, look, sources)
    _chain([option for group in groups for option in group], nodes, look, sources)
    if through := Through.find(surface, nodes, look, up):
        _assign_through(through, nodes, look, sources)
    return sources


def _options(
    surface: Surface, nodes: Nodes, look: Appearance, whole: list[Symmetry], up: Array
) -> list[list[Candidate | None]]:
    """In groups, which take their turn one after another."""
    whole = bent_to_fit(surface, whole)
    scorer = SymmetryScorer(nodes, look, _own_up(whole, up))
    whole = whole[:_MOST_SYMMETRIES]
    bilateral = _bilateral(whole, scorer.up)
    every = np.arange(len(nodes))

    def of_whole(motion: Symmetry) -> Candidate | None:
        return scorer.option(every, motion, "bilateral" if motion is bilateral else "whole")

    groups = [list(in_threads(of_whole, whole))]
    parts = surface.part.max() + 1
    seen_area, area = (np.bincount(nodes.part, share * nodes.area, parts) for share in (look.known, 1))
    of_parts = part_symmetries(surface, seen_area / (area + 1e-30), up)
    for part, guesses in groupby(of_parts, key=lambda guess: guess[0]):
        own = np.flatnonzero(nodes.part == part)
        groups.append([scorer.option(own, motion, "part") for _, motion in guesses if len(own)])
    return groups


def _is_plane(symmetry: Symmetry) -> bool:
    return symmetry.mirrors and np.trace(symmetry.linear) > _PLANE_TRACE


def _own_up(symmetries: list[Symmetry], up: Array) -> Array:
    """A thing whose only symmetry swaps top and bottom is lying on its side."""
    good = [symmetry for symmetry in symmetries if symmetry.coverage > _GOOD_COVERAGE]
    close = [symmetry for symmetry in good if symmetry.error < good[0].error + _ABOUT_AS_CLOSE]
    is_lying = len(close) == 1 and _is_plane(close[0]) and up @ close[0].turn(up) < -_UPRIGHT
    return upright_rotation(up)[2] if is_lying else up


def _bilateral(symmetries: list[Symmetry], up: Array) -> Symmetry | None:
    """The mirror between left and right: the best upright one."""

    def worth(mirror: Symmetry) -> float:
        return mirror.coverage - _ERROR_PRICE * mirror.error

    return max((own for own in symmetries if _is_plane(own) and up @ own.turn(up) > _UPRIGHT), key=worth, default=None)


def _assign(options: list[Candidate], nodes: Nodes, look: Appearance, sources: Sources) -> None:
    """Give the nodes that have no source yet to the worthiest of the `options`, one option after another."""
    missing = nodes.area * (1 - look.known)
    while options := [own for own in options if (sources.motion[own.own[own.usable > 0]] < 0).any()]:
        spent = _spent(nodes, look, sources)
        is_open = (sources.motion < 0) & (look.known < _WHOLLY_SEEN)
        free = [(own.usable > _POOR_FIT) & is_open[own.own] & (own.is_confirmed | ~spent[own.node]) for own in options]
        worth = [
            option.merit * (option.usable * look.detail[option.node] * missing[option.own]) @ offered
            for option, offered in zip(options, free, strict=True)
        ]
        best = int(np.argmax(worth))
        if not worth[best]:
            return
        option = options[best]
        taken = free[best]
        strength = np.minimum(_STRENGTH_PER_FIT * option.usable[taken], 1)
        sources.assign(option.own[taken], option.motion, option.node[taken], strength)
        options = [other for other, value in zip(options, worth, strict=True) if value and other is not option]


def _spent(nodes: Nodes, look: Appearance, sources: Sources) -> Array:
    """[N] booleans: what must not be copied again, unless the picture shows that it repeats."""

    def copied_within(region: Array) -> Array:
        is_copied = np.zeros(len(nodes), bool)
        is_copied[sources.node[(sources.motion >= 0) & (region[sources.node] == region)]] = True
        return is_copied

    def on_patch_with(chosen: Array) -> Array:
        return np.bincount(nodes.patch, chosen)[nodes.patch] > 0

    # A label is copied round a can once, in one piece. Scraps of it in the gaps that are left would look torn.
    on_own_patch = copied_within(nodes.patch)
    has_gone_round = on_patch_with(on_own_patch & look.distinctive) | on_patch_with(
        copied_within(nodes.part) & look.lettered
    )
    return (has_gone_round & look.is_label & ~look.is_patterned) | (nodes.widened(on_own_patch) & look.marked)


def _chain(options: list[Candidate], nodes: Nodes, look: Appearance, sources: Sources) -> None:
    """A part may reach a seen place in two steps: the back of a hidden post is the back of a seen post."""
    direct = np.where(sources.strength > _STRONG_COPY, sources.motion, -1)
    for option in sorted(options, key=lambda option: -option.merit):
        source = sources.node[option.node]
        is_apart = nodes.part[option.node] != nodes.part[option.own]
        is_open = (sources.motion[option.own] < 0) & (look.known[option.own] < _WHOLLY_SEEN)
        free = (option.fits > 0.5) & is_open & is_apart & ~look.lettered[source] & (direct[option.node] >= 0)
        for number in np.unique(direct[option.node[free]]):
            taken = free & (direct[option.node] == number)
            both = option.motion.then(sources.motions[number])
            strength = option.fits[taken] * sources.strength[option.node[taken]]
            sources.assign(option.own[taken], both, source[taken], strength)


def _assign_through(through: Through, nodes: Nodes, look: Appearance, sources: Sources) -> None:
    """Unless close symmetries or one like mirror have filled most of a body, their scraps give way to `through`."""
    missing = nodes.area * (1 - look.known) * through.usable
    is_open = sources.motion < 0
    filled = np.bincount(sources.motion[~is_open], (missing * sources.strength)[~is_open], len(sources.motions))
    # A bend can make any symmetry of a smooth body close, so only a rigid one's error counts.
    is_exact = np.array([own.error < _CLOSE and own.bend is None for own in sources.motions], bool)
    is_close = is_exact | (not through.is_flat_on)
    is_alike = np.array([not _differ(own, through.mirror) for own in sources.motions], bool)
    if max(filled[is_close].sum(), filled[is_alike].max(initial=0)) < _MOSTLY_COPIED * missing.sum():
        is_open[:] = True
        sources.drop(np.flatnonzero(look.spotted[sources.node]))
    own = np.flatnonzero(is_open & (through.usable > _POOR_FIT) & (look.known < _WHOLLY_SEEN))
    sources.assign(own, through.mirror, through.node[own], np.minimum(_STRENGTH_PER_FIT * through.usable[own], 1))
    sources.through = through


def _differ(one: Symmetry, other: Symmetry) -> bool:
    return bool(np.trace(one.linear.T @ other.linear) < 1 + 2 * np.cos(_SAME_MOTION))
