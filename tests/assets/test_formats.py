"""Each format, on files made here or by other tools."""

import csv
import io
import json
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest
import trimesh
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from scenes import box, save, truck
from scipy.spatial import cKDTree

import texbender
from texbender.assets.building import add_map, new_document
from texbender.assets.formats import meshopt
from texbender.assets.formats.archives import mesh_among
from texbender.assets.formats.polygon_meshes import add_node
from texbender.assets.loading import MESH_SUFFIXES, load_asset, open_asset
from texbender.assets.scene import _world_matrices
from texbender.errors import InputError
from texbender.exports.conversion import files_for

GLTFPACK = Path(__file__).parents[1] / "validator" / "node_modules" / "gltfpack" / "cli.js"


def zipped(path, members):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, data in members.items():
            archive.writestr(name, data)
    return path


def png(colour):
    Image.new("RGB", (4, 4), colour).save(file := io.BytesIO(), "PNG")
    return file.getvalue()


def first_colour(asset):
    return (255 * asset.mesh.attributes(np.array([0]), np.full((1, 3), 1 / 3))[0, :3]).round().tolist()


def obj_using(texture):
    return {
        "a.obj": "mtllib a.mtl\nv 0 0 0\nv 1 0 0\nv 0 1 0\nvt 0 0\nusemtl m\nf 1/1 2/1 3/1",
        "a.mtl": f"newmtl m\nmap_Kd {texture}",
    }


def test_inspect_agrees_with_other_readers(shared):
    folder = shared / "assets" / "formats"
    with (folder / "expected.csv").open(encoding="utf-8") as table:
        rows = [row for row in csv.DictReader(table) if shutil.which("blender") or not row["file"].endswith(".blend")]
    assert len(rows) >= 45
    for row in rows:
        facts = texbender.inspect(folder / row["file"])
        if row["pixel_size"]:
            assert "{width}x{height}".format(**facts) == row["pixel_size"], row["file"]
        elif row["triangles"]:
            assert facts["triangles"] == int(row["triangles"]), row["file"]
        for corner in ("bbox_min", "bbox_max") if row["bbox_min"] else ():
            np.testing.assert_allclose(
                facts[corner], np.array(row[corner].split(), float), 1e-3, 1e-4, err_msg=row["file"]
            )


@pytest.mark.parametrize("flags", [["-c"], ["-cc", "-vpf"], ["-cz"], ["-cz", "-noq"]])
def test_meshopt_decodes_to_what_gltfpack_stores_plainly(shared, tmp_path, flags):
    if not GLTFPACK.exists():
        pytest.skip("needs Node.js and gltfpack, which `make test` installs")
    shape = trimesh.creation.icosphere(3)
    ball = save(shape, tmp_path / "ball.glb", NORMAL=shape.vertex_normals, COLOR_0=np.abs(shape.vertices))
    for source in (ball, shared / "assets/formats/fox_gltf/Fox.gltf"):
        for name, own in (("packed", flags), ("plain", flags[1:])):
            subprocess.run(["node", GLTFPACK, "-i", source, "-o", tmp_path / f"{name}.glb", *own], check=True)
        packed, plain = (load_asset(tmp_path / f"{name}.glb") for name in ("packed", "plain"))
        assert b"meshopt_compression" in (tmp_path / "packed.glb").read_bytes()
        keys = [
            np.c_[mesh.unit_vertices, mesh.normals, mesh.colours][mesh.faces].mean(1)
            for mesh in (packed.mesh, plain.mesh)
        ]
        assert len(keys[0]) == len(keys[1]) and cKDTree(keys[1]).query(keys[0])[0].max() < 0.04
        for clip in packed.document.json.get("animations", []):
            for channel in (c for c in clip["channels"] if c["target"]["path"] == "rotation"):
                rotations = packed.document.floats(clip["samplers"][channel["sampler"]]["output"])
                np.testing.assert_allclose(np.linalg.norm(rotations, axis=1), 1, atol=2e-3)


@given(
    st.sampled_from([(b"\xa0", "ATTRIBUTES"), (b"\xa1", "ATTRIBUTES"), (b"\xe1", "TRIANGLES"), (b"\xd1", "INDICES")]),
    st.binary(max_size=300),
    st.integers(0, 90),
)
def test_random_meshopt_streams_decode_or_are_refused(kind, data, count):
    try:
        assert len(meshopt.decode(kind[0] + data, 3 * count, 4, kind[1])) == 12 * count
    except InputError as error:
        assert "damaged" in str(error)


