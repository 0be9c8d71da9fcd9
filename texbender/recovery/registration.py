"""Bring a picture into register with the mesh, pixel for pixel, and say which of its pixels to trust."""

from dataclasses import dataclass

import cv2
import numpy as np

from texbender.arrays import Array, smoothstep
from texbender.recovery.alignment import Alignment
from texbender.recovery.pose.target import typical_gap
from texbender.recovery.raster import Raster
from texbender.recovery.surface import Surface
from texbender.recovery.warp import outline_warp
from texbender.renderers.camera import Camera
from texbender.renderers.visibility import Visibility

_SMALLEST_SPAN = 200  # smaller objects are enlarged, so that their pixels do not show as blocks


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
    """The aligned picture over `surface`, with the object at most `largest_span` pixels across."""
    camera, picture, matte, in_frame, zoom = _framed(alignment, largest_span)
    height, width = matte.shape
    raster = Raster.of(surface, visibility, camera)
    cover = raster.cover
    misfit = typical_gap(cover * in_frame, matte)
    if (other_way := typical_gap(matte, cover * in_frame)) < 0.3 * misfit:  # part of the object is hidden
        misfit = other_way
    # Where most of the outline agrees, the rest is a flaw of the matte, and bending the picture would do harm.
    if misfit > max(zoom, 1, 0.002 * max(height, width)):
        source = outline_warp(cover, matte, in_frame)
        picture = cv2.remap(picture, source, None, cv2.INTER_CUBIC, borderMode=cv2.BORDER_REPLICATE).clip(0, 1)
        matte = cv2.remap(matte, source, None, cv2.INTER_LINEAR)
    # A cut-out's outline pixels hold the object's colour; those of a photograph are part background.
    fringe = (0.0 if alignment.has_alpha else 1.5 * max(zoom, 1)) + min(misfit, 3.0)
    trust = _trust(matte, fringe) * (cover > 0)
    if not alignment.has_alpha:
        trust *= _unlike_background(picture, matte)
    return Registered(camera, picture, matte, trust, fringe, raster)


def _framed(alignment: Alignment, largest_span: int) -> tuple[Camera, Array, Array, Array, float]:
    """Camera, picture, matte, where the frame reaches, and the zoom, for a crop around the object."""
    left, top, width, height = cv2.boundingRect((alignment.matte > 0.1).astype(np.uint8))
    span = max(width, height)
    margin = int(0.08 * span) + 4
    zoom = min(largest_span / span, 1.0 if span >= _SMALLEST_SPAN else min(np.ceil(1.5 * _SMALLEST_SPAN / span), 4))
    box = left - margin, top - margin, width + 2 * margin, height + 2 * margin
    size = round(box[2] * zoom), round(box[3] * zoom)

    def cut(image: Array, border: int, enlarge: int) -> Array:
        shift = np.array([[1.0, 0, -box[0]], [0, 1, -box[1]]])
        crop = cv2.warpAffine(image, shift, box[2:], flags=cv2.INTER_NEAREST, borderMode=border)
        return cv2.resize(crop, size, interpolation=enlarge if zoom > 1 else cv2.INTER_AREA).clip(0, 1)

    matte, in_frame = (
        cut(m, cv2.BORDER_CONSTANT, cv2.INTER_LINEAR) for m in (alignment.matte, np.ones_like(alignment.matte))
    )
    rgb = alignment.rgb
    if alignment.has_alpha and zoom != 1:  # or whatever lies under the transparent pixels would seep in
        sums = cv2.blur(np.dstack([rgb, np.ones_like(alignment.matte)]) * alignment.matte[..., None], (7, 7))
        rgb = np.where(alignment.matte[..., None] > 0.02, rgb, sums[..., :3] / np.maximum(sums[..., 3:], 1e-6))
    picture = cut(rgb, cv2.BORDER_REPLICATE, cv2.INTER_CUBIC)
    return alignment.camera.cropped(*box).resized(*size), picture, matte, in_frame > 0.99, float(zoom)


def _trust(matte: Array, fringe: float) -> Array:
    depth = cv2.distanceTransform((matte > 0.5).astype(np.uint8), cv2.DIST_L2, 5)
    if fringe < 0.4:
        return np.where(matte > 0.9, 1, 0.3 * smoothstep(matte, 0.1, 0.6)).astype(np.float32)
    # A part thinner than the fringe keeps its middle.
    thickest = cv2.dilate(depth, np.ones((2 * int(fringe) + 5,) * 2, np.uint8))
    return smoothstep(depth - np.minimum(fringe + 0.5, 0.7 * thickest), 0, 1).astype(np.float32)


def _unlike_background(picture: Array, matte: Array) -> Array:
    """Masks are often too wide. Near the outline, doubt what looks more like the outside than the inside."""
    band = 0.055 * max(matte.shape)
    depth = cv2.distanceTransform((matte > 0.5).astype(np.uint8), cv2.DIST_L2, 5)

    def unlikeness(region: Array) -> Array:
        sums = cv2.GaussianBlur(np.dstack([picture, np.ones_like(matte)]) * region[..., None], (0, 0), 0.7 * band)
        return np.linalg.norm(picture - sums[..., :3] / (sums[..., 3:] + 1e-6), axis=2)

    outside, inside = unlikeness(matte < 0.1), unlikeness(depth > np.minimum(0.6 * band, 0.6 * depth.max()))
    suspect = (1 - smoothstep(outside / (inside + 0.01), 0.8, 1.6)) * (1 - smoothstep(outside, 0.1, 0.2))
    return 1 - cv2.dilate(suspect * (1 - smoothstep(depth, 0.6 * band, band)), np.ones((3, 3), np.uint8))
