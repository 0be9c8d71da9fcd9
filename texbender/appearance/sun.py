"""Search for the one sun, and the sky, that explain a picture's contrasts. The even fill has a strength of one.

The sun is fitted to 5,000 pairs of pixels of one hue (see `contrasts`). Only as much of its shading is then removed
as the picture confirms (see `lamp_fit`).
"""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from texbender.appearance.contrasts import Contrasts
from texbender.appearance.lamps import Lamp, Receivers, Smoothing
from texbender.arrays import Array, length, sphere_directions, unit

# Pairs, for the scan of all directions and for the search from its best ones. The last steps use all of them.
_SCAN_PAIRS = 700
_SEARCH_PAIRS = 1500
_DIRECTIONS = 150  # over the sphere, about 16° apart
_BEHIND = -0.45  # a cosine to the camera; a sun further back lights too little of the picture to be found
_OTHER_SUN = 0.9  # a cosine: suns further apart than this are separate starts
_STARTS = 4
# Degrees by which the pattern search moves the sun, at each of its stages.
_WIDE_STEPS = 10.0, 5.0
_MIDDLE_STEPS = (2.5,)
_FINE_STEPS = 1.2, 0.5
_RING = 5  # directions tried at each move
_POLISHING_STEPS = 6
# Log ratios that are forgiven. A lenient cost finds the basin, and lets shadows count before brightness is right.
_WIDE_TOLERANCE = 0.15
_MIDDLE_TOLERANCE = 0.03
_FINE_TOLERANCE = 0.005
_SUN_RADII = 0.1, 0.25  # radians, tried for soft shadows
_LEAST_SAVING = 1e-4  # in the cost
_WORTH_A_CHANGE = 0.08  # of the cost that the sun explains, for it to be soft or to cast no shadows

# What is believed without evidence. Weights are in the contrasts' cost, for a squared difference of one.
_USUAL_SKY = 0.5
_SKY_PRIOR_WEIGHT = 0.006
_SUN_PRIOR_WEIGHT = 7e-4
_USUAL_RISE = 0.8  # of the usual sun, over the direction to the camera
_DIRECTION_PRIOR_WEIGHT = 0.015  # at right angles to it
_OVERSHOOT = 1.5  # reweighted least squares takes steps that are too short


@dataclass(frozen=True)
class Sun:
    """A white matte surface shows 1 + `sky` × the share of sky above it + `strength` × its response to the `lamp`."""

    smoothing: Smoothing
    lamp: Lamp
    sky: float = _USUAL_SKY
    strength: float = 1.0
    cost: float = np.inf


@dataclass(frozen=True)
class SunFit:
    """A sun, and how far to believe it."""

    sun: Sun
    confirmed: float  # what it takes off the cost of even light, over what it would if the picture were its shading


def find_sun(contrasts: Contrasts) -> SunFit:
    """The sun that best explains the `contrasts`."""
    front, usual = _front_and_usual(contrasts)
    scan, rough, fine = (
        {name: _Search(pairs, name, usual) for name in pairs.receivers}
        for pairs in (contrasts.first(_SCAN_PAIRS), contrasts.first(_SEARCH_PAIRS), contrasts)
    )
    found = []
    for start in _scan(list(scan.values()), front):
        search = rough[start.smoothing]
        sun = search.polished(search.pattern_search(start, _WIDE_STEPS, _WIDE_TOLERANCE), _MIDDLE_TOLERANCE)
        found.append(search.polished(search.pattern_search(sun, _MIDDLE_STEPS, _MIDDLE_TOLERANCE), _FINE_TOLERANCE))
    # The faint steps between a scan's facets are lost on a lenient cost, but they lead the way from anywhere.
    found += [search.polished(Sun(name, Lamp(usual)), _FINE_TOLERANCE) for name, search in rough.items()]
    best = _cheapest(fine[sun.smoothing].best_of(sun, [sun.lamp], _FINE_TOLERANCE) for sun in found)
    best = _cheapest(search.polished(best, _FINE_TOLERANCE) for search in fine.values())
    best = rough[best.smoothing].softened(best)
    search = fine[best.smoothing]
    if not best.lamp.radius:
        best = search.pattern_search(best, _FINE_STEPS, _FINE_TOLERANCE)
    return search.confirmation(search.polished(best, _FINE_TOLERANCE))


