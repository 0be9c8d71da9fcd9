import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from scipy import linalg, ndimage, stats
from tiny_networks import write_inception

from texbender.evaluation import inception, metrics, perceptual
from texbender.evaluation import lpips as our_lpips
from texbender.evaluation.textures import evaluation_camera

CPU = torch.device("cpu")


@given(st.integers(0, 1000), st.integers(1, 6))
def test_frechet_distance_is_the_textbooks(seed, width):
    random = np.random.default_rng(seed)
    a, b = (random.normal(size=(count, width)) @ random.normal(size=(width, width)) + seed % 3 for count in (40, 55))
    first, second = (np.atleast_2d(np.cov(x.T)) for x in (a, b))
    wanted = ((a.mean(0) - b.mean(0)) ** 2).sum() + np.trace(first + second - 2 * linalg.sqrtm(first @ second).real)
    assert metrics.frechet_distance(a, b) == pytest.approx(wanted, rel=1e-4, abs=1e-6)
    assert metrics.frechet_distance(a[:3], a[:3]) < 1e-8


def test_the_jackknife_tells_a_real_lead_in_frechet_distance_from_chance():
    random = np.random.default_rng(0)

    def leads(shift):
        truth = random.normal(size=(40, 1, 6))
        ours, theirs = (truth + random.normal(offset, 0.5, truth.shape) for offset in (0, shift))
        pseudo = [metrics.frechet_pseudo_values(own, truth) for own in (theirs, ours)]
        assert pseudo[1].mean() == pytest.approx(metrics.frechet_distance(ours[:, 0], truth[:, 0]))
        return metrics.paired_difference(*pseudo)["low"] > 0

    assert sum(leads(0) for _ in range(100)) <= 5
    assert sum(leads(0.5) for _ in range(100)) >= 90


@given(st.integers(0, 1000), st.integers(2, 30))
def test_paired_intervals_are_the_t_tests(seed, count):
    a, b = np.random.default_rng(seed).normal(size=(2, count))
    found = metrics.paired_difference(a, b)
    assert (found["low"], found["high"]) == pytest.approx(tuple(stats.ttest_rel(a, b).confidence_interval()))


def test_masked_psnr_counts_either_pictures_object():
    reference = np.zeros((4, 4, 3))
    predicted = np.zeros((4, 4, 3))
    alpha = np.zeros((4, 4))
    reference[0, 0] = 0.2
    alpha[1, 1] = 1
    assert metrics.masked_psnr(reference, predicted, alpha) == pytest.approx(-10 * np.log10(0.02))


def test_gaussian_ssim_is_wangs():
    from skimage.metrics import structural_similarity

    random = np.random.default_rng(0)
    a = ndimage.gaussian_filter(random.random((128, 96, 3), np.float32), (1, 1, 0))
    b = a + random.normal(0, 0.1, a.shape).astype(np.float32)
    wang = {"gaussian_weights": True, "sigma": 1.5, "use_sample_covariance": False}
    wanted = structural_similarity(a, b, data_range=1, channel_axis=2, **wang)
    # The two libraries treat the border differently. The uniform window is much further off.
    assert metrics.gaussian_ssim(a, b) == pytest.approx(wanted, abs=0.005)
    assert metrics.ssim(a, b) != pytest.approx(wanted, abs=0.02)


@pytest.mark.parametrize("side", [64, 640])
def test_pictures_for_2d_fid_are_resized_as_pillow_resizes_floats(side):
    picture = torch.rand(1, 3, side, side, generator=torch.Generator().manual_seed(0))
    channels = [Image.fromarray(channel.numpy()) for channel in (255 * picture[0]).round()]
    wanted = np.stack([channel.resize((299, 299), Image.Resampling.BICUBIC) for channel in channels]).clip(0, 255)
    np.testing.assert_allclose(255 * perceptual.resized_as_clean_fid(picture)[0], wanted, atol=0.05)


