"""The array operations in standard ONNX nodes, with every size read when the file runs."""

from __future__ import annotations

import mindspore as ms
from mindspore import Tensor, ops

from ..framework import Pair
from ..framework.context import Context
from ..framework.onnx_nodes import integers, node
from ..portable.array_ops import BasicOps, FreeBroadcasting
from . import probes
from .shapes import ANY, arange_to, declared_as, nonzero, size_of

# A runtime's own sum drifts on more terms than this.
_PLAIN_TERMS = 1024
_END = Tensor([2**63 - 1], ms.int64)
_sum = ops.ReduceSum(keep_dims=True)


class OnnxOps(FreeBroadcasting, BasicOps):
    """An `ArrayOps` without float64, which a runtime may silently compute as float32."""

    MATMUL_DTYPE = ms.float32
    has_rank_limit = False
    may_divide_by_reciprocal = True  # As OpenVINO does.

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self.has_dynamic_axes = context.has_dynamic_axes

    def as_output(self, y: Tensor) -> Tensor:
        """Copies y, since an output is declared with the example's sizes, and y's other users must not be."""
        return declared_as(y, y.shape)

    def less(self, x: Tensor, limit: Tensor) -> Tensor:
        """OpenVINO's `>` is True for NaN."""
        return x < limit

    def less_equal(self, x: Tensor, limit: Tensor) -> Tensor:
        """The export writes `<=` as `not >`, which is True for NaN."""
        return ops.logical_or(x < limit, x == limit)

    def expand_dims(self, x: Tensor, axis: int) -> Tensor:
        """MindSpore exports expand_dims with fixed sizes, and a stack as rarely supported sequences."""
        last = node("Reshape", x.shape + (1,), x.dtype, x, integers((0,) * x.ndim + (1,)))  # 0 keeps a size.
        index = axis % (x.ndim + 1)
        order = tuple(range(index)) + (x.ndim,) + tuple(range(index, x.ndim))
        return last if index == x.ndim else ops.transpose(last, order)

    def has_static_shape(self, x: Tensor) -> bool:
        return False

    def size(self, x: Tensor, axis: int) -> Tensor:
        return size_of(x, axis)

    def row_indices(self, x: Tensor) -> Tensor:
        return arange_to(size_of(x, -2), x.shape[-2])

    def sum(self, x: Tensor, axis: int) -> Tensor:
        """With dynamic axes, the last axis may be longer than the example's."""
        return _by_groups(x) if self.has_dynamic_axes else self.sum_features(x)

    def sum_features(self, x: Tensor) -> Tensor:
        return _by_groups(x) if x.shape[-1] > _PLAIN_TERMS else _sum(x, -1)

    def array_split(self, x: Tensor, axis: int, count: int) -> list[Tensor]:
        """Some blocks may be empty."""
        if count == 1:
            return [x]
        axis, size = axis % x.ndim, x.shape[axis]
        multiples = size_of(x, axis) * integers(tuple(range(count + 1)))
        bounds = node("Div", (count + 1,), ms.int64, multiples, integers(count))
        # OpenVINO divides inexactly, so the last bound is a constant instead.
        edges = [ops.gather(bounds, integers((index,)), 0) for index in range(count)] + [_END]
        declared = [
            x.shape[:axis] + (size * (i + 1) // count - size * i // count,) + x.shape[axis + 1 :]
            for i in range(count)
        ]
        return [
            node("Slice", declared[i], x.dtype, x, edges[i], edges[i + 1], integers((axis,)))
            for i in range(count)
        ]

    def depend(self, x: Tensor, earlier: object) -> Tensor:
        return x  # A runtime takes one node at a time.

    def pad(self, x: Tensor, axis: int, count: int, value: float) -> Tensor:
        before_and_after = integers((0,) * (2 * x.ndim + axis) + (count,) + (0,) * (-1 - axis))
        shape = x.shape[:axis] + (x.shape[axis] + count,) + x.shape[x.ndim + axis + 1 :]
        return node("Pad", shape, x.dtype, x, before_and_after, _scalar(value, x.dtype))

    def stable_topk(self, scores: Tensor, k: int) -> Pair:
        """ONNX defines TopK as stable, but OpenVINO's is not. So this sorts again on keys without ties."""
        width = size_of(scores, -1) * integers((1,))
        to_the_end = ops.cast(width - arange_to(size_of(scores, -1), max(scores.shape[-1], k)), ms.int32)
        scores = _with_columns(scores, k)
        best, indices = self.topk(scores, k)
        cut = self.take(best, integers((k - 1,)), -1)
        # The first k scores that tie with the k-th, as their distances from the row's end, and then zeros.
        ties = self.topk(ops.cast(scores == cut, ms.int32) * to_the_end, k)[0]
        # Equal scores share a group. The ties with the k-th form the last group, and spare entries follow it.
        starts = ops.cast(best != self.take(best, integers((0,) + tuple(range(k - 1))), -1), ms.int32)
        groups = node("CumSum", starts.shape, ms.int32, starts, integers(starts.ndim - 1))
        last, spare = _scalar(k, ms.int32), _scalar(k + 1, ms.int32)
        tied_groups = ops.select(ties == _scalar(0, ms.int32), spare, last)
        groups = self.concat((ops.select(best == cut, spare, groups), tied_groups), -1)
        negated, order = self.topk(self.concat((-indices, ties - ops.cast(width, ms.int32)), -1), 2 * k)
        groups = ops.cast(self.take_along_axis(groups, order), ms.int64)
        keys = groups * integers(2 * k) + integers(tuple(range(2 * k)))
        return best, ops.cast(-self.take_along_axis(negated, self.topk(-keys, k)[1]), ms.int64)

    def take_along_axis(self, x: Tensor, indices: Tensor, axis: int = -1) -> Tensor:
        return ops.gather_elements(_with_columns(x, indices.shape[-1]), axis, indices)

    def triu_indices(self, x: Tensor) -> Pair:
        rows, count = self.row_indices(x), x.shape[-2]
        pairs = nonzero(self.expand_dims(rows, -1) < rows, count * (count - 1) // 2)
        return ops.gather(pairs, integers(0), 0), ops.gather(pairs, integers(1), 0)

    def triu_flat_indices(self, x: Tensor) -> Tensor:
        first, second = self.triu_indices(x)
        return first * size_of(x, -2) + second

    def flatten_matrices(self, x: Tensor) -> Tensor:
        """A size of -1 would be ambiguous for an empty batch."""
        size = size_of(x, -1) * size_of(x, -2) * integers((0,) * (x.ndim - 2) + (1,))  # 0 keeps a dimension.
        return node("Reshape", x.shape[:-2] + (ANY,), x.dtype, x, size)

    def can_matmul(self, x1: Tensor, x2: Tensor) -> bool:
        return 0 not in x1.shape + x2.shape

    can_expand = can_matmul

    def matmul(self, a: Tensor, b: Tensor) -> Tensor:
        return probes.checked_matmul(a, b)

    def matrix_transpose(self, x: Tensor) -> Tensor:
        return ops.transpose(x, tuple(range(x.ndim - 2)) + (x.ndim - 1, x.ndim - 2))


def _by_groups(x: Tensor) -> Tensor:
    size, others = size_of(x, -1) * integers((1,)), (0,) * (x.ndim - 1)
    groups = node("Div", (1,), ms.int64, size, integers(_PLAIN_TERMS // 2)) + integers(1)
    width = node("Div", (1,), ms.int64, size, groups) + integers(1)
    padding = (groups * width - size) * integers((0,) * x.ndim + others + (1,))
    shape = groups * integers(others + (1, 0)) + width * integers(others + (0, 1))
    x = node("Pad", x.shape, x.dtype, x, padding, _scalar(0.0, x.dtype))
    return _sum(ops.ReduceSum()(node("Reshape", x.shape[:-1] + (ANY, ANY), x.dtype, x, shape), -1), -1)


@ops.constexpr(reuse_result=False)
def _scalar(value: float, dtype: ms.Type) -> Tensor:
    return Tensor(value, dtype)


def _with_columns(x: Tensor, fewest: int) -> Tensor:
    """Declares at least that many columns, since the export's example may have fewer than k."""
    return x if x.shape[-1] >= fewest else declared_as(x, x.shape[:-1] + (fewest,))
