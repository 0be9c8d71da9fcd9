"""Fit an even fill, a sky and one sun to a picture. A plain render is explained exactly, cast shadows included."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.optimize import nnls

from texbender.arrays import Array, sphere_directions, sum_by, unit
from texbender.recovery.light.highlights import find_highlight
from texbender.recovery.light.lamps import Lamp, Lamps, Receivers, Smoothing
from texbender.recovery.light.pairs import Pairs
from texbender.recovery.surface import Surface
from texbender.renderers.brdf import DIELECTRIC_F0
from texbender.renderers.lighting import Environment, ShadingPoints, map_directions, solid_angles

_LEAST_POINTS = 60
_BELIEF = (0.01, 0.05, 0.1, 0.16, 0.22), (0, 0.5, 0.65, 0.85, 1)  # by the share of the pairs' cost that is explained
_WELL_LIT = 0.9  # the quantile of shading that keeps the picture's brightness
_BRIGHTEST = 0.97  # the quantile of base colour that must not pass white
_MOST_DIMMING = 1.6
_POSSIBLE_WHITE = 0.02, 1.3  # of the brightest base colour under a panorama, for its units to be believed
_SAME_NORMALS = 0.002  # a mean difference
_BEHIND = -0.45  # a cosine to the camera; a sun further back lights too little of the picture to be found
_UNUSUAL_SUN = 0.004  # the price, in the pairs' cost, of a sun at right angles to the usual one
_OTHER_SUN = 0.85  # a cosine
_FILLS = 0.25, 0.6  # first guesses at the share of light that is not the sun's
_SUN_RADII = 0.1, 0.25  # radians
_SKY_WORTH = 0.002  # what a sky that outshines the fill must take off the cost
_FILL_SHARES = np.linspace(0.1, 0.8, 15)  # of the median shading
_LENIENCE = 0.3  # a log ratio
_SECTORS = 48  # of a panorama
_POINT_LIKE = 0.06  # radians


@dataclass(frozen=True)
class _Model:
    smoothing: Smoothing
    receivers: Receivers
    lamps: list[Lamp]
    responses: Array  # [P, 2 + lamps]
    mix: Array
    cost: float

    @property
    def shading(self) -> Array:
        return self.responses @ self.mix


def estimate_light(surface: Surface, at: ShadingPoints, colour: Array, environment: Environment | None = None) -> Lamps:
    """The light of linear colours [P, 3] at randomly ordered points. With an `environment`, only its use is fitted."""
    if len(colour) < _LEAST_POINTS:
        return Lamps(surface)
    receivers = _distinct_receivers(surface, at)
    pairs = Pairs.find(colour, at.points, receivers["flat"].normals)
    if len(pairs.a) < _LEAST_POINTS:
        return Lamps(surface)
    if environment is not None:
        options = [_from_environment(surface, environment, name, cast) for name in receivers for cast in (False, True)]
        light = min(options, key=lambda option: pairs.cost(option.diffuse(receivers[option.smoothing]).mean(1)))
        return _in_use(light, receivers[light.smoothing], at, colour)
    front = unit(at.towards_camera.mean(0))
    model = _one_sun(pairs, receivers, front)
    shading = np.repeat(model.shading[:, None], 3, 1)
    highlight = find_highlight(colour, shading, model.receivers, at.towards_camera, model.lamps[0].direction)
    if highlight:
        lit = model.receivers.response(highlight.lamp)
        lobe = highlight.reflected(model.receivers.normals, at.towards_camera, lit, highlight.roughness)
        colour = colour - np.minimum(DIELECTRIC_F0 * lobe, colour.min(1))[:, None]
        pairs = Pairs.find(colour, at.points, receivers["flat"].normals)
        model = _one_sun(pairs, receivers, front)
    # Artwork and bold print leave most of their contrast unexplained; then the light is partly or wholly flattened.
    explained = float(1 - model.cost / (pairs.cost(np.ones(len(colour))) + 1e-9))
    belief = float(np.interp(explained, *_BELIEF))
    if not belief:
        return Lamps(surface, highlight=highlight)
    mix = belief * model.mix / np.quantile(model.shading, _WELL_LIT)
    mix[0] += 1 - belief
    light = Lamps(surface, model.smoothing, model.lamps, np.repeat(mix[:, None], 3, 1), highlight, explained=explained)
    return light.scaled(_exposure(colour, model.responses @ light.colours))


def _in_use(light: Lamps, receivers: Receivers, at: ShadingPoints, colour: Array) -> Lamps:
    """A panorama's lamps, at the picture's exposure and with its highlight."""
    brightest = light.lamps[int(light.colours[2:].sum(1).argmax())].direction
    shading = light.diffuse(receivers)
    # A panorama's units are arbitrary. If they would make the base colour impossible, only its shape is used.
    if not _POSSIBLE_WHITE[0] < np.quantile((colour / shading).max(1), _BRIGHTEST) < _POSSIBLE_WHITE[1]:
        level = 1 / np.quantile(shading.mean(1), _WELL_LIT)
        light = light.scaled(level * _exposure(colour, level * shading))
    highlight = find_highlight(colour, light.diffuse(receivers), receivers, at.towards_camera, brightest)
    return replace(light, highlight=highlight)


def _distinct_receivers(surface: Surface, at: ShadingPoints) -> dict[Smoothing, Receivers]:
    """The picture may have been shaded flat or smooth, whatever normals the file has."""
    found: dict[Smoothing, Receivers] = {}
    names: tuple[Smoothing, ...] = ("flat", "file", "creased", "smooth")
    for name in names:
        option = Receivers.at(surface, at, name)
        if all(np.abs(option.normals - other.normals).mean() > _SAME_NORMALS for other in found.values()):
            found[name] = option
    return found


def _sun_directions(front: Array) -> Array:
    directions = sphere_directions(150)
    return directions[directions @ front > _BEHIND]


def _one_sun(pairs: Pairs, options: dict[Smoothing, Receivers], front: Array) -> _Model:
    directions = _sun_directions(front)
    usual = unit(front + np.array([0, 0.8, 0]))
    starts = []
    for smoothing, receivers in options.items():
        own = []
        for direction in directions:
            response = receivers.response(Lamp(direction))
            for fill in _FILLS:
                mix = np.array([0.7 * fill, 0.3 * fill, 1 - fill])
                responses = np.c_[receivers.fill, response]
                cost = pairs.cost(responses @ mix) + _UNUSUAL_SUN * (1 - direction @ usual)
                own.append(_Model(smoothing, receivers, [Lamp(direction)], responses, mix, cost))
            own = sorted(own, key=lambda model: model.cost)[:16]
        apart = [model for model in own if model.lamps[0].direction @ own[0].lamps[0].direction < _OTHER_SUN]
        starts += [own[0], *apart[:1]]
    starts = sorted((_aimed(pairs, start, (10, 5)) for start in starts), key=lambda model: model.cost)
    best = min((_aimed(pairs, start, (5, 2.5, 1.2)) for start in starts[:2]), key=lambda model: model.cost)
    best = min(best, _by_shadows(pairs, best, directions), key=lambda model: model.cost)
    best = _without_needless_sky(pairs, best)
    sun = best.lamps[-1]
    for other in (replace(sun, shadows=False), *(replace(sun, radius=radius) for radius in _SUN_RADII)):
        trial = _remixed(pairs, _with_last(pairs, best, other))
        best = trial if trial.cost < 0.99 * best.cost else best
    return _aimed(pairs, best, (4, 2) if best.lamps[-1] is not sun else (0.6, 0.3))


def _without_needless_sky(pairs: Pairs, model: _Model) -> _Model:
    """With few distinct normals, a low sun and a strong sky can stand in for a high sun. Undersides then go pale."""
    fill, sky, _ = model.mix
    if sky < fill or not model.responses[:, -1].any():
        return model

    def skyless(lamp: Lamp) -> _Model:
        responses = np.c_[model.responses[:, 0], np.zeros(len(model.responses)), model.receivers.response(lamp)]
        mix = nnls(responses / model.shading[:, None], np.ones(len(responses)))[0] + [1e-3, 0, 0]
        return replace(model, lamps=[lamp], responses=responses, mix=mix, cost=pairs.cost(responses @ mix))

    # For each even fill, the sun that gives the lit faces the same shading.
    is_lit = model.responses[:, -1] > 0
    excess = model.shading[is_lit, None] - _FILL_SHARES * np.median(model.shading)
    suns = unit(np.linalg.lstsq(model.receivers.normals[is_lit], excess)[0].T)
    trial = _aimed(pairs, min((skyless(Lamp(sun)) for sun in suns), key=lambda option: option.cost), (1.2,))
    return replace(trial, mix=trial.mix * [1, 0, 1]) if trial.cost < model.cost + _SKY_WORTH else model


def _by_shadows(pairs: Pairs, model: _Model, directions: Array) -> _Model:
    """With few distinct normals, many suns shade the faces about alike, and only their shadows tell them apart.

    So search again, forgiving small errors of brightness, which would otherwise drown the shadows out.
    """
    lenient = replace(pairs, noise=pairs.noise + _LENIENCE**2)
    trials = sorted((_moved(lenient, model, Lamp(direction)) for direction in directions), key=lambda trial: trial.cost)
    best = min((_aimed(lenient, trial, (10, 5)) for trial in trials[:4]), key=lambda trial: trial.cost)
    return _aimed(pairs, _aimed(lenient, best, (2.5,)), (2.5, 1.2))


def _with_last(pairs: Pairs, model: _Model, lamp: Lamp) -> _Model:
    responses = np.c_[model.responses[:, :-1], model.receivers.response(lamp)]
    return replace(model, lamps=[*model.lamps[:-1], lamp], responses=responses, cost=pairs.cost(responses @ model.mix))


def _moved(pairs: Pairs, model: _Model, lamp: Lamp) -> _Model:
    """With the last lamp replaced, and the strengths changed to keep the shading wherever its shadows agree."""
    responses = np.c_[model.responses[:, :-1], model.receivers.response(lamp)]
    alike = np.flatnonzero((responses[:, -1] > 0) == (model.responses[:, -1] > 0))[::4]
    if len(alike) < 10:
        return _with_last(pairs, model, lamp)
    relative = responses[alike] / model.shading[alike, None]
    stay = 0.02 * np.sqrt(len(alike)) * np.eye(len(model.mix))
    mix = nnls(np.r_[relative, stay], np.r_[np.ones(len(alike)), stay @ model.mix])[0]
    mix[0] = max(mix[0], 0.03 * model.shading.mean())
    return replace(
        model, lamps=[*model.lamps[:-1], lamp], responses=responses, mix=mix, cost=pairs.cost(responses @ mix)
    )


def _remixed(pairs: Pairs, model: _Model, steps: int = 15) -> _Model:
    mix = pairs.strengths(model.responses, model.mix, steps)
    return replace(model, mix=mix, cost=pairs.cost(model.responses @ mix))


def _aimed(pairs: Pairs, model: _Model, radii_deg: tuple[float, ...]) -> _Model:
    """Pattern search on the last lamp's direction: its shadows give no gradient."""
    for radius in radii_deg:
        model = _remixed(pairs, model)
        for _ in range(4):
            lamp = model.lamps[-1]
            around = Lamp(lamp.direction, np.radians(1.3 * radius)).spread(6, radius)
            trial = min((_moved(pairs, model, replace(lamp, direction=d)) for d in around), key=lambda m: m.cost)
            if trial.cost >= model.cost:
                break
            model = trial
    return _remixed(pairs, model)


