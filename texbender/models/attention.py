"""Attention within each item of a packed batch."""

from functools import cache, lru_cache

import torch
import torch.nn.functional as F
from torch import Tensor

from texbender.flow.batch import Batch

_PADDED_FROM = 8  # items; with fewer, a launch for each costs less than the padding
_MOST_SCORES = 1 << 25  # held at once by the plain formula


def attention(q: Tensor, k: Tensor, v: Tensor, query_sizes: tuple[int, ...], key_sizes: tuple[int, ...]) -> Tensor:
    """`q` is [N, heads, D], and `k` and `v` are [M, heads, D]. The sizes say how many rows each item has."""
    if len(query_sizes) > 1 and q.is_cuda and xformers_problem(q.device, q.dtype, q.shape[2]) is None:
        return _by_xformers(q, k, v, query_sizes, key_sizes)
    if len(query_sizes) >= _PADDED_FROM and not q.is_cpu:
        return by_padding(q, k, v, query_sizes, key_sizes)
    items = zip(q.split(list(query_sizes)), k.split(list(key_sizes)), v.split(list(key_sizes)), strict=True)
    attended = [_within_item(*(x.transpose(0, 1) for x in item)).transpose(0, 1) for item in items]
    return attended[0] if len(attended) == 1 else torch.cat(attended)


def _within_item(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
    """Each is [heads, rows, D]."""
    if q.is_cpu and v.dtype == torch.bfloat16 and q.shape[0] * q.shape[1] * k.shape[1] <= _MOST_SCORES:
        # torch's fused kernel does not use a CPU's bfloat16 units, and takes two to three times as long.
        return (q * q.shape[2] ** -0.5 @ k.mT).softmax(2) @ v
    return F.scaled_dot_product_attention(q[None], k[None], v[None])[0]


def by_padding(q: Tensor, k: Tensor, v: Tensor, query_sizes: tuple[int, ...], key_sizes: tuple[int, ...]) -> Tensor:
    """The same attention in one call, for many small items."""
    queries = _batch_of(query_sizes)
    keys = _batch_of(key_sizes)
    is_real = keys.padded(k.new_ones(len(k), dtype=torch.bool))[:, None, None]
    q, k, v = (x.transpose(1, 2) for x in (queries.padded(q), keys.padded(k), keys.padded(v)))
    return queries.unpadded(F.scaled_dot_product_attention(q, k, v, is_real).transpose(1, 2))


@lru_cache(4)
def _batch_of(sizes: tuple[int, ...]) -> Batch:
    return Batch(sizes)  # it keeps its indices, for all blocks


def _by_xformers(q: Tensor, k: Tensor, v: Tensor, query_sizes: tuple[int, ...], key_sizes: tuple[int, ...]) -> Tensor:
    from xformers import ops

    mask = ops.fmha.attn_bias.BlockDiagonalMask.from_seqlens(list(query_sizes), list(key_sizes))
    return ops.memory_efficient_attention(q[None], k[None], v[None], attn_bias=mask)[0]


@cache
def xformers_problem(device: torch.device, dtype: torch.dtype, head_size: int) -> str | None:
    """Why xformers cannot be used here, or None. It often installs without a kernel, so one is really run."""
    try:
        with torch.enable_grad():
            probe = torch.ones(3, 1, head_size, device=device, dtype=dtype, requires_grad=True)
            _by_xformers(probe, probe, probe, (1, 2), (1, 2)).sum().backward()
    except (ImportError, AttributeError, RuntimeError, ValueError) as error:
        return str(error).splitlines()[0]
    return None
