"""Refuses the values that the composite radius_graph cannot serve."""

from __future__ import annotations

from typing import Any

import mindspore as ms
from mindspore import Tensor, ops

from ..framework import Function
from .common import length, refusal
from .route import Route

MOST_CANDIDATES = 2**28  # Of one centre.
_ZERO, _ONE = Tensor(0, ms.int64), Tensor(1, ms.int64)
_FARTHEST_BITS = {ms.float64: 30, ms.float32: 20}


def graph_check(route: Route, dtype: Any) -> Function:
    """Builds a function of the operands and of what the box shows, which counts a centre's candidates.

    It raises if they are bad: by name, except in an exported file, which cannot call Python.
    """
    verbs, is_exported, bits = route.verbs, bool(route.context.export), _FARTHEST_BITS[dtype]
    none, zero, most = Tensor(0, ms.int32), Tensor(0, dtype), Tensor(MOST_CANDIDATES, dtype)
    farthest = Tensor(2.0**bits, dtype)
    too_far = f"For 'RadiusGraph', every position in 'x' must lie within 2^{bits} cells of the origin."

    def required(flags: Tensor, message: str) -> Tensor:
        holds = verbs.count_true(ops.logical_not(flags)) == none
        if not is_exported:  # noqa: SIM102, the first test must stay out of the graph
            if not holds:
                raise ValueError(message)
        return holds

    def of_cells(x: Tensor, numbers: Tensor, duals: Tensor, is_regular: Tensor, radius: Tensor) -> Any:
        cells = ops.scalar_to_tensor(length(duals, -3), ms.int64)
        own = verbs.taken(duals, ops.minimum(ops.maximum(numbers, _ZERO), cells - 1), 0)
        return (
            required(
                radius - radius == ops.cast(zero, radius.dtype),
                "For 'RadiusGraph', 'radius' must be in [0, inf) with a 'cell'.",
            ),
            required(
                ops.logical_and(numbers >= _ZERO, cells > numbers),
                "For 'RadiusGraph', 'batch' must be in [0, G), for G cells.",
            ),
            required(is_regular, "For 'RadiusGraph', 'cell' must be finite and not singular."),
            required(farthest > ops.abs(verbs.total(ops.expand_dims(x, 1) * own, -1)), too_far),
        )

    def run(
        x: Tensor,
        numbers: Tensor,
        steps: Tensor,
        box: Any,
        is_regular: Any,
        radius: Tensor,
        candidates: Tensor,
    ) -> Tensor:
        verdicts = (
            required(
                radius >= ops.cast(zero, radius.dtype), "For 'RadiusGraph', 'radius' must be in [0, inf]."
            ),
            required(x - x == zero, "For 'RadiusGraph', every position in 'x' must be finite."),
            required(steps >= _ZERO, "For 'RadiusGraph', 'batch' must be sorted."),
        ) + (() if box is None else of_cells(x, numbers, box[1], is_regular, radius))
        is_valid = required(
            most > candidates,
            "For 'RadiusGraph', a centre's candidates must fit in memory. "
            "Use a smaller 'radius', or a less skewed 'cell'.",
        )
        if not is_exported:
            return ops.cast(candidates, ms.int64)
        for holds in verdicts:
            is_valid = ops.logical_and(is_valid, holds)
        return ops.select(is_valid, ops.cast(candidates, ms.int64), _ONE) + refusal(verbs, is_valid)

    return run
