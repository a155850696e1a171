"""The verbs of composite/route.py, in MindSpore's own primitives."""

# ruff: noqa: RUF005 (a graph cannot unpack a dynamic shape)
from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import mindspore as ms
import numpy as np
from mindspore import Tensor, ops

from ..._infer.tensor import Shape
from ..composite.common import is_static, length, with_axis, with_two_zeros
from ..composite.sizes import product_may_serve
from ..framework import callers, pynative
from ..framework.device import device_target, sorts_in_half_precision

DTYPE = INDEX_KEY = ms.float64

_ZERO, _ONE, _INFINITY = (Tensor(value, DTYPE) for value in (0, 1, np.inf))
_TAKEN, _NO_SCORE = Tensor(-(2**31), ms.int32), Tensor(-np.inf, ms.float32)
_sum, _max, _divide = ops.ReduceSum(keep_dims=True), ops.ReduceMax(keep_dims=True), ops.RealDiv()
_FIRST, _STEP = Tensor(0, ms.int64), Tensor(1, ms.int64)
_argmax = ops.Argmax(-1)

knows_sizes, after, product, top = is_static, ops.depend, ops.BatchMatMul(), ops.TopK(sorted=True)


def row_count(x: Tensor) -> int:
    return length(x, -2)


def row_numbers(x: Tensor) -> Tensor:
    return counting(row_count(x), ms.int64)


def total(x: Tensor, axis: int) -> Tensor:
    return _sum(x if is_static(x) else with_two_zeros(x), axis)


def largest(x: Tensor) -> Tensor:
    return _max(x if is_static(x) else padded(x, -1, 1, -math.inf), -1)


def smallest(x: Tensor) -> Tensor:
    return -largest(-x)


