"""Fit lamps to a picture: an even fill, a sky and one sun, or a panorama that is given. Then divide them out."""

from dataclasses import dataclass, replace

import cv2
import numpy as np

from texbender.alignment.registration import Registered
from texbender.appearance.contrasts import Contrasts
from texbender.appearance.highlights import find_highlight
from texbender.appearance.lamps import Lamp, Lamps, Receivers, Smoothing, points_of
from texbender.appearance.sun import SunFit, find_sun
from texbender.arrays import Array, dot, smoothstep, sphere_directions, sum_by, to_linear, unit
from texbender.geometry.surface import Surface
from texbender.renderers import brdf
from texbender.renderers.lighting import Environment, ShadingPoints, map_directions, solid_angles

_TRUSTED = 0.9  # a pixel's trust
_SAMPLE_POINTS = 4000  # for the exposure and the highlight
_LEAST_POINTS = 60
# A pixel's edge score is its contrast with its neighbours in sRGB, plus this if it is blown out or spans two patches.
_EXTRA_EDGE_SCORE = 0.1
_BLOWN = 0.995  # sRGB
_SMOOTH_EDGE_SCORE = 0.09
_LEAST_KEPT_SHARE = 0.6  # of the pixels are kept, however busy the texture

# The share of a sun's shading that is removed, by the share of its steps that the picture confirms. Artwork confirms
# none. Texture and the shade that is baked into a scan hide most of them, and pull on the sun that is found.
_REMOVED_BY_CONFIRMED = (0.015, 0.03, 0.07, 0.13, 0.2), (0, 0.55, 0.8, 0.9, 1)
_WELL_LIT = 0.9  # the quantile of shading that keeps the picture's brightness
_BRIGHTEST = 0.97  # the quantile of base colour that must not pass white
_MOST_DIMMING = 1.6
_HIDING_GLARE = 0.15, 0.35  # as a share of the shading: too little of the surface's own colour is left to measure
_HIDDEN_USE = 0.02  # of such a pixel

_POSSIBLE_WHITE = 0.02, 1.3  # of the brightest base colour under a panorama, for its units to be believed
_PANORAMA_ROWS = 64
_PANORAMA_PAIRS = 1500  # that say how it was used
_PANORAMA_TOLERANCE = 0.03  # a log ratio
_SECTORS = 48  # of a panorama
_POINT_LIKE = 0.06  # radians
_BOUNCE = {True: 0.08, False: 0.001}  # the share of a panorama's light that reaches everywhere, by whether it shadows


@dataclass(frozen=True)
class Unlit:
    """A picture without its light."""

    colour: Array  # [H, W, 3] linear base colour
    shading: Array  # [H, W]: what it was divided by
    usable: Array  # [H, W]: under 1 where glare hid the colour


@dataclass(frozen=True)
class _Sample:
    """Points of the picture that are clear of its edges."""

    at: ShadingPoints
    colour: Array  # [P, 3] linear


def estimate_light(surface: Surface, picture: Registered, environment: Environment | None = None) -> Lamps:
    """Fit lamps to a picture.

    Args:
        surface: The object.
        picture: In register with it.
        environment: The picture's light, if known. Only the way that it was used is then fitted.

    Returns:
        The lamps. They are even and white where the picture tells nothing.
    """
    colour = to_linear(picture.picture)
    usable = (picture.raster.cover == 1) & (picture.trust > _TRUSTED)
    if usable.sum() < _LEAST_POINTS or not (contrasts := Contrasts.find(surface, picture.raster, colour, usable)):
        return Lamps(surface)
    sample = _smooth_sample(picture, colour, usable)
    if environment is not None:
        return _under_panorama(surface, environment, contrasts.first(_PANORAMA_PAIRS), sample)
    fit = find_sun(contrasts)
    receivers = Receivers.at(surface, sample.at, fit.sun.smoothing)
    shading = _lamps_of(surface, fit, receivers, 1).diffuse(receivers)
    highlight = find_highlight(sample.colour, shading, receivers, sample.at.towards_camera, fit.sun.lamp.direction)
    if highlight:
        sample = replace(sample, colour=highlight.removed_from(sample.colour, receivers, sample.at.towards_camera))
        fit = find_sun(contrasts.without(highlight, fit.sun.smoothing))
        receivers = Receivers.at(surface, sample.at, fit.sun.smoothing)
    removed = float(np.interp(fit.confirmed, *_REMOVED_BY_CONFIRMED))
    if not removed:
        return Lamps(surface, highlight=highlight)
    light = replace(_lamps_of(surface, fit, receivers, removed), highlight=highlight)
    return light.scaled(_exposure(sample.colour, light.diffuse(receivers)))


