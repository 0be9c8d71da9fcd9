"""Every file that a mesh names is an input, whether or not it is read."""

import pytest
from PIL import Image

from texbender.assets.loading import load_asset

TRIANGLE = "v 0 0 0\nv 1 0 0\nv 0 1 0\nf 1 2 3\n"
PLY = """ply
format ascii 1.0
comment TextureFile here.png
comment TextureFile gone.png
element vertex 3
property float x
property float y
property float z
element face 1
property list uchar int vertex_indices
end_header
0 0 0
1 0 0
0 1 0
3 0 1 2
"""
USD = """#usda 1.0
def Mesh "m" {
    point3f[] points = [(0, 0, 0), (1, 0, 0), (0, 1, 0)]
    int[] faceVertexCounts = [3]
    int[] faceVertexIndices = [0, 1, 2]
}
def Shader "unused" {
    asset inputs:file = @here.png@
    asset inputs:other = @gone.png@
}
"""


@pytest.mark.parametrize("key", ["map_Pr", "bump -bm 0.5", "decal", "disp", "refl -type sphere", "map_Ns"])
def test_an_mtl_names_its_maps_even_in_an_unused_material(tmp_path, key):
    Image.new("RGB", (2, 2)).save(tmp_path / "here.png")
    (tmp_path / "a.mtl").write_text(f"newmtl spare\n{key} here.png\n{key} gone.png\n")
    (tmp_path / "a.obj").write_text(f"mtllib a.mtl\nmtllib b.mtl\n{TRIANGLE}")
    asset = load_asset(tmp_path / "a.obj")
    assert asset.side_files == [tmp_path / "a.mtl", tmp_path / "here.png"]
    assert {tmp_path / "gone.png", tmp_path / "b.mtl"} <= set(asset.missing_files)
    assert not any(path.exists() for path in asset.missing_files)


@pytest.mark.parametrize(("name", "text"), [("a.ply", PLY), ("a.usda", USD)], ids=["ply", "usd"])
def test_other_formats_name_their_files(tmp_path, name, text):
    if name.endswith("usda"):
        pytest.importorskip("pxr")
    Image.new("RGB", (2, 2)).save(tmp_path / "here.png")
    (tmp_path / name).write_text(text)
    asset = load_asset(tmp_path / name)
    assert asset.side_files == [tmp_path / "here.png"]
    assert tmp_path / "gone.png" in asset.missing_files


def test_a_file_outside_the_folder_is_an_input_though_it_is_not_read(tmp_path):
    (folder := tmp_path / "mesh").mkdir()
    Image.new("RGB", (2, 2)).save(tmp_path / "far.png")
    (folder / "a.mtl").write_text("newmtl m\nmap_Kd ../far.png\n")
    (folder / "a.obj").write_text(f"mtllib a.mtl\nusemtl m\n{TRIANGLE}")
    asset = load_asset(folder / "a.obj")
    assert tmp_path / "far.png" in [path.resolve() for path in asset.side_files]
    assert "images" not in asset.document.json
    assert load_asset(folder / "a.obj", root=folder).side_files == [folder / "a.mtl"]
