"""Smooth pieces of a dense mesh are flattened whole, and xatlas charts the rest."""

import numpy as np
import pytest
import trimesh
from hypothesis import given
from hypothesis import strategies as st

from texbender.assets.texels import rasterise_uv
from texbender.assets.unwrap import Unwrapping
from texbender.assets.uv_check import signed_areas
from texbender.assets.xatlas_worker import flattened
from texbender.progress import Progress


def sheet(shape, rows=12, columns=60):
    """A grid of triangles over the unit square, bent by `shape`."""
    u, v = np.mgrid[0 : 1 : 1j * rows, 0 : 1 : 1j * columns].reshape(2, -1)
    corner = np.arange(rows * columns).reshape(rows, columns)[:-1, :-1].reshape(-1, 1)
    faces = np.r_[corner + np.array([0, 1, columns]), corner + np.array([1, columns + 1, columns])]
    return np.stack(shape(u, v), 1), faces


def sides(points, faces):
    return np.linalg.norm(points[faces] - points[np.roll(faces, 1, 1)], axis=2)


@given(st.floats(0.1, 5))
def test_a_rolled_sheet_unrolls_with_its_lengths(radians):
    vertices, faces = sheet(lambda u, v: (np.cos(radians * v), np.sin(radians * v), u))
    np.testing.assert_allclose(sides(flattened(vertices, faces), faces), sides(vertices, faces), rtol=1e-5)


@pytest.mark.parametrize("fault", ["overlap", "stretch", "hole", "two parts", "turned face"])
def test_what_would_not_lie_flat_is_left_to_xatlas(fault):
    def ramp(turn):
        return sheet(lambda u, v: ((2 + u) * np.cos(turn * v), (2 + u) * np.sin(turn * v), 0.05 * v))

    vertices, faces = ramp(5)
    assert flattened(vertices, faces).any()
    if fault == "overlap":
        vertices, faces = ramp(7)
    elif fault == "stretch":
        vertices, faces = sheet(lambda u, v: (u, v, 2 * np.sin(np.pi * u) * np.sin(np.pi * v)))
    elif fault == "hole":
        faces = np.delete(faces, 300, 0)
    elif fault == "two parts":
        faces = np.r_[faces, faces + len(vertices)]
        vertices = np.r_[vertices, vertices + 9]
    else:
        faces[300] = faces[300, ::-1]
    assert not flattened(vertices, faces).any()


def test_flattened_and_grown_charts_share_a_page_at_one_density():
    plate = trimesh.Trimesh(*sheet(lambda u, v: (u, v - 0.5, 0.1 * u * u), 52, 52))
    ball = trimesh.creation.icosphere(4, 0.3).apply_translation((-0.6, 0, 0))
    shape = trimesh.util.concatenate([plate, ball])
    progress = Progress()
    with Unwrapping(shape.vertices, shape.faces, np.zeros(len(shape.faces), int), 512) as unwrapping:
        uv = unwrapping.result(progress)
    density = np.abs(signed_areas(uv)) / shape.area_faces
    texels = rasterise_uv(uv, np.arange(len(uv)), 512, layers=2).index
    assert not progress.warnings and len(np.unique(texels)) == len(texels)
    assert np.median(density[:5000]) == pytest.approx(np.median(density[-5000:]), rel=0.1)
