"""`existing="match"` and `"keep"`, on a lumpy ball with blots of colour all round."""

import io

import numpy as np
import pytest
import trimesh
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageDraw
from scenes import camera_for, colours_seen, degrees_off, photograph, psnr, save, score, truck, truck_paint
from staging import Stage, paint
from typer.testing import CliRunner

import texbender
from texbender.apps.cli import app
from texbender.arrays import interpolate, to_bytes, to_linear, to_srgb
from texbender.assets.box_unwrap import box_unwrap
from texbender.assets.building import add_map
from texbender.assets.loading import load_asset
from texbender.assets.texels import nearest_texels, rasterise_uv
from texbender.texturing.existing.recolouring import ColourTransfer

SIZE = 256
MAGENTA = (255, 0, 255)
BALL = trimesh.creation.icosphere(3)
BALL.vertices *= [1, 0.8, 0.65] * (1 + 0.08 * np.sin(3 * BALL.vertices[:, [1]] + 2 * BALL.vertices[:, [0]] + 1))
FRONT, BEHIND = camera_for(BALL, 20, 15, size=160), camera_for(BALL, 200, -15, size=96)
BLOTS = trimesh.sample.sample_surface_even(BALL, 40, seed=0)[0]
PALETTE = to_linear(np.array([[0.75, 0.25, 0.2], [0.2, 0.35, 0.7], [0.2, 0.2, 0.2]]))


def blotted(points):
    distance = np.linalg.norm(points[:, None] - BLOTS, axis=2)
    return np.where(distance.min(1, keepdims=True) < 0.14, PALETTE[distance.argmin(1) % 3], [0.6, 0.55, 0.35])


def drifted(points):
    return to_linear(to_srgb(blotted(points)) @ np.array([[0.7, 0.1, 0.1], [0, 0.8, 0.1], [0, 0.05, 0.9]]) + 0.04)


PICTURE = photograph(BALL, FRONT, blotted, smooth=True, ambient=0.7)


def mapped(path, colours, **pbr):
    """The ball, with `colours` as a map, and with normal and metallic-roughness maps."""
    uv = box_unwrap(BALL.vertices, BALL.faces, SIZE)
    texels = rasterise_uv(uv, np.arange(len(uv)), SIZE)
    pixels = to_bytes(to_srgb(colours(interpolate(BALL.triangles[texels.face], texels.weights))))
    stage = Stage()
    finish, bumps = (
        add_map(stage.document, np.full((4, 4, 3), own, np.uint8)) for own in ((0, 70, 250), (128, 140, 250))
    )
    pbr = pbr or {"metallicRoughnessTexture": finish}
    pbr["baseColorTexture"] = add_map(stage.document, pixels[nearest_texels(texels.index, SIZE)])
    shape = BALL.copy()
    shape.unmerge_vertices()
    normals = BALL.vertex_normals[BALL.faces].reshape(-1, 3)
    material = {"pbrMetallicRoughness": pbr, "normalTexture": bumps}
    stage.add("ball", shape, material, TEXCOORD_0=uv.reshape(-1, 2), NORMAL=normals)
    return stage.save(path)


def map_of(path, name="base_colour"):
    return load_asset(path).mesh.materials[0].textures[name].pixels[..., :3].astype(int)


def run(*words):
    outcome = CliRunner().invoke(app, list(map(str, words)), catch_exceptions=False)
    assert outcome.exit_code == 0
    return outcome.output


@pytest.fixture(scope="module")
def old(tmp_path_factory):
    return mapped(tmp_path_factory.mktemp("existing") / "old.glb", drifted)


@pytest.fixture(scope="module")
def session(old):
    session = texbender.Session(old, existing="match", texture_size=SIZE)
    session.add(PICTURE)
    return session


def test_match_recolours_the_back_and_keeps_the_other_maps(session, old, tmp_path, assert_valid):
    result = session.texture()
    result.save(out := tmp_path / "out.glb", maps=tmp_path)
    assert degrees_off(result.report["views"][0], FRONT) < 2
    assert score(out, FRONT, blotted) > 25 and score(out, BEHIND, blotted) > score(old, BEHIND, blotted) + 3
    for name in ("normal", "metallic_roughness"):
        assert (map_of(out, name) == map_of(old, name)).all()
    shares = result.report["surface"]
    assert shares["kept"] > 0.5 and shares["seen"] > 0.2 and shares["copied"] == shares["invented"] == 0
    provenance = np.asarray(Image.open(tmp_path / "provenance.png"))
    assert provenance[..., 1:].max() <= 1 and 0.4 < (provenance[..., 0] == 0).mean() < 0.8
    assert_valid(out)


