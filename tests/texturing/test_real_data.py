"""Real photographs and files."""

import numpy as np
import pytest
from scenes import degrees_off, textured

import texbender
from texbender.renderers.camera import Camera


@pytest.mark.parametrize(
    ("name", "masked"), [("ycb_power_drill", True), ("ycb_pitcher_base", False), ("hope_alphabet_soup", True)]
)
def test_photograph(shared, tmp_path, assert_valid, name, masked):
    folder = shared / "assets" / "photos" / name
    path, result = textured(
        tmp_path, None, folder / "image.png", mesh=folder / "mesh.glb", masks=folder / "mask.png" if masked else None
    )
    view = result.report["views"][0]
    assert view["silhouette_iou"] >= 0.92
    assert degrees_off(view, Camera.load(folder / "camera.json")) < 20
    assert_valid(path)


def test_a_clicked_tin_shows_the_end_that_the_picture_does(shared):
    folder = shared / "assets" / "photos" / "hope_alphabet_soup"
    view = texbender.Session(folder / "mesh.glb").add(folder / "image.png", at=(124, 124))
    axis = view.state.camera.rotation[:, 2]
    assert np.prod(axis[1:]) * np.prod(Camera.load(folder / "camera.json").rotation[1:, 2]) > 0


def test_a_bottle_that_is_upside_down_and_partly_hidden_is_used(shared):
    folder = shared / "assets" / "photos" / "hope_ketchup"
    view = texbender.Session(folder / "mesh.glb").add(folder / "image_2.jpg", mask=folder / "mask_2.png")
    assert view.verdict == "check" and view.state.overlap > 0.85


@pytest.mark.parametrize("name", ["ycb_sugar_box", "ycb_master_chef_can"])
def test_a_small_picture_of_a_printed_pack_is_not_taken_for_metal(shared, tmp_path, name):
    folder = shared / "assets" / "photos" / name
    _, result = textured(tmp_path, None, folder / "image.png", mesh=folder / "mesh.glb", masks=folder / "mask.png")
    assert result.report["finish"]["metallic"] < 0.1


@pytest.mark.parametrize(
    "name",
    [
        "spider_obj/spider.obj",
        "featuretype.STL",
        "fuze_ascii_ply/fuze_ascii.ply",
        "MeshPrimitiveModes.gltf",
        "cubeQuantized.glb",
        "pirate.glb",
        "CesiumMan.usdz",
        "box_textured_gl_tf_pbr_specular_glossiness_gltf/BoxTextured.gltf",
    ],
)
def test_real_files_come_back_valid_and_unmoved(shared, tmp_path, assert_valid, name):
    source = shared / "assets" / "formats" / name
    path, _ = textured(tmp_path, None, texbender.render(source, size=160), mesh=source)
    before = texbender.inspect(source)
    after = texbender.inspect(path)
    assert all(after[key] == before[key] for key in ("triangles", "bbox_min", "bbox_max", "nodes"))
    assert_valid(path)
