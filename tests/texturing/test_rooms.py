"""Light as rooms have it, metallic and roughness. The pictures are path-traced, by a renderer that trained nothing."""

import numpy as np
import pytest
import trimesh
from materials import painted, pasted, path_traced, rgb
from scenes import camera_for, photograph, psnr

from texbender.appearance import network
from texbender.appearance.metallic_roughness import MetalRoughVotes, Places
from texbender.arrays import to_linear, to_srgb, unit
from texbender.assets.mesh import Mesh
from texbender.geometry.surface import Surface

GREY, COPPER, TEAL = np.array([[0.6, 0.6, 0.6], [0.9, 0.5, 0.3], [0.05, 0.3, 0.35]])


@pytest.fixture(scope="module")
def shape():
    """A ball that stands in a ring."""
    upright = trimesh.transformations.rotation_matrix(np.pi / 2, [1, 0, 0])
    ring = trimesh.creation.torus(0.7, 0.28, transform=upright)
    return trimesh.util.concatenate([ring, trimesh.creation.icosphere(3, 0.55).apply_translation((0, 0.45, 0))])


def bare(shape):
    vertices = np.asarray(shape.vertices)
    return Mesh.bare(vertices, np.asarray(shape.faces), 0 * vertices)


def unit_rays(shape, camera, points):
    mesh = bare(shape)
    return (camera.position - mesh.centre) / mesh.radius, unit(points - camera.position)


def shot(shape, colour, metallic, roughness, azimuth=20, **light):
    camera = camera_for(shape, azimuth, 25, size=160)
    bsdf = {"base_color": rgb(colour), "metallic": metallic, "roughness": roughness}
    return camera, path_traced(shape, camera, bsdf, **light)


@pytest.fixture(scope="module")
def matte(shape):
    return shot(shape, GREY, 0.0, 0.85)


@pytest.fixture(scope="module")
def copper(shape):
    return shot(shape, COPPER, 1.0, 0.25)


def gain_over_pasting(result, picture, colour):
    truth = np.tile(colour, (result.seen.sum(), 1))
    return psnr(result.paint.colour[result.seen], truth) - psnr(pasted(*picture, result.points[result.seen]), truth)


def test_soft_shadows_and_the_floors_colour_leave_a_matte_thing(shape, matte):
    result = painted(shape, [matte])
    assert gain_over_pasting(result, matte, GREY) > 8
    assert result.paint.metallic.max() == 0 and result.paint.roughness.mean() > 0.55
    behind = result.paint.colour[~result.seen].mean() / result.paint.colour[result.seen].mean()
    assert 0.9 < behind < 1.1


def test_copper_is_metal_all_round_and_loses_its_reflections(shape, copper):
    result = painted(shape, [copper])
    assert gain_over_pasting(result, copper, COPPER) > 8
    assert result.paint.metallic.min() > 0.99 and result.paint.roughness.mean() < 0.4
    assert result.paint.report["finish"]["metallic"] == 1


def test_glossy_paint_is_smooth_but_no_metal(shape):
    picture = shot(shape, TEAL, 0.0, 0.2)
    result = painted(shape, [picture])
    assert gain_over_pasting(result, picture, TEAL) > 5
    assert result.paint.metallic.max() == 0 and result.paint.roughness.mean() < 0.4


def test_glass_that_the_file_does_not_declare_is_no_metal():
    shape = trimesh.creation.capsule(0.8, 0.45, transform=trimesh.transformations.rotation_matrix(np.pi / 2, [1, 0, 0]))
    camera = camera_for(shape, 20, 25, size=160)
    picture = path_traced(
        shape, camera, {"base_color": rgb([0.9, 0.95, 0.9]), "spec_trans": 1.0, "roughness": 0.02}, depth=8
    )
    assert painted(shape, [(camera, picture)], points=4000).paint.metallic.max() < 0.5


def test_a_flash_leaves_neither_its_fall_off_nor_its_glare(shape):
    camera = camera_for(shape, 20, 25, size=200)

    def flashed(points):
        to_lamp = camera.position - points
        distance = np.linalg.norm(to_lamp, axis=1, keepdims=True)
        normals = shape.face_normals[Surface(bare(shape)).caster.cast(*unit_rays(shape, camera, points)).face]
        facing = np.abs((normals * to_lamp / distance).sum(1, keepdims=True))
        return (TEAL * (0.06 + 0.9 * facing) + 0.3 * facing**60) * (distance.min() / distance) ** 2

    rgba = np.asarray(photograph(shape, camera, flashed, ambient=1)) / 255
    rgba[..., :3] += 0.35 * (1 - rgba[..., 3:]) * (1 - rgba[..., :3])
    assert gain_over_pasting(painted(shape, [(camera, rgba)], points=6000), (camera, rgba), TEAL) > 5


def test_faint_print_on_white_keeps_its_contrast_in_the_shade(shape):
    camera, picture = shot(shape, [0.9] * 3, 0.0, 0.85)
    is_ink = np.indices(picture.shape[:2])[1] // 3 % 2 == 1
    picture[..., :3] = to_srgb(
        to_linear(picture[..., :3]) * np.where(is_ink & (picture[..., 3] > 0), 0.7, 1)[..., None]
    )
    result = painted(shape, [(camera, picture)])
    colour = result.paint.colour[result.seen].mean(1)
    column, row, _ = camera.project(result.points[result.seen]).round().astype(int).T
    assert (colour > 0.99).mean() < 0.005
    assert np.median(colour[is_ink[row, column]]) < 0.85 * np.median(colour[~is_ink[row, column]])


def test_a_given_finish_is_kept_and_guides_the_light(shape, copper):
    right, wrong = (painted(shape, [copper], metallic=m, roughness=r, points=6000) for m, r in ((1, 0.25), (0, 0.9)))
    assert wrong.paint.metallic.max() == 0 and np.allclose(wrong.paint.roughness, 0.9)
    assert gain_over_pasting(right, copper, COPPER) > gain_over_pasting(wrong, copper, COPPER) + 0.5


def test_two_photographs_come_to_one_base_colour(shape, matte):
    other = shot(shape, GREY, 0.0, 0.85, azimuth=60, lamp=(3, 3, -3), floor=(0.1, 0.25, 0.5))
    both = painted(shape, [matte, other], points=6000)
    assert gain_over_pasting(painted(shape, [matte], points=6000), matte, GREY) > 8
    assert psnr(both.paint.colour, np.tile(GREY, (6000, 1))) > 28


def test_finish_follows_colour_to_places_that_no_picture_shows(shape):
    surface = Surface(bare(shape))
    samples = surface.sample(600)
    is_ring = surface.part[samples.face] == surface.part[0]
    places = Places(samples.face, samples.points, np.where(is_ring[:, None], COPPER, TEAL))
    front = samples.points[:, 2] > 0
    odds = np.where(is_ring[:, None], 1, -1) * np.r_[3.0, np.full(len(network.ROUGHNESS_STEPS), -3)]
    seen = Places(*(values[front] for values in vars(places).values()))
    metallic, roughness = (
        MetalRoughVotes(seen, np.full(front.sum(), 1 / front.sum()), odds[front]).metal_rough_at(surface, places).T
    )
    assert np.abs(metallic - is_ring).max() < 0.05
    assert roughness[is_ring].max() < 0.3 < 0.6 < roughness[~is_ring].min()
