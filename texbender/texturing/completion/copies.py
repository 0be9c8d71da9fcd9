"""Choose, for unseen nodes, a seen place to copy from by one of the mesh's symmetries."""

from dataclasses import dataclass
from functools import cached_property
from itertools import groupby, product

import numpy as np

from texbender.arrays import Array, dot, length, smoothstep, sum_by
from texbender.parallel import in_threads
from texbender.recovery.surface import Surface
from texbender.recovery.symmetry import Symmetry, local_mirrors, part_symmetries
from texbender.texturing.completion.appearance import Appearance, round_patches
from texbender.texturing.completion.nodes import Nodes

_MOST_SYMMETRIES = 32
_LEAST_TRUST = 0.68
_SURE_TRUST = 0.82  # what it takes to turn something upside down
_UPSIDE_DOWN = 0.75  # the belief in such a symmetry, before the picture is asked
_PRIOR_AREA = 0.03  # the share of surface, seen at both ends, whose colours count as much as the geometry
_COLOUR_TOLERANCE = 0.14  # in tone
_BRIGHTNESS_DISCOUNT = 0.45  # brightness counts for less than hue: some shading is always left
_OTHER_PATCH = 15  # a wall this many times larger than the patch that it lands on has met a window, not its twin
_NEARLY_WHOLE = 0.85  # the share of surface that a mirror must fit, for no local ones to be sought
_LID = 0.03  # that the print on a lid does not repeat says this little about the sides
_LEAST_FITS = 0.5, 0.15  # good copies are all placed before poor ones
_SURROUNDINGS, _SURROUNDING_REACH = 160, 0.16  # how many, and how wide in mesh radii, to judge a partial symmetry by
_CONFIRMED = 0.75  # the share of telling nodes that must land on their like, for the picture to confirm a symmetry
_LABEL_SHARE = 0.08  # of the surface; a flat or rolled patch this large may be the side of a pack
_SEAM_STEP, _SEAM_TINT = 0.5, 0.25  # log ratios at a seam; larger ones are a change of paint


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
    """One symmetry, for the nodes `own`."""

    motion: Symmetry
    own: Array
    node: Array
    fits: Array  # how well each node lands on the surface, and how far the symmetry is trusted there
    usable: Array  # that, times how well the place is seen; zero where it must not be copied
    merit: float
    is_confirmed: bool  # by print or marks that are seen at both ends


