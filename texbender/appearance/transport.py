"""Precomputed radiance transfer (Sloan, Kautz and Snyder 2002): how each of L lights reaches a point, and the camera.

It holds all of a picture that depends on geometry alone, so drawing a guess of the light is one matrix product.
Light leaves a point by three lobes: diffuse, glossy and rough. The last two are split sums, as in the renderer.
"""

from dataclasses import dataclass

import numpy as np

from texbender.arrays import Array, dot, length, sphere_directions
from texbender.renderers import brdf

DIRECTIONS = sphere_directions(72)  # of the distant lights, with Y up and Z towards the camera
FLASH = len(DIRECTIONS)  # the number of a point light at the camera
FILL = FLASH + 1  # and of one that reaches everywhere alike
LOBE_ROUGHNESSES = 0.27, 0.75

_SHARPEST_LOBE = 0.42  # a roughness; a narrower lobe would fall between the directions
_LEAST_FACING = 0.02  # a cosine


@dataclass(frozen=True)
class Lobes:
    """The share of each of D directions in what N points send to a camera, with nothing in the way."""

    weights: Array  # [N, 3, D], summing to one for each lobe
    flash: Array  # [N, 3]: what they send under a flash
    fresnel: Array  # [N, 2, 2]: the scale and the bias of F0, for each specular lobe

    @classmethod
    def of(cls, normals: Array, to_camera: Array, directions: Array) -> "Lobes":
        """For points with these `normals` [N, 3] and offsets `to_camera` [N, 3], and lights in `directions` [D, 3]."""
        distance = length(to_camera)
        towards = to_camera / distance[:, None]
        facing = dot(normals, towards).clip(_LEAST_FACING, 1)
        cosine = (normals @ directions.T).clip(0)
        halfway = halfway_cosines(facing[:, None], cosine, towards @ directions.T)
        weights = [cosine]
        flash = [np.ones(len(normals))]
        for roughness in LOBE_ROUGHNESSES:
            weights.append(lobe(halfway, facing[:, None], cosine, max(roughness, _SHARPEST_LOBE)))
            flash.append(np.pi * lobe(facing, facing, facing, roughness) / facing)
        stacked = np.stack(weights, 1)
        fall_off = facing * (np.median(distance) / distance) ** 2
        fresnel = np.stack([brdf.split_sum(facing, roughness) for roughness in LOBE_ROUGHNESSES], 1)
        return cls(stacked / (stacked.sum(2, keepdims=True) + 1e-12), np.stack(flash, 1) * fall_off[:, None], fresnel)

    def transfer(self, is_open: Array) -> Array:
        """[N, 3, L]: the radiance from each light at strength one, given which directions are `is_open` [N, D]."""
        flash = self.flash[..., None]
        return np.concatenate([self.weights * is_open[:, None], flash, np.ones_like(flash)], 2, dtype=np.float32)


def halfway_cosines(n_dot_v: Array, n_dot_l: Array, v_dot_l: Array) -> Array:
    """n·h, from the cosines `n_dot_v`, `n_dot_l` and `v_dot_l` among the normal, the camera and the light."""
    return np.minimum((n_dot_v + n_dot_l) / np.sqrt(np.maximum(2 + 2 * v_dot_l, 1e-6)), 1)


def lobe(n_dot_h: Array, n_dot_v: Array, n_dot_l: Array, roughness: float) -> Array:
    """A perfect metal's BRDF at this `roughness` times `n_dot_l`, for the cosines `n_dot_h` and `n_dot_v`."""
    return brdf.distribution(n_dot_h, roughness) * brdf.masking(n_dot_v, n_dot_l, roughness) * n_dot_l
