"""Weigh a symmetry against the shape and the pictures: where may it carry colour, and how surely?"""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np

from texbender.arrays import Array, dot, length, smoothstep
from texbender.completion.appearance import Appearance
from texbender.completion.nodes import BETWEEN_PARTS, Nodes
from texbender.completion.through import is_front_to_back
from texbender.geometry.symmetry import Symmetry

# What a symmetry is of: the whole mesh, the whole mesh's left and right, or one part.
Scope = Literal["whole", "bilateral", "part"]

_LEAST_TRUST = 0.68
_TRUST_FADE = 0.1  # to either side of that
_SURE_TRUST = 0.82  # what it takes to turn something upside down
_UPSIDE_DOWN = 0.75  # the belief in such a symmetry, before the picture is asked
_PRIOR_AREA = 0.03  # the share of surface, seen at both ends, whose colours count as much as the geometry
_COLOUR_TOLERANCE = 0.14  # in tone
_LID = 0.03  # the weight of a lid's colours, when a rotation about the vertical is tested
_WALL_TO_FLOOR = 0.2, 0.5  # the upward component of a normal
_TRIAL_NODES = 1200  # on which a symmetry of the whole is tried first
_TRIAL_MARGIN = 0.08  # in trust

# Landing on the surface.
_CELL_SLACK = 0.15  # cells
_SLACK_PER_ERROR = 4
_MOST_SLACK = 0.04  # mesh radii
_SAME_FACING = 0.6, 0.85  # a cosine
_WALL_LANDED = 0.75  # of a plane
_OTHER_PATCH = 15  # a wall this many times larger than the patch that it lands on has met a window, not its twin

# A partial symmetry is judged by overlapping neighbourhoods.
_SURROUNDINGS = 160
_SURROUNDING_REACH = 0.16  # mesh radii
_FAINTEST = 30  # an exponent; smaller weights would slow the arithmetic
_MOST_LOCAL_FIT = 1.1  # times the whole's

_CONFIRMED = 0.75  # the share of distinctive nodes that must land on their like, for the picture to confirm a symmetry
_LEAST_COMPARED = 0.05  # of the distinctive nodes


@dataclass(frozen=True)
class Candidate:
    """One symmetry, for the nodes `own`."""

    motion: Symmetry
    own: Array
    node: Array  # on which each lands
    fits: Array  # how well it lands on the surface, and how far the symmetry is trusted there
    usable: Array  # that, times how well the place is seen; zero where it must not be copied
    merit: float
    is_confirmed: bool  # by lettering or marks that are seen at both ends


@dataclass(frozen=True)
class _Trial:
    """What shape and colour say of one symmetry, at some nodes."""

    node: Array
    fits: Array  # by the shape alone
    compared: Array  # the area whose colours are seen at both ends
    agrees: Array  # from 0 to 1
    trust: float  # of the whole
    local_trust: Array | float
    is_twin: bool  # it leads onto another, like part
    is_upright: bool

    def may_hold(self, margin: float) -> bool:
        is_trusted = max(self.trust, float(np.max(self.local_trust))) > _LEAST_TRUST - margin
        return is_trusted and (self.is_upright or self.trust > _SURE_TRUST - margin)


