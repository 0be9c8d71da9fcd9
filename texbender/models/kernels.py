"""Triton kernels. Each has a twin in plain torch, and `speedups.py` says when it is used."""

# ruff: noqa: ANN001, ANN202
# mypy: allow-untyped-defs, disable-error-code="no-untyped-def"
# Triton reads a kernel's annotations as its own types, so pointers and sizes have none.

from dataclasses import dataclass
from functools import cache
from typing import Any

import torch
import torch.nn.functional as F
import triton
import triton.language as tl
from torch import Tensor

from texbender.voxels.cone import Region
from texbender.voxels.sparse import CENTRE, Link, Voxels

# One program's tile of the convolution, as tuned on an H100.
_ROWS = 128
_COLUMNS = 128
_DEPTH = 64
_DEEP_PIPELINE_BYTES = 160_000  # of shared memory, which four stages of that tile need; other GPUs get two


def launch(kernel: Any, programs: int, *arguments: Any, **options: int) -> None:
    """On the GPU that holds the first argument. Triton itself would take the current one."""
    with torch.cuda.device_of(arguments[0]):
        kernel[(programs,)](*arguments, **options)


@triton.jit
def _convolve(X, W, Y, GIVERS, ORDER, OFFSETS, COUNTS, n, by_offset, by_input, by_output,
              INPUTS: tl.constexpr, OUTPUTS: tl.constexpr,
              ROWS: tl.constexpr, COLUMNS: tl.constexpr, DEPTH: tl.constexpr):  # fmt: skip
    block = tl.program_id(0) // (OUTPUTS // COLUMNS)
    columns = tl.program_id(0) % (OUTPUTS // COLUMNS) * COLUMNS + tl.arange(0, COLUMNS)
    rows = block * ROWS + tl.arange(0, ROWS)
    total = tl.zeros((ROWS, COLUMNS), tl.float32)
    for step in range(tl.load(COUNTS + block) * (INPUTS // DEPTH)):
        k = tl.load(OFFSETS + block * 27 + step // (INPUTS // DEPTH))
        inner = step % (INPUTS // DEPTH) * DEPTH + tl.arange(0, DEPTH)
        giver = tl.load(GIVERS + k * n + rows, mask=rows < n, other=-1).to(tl.int64)
        x = tl.load(X + giver[:, None] * INPUTS + inner[None, :], mask=giver[:, None] >= 0, other=0.0)
        total = tl.dot(x, tl.load(W + k * by_offset + inner[:, None] * by_input + columns[None, :] * by_output), total)
    place = tl.load(ORDER + rows, mask=rows < n, other=0)
    tl.store(Y + place[:, None] * OUTPUTS + columns[None, :], total.to(Y.dtype.element_ty), mask=rows[:, None] < n)


@dataclass(frozen=True)
class Table:
    """Rows are sorted by which neighbours they have, so that a block of them skips the offsets that none uses."""

    givers: Tensor  # [27, N] in `order`; -1 where there is none
    order: Tensor  # [N]
    offsets: Tensor  # [blocks, 27], those that a block uses first
    counts: Tensor  # [blocks], how many it uses

    @classmethod
    def of(cls, rows: int, links: list[Link]) -> "Table":
        device = links[0][1].device
        givers = torch.full((27, rows), -1, dtype=torch.int32, device=device)
        for k, receiver, giver in links:
            givers[k, receiver] = giver.int()
        order = ((givers >= 0).long() << torch.arange(27, device=device)[:, None]).sum(0).argsort(stable=True)
        givers = givers[:, order].contiguous()
        used = F.pad(givers >= 0, (0, -rows % _ROWS)).view(27, -1, _ROWS).any(2).T
        return cls(givers, order, (~used).byte().argsort(dim=1, stable=True).int().contiguous(), used.sum(1).int())

    def __call__(self, x: Tensor, weight: Tensor) -> Tensor:
        """Gathers while it multiplies, with no atomics, so it is deterministic. `weight` is [out, 27, in]."""
        outputs, _, inputs = weight.shape
        y = x.new_empty(len(self.order), outputs)
        columns = min(outputs, _COLUMNS)
        tensors = x.contiguous(), weight, y, self.givers, self.order, self.offsets, self.counts
        strides = weight.stride(1), weight.stride(2), weight.stride(0)
        sizes = inputs, outputs, _ROWS, columns, min(inputs, _DEPTH)
        options = {"num_warps": 8 if columns > 64 else 4, "num_stages": _stages(x.device)}
        launch(_convolve, len(self.counts) * (outputs // columns), *tensors, len(y), *strides, *sizes, **options)
        return y


@cache
def _stages(device: torch.device) -> int:
    shared = (
        getattr(torch.cuda.get_device_properties(device), "shared_memory_per_block_optin", 0)
        if device.type == "cuda"
        else 0
    )
    return 4 if shared >= _DEEP_PIPELINE_BYTES else 2


def tables_of(where: Voxels | Region) -> tuple[Table, Table]:
    """For a convolution, and for its gradient. They are made once, and kept with `where`."""
    if "tables" not in vars(where):
        if isinstance(where, Region):
            own, inputs = where.own, where.inputs
        else:
            own, inputs = torch.arange(len(where), device=where.coords.device), len(where)
        links = [*where.links, (CENTRE, torch.arange(len(own), device=own.device), own)]
        backwards = [(k, giver, receiver) for k, receiver, giver in links]
        vars(where)["tables"] = Table.of(len(own), links), Table.of(inputs, backwards)
    return vars(where)["tables"]


class _Convolution(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, there: Table, back: Table) -> Tensor:
        ctx.weight = weight
        ctx.back = back
        return there(x, weight)

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor, None, None, None]:
        return ctx.back(gradients[0], ctx.weight.permute(2, 1, 0)), None, None, None


def convolve(x: Tensor, weight: Tensor, where: Voxels | Region) -> Tensor:
    """`SparseConv` without its bias, for a frozen `weight` [out, 27, in] whose widths are powers of two from 16."""
    return _Convolution.apply(x, weight.to(x.dtype), *tables_of(where))


@triton.jit
def _modulate(X, SCALE, SHIFT, Y, by_row, WIDTH: tl.constexpr, BLOCK: tl.constexpr):  # fmt: skip
    row = tl.program_id(0).to(tl.int64)
    at = tl.arange(0, BLOCK)
    inside = at < WIDTH
    x = tl.load(X + row * WIDTH + at, mask=inside, other=0.0).to(tl.float32)
    centred = tl.where(inside, x - tl.sum(x, 0) / WIDTH, 0.0)
    normal = centred / tl.sqrt(tl.sum(centred * centred, 0) / WIDTH + 1e-6)
    scale = tl.load(SCALE + row * by_row + at, mask=inside, other=0.0).to(tl.float32)
    shift = tl.load(SHIFT + row * by_row + at, mask=inside, other=0.0).to(tl.float32)
    tl.store(Y + row * WIDTH + at, (normal * (1 + scale) + shift).to(Y.dtype.element_ty), mask=inside)


def modulated(x: Tensor, scale: Tensor, shift: Tensor) -> Tensor:
    """The layer norm of `x` [N, C], times 1 + `scale`, plus `shift`: column chunks of one [N or 1, ...] tensor."""
    y = x.new_empty(x.shape)
    by_row = scale.stride(0) if len(scale) > 1 else 0
    launch(_modulate, len(x), x.contiguous(), scale, shift, y, by_row, x.shape[1], triton.next_power_of_2(x.shape[1]))
    return y


@triton.jit
def _norm_heads(X, GAMMA, ROTATION, Y, by_row, HEADS: tl.constexpr, SIZE: tl.constexpr, TURNS: tl.constexpr,
                HEAD_BLOCK: tl.constexpr, SIZE_BLOCK: tl.constexpr):  # fmt: skip
    row = tl.program_id(0).to(tl.int64)
    head = tl.arange(0, HEAD_BLOCK)[:, None]
    channel = tl.arange(0, SIZE_BLOCK)[None, :]
    at = head * SIZE + channel
    inside = (head < HEADS) & (channel < SIZE)
    x = tl.load(X + row * by_row + at, mask=inside, other=0.0).to(tl.float32)
    gain = 1 / tl.sqrt(tl.maximum(tl.sum(x * x, 1), 1e-24) / SIZE)[:, None]
    y = x * gain * tl.load(GAMMA + at, mask=inside, other=0.0).to(tl.float32)
    if TURNS:
        other = tl.load(X + row * by_row + (at ^ 1), mask=inside, other=0.0).to(tl.float32)
        other = other * gain * tl.load(GAMMA + (at ^ 1), mask=inside, other=0.0).to(tl.float32)
        pair = ROTATION + row * SIZE + channel // 2 * 2
        cos = tl.load(pair, mask=channel < SIZE, other=0.0)
        sin = tl.load(pair + 1, mask=channel < SIZE, other=0.0)
        y = y * cos + tl.where(channel % 2 == 0, -sin, sin) * other
    tl.store(Y + row * HEADS * SIZE + at, y.to(Y.dtype.element_ty), mask=inside)


def normed_heads(x: Tensor, gamma: Tensor, rotation: Tensor | None) -> Tensor:
    """`HeadNorm` of `x` [N, heads, D], whose rows may be spaced out, turned by `rotation` [N, 1, D / 2, 2]."""
    rows, heads, size = x.shape
    y = x.new_empty(x.shape)
    turns = rotation is not None
    blocks = triton.next_power_of_2(heads), triton.next_power_of_2(size)
    launch(_norm_heads, rows, x, gamma, rotation if turns else x, y, x.stride(0), heads, size, turns, *blocks)
    return y
