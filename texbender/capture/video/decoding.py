"""Step through a video with OpenCV's FFmpeg, and get the same pixels from every build of it."""

import io
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from typing import Any, BinaryIO

import cv2
import numpy as np

from texbender.arrays import Array
from texbender.assets.limits import check_limit
from texbender.capture.video.container import Colouring, Substituted, read_colouring
from texbender.errors import InputError
from texbender.files import PathLike
from texbender.interrupts import uninterrupted
from texbender.parallel import thread_count

MOST_MINUTES = 10
MOST_VIDEO_FRAMES = 36_000  # ten minutes at 60 a second

_USUAL_RATE = 30.0  # frames a second, where a file states none
_MOST_FAILURES = 100  # damaged frames in a row, after which the video has ended
_BT601 = 0.299, 0.114  # the weights of red and blue in luma; FFmpeg assumes these where there is no tag
_LUMA_WEIGHTS = {1: (0.2126, 0.0722), 7: (0.212, 0.087), 9: (0.2627, 0.0593), 10: (0.2627, 0.0593)}  # by matrix
_LIMITED_BLACK = 16
_LIMITED_SPANS = np.array([219, 224, 224])  # of Y, Cb and Cr, in levels of 255
_DEEP_GREEN_BIAS = -1.2  # levels, from FFmpeg's tables for over 8 bits; HDR's steep curves would show it as pink
# One H.264 frame of a flat green, tagged BT.709. Its green is 180 when it is decoded so, and 203 as BT.601.
_PROBE = bytes.fromhex(
    "000000016742c00ad91ec05a810100a0000003002000000641e244c9"
    "0000000168cb81b2c80000016588843f118a000202d1c00042e63800086ee0"
)
_PROBE_GREEN = 191  # between the two


class VideoError(ValueError):
    """Why a video cannot be used, as the end of a sentence."""


class Video:
    """An open video. `advance` decodes the next frame, and `pixels` converts it, which costs about as much again."""

    def __init__(self, capture: Any, stream: Substituted, colouring: Colouring) -> None:
        if not capture.isOpened():
            raise VideoError("it is damaged, or its codec is not supported. H.264 and HEVC are")
        self._capture = capture
        self._stream = stream
        self._correction = _correction(colouring)
        self.tags = colouring.tags
        self.index = -1  # of the frame that was decoded last
        self.length = max(int(capture.get(cv2.CAP_PROP_FRAME_COUNT)), 1)  # as the file states it
        rate = capture.get(cv2.CAP_PROP_FPS)
        self.rate = rate if 0 < rate < np.inf else _USUAL_RATE
        aspect = [capture.get(side) for side in (cv2.CAP_PROP_SAR_NUM, cv2.CAP_PROP_SAR_DEN)]
        self._pixel_aspect = aspect[0] / aspect[1] if min(aspect) > 0 else 1.0
        self._is_on_its_side = capture.get(cv2.CAP_PROP_ORIENTATION_META) % 180 == 90
        width, height = (capture.get(side) for side in (cv2.CAP_PROP_FRAME_WIDTH, cv2.CAP_PROP_FRAME_HEIGHT))
        check_limit(width * height * max(self._pixel_aspect, 1), "pixels")
        _check_length(self.length, self.rate)

    def advance(self) -> bool:
        """Go to the next frame that can be decoded, and say whether there is one."""
        with uninterrupted():  # FFmpeg calls back into Python to read
            is_found = any(self._capture.grab() for _ in range(_MOST_FAILURES))
        if self._stream.error:
            raise VideoError(self._stream.error.strerror)
        self.index += is_found
        _check_length(self.index, self.rate)  # a fragmented file may not state its length
        return is_found

    def pixels(self) -> Array | None:
        """[H, W, 3]: the frame, upright, as OpenCV's BGR bytes. `signal` makes them exact."""
        return self._capture.retrieve()[1]

    def signal(self, pixels: Array) -> Array:
        """[H, W, 3]: a frame's `pixels` as RGB bytes in the colour space of `tags`, and square."""
        rgb = cv2.cvtColor(pixels, cv2.COLOR_BGR2RGB)
        if self._correction is not None:
            rgb = cv2.transform(rgb, self._correction)
        if self._pixel_aspect == 1:
            return rgb
        across, down = (1, self._pixel_aspect) if self._is_on_its_side else (self._pixel_aspect, 1)
        return cv2.resize(rgb, None, fx=across, fy=down, interpolation=cv2.INTER_CUBIC)


