"""Sheets, and several pictures of one object."""

import numpy as np
import pytest
import trimesh
from photographs import Bench, figure, on_background, printed
from PIL import Image, ImageDraw
from scenes import BLUE, CREAM, RED, box, camera_for, degrees_off, photograph, plain, score, textured, truck

from texbender.renderers.camera import Camera


@pytest.mark.parametrize("backdrop", [None, "#c9ced6"], ids=["alpha", "backdrop"])
def test_a_turnaround_sheet_counts_as_its_views(tmp_path, backdrop):
    shape, paint = figure()
    cameras = [camera_for(shape, azimuth, 8, fov=18) for azimuth in (10, 100, 190)]
    pictures = [photograph(shape, camera, paint) for camera in cameras]
    pictures = [on_background(picture, backdrop) if backdrop else picture for picture in pictures]
    sheet = Image.fromarray(np.hstack(pictures))
    if backdrop:
        ImageDraw.Draw(sheet).text((330, 244), "side view", "black")
    path, result = textured(tmp_path, shape, sheet)
    apart, _ = textured(tmp_path, shape, pictures, "apart")
    views = result.report["views"]
    assert len(views) == 3
    for number, (view, camera) in enumerate(zip(views, cameras, strict=True)):
        assert view["shows_mesh"] and degrees_off(view, camera) < 3
        assert score(path, camera, paint) > min(score(apart, camera, paint), 30) - 1
        crop = view["crop"]
        in_crop = Camera(
            crop["width"], crop["height"], *(np.array(view["camera"][key]) for key in ("K", "mesh_to_camera"))
        )
        expected = camera.project(shape.vertices)[:, :2] + [256 * number - crop["left"], -crop["top"]]
        assert np.abs(in_crop.project(shape.vertices)[:, :2] - expected).max() < 2.5
    assert "view3_picture.png" in result.kept_views.files()


def test_a_mesh_of_separate_parts_is_not_taken_for_a_sheet():
    shape = trimesh.util.concatenate([box((1, 1.2, 0.6), (x, 0, 0)) for x in (-1.2, 1.2)])
    (found,) = Bench(shape).align(photograph(shape, camera_for(shape, 15), plain(RED)))
    assert found.frame.crop is None and found.overlap > 0.97


@pytest.mark.parametrize(
    "shape",
    [box((1.0, 1.5, 1.0)), trimesh.creation.cylinder(0.5, segment=[[0, -0.7, 0], [0, 0.7, 0]], sections=90)],
    ids=["box", "can"],
)
def test_the_print_chooses_among_equal_poses(shape):
    cameras = [camera_for(shape, azimuth, elevation) for azimuth, elevation in ((30, 20), (80, 28))]
    first, second = Bench(shape).align([photograph(shape, camera, printed(0)) for camera in cameras])
    between = second.camera.rotation @ first.camera.rotation.T
    assert np.trace(between @ cameras[0].rotation @ cameras[1].rotation.T) > 1 + 2 * np.cos(np.radians(1.5))


def test_pictures_of_opposite_sides_stay_apart():
    shape = box((1.6, 1.0, 0.5))
    first, second = Bench(shape).align([photograph(shape, camera_for(shape, turn), printed(1)) for turn in (30, 215)])
    assert first.camera.position[2] * second.camera.position[2] < 0


def test_cameras_are_refined_on_the_surface_that_they_share():
    """A ball's outline says nothing of how it is turned."""
    shape = trimesh.creation.icosphere(4, 0.9)
    cameras = [camera_for(shape, azimuth) for azimuth in (0, 35)]
    pictures = [photograph(shape, camera, printed(2), smooth=True) for camera in cameras]
    bench = Bench(shape)
    fixed, moved = bench.align(pictures, cameras=[cameras[0], None])
    assert bench.degrees_off(fixed, cameras[0]) < 1e-4
    assert bench.degrees_off(moved, cameras[1]) < 0.5


def test_a_close_up_is_placed_by_the_detail_that_it_shares():
    shape = truck()
    whole = camera_for(shape, 60, size=384)
    near = camera_for(shape, 70, size=1400).cropped(520, 560, 360, 360)
    bench = Bench(shape)
    _, found = bench.align([photograph(shape, camera, printed(3, 6000)) for camera in (whole, near)])
    shown = near.project(points := shape.sample(2000))[:, :2]
    inside = ((shown > 0) & (shown < 360)).all(1) & (points[:, 0] > 0.39)
    assert found.shows_mesh
    assert np.abs(bench.camera(found).project(points)[:, :2] - shown)[inside].mean() < 2


def test_a_close_up_of_a_thing_with_few_features_is_found_in_the_whole_picture(monkeypatch):
    monkeypatch.setattr("texbender.alignment.multiview.shot.matches_between", lambda *_: np.zeros((0, 2), int))
    shape = truck()
    near = camera_for(shape, 68, size=1400).cropped(500, 480, 400, 400)
    bench = Bench(shape)
    cameras = camera_for(shape, 60, size=384), near
    _, found = bench.align([photograph(shape, camera, printed(3, 150)) for camera in cameras])
    shown = near.project(points := shape.sample(2000))[:, :2]
    inside = ((shown > 0) & (shown < 400)).all(1) & (points[:, 0] > 0.39)
    assert found.shows_mesh
    assert np.abs(bench.camera(found).project(points)[:, :2] - shown)[inside].mean() < 3


def test_a_picture_whose_colours_contradict_an_earlier_one_is_doubted():
    shape = truck()
    pictures = [photograph(shape, camera_for(shape, turn), plain(colour)) for turn, colour in ((50, RED), (75, BLUE))]
    first, second = Bench(shape).align(pictures)
    assert first.verdict == "sure" and "colours differ" in second.doubts[0].reason


def test_a_logo_on_both_sides_does_not_turn_a_van_round():
    shape = truck()
    logo = printed(3, 6000)

    def paint(points):
        x, y, z = points.T
        on_panel = np.abs(np.abs(x) - 0.4) < 1e-3
        return np.where(on_panel[:, None], logo(np.c_[0 * x, y, np.sign(x) * z]), CREAM)

    cameras = [camera_for(shape, azimuth, size=384) for azimuth in (-60, 110)]
    bench = Bench(shape)
    views = bench.align([photograph(shape, camera, paint) for camera in cameras])
    assert max(bench.degrees_off(view, camera) for view, camera in zip(views, cameras, strict=True)) < 1
