import subprocess

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from videos import Scene, blotches, encode, ffmpeg

from texbender.capture.inputs import frames_in
from texbender.errors import InputError

COLOURS = np.array([[229, 36, 45], [60, 170, 70], [50, 70, 200], [224, 172, 140], [128, 128, 128], [240, 240, 240]])
CHART = np.repeat(np.repeat(COLOURS[None], 64, 0), 32, 1).astype(np.uint8)
FROM_SRGB = "format=gbrp,zscale=tin=iec61966-2-1:pin=709:min=gbr:rin=full"
HDR = FROM_SRGB + ":t={}:p=2020:m=2020_ncl:r={}:npl=203,format=yuv420p10le"
HLG = HDR.format("arib-std-b67", "limited")
MASTERING = "master-display=G(13250,34500)B(7500,3000)R(34000,16000)WP(15635,16450)L(10000000,1):max-cll=1000,400"
SMALL = 320, 180


def sdr(matrix, levels="tv"):
    tags = f"colorspace={matrix}:color_primaries={matrix}:color_trc={matrix}"
    return f"scale=out_color_matrix={matrix}:out_range={levels},format=yuv420p,setparams={tags}"


def colours_in(video):
    (frame,) = frames_in(video)
    return frame.picture.rgb[32, 16::32].astype(int)


@pytest.mark.parametrize(
    ("codec", "filters", "options"),
    [
        ("libx264", "format=yuv420p", []),
        ("libx264", sdr("bt709"), []),
        ("libx264", sdr("bt709", "pc"), ["-x264-params", "cqm=jvt:8x8dct=1:interlaced=1"]),
        ("libx264", sdr("smpte170m"), []),
        ("libx265", sdr("bt709"), ["-x265-params", "scaling-list=default:temporal-layers=3:bframes=3"]),
        ("libx265", FROM_SRGB + ":t=iec61966-2-1:p=smpte432:m=709:r=full,format=yuv420p", []),
        ("libx265", HLG, ["-tag:v", "hvc1"]),
        ("libx265", HDR.format("arib-std-b67", "full"), ["-x265-params", "repeat-headers=1"]),
        ("libx265", HLG + ",setparams=color_trc=bt2020-10", ["-x265-params", "atc-sei=18"]),
        ("libx264", HLG, []),
        ("libx265", HDR.format("smpte2084", "limited"), ["-x265-params", MASTERING]),
        ("mpeg4", "format=yuv420p", []),
    ],
)
def test_colours_come_out_as_they_went_in(tmp_path, codec, filters, options):
    video = encode(tmp_path / "chart.mov", [CHART] * 3, *options, codec=codec, filters=filters)
    tolerance = 10 if "npl" in filters else 4  # the decoder returns 8 bits, and HDR's curves are steep
    assert np.abs(colours_in(video) - COLOURS).max() <= tolerance


def test_hdr_highlights_keep_their_order_and_hue(tmp_path):
    signal = np.array([[0.6] * 3, [0.75] * 3, [0.85] * 3, [0.95] * 3, [0.95, 0.85, 0.7], [0.3] * 3])
    chart = np.repeat(np.repeat(signal[None] * 65535, 64, 0), 32, 1).astype(np.uint16)
    tags = "colorspace=bt2020nc:color_primaries=bt2020:color_trc=arib-std-b67"
    filters = f"scale=out_color_matrix=bt2020,format=yuv420p10le,setparams={tags}"
    found = colours_in(encode(tmp_path / "bright.mp4", [chart] * 3, codec="libx265", filters=filters))
    assert (np.diff(found[:4, 1]) > 4).all()
    assert (np.diff(found[4]) < -40).all()


