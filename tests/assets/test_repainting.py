"""After a repaint, no viewer shows the old look, and every map that stays shows what it did."""

import os
import shutil
import subprocess

import numpy as np
import pytest
import trimesh
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from scenes import box, truck
from staging import NEW_COLOUR, Stage, paint, plane, saved

from texbender.arrays import dot, unit
from texbender.assets.building import add_map
from texbender.assets.materials import read_texture
from texbender.assets.scene import flatten, triangles_of
from texbender.assets.tangents import corner_tangents, reframed

PATCHES = np.random.default_rng(0).integers(30, 256, (4, 4, 3), np.uint8)
BALL = trimesh.creation.icosphere(2)
BLENDER_NORMALS = """
import bpy, numpy, sys
numpy.bool = bool  # Blender 3.4's importer is older than Debian's NumPy
for source in sys.argv[sys.argv.index("--") + 1:]:
    bpy.ops.wm.read_factory_settings(use_empty=True)
    bpy.ops.import_scene.gltf(filepath=source)
    for tree in (material.node_tree for material in bpy.data.materials):
        shift = tree.nodes.new("ShaderNodeVectorMath")
        shift.operation = "MULTIPLY_ADD"
        shift.inputs[1].default_value = shift.inputs[2].default_value = (0.5, 0.5, 0.5)
        tree.links.new(next(n for n in tree.nodes if n.type == "NORMAL_MAP").outputs[0], shift.inputs[0])
        tree.links.new(shift.outputs[0], tree.get_output_node("CYCLES").inputs[0])
    scene = bpy.context.scene
    bpy.ops.object.camera_add(location=(0, -3.6, 0), rotation=(1.5708, 0, 0))
    scene.camera = bpy.context.object
    scene.render.engine = "CYCLES"
    scene.cycles.samples, scene.cycles.use_denoising = 4, False
    scene.render.resolution_x = scene.render.resolution_y = 160
    scene.render.dither_intensity = 0
    scene.view_settings.view_transform = "Raw"
    scene.render.filepath = source + ".png"
    bpy.ops.render.render(write_still=True)
"""


def waves(size=64):
    """A normal map that tiles, and slopes differently along each axis."""
    v, u = np.mgrid[:size, :size] * 2 * np.pi / size
    return (unit(np.dstack([0.7 * np.sin(2 * u), 0.5 * np.cos(u + v), 1 + 0 * u])) * 127.5 + 128).astype(np.uint8)


def tiling(shape):
    """UVs that are sheared, and mirrored on the far side."""
    return np.asarray(shape.vertices) @ [[0.9, 0.3], [-0.2, 0.8], [0.3, 0.2]]


def textured(stage, name="body", **rest):
    return {"name": name, "pbrMetallicRoughness": {"baseColorTexture": add_map(stage.document, PATCHES)}, **rest}


def is_new(document, reference):
    return (read_texture(document, reference).pixels[..., :3] == NEW_COLOUR).all()


def at_corners(document, name):
    primitive = document.primitive((0, 0))
    return document.stored(primitive["attributes"][name])[triangles_of(document, primitive)]


@pytest.mark.parametrize("kind", ["copy", "on black", "flat colours"])
def test_an_old_look_in_the_emission_goes(kind, tmp_path, assert_valid):
    stage = Stage()
    if kind == "flat colours":
        stage.add("a", truck(), paint("a", (0.8, 0.1, 0.1, 1), emissiveFactor=[0.8, 0.1, 0.1]))
        stage.add("b", box((1, 1, 1), (2, 0, 0)), paint("b", (0.1, 0.8, 0.1, 1), emissiveFactor=[0.1, 0.8, 0.1]))
    else:
        material = textured(stage) if kind == "copy" else paint("body", (0, 0, 0, 1))
        material |= {"emissiveTexture": add_map(stage.document, PATCHES), "emissiveFactor": [0.6] * 3}
        stage.add("truck", truck(), material, TEXCOORD_0=tiling(truck()))
    warnings = []
    after = stage.repainted(warn=warnings.append)
    assert not any(material.emission.any() for material in flatten(after).materials)
    assert "held the old look" in warnings[0]
    assert_valid(saved(after, tmp_path / "out.glb"))


