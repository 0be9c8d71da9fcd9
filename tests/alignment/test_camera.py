import cv2
import numpy as np
import pytest
import trimesh
from hypothesis import given
from hypothesis import strategies as st
from photographs import on_background
from PIL import Image
from scenes import (
    BLUE,
    GREEN,
    RED,
    box,
    camera_for,
    colours_seen,
    degrees_off,
    photograph,
    plain,
    textured,
    truck,
)
from scipy.spatial.transform import Rotation

from texbender.alignment.pose.model import Pose
from texbender.renderers.camera import Camera


@pytest.mark.parametrize(
    "view",
    [{"azimuth": 200, "fov": 55}, {"azimuth": 310, "elevation": -35, "roll": 120, "fov": 18}],
    ids=["upright", "tumbled"],
)
def test_camera_is_recovered_in_the_files_own_frame(tmp_path, view):
    shape = truck().apply_scale(250).apply_translation([4000, -300, 70])
    camera = camera_for(shape, **view).cropped(-90, -10, 400, 280)
    _, result = textured(tmp_path, shape, photograph(shape, camera, plain(RED)))
    found = result.report["views"][0]
    assert degrees_off(found, camera) < 1
    assert found["silhouette_iou"] > 0.98
    recovered = Camera(400, 280, *(np.array(found["camera"][key]) for key in ("K", "mesh_to_camera")))
    assert np.abs(recovered.project(shape.vertices) - camera.project(shape.vertices))[:, :2].max() < 1.5


def test_of_equal_poses_the_one_nearest_the_front_is_taken(tmp_path):
    shape = box((1.6, 1.0, 0.5))
    _, result = textured(tmp_path, shape, photograph(shape, camera_for(shape, azimuth=210), plain(RED)))
    assert degrees_off(result.report["views"][0], camera_for(shape, azimuth=30)) < 1.5
    assert result.report["views"][0]["rivals"] == []


def test_a_close_rival_is_reported(tmp_path):
    # The plate is hidden whether it is at the back, on the far side or underneath.
    shape = trimesh.util.concatenate([box((1.0, 1.0, 1.0)), box((0.6, 0.6, 0.1), (0, 0, -0.55))])
    _, result = textured(tmp_path, shape, photograph(shape, camera_for(shape, azimuth=40), plain(RED)))
    rivals = result.report["views"][0]["rivals"]
    assert rivals and rivals[0]["degrees"] > 20 and rivals[0]["silhouette_iou"] > 0.98
    assert any("almost as well" in warning for warning in result.warnings)


def test_a_loosely_drawn_picture_is_warped_and_no_background_lands(tmp_path):
    shape = truck()
    pixels = np.asarray(photograph(shape, camera_for(shape), plain(RED)))
    grid = np.dstack(np.meshgrid(np.arange(256), np.arange(256))).astype(np.float32)
    bent = Image.fromarray(cv2.remap(pixels, grid + 3.5 * np.sin(grid[..., ::-1] / 22), None, cv2.INTER_LINEAR))
    picture = on_background(bent, Image.new("RGB", bent.size, (0, 255, 0)))
    path, result = textured(tmp_path, shape, picture, masks=bent.getchannel("A"))
    assert result.report["views"][0]["shows_mesh"] and result.report["views"][0]["silhouette_iou"] < 0.96
    for azimuth in (55, 235):
        _, colours = colours_seen(path, camera_for(shape, azimuth))
        assert (colours[:, 1] < 0.25 * colours[:, 0]).all()


def test_another_objects_picture_lends_colours_but_no_pixels(tmp_path):
    def speckled(points):
        return np.where((np.sin(60 * points).prod(1) > 0.3)[:, None], GREEN, BLUE)

    ring = trimesh.creation.torus(1, 0.25)
    shape = truck()
    path, result = textured(tmp_path, shape, photograph(ring, camera_for(ring, 20), speckled))
    assert not result.report["views"][0]["shows_mesh"]
    assert any("other object" in warning for warning in result.warnings)
    _, colours = colours_seen(path, camera_for(shape))
    assert np.abs(np.median(colours, 0) - BLUE).max() < 0.15
    assert (np.abs(np.diff(colours, axis=0)).max(1) > 0.05).mean() < 0.02


@given(st.integers(0, 10**6))
def test_pose_jacobian_matches_finite_differences(seed):
    random = np.random.default_rng(seed)
    pose = Pose(Rotation.random(rng=random).as_matrix(), random.normal(100, 20, 2), 80.0, 0.3, random.normal(0, 0.2, 2))
    points = random.uniform(-0.5, 0.5, (6, 3))
    normals = random.normal(size=(6, 2))
    shown = pose.project(points)
    moved = [((pose.stepped(1e-6 * step).project(points) - shown)[:, :2] * normals).sum(1) / 1e-6 for step in np.eye(9)]
    np.testing.assert_allclose(pose.jacobian(shown[:, :2], shown[:, 2], normals), np.transpose(moved), atol=2e-3)
    np.testing.assert_allclose(pose.camera(200, 200).project(points)[:, :2], shown[:, :2], atol=1e-8)
    np.testing.assert_allclose(pose.lift(shown[:, :2], shown[:, 2]), points, atol=1e-9)
