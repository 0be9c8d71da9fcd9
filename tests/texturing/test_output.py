"""The output is the user's file, patched."""

import numpy as np
import pytest
import trimesh
from PIL import Image
from scenes import BLUE, RED, camera_for, colours_seen, photograph, plain, save, score, textured, truck, truck_paint

import texbender
from texbender.assets.building import add_map
from texbender.assets.loading import load_asset
from texbender.assets.scene import triangles_of

SHEET = trimesh.Trimesh([[-1, -1, 0], [1, -1, 0], [1, 1, 0], [-1, 1, 0]], [[0, 1, 2], [0, 2, 3]], process=False)
SHEET_UV = np.array([[0, 1], [1, 1], [1, 0], [0, 0]], float)


def corner_values(asset, attributes, primitive):
    corners = triangles_of(asset.document, primitive).ravel()
    return {name: asset.document.stored(index)[corners] for name, index in attributes.items()}


def test_the_same_seed_gives_the_same_file(tmp_path):
    shape = truck()
    picture = photograph(shape, camera_for(shape), truck_paint).convert("RGB")
    mesh = save(shape, tmp_path / "in.glb")
    first, second = (textured(tmp_path, shape, picture, name, mesh, seed=3)[0].read_bytes() for name in "ab")
    assert first == second


def test_vertex_colours_and_factors_do_not_tint_and_maps_are_padded(tmp_path, assert_valid):
    shape = truck()
    camera = camera_for(shape)
    dark = {"pbrMetallicRoughness": {"baseColorFactor": [0.1, 0.3, 0.1, 1]}}
    mesh = save(shape, tmp_path / "in.glb", material=dark, COLOR_0=np.tile([0.1, 0.1, 0.9], (len(shape.vertices), 1)))
    path, result = textured(tmp_path, shape, photograph(shape, camera, plain(RED)), mesh=mesh, cameras=camera)
    assert score(path, camera, plain(RED)) > 35
    assert np.ptp(np.asarray(Image.fromarray(result.maps[0].base_colour).reduce(32)), axis=(0, 1)).max() < 12
    assert result.maps[0].base_colour.shape[2] == 3
    assert_valid(path)


def leaf(document):
    pixels = np.full((32, 32, 4), 255, np.uint8)
    pixels[8:20, 4:14, 3] = 0
    return {"alphaMode": "MASK", "pbrMetallicRoughness": {"baseColorTexture": add_map(document, pixels)}}


@pytest.mark.parametrize(("uv", "alpha"), [("keep", "keep"), ("new", "keep"), ("keep", "opaque")])
def test_cut_outs_are_kept_unless_asked_otherwise(tmp_path, uv, alpha, assert_valid):
    mesh = save(SHEET, tmp_path / "leaf.glb", SHEET_UV, leaf)
    camera = camera_for(SHEET, 15, 10)
    before = texbender.render(mesh, camera=camera, channel="base_color")
    path, _ = textured(tmp_path, SHEET, before, mesh=mesh, cameras=camera, uv=uv, alpha=alpha)
    holes = [(np.asarray(p)[..., 3] < 128) for p in (before, texbender.render(path, camera=camera))]
    assert ((holes[0] != holes[1]).mean() < 0.004) == (alpha == "keep")
    assert_valid(path)


def test_a_normal_map_is_carried_into_the_new_atlas(tmp_path, assert_valid):
    def bumpy(document):
        bumps = np.random.default_rng(0).integers(80, 176, (4, 4, 3), np.uint8) | np.uint8([0, 0, 255])
        return {"name": "bumpy", "normalTexture": add_map(document, bumps)}

    frames = {"NORMAL": np.tile([0.0, 0, 1], (4, 1)), "TANGENT": np.tile([0.6, 0.8, 0, 1], (4, 1))}
    mesh = save(SHEET, tmp_path / "tiled.glb", 3 * SHEET_UV, bumpy, **frames)
    camera = camera_for(SHEET, 15, 10)
    path, result = textured(tmp_path, SHEET, photograph(SHEET, camera, plain(BLUE)), mesh=mesh, cameras=camera)
    assert result.report["maps"][0]["uv"] == "new"
    material = result.document.json["materials"][0]
    assert (material["name"], material["normalTexture"]["texCoord"]) == ("bumpy", 0)
    before, after = (np.asarray(texbender.render(p, camera=camera, channel="normal"), int) for p in (mesh, path))
    assert before[..., 0].std() > 5 and np.abs(before - after).mean() < 0.5
    assert_valid(path)


def test_mirrored_uvs_are_kept_exactly_and_take_the_seen_half(tmp_path):
    fold = trimesh.Trimesh(
        [[x, y, z] for x, z in ((-0.3, -1), (0, 1), (0.3, -1)) for y in (-1, 1)],
        [[0, 2, 3], [0, 3, 1], [2, 4, 5], [2, 5, 3]],
        process=False,
    )
    uv = np.array([[u, v] for u in (0.05, 0.95, 0.05) for v in (0.95, 0.05)], np.float32)

    def paint(points):
        return np.where(points[:, 2:] > points[:, 1:2], RED, BLUE)

    mesh = save(fold, tmp_path / "fold.glb", uv)
    camera = camera_for(fold, 80, 5)
    path, _ = textured(tmp_path, fold, photograph(fold, camera, paint), mesh=mesh, cameras=camera)
    np.testing.assert_array_equal(load_asset(path).mesh.uvs, [uv])
    assert score(path, camera, paint) > 28


def test_texturing_twice_does_not_grow_the_file(tmp_path):
    camera = camera_for(SHEET, 15, 10)
    picture = photograph(SHEET, camera, plain(BLUE))
    once, _ = textured(tmp_path, SHEET, picture, "once", cameras=camera)
    twice, _ = textured(tmp_path, SHEET, picture, "twice", once, cameras=camera)
    assert twice.stat().st_size <= once.stat().st_size + 64
    assert len(colours_seen(twice, camera)[0])


@pytest.mark.parametrize("name", ["fox_gltf/Fox.gltf", "animated_morph_cube_gltf/AnimatedMorphCube.gltf"])
def test_skins_morphs_and_animations_survive_new_uvs(shared, tmp_path, assert_valid, name):
    source = shared / "assets" / "formats" / name
    path, _ = textured(tmp_path, None, texbender.render(source, size=256), mesh=source, uv="new")
    before = load_asset(source)
    after = load_asset(path)
    assert after.document.json["nodes"] == before.document.json["nodes"]
    np.testing.assert_array_equal(after.mesh.vertices[after.mesh.faces], before.mesh.vertices[before.mesh.faces])

    def moving_data(asset):
        tree = asset.document.json
        read = asset.document.stored
        clips = [
            (a["channels"], [read(s[k]).tolist() for s in a["samplers"] for k in ("input", "output")])
            for a in tree["animations"]
        ]
        skins = [(skin["joints"], read(skin["inverseBindMatrices"]).tolist()) for skin in tree.get("skins", [])]
        primitive = tree["meshes"][0]["primitives"][0]
        sets = [corner_values(asset, a, primitive) for a in (primitive["attributes"], *primitive.get("targets", []))]
        return (
            clips,
            skins,
            [{k: v.tolist() for k, v in s.items() if "TEXCOORD" not in k and k != "TANGENT"} for s in sets],
        )

    assert moving_data(after) == moving_data(before)
    assert_valid(path)
