"""What most frames agree that the surface looks like, coarsely. Frames are levelled to that, and outvoted by it.

Voting and levelling follow Waechter, Moehrle and Goesele 2014, "Let there be color!". Here the low frequencies come
from all the frames that show a place, and the high ones from the best.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import cv2
import numpy as np

from texbender.arrays import Array, dot, smoothstep, unit
from texbender.fusion.blending import LINEAR, qualities
from texbender.fusion.exposure import matching_gains
from texbender.fusion.fields import enlarged, fine, guided, splatted
from texbender.fusion.source import Source
from texbender.geometry.surface import Samples, Surface
from texbender.parallel import in_threads

BLACK = 0.005  # linear; added before a logarithm, since the darkest pixels are mostly noise and flare

_THIRDS = np.full(3, 1 / 3, np.float32)
_READING_BLUR = 1.5  # map pixels
_FEW_POINTS = 4000  # are enough for what is found once for each frame
_LEAST_WEIGHT = 0.1  # for a point to tell of exposure
# Voting.
_MEDIAN_STEPS = 4
_MEDIAN_SOFTNESS = 0.003  # a squared log ratio
_TOLERANCE = 0.25  # a log ratio at which a frame half agrees; local contrast adds to it, since frames may be misplaced
_SPREADS = 2.5  # where all frames differ, as on relief under a moving light, it is this many times their usual offset
_HUE_WEIGHT = 2  # against brightness, which light changes more
_ROUNDS = 2  # of fitting each frame's own soft light, and voting again
_LIGHT_STIFFNESS = np.diag([2e-5, 0.02, 0.02, 0.02])  # on its level, and on its slope along the normal's three axes
_CONTRADICTED = (0.3, 0.75)  # the share of a cell that disagrees: from no doubt to all
_VOTE_BLUR = 0.7  # cells
_OUTVOTED_PREFERENCE = 0.1
_MISPLACED = (0.2, 0.5)  # the share of a frame that is outvoted: from no doubt about the rest of it to all
# Levelling.
_OUTVOTED_WEIGHT = 0.02
# Highlights. Where most frames show plain surface, what one alone shows there is a reflection.
_PLAIN = 0.15, 0.4  # a usual contrast: from surely plain to not
_LEAST_CONTRAST = 0.03  # added before a logarithm
_WITNESSES = 1.2, 1.8  # the effective number of frames that show a point: from too few to enough


@dataclass(frozen=True)
class Readings:
    """What V frames show at the same P points of the surface."""

    samples: Samples
    pixel: Array  # [V, P], on each frame's maps
    colour: Array  # [V, P, 3] linear
    contrast: Array  # [V, P]: how much its logarithm varies near by
    normals: Array  # [V, P, 3], for shading
    weight: Array  # [V, P], zero where the frame does not show the point

    @classmethod
    def of(cls, sources: Sequence[Source], surface: Surface, samples: Samples) -> "Readings":
        """Read the `sources` at `samples` of the `surface`."""
        found = zip(*in_threads(lambda source: _read(source, surface, samples), sources), strict=True)
        return cls(samples, *(np.stack(column) for column in found))

    @cached_property
    def usual_contrast(self) -> Array:
        """[P]: the geometric mean over the frames, which one frame's highlight hardly raises."""
        logs = np.log(self.contrast + np.float32(_LEAST_CONTRAST))[..., None]
        return np.exp(_mean(logs, np.sqrt(self.weight))[:, 0]) - np.float32(_LEAST_CONTRAST)


