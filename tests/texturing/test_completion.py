import numpy as np
import trimesh
from scenes import (
    BLUE,
    CREAM,
    GREEN,
    RED,
    box,
    camera_for,
    colours_seen,
    photograph,
    psnr,
    score,
    textured,
    truck,
    truck_paint,
)

from texbender.arrays import to_srgb


def test_the_far_side_mirrors_the_near_one(tmp_path):
    shape = truck()
    camera = camera_for(shape, 65)
    path, _ = textured(tmp_path, shape, photograph(shape, camera, truck_paint), cameras=camera, texture_size=512)
    assert score(path, camera_for(shape, 295), truck_paint) > 26
    assert to_srgb(colours_seen(path, camera_for(shape, 200, -40))[1]).max(1).min() > 0.4  # nothing black underneath


def test_a_label_comes_round_readable_rather_than_mirrored(tmp_path):
    def label(points):
        x, y, z = points.T
        return np.where(((np.abs(z) > 0.199) & (x * np.sign(z) > 0.1) & (y > 0))[:, None], CREAM, BLUE)

    shape = box((1.2, 1.6, 0.4))
    camera = camera_for(shape, 25)
    path, _ = textured(tmp_path, shape, photograph(shape, camera, label), cameras=camera)
    assert score(path, camera_for(shape, 180, 0), label) > 26


def test_a_hidden_part_takes_after_its_seen_copy(tmp_path):
    def paint(points):
        return np.where((np.abs(points[:, 2:]) < 0.051), RED, np.where(points[:, 1:2] % 1 > 0.5, GREEN, CREAM))

    posts = [box((0.2, 0.6, 0.2), centre) for centre in ((0.5, 0.5, 0.4), (-0.3, -0.5, -0.6))]
    shape = trimesh.util.concatenate([box((2, 2, 0.1)), *posts])
    camera = camera_for(shape, 15, 10)
    path, _ = textured(tmp_path, shape, photograph(shape, camera, paint), cameras=camera, texture_size=512)
    points, colours = colours_seen(path, camera_for(shape, 170, 0))
    post = points[:, 2] < -0.1
    assert psnr(colours[post], paint(points[post])) > 24


def two_sided(points):
    colour = truck_paint(points)
    colour[(points[:, 0] < -0.39) & (points[:, 0] > -0.405) & (np.abs(points[:, 2]) < 0.3)] = BLUE
    return colour


def test_a_second_picture_drives_its_side_at_a_matched_exposure_and_spares_the_first(tmp_path):
    shape = truck()
    near, far = camera_for(shape, 70), camera_for(shape, 290)
    pictures = [photograph(shape, near, two_sided), photograph(shape, far, two_sided, [(-1, 0.6, -0.3)], exposure=0.55)]
    one, _ = textured(tmp_path, shape, pictures[0], "one", texture_size=512)
    both, result = textured(tmp_path, shape, pictures, "both", texture_size=512)
    assert len(result.report["views"]) == 2
    assert score(both, far, two_sided) > max(26, score(one, far, two_sided) + 5)
    assert score(both, near, two_sided) > score(one, near, two_sided) - 0.1
    sides = [colours_seen(both, camera) for camera in (near, far)]
    levels = [np.median(colours.sum(1) / two_sided(points).sum(1)) for points, colours in sides]
    assert abs(levels[0] / levels[1] - 1) < 0.05


def test_front_and_back_pictures_of_a_symmetric_object_land_on_opposite_sides(tmp_path):
    def paint(points):
        return np.where(points[:, 2:] > 0, RED, BLUE)

    shape = box((1.2, 1.6, 0.4))
    cameras = camera_for(shape, 20), camera_for(shape, 200)
    path, _ = textured(tmp_path, shape, [photograph(shape, camera, paint) for camera in cameras])
    assert min(score(path, camera, paint) for camera in cameras) > 24
