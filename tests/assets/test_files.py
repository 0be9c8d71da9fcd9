import json

import numpy as np
import pytest
import trimesh
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from PIL import Image, ImageCms
from scenes import box, save

from texbender.assets.building import new_document
from texbender.assets.formats.gltf import read_gltf
from texbender.assets.loading import load_asset, open_asset
from texbender.assets.pictures import load_mask, load_picture
from texbender.assets.polygons import triangulate
from texbender.assets.topology import area_vectors
from texbender.errors import InputError
from texbender.files import atomic_path

OBJ = """mtllib my things.mtl
v 0 0 0
v 1 0 0
v 1 1 0
v 0 1 0
vt 0 0
vt 1 1
o left wing
usemtl a
f 1/1 2/1 3/2
usemtl b
f -4/1 -2/2 -1/2
o right
f 1 2 3 4
"""


@given(
    arrays(st.sampled_from(["i1", "u1", "<i2", "<u2", "<f4"]), st.tuples(st.integers(1, 9), st.integers(1, 4))),
    st.recursive(st.text() | st.integers(), lambda inner: st.dictionaries(st.text(), inner), max_leaves=5),
)
def test_accessors_and_unknown_json_survive_a_round_trip(values, extras):
    document = new_document()
    document.json["extensions"] = {"VENDOR_thing": extras}
    document.add_view(b"odd")
    index = document.add_accessor(values)
    again = read_gltf(document.to_glb(), None)
    assert again.stored(index).tobytes() == values.tobytes()
    assert again.json["extensions"] == {"VENDOR_thing": extras} and again.views[0] == b"odd"


@pytest.mark.parametrize("suffix", [".glb", ".obj", ".stl", ".ply"])
@given(data=st.data())
def test_damaged_files_load_or_give_a_plain_error(tmp_path_factory, suffix, data):
    whole = box((1, 2, 3)).export(file_type=suffix[1:])
    whole = bytearray(whole.encode() if isinstance(whole, str) else whole)
    whole[data.draw(st.integers(0, len(whole) - 1))] = data.draw(st.sampled_from(b"\x00-9 {e\xff"))
    path = tmp_path_factory.mktemp("damaged") / f"mesh{suffix}"
    path.write_bytes(whole[: data.draw(st.just(len(whole)) | st.integers(0, len(whole)))])
    try:
        mesh = open_asset(path).mesh
    except InputError as error:
        assert path.name in str(error)
    else:
        assert np.isfinite(mesh.vertices[mesh.faces]).all()


@pytest.mark.parametrize("suffix", [".glb", ".stl", ".ply"])
def test_a_truncated_file_is_refused(tmp_path, suffix):
    (tmp_path / f"cut{suffix}").write_bytes(trimesh.creation.icosphere(2).export(file_type=suffix[1:])[:-700])
    with pytest.raises(InputError, match=r"truncated|damaged"):
        load_asset(tmp_path / f"cut{suffix}")


@pytest.mark.parametrize("written", [OBJ.encode(), OBJ.replace("\n", "\r\n").replace("v ", "v\t").encode("utf-8-sig")])
def test_obj_keeps_objects_and_equal_looking_material_slots(tmp_path, written):
    (tmp_path / "Thing.OBJ").write_bytes(written)
    (tmp_path / "my things.mtl").write_text("newmtl a\nKd 1 0 0\nnewmtl b\nmap_Kd -s 1 1 1 C:\\art\\Red Map.PNG\n")
    Image.new("RGB", (2, 2), "red").save(tmp_path / "red map.png")
    asset = load_asset(tmp_path / "Thing.OBJ")
    assert [node["name"] for node in asset.document.json["nodes"]] == ["left wing", "right"]
    assert [material["name"] for material in asset.document.json["materials"]] == ["a", "b"]
    np.testing.assert_allclose(
        asset.mesh.attributes(np.arange(4), np.full((4, 3), 1 / 3))[:, :4], [[1, 0, 0, 0]] * 4, atol=1e-5
    )


@given(st.lists(st.floats(0.2, 1), min_size=4, max_size=14), st.booleans())
def test_polygons_keep_their_area_and_winding(radii, clockwise):
    angle = np.linspace(0, 2 * np.pi, len(radii), endpoint=False) * (-1 if clockwise else 1)
    points = np.c_[np.cos(angle), 0 * angle, np.sin(angle)] * np.array(radii)[:, None]
    areas = area_vectors(points[triangulate(points, [list(range(len(radii)))])])[:, 1]
    expected = np.cross(points, np.roll(points, -1, 0)).sum(0)[1] / 2
    assert len(areas) == len(radii) - 2
    assert areas.sum() == pytest.approx(expected) and np.abs(areas).sum() == pytest.approx(abs(expected))


