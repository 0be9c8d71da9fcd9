import json
import shutil

import numpy as np
import pytest
import torch
import torch.nn.functional as F
import trimesh
from hypothesis import given
from hypothesis import strategies as st
from safetensors.torch import load_file, save_file
from scipy.optimize import minimize
from scipy.spatial.transform import Rotation

from texbender.errors import InputError
from texbender.flow.feedback import NULL, Feedback
from texbender.models import checkpoints, networks, speedups
from texbender.models.adapters import (
    AdapterConfig,
    attach,
    dit_digest,
    merge_adapter,
    read_weights,
    save_adapter,
    trained_tensors,
)
from texbender.models.attention import attention, by_padding
from texbender.models.autoencoder import AutoencoderConfig, Decoder, Encoder
from texbender.models.convolution import SparseConv
from texbender.models.dit import DiT
from texbender.models.paper_import import import_adapter
from texbender.models.trellis import Condition, load_model
from texbender.voxels.crossings import Occupancy
from texbender.voxels.dual_grid import _minimise, dual_grid
from texbender.voxels.frame import to_grid
from texbender.voxels.sparse import Voxels


def adapter_config(model, feedback="clean", **lora):
    digest = dit_digest(model.dit.out_layer.weight)
    return AdapterConfig(base_model="tiny", base_digest=digest, feedback=feedback, rig="", **({"rank": 4} | lora))


def velocity_of(model, feedback=False):
    generator = torch.Generator().manual_seed(0)
    width = model.dit.config
    tokens = Voxels(torch.tensor([[0, 0, 0, 0], [0, 1, 2, 3], [1, 2, 2, 2]]))
    x, shape, gradient = torch.randn(3, 3, width.out_channels, generator=generator)
    velocity = model.velocity(Condition(tokens, shape, torch.randn(2, 5, width.cond_channels, generator=generator)))
    return velocity(x, torch.tensor([0.3, 0.8]), Feedback(gradient) if feedback else NULL)


@given(st.integers(0, 10**6))
def test_sparse_convolution_equals_the_dense_one_in_value_and_gradients(seed):
    torch.manual_seed(seed)
    present = torch.rand(2, 4, 4, 4) < 0.4
    layer = SparseConv(2, 3).double()
    x = torch.randn(int(present.sum()), 2, dtype=torch.float64, requires_grad=True)
    grid = x.new_zeros(2, 4, 4, 4, 2).index_put(tuple(present.nonzero().T), x)
    dense = F.conv3d(grid.permute(0, 4, 1, 2, 3), layer.weight.permute(0, 4, 1, 2, 3), layer.bias, padding=1)
    outputs = layer(x, Voxels(present.nonzero())), dense.permute(0, 2, 3, 4, 1)[present]
    torch.testing.assert_close(*outputs)
    torch.testing.assert_close(*(torch.autograd.grad(y.sin().sum(), (x, *layer.parameters())) for y in outputs))


@given(st.integers(0, 10**6))
def test_the_dual_vertex_is_the_true_minimum_in_its_cube(seed):
    random = np.random.default_rng(seed)
    planes = random.normal(size=(4, 3))
    heights = random.normal(size=4)
    A = planes.T @ planes + 0.01 * np.eye(3)
    b = planes.T @ heights

    def energy(q):
        return q @ A @ q - 2 * b @ q

    found = _minimise(np.c_[A, b][None])[0]
    assert found.min() >= 0 and found.max() <= 1
    assert energy(found) <= minimize(energy, np.full(3, 0.5), bounds=[(0, 1)] * 3).fun + 1e-6


@given(st.integers(0, 10**6))
def test_dual_vertices_lie_on_a_turned_cube_and_are_counted_beforehand(seed):
    turn = Rotation.random(rng=seed).as_matrix()
    cube = trimesh.creation.box([0.5] * 3)
    vertices = np.asarray(cube.vertices) @ turn.T
    grid = dual_grid(vertices, np.asarray(cube.faces), 32)
    off_surface = np.abs(np.abs(((grid.coords + grid.offsets) / 32 - 0.5) @ turn).max(1) - 0.25) * 32
    assert np.median(off_surface) < 1e-3 and off_surface.max() < 0.6
    levels = Voxels.single(torch.as_tensor(grid.coords)).pyramid(4)
    assert Occupancy.of(to_grid(vertices, 32)[cube.faces], 32).level_sizes(4) == [len(level) for level in levels]


@given(st.lists(st.tuples(st.integers(1, 7), st.integers(1, 7)), min_size=1, max_size=5))
def test_padded_attention_equals_attention_item_by_item(sizes):
    queries, keys = zip(*sizes, strict=True)
    torch.manual_seed(0)
    inputs = [torch.randn(sum(rows), 2, 4, dtype=torch.float64, requires_grad=True) for rows in (queries, keys, keys)]
    outputs = [way(*inputs, queries, keys) for way in (attention, by_padding)]
    torch.testing.assert_close(*outputs)
    torch.testing.assert_close(*(torch.autograd.grad(y.sin().sum(), inputs) for y in outputs))
    halved = attention(*(x.bfloat16() for x in inputs), queries, keys)
    torch.testing.assert_close(halved.double(), outputs[0], atol=0.05, rtol=0)


