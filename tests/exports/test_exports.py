"""Each export opens in a reader that is not ours, and looks as the GLB does."""

import json
import locale
import shutil
import subprocess
from pathlib import Path

import lib3mf
import numpy as np
import pytest
import trimesh
from bpy_runner import run_in_blender
from PIL import Image
from pxr import Usd, UsdGeom, UsdValidation
from scenes import box, truck
from scipy.ndimage import gaussian_filter
from staging import Stage, paint, plane
from typer.testing import CliRunner

import texbender
from texbender.apps.cli import app
from texbender.arrays import to_bytes
from texbender.assets.box_unwrap import box_unwrap
from texbender.assets.building import add_map
from texbender.assets.loading import load_asset
from texbender.errors import InputError
from texbender.exports.threemf import keeping_locale
from texbender.renderers.rays import ray_caster

needs_blender = pytest.mark.skipif(not shutil.which("blender"), reason="needs Blender")
EXPORTS = {
    "web.glb": {"target": "web"},
    "webp.glb": {"target": "web", "image_format": "webp"},
    "a.obj": {},
    "a.usdz": {"target": "ar"},
    "a.3mf": {"target": "print"},
    "a.fbx": {},
    "unity.fbx": {"target": "unity"},
}
FROM_PRINTER = np.array([[1, 0, 0], [0, 0, -1], [0, 1, 0]]) / 1000


def mottled(seed, size=256, channels=3):
    noise = np.random.default_rng(seed).normal(size=(size, size, channels))
    return to_bytes(0.5 + 4 * gaussian_filter(noise, (6, 6, 0), mode="wrap") + 0.004 * noise)


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    """A textured ball with every map, a mirrored crate with a tinted and tiled texture, and a plain crate."""
    stage = Stage()
    document = stage.document
    ball = trimesh.creation.icosphere(3)
    uv = box_unwrap(ball.vertices, ball.faces, 256).reshape(-1, 2)
    ball.unmerge_vertices()
    bumps = add_map(document, np.full((4, 4, 3), (128, 160, 250), np.uint8))
    pbr = {"baseColorTexture": add_map(document, mottled(0)), "metallicRoughnessTexture": add_map(document, mottled(1))}
    shade = add_map(document, mottled(2, 64))
    material = {"name": "ball / 球", "pbrMetallicRoughness": pbr | {"metallicFactor": 0.5}}
    material |= {"normalTexture": bumps, "occlusionTexture": shade}
    stage.add("1 ball", ball, material, TEXCOORD_0=uv, NORMAL=ball.vertices)
    tinted = paint("tinted", (0.9, 0.5, 0.3, 1))
    document.declare("KHR_texture_transform")
    placing = {"extensions": {"KHR_texture_transform": {"scale": [2, 1], "offset": [0.1, 0.3]}}}
    tinted["pbrMetallicRoughness"]["baseColorTexture"] = add_map(document, mottled(3)) | placing
    crate = box((1, 1, 1), (2, 0.3, 0))
    stage.add("crate", crate, tinted, TEXCOORD_0=crate.vertices @ [[0.3, 0], [0, 0.3], [0.1, 0.2]])["scale"] = [
        -1,
        1,
        1,
    ]
    stage.add("crate", box((1, 2, 0.5), (2, 0, 0.4)), paint("plain", (0.1, 0.3, 0.6, 1)))
    stage.group("all")["scale"] = [0.05] * 3
    return stage.save(tmp_path_factory.mktemp("exports") / "source.glb")


@pytest.fixture(scope="module")
def exported(source):
    def made(name):
        if name.endswith(".fbx") and not shutil.which("blender"):
            pytest.skip("needs Blender")
        if not (path := source.with_name(name)).exists():
            texbender.export(source, path, **EXPORTS[name])
        return path

    return made


def seen(path, like, turn=None):
    """The attributes [P, 6] of the file at `path`, just under points all over the file `like`."""
    reference = load_asset(like).mesh
    face, weights = reference.scatter(np.arange(len(reference.faces)), 3000)
    corners = reference.vertices[reference.faces[face]]
    normals = np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0])
    normals *= 1e-3 * reference.radius / np.linalg.norm(normals, axis=1, keepdims=True)
    mesh = load_asset(path).mesh
    caster = ray_caster(mesh.vertices if turn is None else mesh.vertices @ turn, mesh.faces)
    hits = caster.cast(reference.points(face, weights) + normals, -normals)
    assert (hits.face >= 0).mean() > 0.998
    return mesh.attributes(hits.face, hits.weights)


