"""Find a glossy highlight: whiteness that rises and falls as a GGX lobe would."""

from dataclasses import replace

import numpy as np
from scipy.spatial import cKDTree

from texbender.arrays import Array, dot, unit
from texbender.recovery.light.lamps import Highlight, Lamp, Receivers
from texbender.renderers.brdf import DIELECTRIC_F0

_ROUGHNESSES = (0.185, 0.29, 0.395, 0.5)
_LEAST_EXPLAINED = 0.4
_LEAST_PEAK = 0.06
_LEAST_POINTS = 5  # at each level of the lobe


def find_highlight(
    colour: Array, shading: Array, receivers: Receivers, towards_camera: Array, near: Array
) -> Highlight | None:
    """Searches around the direction `near`. `colour` and `shading` [P, 3] are linear."""
    whiteness = colour.min(1)
    # White light adds to every channel alike, so what is left above the lowest one tells materials apart.
    tint = colour - whiteness[:, None]
    keys = np.c_[receivers.origins, 2 * tint / (tint.sum(1, keepdims=True) + 0.02), 3 * tint.sum(1) / shading.mean(1)]
    fellows = cKDTree(keys[:600]).query(keys, range(1, min(41, len(keys) + 1)))[1]
    excess = whiteness - shading.mean(1) * np.quantile((whiteness / shading.mean(1))[fellows], 0.35, axis=1)
    nearby = cKDTree(receivers.origins[::4]).query(receivers.origins, 6)[1] * 4

    def explained(direction: Array, roughness: float) -> tuple[float, Highlight]:
        guess = Highlight(Lamp(direction, shadows=False), roughness, 1.0)
        lobe = DIELECTRIC_F0 * guess.reflected(
            receivers.normals, towards_camera, receivers.response(guess.lamp), roughness
        )
        peak = float(np.partition(lobe, -8)[-8])
        # A lobe must be seen to fall off, through several levels, and not on just one facet.
        levels = np.histogram(lobe, np.array([0.1, 0.25, 0.45, 0.7, 1.0]) * (peak + 1e-12))[0]
        if levels.min() < _LEAST_POINTS or np.median(lobe) > 0.3 * peak:
            return 0.0, guess
        strength = float(lobe @ excess / (lobe @ lobe))
        if strength * peak < _LEAST_PEAK:
            return 0.0, guess
        # White paint can correlate with a lobe too, but it does not rise with it from one point to the next.
        rise = (lobe[:, None] - lobe[nearby]).ravel()
        steep = np.flatnonzero(rise > 0.15 * peak)
        if len(steep) < 20:
            return 0.0, guess
        local = np.quantile((excess[:, None] - excess[nearby]).ravel()[steep] / rise[steep], 0.25)
        if local < 0.4 * strength:
            return 0.0, guess
        return float(np.corrcoef(lobe, excess)[0, 1] ** 2), replace(guess, strength=strength)

    whitest = np.argsort(-excess)[: len(excess) // 50 : max(len(excess) // 1000, 1)]
    normals, towards = receivers.normals[whitest], towards_camera[whitest]
    mirrored = 2 * dot(normals, towards)[:, None] * normals - towards
    directions = np.r_[Lamp(near, np.radians(50)).spread(40), mirrored[mirrored @ near > 0.3]]
    score, best = max((explained(d, r) for d in directions for r in (0.185, 0.395)), key=lambda option: option[0])
    for radius in (10, 5, 2.5) if score > _LEAST_EXPLAINED / 4 else ():
        around = [best.lamp.direction, *Lamp(best.lamp.direction, np.radians(radius)).spread(8)]
        score, best = max((explained(unit(d), r) for d in around for r in _ROUGHNESSES), key=lambda option: option[0])
    return replace(best, lamp=Lamp(best.lamp.direction)) if score > _LEAST_EXPLAINED else None
