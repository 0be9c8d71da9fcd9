"""Attention in bfloat16 on a CPU. torch's fused kernel does not use the bfloat16 units, and its softmax is slow.

The matrix products are torch's. Between them, compiled loops change the scores in place, a few heads at a time, so that
they stay in the processor's cache.
"""

import math
from collections.abc import Iterator
from itertools import accumulate
from typing import Any

import numpy as np
import torch
from torch import Tensor

from texbender.arrays import Array
from texbender.models.cpu.bfloat16 import bits_of, compiled, rounded, value_of

_CACHED_SCORES = 1 << 20  # worked on at once, unless one head alone has more
_LEAST_POWER = -100  # of two; a smaller weight counts for nothing, and a far smaller one would not fit the exponent
_FRACTION_BITS = 23  # of a float32
_EXPONENT_BIAS = 127
_POWER_OF_TWO = (0.99992520, 0.69583356, 0.22606716, 0.078024521)  # between 0 and 1, as a cubic, to within 8e-5
_SIGN_BIT = 15
_MAGNITUDE = 0x7FFF


def attend(q: Tensor, k: Tensor, v: Tensor, query_sizes: tuple[int, ...], key_sizes: tuple[int, ...]) -> Tensor:
    """The twin of `attention.attention`, with the same arguments and result."""
    pieces = list(_pieces(q.shape[1], query_sizes, key_sizes))
    is_training = torch.is_grad_enabled() and any(x.requires_grad for x in (q, k, v))
    return _Attention.apply(q, k, v, pieces, is_training)


def _pieces(heads: int, query_sizes: tuple[int, ...], key_sizes: tuple[int, ...]) -> Iterator[tuple[Any, Any]]:
    """Indices of the queries and keys [heads, rows, D] that are multiplied at once."""
    ends = zip(accumulate(query_sizes), accumulate(key_sizes), strict=True)
    for queries, keys, (query_end, key_end) in zip(query_sizes, key_sizes, ends, strict=True):
        step = max(_CACHED_SCORES // max(queries * keys, 1), 1)
        for first in range(0, heads, step):
            some = slice(first, first + step)
            yield (some, slice(query_end - queries, query_end)), (some, slice(key_end - keys, key_end))


class _Attention(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, q: Tensor, k: Tensor, v: Tensor, pieces: list[tuple[Any, Any]], is_training: bool) -> Tensor:
        attended = q.new_empty(q.shape)
        scale = np.float32(q.shape[2] ** -0.5 * math.log2(math.e))
        q, k, v, by_head = (x.transpose(0, 1) for x in (q, k, v, attended))
        kept = []
        for queries, keys in pieces:
            weights = torch.bmm(q[queries], k[keys].mT)
            _softmax(bits_of(weights.flatten(0, 1)), scale, np.empty(weights.shape[2], np.float32))
            by_head[queries] = torch.bmm(weights, v[keys])
            if is_training:
                kept.append(weights)
        ctx.pieces = pieces
        ctx.save_for_backward(q, k, v, *kept)
        return attended

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor, Tensor, Tensor, None, None]:
        q, k, v, *kept = ctx.saved_tensors
        slope = gradients[0].transpose(0, 1)
        scale = np.float32(q.shape[2] ** -0.5)
        by_q, by_k, by_v = (x.new_empty(x.shape[1], x.shape[0], x.shape[2]).transpose(0, 1) for x in (q, k, v))
        for (queries, keys), weights in zip(ctx.pieces, kept, strict=True):
            # The large matrix is never the one that is turned over, which would take longer than the product.
            by_v[keys] = torch.bmm(slope[queries].mT, weights).mT
            by_scores = torch.bmm(slope[queries], v[keys].mT)
            _softmax_gradient(bits_of(weights.flatten(0, 1)), bits_of(by_scores.flatten(0, 1)), scale)
            by_q[queries] = torch.bmm(by_scores, k[keys])
            by_k[keys] = torch.bmm(q[queries].mT, by_scores).mT
        return by_q.transpose(0, 1), by_k.transpose(0, 1), by_v.transpose(0, 1), None, None


@compiled
def _softmax(scores: Array, scale: Any, powers: Array) -> None:
    """Turn each row of `scores`, times `scale`, into weights in base two. `powers` is scratch space for one row."""
    for row in range(scores.shape[0]):
        most = np.int16(-_MAGNITUDE - 1)
        for column in range(scores.shape[1]):
            most = max(most, _ordered(scores[row, column]))
        highest = value_of(np.uint16(_ordered(most)))
        total = np.float32(0)
        for column in range(scores.shape[1]):
            powers[column] = _power_of_two((value_of(scores[row, column]) - highest) * scale)
            total += powers[column]
        share = np.float32(1) / total
        for column in range(scores.shape[1]):
            scores[row, column] = rounded(powers[column] * share)


@compiled
def _ordered(bits: Any) -> Any:
    """A whole number that sorts as the value of `bits` does, since only those compare in vectors. It undoes itself."""
    signed = np.int16(bits)
    return np.int16(signed ^ ((signed >> _SIGN_BIT) & _MAGNITUDE))


@compiled
def _power_of_two(exponent: Any) -> Any:
    """For an `exponent` of at most zero. A call to `exp` would keep the loop from using vector instructions."""
    exponent = np.float32(_LEAST_POWER) if exponent < np.float32(_LEAST_POWER) else exponent
    whole = np.floor(exponent)
    rest = exponent - whole
    power = np.float32(_POWER_OF_TWO[3]) * rest + np.float32(_POWER_OF_TWO[2])
    power = (power * rest + np.float32(_POWER_OF_TWO[1])) * rest + np.float32(_POWER_OF_TWO[0])
    return power * np.int32((np.int32(whole) + _EXPONENT_BIAS) << _FRACTION_BITS).view(np.float32)


@compiled
def _softmax_gradient(weights: Array, slope: Array, scale: Any) -> None:
    """Turn the `slope` by the `weights` into that by the scores before their `scale`."""
    for row in range(weights.shape[0]):
        mean = np.float32(0)
        for column in range(weights.shape[1]):
            mean += value_of(weights[row, column]) * value_of(slope[row, column])
        for column in range(weights.shape[1]):
            by_score = value_of(weights[row, column]) * (value_of(slope[row, column]) - mean)
            slope[row, column] = rounded(scale * by_score)
