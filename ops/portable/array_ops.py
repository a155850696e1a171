"""The small functions of tensors that the composite algorithms are written in, in MindSpore's own primitives.

A tensor of rank 0 goes on the left of `>`, never on the right of `<`, where Ascend would read it to the host.
"""

# ruff: noqa: RUF005 (a graph cannot unpack a dynamic shape)
from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import mindspore as ms
import numpy as np
from mindspore import Tensor, ops

from ..._infer.tensor import MAX_RANK, Shape
from ..composite.common import is_static, length
from ..composite.sizes import product_pays
from ..framework.context import Context
from ..framework.device import ASCEND_910, ascend_chip

_ZERO, _ONE, _INFINITY = (Tensor(value, ms.float64) for value in (0, 1, np.inf))
_TAKEN, _NO_SCORE = Tensor(-(2**31), ms.int32), Tensor(-np.inf, ms.float32)
_FIRST, _STEP = Tensor(0, ms.int64), Tensor(1, ms.int64)
_sum, _max, _divide = ops.ReduceSum(keep_dims=True), ops.ReduceMax(keep_dims=True), ops.RealDiv()
_argmax, _matmul, _top = ops.Argmax(-1), ops.BatchMatMul(), ops.TopK(sorted=True)


@ms.jit_class
class PortableVerbs:
    """The other routes replace those that their back end needs spelled otherwise."""

    DTYPE = INDEX_KEY = ms.float64  # Of a matrix product, and of indices that are sorted.
    SMALLEST_SQUARE = 0.0  # No square of float32 values underflows.
    may_divide_by_reciprocal = False

    def __init__(self, context: Context) -> None:
        self.has_float64 = context.device != "Ascend" and context.route != "onnx"
        self.may_be_mapped = not context.is_eager and context.route != "onnx"
        # An exported file may go where there is no float64.
        self.sums_in_float64 = self.has_float64 and not context.export and context.may_be_differentiated
        # The first 910 rounds float32 to float16 before its Sort and its TopK.
        self.sorts_in_half_precision = context.device == "Ascend" and ascend_chip() == ASCEND_910
        # A trace would repeat its first call's branches, and PyNative mode cannot differentiate one twice.
        self.can_branch = not (context.is_tracing or context.is_second_derivative)
        may_be_second_derivative = context.is_recording and not context.is_eager
        self.has_product = (
            self.has_float64
            and context.export in ("", "mindir")
            and self.can_branch
            and not may_be_second_derivative
        )

    def widest_dtype(self, dtype: Any) -> Any:
        """For the few steps that need more digits than this working dtype has, where the route has them."""
        return ms.float64 if self.has_float64 else dtype

    def for_summing(self, x: Tensor) -> Tensor:
        """`x`, about to be repeated or gathered: its gradient is then a long plain sum, which drifts."""
        return ops.cast(x, ms.float64) if self.sums_in_float64 else x

    def as_result(self, y: Tensor) -> Tensor:
        return y

    def below(self, x: Tensor, limit: Tensor) -> Tensor:
        """`x < limit`, where either may be NaN."""
        return limit > x

    def knows_sizes(self, x: Tensor) -> bool:
        """Whether x.shape is what it will be when the graph runs."""
        return is_static(x)

    def size_of(self, x: Tensor, axis: int) -> Tensor:
        return ops.scalar_to_tensor(length(x, axis), ms.int64)

    def row_count(self, x: Tensor) -> Any:
        return length(x, -2)

    def row_numbers(self, x: Tensor) -> Tensor:
        return self.counting(length(x, -2), ms.int64)

    def with_axis(self, x: Tensor, axis: int) -> Tensor:
        return ops.expand_dims(x, axis)

    def with_two_zeros(self, x: Tensor) -> Tensor:
        """With two more zeros, no row is empty, and none broadcasts against a row of another length."""
        lifted = ops.expand_dims(x, 0)  # The gradient of a concatenation fails if its first axis is empty.
        return ops.squeeze(ops.cat((lifted, ops.zeros(lifted.shape[:-1] + (2,), x.dtype)), -1), 0)

    def exceeds_max_rank(self, x: Tensor) -> bool:
        """Then the CPU cannot differentiate a sum over it."""
        return not ops.is_sequence_shape_unknown(x.shape) and x.ndim > MAX_RANK

    def stretched(self, x: Tensor, shape: Shape) -> Tensor:
        """`x`, as an operand of a result of this shape.

        A CPU kernel that broadcasts keeps 16 bytes an element for as long as its graph lives, so this is done
        for it, up to BroadcastTo's ranks.
        """
        return x if ops.is_sequence_value_unknown(shape) or len(shape) > 7 else ops.broadcast_to(x, shape)

    def filled(self, x: Tensor, flags: Tensor, value: Tensor) -> Tensor:
        """`x`, with a scalar where flags of its shape hold. To broadcast, Select keeps 24 bytes each."""
        return ops.select(flags, ops.stop_gradient(ops.cast(flags, x.dtype) * value), x)

    def kept(self, x: Tensor, flags: Tensor, value: Tensor) -> Tensor:
        """`x` where those flags hold, and elsewhere a scalar."""
        return ops.select(flags, x, ops.stop_gradient(ops.cast(flags, x.dtype) + value))

    def masked(self, x: Tensor, mask: Tensor, value: Tensor) -> Tensor:
        """As `kept`, for a mask that broadcasts."""
        return self.kept(x, self.stretched(mask, x.shape), value)

    def total(self, x: Tensor, axis: int) -> Tensor:
        """It keeps the axis."""
        return _sum(x if is_static(x) else self.with_two_zeros(x), axis)

    def largest(self, x: Tensor) -> Tensor:
        """Along the last axis, which it keeps. Of nothing it is -inf."""
        return _max(x if is_static(x) else self.padded(x, -1, 1, -math.inf), -1)

    def smallest(self, x: Tensor) -> Tensor:
        return -self.largest(-x)

    def pieces(self, x: Tensor, axis: int, count: int) -> Sequence[Tensor]:
        """That many parts of about equal length."""
        if count == 1:
            return (x,)
        # A graph would add up the zero gradients of a mask's pieces, which it cannot do in bool.
        size, x = x.shape[axis], ops.stop_gradient(x) if x.dtype == ms.bool_ else x
        return [
            self.taken(x, _between(size * i // count, size * (i + 1) // count), axis) for i in range(count)
        ]

    def joined(self, parts: Sequence[Tensor], axis: int) -> Tensor:
        return ops.cat(parts, axis) if len(parts) > 1 else parts[0]

    def after(self, x: Tensor, earlier: Any) -> Tensor:
        """`x`, once `earlier` is done. A graph would otherwise start all parts at once."""
        return ops.depend(x, earlier)

    def padded(self, x: Tensor, axis: int, count: int, value: float) -> Tensor:
        """With that many more at the end of one of the last two axes."""
        shape = x.shape[:-1] + (count,) if axis == -1 else x.shape[:-2] + (count, length(x, -1))
        return ops.cat((x, ops.zeros(shape, x.dtype) + value), axis)

    def top(self, scores: Tensor, count: int) -> Any:
        """The highest of each row and their places. It promises nothing about ties."""
        return _top(scores, count)

    def stable_top(self, scores: Tensor, k: int) -> tuple[Tensor, Tensor]:
        """With int64 places, and ties in order, which TopK keeps only when it sorts a whole row."""
        if self.sorts_in_half_precision:
            return self.top_by_maxima(scores, k)
        (scores, places), first = _top(scores, length(scores, -1)), self.counting(k)
        return self.taken(scores, first, -1), ops.cast(self.taken(places, first, -1), ms.int64)

    def top_by_maxima(self, scores: Tensor, k: int) -> tuple[Tensor, Tensor]:
        """Without a sort, by k passes."""
        marks, values, places = -self.counting(length(scores, -1)), [], []  # The highest is the first place.
        for _ in range(k):
            values.append(_max(scores, -1))
            places.append(_max(ops.select(scores == values[-1], marks, _TAKEN), -1))
            is_taken = marks == places[-1]
            scores, marks = ops.select(is_taken, _NO_SCORE, scores), ops.select(is_taken, _TAKEN, marks)
        return self.joined(values, -1), ops.cast(-self.joined(places, -1), ms.int64)

    def taken(self, x: Tensor, indices: Tensor, axis: int) -> Tensor:
        """The slices at a vector of indices."""
        return ops.gather(x, indices, axis)

    def along(self, x: Tensor, indices: Tensor) -> Tensor:
        """From each row, the elements at that row's indices."""
        return ops.gather_elements(x, -1, indices)

    def upper_pairs(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """The pairs i < j of its rows."""
        if is_static(x):
            return _known_pairs(x.shape[-2])  # type: ignore[no-any-return]
        numbers = self.row_numbers(x)
        first, second = ops.unstack(ops.nonzero(ops.expand_dims(numbers, -1) < numbers), 1)
        return first, second

    def upper_places(self, x: Tensor) -> Tensor:
        """Where those pairs stand in their flattened matrix."""
        first, second = self.upper_pairs(x)
        return first * self.row_count(x) + second

    def flat_matrices(self, x: Tensor) -> Tensor:
        """With its last two dimensions as one."""
        return ops.reshape(x, x.shape[:-2] + (length(x, -2) * length(x, -1),))

    def can_multiply(self, x1: Tensor, x2: Tensor) -> bool:
        """Whether a matrix product can run here, and pays. The CPU's BroadcastTo stops at rank 7."""
        return self.has_product and product_pays(x1, x2) and max(x1.ndim, x2.ndim) < 8

    def can_expand(self, x1: Tensor, x2: Tensor) -> bool:
        """The same for a matrix of Euclidean distances, with its near pairs."""
        return self.can_multiply(x1, x2)

    def product(self, a: Tensor, b: Tensor) -> Tensor:
        """Of matrices in DTYPE, inside `Route.on_stacks`."""
        return _matmul(a, b)

    def transposed(self, x: Tensor) -> Tensor:
        return ops.transpose(x, (0, 2, 1))

    # The rest are for gradients, loops and composite/product, none of which an ONNX file has.

    def counting(self, count: int, dtype: Any = ms.int32) -> Tensor:
        if ops.isconstant(count):
            return _between(0, count, dtype)
        return ops.range(0, count, 1, maxlen=2**62)

    def last(self, x: Tensor, axis: int) -> Tensor:
        return self.taken(x, _between(x.shape[axis] - 1, x.shape[axis]), axis)

    def near_share(self, features: int) -> Any:
        """In any order of summing, the product is off by under (M + 8) 2^-52 (|a|^2 + |b|^2).

        So the square of a pair that is further than this share of that sum is off by under 2^-21.
        """
        return _near_share(features)

    def shrink(self, features: int) -> Any:
        """A squared length times this is below its value less the product's error."""
        return _shrink(features)

    def sample(self, rows: Tensor) -> Tensor:
        """The rows that choose the centre: all of them, so that padding with zeros is never missed."""
        return rows

    def centre(self, rows: Tensor) -> Tensor:
        """In each feature, the value nearest to 0 that the rows' range holds. It takes away an offset."""
        highest, lowest = _max(rows, 1), -_max(-rows, 1)
        return ops.select(lowest > _ZERO, lowest, ops.select(highest < _ZERO, highest, _ZERO))

    def root(self, squares: Tensor) -> Tensor:
        """It is 0, with a derivative of 0, unless the square is positive."""
        is_positive = ops.cast(squares > _ZERO, ms.float64)
        return ops.sqrt(squares * is_positive + (_ONE - is_positive)) * is_positive

    def count_true(self, flags: Tensor) -> Tensor:
        return _sum(ops.cast(ops.reshape(flags, (-1,)), ms.int32), 0)

    def can_loop(self, count: Tensor) -> bool:
        """Not in a graph, where MindSpore crashes on ``vmap`` of the derivative of a loop."""
        return ops.isconstant(count)  # type: ignore[no-any-return]

    def would_list(self, count: Tensor, a_lengths: Tensor, b_lengths: Tensor) -> Tensor:
        """Not if a row was left out: autodiff needs all the care of norm.py for inf and NaN."""
        return ops.reshape(_sum(a_lengths, (0, 1, 2)) + _sum(b_lengths, (0, 1, 2)), (1,)) < _INFINITY

    def most_false_in_a_row(self, flags: Tensor) -> Tensor:
        return ops.reshape(_max(_sum(ops.cast(ops.logical_not(flags), ms.int32), 1), 0), (1,))

    def places_of_true(self, flags: Tensor, ranks: Tensor) -> Tensor:
        """Rank 0 is the first True."""
        counts = ops.stop_gradient(self.running_count(flags))
        return ops.stop_gradient(ops.searchsorted(counts, ranks + 1))

    def quotient(self, integers: Tensor, divisor: int) -> Tensor:
        return _divide(integers, ops.cast(_between(divisor, divisor + 1), integers.dtype))

    def rows_at(self, matrix: Tensor, indices: Tensor) -> Tensor:
        return self.taken(matrix, indices, 0)

    def added_at(self, matrix: Tensor, indices: Tensor, rows: Tensor) -> Tensor:
        return matrix + ops.unsorted_segment_sum(rows, indices, matrix.shape[0])

    def replaced(self, column: Tensor, places: Tensor, values: Tensor, is_used: Tensor) -> Tensor:
        """By sums, since a scatter would pass a gradient to each repeat of a place."""
        flags, count = ops.cast(is_used, ms.float64), column.shape[0]
        is_replaced = ops.unsorted_segment_sum(flags, places, count) > _ZERO
        return ops.select(is_replaced, ops.unsorted_segment_sum(values * flags, places, count), column)

    def counting_to(self, count: Tensor) -> Tensor:
        return ops.range(_FIRST, ops.reshape(count, ()), _STEP, maxlen=2**62)

    def floor_quotient(self, counts: Tensor, divisor: Tensor) -> Tensor:
        return _divide(counts, divisor)

    def some_of(self, x: Tensor, places: Tensor) -> Tensor:
        """A gather from a vector, whose own gradient would fail if there are no places."""
        return self.taken(x, ops.cat((_between(0, 1, ms.int64), places)), 0)[1:]

    def true_places(self, flags: Tensor) -> Tensor:
        return ops.reshape(ops.nonzero(flags), (-1,))

    def running_count(self, flags: Tensor) -> Tensor:
        return ops.cumsum(ops.cast(flags, ms.int32), 0)

    def first_highest(self, scores: Tensor) -> Tensor:
        """The place in each row, in int64. It keeps the axis."""
        return ops.cast(ops.expand_dims(_argmax(scores), -1), ms.int64)

    def rows_along(self, x: Tensor, places: Tensor) -> Tensor:
        """As `along`, but down the rows."""
        return ops.gather_elements(x, 1, places)

    def stable_order(self, keys: Tensor) -> Tensor:
        """The places of each row's keys, ascending. TopK keeps ties in order when it sorts a whole row."""
        return ops.cast(_top(-keys, keys.shape[-1])[1], ms.int64)


@ops.constexpr(reuse_result=False)  # type: ignore[untyped-decorator]
def _known_pairs(rows: int) -> tuple[Tensor, ...]:
    return tuple(
        Tensor(numbers, ms.int32 if rows**2 < 2**31 else ms.int64) for numbers in np.triu_indices(rows, 1)
    )


@ops.constexpr(reuse_result=False)  # type: ignore[untyped-decorator]
def _between(start: int, end: int, dtype: Any = ms.int32) -> Tensor:
    return Tensor(np.arange(start, end), dtype)


@ops.constexpr  # type: ignore[untyped-decorator]
def _near_share(features: int) -> Tensor:
    return Tensor((features + 8) * 2.0**-31, ms.float64)


@ops.constexpr  # type: ignore[untyped-decorator]
def _shrink(features: int) -> Tensor:
    return Tensor(1 - (features + 8) * 2.0**-51, ms.float64)


class SelectingVerbs(PortableVerbs):
    """For a back end whose Select broadcasts a scalar at no cost."""

    def filled(self, x: Tensor, flags: Tensor, value: Tensor) -> Tensor:
        return ops.select(flags, value, x)

    def kept(self, x: Tensor, flags: Tensor, value: Tensor) -> Tensor:
        return ops.select(flags, x, value)

    def masked(self, x: Tensor, mask: Tensor, value: Tensor) -> Tensor:
        return ops.select(mask, x, value)
