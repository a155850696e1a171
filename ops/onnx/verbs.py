"""The verbs of composite/route.py, with every size read when the file runs."""

# ruff: noqa: RUF005 (a graph cannot unpack a shape)
from __future__ import annotations

from typing import Any

import mindspore as ms
from mindspore import Tensor, ops

from ..composite.common import with_axis
from ..framework import callers
from ..framework.onnx_nodes import integers, node
from ..portable import verbs as portable
from . import probes
from .shapes import ANY, counting_to, declared_as, size_of, where_true

DTYPE = ms.float32
largest, smallest, joined, taken = portable.largest, portable.smallest, portable.joined, portable.taken

# A runtime's own sum drifts on more terms than this.
_PLAIN_TERMS = 1024
_END = Tensor([2**63 - 1], ms.int64)


def knows_sizes(x: Tensor) -> bool:
    return False


def row_count(x: Tensor) -> Tensor:
    return size_of(x, -2)


def row_numbers(x: Tensor) -> Tensor:
    return counting_to(row_count(x), x.shape[-2])


_has_dynamic_axes = ops.constexpr(reuse_result=False)(callers.has_dynamic_axes)


def total(x: Tensor, axis: int) -> Tensor:
    """Along the last axis, which may be longer than the example's."""
    return _by_groups(x) if _has_dynamic_axes() else total_of_features(x)


def total_of_features(x: Tensor) -> Tensor:
    return _by_groups(x) if x.shape[-1] > _PLAIN_TERMS else portable.total(x, -1)


def _by_groups(x: Tensor) -> Tensor:
    size, others = size_of(x, -1) * integers((1,)), (0,) * (x.ndim - 1)
    groups = node("Div", (1,), ms.int64, size, integers(_PLAIN_TERMS // 2)) + integers(1)
    width = node("Div", (1,), ms.int64, size, groups) + integers(1)
    padding = (groups * width - size) * integers((0,) * x.ndim + others + (1,))
    shape = groups * integers(others + (1, 0)) + width * integers(others + (0, 1))
    x = node("Pad", x.shape, x.dtype, x, padding, _scalar(0.0, x.dtype))
    return portable.total(
        ops.ReduceSum()(node("Reshape", x.shape[:-1] + (ANY, ANY), x.dtype, x, shape), -1), -1
    )


def pieces(x: Tensor, axis: int, count: int) -> list[Tensor]:
    """Some may be empty."""
    if count == 1:
        return [x]
    axis, size = axis % x.ndim, x.shape[axis]
    bounds = node(
        "Div", (count + 1,), ms.int64, size_of(x, axis) * integers(tuple(range(count + 1))), integers(count)
    )
    # OpenVINO divides inexactly, so the last one is not taken from there.
    edges = [ops.gather(bounds, integers((place,)), 0) for place in range(count)] + [_END]
    shapes = [
        x.shape[:axis] + (size * (i + 1) // count - size * i // count,) + x.shape[axis + 1 :]
        for i in range(count)
    ]
    return [
        node("Slice", shapes[i], x.dtype, x, edges[i], edges[i + 1], integers((axis,))) for i in range(count)
    ]


def after(x: Tensor, earlier: Tensor) -> Tensor:
    return x  # A runtime takes one node at a time.


@ops.constexpr(reuse_result=False)  # type: ignore[untyped-decorator]
def _scalar(value: float, dtype: Any) -> Tensor:
    return Tensor(value, dtype)


def padded(x: Tensor, axis: int, count: int, value: float) -> Tensor:
    before_and_after = integers((0,) * (2 * x.ndim + axis) + (count,) + (0,) * (-1 - axis))
    shape = x.shape[:axis] + (x.shape[axis] + count,) + x.shape[x.ndim + axis + 1 :]
    return node("Pad", shape, x.dtype, x, before_and_after, _scalar(value, x.dtype))


def _with_columns(x: Tensor, fewest: int) -> Tensor:
    """The example may have fewer than k rows."""
    return x if x.shape[-1] >= fewest else declared_as(x, x.shape[:-1] + (fewest,))


def stable_top(scores: Tensor, k: int) -> tuple[Tensor, Tensor]:
    """ONNX defines TopK as stable, but OpenVINO's is not. So no order of ties counts here."""
    width = size_of(scores, -1) * integers((1,))
    to_the_end = ops.cast(width - counting_to(size_of(scores, -1), max(scores.shape[-1], k)), ms.int32)
    scores = _with_columns(scores, k)
    best, places = portable.top(scores, k)
    cut = taken(best, integers((k - 1,)), -1)
    # The first k of those that tie with the last, by how far they are from the end, or 0.
    ties = portable.top(ops.cast(scores == cut, ms.int32) * to_the_end, k)[0]
    # Equal scores share a group. The ties come after the others, and what is spare after them.
    starts = ops.cast(best != taken(best, integers((0,) + tuple(range(k - 1))), -1), ms.int32)
    groups = node("CumSum", starts.shape, ms.int32, starts, integers(starts.ndim - 1))
    last, spare = _scalar(k, ms.int32), _scalar(k + 1, ms.int32)
    groups = joined(
        (ops.select(best == cut, spare, groups), ops.select(ties == _scalar(0, ms.int32), spare, last)), -1
    )
    negated, order = portable.top(joined((-places, ties - ops.cast(width, ms.int32)), -1), 2 * k)
    keys = ops.cast(along(groups, order), ms.int64) * integers(2 * k) + integers(tuple(range(2 * k)))
    return best, ops.cast(-along(negated, portable.top(-keys, k)[1]), ms.int64)


def along(x: Tensor, indices: Tensor) -> Tensor:
    return portable.along(_with_columns(x, indices.shape[-1]), indices)


def upper_pairs(x: Tensor) -> tuple[Tensor, Tensor]:
    numbers, rows = row_numbers(x), x.shape[-2]
    pairs = where_true(with_axis(numbers, -1) < numbers, rows * (rows - 1) // 2)
    return ops.gather(pairs, integers(0), 0), ops.gather(pairs, integers(1), 0)


def upper_places(x: Tensor) -> Tensor:
    first, second = upper_pairs(x)
    return first * row_count(x) + second


def flat_matrices(x: Tensor) -> Tensor:
    """A size of -1 would be ambiguous for an empty batch."""
    size = size_of(x, -1) * size_of(x, -2) * integers((0,) * (x.ndim - 2) + (1,))  # 0 keeps a dimension.
    return node("Reshape", x.shape[:-2] + (ANY,), x.dtype, x, size)


def can_multiply(x1: Tensor, x2: Tensor) -> bool:
    return 0 not in x1.shape + x2.shape


can_expand, product = can_multiply, probes.product


def transposed(x: Tensor) -> Tensor:
    return ops.transpose(x, tuple(range(x.ndim - 2)) + (x.ndim - 1, x.ndim - 2))
