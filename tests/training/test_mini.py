"""The shipped models' recipes in miniature, and the batched data that mini trains on."""

from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from safetensors.torch import load_file
from scenes import camera_for, photograph, textured, truck, truck_paint

import texbender
from texbender.arrays import to_bytes
from texbender.datasets.loading import Dataset
from texbender.models import bundled
from texbender.models.autoencoder import Encoder
from texbender.renderers.lighting import Illumination, studio
from texbender.renderers.rig import RenderSettings, Rig
from texbender.training import asset_tables
from texbender.training.augment import TURNS, Variant
from texbender.training.batched import BatchedSource, shaded
from texbender.training.data import BatchedSettings
from texbender.training.lights import random_camera
from texbender.training.resident import with_metal_rough
from texbender.training.task import Sample

ONE_LAYER = RenderSettings(supersampling=1, layers=1, occlusion_samples=0, tone="srgb")
ROOT = Path(__file__).parents[2]


def train(name, **changes):
    changes = {"loop.steps": 2, "loop.batch": 2, "loop.sheet_items": 1} | {
        key.replace("__", "."): value for key, value in changes.items()
    }
    return texbender.train(name, changes=changes, device="cpu")


@pytest.fixture(scope="module")
def voxel_set(toy_meshes, tmp_path_factory):
    folder = tmp_path_factory.mktemp("voxels") / "set"
    texbender.build_dataset(toy_meshes, folder, until="voxels", resolution=32, workers=1)
    return folder


@pytest.fixture(scope="module")
def source(voxel_set):
    model = texbender.load_model("mini", resolution=32, device="cpu")
    return BatchedSource(BatchedSettings(view_size=64, second_picture=0.5), Dataset(voxel_set, "train"), model)


