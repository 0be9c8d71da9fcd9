"""Bring a picture into register with the mesh, pixel for pixel, and say which of its pixels to trust."""

from dataclasses import dataclass, replace

import cv2
import numpy as np

from texbender.alignment.outlines import distance_inside, typical_gap
from texbender.alignment.view import View
from texbender.alignment.warping.warp import Warp
from texbender.arrays import Array, length, smoothstep
from texbender.capture.window import Window, bounds_of
from texbender.geometry.raster import Raster
from texbender.geometry.surface import Surface
from texbender.renderers.camera import Camera
from texbender.renderers.visibility import Visibility

_SMALLEST_SPAN = 200  # smaller objects are enlarged, so that their pixels do not show as blocks
_MOST_ZOOM = 4  # more would show no more
_MARGIN = 0.08  # of the object's size
_FAINT_MASK = 0.1  # under this, a pixel is background
_CLEAR_MASK = 0.02  # under this, a transparent pixel's colour means nothing
_HIDDEN_RATIO = 0.3  # a mask that lies this much closer to the mesh than the mesh to it is partly hidden
_MIXED_PIXELS = 1.5  # along a photograph's outline
_MOST_MISFIT = 3.0  # pixels; what is further off is left to the warp
_NO_FRINGE = 0.4  # pixels; with less misregistration, the outline is trusted
_SOFT_TRUST = 0.3  # in a pixel that the object only partly covers
_THIN_CORE = 0.7  # of a thin part's radius is given up at most
_SUSPECT_BAND = 0.055  # of the window's size: how far inside the outline background may lie
_NEARER_OUTSIDE = (0.8, 1.6)  # a colour's distance from the outside's over that from the inside's: suspect to not
_NEAR_OUTSIDE = (0.1, 0.2)  # the same, in sRGB distance alone
_COLOUR_NOISE = 0.01  # sRGB
_BAND_FADE = 0.6  # of the band: from this depth suspicion fades out, and colours count as the inside's
_MEAN_REACH = 0.7  # of the band, over which the colours inside and outside are averaged
_FAR_WEIGHT = 1e-3  # of the mean over the whole window, which stands in where nothing is near
_REDUCED_BAND = 8  # pixels; those means are smooth, so they are taken in a copy that is reduced until the band is this
_WIDEST_GAP = 0.03  # of the window's size; a segmenter finds wider gaps by itself
_GAP_REACH = 0.08  # of the window's size: how far the object's gaps may lie from the mesh's
_OPENWORK_SHARE = (0.001, 0.004)  # the share of that neighbourhood that is filled gaps: from a chance notch to openwork
_GAP_HALO = 5  # pixels across; those beside a gap are part backdrop
_ENLARGED_SPAN = 300  # pixels, at least, to which a small object is enlarged by a whole factor
_RESAMPLING_WINDOW = (7, 7)  # pixels that resampling may read around one
_SOLID_MASK = 0.9  # a pixel that the object covers wholly
_HALF_MASK = 0.6  # from here on, a partly covered pixel has all of the soft trust


@dataclass(frozen=True)
class Registered:
    """A picture cropped to the object, and warped onto the mesh."""

    camera: Camera  # unit frame
    picture: Array  # [H, W, 3] sRGB
    mask: Array  # [H, W]
    trust: Array  # [H, W]: 1 on the object, away from its outline
    fringe: float  # pixels by which picture and mesh may be out of register
    raster: Raster


