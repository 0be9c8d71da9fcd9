"""`texbender download`, against a mirror of the hub on loopback."""

import json

import pytest
from mirror import serving

from texbender.models.hub import REPOSITORY, REVISION

DINO = "facebook/dinov3-vitl16-pretrain-lvd1689m"


@pytest.fixture
def mirror(conformance, tmp_path):
    files = {
        f"/{repository}/resolve/{revision}/{path.relative_to(conformance / folder).as_posix()}": path.read_bytes()
        for repository, revision, folder in (
            (REPOSITORY, REVISION, "tiny"),
            (DINO, "main", "tiny_dinov3"),
            (DINO, REVISION, "tiny_dinov3"),
        )
        for path in (conformance / folder).rglob("*.*")
    }
    with serving(files, tmp_path / "hub", REVISION) as server:
        yield server


def weights(mirror):
    return sorted(
        path.rpartition("/")[2][:9] for path in mirror.fetched if REPOSITORY in path and path.endswith("tensors")
    )


def test_a_gate_stops_the_download_before_it_starts_and_a_local_copy_passes_it(mirror, conformance):
    mirror.faults[DINO] = ["gated"] * 9
    refused = mirror.run("download", "trellis2")
    assert refused.returncode == 2 and weights(mirror) == []
    assert all(words in refused.stderr for words in ("gated", f"huggingface.co/{DINO}", "hf auth login", "--dinov3"))
    mirror.faults[DINO] = ["pending"] * 9
    waiting = " ".join(mirror.run("download", "trellis2").stderr.split())
    assert "awaiting a review" in waiting and "login" not in waiting
    assert mirror.run("download", "trellis2", "--dinov3", conformance / "tiny_dinov3").returncode == 0
    assert weights(mirror) == ["shape_enc", "slat_flow", "tex_dec_n"]


def test_an_interrupted_download_carries_on_and_then_works_offline(mirror, tmp_path):
    from scenes import camera_for, photograph, save, truck, truck_paint

    offline = mirror.run("download", "trellis2", HF_HUB_OFFLINE="1")
    assert offline.returncode == 2 and "HF_HUB_OFFLINE" in offline.stderr and not mirror.fetched
    mirror.faults["512_bf16.safetensors"] = ["cut"] * 99
    broken = mirror.run("download", "trellis2")
    assert broken.returncode == 2 and "512_bf16.safetensors" in broken.stderr
    assert "no  trellis2 at 512" in mirror.run("doctor").stdout
    mirror.faults = {}
    mirror.fetched = []
    assert mirror.run("download", "trellis2").returncode == 0
    assert weights(mirror) == ["slat_flow"]
    doctor = mirror.run("doctor")
    assert doctor.returncode == 0 and "yes trellis2 at 512" in doctor.stdout and "no  trellis2 at 1024" in doctor.stdout

    mirror.fetched = []
    shape = truck()
    photograph(shape, camera_for(shape), truck_paint).save(tmp_path / "truck.png")
    job = [
        "texture",
        save(shape, tmp_path / "truck.glb"),
        tmp_path / "truck.png",
        "-o",
        tmp_path / "out.glb",
        "--device",
        "cpu",
    ]
    job += ["--resolution", 32, "--texture-size", 64, "--report", tmp_path / "report.json"]
    for model, used in (("trellis2", "trellis2"), ("auto", None)):
        done = mirror.run(*job, "--model", model, HF_HUB_OFFLINE="1")
        assert done.returncode == 0, done.stderr
        assert json.loads((tmp_path / "report.json").read_text())["model"] == used
        assert ("On this CPU" if used else "slow without a GPU") in done.stderr
    assert not mirror.fetched
