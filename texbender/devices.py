"""Choosing where torch runs."""

import os

import torch
from torch import Tensor

from texbender.errors import InputError


def resolve_device(name: str | torch.device = "auto") -> torch.device:
    """Return the device that `name` stands for, having tried it.

    Under a distributed launcher, plain "cuda" is this process's own GPU.
    """
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "mps" if torch.backends.mps.is_available() else "cpu"
    try:
        device = torch.device(name)
        if device == torch.device("cuda") and "LOCAL_RANK" in os.environ:
            device = torch.device("cuda", int(os.environ["LOCAL_RANK"]))
        torch.zeros(1, device=device).cpu()
    except (RuntimeError, AssertionError, ImportError) as error:
        cause = str(error).splitlines()[0].split(". ")[0][:160]
        raise InputError(f"Cannot use the device {name} ({cause}). Try auto, cpu, cuda or mps.") from error
    return device


def sent_to(values: Tensor, device: torch.device) -> Tensor:
    """Return a copy of a CPU's `values` on `device`. On CUDA it does not wait for the device's earlier work."""
    return values.to(device, non_blocking=device.type == "cuda")  # MPS could read them after they are freed


def has_bfloat16(device: torch.device) -> bool:
    """Return whether `device` multiplies bfloat16 itself. Emulating it is far slower than float32."""
    if device.type == "cuda":
        return is_ampere_or_later(device)
    return device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()


def is_ampere_or_later(device: torch.device) -> bool:
    """Return whether a CUDA `device` has compute capability 8.0 or more, as all since the A100 and RTX 30 do."""
    return torch.cuda.get_device_capability(device) >= (8, 0)
