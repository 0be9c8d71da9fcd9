"""Use the texture that a mesh already has to find a picture's pose, and to bring the picture into register with it.

This is analysis by synthesis: the old texture is drawn, given the picture's tone and shading, and compared. Dense
optical flow between the two (Kroeger et al. 2016, "Fast optical flow using dense inverse search") moves the camera,
and what is left of the flow becomes the picture's warp.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import cv2
import numpy as np

from texbender.alignment.assessment import assessed, fixed_pose
from texbender.alignment.measures import joint_bounds
from texbender.alignment.placing import Placing
from texbender.alignment.pose.model import Pose, degrees_between
from texbender.alignment.pose.search import ROUGH_SPAN, PoseFinder
from texbender.alignment.pose.target import Target
from texbender.alignment.registration import warp_sources
from texbender.alignment.view import View
from texbender.alignment.warping.warp import Warp
from texbender.arrays import LUMINANCE, Array, interpolate, length, smoothstep, to_bytes
from texbender.capture.window import Window, bounds_of
from texbender.geometry.surface import Surface
from texbender.parallel import in_threads
from texbender.renderers.visibility import Visibility

OTHER_POSE_DEGREES = 12  # a pose that is turned by more is another choice, and no mere correction

# Pixels across the object: where poses are ranked, where the best are refined, and where the picture is warped.
_RANKING_SPAN = 48
_POSE_SPAN = 160
_WARP_SPAN = 288
_MARGIN = 0.1  # of the object's size
_TEMPLATES = 72  # poses that are tried, besides those that the outline suggested
_POLISHED = 6  # of those are fitted to the outline
_FOLLOWED = 2  # and of these, so many follow the flow
_FLOW_ROUNDS = 3
_POSE_STEPS = 4  # Gauss-Newton steps on one flow
_POSE_STRIDE = 5  # between the pixels that count in them
_POSE_REACH = 2.0  # pixels; a match this far off counts half
_POSE_DAMPING = np.array([1, 1, 1, 1, 1, 1, 30]) * 1e-4  # turn, shift, zoom and perspective
_FEWEST_PIXELS = 40

# Errors are shares of the picture's own variance.
_NOISE = 0.03**2  # sRGB, squared: keeps a plain object's variance from vanishing
_WORST_PIXEL = 4.0  # a highlight, or a detail that the old texture lacks, costs no more than this
_MISSED_PIXEL = 2.0  # the cost of one that only the mesh or only the mask covers
_CONTRAST_RANGE = (0.5, 4.0)  # of the picture, over the old texture's
_SHADING_RIDGE = 0.02
_BETTER_POSE = 0.85  # of the error, under which another pose replaces the outline's choice
_CONFIRMED = 0.15  # of the colours that shading leaves unexplained, the old texture must explain
_BETTER_FIT = 0.96  # and under which a corrected pose, or a warp, is taken

_FLOW_SMOOTHING = 0.02  # of the object's size
_FLOW_PROOF = 0.04  # of the object's size: the neighbourhood in which a flow must lessen the error
_FLOW_GAIN = (1.0, 1.3)  # the error before a flow over that after it: from none of it being used to all
_DETAIL = 0.025  # of the object's size; anything coarser is light or drift
_NO_DETAIL = 1e-4  # sRGB
_FAINT_ERROR = 0.015**2  # sRGB, squared
_GREY_RANGE = 6  # standard deviations that fill a byte


@dataclass(frozen=True)
class _Comparison:
    """The picture and the old texture, in one window. Images are [h, w] or [h, w, 3]."""

    picture: Array  # sRGB
    mask: Array
    expected: Array  # the old texture, at the picture's tone and under its shading
    cover: Array
    points: Array  # that the mesh shows
    texture_share: float  # of what shading leaves unexplained, the old texture explains this much

    @property
    def both(self) -> Array:
        return (self.mask > 0.5) & (self.cover > 0.5)

    @cached_property
    def error(self) -> float:
        """Lower is better, and 1 is what the picture's mean colour would score."""
        both = self.both
        if both.sum() < _FEWEST_PIXELS:
            return _WORST_PIXEL
        missed = np.abs(self.mask - self.cover).sum()
        variance = self.picture[self.mask > 0.5].var(0).mean() + _NOISE
        errors = np.minimum(((self.picture - self.expected)[both] ** 2).mean(1) / variance, _WORST_PIXEL)
        return float((errors.sum() + _MISSED_PIXEL * missed) / (both.sum() + missed))

    def flow(self, span: int) -> tuple[Array, Array]:
        """[h, w, 2]: from where the mesh shows a detail to where the picture does; and [h, w]: how much it shows."""
        colours = self.expected[self.cover > 0.5]
        axis = np.linalg.eigh(np.cov(colours.T) + _NOISE * np.outer(LUMINANCE, LUMINANCE))[1][:, -1].astype(np.float32)
        ours = _detail(self.expected @ axis, self.cover, _DETAIL * span)
        theirs = _detail(self.picture @ axis, self.mask, _DETAIL * span)
        search = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_MEDIUM)
        search.setFinestScale(0)
        flow = search.calc(_as_grey(ours, self.cover), _as_grey(theirs, self.mask), None)
        # Where there is no detail the flow is a guess, so it follows that of the detail near by.
        found = _shifted(theirs, flow)
        weight = _blurred(ours * found, _FLOW_SMOOTHING * span / 2).clip(0) ** 0.5 * self.cover + _NO_DETAIL
        sigma = _FLOW_SMOOTHING * span
        flow = _blurred(flow * weight[..., None], sigma) / _blurred(weight, sigma)[..., None]
        before, after = (
            _blurred(self.cover * (image - ours) ** 2, _FLOW_PROOF * span) + _FAINT_ERROR
            for image in (theirs, _shifted(theirs, flow))
        )
        return flow * smoothstep(before / after, *_FLOW_GAIN)[..., None], weight


