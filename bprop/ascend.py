"""Gradient rules for CANN's kernels. A rule returns a placeholder for each scalar argument."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import mindspore as ms
from mindspore import Tensor, mint, ops
from mindspore.ops.operations._inner_ops import DynamicBroadcastGradientArgs

Function = Callable[..., Any]

_broadcast_axes = DynamicBroadcastGradientArgs().set_device("CPU")  # It reads only shapes.
_sum_over_axes = ops.ReduceSum(keep_dims=True, skip_mode=True)


def zeros_if_empty(size: int, result: Tensor) -> Tensor:
    """CANN leaves a result unwritten when an input is empty."""
    if ops.isconstant(size):
        return result if size else mint.zeros_like(result)
    return mint.where(ops.scalar_to_tensor(size > 0, ms.bool_), result, mint.zeros((), dtype=result.dtype))


def refuse_second_derivative(
    dy: Tensor, x1: Tensor, x2: Tensor, y: Tensor, p: float, dx1: Tensor, ddx1: Tensor
) -> Any:
    raise RuntimeError("For 'Cdist', second derivatives and jvp are not supported on Ascend. Use portable().")


def stacked(x: Tensor, batch: tuple[int, ...]) -> Tensor:
    """`x` broadcast to `batch`, at rank 3."""
    matrix = x.shape[-2:]
    return ops.reshape(ops.broadcast_to(x, batch + matrix), (ops.shape_mul(batch),) + matrix)  # noqa: RUF005


def _unstacked(gradient: Tensor, batch: tuple[int, ...], x: Tensor) -> Tensor:
    """The gradient of `x`, from that of `stacked(x, batch)`."""
    shape = batch + x.shape[-2:]
    gradient = ops.reshape(gradient, shape)
    if ops.is_sequence_value_unknown(shape + x.shape):
        gradient = _sum_over_axes(gradient, _broadcast_axes(shape, x.shape)[1])
    elif ops.shape_mul(shape) != ops.shape_mul(x.shape):
        padded = (1,) * (len(shape) - x.ndim) + x.shape
        gradient = mint.sum(gradient, [axis for axis in range(len(shape)) if padded[axis] != shape[axis]])
    return ops.reshape(gradient, x.shape)


def cdist(backward: Function, backward_p: float) -> Function:
    """`backward` gives the gradient of its first operand alone, and neither broadcasts it nor takes rank 8."""

    def first_gradient(dy: Tensor, x1: Tensor, x2: Tensor, y: Tensor) -> Tensor:
        return zeros_if_empty(x2.shape[1], backward(dy, x1, x2, y, backward_p))

    def rule(x1: Tensor, x2: Tensor, p: float, compute_mode: int, y: Tensor, dy: Tensor) -> Any:
        batch = y.shape[:-2]
        left, right, y, dy = stacked(x1, batch), stacked(x2, batch), stacked(y, batch), stacked(dy, batch)
        dx1 = first_gradient(dy, left, right, y)
        dx2 = first_gradient(ops.transpose(dy, (0, 2, 1)), right, left, ops.transpose(y, (0, 2, 1)))
        return _unstacked(dx1, batch, x1), _unstacked(dx2, batch, x2), 0.0, 0

    return rule


def pdist(from_cdist: Function) -> Function:
    """CANN has no backward kernel for pdist: this differentiates the same distances, taken from cdist."""

    def weighted(x: Tensor, dy: Tensor) -> Tensor:
        return mint.sum(mint.mul(from_cdist(x), dy))

    def rule(x: Tensor, p: float, y: Tensor, dy: Tensor) -> Any:
        return ops.GradOperation()(weighted)(x, dy), 0.0

    return rule


def diagflat(offset: int) -> Function:
    first_row, first_column = max(-offset, 0), max(offset, 0)

    def rule(values: Tensor, diagonal: int, y: Tensor, dy: Tensor) -> Any:
        side = y.shape[0]
        places = mint.arange(values.shape[0], dtype=ms.int64) * (side + 1) + (first_row * side + first_column)
        return ops.gather(ops.reshape(dy, (-1,)), places, 0), 0

    return rule
