"""Take a room's light out of a photograph: soft, coloured, bounced, and reflected."""

from dataclasses import dataclass, replace

import cv2
import numpy as np
from scipy.optimize import nnls

from texbender.alignment.registration import Registered
from texbender.alignment.view import View
from texbender.appearance import network
from texbender.appearance.estimate import Unlit
from texbender.appearance.features import RegionFeatures, Surroundings, region_features
from texbender.appearance.gbuffer import Backdrop, GBuffer, likely_smoothing
from texbender.appearance.lamps import Lamp, Lamps, Receivers, points_of
from texbender.appearance.metallic_roughness import FinishVotes, KnownFinish, Places, unlike_bare_metal
from texbender.appearance.regions import DARK, REGIONS, Neighbourhood, Pixels, Regions
from texbender.appearance.white import back_to_white, printedness, without_lone_brightening, without_room_tint
from texbender.arrays import Array, mixed, smoothstep, to_linear
from texbender.capture.window import bounds_of
from texbender.geometry.surface import Surface
from texbender.parallel import in_threads, slices

_LEAST_PIXELS = 2 * REGIONS
_TRUSTED = 0.6  # a pixel's trust
_UNTRUSTED_WEIGHT = 1e-3  # of a pixel, when the picture is reduced
# Log odds that are added for artwork, which an eighth of the training pictures were.
_ARTWORK_ALONE = 1.0
_ARTWORK_IN_A_SCENE = -1.0
_MATTE_STEP = network.ROUGHNESS_STEPS.index(0.55)
_GLOSSY_ODDS = -0.5  # log odds of being rougher than that
_BUSY_BACKDROP = 1.3  # its brightest parts over its mean
_BACKDROP_SIDE = 400  # pixels; enough to average from
_REDUCTION_BLUR = 0.35  # of a G-buffer pixel: about what the training pictures had
_FAINT_DETAIL = 0.05  # sRGB; finer and fainter detail than the G-buffer shows is kept as paint
_WIDEST_FILTER = 5  # pixels to either side
_FAINT_LAMP = 0.005  # linear; dimmer lamps are dropped
_LEAST_AMBIENT = 0.01  # linear
_MOST_SOLVER_STEPS = 2000
_LAMP_RADIUS = 0.25  # radians: lamps in the directions of `Surroundings` about touch
_LAMP_STIFFNESS = 0.02  # shares light among neighbouring lamps, and gives none to those that no region faces
_CLOSE_OVERLAP = 0.92, 0.96  # of mesh and matte
# Log odds, with no misfit and with the most. Shade that the mesh cannot explain looks like reflections in metal,
# and highlights that miss their normals look like none.
_COLOURED_METAL_DOUBT = 0.4, 4.0
_ROUGHER = 0.8, -0.5  # metals get no more than zero
# Log odds against metal on a printed thing, whose paper and ink look like reflections; most so in a small picture.
_PRINT_DOUBT = 4.0, 3.0, 1.5
_PRINT_DOUBT_SPANS = 120, 200, 280  # pixels across the object
_NO_METAL = 10.0  # log odds
_OVERRULED_SHARE = 0.1  # of the picture
_FLOOR = 3  # among the colours that the network is given
_WELL_LIT = 0.92  # a quantile
_WHITE = 0.85  # linear; nothing is brightened beyond this


