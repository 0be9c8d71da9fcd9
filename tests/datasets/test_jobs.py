import shutil
import subprocess
import sys
import threading
import time

import psutil
import pytest
from faults import Harmful

import texbender
from texbender.datasets import build
from texbender.datasets.sources.item import Item
from texbender.jobs.folders import DATA_SET, working_in


def contents(folder):
    return {
        path.relative_to(folder): path.read_bytes()
        for path in folder.rglob("*")
        if path.is_file() and path.name != ".lock"
    }


def wait_for(condition):
    deadline = time.monotonic() + 200
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def test_a_killed_build_resumes_to_the_same_set_and_redoes_nothing(meshes, small, built, tmp_path):
    options = [f"--{name.replace('_', '-')}={value}" for name, value in small.items()]
    job = subprocess.Popen(
        [sys.executable, "-m", "texbender", "dataset", "build", meshes, "-o", tmp_path, "--workers=2", *options]
    )
    wait_for(lambda: len(list(tmp_path.glob("renders_cond/*/transforms.json"))) >= 1)
    psutil.Process(job.pid).suspend()
    with pytest.raises(texbender.InputError, match="Another command"), working_in(tmp_path, DATA_SET):
        pass
    children = psutil.Process(job.pid).children()
    job.kill()
    job.wait()
    wait_for(lambda: not any(child.is_running() and child.status() != psutil.STATUS_ZOMBIE for child in children))
    assert not (tmp_path / "metadata.csv").exists()
    early = {path: path.stat().st_mtime_ns for path in tmp_path.rglob("[!.]*.png")}
    (tmp_path / "meshes" / f".{'0' * 32}.npz").write_text("half")
    assert 0 < texbender.build_dataset(meshes, tmp_path, **small).worked < 10
    assert contents(tmp_path) == contents(built)
    assert all(path.stat().st_mtime_ns == stamp for path, stamp in early.items())
    assert texbender.build_dataset(meshes, tmp_path, **small).worked == 0


def test_a_dask_cluster_that_loses_a_worker_builds_the_same_set(meshes, small, built, tmp_path):
    distributed = pytest.importorskip("distributed")
    loopback = {
        "host": "127.0.0.1",
        "dashboard_address": None,
        "scheduler_kwargs": {"dashboard": False, "dashboard_address": "127.0.0.1:0"},
    }
    with distributed.LocalCluster(n_workers=2, threads_per_worker=1, memory_limit="4GB", **loopback) as cluster:
        victim = psutil.Process(cluster.workers[0].pid)

        def kill_one():
            wait_for(lambda: list(tmp_path.glob("renders_cond/*/transforms.json")) and victim.children())
            victim.kill()

        killer = threading.Thread(target=kill_one)
        killer.start()
        summary = texbender.build_dataset(meshes, tmp_path, scheduler=cluster.scheduler_address, **small)
        killer.join()
        assert not victim.is_running()
    assert summary.failed == 0 and contents(tmp_path) == contents(built)


def test_bad_assets_are_recorded_and_the_rest_go_on(meshes, tmp_path, monkeypatch, table):
    shutil.copytree(meshes, tmp_path / "in")
    (tmp_path / "in" / "=cut.glb").write_bytes((meshes / "0.glb").read_bytes()[:300])
    listed = build.list_items

    def with_harmful(*arguments, **options):
        return [Item(how, Harmful(how)) for how in ("hang", "crash", "memory")] + listed(*arguments, **options)[0], []

    options = {"until": "voxels", "resolution": 32, "workers": 2}
    assert texbender.build_dataset(tmp_path / "in", tmp_path / "out", **options).failed == 1
    monkeypatch.setattr(build, "list_items", with_harmful)
    shutil.move(shutil.copy(meshes / "0.glb", tmp_path / "new.glb"), tmp_path / "in")
    summary = texbender.build_dataset(tmp_path / "in", tmp_path / "out", timeout=30, memory=1.2, **options)
    assert (summary.worked, summary.failed, sum(summary.splits.values())) == (4, 4, 10)
    causes = {name: row["cause"] for name, row in table(tmp_path / "out" / "failures.csv").items()}
    for name, words in {
        "'=cut.glb": "truncated",
        "hang": "over 30 s",
        "crash": "SIGABRT",
        "memory": "1.2 GB of memory",
    }.items():
        assert words in causes[name]


def test_stages_can_be_added_later(meshes, small, built, tmp_path):
    texbender.build_dataset(meshes, tmp_path, until="voxels", resolution=32, workers=1)
    assert len(texbender.Dataset(tmp_path)) == 10 and not (tmp_path / "pbr_latents").exists()
    assert set(texbender.build_dataset(meshes, tmp_path, workers=1, **small).seconds) == {"latents", "views"}
    assert contents(tmp_path) == contents(built)


def test_other_settings_and_other_folders_are_refused(meshes, small, built):
    before = contents(built)
    for output, change, cause in (
        (built, {"resolution": 64}, "resolution 32, not 64"),
        (meshes, {}, "not a TexBender data set"),
    ):
        with pytest.raises(texbender.InputError, match=cause):
            texbender.build_dataset(meshes, output, **small | change)
    assert contents(built) == before
