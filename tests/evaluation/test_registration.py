import numpy as np
import pytest
import trimesh
from hypothesis import given, settings
from hypothesis import strategies as st
from scenes import box, truck
from scipy.spatial.transform import Rotation

from texbender import InputError
from texbender.assets.mesh import Mesh
from texbender.evaluation.registration import registered


def mesh_of(shape, rotation=None, scale=1.0, shift=0.0):
    rotation = np.eye(3) if rotation is None else rotation
    vertices = scale * shape.vertices @ rotation.T + shift
    return Mesh.bare(vertices, np.asarray(shape.faces), shape.vertex_normals @ rotation.T)


@settings(max_examples=6)
@given(st.integers(0, 10**6), st.booleans())
def test_a_turned_scaled_and_moved_mesh_comes_back(seed, is_remeshed):
    random = np.random.default_rng(seed)
    shape = truck().subdivide() if is_remeshed else truck()
    theirs = mesh_of(
        shape, Rotation.random(None, random).as_matrix(), 10 ** random.uniform(-2, 2), random.normal(size=3)
    )
    placed = registered(theirs, mesh_of(truck()))
    np.testing.assert_allclose(placed.vertices, shape.vertices, atol=2e-4)
    np.testing.assert_allclose(placed.normals, shape.vertex_normals, atol=1e-3)


@pytest.mark.parametrize(("gain", "is_turned_back"), [(10, True), (1, False)])
def test_the_picture_chooses_among_a_symmetric_shapes_poses_only_if_it_is_clear(gain, is_turned_back):
    shape = box((1, 0.6, 0.3))
    fine = shape.subdivide()
    theirs = mesh_of(fine, np.diag([-1.0, 1, -1]))
    placed = registered(
        theirs, mesh_of(shape), lambda mesh: gain * np.allclose(mesh.vertices, fine.vertices, atol=0.01)
    )
    np.testing.assert_allclose(placed.vertices, fine.vertices if is_turned_back else theirs.vertices, atol=2e-4)


def test_another_shape_is_refused():
    with pytest.raises(InputError, match="another mesh"):
        registered(mesh_of(trimesh.creation.icosphere(2)), mesh_of(truck()))
