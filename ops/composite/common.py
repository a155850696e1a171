"""What the composite builders share: shapes, and ways round faults of MindSpore's CPU primitives."""

from __future__ import annotations

from typing import Any

import mindspore as ms
import numpy as np
from mindspore import Tensor, ops

_ZERO = Tensor([0], ms.int64)


def added(tensors: list[Tensor]) -> Tensor:
    """One at a time, since on Ascend a sum of many is a legacy operator."""
    total = tensors[0]
    for each in tensors[1:]:
        total = total + each
    return total


def summed_to(verbs: Any, x: Tensor, shape: tuple[int, ...]) -> Tensor:
    """The gradient of a tensor of that static shape, from that of its broadcast."""
    sizes = (1,) * (x.ndim - len(shape)) + shape
    for axis in range(x.ndim):
        x = x if x.shape[axis] == sizes[axis] else verbs.total(x, axis)
    return ops.reshape(x, shape)


def zeroed_unless(is_kept: Tensor, x: Tensor) -> Tensor:
    """For operands of one shape. On the CPU, a Select that broadcasts a scalar takes six times the memory."""
    return ops.select(is_kept, x, ops.cast(is_kept, x.dtype))


def paired_with(x: Tensor, other: Tensor) -> Tensor:
    """`x`, without a gradient if `other` turns out empty: the CPU leaves a sum of no terms unwritten."""
    return ops.select(ops.scalar_to_tensor(ops.size(other), ms.int64) > 0, x, ops.stop_gradient(x))


def is_static(x: Tensor) -> bool:
    return not ops.is_sequence_value_unknown(x.shape)


@ops.constexpr  # type: ignore[untyped-decorator]
def batch_shape(shape1: tuple[int, ...], shape2: tuple[int, ...]) -> tuple[int, ...]:
    return np.broadcast_shapes(shape1[:-2], shape2[:-2])


def length(x: Tensor, axis: int) -> int:
    """`x.shape[axis]` for a negative axis, which may compile to `x.shape[0]` if the rank is unknown."""
    size: int = x.shape[x.ndim + axis]
    return size


def refusal(verbs: Any, is_valid: Tensor) -> Tensor:
    """Zeros in int64, as a vector, or an error unless every flag holds.

    No primitive raises on request, but an index out of range does, where the device checks it.
    """
    return verbs.taken(_ZERO, ops.reshape(ops.cast(ops.logical_not(is_valid), ms.int64), (-1,)), 0)
