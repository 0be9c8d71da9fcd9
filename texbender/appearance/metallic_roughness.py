"""Metal and gloss: what the pictures say of them, pooled over regions of one material."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import expit, logit

from texbender.appearance.network import ROUGHNESS_STEPS
from texbender.appearance.regions import tone_of
from texbender.arrays import Array, dot
from texbender.geometry.surface import Surface
from texbender.parallel import in_threads, slices

MATTE_ROUGHNESS = 0.8

_SMOOTHEST = 0.16  # what is answered when every step is ruled out
_ROUGHEST = MATTE_ROUGHNESS + 0.04  # and when every step is passed
_MATTE_STEP = ROUGHNESS_STEPS.index(0.55)
_LEAST_CHANCE = 1e-4
_LIKE_TONE = 0.12  # base colours this near are probably one material
_NEAR = 0.3  # mesh radii
_FAR_SHARE = 0.2  # what a vote from far away counts, against one from near by
_OTHER_PATCH = 0.6  # likewise
_OTHER_PART = 0.4
_OTHER_COLOUR = 1e-3
_WHOLE_SHARE = 0.6  # of a region's roughness is the whole object's: one region says little about it
_LEAST_SHARE = 0.04  # of the pictures must be clearly metal, and as much clearly not, for an object to be both
_CLEAR_ODDS = 0.6  # log odds
_SHARPNESS = 5  # on log odds
_FAINTEST = 30  # an exponent; smaller weights would slow the arithmetic
_CHUNK = 256  # places; their weights then stay in the processor's cache


@dataclass(frozen=True)
class KnownMetalRough:
    """What the user says, in place of the estimate."""

    metallic: float | None = None
    roughness: float | None = None


@dataclass(frozen=True)
class Places:
    """Pieces of the surface."""

    face: Array  # [N]
    points: Array  # [N, 3]
    colour: Array  # [N, 3] linear base colour


@dataclass(frozen=True)
class MetalRoughVotes:
    """What seen regions say of their metallic and roughness."""

    places: Places
    area: Array  # [N], summing to one for each picture
    odds: Array  # [N, 1 + steps]: log odds of metal, then of being rougher than each of ROUGHNESS_STEPS

    @classmethod
    def joined(cls, votes: Sequence["MetalRoughVotes"]) -> "MetalRoughVotes":
        """The `votes` of several pictures, as one."""
        places = [np.concatenate(column) for column in zip(*(vars(own.places).values() for own in votes), strict=True)]
        area = np.concatenate([own.area for own in votes]) / len(votes)
        return cls(Places(*places), area, np.concatenate([own.odds for own in votes]))

    def exposed(self, gain: Array) -> "MetalRoughVotes":
        """A copy with base colours multiplied by `gain` [3]."""
        return replace(self, places=replace(self.places, colour=self.places.colour * gain))

    def given(self, metal_odds: float, matte_odds: float) -> "MetalRoughVotes":
        """A copy after other evidence, by Bayes's rule: log `metal_odds`, and log `matte_odds` against gloss."""
        rougher = expit(self.odds[:, 1:]).clip(_LEAST_CHANCE, 1 - _LEAST_CHANCE)
        before = rougher[:, _MATTE_STEP, None]
        after = expit(logit(before) + matte_odds)
        is_matte_step = np.arange(rougher.shape[1]) >= _MATTE_STEP
        rougher = np.where(is_matte_step, rougher * after / before, 1 - (1 - rougher) * (1 - after) / (1 - before))
        odds = np.c_[self.odds[:, 0] + metal_odds, logit(rougher.clip(_LEAST_CHANCE, 1 - _LEAST_CHANCE))]
        return replace(self, odds=odds)

    def metal_rough_at(self, surface: Surface, places: Places) -> Array:
        """[N, 2]: metallic and roughness, at seen and unseen `places` of `surface` alike."""
        odds = self._pooled(surface, places)
        seen = self._pooled(surface, self.places)[:, 0]
        # On a metal object everything leans to metal, so a glass bulb is told by leaning less.
        border = np.clip((self.area @ seen) / 2, 0, 2 * _CLEAR_ODDS)
        metallic = expit(_SHARPNESS * (odds[:, 0] - border))
        if min(self.area @ (seen > border + _CLEAR_ODDS), self.area @ (seen < border - _CLEAR_ODDS)) < _LEAST_SHARE:
            metallic[:] = self.area @ seen > 0
        rougher = odds[:, 1:] + _WHOLE_SHARE * (self.area @ self.odds[:, 1:] - odds[:, 1:])
        return np.c_[metallic, roughness_of(rougher)]

    def _pooled(self, surface: Surface, places: Places) -> Array:
        own = self.places
        tones = tone_of(places.colour), tone_of(own.colour)

        area = self.area.astype(np.float32)
        weighted_odds = np.c_[self.odds, np.ones(len(area))].astype(np.float32) * area[:, None]

        def of_chunk(part: slice) -> Array:
            weight = _likeness(tones[0][part], tones[1], _LIKE_TONE) + _OTHER_COLOUR
            weight *= _FAR_SHARE + _likeness(places.points[part], own.points, _NEAR)
            for region, share in ((surface.patch, _OTHER_PATCH), (surface.part, _OTHER_PART)):
                np.multiply(weight, share, out=weight, where=region[places.face[part], None] != region[own.face])
            sums = weight @ weighted_odds
            return sums[:, :-1] / sums[:, -1:].astype(float)

        return np.concatenate(list(in_threads(of_chunk, slices(len(places.face), _CHUNK))))


def roughness_of(rougher: Array) -> Array:
    """About the median roughness, without its jumps, from the log odds [..., steps] of being `rougher` than each."""
    steps = np.array(ROUGHNESS_STEPS)
    levels = np.r_[_SMOOTHEST, (steps[1:] + steps[:-1]) / 2, _ROUGHEST]
    return _SMOOTHEST + expit(_SHARPNESS * rougher) @ np.diff(levels)


def _likeness(a: Array, b: Array, reach: float) -> Array:
    """[A, B]: a Gaussian of the distance between rows."""
    a = a / reach
    b = b / reach
    # One product gives minus the squared distance.
    left = np.c_[2 * a, -dot(a, a), np.ones(len(a))].astype(np.float32)
    right = np.c_[b, np.ones(len(b)), -dot(b, b)].astype(np.float32)
    return np.exp((left @ right.T).clip(-_FAINTEST, 0))
