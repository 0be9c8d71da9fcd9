"""What the de-lighting network is told about each region of a picture, and about pairs of regions.

The weights were trained on exactly these features, scales included: a change here needs a new training run.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from texbender.arrays import Array, dot, length, sphere_directions, sum_by, unit
from texbender.recovery.light.pairs import Pairs
from texbender.recovery.light.regions import DARK, REGIONS, Pixels, Regions, tone_of
from texbender.recovery.light.survey import FLOOR, MESH, SKY, Backdrop, Met, Survey, filled, shown_at

_SIDEWAYS = 0, 3, 5, 8, 18, 24  # the columns that change sign in a mirror
_DIRECTIONS = 72  # in which each region looks for light
_LAMP_STEPS = 25
_HUE_TOLERANCE = 0.03  # in shares of the tone's sum
_CLIPPED = 0.93  # linear


@dataclass(frozen=True)
class Clues:
    """N regions with K links each. In training, every array has a batch axis in front."""

    colours: Array  # [N, 6, 3] linear: the region's, its bounce light, its mirror image, floor, backdrop, white
    features: Array  # [N, C], the same whichever way round the channels are
    basis: Array  # [N, C]: functions of the geometry that log shading tends to follow
    place: Array  # [N, 6]: regions that are near in this space get like light
    area: Array  # [N], summing to one
    link: Array  # [N, K]: the region at the other end
    link_features: Array  # [N, K, C]


@dataclass(frozen=True)
class Outlook:
    """What each region sees around it, in D directions."""

    directions: Array  # [D, 3]
    lit: Array  # [N, D]: the cosine, or zero where the mesh is in the way
    shares: Array  # [N, 3] of sky, floor and mesh, weighted by the cosine
    bounce: Array  # [N, 3]: light from the floor and the mesh, as far as the picture shows them
    nearness: Array  # [N]: the share taken by mesh that is close by


@dataclass(frozen=True)
class _Scene:
    survey: Survey
    picture: Array  # [H, W, 3] linear
    backdrop: Backdrop | None

    def colour_of(self, met: Met) -> Array:
        """[P, 3]: what rays bring back, by the picture. Zero where it cannot tell."""
        colour = np.zeros((len(met.kind), 3), np.float32)
        colour[met.kind == MESH] = shown_at(self.survey.camera, self.picture, met.points[met.kind == MESH])
        if self.backdrop:
            on = met.kind == FLOOR
            colour[on] = shown_at(self.backdrop.camera, self.backdrop.colour, met.points[on])
        return colour


def mirror(values: Any) -> None:
    """Change `Clues.features` or `Clues.basis`, an array or a tensor, to those of the mirrored picture."""
    values[..., [column for column in _SIDEWAYS if column < values.shape[-1]]] *= -1


def gather_clues(
    survey: Survey, picture: Array, usable: Array, backdrop: Backdrop | None
) -> tuple[Regions, Outlook, Clues]:
    """From a linear `picture` [H, W, 3] of the `survey`'s size, at those of its points that `usable` numbers."""
    pixel = survey.pixel[usable]
    pixels = Pixels(picture.reshape(-1, 3)[pixel], survey.at.points[usable], survey.receivers.normals[usable])
    regions = Regions.find(survey, pixels)
    known = np.zeros(survey.shape, bool)
    known.flat[pixel] = True
    scene = _Scene(survey, filled(picture, known), backdrop)
    middle = usable[regions.middle]
    outlook = _look_around(scene, survey.receivers.origins[middle], regions.means.normals)
    mirror = scene.colour_of(survey.in_mirror)[usable]
    mirror_kind = np.eye(3)[survey.in_mirror.kind[usable]]
    colours = np.stack([regions.means.colour, outlook.bounce, regions.mean(mirror), *_surroundings(scene)], 1)
    level = np.log(colours.mean(2) + DARK)

    link = _choose_links(regions, survey.mirrored[middle])
    lamps = _rough_shading(regions, outlook, link)
    normals = regions.means.normals @ survey.frame.T
    points = regions.means.points @ survey.frame.T - [0, survey.floor_height + 0.5, 0]
    x, y, z = normals.T
    facing = dot(regions.means.normals, survey.at.towards_camera[middle])
    basis = np.column_stack(
        [
            normals,
            np.c_[x * y, y * z, x * z, x * x - z * z, y * y - 1 / 3] * 1.5,
            outlook.lit @ outlook.directions @ survey.frame.T * 4 / _DIRECTIONS,
            np.log(1.1 - outlook.shares[:, MESH]),
            np.log(0.15 + outlook.shares[:, SKY]),
            outlook.shares[:, FLOOR],
            outlook.nearness,
            (1 - facing.clip(0, 1)) ** 3,
            regions.mean(mirror_kind)[:, 1:],
            points,
            (level[:, 1:3] - regions.area @ level[:, 1:3]) / 2,
            2 * lamps,
        ]
    )
    steps = _Steps.between(survey, pixel, pixels)
    face = survey.at.face[middle]
    features = np.column_stack(
        [
            basis,
            survey.mirrored[middle] @ survey.frame.T,
            facing,
            _inner_features(regions, pixels, mirror, steps),
            np.log(regions.area * REGIONS + 0.05),
            np.log(_region_share(regions, survey.surface.patch[face])) / 3,
            np.log(_region_share(regions, survey.surface.part[face])) / 3,
            np.full(REGIONS, backdrop is not None),
        ]
    )
    traits = np.c_[level[:, 0], lamps, level[:, 2] / 2, outlook.shares[:, MESH] * 3]
    link_features = _link_features(regions, link, traits, steps, survey.surface.patch[face], survey.surface.part[face])
    arrays = colours, features, basis, np.c_[points * 2.5, normals * 1.8], regions.area
    floats = [array.astype(np.float32) for array in arrays]
    return regions, outlook, Clues(*floats, link, link_features.astype(np.float32))  # type: ignore[call-arg]


