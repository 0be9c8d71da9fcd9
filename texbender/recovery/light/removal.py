"""Choose how each picture's light is removed: by the network, by a fitted sun, or by a light that is known."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import cv2
import numpy as np

from texbender.arrays import Array, dot, smoothstep, to_linear
from texbender.parallel import in_threads
from texbender.recovery.alignment import Alignment
from texbender.recovery.finish import FinishVotes, KnownFinish
from texbender.recovery.light.agreement import reconciled
from texbender.recovery.light.estimate import estimate_light
from texbender.recovery.light.lamps import Lamps
from texbender.recovery.light.room import RoomReading, Unlit
from texbender.recovery.light.white import printedness, white_balance
from texbender.recovery.registration import Registered
from texbender.recovery.surface import Surface
from texbender.renderers import brdf
from texbender.renderers.lighting import Environment, ShadingPoints

_LIGHT_POINTS = 6000
_BLINDING_GLARE = 0.15, 0.35  # as a share of the shading: too little of the surface's own colour is left to measure
# By how much one sun explains. With nothing, the picture is flat artwork, and with much, the sun is exact. Between,
# it is a printed or mottled thing, whose pattern the sun can take for shade, and the network has its say too.
_NETWORK_SHARE = (0.012, 0.03, 0.1, 0.2), (0, 0.65, 0.5, 0)


@dataclass(frozen=True)
class Separation:
    """One picture, split into its light and its material."""

    light: Lamps
    unlit: Unlit
    votes: FinishVotes | None  # a photograph's; artwork and plain renders tell only a highlight's roughness

    def exposed(self, gain: Array) -> "Separation":
        """A copy with base colours multiplied by `gain` [3], and the light dimmed to match."""
        unlit = replace(self.unlit, colour=self.unlit.colour * gain.astype(np.float32))
        return Separation(self.light.scaled(1 / gain), unlit, self.votes and self.votes.exposed(gain))


def separate_light(
    surface: Surface,
    pictures: Sequence[Registered],
    alignments: Sequence[Alignment],
    known: Environment | Lamps | None,
    finish: KnownFinish,
) -> list[Separation]:
    """Take the light out of pictures of one object.

    Args:
        surface: The object.
        pictures: Each picture, in register with it.
        alignments: What each was registered from.
        known: A panorama whose strength is to be fitted, the lamps themselves, or None to estimate the light.
        finish: What the user says of metal and gloss.

    Returns:
        One separation for each picture.
    """
    if isinstance(known, Lamps):
        return [Separation(known, _divided(picture, known), None) for picture in pictures]
    numbers = range(len(pictures))
    rooms = list(in_threads(lambda n: RoomReading.of(surface, pictures[n], alignments[n], finish), numbers))
    is_metal = (finish.metallic or 0) > 0.5  # which no sun explains
    photographs = {n: room for n, room in enumerate(rooms) if room and (is_metal or not room.is_drawn)}
    photographs = dict(zip(photographs, reconciled(list(photographs.values()), finish), strict=True))

    def separated(number: int) -> Separation:
        picture = pictures[number]
        photograph = photographs.get(number)
        if photograph and known is None:
            return _by_network(picture, photograph)
        light = _fitted_lamps(surface, picture, known)
        unlit = _divided(picture, light)
        if photograph:
            return Separation(light, unlit, photograph.votes)
        if (room := rooms[number]) and (share := float(np.interp(light.explained, *_NETWORK_SHARE))):
            unlit = _between(unlit, room.whitened().unlit(picture), share)
        return Separation(light, unlit, None)

    return list(in_threads(separated, numbers))


def _by_network(picture: Registered, room: RoomReading) -> Separation:
    whitened = room.whitened()
    found = Separation(whitened.lamps(), whitened.unlit(picture), room.votes)
    trusted = picture.trust > 0.5
    printed = printedness(picture.picture, picture.raster.patch[..., 0], trusted)
    if not printed:
        return found
    return found.exposed(white_balance(picture.picture[trusted], found.unlit.colour[trusted]) ** printed)


def _between(first: Unlit, second: Unlit, share: float) -> Unlit:
    """Their geometric mean, in which the `second` has this `share`."""
    colour = first.colour.clip(0) ** (1 - share) * second.colour.clip(0) ** share
    return Unlit(colour, first.shading ** (1 - share) * second.shading**share, first.usable)


def _fitted_lamps(surface: Surface, registered: Registered, environment: Environment | None) -> Lamps:
    raster = registered.raster
    chosen = _calm_points(registered.picture, registered.trust, raster.patch, raster.slot)
    some = ShadingPoints(*(values[chosen] for values in vars(raster.at).values()))
    colour = to_linear(registered.picture[raster.slot[0][chosen], raster.slot[1][chosen]])
    return estimate_light(surface, some, colour, environment)


def _divided(registered: Registered, light: Lamps) -> Unlit:
    """The picture less the lamps' highlight, over their shading."""
    raster = registered.raster
    colour = to_linear(registered.picture)
    lit = light.illuminate(raster.at)
    per_pixel = np.maximum(raster.cover * raster.factor**2, 1)[..., None]
    shading = np.where(
        raster.cover[..., None] > 0, raster.gridded(lit.diffuse.astype(np.float32)).sum(2) / per_pixel, 1
    )
    usable: Array = np.ones(raster.shape, np.float32)
    if light.highlight:
        facing = dot(lit.normals, raster.at.towards_camera).clip(0, 1)
        scale, bias = brdf.split_sum(facing, light.highlight.roughness).T
        level = brdf.ROUGHNESS_LEVELS.index(light.highlight.roughness)
        reflected = lit.specular[:, level] * (brdf.DIELECTRIC_F0 * scale + bias)[:, None]
        glare = raster.gridded(reflected.astype(np.float32)).sum(2) / per_pixel
        usable = 1 - 0.98 * smoothstep(glare.mean(2) / shading.mean(2), *_BLINDING_GLARE)
        colour = colour - np.minimum(glare, colour.min(2, keepdims=True))
    return Unlit(colour / shading, shading.mean(2), usable)


def _calm_points(picture: Array, trust: Array, patch: Array, slot: tuple[Array, Array, Array]) -> Array:
    """Surface points, in random order, whose pixels lie on one patch and clear of the picture's own edges."""
    row, column, within = slot
    contrast = cv2.morphologyEx(picture, cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8)).max(2)
    mixed = (patch != patch[..., :1]).any(2)
    trouble = (np.minimum(contrast, 0.3) + 0.1 * mixed + 0.1 * (picture.max(2) > 0.995))[row, column]
    candidates = np.flatnonzero((within == 0) & (trust[row, column] > 0.9))
    if len(candidates):
        candidates = candidates[trouble[candidates] <= max(np.quantile(trouble[candidates], 0.6), 0.09)]
    return np.random.default_rng(0).permutation(candidates)[:_LIGHT_POINTS]