def register(
    surface: Surface, visibility: Visibility, view: View, largest_span: int, subsampled: bool = True
) -> Registered:
    """Crop a picture to its object, and lay it over the mesh.

    Args:
        surface: The mesh.
        visibility: For that mesh.
        view: The picture, with its mask, camera and any warp.
        largest_span: The most pixels across the object.
        subsampled: As for `Raster.of`.

    Returns:
        The picture in register, and how far to trust each pixel.
    """
    window = _window_for(view, largest_span)
    camera = _camera_in(window, view.camera)
    raster = Raster.of(surface, visibility, camera, subsampled)
    in_frame = window.reach(view.mask.shape)
    picture = _picture_in(window, view)
    mask = _resampled(view.mask, window, cv2.BORDER_CONSTANT, cv2.INTER_LINEAR)
    cover = raster.cover * in_frame
    misfit = typical_gap(cover, mask)
    if (other_way := typical_gap(mask, cover)) < _HIDDEN_RATIO * misfit:  # part of the object is hidden
        misfit = other_way
    # A mask's outline pixels hold the object's colour; those of a photograph are part background.
    fringe = (0.0 if view.has_alpha else _MIXED_PIXELS * max(window.zoom, 1)) + min(misfit, _MOST_MISFIT)
    if view.warp:
        fringe = max(fringe, _MIXED_PIXELS)
    trust = _trust(mask, fringe)
    like_backdrop = None
    if not view.has_alpha and not view.is_exact:
        surroundings = _Surroundings.of(picture, mask)
        trust *= 1 - surroundings.along_outline()
        like_backdrop = surroundings.like_backdrop * (mask > 0.5)
    if view.warp:
        source, matched = warp_sources(view.warp, window)
        picture = cv2.remap(picture, source, None, cv2.INTER_CUBIC, borderMode=cv2.BORDER_REPLICATE).clip(0, 1)
        mask = cv2.remap(mask, source, None, cv2.INTER_LINEAR) * raster.cover
        trust = cv2.remap(trust, source, None, cv2.INTER_LINEAR) * matched
        if like_backdrop is not None:
            like_backdrop = cv2.remap(like_backdrop, source, None, cv2.INTER_LINEAR)
    if like_backdrop is not None:
        trust *= 1 - _through_gaps(like_backdrop, raster.cover)
    return Registered(camera, picture, mask, trust * (raster.cover > 0), fringe, raster)


def _window_for(view: View, largest_span: int) -> Window:
    """A window on the object and, where that is warped, on the mesh too."""
    bounds = bounds_of(view.mask > _FAINT_MASK)
    if warp := view.warp:
        bounds = warp.bounds
    span = max(bounds[2:])
    zoom = 1.0 if span >= _SMALLEST_SPAN else min(np.ceil(_ENLARGED_SPAN / span), _MOST_ZOOM)
    return Window.around(bounds, min(zoom * span, largest_span), _MARGIN)


def _camera_in(window: Window, camera: Camera) -> Camera:
    to_window = np.r_[np.c_[window.zoom * np.eye(2), window.to_window(np.zeros(2))], [[0, 0, 1]]]
    return replace(camera, width=window.width, height=window.height, K=to_window @ camera.K)


def _picture_in(window: Window, view: View) -> Array:
    part, local = window.source(view.mask.shape)
    rgb = view.rgb[part]
    if view.has_alpha and (window.zoom != 1 or view.warp):
        # Whatever lies under the transparent pixels would seep in.
        mask = view.mask[part][..., None]
        sums = cv2.blur(np.dstack([rgb * mask, mask]), _RESAMPLING_WINDOW)
        rgb = np.where(mask > _CLEAR_MASK, rgb, sums[..., :3] / np.maximum(sums[..., 3:], 1e-6))
    return _resampled(rgb, local, cv2.BORDER_REPLICATE, cv2.INTER_CUBIC)


def _resampled(image: Array, window: Window, border: int, enlarging: int) -> Array:
    """Sharper than `Window.crop`, since these pixels become the texture."""
    size = np.ceil(np.array([window.width, window.height]) / window.zoom).astype(int) + 1
    crop = cv2.warpAffine(image, np.c_[np.eye(2), -window.corner], size, flags=cv2.INTER_NEAREST, borderMode=border)
    method = enlarging if window.zoom > 1 else cv2.INTER_AREA
    resized = cv2.resize(crop, None, fx=window.zoom, fy=window.zoom, interpolation=method)
    return resized[: window.height, : window.width].clip(0, 1)