@dataclass(frozen=True)
class TexturePose:
    """What the old texture says of a picture's pose."""

    pose: Pose  # the view's own, unless another is clearly better
    is_moved: bool
    texture_share: float  # of the picture's colours that the old texture explains there, beyond shading
    beaten: list[bool]  # for each of the view's rivals: whether the texture rules it out


@dataclass(frozen=True)
class TextureGuide:
    """For one textured mesh."""

    surface: Surface
    visibility: Visibility
    finder: PoseFinder

    def guided(self, view: View) -> View:
        """`view` in the pose that the old texture speaks for, and in register with it."""
        if view.camera.has_lens or not view.mask.any():
            return view
        if view.frame.camera is None:
            found = self.pose_of(view)
            is_confirmed = found.texture_share > _CONFIRMED
            if is_confirmed and (found.is_moved or not view.shows_mesh):
                placing = Placing(view.mask, fixed_pose(found.pose), view.cut, prior=np.inf)
                judged = assessed(view.frame, view.mask_source, placing, self.finder, None)
                view = replace(judged, candidates=[judged.camera, *view.candidates])
            elif is_confirmed:
                view = replace(
                    view, rivals=[r for r, beaten in zip(view.rivals, found.beaten, strict=True) if not beaten]
                )
        return self.registered(view) if view.shows_mesh and view.frame.camera is None else view

    def pose_of(self, view: View) -> TexturePose:
        """The pose in which the old texture looks most like the picture of `view`, whose mask is taken as it is."""
        rgb, mask = view.rgb, view.mask
        own = Pose.of(view.camera)
        small, large = (_Crop.of(rgb, mask, bounds_of(mask), span) for span in (_RANKING_SPAN, _POSE_SPAN))

        def ranked(poses: list[Pose], crop: _Crop) -> list[Pose]:
            errors = list(in_threads(lambda pose: self._compared(crop, pose).error, poses))
            return [poses[index] for index in np.argsort(errors, kind="stable")]

        starts = self.finder.templates.candidates(Target(rgb, mask, ROUGH_SPAN), _TEMPLATES, [])
        polished = [fit.pose for fit in self.finder.rough_fits(rgb, mask, 0, ranked(starts, small)[:_POLISHED])]
        others = [*polished, *map(own.through, self.finder.turns), *map(Pose.of, view.candidates)]
        others = [pose for pose in others if degrees_between(pose.rotation, own.rotation) > OTHER_POSE_DEGREES]
        best = own
        comparison = self._compared(large, own)
        for start in [own, *ranked(others, small)[:_FOLLOWED]]:
            pose, found = self._followed(large, start)
            if found.error < comparison.error * (_BETTER_FIT if start is own else _BETTER_POSE):
                best, comparison = pose, found
        rivals = [self._compared(large, Pose.of(rival.camera)).error for rival in view.rivals]
        beaten = [comparison.error < _BETTER_POSE * error for error in rivals]
        return TexturePose(best, best is not own, comparison.texture_share, beaten)

    def registered(self, view: View) -> View:
        """`view` with a warp that lays its details on the old texture's, if that makes the two more alike."""
        pose = Pose.of(view.camera)
        bounds = joint_bounds(view.mask, self.finder.rough, pose)
        crop = _Crop.of(view.rgb, view.mask, bounds, _WARP_SPAN)
        window = crop.window
        shift = np.zeros((*window.shape, 2), np.float32)
        matched = np.ones(window.shape, np.float32)
        if view.warp:
            sources, matched = warp_sources(view.warp, window)
            shift = sources - _grid(window.shape)
        before = self._compared(crop.shifted(shift), pose)
        if before.both.sum() < _FEWEST_PIXELS:
            return view
        flow, _ = before.flow(_WARP_SPAN)
        shift = flow + _shifted(shift, flow)
        if self._compared(crop.shifted(shift), pose).error > _BETTER_FIT * before.error:
            return view
        return replace(view, warp=Warp(bounds, window, shift / np.float32(window.zoom), matched), is_exact=False)

    def _followed(self, crop: "_Crop", pose: Pose) -> tuple[Pose, _Comparison]:
        """The best pose on the way that the flow leads from `pose`."""
        comparison = self._compared(crop, pose)
        best = pose, comparison
        for _ in range(_FLOW_ROUNDS):
            if comparison.both.sum() < _FEWEST_PIXELS:
                break
            flow, weight = comparison.flow(_POSE_SPAN)
            pixel = np.flatnonzero(comparison.cover == 1)[::_POSE_STRIDE]
            goals = (_grid(weight.shape) + flow).reshape(-1, 2)[pixel]
            points = comparison.points.reshape(-1, 3)[pixel]
            pose = _resected(pose.into(crop.window), points, goals, weight.ravel()[pixel]).out_of(crop.window)
            comparison = self._compared(crop, pose)
            best = min(best, (pose, comparison), key=lambda option: option[1].error)
        return best

    def _compared(self, crop: "_Crop", pose: Pose) -> _Comparison:
        window = crop.window
        camera = pose.into(window).camera(window.width, window.height)
        layer = self.visibility.layers(camera)[0]

        def image(values: Array) -> Array:
            pixels = np.zeros((window.width * window.height, values.shape[1]), np.float32)
            pixels[layer.pixel] = values
            return pixels.reshape(*window.shape, -1)

        cover = image(np.ones((len(layer.pixel), 1)))[..., 0] * crop.in_frame
        old = self.surface.mesh.attributes(layer.face, layer.weights)[:, :3]
        normals = interpolate(self.surface.shading_corners[layer.face], layer.weights)
        shown = crop.rgb.reshape(-1, 3)[layer.pixel]
        is_object = (crop.mask * crop.in_frame).ravel()[layer.pixel] > 0.5
        texture_share = 0.0
        if is_object.sum() >= _FEWEST_PIXELS:
            old, plain = (_as_shown(colours, normals, shown, is_object) for colours in (old, 0 * old))
            textured, untextured = (((guess - shown)[is_object] ** 2).mean() + _NOISE for guess in (old, plain))
            texture_share = float(1 - textured / untextured)
        points = image(interpolate(self.surface.corners[layer.face], layer.weights))
        return _Comparison(crop.rgb, crop.mask, image(old), cover, points, texture_share)


