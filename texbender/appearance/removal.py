"""Choose how each picture's light is removed: by the network, by a fitted sun, or by a light that is known."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from texbender.alignment.registration import Registered
from texbender.alignment.view import View
from texbender.appearance.agreement import reconciled
from texbender.appearance.decomposition import Decomposition
from texbender.appearance.lamp_fit import Unlit, divided, estimate_light
from texbender.appearance.lamps import Lamps
from texbender.appearance.metallic_roughness import KnownMetalRough, MetalRoughVotes
from texbender.appearance.white_balance import packaging_chance, white_balance
from texbender.geometry.surface import Surface
from texbender.parallel import in_threads
from texbender.renderers.lighting import Environment


@dataclass(frozen=True)
class Separation:
    """One picture, split into its light and its material."""

    light: Lamps
    unlit: Unlit
    votes: MetalRoughVotes | None  # a photograph's; artwork and plain renders tell only a highlight's roughness


def separate_light(
    surface: Surface,
    pictures: Sequence[Registered],
    views: Sequence[View],
    known: Environment | Lamps | None,
    metal_rough: KnownMetalRough,
) -> list[Separation]:
    """Take the light out of pictures of one object.

    Args:
        surface: The object.
        pictures: Each picture, in register with it.
        views: What each was registered from.
        known: A panorama whose strength is to be fitted, the lamps themselves, or None to estimate the light.
        metal_rough: What the user says of metallic and roughness.

    Returns:
        One separation for each picture.
    """
    if isinstance(known, Lamps):
        return [Separation(known, divided(picture, known), None) for picture in pictures]
    numbers = range(len(pictures))
    is_metal = (metal_rough.metallic or 0) > 0.5  # which no sun explains
    found = in_threads(lambda number: Decomposition.of(surface, pictures[number], views[number], metal_rough), numbers)
    photographs = {number: own for number, own in enumerate(found) if own and (is_metal or own.artwork_odds <= 0)}
    photographs = dict(zip(photographs, reconciled(list(photographs.values()), metal_rough), strict=True))

    def separated(number: int) -> Separation:
        picture = pictures[number]
        photograph = photographs.get(number)
        if photograph is None or known:
            light = estimate_light(surface, picture, known)
            return Separation(light, divided(picture, light), photograph.votes if photograph else None)
        photograph = photograph.under_white()
        return _balanced(picture, Separation(photograph.lamps(), photograph.unlit(picture), photograph.votes))

    return list(in_threads(separated, numbers))


def _balanced(picture: Registered, found: Separation) -> Separation:
    """With white paper made white, as far as the picture shows a printed thing."""
    trusted = picture.trust > 0.5
    printed = packaging_chance(picture.picture, picture.raster.patch[..., 0], trusted)
    if not printed:
        return found
    gain = white_balance(picture.picture[trusted], found.unlit.colour[trusted]) ** printed
    unlit = replace(found.unlit, colour=found.unlit.colour * gain.astype(np.float32))
    return Separation(found.light.scaled(1 / gain), unlit, found.votes and found.votes.exposed(gain))
