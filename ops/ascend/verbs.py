"""The product route's steps in float32, spelled so that each is an aclnn operator and none a legacy one."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import cache

import mindspore as ms
from mindspore import Tensor, mint, ops

from ..framework.custom import Aclnn, Signature
from ..framework.primitives import contiguous, split_into_copies

DTYPE, INDEX_KEY = ms.float32, ms.int64
SMALLEST_SQUARE = 2.0**-80  # A larger sum has lost nothing that matters to underflow.

# infer/aclnn.cc pins its cubeMathType, which MindSpore's own product takes from a global setting.
BATCH_MAT_MUL = Signature("aclnnBatchMatMul", ("self", "mat2"))


@ops.constexpr(reuse_result=False)  # type: ignore[untyped-decorator]
@cache
def _product_kernel() -> Aclnn:
    def rule(a: Tensor, b: Tensor, c: Tensor, dc: Tensor) -> tuple[Tensor, Tensor]:
        return product(dc, transposed(b)), product(transposed(a), dc)

    return Aclnn(BATCH_MAT_MUL, [ms.float32], rule)


def product(a: Tensor, b: Tensor) -> Tensor:
    return _product_kernel()(contiguous(a), contiguous(b))


@ops.constexpr  # type: ignore[untyped-decorator]
def near_share(features: int) -> float:
    """CANN promises no order of summing. In any, the usual error grows as the root of the number of terms."""
    return min(max(math.sqrt(features) / 128, 1 / 8), 1 / 2)


@ops.constexpr  # type: ignore[untyped-decorator]
def shrink(features: int) -> float:
    """This one holds for the worst case, since a search relies on it to leave rows out."""
    return 1 - (features + 8) * 2.0**-22


def centre(rows: Tensor) -> Tensor:
    return mint.mean(rows, 1, True)


def total(x: Tensor, axis: int) -> Tensor:
    return mint.sum(x, axis, True)


def root(squares: Tensor) -> Tensor:
    return mint.sqrt(squares)


def transposed(x: Tensor) -> Tensor:
    return ops.transpose(x, (0, 2, 1))


def joined(parts: Sequence[Tensor], axis: int) -> Tensor:
    return mint.cat(parts, axis) if len(parts) > 1 else parts[0]


def split(x: Tensor, size: int, axis: int) -> Sequence[Tensor]:
    return split_into_copies(x, size, axis) if size < x.shape[axis] else (x,)


def split_or_none(x: Tensor | None, height: int, count: int) -> Sequence[Tensor | None]:
    """What goes with each of the `count` parts of the queries."""
    return (None,) * count if x is None else split(x, height, 1)


def counting(count: int) -> Tensor:
    return mint.arange(count, dtype=ms.int32)


def all_in_row(flags: Tensor) -> Tensor:
    return mint.all(flags, 2, True)


def count_true(flags: Tensor) -> Tensor:
    return mint.sum(ops.reshape(flags, (-1,)), 0, True, dtype=ms.int32)


def can_loop(count: Tensor) -> bool:
    """Autodiff never enters the loop, since attach.py gives the gradient."""
    return True


def would_list(count: Tensor, a_lengths: Tensor, b_lengths: Tensor) -> Tensor:
    """Up to a quarter of the pairs: a listed one moves about four times as much memory as in aclnnCdist."""
    return mint.lt(count, ops.size(a_lengths) * b_lengths.shape[1] // 4 + 1)


def most_false_in_a_row(flags: Tensor) -> Tensor:
    return mint.amax(mint.sum(mint.logical_not(flags), 1, dtype=ms.int32), 0, True)


def running_total(counts: Tensor) -> Tensor:
    return mint.cumsum(counts, 0, ms.int32)


def first_reaching(ascending: Tensor, values: Tensor) -> Tensor:
    return ops.stop_gradient(mint.searchsorted(ascending, values))


def quotient(integers: Tensor, divisor: int) -> Tensor:
    return mint.div(integers, divisor, rounding_mode="floor")


def _only(index: int) -> Tensor:
    """For index_select, since vmap refuses the view that narrow makes."""
    return mint.arange(index, index + 1, dtype=ms.int32)


def last(vector: Tensor) -> Tensor:
    return rows_at(vector, _only(vector.shape[0] - 1))


def last_column(x: Tensor) -> Tensor:
    return mint.index_select(x, 2, _only(x.shape[2] - 1))


def first_columns(x: Tensor, count: int) -> Tensor:
    return mint.index_select(x, 2, counting(count))


def rows_at(matrix: Tensor, indices: Tensor) -> Tensor:
    return mint.index_select(matrix, 0, indices)


def added_at(matrix: Tensor, indices: Tensor, rows: Tensor) -> Tensor:
    return mint.index_add(matrix, 0, indices, rows)


def along(x: Tensor, indices: Tensor) -> Tensor:
    return mint.gather(x, x.ndim - 1, indices)


def top(scores: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """It promises nothing about ties."""
    values, indices = mint.topk(scores, count)
    return values, indices


def stable_order(keys: Tensor) -> Tensor:
    return mint.sort(keys, dim=-1, stable=True)[1]