def warp_sources(warp: Warp, window: Window) -> tuple[Array, Array]:
    """For each pixel of `window`: where `warp` reads the picture, [h, w, 2], and how well that is known, [h, w]."""
    grid = np.dstack(np.meshgrid(np.arange(window.width), np.arange(window.height)))
    at = warp.window.to_window(window.to_picture(grid)).astype(np.float32)
    shift, matched = (
        cv2.remap(field, at, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
        for field in (warp.shift, warp.matched)
    )
    return (grid + window.zoom * shift).astype(np.float32), matched


def _trust(mask: Array, fringe: float) -> Array:
    if fringe < _NO_FRINGE:
        return np.where(mask > _SOLID_MASK, 1, _SOFT_TRUST * smoothstep(mask, _FAINT_MASK, _HALF_MASK)).astype(
            np.float32
        )
    depth = distance_inside(mask > 0.5)
    thickest = cv2.dilate(depth, np.ones((2 * int(fringe) + 5,) * 2, np.uint8))
    return smoothstep(depth - np.minimum(fringe + 0.5, _THIN_CORE * thickest), 0, 1).astype(np.float32)


@dataclass(frozen=True)
class _Surroundings:
    """Masks are often too wide. Each pixel's sRGB distance from the colours nearby tells where. All are [H, W]."""

    from_outside: Array
    from_inside: Array
    depth: Array  # pixels inside the mask

    @classmethod
    def of(cls, picture: Array, mask: Array) -> "_Surroundings":
        band = _SUSPECT_BAND * max(mask.shape)
        depth = distance_inside(mask > 0.5)
        reduction = min(_REDUCED_BAND / band, 1)

        def distance_from(region: Array) -> Array:
            sums = np.dstack([picture * region[..., None], region]).astype(np.float32)
            sums = cv2.resize(sums, None, fx=reduction, fy=reduction, interpolation=cv2.INTER_AREA)
            sums = cv2.GaussianBlur(sums, (0, 0), _MEAN_REACH * band * reduction) + _FAR_WEIGHT * sums.mean((0, 1))
            return length(picture - cv2.resize(sums[..., :3] / (sums[..., 3:] + 1e-9), mask.shape[::-1]))

        core = depth > _BAND_FADE * min(band, depth.max())
        return cls(distance_from(mask < _FAINT_MASK), distance_from(core), depth)

    @property
    def like_backdrop(self) -> Array:
        return 1 - smoothstep(self.from_outside, *_NEAR_OUTSIDE)

    def along_outline(self) -> Array:
        """From 0 to 1: near the mask's outline, what looks more like the outside than the inside."""
        band = _SUSPECT_BAND * max(self.depth.shape)
        like_inside = smoothstep(self.from_outside / (self.from_inside + _COLOUR_NOISE), *_NEARER_OUTSIDE)
        suspect = (1 - like_inside) * self.like_backdrop * (1 - smoothstep(self.depth, _BAND_FADE * band, band))
        return cv2.dilate(suspect, np.ones((3, 3), np.uint8))


def _through_gaps(like_backdrop: Array, cover: Array) -> Array:
    """[H, W] from 0 to 1: backdrop that shows between beads, bars or leaves, where the mask has filled the gaps.

    The mesh's own gaps, which `cover` [H, W] shows, lie only roughly where the object's do. So wherever they show the
    backdrop's colour inside the mask, all of that colour nearby is doubted.
    """
    side = max(cover.shape)
    solid = (cover > 0.5).view(np.uint8)
    closed = cv2.morphologyEx(solid, cv2.MORPH_CLOSE, np.ones((2 * round(_WIDEST_GAP * side / 2) + 1,) * 2, np.uint8))
    filled = like_backdrop * (closed > solid)
    share = cv2.blur(filled, (2 * round(_GAP_REACH * side) + 1,) * 2)
    return cv2.dilate(like_backdrop * smoothstep(share, *_OPENWORK_SHARE), np.ones((_GAP_HALO,) * 2, np.uint8))