def test_evaluation_cameras_are_the_papers():
    generator = torch.Generator().manual_seed(42 + 1000 * 3 + 7)
    ranges = (0, 2 * np.pi), np.radians([-15, 45]), (2.5, 4)
    yaw, pitch, radius = (low + (high - low) * torch.rand(1, generator=generator).item() for low, high in ranges)
    x, y, z = evaluation_camera(3, 7, 64).position
    wanted = radius * np.array([np.sin(yaw) * np.cos(pitch), np.cos(yaw) * np.cos(pitch), np.sin(pitch)])
    np.testing.assert_allclose([x, -z, y], wanted, atol=1e-6)


def test_lpips_equals_torchmetrics_on_the_same_vgg_however_much_is_black(monkeypatch):
    if reason := perceptual.unavailable(["lpips"]):
        pytest.skip(f"needs the hub's VGG16: {reason}")
    from huggingface_hub import hf_hub_download
    from safetensors.torch import load_file
    from torchmetrics.functional.image import lpips

    layers = []
    before = 3
    for width in (64, 64, 0, 128, 128, 0, 256, 256, 256, 0, 512, 512, 512, 0, 512, 512, 512):
        layers += [torch.nn.Conv2d(before, width, 3, padding=1), torch.nn.ReLU()] if width else [torch.nn.MaxPool2d(2)]
        before = width or before
    stored = load_file(hf_hub_download(our_lpips.VGG, "model.safetensors"))
    features = torch.nn.Sequential(*layers)
    features.load_state_dict({k.removeprefix("features."): v for k, v in stored.items() if k.startswith("features.")})
    monkeypatch.setattr(lpips, "_get_tv_model_features", lambda *_, **__: features)
    theirs = lpips._NoTrainLpips(net="vgg")
    random = np.random.default_rng(0)

    def on_black(rows, columns):
        picture = np.zeros((45, 70, 3), np.float32)  # odd at several poolings
        picture[rows, columns] = random.random(picture[rows, columns].shape)
        return picture

    # Whole, in the middle, in a corner, only in the row that pooling drops, and empty.
    boxes = [np.s_[:, :], np.s_[20:27, 31:40], np.s_[:5, 60:], np.s_[44:, 3:9], np.s_[:0, :0]]
    for box in boxes:
        wanted = on_black(*box)
        references = our_lpips.References([wanted], CPU)
        for made in (on_black(*box), on_black(*boxes[1])):
            pair = (torch.tensor(own).permute(2, 0, 1)[None] for own in (wanted, made))
            assert references.distances([made]) == pytest.approx([theirs(*pair, normalize=True).item()], rel=1e-3)
    several = [on_black(*box) for box in boxes]
    alone = [our_lpips.References([own], CPU).distances([several[1]])[0] for own in several]
    assert our_lpips.References(several, CPU).distances([several[1]] * 5) == pytest.approx(alone, rel=1e-4, abs=1e-8)


def test_clip_runs_in_its_real_class_and_is_unavailable_without_weights(tmp_path, monkeypatch):
    from transformers import CLIPConfig, CLIPModel

    monkeypatch.setattr(perceptual, "CLIP", str(tmp_path))
    assert list(perceptual.unavailable(["clip"])) == ["clip"]
    small = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
    model = CLIPModel(CLIPConfig(text_config=small, vision_config=small | {"image_size": 32, "patch_size": 16}))
    model.save_pretrained(tmp_path)
    made = perceptual.embedder("clip", CPU)(torch.rand(2, 3, 48, 48))
    perceptual.embedder.cache_clear()
    assert made.shape == (2, 512) and torch.allclose(made.norm(dim=1), torch.ones(2))


def test_fids_features_are_pytorch_fids(tmp_path, monkeypatch):
    monkeypatch.setenv(inception.VARIABLE, str(write_inception(tmp_path / "inception.pth")))
    picture = (0.37 * torch.arange(3 * 40 * 40.0).view(1, 3, 40, 40)).sin() / 2 + 0.5
    by_branch = inception.load_inception(CPU)(picture).view(6, 4).sum(1)
    # From pytorch-fid 0.3.0's own modules, given the same weights.
    np.testing.assert_allclose(by_branch, [0.86875, 0.14883, 0.11329, 0.19426, 0.8859, 0.48138], atol=1e-4)
