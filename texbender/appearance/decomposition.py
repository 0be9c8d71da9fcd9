"""Intrinsic decomposition of one photograph by the network: base colour, shading, reflections, metallic, roughness."""

from dataclasses import dataclass, replace

import cv2
import numpy as np
from scipy.optimize import nnls

from texbender.alignment.registration import Registered
from texbender.alignment.view import View
from texbender.appearance import network
from texbender.appearance.features import RegionFeatures, Surroundings, region_features
from texbender.appearance.gbuffer import Backdrop, GBuffer, likely_smoothing
from texbender.appearance.lamp_fit import Unlit
from texbender.appearance.lamps import Lamp, Lamps, Receivers, points_of
from texbender.appearance.metallic_roughness import KnownMetalRough, MetalRoughVotes, Places
from texbender.appearance.regions import DARK, REGIONS, Neighbourhood, Pixels, Regions
from texbender.appearance.upsampling import predict_pixels
from texbender.arrays import Array, mixed, rolled_off, smoothstep, to_linear
from texbender.geometry.surface import Surface
from texbender.parallel import in_threads, slices

_LEAST_PIXELS = 2 * REGIONS
_TRUSTED = 0.6  # a pixel's trust
_UNTRUSTED_WEIGHT = 1e-3  # of a pixel, when the picture is reduced
# Log odds that are added for artwork, which an eighth of the training pictures were.
_ARTWORK_WITH_ALPHA = 2.0
_ARTWORK_IN_A_SCENE = -1.0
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
_CLOSE_OVERLAP = 0.92, 0.96  # of mesh and mask
_BRIGHTEST = 0.97  # the quantile of base colour that is kept under white
_WHITE = 0.88  # linear; brighter specks are compressed, not clipped


@dataclass(frozen=True)
class Decomposition:
    """What the network makes of one picture."""

    gbuffer: GBuffer
    face: Array  # [N], under each region's middle
    pixels: Pixels  # the G-buffer's trusted ones
    regions: Regions
    surroundings: Surroundings
    inputs: RegionFeatures  # a batch of one
    prediction: network.Prediction
    has_alpha: bool

    @classmethod
    def of(cls, surface: Surface, registered: Registered, view: View, known: KnownMetalRough) -> "Decomposition | None":
        """Run the network on one picture.

        Args:
            surface: The object.
            registered: The picture, in register with it.
            view: What that was made from.
            known: What the user says of the metallic and roughness.

        Returns:
            The estimate, or None if the picture shows too little of the object.
        """
        gbuffer = GBuffer.of(surface, registered.camera)
        picture = _sampled(to_linear(registered.picture), registered.trust, gbuffer.shape)
        trust = cv2.resize(registered.trust.astype(np.float32), gbuffer.shape[::-1]).ravel()[gbuffer.pixel]
        usable = np.flatnonzero(trust > _TRUSTED)
        if len(usable) < _LEAST_PIXELS:
            return None
        regions, surroundings, inputs = region_features(gbuffer, picture, usable, _backdrop(view), _misfit(view))
        batch = RegionFeatures(**{name: values[None] for name, values in vars(inputs).items()})
        pixels = Pixels(picture.reshape(-1, 3)[gbuffer.pixel], gbuffer.at.points, gbuffer.receivers.normals)[usable]
        prediction = network.predict(network.shipped(), batch, _given(known.metallic, known.roughness))
        face = gbuffer.at.face[usable[regions.middle]]
        return cls(gbuffer, face, pixels, regions, surroundings, batch, prediction, view.has_alpha)

    @property
    def artwork_odds(self) -> float:
        """The log odds that the picture is flat artwork or a plain render. Those seldom stand in a scene."""
        *_, usual, brightest, _ = self.inputs.colours[0, 0].mean(1)
        is_scene = brightest > _BUSY_BACKDROP * usual + DARK
        prior = is_scene * _ARTWORK_IN_A_SCENE + self.has_alpha * _ARTWORK_WITH_ALPHA
        return float(self.prediction.artwork[0] + prior)

    @property
    def colour(self) -> Array:
        """[N, 3]: each region's linear base colour."""
        return (np.exp(self.prediction.splits[-1].log_base[0]) - DARK).clip(0)

    @property
    def log_shading(self) -> Array:
        """[N, 3]."""
        return self.prediction.splits[-1].log_shading[0]

    @property
    def votes(self) -> MetalRoughVotes:
        """What each region says of its metallic and roughness."""
        odds = np.c_[self.prediction.metallic[0], self.prediction.rougher[0]]
        return MetalRoughVotes(Places(self.face, self.regions.means.points, self.colour), self.regions.area, odds)

    def with_metal_rough(self, metallic: Array | float | None, roughness: Array | float | None) -> "Decomposition":
        """The estimate given `metallic` and `roughness`, for all regions or each [N]. The votes stay the same."""
        again = network.predict(network.shipped(), self.inputs, _given(metallic, roughness))
        return replace(self, prediction=replace(self.prediction, splits=again.splits, for_pixels=again.for_pixels))

    def shifted(self, change: Array) -> "Decomposition":
        """A copy with `change` [N, 3] added to the log base colours, and taken from the log shading."""
        last = self.prediction.splits[-1]
        change = change.astype(np.float32)
        moved = replace(last, log_base=last.log_base + change, log_shading=last.log_shading - change)
        return replace(self, prediction=replace(self.prediction, splits=[moved]))

    def under_white(self) -> "Decomposition":
        """A copy that is dimmed as far as its brightest paint needs, so that no detail on that is clipped."""
        level = self.colour.max(1)
        brightest = np.quantile(level, _BRIGHTEST, weights=self.regions.area, method="inverted_cdf")
        return self.shifted(np.full(self.colour.shape, min(np.log(_WHITE / (brightest + DARK)), 0)))

    def base_colour(self, pixels: Pixels) -> tuple[Array, Array]:
        """For `pixels` of this picture: linear base colours [P, 3], and the shading [P, 3] that they were under."""
        near = self.regions.around(pixels)
        batch = Neighbourhood(**{name: values[None] for name, values in vars(near).items()})
        colour, weight = predict_pixels(network.shipped(), self.prediction, batch)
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
            colour[pixel] = rolled_off((base + (colour.take(pixel, 0) - smoothed) / shading).clip(0), _WHITE)
            level[pixel] = shading.mean(1)

        list(in_threads(remove_light, slices(len(covered))))
        return Unlit(colour.reshape(picture.shape), level.reshape(raster.shape), np.ones(raster.shape, np.float32))

    def lamps(self) -> Lamps:
        """The soft lamps that come nearest to the shading found, for drawing the mesh as the picture shows it."""
        shading = np.exp(self.log_shading)
        weight = np.sqrt(self.regions.area / shading.mean(1))[:, None]
        lit = (self.regions.means.normals @ self.surroundings.directions.T).clip(0) * self.surroundings.is_open
        responses = np.c_[np.ones(REGIONS), lit] * weight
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
