"""What a modeller or a surveyor put into a mesh comes back: polygons, shared vertices, and exact positions."""

import re

import numpy as np
import pytest
import trimesh
from hypothesis import given
from hypothesis import strategies as st
from scenes import truck
from scipy.spatial import cKDTree
from staging import saved

from texbender.assets import limits
from texbender.assets.atlas import Atlas, Page
from texbender.assets.box_unwrap import box_unwrap
from texbender.assets.loading import load_asset
from texbender.assets.patch import Maps, patch
from texbender.assets.polygons import polygon_of_triangles, rings_of, triangulate
from texbender.assets.texels import rasterise_uv
from texbender.assets.uv_check import signed_areas
from texbender.assets.whole_polygons import with_whole_polygons
from texbender.errors import InputError
from texbender.exports.conversion import files_for

MAP_PLACE = np.array([512_345.678, 210.0, -5_412_345.678])


def lumpy_barrel(around=14, along=9):
    """Closed: warped quads, between two concave caps."""
    random = np.random.default_rng(0)
    angle, height = np.meshgrid(2 * np.pi * np.arange(around) / around, np.linspace(-1, 1, along))
    radius = np.where(np.arange(around) % 2, 0.75, 1) + 0.15 * random.random(angle.shape)
    vertices = np.stack([radius * np.sin(angle), height, radius * np.cos(angle)], 2).reshape(-1, 3)
    number = np.arange(len(vertices)).reshape(along, around)
    following = np.roll(number, -1, 1)
    quads = np.stack([number[:-1], following[:-1], following[1:], number[1:]], 2).reshape(-1, 4)
    return vertices.round(5), [*quads.tolist(), number[0, ::-1].tolist(), number[-1].tolist()]


def write_obj(path, vertices, polygons):
    lines = [f"v {x!r} {y!r} {z!r}" for x, y, z in vertices.tolist()]
    for number, polygon in enumerate(polygons):
        lines += ["g lower"] * (number == 0) + ["g upper"] * (number == 40)
        lines.append("f " + " ".join(str(corner + 1) for corner in polygon))
    path.write_text("\n".join(lines))
    return path


def as_obj(document, path):
    """The positions and polygons of `document`, written as OBJ."""
    rows = [line.split() for line in files_for(document, path)[path].decode().splitlines()]
    polygons = [[int(word.split("/")[0]) - 1 for word in row[1:]] for row in rows if row[0] == "f"]
    return np.array([row[1:4] for row in rows if row[0] == "v"], float), polygons


def test_an_objs_vertices_and_polygons_survive_a_new_atlas_and_a_glb(tmp_path, assert_valid):
    vertices, polygons = lumpy_barrel()
    asset = load_asset(write_obj(tmp_path / "in.obj", vertices, polygons))
    mesh = asset.mesh
    faces = np.arange(len(mesh.faces))
    cut = box_unwrap(mesh.unit_vertices, mesh.faces, 256)
    uv = with_whole_polygons(mesh, faces, cut, 256)
    assert uv is not cut and uv.min() >= 0 and uv.max() <= 1 and np.abs(signed_areas(uv)).min() > 0
    covered = rasterise_uv(uv, faces, 256, layers=2).index
    assert len(np.unique(covered)) == len(covered)

    grey = np.full((256, 256, 3), 128, np.uint8)
    document = patch(asset.document, Atlas(uv, [Page(mesh.painted, 256, is_new=True)]), [Maps(grey, grey)])
    assert_valid(saved(document, tmp_path / "out.glb"))
    found_vertices, found_polygons = as_obj(load_asset(tmp_path / "out.glb").document, tmp_path / "out.obj")
    assert found_polygons == polygons
    np.testing.assert_allclose(found_vertices, vertices, atol=1e-6)


def test_an_stl_becomes_a_closed_obj(tmp_path):
    trimesh.creation.icosphere(1).export(tmp_path / "in.stl")
    assert trimesh.Trimesh(
        *as_obj(load_asset(tmp_path / "in.stl").document, tmp_path / "a.obj"), process=False
    ).is_volume


