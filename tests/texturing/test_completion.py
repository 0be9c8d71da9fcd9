import numpy as np
import pytest
import trimesh
from materials import completed, sign
from scenes import (
    BLUE,
    CREAM,
    GREEN,
    RED,
    box,
    camera_for,
    colours_seen,
    photograph,
    psnr,
    score,
    textured,
    truck,
    truck_paint,
)
from scipy.spatial import cKDTree
from scipy.spatial.transform import Rotation

from texbender.appearance.lettering import find_lettering
from texbender.arrays import to_srgb
from texbender.completion.synthesis import _choose_windows
from texbender.completion.windows import Windows


def test_the_far_side_mirrors_the_near_one(tmp_path):
    shape = truck()
    camera = camera_for(shape, 65)
    path, _ = textured(tmp_path, shape, photograph(shape, camera, truck_paint), cameras=camera, texture_size=512)
    assert score(path, camera_for(shape, 295), truck_paint) > 26
    assert to_srgb(colours_seen(path, camera_for(shape, 200, -40))[1]).max(1).min() > 0.4  # nothing black underneath


def test_a_label_comes_round_readable_rather_than_mirrored(tmp_path):
    def label(points):
        x, y, z = points.T
        return np.where(((np.abs(z) > 0.199) & (x * np.sign(z) > 0.1) & (y > 0))[:, None], CREAM, BLUE)

    shape = box((1.2, 1.6, 0.4))
    camera = camera_for(shape, 25)
    path, _ = textured(tmp_path, shape, photograph(shape, camera, label), cameras=camera)
    assert score(path, camera_for(shape, 180, 0), label) > 26


def test_a_hidden_part_takes_after_its_seen_copy(tmp_path):
    def paint(points):
        return np.where((np.abs(points[:, 2:]) < 0.051), RED, np.where(points[:, 1:2] % 1 > 0.5, GREEN, CREAM))

    posts = [box((0.2, 0.6, 0.2), centre) for centre in ((0.5, 0.5, 0.4), (-0.3, -0.5, -0.6))]
    shape = trimesh.util.concatenate([box((2, 2, 0.1)), *posts])
    camera = camera_for(shape, 15, 10)
    path, _ = textured(tmp_path, shape, photograph(shape, camera, paint), cameras=camera, texture_size=512)
    points, colours = colours_seen(path, camera_for(shape, 170, 0))
    post = points[:, 2] < -0.1
    assert psnr(colours[post], paint(points[post])) > 24


def two_sided(points):
    colour = truck_paint(points)
    colour[(points[:, 0] < -0.39) & (points[:, 0] > -0.405) & (np.abs(points[:, 2]) < 0.3)] = BLUE
    return colour


def test_a_second_picture_drives_its_side_at_a_matched_exposure_and_spares_the_first(tmp_path):
    shape = truck()
    near = camera_for(shape, 70)
    far = camera_for(shape, 290)
    pictures = [photograph(shape, near, two_sided), photograph(shape, far, two_sided, [(-1, 0.6, -0.3)], exposure=0.55)]
    one, _ = textured(tmp_path, shape, pictures[0], "one", texture_size=512)
    both, result = textured(tmp_path, shape, pictures, "both", texture_size=512)
    assert len(result.report["views"]) == 2
    assert score(both, far, two_sided) > max(26, score(one, far, two_sided) + 5)
    assert score(both, near, two_sided) > score(one, near, two_sided) - 0.1
    sides = [colours_seen(both, camera) for camera in (near, far)]
    levels = [np.median(colours.sum(1) / two_sided(points).sum(1)) for points, colours in sides]
    assert abs(levels[0] / levels[1] - 1) < 0.05


def test_front_and_back_pictures_of_a_symmetric_object_land_on_opposite_sides(tmp_path):
    def paint(points):
        return np.where(points[:, 2:] > 0, RED, BLUE)

    shape = box((1.2, 1.6, 0.4))
    cameras = camera_for(shape, 20), camera_for(shape, 200)
    path, _ = textured(tmp_path, shape, [photograph(shape, camera, paint) for camera in cameras])
    assert min(score(path, camera, paint) for camera in cameras) > 24


