"""The colour tags in a sequence parameter set (SPS) of H.264 or HEVC. OpenCV does not report them.

The syntax is that of ITU-T H.264 and H.265, sections 7.3.2 and E. The fields before the tags vary in length, so each
must be read to be passed over.
"""

import re
from dataclasses import dataclass

from texbender.assets.colour_tags import UNSPECIFIED, ColourTags

_AVC_PROFILES_WITH_CHROMA = 44, 83, 86, 100, 110, 118, 122, 128, 134, 135, 138, 139, 244
_CHROMA_444 = 3
_EXTENDED_ASPECT = 255
_PROFILE_BITS = 88
_LEVEL_BITS = 8
_MOST_SUBLAYERS = 8


@dataclass(frozen=True)
class ParameterSet:
    """What an SPS says of colour."""

    depth: int  # bits in a sample
    tags: ColourTags
    untagged: bytes  # the same SPS, with its primaries and transfer function unspecified


class _Bits:
    """Reads a NAL unit from its first bit on. Past the last, it raises a ValueError."""

    def __init__(self, unit: bytes) -> None:
        self.text = "".join(f"{byte:08b}" for byte in unit.replace(b"\0\0\3", b"\0\0"))
        self.place = 0

    def read(self, count: int = 1) -> int:
        self.place += count
        if self.place > len(self.text):
            raise ValueError("its parameter set ends early")
        return int(self.text[self.place - count : self.place] or "0", 2)

    def golomb(self) -> int:
        """An unsigned exponential Golomb code."""
        zeros = 0
        while not self.read():
            zeros += 1
        return (1 << zeros) - 1 + self.read(zeros)

    def skip_golombs(self, count: int) -> None:
        for _ in range(count):
            self.golomb()


def read_parameter_set(unit: bytes, is_hevc: bool) -> ParameterSet:
    """Read the SPS in the NAL `unit`, which is H.264's unless it `is_hevc`. A damaged one raises a ValueError."""
    bits = _Bits(unit)
    depth = _pass_hevc(bits) if is_hevc else _pass_avc(bits)
    if not (bits.read() and _pass_to_signal_type(bits)):
        return ParameterSet(depth, ColourTags(), unit)
    bits.read(3)  # video_format
    full_range = bool(bits.read())
    if not bits.read():  # colour_description_present_flag
        return ParameterSet(depth, ColourTags(full_range=full_range), unit)
    start = bits.place
    tags = ColourTags(bits.read(8), bits.read(8), bits.read(8), full_range)
    text = bits.text[:start] + f"{UNSPECIFIED:08b}" * 2 + bits.text[start + 16 :]
    untagged = re.sub(rb"\x00\x00(?=[\x00-\x03])", b"\0\0\3", int(text, 2).to_bytes(len(text) // 8))
    return ParameterSet(depth, tags, untagged)


def _pass_to_signal_type(bits: _Bits) -> bool:
    """Pass the start of the video usability information, and say whether it goes on to the signal's type."""
    if bits.read() and bits.read(8) == _EXTENDED_ASPECT:
        bits.read(32)
    if bits.read():  # overscan_info_present_flag
        bits.read()
    return bool(bits.read())


def _pass_avc(bits: _Bits) -> int:
    """Pass all that comes before vui_parameters_present_flag, and return the bit depth."""
    bits.read(8)  # the unit's header
    profile = bits.read(8)
    bits.read(16)  # constraints and level
    bits.golomb()  # id
    depth = 8
    if profile in _AVC_PROFILES_WITH_CHROMA:
        is_444 = bits.golomb() == _CHROMA_444
        bits.read(is_444)
        depth += bits.golomb()
        bits.golomb()  # the chroma's depth
        bits.read()  # qpprime_y_zero_transform_bypass_flag
        if bits.read():
            _pass_avc_scaling_lists(bits, 12 if is_444 else 8)
    bits.golomb()  # log2_max_frame_num_minus4
    order_type = bits.golomb()
    if order_type == 0:
        bits.golomb()
    elif order_type == 1:
        bits.read()
        bits.skip_golombs(2)
        bits.skip_golombs(bits.golomb())
    bits.golomb()  # max_num_ref_frames
    bits.read()  # gaps_in_frame_num_value_allowed_flag
    bits.skip_golombs(2)  # width and height
    if not bits.read():  # frame_mbs_only_flag
        bits.read()
    bits.read()  # direct_8x8_inference_flag
    bits.skip_golombs(4 * bits.read())  # cropping
    return depth


def _pass_avc_scaling_lists(bits: _Bits, count: int) -> None:
    for number in range(count):
        scale = 8
        for _ in range((16 if number < 6 else 64) * bits.read()):
            code = bits.golomb()
            scale = (scale + ((code + 1) // 2 if code % 2 else -code // 2)) % 256
            if scale == 0:
                break


def _pass_hevc(bits: _Bits) -> int:
    """Pass all that comes before vui_parameters_present_flag, and return the bit depth."""
    bits.read(16 + 4)  # the unit's header, and the video parameter set's id
    sublayers = bits.read(3)
    bits.read(1 + _PROFILE_BITS + _LEVEL_BITS)
    present = [(bits.read(), bits.read()) for _ in range(_MOST_SUBLAYERS if sublayers else 0)]
    bits.read(sum(profile * _PROFILE_BITS + level * _LEVEL_BITS for profile, level in present[:sublayers]))
    bits.golomb()  # id
    bits.read(bits.golomb() == _CHROMA_444)
    bits.skip_golombs(2)  # width and height
    bits.skip_golombs(4 * bits.read())  # cropping
    depth = 8 + bits.golomb()
    bits.golomb()  # the chroma's depth
    order_bits = 4 + bits.golomb()
    bits.skip_golombs(3 * (sublayers + 1 if bits.read() else 1))  # buffering and reordering
    bits.skip_golombs(6)  # sizes of blocks
    if bits.read() and bits.read():
        _pass_hevc_scaling_lists(bits)
    bits.read(2)  # amp_enabled_flag and sample_adaptive_offset_enabled_flag
    if bits.read():  # pcm_enabled_flag
        bits.read(8)
        bits.skip_golombs(2)
        bits.read()
    _pass_reference_sets(bits)
    if bits.read():  # long_term_ref_pics_present_flag
        bits.read(bits.golomb() * (order_bits + 1))
    bits.read(2)  # sps_temporal_mvp_enabled_flag and strong_intra_smoothing_enabled_flag
    return depth


def _pass_hevc_scaling_lists(bits: _Bits) -> None:
    for count, coefficients in ((6, 16), (6, 64), (6, 65), (2, 65)):
        for _ in range(count):
            bits.skip_golombs(coefficients if bits.read() else 1)


def _pass_reference_sets(bits: _Bits) -> None:
    """Pass the short-term reference picture sets. Each may be predicted from the one before."""
    pictures = 0
    for number in range(bits.golomb()):
        if number and bits.read():
            bits.read()
            bits.golomb()
            pictures = sum(bits.read() or bits.read() for _ in range(pictures + 1))
        else:
            pictures = bits.golomb() + bits.golomb()
            for _ in range(pictures):
                bits.golomb()
                bits.read()