def _look_around(scene: _Scene, origins: Array, normals: Array) -> Outlook:
    directions = sphere_directions(_DIRECTIONS) @ scene.survey.frame
    cosine = (normals @ directions.T).clip(0)
    region, direction = np.nonzero(cosine)
    met = scene.survey.trace(origins[region], directions[direction])
    weight = (cosine / (cosine.sum(1, keepdims=True) + 1e-9))[region, direction]
    close = (met.kind == MESH) * np.exp(-length(met.points - origins[region]) / 0.15)
    sums = sum_by(region, weight[:, None] * np.c_[np.eye(3)[met.kind], scene.colour_of(met), close], REGIONS)
    cosine[region, direction] *= met.kind != MESH
    return Outlook(directions, cosine, sums[:, :3], sums[:, 3:6], sums[:, 6])


def _surroundings(scene: _Scene) -> Array:
    """[3, N, 3]: the floor round the object, the whole backdrop, and its brightest parts. They hint at the light."""
    found = np.zeros((3, 3))
    if backdrop := scene.backdrop:
        turn = np.arange(24) * np.pi / 12
        ring = np.c_[np.sin(turn), np.full(len(turn), scene.survey.floor_height), np.cos(turn)] @ scene.survey.frame
        around = backdrop.colour[backdrop.outside]
        brightest = around[around.sum(1) >= np.quantile(around.sum(1), 0.95)]
        found = np.stack(
            [part.mean(0) for part in (shown_at(backdrop.camera, backdrop.colour, ring), around, brightest)]
        )
    return np.repeat(found[:, None], REGIONS, 1)


def _region_share(regions: Regions, group: Array) -> Array:
    """[N]: the share of the picture that each region's `group` takes."""
    _, number = np.unique(group, return_inverse=True)
    return np.bincount(number, regions.area + 1e-4)[number]


def _hue(colour: Array) -> Array:
    tone = tone_of(colour)
    return tone / tone.sum(-1, keepdims=True)


def _choose_links(regions: Regions, mirrored: Array) -> Array:
    """[N, K]: neighbours, regions that may share a base colour under other light, and those under like light."""

    def apart(keys: Array) -> Array:
        keys = keys.astype(np.float32)
        square = dot(keys, keys)
        return np.sqrt(np.maximum(square[:, None] + square - 2 * keys @ keys.T, 0))

    space = apart(regions.means.points)
    hue = apart(_hue(regions.means.colour))
    slope = apart(regions.means.normals)
    brightness = apart(np.log(regions.means.colour.mean(1, keepdims=True) + DARK))
    chance = np.random.default_rng(0).random(space.shape, np.float32)
    searches = [
        (4, space + 0.02 * slope),
        (2, space + 6 * hue + 0.15 * brightness),
        (2, space + 8 * hue - 0.3 * np.minimum(slope, 1)),
        (1, 0.3 * space + apart(mirrored) + 3 * hue),
        (2, 0.3 * space + 10 * hue + 0.1 * brightness + 3 * chance),
        (1, 8 * hue + 5 * chance.T),
    ]
    taken = 1e3 * np.eye(REGIONS, dtype=np.float32) + 1e2 * (regions.area == 0).astype(np.float32)
    links = []
    for count, distance in searches:
        for _ in range(count):
            links.append((distance + taken).argmin(1))
            taken[np.arange(REGIONS), links[-1]] = 1e3
    return np.stack(links, 1)


def _rough_shading(regions: Regions, outlook: Outlook, link: Array) -> Array:
    """[N]: centred log shading under the lamps that best even out linked regions of one hue."""
    colour = regions.means.colour
    a = np.repeat(np.arange(REGIONS), link.shape[1])
    b = link.ravel()
    hue = _hue(colour)
    weight = np.exp(-((length(hue[a] - hue[b]) / _HUE_TOLERANCE) ** 2)) * np.sqrt(regions.area[a] * regions.area[b])
    log_level = np.log(colour.mean(1) + DARK)
    pairs = Pairs(a, b, weight / (weight.sum() + 1e-30), log_level)
    responses = np.c_[np.ones(REGIONS), outlook.lit]
    start = np.r_[0.3, np.full(_DIRECTIONS, 2.8 / _DIRECTIONS)]
    shading = np.log(responses @ pairs.strengths(responses, start, _LAMP_STEPS))
    return shading - regions.area @ shading


