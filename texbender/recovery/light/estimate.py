"""Fit lamps to a picture, adding to the model only as far as the evidence goes."""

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

_SOFT_LAMPS, _SOFT_RADIUS = 32, np.radians(22)
_LEAST_POINTS = 60
_RICHER_SHARE, _RICHER_LEAST = 0.04, 0.006  # what more lamps must take off the cost, to be believed
_SOFT_STEPS = 80
_TINT_STIFFNESS, _TINT_LEAST = 1.0, 0.005
_BELIEF = (0.01, 0.05, 0.1, 0.16, 0.22), (0, 0.5, 0.65, 0.85, 1)  # by the share of the pairs' cost that is explained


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
    """From linear colours [P, 3] at randomly ordered points. With an `environment`, only its use is fitted."""
    if len(colour) < _LEAST_POINTS:
        return Lamps(surface)
    receivers = _distinct_receivers(surface, at)
    pairs = Pairs.find(colour, at.points, receivers["flat"].normals)
    if len(pairs.a) < _LEAST_POINTS:
        return Lamps(surface)
    if environment is not None:
        options = [_from_environment(surface, environment, name, cast) for name in receivers for cast in (False, True)]
        light = min(options, key=lambda option: pairs.cost(option.diffuse(receivers[option.smoothing]).mean(1)))
        brightest = light.lamps[int(light.colours[2:].sum(1).argmax())].direction
        own = receivers[light.smoothing]
        shading = light.diffuse(own)
        # A panorama's units are arbitrary. If they would make the base colour impossible, only its shape is used.
        if not 0.02 < np.quantile((colour / shading).max(1), 0.97) < 1.3:
            level = 1 / np.quantile(shading.mean(1), 0.9)
            light = light.scaled(level * _exposure(colour, level * shading))
        return replace(light, highlight=find_highlight(colour, light.diffuse(own), own, at.towards_camera, brightest))
    front = unit(at.towards_camera.mean(0))
    model = _one_sun(pairs, receivers, front)
    shading = np.repeat(model.shading[:, None], 3, 1)
    highlight = find_highlight(colour, shading, model.receivers, at.towards_camera, model.lamps[0].direction)
    if highlight:
        lit = model.receivers.response(highlight.lamp)
        glare = DIELECTRIC_F0 * highlight.reflected(
            model.receivers.normals, at.towards_camera, lit, highlight.roughness
        )
        colour = colour - np.minimum(glare, colour.min(1))[:, None]
        pairs = Pairs.find(colour, at.points, receivers["flat"].normals)
        model = _one_sun(pairs, receivers, front)
    flat = pairs.cost(np.ones(len(colour)))
    richer = _with_soft_lamps(pairs, _with_second_sun(pairs, model, front))
    if model.cost - richer.cost > max(_RICHER_SHARE * model.cost, _RICHER_LEAST):
        model = richer
    colours = _coloured(pairs, model)
    # Artwork and bold print leave most of their contrast unexplained; then the light is partly or wholly flattened.
    belief = float(np.interp(1 - model.cost / (flat + 1e-9), *_BELIEF))
    colours = colours / np.quantile(model.shading, 0.9) * belief
    colours[0] += 1 - belief
    used = np.flatnonzero((colours.max(1) * model.responses.max(0))[2:] > 0.002)
    light = Lamps(surface, model.smoothing, [model.lamps[i] for i in used], colours[np.r_[0, 1, used + 2]], highlight)
    return light.scaled(_exposure(colour, model.responses @ colours)) if belief else light


def _distinct_receivers(surface: Surface, at: ShadingPoints) -> dict[Smoothing, Receivers]:
    """The picture may have been shaded flat or smooth, whatever normals the file has."""
    found: dict[Smoothing, Receivers] = {}
    names: tuple[Smoothing, ...] = ("flat", "file", "creased", "smooth")
    for name in names:
        option = Receivers.at(surface, at, name)
        if all(np.abs(option.normals - other.normals).mean() > 0.002 for other in found.values()):
            found[name] = option
    return found


def _sun_directions(front: Array) -> Array:
    directions = sphere_directions(150)
    return directions[directions @ front > -0.45]