def test_words_are_found_but_rows_of_windows_and_noise_are_not():
    up, across = 1 - np.indices((100, 340)).reshape(2, -1) / [[100], [340]]
    words = sign("BAKERS", CREAM, BLUE)(1 - across, up)
    windows = np.where(((across * 8 % 1 > 0.4) & (np.abs(up - 0.5) < 0.2))[:, None], CREAM, BLUE)
    noise = np.random.default_rng(0).random((20, 68, 1)).repeat(5, 0).repeat(5, 1) * CREAM
    found = [
        find_lettering(to_srgb(colours).reshape(100, 340, 3), np.ones((100, 340), bool)).mean()
        for colours in (words, windows, noise)
    ]
    assert found[0] > 0.3 and found[1] == 0 and found[2] < 0.02


def test_a_sign_on_a_van_is_not_mirrored_but_its_paint_is():
    def paint(points):
        x, y, z = points.T
        on_side = (np.abs(x) > 0.399) & (np.abs(x) < 0.405) & (y < 0.25)
        return np.where(
            on_side[:, None], sign("BAKERS", CREAM, RED)(0.5 - z / 1.6, 0.45 + y / 0.4), truck_paint(points)
        )

    shape = truck()
    result = completed(shape, camera_for(shape, 80, 10, size=320), paint)
    far_side = (np.abs(result.points[:, 0] + 0.4) < 1e-3) & (result.points[:, 1] > -0.1)
    assert (result.paint.colour[far_side, 1] > 0.3).mean() < 0.02
    assert psnr(result.paint.colour[result.points[:, 0] < -0.45], GREEN[None]) > 30


def test_a_face_stays_on_the_front_of_a_head():
    def paint(points):
        x, y, z = points.T
        eyes = (np.hypot(np.abs(x) - 0.18, y - 1.1) < 0.09) & (z > 0)
        return np.where(eyes[:, None], BLUE, CREAM)

    head = trimesh.creation.icosphere(3, 0.5).apply_translation((0, 1, 0))
    shape = trimesh.util.concatenate([trimesh.creation.icosphere(3, 0.65), head])
    result = completed(shape, camera_for(shape, 5, 10), paint)
    assert result.paint.colour[result.points[:, 2] < 0.05, 0].min() > 0.6


def test_a_lid_is_not_copied_onto_the_bottom():
    def paint(points):
        return np.where((points[:, 1:2] > 0.299) & (points[:, :1] * points[:, 2:] > 0), RED, BLUE)

    shape = box((1.2, 0.6, 0.9))
    result = completed(shape, camera_for(shape, 30, 35), paint)
    assert result.paint.copied[result.normals[:, 1] < -0.9].mean() < 0.05


def test_a_cans_print_comes_round_once_at_most():
    def paint(points):
        x, y, z = points.T
        return np.where(((np.hypot(x, y) < 0.17) & (z > 0))[:, None], CREAM, RED)

    shape = can()
    result = completed(shape, camera_for(shape, 0, 15), paint)
    printed = result.paint.colour[:, 1] > 0.3
    assert printed[~result.seen].sum() < 1.2 * printed[result.seen].sum()


def lopsided_stone():
    shape = trimesh.creation.icosphere(3)
    x, y, z = shape.vertices.T
    shape.vertices = shape.vertices * (1 + 0.25 * np.sin(2 * x + y + 1) * np.cos(2.5 * z - y) + 0.2 * x * y)[:, None]
    return shape


@pytest.mark.parametrize("depth", [0.0, 0.4], ids=["plain", "ribbed"])
def test_a_pattern_goes_on_behind_at_its_own_contrast_and_direction(depth):
    def paint(points):
        return CREAM * (0.6 + depth * np.sin(45 * points[:, 1:2]))

    shape = lopsided_stone()
    result = completed(shape, camera_for(shape, 10, 5), paint)
    invented = ~result.seen & (result.paint.copied < 0.1) & (np.abs(result.normals[:, 1]) < 0.4)
    level = np.sqrt(result.paint.colour[invented, 0])
    assert 0.55 * np.sqrt(paint(result.points)[:, 0]).std() <= level.std() + 1e-6 <= 0.5 * depth + 0.005
    if depth:
        points = result.points[invented]
        along, across = (
            cKDTree(points * stretch).query(points * stretch, [2])[1][:, 0] for stretch in ([1, 8, 1], [8, 1, 8])
        )
        assert np.abs(level - level[along]).mean() < 0.6 * np.abs(level - level[across]).mean()


def test_the_report_says_what_is_invented_and_where_to_look_next():
    shape = box((1, 1.2, 0.8))
    shares = completed(shape, camera_for(shape, 40, 30), lambda points: np.tile(RED, (len(points), 1))).paint.report[
        "surface"
    ]
    assert shares["seen"] == pytest.approx(0.5, abs=0.04)
    assert shares["invented"] == pytest.approx(0.8 / 5.92, abs=0.04)  # the bottom
    assert shares["seen"] + shares["copied"] + shares["invented"] == pytest.approx(1)
    assert 180 < shares["next_view"]["azimuth"] < 270 and shares["next_view"]["elevation"] < -10