@given(
    st.lists(st.lists(st.sampled_from([0.3, 0.5, 1]), min_size=3, max_size=9), min_size=1, max_size=4), st.booleans()
)
def test_polygons_are_put_together_as_they_were(shapes, has_midpoints):
    outlines = []
    for radii in shapes:
        turns = np.array(radii) * np.exp(2j * np.pi * np.arange(len(radii)) / len(radii))
        outline = (16 * np.c_[turns.real, turns.imag, 0 * turns.real]).round()
        midpoints = (outline + np.roll(outline, -1, 0)) / 2  # corners that lie on a line
        outlines.append(np.stack([midpoints, np.roll(outline, -1, 0)], 1).reshape(-1, 3) if has_midpoints else outline)
    sizes = [len(outline) for outline in outlines]
    polygons = np.split(np.arange(sum(sizes)), np.cumsum(sizes)[:-1])
    faces = triangulate(np.concatenate(outlines), polygons)
    rings = rings_of(faces, polygon_of_triangles(sizes))
    assert rings.sizes.tolist() == sizes and faces.ravel()[rings.corners].tolist() == list(range(sum(sizes)))


def test_a_polygon_that_has_come_apart_is_written_as_triangles():
    faces = np.array([[0, 1, 2], [0, 4, 3], [5, 6, 7], [5, 7, 8]])
    rings = rings_of(faces, np.array([0, 0, 1, 1]))
    assert rings.sizes.tolist() == [3, 3, 4] and faces.ravel()[rings.corners].tolist() == [0, 1, 2, 0, 4, 3, 5, 6, 7, 8]


@pytest.mark.parametrize("kind", ["obj", "off", "stl", "ply", "dae"])
def test_map_coordinates_keep_their_millimetres(tmp_path, kind, assert_valid):
    shape = truck().apply_scale(10).apply_translation(MAP_PLACE)
    rows = "\n".join(" ".join(map(repr, vertex)) for vertex in shape.vertices.tolist())
    path = tmp_path / f"in.{kind}"
    if kind == "ply":
        header = f"ply\nformat ascii 1.0\nelement vertex {len(shape.vertices)}\n"
        header += "".join(f"property double {axis}\n" for axis in "xyz")
        header += f"element face {len(shape.faces)}\nproperty list uchar int vertex_indices\nend_header\n"
        path.write_text(header + rows + "\n" + "".join(f"3 {a} {b} {c}\n" for a, b, c in shape.faces))
    elif kind == "dae":
        text = shape.export(file_type="dae").decode()
        path.write_text(re.sub(r"(<float_array[^>]*verts-array[^>]*>)[^<]*", rf"\g<1>{rows}", text))
    else:
        shape.export(path, file_type="stl_ascii" if kind == "stl" else kind)
    document = load_asset(path).document
    assert_valid(saved(document, tmp_path / "out.glb"))
    in_glb = trimesh.load(tmp_path / "out.glb", force="mesh", process=False).vertices
    for vertices in (in_glb, as_obj(document, tmp_path / "out.obj")[0]):
        assert cKDTree(vertices).query(shape.vertices)[0].max() < 1e-4


@pytest.mark.parametrize("face", ["f 1 2 3 4", " F\t1/1 2/1 3/1 4/1 # a quad"])
def test_an_objs_polygons_count_as_triangles_before_it_is_parsed(tmp_path, monkeypatch, face):
    monkeypatch.setitem(limits.LIMITS, "faces", 20)
    (tmp_path / "a.obj").write_text("v not a number\n" + f"{face}\n" * 11)
    with pytest.raises(InputError, match="over 20 faces"):
        load_asset(tmp_path / "a.obj")


def test_a_deep_usd_is_refused_with_its_own_limit(tmp_path):
    pytest.importorskip("pxr")
    (tmp_path / "a.usda").write_text("#usda 1.0\n" + 'def Xform "a" {\n' * 251 + "}\n" * 251)
    with pytest.raises(InputError, match="over 250 levels"):
        load_asset(tmp_path / "a.usda")
