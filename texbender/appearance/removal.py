"""Choose how each picture's light is removed: by the network, by a fitted sun, or by a light that is known."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from texbender.alignment.registration import Registered
from texbender.alignment.view import View
from texbender.appearance.agreement import reconciled
from texbender.appearance.estimate import Unlit, divided, estimate_light
from texbender.appearance.lamps import Lamps
from texbender.appearance.metallic_roughness import FinishVotes, KnownFinish
from texbender.appearance.room import RoomEstimate
from texbender.appearance.white import printedness, white_balance
from texbender.arrays import Array
from texbender.geometry.surface import Surface
from texbender.parallel import in_threads
from texbender.renderers.lighting import Environment

# A sun that fits the facets speaks for a plain render. Even under a room's light, a tenth of its steps are confirmed.
_ODDS_PER_CONFIRMED = 12.0  # log odds, if all are confirmed
_CLEARLY_A_PHOTOGRAPH = -5.0  # log odds of artwork, under which no sun is tried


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
    views: Sequence[View],
    known: Environment | Lamps | None,
    finish: KnownFinish,
) -> list[Separation]:
    """Take the light out of pictures of one object.

    Args:
        surface: The object.
        pictures: Each picture, in register with it.
        views: What each was registered from.
        known: A panorama whose strength is to be fitted, the lamps themselves, or None to estimate the light.
        finish: What the user says of metal and gloss.

    Returns:
        One separation for each picture.
    """
    if isinstance(known, Lamps):
        return [Separation(known, divided(picture, known), None) for picture in pictures]

    def examined(number: int) -> _Examined:
        return _examine(surface, pictures[number], views[number], known, finish)

    numbers = range(len(pictures))
    found = list(in_threads(examined, numbers))
    rooms = {number: own.room for number, own in enumerate(found) if own.room}
    rooms = dict(zip(rooms, reconciled(list(rooms.values()), finish), strict=True))

    def separated(number: int) -> Separation:
        room = rooms.get(number)
        if light := found[number].light:
            return Separation(light, divided(pictures[number], light), room.votes if room else None)
        return _by_network(pictures[number], rooms[number])

    return list(in_threads(separated, numbers))


@dataclass(frozen=True)
class _Examined:
    room: RoomEstimate | None  # of a photograph
    light: Lamps | None  # to divide out, unless the network does that


def _examine(
    surface: Surface, picture: Registered, view: View, environment: Environment | None, finish: KnownFinish
) -> _Examined:
    room = RoomEstimate.of(surface, picture, view, finish)
    if room is None:
        return _Examined(None, estimate_light(surface, picture, environment).light)
    is_metal = (finish.metallic or 0) > 0.5  # which no sun explains
    artwork_odds = -np.inf if is_metal else room.artwork_odds
    if environment:
        return _Examined(None if artwork_odds > 0 else room, estimate_light(surface, picture, environment).light)
    if artwork_odds > 0 or (artwork_odds > _CLEARLY_A_PHOTOGRAPH and not room.looks_glossy):
        fit = estimate_light(surface, picture, needs_facets=artwork_odds <= 0)
        if artwork_odds + _ODDS_PER_CONFIRMED * fit.confirmed > 0:
            return _Examined(None, fit.light)
    return _Examined(room, None)


def _by_network(picture: Registered, room: RoomEstimate) -> Separation:
    whitened = room.whitened()
    found = Separation(whitened.lamps(), whitened.unlit(picture), room.votes)
    trusted = picture.trust > 0.5
    printed = printedness(picture.picture, picture.raster.patch[..., 0], trusted)
    if not printed:
        return found
    return found.exposed(white_balance(picture.picture[trusted], found.unlit.colour[trusted]) ** printed)
