"""Sizes as tensors, which the file computes when it runs."""

from __future__ import annotations

import mindspore as ms
from mindspore import Tensor, ops

from ..._infer.tensor import Shape
from ..framework.onnx_nodes import integers, node

# The declared length of an axis that depends on the data. MindSpore would drop a sum over a length of 1.
ANY = 2


def shape_of(x: Tensor) -> Tensor:
    return node("Shape", (x.ndim,), ms.int64, x)


def size_of(x: Tensor, axis: int) -> Tensor:
    return ops.gather(shape_of(x), integers(axis % x.ndim), 0)


def declared_as(x: Tensor, shape: Shape) -> Tensor:
    """Makes MindSpore take `x` to have this shape. The values in the file do not change."""
    return node("Identity", shape, x.dtype, x)


def flattened(x: Tensor) -> Tensor:
    return node("Reshape", (ANY,), x.dtype, x, integers((-1,)))


def arange_to(count: Tensor, declared: int = ANY) -> Tensor:
    return node("Range", (declared,), ms.int64, integers(0), count, integers(1))


def nonzero(mask: Tensor, declared: int = ANY) -> Tensor:
    """The coordinates of the True elements, as [rank, count], in row-major order."""
    return node("NonZero", (mask.ndim, declared), ms.int64, mask)