def test_blenders_fbx_and_blend_keep_their_rig(shared, tmp_path, assert_valid):
    if not shutil.which("blender"):
        pytest.skip("needs Blender")
    script = f"""
import bpy
bpy.ops.object.armature_add(); rig = bpy.context.object
cube = bpy.data.objects["Cube"]; cube.location = (0, 0, 2); cube.parent = rig
cube.vertex_groups.new(name="Bone").add(range(8), 1, "REPLACE"); cube.modifiers.new("a", "ARMATURE").object = rig
cube.shape_key_add(); cube.shape_key_add(name="Wide").data[0].co.x += 1
bone = rig.pose.bones[0]
for frame in (1, 9): bone.location.x = frame - 1; bone.keyframe_insert("location", frame=frame)
bpy.context.scene.frame_set(1)
text = bpy.data.texts.new("run.py"); text.write("open({str(tmp_path / "ran")!r}, 'w')"); text.use_module = True
bpy.ops.export_scene.fbx(filepath={str(tmp_path / "rig.fbx")!r})
bpy.ops.wm.save_as_mainfile(filepath={str(tmp_path / "rig.blend")!r})
"""
    subprocess.run(
        [shutil.which("blender"), "-b", "--factory-startup", "--python-expr", script],
        env={"PATH": "/usr/bin:/bin"},
        check=True,
        capture_output=True,
    )
    for name in ("rig.fbx", "rig.blend"):
        asset = load_asset(tmp_path / name)
        np.testing.assert_allclose(asset.mesh.bounds, [[-1, 1, -1], [1, 3, 1]], atol=1e-4)
        assert asset.document.json["skins"] and asset.document.json["animations"]
        (tmp_path / f"{name}.glb").write_bytes(asset.document.to_glb())
        assert_valid(tmp_path / f"{name}.glb")
    assert load_asset(tmp_path / "rig.fbx").document.json["meshes"][0]["extras"]["targetNames"] == ["Wide"]
    assert not (tmp_path / "ran").exists()


def test_usd_follows_its_axes_and_never_leaves_its_folder(tmp_path):
    quad = "point3f[] points = [(0,0,0),(100,0,0),(100,0,200),(0,0,200)]\n"
    quad += "int[] faceVertexCounts = [4]\nint[] faceVertexIndices = [0,1,2,3]"
    (tmp_path / "in").mkdir()
    for place in ("part.usda", "in/part.usda"):
        (tmp_path / place).write_text(f'#usda 1.0\ndef Mesh "Quad" {{\n{quad}\n}}')
    stage = '#usda 1.0\n(\nupAxis = "Z"\nmetersPerUnit = 0.01\nsubLayers = [@{}@]\n)'
    (tmp_path / "in/a.usda").write_text(stage.format("./part.usda"))
    np.testing.assert_allclose(load_asset(tmp_path / "in/a.usda").mesh.bounds, [[0, 0, 0], [1, 2, 0]], atol=1e-9)
    (tmp_path / "in/b.usda").write_text(stage.format("../part.usda"))
    with pytest.raises(InputError, match="outside its folder"):
        load_asset(tmp_path / "in/b.usda")


@given(st.lists(st.floats(-3, 3, width=16), min_size=12, max_size=12))
def test_any_matrix_survives_as_nodes(numbers):
    document = new_document()
    matrix = np.r_[np.reshape(numbers, (3, 4)), [[0, 0, 0, 1]]]
    node = add_node(document, None, "a", matrix)
    np.testing.assert_allclose(_world_matrices(document.json["nodes"], [0])[node], matrix, atol=1e-3)


def test_zips_as_people_make_them(tmp_path):
    files = obj_using("C:\\Users\\me\\Wood Ü.PNG")
    inner = zipped(
        tmp_path / "inner.zip", {f"Model/{name.upper()}": text for name, text in files.items()} | {"Model/a.stl": "x"}
    )
    members = {
        "source/inner.zip": inner.read_bytes(),
        "source/textures/wood ü.png": png("red"),
        "__MACOSX/._a.obj": "x",
    }
    asset = load_asset(zipped(tmp_path / "Site Download.ZIP", members | {"../../escaped.txt": "x"}))
    assert first_colour(asset) == [255, 0, 0] and not asset.warnings
    with pytest.raises(InputError, match=r"several meshes \(a.obj, b.obj\)"):
        load_asset(zipped(tmp_path / "two.zip", files | {"b.obj": files["a.obj"]}))


@pytest.mark.parametrize("codec", [None, zipfile.ZIP_DEFLATED, zipfile.ZIP_BZIP2, zipfile.ZIP_LZMA])
def test_a_damaged_zip_among_other_files_is_named(tmp_path, codec):
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w", codec or zipfile.ZIP_STORED) as archive:
        archive.writestr("a.obj", "v 0 0 0\n" * 1000)
    whole = packed.getvalue()
    damaged = whole[:44] + b"\xff" * 12 + whole[56:] if codec else whole[:100]
    (tmp_path / "loose").mkdir()
    (tmp_path / "loose" / "model.zip").write_bytes(damaged)
    with pytest.raises(InputError, match=r"^model\.zip is damaged"):
        mesh_among(tmp_path / "loose", MESH_SUFFIXES)
    with pytest.raises(InputError, match=r"site\.zip: model\.zip is damaged"):
        load_asset(zipped(tmp_path / "site.zip", {"source/model.zip": damaged}))