def _exposure(colour: Array, shading: Array) -> float:
    """One picture cannot tell exposure from base colour: well-lit parts keep theirs, unless others would pass white."""
    return float(np.clip(np.quantile((colour / shading).max(1), _BRIGHTEST), 1.0, _MOST_DIMMING))


def _from_environment(surface: Surface, environment: Environment, smoothing: Smoothing, shadows: bool) -> Lamps:
    """One lamp for each sector of the map, aimed at its light and as wide as that is spread."""
    directions = map_directions(64).reshape(-1, 3)
    power = (environment.resized(64) * solid_angles(64)[:, None, None]).reshape(-1, 3) / np.pi
    sector = (directions @ sphere_directions(_SECTORS).T).argmax(1)
    colours = sum_by(sector, power, _SECTORS)
    lit = colours.sum(1) > 0
    aim = sum_by(sector, directions * power.sum(1, keepdims=True), _SECTORS)[lit] / colours[lit].sum(1, keepdims=True)
    radius = 2 * np.sqrt((1 - np.linalg.norm(aim, axis=1)).clip(0))
    lamps = [Lamp(d, float(r) if r > _POINT_LIKE else 0.0, shadows) for d, r in zip(unit(aim), radius, strict=True)]
    bounce = colours.sum(0) / 4 * (0.08 if shadows else 0.001)
    return Lamps(surface, smoothing, lamps, np.r_[[bounce, np.zeros(3)], colours[lit]])
