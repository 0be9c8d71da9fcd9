"""A conversion keeps what glTF can hold, an output keeps what its format can hold, and the rest is named."""

import os
import re
import shutil
import subprocess

import numpy as np
import pytest
from PIL import Image
from scenes import box, truck
from staging import Stage, paint, saved

from texbender.assets.building import add_map
from texbender.assets.loading import load_asset
from texbender.assets.scene import flatten
from texbender.errors import InputError
from texbender.exports.conversion import files_for
from texbender.exports.losses import lost_in

TRIANGLE = "v 0 0 0\nv 1 0 0\nv 0 1 0\nvt 0.25 0.25\nusemtl m\nf 1/1 2/1 3/1\n"
CENTRE = np.array([0]), np.full((1, 3), 1 / 3)
RIGGED = """
import bpy, sys
folder = sys.argv[-1]
bpy.ops.object.armature_add(); rig = bpy.context.object
cube = bpy.data.objects["Cube"]; cube.location = (0, 0, 2); cube.parent = rig
cube.vertex_groups.new(name="Bone").add(range(8), 1, "REPLACE"); cube.modifiers.new("a", "ARMATURE").object = rig
cube.shape_key_add(); cube.shape_key_add(name="Wide").data[0].co.x += 1
cube.active_material.node_tree.nodes["Principled BSDF"].inputs["Emission"].default_value = (0.5, 0, 0, 1)
bone = rig.pose.bones[0]
for frame in (1, 9): bone.location.x = frame - 1; bone.keyframe_insert("location", frame=frame)
bpy.context.scene.frame_set(1)
if bpy.app.build_options.collada: bpy.ops.wm.collada_export(filepath=folder + "/rig.dae", include_shapekeys=True)
bpy.context.scene.frame_set(1)
bpy.ops.export_scene.fbx(filepath=folder + "/rig.fbx")
spares = bpy.data.collections.new("Spares"); bpy.context.scene.collection.children.link(spares)
for name in ("Eye", "Render", "Excluded"):
    thing = bpy.data.objects.new(name, cube.data.copy()); thing.location.x = 9
    (spares if name == "Excluded" else bpy.context.scene.collection).objects.link(thing)
rig.parent = bpy.data.objects["Eye"]; rig.location.x = -9
bpy.data.objects["Eye"].hide_set(True); bpy.data.objects["Render"].hide_render = True
bpy.context.view_layer.layer_collection.children["Spares"].exclude = True
bpy.ops.wm.save_as_mainfile(filepath=folder + "/rig.blend")
"""
BLENDED = """#usda 1.0
def SkelRoot "Root" {
    def Skeleton "Skel" (prepend apiSchemas = ["SkelBindingAPI"]) {
        rel skel:animationSource = </Root/Skel/Motion>
        def SkelAnimation "Motion" {
            uniform token[] blendShapes = ["other", "tall"]
            float[] blendShapeWeights.timeSamples = {0: [0, 0.5], 24: [0, 1]}
        }
    }
    def Mesh "Face" (prepend apiSchemas = ["SkelBindingAPI"]) {
        point3f[] points = [(0, 0, 0), (1, 0, 0), (0, 1, 0)]
        int[] faceVertexCounts = [3]
        int[] faceVertexIndices = [0, 1, 2]
        uniform token[] skel:blendShapes = ["tall"]
        rel skel:blendShapeTargets = </Root/Face/Tall>
        rel skel:skeleton = </Root/Skel>
        def BlendShape "Tall" {
            uniform vector3f[] offsets = [(0, 2, 0)]
            uniform int[] pointIndices = [2]
        }
    }
    def Mesh "Spare" {
        token visibility = "invisible"
        point3f[] points = [(0, 0, 0), (9, 0, 0), (0, 9, 0)]
        int[] faceVertexCounts = [3]
        int[] faceVertexIndices = [0, 1, 2]
    }
    def Sphere "Ball" {}
}
"""


def written(document, path):
    for name, data in files_for(document, path).items():
        name.write_bytes(data)
    return load_asset(path)


