"""floor_divide on CANN."""

from __future__ import annotations

from collections.abc import Callable

import mindspore as ms
from mindspore import Tensor, mint, ops

from ..._infer.floor_divide import DIVISION_BY_ZERO, Division
from ..composite.floor_divide import refuse_zero
from ..composite.route import Route
from ..framework import Binary, Pair, Unary
from ..framework.context import Context
from ..framework.custom import Aclnn, Signature
from ..framework.primitives import inplace_floor_divide
from . import platform

FLOOR_DIVIDE = Signature("aclnnFloorDivide", ("self", "other"))
DTYPES = platform.REAL_DTYPES

# On A2 and A3, the floors of half types are inexact according to CANN's manual, int8 may saturate at
# -128 // -1, and int16 runs on the AI CPU.
_WIDENED = {
    **dict.fromkeys((ms.float16, ms.bfloat16), ms.float32),
    **dict.fromkeys((ms.bool_, ms.uint8, ms.int8, ms.int16), ms.int32),
}

# Given a dtype, builds the CPU kernel's division of bools, whose result has that dtype.
OnHost = Callable[[ms.Type], Binary]


def _compute_dtype(division: Division) -> ms.Type:
    return _WIDENED.get(division.compute_dtype, division.compute_dtype)


def _needs_correction(division: Division) -> bool:
    """Narrower integers are exact in float32 too."""
    return division.compute_dtype in (ms.int32, ms.int64) and not platform.divides_integers_exactly()


def _no_gradient(a: Tensor, b: Tensor, y: Tensor, dy: Tensor) -> Pair:
    """Zeros, since PyNative mode's second derivative of a compiled function loses stop_gradient."""
    return mint.zeros_like(a), mint.zeros_like(b)


def _estimate(a: Tensor, b: Tensor) -> Tensor:
    """aclnnFloorDivide's kernel by way of aclnnDivMod, which the host launches faster than a Custom."""
    return mint.div(a, b, rounding_mode="floor")


def exact_quotient(dtype: ms.Type) -> Binary:
    """Builds the floor division of int32 or int64, which is exact even if CANN divides in float32.

    The remainder of an estimate is exact, and each division of it gains 21 bits.
    """
    two, is_long = Tensor([2], dtype), dtype == ms.int64

    def refined(a: Tensor, b: Tensor, quotient: Tensor) -> Tensor:
        return quotient + _estimate(a - quotient * b, b)

    def exact(a: Tensor, b: Tensor) -> Tensor:
        quotient = refined(a, b, _estimate(a, b)) if is_long else _estimate(a, b)
        half = ops.reshape(_estimate(b, two), b.shape)  # A graph fails to fold constants of rank 0.
        # This step rounds to the nearest. Its remainder is far from b, so only its sign decides the last.
        return refined(a, b, quotient - _estimate(half - (a - quotient * b), b))

    return exact


def _as_divisor(on_host: OnHost, context: Context, division: Division) -> Unary:
    """Builds a cast to the dtype of the division, which raises if an integer is zero."""
    dtype, is_compiled = _compute_dtype(division), not context.is_eager

    def unchecked(b: Tensor) -> Tensor:
        return ops.cast(b, dtype)

    def checked_in_python(b: Tensor) -> Tensor:
        if not mint.all(b):
            raise ZeroDivisionError(DIVISION_BY_ZERO)
        return ops.cast(b, dtype)

    def checked_by_kernel(b: Tensor) -> Tensor:
        """The CPU divides one flag by itself. vmap refuses a `raise`, and an NPU may not check an index."""
        if is_compiled and ops.isconstant(b):
            refuse_zero(b)
            return ops.cast(b, dtype)
        has_no_zero = mint.all(ops.reshape(b, (-1,)), 0, True)  # vmap miscompiles a reduction of every axis.
        return ops.cast(b, dtype) * ops.reshape(divide_flags(has_no_zero, has_no_zero), ())

    if not division.may_meet_zero:
        return unchecked
    if context.has_checked_values:
        return checked_in_python
    divide_flags = on_host(dtype)
    return checked_by_kernel


def floor_divide(on_host: OnHost, route: Route, division: Division) -> Binary:
    dtype, result_dtype, out_dtype = _compute_dtype(division), division.result_dtype, division.out_dtype
    platform.require_dtype("FloorDiv", result_dtype, DTYPES)
    kernel, as_divisor = (
        Aclnn(FLOOR_DIVIDE, DTYPES, _no_gradient),
        _as_divisor(on_host, route.context, division),
    )
    quotient = exact_quotient(dtype) if _needs_correction(division) else kernel
    has_rank_0 = division.has_rank_0

    def divide(a: Tensor, b: Tensor) -> Tensor:
        a, b = ops.cast(a, dtype), as_divisor(b)
        # A graph takes a Custom's output of rank 0 for a Python scalar, and narrows it.
        result = ops.reshape(quotient(ops.reshape(a, (1,)), b), ()) if has_rank_0 else quotient(a, b)
        return ops.cast(ops.cast(ops.stop_gradient(result), result_dtype), out_dtype)

    return divide


def floor_divide_(on_host: OnHost, route: Route, division: Division) -> Binary:
    divide, as_divisor = floor_divide(on_host, route, division), _as_divisor(on_host, route.context, division)
    dtype, is_one_launch = _compute_dtype(division), not _needs_correction(division)

    def divide_in_place(input: Tensor, other: Tensor) -> Tensor:
        if is_one_launch and input.dtype == dtype:
            inplace_floor_divide(input, as_divisor(other))
        else:
            input.copy_(divide(input, other))
        return input

    return divide_in_place
