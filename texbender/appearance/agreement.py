"""Several photographs show one material. Where their estimates differ, light was left in."""

import numpy as np
from scipy.spatial import cKDTree

from texbender.appearance.decomposition import Decomposition
from texbender.appearance.metallic_roughness import KnownMetalRough, MetalRoughVotes
from texbender.appearance.regions import DARK, tone_of
from texbender.arrays import Array, length

_SAME_POINT = 0.03  # mesh radii
_NORMAL_SCALE = 0.03  # how far apart points count as for each unit of difference between their normals
_LEAST_SHARED = 100  # G-buffer pixels
_OTHER_PAINT = 0.6  # a log ratio beyond which two pictures show different things, rather than different light
_HARSH_LIGHT = 0.6  # log shading, from the usual, at which an estimate counts half
_ALIKE_TONE = 0.08  # regions this near in base colour share a correction
_NOISE = 1.5  # of one region's difference, as a variance relative to the signal's


def reconciled(decompositions: list[Decomposition], known: KnownMetalRough) -> list[Decomposition]:
    """The `decompositions` again, given the `known` or pooled metallic and roughness, and with colours agreed."""
    if len(decompositions) < 2:
        return decompositions
    votes = MetalRoughVotes.joined([own.votes for own in decompositions])
    again = []
    for own in decompositions:
        metallic, roughness = votes.metal_rough_at(own.gbuffer.surface, own.votes.places).T
        metallic = metallic if known.metallic is None else known.metallic
        again.append(own.with_metal_rough(metallic, roughness if known.roughness is None else known.roughness))
    estimates = [_pixel_colours(own) for own in again]
    return [own.shifted(_towards_others(number, again, estimates)) for number, own in enumerate(again)]


def _pixel_colours(own: Decomposition) -> tuple[Array, Array]:
    """Log base colours [P, 3], and how sure [P] they are: least in deep shade and in highlights."""
    colour, shading = own.base_colour(own.pixels)
    level = np.log(shading.mean(1))
    return np.log(colour + 4 * DARK), 1 / (1 + ((level - np.median(level)) / _HARSH_LIGHT) ** 2)


def _towards_others(number: int, decompositions: list[Decomposition], estimates: list[tuple[Array, Array]]) -> Array:
    """[N, 3]: the change in log base colour, carried on to unshared regions of like colour or under like light."""
    own = decompositions[number]
    colour, sureness = estimates[number]
    pulled = np.zeros_like(colour)
    others = np.zeros(len(colour))
    for other, (other_colour, other_sureness) in zip(decompositions, estimates, strict=True):
        if other is own:
            continue
        distance, twin = cKDTree(_keys(other)).query(_keys(own), distance_upper_bound=_SAME_POINT)
        shared = np.flatnonzero(np.isfinite(distance))
        if len(shared) < _LEAST_SHARED:
            continue
        difference = other_colour[twin[shared]] - colour[shared]
        difference -= np.median(difference, 0)  # exposure and white balance are matched later
        weight = other_sureness[twin[shared]] * np.exp(-((length(difference) / 3**0.5 / _OTHER_PAINT) ** 4))
        pulled[shared] += weight[:, None] * difference
        others[shared] += weight
    overlap = np.minimum(others, 1)
    means = own.regions.mean(np.c_[pulled / (sureness + others)[:, None] * overlap[:, None], overlap])
    wanted = means[:, :3] / (means[:, 3:] + 1e-6)
    place = own.inputs.place[0]
    tone = tone_of(own.colour) / _ALIKE_TONE
    covariance = sum(np.exp(-(length(keys[:, None] - keys) ** 2)) for keys in (place, tone))
    return covariance @ np.linalg.solve(covariance + np.diag(_NOISE / (means[:, 3] + 1e-6)), wanted)


def _keys(own: Decomposition) -> Array:
    return np.c_[own.pixels.points, _NORMAL_SCALE * own.pixels.normals]
