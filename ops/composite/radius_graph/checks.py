"""Refuses the values that the composite radius_graph cannot serve."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import mindspore as ms
from mindspore import Tensor, ops

from ..array_ops import LoopOps
from ..common import length, raise_unless

MOST_CANDIDATES = 2**28  # For one centre.
_ZERO, _ONE = Tensor(0, ms.int64), Tensor(1, ms.int64)
_FARTHEST_BITS = {ms.float64: 30, ms.float32: 20}


def value_checks(xp: LoopOps, dtype: ms.Type, is_exported: bool) -> Callable[..., Tensor]:
    """Builds a function that checks the operands, and returns the number of candidates of a centre.

    Bad values raise a ValueError. An exported file cannot call Python, so there they raise an index error.
    """
    bits = _FARTHEST_BITS[dtype]
    none, zero, most = Tensor(0, ms.int32), Tensor(0, dtype), Tensor(MOST_CANDIDATES, dtype)
    farthest = Tensor(2.0**bits, dtype)
    too_far = f"For 'RadiusGraph', every position in 'x' must lie within 2^{bits} cells of the origin."

    def required(flags: Tensor, message: str) -> Tensor:
        holds = xp.count_nonzero(ops.logical_not(flags)) == none
        if not is_exported:  # noqa: SIM102, the first test must stay out of the graph
            if not holds:
                raise ValueError(message)
        return holds

    def of_cells(
        x: Tensor, cell_indices: Tensor, reciprocals: Tensor, is_regular: Tensor, radius: Tensor
    ) -> Any:
        cells = ops.scalar_to_tensor(length(reciprocals, -3), ms.int64)
        own = xp.take(reciprocals, ops.minimum(ops.maximum(cell_indices, _ZERO), cells - 1), 0)
        is_finite = radius - radius == ops.cast(zero, radius.dtype)
        has_cell = ops.logical_and(cell_indices >= _ZERO, cells > cell_indices)
        return (
            required(is_finite, "For 'RadiusGraph', 'radius' must be in [0, inf) with a 'cell'."),
            required(has_cell, "For 'RadiusGraph', 'batch' must be in [0, G), for G cells."),
            required(is_regular, "For 'RadiusGraph', 'cell' must be finite and not singular."),
            required(farthest > ops.abs(xp.sum(ops.expand_dims(x, 1) * own, -1)), too_far),
        )

    def checked_count(
        x: Tensor,
        cell_indices: Tensor,
        batch_steps: Tensor,
        lattice: Any,
        is_regular: Any,
        radius: Tensor,
        count: Tensor,
    ) -> Tensor:
        is_positive = radius >= ops.cast(zero, radius.dtype)
        verdicts = (
            required(is_positive, "For 'RadiusGraph', 'radius' must be in [0, inf]."),
            required(x - x == zero, "For 'RadiusGraph', every position in 'x' must be finite."),
            required(batch_steps >= _ZERO, "For 'RadiusGraph', 'batch' must be sorted."),
        ) + (() if lattice is None else of_cells(x, cell_indices, lattice[1], is_regular, radius))
        is_valid = required(
            most > count,
            "For 'RadiusGraph', a centre's candidates must fit in memory. "
            "Use a smaller 'radius', or a less skewed 'cell'.",
        )
        if not is_exported:
            return ops.cast(count, ms.int64)
        for holds in verdicts:
            is_valid = ops.logical_and(is_valid, holds)
        return ops.select(is_valid, ops.cast(count, ms.int64), _ONE) + raise_unless(xp, is_valid)

    return checked_count