def can():
    upright = trimesh.transformations.rotation_matrix(np.pi / 2, [1, 0, 0])
    return trimesh.creation.cylinder(0.5, 1.4, 48, transform=upright)


def test_a_cans_bottom_is_of_one_plain_colour():
    def paint(points):
        x, y, z = points.T
        label = sign("BAKERS", CREAM, RED)(0.5 + np.arctan2(x, z) / 2.4, 0.5 + y / 0.5)
        speckled = BLUE * (1 + 0.6 * np.sin(60 * x) * np.sin(60 * y))[:, None]
        return np.where((y < -0.25)[:, None] & (x > 0)[:, None], speckled, label)

    result = completed(can(), camera_for(can(), 0, 15, size=320), paint)
    assert np.sqrt(result.paint.colour[result.normals[:, 1] < -0.9]).std(0).max() < 0.005


@pytest.mark.parametrize("has_words", [True, False])
def test_a_printed_tins_bottom_is_of_its_lids_metal(has_words):
    metal = np.full(3, 0.45)

    def paint(points):
        x, y, z = points.T
        around = np.arctan2(x, z)
        words = sign("BAKERS", CREAM, RED)(0.5 + around / 1.8, 0.5 + y / 1.0)
        checks = np.where((np.sin(14 * around) * np.sin(25 * y) > 0)[:, None], CREAM, RED)
        return np.where((y > 0.699)[:, None], metal, words if has_words else checks)

    tin = can()
    tin.vertices[tin.vertices[:, 1] < 0] *= [0.92, 1, 0.92]  # so that no symmetry takes the lid there
    result = completed(tin, camera_for(tin, 0, 35, size=320), paint)
    lid, bottom = (np.median(result.paint.colour[side * result.normals[:, 1] > 0.9], 0) for side in (1, -1))
    np.testing.assert_allclose(bottom, lid, atol=0.03)


def test_one_emblem_on_a_plain_ground_is_no_pattern():
    def paint(points):
        x, y, z = points.T
        radius = np.hypot(x, y)
        noise = 1 + 0.03 * np.sin(300 * x) * np.sin(300 * y)
        return np.where(((radius < 0.45) & (radius % 0.3 < 0.15) & (z > 0))[:, None], CREAM, BLUE) * noise[:, None]

    shape = lopsided_stone()
    result = completed(shape, camera_for(shape, 10, 5), paint)
    assert np.sqrt(result.paint.colour[result.points[:, 2] < -0.4]).std(0).max() < 0.012


def test_a_thing_that_lies_on_its_side_still_has_a_left_and_a_right():
    def paint(points):
        return np.where(np.sin(7 * points[:, :1] + 5 * points[:, 2:]) > 0, RED, BLUE)

    shape = trimesh.creation.icosphere(3)
    x, y, z = shape.vertices.T
    shape.vertices = np.c_[x + 0.5 * z * z + 0.3 * x * z, 0.35 * y * (1 + 0.5 * x), z + 0.4 * x * x * x + 0.3 * x * x]
    result = completed(shape, camera_for(shape, 10, 70), paint)
    below = result.normals[:, 1] < -0.8
    assert psnr(result.paint.colour[below], paint(result.points[below])) > 20


def test_the_fringe_round_a_fitting_is_not_copied_to_where_there_is_none():
    def paint(points):
        x, y, z = points.T
        return np.where(((np.hypot(x, y) < 0.165) & (z > 0))[:, None], 0.75 * CREAM, CREAM)

    shape = trimesh.util.concatenate([can(), trimesh.creation.icosphere(2, 0.15).apply_translation((0, 0, 0.5))])
    result = completed(shape, camera_for(shape, 0, 15), paint)
    assert result.paint.colour[result.points[:, 2] < -0.1, 0].min() > 0.9 * CREAM[0]


def test_a_picture_on_a_rounded_bottle_comes_round_by_one_motion():
    def paint(points):
        x, y, z = points.T
        is_inked = (np.sin(14 * x * np.sign(z) + 9 * y) > 0) & (np.abs(y) < 0.6)
        return np.where(is_inked[:, None], RED, CREAM)

    shape = trimesh.creation.icosphere(3).apply_scale((0.7, 1, 0.4))
    result = completed(shape, camera_for(shape, 42, 5), paint)
    x, y, z = result.points.T
    behind = (z < 0) & (np.abs(x) < 0.5) & (np.abs(y) < 0.5)
    is_right = (result.paint.colour[behind, 1] < 0.3) == (paint(result.points[behind])[:, 1] < 0.3)
    assert is_right.mean() > 0.93