@dataclass(frozen=True)
class _Crop:
    """A picture and its mask, in a window on the object."""

    window: Window
    rgb: Array
    mask: Array
    in_frame: Array

    @classmethod
    def of(cls, rgb: Array, mask: Array, bounds: tuple[int, int, int, int], span: int) -> "_Crop":
        window = Window.around(bounds, span, _MARGIN)
        return cls(window, window.crop(rgb), window.crop(mask, cv2.BORDER_CONSTANT), window.reach(mask.shape))

    def shifted(self, shift: Array) -> "_Crop":
        return replace(self, rgb=_shifted(self.rgb, shift), mask=_shifted(self.mask, shift))


def _as_shown(old: Array, normals: Array, shown: Array, known: Array) -> Array:
    """[P, 3]: the `old` colours with the mean, contrast and shading of the `shown` ones, fitted where `known` [P].

    The fit has too little freedom to swap two colours, which would make a wrong side look right.
    """
    contrast = np.sqrt((shown[known].var(0).mean() + _NOISE) / (old[known].var(0).mean() + _NOISE))
    colours = ((old - old[known].mean(0)) * np.clip(contrast, *_CONTRAST_RANGE) + shown[known].mean(0)).clip(0, 1)
    basis = np.c_[np.ones(len(normals)), normals - normals[known].mean(0)]
    energy = (colours[known] ** 2).sum(1)
    excess = (colours * (shown - colours))[known].sum(1)
    system = (basis[known].T * energy) @ basis[known] + _SHADING_RIDGE * (energy.sum() + 1) * np.eye(4)
    return colours * (1 + basis @ np.linalg.solve(system, basis[known].T @ excess))[:, None]


