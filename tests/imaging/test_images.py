import io
import json
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from mirror import serving
from PIL import Image
from safetensors.torch import load_file
from scenes import EXAMPLE
from tiny_networks import write_depth, write_hed, write_stable_diffusion

import texbender
from texbender.datasets.images import list_photographs
from texbender.datasets.sources.unsplash import fetch_unsplash
from texbender.evaluation.images import evaluate_images
from texbender.flow.feedback import NULL, Feedback
from texbender.imaging.model import ImageModel, ImageModelConfig
from texbender.imaging.operators import load_operator
from texbender.imaging.run import as_batch, run_image_model
from texbender.training.modes import feedback_kind
from texbender.training.spiral import run_spiral

ROOT = Path(__file__).parents[2]
CPU = torch.device("cpu")
PICTURE = Image.open(EXAMPLE.with_suffix(".jpg")).resize((96, 64))


@pytest.fixture(scope="module")
def pictures(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pictures")
    for number in range(4):
        PICTURE.rotate(40 * number).save(folder / f"{number}.png")
    (folder / "metadata.csv").write_text(
        "File;Split;Caption\n0.png;train;a toy\n1.png;train;\n2.png;test;\n3.png;test;"
    )
    return folder


@pytest.fixture(scope="module")
def networks(tmp_path_factory):
    folder = tmp_path_factory.mktemp("networks")
    sd3 = {"kind": "sd3", "base": str(write_stable_diffusion(folder / "sd3")), "text_cache": str(folder / "text")}
    return {
        "sd3": sd3,
        "edges": str(write_hed(folder / "ControlNetHED.pth")),
        "depth": str(write_depth(folder / "depth")),
    }


def train(pictures, folder, operator, mode, loop=None, **task):
    task = {"operator": operator, "objective.mode": mode, "sampling_steps": 2} | task
    changes = {f"task.{key}": value for key, value in task.items()} | {"loop.steps": 3, "loop.batch": 2}
    changes |= {"task.data": {"folder": str(pictures), "split": "train", "size": 32}, "loop.warmup_steps": 0}
    changes |= {f"loop.{key}": value for key, value in (loop or {}).items()}
    return texbender.train(
        ROOT / "configs/images/small/jpeg-standard.toml", output=folder, changes=changes, device="cpu"
    )


def test_the_closed_form_operators():
    picture = as_batch(np.array(PICTURE))
    PICTURE.save(file := io.BytesIO(), "JPEG", quality=10)
    assert torch.equal(load_operator("jpeg", None, CPU).H(picture), as_batch(np.array(Image.open(file))))
    blocks = load_operator("super-resolution", None, CPU).H(picture)
    torch.testing.assert_close(blocks[0, :, 11, 20], picture[0, :, 8:16, 16:24].mean((1, 2)))


@pytest.mark.parametrize("mode", ["alignment", "feedback-clean"])
def test_asking_jpeg_for_gradients_is_a_clear_error(pictures, tmp_path, mode):
    with pytest.raises(texbender.InputError, match="jpeg has none"):
        train(pictures, tmp_path / "run", "jpeg", mode)


@pytest.mark.parametrize(
    ("operator", "mode"),
    [
        ("super-resolution", "standard"),
        ("depth", "alignment"),
        ("edges", "feedback-x_t"),
        ("depth", "feedback-clean"),
        ("jpeg", "residual"),
        ("super-resolution", "combined-x_t"),
        ("edges", "combined-clean"),
    ],
)
def test_stable_diffusion_trains_saves_reloads_and_samples(pictures, networks, tmp_path, operator, mode):
    weights = {"operator_weights": networks[operator]} if operator in networks else {}
    export = train(pictures, tmp_path / "run", operator, mode, network=networks["sd3"], **weights)
    network = ImageModel.load(export, CPU).network
    kind = feedback_kind(mode)
    assert network.controlnet.pos_embed_input.proj.weight[:, 4:].any() == bool(kind and kind.residual)
    assert network.transformer.pos_embed.proj.weight[:, 4:].any() == bool(kind and kind.gradient)
    options = [{"seed": 0}, {"seed": 0}, {"guidance": 1.0} if mode == "standard" else {"seed": 1}]
    first, again, other = (
        run_image_model(export, PICTURE.resize((50, 30)), degrade=True, device="cpu", **o) for o in options
    )
    assert first.size == (50, 30) and first.tobytes() == again.tobytes() != other.tobytes()
    assert len(list(Path(networks["sd3"]["text_cache"]).iterdir())) == 2
    if mode == "standard":
        plain, strong = (run_image_model(export, PICTURE.resize((4, 4)), caption="a toy", cfg=w) for w in (1, 9))
        assert plain.tobytes() != strong.tobytes()


def test_a_fresh_feedback_model_equals_stable_diffusion(networks):
    import diffusers

    config = ImageModelConfig(
        operator="super-resolution", network=networks["sd3"], feedback=feedback_kind("combined-clean"), sampling_steps=2
    )
    network = ImageModel(config, CPU).network
    base = diffusers.SD3Transformer2DModel.from_pretrained(networks["sd3"]["base"], subfolder="transformer")
    x = torch.randn(1, 4, 8, 8)
    y = torch.rand(1, 3, 32, 32)
    t = torch.tensor([0.25])
    wanted = -base(x, *network.text.of([""]), timestep=torch.tensor([750.0])).sample
    for feedback in (NULL, Feedback(torch.randn_like(x), y - 0.5)):
        torch.testing.assert_close(network.velocity(y, [""])(x, t, feedback), wanted)


def test_a_base_with_dual_attention_starts_its_controlnet_and_trains(pictures, networks, tmp_path):
    """As SD3.5 Medium has."""
    import diffusers

    base = shutil.copytree(networks["sd3"]["base"], tmp_path / "medium")
    config = diffusers.SD3Transformer2DModel.load_config(base, subfolder="transformer")
    dual = diffusers.SD3Transformer2DModel.from_config(config | {"dual_attention_layers": [0]})
    dual.save_pretrained(base / "transformer")
    settings = {"kind": "sd3", "base": str(base), "text_cache": str(tmp_path / "text")}
    fresh = ImageModel(ImageModelConfig(operator="jpeg", network=settings, feedback=None, sampling_steps=2), CPU)
    tokens = torch.randn(1, 4, 16)
    timing = torch.randn(1, 16)
    copied = fresh.network.controlnet.transformer_blocks[0].norm1(tokens, emb=timing)
    torch.testing.assert_close(copied, dual.transformer_blocks[0].norm1(tokens, emb=timing)[: len(copied)])
    export = train(pictures, tmp_path / "run", "super-resolution", "combined-clean", network=settings)
    assert run_image_model(export, PICTURE.resize((4, 4)), device="cpu").size == (32, 32)


def test_the_manuals_own_operator_trains_and_runs_only_when_named(pictures, tmp_path):
    (tmp_path / "mine.py").write_text(
        re.search(r"```python\n(.*?)```", (ROOT / "docs/images.md").read_text("utf-8"), re.S)[1]
    )
    name = f"{tmp_path / 'mine.py'}:greyscale"
    export = train(pictures, tmp_path / "run", name, "combined-clean")
    assert run_image_model(export, PICTURE.convert("L"), operator=name, device="cpu").size == PICTURE.size
    with pytest.raises(texbender.InputError, match="name it with --operator"):
        run_image_model(export, PICTURE, device="cpu")


def test_any_size_is_enlarged_and_scored_both_ways(pictures, tmp_path):
    exports = [train(pictures, tmp_path / mode, "super-resolution", mode) for mode in ("standard", "residual")]
    small = PICTURE.resize((71, 5))
    large = run_image_model(exports[1], small, device="cpu")
    assert large.size == (568, 40) and np.abs(np.asarray(large.reduce(8), float) - np.asarray(small)).mean() < 4
    summary = evaluate_images(pictures, tmp_path / "report", models=exports, size=32, metrics=[], workers=1)
    assert summary["compared"] == 2 and list(summary["methods"])[2] == "bicubic"
    assert all(m["mean"]["psnr_operator"] > m["mean"]["psnr_original"] for m in summary["methods"].values())


def test_a_pixel_model_starts_from_bicubic_and_one_stored_without_the_new_keys_from_blocks(pictures, tmp_path):
    export = train(pictures, tmp_path / "run", "super-resolution", "standard", loop={"learning_rate": 1e-9})
    small = PICTURE.resize((12, 8))
    smooth = np.asarray(run_image_model(export, small, temperature=0, device="cpu"), float)
    assert np.abs(smooth - np.asarray(small.resize((96, 64), Image.Resampling.BICUBIC))).mean() < 1.5
    config = json.loads((export / "image_model.json").read_text())
    del config["network"]["from_first_guess"], config["temperature"], config["condition_dropout"]
    (export / "image_model.json").write_text(json.dumps(config))
    blocks = run_image_model(export, small, temperature=0, device="cpu")
    assert blocks.tobytes() == small.resize((96, 64), Image.Resampling.NEAREST).tobytes()
    assert ImageModel.load(export, CPU).config.temperature == 1
    with pytest.raises(texbender.InputError, match="condition_dropout"):
        run_image_model(export, small, cfg=3, device="cpu")


def test_single_pass_training_resumes_to_the_same_weights(pictures, tmp_path):
    def weights(name, steps):
        loop = {"steps": steps, "visits": 2, "micro_batches": 2, "decay_share": 0, "sheet_items": 0}
        export = train(pictures, tmp_path / name, "sobel", "combined-clean", loop, **{"objective.single_pass": True})
        return load_file(export / "image_model.safetensors")

    weights("halves", 2)
    whole = weights("whole", 4)
    torch.testing.assert_close(weights("halves", 4), whole, rtol=0, atol=0)
    assert whole["feedback.gradient.weight"].any() and whole["feedback.residual.weight"].any()
    with pytest.raises(texbender.InputError, match="multiples of visits"):
        weights("odd", 3)


def test_the_spiral_writes_its_panels_and_shares(tmp_path):
    metrics = run_spiral(tmp_path, steps=500)
    assert metrics == json.loads((tmp_path / "metrics.json").read_text())
    assert list(metrics) == ["standard", "guidance", "feedback"] and Image.open(tmp_path / "figure1.png").width == 1600
    assert metrics["guidance"]["in_band"] > metrics["standard"]["in_band"] > 0.4


def test_unsplash_is_fetched_with_captions_and_resumes(tmp_path, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with serving({"/a": EXAMPLE.with_suffix(".jpg").read_bytes(), "/junk": b"<html>"}, tmp_path) as server:
        rows = [
            f"{name}\thttp://127.0.0.1:{server.server_port}/{path}\ta toy"
            for name, path in (("-a", "a"), ("b", "junk"), ("../c", "a"))
        ]
        (tmp_path / "photos.tsv000").write_text("\n".join(["photo_id\tphoto_image_url\tai_description", *rows]))
        assert fetch_unsplash(tmp_path, tmp_path / "out") == fetch_unsplash(tmp_path, tmp_path / "out") == (1, 2)
    assert sum(path.startswith("/a?w=1024") for path in server.fetched) == 1
    assert [(p.path.name, p.caption) for p in list_photographs(tmp_path / "out", "train")] == [
        ("photo_-a.jpg", "a toy")
    ]
