import numpy as np
import trimesh
from hypothesis import given, settings
from hypothesis import strategies as st
from scenes import truck
from scipy.spatial.transform import Rotation

from texbender.assets.mesh import Mesh
from texbender.geometry.bending import EXPONENTS, terms_at
from texbender.geometry.surface import Surface
from texbender.geometry.symmetry import Symmetry, bent_to_fit, whole_symmetries


def surface_of(vertices, faces):
    return Surface(Mesh.bare(np.asarray(vertices), np.asarray(faces), 0 * vertices))


@given(st.integers(0, 2**32 - 1))
@settings(max_examples=20, deadline=None, derandomize=True)
def test_two_bent_motions_join_into_one(seed):
    random = np.random.default_rng(seed)
    points = random.uniform(-0.45, 0.45, (50, 3))
    np.testing.assert_allclose(terms_at(points), (points[:, None] ** EXPONENTS).prod(2))
    first, second = (
        Symmetry(turn, random.normal(0, 0.05, 3), bend=random.normal(0, 0.01, (len(EXPONENTS), 3)))
        for turn in Rotation.from_rotvec(random.normal(size=(2, 3))).as_matrix()
    )
    np.testing.assert_allclose(first.then(second).move(points), second.move(first.move(points)), atol=1e-3)


def test_an_exact_symmetry_stays_rigid():
    shape = truck()
    surface = surface_of(shape.vertices, shape.faces)
    assert bent_to_fit(surface, whole_symmetries(surface))[0].bend is None


def test_a_mirror_follows_a_lumpy_mesh_in_any_frame():
    shape = truck()
    vertices, faces = trimesh.remesh.subdivide_to_size(shape.vertices, shape.faces, 0.1 * shape.scale / 2)
    straight = surface_of(vertices, faces)
    mirror = whole_symmetries(straight)[0]
    random = np.random.default_rng(0)
    waves, pushes = random.normal(0, 2, (3, 6)), random.normal(0, 0.012, (6, 3))
    turn = Rotation.from_rotvec([0.5, 1.0, -0.4])

    def lumpy(points):
        return turn.apply(points + np.sin(points @ waves + 1) @ pushes)

    surface = surface_of(lumpy(straight.vertices), straight.faces)
    points = straight.sample(500).points
    start, end = ((lumpy(own) - surface.mesh.centre) / surface.mesh.radius for own in (points, mirror.move(points)))
    rigid = whole_symmetries(surface)

    def least_miss(symmetries):
        return min(np.median(np.linalg.norm(own.move(start) - end, axis=1)) for own in symmetries)

    assert least_miss(bent_to_fit(surface, rigid)) < 0.5 * least_miss(rigid)
