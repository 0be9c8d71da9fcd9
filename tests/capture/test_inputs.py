import gc
import io
import json

import numpy as np
import pillow_heif
import pytest
from PIL import ExifTags, Image
from videos import blotches, encode

from texbender.capture import cache, stored
from texbender.capture.inputs import MOST_FRAMES, files_of, frames_in
from texbender.errors import InputError
from texbender.renderers.camera import Camera

Tag = ExifTags.Base
PIXELS = blotches(0, 64)[:48]
MASK = np.pad(np.full((24, 32), 255, np.uint8), ((12, 12), (16, 16)))


def fill(folder, *names):
    """Write each file as what its name says. Those that are no picture are left empty."""
    for name in names:
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        is_picture = path.suffix.lower() in (".jpg", ".png", ".tif") and not path.name.startswith(".")
        if is_picture:
            Image.fromarray(MASK if "mask" in name or name.endswith(".jpg.png") else PIXELS).save(path)
        else:
            path.touch()
    return folder


def listed(frames):
    return [frame.path.name + "+" * (frame.mask_source == "mask") for frame in frames]


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        (["IMG_10.JPG", "img_2.jpg", "._IMG_10.JPG", ".DS_Store", "Thumbs.db", "a.txt"], ["img_2.jpg", "IMG_10.JPG"]),
        (["1.jpg", "1.MOV", "1.AAE", "1.xmp", "1.CR3", "1.HEIC", "1_depth.TIF", "old/2.jpg"], ["1.jpg"]),
        (["a.jpg", "a_mask.png", "b.jpg", "b.jpg.png", "c.jpg", "c.jpg.mask.png"], ["a.jpg+", "b.jpg+", "c.jpg+"]),
        (["gas_mask.jpg", "mask.jpg", "x_normal.png"], ["gas_mask.jpg", "mask.jpg", "x_normal.png"]),
        (["images/1.jpg", "images/2.jpg", "masks/1.png", "preview.png", "walk.mp4"], ["1.jpg+", "2.jpg"]),
        (["a.jpg", "a.png"], ["a.jpg", "a.png"]),
    ],
)
def test_a_folder_gives_its_pictures_and_their_masks(tmp_path, names, expected):
    assert listed(frames_in(fill(tmp_path / ".hidden above", *names))) == expected


def test_a_live_photo_is_one_frame_and_another_video_is_read(tmp_path):
    pillow_heif.from_pillow(Image.fromarray(PIXELS)).save(tmp_path / "IMG_1.HEIC")
    for name in ("IMG_1.MOV", "IMG_2.MOV"):
        encode(tmp_path / name, [PIXELS] * 3)
    assert listed(frames_in(tmp_path)) == ["IMG_1.HEIC", "IMG_2.MOV"]


def test_masks_and_cameras_come_from_folders_by_name(tmp_path):
    fill(tmp_path, "shots/1.jpg", "shots/2.jpg", "my masks/2.png")
    camera = Camera.orbit(np.zeros(3), 3, 0, 0, 40, 64).cropped(0, 8, 64, 48)
    (tmp_path / "2.json").write_text(json.dumps(camera.to_json()))
    first, second = frames_in(tmp_path / "shots", mask=tmp_path / "my masks", camera=tmp_path, at=(5, 6))
    assert (first.at, first.mask, first.camera) == ((5, 6), None, None)
    assert second.at is None and np.array_equal(second.mask, MASK / 255) and np.allclose(second.camera.K, camera.K)
    assert files_of(tmp_path / "my masks") == [tmp_path / "my masks/2.png"]
    assert files_of(tmp_path) == [tmp_path / "2.json"]


@pytest.mark.parametrize(
    ("names", "hints", "message"),
    [
        (["a.txt", "day 1/a.jpg"], {}, "holds no picture or video.*day 1"),
        (["a.NEF"], {}, "only raw photographs"),
        (["a.jpg", "b.webp"], {}, r"b\.webp"),
        (["a.jpg", ".b.jpg.icloud"], {}, "b.jpg.* iCloud"),
        (["a.jpg", "b.jpg"], {"mask": MASK}, "One mask cannot serve the 2 pictures"),
        ([f"{number}.bmp" for number in range(MOST_FRAMES + 1)], {}, "over the limit"),
    ],
)
def test_a_folder_that_cannot_be_used_says_why(tmp_path, names, hints, message):
    with pytest.raises(InputError, match=message):
        frames_in(fill(tmp_path, *names), **hints)


@pytest.mark.parametrize("suffix", [".jpg", ".png"])
def test_a_file_that_is_cut_short_is_refused_at_once(tmp_path, suffix):
    path = fill(tmp_path, "a" + suffix) / ("a" + suffix)
    path.write_bytes(path.read_bytes()[:-200])
    with pytest.raises(InputError, match="Cannot read the picture"):
        frames_in(path)


@pytest.mark.parametrize(
    "pixels",
    [
        PIXELS,
        PIXELS / 255,
        PIXELS.astype(np.float32),
        PIXELS.astype(np.int64),
        PIXELS.astype(np.uint16) * 257,
        np.asfortranarray(PIXELS),
        np.dstack([PIXELS, MASK]),
        Image.fromarray(PIXELS),
    ],
)
def test_arrays_are_pictures(pixels):
    (frame,) = frames_in(pixels, mask=MASK > 0)
    assert np.array_equal(frame.picture.rgb, PIXELS) and np.array_equal(frame.mask, MASK / 255)