def _front_and_usual(contrasts: Contrasts) -> tuple[Array, Array]:
    """Towards the camera, and towards the usual sun."""
    front = unit(contrasts.towards_camera.mean(0))
    return front, unit(front + np.array([0, _USUAL_RISE, 0]))


def _cheapest(suns: Iterable[Sun]) -> Sun:
    return min(suns, key=lambda sun: sun.cost)


@dataclass(frozen=True)
class _Search:
    """For one way of smoothing the normals."""

    contrasts: Contrasts
    smoothing: Smoothing
    usual: Array  # [3], towards the usual sun

    @property
    def receivers(self) -> Receivers:
        return self.contrasts.receivers[self.smoothing]

    @cached_property
    def sky(self) -> Array:
        """[2, M]."""
        return self.receivers.fill[:, 1].reshape(2, -1).astype(np.float32)

    def responses(self, lamps: list[Lamp]) -> Array:
        """[K, 2, M]."""
        return np.array([self.receivers.response(lamp) for lamp in lamps], np.float32).reshape(len(lamps), 2, -1)

    def fitted(self, sun: Sun, lamps: list[Lamp], responses: Array, tolerance: float, steps: int) -> list[Sun]:
        """The `sun` with each of `lamps` in turn, and with the strengths that then suit it."""
        basis = np.stack([np.broadcast_to(self.sky, responses.shape), responses], 1)
        mix = np.tile(np.array([sun.sky, sun.strength], np.float32), (len(lamps), 1))
        for _ in range(steps):
            mix = self._stepped(basis, mix, tolerance).clip(0)
        sky, strength = mix.T
        cost = self.contrasts.cost(_shading(basis, mix), tolerance)
        cost = cost + _SKY_PRIOR_WEIGHT * (sky - _USUAL_SKY) ** 2 + _SUN_PRIOR_WEIGHT * strength**2
        cost += _DIRECTION_PRIOR_WEIGHT * (1 - np.array([lamp.direction for lamp in lamps]) @ self.usual)
        return [Sun(self.smoothing, *own) for own in zip(lamps, sky.tolist(), strength.tolist(), cost, strict=True)]

    def best_of(self, sun: Sun, lamps: list[Lamp], tolerance: float, steps: int = 2) -> Sun:
        return _cheapest(self.fitted(sun, lamps, self.responses(lamps), tolerance, steps))

    def pattern_search(self, sun: Sun, radii_deg: tuple[float, ...], tolerance: float) -> Sun:
        """Pattern search on the direction, since the edges of shadows give no gradient."""
        sun = self.best_of(sun, [sun.lamp], tolerance)
        for radius in radii_deg:
            for attempt in range(3):
                around = sun.lamp.ring(np.radians(radius), _RING, attempt + radius)
                trial = self.best_of(sun, [replace(sun.lamp, direction=own) for own in around], tolerance)
                if trial.cost >= sun.cost:
                    break
                sun = trial
        return sun

    def polished(self, sun: Sun, tolerance: float) -> Sun:
        """Gauss-Newton on the direction too, with the shadows held still."""
        best = self.best_of(sun, [sun.lamp], tolerance, 0)
        for _ in range(2):
            is_lit = self.responses([best.lamp]) > 0
            normals = self.receivers.normals.T.reshape(3, 2, -1).astype(np.float32)
            basis = np.concatenate([self.sky[None], is_lit * normals])[None]
            mix = np.r_[best.sky, best.strength * best.lamp.direction][None].astype(np.float32)
            for _ in range(_POLISHING_STEPS):
                mix = self._stepped(basis, mix, tolerance)
                mix[:, 0] = mix[:, 0].clip(0)
            lamp = replace(best.lamp, direction=unit(mix[0, 1:].astype(float)))
            moved = replace(best, sky=float(mix[0, 0]), strength=float(length(mix[0, 1:])))
            best = _cheapest([best, self.best_of(moved, [lamp], tolerance)])
        return best

    def softened(self, sun: Sun) -> Sun:
        """With soft shadows or none, if that explains clearly more."""
        sun = self.best_of(sun, [sun.lamp], _MIDDLE_TOLERANCE)
        lamps = [replace(sun.lamp, shadows=False), *(replace(sun.lamp, radius=radius) for radius in _SUN_RADII)]
        trial = self.best_of(sun, lamps, _MIDDLE_TOLERANCE, 4)
        even = float(self.contrasts.cost_of_errors(self.contrasts.step, _MIDDLE_TOLERANCE))
        if trial.cost > sun.cost - _WORTH_A_CHANGE * max(even - sun.cost, 0) - _LEAST_SAVING:
            return sun
        return self.pattern_search(self.polished(trial, _MIDDLE_TOLERANCE), _MIDDLE_STEPS, _MIDDLE_TOLERANCE)

    def confirmation(self, sun: Sun) -> SunFit:
        contrasts = self.contrasts
        errors = contrasts.errors(1 + sun.sky * self.sky + sun.strength * self.responses([sun.lamp])[0])
        even, left, predicted, none = contrasts.cost_of_errors(
            np.stack([contrasts.step, errors, contrasts.step - errors, 0 * errors]), _FINE_TOLERANCE
        )
        return SunFit(sun, float((even - left) / (predicted - none + 1e-6)))

    def _stepped(self, basis: Array, mix: Array, tolerance: float) -> Array:
        """One step on each `mix` [K, C] of its `basis` [K, C, 2, M]: the sky's response, then the sun's."""
        shading = _shading(basis, mix)
        errors = self.contrasts.errors(shading)
        relative = basis / shading[:, None]
        slope = relative[:, :, 0] - relative[:, :, 1]
        weighted = slope * self.contrasts.irls_weights(errors, tolerance)[:, None]
        prior_weight = np.r_[_SKY_PRIOR_WEIGHT, np.full(mix.shape[1] - 1, _SUN_PRIOR_WEIGHT)]
        unusual = mix - np.eye(mix.shape[1])[0] * _USUAL_SKY
        downhill = weighted @ errors[..., None] - (prior_weight * unusual)[..., None]
        step = np.linalg.solve(weighted @ slope.mT + np.diag(prior_weight), downhill)[..., 0]
        return (mix + _OVERSHOOT * step).astype(np.float32)


def _shading(basis: Array, mix: Array) -> Array:
    """[K, 2, M]."""
    return 1 + np.maximum(mix[:, None] @ basis.reshape(*mix.shape, -1), 0).reshape(len(mix), 2, -1)


def _scan(searches: list[_Search], front: Array) -> list[Sun]:
    """The most promising suns of all, well apart."""
    directions = sphere_directions(_DIRECTIONS)
    directions = directions[directions @ front > _BEHIND]
    lamps = [Lamp(direction) for direction in directions]
    # Shadows hardly depend on the smoothing, so they are traced once, with the smoothest normals.
    is_lit = searches[-1].responses(lamps) > 0
    trials: list[Sun] = []
    for search in searches:
        cosine = (directions @ search.receivers.normals.T).clip(0).astype(np.float32).reshape(is_lit.shape)
        trials += search.fitted(Sun(search.smoothing, lamps[0]), lamps, is_lit * cosine, _WIDE_TOLERANCE, 2)
    starts: list[Sun] = []
    for trial in sorted(trials, key=lambda trial: trial.cost):
        if all(trial.lamp.direction @ start.lamp.direction < _OTHER_SUN for start in starts):
            starts.append(trial)
        if len(starts) == _STARTS:
            break
    return starts