@pytest.mark.parametrize("degrees", [90, 180, 270])
def test_the_rotation_flag_is_applied(tmp_path, degrees):
    picture = cv2.GaussianBlur(blotches(0, 96)[:64], (0, 0), 3)
    flat = encode(tmp_path / "flat.mp4", [picture] * 3)
    subprocess.run(ffmpeg("-display_rotation", degrees, "-i", flat, "-c", "copy", tmp_path / "100% ü.MOV"), check=True)
    (frame,) = frames_in(tmp_path / "100% ü.MOV")
    assert np.abs(frame.picture.rgb - np.rot90(picture, degrees // 90).astype(int)).mean() < 4


@pytest.mark.parametrize(("shape", "walks"), [("box", False), ("ball", False), ("box", True)])
def test_key_frames_are_sharp_and_spread_by_angle_not_time(tmp_path, shape, walks):
    angles = np.cumsum(np.r_[np.full(45, 0.6), np.full(40, 1.6), np.zeros(15), np.full(50, 1.6)])
    is_blurred = np.arange(len(angles)) % 3 > 0
    scene = Scene(shape, size=SMALL, elevation=35)
    pictures = [scene.picture(angle * walks, angle * (not walks)) for angle in angles]
    shown = [cv2.blur(picture, (3, 1)) if blur else picture for picture, blur in zip(pictures, is_blurred, strict=True)]
    frames = frames_in(encode(tmp_path / "turn.mp4", shown))
    chosen = [frame.index for frame in frames]
    gaps = np.diff(angles[chosen])
    assert 4.5 < np.median(gaps) < 12 and gaps.max() < 16
    assert angles[chosen[0]] < 10 and angles[chosen[-1]] > angles[-1] - 10
    assert is_blurred[chosen].mean() < 0.1
    assert len({frame.lens for frame in frames}) == 1
    misses = [np.abs(frames[5].picture.rgb - picture.astype(int)).mean() for picture in pictures]
    assert np.argmin(misses) == frames[5].index


def test_a_still_video_gives_one_frame_and_a_series_of_stills_gives_all(tmp_path):
    scene = Scene(size=SMALL)
    assert len(frames_in(encode(tmp_path / "still.mp4", [0 * scene.picture(0)] * 9 + [scene.picture(0)] * 80))) == 1
    stills = encode(tmp_path / "stills.mp4", (scene.picture(0, angle) for angle in range(0, 360, 15)))
    assert [frame.index for frame in frames_in(stills)] == list(range(24))


def test_a_point_is_for_the_very_first_frame(tmp_path):
    pictures = [Scene(size=SMALL).picture(angle) for angle in (0, 20, 40)]
    video = encode(tmp_path / "walk.mp4", [cv2.blur(pictures[0], (9, 9)), *pictures])
    assert frames_in(video)[0].index == 1
    assert [(frame.index, frame.at) for frame in frames_in(video, at=(160, 90))][:2] == [(0, (160, 90)), (1, None)]


def test_videos_that_cannot_be_used_say_why(tmp_path, capfd):
    whole = encode(tmp_path / "whole.mp4", [CHART] * 3, "-movflags", "faststart").read_bytes()
    (tmp_path / "cut.mp4").write_bytes(whole[:-20])
    (tmp_path / "text.mp4").write_text("not a video")
    (tmp_path / "empty.mov").touch()
    encode(tmp_path / "long.mp4", [CHART] * 12, rate="1/60")
    encode(tmp_path / "black.mp4", [0 * CHART] * 3)
    encode(tmp_path / "other.mkv", [CHART] * 3)
    encode(tmp_path / "prores.mov", [CHART], codec="prores", filters=HLG)
    subprocess.run(ffmpeg("-f", "lavfi", "-i", "sine=d=0.1", tmp_path / "sound.mp4"), check=True)
    reasons = {
        "cut.mp4": "cut short",
        "text.mp4": "not an MP4",
        "empty.mov": "not an MP4",
        "other.mkv": "not an MP4",
        "long.mp4": "limit of 10 minutes",
        "black.mp4": "blank",
        "prores.mov": "HDR is read only from",
        "sound.mp4": "no video track",
        "missing.mp4": "No such file",
    }
    for name, reason in reasons.items():
        with pytest.raises(InputError, match=f"{name}: .*{reason}"):
            frames_in(tmp_path / name)
    assert capfd.readouterr() == ("", "")


@pytest.fixture(scope="module")
def small_video(tmp_path_factory):
    folder = tmp_path_factory.mktemp("video")
    return encode(folder / "a.mp4", [CHART] * 3, "-x265-params", "info=0", codec="libx265", filters=sdr("bt709"))


@settings(max_examples=300, deadline=None, derandomize=True)
@given(st.integers(0, 5000), st.binary(min_size=1, max_size=4))
def test_a_damaged_video_is_read_or_refused(small_video, place, noise):
    data = bytearray(small_video.read_bytes())
    place %= len(data)
    data[place : place + len(noise)] = noise
    damaged = small_video.with_name("damaged.mp4")
    damaged.write_bytes(data)
    try:
        assert all(frame.reduced(32).shape[2] == 3 for frame in frames_in(damaged))
    except InputError as error:
        assert "damaged.mp4" in str(error)
