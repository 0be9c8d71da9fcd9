"""Whole jobs on files that hold more than their subject, where the picture has to decide."""

import numpy as np
import pytest
import trimesh
from PIL import Image
from scenes import BLUE, RED, box, camera_for, degrees_off, photograph, plain, psnr, textured, trace, truck, truck_paint
from staging import GLASS, INK, Stage, paint, plane, shell_of

from texbender.arrays import to_linear
from texbender.assets.scene import flatten

TRUCK = truck()
CAMERA = camera_for(TRUCK)


def run(folder, stage, picture, **options):
    path, result = textured(folder, None, picture, mesh=stage.save(folder / "in.glb"), texture_size=128, **options)
    return path, result, {entry["node"]: entry["kind"] for entry in result.report["left_out"]}


def body_score(result, camera, truth):
    """Of the first primitive of the first node."""
    mesh = flatten(result.document, {(0, 0)})
    _, _, face, weights, _ = trace(mesh.vertices, mesh.faces, camera)
    return psnr(to_linear(mesh.attributes(face, weights)[:, :3]), truth(mesh.points(face, weights)))


@pytest.mark.parametrize("is_pictured", [False, True])
def test_the_picture_decides_about_a_slab_in_the_same_primitive(tmp_path, assert_valid, is_pictured):
    both = trimesh.util.concatenate([TRUCK, box((3, 0.1, 3.4), (0, -0.55, 0))])
    stage = Stage()
    stage.add("generated", both)
    camera = camera_for(both) if is_pictured else CAMERA
    path, result, left_out = run(tmp_path, stage, photograph(both if is_pictured else TRUCK, camera, truck_paint))
    assert left_out == ({} if is_pictured else {"generated": "floor"})
    assert degrees_off(result.report["views"][0], camera) < 5
    assert len(flatten(result.document).faces) == len(both.faces)
    assert_valid(path)


def test_a_wide_floor_that_the_picture_shows_is_painted(tmp_path):
    stage = Stage()
    stage.add("truck", TRUCK)
    stage.add("Plane", plane(5, -0.5))
    both = trimesh.util.concatenate([TRUCK, plane(5, -0.5)])
    camera = camera_for(both)
    assert stage.left_out() == {"Plane": "floor"}
    assert run(tmp_path, stage, photograph(both, camera, truck_paint), cameras=camera)[2] == {}


@pytest.mark.parametrize("kind", ["glass", "outline"])
def test_a_cover_that_the_picture_shows_is_seen_through(tmp_path, kind):
    cover = box((1.3, 1.5, 2.2), (0, 0.1, 0)) if kind == "glass" else shell_of(TRUCK, 0.05)
    stage = Stage()
    stage.add("truck", TRUCK, paint("body"))
    stage.add("cover", cover, GLASS if kind == "glass" else INK)
    camera = camera_for(cover)
    behind = photograph(cover, camera, plain(np.full(3, 0.8 * (kind == "glass"))))
    picture = Image.alpha_composite(behind, photograph(TRUCK, camera, truck_paint))
    _, result, left_out = run(tmp_path, stage, picture, cameras=camera if kind == "glass" else None)
    assert left_out == {"cover": kind} and result.document.json["materials"][1] == stage.tree["materials"][1]
    assert body_score(result, camera, truck_paint) > 20


@pytest.mark.parametrize("shows_kept", [True, False])
def test_kept_parts_help_with_the_camera_if_they_are_pictured(tmp_path, assert_valid, shows_kept):
    crate = box((0.7, 1.6, 0.7), (0, 0.5, -1.3))
    stage = Stage()
    stage.add("truck", TRUCK, paint("wood", (*BLUE, 1)))
    stage.add("crate", crate, 0)
    shown = trimesh.util.concatenate([TRUCK, crate]) if shows_kept else TRUCK
    camera = camera_for(shown)
    path, result, left_out = run(tmp_path, stage, photograph(shown, camera, plain(RED)), only=["truck"])
    assert left_out == {"crate": "not chosen"} and degrees_off(result.report["views"][0], camera) < 5
    assert body_score(result, camera, plain(RED)) > 25
    materials = result.document.json["materials"]
    assert materials[result.document.primitive((1, 0))["material"]] == stage.tree["materials"][0]
    assert_valid(path)


def test_glass_stays_clear(tmp_path):
    glass = paint("glass", extensions={"KHR_materials_transmission": {"transmissionFactor": 1}})
    glass["pbrMetallicRoughness"]["roughnessFactor"] = 0.04
    stage = Stage()
    stage.add("truck", TRUCK, glass)
    _, result, _ = run(tmp_path, stage, photograph(TRUCK, CAMERA, plain(RED)), cameras=CAMERA)
    assert (result.maps[0].metallic_roughness[..., 1:] == [10, 0]).all()
    assert body_score(result, CAMERA, plain(RED)) > 25
