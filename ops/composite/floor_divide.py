"""floor_divide from exact steps. MindSpore's FloorDiv floors a rounded quotient, even for integers."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import mindspore as ms
import numpy as np
from mindspore import Tensor, ops

from ..._infer.tensor import numpy_float
from ..framework.primitives import stock_floor_divide
from .route import Route, Verbs

if TYPE_CHECKING:
    from ..._infer.floor_divide import Division

    Binary = Callable[[Tensor, Tensor], Tensor]

_FLOATS = (ms.bfloat16, ms.float16, ms.float32, ms.float64)
_COMPLEX = (ms.complex64, ms.complex128)

_truncated_quotient = ops.RealDiv()


def _products(dtype: Any) -> Callable[[Tensor, Tensor], tuple[Tensor, ...]]:
    """Builds four exact products that add up to a * b, as Dekker does. A runtime may fuse them with sums."""
    splitter = Tensor(2.0 ** (np.finfo(numpy_float(dtype)).nmant // 2 + 1), dtype)

    def halves(x: Tensor) -> tuple[Tensor, Tensor]:
        spread = x * splitter
        high = (spread + x) - spread
        return high, x - high

    def run(a: Tensor, b: Tensor) -> tuple[Tensor, ...]:
        (a_high, a_low), (b_high, b_low) = halves(a), halves(b)
        return a_high * b_high, a_high * b_low, a_low * b_high, a_low * b_low

    return run


def _less(x: Tensor, terms: tuple[Tensor, ...]) -> Tensor:
    """It is exact if they are the products of a quotient, and so cancel x."""
    for term in terms:
        x = x - term
    return x


def _exactly_less(x: Tensor, terms: tuple[Tensor, ...]) -> Tensor:
    """For terms that cancel only together. What each step rounds away is kept, by Knuth's sum."""
    lost = x - x
    for term in terms:
        rounded = x - term
        change = rounded - x
        x, lost = rounded, lost + ((x - (rounded - change)) - (term + change))
    return x + lost


