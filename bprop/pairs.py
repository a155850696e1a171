"""The VJP of a p-norm from each pair's differences, in ordinary primitives."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

from mindspore import Tensor, ops


def pair_gradients(p: float, squared: bool, dtype: Any) -> Callable[[Tensor, Tensor, Tensor], Tensor]:
    """Builds (differences [..., M], y [..., 1], dy [..., 1]) -> each pair's term of dx1, [..., M].

    A pair that must add nothing is zeroed before any product, so that its higher derivatives are not NaN
    either.
    """
    zero, one, infinity = (Tensor(value, dtype) for value in (0, 1, math.inf))
    is_flat_at_infinity, exponent = p not in (1, math.inf) and not squared, Tensor(min(p - 1, 1e30), dtype)

    def adds_nothing(y: Tensor, dy: Tensor) -> Tensor:
        ignored = ops.logical_and(dy == zero, ops.logical_not(infinity > y))
        # A squared distance is smooth at 0, unless the caller's root has made dy infinite.
        at_zero = ops.logical_and(y == zero, ops.abs(dy) == infinity) if squared else y == zero
        idle = ops.logical_or(ignored, at_zero)
        return ops.logical_or(idle, y == infinity) if is_flat_at_infinity else idle

    def power(d: Tensor, y: Tensor, dy: Tensor) -> Tensor:
        return ops.sign(d) * ops.pow(ops.select(d == zero, one, ops.abs(d) / y), exponent) * dy

    def fractional(d: Tensor, y: Tensor, dy: Tensor) -> Tensor:
        """Takes powers before the ratio, which could underflow although its negative power is finite."""
        powers = ops.sign(d) * ops.pow(ops.select(d == zero, one, ops.abs(d)), exponent)
        return powers / ops.pow(y, exponent) * dy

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

    def terms_of(differences: Tensor, y: Tensor, dy: Tensor) -> Tensor:
        idle = adds_nothing(y, dy)
        return terms(
            ops.select(idle, zero, differences), ops.select(idle, one, y), ops.select(idle, zero, dy)
        )

    return terms_of
