"""What several pictures, taken together, say about the surface."""

from dataclasses import dataclass, field
from functools import reduce

import numpy as np

from texbender.appearance.gbuffer import shown_at
from texbender.appearance.metallic_roughness import MATTE_ROUGHNESS, FinishVotes, KnownFinish, Places
from texbender.appearance.observation import Observation, Seen
from texbender.arrays import Array, smoothstep
from texbender.geometry.surface import Surface

_PIXEL_BLUR = 2  # pixels; a picture's misregistration adds to this
_CLASH = 0.04, 0.12  # in tone
_CLEARLY_BETTER = 1.05, 1.6  # a ratio of detail

# Matching one picture's exposure and white balance to the others'.
_MATCHING_POINTS = 20_000
_LEAST_SHARED = 100  # of those
_BLACK = 1e-3  # linear; added before a ratio is taken
_DARK_CHANNEL = 0.03  # likewise, for one channel
_EXPOSURE_RANGE = 0.2, 5
_TINT_RANGE = 0.7, 1.4
# With no shared surface, like hues are compared.
_HUE_STEPS = 12  # along a channel's share
_HUELESS = 2e-3  # linear; darker colours count as grey
_WELL_LIT = 0.75  # the quantile of a hue's brightness that is compared
_LEAST_SHARED_HUES = 0.3  # of either picture
_GAIN_BY_HUE_RANGE = 0.33, 3  # beyond it, the hues are of other materials


@dataclass(frozen=True)
class Evidence:
    """The de-lit pictures of one object, and what the user says of its finish."""

    observations: list[Observation]
    known: KnownFinish = field(default_factory=KnownFinish)

    @classmethod
    def matched(cls, surface: Surface, observations: list[Observation], finish: KnownFinish) -> "Evidence":
        """The `observations` of `surface`, each at the exposure and white balance of those before, with `finish`."""
        samples = surface.sample(_MATCHING_POINTS)
        where = samples.points, samples.normals, surface.patch[samples.face]
        matched = observations[:1]
        waiting = observations[1:]
        while waiting:
            known = cls(matched).look_up(*where)
            views = [observation.look_up(*where) for observation in waiting]
            shared = [(known.confidence > 0.5) & (view.confidence > 0.5) for view in views]
            best = int(np.argmax([overlap.sum() for overlap in shared]))
            if shared[best].sum() >= _LEAST_SHARED:
                gain = _gain(known.colour[shared[best]], views[best].colour[shared[best]])
            else:
                gain = _gain_by_hue(*(seen.colour[seen.confidence > 0.5] for seen in (known, views[best])))
            matched.append(waiting.pop(best).exposed(gain))
        by_camera = {id(observation.camera): observation for observation in matched}
        return cls([by_camera[id(observation.camera)] for observation in observations], finish)

    def finish_at(self, surface: Surface, places: Places) -> Array:
        """[N, 2]: metallic and roughness at `places` on `surface`: the user's, or else the pictures'."""
        votes = [observation.votes for observation in self.observations if observation.votes]
        if votes:
            finish = FinishVotes.joined(votes).finish_at(surface, places)
        else:
            roughness = min((observation.roughness for observation in self.observations), default=MATTE_ROUGHNESS)
            finish = np.tile([0, roughness], (len(places.face), 1))
        for column, value in enumerate((self.known.metallic, self.known.roughness)):
            if value is not None:
                finish[:, column] = value
        return finish.astype(np.float32)

    def lettering_at(self, points: Array, normals: Array, patch: Array, slack: float) -> Array:
        """[P] booleans: whether any picture shows words at `points`.

        `normals`, `patch` and `slack` are as for `look_up`.
        """
        lettered = np.zeros(len(points), bool)
        for observation in self.observations:
            under = np.flatnonzero(shown_at(observation.camera, observation.lettering, points))
            lettered[under] |= observation.look_up(points[under], normals[under], patch[under], slack).confidence > 0
        return lettered

    def look_up(self, points: Array, normals: Array, patch: Array, slack: Array | float = 0.0) -> Seen:
        """Read each point from the picture that sees it best. A later picture must be clearly better to take it.

        Args:
            points: [P, 3], in the unit frame.
            normals: [P, 3], outward.
            patch: [P], the smooth patch of each.
            slack: How far off the surface the points may lie: one distance, or [P].

        Returns:
            What the pictures show at each, and how well.
        """
        if not self.observations:
            return Seen(np.zeros((len(points), 3), np.float32), *np.zeros((2, len(points)), np.float32))
        first = self.observations[0]
        seen = first.look_up(points, normals, patch, slack)
        for observation in self.observations[1:]:
            sharpness = min((_PIXEL_BLUR + first.fringe) / (_PIXEL_BLUR + observation.fringe), 1)
            _take_better(seen, observation.look_up(points, normals, patch, slack), sharpness)
        return seen


def _take_better(seen: Seen, other: Seen, sharpness: float) -> None:
    """Change `seen` where a later picture shows more. `sharpness` discounts that picture's detail."""
    shown = np.flatnonzero(other.confidence > 0)
    confidence = other.confidence[shown]
    detail = other.detail[shown] * sharpness
    known_detail = seen.detail[shown]
    known_confidence = seen.confidence[shown]
    seen.confidence[shown] = np.maximum(known_confidence, confidence)
    advantage = detail * confidence / (known_detail * known_confidence + 1e-9)
    is_better = advantage > _CLEARLY_BETTER[0]
    better = shown[is_better]
    colour = other.colour[better]
    known = seen.colour[better]
    # Where the two disagree and the earlier one sees well, the earlier one is the authority.
    clash = smoothstep(reduce(np.maximum, np.abs(np.sqrt(colour) - np.sqrt(known)).T), *_CLASH)
    taken = smoothstep(advantage[is_better] / (1 + clash), *_CLEARLY_BETTER)
    seen.colour[better] = known + taken[:, None] * (colour - known)
    seen.detail[better] += taken * (detail - known_detail)[is_better]


def _gain(wanted: Array, found: Array) -> Array:
    """[3], from pairs of colours [P, 3]. A channel that is dark throughout follows the others."""
    overall = np.median((wanted.sum(1) + _BLACK) / (found.sum(1) + _BLACK))
    tint = np.median((wanted + _DARK_CHANNEL) / (overall * found + _DARK_CHANNEL), 0)
    return np.clip(overall, *_EXPOSURE_RANGE) * np.clip(tint, *_TINT_RANGE)


def _gain_by_hue(wanted: Array, found: Array) -> Array:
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
        return np.ones(3)
    gain = np.quantile(ratios, 0.5, weights=weights, method="inverted_cdf")
    return np.full(3, gain if _GAIN_BY_HUE_RANGE[0] < gain < _GAIN_BY_HUE_RANGE[1] else 1.0)


def _hue_bins(colour: Array) -> Array:
    hue = _HUE_STEPS * (colour[:, :2] + _HUELESS) / (colour.sum(1, keepdims=True) + 3 * _HUELESS)
    return np.round(hue) @ [1, _HUE_STEPS + 1]
