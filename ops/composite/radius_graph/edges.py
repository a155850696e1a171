"""The lengths of radius_graph's edges, and their derivatives."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import mindspore as ms
import numpy as np
from mindspore import Tensor, ops

from ...._infer.metric import Metric
from ...._infer.tensor import numpy_float
from ...framework import Tensors
from ...framework.context import Context
from ...framework.custom_vjp import CustomVjp
from ..array_ops import LoopOps
from ..common import length


def edge_vectors(xp: LoopOps) -> Callable[[Tensor, Any, Tensor | None], Tensor]:
    """Builds (differences [..., M], shifts [..., M], cells [..., M, M]) -> the edges' vectors [..., M].

    The last two may be None. The cells come transposed, since an axis of unknown size is summed only if last.
    """

    def vectors(differences: Tensor, shifts: Any, cells: Tensor | None) -> Tensor:
        if cells is None:
            return differences
        return differences + ops.squeeze(xp.sum(ops.expand_dims(shifts, -2) * cells, -1), -1)

    return vectors


def unit_of_length(xp: LoopOps, dtype: ms.Type) -> Callable[[Tensor, Tensor | None, Tensor], Tensor]:
    """Builds (x, cells, radius) -> a power of two [1], usually 1, that keeps every square in range."""
    info = np.finfo(numpy_float(dtype))
    zero, two, log2_e = (Tensor(value, dtype) for value in (0, 2, 1 / math.log(2)))
    # The square of the largest coordinate must fit too.
    least_ratio, usual_bits = Tensor(2.0 ** (8 - info.maxexp // 2), dtype), Tensor(info.maxexp // 4, dtype)
    most_bits, infinity = Tensor(-info.minexp, dtype), Tensor(math.inf, dtype)

    def unit_of(x: Tensor, cells: Tensor | None, radius: Tensor) -> Tensor:
        values = [ops.reshape(each, (-1,)) for each in ((x,) if cells is None else (x, cells))]
        extent = xp.max(ops.abs(xp.concat(values, 0)))
        bits = ops.floor(ops.log(ops.maximum(ops.minimum(extent, radius), extent * least_ratio)) * log2_e)
        is_extreme = ops.logical_and(ops.abs(bits) > usual_bits, infinity > ops.abs(bits))
        bits = ops.select(is_extreme, ops.maximum(ops.minimum(bits, most_bits), -most_bits), zero)
        return ops.pow(two, bits)

    return unit_of


def edge_lengths(context: Context, xp: LoopOps, dtype: ms.Type, metric: Metric) -> Callable[..., Tensor]:
    """Builds (x, cell, neighbours, centres, cell indices, shifts, kept, unit of length) -> lengths [E].

    The pairs still include self-loops, and ``kept`` indexes the others. The function computes in ``dtype``.
    """
    working, out_dtype = metric.working_dtype, metric.out_dtype
    with_shifts, (zero, one, half) = edge_vectors(xp), (Tensor(value, dtype) for value in (0, 1, 0.5))

    def as_cells(cell: Tensor) -> Tensor:
        return ops.reshape(ops.cast(cell, dtype), (-1, length(cell, -1), length(cell, -1)))

    def vectors_of(x: Tensor, cell: Tensor | None, edges: Tensors) -> Tensor:
        x, (neighbours, centres, cell_indices, shifts), unit = ops.cast(x, dtype), edges[:4], edges[5]
        differences = xp.take(x, neighbours, 0) - xp.take(x, centres, 0)
        cells = None if cell is None else xp.take(xp.matrix_transpose(as_cells(cell)), cell_indices, 0)
        return with_shifts(differences, shifts, cells) / unit

    def lengths(x: Tensor, cell: Tensor | None, *edges: Any) -> Tensor:
        v = vectors_of(x, cell, edges)
        squares = xp.sum(v * v, -1)
        # The gradient comes from a power, since that of sqrt is a legacy operator on Ascend.
        power = ops.pow(ops.select(squares > zero, squares, one), half)
        y = ops.stop_gradient(xp.sqrt(squares)) + (power - ops.stop_gradient(power))
        y = xp.take_or_empty(ops.cast(ops.reshape(y, (-1,)) * edges[5], working), edges[4])
        return y if working == out_dtype else ops.cast(y, out_dtype)  # A cast of no edges logs a warning.

    def vjp(x: Tensor, cell: Tensor | None, *rest: Any) -> Any:
        (neighbours, centres, cell_indices, shifts, kept), v = rest[:5], vectors_of(x, cell, rest[:6])
        squares = xp.sum(v * v, -1)
        dy = ops.stop_gradient(squares) * zero
        dy = xp.index_add(dy, kept, ops.reshape(ops.cast(rest[-1], dtype), (-1, 1))) if kept.size else dy
        weighted = v * ops.select(squares > zero, dy, zero)
        forces = weighted * ops.pow(ops.select(squares > zero, squares, one), -half)
        dx = xp.index_add(xp.index_add(ops.zeros(x.shape, dtype), neighbours, forces), centres, -forces)
        dcell = None
        if cell is not None:
            terms = ops.expand_dims(shifts, 2) * ops.expand_dims(forces, 1)
            dcell = xp.index_add(ops.zeros(as_cells(cell).shape, dtype), cell_indices, terms)
            dcell = ops.cast(ops.reshape(dcell, cell.shape), cell.dtype)
        return (ops.cast(dx, x.dtype), dcell) + (None,) * 6

    # PyNative mode's own gradients of these primitives lose terms in a second derivative.
    has_vjp = context.is_eager and context.can_use_custom_vjp
    return CustomVjp(context, lengths, lambda _: vjp) if has_vjp else lengths
