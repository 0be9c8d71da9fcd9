"""What the de-lighting network is given about each region of a picture, and about pairs of regions.

The weights were trained on exactly these features, scales included: a change here needs a new training run.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from texbender.appearance.gbuffer import FLOOR, MESH, SKY, Backdrop, GBuffer, RayEnds, filled, shown_at
from texbender.appearance.regions import DARK, REGIONS, Pixels, Regions, tone_of
from texbender.appearance.transport import DIRECTIONS, Lobes
from texbender.arrays import Array, dot, length, sum_by, unit

_SIDEWAYS = 0, 3, 5, 8, 18, 24  # the columns that change sign in a mirror
_CLIPPED = 0.93  # linear
_NEARBY = 0.15  # mesh radii, for mesh that a ray meets
_RING_POINTS = 24  # on the floor round the object
_BRIGHTEST = 0.95  # a quantile of the backdrop
_PALEST = 0.93  # and one of the object, by its darkest channel
_FLAT_TURN = 0.03  # between neighbouring pixels' normals
_CREASE_TURN = 0.3
_FAINT_RISE = 0.05  # a log ratio between neighbouring pixels
_TAKEN = 1e3  # a distance that keeps a region from being linked again
_EMPTY = 1e2  # and one that keeps it from being linked unless no other is left

# These bring the features to about unit size. Offsets keep logarithms and quotients finite.
_QUADRATIC_GAIN = 1.5
_HUE_GAIN = 5
_PLACE_GAIN = 2.5
_SLOPE_GAIN = 1.8
_OPEN_OFFSET = 1.1
_SKY_OFFSET = 0.15
_AREA_OFFSET = 0.05
_LEAST_AREA = 1e-4
_ECHO_OFFSETS = [0.1, 0.02]  # of brightness, and of hue
_CHANGE_OFFSET = 0.003
_INNER_LOG = 0.005, 1.5, 2  # log(x + the first) / the second + the third
_LINK_LOG = 0.015, 1.3, 1.6


@dataclass(frozen=True)
class _LinkSearch:
    """Finds the nearest regions by a weighted sum of distances."""

    count: int
    space: float = 0
    hue: float = 0
    brightness: float = 0
    slope: float = 0
    other_slope: float = 0  # a reward, for a difference up to one
    reflection: float = 0  # between the directions that the two mirror
    chance: float = 0
    other_chance: float = 0


_LINK_SEARCHES = (
    _LinkSearch(4, space=1, slope=0.02),  # neighbours
    _LinkSearch(2, space=1, hue=6, brightness=0.15),  # the same paint near by
    _LinkSearch(2, space=1, hue=8, other_slope=0.3),  # the same paint under other light
    _LinkSearch(1, space=0.3, hue=3, reflection=1),  # the same reflection
    _LinkSearch(2, space=0.3, hue=10, brightness=0.1, chance=3),  # the same paint further off
    _LinkSearch(1, hue=8, other_chance=5),  # and anywhere
)


@dataclass(frozen=True)
class RegionFeatures:
    """N regions with K links each. In training, every array has a batch axis in front."""

    # Linear: the region's; bounce light by each lobe; floor, backdrop and its brightest parts; the object's palest.
    colours: Array  # [N, 8, 3]
    transfer: Array  # [N, 3, L], as `Lobes.transfer` gives it
    fresnel: Array  # [N, 2, 2]
    features: Array  # [N, C], the same whichever way round the channels are
    basis: Array  # [N, C]: functions of the geometry that log shading tends to follow
    place: Array  # [N, 6]: regions that are near in this space get like light
    area: Array  # [N], summing to one
    link: Array  # [N, K]: the region at the other end
    link_features: Array  # [N, K, C]


@dataclass(frozen=True)
class Surroundings:
    """What each region sees around it, in D directions."""

    directions: Array  # [D, 3]
    lobes: Lobes
    is_open: Array  # [N, D]: whether the mesh is out of the way
    shares: Array  # [N, 3] of sky, floor and mesh, weighted by the cosine
    bounce: Array  # [N, 3, 3]: by each lobe, light from the floor and the mesh, as far as the picture shows them
    nearness: Array  # [N]: the share taken by mesh that is close by


@dataclass(frozen=True)
class _Scene:
    gbuffer: GBuffer
    picture: Array  # [H, W, 3] linear
    backdrop: Backdrop | None

    def colour_of(self, ends: RayEnds) -> Array:
        """[P, 3]: what rays bring back, by the picture. Zero where it cannot tell."""
        colour = np.zeros((len(ends.kind), 3), np.float32)
        colour[ends.kind == MESH] = shown_at(self.gbuffer.camera, self.picture, ends.points[ends.kind == MESH])
        if self.backdrop:
            on = ends.kind == FLOOR
            colour[on] = shown_at(self.backdrop.camera, self.backdrop.colour, ends.points[on])
        return colour


def mirror(values: Any) -> None:
    """Change `values`, the features or the basis as an array or a tensor, to those of the mirrored picture."""
    values[..., [column for column in _SIDEWAYS if column < values.shape[-1]]] *= -1


def region_features(
    gbuffer: GBuffer, picture: Array, usable: Array, backdrop: Backdrop | None, misfit: float
) -> tuple[Regions, Surroundings, RegionFeatures]:
    """Cut a picture into regions, and describe them.

    Args:
        gbuffer: What the picture shows of the mesh.
        picture: [H, W, 3] linear, at that size.
        usable: The numbers of the points to use.
        backdrop: What stands around the object, if the picture shows that.
        misfit: From 0, where the mesh has the object's very shape, to 1, where it is only similar.

    Returns:
        The regions, what each has around it, and the network's input.
    """
    pixel = gbuffer.pixel[usable]
    pixels = Pixels(picture.reshape(-1, 3)[pixel], gbuffer.at.points[usable], gbuffer.receivers.normals[usable])
    regions = Regions.find(gbuffer, pixels)
    known = np.zeros(gbuffer.shape, bool)
    known.flat[pixel] = True
    scene = _Scene(gbuffer, filled(picture, known), backdrop)
    middle = usable[regions.middle]
    surroundings = _look_around(scene, gbuffer.receivers.origins[middle], regions.means.normals)
    reflected = scene.colour_of(gbuffer.in_mirror)[usable]
    mirror_kind = np.eye(3)[gbuffer.in_mirror.kind[usable]]
    diffuse, _, rough = surroundings.bounce.transpose(1, 0, 2)
    darkest = pixels.colour.min(1)
    palest = np.tile(pixels.colour[darkest >= np.quantile(darkest, _PALEST)].mean(0), (REGIONS, 1))
    # Every pixel's mirror image tells more of a glossy reflection than a region's few directions do.
    own = regions.means.colour, diffuse, regions.mean(reflected), rough
    colours = np.stack([*own, *_backdrop_colours(scene), palest], 1)
    transfer = surroundings.lobes.transfer(surroundings.is_open)
    level = np.log(colours.mean(2) + DARK)

    link = _choose_links(regions, gbuffer.mirrored[middle])
    skylight = np.log(_SKY_OFFSET + transfer[:, 0, : len(DIRECTIONS) // 2].sum(1))
    normals = regions.means.normals @ gbuffer.frame.T
    points = regions.means.points @ gbuffer.frame.T - [0, gbuffer.floor_height + 0.5, 0]
    facing = dot(regions.means.normals, gbuffer.at.towards_camera[middle])
    basis = np.column_stack(
        [
            normals,
            _quadratic_harmonics(normals),
            transfer[:, 0, : len(DIRECTIONS)] @ DIRECTIONS,
            np.log(_OPEN_OFFSET - surroundings.shares[:, MESH]),
            np.log(_SKY_OFFSET + surroundings.shares[:, SKY]),
            surroundings.shares[:, FLOOR],
            surroundings.nearness,
            (1 - facing.clip(0, 1)) ** 3,
            regions.mean(mirror_kind)[:, 1:],
            points,
            (level[:, 1:3] - regions.area @ level[:, 1:3]) / 2,
            skylight,
        ]
    )
    steps = _Steps.between(gbuffer, pixel, pixels)
    face = gbuffer.at.face[middle]
    features = np.column_stack(
        [
            basis,
            gbuffer.mirrored[middle] @ gbuffer.frame.T,
            facing,
            _inner_features(regions, pixels, reflected, steps),
            np.log(regions.area * REGIONS + _AREA_OFFSET),
            np.log(_region_share(regions, gbuffer.surface.patch[face])) / 3,
            np.log(_region_share(regions, gbuffer.surface.part[face])) / 3,
            np.full(REGIONS, backdrop is not None),
            np.full(REGIONS, misfit),
        ]
    )
    traits = np.c_[level[:, 0], skylight, level[:, 2] / 2, surroundings.shares[:, MESH] * 3]
    link_features = _link_features(
        regions, link, traits, steps, gbuffer.surface.patch[face], gbuffer.surface.part[face]
    )
    place = np.c_[points * _PLACE_GAIN, normals * _SLOPE_GAIN]
    arrays = colours, transfer, surroundings.lobes.fresnel, features, basis, place, regions.area
    floats = [array.astype(np.float32) for array in arrays]
    return regions, surroundings, RegionFeatures(*floats, link, link_features.astype(np.float32))  # type: ignore[call-arg]


def _quadratic_harmonics(normals: Array) -> Array:
    x, y, z = normals.T
    return np.c_[x * y, y * z, x * z, x * x - z * z, y * y - 1 / 3] * _QUADRATIC_GAIN


def _look_around(scene: _Scene, origins: Array, normals: Array) -> Surroundings:
    gbuffer = scene.gbuffer
    directions = DIRECTIONS @ gbuffer.frame
    lobes = Lobes.of(normals, gbuffer.camera.position - origins, directions)
    region, direction = np.nonzero(lobes.weights[:, 0])
    ends = gbuffer.trace(origins[region], directions[direction])
    close = (ends.kind == MESH) * np.exp(-length(ends.points - origins[region]) / _NEARBY)
    met = np.zeros((REGIONS, len(directions), 7))
    met[region, direction] = np.c_[np.eye(3)[ends.kind], scene.colour_of(ends), close]
    sums = lobes.weights @ met
    return Surroundings(directions, lobes, met[..., MESH] == 0, sums[:, 0, :3], sums[..., 3:6], sums[:, 0, 6])


def _backdrop_colours(scene: _Scene) -> Array:
    """[3, N, 3]: the floor round the object, the whole backdrop, and its brightest parts. They hint at the light."""
    found = np.zeros((3, 3))
    if backdrop := scene.backdrop:
        turn = np.arange(_RING_POINTS) * np.pi / (_RING_POINTS / 2)
        ring = np.c_[np.sin(turn), np.full(len(turn), scene.gbuffer.floor_height), np.cos(turn)] @ scene.gbuffer.frame
        around = backdrop.colour[backdrop.outside]
        brightest = around[around.sum(1) >= np.quantile(around.sum(1), _BRIGHTEST)]
        found = np.stack(
            [part.mean(0) for part in (shown_at(backdrop.camera, backdrop.colour, ring), around, brightest)]
        )
    return np.repeat(found[:, None], REGIONS, 1)


def _region_share(regions: Regions, group: Array) -> Array:
    """[N]: the share of the picture that each region's `group` takes."""
    _, number = np.unique(group, return_inverse=True)
    return np.bincount(number, regions.area + _LEAST_AREA)[number]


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
    reflection = apart(mirrored)
    taken = _TAKEN * np.eye(REGIONS, dtype=np.float32) + _EMPTY * (regions.area == 0).astype(np.float32)
    links = []
    for search in _LINK_SEARCHES:
        distance = search.space * space + search.reflection * reflection + search.hue * hue
        distance += search.brightness * brightness + search.slope * slope - search.other_slope * np.minimum(slope, 1)
        distance += search.chance * chance + search.other_chance * chance.T
        for _ in range(search.count):
            links.append((distance + taken).argmin(1))
            taken[np.arange(REGIONS), links[-1]] = _TAKEN
    return np.stack(links, 1)


