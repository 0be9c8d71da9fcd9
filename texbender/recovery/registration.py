"""Bring a picture into register with the mesh, pixel for pixel, and say which of its pixels to trust."""

from dataclasses import dataclass, replace

import cv2
import numpy as np

from texbender.arrays import Array, length, smoothstep
from texbender.recovery.alignment import Alignment
from texbender.recovery.frames import Frame, bounds_of
from texbender.recovery.outlines import distance_inside, typical_gap
from texbender.recovery.raster import Raster
from texbender.recovery.surface import Surface
from texbender.recovery.warping.warp import Warp
from texbender.renderers.camera import Camera
from texbender.renderers.visibility import Visibility

_SMALLEST_SPAN = 200  # smaller objects are enlarged, so that their pixels do not show as blocks
_MOST_ZOOM = 4  # more would show no more
_MARGIN = 0.08  # of the object's size
_FAINT_MATTE = 0.1  # under this, a pixel is background
_CLEAR_MATTE = 0.02  # under this, a transparent pixel's colour means nothing
_HIDDEN_RATIO = 0.3  # a matte that lies this much closer to the mesh than the mesh to it is partly hidden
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
_SOLID_MATTE = 0.9  # a pixel that the object covers wholly
_HALF_MATTE = 0.6  # from here on, a partly covered pixel has all of the soft trust


@dataclass(frozen=True)
class Registered:
    """A picture cropped to the object, and warped onto the mesh."""

    camera: Camera  # unit frame
    picture: Array  # [H, W, 3] sRGB
    matte: Array  # [H, W]
    trust: Array  # [H, W]: 1 on the object, away from its outline
    fringe: float  # pixels by which picture and mesh may be out of register
    raster: Raster


def register(surface: Surface, visibility: Visibility, alignment: Alignment, largest_span: int) -> Registered:
    """Crop a picture to its object, and lay it over the mesh.

    Args:
        surface: The mesh.
        visibility: For that mesh.
        alignment: The picture, with its matte, camera and any warp.
        largest_span: The most pixels across the object.

    Returns:
        The picture in register, and how far to trust each pixel.
    """
    frame = _frame_for(alignment, largest_span)
    camera = _camera_in(frame, alignment.camera)
    raster = Raster.of(surface, visibility, camera)
    in_frame = frame.reach(alignment.matte.shape)
    picture = _picture_in(frame, alignment)
    matte = _resampled(alignment.matte, frame, cv2.BORDER_CONSTANT, cv2.INTER_LINEAR)
    cover = raster.cover * in_frame
    misfit = typical_gap(cover, matte)
    if (other_way := typical_gap(matte, cover)) < _HIDDEN_RATIO * misfit:  # part of the object is hidden
        misfit = other_way
    # A cut-out's outline pixels hold the object's colour; those of a photograph are part background.
    fringe = (0.0 if alignment.has_alpha else _MIXED_PIXELS * max(frame.zoom, 1)) + min(misfit, _MOST_MISFIT)
    if alignment.warp:
        fringe = max(fringe, _MIXED_PIXELS)
    trust = _trust(matte, fringe)
    like_backdrop = None
    if not alignment.has_alpha and not alignment.is_exact:
        surroundings = _Surroundings.of(picture, matte)
        trust *= 1 - surroundings.along_outline()
        like_backdrop = surroundings.like_backdrop * (matte > 0.5)
    if alignment.warp:
        source, matched = _sources(alignment.warp, frame)
        picture = cv2.remap(picture, source, None, cv2.INTER_CUBIC, borderMode=cv2.BORDER_REPLICATE).clip(0, 1)
        matte = cv2.remap(matte, source, None, cv2.INTER_LINEAR) * raster.cover
        trust = cv2.remap(trust, source, None, cv2.INTER_LINEAR) * matched
        if like_backdrop is not None:
            like_backdrop = cv2.remap(like_backdrop, source, None, cv2.INTER_LINEAR)
    if like_backdrop is not None:
        trust *= 1 - _through_gaps(like_backdrop, raster.cover)
    return Registered(camera, picture, matte, trust * (raster.cover > 0), fringe, raster)


def _frame_for(alignment: Alignment, largest_span: int) -> Frame:
    """A window on the object and, where that is warped, on the mesh too."""
    bounds = bounds_of(alignment.matte > _FAINT_MATTE)
    if warp := alignment.warp:
        bounds = warp.bounds
    span = max(bounds[2:])
    zoom = 1.0 if span >= _SMALLEST_SPAN else min(np.ceil(_ENLARGED_SPAN / span), _MOST_ZOOM)
    return Frame.around(bounds, min(zoom * span, largest_span), _MARGIN)


def _camera_in(frame: Frame, camera: Camera) -> Camera:
    to_window = np.r_[np.c_[frame.zoom * np.eye(2), frame.to_window(np.zeros(2))], [[0, 0, 1]]]
    return replace(camera, width=frame.width, height=frame.height, K=to_window @ camera.K)