def test_replace_offers_match_only_for_the_same_object(old, tmp_path):
    def offers(mesh):
        notes = []
        report = texbender.texture(mesh, PICTURE, cameras=FRONT, texture_size=64, on_note=notes.append).report
        assert report["could_match"] == any("--existing match" in note for note in notes)
        return report["could_match"]

    assert offers(old) and not offers(mapped(tmp_path / "other.glb", lambda points: blotted(-points)))


def test_a_metallic_factor_that_was_left_out_gives_way_to_the_picture(tmp_path):
    mesh = mapped(tmp_path / "in.glb", drifted, roughnessFactor=1.0)
    result = texbender.texture(mesh, PICTURE, cameras=FRONT, existing="match", texture_size=64)
    assert result.report["finish"]["kept"] is False and result.maps[0].metallic_roughness[..., 2].max() < 30


def test_vertex_colours_tell_the_pose_of_a_sphere_on_its_side(tmp_path):
    def colours(points):
        return blotted(points * [1, 0.8, 0.65])

    sphere = trimesh.creation.icosphere(4)
    camera = camera_for(sphere, 130, 40, size=128, roll=100)
    mesh = save(sphere, tmp_path / "in.glb", COLOR_0=colours(sphere.vertices) * [0.7, 0.9, 1])
    picture = photograph(sphere, camera, colours, smooth=True, ambient=0.7)
    (view,) = texbender.texture(mesh, picture, existing="match", texture_size=64).report["views"]
    assert view["shows_mesh"] and degrees_off(view, camera) < 4


def test_a_detail_that_the_old_texture_has_elsewhere_is_brought_into_register(tmp_path):
    def displaced(points):
        return blotted(points + 0.05 * np.sin(2 * points[:, [1, 0, 2]] + 1))

    mesh = mapped(tmp_path / "in.glb", displaced)
    result = texbender.texture(mesh, PICTURE, cameras=FRONT, existing="match", texture_size=SIZE)
    result.save(tmp_path / "out.glb")
    assert result.report["views"][0]["warped"]
    assert score(tmp_path / "out.glb", FRONT, displaced) > score(tmp_path / "out.glb", FRONT, blotted) + 2


def test_a_picture_of_something_else_leaves_the_old_texture(session, old, tmp_path):
    other = session.copy()
    other.remove(PICTURE)
    other.add(photograph(truck(), camera_for(truck(), size=128), truck_paint))
    result = other.texture()
    result.save(tmp_path / "out.glb")
    assert not result.report["views"][0]["shows_mesh"] and "left as it is" in " ".join(result.warnings)
    assert psnr(colours_seen(tmp_path / "out.glb", BEHIND)[1], colours_seen(old, BEHIND)[1]) > 35


@given(st.integers(0, 1000))
def test_the_transfer_undoes_a_drift_in_spite_of_outliers(seed):
    random = np.random.default_rng(seed)
    true = random.uniform(0.2, 0.8, (400, 3))
    old = (true @ (np.eye(3) + random.normal(0, 0.05, (3, 3)))) ** random.uniform(0.8, 1.25)
    shown = np.r_[random.uniform(size=(30, 3)), true[30:]]
    assert np.abs(ColourTransfer.fit(old, shown, np.ones(400))(old) - true).mean() < 0.015


def dotted(mesh, folder, channel, name="view.png"):
    """Render the mesh and paint a dot on that, as a user would. Returns the arguments that give it back."""
    camera = folder / "view.json"
    run("render", mesh, "-o", folder / "view.png", "--channel", channel, "--size", 192, "--save-camera", camera)
    picture = Image.open(folder / "view.png")
    ImageDraw.Draw(picture).ellipse((90, 80, 102, 92), MAGENTA)
    if name.endswith(".jpg"):
        picture = Image.alpha_composite(Image.new("RGBA", picture.size, "white"), picture).convert("RGB")
    picture.save(folder / name, quality=92)
    return folder / name, "--camera", camera, "--existing", "keep", "-o", folder / "out.glb"