def test_lamps_screens_and_lit_windows_keep_their_glow():
    stage = Stage()
    windows = np.zeros((8, 8, 3), np.uint8)
    windows[2:4, 2:4] = 255
    body = textured(stage, emissiveTexture=add_map(stage.document, windows), emissiveFactor=[1, 0.8, 0.4])
    stage.add("truck", truck(), body, TEXCOORD_0=tiling(truck()))
    stage.add("bulb", box((0.2, 0.2, 0.2), (0, 1, 0)), paint("bulb", (1, 1, 0.5, 1), emissiveFactor=[1, 1, 0.5]))
    screen = textured(stage, "screen", emissiveTexture=add_map(stage.document, PATCHES), emissiveFactor=[1, 1, 1])
    stage.add("screen", plane(1.6, 2), screen, TEXCOORD_0=np.array([[0, 0], [0, 1], [1, 1], [1, 0]]))
    before = flatten(stage.document)
    after = flatten(stage.repainted(size=512))
    at = before.scatter(np.arange(len(before.faces)), 2000)
    assert before.emission(*at).mean() > 0.05
    assert np.abs(after.emission(*at) - before.emission(*at)).mean() < 0.01
    chosen = stage.repainted(only=["screen"])
    assert is_new(chosen, chosen.json["materials"][2]["emissiveTexture"])


@pytest.mark.parametrize(("is_textured", "tint"), [(True, [0.8, 0.4, 0.4]), (False, [0.5] * 3)])
def test_mtoon_shade_follows_the_new_map(is_textured, tint, tmp_path, assert_valid):
    stage = Stage()
    material = textured(stage) if is_textured else paint("body", (0.8, 0, 0, 1))
    toon = {"specVersion": "1.0", "shadeColorFactor": tint if is_textured else [0.4, 0, 0]}
    toon["matcapTexture"] = add_map(stage.document, PATCHES[::-1])
    if is_textured:
        toon["shadeMultiplyTexture"] = add_map(stage.document, PATCHES)
    material["extensions"] = {"VRMC_materials_mtoon": toon, "KHR_materials_unlit": {}}
    stage.add("truck", truck(), material, TEXCOORD_0=tiling(truck()))
    after = stage.repainted()
    extensions = after.json["materials"][0]["extensions"]
    toon = extensions["VRMC_materials_mtoon"]
    assert "KHR_materials_unlit" in extensions and is_new(after, toon["shadeMultiplyTexture"])
    assert toon["shadeColorFactor"] == pytest.approx(tint)
    assert (read_texture(after, toon["matcapTexture"]).pixels[..., :3] == PATCHES[::-1]).all()
    assert_valid(saved(after, tmp_path / "out.glb"))


def test_vrm0_settings_follow_their_materials(tmp_path, assert_valid):
    stage = Stage()
    stage.add("truck", truck(), textured(stage), TEXCOORD_0=tiling(truck()))
    stage.add("crate", box((1, 1, 1), (3, 0, 0)), 0, TEXCOORD_0=np.zeros((8, 2)))
    old = {
        "name": "body",
        "shader": "VRM/MToon",
        "textureProperties": {"_MainTex": 0, "_ShadeTexture": 0, "_BumpMap": add_map(stage.document, waves())["index"]},
        "vectorProperties": {"_Color": [1, 0.5, 0.5, 1], "_ShadeColor": [1, 0.5, 0.5, 1], "_MainTex": [0, 0, 2, 2]},
    }
    stage.tree["extensions"] = {"VRM": {"materialProperties": [old]}}
    stage.document.declare("VRM")
    after = stage.repainted(exclude=["crate"])
    new, kept = after.json["extensions"]["VRM"]["materialProperties"]
    assert kept == old and after.primitive((1, 0))["material"] == 1
    assert all(is_new(after, {"index": new["textureProperties"][name]}) for name in ("_MainTex", "_ShadeTexture"))
    assert new["textureProperties"]["_BumpMap"] != old["textureProperties"]["_BumpMap"]
    assert new["vectorProperties"]["_Color"] == [1] * 4 and new["vectorProperties"]["_MainTex"] == [0, 0, 1, 1]
    assert_valid(saved(after, tmp_path / "out.glb"))


