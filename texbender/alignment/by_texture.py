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
from texbender.alignment.placing import BACKDROP, Placing
from texbender.alignment.pose.model import Pose, degrees_between
from texbender.alignment.pose.refine import measure
from texbender.alignment.pose.search import PoseFinder, fine_target
from texbender.alignment.pose.textured import TexturedTemplates
from texbender.alignment.registration import warp_sources
from texbender.alignment.view import View
from texbender.alignment.warping.warp import Warp
from texbender.arrays import LUMINANCE, Array, dot, interpolate, length, to_bytes
from texbender.capture.window import Window, bounds_of
from texbender.geometry.surface import Surface
from texbender.parallel import in_threads
from texbender.renderers.visibility import Visibility

_OTHER_POSE_DEGREES = 12  # a pose that is turned by more is another choice, and no mere correction

# Pixels across the object: where poses are ranked, where the best are refined, and where the picture is warped.
_RANKING_SPAN = 48
_POSE_SPAN = 160
_WARP_SPAN = 288
_MARGIN = 0.1  # of the object's size
_TEMPLATES = 8  # poses that are tried, besides those that the outline suggested
_FOLLOWED = 2  # of all these follow the flow
_FLOW_ROUNDS = 3
_STEPS = 4  # of reweighted least squares, on one flow
_MATCH_STRIDE = 5  # between the pixels that count in them
_POSE_REACH = 2.0  # pixels; a match this far off counts half
_POSE_DAMPING = np.array([1, 1, 1, 1, 1, 1, 30]) * 1e-4  # turn, shift, zoom and perspective
_FEWEST_PIXELS = 40
_EXACT_OUTLINE = 0.001  # of the object's size

# Errors are shares of the picture's own variance.
_NOISE = 0.03**2  # sRGB, squared: keeps a plain object's variance from vanishing
_WORST_PIXEL = 4.0  # a highlight, or a detail that the old texture lacks, costs no more than this
_MISSED_PIXEL = 2.0  # the cost of one that only the mesh or only the mask covers
_CONTRAST_RANGE = (0.5, 4.0)  # of the picture, over the old texture's
_SHADING_RIDGE = 0.02
_BETTER_POSE = 0.85  # of the error, under which another pose replaces the outline's choice
_BETTER_FIT = 0.96  # and under which a corrected pose is taken
_BETTER_WARP = 0.9  # the same for a warp, over a stiffer one or none
_ALIKE = 0.9  # with a larger error, the old texture has no say

# Of the colours that shading leaves unexplained, the old texture must explain this much:
_HINTED = 0.03  # to move the pose of a picture that is used
_CONFIRMED = 0.15  # and to settle a doubt, or overrule a refusal

_WARP_WIDTH = 0.11  # of the object's size: that of the Gaussians that a warp is made of
_WARP_STIFFNESS = 25.0  # how hard each is drawn to zero, where a match on a usual edge pulls by 1
_WARP_REACH = 3.0  # pixels; a match this far off counts half
_DETAIL = 0.025  # of the object's size; anything coarser is light or drift
_PATCH = 0.015  # of the object's size: the neighbourhood that must correlate, for a match to count
_FAINT_DETAIL = 0.015  # sRGB
_FAINT_SLOPE = 0.01  # of the grey range, in one pixel
_USUAL_SLOPE = 0.05
_TINY = 1e-4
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

    def against(self, crop: "_Crop") -> "_Comparison":
        return replace(self, picture=crop.rgb, mask=crop.mask)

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

    def matches(self, span: int) -> "_Matches":
        """Where the picture shows the old texture's details, by optical flow. `span` is the object's size in pixels."""
        colours = self.expected[self.cover > 0.5]
        axis = np.linalg.eigh(np.cov(colours.T) + _NOISE * np.outer(LUMINANCE, LUMINANCE))[1][:, -1].astype(np.float32)
        ours = _grey(self.expected @ axis, self.cover, _DETAIL * span)
        theirs = _grey(self.picture @ axis, self.mask, _DETAIL * span)
        search = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_MEDIUM)
        search.setFinestScale(0)
        flow = search.calc(to_bytes(ours), to_bytes(theirs), None)
        # A match counts only across an edge that both show. Elsewhere the flow is a guess.
        a, b = (_gradient(_blurred(image, 1)) for image in (ours, _shifted(theirs, flow)))
        sigma = _PATCH * span
        shared, *energies = (_blurred((u * v).sum(2), sigma) for u, v in ((a, b), (a, a), (b, b)))
        correlation = shared / (np.sqrt(energies[0] * energies[1]) + _FAINT_SLOPE**2)
        weight = correlation.clip(0) ** 2 / np.sqrt(energies[0] + _FAINT_SLOPE**2) / _USUAL_SLOPE
        row, column = (at[::_MATCH_STRIDE] for at in np.nonzero(self.cover == 1))
        across = (a * np.sqrt(weight)[..., None])[row, column]
        return _Matches(np.c_[column, row], self.points[row, column], flow[row, column], across)


