import json
import shutil

import numpy as np
import pytest
import torch
import trimesh
from hypothesis import given
from hypothesis import strategies as st
from scenes import box, save

import texbender
from texbender.arrays import to_srgb
from texbender.assets.building import add_map
from texbender.assets.loading import load_asset
from texbender.datasets.cameras import camera_of, conditioning_frames
from texbender.datasets.layout import load_arrays, read_manifest, save_arrays
from texbender.datasets.recipe import read_recipe
from texbender.jobs.tables import read_table, write_table
from texbender.renderers.rig import Rig, load_rig
from texbender.voxels.crossings import Occupancy
from texbender.voxels.frame import to_grid, to_model_frame
from texbender.voxels.pbr import Contributions, gltf_attributes


def assert_consistent(folder, model):
    dataset = texbender.Dataset(folder)
    dataset.require(model)
    for example in (dataset[0], dataset[-1]):
        x_1 = model.texture_scale.apply(example.latents[2])
        for number in range(len(example.cameras)):
            operator = example.operator(number, model, dataset.rig)
            frame = operator.views[0].render(operator.decode(x_1))
            assert 0.01 < frame.alpha.mean() < 0.9
            assert (frame.colour - example.view(number)).abs().max() <= 1.01 / 255


def test_h_of_a_stored_latent_reproduces_the_stored_view(built, tiny):
    assert_consistent(built, tiny(resolution=32))


def test_the_layout_is_trellis2s(built, table):
    row = table(built / "metadata.csv")["3.glb"]
    latent = np.load(built / "pbr_latents" / "tex_enc_next_dc_f16c32_fp16_32" / f"{row['sha256']}.npz")
    assert (latent["feats"].dtype, latent["coords"].dtype) == (np.float32, np.uint8)
    assert len(latent["coords"]) == int(row["pbr_latent_tokens"]) and row["cond_rendered"] == "True"
    transforms = json.loads((built / "renders_cond" / row["sha256"] / "transforms.json").read_text())
    assert transforms.keys() == {"aabb", "scale", "offset", "frames"}
    assert transforms["frames"][2].keys() == {"file_path", "envmap_path", "camera_angle_x", "transform_matrix"}


def test_another_model_or_rig_is_refused(built, tiny):
    dataset = texbender.Dataset(built)
    model = tiny(resolution=32)
    with pytest.raises(texbender.InputError, match="another rig"):
        dataset.require(model, Rig(load_rig().settings.model_copy(update={"tone": "aces"}), load_rig().environment))
    model.decoder.output_layer.weight.data = model.decoder.output_layer.weight + 1
    with pytest.raises(texbender.InputError, match="another model"):
        dataset.require(model)


def test_version_1_manifests_open_and_later_ones_are_refused(tmp_path):
    stored = {"format_version": 1, "resolution": 64, "max_tokens": 8192, "test_share": 0.1, "seed": 0}
    stored |= {
        "model": {"digest": "0", "shape_encoder": "a", "texture_encoder": "b"},
        "views": {"count": 4, "size": 128, "rig": "0"},
    }
    (tmp_path / "manifest.json").write_text(json.dumps(stored))
    assert read_manifest(tmp_path).model_dump() == stored
    (tmp_path / "manifest.json").write_text(json.dumps(stored | {"format_version": 2}))
    with pytest.raises(texbender.InputError, match="newer TexBender"):
        read_manifest(tmp_path)


def test_the_preview_rigs_digest_holds_for_stored_sets_and_adapters():
    assert load_rig("preview").digest == "2a1d45304c5c9435"


def test_an_upstream_set_keeps_its_latents_and_gets_new_views(built, meshes, small, shared, tiny, tmp_path, table):
    theirs = tmp_path / "theirs"
    for name in ("shape_latents", "pbr_latents"):
        shutil.copytree(built / name, theirs / name)
    shutil.copytree(meshes, theirs / "raw")
    (theirs / "raw" / "9.glb").unlink()
    write_table(
        theirs / "metadata.csv",
        ["sha256", "file_identifier", "split"],
        [r | {"split": "test"} for r in table(built / "metadata.csv").values()],
    )
    for path in theirs.glob("pbr_latents/*/*.npz"):
        stored = load_arrays(path)
        save_arrays(path, coords=stored["coords"], feats=stored["feats"] + 0.5)
    paper = {"rig": "paper", "light": shared / "assets" / "hdri" / "forest.exr"}
    summary = texbender.build_dataset(theirs, tmp_path / "ours", workers=1, **small | paper)
    assert (summary.splits, summary.failed) == ({"test": 9}, 1)
    example = texbender.Dataset(tmp_path / "ours")[0]
    np.testing.assert_array_equal(
        example.latents[2], load_arrays(next(theirs.glob(f"pbr_latents/*/{example.sha256}.npz")))["feats"]
    )
    assert_consistent(tmp_path / "ours", tiny(resolution=32))