def test_coloured_layers_lose_the_old_colour():
    stage = Stage()
    layers = {
        "KHR_materials_sheen": {"sheenColorFactor": [0, 0, 0.8]},
        "KHR_materials_transmission": {"transmissionFactor": 1},
        "KHR_materials_volume": {"attenuationColor": [0.9, 0.1, 0.1]},
    }
    stage.add("truck", truck(), paint("body", extensions=layers))
    after = stage.repainted()
    sheen, transmission, volume = after.json["materials"][0]["extensions"].values()
    assert is_new(after, sheen["sheenColorTexture"]) and sheen["sheenColorFactor"] == [0.8] * 3
    assert transmission == {"transmissionFactor": 1} and volume["attenuationColor"] == [0.9] * 3


def test_a_lightmap_stays_in_set_1_and_variants_keep_their_look(tmp_path, assert_valid):
    stage = Stage()
    lightmap = np.asarray(BALL.vertices[:, :2]) / 2 + 0.5
    body = textured(stage, occlusionTexture=add_map(stage.document, PATCHES[::-1]) | {"texCoord": 1})
    stage.add("ball", BALL, body, TEXCOORD_0=tiling(BALL), TEXCOORD_1=lightmap)
    other = stage.document.add("materials", textured(stage, "other"))
    stage.document.declare("KHR_materials_variants")
    stage.tree["extensions"] = {"KHR_materials_variants": {"variants": [{"name": "other"}]}}
    mappings = [{"material": other, "variants": [0]}]
    stage.document.primitive((0, 0))["extensions"] = {"KHR_materials_variants": {"mappings": mappings}}
    after = stage.repainted(size=256)
    np.testing.assert_array_equal(at_corners(after, "TEXCOORD_1"), at_corners(stage.document, "TEXCOORD_1"))
    np.testing.assert_array_equal(at_corners(after, "TEXCOORD_2"), at_corners(stage.document, "TEXCOORD_0"))
    assert after.json["materials"][other]["pbrMetallicRoughness"]["baseColorTexture"]["texCoord"] == 2
    meshes = flatten(stage.document), flatten(after)
    at = meshes[0].scatter(np.arange(len(BALL.faces)), 500)
    old, new = (mesh.sampled(mesh.materials[0].textures["occlusion"], *at) for mesh in meshes)
    assert meshes[1].materials[0].textures["occlusion"].uv_set == 0 and np.abs(old - new).mean() < 0.01
    assert_valid(saved(after, tmp_path / "out.glb"))


def test_animated_materials_stay_valid(tmp_path, assert_valid):
    stage = Stage()
    scrolling = add_map(stage.document, np.eye(4, dtype=np.uint8) * 255)
    scrolling["extensions"] = {"KHR_texture_transform": {"offset": [0, 0]}}
    stage.add("ball", BALL, textured(stage, emissiveTexture=scrolling), TEXCOORD_0=tiling(BALL))
    stage.tree["extensionsUsed"] = ["KHR_texture_transform", "KHR_animation_pointer"]
    pointers = {"emissiveTexture/extensions/KHR_texture_transform/offset": 2, "pbrMetallicRoughness/baseColorFactor": 4}
    for pointer, width in pointers.items():
        keys = (stage.document.add_accessor(np.zeros((1, count), "<f4"), None) for count in (1, width))
        target = {"path": "pointer", "extensions": {"KHR_animation_pointer": {"pointer": f"/materials/0/{pointer}"}}}
        sampler = dict(zip(("input", "output"), keys, strict=True))
        stage.document.add("animations", {"samplers": [sampler], "channels": [{"sampler": 0, "target": target}]})
    warnings = []
    after = stage.repainted(warn=warnings.append)
    assert len(after.json["animations"]) == 1 and "baseColorFactor" in warnings[0]
    assert after.json["materials"][0]["emissiveTexture"]["texCoord"] == 1
    assert_valid(saved(after, tmp_path / "out.glb"))


