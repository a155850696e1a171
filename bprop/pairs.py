"""The gradient of listed pairs' distances by their differences, from ordinary primitives."""

from __future__ import annotations

import math
from typing import Any

from mindspore import Tensor, ops

from . import Function


def pair_gradients(p: float, squared: bool, dtype: Any) -> Function:
    """Builds (differences [..., M], y [..., 1], dy [..., 1]) -> the terms of x1's gradient, [..., M].

    A pair that must add nothing is cleared before any product, so that no derivative of it is NaN either.
    """
    zero, one, infinity = (Tensor(value, dtype) for value in (0, 1, math.inf))
    is_flat_at_infinity, exponent = p not in (1, math.inf) and not squared, Tensor(min(p - 1, 1e30), dtype)

    def is_idle(y: Tensor, dy: Tensor) -> Tensor:
        ignored = ops.logical_and(dy == zero, ops.logical_not(infinity > y))
        # A squared distance is smooth at 0, unless its root has sent inf back.
        at_zero = ops.logical_and(y == zero, ops.abs(dy) == infinity) if squared else y == zero
        idle = ops.logical_or(ignored, at_zero)
        return ops.logical_or(idle, y == infinity) if is_flat_at_infinity else idle

    def power(d: Tensor, y: Tensor, dy: Tensor) -> Tensor:
        return ops.sign(d) * ops.pow(ops.select(d == zero, one, ops.abs(d) / y), exponent) * dy

    def fractional(d: Tensor, y: Tensor, dy: Tensor) -> Tensor:
        """The ratio itself could underflow, where its negative power is finite."""
        return (
            ops.sign(d)
            * ops.pow(ops.select(d == zero, one, ops.abs(d)), exponent)
            / ops.pow(y, exponent)
            * dy
        )

    def hamming(d: Tensor, y: Tensor, dy: Tensor) -> Tensor:
        return ops.select(zero > y, d, zero)

    def manhattan(d: Tensor, y: Tensor, dy: Tensor) -> Tensor:
        return ops.sign(d) * ops.select(y == y, dy, y)

    def euclidean(d: Tensor, y: Tensor, dy: Tensor) -> Tensor:
        return d * (dy + dy) if squared else d / y * dy

    def chebyshev(d: Tensor, y: Tensor, dy: Tensor) -> Tensor:
        return manhattan(ops.select(ops.abs(d) == y, d, zero), y, dy)

    terms = {0: hamming, 1: manhattan, 2: euclidean, math.inf: chebyshev}.get(
        p, power if p > 1 else fractional
    )

    def run(differences: Tensor, y: Tensor, dy: Tensor) -> Tensor:
        idle = is_idle(y, dy)
        return terms(
            ops.select(idle, zero, differences), ops.select(idle, one, y), ops.select(idle, zero, dy)
        )

    return run
