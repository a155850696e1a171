"""The p-norm of a difference along the last axis, written so that autodiff gives the right gradient.

Autodiff multiplies the incoming gradient by each step's derivative, and 0 times inf or NaN is NaN. So every
step here has a finite derivative, and a pair whose incoming gradient is 0 adds nothing.
"""

from __future__ import annotations

import math

import mindspore as ms
import numpy as np
from mindspore import Tensor, ops

from ..._infer.metric import Metric
from ..._infer.tensor import numpy_float
from ..framework import Binary, Unary
from .common import is_static, zeroed_unless
from .route import Route

# Up to this many terms, a plain float32 sum stays within 1e-5.
_SHORT_ROW = 256
# Up to this many terms, a float32 sum stays within 1e-5 if split into an exact part and a remainder.
_LONG_ROW = 2**14
# Beyond these limits, p gives the same values and may not fit float32.
_SMALLEST_P, _LARGEST_P = 1e-30, 1e30
# Up to this p, a ratio of at most 4 has a power that is far from overflow.
MOST_FOR_EXACT_UNIT = 16

_sum = ops.ReduceSum()
_max = ops.ReduceMax()
_divide = ops.RealDiv()  # On the CPU, Div keeps 16 bytes an element even when nothing broadcasts.


def norm_of_difference(route: Route, metric: Metric) -> tuple[Binary, Unary]:
    """Builds `Route.pairwise`'s combine and reduce: the terms of two tensors, and each row's norm."""
    xp, p, result_dtype = route.xp, metric.p, metric.working_dtype
    wide = xp.widest_dtype(result_dtype)
    dtype = wide if 0 < p < 1 else result_dtype  # The root multiplies a sum's rounding error by 1 / p.
    zero, one, infinity = Tensor(0, dtype), Tensor(1, dtype), Tensor(math.inf, dtype)
    bounded = min(max(p, _SMALLEST_P), _LARGEST_P)
    exponent, root = Tensor(bounded, dtype), Tensor(1 / bounded, dtype)
    info, half_root = np.finfo(numpy_float(dtype)), Tensor(0.5 / bounded, dtype)
    huge, two, log2_e = Tensor(info.max), Tensor(2, dtype), Tensor(1 / math.log(2), dtype)
    # The limits of a unit's exponent, such that neither the unit nor its inverse is denormal.
    lowest_unit, highest_unit = Tensor(info.minexp, dtype), Tensor(-info.minexp, dtype)
    has_exact_unit, is_widened = p <= MOST_FOR_EXACT_UNIT, dtype != result_dtype

    def per_feature(value: Tensor, rows: Tensor) -> Tensor:
        return xp.broadcast_operand(xp.expand_dims(value, -1), rows.shape)

    def is_usable(scale: Tensor) -> Tensor:
        return ops.logical_and(scale > zero, xp.less(scale, infinity))

    def total(terms: Tensor) -> Tensor:
        """Sums non-negative terms without the drift of a running sum."""
        if is_static(terms) and terms.shape[-1] > _LONG_ROW and dtype == ms.float32:
            return ops.cast(ops.squeeze(xp.sum(ops.cast(terms, wide), -1), -1), dtype)
        rough = _sum(terms, -1)
        if is_static(terms) and terms.shape[-1] <= _SHORT_ROW:
            return rough
        # Terms that are rounded to the total's last place add up exactly, and the remainders are small.
        shift = per_feature(ops.stop_gradient(xp.keep_where(rough, is_usable(rough), zero)), terms)
        rounded = ops.stop_gradient(terms + shift - shift)
        return ops.select(is_usable(rough), _sum(rounded, -1) + _sum(terms - rounded, -1), rough)

    def power(base: Tensor, by: Tensor) -> Tensor:
        """For a finite base. All derivatives at 0 are 0."""
        is_positive = ops.cast(base > zero, dtype)
        return ops.pow(base + (one - is_positive), by) * is_positive

    def or_one(x: Tensor) -> Tensor:
        return xp.keep_where(x, x > zero, one)

    def exact_unit(largest: Tensor) -> Tensor:
        """A power of two near `largest`. In that unit no power overflows, and whole numbers sum exactly."""
        bits = ops.floor(ops.log(or_one(largest)) * log2_e)
        clamped = xp.masked_fill(bits, bits > highest_unit, highest_unit)
        return ops.pow(two, xp.masked_fill(clamped, lowest_unit > bits, lowest_unit))

    def over_largest(terms: Tensor) -> Tensor:
        """The sum in units of the largest term, so that a single term gives exactly 1."""
        return _divide(total(terms), or_one(_max(ops.stop_gradient(terms), -1)))

    def magnitude(x: Tensor) -> Tensor:
        """`abs`, but with a derivative of 0 at NaN, where MindSpore's is NaN."""
        return x * (ops.cast(x > zero, dtype) - ops.cast(zero > x, dtype))

    def finite_part(x: Tensor) -> Tensor:
        return zeroed_unless(xp.less(ops.abs(x), infinity), x)

    def with_infinite_derivative(x: Tensor) -> Tensor:
        """The identity on 0, inf and NaN, in finite steps that make any non-zero gradient infinite."""
        is_zero = x == zero
        # The factor depends on x, since a graph would fold three constants into one.
        factor = xp.keep_where(ops.cast(is_zero, dtype), is_zero, huge)
        return x * factor * factor * factor

    def with_nan(y: Tensor, manhattan_norm: Tensor) -> Tensor:
        """`y`, but NaN where the Manhattan norm is NaN, and then with a NaN gradient in every feature."""
        # Avoids `<=`, which ONNX export writes as `not >`.
        is_number = ops.logical_or(xp.less(manhattan_norm, infinity), manhattan_norm == infinity)
        return ops.select(is_number, y, with_infinite_derivative(manhattan_norm * ops.cast(is_number, dtype)))

    def unequal(a: Tensor, b: Tensor) -> Tensor:
        return ops.cast(ops.not_equal(a, b), dtype)

    def subtracted(a: Tensor, b: Tensor) -> Tensor:
        return ops.cast(a, dtype) - ops.cast(b, dtype) if is_widened else ops.cast(a - b, dtype)

    def count(terms: Tensor) -> Tensor:
        return _sum(terms, -1)

    def manhattan(difference: Tensor) -> Tensor:
        y = total(magnitude(difference))
        return with_nan(y, y)

    def squared(difference: Tensor) -> Tensor:
        finite = finite_part(difference)
        # ONNX export has no logical_not.
        rest = zeroed_unless(ops.not_equal(finite, difference), difference)
        return total(finite * finite) + with_infinite_derivative(_sum(magnitude(rest), -1))

    def fractional(finite: Tensor, largest: Tensor) -> Tensor:
        """For p < 1, where a ratio could underflow before its power, and the whole root could overflow."""
        terms = over_largest(power(ops.abs(finite), exponent))
        rough = power(ops.stop_gradient(terms), half_root)
        fits = infinity > largest * rough * rough
        half = power(xp.keep_where(terms, fits, zero), half_root)
        return xp.keep_where(largest * half * half, fits, infinity)

    def square_of_roots(finite: Tensor, largest: Tensor) -> Tensor:
        """p=0.5 without float64 or gradients. Whole roots sum exactly, and a lone term is unchanged."""
        roots = ops.sqrt(ops.abs(finite))
        root_sum = total(roots)
        return ops.select(root_sum == _max(roots, -1), largest, root_sum * root_sum)

    def euclidean(finite: Tensor, largest: Tensor) -> Tensor:
        unit = exact_unit(largest)
        ratio = _divide(finite, per_feature(unit, finite))
        squares = total(ratio * ratio)
        return unit * zeroed_unless(squares > zero, ops.sqrt(or_one(squares)))

    def scaled(finite: Tensor, largest: Tensor) -> Tensor:
        unit = exact_unit(largest) if has_exact_unit else or_one(largest)
        ratio = _divide(ops.abs(finite), per_feature(unit, finite))
        return largest * power(over_largest(power(ratio, exponent)), root)

    def chebyshev(finite: Tensor, largest: Tensor) -> Tensor:
        size = ops.abs(finite)
        frozen = ops.stop_gradient(size)
        # Adds zero, and gives every tied coordinate the full gradient.
        return largest + _sum(zeroed_unless(frozen == per_feature(largest, size), size - frozen), -1)

    of_finite = chebyshev if p == math.inf else fractional if p < 1 else euclidean if p == 2 else scaled
    if p == 0.5 and not (xp.has_float64 or route.has_gradients):
        of_finite = square_of_roots

    def any_other(difference: Tensor) -> Tensor:
        finite, size = finite_part(difference), magnitude(difference)
        y = of_finite(finite, _max(ops.abs(ops.stop_gradient(finite)), -1))
        has_infinity = _sum(ops.cast(size == infinity, dtype), -1) > zero
        return with_nan(xp.masked_fill(y, has_infinity, infinity), _sum(size, -1))

    if p == 0:
        return unequal, count
    return subtracted, squared if metric.squared else manhattan if p == 1 else any_other
