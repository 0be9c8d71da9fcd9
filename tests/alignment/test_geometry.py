"""Properties of the small pieces that the search is built from."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from texbender import InputError
from texbender.alignment.outlines import crossings, nearest, normals_at
from texbender.alignment.pose.model import Pose
from texbender.alignment.warping.graph import Graph, Matches
from texbender.appearance import regions
from texbender.arrays import label_rows
from texbender.capture.window import Window
from texbender.texturing.wording import parse_pixels

SEEDS = st.integers(0, 10**6)


@given(SEEDS, st.integers(1, 60), st.integers(2, 4))
def test_the_sweep_finds_the_nearest_point(seed, count, columns):
    keys, queries = (np.random.default_rng(seed + n).integers(0, 20, (count, columns)).astype(float) for n in (0, 1))
    distances = np.linalg.norm(queries[:, None] - keys, axis=2)
    np.testing.assert_allclose(distances[np.arange(count), nearest(keys, queries)], distances.min(1))


@given(SEEDS, st.floats(12, 400))
def test_a_window_shows_each_point_where_it_says_and_pastes_it_back(seed, span):
    centre = np.random.default_rng(seed).uniform(110, 190, 2)
    grid = np.dstack(np.meshgrid(np.arange(320), np.arange(300)))
    disc = (40.5 - np.linalg.norm(grid - centre, axis=2)).clip(0, 1).astype(np.float32)
    window = Window.around((*(centre - 40).astype(int), 80, 80), span, 0.4)

    def centroid(image):
        return np.average(np.indices(image.shape)[::-1].reshape(2, -1), 1, image.ravel())

    np.testing.assert_allclose(window.to_picture(centroid(window.crop(disc))), centre, atol=0.15)
    np.testing.assert_allclose(centroid(window.pasted(window.crop(disc), disc.shape)), centre, atol=0.2)
    points = crossings(disc)
    assert ((normals_at(disc, points) * (centre - points)).sum(1) > 39).all()


@given(SEEDS)
def test_the_graph_follows_a_rigid_motion_and_lets_a_separate_part_stay(seed):
    random = np.random.default_rng(seed)
    nearness = np.zeros((40, 80), np.float32)
    nearness[5:35, 5:40] = 1
    nearness[5:35, 45:75] = 2
    graph = Graph(nearness, 0.5)
    angle = random.uniform(-0.4, 0.4)
    turn = np.array([[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]])
    wanted = np.where(graph.pixels[:, :1] < 42, graph.pixels @ turn + random.uniform(-5, 5, 2), graph.pixels)
    some = np.repeat(random.choice(np.flatnonzero(graph.pixels[:, 0] < 42), 30), 2)
    matches = Matches(graph.pixels[some], wanted[some], np.tile(np.eye(2), (30, 1)), np.ones(60))
    state = graph.rest
    for _ in range(25):
        state = graph.solved(state, graph.node[some], matches, 1.0)
    assert np.abs(graph.moved(state, graph.node, graph.pixels) - wanted).max() < 0.2


@given(st.lists(st.integers(-9999, 9999), min_size=4, max_size=4), st.sampled_from([",", ", ", " ", ";"]))
def test_pixels_are_read_however_they_are_separated(numbers, separator):
    assert parse_pixels(separator.join(map(str, numbers)), 4) == tuple(numbers)
    assert parse_pixels(str(tuple(numbers[:2])), 2) == tuple(numbers[:2])


@pytest.mark.parametrize("text", ["1", "1,2,3", "a,b", "nan,1", "1,5;2,5"])
def test_what_is_not_a_point_is_refused(text):
    with pytest.raises(InputError, match="not a point"):
        parse_pixels(text, 2)


@given(SEEDS)
def test_another_slant_shows_the_same_side(seed):
    slant, other = np.random.default_rng(seed).uniform(-0.5, 0.5, (2, 2))
    pose = Pose(Rotation.random(random_state=seed).as_matrix(), np.zeros(2), 100, 0.1, slant)
    turned = pose.moved_off_axis(other)
    np.testing.assert_allclose(turned.towards_camera, pose.towards_camera, atol=1e-6)
    np.testing.assert_array_equal(turned.off_axis, other)


@given(st.integers(0, 10**6), st.integers(1, 60), st.floats(0, 3))
def test_each_pixel_finds_its_nearest_regions_however_far_the_last_one_was(seed, count, stride):
    random = np.random.default_rng(seed)
    centres = random.normal(size=(regions.REGIONS, 9)).astype(np.float32)
    keys = np.cumsum(stride * random.normal(size=(count, 9)), 0).astype(np.float32)
    distance = np.linalg.norm(keys[:, None] - centres, axis=2)
    found = np.take_along_axis(distance, regions._nearest(keys, centres)[0], 1)
    np.testing.assert_allclose(found, np.sort(distance)[:, : regions.NEAREST_REGIONS], rtol=1e-4)


@given(st.integers(0, 10**6), st.integers(0, 60), st.integers(1, 4), st.sampled_from([1, 2**20, 2**61, 0.5]))
def test_rows_are_labelled_as_numpy_does_whether_or_not_they_pack_into_one_number(seed, count, columns, step):
    rows = np.random.default_rng(seed).integers(-3, 4, (count, columns)) * step
    _, first, labels = np.unique(rows, axis=0, return_index=True, return_inverse=True)
    assert [own.tolist() for own in label_rows(rows)] == [first.tolist(), labels.ravel().tolist()]
