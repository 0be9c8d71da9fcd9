"""Find a glossy highlight: whiteness that rises and falls as a GGX lobe would."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.spatial import cKDTree

from texbender.appearance.lamps import Highlight, Lamp, Receivers
from texbender.arrays import Array, dot, unit
from texbender.renderers.brdf import DIELECTRIC_F0

_ROUGHNESSES = (0.185, 0.29, 0.395, 0.5)  # of the shader's levels; the first search tries every other one
_SEARCH_RADIUS = np.radians(50)
_SEARCH_DIRECTIONS = 40
_REFINING_RADII = np.radians([10, 5, 2.5])
_REFINING_DIRECTIONS = 8
_WHITEST_SHARE = 0.02  # of the points; the directions that they mirror are tried too
_WHITEST_TRIED = 20
_NEAR_THE_SUN = 0.3  # a cosine

# A point's paint is told by the points most like it in place and tint.
_REFERENCE_POINTS = 600
_ALIKE_POINTS = 40
_MATTE_QUANTILE = 0.35  # of their whiteness: low enough to be clear of the highlight
_HUE_DISTANCE = 2.0  # mesh radii for a unit of hue
_SATURATION_DISTANCE = 3.0  # likewise
_GREY_TINT = 0.02  # linear; a fainter tint has no hue to speak of
_NEIGHBOUR_STRIDE = 4  # neighbours are drawn from every so many points, so that they lie a little apart
_NEIGHBOURS = 6

# What a lobe must show to be believed.
_LEAST_EXPLAINED = 0.4  # of the variance of whiteness
_LEAST_PEAK = 0.06  # linear
_MOST_STRENGTH = 10  # times the brightest shading; the far tail of a much stronger lobe can fit any pale facet
_PEAK_RANK = 8  # the peak is the lobe at its brightest point but so many
_LEVELS = np.array([0.1, 0.25, 0.45, 0.7, 1.0])  # of the peak
_LEAST_POINTS = 5  # between each two levels
_MOST_MEDIAN = 0.3  # of the peak
_STEEP_RISE = 0.15  # of the peak, between neighbours
_LEAST_STEEP_PAIRS = 20
_LOCAL_QUANTILE = 0.25  # of the strengths that steep pairs show
_LEAST_LOCAL_STRENGTH = 0.4  # of the whole lobe's


def find_highlight(
    colour: Array, shading: Array, receivers: Receivers, towards_camera: Array, near: Array
) -> Highlight | None:
    """Search for a lamp's reflection at P points, which are in random order.

    Args:
        colour: [P, 3] linear, in the picture.
        shading: [P, 3] linear.
        receivers: The points.
        towards_camera: [P, 3].
        near: [3]: the direction around which to search.

    Returns:
        The highlight, or None if the surface looks matte.
    """
    excess = _excess_whiteness(colour, shading.mean(1), receivers.origins)
    if np.partition(excess, -_PEAK_RANK)[-_PEAK_RANK] < _LEAST_PEAK / 2:
        return None
    tree = cKDTree(receivers.origins[::_NEIGHBOUR_STRIDE])
    neighbours = tree.query(receivers.origins, _NEIGHBOURS)[1] * _NEIGHBOUR_STRIDE
    shine = _Shine(receivers, towards_camera, excess, neighbours)
    whitest = np.argsort(-excess)[np.linspace(0, _WHITEST_SHARE * len(excess), _WHITEST_TRIED).astype(int)]
    normals = receivers.normals[whitest]
    mirrored = 2 * dot(normals, towards_camera[whitest])[:, None] * normals - towards_camera[whitest]
    directions = np.r_[Lamp(near, _SEARCH_RADIUS).spread(_SEARCH_DIRECTIONS), mirrored[mirrored @ near > _NEAR_THE_SUN]]
    score, best = shine.best_of(directions, _ROUGHNESSES[::2])
    for radius in _REFINING_RADII if score > _LEAST_EXPLAINED / 4 else ():
        around = np.r_[[best.lamp.direction], Lamp(best.lamp.direction, radius).spread(_REFINING_DIRECTIONS)]
        score, best = shine.best_of(unit(around), _ROUGHNESSES)
    if score <= _LEAST_EXPLAINED or best.strength > _MOST_STRENGTH * shading.max():
        return None
    return replace(best, lamp=Lamp(best.lamp.direction))


def _excess_whiteness(colour: Array, shading: Array, points: Array) -> Array:
    """[P]: by how much the darkest channel passes that of the same paint elsewhere."""
    whiteness = colour.min(1)
    # White light adds to every channel alike, so what is left above the lowest one tells materials apart.
    tint = colour - whiteness[:, None]
    amount = tint.sum(1, keepdims=True)
    keys = np.c_[points, _HUE_DISTANCE * tint / (amount + _GREY_TINT), _SATURATION_DISTANCE * amount / shading[:, None]]
    count = min(_ALIKE_POINTS, len(keys))
    alike = cKDTree(keys[:_REFERENCE_POINTS]).query(keys, range(1, count + 1), eps=0.5)[1]
    return whiteness - shading * np.sort((whiteness / shading)[alike], 1)[:, int(_MATTE_QUANTILE * count)]


@dataclass(frozen=True)
class _Shine:
    receivers: Receivers
    towards_camera: Array  # [P, 3]
    excess: Array  # [P]
    neighbours: Array  # [P, K]

    def best_of(self, directions: Array, roughnesses: tuple[float, ...]) -> tuple[float, Highlight]:
        trials = (self._explained(direction, roughness) for direction in directions for roughness in roughnesses)
        return max(trials, key=lambda trial: trial[0])

    def _explained(self, direction: Array, roughness: float) -> tuple[float, Highlight]:
        """The share of the excess that this lobe explains, and the lobe at its best strength."""
        guess = Highlight(Lamp(direction, shadows=False), roughness, 1.0)
        lit = self.receivers.response(guess.lamp)
        lobe = DIELECTRIC_F0 * guess.reflected(self.receivers.normals, self.towards_camera, lit, roughness)
        ordered = np.sort(lobe)
        peak = float(ordered[-_PEAK_RANK])
        # A lobe must be seen to fall off, through several levels, and not on just one facet.
        on_levels = np.diff(np.searchsorted(ordered, _LEVELS * (peak + 1e-12)))
        if on_levels.min() < _LEAST_POINTS or ordered[len(lobe) // 2] > _MOST_MEDIAN * peak:
            return 0.0, guess
        strength = float(lobe @ self.excess / (lobe @ lobe))
        if strength * peak < _LEAST_PEAK:
            return 0.0, guess
        # White paint can correlate with a lobe too, but it does not rise with it from one point to the next.
        bright = np.flatnonzero(lobe > _STEEP_RISE * peak)
        rise = lobe[bright, None] - lobe[self.neighbours[bright]]
        steep = rise > _STEEP_RISE * peak
        if steep.sum() < _LEAST_STEEP_PAIRS:
            return 0.0, guess
        shown = self.excess[bright, None] - self.excess[self.neighbours[bright]]
        if np.quantile(shown[steep] / rise[steep], _LOCAL_QUANTILE) < _LEAST_LOCAL_STRENGTH * strength:
            return 0.0, guess
        return float(np.corrcoef(lobe, self.excess)[0, 1] ** 2), replace(guess, strength=strength)
