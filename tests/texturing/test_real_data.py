"""Real photographs and files."""

import csv

import numpy as np
import pytest
from scenes import degrees_off, textured

import texbender
from texbender.assets.loading import MESH_SUFFIXES
from texbender.renderers.camera import Camera

COMPRESSED = ("Draco", "meshopt")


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


def test_inspect_agrees_with_other_readers(shared):
    folder, checked = shared / "assets" / "formats", 0
    with (folder / "expected.csv").open(encoding="utf-8") as table:
        for row in csv.DictReader(table):
            path = folder / row["file"]
            if row["pixel_size"] and path.suffix != ".heic":
                assert "{width}x{height}".format(**texbender.inspect(path)) == row["pixel_size"], path
            elif path.suffix.lower() in MESH_SUFFIXES and row["special"].startswith(COMPRESSED):
                with pytest.raises(texbender.InputError, match="compress"):
                    texbender.inspect(path)
            elif path.suffix.lower() in MESH_SUFFIXES:
                facts, checked = texbender.inspect(path), checked + 1
                assert facts["triangles"] == int(row["triangles"]), path
                for corner in ("bbox_min", "bbox_max") if row["bbox_min"] else ():
                    np.testing.assert_allclose(
                        facts[corner], np.array(row[corner].split(), float), 1e-3, 1e-4, err_msg=str(path)
                    )
    assert checked > 25


@pytest.mark.parametrize(
    "name",
    [
        "spider_obj/spider.obj",
        "featuretype.STL",
        "fuze_ascii_ply/fuze_ascii.ply",
        "MeshPrimitiveModes.gltf",
        "cubeQuantized.glb",
        "box_textured_gl_tf_pbr_specular_glossiness_gltf/BoxTextured.gltf",
    ],
)
def test_real_files_come_back_valid_and_unmoved(shared, tmp_path, assert_valid, name):
    source = shared / "assets" / "formats" / name
    path, _ = textured(tmp_path, None, texbender.render(source, size=160), mesh=source)
    before, after = texbender.inspect(source), texbender.inspect(path)
    assert all(after[key] == before[key] for key in ("triangles", "bbox_min", "bbox_max", "nodes"))
    assert_valid(path)
