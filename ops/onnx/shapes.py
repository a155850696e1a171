"""Sizes, as tensors of the running file."""

from __future__ import annotations

import mindspore as ms
from mindspore import Tensor, ops

from ..._infer.tensor import Shape
from ..framework.onnx_nodes import integers, node

# Declared for a size that depends on the data. At 1, MindSpore would drop sums over it.
ANY = 2


def shape_of(x: Tensor) -> Tensor:
    return node("Shape", (x.ndim,), ms.int64, x)


def size_of(x: Tensor, axis: int) -> Tensor:
    return ops.gather(shape_of(x), integers(axis % x.ndim), 0)


def declared_as(x: Tensor, shape: Shape) -> Tensor:
    """`x`, which MindSpore now takes to have this shape."""
    return node("Identity", shape, x.dtype, x)


def flattened(x: Tensor) -> Tensor:
    return node("Reshape", (ANY,), x.dtype, x, integers((-1,)))


def counting_to(count: Tensor, declared: int = ANY) -> Tensor:
    return node("Range", (declared,), ms.int64, integers(0), count, integers(1))


def where_true(mask: Tensor, declared: int = ANY) -> Tensor:
    """The coordinates of its True elements, as [rank, count], in row-major order."""
    return node("NonZero", (mask.ndim, declared), ms.int64, mask)
