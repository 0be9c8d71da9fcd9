"""Triton kernels. Each has a twin in plain torch, and `models/speedups.py` says when it is used.

Triton compiles a kernel anew for each value of a `tl.constexpr`, and for whether each other number is 1 or a multiple
of 16. So widths are plain numbers where they can be, and counts of rows are never specialised: a new mesh compiles
nothing.
"""

from texbender.models.kernels.convolution import convolve, tables_of, trial_error
from texbender.models.kernels.heads import normed_heads
from texbender.models.kernels.norms import layer_norm, modulated

__all__ = ["convolve", "layer_norm", "modulated", "normed_heads", "tables_of", "trial_error"]
