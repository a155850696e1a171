"""The derivatives of the lengths of radius_graph's edges."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import mindspore as ms
from mindspore import Tensor, ops

from ...framework.context import Context
from ...framework.custom_vjp import CustomVjp
from ..array_ops import LoopOps
from ..common import length

_NEIGHBOURS, _CENTRES, _FIRST = Tensor([0], ms.int32), Tensor([1], ms.int32), Tensor(0, ms.int64)


def with_gradient(context: Context, xp: LoopOps, dtype: ms.Type) -> Callable[..., Tensor]:
    """Builds (x, cells, edges, shifts, their lengths) -> those lengths, as a function of `x` and the cells.

    The cells are None, one matrix, or one for each atom. They, `x` and the shifts have ``dtype``.
    """
    zero, one, half = (Tensor(value, dtype) for value in (0, 1, 0.5))

    def column(values: Tensor) -> Tensor:
        """With one more edge, a self-loop, since several primitives fail on an empty tensor."""
        return ops.cast(ops.reshape(xp.pad(ops.expand_dims(values, 0), -1, 1, 0.0), (-1, 1)), dtype)

    def stacked(cells: Tensor) -> Tensor:
        return cells if cells.ndim == 3 else ops.expand_dims(cells, 0)

    def owners(cells: Tensor, centres: Tensor) -> Tensor:
        return centres if cells.ndim == 3 else ops.minimum(centres, _FIRST)

    def measure(x: Tensor, cells: Any, edges: Tensor, shifts: Any, y: Tensor) -> Any:
        """The edges' ends and shifts; their vectors in units of `y`, in which no square overflows; `y`."""
        edges, y = xp.pad(edges, -1, 1, 0), ops.stop_gradient(column(y))
        neighbours, centres = [ops.reshape(xp.take(edges, i, 0), (-1,)) for i in (_NEIGHBOURS, _CENTRES)]
        vectors = xp.take(x, neighbours, 0) - xp.take(x, centres, 0)
        if cells is not None:  # Transposed, so that the sum is over the last axis.
            cells = xp.take(xp.matrix_transpose(stacked(cells)), owners(cells, centres), 0)
            shifts = xp.pad(shifts, -2, 1, 0.0)
            vectors = vectors + ops.squeeze(xp.sum(ops.expand_dims(shifts, -2) * cells, -1), -1)
        vectors = ops.select(y > zero, vectors, zero)  # Row 0 may be masked NaN.
        ratios = vectors / ops.select(y > zero, y, one)
        return neighbours, centres, shifts, ratios, ops.select(y > zero, xp.sum(ratios * ratios, -1), one), y

    def by_autodiff(x: Tensor, cells: Any, edges: Tensor, shifts: Any, y: Tensor) -> Tensor:
        squares, sizes = measure(x, cells, edges, shifts, y)[4:]
        power = ops.pow(squares, half)  # The gradient of sqrt is a legacy operator on Ascend.
        zeros = ops.cast(ops.reshape((power - ops.stop_gradient(power)) * sizes, (-1,)), y.dtype)
        padded = ops.cast(ops.reshape(sizes, (-1,)), y.dtype) + zeros
        return xp.take_or_empty(padded, xp.arange(length(y, -1), ms.int64))

    def lengths(x: Tensor, cells: Any, edges: Tensor, shifts: Any, y: Tensor) -> Tensor:
        return y

    def vjp(x: Tensor, cells: Any, edges: Tensor, shifts: Any, y: Tensor, _: Tensor, dy: Tensor) -> Any:
        neighbours, centres, shifts, ratios, squares, y = measure(x, cells, edges, shifts, y)
        forces = ratios * (ops.select(y > zero, column(dy), zero) * ops.pow(squares, -half))
        dx = xp.index_add(xp.index_add(ops.zeros(x.shape, dtype), neighbours, forces), centres, -forces)
        if cells is None:
            return dx, None, None, None, None
        terms = ops.expand_dims(shifts, 2) * ops.expand_dims(-forces, 1)
        negated = xp.index_add(ops.zeros(stacked(cells).shape, dtype), owners(cells, centres), terms)
        # The sign comes last, since PyNative mode loses the second derivative of a view that it then casts.
        return dx, -ops.reshape(negated, cells.shape), None, None, None

    return CustomVjp(context, lengths, lambda _: vjp) if context.can_use_custom_vjp else by_autodiff
