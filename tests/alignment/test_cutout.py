"""Pictures with neither alpha nor a mask. Most of these download SAM 2.1."""

import json

import numpy as np
import pytest
from photographs import Bench, alpha_of, clutter, in_hand, on_background, with_shadow
from PIL import Image
from scenes import BLUE, GREEN, camera_for, degrees_off, photograph, plain, save, score, textured, truck, truck_paint

import texbender
from texbender.alignment.outlines import overlap_of
from texbender.fusion.evidence import Evidence
from texbender.texturing.report import describe_views

SHAPE = truck()
CAMERA = camera_for(SHAPE)
PICTURE = photograph(SHAPE, CAMERA, truck_paint)


@pytest.fixture(scope="module")
def bench():
    return Bench(SHAPE)


@pytest.fixture
def no_segmenter(monkeypatch):
    monkeypatch.setattr(
        "texbender.alignment.aligner.load_segmenter", lambda *_: pytest.fail("it asked for a segmenter")
    )


def placed_alpha(picture, size, corner):
    whole = Image.new("RGBA", size)
    whole.paste(picture, corner)
    return alpha_of(whole)


def test_a_cluttered_picture_is_cut_without_its_shadow_and_what_is_kept_can_be_passed_back(tmp_path):
    picture = on_background(with_shadow(PICTURE), clutter(PICTURE.size))
    path, result = textured(tmp_path, SHAPE, picture)
    view = result.report["views"][0]
    assert (view["matte"], view["cut"], view["verdict"]) == ("automatic", "sam2.1-hiera-tiny", "sure")
    assert degrees_off(view, CAMERA) < 1.5
    assert score(path, CAMERA, truck_paint) > 24

    result.save(tmp_path / "again.glb", keep=(kept := tmp_path / "kept"))
    mask = np.asarray(Image.open(kept / "view1_mask.png")) / 255
    assert overlap_of(mask, alpha_of(PICTURE)) > 0.97
    assert Image.open(kept / "view1_overlay.png").mode == "RGB"
    assert json.loads((kept / "view1_camera.json").read_text()) == view["camera"]
    path, _ = textured(
        tmp_path, SHAPE, picture, "back", masks=kept / "view1_mask.png", cameras=kept / "view1_camera.json"
    )
    assert score(path, CAMERA, truck_paint) > 24


def test_a_small_object_in_a_corner_is_found(bench):
    small = PICTURE.resize((150, 150), Image.Resampling.LANCZOS)
    (found,) = bench.align(on_background(small, clutter((900, 680), 3), (690, 60)))
    assert json.loads(json.dumps(describe_views(bench.mesh, [found], Evidence([]), [])))[0]["shows_mesh"]
    assert bench.overlap(found, placed_alpha(small, (900, 680), (690, 60))) > 0.93


def test_of_twins_one_is_taken_with_a_doubt_unless_the_user_points(bench):
    table = clutter((560, 300), 1)
    twins = [
        photograph(SHAPE, camera_for(SHAPE, azimuth), plain(colour)) for azimuth, colour in ((50, GREEN), (60, BLUE))
    ]
    corners = [(10, 20), (294, 20)]
    for twin, corner in zip(twins, corners, strict=True):
        table = on_background(twin, table, corner)
    masks = [placed_alpha(twin, table.size, corner) for twin, corner in zip(twins, corners, strict=True)]
    (unaided,) = bench.align(table)
    assert max(bench.overlap(unaided, mask) for mask in masks) > 0.95
    assert unaided.verdict == "check" and "--at" in unaided.warnings[0]
    (by_point,) = bench.align(table, at=(140, 150))
    (by_box,) = bench.align(table, box=(540, 270, 300, 50))
    assert bench.overlap(by_point, masks[0]) > 0.95 and bench.overlap(by_box, masks[1]) > 0.95
    assert by_point.verdict == by_box.verdict == "sure"


def test_a_hand_is_left_out_and_the_user_is_told(bench):
    picture, hand = in_hand(PICTURE)
    (found,) = bench.align(on_background(picture))
    covered = hand & (alpha_of(PICTURE) > 0.5)
    assert bench.degrees_off(found, CAMERA) < 2
    assert found.mask[covered].mean() < 0.05
    assert found.mask[~hand & (alpha_of(PICTURE) > 0.5)].mean() > 0.85
    assert found.verdict == "check" and "hidden" in found.doubts[0].reason


def test_white_parts_on_white_belong_to_the_object(tmp_path, no_segmenter):
    def paint(points):
        return np.where((points[:, 1] > -0.1)[:, None], 0.93, GREEN)

    path, result = textured(tmp_path, SHAPE, on_background(photograph(SHAPE, CAMERA, paint, ambient=0.9)))
    view = result.report["views"][0]
    assert (view["cut"], view["verdict"]) == ("backdrop", "sure")
    assert degrees_off(view, CAMERA) < 1.5 and score(path, CAMERA, paint) > 26


@pytest.mark.parametrize("crop", [(0, 0, 165, 256), (0, 0, 256, 160), (85, 100, 256, 256)])
def test_the_frames_edge_is_no_outline(bench, crop, no_segmenter):
    (found,) = bench.align(on_background(PICTURE).crop(crop))
    assert bench.degrees_off(found, CAMERA) < 2.5 and found.shows_mesh and not found.doubts


def test_alpha_and_masks_need_no_segmenter(bench, no_segmenter):
    cluttered = on_background(PICTURE, clutter(PICTURE.size))
    for found in (*bench.align(PICTURE), *bench.align(cluttered, masks=PICTURE.getchannel("A"))):
        assert found.masked_by is None and found.verdict == "sure"


@pytest.mark.parametrize(
    ("hints", "message"),
    [
        ({"at": (256, 10)}, "lies outside"),
        ({"at": (1, 2, 3)}, "must be 2 numbers"),
        ({"box": (300, 300, 400, 400)}, "holds next to nothing"),
        ({"at": (9, 9), "box": (0, 0, 99, 99)}, "not both"),
        ({"at": (9, 9), "cameras": CAMERA}, "already says where"),
        ({"at": [(9, 9), (9, 9)]}, "one point for each picture"),
    ],
)
def test_a_pointer_that_cannot_work_is_refused(tmp_path, hints, message):
    with pytest.raises(texbender.InputError, match=message):
        texbender.texture(save(SHAPE, tmp_path / "in.glb"), PICTURE, **hints)