@pytest.mark.parametrize("uri", ["../secret.bin", "http://127.0.0.1:9/mesh.bin"])
def test_references_stay_inside_the_files_folder(tmp_path, uri):
    (tmp_path / "secret.bin").write_bytes(b"1234")
    (tmp_path / "in").mkdir()
    (tmp_path / "in/a.gltf").write_text(json.dumps({"asset": {"version": "2.0"}, "buffers": [{"uri": uri}]}))
    with pytest.raises(InputError, match="outside its folder"):
        load_asset(tmp_path / "in/a.gltf")


def test_meshes_without_a_surface_are_refused(tmp_path):
    shape = box((1, 1, 1))
    (tmp_path / "points.obj").write_text("v 0 0 0\nv 1 0 0\n")
    shape.vertices[0, 0] = np.nan
    for path, cause in ((tmp_path / "points.obj", "point cloud"), (save(shape, tmp_path / "nan.glb"), "NaN")):
        with pytest.raises(InputError, match=cause):
            load_asset(path)


def test_pictures_are_read_as_a_viewer_shows_them(tmp_path):
    turned = Image.Exif()
    turned[0x0112] = 6
    Image.new("RGB", (40, 20)).save(tmp_path / "phone.jpg", exif=turned)
    assert load_picture(tmp_path / "phone.jpg").rgb.shape == (40, 20, 3)
    Image.fromarray(np.full((4, 4), 32896, np.uint16)).save(tmp_path / "deep.png")
    assert load_picture(tmp_path / "deep.png").rgb.max() == 128
    assert load_picture(Image.new("RGBA", (4, 4), (9, 9, 9, 254))).alpha is None


def test_masks_of_other_sizes_and_ranges_mean_the_same():
    picture = load_picture(Image.new("RGB", (40, 20)))
    ones = np.zeros((10, 20), np.uint8)
    ones[:, 10:] = 1
    mask = load_mask(Image.fromarray(ones), picture)
    assert mask.shape == (20, 40) and mask[:, :19].max() == 0 and mask[:, 21:].min() == 255
    with pytest.raises(InputError, match="not the shape"):
        load_mask(Image.fromarray(ones.T.copy()), picture)
    with pytest.raises(InputError, match="inverted"):
        load_mask(Image.fromarray(np.pad(0 * ones[2:-2, 2:-2], 2, constant_values=255)), picture)


def test_an_interrupted_write_leaves_the_earlier_file(tmp_path):
    (tmp_path / "out.glb").write_text("earlier")
    with pytest.raises(KeyboardInterrupt), atomic_path(tmp_path / "out.glb") as scratch:
        scratch.write_text("half")
        raise KeyboardInterrupt
    assert [path.read_text() for path in tmp_path.iterdir()] == ["earlier"]


@pytest.mark.parametrize(
    "name", ["cmyk.jpg", "lossless.webp", "a.avif", "palette.png", "profiled.png", "grey.tif", "faint.png"]
)
def test_any_encoding_of_a_picture_reads_alike(tmp_path, name):
    rgb = np.kron(np.array([[[200, 60, 40], [40, 90, 180]]], np.uint8), np.ones((32, 32, 1), np.uint8))
    image = Image.fromarray(rgb)
    options = {"quality": 98, "lossless": True}
    if name == "profiled.png":  # stored with red and blue exchanged, and a profile that says so
        profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
        options["icc_profile"] = profile.replace(b"rXYZ", b"?XYZ").replace(b"bXYZ", b"rXYZ").replace(b"?XYZ", b"bXYZ")
        image = Image.fromarray(rgb[..., ::-1].copy())
    elif name == "grey.tif":
        image = Image.fromarray(rgb[..., 0] / np.float32(255))
        rgb = rgb[..., :1]
        options = {}
    elif name == "faint.png":
        image.putalpha(Image.fromarray(np.where(rgb[..., 0] > 99, 40, 0).astype(np.uint8)))
    image.convert({"cmyk.jpg": "CMYK", "palette.png": "P"}.get(name), palette=Image.Palette.ADAPTIVE).save(
        tmp_path / name, **options
    )
    picture = load_picture(tmp_path / name)
    assert np.abs(picture.rgb.astype(int) - rgb).mean() < 2
    assert picture.alpha is None if name != "faint.png" else picture.alpha.max() == 255