@dataclass(frozen=True)
class _Matches:
    """P details of the old texture, and where the picture shows them."""

    at: Array  # [P, 2]: the pixel at which the mesh shows each
    points: Array  # [P, 3]
    flow: Array  # [P, 2]: from there to the picture's
    across: Array  # [P, 2]: the direction in which that is known. The surer it is, the longer.

    def robust(self, shift: Array, reach: float) -> tuple[Array, Array]:
        """How far `shift` [P, 2] falls short of each match [P], and its weight [P], which halves at `reach` pixels."""
        gap = dot(self.flow - shift, self.across)
        return gap, 1 / (1 + (gap / (reach * length(self.across) + _TINY)) ** 2)


@dataclass(frozen=True)
class TexturePose:
    """What the old texture says of a picture's pose."""

    pose: Pose  # the view's own, unless another is clearly better
    is_moved: bool
    error: float  # under 1, the mesh is more like the picture than the picture's mean colour is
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
            view = self._placed(view, self.pose_of(view))
        return self.registered(view) if view.shows_mesh else view

    def pose_of(self, view: View) -> TexturePose:
        """The pose in which the old texture looks most like the picture of `view`, whose mask is taken as it is."""
        rgb, mask = view.rgb, view.mask
        own = Pose.of(view.camera)
        small, large = (_Crop.of(rgb, mask, bounds_of(mask), span) for span in (_RANKING_SPAN, _POSE_SPAN))

        def ranked(poses: list[Pose], crop: _Crop) -> list[Pose]:
            errors = list(in_threads(lambda pose: self._compared(crop, pose).error, poses))
            return [poses[index] for index in np.argsort(errors, kind="stable")]

        starts = [pose.out_of(small.window) for pose in self._templates.candidates(small.rgb, small.mask, _TEMPLATES)]
        polished = [fit.pose for fit in self.finder.rough_fits(rgb, mask, 0, starts)]
        others = [*starts, *polished, *map(own.through, self.finder.turns), *map(Pose.of, view.candidates)]
        others = [pose for pose in others if degrees_between(pose.rotation, own.rotation) > _OTHER_POSE_DEGREES]
        best = own
        comparison = self._compared(large, own)
        for start in [own, *ranked(others, small)[:_FOLLOWED]]:
            pose, found = self._followed(large, start)
            if found.error < comparison.error * (_BETTER_FIT if start is own else _BETTER_POSE):
                best, comparison = pose, found
        if best is not own:  # an outline that fits exactly is a finer guide than a blurred texture
            fit = self.finder.refit(rgb, mask, best)
            found = self._compared(large, fit.pose)
            if fit.outline_error < _EXACT_OUTLINE and _BETTER_POSE * found.error < comparison.error:
                best, comparison = fit.pose, found
            elif measure(own, self.finder.fine, fine_target(rgb, mask)).outline_error < _EXACT_OUTLINE:
                best, comparison = own, self._compared(large, own)
        rivals = [self._compared(large, Pose.of(rival.camera)).error for rival in view.rivals]
        beaten = [comparison.error < _BETTER_POSE * error for error in rivals]
        return TexturePose(best, best is not own, comparison.error, comparison.texture_share, beaten)

    def registered(self, view: View) -> View:
        """`view` with the stiffest warp that lays its details on the old texture's, or with none.

        Any warp bends straight lines, and the old texture can stand in wherever the picture falls short of the mesh's
        outline. So the outline's own warp stays only where it does clearly better.
        """
        pose = Pose.of(view.camera)
        bounds = joint_bounds(view.mask, self.finder.rough, pose)
        crop = _Crop.of(view.rgb, view.mask, bounds, _WARP_SPAN)
        window = crop.window
        comparison = self._compared(crop, pose)
        if comparison.both.sum() < _FEWEST_PIXELS:
            return view
        starts = [(np.zeros((*window.shape, 2), np.float32), np.ones(window.shape, np.float32))]
        if view.warp:
            sources, matched = warp_sources(view.warp, window)
            starts.append((sources - _grid(window.shape), matched))
        # A keyed mask follows the picture's own edges. Doubting the backdrop's colour within it would only lose detail.
        best = replace(view, warp=None, is_exact=view.is_exact or view.masked_by == BACKDROP)
        least = comparison.error
        for shift, matched in starts:
            flow = _smooth_flow(comparison.against(crop.shifted(shift)).matches(_WARP_SPAN), window.shape)
            shift = flow + _shifted(shift, flow)
            error = self._compared(crop.shifted(shift), pose).error
            if error < _BETTER_WARP * least:
                warp = Warp(bounds, window, shift / np.float32(window.zoom), matched)
                best, least = replace(best, warp=warp), error
        return best

    def _placed(self, view: View, found: TexturePose) -> View:
        """`view` in the pose that was `found`, without the doubts that the texture settles."""
        is_confirmed = found.texture_share > _CONFIRMED
        if found.error > _ALIKE or found.texture_share < _HINTED or not (is_confirmed or view.shows_mesh):
            return view
        rivals = [
            replace(rival, degrees=float(degrees_between(rival.camera.rotation, found.pose.rotation)))
            for rival, is_beaten in zip(view.rivals, found.beaten, strict=True)
            if not is_beaten
        ]
        if found.is_moved or not view.shows_mesh:
            placing = Placing(view.mask, fixed_pose(found.pose), view.masked_by, prior=np.inf)
            judged = assessed(view.frame, view.mask_source, placing, self.finder, None)
            about_mask = [doubt for doubt in view.doubts if view.shows_mesh and doubt.remedy in ("point", "download")]
            view = replace(judged, candidates=[judged.camera, *view.candidates], doubts=judged.doubts + about_mask)
        return replace(
            view,
            rivals=[rival for rival in rivals if rival.degrees > _OTHER_POSE_DEGREES],
            doubts=[doubt for doubt in view.doubts if not (is_confirmed and doubt.remedy == "pose")],
        )

    @cached_property
    def _templates(self) -> TexturedTemplates:
        return TexturedTemplates(self.surface, self.visibility)

    def _followed(self, crop: "_Crop", pose: Pose) -> tuple[Pose, _Comparison]:
        """The best pose on the way that the flow leads from `pose`."""
        comparison = self._compared(crop, pose)
        best = pose, comparison
        for _ in range(_FLOW_ROUNDS):
            if comparison.both.sum() < _FEWEST_PIXELS:
                break
            pose = _resected(pose.into(crop.window), comparison.matches(_POSE_SPAN)).out_of(crop.window)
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


