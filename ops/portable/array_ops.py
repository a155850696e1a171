"""The array operations in MindSpore's own primitives. composite/array_ops.py documents them.

A tensor of rank 0 goes on the left of `>`, never on the right of `<`, where Ascend would read it to the host.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

import mindspore as ms
import numpy as np
from mindspore import Tensor, ops

from ..._infer.tensor import Shape
from ..composite.common import is_static, length
from ..composite.sizes import matmul_pays, matmul_pays_at_run_time
from ..framework import Pair
from ..framework.context import Context
from ..framework.scalar import as_float_scalar

_ZERO, _ONE, _INFINITY = (Tensor(value, ms.float64) for value in (0, 1, np.inf))
_NEAR_STEP, _BOUND_STEP = Tensor(2.0**-31, ms.float64), Tensor(2.0**-51, ms.float64)
_FIRST, _STEP = Tensor(0, ms.int64), Tensor(1, ms.int64)
_sum, _max, _divide = ops.ReduceSum(keep_dims=True), ops.ReduceMax(keep_dims=True), ops.RealDiv()
_argmax, _matmul = ops.Argmax(-1), ops.BatchMatMul()
_topk: Callable[[Tensor, int], Pair] = ops.TopK(sorted=True)


@ms.jit_class
class BasicOps:
    """An `ArrayOps`. The other routes override what their back end needs written otherwise."""

    MATMUL_DTYPE = ms.float64
    MOST_HALF_KEYS = 0
    has_rank_limit = True
    may_divide_by_reciprocal = False

    def __init__(self, context: Context) -> None:
        self.has_float64 = context.device != "Ascend" and context.route != "onnx"
        self.may_be_mapped = not context.is_eager and context.route != "onnx"
        # An exported file may run where there is no float64.
        self.sums_in_float64 = self.has_float64 and not context.export and context.may_be_differentiated
        # A trace repeats its first call's branches, and PyNative mode cannot differentiate a branch twice.
        self.can_branch = not (context.is_tracing or context.is_second_derivative)
        may_be_second_derivative = context.is_recording and not context.is_eager
        can_steer = context.export in ("", "mindir") and self.can_branch and not may_be_second_derivative
        self.has_matmul = self.has_float64 and can_steer
        # A loaded file with a loop would take only one shape, unless its user called set_inputs.
        self.has_run_time_cuts = context.can_use_custom_vjp and not context.is_eager

    def widest_dtype(self, dtype: ms.Type) -> ms.Type:
        return ms.float64 if self.has_float64 else dtype

    def widen_for_sum(self, x: Tensor) -> Tensor:
        return ops.cast(x, ms.float64) if self.sums_in_float64 else x

    def as_output(self, y: Tensor) -> Tensor:
        return y

    def depend(self, x: Tensor, earlier: object) -> Tensor:
        return ops.depend(x, earlier)

    def has_static_shape(self, x: Tensor) -> bool:
        return is_static(x)

    def cuts_at_run_time(self, x1: Tensor, x2: Tensor) -> bool:
        return _cuts_at_run_time(self.has_run_time_cuts, ops.isconstant(x1.shape), ops.isconstant(x2.shape))

    def size(self, x: Tensor, axis: int) -> Tensor:
        return ops.scalar_to_tensor(length(x, axis), ms.int64)

    def arange(self, count: int | Tensor, dtype: ms.Type = ms.int32) -> Tensor:
        if isinstance(count, Tensor):
            return ops.range(_FIRST, ops.cast(ops.reshape(count, ()), ms.int64), _STEP, maxlen=2**62)
        if ops.isconstant(count):
            return _arange(0, count, dtype)
        return ops.cast(ops.range(0, count, 1, maxlen=2**62), dtype)

    def row_indices(self, x: Tensor) -> Tensor:
        return self.arange(length(x, -2), ms.int64)

    def triu_indices(self, x: Tensor) -> Pair:
        if is_static(x):
            return _triu_indices(x.shape[-2])
        size = length(x, -2)
        rows = self.arange(size + 1, ms.int64)  # NonZero refuses an empty matrix.
        first, second = ops.unstack(
            ops.nonzero(ops.logical_and(ops.expand_dims(rows, -1) < rows, rows < size)), 1
        )
        return first, second

    def triu_flat_indices(self, x: Tensor) -> Tensor:
        first, second = self.triu_indices(x)
        return first * length(x, -2) + second

    def flatten_matrices(self, x: Tensor) -> Tensor:
        return ops.reshape(x, x.shape[:-2] + (length(x, -2) * length(x, -1),))

    def expand_dims(self, x: Tensor, axis: int) -> Tensor:
        return ops.expand_dims(x, axis)

    def matrix_transpose(self, x: Tensor) -> Tensor:
        return ops.transpose(x, (0, 2, 1))

    def concat(self, arrays: Sequence[Tensor], axis: int) -> Tensor:
        return ops.cat(arrays, axis) if len(arrays) > 1 else arrays[0]

    def array_split(self, x: Tensor, axis: int, count: int) -> Sequence[Tensor]:
        if count == 1:
            return (x,)
        # A graph would add up the zero gradients of a mask's blocks, which it cannot do in bool.
        size, x = x.shape[axis], ops.stop_gradient(x) if x.dtype == ms.bool_ else x
        return [
            ops.gather(x, _arange(size * i // count, size * (i + 1) // count), axis) for i in range(count)
        ]

    def take(self, x: Tensor, indices: Tensor, axis: int) -> Tensor:
        return ops.gather(x, indices, axis)

    def take_along_axis(self, x: Tensor, indices: Tensor, axis: int = -1) -> Tensor:
        return ops.gather_elements(x, axis, indices)

    def take_rows(self, matrix: Tensor, indices: Tensor) -> Tensor:
        return ops.gather(matrix, indices, 0)

    def broadcast_operand(self, x: Tensor, shape: Shape) -> Tensor:
        """A CPU kernel that broadcasts keeps 16 bytes an element while its graph lives."""
        return x if ops.is_sequence_value_unknown(shape) or len(shape) > 7 else ops.broadcast_to(x, shape)

    def pad(self, x: Tensor, axis: int, count: int, value: float) -> Tensor:
        shape = x.shape[:-1] + (count,) if axis == -1 else x.shape[:-2] + (count, length(x, -1))
        return ops.cat((x, ops.zeros(shape, x.dtype) + value), axis)

    def pad_features(self, x: Tensor) -> Tensor:
        lifted = ops.expand_dims(x, 0)  # The gradient of a concatenation fails if its first axis is empty.
        return ops.squeeze(ops.cat((lifted, ops.zeros(lifted.shape[:-1] + (2,), x.dtype)), -1), 0)

    def less(self, x: Tensor, limit: Tensor) -> Tensor:
        return limit > x

    def less_equal(self, x: Tensor, limit: Tensor) -> Tensor:
        return limit >= x

    def masked_fill(self, x: Tensor, flags: Tensor, value: Tensor) -> Tensor:
        """The CPU's Select would keep 24 bytes an element to broadcast the scalar."""
        return ops.select(flags, ops.stop_gradient(ops.cast(flags, x.dtype) * value), x)

    def keep_where(self, x: Tensor, flags: Tensor, value: Tensor) -> Tensor:
        return ops.select(flags, x, ops.stop_gradient(ops.cast(flags, x.dtype) + value))

    def sum(self, x: Tensor, axis: int) -> Tensor:
        return _sum(x if is_static(x) or axis != -1 else self.pad_features(x), axis)

    def count_in_rows(self, flags: Tensor) -> Tensor:
        return self.sum(ops.cast(flags, ms.int32), -1)

    def max(self, x: Tensor) -> Tensor:
        return _max(x if is_static(x) else self.pad(x, -1, 1, -math.inf), -1)

    def min(self, x: Tensor) -> Tensor:
        return -self.max(-x)

    def topk(self, scores: Tensor, k: int) -> Pair:
        return _topk(scores, k)

    def stable_topk(self, scores: Tensor, k: int) -> Pair:
        """TopK keeps ties in order only when it sorts a whole row."""
        (scores, indices), first = _topk(scores, length(scores, -1)), self.arange(k)
        return ops.gather(scores, first, -1), ops.cast(ops.gather(indices, first, -1), ms.int64)

    def matmul(self, a: Tensor, b: Tensor) -> Tensor:
        return _matmul(a, b)

    def can_matmul(self, x1: Tensor, x2: Tensor) -> bool:
        """The CPU's BroadcastTo stops at rank 7."""
        if self.cuts_at_run_time(x1, x2):
            return self.has_float64 and matmul_pays_at_run_time(x1.shape, x2.shape)
        return self.has_matmul and matmul_pays(x1, x2) and max(x1.ndim, x2.ndim) < 8

    can_expand = can_matmul


