"""What the composite algorithms share: shapes, and workarounds for MindSpore's CPU primitives."""

from __future__ import annotations

import mindspore as ms
import numpy as np
from mindspore import Tensor, ops

from ..framework.branches import truth
from ..framework.primitives import smaller
from .array_ops import ArrayOps, LoopOps

_ZERO = Tensor([0], ms.int64)


def add_all(tensors: list[Tensor]) -> Tensor:
    """Adds one at a time, since AddN is a legacy operator on Ascend."""
    total = tensors[0]
    for each in tensors[1:]:
        total = total + each
    return total


def total(xp: ArrayOps, x: Tensor) -> Tensor:
    """The sum of all elements, at rank 0."""
    return ops.reshape(xp.sum(ops.reshape(x, (1, ops.shape_mul(x.shape))), -1), ())


def sum_to(xp: LoopOps, x: Tensor, operand: Tensor) -> Tensor:
    """Undoes a broadcast of `operand`, for its gradient."""
    if is_static(x) and is_static(operand):
        sizes = (1,) * (x.ndim - operand.ndim) + operand.shape
        for axis in range(x.ndim):
            x = x if x.shape[axis] == sizes[axis] else xp.sum(x, axis)
        return ops.reshape(x, operand.shape)
    # A sum over axes that are known only at run time would be a legacy operator.
    count, size = ops.shape_mul(operand.shape), ops.shape_mul(x.shape)
    if truth(size == 0):  # The CPU cannot sum nothing.
        return ops.zeros(operand.shape, x.dtype)
    owners = ops.reshape(xp.arange(count), operand.shape) + ops.zeros(x.shape, ms.int32)
    sums = xp.index_add(
        ops.zeros((count, 1), x.dtype), ops.reshape(owners, (size,)), ops.reshape(x, (size, 1))
    )
    return ops.reshape(sums, operand.shape)


def zeroed_unless(is_kept: Tensor, x: Tensor) -> Tensor:
    """``where(is_kept, x, 0)``. The CPU's Select takes six times the memory to broadcast a scalar."""
    return ops.select(is_kept, x, ops.cast(is_kept, x.dtype))


def no_gradient_if_empty(x: Tensor, other: Tensor) -> Tensor:
    """`x`, with its gradient stopped if `other` is empty: the CPU leaves an empty sum unwritten."""
    return ops.select(ops.scalar_to_tensor(ops.shape_mul(other.shape), ms.int64) > 0, x, ops.stop_gradient(x))


def is_static(x: Tensor) -> bool:
    return ops.isconstant(x.shape)


@ops.constexpr
def batch_shape(shape1: tuple[int, ...], shape2: tuple[int, ...]) -> tuple[int, ...]:
    return shape1[:-2] if shape1[:-2] == shape2[:-2] else np.broadcast_shapes(shape1[:-2], shape2[:-2])


def length(x: Tensor, axis: int) -> int:
    """``x.shape[axis]`` for a negative axis, which at an unknown rank may compile to ``x.shape[0]``."""
    return x.shape[x.ndim + axis]


def unless_one(size: int) -> int:
    """0 if the size is 1, and otherwise 1. Arithmetic with it chooses between sizes without a branch."""
    return smaller((size - 1) * (size - 1), 1)


def broadcast_size(one: int, other: int) -> int:
    """The graph raises when it runs if the two do not broadcast."""
    return (ops.zeros((one,), ms.float32) + ops.zeros((other,), ms.float32)).shape[0]


def raise_unless(xp: ArrayOps, is_valid: Tensor) -> Tensor:
    """A vector of int64 zeros if every flag holds. Otherwise the device raises, if it checks indices.

    No primitive raises on request, so this gathers at an index that is out of range.
    """
    return xp.take(_ZERO, ops.reshape(ops.cast(ops.logical_not(is_valid), ms.int64), (-1,)), 0)