def _resected(pose: Pose, matches: _Matches) -> Pose:
    """The pose near `pose` that shows the `matches` where the picture does, by robust least squares."""
    free = len(_POSE_DAMPING)
    for _ in range(_STEPS):
        shown = pose.project(matches.points)
        gap, weight = matches.robust(shown[:, :2] - matches.at, _POSE_REACH)
        rows = pose.jacobian(shown[:, :2], shown[:, 2], matches.across)[:, :free]
        damping = np.diag(_POSE_DAMPING) * pose.scale**2 * (weight @ length(matches.across) ** 2 + _TINY)
        pose = pose.stepped(np.r_[np.linalg.solve((rows.T * weight) @ rows + damping, (rows.T * weight) @ gap), 0, 0])
    return pose


def _smooth_flow(matches: _Matches, shape: tuple[int, int]) -> Array:
    """[h, w, 2]: a sum of wide Gaussians that follows the `matches`, and is zero far from them."""
    width = _WARP_WIDTH * _WARP_SPAN
    rows, columns = (
        np.exp(-((np.arange(side)[:, None] - np.arange(0, side + width, width)) ** 2) / (2 * width**2))
        for side in shape
    )
    x, y = matches.at.T
    basis = (rows[y][:, :, None] * columns[x][:, None]).reshape(len(x), -1)
    design = (basis[:, :, None] * matches.across[:, None]).reshape(len(x), -1)
    wanted = dot(matches.flow, matches.across)
    weight = np.ones(len(x))
    for _ in range(_STEPS):
        system = (design.T * weight) @ design + _WARP_STIFFNESS * np.eye(design.shape[1])
        heights = np.linalg.solve(system, (design.T * weight) @ wanted).reshape(-1, 2)
        _, weight = matches.robust(basis @ heights, _WARP_REACH)
    on_grid = heights.reshape(rows.shape[1], columns.shape[1], 2)
    return np.einsum("yi,ijc,xj->yxc", rows, on_grid, columns, optimize=True).astype(np.float32)


def _grey(image: Array, mask: Array, sigma: float) -> Array:
    """From about 0 to 1: `image` less its local mean within `mask`, and the outline of that as one more edge."""
    detail = mask * (image - _blurred(image * mask, sigma) / (_blurred(mask, sigma) + _TINY))
    spread = _GREY_RANGE * np.sqrt(detail[mask > 0.5].var() + _FAINT_DETAIL**2)
    return detail / spread + 0.3 + 0.2 * mask


def _gradient(image: Array) -> Array:
    return np.dstack([np.gradient(image, axis=1), np.gradient(image, axis=0)])


def _grid(shape: tuple[int, ...]) -> Array:
    return np.dstack(np.meshgrid(np.arange(shape[1]), np.arange(shape[0]))).astype(np.float32)


def _shifted(image: Array, shift: Array) -> Array:
    return cv2.remap(image, _grid(image.shape) + shift, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)


def _blurred(image: Array, sigma: float) -> Array:
    return cv2.GaussianBlur(image, (0, 0), sigma)