@dataclass(frozen=True)
class RoomEstimate:
    """What the network makes of one picture."""

    gbuffer: GBuffer
    face: Array  # [N], under each region's middle
    pixels: Pixels  # the G-buffer's trusted ones
    regions: Regions
    surroundings: Surroundings
    inputs: RegionFeatures  # a batch of one
    prediction: network.Prediction
    misfit: float = 0.0  # from 0, where the mesh has the object's very shape, to 1, where it is only similar
    print_doubt: float = 0.0  # log odds against metal

    @classmethod
    def of(cls, surface: Surface, registered: Registered, view: View, known: KnownFinish) -> "RoomEstimate | None":
        """Run the network on one picture.

        Args:
            surface: The object.
            registered: The picture, in register with it.
            view: What that was made from.
            known: What the user says of the finish.

        Returns:
            The estimate, or None if the picture shows too little of the object.
        """
        gbuffer = GBuffer.of(surface, registered.camera)
        picture = _sampled(to_linear(registered.picture), registered.trust, gbuffer.shape)
        trust = cv2.resize(registered.trust.astype(np.float32), gbuffer.shape[::-1]).ravel()[gbuffer.pixel]
        usable = np.flatnonzero(trust > _TRUSTED)
        if len(usable) < _LEAST_PIXELS:
            return None
        regions, surroundings, inputs = region_features(gbuffer, picture, usable, _backdrop(view))
        batch = RegionFeatures(**{name: values[None] for name, values in vars(inputs).items()})
        pixels = Pixels(picture.reshape(-1, 3)[gbuffer.pixel], gbuffer.at.points, gbuffer.receivers.normals)[usable]
        prediction = network.predict_augmented(batch, _given(known.metallic, known.roughness))
        face = gbuffer.at.face[usable[regions.middle]]
        doubt = _print_doubt(registered, view)
        room = cls(gbuffer, face, pixels, regions, surroundings, batch, prediction, _misfit(view), doubt)
        # Print that was read as metal has been taken for reflections, and removed.
        is_overruled = regions.area @ (prediction.metallic[0] > 0) > _OVERRULED_SHARE
        if doubt and known.metallic is None and is_overruled and regions.area @ room.votes.odds[:, 0] < 0:
            return replace(room.with_finish(0.0, known.roughness), print_doubt=_NO_METAL)
        return room

    @property
    def artwork_odds(self) -> float:
        """The log odds that the picture is flat artwork or a plain render. Those seldom stand in a scene."""
        *_, usual, brightest = self.inputs.colours[0, 0].mean(1)
        is_scene = brightest > _BUSY_BACKDROP * usual + DARK
        return float(self.prediction.artwork[0]) + (_ARTWORK_IN_A_SCENE if is_scene else _ARTWORK_ALONE)

    @property
    def looks_glossy(self) -> bool:
        """Whether the network sees reflections, which it removes better than a sun can."""
        return bool(self.regions.area @ self.prediction.rougher[0, :, _MATTE_STEP] < _GLOSSY_ODDS)

    @property
    def colour(self) -> Array:
        """[N, 3]: each region's linear base colour."""
        return (np.exp(self.prediction.splits[-1].log_base[0]) - DARK).clip(0)

    @property
    def log_shading(self) -> Array:
        """[N, 3]."""
        return self.prediction.splits[-1].log_shading[0]

    @property
    def votes(self) -> FinishVotes:
        """The network's odds, corrected for what it never met: a mesh that is only similar to the object."""
        doubt = np.interp(self.misfit, [0, 1], _COLOURED_METAL_DOUBT) * unlike_bare_metal(self.colour)
        metallic = self.prediction.metallic[0] - doubt - self.print_doubt
        bias = np.interp(self.misfit, [0, 1], _ROUGHER)
        rougher = self.prediction.rougher[0] + np.where(metallic > 0, min(bias, 0), bias)[:, None]
        odds = np.c_[metallic, rougher]
        return FinishVotes(Places(self.face, self.regions.means.points, self.colour), self.regions.area, odds)

    def with_finish(self, metallic: Array | float | None, roughness: Array | float | None) -> "RoomEstimate":
        """The estimate given `metallic` and `roughness`, for all regions or each [N]. The votes stay the same."""
        again = network.predict_augmented(self.inputs, _given(metallic, roughness))
        return replace(self, prediction=replace(self.prediction, splits=again.splits, for_pixels=again.for_pixels))

    def shifted(self, change: Array) -> "RoomEstimate":
        """A copy with `change` [N, 3] added to the log base colours, and taken from the log shading."""
        last = self.prediction.splits[-1]
        change = change.astype(np.float32)
        moved = replace(last, log_base=last.log_base + change, log_shading=last.log_shading - change)
        return replace(self, prediction=replace(self.prediction, splits=[moved]))

    def whitened(self) -> "RoomEstimate":
        """A copy in which paint is as bright as where it is well lit, and pale paint is rid of the light's tint."""
        area = self.regions.area
        is_paint = self.votes.odds[:, 0] < 0
        picture = self.regions.means.colour
        shading = self.log_shading.mean(1)
        tint = back_to_white(picture, self.colour, area)
        tint += without_room_tint(picture, self.colour, shading, area * is_paint, self.inputs.colours[0, 0, _FLOOR])
        dimming = without_lone_brightening(picture, self.colour, shading, area)
        tint = (tint + dimming) * is_paint[:, None]
        levels = np.c_[shading, np.log(self.colour.max(1) + DARK) + dimming[:, 0] * is_paint]
        well_lit, brightest = np.quantile(levels, _WELL_LIT, 0, weights=np.c_[area, area], method="inverted_cdf")
        lift = max(min(well_lit * (area @ is_paint), np.log(_WHITE) - brightest), 0)
        return self.shifted(tint + lift)

    def base_colour(self, pixels: Pixels) -> tuple[Array, Array]:
        """For `pixels` of this picture: linear base colours [P, 3], and the shading [P, 3] that they were under."""
        near = self.regions.around(pixels)
        batch = Neighbourhood(**{name: values[None] for name, values in vars(near).items()})
        colour, weight = network.predict_pixels(network.shipped(), self.prediction, batch)
        return colour[0].clip(0), np.exp(mixed(self.log_shading, near.region, weight[0]))

    def unlit(self, registered: Registered) -> Unlit:
        """The whole `registered` picture without its light, at its own resolution."""
        raster = registered.raster
        number = raster.gridded(np.arange(len(raster.point_patch)), -1).max(2).ravel()
        covered = np.flatnonzero(number >= 0)
        surface = self.gbuffer.surface
        smoothing = likely_smoothing(surface)
        reach = registered.camera.width / self.gbuffer.camera.width
        picture = registered.picture.astype(np.float32)
        side = 2 * min(round(reach), _WIDEST_FILTER) + 1
        filtered = cv2.bilateralFilter(picture, side, _FAINT_DETAIL, reach).reshape(-1, 3)
        colour = to_linear(picture).reshape(-1, 3)
        level = np.ones(len(colour), np.float32)

        def remove_light(part: slice) -> None:
            pixel = covered[part]
            at = points_of(raster.at, number[pixel])
            smoothed = to_linear(filtered.take(pixel, 0))
            base, shading = self.base_colour(Pixels(smoothed, at.points, Receivers.at(surface, at, smoothing).normals))
            colour[pixel] = (base + (colour.take(pixel, 0) - smoothed) / shading).clip(0)
            level[pixel] = shading.mean(1)

        list(in_threads(remove_light, slices(len(covered))))
        return Unlit(colour.reshape(picture.shape), level.reshape(raster.shape), np.ones(raster.shape, np.float32))

    def lamps(self) -> Lamps:
        """The soft lamps that come nearest to the shading found, for drawing the mesh as the picture shows it."""
        shading = np.exp(self.log_shading)
        weight = np.sqrt(self.regions.area / shading.mean(1))[:, None]
        responses = np.c_[np.ones(REGIONS), self.surroundings.lit] * weight
        system = np.r_[responses, _LAMP_STIFFNESS * np.eye(responses.shape[1])]
        wanted = np.r_[shading * weight, np.zeros((responses.shape[1], 3))]
        colours = np.stack([nnls(system, channel, maxiter=_MOST_SOLVER_STEPS)[0] for channel in wanted.T], 1)
        used = np.flatnonzero(colours[1:].max(1) > _FAINT_LAMP)
        lamps = [Lamp(direction, _LAMP_RADIUS) for direction in self.surroundings.directions[used]]
        colours = np.r_[colours[:1] + _LEAST_AMBIENT, np.zeros((1, 3)), colours[1 + used]]
        return Lamps(self.gbuffer.surface, likely_smoothing(self.gbuffer.surface), lamps, colours, is_reflected=True)


