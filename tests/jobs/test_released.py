"""What TexBender 0.2.0 left half done resumes to the end. make_released.py made the fixture, with that release."""

import json
import os
import resource
import shutil
import zipfile
from pathlib import Path

import pytest
import torch
from faults import run_in_this_process, snapshot
from safetensors.torch import load_file

import texbender
from texbender.assets.loading import load_asset

ADDED = {"records/source.json", "records/originals.json"}  # by later releases
BUILD = {"model": "mini", "views": 1, "view_size": 32, "device": "cpu"}
BATCH = {"method": "project", "texture_size": 64}


@pytest.fixture(autouse=True)
def calls(tmp_path, monkeypatch):
    with zipfile.ZipFile(Path(__file__).with_name("released.zip")) as archive:
        archive.extractall(tmp_path)
    monkeypatch.chdir(tmp_path)
    return run_in_this_process(monkeypatch)


def train(output="run", on_status=None, **changes):
    changes = {key.replace("__", "."): value for key, value in changes.items()}
    return texbender.train("train.toml", output=output, changes=changes, device="cpu", on_status=on_status)


def test_a_batch_resumes_and_keeps_what_was_done(calls):
    done = Path("batch/toy0.glb").read_bytes()
    for _ in range(2):
        rows = texbender.texture_many("jobs.csv", "batch", **BATCH)
    assert [row["output"] for row in rows] == ["toy0.glb", "toy1.glb"] and load_asset("batch/toy1.glb")
    assert [call[2].name for call in calls if call[0] == "run_one"] == ["toy1.glb"]
    assert Path("batch/toy0.glb").read_bytes() == done


@pytest.mark.parametrize("fault", ["another mesh", "no record", "empty"])
def test_an_old_result_that_cannot_be_vouched_for_is_made_again_and_never_lost(fault):
    if fault == "another mesh":
        shutil.copy("meshes/toy1.glb", "meshes/toy0.glb")
    elif fault == "no record":
        next(Path("batch/.records").iterdir()).unlink()
    else:
        Path("batch/toy0.glb").write_text("")
    old = Path("batch/toy0.glb").read_bytes()
    rows = texbender.texture_many("jobs.csv", "batch", **BATCH)
    assert not any(row["failure"] for row in rows) and load_asset("batch/toy0.glb")
    assert Path("batch/toy0_old.glb").read_bytes() == old if old else not Path("batch/toy0_old.glb").exists()


def test_a_data_set_resumes_to_the_set_that_the_release_built():
    early = {path: path.stat().st_mtime_ns for path in Path("half-set").glob("*/**/[!.]*.npz")}
    assert texbender.build_dataset("meshes", "half-set", **BUILD).worked == 2
    assert Path("half-set/metadata.csv").read_bytes() == Path("set/metadata.csv").read_bytes()
    assert snapshot(Path("half-set")).keys() - ADDED == snapshot(Path("set")).keys() - ADDED
    assert all(path.stat().st_mtime_ns == stamp for path, stamp in early.items() if "latents" not in str(path))
    for ours, theirs in zip(texbender.Dataset("half-set"), texbender.Dataset("set"), strict=True):
        torch.testing.assert_close(ours.latents[2], theirs.latents[2], rtol=0, atol=1e-3)
        assert (ours.view(0) - theirs.view(0)).abs().max() < 2.01 / 255
    assert texbender.build_dataset("meshes", "set", **BUILD, limit=1).worked == 0
    assert len(texbender.Dataset("set")) == 4


def test_a_training_run_resumes_from_its_checkpoint():
    before = load_file("run/export/ckpts/tex_dec.safetensors")["output_layer.weight"].clone()
    Path("run/export/final.blend").write_text("the user's")
    steps = []
    export = train(on_status=lambda status: steps.append(status.step))
    moved = load_file(export / "ckpts/tex_dec.safetensors")["output_layer.weight"] - before
    assert steps == [40] and 0 < moved.abs().max() < 0.01
    assert Path("run/export/final.blend").read_text() == "the user's"


def test_an_evaluation_resumes():
    options = {"methods": ["open-loop"], "views": 1, "metrics": [], "device": "cpu"}
    summary = texbender.evaluate("set", "report", **options)
    assert (summary["compared"], summary["failures"]) == (2, [])
    assert json.loads(Path("report/metrics.json").read_text()) == summary


@pytest.mark.parametrize("changes", [{}, {"loop__seed": 1}])
def test_a_run_without_its_checkpoint_keeps_its_export(changes):
    Path("run/checkpoint.safetensors").unlink()
    before = snapshot(Path("run"))
    with pytest.raises(texbender.InputError, match="would replace its export"):
        train(**changes)
    assert snapshot(Path("run")) == before


@pytest.mark.parametrize("text", ['{"task": "render", "loop": {}}', "[]", "not JSON"])
def test_another_programs_run_json_does_not_make_a_folder_ours(text):
    Path("theirs/export").mkdir(parents=True)
    Path("theirs/export/final.blend").write_text("the user's")
    Path("theirs/run.json").write_text(text)
    before = snapshot(Path("theirs"))
    with pytest.raises(texbender.InputError, match="not a TexBender training run"):
        train("theirs")
    assert snapshot(Path("theirs")) == before


def test_training_does_not_resume_on_a_changed_set():
    train(loop__steps=21)
    os.remove("meshes/toy3.glb")
    Path("meshes/metadata.csv").write_text("file,split\ntoy0.glb,train\ntoy1.glb,train\ntoy2.glb,test\n")
    os.remove("set/metadata.csv")
    texbender.build_dataset("meshes", "set", **BUILD)
    train(loop__steps=22)  # only the test split has changed
    Path("meshes/metadata.csv").write_text("file,split\ntoy0.glb,train\ntoy1.glb,test\ntoy2.glb,train\n")
    texbender.build_dataset("meshes", "set", **BUILD)
    with pytest.raises(texbender.InputError, match=r"files of task\.dataset have changed"):
        train()


@pytest.mark.parametrize(("most_bytes", "file"), [(2000, "tensorboard"), (20_000, "checkpoint")])
def test_a_full_disk_stops_training_with_a_plain_error_and_leaves_the_checkpoint(most_bytes, file):
    checkpoint = Path("run/checkpoint.safetensors").read_bytes()
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (most_bytes, limits[1]))
    try:
        with pytest.raises(texbender.InputError, match=f"Cannot write .*{file}.*File too large"):
            train(loop__log_every=1)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert Path("run/checkpoint.safetensors").read_bytes() == checkpoint
