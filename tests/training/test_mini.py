"""The shipped model, and its recipe in miniature."""

from pathlib import Path

import numpy as np
import pytest
from scenes import camera_for, photograph, score, textured, truck, truck_paint

import texbender
from texbender.models.trellis import MINI

ROOT = Path(__file__).parents[2]
SHAPE = truck()
CAMERA = camera_for(SHAPE, size=192)


def test_the_recipe_makes_a_model_that_textures(toy_meshes, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def stage(name, **changes):
        changes = {key.replace("__", "."): value for key, value in changes.items()} | {"loop.steps": 2, "loop.batch": 2}
        return texbender.train(ROOT / "configs" / "mini" / f"{name}.toml", changes=changes, device="cpu")

    options = {
        "resolution": 32,
        "views": 1,
        "view_size": 32,
        "rig": str(ROOT / "renderers" / "mini.toml"),
        "workers": 1,
    }
    texbender.build_dataset(toy_meshes, "runs/mini/data", until="voxels", **options)
    texbender.build_dataset(toy_meshes, "runs/mini/data", model=stage("autoencoders"), **options)
    fills = {"task__data__fills": {"meshes": str(toy_meshes), "pictures": 1}}
    model, adapter = stage("correcting", task__width=16, **fills), stage("shipped-adapter", **fills)
    picture = photograph(SHAPE, CAMERA, truck_paint)
    _, result = textured(tmp_path, SHAPE, picture, cameras=CAMERA, model=model, adapter=adapter, method="auto")
    assert result.report["method"] == "feedback" and result.report["views"][0]["masked_psnr"] > 25
    assert (stage("base", task__width=16) / "ckpts" / "image_enc.safetensors").exists()


def test_mini_closes_the_loop_and_leaves_the_seen_side_to_the_picture(tmp_path, assert_valid):
    picture, previews = photograph(SHAPE, CAMERA, truck_paint), []
    path, result = textured(
        tmp_path, SHAPE, picture, "mini", cameras=CAMERA, method="feedback", on_step=previews.append
    )
    plain, _ = textured(tmp_path, SHAPE, picture, "plain", cameras=CAMERA)
    assert (result.report["model"], result.report["generation"]["adapter"]) == ("mini", "mini's own")
    assert [preview.step for preview in previews] == list(range(1, previews[0].steps + 1))
    assert score(path, CAMERA, truck_paint) > score(plain, CAMERA, truck_paint) - 0.2
    assert score(path, camera_for(SHAPE, azimuth=235), truck_paint) > 20
    assert not np.any(result.maps[0].metallic_roughness[..., 2])
    assert_valid(path)
    with pytest.raises(texbender.InputError, match="colours only"):
        textured(tmp_path, SHAPE, picture, model="mini", method="auto", alpha="generate")


def test_mini_is_small_and_has_its_card():
    assert sum(path.stat().st_size for path in MINI.rglob("*") if path.is_file()) < 15e6
    assert "CC BY" in (MINI / "README.md").read_text("utf-8")
