"""Take the light out of the fused surface.

The de-lighter reads a few key frames, and in each mistakes some paint for shade. Shade follows the shape and
paint does not, so only the part of those answers that the shape can explain is divided out.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from texbender.appearance.observation import Observation, seen_finish
from texbender.arrays import Array, smoothstep, sphere_directions
from texbender.fusion.consensus import BLACK, Consensus
from texbender.geometry.surface import RAY_OFFSET, Samples, Surface

_DIRECTIONS = 24  # in which each point looks for the sky
_BOUNCE = 0.3  # of the light that the mesh keeps from a point comes back from the mesh
_LEAST_WEIGHT = 0.05
_STIFFNESS = 0.001  # against the mean squared misfit in log shading
_TOLERANCE = 0.2  # a log ratio
_ROUNDS = 4  # of reweighting
_DARKEST = 0.003  # linear
_SHEENS = 0.0, 0.01, 0.02, 0.03  # that are tried; paint reflects 4% of the light head on
_MOST_SHEEN = 0.9  # of a dark colour
_GLOSSY_TO_MATTE = 0.4, 0.75  # roughness
_DARK = 0.02  # the quantile of base colour that must not pass black
_BRIGHT = 0.99  # and the one that must not pass white
_WHITE = 0.9  # linear; finer detail than the consensus shows goes beyond it
_MOST_POINTS = 8000
_TINT = 0.6  # of the shading's own colour is believed


@dataclass(frozen=True)
class Shading:
    """The light on the fused surface."""

    log_light: Array  # [P, 3], at the consensus's points
    sheen: float  # linear base colour that the even reflection of the surroundings adds
    gains: Array  # [K, 3], that bring each key frame's own base colours to the surface's

    @classmethod
    def fitted(
        cls, surface: Surface, consensus: Consensus, keys: Sequence[int], observations: Sequence[Observation]
    ) -> "Shading":
        """Fit smooth functions of the shape to the light that was found in key frames, by robust least squares.

        Args:
            surface: The mesh.
            consensus: Of all frames.
            keys: The key frames' numbers in it.
            observations: Those frames, de-lit.

        Returns:
            The shading.
        """
        samples = consensus.readings.samples
        seen = [own.look_up(samples.points, samples.normals, surface.patch[samples.face]) for own in observations]
        weight = np.array([own.confidence for own in seen]) * consensus.trust[list(keys)]
        key, at = np.nonzero(weight > _LEAST_WEIGHT)
        key, at = (own[:: len(own) // _MOST_POINTS + 1] for own in (key, at))
        if not len(at):
            return cls(np.zeros_like(consensus.log_colour), 0.0, np.ones((len(keys), 3)))
        base = np.array([own.colour for own in seen])[key, at]
        weight = weight[key, at] / weight[key, at].sum()
        basis = _shape_basis(surface, samples, consensus.normals, consensus.trust.sum(0) > 0)
        basis -= weight @ basis[at]
        design = np.c_[np.eye(len(keys))[key], basis[at]]
        lit = (np.exp(consensus.log_colour[at]) - BLACK).clip(_DARKEST)
        fits = [_fitted(design, len(keys), weight, lit, (base + sheen).clip(_DARKEST)) for sheen in _SHEENS]
        best = int(np.argmin([cost for cost, _ in fits]))
        levels, slopes = np.split(fits[best][1], [len(keys)])
        level = weight @ levels[key]
        shade = basis @ (_TINT * slopes + (1 - _TINT) * slopes.mean(1, keepdims=True))
        colour = lit / np.exp(level + shade[at])
        sheen = min(_SHEENS[best], _MOST_SHEEN * np.quantile(colour.min(1), _DARK))
        sheen *= _glossiness(surface, observations)
        dimming = max(np.quantile(colour.max(1), _BRIGHT) / _WHITE, 1)
        level += np.log(dimming)
        return cls((level + shade).astype(np.float32), float(sheen / dimming), np.exp(levels - level))


def without_sheen(colour: Array, sheen: float) -> Array:
    """Linear `colour` less the `sheen`. What is darker than that fades to black, and keeps its detail."""
    return colour - np.float32(sheen) * np.tanh(_MOST_SHEEN * colour / np.float32(sheen)) if sheen else colour


def _glossiness(surface: Surface, observations: Sequence[Observation]) -> float:
    """From 0 to 1: how surely the key frames show glossy paint. On anything else, a fitted sheen is mostly error."""
    metallic, roughness = seen_finish(surface, observations)
    return (1 - metallic) * (1 - float(smoothstep(np.array(roughness), *_GLOSSY_TO_MATTE)))


def _fitted(design: Array, keys: int, weight: Array, lit: Array, base: Array) -> tuple[float, Array]:
    """The cost and the coefficients of the log shading that takes colours from `base` to `lit` [P, 3]."""
    found = np.log(lit / base)
    stiffness = np.diag([1e-9] * keys + [_STIFFNESS] * (design.shape[1] - keys))
    # The ratio of dark channels is mostly noise and reflection.
    weights = weight[:, None] * lit / (lit + np.quantile(lit, 0.5))
    misfit = np.zeros_like(found)
    for _ in range(_ROUNDS):
        robust = weights / (1 + (misfit / _TOLERANCE) ** 2)
        weighted = design.T * robust.T[:, None]
        solved = np.linalg.solve(weighted @ design + stiffness, weighted @ found.T[..., None])[..., 0].T
        misfit = design @ solved - found
    return float((weights * np.abs(misfit - misfit.mean(1, keepdims=True))).sum()), solved


def _shape_basis(surface: Surface, samples: Samples, normals: Array, is_seen: Array) -> Array:
    """[P, 15]: spherical harmonics of the `normals`, place, and how much sky the mesh hides on which side."""
    directions = sphere_directions(_DIRECTIONS)
    cosine = (normals @ directions.T).clip(0) * is_seen[:, None]
    cosine /= cosine.sum(1, keepdims=True) + 1e-9
    point, ray = np.nonzero(cosine)
    origins = samples.points + RAY_OFFSET * samples.normals
    hidden = np.zeros_like(cosine)
    hidden[point, ray] = cosine[point, ray] * surface.caster.blocked(origins[point], directions[ray])
    openness = np.log(1 - (1 - _BOUNCE) * hidden.sum(1))
    x, y, z = normals.T
    harmonics = np.stack([x, y, z, x * y, y * z, z * x, x * x - y * y, z * z], 1)
    return np.c_[harmonics, samples.points, openness, hidden @ directions]
