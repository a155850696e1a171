"""The lengths of radius_graph's edges, and their derivatives."""

from __future__ import annotations

from typing import Any

from mindspore import Tensor, ops

from ..framework import Function
from ..framework.rules import WithRule, can_have_rule
from .common import length
from .route import Verbs

# Of some candidates: their neighbours, centres, cells and shifts. Then the places of those that are edges.
Edges = tuple[Tensor, Tensor, Tensor, Any, Tensor]


def edge_vectors(verbs: Verbs) -> Function:
    """Builds (differences [..., M], shifts [..., M], cells [..., M, M]) -> [..., M].

    The last two may be None. The cells are transposed, since only a last axis of unknown size can be summed.
    """

    def run(differences: Tensor, shifts: Tensor | None, cells: Tensor | None) -> Tensor:
        if cells is None:
            return differences
        return differences + ops.squeeze(verbs.total(ops.expand_dims(shifts, -2) * cells, -1), -1)

    return run


def edge_lengths(verbs: Verbs, dtype: Any, working: Any, out_dtype: Any) -> Function:
    """Builds (x, cell, Edges) -> [E]. It computes in ``dtype``."""
    moved, (zero, one, half) = edge_vectors(verbs), (Tensor(value, dtype) for value in (0, 1, 0.5))

    def as_cells(cell: Tensor) -> Tensor:
        return ops.reshape(ops.cast(cell, dtype), (-1, length(cell, -1), length(cell, -1)))

    def vectors(x: Tensor, cell: Tensor | None, edges: Edges) -> Tensor:
        x, (neighbours, centres, numbers, shifts, _) = ops.cast(x, dtype), edges
        differences = verbs.taken(x, neighbours, 0) - verbs.taken(x, centres, 0)
        return moved(
            differences,
            shifts,
            None if cell is None else verbs.taken(verbs.transposed(as_cells(cell)), numbers, 0),
        )

    def lengths(x: Tensor, cell: Tensor | None, *edges: Any) -> Tensor:
        v = vectors(x, cell, edges)
        squares = verbs.total(v * v, -1)
        # The gradient of a root is a legacy operator on Ascend, so a power lends its own.
        power = ops.pow(ops.select(squares > zero, squares, one), half)
        y = ops.stop_gradient(verbs.root(squares)) + (power - ops.stop_gradient(power))
        y = verbs.some_of(ops.cast(ops.reshape(y, (-1,)), working), edges[4])
        return y if working == out_dtype else ops.cast(y, out_dtype)  # A cast of no edges logs a warning.

    def rule(x: Tensor, cell: Tensor | None, *rest: Any) -> Any:
        (neighbours, centres, numbers, shifts, kept), v = rest[:5], vectors(x, cell, rest[:5])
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
        return (ops.cast(dx, x.dtype), dcell) + (None,) * 5

    # PyNative mode's own gradients of these primitives lose terms in a second derivative.
    with_rule = WithRule(lengths, rule)

    def run(x: Tensor, cell: Tensor | None, edges: Edges) -> Tensor:
        return (
            with_rule(x, cell, *edges)
            if ops.isconstant(edges[4]) and can_have_rule(x)
            else lengths(x, cell, *edges)
        )

    return run
