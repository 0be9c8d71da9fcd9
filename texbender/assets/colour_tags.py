"""Colour spaces as videos, HEIC and AVIF name them (the code points of ITU-T H.273), and the way from them to sRGB.

HDR follows ITU-R BT.2100 for the transfer functions, and BT.2408 for the level of white.
"""

from dataclasses import dataclass
from functools import cache

import cv2
import numpy as np

from texbender.arrays import Array, to_bytes, to_linear, to_srgb
from texbender.parallel import in_threads, slices

UNSPECIFIED = 2
PQ = 16
HLG = 18

_LINEAR = 8  # a transfer function
_BT709 = 1
_BT2020 = 9
_P3 = (0.680, 0.320), (0.265, 0.690), (0.150, 0.060)
# The x and y of red, green and blue. Standard-definition primaries are shown as sRGB's, as players do.
_PRIMARIES = {
    _BT709: ((0.640, 0.330), (0.300, 0.600), (0.150, 0.060)),
    _BT2020: ((0.708, 0.292), (0.170, 0.797), (0.131, 0.046)),
    11: _P3,
    12: _P3,
}
_D65 = 0.3127, 0.3290
_WHITE_NITS = 203  # of a sheet of paper in HDR
_PQ_NITS = 10_000
_PQ_POWERS = 2610 / 16384, 2523 / 32
_PQ_TERMS = 3424 / 4096, 2413 / 128, 2392 / 128
_HLG_NITS = 1000  # of the reference display
_HLG_GAMMA = 1.2  # of that display
_HLG_TERMS = 0.17883277, 0.28466892, 0.55991073
_KNEE = 0.6  # of white; brighter HDR values are compressed
_PEAK_QUANTILE = 0.995  # glints above it are clipped
_PEAK_SAMPLES = 128  # rows and columns
_LINEAR_LEVELS = 65535
_BAND = 64  # rows that one thread converts at a time


@dataclass(frozen=True)
class ColourTags:
    """How to read a file's numbers as colours."""

    primaries: int = UNSPECIFIED
    transfer: int = UNSPECIFIED
    matrix: int = UNSPECIFIED  # from YCbCr to RGB
    full_range: bool = False

    @property
    def is_hdr(self) -> bool:
        """Whether it has values above white."""
        return self.transfer in (PQ, HLG)

    @property
    def is_srgb(self) -> bool:
        """Whether its RGB values are shown as they are. The transfer functions of SDR video count as sRGB's."""
        return self._gamut == _BT709 and not self.is_hdr and self.transfer != _LINEAR

    @property
    def _gamut(self) -> int:
        return self.primaries if self.primaries in _PRIMARIES else _BT2020 if self.is_hdr else _BT709

    def peak_of(self, rgb: Array) -> float:
        """The level of the highlights in the bytes `rgb` [H, W, 3], where white is 1."""
        step = max(max(rgb.shape) // _PEAK_SAMPLES, 1)
        return float(np.quantile(self._linear(rgb[::step, ::step]).max(2), _PEAK_QUANTILE))

    def in_srgb(self, rgb: Array, peak: float | None = None) -> Array:
        """The bytes `rgb` [H, W, 3] in sRGB. HDR highlights up to `peak`, by default their own, keep hue and detail."""
        if self.is_srgb:
            return rgb
        top = 1.0 if not self.is_hdr else peak or self.peak_of(rgb)
        converted = np.empty(rgb.shape, np.uint8)

        def convert(rows: slice) -> None:
            linear = _compressed(self._linear(rgb[rows]), top).clip(0, 1)
            converted[rows] = _srgb_table()[(linear * _LINEAR_LEVELS + 0.5).astype(np.uint16)]

        list(in_threads(convert, slices(len(rgb), _BAND)))
        return converted

    def _linear(self, rgb: Array) -> Array:
        """[H, W, 3]: the light on a display, in sRGB's primaries, where white is 1."""
        light = cv2.LUT(np.ascontiguousarray(rgb), _light_table(self.transfer))
        return cv2.transform(light, np.linalg.solve(_to_xyz(_BT709), _to_xyz(self._gamut)))


@cache
def _light_table(transfer: int) -> Array:
    """[256]: each byte's light on a display, where white is 1."""
    signal = np.arange(256) / 255
    if transfer == PQ:
        c1, c2, c3 = _PQ_TERMS
        root = signal ** (1 / _PQ_POWERS[1])
        light = (np.maximum(root - c1, 0) / (c2 - c3 * root)) ** (1 / _PQ_POWERS[0]) * _PQ_NITS / _WHITE_NITS
    elif transfer == HLG:
        a, b, c = _HLG_TERMS
        scene = np.where(signal <= 0.5, signal**2 / 3, (np.exp((signal - c) / a) + b) / 12)
        # The gamma acts on each channel, as in FFmpeg's zscale. On luminance alone, it leaves colours paler than SDR's.
        light = scene**_HLG_GAMMA * _HLG_NITS / _WHITE_NITS
    else:
        light = signal if transfer == _LINEAR else to_linear(signal)
    return light.astype(np.float32)


@cache
def _srgb_table() -> Array:
    return to_bytes(to_srgb(np.arange(_LINEAR_LEVELS + 1) / _LINEAR_LEVELS))


@cache
def _to_xyz(primaries: int) -> Array:
    """[3, 3], from linear RGB."""
    x, y = np.array([*_PRIMARIES[primaries], _D65]).T
    xyz = np.stack([x, y, 1 - x - y]) / y
    return xyz[:, :3] * np.linalg.solve(xyz[:, :3], xyz[:, 3])


def _compressed(linear: Array, peak: float) -> Array:
    """Bring `peak` down to white, by the curve of Reinhard et al. (2002) above a knee. All channels scale alike."""
    if peak <= 1:
        return linear
    brightest = np.maximum(np.maximum(linear[..., 0], linear[..., 1]), np.maximum(linear[..., 2], _KNEE))
    over = (brightest - _KNEE) / (1 - _KNEE)
    most = (peak - _KNEE) / (1 - _KNEE)
    level = _KNEE + (1 - _KNEE) * np.minimum(over * (1 + over / most**2) / (1 + over), 1)
    return linear * (level / brightest)[..., None]