def test_full_size_models_have_the_manifests_tensors(shared, tmp_path):
    def shapes(manifest):
        return {name: tuple(tensor["shape"]) for name, tensor in manifest["tensors"].items()}

    folder = shared / "trellis2" / "manifests"
    kinds = {"shape_enc": Encoder, "tex_enc": Encoder, "tex_dec": Decoder, "slat": DiT}
    files = [(path, kind) for prefix, kind in kinds.items() for path in folder.glob(f"{prefix}*.json")]
    assert len(files) == 5
    for path, kind in files:
        manifest = json.loads(path.read_text())
        (tmp_path / "model.json").write_text(json.dumps(manifest["config"]))
        network = checkpoints.build(kind, tmp_path / "model")
        assert {name: tuple(t.shape) for name, t in network.state_dict().items()} == shapes(manifest)
    manifest = json.loads((folder / "flowbender_denoiser.json").read_text())
    with torch.device("meta"):
        attach(network, AdapterConfig(base_model="", base_digest="", feedback="clean", rig="", **manifest["lora"]))
    assert {name: tuple(t.shape) for name, t in network.state_dict().items()} == shapes(manifest)
    trained = {name for name, parameter in network.named_parameters() if parameter.requires_grad}
    assert trained == set(trained_tensors(network)) == {name for name, t in manifest["tensors"].items() if t["trained"]}


@pytest.mark.parametrize("fault", ["missing", "unexpected", "wrong shape", "Cannot read"])
def test_loading_is_strict(conformance, tmp_path, fault):
    shutil.copytree(conformance / "tiny", tmp_path / "tiny", copy_function=shutil.copyfile)
    model = load_model(tmp_path / "tiny", device="cpu")
    path = model.stems[Decoder].with_suffix(".safetensors")
    tensors = {name: tensor.clone() for name, tensor in load_file(path).items()}
    bias = tensors.pop("output_layer.bias")
    changes = {
        "unexpected": {"output_layer.bias": bias, "extra": bias + 1},
        "wrong shape": {"output_layer.bias": bias[:2]},
    }
    path.parent.chmod(0o755)
    save_file(tensors | changes.get(fault, {}), path)
    if fault == "Cannot read":
        path.write_bytes(path.read_bytes()[:-100])
    with pytest.raises(InputError, match=fault):
        _ = model.decoder
    with pytest.raises(InputError, match=fault):
        model.start_loading()


@pytest.mark.parametrize("feedback", ["clean", None])
def test_a_fresh_adapter_equals_the_base_and_a_trained_one_reloads(tiny, tmp_path, feedback):
    model = tiny()
    base = velocity_of(model)
    config = adapter_config(model, feedback)
    attach(model.dit, config)
    torch.testing.assert_close(velocity_of(model, bool(feedback)), base)
    optimiser = torch.optim.SGD(trained_tensors(model.dit).values(), 1e-3)
    velocity_of(model, bool(feedback)).square().mean().backward()
    optimiser.step()
    trained = velocity_of(model, bool(feedback))
    assert (trained - base).abs().max() > 1e-3
    save_adapter(tmp_path / "adapter", config, trained_tensors(model.dit))
    for layer in model.dit.modules():
        vars(layer).pop("forward", None)  # which leaves peft's own
    torch.testing.assert_close(velocity_of(model, bool(feedback)), trained)
    folded = tiny()
    attach(folded.dit, config, folds=True)
    read_weights(folded.dit, tmp_path / "adapter", config)
    torch.testing.assert_close(velocity_of(folded, bool(feedback)), trained)
    torch.testing.assert_close(velocity_of(tiny(adapter=tmp_path / "adapter"), bool(feedback)), trained)
    merged = tiny()
    merge_adapter(merged.dit.float(), tmp_path / "adapter")
    torch.testing.assert_close(velocity_of(merged, bool(feedback)), trained)
    with pytest.raises(InputError, match="other weights"):
        tiny(adapter=tmp_path / "adapter", resolution=1024).start_loading()


def test_version_1_adapter_configs_open_and_later_ones_are_refused(tiny, tmp_path):
    stored = {"format_version": 1, "base_model": "trellis2", "base_digest": "0", "feedback": "x_t", "rig": "0"}
    stored |= {"rank": 8, "alpha": 4.0, "dropout": 0.05, "time_shift": None, "verified": True}
    (tmp_path / "adapter.json").write_text(json.dumps(stored))
    assert tiny(adapter=tmp_path).adapter.model_dump() == stored | {"feedback_weight": 1, "guidance": None}
    (tmp_path / "adapter.json").write_text(json.dumps(stored | {"format_version": 2}))
    with pytest.raises(InputError, match="newer TexBender"):
        tiny(adapter=tmp_path)