@dataclass(frozen=True)
class _Steps:
    """Pairs of pixels that lie side by side."""

    a: Array
    b: Array
    rise: Array  # in log brightness
    hue: Array
    turn: Array  # the difference between their normals

    @classmethod
    def between(cls, gbuffer: GBuffer, pixel: Array, pixels: Pixels) -> "_Steps":
        number = np.full(gbuffer.shape, -1)
        number.flat[pixel] = np.arange(len(pixel))
        a = np.r_[number[:, :-1].ravel(), number[:-1].ravel()]
        b = np.r_[number[:, 1:].ravel(), number[1:].ravel()]
        a, b = (end[(a >= 0) & (b >= 0)] for end in (a, b))
        level = np.log(pixels.colour.mean(1) + DARK)
        hue = _hue(pixels.colour)
        return cls(a, b, level[b] - level[a], length(hue[b] - hue[a]), length(pixels.normals[b] - pixels.normals[a]))


def _inner_features(regions: Regions, pixels: Pixels, reflected: Array, steps: _Steps) -> Array:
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
    smooth = steps.turn < _CREASE_TURN
    flat = by_step(np.c_[np.minimum(rise, _FAINT_RISE), rise, steps.hue], steps.turn < _FLAT_TURN)
    curved = by_step(np.c_[rise, steps.hue, steps.turn], smooth & (steps.turn >= _FLAT_TURN))
    creased = by_step(np.c_[rise, steps.hue], ~smooth)
    # A reflection repeats the steps of what it mirrors, in brightness and in hue.
    own = np.log(pixels.colour + DARK)
    image = np.log(reflected + DARK)
    own, image = (np.tanh(3 * (values[steps.b] - values[steps.a])) for values in (own, image))
    own_hue, image_hue = (values - values.mean(1, keepdims=True) for values in (own, image))
    products = [dot(own, image), dot(image, image), dot(own_hue, image_hue), dot(image_hue, image_hue)]
    echo = by_step(np.stack(products, 1), smooth)
    sizes = np.c_[
        spread[:, :3] * [1, _HUE_GAIN, 1],
        flat * [1, 1, _HUE_GAIN],
        curved * [1, _HUE_GAIN, 1],
        creased * [1, _HUE_GAIN],
        echo[:, 1::2],
    ]
    follows = echo[:, ::2] / (echo[:, 1::2] + _ECHO_OFFSETS)
    return np.c_[_log_scaled(sizes, *_INNER_LOG), spread[:, 3], np.tanh(3 * follows)]


