"""The shipped model's recipe, in miniature."""

from pathlib import Path

from scenes import camera_for, photograph, textured, truck, truck_paint

import texbender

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
