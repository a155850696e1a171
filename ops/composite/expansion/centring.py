"""Readies rows for a product."""

from __future__ import annotations

import math

from mindspore import Tensor, ops

from ...framework import Function
from ..route import Verbs

# A row that is not shorter than this, or holds NaN, is left out: its products could overflow.
LARGEST = 1e15


def centred(verbs: Verbs, is_differentiated: bool = False) -> Function:
    """Builds a function that gives both inputs less a common centre, each with its squared lengths [B, n, 1].

    A row that is left out becomes zeros, of length inf.
    """
    zero, largest, largest_square, infinity = (
        Tensor(value, verbs.DTYPE) for value in (0, LARGEST, LARGEST**2, math.inf)
    )

    def moved(x: Tensor, centre: Tensor) -> tuple[Tensor, Tensor]:
        rows = x - centre
        lengths = verbs.total(rows * rows, 2)
        is_kept = largest_square > (ops.stop_gradient(lengths) if is_differentiated else lengths)
        rows = ops.select(is_kept, rows, zero)
        if is_differentiated:  # Again, so that no derivative passes through NaN.
            lengths = verbs.total(rows * rows, 2)
        return rows, ops.select(is_kept, lengths, infinity)

    def run(x1: Tensor, x2: Tensor) -> tuple[Tensor, ...]:
        sample = verbs.sample(x2)
        centre = verbs.centre(ops.select(largest > ops.abs(sample), sample, zero))
        return moved(x1, centre) + moved(x2, centre)

    return run