def _picture_in(frame: Frame, alignment: Alignment) -> Array:
    part, local = frame.source(alignment.matte.shape)
    rgb = alignment.rgb[part]
    if alignment.has_alpha and (frame.zoom != 1 or alignment.warp):
        # Whatever lies under the transparent pixels would seep in.
        matte = alignment.matte[part][..., None]
        sums = cv2.blur(np.dstack([rgb * matte, matte]), _RESAMPLING_WINDOW)
        rgb = np.where(matte > _CLEAR_MATTE, rgb, sums[..., :3] / np.maximum(sums[..., 3:], 1e-6))
    return _resampled(rgb, local, cv2.BORDER_REPLICATE, cv2.INTER_CUBIC)


def _resampled(image: Array, frame: Frame, border: int, enlarging: int) -> Array:
    """Sharper than `Frame.view`, since these pixels become the texture."""
    size = np.ceil(np.array([frame.width, frame.height]) / frame.zoom).astype(int) + 1
    crop = cv2.warpAffine(image, np.c_[np.eye(2), -frame.corner], size, flags=cv2.INTER_NEAREST, borderMode=border)
    method = enlarging if frame.zoom > 1 else cv2.INTER_AREA
    resized = cv2.resize(crop, None, fx=frame.zoom, fy=frame.zoom, interpolation=method)
    return resized[: frame.height, : frame.width].clip(0, 1)


def _sources(warp: Warp, frame: Frame) -> tuple[Array, Array]:
    """For each of the window's pixels: where to read the picture, [h, w, 2], and how well that is known, [h, w]."""
    grid = np.dstack(np.meshgrid(np.arange(frame.width), np.arange(frame.height)))
    at = warp.frame.to_window(frame.to_picture(grid)).astype(np.float32)
    shift, matched = (
        cv2.remap(field, at, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
        for field in (warp.shift, warp.matched)
    )
    return (grid + frame.zoom * shift).astype(np.float32), matched


def _trust(matte: Array, fringe: float) -> Array:
    if fringe < _NO_FRINGE:
        return np.where(matte > _SOLID_MATTE, 1, _SOFT_TRUST * smoothstep(matte, _FAINT_MATTE, _HALF_MATTE)).astype(
            np.float32
        )
    depth = distance_inside(matte > 0.5)
    thickest = cv2.dilate(depth, np.ones((2 * int(fringe) + 5,) * 2, np.uint8))
    return smoothstep(depth - np.minimum(fringe + 0.5, _THIN_CORE * thickest), 0, 1).astype(np.float32)


@dataclass(frozen=True)
class _Surroundings:
    """Masks are often too wide. Each pixel's sRGB distance from the colours nearby tells where. All are [H, W]."""

    from_outside: Array
    from_inside: Array
    depth: Array  # pixels inside the matte

    @classmethod
    def of(cls, picture: Array, matte: Array) -> "_Surroundings":
        band = _SUSPECT_BAND * max(matte.shape)
        depth = distance_inside(matte > 0.5)
        reduction = min(_REDUCED_BAND / band, 1)

        def distance_from(region: Array) -> Array:
            sums = np.dstack([picture * region[..., None], region]).astype(np.float32)
            sums = cv2.resize(sums, None, fx=reduction, fy=reduction, interpolation=cv2.INTER_AREA)
            sums = cv2.GaussianBlur(sums, (0, 0), _MEAN_REACH * band * reduction) + _FAR_WEIGHT * sums.mean((0, 1))
            return length(picture - cv2.resize(sums[..., :3] / (sums[..., 3:] + 1e-9), matte.shape[::-1]))

        core = depth > _BAND_FADE * min(band, depth.max())
        return cls(distance_from(matte < _FAINT_MATTE), distance_from(core), depth)

    @property
    def like_backdrop(self) -> Array:
        return 1 - smoothstep(self.from_outside, *_NEAR_OUTSIDE)

    def along_outline(self) -> Array:
        """From 0 to 1: near the matte's outline, what looks more like the outside than the inside."""
        band = _SUSPECT_BAND * max(self.depth.shape)
        like_inside = smoothstep(self.from_outside / (self.from_inside + _COLOUR_NOISE), *_NEARER_OUTSIDE)
        suspect = (1 - like_inside) * self.like_backdrop * (1 - smoothstep(self.depth, _BAND_FADE * band, band))
        return cv2.dilate(suspect, np.ones((3, 3), np.uint8))


def _through_gaps(like_backdrop: Array, cover: Array) -> Array:
    """[H, W] from 0 to 1: backdrop that shows between beads, bars or leaves, where the matte has filled the gaps.

    The mesh's own gaps, which `cover` [H, W] shows, lie only roughly where the object's do. So wherever they show the
    backdrop's colour inside the matte, all of that colour nearby is doubted.
    """
    side = max(cover.shape)
    solid = (cover > 0.5).view(np.uint8)
    closed = cv2.morphologyEx(solid, cv2.MORPH_CLOSE, np.ones((2 * round(_WIDEST_GAP * side / 2) + 1,) * 2, np.uint8))
    filled = like_backdrop * (closed > solid)
    share = cv2.blur(filled, (2 * round(_GAP_REACH * side) + 1,) * 2)
    return cv2.dilate(like_backdrop * smoothstep(share, *_OPENWORK_SHARE), np.ones((_GAP_HALO,) * 2, np.uint8))
