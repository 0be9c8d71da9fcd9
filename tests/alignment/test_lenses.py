"""Projection through a real lens, its derivatives, and single pictures whose lens is not straight."""

from dataclasses import replace

import cv2
import numpy as np
import pytest
import trimesh
from hypothesis import given, settings
from hypothesis import strategies as st
from photographs import Bench
from PIL import Image, ImageOps
from scenes import box, camera_for, photograph, score, textured, truck, truck_paint

from texbender.alignment.lens import distorted, ideal_rays, undistorted
from texbender.alignment.multiview.cameras import UNKNOWNS, projected, shown_at, stepped
from texbender.renderers.camera import Camera

lenses = st.builds(
    lambda azimuth, k1, k2: Camera.orbit(np.zeros(3), 3, azimuth, 20, 50, 400).with_distortion([k1, k2]),
    st.floats(0, 360),
    st.floats(-0.3, 0.3),
    st.floats(-0.05, 0.05),
)
POINTS = np.random.default_rng(0).uniform(-0.6, 0.6, (20, 3))


@settings(derandomize=True, max_examples=20, deadline=None)
@given(lenses)
def test_the_derivatives_of_projection_are_its_finite_differences(camera):
    found = projected([camera], np.zeros(len(POINTS), int), POINTS)
    for column, step in enumerate(1e-6 * np.eye(UNKNOWNS)):
        moved = (shown_at(stepped(camera, step), POINTS) - found.at) / 1e-6
        assert np.allclose(moved, found.by_camera[..., column], atol=0.01)
    for axis, step in enumerate(1e-6 * np.eye(3)):
        assert np.allclose((shown_at(camera, POINTS + step) - found.at) / 1e-6, found.by_point[..., axis], atol=0.01)


@settings(derandomize=True, max_examples=20, deadline=None)
@given(lenses)
def test_the_lens_is_opencvs_and_inverts(camera):
    camera = camera.with_distortion([*(camera.distortion or [0, 0])[:2], 0.002, -0.001, 0.01])
    turn = cv2.Rodrigues(camera.rotation)[0]
    theirs = cv2.projectPoints(POINTS, turn, camera.translation, camera.K, np.array(camera.distortion))[0][:, 0]
    assert np.allclose(shown_at(camera, POINTS), theirs, atol=1e-3)
    local = POINTS @ camera.rotation.T + camera.translation
    assert np.allclose(ideal_rays(theirs, camera), local[:, :2] / local[:, 2:], atol=1e-4)


def test_a_camera_file_keeps_its_lens():
    camera = replace(Camera.orbit(np.zeros(3), 3, 10, 20, 50, 400).with_distortion([-0.2, 0.01]), mirrored=True)
    again = Camera.from_json(camera.to_json(), "the camera")
    assert (again.distortion, again.mirrored) == ((-0.2, 0.01, 0, 0, 0), True)
    ramp = np.dstack(np.meshgrid(*[np.linspace(0, 1, 400, dtype=np.float32)] * 2))
    assert np.abs(undistorted(distorted(ramp, camera), camera) - ramp)[60:-60, 60:-60].max() < 1e-3


def test_a_mirrored_picture_of_a_lopsided_object_is_flipped_back(tmp_path):
    shape = trimesh.util.concatenate([truck(), box((0.15, 0.7, 0.15), (0.3, 0.6, -0.6))])
    camera = camera_for(shape)
    path, result = textured(tmp_path, shape, ImageOps.mirror(photograph(shape, camera, truck_paint)))
    control, _ = textured(tmp_path, shape, photograph(shape, camera, truck_paint), "control")
    assert result.report["views"][0]["camera"]["mirrored"]
    assert score(path, camera, truck_paint) > score(control, camera, truck_paint) - 1.5


@pytest.mark.parametrize("k1", [0, -0.25])
def test_a_wide_angle_lens_is_found_from_one_outline(k1):
    shape = truck()
    camera = camera_for(shape, fov=85, size=400).with_distortion([k1])
    picture = Image.fromarray(distorted(np.asarray(photograph(shape, camera, truck_paint)), camera))
    bench = Bench(shape)
    (view,) = bench.align(picture)
    assert bool(view.camera.distortion) == bool(k1)
    assert np.abs(shown_at(bench.camera(view), shape.vertices) - shown_at(camera, shape.vertices)).mean() < 1