def _one_sun(pairs: Pairs, options: dict[Smoothing, Receivers], front: Array) -> _Model:
    directions = _sun_directions(front)
    usual = unit(front + np.array([0, 0.8, 0]))
    starts = []
    for smoothing, receivers in options.items():
        own = []
        for direction in directions:
            response = receivers.response(Lamp(direction))
            for fill in (0.25, 0.6):
                mix = np.array([0.7 * fill, 0.3 * fill, 1 - fill])
                responses = np.c_[receivers.fill, response]
                cost = pairs.cost(responses @ mix) + 0.004 * (1 - direction @ usual)
                own.append(_Model(smoothing, receivers, [Lamp(direction)], responses, mix, cost))
            own = sorted(own, key=lambda model: model.cost)[:16]
        apart = [model for model in own if model.lamps[0].direction @ own[0].lamps[0].direction < 0.85]
        starts += [own[0], *apart[:1]]
    starts = sorted((_aimed(pairs, start, (10, 5)) for start in starts), key=lambda model: model.cost)
    best = min((_aimed(pairs, start, (5, 2.5, 1.2)) for start in starts[:2]), key=lambda model: model.cost)
    best = min(best, _by_shadows(pairs, best, directions), key=lambda model: model.cost)
    sun = best.lamps[-1]
    for other in (replace(sun, shadows=False), replace(sun, radius=0.1), replace(sun, radius=0.25)):
        trial = _remixed(pairs, _with_last(pairs, best, other))
        best = trial if trial.cost < 0.99 * best.cost else best
    return _aimed(pairs, best, (4, 2) if best.lamps[-1] is not sun else (0.6, 0.3))


def _by_shadows(pairs: Pairs, model: _Model, directions: Array) -> _Model:
    """With few distinct normals, many suns shade the faces about alike, and only their shadows tell them apart.

    So search again, forgiving small errors of brightness, which would otherwise drown the shadows out.
    """
    lenient = replace(pairs, noise=pairs.noise + 0.3**2)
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
    mix, _ = pairs.strengths(model.responses, model.mix, steps)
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


def _with_second_sun(pairs: Pairs, model: _Model, front: Array) -> _Model:
    if model.cost < 0.05:
        return model
    mix = np.r_[model.mix * np.r_[0.6, 0.6, 1], 0.3 * model.shading.mean()]
    wider = replace(model, lamps=model.lamps * 2, responses=np.c_[model.responses, model.responses[:, -1]], mix=mix)
    trials = (_with_last(pairs, wider, Lamp(direction)) for direction in _sun_directions(front))
    best = _aimed(pairs, min(trials, key=lambda trial: trial.cost), (8, 4, 2, 1))
    softer = _remixed(pairs, _with_last(pairs, best, replace(best.lamps[-1], radius=0.2)))
    return best if best.cost < 0.95 * min(model.cost, softer.cost / 0.97) else min(model, softer, key=lambda m: m.cost)


def _with_soft_lamps(pairs: Pairs, model: _Model) -> _Model:
    lamps = [Lamp(d, _SOFT_RADIUS, shadows) for shadows in (True, False) for d in sphere_directions(_SOFT_LAMPS)]
    responses = np.c_[model.responses, np.stack([model.receivers.response(lamp) for lamp in lamps], 1)]
    mix = np.r_[0.85 * model.mix, np.full(len(lamps), 0.6 * model.shading.mean() / len(lamps))]
    return _remixed(pairs, replace(model, lamps=model.lamps + lamps, responses=responses, mix=mix), _SOFT_STEPS)


def _coloured(pairs: Pairs, model: _Model) -> Array:
    """[2 + lamps, 3]. Lamps may differ in colour, as sun and sky do; their sum is taken to be white."""
    white = np.repeat(model.mix[:, None], 3, 1)
    fits = [pairs.strengths(model.responses, model.mix, 25, channel, stiffness=_TINT_STIFFNESS) for channel in range(3)]
    before = np.mean([pairs.cost(model.shading, channel) for channel in range(3)])
    if np.mean([cost for _, cost in fits]) > before - _TINT_LEAST:
        return white
    colours = np.stack([mix for mix, _ in fits], 1)
    return colours * model.shading.mean() / (model.responses @ colours).mean(0)


def _exposure(colour: Array, shading: Array) -> float:
    """One picture cannot tell exposure from base colour: well-lit parts keep theirs, unless others would pass white."""
    return float(np.clip(np.quantile((colour / shading).max(1), 0.97), 1.0, 1.6))


def _from_environment(surface: Surface, environment: Environment, smoothing: Smoothing, shadows: bool) -> Lamps:
    """One lamp for each sector of the map, aimed at its light and as wide as that is spread."""
    directions = map_directions(64).reshape(-1, 3)
    power = (environment.resized(64) * solid_angles(64)[:, None, None]).reshape(-1, 3) / np.pi
    sector = (directions @ sphere_directions(48).T).argmax(1)
    colours = sum_by(sector, power, 48)
    lit = colours.sum(1) > 0
    aim = sum_by(sector, directions * power.sum(1, keepdims=True), 48)[lit] / colours[lit].sum(1, keepdims=True)
    radius = 2 * np.sqrt((1 - np.linalg.norm(aim, axis=1)).clip(0))
    lamps = [Lamp(d, float(r) if r > 0.06 else 0.0, shadows) for d, r in zip(unit(aim), radius, strict=True)]
    bounce = colours.sum(0) / 4 * (0.08 if shadows else 0.001)
    return Lamps(surface, smoothing, lamps, np.r_[[bounce, np.zeros(3)], colours[lit]])
