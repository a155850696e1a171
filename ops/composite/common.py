"""What the composite algorithms share: shapes, and workarounds for MindSpore's CPU primitives."""

from __future__ import annotations

import mindspore as ms
import numpy as np
from mindspore import Tensor, ops

from .array_ops import ArrayOps

_ZERO = Tensor([0], ms.int64)


def add_all(tensors: list[Tensor]) -> Tensor:
    """Adds one at a time, since AddN is a legacy operator on Ascend."""
    total = tensors[0]
    for each in tensors[1:]:
        total = total + each
    return total


def sum_to(xp: ArrayOps, x: Tensor, shape: tuple[int, ...]) -> Tensor:
    """Undoes a broadcast from that static shape, for a gradient."""
    sizes = (1,) * (x.ndim - len(shape)) + shape
    for axis in range(x.ndim):
        x = x if x.shape[axis] == sizes[axis] else xp.sum(x, axis)
    return ops.reshape(x, shape)


def zeroed_unless(is_kept: Tensor, x: Tensor) -> Tensor:
    """``where(is_kept, x, 0)``. The CPU's Select takes six times the memory to broadcast a scalar."""
    return ops.select(is_kept, x, ops.cast(is_kept, x.dtype))


def no_gradient_if_empty(x: Tensor, other: Tensor) -> Tensor:
    """`x`, with its gradient stopped if `other` is empty: the CPU leaves an empty sum unwritten."""
    return ops.select(ops.scalar_to_tensor(ops.size(other), ms.int64) > 0, x, ops.stop_gradient(x))


def is_static(x: Tensor) -> bool:
    return not ops.is_sequence_value_unknown(x.shape)


@ops.constexpr
def batch_shape(shape1: tuple[int, ...], shape2: tuple[int, ...]) -> tuple[int, ...]:
    return np.broadcast_shapes(shape1[:-2], shape2[:-2])


def length(x: Tensor, axis: int) -> int:
    """``x.shape[axis]`` for a negative axis, which at an unknown rank may compile to ``x.shape[0]``."""
    return x.shape[x.ndim + axis]


def raise_unless(xp: ArrayOps, is_valid: Tensor) -> Tensor:
    """A vector of int64 zeros if every flag holds. Otherwise the device raises, if it checks indices.

    No primitive raises on request, so this gathers at an index that is out of range.
    """
    return xp.take(_ZERO, ops.reshape(ops.cast(ops.logical_not(is_valid), ms.int64), (-1,)), 0)
