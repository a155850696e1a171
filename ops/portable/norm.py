"""The norm of the difference of two tensors along their last axis, written for its gradient's sake.

Autodiff multiplies the incoming gradient by each step's derivative, and 0 times inf or NaN is NaN. So that a
pair whose incoming gradient is 0 adds nothing, no step here has a derivative that is not finite.
"""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np
from mindspore import Tensor, ops

from ..._infer.distance import Metric
from ..._infer.tensor import numpy_float
from .common import is_static, stretched, with_axis, working_dtype, zeroed_unless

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
    """A function of two float tensors, which broadcast and whose rows are not empty."""
    p, dtype = metric.p, working_dtype(metric.dtype)
    zero, one, infinity = Tensor(0, dtype), Tensor(1, dtype), Tensor(math.inf, dtype)
    bounded = min(p, _LARGEST_P)
    exponent, root = Tensor(bounded, dtype), Tensor(1 / bounded if p else 0, dtype)
    huge = Tensor(np.finfo(numpy_float(dtype)).max)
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
        """Of a finite base. All its derivatives at 0 are 0."""
        is_positive = ops.cast(base > zero, dtype)
        return ops.pow(base + (one - is_positive), by) * is_positive

    def magnitude(x: Tensor) -> Tensor:
        """`abs`, whose own derivative at NaN is NaN."""
        return x * (ops.cast(x > zero, dtype) - ops.cast(x < zero, dtype))

    def finite_part(x: Tensor) -> Tensor:
        return zeroed_unless(ops.abs(x) < infinity, x)

    def with_infinite_slope(x: Tensor) -> Tensor:
        """For 0, inf or NaN: the same value, in finite steps that take every gradient but 0 to infinity."""
        factor = ops.select(x == zero, one, huge)  # A graph would multiply constants together first.
        return x * factor * factor * factor

    def with_nan(y: Tensor, manhattan_norm: Tensor) -> Tensor:
        """`y`, or NaN where that norm is, and then with a gradient of NaN for every coordinate."""
        # Not `<=`, which ONNX export writes as `not >`.
        is_number = ops.logical_or(manhattan_norm < infinity, manhattan_norm == infinity)
        return ops.select(is_number, y, with_infinite_slope(manhattan_norm * ops.cast(is_number, dtype)))

    def count(a: Tensor, b: Tensor) -> Tensor:
        return _sum(ops.cast(ops.not_equal(a, b), dtype), -1)

    def manhattan(a: Tensor, b: Tensor) -> Tensor:
        y = total(magnitude(ops.cast(a - b, dtype)))
        return with_nan(y, y)

    def squared(a: Tensor, b: Tensor) -> Tensor:
        difference = ops.cast(a - b, dtype)
        finite = finite_part(difference)
        # ONNX export has no logical_not.
        rest = zeroed_unless(ops.not_equal(finite, difference), difference)
        return total(finite * finite) + with_infinite_slope(_sum(magnitude(rest), -1))

    def fractional(finite: Tensor, largest: Tensor) -> Tensor:
        terms = total(power(ops.abs(finite), exponent))
        fits = power(ops.stop_gradient(terms), root) < infinity
        return ops.select(fits, power(ops.select(fits, terms, zero), root), infinity)

    def scaled(finite: Tensor, largest: Tensor) -> Tensor:
        """With the largest difference as the unit, which does not change the norm, no power overflows."""
        unit = ops.select(largest > zero, largest, one)
        ratio = _divide(finite, _along(unit, finite))
        return unit * power(total(ratio * ratio if is_euclidean else power(ops.abs(ratio), exponent)), root)

    def chebyshev(finite: Tensor, largest: Tensor) -> Tensor:
        size = ops.abs(finite)
        frozen = ops.stop_gradient(size)
        # Adds zero, and gives every tied coordinate the full gradient.
        return largest + _sum(zeroed_unless(frozen == _along(largest, size), size - frozen), -1)

    of_finite = chebyshev if p == math.inf else fractional if p < 1 else scaled

    def any_other(a: Tensor, b: Tensor) -> Tensor:
        difference = ops.cast(a - b, dtype)
        finite, size = finite_part(difference), magnitude(difference)
        y = of_finite(finite, _max(ops.abs(ops.stop_gradient(finite)), -1))
        has_infinity = _sum(ops.cast(size == infinity, dtype), -1) > zero
        return with_nan(ops.select(has_infinity, infinity, y), _sum(size, -1))

    return squared if metric.squared else {0.0: count, 1.0: manhattan}.get(p, any_other)
