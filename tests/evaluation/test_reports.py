import csv
import shutil

import numpy as np
import pytest
import trimesh
from faults import run_in_this_process
from tiny_networks import write_inception

import texbender
from texbender.evaluation import inception, perceptual, run, texturers
from texbender.models import bundled


@pytest.fixture(scope="module")
def mini_set(toy_meshes, tmp_path_factory):
    folder = tmp_path_factory.mktemp("mini") / "set"
    texbender.build_dataset(toy_meshes, folder, model="mini-32", views=1, view_size=96, workers=1)
    return folder


def test_methods_side_by_side_and_a_rerun_redoes_only_what_changed(tiny_set, conformance, tmp_path, monkeypatch):
    monkeypatch.setenv(inception.VARIABLE, str(write_inception(tmp_path / ".inception.pth")))
    run_in_this_process(monkeypatch)
    calls = []
    learned = ["dinov2", "fid"]
    options = {"model": str(conformance / "tiny"), "dinov3": conformance / "tiny_dinov3", "views": 2, "workers": 1}
    options |= {"metrics": learned, "on_progress": lambda done, total: calls.append(total)}
    first = texbender.evaluate(tiny_set, tmp_path, methods=["open-loop", "guidance"], **options)
    guidance = first["methods"]["guidance"]
    assert first["settings"]["reference"] == "latent"
    assert first["compared"] == 2 and guidance["difference_from_baseline"]["masked_psnr"]["mean"] > 0
    missing = perceptual.unavailable(learned)
    assert guidance["mean"]["fid"] > 0 and guidance["mean"]["network_calls"] == 12 and guidance["std"]["ssim"] > 0
    assert ("frechet_dinov2" in guidance["mean"]) == ("dinov2" not in missing)
    with (tmp_path / "per_item.csv").open() as table:
        column = [float(row["mv_masked_psnr"]) for row in csv.DictReader(table) if row["method"] == "guidance"]
    assert np.mean(column) == pytest.approx(guidance["mean"]["mv_masked_psnr"])
    assert "sheets/1.png" in (tmp_path / "report.html").read_text("utf-8") and (tmp_path / "sheets" / "1.png").exists()
    assert texbender.evaluate(tiny_set, tmp_path, methods=["open-loop", "guidance"], **options) == first
    assert calls == [2, 2]
    with pytest.raises(texbender.InputError, match="needs an adapter"):
        texbender.evaluate(tiny_set, tmp_path, methods=["feedback"], **options)


@pytest.mark.parametrize("limits", [{"workers": -1}, {"timeout": 0}])
def test_workers_and_timeout_must_be_above_zero(tmp_path, limits):
    with pytest.raises(texbender.InputError, match="above zero"):
        texbender.evaluate(tmp_path / "set", tmp_path / "report", methods=["project"], **limits)


def test_another_tools_files_and_recovered_cameras(mini_set, toy_meshes, tmp_path):
    theirs = tmp_path / "<b>tool"
    theirs.mkdir()
    shutil.copy(toy_meshes / "toy3.glb", theirs)
    trimesh.creation.box((1, 1, 0.1)).export(theirs / "toy4.glb")
    options = {"cameras": "recovered", "views": 2, "metrics": [], "workers": 1}
    summary = texbender.evaluate(mini_set, tmp_path / "out", methods=["project"], glbs=[theirs], **options)
    assert [(f["item"], "another mesh" in f["cause"]) for f in summary["failures"]] == [("toy4", True)]
    assert summary["compared"] == 1 and summary["methods"][str(theirs)]["mean"]["mv_masked_psnr"] > 60
    assert summary["methods"]["project"]["mean"]["masked_psnr"] > 14
    assert "<b>tool" not in (tmp_path / "out" / "report.html").read_text("utf-8")
    assert {path.name for path in (tmp_path / "out/inputs/toy3").iterdir()} == {"mesh.glb", "image.png", "camera.json"}


