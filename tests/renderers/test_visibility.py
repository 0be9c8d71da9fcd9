"""One test for every back end."""

import numpy as np
import pytest
import torch
import trimesh
from hypothesis import given
from hypothesis import strategies as st

from texbender.arrays import interpolate
from texbender.renderers.camera import Camera
from texbender.renderers.rays import EmbreeCaster, Open3DCaster
from texbender.renderers.visibility import NvdiffrastVisibility, RayVisibility, clip_positions

CAMERA = Camera.orbit(np.zeros(3), 3.0, 40, 25, 40, 96).cropped(8, 16, 80, 64)


@pytest.fixture(params=["embreex", "open3d", "nvdiffrast"])
def back_end(request):
    if request.param == "nvdiffrast" and not torch.cuda.is_available():
        pytest.skip("nvdiffrast needs CUDA")
    pytest.importorskip(request.param, exc_type=ImportError)
    if request.param == "nvdiffrast":
        return lambda vertices, faces: NvdiffrastVisibility(vertices, faces, torch.device("cuda"))
    return lambda *mesh: RayVisibility({"embreex": EmbreeCaster, "open3d": Open3DCaster}[request.param](*mesh))


def test_layers_of_nested_spheres(back_end):
    shells = trimesh.util.concatenate([trimesh.creation.icosphere(4, radius) for radius in (0.9, 0.4)])
    visibility = back_end(np.asarray(shells.vertices), np.asarray(shells.faces))
    layers = visibility.layers(CAMERA, 8)
    miss = np.linalg.norm(np.cross(CAMERA.position, CAMERA.rays(np.arange(80 * 64))), axis=1)
    depth = np.zeros(80 * 64)
    assert len(layers) >= 4
    for layer, radius in zip(layers, (0.9, 0.9, 0.4, 0.4), strict=False):
        assert (
            set(np.flatnonzero(miss < 0.997 * radius)) <= set(layer.pixel) <= set(np.flatnonzero(miss < 1.003 * radius))
        )
        shown = CAMERA.project(interpolate(shells.triangles[layer.face], layer.weights))
        np.testing.assert_allclose(shown[:, :2], np.c_[layer.pixel % 80, layer.pixel // 80], atol=0.07)
        assert (shown[:, 2] > depth[layer.pixel]).all()
        depth[layer.pixel] = shown[:, 2]
    outer = np.arange(len(shells.faces)) < len(shells.faces) // 2
    assert len(visibility.layers(CAMERA, 8, see_through=outer)) == 2
    assert len(visibility.layers(CAMERA.cropped(500, 0, 8, 8))[0].pixel) == 0


@given(st.integers(0, 10**6))
def test_clip_space_and_camera_changes_agree_with_projection(seed):
    random = np.random.default_rng(seed)
    points = random.uniform(-0.57, 0.57, (5, 3))
    centre = random.normal(size=3)
    shown = CAMERA.project(points)
    clip = clip_positions(points, CAMERA)
    np.testing.assert_allclose((clip[:, :2] / clip[:, 3:] + 1) / 2 * [80, 64] - 0.5, shown[:, :2], atol=1e-9)
    assert (np.abs(clip[:, 2]) < clip[:, 3]).all()
    np.testing.assert_allclose(CAMERA.resized(160, 128).project(points)[:, :2], 2 * shown[:, :2] + 0.5, atol=1e-9)
    np.testing.assert_allclose(
        CAMERA.to_file_frame(centre, 7).project(7 * points + centre)[:, :2], shown[:, :2], atol=1e-9
    )


@given(st.integers(1, 7))
def test_a_strided_camera_looks_through_the_pixels_that_it_keeps(step):
    kept = np.arange(80 * 64).reshape(64, 80)[::step, ::step]
    strided = CAMERA.strided(step)
    assert (strided.height, strided.width) == kept.shape
    np.testing.assert_allclose(strided.ray_grid(slice(None)).reshape(3, -1).T, CAMERA.rays(kept.ravel()), atol=1e-12)
