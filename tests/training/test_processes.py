"""Several GPUs, as far as a CPU can stand in for them."""

import time
from datetime import timedelta
from types import SimpleNamespace

import pytest
import torch

from texbender.devices import resolve_device
from texbender.errors import InputError
from texbender.training import loop


@pytest.fixture
def touched(monkeypatch):
    """The GPUs on which a context would have been opened."""
    devices = []
    chosen = [torch.device("cuda", 0)]
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "set_device", chosen.append)
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda device: devices.append(device.index) or (8, 0))
    monkeypatch.setattr(torch, "zeros", lambda _, device: devices.append(device.index or 0) or torch.ones(1))
    monkeypatch.setattr(loop, "Accelerator", lambda **_: devices.append(chosen[-1].index))
    return devices


def test_a_launched_process_touches_only_its_own_gpu(touched, monkeypatch):
    monkeypatch.setenv("WORLD_SIZE", "4")
    monkeypatch.setenv("LOCAL_RANK", "2")
    loop.accelerator_for(resolve_device("auto"))
    assert set(touched) == {2}
    with pytest.raises(InputError, match="CUDA_VISIBLE_DEVICES"):
        loop.accelerator_for(resolve_device("cuda:1"))


def test_a_named_gpu_is_the_one_used(touched):
    loop.accelerator_for(resolve_device("cuda:1"))
    assert set(touched) == {1}


def prepare_slowly(rank, folder):
    torch.distributed.init_process_group("gloo", f"file://{folder}/store", rank=rank, world_size=2)
    torch.distributed.distributed_c10d._set_pg_timeout(timedelta(seconds=0.3))
    with loop.main_process_first(SimpleNamespace(is_main_process=rank == 0, num_processes=2)):
        if rank == 0:
            time.sleep(1)
            (folder / "captions").touch()
        assert (folder / "captions").exists()


def test_preparing_on_one_process_may_outlast_the_collectives_timeout(tmp_path, monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    torch.multiprocessing.start_processes(prepare_slowly, (tmp_path,), nprocs=2, start_method="fork")
    assert (tmp_path / "captions").exists()