def test_the_true_asset_wins_and_the_report_names_its_reference(mini_set, toy_meshes, tmp_path, monkeypatch):
    run_in_this_process(monkeypatch)
    options = {"glbs": [toy_meshes], "views": 2, "size": 48, "metrics": []}
    summary = texbender.evaluate(mini_set, tmp_path / "out", **options)
    means = summary["methods"][str(toy_meshes)]["mean"]
    assert min(means["masked_psnr"], means["mv_masked_psnr"]) > 60 and summary["settings"]["reference"] == "source"
    assert "source asset" in (tmp_path / "out" / "report.html").read_text("utf-8")
    older = shutil.copytree(mini_set, tmp_path / "older", ignore=shutil.ignore_patterns("originals.json"))
    with pytest.raises(texbender.InputError, match="dataset build` again"):
        texbender.evaluate(older, tmp_path / "out", **options)
    summary = texbender.evaluate(older, tmp_path / "out", reference="latent", **options)
    assert summary["methods"][str(toy_meshes)]["mean"]["masked_psnr"] < 40 and "latent" in summary["reference"]


def test_baselines_get_no_feedback_adapter(mini_set, tmp_path, monkeypatch):
    monkeypatch.setattr(run, "run_benchmark", lambda benchmark, *_: benchmark)

    def adapted(*methods, **options):
        benchmark = texbender.evaluate(mini_set, tmp_path, methods=methods, metrics=[], **options)
        return [name for name, method in benchmark.settings.methods.items() if benchmark.model_for(method).adapter]

    adapter = bundled.folder_of("mini-32") / bundled.ADAPTER
    assert adapted("guidance", "feedback", adapter=adapter) == adapted("guidance", "feedback") == ["feedback"]
    assert adapted("open-loop", adapter=adapter) == ["open-loop"]


def test_a_dask_cluster_gives_the_same_scores(mini_set, tmp_path, monkeypatch):
    distributed = pytest.importorskip("distributed")
    options = {"methods": ["open-loop"], "views": 1, "size": 32, "metrics": [], "device": "cpu"}
    loopback = {
        "host": "127.0.0.1",
        "dashboard_address": None,
        "scheduler_kwargs": {"dashboard": False, "dashboard_address": "127.0.0.1:0"},
    }
    with distributed.LocalCluster(n_workers=2, threads_per_worker=1, memory_limit="4GB", **loopback) as cluster:
        there = texbender.evaluate(mini_set, tmp_path / "there", scheduler=cluster.scheduler_address, **options)
        with distributed.Client(cluster, set_as_default=False) as client:
            assert sum(client.run(lambda dask_worker: dask_worker.state.executed_count).values()) == 2
    run_in_this_process(monkeypatch)
    here = texbender.evaluate(mini_set, tmp_path / "here", **options)
    assert there["compared"] == 2
    ours, theirs = (summary["methods"]["open-loop"]["mean"] | {"seconds": 0} for summary in (here, there))
    assert theirs == pytest.approx(ours, rel=1e-3)


def test_scores_that_are_damaged_or_whose_file_changed_meanwhile_are_made_again(
    mini_set, toy_meshes, tmp_path, monkeypatch
):
    calls = run_in_this_process(monkeypatch)
    theirs = shutil.copytree(toy_meshes, tmp_path / "theirs")
    frames_of = texturers.frames_of

    def evaluate():
        calls.clear()
        return texbender.evaluate(mini_set, tmp_path / "out", glbs=[theirs], count=1, views=1, size=32, metrics=[])

    def change_meanwhile(*arguments):
        for path in theirs.glob("*.glb"):
            trimesh.load_mesh(path).export(path)
        return frames_of(*arguments)

    with monkeypatch.context() as patch:
        patch.setattr(texturers, "frames_of", change_meanwhile)
        assert "changed during" in evaluate()["failures"][0]["cause"]
    first = evaluate()
    (tmp_path / "out" / "sheets" / "notes.txt").write_text("the user's")
    for path in (tmp_path / "out" / "scores").iterdir():
        path.write_bytes(b"")
    assert first["compared"] == 1 and evaluate() == first and len(calls) == 1
    assert (tmp_path / "out" / "sheets" / "notes.txt").exists()


def test_the_viewer_lists_a_sets_views_and_failures(mini_set):
    from texbender.apps.viewer.runs import Runs

    runs = Runs(mini_set.parent)
    run = runs.described("set")
    assert (len(run["assets"]), len(runs.views("set", 0))) == (5, 1)
    assert "5 assets were built, and 0 failed" in run["summary"]
