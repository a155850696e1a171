"""floor_divide from exact steps. MindSpore's FloorDiv floors a rounded quotient, even for integers."""

from __future__ import annotations

import math
from collections.abc import Callable

import mindspore as ms
import numpy as np
from mindspore import Tensor, ops

from ..._infer.floor_divide import DIVISION_BY_ZERO, Division
from ..._infer.tensor import COMPLEX, FLOATS, numpy_float
from ..framework import Binary, Pair, Tensors, Ternary
from ..framework.primitives import stock_floor_divide
from .array_ops import ArrayOps
from .route import Route

_truncated_quotient = ops.RealDiv()


def _exact_products(dtype: ms.Type) -> Callable[[Tensor, Tensor], Tensors]:
    """Builds Dekker's product: four exact terms that add up to a * b, even if a runtime fuses them."""
    splitter = Tensor(2.0 ** (np.finfo(numpy_float(dtype)).nmant // 2 + 1), dtype)

    def halves(x: Tensor) -> Pair:
        spread = x * splitter
        high = (spread + x) - spread
        return high, x - high

    def partial_products(a: Tensor, b: Tensor) -> Tensors:
        (a_high, a_low), (b_high, b_low) = halves(a), halves(b)
        return a_high * b_high, a_high * b_low, a_low * b_high, a_low * b_low

    return partial_products


def _subtract(x: Tensor, terms: Tensors) -> Tensor:
    """Exact if the terms are the products of a quotient and its divisor, and so nearly cancel x."""
    for term in terms:
        x = x - term
    return x


def _compensated_subtract(x: Tensor, terms: Tensors) -> Tensor:
    """For terms that cancel only together. Knuth's two-sum keeps what each step rounds away."""
    lost = x - x
    for term in terms:
        rounded = x - term
        change = rounded - x
        x, lost = rounded, lost + ((x - (rounded - change)) - (term + change))
    return x + lost


def _remainder_ratio(dtype: ms.Type) -> Ternary:
    """Builds (a - quotient * b) / b for the rounded quotient a / b, away from overflow and underflow."""
    info, products = np.finfo(numpy_float(dtype)), _exact_products(dtype)
    small, large = (Tensor(2.0 ** (sign * info.maxexp * 3 // 8), dtype) for sign in (-1, 1))
    down, one, up = (Tensor(2.0 ** (sign * info.maxexp // 2), dtype) for sign in (-1, 0, 1))

    def remainder_ratio(a: Tensor, b: Tensor, quotient: Tensor) -> Tensor:
        scale = ops.select(small > ops.abs(b), up, ops.select(ops.abs(b) > large, down, one))
        return _subtract(a * scale, products(quotient, b * scale)) / (b * scale)

    return remainder_ratio


def _floats(xp: ArrayOps, dtype: ms.Type) -> Binary:
    zero, one, infinity, nan = (Tensor(value, dtype) for value in (0, 1, math.inf, math.nan))
    # Above this, the fraction of a quotient cannot change how it rounds.
    huge = Tensor(4 / float(np.finfo(numpy_float(dtype)).eps) ** 2, dtype)
    remainder_ratio = _remainder_ratio(dtype)

    def float_quotient(a: Tensor, b: Tensor) -> Tensor:
        # The CPU's Div ignores the sign of a zero divisor, and its Pow does not.
        by_zero = b == zero
        quotient = a * ops.select(by_zero, ops.pow(b, -one), one) / ops.select(by_zero, one, b)
        if xp.may_divide_by_reciprocal:  # Corrects the quotient's last place.
            step = remainder_ratio(a, b, quotient)
            is_off = ops.logical_and(xp.less(zero, ops.abs(step)), xp.less(ops.abs(step), ops.abs(quotient)))
            quotient = quotient - ops.select(is_off, -step, zero)
        # Only the sign of a small quotient matters, and MindSpore's threads disagree on denormals.
        quotient = quotient * ops.select(one > ops.abs(quotient), zero, one)
        floor = ops.floor(quotient)

        # The floor is off only if the quotient was rounded to an integer.
        is_suspect = ops.logical_and(floor == quotient, huge > ops.abs(quotient))
        excess = ops.select(is_suspect, -ops.floor(remainder_ratio(a, b, quotient)), zero)
        is_negative = zero > ops.select(zero > b, -a, a)
        excess = ops.select(quotient == zero, ops.cast(is_negative, dtype), excess)
        excess = ops.select(ops.abs(a) == infinity, ops.select(by_zero, zero, nan), excess)
        # Subtracts, since onnxruntime's Where loses the sign of a zero.
        return floor - excess

    return float_quotient


@ops.constexpr(reuse_result=False)
def _three_floats(constant: Tensor) -> Tensors:
    """Three float32 values that add up to the constant, or none if it is too large or too small."""
    rest, floats = float(constant.asnumpy()), []
    for _ in range(3 if rest == 0 or 1e-12 < abs(rest) < 1e12 else 0):
        floats.append(Tensor(np.float32(rest)))
        rest -= float(np.float32(rest))
    return tuple(floats)


def _as_multi_float(x: Tensor) -> Tensors:
    if x.dtype in (ms.float16, ms.float32):
        return (ops.cast(x, ms.float32),)
    return _three_floats(x) if ops.isconstant(x) and x.ndim == 0 else ()


def _multi_floats(xp: ArrayOps) -> Callable[[Tensors, Tensors], Tensor]:
    """Divides unevaluated sums of float32, for a Python float on a route without float64.

    The Python float is a sum of three values, and the other operand of one.
    """
    plain, products = _floats(xp, ms.float32), _exact_products(ms.float32)
    half, one, huge, down, infinity = (
        Tensor(value, ms.float32) for value in (0.5, 1, 2.0**100, 2.0**-40, math.inf)
    )

    def multi_float_quotient(a: Tensors, b: Tensors) -> Tensor:
        rough = plain(a[0], b[0])
        # Scales a huge quotient down, so that Dekker's split does not overflow.
        scale = ops.select(xp.less(huge, ops.abs(rough)), down, one)
        a = tuple([each * scale for each in a])
        quotient = a[0] / b[0]
        whole = ops.floor(quotient + half)
        rest = _subtract(a[0], products(whole, b[0]))
        second = products(whole, b[1]) if len(b) > 1 else (-a[1],)
        # Past 2^24 the nearest whole number is the sum of two floats.
        step = ops.floor(_subtract(rest, second) / b[0] + half)
        rest = _compensated_subtract(rest, products(step, b[0]) + second)
        rest = rest - step * b[1] - whole * b[2] if len(b) > 1 else rest + a[2]
        y = (whole + (step + ops.floor(rest / b[0]))) / scale
        is_in_range = ops.logical_and(xp.less(half, ops.abs(quotient)), xp.less(ops.abs(y), infinity))
        return ops.select(is_in_range, y, rough)

    return multi_float_quotient


@ops.constexpr(reuse_result=False)
def refuse_zero(divisor: Tensor) -> None:
    if not divisor.asnumpy().all():
        raise ZeroDivisionError(DIVISION_BY_ZERO)


def _integers(dtype: ms.Type) -> Binary:
    zero, one = Tensor(0, dtype), Tensor(1, dtype)
    is_signed = dtype == ms.int64
    only_one = Tensor([1], ms.int64)

    def integer_quotient(a: Tensor, b: Tensor) -> Tensor:
        if ops.isconstant(b):
            refuse_zero(b)
        else:
            # No primitive raises on request, so a zero divisor gathers at an index that is out of range.
            b = ops.cast(ops.gather(only_one, ops.cast(b == zero, ms.int64), 0), dtype) * b
        if not is_signed:
            return _truncated_quotient(a, b)
        # The processor traps on MIN / -1.
        sign = ops.select(b == -one, -one, one)
        a, b = a * sign, b * sign
        quotient = _truncated_quotient(a, b)
        remainder = a - quotient * b
        return quotient - ops.cast(zero > ops.select(zero > b, -remainder, remainder), dtype)

    return integer_quotient


def floor_divide(route: Route, division: Division) -> Binary:
    xp = route.xp
    dtype, result_dtype, out_dtype = division.compute_dtype, division.result_dtype, division.out_dtype
    if dtype in COMPLEX:
        quotient: Binary = stock_floor_divide
    elif dtype in FLOATS:
        dtype = ms.float64 if dtype == ms.float64 else ms.float32
        quotient = _floats(xp, dtype)
    else:
        dtype = ms.uint64 if dtype == ms.uint64 else ms.int64
        quotient = _integers(dtype)

    lacks_float64 = dtype == ms.float64 != result_dtype and not xp.has_float64
    of_multi_floats = _multi_floats(xp) if lacks_float64 else None

    def divide(a: Tensor, b: Tensor) -> Tensor:
        if of_multi_floats is not None and _as_multi_float(a) and _as_multi_float(b):
            result = of_multi_floats(_as_multi_float(a), _as_multi_float(b))
        else:
            result = ops.stop_gradient(quotient(ops.cast(a, dtype), ops.cast(b, dtype)))
        return ops.cast(ops.cast(result, result_dtype), out_dtype)

    return divide
