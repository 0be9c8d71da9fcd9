"""The branches that CUDA takes, on a fake device that enforces its rules."""

import pytest
import torch
from fake_cuda import fake_cuda
from faults import run_in_this_process
from safetensors.torch import load_file
from scenes import camera_for, photograph, textured, truck, truck_paint

import texbender
from texbender.models import budget, checks
from texbender.models.layers import Recomputing

pytestmark = pytest.mark.filterwarnings("ignore:Warning only once for all operators")
SHAPE = truck()
CAMERA = camera_for(SHAPE, size=64)


@pytest.fixture
def two_steps(conformance):
    """Loads the miniature TRELLIS.2, to take two steps."""

    def load(device, **options):
        places = {"dinov3": conformance / "tiny_dinov3", "device": device}
        model = texbender.load_model(conformance / "tiny", resolution=32, **places, **options)
        model.sampler = model.sampler.model_copy(update={"steps": 2})
        return model

    return load


def colours(model, folder, method="guidance", **options):
    picture = photograph(SHAPE, CAMERA, truck_paint)
    result = textured(folder, SHAPE, picture, cameras=CAMERA, model=model, method=method, refine=False, **options)[1]
    return result.maps[0].base_colour.astype(int)


@pytest.mark.parametrize(
    "slip",
    [
        lambda x: x + torch.ones(3),
        lambda x: torch.ones(3)[x.long()],
        lambda x: x.numpy(),
        lambda x: x.long() @ x.long(),
        lambda x: x.normal_(generator=torch.Generator()),
    ],
)
def test_the_fake_refuses_what_cuda_would(slip):
    with fake_cuda() as gpu:
        x = torch.ones(3, device="cuda") * torch.tensor(1.0)
        with pytest.raises(RuntimeError, match="CUDA would refuse"):
            slip(x)
        assert x.is_cuda and x.cpu().numpy().sum() == 3 and gpu.faults.pop()


def test_a_job_gives_the_cpus_colours_in_half_precision(two_steps, tmp_path):
    expected = colours(two_steps("cpu"), tmp_path)
    with fake_cuda():
        model = two_steps("cuda")
        assert abs(colours(model, tmp_path) - expected).mean() < 2
        assert (model.dit.compute_dtype, model.decoder.compute_dtype) == (torch.bfloat16, torch.float16)


def test_a_job_that_runs_out_of_memory_starts_again_with_its_encoders_on_the_host(two_steps, tmp_path):
    def needs_much(decoder, arguments):
        if not decoder.blocks[0][0].recomputes_hidden:
            raise torch.OutOfMemoryError

    notes = []
    with fake_cuda(capability=(7, 5)):
        model = two_steps("cuda")
        model.load()
        model.decoder.register_forward_pre_hook(needs_much)
        assert colours(model, tmp_path, "open-loop", on_note=notes.append).std() > 0
        assert model.dit.compute_dtype is None and sum("ran out of memory" in note for note in notes) == 1
        assert all(p.is_cpu for encoder in (model.shape_encoder, model.image_encoder) for p in encoder.parameters())


def test_trellis2_is_forecast_to_fit_8_gb_by_taking_turns(two_steps, conformance, monkeypatch):
    from texbender.models import checkpoints
    from texbender.models.autoencoder import AutoencoderConfig
    from texbender.models.dit import DiTConfig

    sizes = {"dit": 2.6e9, "decoder": 0.95e9, "shape_encoder": 0.71e9, "image_encoder": 1.21e9}
    widths = {"model_channels": 1536, "cond_channels": 1024, "num_blocks": 30, "num_heads": 12, "mlp_ratio": 5.3334}
    decoder = {"model_channels": [1024, 512, 256, 128, 64], "num_blocks": [4, 16, 8, 4, 0], "latent_channels": 32}
    monkeypatch.setattr(checkpoints, "read_dit_config", lambda _: DiTConfig(in_channels=64, out_channels=32, **widths))
    monkeypatch.setattr(checkpoints, "read_autoencoder_config", lambda _: AutoencoderConfig(**decoder))
    free = 7.5e9  # of 8 GiB, beside a desktop and CUDA's own
    with fake_cuda():
        model = two_steps("cuda")
        torch.ones(1, device="cuda").neg()
        monkeypatch.setattr(model, "_weight_bytes", sizes.get)
        workload = budget.Workload(model, [706_000, 180_000, 45_000, 11_500, 2920], "clean")
        least = workload.bytes_needed()
        assert least < free < workload.bytes_needed(Recomputing.BLOCKS)
        assert workload.fit_into(80e9) == Recomputing.NOTHING and not model.takes_turns
        assert workload.bytes_needed(workload.fit_into(free)) == least and model.takes_turns


def test_a_set_is_built_trained_on_and_evaluated(toy_meshes, conformance, tmp_path, monkeypatch):
    run_in_this_process(monkeypatch)
    places = {"model": str(conformance / "tiny"), "dinov3": str(conformance / "tiny_dinov3")}
    changes = {f"task.{key}": value for key, value in places.items()} | {"task.data.dataset": str(tmp_path / "set")}
    changes |= {"loop.steps": 1, "loop.micro_batches": 1, "loop.sheet_items": 0}
    small = {"resolution": 32, "views": 1, "view_size": 32, "rig": "mini"}
    with fake_cuda():
        texbender.build_dataset(toy_meshes, tmp_path / "set", model=places["model"], device="cuda", **small)
        adapter = texbender.train("debug", output=tmp_path / "run", changes=changes, device="cuda")
        (tmp_path / "table.toml").write_text(f"[methods]\nours = {{method='feedback', adapter='{adapter}', steps=2}}")
        options = {"config": tmp_path / "table.toml", "count": 1, "views": 1, "metrics": []} | places
        summary = texbender.evaluate(tmp_path / "set", tmp_path / "report", device="cuda", **options)
    assert load_file(adapter / "adapter.safetensors")["input_layer.weight"][:, 64:].any() and summary["compared"] == 1


def test_the_self_test_passes_and_catches_a_wrong_kernel(monkeypatch):
    silu = torch.nn.functional.silu
    with fake_cuda():
        assert all(check.passed for check in checks.against_the_cpu(torch.device("cuda")))
        monkeypatch.setattr(torch.nn.functional, "silu", lambda x, **_: silu(x) * (1 - 0.5 * x.is_cuda))
        assert not next(checks.against_the_cpu(torch.device("cuda"))).passed
