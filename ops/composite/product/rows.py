"""Readies rows for a product."""

from __future__ import annotations

import math

from mindspore import Tensor, ops

from ...framework import Function
from ..route import Verbs

# A row with a value that is not below this, such as NaN, is left out: its squared length could overflow.
LARGEST = 1e15


def centred(verbs: Verbs) -> Function:
    """Builds a function that gives both inputs less a common centre, each with its squared lengths [B, n, 1].

    A row that is left out becomes zeros, of length inf.
    """
    zero, largest, infinity = (Tensor(value, verbs.DTYPE) for value in (0, LARGEST, math.inf))

    def moved(x: Tensor, centre: Tensor) -> tuple[Tensor, Tensor]:
        rows = x - centre
        is_kept = verbs.all_in_row(ops.abs(rows) < largest)
        rows = ops.select(is_kept, rows, zero)
        return rows, ops.select(is_kept, verbs.total(rows * rows, 2), infinity)

    def run(x1: Tensor, x2: Tensor) -> tuple[Tensor, ...]:
        centre = verbs.centre(ops.select(ops.abs(x2) < largest, x2, zero))
        return moved(x1, centre) + moved(x2, centre)

    return run
