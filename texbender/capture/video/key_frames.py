"""Choose a video's key frames in one pass: the sharpest ones, at even steps of the change of view.

The sharpest frame of every few degrees is kept as a candidate, compressed. At the end, when the whole motion is known,
dynamic programming picks among them.
"""

import io
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import cv2
import numpy as np
from PIL import Image

from texbender.arrays import Array
from texbender.assets.colour_tags import ColourTags
from texbender.capture.frame import has_one_colour
from texbender.capture.video.decoding import Video, VideoError, open_video
from texbender.capture.video.motion import TRACKING_SIDE, Tracker
from texbender.files import PathLike

STEP_DEGREES = 9.0  # between key frames
MOST_KEY_FRAMES = 100

_WIDEST_STEP = 12.0  # degrees, to which the step grows before there are more than the usual number
_USUAL_KEY_FRAMES = 60
_FEWEST_STEPS = 16  # in the whole video, since a plain object's turning may not be measured
_STEP_TOLERANCE = 0.4  # of a step; missing it by this much costs as much as the usual amount of blur
_USUAL_BLURS = 0.05, 0.15  # in log sharpness; less is noise, and more is never taken as usual
_STILLS_BLUR = 0.4  # the same for a series of stills, which differ by what is in view
_NEARBY = 1.5  # steps
_BIN_DEGREES = 3.0  # that share one candidate, at first
_ANCHOR_DEGREES = 12.0  # that are tracked from one anchor
_SAMPLE_DEGREES = 1.0  # between the frames that are looked at
_MOST_SPEED_UP = 2  # from one of them to the next
_SAMPLE_SECONDS = 0.2  # between them at most
_MOST_SAMPLES = 1500  # in a long video
_MOST_CANDIDATES = 240
_MOST_CANDIDATE_BYTES = 500_000_000
_SHARPNESS_SIDE = 960  # pixels at least, if the video has them
_THUMBNAIL_SIDE = 160  # pixels
_CHANGED_LEVELS = 10  # of 255, in a thumbnail's pixel
_LEAST_CHANGED = 0.002  # of a thumbnail's pixels; with fewer, a frame repeats the one before
_JPEG_QUALITY = 97  # with full chroma; its error is far below the video's own


@dataclass(frozen=True)
class KeyFrame:
    """A frame of a video, upright and in sRGB."""

    index: int
    jpeg: bytes


@dataclass(frozen=True)
class _Sample:
    index: int
    place: float  # degrees of change since the first frame
    sharpness: float
    thumbnail: Array  # [h, w] grey bytes
    jpeg: bytes = b""  # of the signal, once it is a candidate
    peak: float = 1.0  # of its highlights, where white is 1


def key_frames(path: PathLike, name: str, with_first: bool, advance: Callable[[float], None]) -> list[KeyFrame]:
    """Choose the key frames of a video.

    Args:
        path: Its file.
        name: What messages call it.
        with_first: Whether its very first frame must be among them, however blurred.
        advance: Told the share that has been read.

    Returns:
        The key frames, in order.
    """
    with open_video(path, name) as video:
        candidates = _candidates(video, with_first, advance)
        if not candidates:
            raise VideoError("it is blank" if video.index >= 0 else "none of its frames can be decoded")
    chosen = _without_repeats(_evenly_spaced(candidates, with_first, _is_stills(video)))
    peak = float(np.median([sample.peak for sample in chosen]))  # one tone curve serves all frames
    return [KeyFrame(sample.index, _in_srgb(sample.jpeg, video.tags, peak)) for sample in chosen]


def _is_stills(video: Video) -> bool:
    """So few frames are a series of stills, which may lie too far apart to be tracked."""
    return video.length <= _USUAL_KEY_FRAMES


