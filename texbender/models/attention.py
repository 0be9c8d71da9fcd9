"""Attention within each item of a packed batch."""

from collections.abc import Callable
from functools import cache, lru_cache
from itertools import accumulate

import torch
import torch.nn.functional as F
from torch import Tensor

from texbender.devices import sent_to
from texbender.flow.batch import Batch
from texbender.models import cpu
from texbender.models.speedups import TRIAL_TOLERANCE

_PADDED_FROM = 8  # items; with fewer, a launch for each costs less than the padding
_MOST_SCORES = 1 << 25  # held at once by the plain formula
_TRIAL_QUERIES = (3, 6)
_TRIAL_KEYS = (5, 2)

Sizes = tuple[int, ...]


def attention(q: Tensor, k: Tensor, v: Tensor, query_sizes: Sizes, key_sizes: Sizes) -> Tensor:
    """Let each item's queries attend to that item's keys, in the quickest way that the device has.

    Args:
        q: [N, heads, D].
        k: [M, heads, D].
        v: [M, heads, D].
        query_sizes: How many of the N rows each item has.
        key_sizes: How many of the M rows each item has.

    Returns:
        [N, heads, D].
    """
    if len(query_sizes) > 1 and q.is_cuda:
        for ragged in (by_flash, by_xformers):
            if _problem_of(ragged, q.device, q.dtype, q.shape[2]) is None:
                return ragged(q, k, v, query_sizes, key_sizes)
    if len(query_sizes) >= _PADDED_FROM and not q.is_cpu:
        return by_padding(q, k, v, query_sizes, key_sizes)
    if cpu.applies_to(v) and q.shape[1] * max(query_sizes) * max(key_sizes) <= _MOST_SCORES:
        return cpu.attend(q, k, v, query_sizes, key_sizes)
    if len(query_sizes) == 1:
        return _within_item(q, k, v)
    items = zip(q.split(list(query_sizes)), k.split(list(key_sizes)), v.split(list(key_sizes)), strict=True)
    return torch.cat([_within_item(*item) for item in items])


def _within_item(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
    q, k, v = (x.transpose(0, 1) for x in (q, k, v))
    heads_at_once = _MOST_SCORES // (q.shape[1] * k.shape[1])
    keeps_scores = torch.is_grad_enabled() and q.requires_grad
    if q.is_cpu and v.dtype == torch.bfloat16 and heads_at_once >= (len(q) if keeps_scores else 1):
        # torch's fused kernel does not use a CPU's bfloat16 units, and takes two to three times as long.
        groups = zip(*(x.split(heads_at_once) for x in (q * q.shape[2] ** -0.5, k, v)), strict=True)
        return torch.cat([(queries @ keys.mT).softmax(2) @ values for queries, keys, values in groups]).transpose(0, 1)
    return F.scaled_dot_product_attention(q[None], k[None], v[None])[0].transpose(0, 1)


def by_padding(q: Tensor, k: Tensor, v: Tensor, query_sizes: Sizes, key_sizes: Sizes) -> Tensor:
    """`attention`, with the same arguments and result, in one call on items padded to the longest."""
    queries = _batch_of(query_sizes)
    keys = _batch_of(key_sizes)
    is_real = keys.padded(k.new_ones(len(k), dtype=torch.bool))[:, None, None]
    q, k, v = (x.transpose(1, 2) for x in (queries.padded(q), keys.padded(k), keys.padded(v)))
    return queries.unpadded(F.scaled_dot_product_attention(q, k, v, is_real).transpose(1, 2))


@lru_cache(4)
def _batch_of(sizes: Sizes) -> Batch:
    return Batch(sizes)  # it keeps its indices, for all blocks


def by_flash(q: Tensor, k: Tensor, v: Tensor, query_sizes: Sizes, key_sizes: Sizes) -> Tensor:
    """`attention`, with the same arguments and result, by torch's FlashAttention. It needs torch 2.10 and CUDA."""
    from torch.nn.attention.varlen import varlen_attn

    query_starts = _starts(query_sizes, q.device)
    key_starts = _starts(key_sizes, q.device)
    attended = varlen_attn(q, k, v, query_starts, key_starts, max(query_sizes), max(key_sizes))
    assert isinstance(attended, Tensor)
    return attended


@lru_cache(4)
def _starts(sizes: Sizes, device: torch.device) -> Tensor:
    return sent_to(torch.tensor([0, *accumulate(sizes)], dtype=torch.int32), device)


def by_xformers(q: Tensor, k: Tensor, v: Tensor, query_sizes: Sizes, key_sizes: Sizes) -> Tensor:
    """`attention`, with the same arguments and result, by xformers."""
    from xformers import ops

    mask = ops.fmha.attn_bias.BlockDiagonalMask.from_seqlens(list(query_sizes), list(key_sizes))
    return ops.memory_efficient_attention(q[None], k[None], v[None], attn_bias=mask)[0]


def xformers_problem(device: torch.device, dtype: torch.dtype, head_size: int) -> str | None:
    """Return why xformers cannot run on `device` in `dtype` at this `head_size`, or None if it can."""
    return _problem_of(by_xformers, device, dtype, head_size)


@cache
def _problem_of(way: Callable[..., Tensor], device: torch.device, dtype: torch.dtype, head_size: int) -> str | None:
    """Either library may import and yet have no kernel for this GPU or type, so one is really run, and checked."""
    random = torch.Generator().manual_seed(0)
    shapes = [(sum(sizes), 2, head_size) for sizes in (_TRIAL_QUERIES, _TRIAL_KEYS, _TRIAL_KEYS)]
    inputs = [torch.randn(shape, generator=random).to(device, dtype).requires_grad_() for shape in shapes]

    def outcome(function: Callable[..., Tensor]) -> Tensor:
        attended = function(*inputs, _TRIAL_QUERIES, _TRIAL_KEYS)
        return torch.cat([attended.detach(), *torch.autograd.grad(attended.square().sum(), inputs)]).float()

    try:
        # The hooks hide the trial from a block that is being recorded for recomputing.
        with torch.enable_grad(), torch.autograd.graph.saved_tensors_hooks(lambda x: x, lambda x: x):
            found = outcome(way)
            expected = outcome(by_padding)
    except (ImportError, AttributeError, RuntimeError, ValueError) as failure:
        return str(failure).splitlines()[0]
    error = float((found - expected).norm() / expected.norm())
    return None if error < TRIAL_TOLERANCE else f"its result is off by {error:.0%}"
