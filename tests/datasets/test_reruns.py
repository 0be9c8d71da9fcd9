"""A rerun rebuilds what has changed or is damaged, and never cuts the set."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest
from faults import run_in_this_process, snapshot, textured_obj
from PIL import Image
from scenes import box, save

import texbender
from texbender.assets.loading import load_asset
from texbender.datasets.sources.unsplash import fetch_unsplash
from texbender.exports.conversion import files_for


@pytest.fixture
def build(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run_in_this_process(monkeypatch)
    Path("in").mkdir()

    def run(source="in", **options):
        return texbender.build_dataset(source, "set", **{"until": "voxels", "resolution": 32} | options)

    return run


def add_boxes(folder, count, height=0.1):
    Path(folder).mkdir(exist_ok=True)
    for number in range(count):
        save(box((1, height + number / 10, 0.1)), Path(folder, f"{number}.glb"))


def names(split=None):
    return sorted(row["file_identifier"] for row in texbender.Dataset("set", split).rows)


def only_colour():
    (example,) = texbender.Dataset("set")
    return example.attributes[0, :3].tolist()


def write_gltf(size):
    for path, data in files_for(load_asset(save(box(size), Path("box.glb"))).document, Path("in/box.gltf")).items():
        path.write_bytes(data)


def test_a_changed_texture_rebuilds_its_asset(build):
    textured_obj(Path("in/box.obj"), "paint.png", "red")
    assert build().worked == 1 and only_colour() == [255, 0, 0] and build().worked == 0
    Image.new("RGB", (4, 4), "blue").save("in/paint.png")
    assert build().worked == 1 and only_colour() == [0, 0, 255]
    Path("in/paint.png").unlink()
    assert build().failed == 1 and not names()


def test_a_texture_beside_a_linked_folder_is_followed_even_by_a_run_that_only_fetches(build):
    Path("project/textures").mkdir(parents=True)
    textured_obj(Path("project/meshes/box.obj"), "../textures/paint.png", "red")
    Path("link").symlink_to("project/meshes")
    build("link")
    Image.new("RGB", (4, 4), "blue").save("project/textures/paint.png")
    build("link", until="fetch")
    assert not names()
    assert build("link").worked == 1 and only_colour() == [0, 0, 255]


PAINTED_BLEND = """
import bpy, sys
bpy.ops.wm.read_factory_settings(use_empty=True)
bpy.ops.mesh.primitive_cube_add()
material = bpy.data.materials.new("paint")
material.use_nodes = True
bpy.context.object.data.materials.append(material)
tree = material.node_tree
texture = tree.nodes.new("ShaderNodeTexImage")
texture.image = bpy.data.images.load(f"{sys.argv[-1]}/paint.png")
tree.links.new(texture.outputs["Color"], tree.nodes["Principled BSDF"].inputs["Base Color"])
bpy.ops.wm.save_as_mainfile(filepath=f"{sys.argv[-1]}/box.blend")
"""


@pytest.mark.skipif(not shutil.which("blender") and not os.environ.get("CI"), reason="needs Blender")
def test_a_changed_texture_of_a_blend_file_rebuilds_its_asset(build):
    Image.new("RGB", (4, 4), "red").save("in/paint.png")
    maker = [shutil.which("blender"), "-b", "--python-expr", PAINTED_BLEND, "--", Path("in").absolute()]
    subprocess.run(maker, env=os.environ | {"PATH": os.defpath}, check=True, capture_output=True)
    assert build().worked == 1 and only_colour() == pytest.approx([255, 0, 0], abs=1) and build().worked == 0
    Image.new("RGB", (4, 4), "blue").save("in/paint.png")
    assert build().worked == 1 and only_colour() == pytest.approx([0, 0, 255], abs=1)


def test_a_changed_buffer_rebuilds_its_asset(build):
    write_gltf((1, 0.2, 0.2))
    text = Path("in/box.gltf").read_text()
    build()
    write_gltf((1, 0.9, 0.2))
    Path("in/box.gltf").write_text(text)
    assert build().worked == 1 and texbender.Dataset("set")[0].mesh.vertices[:, 1].max() == pytest.approx(0.45, 1e-3)


@pytest.mark.parametrize("late", ["paint.png", "box.mtl"])
def test_a_side_file_that_arrives_late_is_taken_up(build, late):
    textured_obj(Path("in/box.obj"), "paint.png", "red")
    shutil.move(f"in/{late}", late)
    build()
    assert build().worked == 0
    shutil.move(late, "in")
    assert build().failed == 0 and only_colour() == [255, 0, 0]


def test_a_buffer_that_arrives_late_is_taken_up(build):
    write_gltf((1, 0.2, 0.2))
    shutil.move("in/box.bin", "box.bin")
    assert build().failed == 1
    shutil.move("box.bin", "in")
    assert build().failed == 0 and names() == ["box.gltf"]


@pytest.mark.parametrize("pattern", ["voxels_*/*", "pbr_latents/*/*", "renders_cond/*/000.png", "records/[0-9a-f]*"])
def test_a_damaged_file_is_made_again(build, pattern):
    add_boxes("in", 1)
    options = {"until": "views", "model": "mini-32", "views": 1, "view_size": 32}
    build(**options)
    whole = snapshot(Path("set"))
    path = next(Path("set").glob(pattern))
    path.write_bytes(path.read_bytes()[:-20])
    build(**options | {"until": "latents"})
    assert texbender.Dataset("set").rows[0]["cond_rendered"] == "False"
    assert build(**options).worked == 1 and snapshot(Path("set")) == whole


def test_a_smaller_limit_or_another_source_never_cuts_the_set(build):
    add_boxes("in", 6)
    Path("in/5.glb").rename("in/=5.glb")
    build()
    table = Path("set/metadata.csv").read_bytes()
    assert build(limit=1).worked == 0 and len(names()) == 6
    for count in (1, 6):
        add_boxes("other", count, height=0.15)
        with pytest.raises(texbender.InputError, match="lacks 6 of the 6 assets"):
            build("other")
    assert Path("set/metadata.csv").read_bytes() == table
    Path("in").rename("moved")
    assert build("moved").worked == 0
    Path("moved/0.glb").unlink()
    build("moved")
    assert len(names()) == 5


def test_a_proprietary_mesh_is_not_built_under_another_rows_licence(build):
    save(box((1, 0.2, 0.2)), Path("in/chair.glb"))
    Path("in/metadata.csv").write_text("file,licence\nfree/chair.glb,CC0\nchair.glb,proprietary")
    with pytest.raises(texbender.InputError, match=r"Line 2 .* free/chair\.glb"):
        build(licences=["CC0"])
    assert not Path("set").exists()


def test_rows_labelled_validation_are_in_that_split(build):
    add_boxes("in", 3)
    Path("in/metadata.csv").write_text("file,split\n0.glb,val\n1.glb,validation\n2.glb,test")
    build()
    assert names("validation") == names("val") == ["0.glb", "1.glb"]


def test_a_set_is_no_source_for_itself_nor_a_folder_for_other_commands(build):
    add_boxes("in", 1)
    build()
    Path("set/pbr_latents").mkdir()
    Path("photos.tsv000").write_text("photo_id\tphoto_image_url\n")
    before = snapshot(Path("set"))
    with pytest.raises(texbender.InputError, match="never overwritten"):
        build("set")
    with pytest.raises(texbender.InputError, match="not a TexBender copy of Unsplash"):
        fetch_unsplash(Path(), Path("set"))
    assert snapshot(Path("set")) == before


def test_a_smaller_limit_or_another_width_never_cuts_or_mixes_unsplash(tmp_path, monkeypatch):
    Image.new("RGB", (8, 8)).save(photo := tmp_path / "photo.jpg")
    monkeypatch.setattr("texbender.datasets.sources.unsplash.urlopen", lambda *_, **__: photo.open("rb"))
    (tmp_path / "photos.tsv000").write_text("photo_id\tphoto_image_url\na\thttp://127.0.0.1/a\nb\thttp://127.0.0.1/b")
    fetch_unsplash(tmp_path, tmp_path / "out")
    whole = snapshot(tmp_path / "out")
    (tmp_path / "out" / "photo_b.jpg").write_text("")
    assert fetch_unsplash(tmp_path, tmp_path / "out", limit=1) == (2, 0) and snapshot(tmp_path / "out") == whole
    with pytest.raises(texbender.InputError, match="width 1024, not 64"):
        fetch_unsplash(tmp_path, tmp_path / "out", width=64)
