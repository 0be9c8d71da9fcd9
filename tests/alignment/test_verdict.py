"""Meshes that are only similar to the object, other objects, and cameras that are wrong."""

import numpy as np
import pytest
import trimesh
from photographs import Bench, clutter, figure, on_background
from scenes import box, camera_for, colours_seen, degrees_off, photograph, textured, truck, truck_paint

from texbender.alignment.aligner import turned

SHAPE = truck()
CAMERA = camera_for(SHAPE)
PICTURE = photograph(SHAPE, CAMERA, truck_paint)


@pytest.fixture(scope="module")
def bench():
    return Bench(SHAPE)


def test_lowered_arms_lend_their_colours_to_raised_ones(tmp_path):
    shape, paint = figure()
    camera = camera_for(shape, 18, 10)
    posed, posed_paint = figure(35)
    path, result = textured(tmp_path, shape, photograph(posed, camera, posed_paint))
    view = result.report["views"][0]
    assert view["shows_mesh"] and view["warped"] and view["verdict"] == "check"
    assert degrees_off(view, camera) < 3
    points, colours = colours_seen(path, camera)
    on_arms = np.abs(points[:, 0]) > 0.45
    assert (colours[on_arms].argmax(1) == paint(points)[on_arms].argmax(1)).mean() > 0.88


def test_another_model_year_is_warped_so_that_each_part_gets_its_own_colour(tmp_path):
    stretch = np.array([1, 1.12, 0.93])
    other = SHAPE.copy().apply_scale(stretch)
    other.vertices[other.vertices[:, 1] > 0.3] += [0, 0.04, -0.08]
    path, result = textured(tmp_path, SHAPE, photograph(other, CAMERA, lambda points: truck_paint(points / stretch)))
    view = result.report["views"][0]
    assert view["shows_mesh"] and view["warped"]
    points, colours = colours_seen(path, CAMERA)
    assert (colours.argmax(1) == truck_paint(points).argmax(1)).mean() > 0.93


@pytest.mark.parametrize(
    "other",
    [figure()[0], trimesh.creation.cone(0.6, 1.6, 24), trimesh.creation.icosphere(3), box((0.9, 0.9, 1.8))],
    ids=["figure", "cone", "ball", "crate"],
)
def test_another_object_is_not_used(bench, other):
    (found,) = bench.align(photograph(other, camera_for(other), truck_paint))
    assert found.verdict == "not used" and "other object" in found.warnings[0]


def test_a_given_or_corrected_camera_that_is_backwards_is_used_but_doubted(bench):
    (given,) = bench.align(PICTURE, cameras=camera_for(SHAPE, 235))
    (right,) = bench.align(PICTURE, cameras=CAMERA)
    corrected = bench.aligner.refitted(bench.aligner.moved(right, turned(right.camera, 180, 0, 0)))
    assert right.verdict == "sure"
    for doubted in (given, corrected):
        assert doubted.verdict == "check" and any("better when turned" in doubt.reason for doubt in doubted.doubts)


def test_a_cut_out_that_only_echoes_the_mesh_is_doubted(bench):
    """The mask is the mesh's own silhouette, and the picture shows nothing there."""
    (right,) = bench.align(PICTURE)
    (empty,) = bench.align(clutter(PICTURE.size), masks=PICTURE.getchannel("A"))
    assert empty.overlap > 0.98 and right.verdict == "sure" and empty.verdict != "sure"


def test_a_given_camera_that_misses_the_object_is_doubted(bench):
    (found,) = bench.align(on_background(PICTURE, clutter(PICTURE.size)), cameras=CAMERA.cropped(14, -10, 256, 256))
    assert found.verdict == "check"