@pytest.mark.parametrize("pixels", [PIXELS.transpose(2, 0, 1), PIXELS / 128 - 1, PIXELS * np.nan, PIXELS[None]])
def test_an_array_that_is_no_picture_is_refused(pixels):
    with pytest.raises(InputError, match="An array of pixels must"):
        frames_in(pixels)


@pytest.mark.parametrize("at", [np.array([30, 20]), (np.int64(30), np.uint8(20)), np.float32([30, 20])])
def test_a_point_may_be_numpys_numbers(at):
    assert json.dumps(frames_in(PIXELS, at=at)[0].at) == "[30.0, 20.0]"


def test_heic_and_avif_are_read_by_their_colour_tags(tmp_path):
    image = Image.fromarray(np.where(MASK[..., None], np.uint8([200, 60, 59]), np.uint8(128)))
    tags = {"color_primaries": 12, "transfer_characteristics": 13}
    pillow_heif.from_pillow(image).save(tmp_path / "a.heic", quality=95, save_nclx_profile=True, **tags)
    image.save(tmp_path / "b.avif", quality=95)
    data = (tmp_path / "b.avif").read_bytes()
    start = data.index(b"colrnclx") + 8
    (tmp_path / "b.avif").write_bytes(data[:start] + b"\0\x0c" + data[start + 2 :])
    for frame in frames_in(tmp_path):
        assert np.abs(frame.picture.rgb[24, 32] - np.array([217, 42, 52])).max() <= 3, frame.name


def test_a_damaged_colour_profile_is_ignored(tmp_path):
    Image.fromarray(PIXELS).save(tmp_path / "a.jpg")
    Image.fromarray(PIXELS).save(tmp_path / "b.jpg", icc_profile=b"damaged" * 30)
    clean, damaged = frames_in(tmp_path)
    assert np.array_equal(clean.rgb, damaged.rgb)


@pytest.mark.parametrize(
    ("tags", "focal"),
    [
        ({Tag.FocalLengthIn35mmFilm: 26}, 26 / 34.62),  # the width of a 4:3 frame with film's diagonal
        (
            {Tag.FocalLength: 50, Tag.FocalPlaneXResolution: 5080, Tag.ExifImageWidth: 4000, Tag.ExifImageHeight: 3000},
            2.5,
        ),
        ({Tag.FocalLengthIn35mmFilm: 26, Tag.ExifImageWidth: 4000, Tag.ExifImageHeight: 2000}, None),  # cropped since
        ({Tag.FocalLengthIn35mmFilm: 0, Tag.FocalLength: 4.2}, None),
    ],
)
def test_the_lens_comes_from_exif_however_the_camera_was_held(tmp_path, tags, focal):
    for orientation in (1, 6):
        exif = Image.Exif()
        exif.update({Tag.Model: "Phone 9", Tag.Orientation: orientation, ExifTags.IFD.Exif: tags})
        Image.fromarray(PIXELS).save(tmp_path / f"{orientation}.jpg", exif=exif)
    wide, tall = frames_in(tmp_path)
    assert tall.full_size == tall.picture.rgb.shape[1::-1] == (48, 64)
    assert wide.lens == tall.lens and wide.lens.name.startswith("Phone 9")
    assert wide.lens.focal == pytest.approx(focal, abs=0.002)


@pytest.mark.parametrize("size", [(1024, 768), (1020, 766), (1023, 767)])
def test_reduced_decoding_agrees_with_reducing_the_whole(tmp_path, size):
    Image.fromarray(blotches(0, 128)).convert("L").resize(size).save(tmp_path / "a.jpg", quality=95)
    (frame,) = frames_in(tmp_path / "a.jpg")
    (whole,) = frames_in(frame.picture.rgb)
    for side in (128, 300):
        assert np.abs(frame.reduced(side).astype(int) - whole.reduced(side)).mean() < 1.5


def test_decoded_pixels_stay_within_the_cache_and_leave_with_their_frames(tmp_path, monkeypatch):
    monkeypatch.setattr(cache, "MOST_BYTES", 100_000)
    frames = frames_in(fill(tmp_path, *(f"{number}.png" for number in range(20))))
    for frame in frames * 2:
        assert np.array_equal(frame.rgb, PIXELS / np.float32(255))
        assert cache.cached_bytes() <= 100_000
    held = cache.cached_bytes()
    del frames, frame
    gc.collect()
    assert cache.cached_bytes() < held / 10


def test_a_file_that_changes_later_never_gives_other_pixels(tmp_path, monkeypatch):
    path = fill(tmp_path, "a.jpg") / "a.jpg"
    original = path.read_bytes()
    (held,) = frames_in(path)
    monkeypatch.setattr(stored, "_MOST_HELD", 0)
    (left_on_disk,) = frames_in(path)
    Image.fromarray(PIXELS[::-1]).save(path)
    assert np.array_equal(held.picture.rgb, Image.open(io.BytesIO(original)))
    with pytest.raises(InputError, match="has changed since"):
        left_on_disk.reduced(64)


def test_a_cropped_frame_keeps_its_mask_and_camera():
    camera = Camera.orbit(np.zeros(3), 3, 0, 0, 40, 128).cropped(0, 16, 128, 96)
    part = frames_in(PIXELS, mask=MASK, camera=camera)[0].cropped((10, 4, 40, 30)).cropped((2, 2, 36, 26))
    assert part.crop == (12, 6, 36, 26)
    assert np.array_equal(part.picture.rgb, PIXELS[6:32, 12:48]) and np.array_equal(part.mask, MASK[6:32, 12:48] / 255)
    assert np.allclose(part.camera.project(np.zeros((1, 3)))[0, :2], [31.5 - 12, 23.5 - 6])
