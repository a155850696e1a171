"""Refuses the values that the composite radius_graph cannot serve."""

from __future__ import annotations

from typing import Any

import mindspore as ms
from mindspore import Tensor, ops

from ..framework import Function, callers
from .common import length
from .route import Verbs

_ZERO = Tensor(0, ms.int64)
_MOST_CANDIDATES = 2.0**28  # Of one centre.
_FAR = {
    ms.float64: (
        2.0**30,
        "For 'RadiusGraph', every position in 'x' must lie within 2^30 cells of the origin.",
    ),
    ms.float32: (
        2.0**20,
        "For 'RadiusGraph', every position in 'x' must lie within 2^20 cells of the origin.",
    ),
}


@ops.constexpr(reuse_result=False)  # type: ignore[untyped-decorator]
def can_raise() -> bool:
    """An exported file cannot call Python."""
    return callers.export() is None


def graph_check(verbs: Verbs, dtype: Any) -> Function:
    """Builds a function of the operands and of what the box shows, which raises if they are bad."""
    none, zero, most = Tensor(0, ms.int32), Tensor(0, dtype), Tensor(_MOST_CANDIDATES, dtype)
    farthest, too_far = Tensor(_FAR[dtype][0], dtype), _FAR[dtype][1]

    def holds(flags: Tensor) -> Tensor:
        return verbs.count_true(ops.logical_not(flags)) == none

    def check_cells(x: Tensor, numbers: Tensor, duals: Tensor, is_regular: Tensor) -> None:
        cells = ops.scalar_to_tensor(length(duals, -3), ms.int64)
        if not holds(ops.logical_and(numbers >= _ZERO, cells > numbers)):
            raise ValueError("For 'RadiusGraph', 'batch' must be in [0, G), for G cells.")
        if not holds(is_regular):
            raise ValueError("For 'RadiusGraph', 'cell' must be finite and not singular.")
        own = verbs.taken(duals, ops.minimum(ops.maximum(numbers, _ZERO), cells - 1), 0)
        if not holds(farthest > ops.abs(verbs.total(ops.expand_dims(x, 1) * own, -1))):
            raise ValueError(too_far)

    def run(x: Tensor, numbers: Tensor, steps: Tensor, box: Any, is_regular: Any, candidates: Tensor) -> None:
        if not holds(x - x == zero):
            raise ValueError("For 'RadiusGraph', every position in 'x' must be finite.")
        if not holds(steps >= _ZERO):
            raise ValueError("For 'RadiusGraph', 'batch' must be sorted.")
        if box is not None:
            check_cells(x, numbers, box[1], is_regular)
        if not holds(most > candidates):
            raise ValueError(
                "For 'RadiusGraph', a centre's candidates must fit in memory. "
                "Use a smaller 'radius', or a less skewed 'cell'."
            )

    return run