class PortableOps(BasicOps):
    """A `LoopOps`."""

    SORT_KEY_DTYPE = ms.float64
    SMALLEST_SQUARE = 0.0  # No square of float32 values underflows in float64.

    def argmax(self, scores: Tensor) -> Tensor:
        return ops.cast(ops.expand_dims(_argmax(scores), -1), ms.int64)

    def argsort(self, keys: Tensor) -> Tensor:
        return ops.cast(_topk(-keys, keys.shape[-1])[1], ms.int64)

    def span(self, start: int, count: int) -> Tensor:
        return ops.range(start, start + count, 1, maxlen=2**62)

    def last(self, x: Tensor, axis: int) -> Tensor:
        return ops.gather(x, _arange(0, 1) + (x.shape[axis] - 1), axis)

    def take_or_empty(self, vector: Tensor, indices: Tensor) -> Tensor:
        return ops.gather(vector, ops.cat((_arange(0, 1, ms.int64), indices), 0), 0)[1:]

    def index_add(self, matrix: Tensor, indices: Tensor, rows: Tensor) -> Tensor:
        return matrix + ops.unsorted_segment_sum(rows, indices, matrix.shape[0])

    def put(self, column: Tensor, indices: Tensor, values: Tensor, is_used: Tensor) -> Tensor:
        """Uses sums, since a scatter would pass a gradient to each repeat of an index."""
        flags, count = ops.cast(is_used, ms.float64), column.shape[0]
        is_replaced = ops.unsorted_segment_sum(flags, indices, count) > _ZERO
        return ops.select(is_replaced, ops.unsorted_segment_sum(values * flags, indices, count), column)

    def nonzero(self, flags: Tensor) -> Tensor:
        return ops.reshape(ops.nonzero(flags), (-1,))

    def nth_nonzero(self, flags: Tensor, n: Tensor) -> Tensor:
        return ops.stop_gradient(ops.searchsorted(ops.stop_gradient(self.cumsum(flags)), n + 1))

    def row_of(self, indices: Tensor, rows: int, columns: int) -> Tensor:
        return _divide(indices, ops.cast(_arange(0, 1) + columns, indices.dtype))

    def count_nonzero(self, flags: Tensor) -> Tensor:
        return _sum(ops.cast(ops.reshape(flags, (-1,)), ms.int32), 0)

    def max_false_per_row(self, flags: Tensor) -> Tensor:
        return ops.reshape(_max(_sum(ops.cast(ops.logical_not(flags), ms.int32), 1), 0), (1,))

    def cumsum(self, flags: Tensor) -> Tensor:
        return ops.cumsum(ops.cast(flags, ms.int32), 0)

    def floor_divide(self, counts: Tensor, divisor: Tensor) -> Tensor:
        return _divide(counts, divisor)

    def square(self, x: Tensor) -> Tensor:
        return x * x

    def sqrt(self, squares: Tensor) -> Tensor:
        is_positive = ops.cast(squares > _ZERO, ms.float64)
        return ops.sqrt(squares * is_positive + (_ONE - is_positive)) * is_positive

    def centre(self, rows: Tensor, limit: Tensor) -> Tensor:
        """In each feature, the value nearest to 0 in the range of all rows, so zero padding stays zero."""
        rows = ops.select(limit > ops.abs(rows), rows, _ZERO)
        highest, lowest = _max(rows, 1), -_max(-rows, 1)
        return ops.select(lowest > _ZERO, lowest, ops.select(highest < _ZERO, highest, _ZERO))

    def near_ratio(self, features: int) -> Tensor | float:
        """The product is off by under (M + 8) 2^-52 (|a|^2 + |b|^2), so a far square by under 2^-21."""
        return _as_float64(features + 8) * _NEAR_STEP

    def bound_factor(self, features: int) -> Tensor | float:
        return _ONE - _as_float64(features + 8) * _BOUND_STEP

    def should_redo(self, count: Tensor, a_lengths: Tensor, b_lengths: Tensor) -> Tensor:
        """False if a row was left out: autodiff then needs all of norm.py's care for inf and NaN."""
        return ops.reshape(_sum(a_lengths, (0, 1, 2)) + _sum(b_lengths, (0, 1, 2)), (1,)) < _INFINITY


class FreeBroadcasting:
    """A mixin for a back end whose elementwise operators broadcast at no cost."""

    def broadcast_operand(self, x: Tensor, shape: Shape) -> Tensor:
        return x

    def masked_fill(self, x: Tensor, flags: Tensor, value: Tensor) -> Tensor:
        return ops.select(flags, value, x)

    def keep_where(self, x: Tensor, flags: Tensor, value: Tensor) -> Tensor:
        return ops.select(flags, x, value)


@ops.constexpr
def _cuts_at_run_time(has_cuts: bool, is_x1_static: bool, is_x2_static: bool) -> bool:
    """In Python, since a graph would compile a branch for each `and`."""
    return has_cuts and not (is_x1_static and is_x2_static)


@ops.constexpr(reuse_result=False)
def _triu_indices(rows: int) -> Pair:
    first, second = (Tensor(x, ms.int32 if rows**2 < 2**31 else ms.int64) for x in np.triu_indices(rows, 1))
    return first, second


@ops.constexpr(reuse_result=False)
def _arange(start: int, end: int, dtype: ms.Type = ms.int32) -> Tensor:
    return Tensor(np.arange(start, end), dtype)


def _as_float64(size: int) -> Tensor:
    return as_float_scalar(size, ms.float64)