def decibels(a, b):
    return -10 * np.log10(np.mean((a - b) ** 2) + 1e-12)


@pytest.mark.parametrize("name", EXPORTS)
def test_an_export_reads_back_with_the_same_look(source, exported, name):
    found = seen(exported(name), source, FROM_PRINTER if name.endswith("3mf") else None)
    wanted = seen(source, source)
    assert decibels(found[:, :3], wanted[:, :3]) > 38
    if name not in ("a.3mf", "unity.fbx"):
        assert decibels(found[:, 3:5], wanted[:, 3:5]) > 38


def decompressed(path, folder):
    """By glTF Transform and Google's decoder, as on a web page. The bpy wheel has no Draco."""
    subprocess.run(
        ["node", Path(__file__).parents[1] / "validator/decompress.js", path, folder / path.name], check=True
    )
    return folder / path.name


def test_blender_renders_each_export_as_it_does_the_glb(source, exported, tmp_path, assert_valid):
    names = [name for name in EXPORTS if not name.endswith("3mf")]
    paths = [decompressed(exported(name), tmp_path) if "web" in name else exported(name) for name in names]
    assert_valid(*paths[:2])
    found = run_in_blender(Path(__file__).with_name("open_in_blender.py"), tmp_path, source, *paths)

    def pictures(name):
        return np.stack([Image.open(tmp_path / f"{name}.{side}.png") for side in (1, -1)]) / 255

    wanted = pictures(source.name)
    inside = wanted[..., 3] == 1
    assert wanted[inside][:, :3].std() > 0.1
    for name in names:
        assert found[name] == found[source.name]
        assert decibels(pictures(name)[inside], wanted[inside]) > 35, name


@pytest.mark.parametrize("name", ["web.glb", "webp.glb"])
def test_the_web_file_is_valid_and_small(source, exported, assert_valid, name):
    assert_valid(exported(name))
    assert exported(name).stat().st_size < source.stat().st_size / 4
    assert len(trimesh.load(exported(name), force="mesh").faces) == len(load_asset(source).mesh.faces)


@pytest.mark.parametrize("image_format", ["jpeg", "webp"])
def test_a_palette_and_a_cut_out_survive_the_web(tmp_path, image_format):
    stage = Stage()
    random = np.random.default_rng(0)
    pixels = np.kron(random.integers(0, 256, (64, 64, 4), np.uint8), np.ones((2, 2, 1), np.uint8))
    for number, image in enumerate((pixels, pixels[..., :3])):
        shape = trimesh.creation.icosphere(1).apply_translation((3 * number, 0, 0))
        shape.unmerge_vertices()
        material = paint("a", (1, 1, 1, 1), alphaMode="BLEND")
        material["pbrMetallicRoughness"]["baseColorTexture"] = add_map(stage.document, image)
        stage.add("a", shape, material, TEXCOORD_0=np.repeat(random.integers(0, 64, (80, 2)) + 0.5, 3, 0) / 64)
    source = stage.save(tmp_path / "in.glb")
    texbender.export(source, tmp_path / "web.glb", target="web", image_format=image_format)
    assert decibels(seen(tmp_path / "web.glb", source), seen(source, source)) > 40


def test_rigs_keep_their_skins_and_morphs_on_the_web(shared, tmp_path, assert_valid):
    checked = 0
    (tmp_path / "plain").mkdir()
    for path in sorted((shared / "assets").glob("formats*/**/*.gl[bt]*")):
        if b'"skins"' not in path.read_bytes() and b'"targets"' not in path.read_bytes():
            continue
        before = load_asset(path)
        texbender.export(before, tmp_path / "web.glb", target="web")
        after = load_asset(tmp_path / "web.glb")
        np.testing.assert_allclose(after.mesh.bounds, before.mesh.bounds, atol=1e-3 * before.mesh.radius)
        assert len(after.document.json.get("animations", [])) == len(before.document.json.get("animations", []))
        assert_valid(tmp_path / "web.glb", decompressed(tmp_path / "web.glb", tmp_path / "plain"))
        checked += 1
    assert checked > 1