@pytest.mark.parametrize(
    ("contrast", "is_label", "goes_on"),
    [(0.03, False, True), (0.008, False, False), (0.03, True, False)],
    ids=["scales", "borders", "busy print on a pack"],
)
def test_busy_detail_goes_on_even_under_shading_that_makes_it_seem_coarse(contrast, is_label, goes_on):
    ones = np.ones(10)
    traits = {"contrast": contrast * ones, "deviation": 4 * contrast * ones, "fineness": 0.7 * ones}
    traits["is_label"] = np.full(10, is_label)
    tone = np.full((10, 3), 0.6)
    windows = Windows(picture=ones, frame=ones, node=ones, tone=tone, flaw=0 * ones, **traits)
    _, strength = _choose_windows(windows, tone[:1], np.random.default_rng(0))
    assert strength[0] > 0.8 if goes_on else strength[0] == 0


def speckle(points):
    return 0.85 + 0.15 * np.sin(90 * points).prod(1, keepdims=True)


def test_a_dolls_dress_goes_round_to_its_back_but_its_eyes_do_not():
    def paint(points):
        x, y, z = points.T
        eyes = (np.hypot(np.abs(x) - 0.15, y - 0.5) < 0.06) & (z > 0)
        return np.select([eyes[:, None], y[:, None] < 0], [0.05 * CREAM, RED], CREAM) * speckle(points)

    shape = trimesh.creation.icosphere(4)
    x, y, z = shape.vertices.T
    shape.vertices = np.c_[0.55 * x + 0.2 * y * y * y, y, 0.3 * z + 0.25 * y * y + 0.1 * x * y]
    result = completed(shape, camera_for(shape, 0, 0), paint)
    behind = result.normals[:, 2] < -0.6
    height = result.points[:, 1]
    assert result.paint.colour[behind & (height > 0.1), 1].min() > 0.5 * CREAM[1]
    assert result.paint.copied[behind & (height < -0.1)].mean() > 0.8


def test_a_bent_figure_in_the_cameras_frame_gets_its_markings_on_the_far_side():
    shape = trimesh.creation.icosphere(4)
    x, y, z = shape.vertices.T
    straight = np.c_[0.3 * x * (1 + 0.4 * z), 0.5 * y * (1 + 0.4 * z) + 0.3 * z * z * z, z]
    x, y, z = straight.T
    turn = Rotation.from_euler("yx", (70, 15), degrees=True)
    shape.vertices = turn.apply(straight + np.c_[0.15 * z * z + 0.05 * np.sin(3 * y + 2 * z), 0 * y, 0 * z])
    tree = cKDTree(shape.vertices)

    def paint(points):
        _, y, z = straight[tree.query(points)[1]].T
        return np.where((np.sin(5 * z + 4 * y) > 0)[:, None], BLUE, CREAM) * speckle(points)

    result = completed(shape, camera_for(shape, 0, 0), paint)
    behind = result.normals[:, 2] < -0.5
    assert ((result.paint.colour[behind, 0] < 0.4) == (paint(result.points[behind])[:, 0] < 0.4)).mean() > 0.85


@pytest.mark.parametrize("is_word", [True, False], ids=["a word", "an emblem"])
def test_plain_leaves_the_back_of_a_pack_bare(tmp_path, is_word):
    def paint(points):
        x, y, z = points.T
        word = sign("BAKERS", CREAM, BLUE)(0.5 + x / 1.1, 0.5 + y / 0.4)
        emblem = np.where((np.abs(x) + np.abs(y - 0.2) < 0.4)[:, None], CREAM, BLUE)
        return np.where((z > 0.199)[:, None], word if is_word else emblem, BLUE)

    shape = box((1.2, 1.6, 0.4))
    camera = camera_for(shape, 25, size=320)
    path, _ = textured(tmp_path, shape, photograph(shape, camera, paint), cameras=camera, unseen="plain")
    front, back = (colours_seen(path, camera_for(shape, azimuth, 0))[1] for azimuth in (0, 180))
    assert (front[:, 0] > 0.4).mean() > 0.01
    assert np.ptp(to_srgb(back), axis=0).max() < 0.05
