"""The lengths of radius_graph's edges, and their derivatives."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from mindspore import Tensor, ops

from ..._infer.tensor import numpy_float
from ..framework import Function
from ..framework.rules import WithRule
from .common import length
from .route import Route, Verbs

# Of some candidates: their neighbours, centres, cells and shifts. Then the places of those that are edges,
# and the unit of length.
Edges = tuple[Tensor, Tensor, Tensor, Any, Tensor, Tensor]


def edge_vectors(verbs: Verbs) -> Function:
    """Builds (differences [..., M], shifts [..., M], cells [..., M, M]) -> [..., M].

    The last two may be None. The cells are transposed, since only a last axis of unknown size can be summed.
    """

    def run(differences: Tensor, shifts: Tensor | None, cells: Tensor | None) -> Tensor:
        if cells is None:
            return differences
        return differences + ops.squeeze(verbs.total(ops.expand_dims(shifts, -2) * cells, -1), -1)

    return run


def unit_of_length(verbs: Verbs, dtype: Any) -> Function:
    """Builds (x, cells, radius) -> a power of two [1] in which no square is out of range. It is usually 1."""
    info = np.finfo(numpy_float(dtype))
    zero, two, log2_e = (Tensor(value, dtype) for value in (0, 2, 1 / math.log(2)))
    # A square of the extent must fit too.
    least_share, usual_bits = Tensor(2.0 ** (8 - info.maxexp // 2), dtype), Tensor(info.maxexp // 4, dtype)
    most_bits, infinity = Tensor(-info.minexp, dtype), Tensor(math.inf, dtype)

    def run(x: Tensor, cells: Tensor | None, radius: Tensor) -> Tensor:
        values = [ops.reshape(each, (-1,)) for each in ((x,) if cells is None else (x, cells))]
        extent = verbs.largest(ops.abs(verbs.joined(values, 0)))
        bits = ops.floor(ops.log(ops.maximum(ops.minimum(extent, radius), extent * least_share)) * log2_e)
        is_extreme = ops.logical_and(ops.abs(bits) > usual_bits, infinity > ops.abs(bits))
        return ops.pow(
            two, ops.select(is_extreme, ops.maximum(ops.minimum(bits, most_bits), -most_bits), zero)
        )

    return run


def edge_lengths(route: Route, dtype: Any, working: Any, out_dtype: Any) -> Function:
    """Builds (x, cell, *Edges) -> [E]. It computes in ``dtype``."""
    verbs = route.verbs
    moved, (zero, one, half) = edge_vectors(verbs), (Tensor(value, dtype) for value in (0, 1, 0.5))

    def as_cells(cell: Tensor) -> Tensor:
        return ops.reshape(ops.cast(cell, dtype), (-1, length(cell, -1), length(cell, -1)))

    def vectors(x: Tensor, cell: Tensor | None, edges: Edges) -> Tensor:
        x, (neighbours, centres, numbers, shifts), unit = ops.cast(x, dtype), edges[:4], edges[5]
        differences = verbs.taken(x, neighbours, 0) - verbs.taken(x, centres, 0)
        cells = None if cell is None else verbs.taken(verbs.transposed(as_cells(cell)), numbers, 0)
        return moved(differences, shifts, cells) / unit

    def lengths(x: Tensor, cell: Tensor | None, *edges: Any) -> Tensor:
        v = vectors(x, cell, edges)
        squares = verbs.total(v * v, -1)
        # The gradient of a root is a legacy operator on Ascend, so a power lends its own.
        power = ops.pow(ops.select(squares > zero, squares, one), half)
        y = ops.stop_gradient(verbs.root(squares)) + (power - ops.stop_gradient(power))
        y = verbs.some_of(ops.cast(ops.reshape(y, (-1,)) * edges[5], working), edges[4])
        return y if working == out_dtype else ops.cast(y, out_dtype)  # A cast of no edges logs a warning.

    def rule(x: Tensor, cell: Tensor | None, *rest: Any) -> Any:
        (neighbours, centres, numbers, shifts, kept), v = rest[:5], vectors(x, cell, rest[:6])
        squares = verbs.total(v * v, -1)
        dy = ops.stop_gradient(squares) * zero
        dy = verbs.added_at(dy, kept, ops.reshape(ops.cast(rest[-1], dtype), (-1, 1))) if kept.size else dy
        pulls = (
            v
            * ops.select(squares > zero, dy, zero)
            * ops.pow(ops.select(squares > zero, squares, one), -half)
        )
        dx = verbs.added_at(verbs.added_at(ops.zeros(x.shape, dtype), neighbours, pulls), centres, -pulls)
        dcell = None
        if cell is not None:
            terms = ops.expand_dims(shifts, 2) * ops.expand_dims(pulls, 1)
            dcell = verbs.added_at(ops.zeros(as_cells(cell).shape, dtype), numbers, terms)
            dcell = ops.cast(ops.reshape(dcell, cell.shape), cell.dtype)
        return (ops.cast(dx, x.dtype), dcell) + (None,) * 6

    # PyNative mode's own gradients of these primitives lose terms in a second derivative.
    context = route.context
    return WithRule(lengths, rule, context.device) if context.is_eager and context.can_have_rule else lengths