def divided(picture: Registered, light: Lamps) -> Unlit:
    """The `picture` less the highlight of the `light`, over its shading."""
    raster = picture.raster
    colour = to_linear(picture.picture)
    covered = raster.cover > 0
    pixel = np.ravel_multi_index(raster.slot[:2], raster.shape)
    count = np.maximum(raster.cover * raster.factor**2, 1)[..., None]

    def by_pixel(values: Array) -> Array:
        return sum_by(pixel, values, covered.size).reshape(colour.shape).astype(np.float32) / count

    receivers = Receivers.at(light.surface, raster.at, light.smoothing)
    diffuse = light.diffuse(receivers)
    shading = np.where(covered[..., None], by_pixel(diffuse), 1)
    level = shading @ np.full(3, 1 / 3, np.float32)
    usable: Array = np.ones(raster.shape, np.float32)
    if highlight := light.highlight:
        towards = raster.at.towards_camera
        scale, bias = brdf.split_sum(dot(receivers.normals, towards).clip(0, 1), highlight.roughness).T
        lobe = highlight.reflected(receivers.normals, towards, receivers.response(highlight.lamp), highlight.roughness)
        glare = by_pixel((diffuse + lobe[:, None]) * (brdf.DIELECTRIC_F0 * scale + bias)[:, None])
        usable = 1 - (1 - _HIDDEN_USE) * smoothstep(glare.mean(2) / level, *_HIDING_GLARE)
        colour = colour - np.minimum(glare, colour.min(2, keepdims=True))
    return Unlit(colour / shading, level, usable)


def _smooth_sample(picture: Registered, colour: Array, usable: Array) -> _Sample:
    """In random order: points whose pixels lie on one patch, and clear of the picture's own edges."""
    raster = picture.raster
    row, column, subsample = raster.slot
    point = np.flatnonzero((subsample == 0) & usable[row, column])
    point = np.random.default_rng(0).choice(point, min(2 * _SAMPLE_POINTS, len(point)), replace=False)
    pixel = row[point], column[point]
    contrast = cv2.morphologyEx(picture.picture, cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8))[pixel].max(1)
    is_mixed = np.ptp(raster.patch[pixel], axis=1) > 0
    edge_score = contrast + _EXTRA_EDGE_SCORE * is_mixed + _EXTRA_EDGE_SCORE * (picture.picture[pixel].max(1) > _BLOWN)
    point = point[edge_score <= max(np.quantile(edge_score, _LEAST_KEPT_SHARE), _SMOOTH_EDGE_SCORE)][:_SAMPLE_POINTS]
    return _Sample(points_of(raster.at, point), colour[row[point], column[point]])


def _lamps_of(surface: Surface, fit: SunFit, receivers: Receivers, removed: float) -> Lamps:
    """At one where the `receivers` are well lit, and flattened as far as `removed` falls short of one."""
    sun = fit.sun
    mix = np.array([1, sun.sky, sun.strength])
    mix *= removed / np.quantile(np.c_[receivers.fill, receivers.response(sun.lamp)] @ mix, _WELL_LIT)
    mix[0] += 1 - removed
    return Lamps(surface, sun.smoothing, [sun.lamp], np.repeat(mix[:, None], 3, 1))


def _exposure(colour: Array, shading: Array) -> float:
    """One picture cannot tell exposure from base colour: well-lit parts keep theirs, unless others would pass white."""
    return float(np.clip(np.quantile((colour / shading).max(1), _BRIGHTEST), 1.0, _MOST_DIMMING))


def _under_panorama(surface: Surface, environment: Environment, contrasts: Contrasts, sample: _Sample) -> Lamps:
    """A panorama's lamps, with the picture's smoothing, shadows, exposure and highlight."""

    def cost(light: Lamps) -> float:
        shading = light.diffuse(contrasts.receivers[light.smoothing]).mean(1)
        return float(contrasts.cost(shading.reshape(2, -1), _PANORAMA_TOLERANCE))

    options = [_sectors(surface, environment, name, cast) for name in contrasts.receivers for cast in (False, True)]
    light = min(options, key=cost)
    receivers = Receivers.at(surface, sample.at, light.smoothing)
    shading = light.diffuse(receivers)
    gain = 1.0
    # A panorama's units are arbitrary. If they would make the base colour impossible, only its shape is used.
    if not _POSSIBLE_WHITE[0] < np.quantile((sample.colour / shading).max(1), _BRIGHTEST) < _POSSIBLE_WHITE[1]:
        gain = 1 / float(np.quantile(shading.mean(1), _WELL_LIT))
        gain *= _exposure(sample.colour, gain * shading)
    brightest = light.lamps[int(light.colours[2:].sum(1).argmax())].direction
    highlight = find_highlight(sample.colour, gain * shading, receivers, sample.at.towards_camera, brightest)
    return replace(light.scaled(gain), highlight=highlight)


def _sectors(surface: Surface, environment: Environment, smoothing: Smoothing, shadows: bool) -> Lamps:
    """One lamp for each sector of the map, aimed at its light and as wide as that is spread."""
    directions = map_directions(_PANORAMA_ROWS).reshape(-1, 3)
    power = (environment.resized(_PANORAMA_ROWS) * solid_angles(_PANORAMA_ROWS)[:, None, None]).reshape(-1, 3) / np.pi
    sector = (directions @ sphere_directions(_SECTORS).T).argmax(1)
    colours = sum_by(sector, power, _SECTORS)
    lit = colours.sum(1) > 0
    aim = sum_by(sector, directions * power.sum(1, keepdims=True), _SECTORS)[lit] / colours[lit].sum(1, keepdims=True)
    radius = 2 * np.sqrt((1 - np.linalg.norm(aim, axis=1)).clip(0))
    lamps = [Lamp(d, float(r) if r > _POINT_LIKE else 0.0, shadows) for d, r in zip(unit(aim), radius, strict=True)]
    bounce = colours.sum(0) / 4 * _BOUNCE[shadows]
    return Lamps(surface, smoothing, lamps, np.r_[[bounce, np.zeros(3)], colours[lit]])
