"""Metal and gloss: what the pictures say of them, pooled over regions of one material."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import expit

from texbender.appearance.network import ROUGHNESS_STEPS
from texbender.appearance.regions import tone_of
from texbender.arrays import Array, dot, smoothstep
from texbender.geometry.surface import Surface
from texbender.parallel import in_threads, slices

MATTE_ROUGHNESS = 0.8

_SMOOTHEST = 0.16  # what is answered when every step is ruled out
_ROUGHEST = MATTE_ROUGHNESS + 0.04  # and when every step is passed
_LIKE_TONE = 0.12  # base colours this near are probably one material
_NEAR = 0.3  # mesh radii
_FAR_SHARE = 0.2  # what a vote from far away counts, against one from near by
_OTHER_PATCH = 0.6  # likewise
_OTHER_PART = 0.4
_OTHER_COLOUR = 1e-3
_WHOLE_SHARE = 0.6  # of a region's roughness is the whole object's: one region says little about it
# Roughness as read, and as answered. A reading in the middle is mostly doubt between glossy and matte.
_DECISIVE = (0.16, 0.3, 0.42, 0.6, 0.76, 0.84), (0.16, 0.28, 0.33, 0.71, 0.76, 0.84)
_LEAST_SHARE = 0.04  # of the pictures must be clearly metal, and as much clearly not, for an object to be both
_CLEAR_ODDS = 0.6  # log odds
_SHARPNESS = 5  # on log odds
_METAL_TINT = 0.05, 0.15  # in tone, relative to the brightest channel: from a bare metal's colours to clearly not
_REDDEST_METAL = 0.55  # copper's green over its red, in tone
_FAINTEST = 30  # an exponent; smaller weights would slow the arithmetic
_CHUNK = 256  # places; their weights then stay in the processor's cache


@dataclass(frozen=True)
class KnownFinish:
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
class FinishVotes:
    """What seen regions say of their finish."""

    places: Places
    area: Array  # [N], summing to one for each picture
    odds: Array  # [N, 1 + steps]: log odds of metal, then of being rougher than each of ROUGHNESS_STEPS

    @classmethod
    def joined(cls, votes: Sequence["FinishVotes"]) -> "FinishVotes":
        """The `votes` of several pictures, as one."""
        places = [np.concatenate(column) for column in zip(*(vars(own.places).values() for own in votes), strict=True)]
        area = np.concatenate([own.area for own in votes]) / len(votes)
        return cls(Places(*places), area, np.concatenate([own.odds for own in votes]))

    def exposed(self, gain: Array) -> "FinishVotes":
        """A copy with base colours multiplied by `gain` [3]."""
        return replace(self, places=replace(self.places, colour=self.places.colour * gain))

    def towards_metal(self, odds: float) -> "FinishVotes":
        """A copy with these log `odds` of metal added everywhere."""
        return replace(self, odds=self.odds + odds * (np.arange(self.odds.shape[1]) == 0))

    def finish_at(self, surface: Surface, places: Places) -> Array:
        """[N, 2]: metallic and roughness, at seen and unseen `places` of `surface` alike."""
        odds = self._pooled(surface, places)
        seen = self._pooled(surface, self.places)[:, 0]
        # On a metal object everything leans to metal, so a glass bulb is told by leaning less.
        border = np.clip((self.area @ seen) / 2, 0, 2 * _CLEAR_ODDS)
        metallic = expit(_SHARPNESS * (odds[:, 0] - border))
        if min(self.area @ (seen > border + _CLEAR_ODDS), self.area @ (seen < border - _CLEAR_ODDS)) < _LEAST_SHARE:
            metallic[:] = self.area @ seen > 0
        rougher = odds[:, 1:] + _WHOLE_SHARE * (self.area @ self.odds[:, 1:] - odds[:, 1:])
        steps = np.array(ROUGHNESS_STEPS)
        levels = np.r_[_SMOOTHEST, (steps[1:] + steps[:-1]) / 2, _ROUGHEST]
        # Sharpened odds give about the median, without its jumps.
        roughness = _SMOOTHEST + expit(_SHARPNESS * rougher) @ np.diff(levels)
        return np.c_[metallic, np.interp(roughness, *_DECISIVE)]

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


def unlike_bare_metal(colour: Array) -> Array:
    """[N], from 0 to 1, for each linear `colour` [N, 3]. Bare metals run from grey to gold and copper."""
    tone = tone_of(colour)
    red, green, blue = (tone / tone.max(1, keepdims=True)).T
    return smoothstep(np.max([green - red, blue - green, blue - red, _REDDEST_METAL - green], 0), *_METAL_TINT)


def _likeness(a: Array, b: Array, reach: float) -> Array:
    """[A, B]: a Gaussian of the distance between rows."""
    a = a / reach
    b = b / reach
    # One product gives minus the squared distance.
    left = np.c_[2 * a, -dot(a, a), np.ones(len(a))].astype(np.float32)
    right = np.c_[b, np.ones(len(b)), -dot(b, b)].astype(np.float32)
    return np.exp((left @ right.T).clip(-_FAINTEST, 0))
