"""Fit one light and one material to many frames, by the render error of them all.

A highlight moves from frame to frame, and base colour does not. Each point's base colour is eliminated by the Schur
complement, as points are in bundle adjustment, which leaves a small non-negative least-squares problem for the light.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np
from scipy.linalg import cholesky, solve_triangular
from scipy.optimize import nnls
from scipy.sparse import csr_array

from texbender.appearance.transport import halfway_cosines, lobe
from texbender.arrays import Array, dot, sphere_directions, unit
from texbender.geometry.surface import RAY_OFFSET, Samples, Surface
from texbender.renderers import brdf
from texbender.renderers.camera import Camera

Anchor = Literal["room", "camera"]
"""What the light stands still against: the room in a walk-around, the camera on a turntable or with a flash."""

_DIRECTIONS = sphere_directions(200).astype(np.float32)
_SHARPEST_LOBE = 0.3  # a roughness; a narrower lobe would fall between the directions
_LEAST_FACING = 0.02  # a cosine
_STEPS = 4  # of Gauss-Newton
_MOST_SOLVER_STEPS = 5000
# Errors are divided by the square root of the colour plus this, which makes them about those in sRGB.
_DARK = 0.02
_TOLERANCES = 0.3, 0.06  # of Cauchy's loss on such an error: at the first step, and after it
_DARKEST = 1e-3  # linear
# Weights of priors, against one reading's squared error.
_EVEN_LIGHT = 3e-4
_SAME_EXPOSURE = 3.0


@dataclass(frozen=True)
class Reflectance:
    """Of the whole object."""

    is_metal: bool
    roughness: float


@dataclass(frozen=True)
class Sightings:
    """M readings of P points in V frames."""

    point: Array  # [M]
    frame: Array  # [M]
    weight: Array  # [M]
    normals: Array  # [M, 3], on the camera's side
    towards: Array  # [M, 3], to the camera
    rotations: Array  # [V, 3, 3], of the cameras
    is_open: Array  # [P, D]: whether the mesh is out of the way of each direction

    @classmethod
    def of(
        cls, surface: Surface, samples: Samples, cameras: Sequence[Camera], weight: Array, normals: Array
    ) -> "Sightings":
        """Gather the readings that have any weight.

        Args:
            surface: The mesh.
            samples: P points on it.
            cameras: Of the V frames.
            weight: [V, P].
            normals: [V, P, 3], for shading.

        Returns:
            The sightings.
        """
        frame, point = np.nonzero(weight)
        towards = unit(np.array([camera.position for camera in cameras])[frame] - samples.points[point])
        normals = normals[frame, point] * np.sign(dot(normals[frame, point], towards))[:, None]
        side = np.sign(np.bincount(point, dot(samples.normals[point], towards), len(samples.points)))
        outward = side[:, None] * samples.normals
        is_open = np.ones((len(side), len(_DIRECTIONS)), bool)
        at, ray = np.nonzero(outward @ _DIRECTIONS.T > 0)
        is_open[at, ray] = ~surface.caster.blocked((samples.points + RAY_OFFSET * outward)[at], _DIRECTIONS[ray])
        rotations = np.array([camera.rotation for camera in cameras])
        floats = (own.astype(np.float32) for own in (weight[frame, point], normals, towards, rotations))
        return cls(point, frame, *floats, is_open)  # type: ignore[call-arg]

    def first(self, count: int) -> "Sightings":
        """Those of the first `count` points."""
        kept = self.point < count
        columns = (own[kept] for own in (self.point, self.frame, self.weight, self.normals, self.towards))
        return Sightings(*columns, self.rotations, self.is_open[:count])  # type: ignore[call-arg]

    @cached_property
    def by_point(self) -> csr_array:
        """[P, M]: adds up each point's readings."""
        count = len(self.point)
        return csr_array((np.ones(count, np.float32), (self.point, np.arange(count))), (len(self.is_open), count))


@dataclass(frozen=True)
class Transfer:
    """Each reading is exposure × (base colour × `tinted` + `untinted`) @ light. The last light is the mesh's bounce."""

    tinted: Array  # [M, D + 1]
    untinted: Array  # [M, D + 1]

    def __getitem__(self, index: Array) -> "Transfer":
        return Transfer(self.tinted[index], self.untinted[index])