def test_the_recipe_makes_a_model_that_textures(voxel_set, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    data = {"task__data__dataset": str(voxel_set), "task__data__batched__view_size": 32, "loop__precision": "float32"}
    train("mini/autoencoder", task__dataset=str(voxel_set))
    model = train("mini/base", task__width=32, task__blocks=1, task__sampling_steps=2, **data)
    adapter = train("mini/shipped-adapter", **data)
    again = train("mini/shipped-adapter", output="again", loop__micro_batches=2, loop__loader_threads=2, **data)
    whole, split = (load_file(folder / "adapter.safetensors") for folder in (adapter, again))
    torch.testing.assert_close(whole, split, rtol=0, atol=2e-6)
    assert whole["input_layer.weight"][:, 48:].any()
    shape = truck()
    camera = camera_for(shape, size=128)
    picture = photograph(shape, camera, truck_paint)
    _, result = textured(tmp_path, shape, picture, cameras=camera, model=model, adapter=adapter, method="auto")
    assert result.report["method"] == "feedback" and result.report["views"][0]["masked_psnr"] > 25
    assert texbender.load_model(model).colour_only


def test_an_adapter_is_trained_further_from_its_own_weights(voxel_set, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shipped = bundled.MINI / bundled.ADAPTER
    changes = {"task__data__dataset": str(voxel_set), "task__data__batched__view_size": 32}
    changes |= {"task__start_from": str(shipped), "loop__steps": 1, "loop__warmup_steps": 0}
    further = train("mini/further", loop__learning_rate=1e-4, **changes)
    before, after = (load_file(folder / "adapter.safetensors") for folder in (shipped, further))
    assert 0 < max((after[name] - before[name]).abs().max() for name in before) < 2e-4
    with pytest.raises(texbender.InputError, match="rank = 64, not 8"):
        train("mini/further", output="narrow", task__rank=8, **changes)


def test_workers_make_the_same_tables_as_first_use_does(source, monkeypatch):
    monkeypatch.setattr(asset_tables, "_ASSETS_A_WORKER", 1)
    monkeypatch.setattr(asset_tables, "available_cores", lambda: 2)
    store = asset_tables.TableStore(source.dataset, source.settings, source.model.stems[Encoder])
    store.make_all()
    monkeypatch.setattr(store, "_encoder", None)  # so nothing more can be made here
    torch.testing.assert_close(store[2].shapes, source.tables[2].shapes, atol=2e-3, rtol=0)
    torch.testing.assert_close(vars(store[2].views[1]), vars(source.tables[2].views[1]))


def test_the_correcting_recipe_still_trains(toy_meshes, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    options = {
        "resolution": 32,
        "views": 1,
        "view_size": 32,
        "rig": str(ROOT / "renderers" / "mini.toml"),
        "workers": 1,
    }
    texbender.build_dataset(toy_meshes, "runs/mini-32/data", until="voxels", **options)
    texbender.build_dataset(toy_meshes, "runs/mini-32/data", model=train("mini-32/autoencoders"), **options)
    fills = {"task__data__fills": {"meshes": str(toy_meshes), "pictures": 1}}
    model = train("mini-32/correcting", task__width=16, task__sampling_steps=2, **fills)
    loaded = texbender.load_model(model, adapter=train("mini-32/shipped-adapter", **fills), device="cpu")
    loaded.load()
    assert loaded.needs_projection and loaded.dit.input_layer.weight[:, 64:].any()


@given(st.booleans(), st.booleans(), st.booleans())
def test_a_resident_batch_encodes_as_its_turned_assets_do(source, flip_x, flip_y, swaps):
    variant = Variant((flip_x, flip_y), swaps)
    example = source.dataset[1]
    turned = variant.turned(example.grid, 32, example.device)
    expected = source.model.texture_encoder(example.attributes[turned.source] / 255, turned.voxels)
    voxels = source.resident.voxels([0, 1], [Variant(), variant])
    found = source.model.texture_encoder(torch.cat([source.dataset[0].attributes, example.attributes]) / 255, voxels)
    first = found.voxels.sizes[0]
    order = found.voxels.keys[first:].argsort()
    torch.testing.assert_close(found.voxels.coords[first:][order, 1:], expected.voxels.coords[:, 1:])
    torch.testing.assert_close(found.mean[first:][order], expected.mean, atol=1e-4, rtol=0)
    shape = source.model.shape_encoder(turned.shape, turned.voxels).mean
    torch.testing.assert_close(source.tables[1].shapes[variant][order].float(), shape, atol=5e-3, rtol=0)


def test_a_batch_is_its_samples_side_by_side_and_their_true_latents_have_little_error(source):
    samples = [Sample(index, (seed,)) for seed, index in enumerate([0, 1, 2, 1])]
    together = source.micro_batch(samples)
    alone = [source.micro_batch([sample]) for sample in samples]
    for name in ("x_1", "shape", "pixels", "values"):
        expected = torch.cat([getattr(micro_batch, name) for micro_batch in alone])
        torch.testing.assert_close(getattr(together, name), expected, atol=1e-4, rtol=0)
    errors = together.errors(together.x_1).loss
    torch.testing.assert_close(errors, torch.cat([x.errors(x.x_1).loss for x in alone]), atol=1e-3, rtol=1e-3)
    assert (errors / together.values).max() < 1e-3
    assert errors.sum() < 0.1 * together.errors(0 * together.x_1).loss.sum()


def test_the_batched_crop_is_what_texturing_shows_the_model(source):
    for seed in range(4):
        micro_batch, errors, shot = source._scene([Sample(1, (seed,))], 0)
        picture = source._pictures(errors.target, [shot])[0].numpy()
        rgba = to_bytes(np.dstack([picture, picture.any(2)]))
        mirrors = TURNS[Sample(1, (seed,)).random().integers(len(TURNS))].mirrors
        expected = source.model.pixels_of(np.ascontiguousarray(rgba[:, ::-1]) if mirrors else rgba)
        assert (micro_batch.pixels - expected).abs().mean() < 0.1


def test_matte_shading_is_the_operator_without_gloss(source):
    class Grey:
        def illuminate(self, at):
            return Illumination(at.normals, np.full((len(at.normals), 3), 0.4), np.zeros((len(at.normals), 6, 3)), 0)

    example = source.dataset[1]
    camera = random_camera(np.random.default_rng(0), 32).to_file_frame(example.mesh.centre, example.mesh.radius)
    view = example.seen_through(camera, Rig(ONE_LAYER, studio()), light=Grey())
    colours = example.attributes[:, :3] / 255
    rendered = view.render(with_metal_rough(colours)).colour.flatten(0, 1)[view.view.pixels[0]]
    torch.testing.assert_close(rendered, shaded(view.sampler(colours), torch.tensor(0.4)), atol=1e-4, rtol=0)
