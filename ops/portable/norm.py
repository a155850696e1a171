"""The norm of the difference of two tensors along their last axis, written so that its gradient is finite."""

from __future__ import annotations

import math
from collections.abc import Callable

from mindspore import Tensor, ops

from ..._infer.distance import Metric
from .common import is_static, stretched, with_axis, working_dtype

# Up to this many terms, a plain float32 sum stays within 1e-5.
_SHORT_ROW = 256
# A larger p gives the same values, and may not fit float32.
_LARGEST_P = 1e30

_sum = ops.ReduceSum()
_max = ops.ReduceMax()
_divide = ops.RealDiv()  # On the CPU, Div keeps 16 bytes an element even when nothing broadcasts.


def _along(value: Tensor, rows: Tensor) -> Tensor:
    return stretched(with_axis(value, -1), rows.shape)


def norm_of_difference(metric: Metric) -> Callable[[Tensor, Tensor], Tensor]:
    """A function of two tensors of the working dtype, which broadcast and whose rows are not empty."""
    p, dtype = metric.p, working_dtype(metric.dtype)
    zero, one, infinity = Tensor(0, dtype), Tensor(1, dtype), Tensor(math.inf, dtype)
    bounded = min(p, _LARGEST_P)
    exponent, root = Tensor(bounded, dtype), Tensor(1 / bounded if p else 0, dtype)
    is_euclidean = p == 2

    def is_usable(scale: Tensor) -> Tensor:
        return ops.logical_and(scale > zero, scale < infinity)

    def total(terms: Tensor) -> Tensor:
        """The sum of terms that are not negative, without the drift of a running sum."""
        rough = _sum(terms, -1)
        if is_static(terms) and terms.shape[-1] <= _SHORT_ROW:
            return rough
        # Rounded to the last place of the total, terms add up exactly. What the rounding left is small.
        shift = _along(ops.stop_gradient(ops.select(is_usable(rough), rough, zero)), terms)
        rounded = ops.stop_gradient(terms + shift - shift)
        return ops.select(is_usable(rough), _sum(rounded, -1) + _sum(terms - rounded, -1), rough)

    def power(base: Tensor, by: Tensor) -> Tensor:
        """All its derivatives at 0 are 0."""
        is_positive = ops.cast(base > zero, dtype)
        return ops.pow(base + (one - is_positive), by) * is_positive

    def count(a: Tensor, b: Tensor) -> Tensor:
        return _sum(ops.cast(ops.not_equal(a, b), dtype), -1)

    def manhattan(a: Tensor, b: Tensor) -> Tensor:
        return total(ops.abs(a - b))

    def squared(a: Tensor, b: Tensor) -> Tensor:
        difference = a - b
        return total(difference * difference)

    def fractional(a: Tensor, b: Tensor) -> Tensor:
        return power(total(power(ops.abs(a - b), exponent)), root)

    def scaled(a: Tensor, b: Tensor) -> Tensor:
        """With the largest difference as the unit, which does not change the norm, no power overflows."""
        difference = a - b
        largest = _max(ops.abs(ops.stop_gradient(difference)), -1)
        unit = ops.select(is_usable(largest), largest, one)
        ratio = _divide(difference, _along(unit, difference))
        return unit * power(total(ratio * ratio if is_euclidean else power(ops.abs(ratio), exponent)), root)

    def chebyshev(a: Tensor, b: Tensor) -> Tensor:
        size = ops.abs(a - b)
        frozen = ops.stop_gradient(size)
        # ReduceMax drops NaN, which a sum keeps.
        bound = _sum(frozen, -1)
        largest = ops.select(bound > zero, _max(frozen, -1), bound)
        # Adds zero, and gives every tied coordinate the full gradient.
        is_tied = ops.logical_and(frozen == _along(largest, size), frozen < infinity)
        return largest + _sum(ops.select(is_tied, size - frozen, zero), -1)

    if metric.squared:
        return squared
    return {0: count, 1: manhattan, math.inf: chebyshev}.get(p, fractional if p < 1 else scaled)