@contextmanager
def open_video(path: PathLike, name: str) -> Iterator[Video]:
    """Yields the video at `path`. A `VideoError`, then or in the block, becomes an InputError with its `name`."""
    try:
        with ExitStack() as stack:
            try:
                file = stack.enter_context(open(path, "rb"))
                colouring = read_colouring(file)
                file.seek(0)
                stream = Substituted(file, colouring.substitutions)
                video = Video(stack.enter_context(_capture_of(stream)), stream, colouring)
            except (OSError, ValueError) as error:
                raise VideoError(getattr(error, "strerror", None) or error) from error
            yield video
    except VideoError as error:
        raise InputError(f"Cannot read the video {name}: {error}.") from error


@contextmanager
def _capture_of(stream: io.BufferedIOBase | BinaryIO) -> Iterator[Any]:
    os.environ.setdefault("OPENCV_FFMPEG_LOGLEVEL", "-8")  # or FFmpeg prints notes on frames that it decodes well
    with uninterrupted():
        capture = cv2.VideoCapture(stream, cv2.CAP_FFMPEG, [cv2.CAP_PROP_N_THREADS, thread_count()])
    try:
        capture.set(cv2.CAP_PROP_ORIENTATION_AUTO, 1)  # the default differs between versions
        yield capture
    finally:
        with uninterrupted():
            capture.release()


def _check_length(frames: int, rate: float) -> None:
    if frames > MOST_VIDEO_FRAMES or frames / rate > 60 * MOST_MINUTES + 1:
        raise VideoError(
            f"it is over the limit of {MOST_MINUTES} minutes or {MOST_VIDEO_FRAMES:,} frames. "
            "Trim it to one or two turns around the object"
        )


@cache
def _decoder_reads_tags() -> bool:
    """Whether this build of OpenCV converts YCbCr by a stream's own matrix. Older ones always use BT.601's."""
    with _capture_of(io.BytesIO(_PROBE)) as capture, uninterrupted():
        pixels = capture.read()[1]
    if pixels is None:
        raise VideoError("this build of OpenCV cannot decode H.264")
    return bool(pixels[..., 1].mean() < _PROBE_GREEN)


def _correction(colouring: Colouring) -> Array | None:
    """[3, 4], affine: from the RGB that the decoder returns to the true one. None if they are the same."""
    if (coded := colouring.coded) is None:
        return None
    if _decoder_reads_tags():
        used = _to_rgb(_LUMA_WEIGHTS.get(coded.tags.matrix, _BT601), coded.tags.full_range)
    else:
        used = _to_rgb(_BT601, coded.tags.full_range and coded.depth == 8)
    true = _to_rgb(_LUMA_WEIGHTS.get(colouring.tags.matrix, _BT601), colouring.tags.full_range)
    if coded.depth > 8:
        used[1, 3] += _DEEP_GREEN_BIAS
    return None if np.array_equal(true, used) else (true @ np.linalg.inv(used))[:3]


def _to_rgb(weights: tuple[float, float], full_range: bool) -> Array:
    """[4, 4], affine: from Y, Cb − 128 and Cr − 128 to RGB, for luma's `weights` of red and blue."""
    red, blue = weights
    luma = np.array([red, 1 - red - blue, blue])
    forward = np.eye(4)
    forward[:3, :3] = luma, ([0, 0, 1] - luma) / (2 - 2 * blue), ([1, 0, 0] - luma) / (2 - 2 * red)
    if not full_range:
        forward[:3] *= _LIMITED_SPANS[:, None] / 255
        forward[0, 3] = _LIMITED_BLACK
    return np.linalg.inv(forward)
