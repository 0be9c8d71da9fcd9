"""Whole runs, on the miniature TRELLIS.2 checkpoint."""

import json
import os
import shutil
import socket
import subprocess
import sys
import time
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file
from scenes import camera_for, photograph, textured, truck, truck_paint
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import texbender
from texbender.configs import read_config
from texbender.datasets.loading import Dataset, Example
from texbender.evaluation.images import ImageEvaluation
from texbender.evaluation.settings import EvaluationSettings
from texbender.evaluation.textures import TextureBenchmark
from texbender.models import budget
from texbender.models.layers import Recomputing
from texbender.training.run import RunConfig
from texbender.training.task import Sample

CONFIGS = Path(__file__).parents[2] / "configs"


@pytest.fixture(scope="module")
def given(tiny_set, conformance):
    paths = {"model": conformance / "tiny", "dinov3": conformance / "tiny_dinov3", "data.dataset": tiny_set}
    return {f"task.{key}": str(path) for key, path in paths.items()} | {"loop.steps": 6, "task.dropout": 0.2}


@pytest.fixture(scope="module")
def plain_run(given, tmp_path_factory):
    return train(given, tmp_path_factory.mktemp("plain") / "run")


def train(given, folder, on_status=None, **changes):
    changes = given | {key.replace("__", "."): value for key, value in changes.items()}
    return texbender.train(CONFIGS / "debug.toml", output=folder, changes=changes, device="cpu", on_status=on_status)


def command(given, folder):
    settings = [word for key, value in given.items() for word in ("--set", f"{key}={value}")]
    return ["-m", "texbender", "train", CONFIGS / "debug.toml", "-o", folder, "--device", "cpu", *settings]


def weights(export):
    return load_file(export / "adapter.safetensors")


def test_a_killed_run_resumes_to_the_same_weights(given, plain_run, tmp_path):
    child = subprocess.Popen([sys.executable, *command(given, tmp_path / "run")], stderr=subprocess.DEVNULL)
    while child.poll() is None and not (tmp_path / "run" / "checkpoint.safetensors").exists():
        time.sleep(0.01)
    child.kill()
    child.wait()
    seen = []
    resumed = train(given, tmp_path / "run", lambda status: seen.append(status.step))
    assert seen[0] in (3, 5) and seen[-1] == 6
    torch.testing.assert_close(weights(resumed), weights(plain_run), rtol=0, atol=1e-6)