@pytest.fixture(scope="module")
def rigs(tmp_path_factory):
    if not shutil.which("blender"):
        pytest.skip("needs Blender")
    folder = tmp_path_factory.mktemp("rigs")
    command = [shutil.which("blender"), "-b", "--factory-startup", "--python-exit-code", "1", "--python-expr", RIGGED]
    subprocess.run([*command, "--", folder], env={"PATH": os.defpath}, check=True)
    return folder


@pytest.mark.parametrize("suffix", [".dae", ".fbx", ".blend"])
def test_a_rig_keeps_its_skin_shapes_motion_and_glow(rigs, suffix, assert_valid):
    if not (path := rigs / f"rig{suffix}").exists():
        pytest.skip("this Blender cannot write COLLADA")
    asset = load_asset(path)
    tree = asset.document.json
    np.testing.assert_allclose(asset.mesh.bounds, [[-1, 1, -1], [1, 3, 1]], atol=1e-4)
    np.testing.assert_allclose(asset.mesh.emission(*CENTRE), [[0.5, 0, 0]], atol=1e-4)
    skinned = next(node for node in tree["nodes"] if "skin" in node)
    assert "Wide" in tree["meshes"][skinned["mesh"]]["extras"]["targetNames"][0]
    assert any("cameras and lights" in warning and "Camera" in warning for warning in asset.warnings)
    assert_valid(saved(asset.document, rigs / f"rig{suffix}.glb"))
    for clip in tree["animations"]:  # to its last frame
        for channel in clip["channels"]:
            if channel["target"]["path"] != "weights":
                keys = asset.document.floats(clip["samplers"][channel["sampler"]]["output"])
                tree["nodes"][channel["target"]["node"]][channel["target"]["path"]] = keys[-1].tolist()
    np.testing.assert_allclose(flatten(asset.document).centre, [8, 2, 0], atol=1e-3)


def test_a_blends_hidden_objects_are_kept_hidden(rigs):
    asset = load_asset(rigs / "rig.blend")
    placements = flatten(asset.document, with_hidden=True).placements
    hidden = {asset.document.json["nodes"][p.node]["name"]: p.hidden for p in placements}
    assert hidden == {"Cube": False, "Eye": True, "Render": True, "Excluded": True}
    assert any("Excluded" in warning for warning in asset.warnings)


def test_usd_keeps_blend_shapes_and_hidden_meshes(tmp_path, assert_valid):
    pytest.importorskip("pxr")
    (tmp_path / "a.usda").write_text(BLENDED)
    asset = load_asset(tmp_path / "a.usda")
    np.testing.assert_allclose(asset.mesh.bounds[1], [1, 2, 0])
    (clip,) = asset.document.json["animations"]
    assert asset.document.floats(clip["samplers"][0]["output"]).ravel().tolist() == [0.5, 1]
    assert len(flatten(asset.document, with_hidden=True).faces) == 2
    assert any("Ball (Sphere)" in warning for warning in asset.warnings)
    assert_valid(saved(asset.document, tmp_path / "a.glb"))


def test_an_objs_maps_and_lines_survive_or_are_named(tmp_path, assert_valid):
    colours = {"glow": (255, 0, 0), "rough": (51,) * 3, "shade": (90,) * 3, "height": (70,) * 3, "disp": (1, 2, 3)}
    for name, colour in colours.items():
        Image.new("RGB", (2, 2), colour).save(tmp_path / f"{name}.png")
    maps = "Ke 0 0 0\nmap_Ke glow.png\nmap_Pr rough.png\nmap_Ka shade.png\nbump height.png\ndisp disp.png"
    (tmp_path / "a.mtl").write_text(f"newmtl m\n{maps}")
    (tmp_path / "a.obj").write_text(f"mtllib a.mtl\n{TRIANGLE}l 1 2 3\n")
    first = load_asset(tmp_path / "a.obj")
    assert [name in " ".join(first.warnings) for name in colours] == [False, False, False, True, True]
    assert_valid(saved(first.document, tmp_path / "a.glb"))
    again = written(first.document, tmp_path / "b.obj")
    assert not again.warnings and not lost_in(first.document, ".obj")
    for mesh in (first.mesh, again.mesh):
        np.testing.assert_allclose(mesh.emission(*CENTRE), [[1, 0, 0]], atol=1e-6)
        assert mesh.attributes(*CENTRE)[0, 4] == pytest.approx(0.2)
        assert mesh.materials[0].textures["occlusion"].pixels[0, 0, 0] == 90
        assert [stroke.shape for stroke in mesh.strokes] == [(2, 2)]


