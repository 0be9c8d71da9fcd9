"""The whole job with the miniature checkpoint. Its weights are random, so its own textures are noise."""

from types import SimpleNamespace

import numpy as np
import OpenEXR
import pytest
import torch
import trimesh
from scenes import RED, camera_for, photograph, plain, score, textured, truck, truck_paint

import texbender
from texbender.datasets.loading import Dataset
from texbender.models import budget
from texbender.models.adapters import AdapterConfig, attach, dit_digest, save_adapter, trained_tensors
from texbender.models.layers import Recomputing
from texbender.renderers.lighting import map_directions
from texbender.texturing.generation import data_set_frame
from texbender.texturing.operator import RenderOperator, spread_out

SHAPE = truck()
CAMERA = camera_for(SHAPE, size=128)


@pytest.fixture(scope="module")
def picture():
    return photograph(SHAPE, CAMERA, truck_paint)


@pytest.fixture(scope="module")
def model(tiny):
    return tiny(resolution=48)


@pytest.fixture
def with_adapter(tiny, tmp_path):
    def load(feedback, **fields):
        dit = tiny().dit
        config = AdapterConfig(
            base_model="tiny", base_digest=dit_digest(dit.out_layer.weight), feedback=feedback, rig="", rank=2, **fields
        )
        attach(dit, config)
        dit.input_layer.weight.data[:, dit.config.in_channels :].normal_(0, 0.1, generator=torch.manual_seed(0))
        save_adapter(tmp_path / "adapter", config, trained_tensors(dit))
        return tiny(resolution=48, adapter=tmp_path / "adapter")

    return load


def test_guidance_lowers_the_error_on_a_real_photograph(shared, model, tmp_path, assert_valid):
    folder = shared / "assets" / "photos" / "ycb_power_drill"
    given = {
        "mesh": folder / "mesh.glb",
        "masks": folder / "mask.png",
        "cameras": folder / "camera.json",
        "refine": False,
    }
    runs = [
        textured(tmp_path, None, folder / "image.png", m, model=model, method=m, **given) for m in ("open-loop", "auto")
    ]
    unsteered, guided = (result.report for _, result in runs)
    assert (unsteered["method"], guided["method"], guided["model"]) == ("open-loop", "guidance", model.name)
    assert guided["generation"]["psnr_before_refinement"] > unsteered["generation"]["psnr_before_refinement"] + 0.2
    assert guided["views"][0]["masked_psnr"] > unsteered["views"][0]["masked_psnr"] + 0.2
    assert_valid(*(path for path, _ in runs))


def test_refinement_sharpens_the_seen_side_and_the_finish_is_the_models(model, picture, tmp_path):
    options = {"model": model, "method": "open-loop", "cameras": CAMERA}
    raw, raw_result = textured(tmp_path, SHAPE, picture, "raw", refine=False, **options)
    refined, result = textured(tmp_path, SHAPE, picture, "refined", **options)
    assert score(refined, CAMERA, truck_paint) > max(25, score(raw, CAMERA, truck_paint) + 8)
    np.testing.assert_array_equal(result.maps[0].metallic_roughness, raw_result.maps[0].metallic_roughness)
    assert result.maps[0].metallic_roughness[..., 1:].std((0, 1)).min() > 5 and result.maps[0].base_colour.shape[2] == 3
    assert textured(tmp_path, SHAPE, picture, "again", **options)[0].read_bytes() == refined.read_bytes()
    assert textured(tmp_path, SHAPE, picture, "other", seed=1, **options)[0].read_bytes() != refined.read_bytes()


@pytest.mark.parametrize("kind", ["clean", "x_t"])
def test_auto_takes_feedback_where_there_is_an_adapter(with_adapter, picture, tmp_path, kind):
    options = {"model": with_adapter(kind, verified=kind == "clean"), "cameras": CAMERA}
    steered, result = textured(tmp_path, SHAPE, picture, "auto", method="auto", **options)
    assert result.report["method"] == "feedback" and len(result.report["generation"]["psnr_by_step"]) == 12
    assert any("unverified" in warning for warning in result.warnings) == (kind == "x_t")
    assert (
        textured(tmp_path, SHAPE, picture, "open", method="open-loop", **options)[0].read_bytes()
        != steered.read_bytes()
    )


def test_a_light_unlike_the_adapters_does_not_wreck_the_result(with_adapter, tmp_path):
    """The same shape of light in very different units must steer alike."""
    model = with_adapter("clean")
    results = []
    picture = photograph(SHAPE, CAMERA, truck_paint, [(1, 0, 0)])
    for units in (300, 1e-3):
        side_light = units * (0.35 + 1.6 * map_directions(16)[..., [0, 0, 0]].clip(0) ** 4)
        OpenEXR.File({}, {"RGB": np.ascontiguousarray(side_light, np.float32)}).write(str(tmp_path / "light.exr"))
        options = {"model": model, "method": "feedback", "cameras": CAMERA, "light": tmp_path / "light.exr"}
        path, result = textured(tmp_path, SHAPE, picture, **options)
        assert score(path, CAMERA, truck_paint) > 22
        results.append(result.maps[0].base_colour.astype(int))
    assert np.abs(results[0] - results[1]).mean() < 2


