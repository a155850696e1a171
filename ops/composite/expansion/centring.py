"""Centres the rows, which makes them short and so leaves fewer pairs near."""

from __future__ import annotations

import math
from collections.abc import Callable

from mindspore import Tensor, ops

from ...framework import Pair, Tensors
from ..array_ops import LoopOps

# A row that is this long or holds NaN is left out of the product, which it could overflow.
LARGEST = 1e15


def centring(xp: LoopOps, is_differentiated: bool = False) -> Callable[[Tensor, Tensor], Tensors]:
    """Builds (x1, x2) -> (a, |a|^2, b, |b|^2), for the rows less a common centre. Lengths are [B, n, 1].

    A row that is left out becomes zeros, with a length of inf.
    """
    zero, largest, largest_square, infinity = (
        Tensor(value, xp.MATMUL_DTYPE) for value in (0, LARGEST, LARGEST**2, math.inf)
    )

    def moved(x: Tensor, centre: Tensor) -> Pair:
        rows = x - centre
        lengths = xp.sum(rows * rows, 2)
        is_kept = largest_square > (ops.stop_gradient(lengths) if is_differentiated else lengths)
        rows = ops.select(is_kept, rows, zero)
        if is_differentiated:  # Recomputed, so that no derivative passes through NaN.
            lengths = xp.sum(rows * rows, 2)
        return rows, ops.select(is_kept, lengths, infinity)

    def centre_both(x1: Tensor, x2: Tensor) -> Tensors:
        centre = xp.centre(x2, largest)
        return moved(x1, centre) + moved(x2, centre)

    return centre_both