def test_an_obj_output_shows_painted_and_kept_parts_as_the_glb_does(tmp_path):
    stage = Stage()
    patches = np.random.default_rng(0).integers(90, 166, (4, 4, 3), np.uint8) | np.uint8([0, 0, 255])
    bumps = add_map(stage.document, patches)
    stage.add("truck", truck(), paint("body", normalTexture=bumps), TEXCOORD_0=3 * truck().vertices[:, 1:])
    tinted = paint("tinted", (0.5, 0.2, 0.1, 1))
    for holder, slot, scale in ((tinted["pbrMetallicRoughness"], "baseColorTexture", 2), (tinted, "normalTexture", 5)):
        holder[slot] = bumps | {"extensions": {"KHR_texture_transform": {"scale": [scale, 3], "offset": [0.1, 0.3]}}}
    crate = box((1, 1, 1), (3, 0, 0))
    stage.add("crate", crate, tinted, TEXCOORD_0=np.asarray(crate.vertices) @ [[1, 0], [0, 1], [0.4, 0.7]])
    stage.add("bare", box((1, 1, 1), (5, 0, 0)))
    document = stage.repainted(only=["truck"])
    glb = flatten(document)
    obj = written(document, tmp_path / "a.obj").mesh
    at = glb.scatter(np.arange(len(glb.faces)), 500)
    towards = np.ones((500, 3))
    np.testing.assert_allclose(obj.attributes(*at), glb.attributes(*at), atol=0.01)
    np.testing.assert_allclose(obj.shading_normals(*at, towards), glb.shading_normals(*at, towards), atol=0.01)
    assert lost_in(document, ".obj") == []


def test_what_obj_cannot_hold_is_named(tmp_path):
    stage = Stage()
    shade = add_map(stage.document, np.zeros((2, 2, 3), np.uint8))
    coated = paint("coated", occlusionTexture=shade | {"texCoord": 1}, extensions={"KHR_materials_clearcoat": {}})
    coated["pbrMetallicRoughness"]["baseColorTexture"] = shade
    stage.add("a", box((1, 1, 1)), coated, TEXCOORD_0=np.zeros((8, 2)), TEXCOORD_1=np.zeros((8, 2)))
    stage.add("spare", box((1, 1, 1)))["extensions"] = {"KHR_node_visibility": {"visible": False}}
    assert lost_in(stage.document, ".obj") == [
        "further UV sets",
        "hidden nodes (spare)",
        "occlusion map of coated, which has other UVs",
        "KHR_materials_clearcoat",
    ]
    assert lost_in(stage.document, ".gltf") == []


@pytest.mark.parametrize("kind", ["obj", "off", "stl_ascii", "ply", "dae"])
def test_decimal_commas_read_as_points(tmp_path, kind):
    shape = box((1.5, 2.5, 0.25))
    text = shape.export(file_type=kind, **({"encoding": "ascii"} if kind == "ply" else {}))
    text = text if isinstance(text, str) else text.decode()
    path = tmp_path / f"a.{kind[:3]}"
    path.write_text(re.sub(r"(?<!ascii 1)(?<=\d)\.(?=\d+(e[-+]\d+)?[\s<])", ",", text))
    assert "0,75" in path.read_text()
    np.testing.assert_allclose(load_asset(path).mesh.bounds, shape.bounds)


def test_commas_between_numbers_are_named_as_the_cause(tmp_path):
    (tmp_path / "a.obj").write_text("v 0,0,0\n")
    with pytest.raises(InputError, match="line 1 has commas"):
        load_asset(tmp_path / "a.obj")
