"""The verbs of portable/verbs.py, with every size read when the file runs."""

# ruff: noqa: RUF005 (a graph cannot unpack a shape)
from __future__ import annotations

from typing import Any

import mindspore as ms
from mindspore import Tensor, ops

from ..._infer.tensor import Shape
from ..framework.context import Context
from ..framework.onnx_nodes import integers, node
from ..portable.verbs import SelectingVerbs
from . import probes, shapes
from .shapes import ANY, counting_to, declared_as, size_of, where_true

# A runtime's own sum drifts on more terms than this.
_PLAIN_TERMS = 1024
_END = Tensor([2**63 - 1], ms.int64)
_sum = ops.ReduceSum(keep_dims=True)


class OnnxVerbs(SelectingVerbs):
    """They do without float64, which a runtime may compute as float32 without a word."""

    DTYPE = ms.float32
    may_divide_by_reciprocal = True  # As OpenVINO does.

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self.has_dynamic_axes = context.has_dynamic_axes

    def as_result(self, y: Tensor) -> Tensor:
        """An output is declared with the example's sizes, which must not reach another user of y."""
        return declared_as(y, y.shape)

    def below(self, x: Tensor, limit: Tensor) -> Tensor:
        """OpenVINO's `>` is True for NaN."""
        return x < limit

    def with_axis(self, x: Tensor, axis: int) -> Tensor:
        """expand_dims is written with fixed sizes, and a stack as sequences, which few runtimes have."""
        last = node("Reshape", x.shape + (1,), x.dtype, x, integers((0,) * x.ndim + (1,)))  # 0 keeps a size.
        place = axis % (x.ndim + 1)
        order = tuple(range(place)) + (x.ndim,) + tuple(range(place, x.ndim))
        return last if place == x.ndim else ops.transpose(last, order)

    def exceeds_max_rank(self, x: Tensor) -> bool:
        return False

    def stretched(self, x: Tensor, shape: Shape) -> Tensor:
        return x  # Fixed sizes would rule out dynamic axes.

    def knows_sizes(self, x: Tensor) -> bool:
        return False

    def size_of(self, x: Tensor, axis: int) -> Tensor:
        return shapes.size_of(x, axis)

    def row_count(self, x: Tensor) -> Any:
        return size_of(x, -2)

    def row_numbers(self, x: Tensor) -> Tensor:
        return counting_to(self.row_count(x), x.shape[-2])

    def total(self, x: Tensor, axis: int) -> Tensor:
        """Along the last axis, which may be longer than the example's."""
        return _by_groups(x) if self.has_dynamic_axes else self.total_of_features(x)

    def total_of_features(self, x: Tensor) -> Tensor:
        return _by_groups(x) if x.shape[-1] > _PLAIN_TERMS else _sum(x, -1)

    def pieces(self, x: Tensor, axis: int, count: int) -> list[Tensor]:
        """Some may be empty."""
        if count == 1:
            return [x]
        axis, size = axis % x.ndim, x.shape[axis]
        bounds = node(
            "Div",
            (count + 1,),
            ms.int64,
            size_of(x, axis) * integers(tuple(range(count + 1))),
            integers(count),
        )
        # OpenVINO divides inexactly, so the last one is not taken from there.
        edges = [ops.gather(bounds, integers((place,)), 0) for place in range(count)] + [_END]
        declared = [
            x.shape[:axis] + (size * (i + 1) // count - size * i // count,) + x.shape[axis + 1 :]
            for i in range(count)
        ]
        return [
            node("Slice", declared[i], x.dtype, x, edges[i], edges[i + 1], integers((axis,)))
            for i in range(count)
        ]

    def after(self, x: Tensor, earlier: Any) -> Tensor:
        return x  # A runtime takes one node at a time.

    def padded(self, x: Tensor, axis: int, count: int, value: float) -> Tensor:
        before_and_after = integers((0,) * (2 * x.ndim + axis) + (count,) + (0,) * (-1 - axis))
        shape = x.shape[:axis] + (x.shape[axis] + count,) + x.shape[x.ndim + axis + 1 :]
        return node("Pad", shape, x.dtype, x, before_and_after, _scalar(value, x.dtype))

    def stable_top(self, scores: Tensor, k: int) -> tuple[Tensor, Tensor]:
        """ONNX defines TopK as stable, but OpenVINO's is not. So no order of ties counts here."""
        width = size_of(scores, -1) * integers((1,))
        to_the_end = ops.cast(width - counting_to(size_of(scores, -1), max(scores.shape[-1], k)), ms.int32)
        scores = _with_columns(scores, k)
        best, places = self.top(scores, k)
        cut = self.taken(best, integers((k - 1,)), -1)
        # The first k of those that tie with the last, by how far they are from the end, or 0.
        ties = self.top(ops.cast(scores == cut, ms.int32) * to_the_end, k)[0]
        # Equal scores share a group. The ties come after the others, and what is spare after them.
        starts = ops.cast(best != self.taken(best, integers((0,) + tuple(range(k - 1))), -1), ms.int32)
        groups = node("CumSum", starts.shape, ms.int32, starts, integers(starts.ndim - 1))
        last, spare = _scalar(k, ms.int32), _scalar(k + 1, ms.int32)
        groups = self.joined(
            (ops.select(best == cut, spare, groups), ops.select(ties == _scalar(0, ms.int32), spare, last)),
            -1,
        )
        negated, order = self.top(self.joined((-places, ties - ops.cast(width, ms.int32)), -1), 2 * k)
        keys = ops.cast(self.along(groups, order), ms.int64) * integers(2 * k) + integers(tuple(range(2 * k)))
        return best, ops.cast(-self.along(negated, self.top(-keys, k)[1]), ms.int64)

    def along(self, x: Tensor, indices: Tensor) -> Tensor:
        return ops.gather_elements(_with_columns(x, indices.shape[-1]), -1, indices)

    def upper_pairs(self, x: Tensor) -> tuple[Tensor, Tensor]:
        numbers, rows = self.row_numbers(x), x.shape[-2]
        pairs = where_true(self.with_axis(numbers, -1) < numbers, rows * (rows - 1) // 2)
        return ops.gather(pairs, integers(0), 0), ops.gather(pairs, integers(1), 0)

    def flat_matrices(self, x: Tensor) -> Tensor:
        """A size of -1 would be ambiguous for an empty batch."""
        size = size_of(x, -1) * size_of(x, -2) * integers((0,) * (x.ndim - 2) + (1,))  # 0 keeps a dimension.
        return node("Reshape", x.shape[:-2] + (ANY,), x.dtype, x, size)

    def can_multiply(self, x1: Tensor, x2: Tensor) -> bool:
        return 0 not in x1.shape + x2.shape

    def product(self, a: Tensor, b: Tensor) -> Tensor:
        return probes.product(a, b)

    def transposed(self, x: Tensor) -> Tensor:
        return ops.transpose(x, tuple(range(x.ndim - 2)) + (x.ndim - 1, x.ndim - 2))


def _by_groups(x: Tensor) -> Tensor:
    size, others = size_of(x, -1) * integers((1,)), (0,) * (x.ndim - 1)
    groups = node("Div", (1,), ms.int64, size, integers(_PLAIN_TERMS // 2)) + integers(1)
    width = node("Div", (1,), ms.int64, size, groups) + integers(1)
    padding = (groups * width - size) * integers((0,) * x.ndim + others + (1,))
    shape = groups * integers(others + (1, 0)) + width * integers(others + (0, 1))
    x = node("Pad", x.shape, x.dtype, x, padding, _scalar(0.0, x.dtype))
    return _sum(ops.ReduceSum()(node("Reshape", x.shape[:-1] + (ANY, ANY), x.dtype, x, shape), -1), -1)


@ops.constexpr(reuse_result=False)  # type: ignore[untyped-decorator]
def _scalar(value: float, dtype: Any) -> Tensor:
    return Tensor(value, dtype)


def _with_columns(x: Tensor, fewest: int) -> Tensor:
    """The example may have fewer than k rows."""
    return x if x.shape[-1] >= fewest else declared_as(x, x.shape[:-1] + (fewest,))