def _misfit(view: View) -> float:
    if view.warp:
        return 1.0
    return 0.0 if view.is_exact else 1 - float(smoothstep(np.array(view.overlap), *_CLOSE_OVERLAP))


def _print_doubt(registered: Registered, view: View) -> float:
    zoom = registered.camera.K[0, 0] / view.camera.K[0, 0]
    printed = printedness(registered.picture, registered.raster.patch[..., 0], registered.trust > 0.5, zoom)
    return printed * float(np.interp(max(bounds_of(view.mask)[2:]), _PRINT_DOUBT_SPANS, _PRINT_DOUBT))


def _given(metallic: Array | float | None, roughness: Array | float | None) -> Array:
    given = np.zeros((1, REGIONS, 4), np.float32)
    for column, value in enumerate((metallic, roughness)):
        if value is not None:
            given[..., column] = 1
            given[..., 2 + column] = value - 0.5
    return given


def _sampled(colour: Array, trust: Array, shape: tuple[int, int]) -> Array:
    """The picture at another size, without the background seeping in."""
    weight = trust[..., None].astype(np.float32) + _UNTRUSTED_WEIGHT
    sums = np.dstack([colour * weight, weight]).astype(np.float32)
    sums = cv2.resize(cv2.GaussianBlur(sums, (0, 0), _REDUCTION_BLUR * len(colour) / shape[0]), shape[::-1])
    return sums[..., :3] / sums[..., 3:]


def _backdrop(view: View) -> Backdrop | None:
    if view.has_alpha:
        return None
    step = max(view.mask.shape) // _BACKDROP_SIDE + 1
    return Backdrop.of(view.camera, to_linear(view.rgb[::step, ::step]), view.mask[::step, ::step])