def pieces(x: Tensor, axis: int, count: int) -> Sequence[Tensor]:
    if count == 1:
        return (x,)
    # A graph would add up the zero gradients of a mask's pieces, which it cannot do in bool.
    size, x = x.shape[axis], ops.stop_gradient(x) if x.dtype == ms.bool_ else x
    return [taken(x, _between(size * i // count, size * (i + 1) // count), axis) for i in range(count)]


def joined(parts: Sequence[Tensor], axis: int) -> Tensor:
    return ops.cat(parts, axis) if len(parts) > 1 else parts[0]


def padded(x: Tensor, axis: int, count: int, value: float) -> Tensor:
    shape = x.shape[:-1] + (count,) if axis == -1 else x.shape[:-2] + (count, length(x, -1))
    return ops.cat((x, ops.zeros(shape, x.dtype) + value), axis)


def stable_top(scores: Tensor, k: int) -> tuple[Tensor, Tensor]:
    """TopK keeps ties in order only when it sorts a whole row."""
    if sorts_in_half_precision():
        return top_by_maxima(scores, k, counting(length(scores, -1)))
    scores, places = top(scores, length(scores, -1))
    return taken(scores, counting(k), -1), ops.cast(taken(places, counting(k), -1), ms.int64)


def top_by_maxima(scores: Tensor, k: int, columns: Tensor) -> tuple[Tensor, Tensor]:
    """Without a sort, by k passes. `columns` counts them in int32."""
    marks, values, places = -columns, [], []  # The highest mark is the first place.
    for _ in range(k):
        values.append(_max(scores, -1))
        places.append(_max(ops.select(scores == values[-1], marks, _TAKEN), -1))
        is_taken = marks == places[-1]
        scores, marks = ops.select(is_taken, _NO_SCORE, scores), ops.select(is_taken, _TAKEN, marks)
    return joined(values, -1), ops.cast(-joined(places, -1), ms.int64)


def taken(x: Tensor, indices: Tensor, axis: int) -> Tensor:
    return ops.gather(x, indices, axis)


def along(x: Tensor, indices: Tensor) -> Tensor:
    return ops.gather_elements(x, -1, indices)


def upper_pairs(x: Tensor) -> tuple[Tensor, Tensor]:
    if is_static(x):
        return _known_pairs(x.shape[-2])  # type: ignore[no-any-return]
    first, second = ops.unstack(ops.nonzero(with_axis(row_numbers(x), -1) < row_numbers(x)), 1)
    return first, second


@ops.constexpr(reuse_result=False)  # type: ignore[untyped-decorator]
def _known_pairs(rows: int) -> tuple[Tensor, ...]:
    return tuple(
        Tensor(numbers, ms.int32 if rows**2 < 2**31 else ms.int64) for numbers in np.triu_indices(rows, 1)
    )


def upper_places(x: Tensor) -> Tensor:
    first, second = upper_pairs(x)
    return first * row_count(x) + second


def flat_matrices(x: Tensor) -> Tensor:
    return ops.reshape(x, x.shape[:-2] + (length(x, -2) * length(x, -1),))


def can_multiply(x1: Tensor, x2: Tensor) -> bool:
    is_eager = ops.isconstant(x1) and ops.isconstant(x2)
    return product_may_serve(x1, x2) and _can_run(x1.shape, x2.shape, is_eager)


@ops.constexpr(reuse_result=False)  # type: ignore[untyped-decorator]
def _can_run(shape1: Shape, shape2: Shape, is_eager: bool) -> bool:
    """Ascend has no float64 product, and the CPU's BroadcastTo stops at rank 7."""
    if not is_eager and pynative.is_recording():
        return False  # PyNative mode may want a second derivative, which it cannot take of a compiled branch.
    export = callers.export()
    has_float64 = device_target() != "Ascend" and (export is None or export.file_format == "mindir")
    return has_float64 and max(len(shape1), len(shape2)) < 8


can_expand = can_multiply


def transposed(x: Tensor) -> Tensor:
    return ops.transpose(x, (0, 2, 1))


# For gradients, and for the product route, where float64's spare digits leave only nearly equal rows near.

SMALLEST_SQUARE = 0.0  # No square of float32 values underflows.


def counting(count: int, dtype: Any = ms.int32) -> Tensor:
    if ops.isconstant(count):
        return _between(0, count, dtype)
    return ops.range(0, count, 1, maxlen=2**62)


@ops.constexpr(reuse_result=False)  # type: ignore[untyped-decorator]
def _between(start: int, end: int, dtype: Any = ms.int32) -> Tensor:
    return Tensor(np.arange(start, end), dtype)


def last(x: Tensor, axis: int) -> Tensor:
    return taken(x, _between(x.shape[axis] - 1, x.shape[axis]), axis)


@ops.constexpr  # type: ignore[untyped-decorator]
def near_share(features: int) -> Tensor:
    """In any order of summing, the product is off by under (M + 8) 2^-52 (|a|^2 + |b|^2).

    So the square of a pair that is further than this share of that sum is off by under 2^-21.
    """
    return Tensor((features + 8) * 2.0**-31, DTYPE)


@ops.constexpr  # type: ignore[untyped-decorator]
def shrink(features: int) -> Tensor:
    return Tensor(1 - (features + 8) * 2.0**-51, DTYPE)


def sample(rows: Tensor) -> Tensor:
    """All of them, so that padding with zeros is never missed."""
    return rows


def centre(rows: Tensor) -> Tensor:
    """In each feature, the value nearest to 0 that the rows' range holds. It takes away an offset."""
    highest, lowest = _max(rows, 1), -_max(-rows, 1)
    return ops.select(lowest > _ZERO, lowest, ops.select(highest < _ZERO, highest, _ZERO))


def root(squares: Tensor) -> Tensor:
    """It is 0, with a derivative of 0, unless the square is positive."""
    is_positive = ops.cast(squares > _ZERO, DTYPE)
    return ops.sqrt(squares * is_positive + (_ONE - is_positive)) * is_positive


def count_true(flags: Tensor) -> Tensor:
    return _sum(ops.cast(ops.reshape(flags, (-1,)), ms.int32), 0)


def can_loop(count: Tensor) -> bool:
    """Not in a graph, where MindSpore crashes on ``vmap`` of the derivative of a loop."""
    return ops.isconstant(count)  # type: ignore[no-any-return]


def would_list(count: Tensor, a_lengths: Tensor, b_lengths: Tensor) -> Tensor:
    """Not if a row was left out: autodiff needs all the care of norm.py for inf and NaN."""
    return ops.reshape(_sum(a_lengths, (0, 1, 2)) + _sum(b_lengths, (0, 1, 2)), (1,)) < _INFINITY


def most_false_in_a_row(flags: Tensor) -> Tensor:
    return ops.reshape(_max(_sum(ops.cast(ops.logical_not(flags), ms.int32), 1), 0), (1,))


def places_of_true(flags: Tensor, ranks: Tensor) -> Tensor:
    """Rank 0 is the first True."""
    counts = ops.stop_gradient(running_count(flags))
    return ops.stop_gradient(ops.searchsorted(counts, ranks + 1))


def quotient(integers: Tensor, divisor: int) -> Tensor:
    return _divide(integers, ops.cast(_between(divisor, divisor + 1), integers.dtype))


def rows_at(matrix: Tensor, indices: Tensor) -> Tensor:
    return taken(matrix, indices, 0)


def added_at(matrix: Tensor, indices: Tensor, rows: Tensor) -> Tensor:
    return matrix + ops.unsorted_segment_sum(rows, indices, matrix.shape[0])


def replaced(column: Tensor, places: Tensor, values: Tensor, is_used: Tensor) -> Tensor:
    """By sums, since a scatter would pass a gradient to each repeat of a place."""
    flags, count = ops.cast(is_used, DTYPE), column.shape[0]
    is_replaced = ops.unsorted_segment_sum(flags, places, count) > _ZERO
    return ops.select(is_replaced, ops.unsorted_segment_sum(values * flags, places, count), column)


def counting_to(count: Tensor) -> Tensor:
    return ops.range(_FIRST, ops.reshape(count, ()), _STEP, maxlen=2**62)


def floor_quotient(counts: Tensor, divisor: Tensor) -> Tensor:
    return _divide(counts, divisor)


def some_of(x: Tensor, places: Tensor) -> Tensor:
    """A gather from a vector, whose own gradient would fail if there are no places."""
    return taken(x, ops.cat((_between(0, 1, ms.int64), places)), 0)[1:]


def true_places(flags: Tensor) -> Tensor:
    return ops.reshape(ops.nonzero(flags), (-1,))


def running_count(flags: Tensor) -> Tensor:
    return ops.cumsum(ops.cast(flags, ms.int32), 0)


def first_highest(scores: Tensor) -> Tensor:
    """The place in each row, in int64. It keeps the axis."""
    return ops.cast(ops.expand_dims(_argmax(scores), -1), ms.int64)


def rows_along(x: Tensor, places: Tensor) -> Tensor:
    """As `along`, but down the rows."""
    return ops.gather_elements(x, 1, places)


def stable_order(keys: Tensor) -> Tensor:
    """The places of each row's keys, ascending. TopK keeps ties in order when it sorts a whole row."""
    return ops.cast(top(-keys, keys.shape[-1])[1], ms.int64)
