"""Faults that users report of other tools."""

import copy

import numpy as np
import pytest
import trimesh
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from scenes import (
    BLUE,
    CREAM,
    RED,
    box,
    camera_for,
    colours_seen,
    degrees_off,
    photograph,
    plain,
    save,
    score,
    textured,
    truck,
    truck_paint,
)

import texbender
from texbender.assets.atlas import Atlas, Page
from texbender.assets.building import add_map
from texbender.assets.loading import load_asset
from texbender.assets.patch import Maps, patch
from texbender.assets.scene import flatten

SHAPE = truck()
CAMERA = camera_for(SHAPE, size=192)
PICTURE = photograph(SHAPE, CAMERA, truck_paint)


@pytest.fixture(scope="module")
def clean(tmp_path_factory):
    return textured(tmp_path_factory.mktemp("clean"), SHAPE, PICTURE)[0]


def test_usable_uvs_without_a_material_come_back_identical(clean, tmp_path):
    mesh = load_asset(clean).mesh
    bare = save(trimesh.Trimesh(mesh.vertices, mesh.faces, process=False), tmp_path / "bare.glb", mesh.uvs[0])
    path, _ = textured(tmp_path, None, PICTURE, mesh=bare, cameras=CAMERA)
    assert [uv.tobytes() for uv in load_asset(path).mesh.uvs] == [mesh.uvs[0].tobytes()]


@pytest.mark.parametrize(("scale", "z_up"), [(1000, True), (0.001, False)])
def test_units_place_and_axes_do_not_matter(clean, tmp_path, scale, z_up):
    matrix = trimesh.transformations.rotation_matrix(np.pi / 2 * z_up, [1, 0, 0]) @ np.diag([scale] * 3 + [1])
    matrix[:3, 3] = 40 * scale
    path, _ = textured(tmp_path, SHAPE.copy().apply_transform(matrix), PICTURE)
    before = load_asset(tmp_path / "out-in.glb").mesh
    after = load_asset(path)
    np.testing.assert_array_equal(after.mesh.vertices[after.mesh.faces], before.vertices[before.faces])
    after.document.json["nodes"][0]["matrix"] = np.linalg.inv(matrix).T.ravel().tolist()
    path.write_bytes(after.document.to_glb())
    for camera in (CAMERA, camera_for(SHAPE, azimuth=235)):
        assert score(path, camera, truck_paint) > min(score(clean, camera, truck_paint), 27) - 2


@pytest.mark.parametrize("alike", [True, False])
def test_instances_stay_shared_unless_the_picture_shows_them_apart(tmp_path, assert_valid, alike):
    asset = load_asset(save(box((1, 1, 1)), tmp_path / "one.glb"))
    asset.document.json["nodes"] = [{"mesh": 0, "name": str(x), "translation": [x, 0, 0]} for x in (-0.8, 0.8)]
    asset.document.json["scenes"][0]["nodes"] = [0, 1]
    (tmp_path / "two.glb").write_bytes(asset.document.to_glb())
    shape = trimesh.util.concatenate([box((1, 1, 1), (x, 0, 0)) for x in (-0.8, 0.8)])
    camera = camera_for(shape, 15, size=160)

    def paint(points):
        return np.where(points[:, :1] < 0, RED, RED if alike else BLUE)

    picture = photograph(shape, camera, paint)
    path, result = textured(tmp_path, None, picture, mesh=tmp_path / "two.glb", cameras=camera)
    merged, _ = textured(tmp_path, shape, picture, "merged", cameras=camera)
    assert [(node["name"], node["mesh"]) for node in result.document.json["nodes"]] == [
        ("-0.8", 0),
        ("0.8", int(not alike)),
    ]
    assert score(path, camera, paint) > score(merged, camera, paint) - 1 and bool(result.warnings) != alike
    assert_valid(path)


def test_a_white_matte_object_stays_white(tmp_path):
    path, result = textured(tmp_path, SHAPE, photograph(SHAPE, CAMERA, plain([0.9] * 3)), cameras=CAMERA)
    assert result.maps[0].base_colour.min() > 150 and not result.maps[0].metallic_roughness[..., 2].any()
    for camera in (CAMERA, camera_for(SHAPE, azimuth=235, elevation=-20)):
        assert np.quantile(colours_seen(path, camera)[1], 0.02) > 0.7


def test_many_faces_in_a_small_atlas_have_no_dark_seams(tmp_path):
    shape = trimesh.creation.uv_sphere(count=[226, 113])
    shape = trimesh.util.concatenate([shape, shape.copy().apply_translation((2.1, 0, 0))])
    camera = camera_for(shape, 10, size=128)
    picture = photograph(shape, camera, plain(CREAM), ambient=1)
    _, result = textured(tmp_path, shape, picture, cameras=camera, texture_size=128)
    assert len(shape.faces) > 200_000
    for level in range(5):
        assert np.asarray(Image.fromarray(result.maps[0].base_colour).reduce(1 << level))[..., 0].min() > 215