def test_usds_validators_pass_the_package(exported):
    stage = Usd.Stage.Open(str(exported("a.usdz")))
    validators = UsdValidation.ValidationRegistry().GetOrLoadAllValidators()
    assert len(validators) > 10
    assert [error.GetMessage() for error in UsdValidation.ValidationContext(validators).Validate(stage)] == []
    assert (UsdGeom.GetStageUpAxis(stage), UsdGeom.GetStageMetersPerUnit(stage)) == ("Y", 1)


def test_writing_3mf_leaves_the_locale_alone(source, tmp_path):
    with keeping_locale():
        before = locale.setlocale(locale.LC_CTYPE, "C.UTF-8")
        texbender.export(source, tmp_path / "toy.3mf")
        assert locale.setlocale(locale.LC_CTYPE) == before


@keeping_locale()
def strictly_read(path):
    model = lib3mf.get_wrapper().CreateModel()
    reader = model.QueryReader("3mf")
    reader.SetStrictModeActive(True)
    reader.ReadFromFile(str(path))
    assert reader.GetWarningCount() == 0
    objects = model.GetMeshObjects()
    assert objects.Count() == 1 and objects.MoveNext()
    solid = objects.GetCurrentMeshObject()
    return solid.IsManifoldAndOriented(), np.array([list(vertex.Coordinates) for vertex in solid.GetVertices()])


def test_the_print_is_a_solid_with_z_up_in_millimetres(exported):
    is_solid, vertices = strictly_read(exported("a.3mf"))
    assert is_solid
    np.testing.assert_allclose([vertices.min(0), vertices.max(0)], [[-125, -50, -50], [125, 50, 50]], atol=0.01)


def test_a_printers_file_keeps_its_numbers_through_a_glb_and_gets_its_true_size_in_ar(tmp_path):
    shape = box((10, 20, 60))
    shape.export(tmp_path / "in.stl")
    texbender.export(tmp_path / "in.stl", tmp_path / "a.glb")
    assert texbender.export(tmp_path / "a.glb", tmp_path / "a.3mf") == []
    np.testing.assert_allclose(np.ptp(strictly_read(tmp_path / "a.3mf")[1], axis=0), [10, 20, 60])
    texbender.export(tmp_path / "a.3mf", tmp_path / "a.usdz")
    texbender.export(tmp_path / "in.stl", tmp_path / "b.usdz", up="z", unit="mm")
    for name in ("a.usdz", "b.usdz"):
        np.testing.assert_allclose(np.ptp(load_asset(tmp_path / name).mesh.bounds, axis=0), [0.01, 0.06, 0.02], 1e-5)


@pytest.mark.parametrize("name", ["a.usdz", "a.3mf", "web.glb"])
def test_the_same_mesh_gives_the_same_file(source, exported, tmp_path, name):
    texbender.export(source, tmp_path / name, **EXPORTS[name])
    assert (tmp_path / name).read_bytes() == exported(name).read_bytes()


@pytest.mark.parametrize("name", ["a.usdz", "a.3mf"])
def test_vertex_colours_become_a_texture_where_they_would_not_show(tmp_path, name):
    stage = Stage()
    ball = trimesh.creation.icosphere(2)
    stage.add("scan", ball, COLOR_0=ball.vertices / 2 + 0.5)
    source = stage.save(tmp_path / "in.glb")
    texbender.export(source, tmp_path / name)
    found = seen(tmp_path / name, source, FROM_PRINTER if name.endswith("3mf") else None)
    assert decibels(found[:, :3], seen(source, source)[:, :3]) > 40


