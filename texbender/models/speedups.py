"""Which of the faster ways on CUDA are in use. TEXBENDER_SPEEDUPS lists them, with commas between."""

import os
from functools import cache
from types import ModuleType
from typing import Literal, get_args

import torch

from texbender.errors import InputError
from texbender.voxels.sparse import Voxels

Speedup = Literal["convolution", "norms", "graph"]
VARIABLE = "TEXBENDER_SPEEDUPS"
_DEFAULT = "convolution"  # the others have never run on a GPU


def wanted() -> list[str]:
    """Return the names that the environment asks for, or else the defaults."""
    names = [name.strip() for name in os.environ.get(VARIABLE, _DEFAULT).split(",") if name.strip()]
    if unknown := set(names) - {"none", *get_args(Speedup)}:
        raise InputError(f"{VARIABLE} may list {', '.join(get_args(Speedup))} or none, not {min(unknown)}.")
    return names


def in_use(speedup: Speedup, device: torch.device) -> bool:
    """Return whether `speedup` is wanted and can run on `device`.

    Under TRITON_INTERPRET=1 the kernels run on a CPU too, very slowly.
    """
    if speedup == "graph":
        return device.type == "cuda" and speedup in wanted()
    can_run = device.type == "cuda" or os.environ.get("TRITON_INTERPRET") == "1"
    return can_run and speedup in wanted() and triton_problem(device) is None


def kernels() -> ModuleType:
    """The module of Triton kernels, imported on first use."""
    from texbender.models import kernels

    return kernels


@cache
def triton_problem(device: torch.device) -> str | None:
    """Return why Triton cannot be used on `device`, or None.

    It imports even without the C compiler that it needs, so a kernel is really run.
    """
    try:
        voxel = Voxels(torch.zeros(1, 4, dtype=torch.long, device=device))
        weight = torch.zeros(128, 27, 128, dtype=torch.float16, device=device)
        kernels().convolve(weight[:1, 0], weight, weight[:, 0, 0].contiguous(), voxel)
    except Exception as error:  # its compiler's errors have no common type
        return f"{type(error).__name__}: {' '.join(str(error).split())[:200]}"
    return None
