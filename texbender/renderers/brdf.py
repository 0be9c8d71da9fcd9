"""GGX with α = roughness², height-correlated Smith masking and Schlick's Fresnel, and its split-sum table."""

from functools import cache

import numpy as np

from texbender.arrays import GOLDEN_ANGLE, Array

ROUGHNESS_LEVELS = (0.08, 0.185, 0.29, 0.395, 0.5, 1.0)  # at which light is prefiltered
DIELECTRIC_F0 = 0.04  # what a non-metal reflects head-on, as glTF has it
TABLE_SIZE = 48  # entries along each axis
LEAST_COSINE = 1e-4  # of n·v; at zero the terms are undefined
_LEAST_ROUGHNESS = 0.02  # the same
_SAMPLES = 512  # of the distribution, for each entry of the table
_SCHLICK_POWER = 5


def distribution(n_dot_h: Array, roughness: Array | float) -> Array:
    """The density of microfacets at the cosine `n_dot_h` to the normal, for a `roughness`."""
    a2 = roughness**4
    return a2 / (np.pi * (n_dot_h * n_dot_h * (a2 - 1) + 1) ** 2)


def masking(n_dot_v: Array, n_dot_l: Array, roughness: Array | float) -> Array:
    """The Smith term G / (4 n·v n·l), for the cosines `n_dot_v` and `n_dot_l` and a `roughness`."""
    a2 = roughness**4
    towards_light = n_dot_v * np.sqrt(n_dot_l * n_dot_l * (1 - a2) + a2)
    return 0.5 / (towards_light + n_dot_l * np.sqrt(n_dot_v * n_dot_v * (1 - a2) + a2) + 1e-12)


@cache
def split_sum_table() -> Array:
    """[n·v, roughness, 2]: the scale A and the bias B of F0, with both axes running evenly from 0 to 1."""
    steps = np.linspace(0, 1, TABLE_SIZE, dtype=np.float32)
    n_dot_v = steps.clip(LEAST_COSINE)[:, None, None]
    roughness = steps.clip(_LEAST_ROUGHNESS)[None, :, None]
    index = np.arange(_SAMPLES, dtype=np.float32) + 0.5
    u = index / len(index)
    turn = GOLDEN_ANGLE * index
    n_dot_h = np.sqrt((1 - u) / (1 - u + roughness**4 * u))  # importance sampling of the distribution
    v_dot_h = np.sqrt(1 - n_dot_v**2) * np.sqrt(1 - n_dot_h**2) * np.cos(turn) + n_dot_v * n_dot_h
    n_dot_l = np.maximum(2 * v_dot_h * n_dot_h - n_dot_v, 0)
    weight = 4 * masking(n_dot_v, n_dot_l, roughness) * n_dot_l * np.maximum(v_dot_h, 0) / n_dot_h
    fresnel = (1 - v_dot_h.clip(0, 1)) ** _SCHLICK_POWER
    return np.stack([(weight * (1 - fresnel)).mean(2), (weight * fresnel).mean(2)], 2).astype(np.float32)


def split_sum(n_dot_v: Array, roughness: float) -> Array:
    """[P, 2]: A and B for the cosines `n_dot_v` [P], at one `roughness`."""
    table = split_sum_table()
    steps = np.linspace(0, 1, TABLE_SIZE)
    at = np.array([[np.interp(roughness, steps, row) for row in table[..., term]] for term in (0, 1)])
    return np.stack([np.interp(n_dot_v, steps, column) for column in at], 1)