def test_two_processes_equal_one(given, plain_run, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    launcher = ["-m", "torch.distributed.run", "--nproc-per-node=2", "--master-addr=127.0.0.1", f"--master-port={port}"]
    run = subprocess.run(
        [sys.executable, *launcher, *command(given, tmp_path / "run")],
        env=os.environ | {"GLOO_SOCKET_IFNAME": "lo"},
        capture_output=True,
        text=True,
        timeout=300,
    )
    assert run.returncode == 0, run.stderr[:2000]
    assert run.stderr.count("Step 6:") == 1
    torch.testing.assert_close(weights(tmp_path / "run" / "export"), weights(plain_run), rtol=0, atol=1e-5)


def test_a_trained_adapter_is_used_by_texture(plain_run, conformance, tmp_path):
    assert weights(plain_run)["input_layer.weight"][:, 64:].abs().max() > 0
    shape = truck()
    camera = camera_for(shape, size=96)
    model = {"model": conformance / "tiny", "dinov3": conformance / "tiny_dinov3", "resolution": 32}
    picture = photograph(shape, camera, truck_paint)
    _, result = textured(tmp_path, shape, picture, cameras=camera, method="auto", adapter=plain_run, **model)
    assert (result.report["method"], result.report["generation"]["adapter"]) == ("feedback", str(plain_run))
    assert any("one fixed rig" in warning for warning in result.warnings)


def test_an_adapter_is_evaluated_only_under_its_own_rig(plain_run, tiny_set, conformance, tmp_path):
    def check(adapter, **keys):
        methods = {"mine": {"method": "feedback", "adapter": adapter, **keys}}
        settings = EvaluationSettings(model=str(conformance / "tiny"), methods=methods)
        TextureBenchmark(Dataset(tiny_set, "test"), settings, {}, tmp_path, "cpu").check()

    check(plain_run)
    other = shutil.copytree(plain_run, tmp_path / "other")
    config = json.loads((other / "adapter.json").read_text())
    (other / "adapter.json").write_text(json.dumps(config | {"rig": "0123456789abcdef"}))
    with pytest.raises(texbender.InputError, match="another rig"):
        check(other)
    check(other, other_rig=True)


def test_curves_and_sheets_are_logged(plain_run):
    events = EventAccumulator(str(plain_run.parent / "tensorboard")).Reload()
    assert [point.step for point in events.Scalars("loss")] == [1, 2, 3, 4, 5, 6]
    assert events.Images("samples") and os.listdir(plain_run.parent / "samples") == ["0000006.png"]  # not at each save


@pytest.mark.parametrize("mode", ["standard", "alignment", "feedback-x_t"])
def test_each_mode_trains_the_same_with_activation_checkpointing(given, tmp_path, mode):
    options = {"task__objective__mode": mode, "loop__steps": 2, "task__data__realism": {}}
    kept, recomputed = (
        weights(train(given, tmp_path / str(flag), loop__activation_checkpointing=flag, **options))
        for flag in (False, True)
    )
    assert kept["out_layer.lora_B.default.weight"].abs().max() > 0
    torch.testing.assert_close(kept, recomputed, rtol=0, atol=1e-5)


@pytest.mark.parametrize(("free", "expected"), [(1e12, Recomputing.NOTHING), (1e6, Recomputing.BLOCKS)])
def test_training_recomputes_by_the_memory_that_is_free(given, monkeypatch, free, expected):
    run = read_config(RunConfig, CONFIGS / "debug.toml", "config", given | {"loop.activation_checkpointing": "auto"})
    task = run.task.task(run.loop, torch.device("cpu"))
    monkeypatch.setattr(budget, "free_bytes", lambda _: free)
    first, again = (task.prepare([Sample(0, (0,))]) for _ in range(2))
    assert first.micro_batch.errors.operators[0] is again.micro_batch.errors.operators[0]  # a view that recurs is kept
    task.loss(first).loss.backward()
    assert task.model.dit.checkpointing == (expected == Recomputing.BLOCKS)


def test_a_failed_render_is_counted_and_shown(given, tmp_path, monkeypatch):
    blind = texbender.Camera.orbit(torch.full((3,), 50.0).numpy(), 3, 0, 0, 5, 32)
    monkeypatch.setattr(Example, "cameras", [blind, blind])
    seen = []
    export = train(given, tmp_path / "run", seen.append, loop__steps=2)
    assert seen[-1].curves["failed_renders"] == 4 and "toy" in seen[-1].failures[0]
    assert not weights(export)["input_layer.weight"][:, 64:].any()


def test_wrong_settings_are_refused(given, plain_run, tmp_path):
    with pytest.raises(texbender.InputError, match=r"loop\.lerning_rate: Extra inputs"):
        train(given, tmp_path / "run", loop__lerning_rate=1)
    with pytest.raises(texbender.InputError, match=r"has loop\.seed = 0, not 1"):
        train(given, plain_run.parent, loop__seed=1)
    with pytest.raises(texbender.InputError, match="encoded by another model"):
        train(given, tmp_path / "run", task__model="mini")
    (tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(texbender.InputError, match="already holds something"):
        train(given, tmp_path)


def test_every_bundled_config_parses():
    for path in CONFIGS.rglob("*.toml"):
        evaluation = ImageEvaluation if "images" in path.parts else EvaluationSettings
        assert read_config(evaluation if "[methods]" in path.read_text("utf-8") else RunConfig, path, "config")