def _samples(video: Video, advance: Callable[[float], None]) -> Iterator[tuple[_Sample, Array]]:
    """Frames about a degree apart, each measured and with its pixels. The others are decoded but not converted."""
    shortest = max(video.length // _MOST_SAMPLES, 1)
    longest = max(round(_SAMPLE_SECONDS * video.rate), shortest)
    fewest_steps = video.length if _is_stills(video) else _FEWEST_STEPS
    least_speed = fewest_steps * STEP_DEGREES / video.length  # degrees a frame, as are all speeds
    speed = STEP_DEGREES
    tracker: Tracker | None = None
    place = since_anchor = 0.0
    was_lost = False
    last = due = 0
    while video.advance():
        if video.index < due or (pixels := video.pixels()) is None:
            continue
        advance(min(video.index / video.length, 1))
        grey = _halved(cv2.cvtColor(pixels, cv2.COLOR_BGR2GRAY), _SHARPNESS_SIDE)
        small = _within(grey, TRACKING_SIDE)
        frames = video.index - last
        degrees = tracker.degrees_to(small) if tracker else None
        if degrees is not None:
            # A false reading is a spike, and is not followed. A true jump lasts, and is caught up with.
            change = np.clip(degrees - since_anchor, 0, _MOST_SPEED_UP * speed * frames + _SAMPLE_DEGREES)
            since_anchor += change
            speed = (speed + change / frames) / 2
        elif tracker and tracker.has_corners:
            change = speed * frames if was_lost else STEP_DEGREES  # a stretch of blur, or a cut
        else:
            change = 0
        was_lost = tracker is not None and degrees is None
        place += max(change, least_speed * frames)
        if tracker is None or degrees is None or since_anchor > _ANCHOR_DEGREES or tracker.is_worn:
            tracker = Tracker(small)
            since_anchor = 0
        last = video.index
        due = last + int(np.clip(_SAMPLE_DEGREES / max(speed, least_speed), shortest, longest))
        yield _Sample(video.index, place, _sharpness(grey), _within(small, _THUMBNAIL_SIDE)), pixels


def _candidates(video: Video, with_first: bool, advance: Callable[[float], None]) -> list[_Sample]:
    """The sharpest frame of every few degrees."""
    candidates: list[_Sample] = []
    width = _BIN_DEGREES
    best: tuple[_Sample, Array] | None = None

    def keep(sample: _Sample, pixels: Array) -> None:
        rgb = video.signal(pixels)
        candidates.append(replace(sample, jpeg=_jpeg_of(rgb), peak=video.tags.peak_of(rgb) if video.tags.is_hdr else 1))

    for sample, pixels in _samples(video, advance):
        if with_first and not candidates:
            keep(sample, pixels)
            continue
        if best and best[0].place // width != sample.place // width:
            keep(*best)
            best = None
        if not has_one_colour(sample.thumbnail) and (best is None or sample.sharpness > best[0].sharpness):
            best = sample, pixels
        if len(candidates) > _MOST_CANDIDATES or sum(len(kept.jpeg) for kept in candidates) > _MOST_CANDIDATE_BYTES:
            width *= 1.5
            by_sharpness = sorted(candidates[with_first:], key=lambda kept: kept.sharpness)
            sharpest = {kept.place // width: kept for kept in by_sharpness}
            candidates[with_first:] = sorted(sharpest.values(), key=lambda kept: kept.index)
    if best:
        keep(*best)
    return candidates


def _evenly_spaced(candidates: list[_Sample], with_first: bool, is_stills: bool) -> list[_Sample]:
    """The sequence of least cost, where blur and uneven steps both cost."""
    places = np.array([sample.place for sample in candidates])
    span = places[-1] - places[0]
    step = max(np.clip(span / _USUAL_KEY_FRAMES, STEP_DEGREES, _WIDEST_STEP), span / (MOST_KEY_FRAMES - 1))
    gaps = places[:, None] - places
    # Sharpness depends on what is in view, so a frame is compared only with those nearby.
    sharpness = np.log([sample.sharpness + 1e-6 for sample in candidates])
    blur = np.where(np.abs(gaps) <= _NEARBY * step, sharpness, -np.inf).max(1) - sharpness
    blur /= _STILLS_BLUR if is_stills else np.clip(blur.mean(), *_USUAL_BLURS)
    while True:
        path = _cheapest_path(places / step, blur, with_first)
        if len(path) <= MOST_KEY_FRAMES:
            return [candidates[number] for number in path]
        step *= len(path) / MOST_KEY_FRAMES


def _cheapest_path(places: Array, costs: Array, with_first: bool) -> list[int]:
    """Which of the rising `places` [N] to stop at, so that the stops are about 1 apart, and their `costs` [N] low."""
    total = costs + ((places - places[0]) / _STEP_TOLERANCE / 2) ** 2  # if the path starts there
    if with_first:
        total[1:] = np.inf
    before = np.full(len(places), -1)
    for end in range(1, len(places)):
        through = total[:end] + ((places[end] - places[:end] - 1) / _STEP_TOLERANCE) ** 2 + costs[end]
        if through.min() < total[end]:
            total[end] = through.min()
            before[end] = through.argmin()
    path = [int((total + ((places[-1] - places) / _STEP_TOLERANCE / 2) ** 2).argmin())]
    while before[path[-1]] >= 0:
        path.append(int(before[path[-1]]))
    return path[::-1]


def _without_repeats(samples: list[_Sample]) -> list[_Sample]:
    kept = samples[:1]
    for sample in samples[1:]:
        last = kept[-1].thumbnail
        is_other_shape = last.shape != sample.thumbnail.shape
        if is_other_shape or (cv2.absdiff(last, sample.thumbnail) > _CHANGED_LEVELS).mean() > _LEAST_CHANGED:
            kept.append(sample)
    return kept


def _sharpness(grey: Array) -> float:
    """The variance of the Laplacian (Pech-Pacheco et al. 2000)."""
    return float(cv2.meanStdDev(cv2.Laplacian(grey, cv2.CV_16S, ksize=3))[1].item() ** 2)


def _halved(image: Array, side: int) -> Array:
    """`image`, halved for as long as it stays `side` pixels long. OpenCV halves far quicker than it resizes."""
    while max(image.shape[:2]) >= 2 * side and min(image.shape[:2]) > 1:
        image = cv2.resize(image, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
    return image


def _within(image: Array, side: int) -> Array:
    zoom = min(side / max(image.shape[:2]), 1)
    size = [max(round(zoom * length), 1) for length in image.shape[1::-1]]
    return cv2.resize(image, size, interpolation=cv2.INTER_AREA)


def _jpeg_of(rgb: Array) -> bytes:
    encoded = io.BytesIO()
    Image.fromarray(rgb).save(encoded, "JPEG", quality=_JPEG_QUALITY, subsampling="4:4:4")
    return encoded.getvalue()


def _in_srgb(jpeg: bytes, tags: ColourTags, peak: float) -> bytes:
    return jpeg if tags.is_srgb else _jpeg_of(tags.in_srgb(np.asarray(Image.open(io.BytesIO(jpeg))), peak))
