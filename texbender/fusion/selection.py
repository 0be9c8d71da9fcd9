"""Choose a few views that between them show all that many do."""

import numpy as np

from texbender.arrays import Array, dot, unit
from texbender.geometry.surface import RAY_OFFSET, Samples, Surface
from texbender.renderers.camera import Camera

_DIMINISHING = 4  # the norm that adds up views' qualities at a point: a second view as good adds a fifth


def covering(quality: Array, count: int) -> list[int]:
    """The numbers of `count` views, chosen greedily by what each adds to the `quality` [V, P] of those before."""
    powers = (quality / (quality.max(0) + 1e-20)) ** _DIMINISHING
    total = np.zeros(quality.shape[1], powers.dtype)
    chosen: list[int] = []
    for _ in range(min(count, len(quality))):
        value = ((total + powers) ** (1 / _DIMINISHING)).sum(1)
        value[chosen] = -1
        chosen.append(int(value.argmax()))
        total += powers[chosen[-1]]
    return chosen


def resolution(surface: Surface, camera: Camera, samples: Samples) -> Array:
    """[P]: `camera`'s pixels per unit of `surface` at the `samples`, along its slope. Zero where they are hidden."""
    column, row, depth = camera.project(samples.points).T
    towards = unit(camera.position - samples.points)
    cosine = dot(towards, samples.normals)
    origins = samples.points + RAY_OFFSET * np.sign(cosine)[:, None] * samples.normals
    is_inside = (depth > 0) & (column >= 0) & (column < camera.width) & (row >= 0) & (row < camera.height)
    return np.where(is_inside & ~surface.caster.blocked(origins, towards), np.abs(cosine) * camera.K[0, 0] / depth, 0)