@keeping_locale()
def test_a_3mf_of_another_program_keeps_its_corner_colours(tmp_path):
    wrapper = lib3mf.get_wrapper()
    model = wrapper.CreateModel()
    solid = model.AddMeshObject()
    shape = box((1, 1, 1))
    solid.SetGeometry(
        [lib3mf.Position(tuple(vertex)) for vertex in shape.vertices.tolist()],
        [lib3mf.Triangle(tuple(face)) for face in shape.faces.tolist()],
    )
    group = model.AddColorGroup()
    entries = tuple(group.AddColor(lib3mf.Color(*rgb, 255)) for rgb in (255 * np.eye(3, dtype=int)).tolist())
    solid.SetAllTriangleProperties([lib3mf.TriangleProperties(group.GetUniqueResourceID(), entries)] * 12)
    model.AddBuildItem(solid, wrapper.GetIdentityTransform())
    model.QueryWriter("3mf").WriteToFile(str(tmp_path / "a.3mf"))
    asset = load_asset(tmp_path / "a.3mf")
    assert not asset.warnings
    np.testing.assert_allclose(asset.mesh.attributes(np.zeros(3, int), np.eye(3))[:, :3], np.eye(3), atol=1e-5)


def test_engines_get_their_own_packing_names_and_normal_convention(source, tmp_path):
    texbender.export(source, tmp_path / "Toy.glb", target="unity")
    texbender.export(source, tmp_path / "SM_Toy.glb", target="unreal")

    def read(name):
        return np.asarray(Image.open(tmp_path / f"{name}.png"), int)

    occlusion = np.asarray(Image.fromarray(mottled(2, 64)[..., 0]).resize((256, 256), Image.Resampling.BILINEAR))
    roughness = mottled(1)[..., 1]
    metallic = mottled(1)[..., 2] / 2
    np.testing.assert_allclose(read("T_Toy_ball__ORM"), np.dstack([occlusion, roughness, metallic]), atol=1)
    mask = read("Toy_ball__MaskMap")
    np.testing.assert_allclose(mask[..., [0, 1, 3]], np.dstack([metallic, occlusion, 255 - roughness]), atol=1)
    assert read("Toy_ball__NormalMap")[0, 0].tolist() == [128, 160, 250]
    assert read("T_Toy_ball__N")[0, 0].tolist() == [128, 95, 250]
    assert (read("T_Toy_ball__BC") == mottled(0)).all() and read("Toy_plain_BaseMap")[0, 0].tolist() == [89, 149, 203]


@needs_blender
def test_an_fbx_keeps_a_rig(shared, tmp_path):
    path = next(p for p in sorted((shared / "assets").glob("formats*/**/*.glb")) if b'"skins"' in p.read_bytes())
    before = load_asset(path)
    texbender.export(before, tmp_path / "a.fbx")
    after = load_asset(tmp_path / "a.fbx")
    assert after.document.json["skins"] and len(after.mesh.faces) == len(before.mesh.faces)
    assert bool(after.document.json.get("animations")) == bool(before.document.json.get("animations"))


def test_occlusion_is_the_share_of_the_sky_that_is_seen(tmp_path, assert_valid):
    """At the foot of a wall, half is hidden; 1.9 away, the wall's view factor is 0.198. The floor hides nothing."""
    stage = Stage()
    stage.add("shelf", box((2, 0.5, 2), (0, -0.25, 0)), paint("red", (1, 0, 0, 1)))
    stage.add("wall", box((0.02, 4, 4), (-1.01, 1.9, 0)), paint("grey"))
    stage.add("Floor", plane(100, -0.5), 0)
    texbender.export(stage.save(tmp_path / "in.glb"), tmp_path / "a.glb", occlusion=True)
    assert_valid(tmp_path / "a.glb")
    mesh = load_asset(tmp_path / "a.glb").mesh
    origins = np.array([[-0.97, 0.5, 0], [0.9, 0.5, 0], [-2, 1, 0], [9, 1, 0]])
    hits = ray_caster(mesh.vertices, mesh.faces).cast(
        origins, np.array([[0, -1, 0], [0, -1, 0], [1, 0, 0], [0, -1, 0]])
    )
    textures = [mesh.materials[number].textures.get("occlusion") for number in mesh.face_material[hits.face]]
    found = [mesh.sampled(textures[n], hits.face[[n]], hits.weights[[n]])[0, 0] for n in range(3)]
    np.testing.assert_allclose(found, [0.5, 0.802, 1], atol=0.02)
    assert textures[3] is None and mesh.attributes(hits.face, hits.weights)[0, :3].round().tolist() == [1, 0, 0]


