"""Readies rows for a product."""

from __future__ import annotations

import math
from typing import Any

from mindspore import Tensor, ops

from ..framework import Function

# A row with a value that is not below this, such as NaN, is left out: its squared length could overflow.
LARGEST = 1e15


def centred(steps: Any) -> Function:
    """Builds a function that gives both inputs less a common centre, each with its squared lengths [B, n, 1].

    A row that is left out becomes zeros, of length inf.
    """
    zero, largest, infinity = (Tensor(value, steps.DTYPE) for value in (0, LARGEST, math.inf))

    def moved(x: Tensor, centre: Tensor) -> tuple[Tensor, Tensor]:
        rows = x - centre
        is_kept = steps.all_in_row(ops.abs(rows) < largest)
        rows = ops.select(is_kept, rows, zero)
        return rows, ops.select(is_kept, steps.total(rows * rows, 2), infinity)

    def run(x1: Tensor, x2: Tensor) -> tuple[Tensor, ...]:
        centre = steps.centre(ops.select(ops.abs(x2) < largest, x2, zero))
        return moved(x1, centre) + moved(x2, centre)

    return run