@pytest.mark.parametrize(
    ("folder", "upload", "read"), [("Textures", False, True), ("Textures", True, False), ("Pictures", False, False)]
)
def test_only_a_local_file_reaches_outside_and_only_into_a_folder_of_textures(tmp_path, folder, upload, read):
    for name, text in (obj_using(f"../{folder}/wood.png") | {f"../{folder}/wood.png": ""}).items():
        (path := (tmp_path / "mesh" / name).resolve()).parent.mkdir(exist_ok=True)
        path.write_bytes(text.encode() or png("red"))
    asset = load_asset(tmp_path / "mesh/a.obj", tmp_path / "mesh" if upload else None)
    assert ("images" in asset.document.json, bool(asset.warnings)) == (read, not read)


def triangle_tree(**changes):
    accessors = [{"count": 3, "componentType": 5126, "type": "VEC3"}]
    meshes = [{"primitives": [{"attributes": {"POSITION": 0}}]}]
    return {"asset": {"version": "2.0"}, "accessors": accessors, "meshes": meshes, "nodes": [{"mesh": 0}]} | changes


@pytest.mark.parametrize(
    ("tree", "what"),
    [
        (triangle_tree(accessors=[{"count": 10**11, "componentType": 5126, "type": "VEC3"}]), "faces"),
        (triangle_tree(nodes=[{"children": [n + 1]} for n in range(2000)] + [{"mesh": 0}]), "levels of nesting"),
        (
            triangle_tree(
                accessors=[{"count": count, "componentType": 5126, "type": "VEC3"} for count in (3, 10**6)],
                nodes=[{"mesh": 0, "extensions": {"EXT_mesh_gpu_instancing": {"attributes": {"SCALE": 1}}}}],
            ),
            "instances",
        ),
    ],
)
def test_a_small_file_that_asks_for_too_much_is_refused(tmp_path, tree, what):
    (tmp_path / "a.gltf").write_text(json.dumps(tree))
    with pytest.raises(InputError, match=f"{what}, which is the limit"):
        load_asset(tmp_path / "a.gltf")


def test_huge_pictures_and_zips_are_refused_from_their_headers(tmp_path):
    (tmp_path / "a.ppm").write_bytes(b"P6 90000 90000 255\n")
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.writestr("a.obj", "v")
        archive.infolist()[0].file_size = 10**11
    for name, what in (("a.ppm", "pixels"), ("a.zip", "bytes unpacked")):
        with pytest.raises(InputError, match=f"{what}, which is the limit"):
            texbender.inspect(tmp_path / name)


def test_a_missing_library_is_named_with_its_install_command(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "ufbx", None)
    (tmp_path / "a.FBX").write_bytes(b"Kaydara")
    with pytest.raises(InputError, match=r'pip install "ufbx==0.0.5"'):
        load_asset(tmp_path / "a.FBX")


@pytest.mark.parametrize("suffix", [".gltf", ".obj"])
def test_other_outputs_read_back_the_same(tmp_path, assert_valid, suffix):
    def material(document):
        maps = (add_map(document, np.full((2, 2, 3), value, np.uint8)) for value in ([200, 30, 9], 0))
        return {"pbrMetallicRoughness": dict(zip(("baseColorTexture", "metallicRoughnessTexture"), maps, strict=True))}

    source = load_asset(save(truck(), tmp_path / "in.glb", truck().vertices[:, :2], material))
    source.document.json["nodes"][0]["scale"] = [-1, 1, 1]
    for path, data in files_for(source.document, target := tmp_path / f"my 100% #1{suffix}").items():
        path.write_bytes(data)
    again = load_asset(target)
    assert first_colour(again) == [200, 30, 9] and not again.warnings
    theirs = trimesh.load(target, force="mesh")
    assert theirs.volume == pytest.approx(truck().volume)
    np.testing.assert_allclose(again.mesh.bounds, source.mesh.bounds, atol=1e-6)


@pytest.mark.parametrize("suffix", [".off", ".3mf", ".gltf", ".zip"])
@given(data=st.data())
def test_damaged_files_of_our_own_parsers_load_or_give_a_plain_error(tmp_path_factory, suffix, data):
    path = tmp_path_factory.mktemp("damaged") / f"mesh{suffix}"
    if suffix == ".3mf":
        archive = zipfile.ZipFile(io.BytesIO(box((1, 2, 3)).export(file_type="3mf")))
        members = {name: archive.read(name) for name in archive.namelist()}
    whole = bytearray(
        {
            ".off": lambda: box((1, 2, 3)).export(file_type="off").encode(),
            ".gltf": lambda: json.dumps(triangle_tree()).encode(),
            ".zip": lambda: zipped(path, obj_using("x.png")).read_bytes(),
            ".3mf": lambda: members["3D/3dmodel.model"],
        }[suffix]()
    )
    for _ in range(data.draw(st.integers(1, 3))):
        whole[data.draw(st.integers(0, len(whole) - 1))] = data.draw(st.sampled_from(b"\x00-9 {e\xff1"))
    zipped(path, members | {"3D/3dmodel.model": bytes(whole)}) if suffix == ".3mf" else path.write_bytes(whole)
    try:
        assert np.isfinite(open_asset(path).mesh.vertices).all()
    except InputError as error:
        assert path.name in str(error)
