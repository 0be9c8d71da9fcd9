"""Match the exposure and white balance of all pictures at once."""

from collections.abc import Sequence
from itertools import combinations

import numpy as np

from texbender.appearance.observation import Observation
from texbender.arrays import Array
from texbender.assets.topology import components
from texbender.fusion.palettes import palette_ratio, ratio_by_backdrop

_LEAST_SHARED = 0.005  # of the points, for two pictures to be compared on them
_MOST_COMPARED = 2000  # points; more would not move a median
_BLACK = 1e-3  # linear; added before a ratio is taken
_DARK_CHANNEL = 0.03  # likewise, for one channel
_MOST_EXPOSURE = np.log(16)
_MOST_TINT = np.log(2)
_ROUNDS = 4  # of reweighting, in which pairs that the rest contradict lose their say
_TOLERANCE = 0.1  # a log ratio
# With no shared surface, like hues are compared. Any shared surface counts for far more.
_HUE_WEIGHT = 1e-4
_UNCHANGED_WEIGHT = 1e-8
_HUE_STEPS = 12  # along a channel's share
_HUELESS = 2e-3  # linear; darker colours count as grey
_WELL_LIT = 0.75  # the quantile of a hue's brightness that is compared
_LEAST_SHARED_HUES = 0.3  # of either picture
_GAIN_BY_HUE_RANGE = 0.33, 3  # beyond it, the hues are of other materials


def matching_gains(colours: Array, is_shown: Array, observations: Sequence[Observation] = ()) -> Array:
    """Find the gains that bring pictures to one exposure and white balance, by robust least squares over all pairs.

    Args:
        colours: [V, P, 3] linear: what each picture shows at the same points of the surface.
        is_shown: [V, P]: whether it shows them.
        observations: The pictures, if their palettes and backdrops may tell what shared surface does not.

    Returns:
        [V, 3], whose geometric mean is one.
    """
    count = len(colours)
    if count < 2:
        return np.ones((count, 3))

    def of_palettes(a: int, b: int) -> Array | None:
        ratio = palette_ratio(colours[a, is_shown[a]], colours[b, is_shown[b]])
        return ratio_by_backdrop(observations[a], observations[b]) if ratio is None else ratio

    pairs = list(combinations(range(count), 2))
    ratios = np.zeros((len(pairs), 3))
    weights = np.full(len(pairs), _UNCHANGED_WEIGHT)
    for number, (a, b) in enumerate(pairs):
        shared = np.flatnonzero(is_shown[a] & is_shown[b])
        if len(shared) > _LEAST_SHARED * is_shown.shape[1]:
            some = shared[:_MOST_COMPARED]
            ratios[number] = _log_ratio(colours[a, some], colours[b, some])
            is_dark = np.median(colours[a, some] + colours[b, some], 0) < _DARK_CHANNEL
            if observations and is_dark.any() and (ratio := of_palettes(a, b)) is not None:
                ratios[number, is_dark] = ratio[is_dark]
            weights[number] = len(shared) / is_shown.shape[1]
    group = components(count, *np.array(pairs)[weights > _UNCHANGED_WEIGHT].T)
    for number, (a, b) in enumerate(pairs):
        if group[a] == group[b]:
            continue
        if observations and (ratio := of_palettes(a, b)) is not None:
            ratios[number] = ratio
            weights[number] = _HUE_WEIGHT
        elif gain := _gain_by_hue(colours[a, is_shown[a]], colours[b, is_shown[b]]):
            ratios[number] = np.log(gain)
            weights[number] = _HUE_WEIGHT
    differences = np.array([np.eye(count)[b] - np.eye(count)[a] for a, b in pairs])
    misfit = np.zeros(len(pairs))
    for _ in range(_ROUNDS):
        root = np.sqrt(weights / (1 + (misfit / _TOLERANCE) ** 2))[:, None]
        logs = np.linalg.lstsq(root * differences, root * ratios, rcond=1e-9)[0]
        misfit = np.abs(differences @ logs - ratios).max(1)
    return np.exp(logs)


def _log_ratio(a: Array, b: Array) -> Array:
    """[3]: from colours `b` to `a` [P, 3]. A channel that is dark throughout follows the others."""
    overall = np.median(np.log((a.sum(1) + _BLACK) / (b.sum(1) + _BLACK)))
    half = np.exp(overall / 2)
    tint = np.median(np.log((a / half + _DARK_CHANNEL) / (b * half + _DARK_CHANNEL)), 0)
    return overall.clip(-_MOST_EXPOSURE, _MOST_EXPOSURE) + tint.clip(-_MOST_TINT, _MOST_TINT)


def _gain_by_hue(wanted: Array, found: Array) -> float | None:
    """Opposite sides share no surface, but usually share materials: compare the brightness of like hues."""
    ratios = []
    weights = []
    bins = _hue_bins(wanted), _hue_bins(found)
    for hue in np.intersect1d(*bins):
        a = wanted[bins[0] == hue].sum(1)
        b = found[bins[1] == hue].sum(1)
        ratios.append((np.quantile(a, _WELL_LIT) + _BLACK) / (np.quantile(b, _WELL_LIT) + _BLACK))
        weights.append(min(len(a) / len(wanted), len(b) / len(found)))
    if sum(weights) < _LEAST_SHARED_HUES:
        return None
    gain = float(np.quantile(ratios, 0.5, weights=weights, method="inverted_cdf"))
    return gain if _GAIN_BY_HUE_RANGE[0] < gain < _GAIN_BY_HUE_RANGE[1] else None


def _hue_bins(colour: Array) -> Array:
    hue = _HUE_STEPS * (colour[:, :2] + _HUELESS) / (colour.sum(1, keepdims=True) + 3 * _HUELESS)
    return np.round(hue) @ [1, _HUE_STEPS + 1]
