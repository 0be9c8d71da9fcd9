"""Take the light out of the fused surface.

The de-lighter reads a few key frames, and in each mistakes some paint for shade. Shade follows the shape and
paint does not, so only the part of those answers that the shape can explain is divided out.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from texbender.appearance.observation import Observation
from texbender.arrays import Array, sphere_directions
from texbender.fusion.blending import BLACK
from texbender.fusion.consensus import Consensus
from texbender.geometry.surface import RAY_OFFSET, Samples, Surface

_DIRECTIONS = 24  # in which each point looks for the sky
_BOUNCE = 0.3  # of the light that the mesh keeps from a point comes back from the mesh
_LEAST_WEIGHT = 0.05
_STIFFNESS = 0.003  # against the mean squared misfit in log shading
_TOLERANCE = 0.2  # a log ratio
_ROUNDS = 4  # of reweighting
_TINT = 0.3  # of the shading's own colour is believed


@dataclass(frozen=True)
class Shading:
    """The light on the fused surface."""

    log_light: Array  # [P, 3], at the consensus's points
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
        if not len(at):
            return cls(np.zeros_like(consensus.log_colour), np.ones((len(keys), 3)))
        found = consensus.log_colour[at] - np.log(np.array([own.colour for own in seen])[key, at] + BLACK)
        weight = weight[key, at] / weight[key, at].sum()
        basis = _shape_basis(surface, samples, consensus.normals, consensus.trust.sum(0) > 0)
        basis -= weight @ basis[at]
        design = np.c_[np.eye(len(keys))[key], basis[at]]
        stiffness = np.diag([1e-9] * len(keys) + [_STIFFNESS] * basis.shape[1])
        misfit = np.zeros(len(at))
        for _ in range(_ROUNDS):
            weighted = design.T * (weight / (1 + (misfit / _TOLERANCE) ** 2))
            solved = np.linalg.solve(weighted @ design + stiffness, weighted @ found)
            misfit = np.abs(design @ solved - found).mean(1)
        levels, slopes = np.split(solved, [len(keys)])
        level = weight @ levels[key]
        shade = basis @ (_TINT * slopes + (1 - _TINT) * slopes.mean(1, keepdims=True))
        return cls((level + shade).astype(np.float32), np.exp(levels - level))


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
