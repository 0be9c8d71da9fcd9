import numpy as np
import pytest
import trimesh
from materials import painted, pasted
from scenes import (
    BLUE,
    CREAM,
    RED,
    box,
    camera_for,
    colours_seen,
    photograph,
    plain,
    psnr,
    save,
    score,
    textured,
    truck,
    truck_paint,
)

import texbender
from texbender.appearance.highlights import find_highlight
from texbender.appearance.lamps import Highlight, Lamp, Receivers
from texbender.arrays import to_srgb, unit
from texbender.renderers.lighting import map_directions


@pytest.mark.parametrize("suns", [[(0.6, 0.5, 0.7)], [(1, 0.4, -0.2), (0.1, 0.5, 1), (0, 1, 0)]], ids=["sun", "three"])
def test_shading_and_shadows_are_removed(tmp_path, suns):
    shape = truck()
    camera = camera_for(shape, 110)
    path, result = textured(tmp_path, shape, photograph(shape, camera, truck_paint, suns, 0.2), cameras=camera)
    assert score(path, camera, truck_paint) > 28
    assert result.report["views"][0]["masked_psnr"] > 28
    points, colours = colours_seen(path, camera)
    assert 0.5 < np.median(colours.sum(1) / truck_paint(points).sum(1)) < 1.3


@pytest.mark.parametrize("has_normals", [False, True])
def test_a_smooth_shaded_low_poly_mesh_gets_no_facets(tmp_path, has_normals):
    shape = trimesh.creation.icosphere(1)
    camera = camera_for(shape)
    mesh = save(shape, tmp_path / "ball.glb", **({"NORMAL": shape.vertex_normals} if has_normals else {}))
    path, _ = textured(tmp_path, shape, photograph(shape, camera, plain(BLUE), smooth=True), mesh=mesh, cameras=camera)
    assert to_srgb(colours_seen(path, camera)[1]).std(0).max() < 0.01


def test_grey_print_is_not_taken_for_shade(tmp_path):
    def printed(points):
        return np.where((np.sin(9 * points[:, :1] + 4 * points[:, 1:2]) > 0), 0.12, 0.7) * np.ones(3)

    shape = box((1.2, 1.5, 0.6))
    camera = camera_for(shape, 35)
    path, _ = textured(tmp_path, shape, photograph(shape, camera, printed), cameras=camera)
    assert score(path, camera, printed) > 26


def test_shade_that_is_baked_into_a_scan_is_not_taken_for_the_sun():
    def baked(points):
        return np.exp(0.35 * points[:, :1] + 0.2 * points[:, 1:2] - 0.6) * CREAM

    shape = trimesh.creation.icosphere(3)
    shape.vertices += np.random.default_rng(0).normal(0, 0.008, shape.vertices.shape)
    camera = camera_for(shape, 10, size=320)
    rgba = np.asarray(photograph(shape, camera, baked)) / 255
    result = painted(shape, [(camera, rgba)], has_alpha=True, points=4000)
    points = result.points[result.seen]
    truth = baked(points)
    assert psnr(result.paint.colour[result.seen], truth) > max(psnr(pasted(camera, rgba, points), truth) + 6, 35)


def test_flat_artwork_keeps_its_colours(tmp_path):
    shape = truck()
    camera = camera_for(shape)
    path, _ = textured(tmp_path, shape, photograph(shape, camera, truck_paint, ambient=1), cameras=camera)
    points, colours = colours_seen(path, camera)
    assert np.quantile(np.abs(to_srgb(colours) - to_srgb(truck_paint(points))), 0.9) < 2 / 255


@pytest.mark.parametrize(("shine", "roughness"), [(None, (0.7, 1)), (0.29, (0.18, 0.4))])
def test_highlights_set_roughness_and_are_not_baked_in(tmp_path, shine, roughness):
    shape = trimesh.creation.icosphere(3)
    camera = camera_for(shape)
    path, result = textured(
        tmp_path, shape, photograph(shape, camera, plain(RED), smooth=True, shine=shine), cameras=camera
    )
    _, rough, metal = result.maps[0].metallic_roughness.reshape(-1, 3).T / 255
    assert roughness[0] <= rough.min() <= rough.max() <= roughness[1] and metal.max() == 0
    assert colours_seen(path, camera)[1][:, 2].max() < RED[2] + 0.04


@pytest.mark.parametrize(("strength", "is_found"), [(1, True), (40, False)])
def test_a_highlight_cannot_far_outshine_the_light(strength, is_found):
    normals = np.random.default_rng(0).normal(size=(3000, 3))
    normals[:, 2] = np.abs(normals[:, 2])
    normals = unit(normals)
    towards = np.tile([0.0, 0.0, 1.0], (len(normals), 1))
    receivers = Receivers(None, normals, normals)
    lobe = Highlight(Lamp(unit(np.array([0.3, 0.4, 1])), shadows=False), 0.29, strength)
    glare = 0.04 * lobe.reflected(normals, towards, receivers.response(lobe.lamp), 0.29)
    found = find_highlight(RED + glare[:, None], np.ones_like(normals), receivers, towards, lobe.lamp.direction)
    assert (found is not None) == is_found


@pytest.mark.parametrize("units", [1, 500])
def test_a_known_light_is_divided_out(tmp_path, units):
    import OpenEXR

    shape = trimesh.creation.icosphere(3)
    camera = camera_for(shape)
    warm = (0.2 + 1.6 * map_directions(32)[..., :1].clip(0) ** 2 * [1, 0.7, 0.3]).astype(np.float32)
    for name, scale in (("shot", 1), ("given", units)):
        OpenEXR.File({}, {"RGB": warm * scale}).write(str(tmp_path / f"{name}.exr"))
    material = {"pbrMetallicRoughness": {"baseColorFactor": [*CREAM, 1], "metallicFactor": 0}}
    source = save(shape, tmp_path / "ball.glb", material=material, NORMAL=shape.vertex_normals)
    (tmp_path / "rig.toml").write_text('tone = "srgb"\nlight = "shot.exr"')
    picture = texbender.render(source, camera=camera, rig=tmp_path / "rig.toml")
    path, _ = textured(tmp_path, shape, picture, mesh=source, cameras=camera, light=tmp_path / "given.exr")
    assert score(path, camera, plain(CREAM)) > 32