@dataclass(frozen=True)
class _Judge:
    """Weighs symmetries against the shape and the pictures."""

    nodes: Nodes
    look: Appearance
    up: Array  # [3]

    @cached_property
    def tone(self) -> Array:
        tone = np.sqrt(self.look.colour)
        return tone - _BRIGHTNESS_DISCOUNT * tone.mean(1, keepdims=True)

    @cached_property
    def surroundings(self) -> Array:
        """[N, S]: overlapping neighbourhoods."""
        points = self.nodes.points.astype(np.float32)
        middles = np.random.default_rng(0).choice(points, _SURROUNDINGS, p=self.nodes.area)
        square = dot(points, points)[:, None] + dot(middles, middles) - 2 * points @ middles.T
        return np.exp(-np.minimum(square / _SURROUNDING_REACH**2, 30))

    @cached_property
    def patch_area(self) -> Array:
        """[N]: of each node's patch, as a share of the surface."""
        return np.bincount(self.nodes.patch, self.nodes.area)[self.nodes.patch]

    @cached_property
    def is_label(self) -> Array:
        """[N]: on the side of a box, a can or a bottle, whose print may well come round again."""
        patch = self.nodes.patch
        has_lettering = np.bincount(patch, self.look.lettered)[patch] > 0
        return has_lettering | ((self.patch_area > _LABEL_SHARE) & ~round_patches(self.nodes))

    def option(self, own: Array, motion: Symmetry, is_whole: bool, is_bilateral: bool = False) -> _Option:
        nodes, look = self.nodes, self.look
        node, fits, turned = self._landing(own, motion)
        area = nodes.area[own] / nodes.area[own].sum()
        travel = length(nodes.points[node] - nodes.points[own])
        is_twin = (
            not (is_whole or is_bilateral) and area @ (nodes.part[node] != nodes.part[own]) > 0.5
        )  # onto another, like part
        upright = is_twin or self.up @ motion.turn(self.up) > 0.5
        spins = upright and not motion.mirrors
        geometry = float(area @ fits)
        # Where both ends are seen, the picture itself says whether colours follow this symmetry.
        both = area * fits * look.known[own] * look.known[node] * (travel > 2 * nodes.cell)
        if spins:
            both *= np.where(np.abs(turned @ self.up) > 0.5, _LID, 1)
        if not upright:  # that plain walls match themselves upside down says nothing of the underside
            both *= np.maximum(smoothstep(np.abs(turned @ self.up), 0.2, 0.5), look.telling[node])
        agrees = np.exp(-((length(self.tone[own] - self.tone[node]) / _COLOUR_TOLERANCE) ** 2))

        def trust_in(belief: Array | float) -> Array:
            return (_PRIOR_AREA * belief + both @ agrees * np.sqrt(belief)) / (_PRIOR_AREA + both.sum())

        belief = geometry ** (2 if spins or (is_bilateral and not is_whole) else 4) * (1 if upright else _UPSIDE_DOWN)
        trust = float(trust_in(belief))
        if is_whole and upright:  # it may hold for a body though not for a spout, or for the walls but not a door
            nearby = self._nearby(fits)
            belief = geometry * nearby**2 if is_bilateral else belief * np.minimum(nearby / (geometry + 1e-9), 1.1) ** 2
        fits = fits * smoothstep(trust_in(belief), _LEAST_TRUST - 0.1, _LEAST_TRUST + 0.1)
        fits *= (upright or trust > _SURE_TRUST) and max(trust, float(np.max(trust_in(belief)))) > _LEAST_TRUST

        telling = both * look.telling[node]
        repeats = agrees**2 * look.telling[own]
        is_confirmed = (
            telling.sum() > 0.05 * (area @ look.telling[own]) > 0 and telling @ repeats > _CONFIRMED * telling.sum()
        )
        barred = look.lettered[node] & (not spins)  # it stays readable under an upright turn, and under nothing else
        if not (is_confirmed or is_bilateral or is_twin):  # a face belongs on one side only
            barred |= look.marked[node] & ~(self.is_label[node] & is_whole)
        merit = trust**2 * (1 if upright else 0.1) * (1 + spins * smoothstep(np.array(geometry), 0.8, 0.9))
        usable = fits * look.known[node] * ~barred
        return _Option(motion, own, node, fits, usable, float(merit), bool(is_confirmed))

    def _landing(self, own: Array, motion: Symmetry) -> tuple[Array, Array, Array]:
        """The nodes on which `own` land, how well, and their turned normals."""
        nodes = self.nodes
        moved = motion.move(nodes.points[own])
        turned = motion.turn(nodes.normals[own])
        slack = 0.15 * nodes.cell + min(4 * motion.error, 0.04)
        distance, node = nodes.tree.query(nodes.keyed(moved, turned), distance_upper_bound=2 * nodes.cell + 2 * slack)
        node = np.where(np.isfinite(distance), node, own)
        off_surface = np.abs(dot(nodes.points[node] - moved, turned))
        fits = np.isfinite(distance) * (1 - smoothstep(off_surface, slack, 2 * slack))
        fits *= self.patch_area[own] < _OTHER_PATCH * self.patch_area[node]
        return node, fits * smoothstep(dot(turned, nodes.normals[node]), 0.6, 0.85), turned

    def _nearby(self, values: Array) -> Array:
        """[N]: the mean of `values` [N] around each node."""
        rows = (np.c_[values, np.ones(len(values))] * self.nodes.area[:, None]).astype(np.float32)
        sums = self.surroundings @ (self.surroundings.T @ rows)
        return sums[:, 0] / (sums[:, 1] + 1e-30)


def choose_copies(surface: Surface, nodes: Nodes, look: Appearance, whole: list[Symmetry]) -> Sources:
    """Sources by the symmetries of the `whole` mesh, given best first; then by those of its parts and stretches.

    One symmetry takes all that it can before the next is tried, so that a label comes over in one piece.
    """
    parts = surface.part.max() + 1
    seen_area, area = (np.bincount(nodes.part, share * nodes.area, parts) for share in (look.known, 1))
    by_part = part_symmetries(surface, seen_area / (area + 1e-30))
    judge = _Judge(nodes, look, _standing_axis(whole))
    whole = whole[:_MOST_SYMMETRIES]
    bilateral = _bilateral(whole, judge.up)
    every = np.arange(len(nodes))
    groups = [list(in_threads(lambda motion: judge.option(every, motion, True, motion is bilateral), whole))]
    for part, guesses in groupby(by_part, key=lambda guess: guess[0]):
        own = np.flatnonzero(nodes.part == part)
        groups.append([judge.option(own, motion, False) for _, motion in guesses if len(own)])
    if bilateral is None or bilateral.coverage < _NEARLY_WHOLE:
        balls = [(length(nodes.points - own.centre) < own.radius, own.mirror) for own in local_mirrors(surface)]
        groups.append([judge.option(every[ball], mirror, False, True) for ball, mirror in balls if ball.any()])
    groups = [[option for option in group if option.fits.any()] for group in groups]
    sources = Sources.none(len(nodes))
    for least, group in product(_LEAST_FITS, groups):
        _assign(list(group), least, nodes, look, sources)
    _chain([option for group in groups for option in group], nodes, look, sources)
    _level_seams(nodes, look, sources)
    return sources


