import numpy as np
import pytest
import trimesh
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from texbender.assets.mesh import Mesh
from texbender.errors import InputError
from texbender.geometry.surface import Surface
from texbender.geometry.up import FILE_AXES, up_axis, upright_rotation
from texbender.renderers.camera import Camera


def table(turn):
    legs = [
        trimesh.creation.box((0.1, 0.8, 0.1)).apply_translation((x, -0.4, z)) for x in (-0.7, 0.7) for z in (-0.4, 0.4)
    ]
    shape = trimesh.util.concatenate([trimesh.creation.box((1.6, 0.1, 1)), *legs])
    vertices = np.asarray(shape.vertices @ turn, np.float32)
    return Surface(Mesh.bare(vertices, np.asarray(shape.faces), 0 * vertices))


def cameras(turn):
    upright = [Camera.orbit(np.zeros(3), 3, azimuth, 20, 40, 64) for azimuth in (35, 160)]
    return [Camera.from_pose(64, 64, own.K, own.rotation @ turn, own.translation) for own in upright]


@pytest.mark.parametrize("name", FILE_AXES)
def test_upright_cameras_tell_which_of_the_files_axes_is_up(name):
    turn = upright_rotation(FILE_AXES[name])
    assert up_axis(table(turn), cameras(turn)).tolist() == FILE_AXES[name].tolist()


@pytest.mark.parametrize("seed", range(3))
def test_a_mesh_that_lies_askew_has_an_up_of_its_own(seed):
    turn = Rotation.random(random_state=seed).as_matrix()
    assert up_axis(table(turn), cameras(turn)) @ turn[1] > 0.999


def test_with_no_camera_a_standing_mesh_is_left_standing():
    assert up_axis(table(np.eye(3))).tolist() == [0, 1, 0]


def test_the_user_has_the_last_word():
    assert up_axis(table(np.eye(3)), cameras(np.eye(3)), "-x").tolist() == [-1, 0, 0]
    with pytest.raises(InputError, match="up must be one of"):
        up_axis(table(np.eye(3)), choice="north")


@settings(derandomize=True, max_examples=50, database=None)
@given(st.tuples(*[st.integers(-30, 30)] * 3).filter(any))
def test_the_upright_rotation_takes_up_to_y(direction):
    up = direction / np.linalg.norm(direction)
    rotation = upright_rotation(up)
    np.testing.assert_allclose(rotation @ up, [0, 1, 0], atol=1e-9)
    np.testing.assert_allclose(rotation @ rotation.T, np.eye(3), atol=1e-9)
    assert np.linalg.det(rotation) > 0
