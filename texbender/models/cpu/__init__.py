"""Compiled loops for training a transformer in bfloat16 on a CPU, where torch's own take 1.4 times as long.

Each has a twin in plain torch.
"""

import torch
from torch import Tensor

from texbender.models.cpu.activation import gelu
from texbender.models.cpu.attention import attend
from texbender.models.cpu.heads import normed_heads
from texbender.models.cpu.modulation import gated_sum, scaled_norm

__all__ = ["applies_to", "attend", "gated_sum", "gelu", "normed_heads", "scaled_norm"]

_MOST_THREADS = 4  # torch's own passes take about five times the work


def applies_to(x: Tensor) -> bool:
    """Return whether these loops should take `x`. They use one core, so with many, torch's are quicker."""
    return x.is_cpu and x.dtype == torch.bfloat16 and torch.get_num_threads() <= _MOST_THREADS
