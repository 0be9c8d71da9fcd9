"""The de-lighter and the affinity scorer, through the loop that trains everything."""

from dataclasses import replace

import numpy as np
import pytest
import torch
import trimesh
from hypothesis import given, settings
from hypothesis import strategies as st

from texbender.appearance import network
from texbender.appearance.features import RegionFeatures
from texbender.appearance.operations import Operations
from texbender.assets.mesh import Mesh
from texbender.geometry.surface import Surface
from texbender.training import affinity
from texbender.training.delighter import fit, shots
from texbender.training.delighter.corpus import read_shards, stacked
from texbender.training.delighter.examples import photographs
from texbender.training.delighter.rooms import Room
from texbender.training.loop import run_and_print
from texbender.training.muon import Muon
from texbender.training.operations import TorchOperations
from texbender.training.task import Sample


@pytest.fixture(scope="module")
def surface():
    ring = trimesh.creation.torus(0.7, 0.28, transform=trimesh.transformations.rotation_matrix(np.pi / 2, [1, 0, 0]))
    shape = trimesh.util.concatenate([ring, trimesh.creation.icosphere(3, 0.55).apply_translation((0, 0.45, 0))])
    vertices = np.asarray(shape.vertices)
    return Surface(Mesh.bare(vertices, np.asarray(shape.faces), 0 * vertices))


def examples_of(surface, folder, count):
    random = np.random.default_rng(0)
    pictures = [random.integers(256, size=(32, 32, 3), dtype=np.uint8)]
    props = shots.Props(pictures, [Room.invented(pictures, random)], [Room.outdoors(random), Room.strip_lit(random)])
    np.savez(folder / "shard.npz", **stacked(list(photographs(surface, False, props, count, random))))
    return read_shards([folder / "shard.npz"])


@pytest.fixture(scope="module")
def examples(surface, tmp_path_factory):
    return examples_of(surface, tmp_path_factory.mktemp("examples"), 4)


def test_the_network_reads_alike_in_a_job_and_in_training(examples):
    batch = fit.batch_of(examples[:2])
    tensors = [batch[name] for name in RegionFeatures.__annotations__]
    with torch.no_grad():
        trained = network.predict(TorchOperations(network.shipped().weights), RegionFeatures(*tensors), batch["given"])
    run = network.predict(network.shipped(), RegionFeatures(*(own.numpy() for own in tensors)), batch["given"].numpy())
    assert np.allclose(run.splits[-1].log_base, trained.splits[-1].log_base, atol=1e-2)
    assert np.allclose(run.metallic, trained.metallic, atol=5e-2)


def test_the_shipped_network_removes_light_and_reads_its_render_error(examples):
    ops = TorchOperations(network.shipped().weights)
    closed, opened = (fit.validate(ops, examples, loop)["decibels"] for loop in ("feedback", "open"))
    assert closed > 6
    assert abs(closed - opened) > 0.01


def test_training_lowers_the_error_and_resumes_to_the_same_weights(examples, tmp_path):
    def trained(folder, *stops):
        for steps in stops:
            task = fit.DelighterTask(examples)
            changes = {"steps": steps, "batch": 2, "warmup_steps": 0, "decay_share": 0, "ema": 0, "learning_rate": 0.01}
            run_and_print(task, fit.SETTINGS.model_copy(update=changes), folder)
        return Operations.load(folder / "export/delighter.safetensors").weights

    whole, resumed = trained(tmp_path / "whole", 8), trained(tmp_path / "resumed", 3, 8)
    assert all(np.array_equal(whole[name], resumed[name]) for name in whole)
    before = fit.validate(fit.DelighterTask(examples).ops, examples)["decibels"]
    assert fit.validate(TorchOperations(whole), examples)["decibels"] > before + 0.5


def test_glass_teaches_that_it_is_no_metal_but_no_base_colour(surface, examples, tmp_path, monkeypatch):
    monkeypatch.setattr(shots, "_GLASS", 1)
    glass = [own for own in examples_of(surface, tmp_path, 3) if not own["drawn"]]
    assert glass and not any(own["true_metallic"].any() for own in glass)
    ops = TorchOperations(network.shipped().weights)
    alone, mixed = (fit.validate(ops, own) for own in (examples[:1], examples[:1] + glass))
    assert mixed["pixels"] == pytest.approx(alone["pixels"], abs=1e-3)
    assert mixed["metal"] != pytest.approx(alone["metal"], abs=1e-4)


def test_the_affinity_scorer_learns_that_colour_follows_parts(surface, tmp_path):
    mesh = affinity.TrainingMesh.of(surface, np.random.default_rng(0))
    mesh = replace(mesh, tone=np.where(mesh.places.groups[:, 3:] == 0, [0.9, 0.5, 0.3], [0.05, 0.3, 0.35]))
    task = affinity.AffinityTask([mesh])
    probes = [Sample(number % len(task.costs), (number,)) for number in range(8)]
    before = task.loss(probes).loss.item()
    run_and_print(task, affinity.SETTINGS.model_copy(update={"steps": 60}), tmp_path)
    assert task.loss(probes).loss.item() < before - 1


@given(st.integers(16, 40), st.integers(16, 40))
@settings(max_examples=10, deadline=None, derandomize=True)
def test_muon_steps_along_the_orthogonalised_gradient_by_adams_size(rows, columns):
    generator = torch.Generator().manual_seed(rows * columns)
    weight = torch.nn.Parameter(torch.zeros(rows, 2 * columns + rows))
    weight.grad = torch.randn(weight.shape, generator=generator) * torch.logspace(0, 1, rows)[:, None]
    optimiser = Muon([weight], (0.9, 0.99), 0)
    optimiser.param_groups[0]["lr"] = 1
    optimiser.step()
    left, _, right = torch.linalg.svd(weight.grad, full_matrices=False)
    assert torch.cosine_similarity(-weight.flatten(), (left @ right).flatten(), 0) > 0.97
    assert 0.15 < weight.square().mean().sqrt() < 0.23
