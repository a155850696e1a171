"""Gradient rules for CANN's kernels. A rule returns a placeholder for each scalar argument."""

from __future__ import annotations

from typing import Any

import mindspore as ms
import numpy as np
from mindspore import Tensor, mint, ops

from . import Function

_LARGEST, _NAN = float(np.finfo(np.float32).max) / 2, float("nan")  # Differences of the largest are finite.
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


def _unstacked(gradient: Tensor, batch: tuple[int, ...], x: Tensor, broadcast_axes: Function) -> Tensor:
    """The gradient of `x`, from that of `stacked(x, batch)`."""
    shape = batch + x.shape[-2:]
    gradient = ops.reshape(gradient, shape)
    if ops.is_sequence_value_unknown(shape + x.shape):
        gradient = _sum_over_axes(gradient, broadcast_axes(shape, x.shape)[1])
    elif ops.shape_mul(shape) != ops.shape_mul(x.shape):
        padded = (1,) * (len(shape) - x.ndim) + x.shape
        gradient = mint.sum(gradient, [axis for axis in range(len(shape)) if padded[axis] != shape[axis]])
    return ops.reshape(gradient, x.shape)


def _finite(x: Tensor) -> Tensor:
    return mint.clamp(mint.where(mint.eq(x, x), x, 0.0), -_LARGEST, _LARGEST)


def first_gradient(backward: Function) -> Function:
    """The gradient of x1 alone, from float32 tensors of one rank and batch shape.

    The kernel multiplies each weight by its slope, even 0 by NaN. So it gets finite rows, and distance 0 for
    the pairs that must add nothing.
    """

    def run(dy: Tensor, x1: Tensor, x2: Tensor, y: Tensor, p: float) -> Tensor:
        rows = x2.shape[x2.ndim - 2]  # With an unknown rank, a graph may miscompile a negative index.
        y = mint.where(mint.ne(dy, 0.0), y, 0.0)
        dx1 = backward(dy, _finite(x1), _finite(x2), mint.where(mint.isfinite(y), y, 0.0), p)
        dx1 = zeros_if_empty(rows, dx1)
        return mint.where(mint.any(mint.ne(y, y), -1, True), _NAN, dx1)

    return run


def cdist(gradient: Function, broadcast_axes: Function) -> Function:
    def rule(x1: Tensor, x2: Tensor, p: float, compute_mode: int, y: Tensor, dy: Tensor) -> Any:
        batch = y.shape[:-2]
        left, right, y, dy = stacked(x1, batch), stacked(x2, batch), stacked(y, batch), stacked(dy, batch)
        dx1 = gradient(dy, left, right, y, p)
        dx2 = gradient(ops.transpose(dy, (0, 2, 1)), right, left, ops.transpose(y, (0, 2, 1)), p)
        return _unstacked(dx1, batch, x1, broadcast_axes), _unstacked(dx2, batch, x2, broadcast_axes), 0.0, 0

    return rule


def pdist(gradient: Function, upper_triangle: Function) -> Function:
    """CANN has no backward kernel for pdist. That of cdist(x, x) serves, with each pair on both sides."""

    def symmetric(pairs: Tensor, places: Tensor, side: int) -> Tensor:
        upper = mint.scatter_add(mint.zeros((side * side,), dtype=pairs.dtype), 0, places, pairs)
        upper = ops.reshape(upper, (side, side))
        return mint.add(upper, ops.transpose(upper, (1, 0)))

    def rule(x: Tensor, p: float, y: Tensor, dy: Tensor) -> Any:
        side = x.shape[0]
        places = upper_triangle(side)
        return gradient(symmetric(dy, places, side), x, symmetric(y, places, side), p), 0.0

    return rule


def diagflat(offset: int) -> Function:
    first_row, first_column = max(-offset, 0), max(offset, 0)

    def rule(values: Tensor, diagonal: int, y: Tensor, dy: Tensor) -> Any:
        side = y.shape[0]
        places = mint.arange(values.shape[0], dtype=ms.int64) * (side + 1) + (first_row * side + first_column)
        return ops.gather(ops.reshape(dy, (-1,)), places, 0), 0

    return rule