def _link_features(regions: Regions, link: Array, traits: Array, steps: _Steps, patch: Array, part: Array) -> Array:
    """[N, K, C]. The first two `traits` [N, C] are log brightness, and log skylight."""
    own = np.arange(REGIONS)[:, None]
    means = regions.means
    offset = means.points[link] - means.points[own]
    turn = means.normals[link] - means.normals[own]
    change = traits[link] - traits[own]
    hue = _hue(means.colour)
    # Paint changes at once at a border, while shade builds up across both regions.
    slot = np.full((REGIONS, REGIONS), link.size)
    slot[own, link] = np.arange(link.size).reshape(link.shape)
    a = regions.label[steps.a]
    b = regions.label[steps.b]
    rows = np.c_[np.ones(len(a)), steps.rise, steps.hue, steps.turn]
    sums = sum_by(slot[a, b], rows, link.size + 1) + sum_by(slot[b, a], rows * [1, -1, 1, 1], link.size + 1)
    border, rise, hue_step, crease = sums[:-1].T.reshape(4, *link.shape)
    rise, hue_step, crease = (values / np.maximum(border, 1) for values in (rise, hue_step, crease))
    sizes = [
        np.abs(change[..., 0]),
        np.abs(change[..., 0] - change[..., 1]),
        _HUE_GAIN * length(hue[link] - hue[own]),
        length(offset),
        length(turn),
        np.abs(dot(offset, means.normals[own])),
        np.abs(rise),
        _HUE_GAIN * hue_step,
    ]
    others = [
        np.log1p(border),
        crease,
        np.tanh(rise * change[..., 0] / (change[..., 0] ** 2 + _CHANGE_OFFSET)),
        dot(unit(offset), turn),
        patch[link] == patch[own],
        part[link] == part[own],
    ]
    return np.concatenate([_log_scaled(np.stack(sizes, 2), *_LINK_LOG), np.stack(others, 2), change], 2)


def _log_scaled(sizes: Array, offset: float, divisor: float, shift: float) -> Array:
    return np.log(sizes + offset) / divisor + shift