class Lighting:
    """How distant lights with one `anchor` reach the `sightings`."""

    def __init__(self, sightings: Sightings, anchor: Anchor) -> None:
        normals = sightings.normals
        towards = sightings.towards
        self._is_open = sightings.is_open[sightings.point]
        self._facing = dot(normals, towards).clip(_LEAST_FACING, 1)
        if anchor == "camera":
            rotations = sightings.rotations
            normals, towards = (np.einsum("mij,mj->mi", rotations[sightings.frame], own) for own in (normals, towards))
            nearest = (_DIRECTIONS @ rotations @ _DIRECTIONS.T).argmax(2)
            self._is_open = np.take_along_axis(self._is_open, nearest[sightings.frame], 1)
        self._cosine = (normals @ _DIRECTIONS.T).clip(0)
        self._halfway = halfway_cosines(self._facing[:, None], self._cosine, towards @ _DIRECTIONS.T)
        self._diffuse = self._shadowed(self._cosine)

    def transfer(self, reflectance: Reflectance) -> Transfer:
        """For a surface of that `reflectance`."""
        roughness = max(reflectance.roughness, _SHARPEST_LOBE)
        specular = self._shadowed(lobe(self._halfway, self._facing[:, None], self._cosine, roughness))
        scale, bias = brdf.split_sum(self._facing, reflectance.roughness).astype(np.float32).T[..., None]
        if reflectance.is_metal:
            return Transfer(specular * scale, specular * bias)
        return Transfer(self._diffuse, specular * (brdf.DIELECTRIC_F0 * scale + bias))

    def _shadowed(self, weights: Array) -> Array:
        arriving = weights * self._is_open / (weights.sum(1, keepdims=True) + 1e-9)
        return np.c_[arriving, (1 - arriving.sum(1)).clip(0)].astype(np.float32)


@dataclass(frozen=True)
class Fit:
    """Of one channel."""

    light: Array  # [D + 1]
    exposures: Array  # [V]

    def base_colour(
        self, sightings: Sightings, transfer: Transfer, colour: Array, weight: Array
    ) -> tuple[Array, Array, Array]:
        """The best base colours [P] for the readings `colour` [M] of that `weight`; and their shading and glare [M].

        `sightings` and `transfer` may be of more points than the light was fitted on.
        """
        exposure = self.exposures[sightings.frame]
        shading = exposure * (transfer.tinted @ self.light) + _DARKEST
        glare = exposure * (transfer.untinted @ self.light)
        base = sightings.by_point @ (weight * shading * (colour - glare))
        return (base / (sightings.by_point @ (weight * shading**2) + 1e-9)).clip(_DARKEST), shading, glare


def fit_light(
    sightings: Sightings, transfer: Transfer, colour: Array, prior: Array, belief: Array
) -> tuple[Fit, float]:
    """Find the light under which one base colour at each point best explains all its readings.

    Args:
        sightings: Where they were taken.
        transfer: For the reflectance that is supposed.
        colour: [M] linear: one channel of the readings.
        prior: [P]: the base colours that are expected.
        belief: [P]: the weight of that, against one reading's.

    Returns:
        The light, and the mean robust render error that is left.
    """
    add = sightings.by_point
    point = sightings.point
    frames = np.eye(len(sightings.rotations), dtype=np.float32)[sightings.frame]
    fit = Fit(np.ones(transfer.tinted.shape[1], np.float32), np.ones(frames.shape[1], np.float32))
    belief = belief / (prior + _DARK)
    weight = even = sightings.weight / (colour + _DARK)
    for step in range(_STEPS + 1):
        base, shading, glare = fit.base_colour(sightings, transfer, colour, weight)
        drawn = base[point] * shading + glare
        error = colour - drawn
        excess = 1 + error**2 / ((colour + _DARK) * _TOLERANCES[min(step, 1)] ** 2)
        if step == _STEPS:
            break
        weight = even / excess
        # A light that has grown is held less, since lamps are far brighter than the rest.
        stiffness = np.r_[_EVEN_LIGHT / np.maximum(fit.light, 1) ** 2, np.full(len(fit.exposures), _SAME_EXPOSURE)]
        by_light = (base[point, None] * transfer.tinted + transfer.untinted) * fit.exposures[sightings.frame, None]
        jacobian = np.c_[by_light, frames * drawn[:, None]]
        weighted = jacobian * weight[:, None]
        coupling = add @ (weighted * shading[:, None])
        eliminated = coupling / (add @ (weight * shading**2) + belief + 1e-9)[:, None]
        hessian = weighted.T @ jacobian - eliminated.T @ coupling + np.diag(stiffness)
        now = np.r_[fit.light, np.ones_like(fit.exposures)]
        downhill = weighted.T @ error - eliminated.T @ (add @ (weight * shading * error) + belief * (prior - base))
        downhill += stiffness * (np.r_[np.ones_like(fit.light), 1 / fit.exposures] - now)
        light, change = np.split(_non_negative_solve(hessian, downhill + hessian @ now), [len(fit.light)])
        fit = Fit(light, (fit.exposures * change).clip(_DARKEST))
    return fit, float(np.average(np.log(excess), weights=sightings.weight))


def _non_negative_solve(matrix: Array, right: Array) -> Array:
    # The sums were in single precision, so their rounding is added to keep the matrix positive definite.
    upper = cholesky(matrix + 1e-6 * np.trace(matrix) / len(matrix) * np.eye(len(matrix)))
    return nnls(upper, solve_triangular(upper, right, trans="T"), maxiter=_MOST_SOLVER_STEPS)[0].astype(np.float32)
