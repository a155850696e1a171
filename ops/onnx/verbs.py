"""Sizes, as tensors of the running file."""

# ruff: noqa: RUF005 (a graph cannot unpack a shape)
from __future__ import annotations

import mindspore as ms
import numpy as np
from mindspore import Tensor, ops

from ..._infer.tensor import Shape
from ..framework.onnx_nodes import node

# Declared for a size that depends on the data. At 1, MindSpore would drop sums over it.
ANY = 2


@ops.constexpr  # type: ignore[untyped-decorator]
def integers(values: int | tuple[int, ...]) -> Tensor:
    return Tensor(np.array(values, np.int64))


def shape_of(x: Tensor) -> Tensor:
    return node("Shape", (x.ndim,), ms.int64, x)


def size_of(x: Tensor, axis: int) -> Tensor:
    return ops.gather(shape_of(x), integers(axis % x.ndim), 0)


def declared_as(x: Tensor, shape: Shape) -> Tensor:
    """`x`, which MindSpore now takes to have this shape."""
    return node("Identity", shape, x.dtype, x)


def flattened(x: Tensor) -> Tensor:
    return node("Reshape", (ANY,), x.dtype, x, integers((-1,)))


def with_flat_matrices(x: Tensor) -> Tensor:
    """With its last two dimensions as one. A size of -1 would be ambiguous for an empty batch."""
    size = size_of(x, -1) * size_of(x, -2) * integers((0,) * (x.ndim - 2) + (1,))  # 0 keeps a dimension.
    return node("Reshape", x.shape[:-2] + (ANY,), x.dtype, x, size)


def with_more_columns(x: Tensor, count: int, value: Tensor) -> Tensor:
    before_and_after = integers((0,) * (2 * x.ndim - 1) + (count,))
    return node("Pad", x.shape[:-1] + (x.shape[-1] + count,), x.dtype, x, before_and_after, value)


def counting_to(count: Tensor) -> Tensor:
    return node("Range", (ANY,), ms.int64, integers(0), count, integers(1))


def where_true(mask: Tensor) -> Tensor:
    """The coordinates of its True elements, as [rank, count], in row-major order."""
    return node("NonZero", (mask.ndim, ANY), ms.int64, mask)


def pieces(x: Tensor, axis: int, count: int) -> list[Tensor]:
    """`x`, cut into `count` parts of about equal length. Some may be empty."""
    if count == 1:
        return [x]
    bounds = node(
        "Div", (count + 1,), ms.int64, size_of(x, axis) * integers(tuple(range(count + 1))), integers(count)
    )
    edges = [ops.gather(bounds, integers((place,)), 0) for place in range(count + 1)]
    shape = x.shape[: axis % x.ndim] + (ANY,) + x.shape[axis % x.ndim + 1 :]
    return [node("Slice", shape, x.dtype, x, edges[i], edges[i + 1], integers((axis,))) for i in range(count)]
