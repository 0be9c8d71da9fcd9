"""Take the light out of the fused surface.

The de-lighter reads a few key frames, and in each mistakes some paint for shade. Its answer is the prior of an inverse
rendering of all the frames, whose shading follows the shape, as paint does not.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product
from typing import get_args

import numpy as np
from scipy.spatial import cKDTree

from texbender.appearance.gbuffer import shown_at
from texbender.appearance.inverse_rendering import Anchor, Lighting, Reflectance, Sightings, fit_light
from texbender.appearance.observation import Observation
from texbender.arrays import Array, mixed, smoothstep
from texbender.fusion.consensus import BLACK, Consensus, contrast_of
from texbender.geometry.surface import Surface
from texbender.parallel import in_threads
from texbender.renderers.camera import Camera

_GLOSSY = Reflectance(is_metal=False, roughness=0.27)
_MATTE = Reflectance(is_metal=False, roughness=0.75)
_METAL = Reflectance(is_metal=True, roughness=0.3)

_POINTS = 5000  # at which the shading is worked out
_FITTED_POINTS = 1800  # of those
_CLIPPED = 0.95  # linear
_BUSY = 0.3  # a contrast at which a reading counts half, since a misplaced frame shows something else there
_OUTVOTED_WEIGHT = 0.3  # a highlight is outvoted too, and is what tells the gloss
_LEAST_WEIGHT = 0.02
# The weight of the expected base colour, against one reading's: to compare reflectances, and to find the shading.
_LOOSE_BELIEF = 0.01
_FIRM_BELIEF = 0.3

# From render errors to log odds. Errors under the floor are mostly those of the model.
_ERROR_FLOOR = 0.1
_ODDS_PER_LOG_ERROR = 25.0
_GLOSS_HANDICAP = 0.02  # a log ratio; sharp lobes can fit more noise
_MOST_MATTE_ODDS = 3.0
_SURELY_GLOSSY = 0.0, 2.0
_METAL_ODDS_RANGE = -2.0, 4.0  # an object that is mostly paint may still have a bare lid

_DARK = 0.01  # linear; added before base colours are compared
_ALIGNING_ROUNDS = 3
_NETWORK_SHARE = 0.7  # of the shading is the de-lighter's own, where it has any
_FLAT_PAINT = 0.05, 0.15  # a de-lit frame's contrast: from surely one colour to not
_NEIGHBOURS = 5  # that each other point takes its shading from
_NORMAL_DISTANCE = 0.2  # mesh radii that a unit of difference between normals counts as
_MOST_SHEEN = 0.9  # of a dark colour
_DARKEST = 0.02  # the quantile of base colour that must not pass black
_BRIGHTEST = 0.99  # and the one that must not pass white
_WHITE = 0.9  # linear; finer detail than the consensus shows goes beyond it


@dataclass(frozen=True)
class Shading:
    """The light on the fused surface, and what its movement says of metal and gloss."""

    log_light: Array  # [P, 3], at the consensus's points
    sheen: float  # linear base colour that the even reflection of the surroundings adds
    gains: Array  # [K, 3], that bring each key frame's own base colours to the surface's
    is_glossy_and_plain: Array | None = None  # [P], from 0 to 1: there, a frame's small features are reflections
    anchor: Anchor = "room"
    metal_odds: float = 0.0  # log odds
    matte_odds: float = 0.0

    @classmethod
    def fitted(
        cls,
        surface: Surface,
        consensus: Consensus,
        frames: Sequence[int],
        cameras: Sequence[Camera],
        observations: Sequence[Observation],
    ) -> "Shading":
        """Fit a light to the frames.

        Args:
            surface: The mesh.
            consensus: Of all frames.
            frames: The numbers in it of those to fit, with the key frames first.
            cameras: Theirs.
            observations: The key frames, de-lit.

        Returns:
            The shading.
        """
        readings = consensus.readings
        prior, belief, offsets, is_plain = _pooled(surface, consensus, frames, observations)
        weight = _weights(consensus)[list(frames)]
        at = np.flatnonzero(weight.any(0))[:_POINTS]
        if not belief[at].any():
            return cls(np.zeros_like(consensus.log_colour), 0.0, np.ones((len(observations), 3)))
        lit = np.exp(consensus.log_colour)
        exposure = np.median((lit.sum(1) / (prior + BLACK).sum(1))[belief > 0])
        prior = exposure * prior

        normals = readings.normals[list(frames)][:, at]
        sightings = Sightings.of(surface, readings.samples[at], cameras, weight[:, at], normals)
        frame = np.array(frames)[sightings.frame]
        colour = readings.colour[frame, at[sightings.point]] * consensus.gains[frame]
        errors = _render_errors(sightings, colour.mean(1), lit[at].mean(1))
        anchor, reflectance = min(errors, key=errors.__getitem__)
        base, sheen = _inverse_rendered(sightings, anchor, reflectance, colour, prior[at], belief[at])
        base *= np.median((prior[at].sum(1) / base.sum(1))[belief[at] > 0])

        log_light = _spread(np.log(lit[at] / (base + sheen + BLACK)), at, consensus)
        share = np.maximum(_NETWORK_SHARE * belief, is_plain)
        log_light += share[:, None] * (np.log(lit / (prior + sheen + BLACK)) - log_light)
        shown = lit[at] / np.exp(log_light[at]) - BLACK
        sheen = np.clip(_MOST_SHEEN * np.quantile(shown.min(1), _DARKEST), 0, sheen)
        divisor = max(np.quantile(shown.max(1), _BRIGHTEST) / _WHITE, exposure)
        gains = np.exp(-offsets) * exposure / divisor
        log_light += np.log(divisor)
        metal_odds, matte_odds = _metal_and_matte_odds(errors, anchor)
        reflects = np.maximum(is_plain, consensus.is_plain) * smoothstep(np.array(-matte_odds), *_SURELY_GLOSSY)
        return cls(log_light, float(sheen / divisor), gains, reflects, anchor, metal_odds, matte_odds)


def without_sheen(colour: Array, sheen: float) -> Array:
    """Linear `colour` less the `sheen`. What is darker than that fades to black, and keeps its detail."""
    return colour - np.float32(sheen) * np.tanh(_MOST_SHEEN * colour / np.float32(sheen)) if sheen else colour


def _weights(consensus: Consensus) -> Array:
    """[V, P]: how much each reading tells of the light."""
    readings = consensus.readings
    weight = readings.weight * (readings.colour.max(2) < _CLIPPED) / (1 + (readings.contrast / _BUSY) ** 2)
    weight *= _OUTVOTED_WEIGHT + (1 - _OUTVOTED_WEIGHT) * consensus.agreement
    return weight * (weight > _LEAST_WEIGHT)


def _pooled(
    surface: Surface, consensus: Consensus, frames: Sequence[int], observations: Sequence[Observation]
) -> tuple[Array, Array, Array, Array]:
    """The key frames' mean base colour [P, 3], its weight [P], each one's log offset [K, 3], and plainness [P]."""
    samples = consensus.readings.samples
    seen = [own.look_up(samples.points, samples.normals, surface.patch[samples.face]) for own in observations]
    weight = np.array([own.confidence for own in seen]) * consensus.trust[list(frames[: len(seen)])]
    weight = weight[..., None]
    logs = np.log(np.array([own.colour for own in seen]).clip(0) + _DARK)
    offsets = np.zeros((len(seen), 3))
    for _ in range(_ALIGNING_ROUNDS):
        mean = (weight * (logs - offsets[:, None])).sum(0) / (weight.sum(0) + 1e-9)
        offsets = (weight * (logs - mean)).sum(1) / (weight.sum(1) + 1e-9)
        offsets -= offsets.mean(0)
    belief = (weight.sum((0, 2)) / _FIRM_BELIEF).clip(0, 1)
    contrast = np.array(
        [shown_at(own.camera, contrast_of(own.albedo[..., :3]), samples.points) for own in observations]
    )
    contrast = (weight[..., 0] * contrast).sum(0) / (weight.sum((0, 2)) + 1e-9)
    is_plain = belief * (1 - smoothstep(contrast, *_FLAT_PAINT))
    return (
        (np.exp(mean) - _DARK).clip(0).astype(np.float32),
        belief.astype(np.float32),
        offsets,
        is_plain.astype(np.float32),
    )


def _render_errors(sightings: Sightings, grey: Array, usual: Array) -> dict[tuple[Anchor, Reflectance], float]:
    """The error that is left of the readings `grey` [M] by each supposition. `usual` [P] is their consensus."""
    some = sightings.first(_FITTED_POINTS)
    grey = grey[sightings.point < _FITTED_POINTS]
    usual = usual[:_FITTED_POINTS]
    lightings = {anchor: Lighting(some, anchor) for anchor in get_args(Anchor)}
    suppositions = list(product(lightings, (_MATTE, _GLOSSY, _METAL)))

    def error_of(supposed: tuple[Anchor, Reflectance]) -> float:
        transfer = lightings[supposed[0]].transfer(supposed[1])
        return fit_light(some, transfer, grey, usual, np.full_like(usual, _LOOSE_BELIEF))[1]

    return dict(zip(suppositions, in_threads(error_of, suppositions), strict=True))


def _metal_and_matte_odds(errors: dict[tuple[Anchor, Reflectance], float], anchor: Anchor) -> tuple[float, float]:
    """The log odds of metal, and of a matte surface."""
    matte, glossy, metal = (
        np.log(errors[anchor, reflectance] + _ERROR_FLOOR) for reflectance in (_MATTE, _GLOSSY, _METAL)
    )
    metal_odds = _ODDS_PER_LOG_ERROR * (min(matte, glossy) - metal - _GLOSS_HANDICAP)
    matte_odds = _ODDS_PER_LOG_ERROR * (min(glossy, metal) + _GLOSS_HANDICAP - matte)
    return float(np.clip(metal_odds, *_METAL_ODDS_RANGE)), float(
        np.clip(matte_odds, -_MOST_MATTE_ODDS, _MOST_MATTE_ODDS)
    )


def _inverse_rendered(
    sightings: Sightings, anchor: Anchor, reflectance: Reflectance, colour: Array, prior: Array, belief: Array
) -> tuple[Array, float]:
    """Base colours [P, 3] from the readings `colour` [M, 3], and the usual reflection as a base colour."""
    transfer = Lighting(sightings, anchor).transfer(reflectance)
    is_fitted = sightings.point < _FITTED_POINTS
    some = sightings.first(_FITTED_POINTS)
    fitted_transfer = transfer[is_fitted]

    def of_channel(channel: int) -> tuple[Array, float]:
        expected = prior[:_FITTED_POINTS, channel], _FIRM_BELIEF * belief[:_FITTED_POINTS]
        fit, _ = fit_light(some, fitted_transfer, colour[is_fitted, channel], *expected)
        base, shading, glare = fit.base_colour(sightings, transfer, colour[:, channel], sightings.weight)
        return base, float(np.median(glare / shading))

    bases, sheens = zip(*in_threads(of_channel, range(3)), strict=True)
    return np.stack(bases, 1), float(np.mean(sheens))


def _spread(values: Array, at: Array, consensus: Consensus) -> Array:
    """The `values` [len(at), 3], carried from the points numbered `at` to all, along surface of like slope."""
    keys = np.c_[consensus.readings.samples.points, _NORMAL_DISTANCE * consensus.normals]
    distance, nearest = cKDTree(keys[at]).query(keys, range(1, min(_NEIGHBOURS, len(at)) + 1), eps=0.5)
    weights = 1 / (distance + np.median(distance) + 1e-9) ** 2
    return mixed(values, nearest, weights / weights.sum(1, keepdims=True))
