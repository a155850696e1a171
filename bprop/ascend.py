"""Gradient rules for CANN's kernels. A rule returns a placeholder for each scalar argument."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import mindspore as ms
from mindspore import Tensor, mint, ops
from mindspore.ops.operations._inner_ops import DynamicBroadcastGradientArgs

# (dy, x1, x2, y) to the gradient of x1. All four have rank 3 and the same batch size.
FirstGradient = Callable[[Tensor, Tensor, Tensor, Tensor], Tensor]

_broadcast_axes = DynamicBroadcastGradientArgs().set_device("CPU")  # It reads only shapes.
_sum_over_axes = ops.ReduceSum(keep_dims=True, skip_mode=True)


def zeros_if_empty(size: int, result: Tensor) -> Tensor:
    """CANN leaves a result unwritten when an input is empty."""
    if ops.isconstant(size):
        return result if size else mint.zeros_like(result)
    return mint.where(ops.scalar_to_tensor(size > 0, ms.bool_), result, mint.zeros((), dtype=result.dtype))


def kernel_gradient(kernel: Callable[..., Tensor], p: float) -> FirstGradient:
    def gradient(dy: Tensor, x1: Tensor, x2: Tensor, y: Tensor) -> Tensor:
        return zeros_if_empty(x2.shape[1], kernel(dy, x1, x2, y, p))

    return gradient


def max_norm_gradient(dy: Tensor, x1: Tensor, x2: Tensor, y: Tensor) -> Tensor:
    differences = mint.sub(mint.unsqueeze(x1, 2), mint.unsqueeze(x2, 1))
    is_largest = mint.eq(mint.abs(differences), mint.unsqueeze(y, 3))
    slopes = mint.where(is_largest, mint.sign(differences), 0)
    return mint.sum(mint.mul(slopes, mint.unsqueeze(dy, 3)), 2)


def refuse_second_derivative(
    dy: Tensor, x1: Tensor, x2: Tensor, y: Tensor, p: float, dx1: Tensor, ddx1: Tensor
) -> Any:
    raise RuntimeError("For 'Cdist', second derivatives and jvp are not supported on Ascend.")


def stacked(x: Tensor, batch: tuple[int, ...]) -> Tensor:
    """`x` broadcast to `batch`, at rank 3."""
    matrix = x.shape[-2:]
    return mint.reshape(mint.broadcast_to(x, batch + matrix), (ops.shape_mul(batch),) + matrix)  # noqa: RUF005


def _unstacked(gradient: Tensor, batch: tuple[int, ...], x: Tensor) -> Tensor:
    """The gradient of `x`, from that of `stacked(x, batch)`."""
    shape = batch + x.shape[-2:]
    gradient = mint.reshape(gradient, shape)
    if ops.is_sequence_value_unknown(shape + x.shape):
        gradient = _sum_over_axes(gradient, _broadcast_axes(shape, x.shape)[1])
    elif ops.shape_mul(shape) != ops.shape_mul(x.shape):
        padded = (1,) * (len(shape) - x.ndim) + x.shape
        gradient = mint.sum(gradient, [axis for axis in range(len(shape)) if padded[axis] != shape[axis]])
    return mint.reshape(gradient, x.shape)


def cdist(first_gradient: FirstGradient) -> Callable[..., Any]:
    def rule(x1: Tensor, x2: Tensor, p: float, compute_mode: int, y: Tensor, dy: Tensor) -> Any:
        batch = y.shape[:-2]
        left, right, y, dy = stacked(x1, batch), stacked(x2, batch), stacked(y, batch), stacked(dy, batch)
        dx1 = first_gradient(dy, left, right, y)
        dx2 = first_gradient(mint.permute(dy, (0, 2, 1)), right, left, mint.permute(y, (0, 2, 1)))
        return _unstacked(dx1, batch, x1), _unstacked(dx2, batch, x2), 0.0, 0

    return rule


def pdist(from_cdist: Callable[[Tensor], Tensor]) -> Callable[..., Any]:
    """CANN has no backward kernel for pdist: this differentiates the same distances, taken from cdist."""

    def weighted(x: Tensor, dy: Tensor) -> Tensor:
        return mint.sum(mint.mul(from_cdist(x), dy))

    def rule(x: Tensor, p: float, y: Tensor, dy: Tensor) -> Any:
        return ops.GradOperation()(weighted)(x, dy), 0.0

    return rule


def diagflat(offset: int) -> Callable[..., Any]:
    first_row, first_column = max(-offset, 0), max(offset, 0)

    def rule(values: Tensor, diagonal: int, y: Tensor, dy: Tensor) -> Any:
        side = y.shape[0]
        places = mint.arange(values.shape[0], dtype=ms.int64) * (side + 1) + (first_row * side + first_column)
        return mint.index_select(mint.reshape(dy, (-1,)), 0, places), 0

    return rule
