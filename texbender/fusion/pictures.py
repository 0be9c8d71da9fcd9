"""Fuse a few pictures. They overlap little and may each have their own light, so each is de-lit by itself first."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce

import numpy as np

from texbender.appearance.observation import Observation, Seen
from texbender.arrays import Array, dot, smoothstep, to_bytes
from texbender.fusion.blending import FROM_BEHIND
from texbender.fusion.exposure import matching_gains
from texbender.fusion.sharpness import edge_energies, energies_at, relative_blur
from texbender.geometry.surface import Samples, Surface

_PIXEL_BLUR = 2  # pixels; a picture's misregistration adds to this
_BLUR_POWER = 2  # the measure of blur levels off for wide edges, and blur also drags the backdrop in
_COMPARABLE = 0.1  # a confidence; opposite pictures may share only a roof, which both see at a glancing angle
_SELECTIVITY = 12  # a picture's weight is its quality to this power
_LEAST_QUALITY = 0.75  # of the best picture's; a worse one has no weight
# Up to this many pictures, the user's order breaks ties. A later one must be this much better than the one before it
# to take a point, and twice that where its colour clashes with the first's.
_MOST_ORDERED = 3
_CLEARLY_BETTER = 1.3
_CLASH = 0.04, 0.12  # in tone
_BLURRED = 1.3, 1.8  # times the width of a later picture's edges: the first one loses its precedence


@dataclass(frozen=True)
class FusedPictures:
    """V de-lit pictures, at one exposure."""

    observations: list[Observation]
    gains: Array  # [V, 3], which brought them to it
    blur: Array  # [V]: the width of each one's edges, over that of the sharpest

    @classmethod
    def as_they_are(cls, observations: list[Observation]) -> "FusedPictures":
        """The `observations`, taken to be equally exposed and equally sharp."""
        return cls(observations, np.ones((len(observations), 3)), np.ones(len(observations)))

    @classmethod
    def of(cls, observations: list[Observation], surface: Surface, samples: Samples) -> "FusedPictures":
        """The `observations`, compared at `samples` of the `surface`, and exposed as the first is."""
        patch = surface.patch[samples.face]
        seen = [own.look_up(samples.points, samples.normals, patch) for own in observations]
        is_shown = np.array([own.confidence > _COMPARABLE for own in seen])
        is_shown &= ~np.array([surface.is_from_behind(samples, own.camera.position) for own in observations])
        gains = matching_gains(np.array([own.colour for own in seen]), is_shown, observations)
        gains /= gains[0]
        exposed = [own.exposed(gain) for own, gain in zip(observations, gains, strict=True)]
        energies = np.array([_edge_energies(own, samples.points) for own in observations])
        return cls(exposed, gains, relative_blur(energies, is_shown))

    def look_up(self, points: Array, normals: Array, patch: Array, slack: Array | float, side: Array | int) -> Seen:
        """Read each point from the pictures that show it best. See `Evidence.look_up`."""
        seen = [own.look_up(points, normals, patch, slack) for own in self.observations]
        if len(seen) == 1:
            return seen[0]
        colour, confidence, detail = np.zeros((len(points), 3), np.float32), *np.zeros((2, len(points)), np.float32)
        for own, weight, blur in zip(seen, self._weights(seen, points, normals, side), self.blur, strict=True):
            colour += weight[:, None] * own.colour
            detail += weight * own.detail / np.float32(blur)
            np.maximum(confidence, own.confidence, out=confidence)
        return Seen(colour, confidence, detail)

    def shares(self, samples: Samples, patch: Array) -> Array:
        """[V, P]: each picture's part in the colour of the `samples`, which lie on their `patch` [P]."""
        seen = [own.look_up(samples.points, samples.normals, patch) for own in self.observations]
        return self._weights(seen, samples.points, samples.normals, 0)

    def _weights(self, seen: Sequence[Seen], points: Array, normals: Array, side: Array | int) -> Array:
        """[V, P], adding up to one wherever anything is `seen`."""
        quality = np.zeros((len(seen), len(points)), np.float32)
        for number, (own, observation) in enumerate(zip(seen, self.observations, strict=True)):
            width = self.blur[number] ** _BLUR_POWER * (_PIXEL_BLUR + observation.fringe)
            quality[number] = own.confidence * own.detail / width
            if np.any(side):
                quality[number, side * dot(observation.camera.position - points, normals) < 0] *= FROM_BEHIND
            if number and len(seen) <= _MOST_ORDERED:
                both = np.flatnonzero(quality[0] * quality[number])
                apart = np.abs(np.sqrt(own.colour[both]) - np.sqrt(seen[0].colour[both]))
                precedence = 1 - float(smoothstep(self.blur[0] / self.blur[number], *_BLURRED))
                quality[number, both] /= 1 + precedence * smoothstep(reduce(np.maximum, apart.T), *_CLASH)
                quality[number] /= _CLEARLY_BETTER ** (number * precedence)
        quality /= np.maximum(quality.max(0), np.float32(1e-30))
        least = np.float32(_LEAST_QUALITY)
        weights = np.where(quality > least, np.maximum(quality, least) ** _SELECTIVITY - least**_SELECTIVITY, 0)
        return weights / np.maximum(weights.sum(0), np.float32(1e-30))


def _edge_energies(observation: Observation, points: Array) -> Array:
    camera = observation.camera
    energies = edge_energies(to_bytes(observation.picture), observation.trust > 0.5)
    return energies_at(energies, camera, points)
