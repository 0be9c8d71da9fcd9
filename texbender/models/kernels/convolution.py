"""Sparse 3×3×3 convolution that gathers while it multiplies. It has no atomics, so it is deterministic."""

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

from texbender.models.kernels import launching
from texbender.voxels.cone import PartialConv
from texbender.voxels.sparse import OFFSETS, Voxels

# One program's tile, as tuned on an H100.
_ROWS = 128
_COLUMNS = 128
_NARROW_COLUMNS = 64  # for layers with fewer outputs
_DEPTH = 64
_TRIAL_SIDE = 7  # voxels; half of such a cube fills more than one tile
_DEEP_PIPELINE_BYTES = 160_000  # of shared memory, which four stages of that tile need; other GPUs get two


@triton.jit(do_not_specialize=["count"])
def _convolve(X, W, BIAS, Y, INPUT_ROWS, ORDER, USED, USED_COUNT,
              count, inputs, outputs, by_offset, by_input, by_output,
              ROWS: tl.constexpr, COLUMNS: tl.constexpr, DEPTH: tl.constexpr):  # fmt: skip
    column_tiles = tl.cdiv(outputs, COLUMNS)
    depth_tiles = inputs // DEPTH
    block = tl.program_id(0) // column_tiles
    columns = tl.program_id(0) % column_tiles * COLUMNS + tl.arange(0, COLUMNS)
    rows = block * ROWS + tl.arange(0, ROWS)
    is_row = rows < count
    is_column = columns < outputs
    total = tl.zeros((ROWS, COLUMNS), tl.float32)
    for step in range(tl.load(USED_COUNT + block) * depth_tiles):
        offset = tl.load(USED + block * 27 + step // depth_tiles)
        inner = step % depth_tiles * DEPTH + tl.arange(0, DEPTH)
        source = tl.load(INPUT_ROWS + offset * count + rows, mask=is_row, other=-1).to(tl.int64)
        x = tl.load(X + source[:, None] * inputs + inner[None, :], mask=source[:, None] >= 0, other=0.0)
        at = offset * by_offset + inner[:, None] * by_input + columns[None, :] * by_output
        total = tl.dot(x, tl.load(W + at, mask=is_column[None, :], other=0.0), total)
    if BIAS is not None:
        total += tl.load(BIAS + columns, mask=is_column, other=0.0).to(tl.float32)[None, :]
    place = tl.load(ORDER + rows, mask=is_row, other=0)
    inside = is_row[:, None] & is_column[None, :]
    tl.store(Y + place[:, None] * outputs + columns[None, :], total.to(Y.dtype.element_ty), mask=inside)


@dataclass(frozen=True)
class Table:
    """A convolution's kernel map.

    Rows are sorted by which neighbours they have, so that a block of them skips the offsets that none uses.
    """

    input_rows: Tensor  # [27, N] in `order`; -1 where there is none
    order: Tensor  # [N]
    used: Tensor  # [blocks, 27]: the offsets, with those that a block uses first
    used_count: Tensor  # [blocks]

    @classmethod
    def of(cls, input_rows: Tensor) -> "Table":
        """Return the table for `input_rows` [27, N]: each output's input row at each offset, or -1."""
        bits = torch.arange(OFFSETS, dtype=torch.int32, device=input_rows.device)[:, None]
        order = ((input_rows >= 0).int() << bits).sum(0, dtype=torch.int32).argsort(stable=True)
        input_rows = input_rows.index_select(1, order)
        is_used = F.pad(input_rows >= 0, (0, -len(order) % _ROWS)).view(OFFSETS, -1, _ROWS).any(2).T
        used = (~is_used).byte().argsort(dim=1, stable=True)
        return cls(input_rows, order, used.int().contiguous(), is_used.sum(1).int())

    def __call__(self, x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        """Return [N, out], from `x` [M, in], `weight` [out, 27, in] and any `bias` [out]."""
        outputs, _, inputs = weight.shape
        by_output, by_offset, by_input = weight.stride()
        y = x.new_empty(len(self.order), outputs)
        is_wide = outputs >= _COLUMNS
        columns = _COLUMNS if is_wide else _NARROW_COLUMNS
        launching.launch(
            _convolve,
            len(self.used_count) * triton.cdiv(outputs, columns),
            *(x.contiguous(), weight, bias, y),
            *(self.input_rows, self.order, self.used, self.used_count),
            *(len(y), inputs, outputs),
            *(by_offset, by_input, by_output),
            *(_ROWS, columns, min(inputs, _DEPTH)),
            num_warps=8 if is_wide else 4,
            num_stages=_pipeline_stages(x.device),
        )
        return y


@cache
def _pipeline_stages(device: torch.device) -> int:
    if device.type != "cuda":
        return 2
    shared_bytes = getattr(torch.cuda.get_device_properties(device), "shared_memory_per_block_optin", 0)
    return 4 if shared_bytes >= _DEEP_PIPELINE_BYTES else 2


def tables_of(where: Voxels | PartialConv) -> tuple[Table, Table]:
    """Return the tables for a convolution on `where`, and for its gradient. They are made once, and kept with it."""
    if "tables" not in vars(where):
        vars(where)["tables"] = Table.of(where.input_rows), Table.of(where.output_rows)
    return vars(where)["tables"]


class _Convolution(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, bias: Tensor, there: Table, back: Table) -> Tensor:
        ctx.weight = weight
        ctx.back = back
        return there(x, weight, bias)

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor, None, None, None, None]:
        return ctx.back(gradients[0], ctx.weight.permute(2, 1, 0), None), None, None, None, None


def convolve(x: Tensor, weight: Tensor, bias: Tensor, where: Voxels | PartialConv) -> Tensor:
    """The twin of `SparseConv`, for frozen weights whose widths are powers of two from 16.

    Args:
        x: [M, in], in half precision.
        weight: [out, 27, in].
        bias: [out].
        where: The voxels, or the part of them, that it works on.

    Returns:
        [N, out].
    """
    return _Convolution.apply(x, weight.to(x.dtype), bias, *tables_of(where))


def trial_error(device: torch.device) -> float:
    """Return how far the kernel is from the plain formula on `device`, forwards or backwards, on a small input."""
    random = torch.Generator().manual_seed(0)
    where = Voxels((torch.rand(1, *[_TRIAL_SIDE] * 3, generator=random) < 0.5).nonzero().to(device))
    shapes = (len(where), _COLUMNS), (_COLUMNS, OFFSETS, _COLUMNS), (_COLUMNS,)
    x, weight, bias = (torch.randn(shape, generator=random).to(device, torch.float16) for shape in shapes)
    there, back = tables_of(where)
    backwards = weight.permute(2, 1, 0)
    padded = F.pad(x.float(), (0, 0, 0, 1))  # so that row -1 is zero

    def plain(rows: Tensor, matrices: Tensor) -> Tensor:
        return torch.einsum("kni,oki->no", padded[rows.long()], matrices.float())

    found = torch.cat([there(x, weight, bias), back(x, backwards, None)]).float()
    expected = torch.cat([plain(where.input_rows, weight) + bias, plain(where.output_rows, backwards)])
    return float((found - expected).norm() / expected.norm())
