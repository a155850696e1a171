"""The array operations, written so that each launches aclnn operators and never a legacy one."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import cache

import mindspore as ms
from mindspore import Tensor, mint, ops

from ..composite.common import is_static, length
from ..composite.sizes import (
    MOST_IN_FLOAT32,
    SAMPLED_ROWS,
    fewest_features_in_float32,
    matmul_pays,
    matmul_pays_at_run_time,
)
from ..framework import Binary, Pair
from ..framework.context import Context
from ..framework.custom import Aclnn, Signature
from ..framework.custom_vjp import CustomVjp
from ..framework.primitives import contiguous, larger, smaller, split_into_copies
from ..portable.array_ops import FreeBroadcasting, PortableOps
from . import platform
from .floor_divide import exact_quotient

# MindSpore's own product takes its precision, cubeMathType, from a global setting. infer/aclnn.cc pins it.
BATCH_MAT_MUL = Signature("aclnnBatchMatMul", ("self", "mat2"))

_ZERO, _exact_quotient = Tensor(0, ms.float32), exact_quotient(ms.int32)


class AscendOps(FreeBroadcasting, PortableOps):
    MATMUL_DTYPE, SORT_KEY_DTYPE = ms.float32, ms.int64
    MOST_HALF_KEYS = 2048
    SMALLEST_SQUARE = 2.0**-80

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self.is_eager = context.is_eager and not context.is_tracing
        self.has_cann_9 = platform.has_cdist()
        # As PyNative mode's second derivative of a compiled function does.
        self.may_lose_stop_gradient = context.is_recording and not context.is_eager
        self.takes_rows_by_vjp = context.can_use_custom_vjp and not context.is_eager
        self.take_rows_by_vjp: Binary = CustomVjp(context, _take_rows, lambda _: _take_rows_vjp)

    def arange(self, count: int | Tensor, dtype: ms.Type = ms.int32) -> Tensor:
        return mint.arange(ops.reshape(count, ()) if isinstance(count, Tensor) else count, dtype=dtype)

    def triu_flat_indices(self, x: Tensor) -> Tensor:
        """Each row skips one more index than the row before. Sums in int64 would run on the AI CPU."""
        side = length(x, -2)
        dtype = ms.int64 if ops.isconstant(side) and side >= 2**16 else ms.int32
        index_dtype = ms.int32 if ops.isconstant(side) and side * side < 2**31 else ms.int64
        rows, count = self.arange(larger(side - 2, 0), dtype), side * (side - 1) // 2
        starts = mint.cumsum((side - 1) - rows, 0, dtype)
        skips = mint.index_add(mint.zeros((count,), dtype=dtype), 0, starts, rows + 2)
        skipped = mint.cumsum(skips, 0, dtype)
        return ops.stop_gradient(mint.add(mint.arange(1, count + 1, dtype=index_dtype), skipped))

    def concat(self, arrays: Sequence[Tensor], axis: int) -> Tensor:
        return mint.cat(arrays, axis) if len(arrays) > 1 else arrays[0]

    def array_split(self, x: Tensor, axis: int, count: int) -> Sequence[Tensor]:
        if count == 1:
            return (x,)
        size, step = x.shape[axis], -(-x.shape[axis] // count)
        if x.dtype in (ms.float32, ms.int64):
            return split_into_copies(x, step, axis)
        x = ops.stop_gradient(x)  # A graph cannot add gradients in bool, and only the AI CPU splits it.
        return [self.take(x, self.span(i, min(step, size - i)), axis) for i in range(0, size, step)]

    def take(self, x: Tensor, indices: Tensor, axis: int) -> Tensor:
        return mint.index_select(x, axis, indices)

    def take_along_axis(self, x: Tensor, indices: Tensor, axis: int = -1) -> Tensor:
        if x.dtype == ms.bool_:  # Only the AI CPU gathers bools, or bytes from a large tensor.
            return ops.cast(mint.gather(ops.cast(x, ms.float16), axis, indices), ms.bool_)
        return mint.gather(x, axis, indices)

    def take_rows(self, matrix: Tensor, indices: Tensor) -> Tensor:
        """A graph's own gradient of index_select adds in place, and so has no derivative."""
        if self.takes_rows_by_vjp and is_static(matrix) and is_static(indices):
            return self.take_rows_by_vjp(matrix, indices)
        return mint.index_select(matrix, 0, indices)

    def pad(self, x: Tensor, axis: int, count: int, value: float) -> Tensor:
        """With dynamic shapes, the gradient of a concatenation is a legacy operator."""
        return mint.nn.functional.pad(x, (0, count) if axis == -1 else (0, 0, 0, count), value=value)  # type: ignore[no-any-return]

    def sum(self, x: Tensor, axis: int) -> Tensor:
        return mint.sum(x, axis, True)

    def count_in_rows(self, flags: Tensor) -> Tensor:
        return mint.sum(flags, -1, True, dtype=ms.int32)

    def max(self, x: Tensor) -> Tensor:
        return mint.amax(x if is_static(x) else self.pad(x, -1, 1, -math.inf), -1, True)

    def min(self, x: Tensor) -> Tensor:
        return mint.amin(x if is_static(x) else self.pad(x, -1, 1, math.inf), -1, True)

    def topk(self, scores: Tensor, k: int) -> Pair:
        return mint.topk(scores, k)

    def stable_topk(self, scores: Tensor, k: int) -> Pair:
        """Avoids CANN's TopK, which does not promise the order of ties."""
        (scores, indices), first = mint.sort(scores, dim=-1, descending=True, stable=True), self.arange(k)
        return mint.index_select(scores, -1, first), mint.index_select(indices, -1, first)

    def matmul(self, a: Tensor, b: Tensor) -> Tensor:
        return _matmul(a, b)

    def can_matmul(self, x1: Tensor, x2: Tensor) -> bool:
        if self.cuts_at_run_time(x1, x2):
            return matmul_pays_at_run_time(x1.shape, x2.shape)
        return self.can_branch and matmul_pays(x1, x2)

    def can_expand(self, x1: Tensor, x2: Tensor) -> bool:
        features, fewest = length(x1, -1), fewest_features_in_float32()
        if ops.isconstant(features) and features < fewest:
            return False
        if self.cuts_at_run_time(x1, x2):
            return matmul_pays_at_run_time(x1.shape, x2.shape, fewest)
        return self.can_matmul(x1, x2)

    def argmax(self, scores: Tensor) -> Tensor:
        return mint.argmax(scores, -1, True)

    def argsort(self, keys: Tensor) -> Tensor:
        return mint.sort(keys, dim=-1, stable=True)[1]

    def span(self, start: int, count: int) -> Tensor:
        return mint.arange(start, start + count, dtype=ms.int64)

    def last(self, x: Tensor, axis: int) -> Tensor:
        """Gathers, since vmap refuses the view that narrow makes."""
        return mint.index_select(x, axis, mint.arange(x.shape[axis] - 1, x.shape[axis], dtype=ms.int32))

    def take_or_empty(self, vector: Tensor, indices: Tensor) -> Tensor:
        return mint.index_select(vector, 0, indices)

    def index_add(self, matrix: Tensor, indices: Tensor, rows: Tensor) -> Tensor:
        return mint.index_add(matrix, 0, indices, rows)

    def put(self, column: Tensor, indices: Tensor, values: Tensor, is_used: Tensor) -> Tensor:
        flat = mint.scatter(ops.reshape(column, (-1,)), 0, indices, ops.reshape(values, (-1,)))
        return ops.reshape(flat, (-1, 1))

    def nonzero(self, flags: Tensor) -> Tensor:
        return ops.reshape(mint.nonzero(flags), (-1,))

    def nth_nonzero(self, flags: Tensor, n: Tensor) -> Tensor:
        """Avoids SearchSorted, which would run on the AI CPU."""
        return ops.stop_gradient(mint.index_select(self.nonzero(flags), 0, n))

    def row_of(self, indices: Tensor, rows: int, columns: int) -> Tensor:
        """CANN may divide in float32, and before 9.0 it divides int64 on the AI CPU."""
        if ops.isconstant(rows * columns) and rows * columns <= MOST_IN_FLOAT32:
            return mint.div(
                indices if self.has_cann_9 else ops.cast(indices, ms.int32), columns, rounding_mode="floor"
            )
        divisor = ops.reshape(ops.scalar_to_tensor(columns, ms.int32), (1,))
        return _exact_quotient(ops.cast(indices, ms.int32), divisor)

    def count_nonzero(self, flags: Tensor) -> Tensor:
        return mint.sum(ops.reshape(flags, (-1,)), 0, True, dtype=ms.int32)

    def max_false_per_row(self, flags: Tensor) -> Tensor:
        return mint.amax(mint.sum(mint.logical_not(flags), 1, dtype=ms.int32), 0, True)

    def cumsum(self, flags: Tensor) -> Tensor:
        return mint.cumsum(ops.cast(flags, ms.int32), 0, ms.int32)

    def floor_divide(self, counts: Tensor, divisor: Tensor) -> Tensor:
        return mint.div(counts, divisor, rounding_mode="floor")

    def square(self, x: Tensor) -> Tensor:
        """CANN has a kernel for this exponent, which reads `x` once. ``mint.square`` reads it twice."""
        return mint.pow(x, 2)

    def sqrt(self, squares: Tensor) -> Tensor:
        return mint.sqrt(squares)

    def centre(self, rows: Tensor, limit: Tensor) -> Tensor:
        """The mean of a few evenly spaced rows."""
        count = rows.shape[1]
        sample = mint.index_select(
            rows, 1, mint.arange(0, count, (count - 1) // SAMPLED_ROWS + 1, dtype=ms.int32)
        )
        return mint.mean(ops.select(limit > ops.abs(sample), sample, _ZERO), 1, True)

    def near_ratio(self, features: int) -> Tensor | float:
        """CANN promises no order of summing. In any order, the usual error grows as the root of M."""
        if ops.isconstant(features):
            return _near_ratio(features)
        return mint.sqrt(ops.scalar_to_tensor(smaller(larger(features, 256), 4096), ms.float32)) / 128

    def bound_factor(self, features: int) -> Tensor | float:
        if ops.isconstant(features):
            return _bound_factor(features)
        return ops.scalar_to_tensor(2**22 - features - 8, ms.float32) / 2**22

    def should_redo(self, count: Tensor, a_lengths: Tensor, b_lengths: Tensor) -> Tensor:
        """Up to a quarter of all pairs: a redone pair moves about four times as much as in aclnnCdist."""
        return mint.lt(count, ops.shape_mul(a_lengths.shape) * b_lengths.shape[1] // 4 + 1)


@ops.constexpr
def _near_ratio(features: int) -> float:
    return min(max(math.sqrt(features) / 128, 1 / 8), 1 / 2)


@ops.constexpr
def _bound_factor(features: int) -> float:
    return 1 - (features + 8) * 2.0**-22


@ops.constexpr(reuse_result=False)
@cache
def _matmul_kernel() -> Aclnn:
    def bprop(a: Tensor, b: Tensor, c: Tensor, dc: Tensor) -> Pair:
        return _matmul(dc, ops.transpose(b, (0, 2, 1))), _matmul(ops.transpose(a, (0, 2, 1)), dc)

    return Aclnn(BATCH_MAT_MUL, [ms.float32], bprop)


def _matmul(a: Tensor, b: Tensor) -> Tensor:
    return _matmul_kernel()(contiguous(a), contiguous(b))


def _take_rows(matrix: Tensor, indices: Tensor) -> Tensor:
    return mint.index_select(matrix, 0, indices)


def _take_rows_vjp(matrix: Tensor, indices: Tensor, y: Tensor, dy: Tensor) -> tuple[Tensor, None]:
    return mint.index_add(mint.zeros(matrix.shape, dtype=ms.float32), 0, indices, dy), None