def _bilateral(symmetries: list[Symmetry], up: Array) -> Symmetry | None:
    """The mirror between left and right: the best upright one, or among equals that nearest glTF's, across X."""
    mirrors = [s for s in symmetries if s.mirrors and np.trace(s.linear) > 0.9 and up @ s.turn(up) > 0.9]
    return max(mirrors, key=lambda s: s.coverage - 5 * s.error - 0.01 * s.linear[0, 0], default=None)


def _assign(options: list[_Option], least: float, nodes: Nodes, look: Appearance, sources: Sources) -> None:
    """Give the nodes that have no source yet to the worthiest of the `options`, one option after another."""
    missing = nodes.area * (1 - look.known)
    while options:
        # Print goes round a can once, unless the picture shows that it repeats.
        source = np.where(nodes.patch[sources.node] == nodes.patch, sources.node, -1)[sources.motion >= 0]
        spent = np.zeros(len(nodes) + 1, bool)
        spent[source] = True
        spent = nodes.widened(spent[:-1]) & look.telling
        is_open = (sources.motion < 0) & (look.known < 0.999)
        free = [(o.usable > least) & is_open[o.own] & (o.is_confirmed | ~spent[o.node]) for o in options]
        worth = [
            o.merit * (o.usable * look.detail[o.node] * missing[o.own]) @ f for o, f in zip(options, free, strict=True)
        ]
        best = int(np.argmax(worth))
        if not worth[best]:
            return
        option, taken = options[best], free[best]
        sources.assign(option.own[taken], option.motion, option.node[taken], np.minimum(1.5 * option.usable[taken], 1))
        options = [other for other, value in zip(options, worth, strict=True) if value and other is not option]


def _chain(options: list[_Option], nodes: Nodes, look: Appearance, sources: Sources) -> None:
    """What is left may reach a seen place in two steps: the back of a hidden post is the back of a seen post."""
    direct = np.where(sources.strength > 0.7, sources.motion, -1)
    for option in sorted(options, key=lambda option: -option.merit):
        source = sources.node[option.node]
        is_apart = nodes.part[option.node] != nodes.part[option.own]
        harmless = ~look.telling[source] | ((option.is_confirmed | is_apart) & ~look.lettered[source])
        free = (option.fits > 0.5) & (sources.motion[option.own] < 0) & (look.known[option.own] < 0.999) & harmless
        for number in np.unique(direct[option.node[free]]):
            if number >= 0:
                taken = free & (direct[option.node] == number)
                first, second = option.motion, sources.motions[number]
                both = Symmetry(second.linear @ first.linear, second.move(first.shift), first.error + second.error)
                strength = option.fits[taken] * sources.strength[option.node[taken]]
                sources.assign(option.own[taken], both, source[taken], strength)


def _standing_axis(symmetries: list[Symmetry]) -> Array:
    """+Y, unless the mesh is a round thing lying on its side."""
    turns = np.array([s.linear for s in symmetries if not s.mirrors and s.coverage > 0.9]).reshape(-1, 3, 3)
    axes = np.r_[[[0.0, 1.0, 0.0]], np.linalg.eigh(turns + turns.swapaxes(1, 2))[1][..., 2]]
    kept = (np.einsum("ka,tab,kb->kt", axes, turns, axes) > 0.99).sum(1)
    return axes[kept.argmax()] if kept.max() > kept[0] + 3 else axes[0]


def _level_seams(nodes: Nodes, look: Appearance, sources: Sources) -> None:
    """Light that was not quite removed makes a copy a little brighter or darker than what it joins."""
    is_seen = look.known > 0.5
    shown = np.log(np.where(is_seen[:, None], look.colour, look.colour[sources.node]) + 0.01)
    is_copy = ~is_seen & (sources.motion >= 0)
    one, other, _ = nodes.links
    a = np.r_[one, other]
    b = np.r_[other, one]
    step = shown[b] - shown[a]
    meets_other = is_seen[b] | (is_copy[b] & (sources.motion[a] != sources.motion[b]))
    seam = is_copy[a] & meets_other & (nodes.patch[a] == nodes.patch[b])
    seam &= (np.abs(step).max(1) < _SEAM_STEP) & (np.ptp(step, axis=1) < _SEAM_TINT)
    if not seam.any():
        return
    count = np.bincount(a[seam], minlength=len(nodes))
    wanted = sum_by(a[seam], (step * is_seen[b, None])[seam], len(nodes)) / np.maximum(count, 1)[:, None]
    sources.gain = np.exp(nodes.diffuse(wanted, np.where(count > 0, 0.5, 0.02)))