@dataclass(frozen=True)
class SymmetryScorer:
    """Weighs the symmetries of one mesh."""

    nodes: Nodes
    look: Appearance
    up: Array  # [3]

    def option(self, own: Array, motion: Symmetry, scope: Scope) -> Candidate | None:
        """What `motion`, of that `scope`, offers the nodes numbered `own`. None if it is trusted nowhere."""
        look = self.look
        if len(own) > 2 * _TRIAL_NODES:
            some = np.random.default_rng(0).choice(own, _TRIAL_NODES, replace=False)
            if not self._trial(some, motion, scope).may_hold(_TRIAL_MARGIN):
                return None
        trial = self._trial(own, motion, scope)
        fits = trial.fits * smoothstep(np.asarray(trial.local_trust) - _LEAST_TRUST, -_TRUST_FADE, _TRUST_FADE)
        if not trial.may_hold(0) or not fits.any():
            return None
        node = trial.node
        area = self.nodes.area[own] / self.nodes.area[own].sum()
        distinctive = trial.compared * look.distinctive[node]
        repeats = distinctive @ (trial.agrees**2 * look.distinctive[own])
        is_compared = distinctive.sum() > _LEAST_COMPARED * (area @ look.distinctive[own]) > 0
        is_confirmed = bool(is_compared and repeats > _CONFIRMED * distinctive.sum())
        spins = trial.is_upright and not motion.mirrors
        barred = look.lettered[node] & (not spins)  # it stays readable under an upright turn, and under nothing else
        if not (is_confirmed or trial.is_twin or scope == "bilateral"):  # a face belongs on one side only
            barred |= look.marked[node] & ~(look.is_label[node] & (scope == "whole"))
        if scope == "bilateral" and not is_confirmed and is_front_to_back(motion, self.up):
            barred |= look.spotted[node]
        barred |= look.withheld[node]
        # Where another part joins on, the picture has its shadow and its fringe, which would be a ghost elsewhere.
        barred |= self._near_joint[0][node] & ~self._near_joint[1][own]
        return Candidate(motion, own, node, fits, fits * look.known[node] * ~barred, trial.trust**2, is_confirmed)

    def _trial(self, own: Array, motion: Symmetry, scope: Scope) -> _Trial:
        nodes = self.nodes
        known = self.look.known
        node, fits, turned = self._landing(own, motion)
        area = nodes.area[own] / nodes.area[own].sum()
        is_twin = scope == "part" and area @ (nodes.part[node] != nodes.part[own]) > 0.5
        is_upright = bool(is_twin or self.up @ motion.turn(self.up) > 0.5)
        spins = is_upright and not motion.mirrors
        # Where both ends are seen, the picture itself says whether colours follow this symmetry.
        has_moved = length(nodes.points[node] - nodes.points[own]) > 2 * nodes.cell
        compared = area * fits * known[own] * known[node] * has_moved
        rising = np.abs(turned @ self.up)
        if spins:
            compared *= np.where(rising > 0.5, _LID, 1)
        if not is_upright:  # that plain walls match themselves upside down says nothing of the underside
            compared *= np.maximum(smoothstep(rising, *_WALL_TO_FLOOR), self.look.distinctive[node])
        agrees = np.exp(-((length(self._tone[own] - self._tone[node]) / _COLOUR_TOLERANCE) ** 2))

        def trust_in(belief: Array | float) -> Array:
            return (_PRIOR_AREA * belief + compared @ agrees * np.sqrt(belief)) / (_PRIOR_AREA + compared.sum())

        geometry = float(area @ fits)
        belief = geometry ** (2 if spins else 4) * (1 if is_upright else _UPSIDE_DOWN)
        local: Array | float = belief
        if is_upright and scope == "bilateral":
            local = geometry * self._nearby(own, fits) ** 2
        elif is_upright and scope == "whole":  # it may hold for a body though not for a spout, or for walls but no door
            local = belief * np.minimum(self._nearby(own, fits) / (geometry + 1e-9), _MOST_LOCAL_FIT) ** 2
        return _Trial(node, fits, compared, agrees, float(trust_in(belief)), trust_in(local), is_twin, is_upright)

    def _landing(self, own: Array, motion: Symmetry) -> tuple[Array, Array, Array]:
        """The nodes on which `own` land, how well, and their turned normals."""
        nodes = self.nodes
        moved = motion.move(nodes.points[own])
        turned = motion.turn(nodes.normals[own])
        slack = _CELL_SLACK * nodes.cell + min(_SLACK_PER_ERROR * motion.error, _MOST_SLACK)
        nearest = nodes.nearest(moved, turned, 2 * nodes.cell + 2 * slack)
        node = np.where(nearest >= 0, nearest, own)
        off_surface = np.abs(dot(nodes.points[node] - moved, turned))
        fits = (nearest >= 0) * (1 - smoothstep(off_surface, slack, 2 * slack))
        fits *= nodes.patch_area[own] < _OTHER_PATCH * nodes.patch_area[node]
        fits *= smoothstep(dot(turned, nodes.normals[node]), *_SAME_FACING)
        # A wall that lands only in part, and on another part, has merely met something in the same plane.
        patch = nodes.patch[own]
        landed = np.bincount(patch, fits)[patch] / np.bincount(patch)[patch]
        is_astray = nodes.is_on_plane[own] & (nodes.part[node] != nodes.part[own]) & (landed < _WALL_LANDED)
        return node, fits * ~is_astray, turned

    def _nearby(self, own: Array, values: Array) -> Array:
        """The mean of the `values` of the nodes `own`, around each of them."""
        surroundings = self._surroundings if len(own) == len(self.nodes) else self._surroundings[own]
        rows = (np.c_[values, np.ones(len(values))] * self.nodes.area[own, None]).astype(np.float32)
        sums = surroundings @ (surroundings.T @ rows)
        return sums[:, 0] / (sums[:, 1] + 1e-30)

    @cached_property
    def _near_joint(self) -> tuple[Array, Array]:
        """[N] booleans: whether each node lies beside another part, and whether it lies a little further off."""
        a, b, kind = self.nodes.links
        touches = np.zeros(len(self.nodes), bool)
        touches[np.r_[a[kind == BETWEEN_PARTS], b[kind == BETWEEN_PARTS]]] = True
        beside = self.nodes.widened(touches)
        return beside, self.nodes.widened(beside)

    @cached_property
    def _tone(self) -> Array:
        return np.sqrt(self.look.colour)

    @cached_property
    def _surroundings(self) -> Array:
        """[N, S]: how far each node belongs to each."""
        points = self.nodes.points.astype(np.float32)
        middles = np.random.default_rng(0).choice(points, _SURROUNDINGS, p=self.nodes.area)
        square = dot(points, points)[:, None] + dot(middles, middles) - 2 * points @ middles.T
        return np.exp(-np.minimum(square / _SURROUNDING_REACH**2, _FAINTEST))