def test_a_messy_mesh_is_textured_like_the_clean_one(clean, tmp_path):
    faces = np.array(SHAPE.faces)
    faces[::3] = faces[::3, ::-1]
    faces = np.r_[faces[SHAPE.face_normals[:, 1] > -0.99], faces[:30], [[0, 0, 1], [2, 2, 2]]]
    path, _ = textured(tmp_path, trimesh.Trimesh(SHAPE.vertices, faces, process=False), PICTURE)
    for camera in (CAMERA, camera_for(SHAPE, azimuth=235)):
        assert score(path, camera, truck_paint) > min(score(clean, camera, truck_paint), 27) - 2


@pytest.mark.parametrize("missing", ["cut off", "hidden", "corner hidden"])
def test_a_partly_missing_object_is_found_and_the_rest_counts_as_unseen(tmp_path, missing):
    pixels = np.array(photograph(SHAPE, camera_for(SHAPE), truck_paint))
    if missing == "cut off":
        pixels = pixels[:, :165]
    else:
        pixels[np.s_[:, 135:160] if missing == "hidden" else np.s_[130:, 150:]] = 255, 0, 255, 0
    path, result = textured(tmp_path, SHAPE, Image.fromarray(pixels))
    view = result.report["views"][0]
    assert view["shows_mesh"] and degrees_off(view, CAMERA) < 4
    assert score(path, CAMERA, truck_paint) > 19


def test_an_exception_from_the_listener_stops_the_job(tmp_path):
    stages = []

    def interrupt(stage, fraction):
        stages.append(stage)
        if stage == "camera" and fraction:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        textured(tmp_path, SHAPE, PICTURE, on_progress=interrupt)
    assert stages[-1] == "camera" and not (tmp_path / "out.glb").exists()


def test_a_full_disk_leaves_every_earlier_file_whole(tmp_path, monkeypatch):
    _, result = textured(tmp_path, SHAPE, PICTURE, cameras=CAMERA, texture_size=64)
    for name in ("a.obj", "a.mtl"):
        (tmp_path / name).write_text("earlier")
    before = sorted(tmp_path.iterdir())
    calls = iter(range(2))
    monkeypatch.setattr("os.fsync", lambda _: next(calls, None) is not None or open("/dev/full", "wb", 0).write(b"x"))  # noqa: SIM115
    with pytest.raises(texbender.InputError, match="Cannot write"):
        result.save(tmp_path / "a.obj")
    assert (
        sorted(tmp_path.iterdir()) == before
        and (tmp_path / "a.obj").read_text() == (tmp_path / "a.mtl").read_text() == "earlier"
    )


EXTRAS = st.dictionaries(st.text(max_size=5), st.text(max_size=5) | st.integers(), max_size=3)


@given(EXTRAS, st.booleans(), st.booleans(), st.integers(0, 99))
def test_the_editor_changes_nothing_else(tmp_path_factory, extras, new_uvs, unknown_extension, seed):
    shape = box((1, 2, 3))
    random = np.random.default_rng(seed)

    def material(document):
        return {
            "name": "paint",
            "extras": extras,
            "occlusionTexture": add_map(document, random.integers(0, 255, (2, 2, 3), np.uint8)),
        }

    asset = load_asset(
        save(
            shape,
            tmp_path_factory.mktemp("editor") / "a.glb",
            random.random((8, 2)),
            material,
            _MINE=random.random((8, 4)),
        )
    )
    tree = asset.document.json
    tree["nodes"][0] |= {"extras": extras, "translation": random.random(3).tolist()}
    tree |= {"cameras": [{"type": "perspective", "extras": extras}], "extras": extras}
    if unknown_extension:
        tree |= {
            "extensionsUsed": ["VENDOR_x"],
            "extensions": {"VENDOR_x": {"bufferView": asset.document.add_view(b"mine")}},
        }
    before = copy.deepcopy(tree)
    mesh = flatten(asset.document)
    uv = random.random((12, 3, 2)).astype(np.float32) if new_uvs else mesh.uvs[0][mesh.faces]
    blank = np.zeros((4, 4, 3), np.uint8)
    after = patch(asset.document, Atlas(uv, [Page(mesh.placements, 4, new_uvs)]), [Maps(blank, blank)])
    assert tree == before and all(
        after.json.get(key) == before.get(key) for key in ("nodes", "scenes", "cameras", "extras", "extensions")
    )
    assert (after.json["materials"][0]["name"], after.json["materials"][0]["extras"]) == ("paint", extras)
    assert not unknown_extension or after.views[before["extensions"]["VENDOR_x"]["bufferView"]] == b"mine"

    def at_corners(document, name):
        primitive = document.json["meshes"][0]["primitives"][0]
        return document.stored(primitive["attributes"][name])[document.stored(primitive["indices"])[:, 0]].tobytes()

    occlusion = after.json["materials"][0]["occlusionTexture"]
    pairs = ("POSITION",) * 2, ("_MINE",) * 2, ("TEXCOORD_0", "_TEXCOORD_0" if new_uvs else "TEXCOORD_0")
    assert all(at_corners(asset.document, old) == at_corners(after, new) for old, new in pairs)
    assert new_uvs or (
        after.views[after.json["images"][after.json["textures"][occlusion["index"]]["source"]]["bufferView"]]
        in asset.document.views
    )
