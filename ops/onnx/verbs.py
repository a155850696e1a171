"""The verbs of composite/route.py, with every size read when the file runs."""

# ruff: noqa: RUF005 (a graph cannot unpack a shape)
from __future__ import annotations

from typing import Any

import mindspore as ms
from mindspore import Tensor, ops

from ..composite.common import batch_shape, with_axis
from ..framework.onnx_nodes import node
from ..portable import verbs as portable
from .shapes import ANY, counting_to, declared_as, integers, size_of, where_true

DTYPE = portable.DTYPE
total, largest, joined, taken = portable.total, portable.largest, portable.joined, portable.taken


def knows_sizes(x: Tensor) -> bool:
    return False


def row_count(x: Tensor) -> Tensor:
    return size_of(x, -2)


def row_numbers(x: Tensor) -> Tensor:
    return counting_to(row_count(x), x.shape[-2])


def pieces(x: Tensor, axis: int, count: int) -> list[Tensor]:
    """Some may be empty."""
    if count == 1:
        return [x]
    axis, size = axis % x.ndim, x.shape[axis]
    bounds = node(
        "Div", (count + 1,), ms.int64, size_of(x, axis) * integers(tuple(range(count + 1))), integers(count)
    )
    edges = [ops.gather(bounds, integers((place,)), 0) for place in range(count + 1)]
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
    """ONNX defines TopK as stable."""
    scores, places = portable.top(_with_columns(scores, k), k)
    return scores, ops.cast(places, ms.int64)


def along(x: Tensor, indices: Tensor) -> Tensor:
    return portable.along(_with_columns(x, indices.shape[-1]), indices)


def upper_pairs(x: Tensor) -> tuple[Tensor, Tensor]:
    numbers, rows = row_numbers(x), x.shape[-2]
    pairs = where_true(with_axis(numbers, -1) < numbers, rows * (rows - 1) // 2)
    return ops.gather(pairs, integers(0), 0), ops.gather(pairs, integers(1), 0)


def flat_matrices(x: Tensor) -> Tensor:
    """A size of -1 would be ambiguous for an empty batch."""
    size = size_of(x, -1) * size_of(x, -2) * integers((0,) * (x.ndim - 2) + (1,))  # 0 keeps a dimension.
    return node("Reshape", x.shape[:-2] + (ANY,), x.dtype, x, size)


def can_multiply(x1: Tensor, x2: Tensor) -> bool:
    return 0 not in x1.shape + x2.shape


def product(a: Tensor, b: Tensor) -> Tensor:
    return node("MatMul", batch_shape(a.shape, b.shape) + (a.shape[-2], b.shape[-1]), a.dtype, a, b)


def transposed(x: Tensor) -> Tensor:
    return ops.transpose(x, tuple(range(x.ndim - 2)) + (x.ndim - 1, x.ndim - 2))