@pytest.mark.parametrize("up", ["z", "-y", "x", (1, 1, 0)])
def test_up_turns_a_node_and_no_vertex(tmp_path, assert_valid, up):
    stage = Stage()
    direction = np.array({"z": (0, 0, 1), "-y": (0, -1, 0), "x": (1, 0, 0)}.get(up, up))
    stage.add("a", box((0.1, 0.1, 0.1), 5 * direction / np.linalg.norm(direction)))
    stage.tree["scenes"].append({"nodes": [0]})
    texbender.export(stage.save(tmp_path / "in.glb"), tmp_path / "a.glb", up=up)
    assert_valid(tmp_path / "a.glb")
    asset = load_asset(tmp_path / "a.glb")
    np.testing.assert_allclose(asset.mesh.centre, [0, 5, 0], atol=1e-5)
    assert asset.document.views == stage.document.views


def test_what_a_format_cannot_hold_is_named(source, tmp_path):
    stage = Stage()
    stage.add("a", truck(), paint("a", emissiveFactor=[1, 0, 0], extensions={"KHR_materials_clearcoat": {}}))
    stage.tree["cameras"] = [{"type": "perspective", "perspective": {"yfov": 1, "znear": 1}}]
    path = stage.save(tmp_path / "in.glb")
    assert texbender.export(path, tmp_path / "a.usdz") == [
        "USDZ cannot hold the mesh's cameras, KHR_materials_clearcoat. Write .glb to keep them."
    ]
    lost, size = texbender.export(path, tmp_path / "a.3mf")
    assert "cameras, emission, KHR" in lost and "1,800 mm" in size
    assert "metallic and roughness maps, normal maps, occlusion maps" in texbender.export(source, tmp_path / "b.3mf")[0]


def test_bad_requests_are_refused_and_nothing_is_lost(source, tmp_path, monkeypatch):
    monkeypatch.setenv("TEXBENDER_BLENDER", str(tmp_path / "absent"))
    for output, options, cause in [
        (source, {}, "one of the inputs"),
        (tmp_path / "a.glb", {"target": "ar"}, "must end in .usdz"),
        (tmp_path / "a.stl", {}, "must end in .glb or"),
        (tmp_path / "a.glb", {"target": "vr"}, "must be one of web"),
        (tmp_path / "a.glb", {"up": (0, 0, 0)}, "up must be"),
        (tmp_path / "a.glb", {"image_format": "webp"}, "goes with --for web"),
        (tmp_path / "a.fbx", {}, "closed format, so writing it needs Blender"),
    ]:
        with pytest.raises(InputError, match=cause):
            texbender.export(source, output, **options)
    assert not list(tmp_path.iterdir())
    (mine := tmp_path / "T_a_plain_BC.png").write_text("mine")
    texbender.export(source, tmp_path / "a.glb", target="unreal")
    assert mine.read_text() == "mine" and (tmp_path / "T_a_2_plain_BC.png").exists()


def test_the_commands_export_and_render_a_sheet(source, tmp_path):
    def run(*words):
        assert CliRunner().invoke(app, list(map(str, words)), catch_exceptions=False).exit_code == 0

    run("export", source, "-o", tmp_path / "a.gltf", "--for", "web", "--up", "-x", "--image-format", "webp")
    assert "EXT_texture_webp" in json.loads((tmp_path / "a.gltf").read_text())["extensionsRequired"]
    look = ["--size", "48", "--channel", "base_color"]
    run("render", source, "-o", tmp_path / "sheet.png", "--sheet", *look)
    run(
        "render",
        source,
        "-o",
        tmp_path / "left.png",
        "--azimuth",
        "270",
        "--elevation",
        "0",
        *look,
        "--save-camera",
        tmp_path / "left.json",
    )
    left = np.asarray(Image.open(tmp_path / "left.png"))
    sheet = np.asarray(Image.open(tmp_path / "sheet.png"))
    solid = left[..., 3] == 255
    assert sheet.shape == (96, 144, 3) and solid.any() and (sheet[48:, :48][solid] == left[solid][:, :3]).all()
    again = texbender.render(source, camera=tmp_path / "left.json", channel="base_color")
    np.testing.assert_allclose(np.asarray(again), left, atol=1)