def test_the_authors_checkpoints_import(tiny, tmp_path):
    model = tiny()
    attach(model.dit, adapter_config(model, alpha=4))
    for parameter in trained_tensors(model.dit).values():
        parameter.data += 0.02 * torch.randn(parameter.shape, generator=torch.manual_seed(0))
    torch.save({name: tensor.float() for name, tensor in model.dit.state_dict().items()}, tmp_path / "denoiser.pt")
    with pytest.raises(InputError, match="which kind"):
        import_adapter(tmp_path / "denoiser.pt", tmp_path / "adapter")
    assert not import_adapter(tmp_path / "denoiser.pt", tmp_path / "adapter", "x_t").verified
    imported = tiny(adapter=tmp_path / "adapter")
    torch.testing.assert_close(velocity_of(imported, True), velocity_of(model, True))
    assert imported.sampler.rescale_t == 1
    rgba = np.zeros((64, 64, 4), np.uint8)
    rgba[24:40, 24:40] = 255
    assert (model.pixels_of(rgba) > 0).float().mean() > 0.85
    assert (imported.pixels_of(rgba) > 0).float().mean() == pytest.approx(1 / 16, abs=0.005)
    assert (imported.pixels_of(rgba, (-32, -32, 96, 96)) > 0).float().mean() == pytest.approx(1 / 64, abs=0.002)
    with pytest.raises(InputError, match="not empty"):
        import_adapter(tmp_path / "denoiser.pt", tmp_path / "adapter", "x_t")


def test_pickled_code_is_not_run(tmp_path):
    class Touches:
        def __reduce__(self):
            return (tmp_path / "ran").touch, ()

    torch.save({"out_layer.base_layer.weight": Touches()}, tmp_path / "bad.pt")
    with pytest.raises(InputError, match="pickled code"):
        import_adapter(tmp_path / "bad.pt", tmp_path / "adapter", "clean")
    assert [path.name for path in tmp_path.iterdir()] == ["bad.pt"]


@given(st.integers(0, 100), st.floats(-0.3, 0.35))
def test_decoding_a_cone_equals_decoding_everything_in_value_and_gradient(seed, beyond):
    torch.manual_seed(seed)
    decoder = Decoder(
        AutoencoderConfig(model_channels=[16, 8, 8], num_blocks=[1, seed % 3, seed % 2], latent_channels=4)
    )
    shape = trimesh.creation.icosphere(1, 0.4)
    voxels = Voxels.single(torch.as_tensor(dual_grid(shape.vertices, shape.faces, 24).coords))
    wanted = (voxels.coords[:, 1 + seed % 3] / 24 - 0.5 > min(beyond, 0.3)).nonzero()[:, 0]
    latent = torch.randn(len(voxels.pyramid(2)[2]), 4, dtype=torch.float64, requires_grad=True)
    found = []
    for cone in (None, decoder.double().cone_for(voxels, wanted)):
        values = decoder(latent, voxels, cone)[wanted]
        found.append((values, torch.autograd.grad(values.square().sum(), [latent, *decoder.parameters()])))
    torch.testing.assert_close(*found)
    assert len(cone.outputs) == len(wanted) < len(voxels)


def test_warming_up_runs_every_network_and_changes_none(tiny):
    model = tiny()
    before = velocity_of(model)
    calls = []
    networks = [model.shape_encoder, model.dit, model.decoder]
    for network in networks:
        network.register_forward_hook(lambda module, *_: calls.append(module))
    model._warm_up()
    assert calls == networks
    assert all(weight.grad is None for network in networks for weight in network.parameters())
    assert torch.equal(velocity_of(model), before)


@pytest.mark.parametrize(("setting", "dtype"), [("bfloat16", torch.bfloat16), ("none", None)])
def test_a_wide_model_takes_a_cpus_bfloat16_unless_that_is_turned_off(tiny, monkeypatch, setting, dtype):
    monkeypatch.setenv(speedups.VARIABLE, setting)
    monkeypatch.setattr(speedups, "has_bfloat16", lambda device: True)
    assert tiny().dit.compute_dtype is None  # it is too narrow to gain
    monkeypatch.setattr(networks, "_LEAST_BFLOAT16_WIDTH", 1)
    model = tiny()
    assert (model.dit.compute_dtype, model.decoder.compute_dtype, model.shape_encoder.compute_dtype) == (
        dtype,
        dtype,
        None,
    )
    assert ("bfloat16" in model.speedups) == bool(dtype)


def test_the_decoders_gradient_in_bfloat16_points_as_in_float32():
    torch.manual_seed(0)
    config = AutoencoderConfig(model_channels=[128, 64, 32, 16, 16], num_blocks=[4, 16, 8, 4, 0], latent_channels=8)
    decoder = Decoder(config).requires_grad_(False)
    for name, weight in decoder.blocks.named_parameters():
        if "conv" in name or "mlp" in name:
            weight *= 0.1  # a branch that is small beside the residual stream is the first to be rounded away
    voxels = Voxels.single(torch.cartesian_prod(torch.arange(32), torch.arange(32), torch.arange(2)).int())
    latent = torch.randn(4, 8, requires_grad=True)
    gradients = []
    for decoder.compute_dtype in (torch.float32, torch.bfloat16):
        gradients += torch.autograd.grad(decoder(latent, voxels).square().sum(), latent)
    assert F.cosine_similarity(gradients[0].flatten(), gradients[1].flatten(), 0) > 0.999