def _remainder_share(dtype: Any) -> Callable[[Tensor, Tensor, Tensor], Tensor]:
    """Builds (a - quotient * b) / b for the rounded quotient a / b, away from overflow and underflow."""
    info, products = np.finfo(numpy_float(dtype)), _products(dtype)
    small, large = (Tensor(2.0 ** (sign * info.maxexp * 3 // 8), dtype) for sign in (-1, 1))
    down, one, up = (Tensor(2.0 ** (sign * info.maxexp // 2), dtype) for sign in (-1, 0, 1))

    def run(a: Tensor, b: Tensor, quotient: Tensor) -> Tensor:
        scale = ops.select(small > ops.abs(b), up, ops.select(ops.abs(b) > large, down, one))
        return _less(a * scale, products(quotient, b * scale)) / (b * scale)

    return run


def _floats(verbs: Verbs, dtype: Any) -> Binary:
    zero, one, infinity, nan = (Tensor(value, dtype) for value in (0, 1, math.inf, math.nan))
    # Above this, the fraction of a quotient cannot change how it rounds.
    huge = Tensor(4 / float(np.finfo(numpy_float(dtype)).eps) ** 2, dtype)
    remainder_share = _remainder_share(dtype)

    def run(a: Tensor, b: Tensor) -> Tensor:
        # The CPU's Div ignores the sign of a zero divisor, and its Pow does not.
        by_zero = b == zero
        quotient = a * ops.select(by_zero, ops.pow(b, -one), one) / ops.select(by_zero, one, b)
        if verbs.may_divide_by_reciprocal:  # Which may miss by one place.
            step = remainder_share(a, b, quotient)
            is_off = ops.logical_and(
                verbs.below(zero, ops.abs(step)), verbs.below(ops.abs(step), ops.abs(quotient))
            )
            quotient = quotient - ops.select(is_off, -step, zero)
        # Only the sign of a small quotient matters, and MindSpore's threads disagree on denormals.
        quotient = quotient * ops.select(one > ops.abs(quotient), zero, one)
        floor = ops.floor(quotient)

        # The floor is off only if the quotient was rounded to an integer.
        is_suspect = ops.logical_and(floor == quotient, huge > ops.abs(quotient))
        excess = ops.select(is_suspect, -ops.floor(remainder_share(a, b, quotient)), zero)
        is_negative = zero > ops.select(zero > b, -a, a)
        excess = ops.select(quotient == zero, ops.cast(is_negative, dtype), excess)
        excess = ops.select(ops.abs(a) == infinity, ops.select(by_zero, zero, nan), excess)
        # A difference keeps the sign of a zero, which onnxruntime's Where does not.
        return floor - excess

    return run


@ops.constexpr(reuse_result=False)  # type: ignore[untyped-decorator]
def _three_floats(constant: Tensor) -> tuple[Tensor, ...]:
    """In float32, and adding up to it. There are none if it is too large or small for that."""
    rest, parts = float(constant.asnumpy()), []
    for _ in range(3 if rest == 0 or 1e-12 < abs(rest) < 1e12 else 0):
        parts.append(Tensor(np.float32(rest)))
        rest -= float(np.float32(rest))
    return tuple(parts)


def _float32_parts(x: Tensor) -> tuple[Tensor, ...]:
    if x.dtype in (ms.float16, ms.float32):
        return (ops.cast(x, ms.float32),)
    return _three_floats(x) if ops.isconstant(x) and x.ndim == 0 else ()


def _sums_of_floats(verbs: Verbs) -> Callable[[tuple[Tensor, ...], tuple[Tensor, ...]], Tensor]:
    """For a Python float on a route without float64. One side has three parts."""
    plain, products = _floats(verbs, ms.float32), _products(ms.float32)
    half, one, huge, down, infinity = (
        Tensor(value, ms.float32) for value in (0.5, 1, 2.0**100, 2.0**-40, math.inf)
    )

    def run(a: tuple[Tensor, ...], b: tuple[Tensor, ...]) -> Tensor:
        rough = plain(a[0], b[0])
        # Then splitting it does not overflow.
        scale = ops.select(verbs.below(huge, ops.abs(rough)), down, one)
        a = tuple([part * scale for part in a])
        quotient = a[0] / b[0]
        whole = ops.floor(quotient + half)
        rest = _less(a[0], products(whole, b[0]))
        second = products(whole, b[1]) if len(b) > 1 else (-a[1],)
        # Past 2^24 the nearest whole number is the sum of two floats.
        step = ops.floor(_less(rest, second) / b[0] + half)
        rest = _exactly_less(rest, products(step, b[0]) + second)
        rest = rest - step * b[1] - whole * b[2] if len(b) > 1 else rest + a[2]
        y = (whole + (step + ops.floor(rest / b[0]))) / scale
        return ops.select(
            ops.logical_and(verbs.below(half, ops.abs(quotient)), verbs.below(ops.abs(y), infinity)), y, rough
        )

    return run


@ops.constexpr(reuse_result=False)  # type: ignore[untyped-decorator]
def _refuse_zero(divisor: Tensor) -> None:
    if not divisor.asnumpy().all():
        raise ZeroDivisionError("For 'FloorDiv', 'other' must not hold an integer zero: division by zero.")


def _integers(dtype: Any) -> Binary:
    zero, one = Tensor(0, dtype), Tensor(1, dtype)
    is_signed = dtype == ms.int64
    only_one = Tensor([1], ms.int64)

    def run(a: Tensor, b: Tensor) -> Tensor:
        if ops.isconstant(b):
            _refuse_zero(b)
        else:
            # No primitive raises on request, but an index out of range does: 1 for a zero divisor.
            b = ops.cast(ops.gather(only_one, ops.cast(b == zero, ms.int64), 0), dtype) * b
        if not is_signed:
            return _truncated_quotient(a, b)
        # The processor traps on MIN / -1.
        sign = ops.select(b == -one, -one, one)
        a, b = a * sign, b * sign
        quotient = _truncated_quotient(a, b)
        remainder = a - quotient * b
        return quotient - ops.cast(zero > ops.select(zero > b, -remainder, remainder), dtype)

    return run


def floor_divide(route: Route, division: Division) -> Binary:
    verbs = route.verbs
    dtype, result_dtype, out_dtype = division.compute_dtype, division.result_dtype, division.out_dtype
    if dtype in _COMPLEX:
        quotient = stock_floor_divide
    elif dtype in _FLOATS:
        dtype = ms.float64 if dtype == ms.float64 else ms.float32
        quotient = _floats(verbs, dtype)
    else:
        dtype = ms.uint64 if dtype == ms.uint64 else ms.int64
        quotient = _integers(dtype)

    of_sums = (
        _sums_of_floats(verbs) if dtype == ms.float64 != result_dtype and not verbs.has_float64 else None
    )

    def run(a: Tensor, b: Tensor) -> Tensor:
        if of_sums is not None and _float32_parts(a) and _float32_parts(b):
            result = of_sums(_float32_parts(a), _float32_parts(b))
        else:
            result = ops.stop_gradient(quotient(ops.cast(a, dtype), ops.cast(b, dtype)))
        return ops.cast(ops.cast(result, result_dtype), out_dtype)

    return run
