"""bfloat16 in compiled loops. numba has no such type, so they see its bits: the upper half of a float32's."""

from typing import Any

import numba
import numpy as np
import torch
from torch import Tensor

from texbender.arrays import Array

BITS = 16
_BELOW_HALFWAY = 0x7FFF  # added before the lower half is dropped, so that it rounds to the nearest

# Sums may be reordered, so that they use vector instructions. Compiling takes seconds, so nothing is cached.
compiled = numba.njit(nogil=True, error_model="numpy", fastmath={"reassoc", "contract"})


def bits_of(x: Tensor) -> Array:
    """Return the bits of `x`. They share its memory if it is contiguous."""
    return x.detach().contiguous().view(torch.uint16).numpy()


@compiled
def value_of(bits: Any) -> Any:
    """Return the float32 that one number's `bits` stand for."""
    return np.uint32(np.uint32(bits) << np.uint32(BITS)).view(np.float32)


@compiled
def rounded(value: Any) -> Any:
    """Return the bits of the bfloat16 that is nearest to `value`."""
    bits = np.float32(value).view(np.uint32)
    is_odd = np.uint32(bits >> np.uint32(BITS)) & np.uint32(1)
    return np.uint16(np.uint32(bits + np.uint32(_BELOW_HALFWAY) + is_odd) >> np.uint32(BITS))
