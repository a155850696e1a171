"""The product route's steps in float64, whose spare digits leave only nearly equal rows near."""

from __future__ import annotations

from collections.abc import Sequence

import mindspore as ms
import numpy as np
from mindspore import Tensor, ops

DTYPE = INDEX_KEY = ms.float64
SMALLEST_SQUARE = 0.0  # No square of float32 values underflows.

_ZERO, _ONE, _INFINITY = (Tensor(value, DTYPE) for value in (0, 1, np.inf))
_sum, _max, _divide = ops.ReduceSum(keep_dims=True), ops.ReduceMax(keep_dims=True), ops.RealDiv()

product = ops.BatchMatMul()
top = ops.TopK(sorted=True)


@ops.constexpr  # type: ignore[untyped-decorator]
def near_share(features: int) -> Tensor:
    """In any order of summing, the product is off by under (M + 8) 2^-52 (|a|^2 + |b|^2).

    So the square of a pair that is further than this share of that sum is off by under 2^-21.
    """
    return Tensor((features + 8) * 2.0**-31, DTYPE)


@ops.constexpr  # type: ignore[untyped-decorator]
def shrink(features: int) -> Tensor:
    return Tensor(1 - (features + 8) * 2.0**-51, DTYPE)


def centre(rows: Tensor) -> Tensor:
    """In each feature, the value nearest to 0 that the rows' range holds. It takes away an offset."""
    highest, lowest = _max(rows, 1), -_max(-rows, 1)
    return ops.select(lowest > _ZERO, lowest, ops.select(highest < _ZERO, highest, _ZERO))


def total(x: Tensor, axis: int) -> Tensor:
    return _sum(x, axis)


def root(squares: Tensor) -> Tensor:
    """Its derivative at 0 is 0."""
    is_zero = ops.cast(squares == _ZERO, DTYPE)
    return ops.sqrt(squares + is_zero) * (_ONE - is_zero)


def transposed(x: Tensor) -> Tensor:
    return ops.transpose(x, (0, 2, 1))


def joined(parts: Sequence[Tensor], axis: int) -> Tensor:
    return ops.cat(parts, axis)


def split(x: Tensor, size: int, axis: int) -> Sequence[Tensor]:
    length = x.shape[axis]
    return [
        ops.gather(x, _between(start, min(start + size, length)), axis) for start in range(0, length, size)
    ]


@ops.constexpr(reuse_result=False)  # type: ignore[untyped-decorator]
def _between(start: int, end: int) -> Tensor:
    return Tensor(np.arange(start, end, dtype=np.int32))


def counting(count: int) -> Tensor:
    return _between(0, count)


def count_true(flags: Tensor) -> Tensor:
    return _sum(ops.cast(ops.reshape(flags, (-1,)), ms.int32), 0)


def all_in_row(flags: Tensor) -> Tensor:
    return _sum(ops.cast(ops.logical_not(flags), DTYPE), 2) == _ZERO


def can_loop(count: Tensor) -> bool:
    """Not in a graph, where MindSpore crashes on ``vmap`` of the derivative of a loop."""
    return ops.isconstant(count)  # type: ignore[no-any-return]


def would_list(count: Tensor, a_lengths: Tensor, b_lengths: Tensor) -> Tensor:
    """Not if a row was left out: autodiff needs all the care of norm.py for inf and NaN."""
    return ops.reshape(_sum(a_lengths, (0, 1, 2)) + _sum(b_lengths, (0, 1, 2)), (1,)) < _INFINITY


def most_false_in_a_row(flags: Tensor) -> Tensor:
    return ops.reshape(_max(_sum(ops.cast(ops.logical_not(flags), ms.int32), 1), 0), (1,))


def running_total(counts: Tensor) -> Tensor:
    return ops.stop_gradient(ops.cumsum(counts, 0))


def first_reaching(ascending: Tensor, values: Tensor) -> Tensor:
    return ops.stop_gradient(ops.searchsorted(ascending, values))


def quotient(integers: Tensor, divisor: int) -> Tensor:
    return _divide(integers, ops.cast(_between(divisor, divisor + 1), integers.dtype))


def last(vector: Tensor) -> Tensor:
    return ops.gather(vector, _between(vector.shape[0] - 1, vector.shape[0]), 0)


def last_column(x: Tensor) -> Tensor:
    return ops.gather(x, _between(x.shape[2] - 1, x.shape[2]), 2)


def first_columns(x: Tensor, count: int) -> Tensor:
    return ops.gather(x, _between(0, count), x.ndim - 1)


def rows_at(matrix: Tensor, indices: Tensor) -> Tensor:
    return ops.gather(matrix, indices, 0)


def added_at(matrix: Tensor, indices: Tensor, rows: Tensor) -> Tensor:
    return matrix + ops.unsorted_segment_sum(rows, indices, matrix.shape[0])


def along(x: Tensor, indices: Tensor) -> Tensor:
    return ops.gather_elements(x, x.ndim - 1, indices)


def stable_order(keys: Tensor) -> Tensor:
    """The places of each row's keys, ascending. TopK keeps ties in order when it sorts a whole row."""
    return ops.cast(top(-keys, keys.shape[-1])[1], ms.int64)