def test_splits_hold_as_the_set_grows_and_duplicates_never_straddle_them(meshes, tmp_path, table):
    def splits(**options):
        texbender.build_dataset(
            tmp_path / "in", tmp_path / "out", until="voxels", resolution=32, test_share=0.5, workers=1, **options
        )
        return {name: row["split"] for name, row in table(tmp_path / "out" / "metadata.csv").items()}

    shutil.copytree(meshes, tmp_path / "in")
    few = splits(limit=5)
    for number in range(10):
        copy = trimesh.load_mesh(meshes / f"{number}.glb").apply_scale(37).apply_translation([5, 1, 2])
        save(
            copy.apply_transform(trimesh.transformations.rotation_matrix(np.pi / 2, [0, 1, 0])),
            tmp_path / "in" / f"copy{number}.glb",
        )
    many = splits()
    assert few.items() <= many.items() and set(many.values()) == {"train", "test"}
    assert all(many[f"{number}.glb"] == many[f"copy{number}.glb"] for number in range(10))
    (tmp_path / "in" / "metadata.csv").write_text(
        "My meshes\n\nFile ; Split\r\n.\\1.GLB;Test\r\ncopy1.glb;train\r\n2.glb;val\r\n;\r\n", "utf-8-sig"
    )
    given = splits()
    assert (given["1.glb"], "copy1.glb" in given) == ("test", False)
    assert "duplicate" in table(tmp_path / "out" / "skipped.csv")["copy1.glb"]["reason"]


def test_materials_are_read_as_gltf_defines_them(tmp_path):
    def material(document):
        halves = np.array([[[255, 255, 255, 255]] * 32 + [[255, 0, 0, 40]] * 32] * 64, np.uint8)
        shifted = add_map(document, halves) | {"extensions": {"KHR_texture_transform": {"offset": [0.5, 0]}}}
        pbr = {
            "baseColorTexture": shifted,
            "baseColorFactor": [0.5, 1, 1, 1],
            "metallicFactor": 0.2,
            "roughnessFactor": 0.6,
        }
        return {"pbrMetallicRoughness": pbr, "alphaMode": "MASK"}

    slab = box((1, 1, 0.1))
    mesh = load_asset(
        save(slab, tmp_path / "a.glb", slab.vertices[:, :2] + 0.5, material, COLOR_0=np.tile([1, 0.25, 1], (8, 1)))
    ).mesh
    corners = to_grid(to_model_frame(mesh.vertices, mesh.bounds), 32)[mesh.faces]
    at = Contributions.of(corners, Occupancy.of(corners, 32))
    values = gltf_attributes(mesh, at) / 255
    for x, colour, alpha in ((8, [0.5, 0, 0], 0), (24, [0.5, 0.25, 1], 1)):
        np.testing.assert_allclose(
            np.median(values[at.coords[:, 0] == x], 0), [*to_srgb(np.array(colour)), 0.2, 0.6, alpha], atol=1.1 / 255
        )


@given(st.integers(0, 10**6))
def test_cameras_stand_upright_and_frame_the_whole_cube(seed):
    frames = conditioning_frames(16, np.random.default_rng(seed))
    cube = box((1, 1, 1)).vertices
    heights = []
    for frame in frames:
        camera = camera_of(frame, 100)
        assert (
            10 <= np.degrees(frame["camera_angle_x"]) <= 70
            and abs(camera.rotation[0, 1]) < 1e-9 > camera.rotation[1, 1]
        )
        np.testing.assert_allclose(camera.project(np.zeros((1, 3)))[0, :2], 49.5)
        assert np.abs(camera.project(cube)[:, :2] - 49.5).max() <= 50.001
        x, y, z = camera.position
        np.testing.assert_allclose(np.array(frame["transform_matrix"])[:3, 3], [x, -z, y], atol=1e-9)
        heights.append(y)
    assert (torch.tensor(heights) > 0).sum() == 12


@given(
    st.lists(st.text(st.characters(codec="utf-8", exclude_characters="\0"), min_size=1).filter(str.strip), max_size=4)
)
def test_text_survives_a_table_and_never_becomes_a_formula(tmp_path_factory, cells):
    path = tmp_path_factory.mktemp("table") / "a.csv"
    write_table(path, ["file", "n"], [{"file": cell, "n": -1} for cell in cells])
    for row, cell in zip(read_table(path, ["file"]), cells, strict=True):
        assert row["file"] in (cell.strip(), f"'{cell}".strip()) and row["n"] == "-1"
        assert row["file"][0] not in "=+-@" or cell[0].isspace()


def test_the_bundled_recipes_parse_and_a_misspelt_key_does_not(request, tmp_path):
    kinds = {read_recipe(path).source.kind for path in (request.config.rootpath / "datasets").glob("*.toml")}
    assert kinds == {"folder", "objaverse", "toys4k"}
    (tmp_path / "a.toml").write_text('veiws = 3\n[source]\nkind = "folder"\npath = "."')
    with pytest.raises(texbender.InputError, match="veiws"):
        read_recipe(tmp_path / "a.toml")
