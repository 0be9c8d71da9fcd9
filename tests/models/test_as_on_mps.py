"""The branches that MPS takes, run on a CPU whose tensors claim to be on MPS. They must avoid what it lacks."""

from contextlib import contextmanager
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file
from scenes import camera_for, photograph, textured, truck, truck_paint
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

import texbender

DEBUG_CONFIG = Path(__file__).parents[2] / "configs" / "debug.toml"
WRAPPING = {"lift_fresh", "detach", "alias"}  # of a NumPy array, before it is narrowed and sent


class WithinMps(TorchDispatchMode):
    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        name = operation.overloadpacket.__name__
        assert not name.startswith("index_copy")
        result = operation(*args, **kwargs or {})
        if name not in WRAPPING:
            assert all(getattr(x, "dtype", None) != torch.float64 for x in tree_leaves(result)), name
        return result


@contextmanager
def as_on_mps():
    with pytest.MonkeyPatch.context() as patch, WithinMps():
        patch.setattr(torch.Tensor, "is_mps", property(lambda _: True))
        patch.setattr(torch.Tensor, "is_cpu", property(lambda _: False))
        yield


def test_a_job_gives_the_same_colours(tiny, tmp_path):
    shape = truck()
    camera = camera_for(shape, size=64)
    picture = photograph(shape, camera, truck_paint)

    def colours():
        model = tiny(resolution=32)
        model.sampler = model.sampler.model_copy(update={"steps": 2})
        options = {"model": model, "method": "guidance", "refine": False}
        return textured(tmp_path, shape, picture, cameras=camera, **options)[1].maps[0].base_colour.astype(int)

    expected = colours()
    with as_on_mps():
        assert abs(colours() - expected).max() <= 1


def test_training_gives_the_same_weights(tiny_set, conformance, tmp_path):
    paths = {"model": conformance / "tiny", "dinov3": conformance / "tiny_dinov3", "data.dataset": tiny_set}
    changes = {f"task.{key}": str(path) for key, path in paths.items()} | {"loop.steps": 1, "loop.micro_batches": 1}

    def weights(name):
        folder = texbender.train(DEBUG_CONFIG, output=tmp_path / name, changes=changes, device="cpu")
        return load_file(folder.parent / "checkpoint.safetensors")

    expected = weights("plain")
    with as_on_mps():
        found = weights("claimed")
    moments = [name for name in expected if name.startswith("exp_avg/")]  # Adam's step itself would magnify rounding
    torch.testing.assert_close([found[name] for name in moments], [expected[name] for name in moments])
    assert any(expected[name].any() for name in moments)