def test_a_damaged_map_is_named_and_left_where_it_was():
    stage = Stage()
    material = textured(stage, emissiveTexture={"index": 0}, emissiveFactor=[1, 1, 1])
    stage.document.views[0] = stage.document.views[0][:40]
    stage.add("ball", BALL, material, TEXCOORD_0=tiling(BALL))
    warnings = []
    assert stage.repainted(warn=warnings.append).json["materials"][0]["emissiveTexture"]["texCoord"] == 1
    assert len(warnings) == 2 and all("damaged" in warning for warning in warnings)


def test_normals_that_are_not_unit_are_mended(tmp_path, assert_valid):
    stage = Stage()
    stage.add("ball", BALL)
    normals = np.asarray(BALL.vertices, "<f4") / 16
    normals[0] = 0
    stage.document.primitive((0, 0))["attributes"]["NORMAL"] = stage.document.add_accessor(normals)
    after = stage.repainted()
    np.testing.assert_allclose(at_corners(after, "NORMAL"), at_corners(after, "POSITION"), atol=1e-3)
    assert_valid(saved(after, tmp_path / "out.glb"))


@given(st.integers(0, 10**6))
def test_a_reframed_vector_points_the_same_way(seed):
    random = np.random.default_rng(seed)
    positions = random.normal(size=(20, 3, 3))
    normals = unit(random.normal(size=(20, 3, 3)))
    old, new = (corner_tangents(positions, normals, random.random((20, 3, 2))).reshape(-1, 4) for _ in range(2))
    normals = normals.reshape(-1, 3)
    vectors = unit(random.normal(size=(60, 3)))

    def direction(local, frame):
        axes = frame[:, :3], np.cross(normals, frame[:, :3]) * frame[:, 3:], normals
        return np.einsum("pk,kpc->pc", local, axes)

    np.testing.assert_allclose(dot(new[:, :3], normals), 0, atol=1e-6)
    np.testing.assert_allclose(direction(reframed(vectors, normals, old, new), new), direction(vectors, old), atol=1e-6)


@pytest.mark.skipif(not shutil.which("blender"), reason="needs Blender")
def test_blender_shades_a_normal_map_the_same_after_a_new_atlas(tmp_path, assert_valid):
    stage = Stage()
    for name, x, normals in (("smooth", -0.6, {"NORMAL": np.asarray(BALL.vertices)}), ("flat", 0.6, {})):
        material = paint(name, normalTexture=add_map(stage.document, waves()))
        node = stage.add(name, BALL, material, TEXCOORD_0=tiling(BALL), **normals)
        node.update(translation=[x, 0, 0], scale=[0.55] * 3, rotation=[0, 0.6, 0, 0.8])
    paths = stage.save(tmp_path / "before.glb"), saved(stage.repainted(size=512), tmp_path / "after.glb")
    command = [shutil.which("blender"), "-b", "-t", "1", "--factory-startup", "--python-exit-code", "1"]
    subprocess.run([*command, "--python-expr", BLENDER_NORMALS, "--", *paths], env={"PATH": os.defpath}, check=True)
    before, after = (np.asarray(Image.open(f"{path}.png"))[..., :3] / 127.5 - 1 for path in paths)
    inside = np.abs(np.linalg.norm(before, axis=2) - 1) < 0.03
    degrees = np.degrees(np.arccos(dot(unit(before[inside]), unit(after[inside])).clip(-1, 1)))
    print("mean", degrees.mean(), "99%", np.quantile(degrees, 0.99))
    assert inside.sum() > 5000 and degrees.mean() < 1 and np.quantile(degrees, 0.99) < 4
    assert_valid(paths[1])
