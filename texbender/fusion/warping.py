"""Warp frames onto each other, where the mesh or a camera is slightly off.

As in Zhou and Koltun 2014, "Color map optimization for 3D reconstruction with consumer depth cameras", each frame is
moved towards the surface that all of them colour, and that is coloured again. The warp is a dense optical flow
(Kroeger et al. 2016, "Fast optical flow using dense inverse search").
"""

from collections.abc import Sequence
from dataclasses import replace

import cv2
import numpy as np

from texbender.arrays import LUMINANCE, Array, smoothstep, to_bytes
from texbender.fusion.blending import LINEAR, SHARPEST, blend
from texbender.fusion.source import Source, pixel_grid
from texbender.parallel import in_threads

_SMOOTHING = 7.0  # map pixels
_COMPARED = 6.0  # map pixels, over which a flow must prove itself
_FAINT_ERROR = 2.0  # squared levels of 255
_BETTER = (1.0, 1.25)  # the error before a flow over that after it: from none of it being used to all
_DETAIL = 4.0  # map pixels; anything coarser is light
_SMALLEST_SIDE = 32  # map pixels; the search needs a few patches
_WHITE = 0.98  # the quantile of brightness that fills the range of a byte
_NO_DETAIL = 1e-3  # levels of 255


def matching_shifts(sources: Sequence[Source]) -> list[Array]:
    """For each of the `sources`, a shift onto the blend of all. A frame hardly moves where it is the best."""
    small = [replace(source, picture=source.small_picture(), blur=source.blur / source.zoom) for source in sources]
    return list(in_threads(lambda source: _shift_onto(small, source), small))


def _shift_onto(sources: Sequence[Source], source: Source) -> Array:
    own = (cv2.LUT(source.shifted(source.picture), LINEAR) * source.gain) @ LUMINANCE
    is_usable = source.quality[..., 1] > 0
    pixel = np.flatnonzero(is_usable)
    if min(own.shape) < _SMALLEST_SIDE or not len(pixel):
        return source.shift
    fused = own.copy()
    fused.ravel()[pixel] = blend(sources, *source.surface_at(pixel), least=SHARPEST).colour @ LUMINANCE
    white = max(float(np.quantile(fused.ravel()[pixel[::16]], _WHITE)), 1e-4)
    own, fused = (to_bytes(np.sqrt(grey / white)) for grey in (own, fused))
    search = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_FAST)
    search.setFinestScale(1)
    search.setVariationalRefinementIterations(0)
    flow = search.calc(fused, own, None)
    wanted, found = (grey - cv2.GaussianBlur(grey, (0, 0), _DETAIL) for grey in np.array([fused, own], np.float32))
    usable = source.quality[..., 1]
    # Where there is no detail the flow is a guess, so it follows that of the detail near by.
    weight = usable * cv2.blur(np.abs(wanted), (5, 5)) + np.float32(_NO_DETAIL)
    flow = _blurred(flow * weight[..., None], _SMOOTHING) / _blurred(weight, _SMOOTHING)[..., None]
    grid = pixel_grid(own.shape)
    moved = cv2.remap(found, grid + flow, None, cv2.INTER_CUBIC, borderMode=cv2.BORDER_REPLICATE)
    before, after = (_blurred(usable * (image - wanted) ** 2, _COMPARED) + _FAINT_ERROR for image in (found, moved))
    flow *= _blurred(smoothstep(before / after, *_BETTER), _SMOOTHING)[..., None]
    return flow + cv2.remap(source.shift, grid + flow, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)


def _blurred(image: Array, sigma: float) -> Array:
    """Nearly a Gaussian blur, by two box filters."""
    size = (2 * round(1.2 * sigma) + 1,) * 2
    return cv2.blur(cv2.blur(image, size), size)
