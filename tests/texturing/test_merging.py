"""Which of picture, copy and model each texel takes."""

import numpy as np
import trimesh

from texbender.assets.mesh import Mesh
from texbender.geometry.surface import Surface
from texbender.texturing.fill import Projection
from texbender.texturing.merging import trusted_change, under_the_pictures
from texbender.training.fills import scattered_canvas


def test_the_picture_comes_first_then_a_copy_then_the_model_with_no_seam():
    ball = trimesh.creation.icosphere(3)
    surface = Surface(Mesh.bare(np.array(ball.vertices), np.array(ball.faces), np.array(ball.vertex_normals)))
    canvas = scattered_canvas(surface)
    x = canvas.points[:, 0]
    colour = np.where(x[:, None] > 0.5, [0.6, 0.1, 0.1], [0.1, 0.6, 0.1])
    seen = (x > 0.5).astype(float)
    copied = ((x > 0) & (x <= 0.5)).astype(float)
    projection = Projection(canvas.face, canvas.points, {"base_color": colour}, seen, copied)
    generated = np.tile([0.1, 0.1, 0.6], (len(x), 1))
    result = under_the_pictures(generated, projection, surface)
    np.testing.assert_allclose(result[x > 0], colour[x > 0], atol=1e-6)
    np.testing.assert_allclose(result[x < -0.95], generated[x < -0.95], atol=0.02)
    assert np.abs(result[(x < 0) & (x > -0.01)].mean(0) - [0.1, 0.6, 0.1]).max() < 0.12


def test_a_small_model_changes_only_what_it_firmly_disputes():
    change = trusted_change(np.array([[0, 0, 0], [0.1, -0.1, 0.1], [0, -0.7, 0]]))
    np.testing.assert_allclose(change, [[0, 0, 0], [0, 0, 0], [0, -0.2, 0]])