@dataclass(frozen=True)
class _Steps:
    """Pairs of pixels that lie side by side."""

    a: Array
    b: Array
    rise: Array  # in log brightness
    hue: Array
    turn: Array  # the difference between their normals

    @classmethod
    def between(cls, survey: Survey, pixel: Array, pixels: Pixels) -> "_Steps":
        number = np.full(survey.shape, -1)
        number.flat[pixel] = np.arange(len(pixel))
        a = np.r_[number[:, :-1].ravel(), number[:-1].ravel()]
        b = np.r_[number[:, 1:].ravel(), number[1:].ravel()]
        a, b = (end[(a >= 0) & (b >= 0)] for end in (a, b))
        level = np.log(pixels.colour.mean(1) + DARK)
        hue = _hue(pixels.colour)
        return cls(a, b, level[b] - level[a], length(hue[b] - hue[a]), length(pixels.normals[b] - pixels.normals[a]))


def _inner_features(regions: Regions, pixels: Pixels, mirror: Array, steps: _Steps) -> Array:
    """[N, C]: how the picture varies within and just around each region, and whether that follows a reflection."""
    label = regions.label
    level = np.log(pixels.colour.mean(1) + DARK)
    offset = level - regions.mean(level[:, None])[label, 0]
    hue = length(_hue(pixels.colour) - _hue(regions.means.colour)[label])
    curve = length(pixels.normals - regions.means.normals[label])
    spread = regions.mean(np.c_[np.abs(offset), hue, curve, pixels.colour.max(1) > _CLIPPED])

    def by_step(values: Array, weight: Array) -> Array:
        rows = np.c_[values, np.ones(len(values))] * weight[:, None]
        sums = sum_by(label[steps.a], rows, REGIONS) + sum_by(label[steps.b], rows, REGIONS)
        return sums[:, :-1] / (sums[:, -1:] + 0.5)

    rise = np.abs(steps.rise)
    smooth = steps.turn < 0.3
    flat = by_step(np.c_[np.minimum(rise, 0.05), rise, steps.hue], steps.turn < 0.03)
    curved = by_step(np.c_[rise, steps.hue, steps.turn], smooth & (steps.turn >= 0.03))
    creased = by_step(np.c_[rise, steps.hue], ~smooth)
    # A reflection repeats the steps of what it mirrors, in brightness and in hue.
    own = np.log(pixels.colour + DARK)
    image = np.log(mirror + DARK)
    own, image = (np.tanh(3 * (values[steps.b] - values[steps.a])) for values in (own, image))
    own_hue, image_hue = (values - values.mean(1, keepdims=True) for values in (own, image))
    products = [dot(own, image), dot(image, image), dot(own_hue, image_hue), dot(image_hue, image_hue)]
    echo = by_step(np.stack(products, 1), smooth)
    sizes = np.c_[spread[:, :3] * [1, 5, 1], flat * [1, 1, 5], curved * [1, 5, 1], creased * [1, 5], echo[:, 1::2]]
    follows = echo[:, ::2] / (echo[:, 1::2] + [0.1, 0.02])
    return np.c_[np.log(sizes + 0.005) / 1.5 + 2, spread[:, 3], np.tanh(3 * follows)]


def _link_features(regions: Regions, link: Array, traits: Array, steps: _Steps, patch: Array, part: Array) -> Array:
    """[N, K, C]. The first two `traits` [N, C] are log brightness, and the rough shading."""
    own = np.arange(REGIONS)[:, None]
    means = regions.means
    offset = means.points[link] - means.points[own]
    turn = means.normals[link] - means.normals[own]
    change = traits[link] - traits[own]
    hue = _hue(means.colour)
    # Paint changes at once at a border, while shade builds up across both regions.
    slot = np.full((REGIONS, REGIONS), link.size)
    slot[own, link] = np.arange(link.size).reshape(link.shape)
    a, b = regions.label[steps.a], regions.label[steps.b]
    rows = np.c_[np.ones(len(a)), steps.rise, steps.hue, steps.turn]
    sums = sum_by(slot[a, b], rows, link.size + 1) + sum_by(slot[b, a], rows * [1, -1, 1, 1], link.size + 1)
    border, rise, hue_step, crease = sums[:-1].T.reshape(4, *link.shape)
    rise, hue_step, crease = (values / np.maximum(border, 1) for values in (rise, hue_step, crease))
    sizes = [
        np.abs(change[..., 0]),
        np.abs(change[..., 0] - change[..., 1]),
        5 * length(hue[link] - hue[own]),
        length(offset),
        length(turn),
        np.abs(dot(offset, means.normals[own])),
        np.abs(rise),
        5 * hue_step,
    ]
    others = [
        np.log1p(border),
        crease,
        np.tanh(rise * change[..., 0] / (change[..., 0] ** 2 + 0.003)),
        dot(unit(offset), turn),
        patch[link] == patch[own],
        part[link] == part[own],
    ]
    return np.concatenate([np.log(np.stack(sizes, 2) + 0.015) / 1.3 + 1.6, np.stack(others, 2), change], 2)
