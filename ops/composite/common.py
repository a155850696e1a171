"""What the composite builders share: dtypes, shapes, and ways round faults of MindSpore's CPU primitives."""

# ruff: noqa: RUF005 (a graph cannot unpack a dynamic shape)
from __future__ import annotations

from typing import Any

import mindspore as ms
import numpy as np
from mindspore import Tensor, ops

from ..._infer.tensor import MAX_RANK
from ..framework import callers, pynative
from ..framework.device import device_target
from ..framework.onnx_nodes import integers, node


def widest_dtype(dtype: Any) -> Any:
    """For the few steps that need more digits than this working dtype has, where the device has them.

    An ONNX file may go to a runtime that would compute float64 as float32, without a word.
    """
    return dtype if device_target() == "Ascend" or is_writing_onnx() else ms.float64


def for_summing(x: Tensor) -> Tensor:
    """`x`, about to be repeated or gathered: its gradient is then a plain sum of any length, which drifts.

    So it becomes float64, except on Ascend and in an exported file, which may go where there is none.
    """
    return ops.cast(x, ms.float64) if may_be_differentiated(x) and _is_run_with_float64() else x


def may_be_differentiated(x: Tensor) -> bool:
    return not ops.isconstant(x) or _is_recording()


_is_recording = ops.constexpr(reuse_result=False)(pynative.is_recording)


@ops.constexpr(reuse_result=False)  # type: ignore[untyped-decorator]
def _is_run_with_float64() -> bool:
    return device_target() != "Ascend" and callers.export() is None


def below(x: Tensor, limit: Tensor) -> Tensor:
    """`x < limit`, where either may be NaN. OpenVINO's `>` would then be True."""
    return x < limit if is_writing_onnx() else limit > x


def as_result(y: Tensor) -> Tensor:
    """An ONNX output is declared with the example's sizes, which must not reach another user of y."""
    return node("Identity", y.shape, y.dtype, y) if is_writing_onnx() else y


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


def with_two_zeros(x: Tensor) -> Tensor:
    """With two more zeros, no row is empty, and none broadcasts against a row of another length."""
    # The gradient of a concatenation fails if its first axis is empty.
    lifted = x if is_writing_onnx() else ops.expand_dims(x, 0)
    padded = ops.cat((lifted, ops.zeros(lifted.shape[:-1] + (2,), x.dtype)), -1)
    return padded if is_writing_onnx() else ops.squeeze(padded, 0)


def paired_with(x: Tensor, other: Tensor) -> Tensor:
    """`x`, without a gradient if `other` turns out empty: the CPU leaves a sum of no terms unwritten."""
    return ops.select(ops.scalar_to_tensor(ops.size(other), ms.int64) > 0, x, ops.stop_gradient(x))


def with_axis(x: Tensor, axis: int) -> Tensor:
    if not is_writing_onnx():
        return ops.expand_dims(x, axis)
    # There it would become a Reshape to fixed sizes, and a stack would become sequences, which few runtimes
    # have. A size of 0 keeps the dimension in that place.
    last, place = (
        node("Reshape", x.shape + (1,), x.dtype, x, integers((0,) * x.ndim + (1,))),
        axis % (x.ndim + 1),
    )
    order = tuple(range(place)) + (x.ndim,) + tuple(range(place, x.ndim))
    return last if place == x.ndim else ops.transpose(last, order)


def is_static(x: Tensor) -> bool:
    return not ops.is_sequence_value_unknown(x.shape)


@ops.constexpr  # type: ignore[untyped-decorator]
def batch_shape(shape1: tuple[int, ...], shape2: tuple[int, ...]) -> tuple[int, ...]:
    return np.broadcast_shapes(shape1[:-2], shape2[:-2])


def length(x: Tensor, axis: int) -> int:
    """`x.shape[axis]` for a negative axis, which may compile to `x.shape[0]` if the rank is unknown."""
    size: int = x.shape[x.ndim + axis]
    return size


@ops.constexpr(reuse_result=False)  # type: ignore[untyped-decorator]
def is_writing_onnx() -> bool:
    export = callers.export()
    return export is not None and export.file_format == "onnx"


def exceeds_max_rank(x: Tensor) -> bool:
    """Then the CPU cannot differentiate a sum over it."""
    return not (ops.is_sequence_shape_unknown(x.shape) or is_writing_onnx()) and x.ndim > MAX_RANK


def stretched(x: Tensor, shape: tuple[int, ...]) -> Tensor:
    """`x`, as an operand of a result of this shape.

    A CPU kernel that broadcasts keeps 16 bytes an element for as long as its graph lives, so this is done
    for it. Not for ONNX, where fixed sizes would rule out `dynamic_axes`, nor past BroadcastTo's ranks.
    """
    if ops.is_sequence_value_unknown(shape) or len(shape) > 7 or is_writing_onnx():
        return x
    return ops.broadcast_to(x, shape)
