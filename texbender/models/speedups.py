"""Which of the faster ways are in use. TEXBENDER_SPEEDUPS lists them, with commas between."""

import os
from functools import cache
from types import ModuleType
from typing import Literal, get_args

import torch

from texbender.devices import has_bfloat16, is_ampere_or_later
from texbender.errors import InputError

Speedup = Literal["convolution", "norms", "graph", "bfloat16"]
VARIABLE = "TEXBENDER_SPEEDUPS"
TRIAL_TOLERANCE = 0.03  # relative; half precision alone stays under a third of this
_DEFAULT = "convolution,bfloat16"  # the others have never run on a GPU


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
    if speedup == "bfloat16":  # a GPU always computes in half precision
        return device.type == "cpu" and speedup in wanted() and has_bfloat16(device)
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

    It imports even without the C compiler that it needs, and compiles anew for each GPU. So a kernel is really run,
    and its result is checked. An older GPU gets the kernels only if the environment names them.
    """
    if device.type == "cuda" and VARIABLE not in os.environ and not is_ampere_or_later(device):
        return "below compute capability 8.0 its kernel would not use the tensor cores"
    try:
        error = kernels().trial_error(device)
    except Exception as failure:  # its compiler's errors have no common type
        return f"{type(failure).__name__}: {' '.join(str(failure).split())[:200]}"
    return None if error < TRIAL_TOLERANCE else f"its convolution is off by {error:.0%}"
