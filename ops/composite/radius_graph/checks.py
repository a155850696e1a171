"""Refuses the values that the composite radius_graph cannot serve."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import mindspore as ms
from mindspore import Tensor, ops

from ..array_ops import LoopOps
from ..common import raise_unless

MOST_IMAGES = 2**28  # Of all atoms.
Checks = tuple[tuple[Tensor, str], ...]  # Flags that must all hold, and the error otherwise.
_NONE = Tensor([0], ms.int32)


def requirement(xp: LoopOps, is_exported: bool) -> Callable[[Checks], Tensor]:
    """Builds a function that raises the first failed check's ValueError, and otherwise gives an int32 0 [1].

    An exported file cannot call Python, so there computing that 0 raises an index error.
    """

    def require(checks: Checks) -> Tensor:
        all_flags = xp.concat([ops.reshape(check[0], (-1,)) for check in checks], 0)
        failures = xp.count_nonzero(ops.logical_not(all_flags))
        if is_exported:
            return ops.cast(raise_unless(xp, failures == _NONE), ms.int32)
        if failures:
            for flags, message in checks:
                if xp.count_nonzero(ops.logical_not(flags)):
                    raise ValueError(message)
        return failures

    return require


def value_checks(working: ms.Type) -> Callable[[Tensor, Any, Tensor, bool], Checks]:
    """Builds (x, the batch's `shifted_pair`, radius, has_cell) -> their checks. periodic.py has a cell's."""
    zero, infinity = Tensor(0, working), Tensor(math.inf, working)

    def checks_of(x: Tensor, steps: Any, radius: Tensor, has_cell: bool) -> Checks:
        checks: Checks = (
            (radius >= zero, "For 'RadiusGraph', 'radius' must be in [0, inf]."),
            (ops.isfinite(x), "For 'RadiusGraph', every position in 'x' must be finite."),
        )
        if steps is not None:
            checks = checks + ((steps[1] >= steps[0], "For 'RadiusGraph', 'batch' must be sorted."),)
        if has_cell:
            checks = checks + (
                (infinity > radius, "For 'RadiusGraph', 'radius' must be in [0, inf) with a 'cell'."),
            )
        return checks

    return checks_of
