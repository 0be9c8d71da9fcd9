"""Between a real lens's picture and the pinhole picture that every later stage works on."""

from dataclasses import replace

import cv2
import numpy as np

from texbender.arrays import Array, to_bytes
from texbender.capture.frame import Frame
from texbender.renderers.camera import Camera

_GRID_STEP = 8  # pixels; distortion is smooth, so it is inverted on a grid and interpolated
_INVERSION = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 30, 0.01)  # iterations, and pixels
_DISTORTION_ORDERS = np.array([2, 4, 1, 1, 6])  # the power of the focal length in each of k1, k2, p1, p2 and k3


def undistorted(image: Array, camera: Camera, part: tuple[slice, slice] = np.s_[:, :]) -> Array:
    """`image` [H, W, ...], which `camera` took at any size, as its pinhole part would have; or just a `part` of that.

    Beyond what the lens saw, a picture [H, W, C] repeats its border, and a mask [H, W] is zero.
    """
    if camera.mirrored:
        image = cv2.flip(image, 1)
    if not camera.distortion:
        return image[part]
    maps = _sources(camera.resized(*image.shape[1::-1]), part, cv2.CV_16SC2)
    straight = cv2.remap(image, *maps, cv2.INTER_CUBIC, borderMode=cv2.BORDER_REPLICATE if image.ndim > 2 else 0)
    return straight if image.dtype == np.uint8 else straight.clip(0, 1, out=straight)


def straightened(frame: Frame, camera: Camera) -> Frame:
    """`frame` as the pinhole part of its `camera` would have taken it."""
    if not camera.has_lens:
        return frame
    rgb = undistorted(frame.reduced(max(frame.size)), camera)
    mask = None if frame.mask is None else to_bytes(undistorted(frame.mask, camera))
    alpha, given = (mask, None) if frame.mask_source == "alpha" else (None, mask)
    return Frame.of(rgb, alpha, frame.name, given_mask=given)


def distorted(image: Array, camera: Camera) -> Array:
    """The inverse of `undistorted`: `camera`'s pinhole `image` [H, W, ...], as its real lens shows it."""
    if camera.distortion:
        height, width = image.shape[:2]
        grid = camera.resized(max(width // _GRID_STEP, 2), max(height // _GRID_STEP, 2))
        pixels = np.dstack(np.meshgrid(np.arange(grid.width), np.arange(grid.height))).astype(float)
        rays = ideal_rays(pixels.reshape(-1, 2), grid).reshape(pixels.shape)
        K = camera.resized(width, height).K
        source = cv2.resize((rays @ K[:2, :2].T + K[:2, 2]).astype(np.float32), (width, height))
        image = cv2.remap(image, source, None, cv2.INTER_LINEAR)
    return cv2.flip(image, 1) if camera.mirrored else image


def ideal_rays(pixels: Array, camera: Camera) -> Array:
    """[P, 2]: x / z and y / z, in `camera`'s axes, of what its real lens shows at `pixels` [P, 2]."""
    if not camera.distortion or not len(pixels):
        return (pixels - camera.K[:2, 2]) @ np.linalg.inv(camera.K[:2, :2]).T
    invert = getattr(cv2, "undistortPointsIter", cv2.undistortPoints)  # OpenCV 5 merged the two
    coefficients = np.array(camera.distortion)
    return invert(pixels[:, None].astype(float), camera.K, coefficients, R=None, P=None, criteria=_INVERSION)[:, 0]


def with_lens_of(source: Camera, camera: Camera) -> Camera:
    """`camera` with the lens of `source`, whose coefficients are rescaled to bend the picture alike at its zoom."""
    zoom = camera.K[0, 0] / source.K[0, 0]
    coefficients = np.multiply(source.distortion, zoom**_DISTORTION_ORDERS) if source.distortion else []
    return replace(camera.with_distortion(list(coefficients)), mirrored=source.mirrored)


def in_picture(camera: Camera, part: tuple[slice, slice] = np.s_[:, :]) -> Array:
    """[H, W] booleans: the pixels of `camera`'s pinhole picture, or of a `part` of it, that its real lens shows."""
    column, row = _sources(camera, part, cv2.CV_32FC1)
    return (column >= 0) & (column <= camera.width - 1) & (row >= 0) & (row <= camera.height - 1)


def _sources(camera: Camera, part: tuple[slice, slice], form: int) -> tuple[Array, Array]:
    """Where the real lens shows each pixel of a `part` of the pinhole picture, as maps in that `form` of OpenCV's."""
    rows = range(camera.height)[part[0]]
    columns = range(camera.width)[part[1]]
    cropped = camera.cropped(columns.start, rows.start, len(columns), len(rows))
    size = cropped.width, cropped.height
    return cv2.initUndistortRectifyMap(camera.K, np.array(camera.distortion or [0.0] * 4), None, cropped.K, size, form)