@pytest.mark.parametrize(
    ("channel", "name"), [("base_color", "view.png"), ("shaded", "view.png"), ("base_color", "view.jpg")]
)
def test_a_dot_changes_no_texel_far_from_it(old, tmp_path, channel, name):
    run("texture", old, *dotted(old, tmp_path, channel, name), "--maps", tmp_path)
    before, after = map_of(old), map_of(tmp_path / "out.glb")
    mesh = load_asset(old).mesh
    texels = rasterise_uv(mesh.uvs[0][mesh.faces], np.arange(len(mesh.faces)), SIZE)
    camera = texbender.Camera.load(tmp_path / "view.json")
    points = mesh.points(texels.face, texels.weights)
    away = np.linalg.norm(camera.project(points)[:, :2] - [96, 86], axis=1)
    away[points @ camera.position < 0] = np.inf
    is_changed = (before != after).any(2).ravel()[texels.index]
    # A texel is about a pixel wide, the dot's radius is 6.5, and a JPEG smears colour over a block of 16.
    assert away[is_changed].max() < (8 if name.endswith(".png") else 18)
    assert (before != after).any(2).sum() < 2 * is_changed.sum()
    dot = after.reshape(-1, 3)[texels.index[away < 4]]
    assert np.abs(dot - MAGENTA).max() <= (1 if (channel, name) == ("base_color", "view.png") else 60)
    assert (np.asarray(Image.open(tmp_path / "provenance.png")).any(2) >= (before != after).any(2)).all()
    assert (map_of(tmp_path / "out.glb", "metallic_roughness") == map_of(old, "metallic_roughness")).all()


def test_a_render_that_comes_back_unpainted_changes_nothing(old):
    render = texbender.render(old, camera=FRONT, channel="base_color")
    result = texbender.texture(old, render, cameras=FRONT, existing="keep")
    assert result.to_glb() == load_asset(old).document.to_glb() and "change nothing" in result.warnings[0]


def test_a_dot_on_plain_materials_leaves_their_colours_and_the_other_parts(tmp_path, assert_valid):
    stage = Stage()
    stage.add("ball", BALL, paint("green", (0.1, 0.5, 0.2, 1)))
    stage.add("foot", trimesh.creation.box((0.3, 0.3, 0.3)).apply_translation((0, -0.8, 0)), paint("grey"))
    mesh = stage.save(tmp_path / "in.glb")
    run("texture", mesh, *dotted(mesh, tmp_path, "base_color"), "--texture-size", 128)
    before, after = (colours_seen(path, BEHIND)[1] for path in (mesh, tmp_path / "out.glb"))
    np.testing.assert_allclose(to_srgb(after), to_srgb(before), atol=0.6 / 255)
    assert paint("grey") in load_asset(tmp_path / "out.glb").document.json["materials"]
    assert (colours_seen(tmp_path / "out.glb", FRONT)[1][:, 0] > 0.9).any()
    assert_valid(tmp_path / "out.glb")


def test_keep_takes_just_the_masked_part_of_a_lit_picture(old, tmp_path):
    mask = np.asarray(PICTURE)[..., 3].copy()
    mask[:, 80:] = 0
    result = texbender.texture(old, PICTURE, masks=mask, cameras=FRONT, existing="keep")
    result.save(tmp_path / "out.glb")
    (points, before), (_, after) = (colours_seen(path, FRONT) for path in (old, tmp_path / "out.glb"))
    column = FRONT.project(points)[:, 0]
    assert (before == after)[column > 84].all() and (before != after).any(1)[column < 76].mean() > 0.8
    assert (colours_seen(old, BEHIND)[1] == colours_seen(tmp_path / "out.glb", BEHIND)[1]).all(1).mean() > 0.97
    assert Image.open(io.BytesIO(result.map_files()["base_color.png"])).size == (SIZE, SIZE)


def test_a_model_is_refused_since_the_old_texture_takes_its_place(old):
    with pytest.raises(texbender.InputError, match="takes the model's place"):
        texbender.texture(old, PICTURE, existing="match", model="mini")