def _resected(pose: Pose, points: Array, goals: Array, weight: Array) -> Pose:
    """The pose near `pose` that shows `points` [P, 3] at the pixels `goals` [P, 2], by robust least squares."""
    free = len(_POSE_DAMPING)
    for _ in range(_POSE_STEPS):
        shown = pose.project(points)
        gap = goals - shown[:, :2]
        robust = np.tile(weight / (1 + (length(gap) / _POSE_REACH) ** 2), 2)
        axes = (np.broadcast_to(axis, gap.shape) for axis in np.eye(2))
        rows = np.concatenate([pose.jacobian(shown[:, :2], shown[:, 2], axis)[:, :free] for axis in axes])
        system = (rows.T * robust) @ rows + np.diag(_POSE_DAMPING) * pose.scale**2 * (robust.sum() + _NO_DETAIL)
        pose = pose.stepped(np.r_[np.linalg.solve(system, (rows.T * robust) @ gap.T.ravel()), 0, 0])
    return pose


def _detail(grey: Array, mask: Array, sigma: float) -> Array:
    """`grey` less its local mean, within `mask`."""
    return mask * (grey - _blurred(grey * mask, sigma) / (_blurred(mask, sigma) + _NO_DETAIL))


def _as_grey(detail: Array, mask: Array) -> Array:
    """Bytes that show the `detail`, and the outline of its `mask` as one more edge."""
    spread = _GREY_RANGE * np.sqrt(detail[mask > 0.5].var() + _FAINT_ERROR)
    return to_bytes(detail / spread + 0.3 + 0.2 * mask)


def _grid(shape: tuple[int, ...]) -> Array:
    return np.dstack(np.meshgrid(np.arange(shape[1]), np.arange(shape[0]))).astype(np.float32)


def _shifted(image: Array, shift: Array) -> Array:
    return cv2.remap(image, _grid(image.shape) + shift, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)


def _blurred(image: Array, sigma: float) -> Array:
    return cv2.GaussianBlur(image, (0, 0), sigma)