@dataclass(frozen=True)
class Consensus:
    """The surface's colours under the capture's usual light, and how far each frame agrees."""

    readings: Readings
    log_colour: Array  # [P, 3], of linear colour plus `BLACK`
    agreement: Array  # [V, P], from 0 to 1
    gains: Array  # [V, 3], that bring each frame to the common exposure

    @classmethod
    def of(cls, readings: Readings) -> "Consensus":
        """Vote on each point of the `readings`, allowing each frame its own exposure and its own soft light."""
        weight = readings.weight
        some = np.s_[:, :_FEW_POINTS]
        gains = matching_gains(readings.colour[some], weight[some] > _LEAST_WEIGHT)
        gains = (gains / np.median(gains, 0)).astype(np.float32)
        exposed = np.log(readings.colour * gains[:, None] + BLACK)
        colour = _median(exposed, weight)
        levelled = exposed.copy()
        tolerance = _TOLERANCE + readings.usual_contrast
        agreement = _agreement(exposed - colour, 2 * tolerance)
        shown = [np.flatnonzero(own) for own in weight]
        for _ in range(_ROUNDS):
            for number, at in enumerate(shown):
                basis = np.c_[np.ones(len(at), np.float32), readings.normals[number, at]]
                weighted = basis * (weight[number, at] * agreement[number, at])[:, None]
                normal = weighted.T @ basis + (weighted[:, 0].sum() + 1e-4) * _LIGHT_STIFFNESS
                light = np.linalg.solve(normal, weighted.T @ (exposed[number, at] - colour[at]))
                levelled[number, at] = exposed[number, at] - basis @ light.astype(np.float32)
            offset = levelled - colour
            agreement = _agreement(offset, np.maximum(tolerance, _SPREADS * _spread(offset, weight)))
            colour = _mean(levelled, weight * agreement)
        return cls(readings, colour, agreement, gains)

    @property
    def trust(self) -> Array:
        """[V, P]: each frame's weight at each point, as far as it agrees."""
        return self.readings.weight * self.agreement

    @property
    def outvoted(self) -> Array:
        """[V]: the share of what each frame shows that the others contradict."""
        weight = self.readings.weight
        return (weight * (self.agreement < 1 - _CONTRADICTED[1])).sum(1) / (weight.sum(1) + 1e-9)

    @property
    def normals(self) -> Array:
        """[P, 3], for shading."""
        return unit(_mean(self.readings.normals, self.readings.weight))

    @property
    def is_plain(self) -> Array:
        """[P], from 0 to 1: how surely several frames show surface without texture detail."""
        weight = self.readings.weight
        witnesses = np.sqrt(weight).sum(0) ** 2 / (weight.sum(0) + 1e-9)
        return (1 - smoothstep(self.readings.usual_contrast, *_PLAIN)) * smoothstep(witnesses, *_WITNESSES)

    def levelled(
        self, sources: Sequence[Source], log_light: Array | float = 0.0, sharp: Array | None = None
    ) -> list[Source]:
        """The `sources` that were read, with gains that take them to the consensus, less any `log_light` [P, 3].

        The gains are smooth, and leave detail alone. As far as `sharp` [P] says, they also take out highlights.
        """
        target = self.log_colour - log_light

        def level(number: int) -> Source:
            at = np.flatnonzero(self.readings.weight[number])
            gain = self.gains[number]
            change = target[at] - np.log(self.readings.colour[number, at] * gain + BLACK) + np.log(gain)
            weight = self.agreement[number, at] + _OUTVOTED_WEIGHT
            source = sources[number]
            pixel = self.readings.pixel[number, at]
            log_gain = guided(source, pixel, change, weight)
            if sharp is not None:
                log_gain += fine(source, pixel, (change - log_gain.reshape(-1, 3)[pixel]) * sharp[at, None])
            return replace(source, gain=np.exp(log_gain))

        return list(in_threads(level, range(len(sources))))

    def voted(self, sources: Sequence[Source]) -> list[Source]:
        """The `sources` that were read, each less preferred where the others contradict it."""
        voted = []
        for source, pixel, weight, agreement, misplaced in zip(
            sources,
            self.readings.pixel,
            self.readings.weight,
            self.agreement,
            smoothstep(self.outvoted, *_MISPLACED),
            strict=True,
        ):
            at = np.flatnonzero(weight)
            sums = splatted(source, pixel[at], np.c_[1 - agreement[at], np.ones(len(at))])
            sums = cv2.GaussianBlur(sums, (0, 0), _VOTE_BLUR)
            doubt = smoothstep(sums[..., 0] / (sums[..., 1] + 0.1), *_CONTRADICTED)
            doubt = enlarged(source, cv2.dilate(doubt, np.ones((3, 3), np.uint8)))
            quality = source.quality.copy()
            quality[..., 0] *= 1 - (1 - _OUTVOTED_PREFERENCE) * np.maximum(doubt, misplaced)
            voted.append(replace(source, quality=quality))
        return voted


def contrast_of(linear: Array) -> Array:
    """[h, w]: how much the logarithm of a `linear` picture varies round each pixel."""
    # By channel, since an edge between two hues may have one brightness.
    return cv2.morphologyEx(np.log(linear + BLACK), cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8)) @ _THIRDS


def _read(source: Source, surface: Surface, samples: Samples) -> tuple[Array, ...]:
    camera = source.camera
    column, row, _ = camera.project(samples.points).round().T
    pixel = (row.clip(0, camera.height - 1) * camera.width + column.clip(0, camera.width - 1)).astype(np.int32)
    usable = source.quality[..., 1].ravel()[pixel] * (qualities([source], samples.points, samples.normals)[0] > 0)
    usable *= ~surface.is_from_behind(samples, camera.position)
    normals = source.geometry.reshape(-1, 4)[pixel, 1:]
    facing = source.quality.reshape(-1, 3)[pixel, 2]
    picture = source.shifted(source.small_picture())
    blurred = cv2.GaussianBlur(cv2.LUT(picture, LINEAR), (0, 0), _READING_BLUR)
    contrast = contrast_of(blurred).take(pixel)
    return pixel, blurred.reshape(-1, 3).take(pixel, 0), contrast, normals, (usable * facing**2).astype(np.float32)


def _mean(values: Array, weight: Array) -> Array:
    return np.einsum("vpc,vp->pc", values, weight) / (weight.sum(0)[:, None] + np.float32(1e-20))


def _median(values: Array, weight: Array) -> Array:
    """[P, 3]: the weighted geometric median of `values` [V, P, 3], by Weiszfeld's algorithm."""
    middle = _mean(values, weight)
    for _ in range(_MEDIAN_STEPS):
        offset = values - middle
        middle = _mean(values, weight / np.sqrt(dot(offset, offset) + np.float32(_MEDIAN_SOFTNESS)))
    return middle


def _spread(offset: Array, weight: Array) -> Array:
    """[P]: the usual size of the frames' `offset` [V, P, 3] in log colour. It is a geometric mean, to ignore a few."""
    logs = np.log(dot(offset, offset) / 3 + np.float32(_MEDIAN_SOFTNESS))
    return np.exp(_mean(logs[..., None], weight)[:, 0] / 2)


def _agreement(offset: Array, tolerance: Array) -> Array:
    """[V, P]: one for no `offset` [V, P, 3] in log colour, and less beyond the `tolerance`. Hue counts the most."""
    grey = offset @ _THIRDS
    squared = grey * grey
    hue = dot(offset, offset) - 3 * squared
    return 1 / (1 + ((squared + _HUE_WEIGHT * hue) / (tolerance * tolerance)) ** 2)