def test_every_picture_steers_and_alpha_can_be_generated(model, picture, tmp_path, assert_valid):
    far = camera_for(SHAPE, 250, size=128)
    pictures = [picture, photograph(SHAPE, far, truck_paint, [(-1, 1, 0)])]
    options = {"model": model, "cameras": [CAMERA, far], "refine": False}
    scores = [
        [v["masked_psnr"] for v in textured(tmp_path, SHAPE, pictures, method=m, **options)[1].report["views"]]
        for m in ("open-loop", "guidance")
    ]
    assert (np.subtract(scores[1], scores[0]) > 0.1).all()
    path, result = textured(tmp_path, SHAPE, picture, model=model, method="guidance", cameras=CAMERA, alpha="generate")
    assert result.document.json["materials"][0]["alphaMode"] == "BLEND" and result.maps[0].base_colour[..., 3].std() > 5
    assert_valid(path)


def test_another_objects_picture_runs_open_loop(model, tmp_path):
    ring = trimesh.creation.torus(1, 0.25)
    picture = photograph(ring, camera_for(ring, 20), plain(RED))
    assert textured(tmp_path, SHAPE, picture, model=model, method="auto")[1].report["method"] == "open-loop"
    with pytest.raises(texbender.InputError, match="needs a picture of this mesh"):
        textured(tmp_path, SHAPE, picture, model=model, method="guidance")


def test_a_job_too_large_is_refused_at_once_with_a_setting_that_fits(tiny, picture, tmp_path, monkeypatch):
    monkeypatch.setattr(budget, "free_bytes", lambda _: 1.5e9)
    stages = set()
    model = tiny(resolution=1024)
    with pytest.raises(
        texbender.InputError, match=r"voxels and .* tokens need .* fit with --resolution (\d+)"
    ) as refusal:
        textured(
            tmp_path, SHAPE, picture, model=model, method="guidance", on_progress=lambda stage, _: stages.add(stage)
        )
    assert stages == {"load"} and "dit" not in vars(model)

    def stop_after_planning(note):
        raise InterruptedError(note)

    suggested = tiny(resolution=int(str(refusal.value).split("--resolution ")[1].split()[0]))
    with pytest.raises(InterruptedError, match="Method: guidance"):
        textured(tmp_path, SHAPE, picture, model=suggested, method="guidance", on_note=stop_after_planning)


def test_an_imported_adapters_frame_is_a_data_sets_whole_view(tiny_set):
    example = Dataset(tiny_set)[1]
    for camera in example.cameras:
        frame = data_set_frame(example.mesh, camera.to_unit_frame(example.mesh.centre, example.mesh.radius))
        np.testing.assert_allclose(frame, [0, 0, camera.width, camera.height], atol=0.01)


@pytest.mark.parametrize("device", ["cpu", "cuda"])
def test_less_is_recomputed_where_more_is_free_and_only_the_transformer_gains_from_blocks(tiny, device, monkeypatch):
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda _: (8, 0))
    model = tiny()
    model.device = torch.device(device)
    levels = [700_000, 180_000, 45_000, 11_000, 2900]
    by_x_t = budget.Workload(model, levels, "x_t")
    assert [by_x_t.recomputing_within(1.251 * by_x_t.bytes_needed(what)) for what in Recomputing] == [*Recomputing]
    by_clean = budget.Workload(model, levels, "clean")
    assert by_clean.bytes_needed(Recomputing.BLOCKS) == by_clean.bytes_needed(Recomputing.HIDDEN_LAYERS)
    assert by_clean.recomputing_within(0) == Recomputing.HIDDEN_LAYERS


def test_a_given_finish_overrules_the_models(model, picture, tmp_path):
    _, result = textured(tmp_path, SHAPE, picture, model=model, method="open-loop", cameras=CAMERA, metallic=1)
    finish = result.maps[0].metallic_roughness
    assert (finish[..., 2] == 255).all() and finish[..., 1].std() > 5


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": "project", "feedback_weight": 2}, "for --method feedback, not project"),
        ({"method": "guidance", "shortcut": 0.5}, "for --method feedback, not guidance"),
        ({"method": "auto", "shortcut": 0.5}, "needs an --adapter"),
        ({"method": "auto", "shortcut": 0.5, "feedback_weight": 2}, "no look-ahead to weight"),
    ],
)
def test_feedbacks_options_are_refused_where_they_mean_nothing(model, picture, tmp_path, options, message):
    with pytest.raises(texbender.InputError, match=message):
        textured(tmp_path, SHAPE, picture, model=model, **options)


def test_feedback_without_an_adapter_is_refused(model, picture, tmp_path):
    with pytest.raises(texbender.InputError, match="needs an --adapter"):
        textured(tmp_path, SHAPE, picture, model=model, method="feedback")


def test_each_step_renders_four_of_many_views_and_all_take_turns(tiny, tmp_path, monkeypatch):
    cameras = [camera_for(SHAPE, azimuth=20 + 60 * number, size=48) for number in range(6)]
    pictures = [photograph(SHAPE, camera, truck_paint) for camera in cameras]
    model = tiny(resolution=32)
    model.sampler = model.sampler.model_copy(update={"steps": 2})
    rendered = []
    error = RenderOperator.error
    monkeypatch.setattr(
        RenderOperator, "error", lambda own, x: rendered.append(set(map(id, own.views))) or error(own, x)
    )
    textured(tmp_path, SHAPE, pictures, cameras=cameras, model=model, method="guidance")
    first, second, at_the_end = rendered
    assert len(first) == 4 and not first & second and first | second == at_the_end


def test_a_long_capture_is_steered_by_twelve_views_far_apart():
    frames = [
        SimpleNamespace(camera=texbender.Camera.orbit(np.zeros(3), 3, angle, 0, 30, 8), angle=angle)
        for angle in range(360)
    ]
    angles = [frame.angle for frame in spread_out(frames)]
    assert len(angles) == 12 and sorted(angles[:4]) == [0, 90, 180, 270] and np.diff(sorted(angles)).min() > 20
