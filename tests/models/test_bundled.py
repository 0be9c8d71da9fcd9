"""The models in the package, with their trained weights."""

import shutil

import numpy as np
import pytest
from scenes import camera_for, photograph, score, textured, truck, truck_paint
from typer.testing import CliRunner

import texbender
from texbender.apps.cli import app
from texbender.datasets.loading import Dataset
from texbender.evaluation.settings import EvaluationSettings
from texbender.evaluation.textures import TextureBenchmark
from texbender.models import bundled
from texbender.progress import Progress
from texbender.texturing.options import TextureOptions
from texbender.texturing.planning import model_for

SHAPE = truck()
CAMERA = camera_for(SHAPE, size=192)
BEHIND = camera_for(SHAPE, azimuth=235)
MINI_32_LATENTS = "4e5d8fcfbf0de517"  # as data sets record it


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("mini")
    picture = photograph(SHAPE, CAMERA, truck_paint)
    return lambda name, **options: textured(folder, SHAPE, picture, name, cameras=CAMERA, **options)


@pytest.fixture(scope="module")
def projected(run):
    return run("projected")


def test_feedback_beats_the_open_loop_and_keeps_what_projection_knows(run, projected):
    previews = []
    path, result = run("feedback", method="feedback", on_step=previews.append)
    closed = result.report["generation"]
    open_path, open_loop = run("open", model="mini", method="open-loop", refine=False)
    unsteered = open_loop.report["generation"]
    assert (result.report["model"], closed["adapter"]) == ("mini", "mini's own")
    assert closed["psnr_before_refinement"] > unsteered["psnr_before_refinement"] + 5
    assert closed["psnr_by_step"][-1] > closed["psnr_by_step"][0] + 5
    assert [-20 * np.log10(p.error) for p in previews] == pytest.approx(closed["psnr_by_step"], abs=0.02)
    # Refinement puts the picture over any model's work, so the model is judged without it.
    raw, _ = run("raw", method="feedback", refine=False)
    for camera in (CAMERA, BEHIND):
        assert score(raw, camera, truck_paint) > max(score(open_path, camera, truck_paint) + 8, 20)
    assert score(path, BEHIND, truck_paint) > score(projected[0], BEHIND, truck_paint) - 1
    np.testing.assert_array_equal(result.maps[0].metallic_roughness, projected[1].maps[0].metallic_roughness)


def test_the_correcting_model_takes_the_same_path(run, projected, assert_valid):
    path, result = run("correcting", model="mini-32", method="auto", shortcut=0.5)
    assert (result.report["method"], result.report["generation"]["adapter"]) == ("feedback", "mini-32's own")
    assert score(path, CAMERA, truck_paint) > score(projected[0], CAMERA, truck_paint) - 0.3
    assert score(path, BEHIND, truck_paint) > 20
    assert_valid(path)


def test_w_and_the_shortcut_replace_the_adapters_own():
    model = texbender.load_model("mini", device="cpu")
    usual, weighted, quick = (model.steering("feedback", None, *given) for given in ((), (3,), (None, 0.5)))
    assert [(s.w, s.t_thresh) for s in (usual, weighted, quick)] == [
        (model.adapter.feedback_weight, 1),
        (3, 1),
        (1, 0.5),
    ]


@pytest.mark.parametrize("name", bundled.NAMES)
def test_a_colour_only_model_generates_no_alpha(run, name):
    with pytest.raises(texbender.InputError, match="colours only"):
        run("alpha", model=name, method="auto", alpha="generate")


@pytest.mark.parametrize("asked", ["auto", "mini"])
@pytest.mark.parametrize("name", bundled.NAMES)
def test_an_adapter_finds_its_base_by_digest(name, asked, tmp_path):
    adapter = shutil.copytree(bundled.FOLDERS[name] / bundled.ADAPTER, tmp_path / "mine")
    config = adapter / "adapter.json"
    config.write_text(config.read_text().replace(f'"{name}"', '"correcting"'))
    model = model_for(TextureOptions(model=asked, adapter=adapter, device="cpu"), Progress())
    model.load()
    assert model.name == name


def test_a_data_set_finds_its_encoder_by_digest(toy_meshes, tmp_path):
    texbender.build_dataset(toy_meshes, tmp_path / "set", model="mini-32", views=1, view_size=16, limit=1, workers=1)
    data = Dataset(tmp_path / "set")
    assert data.layout.manifest.model.digest == MINI_32_LATENTS
    settings = EvaluationSettings(model="mini", methods={"feedback": {"method": "feedback"}})
    benchmark = TextureBenchmark(data, settings, {}, tmp_path, "cpu")
    benchmark.check()
    assert benchmark.model_for().name == "mini-32"


def test_they_are_small_and_have_their_card():
    assert sum(path.stat().st_size for path in bundled.MINI.rglob("*") if path.is_file()) < 25e6
    assert "CC BY" in (bundled.MINI / "README.md").read_text("utf-8")


def test_the_self_test_textures_the_example(monkeypatch):
    monkeypatch.setattr("texbender.models.hub.missing_files", lambda *_: ["texturing_pipeline.json"])
    done = CliRunner().invoke(app, ["doctor", "--test", "--device", "cpu"])
    report = done.output.partition("Self-test")[2]
    assert done.exit_code == 0 and report.count("\nok ") == 6 and "the example's match went from" in report, done.output
