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
from .common import below, is_writing_onnx

if TYPE_CHECKING:
    from ..._infer.floor_divide import Division

    Binary = Callable[[Tensor, Tensor], Tensor]

_FLOATS = (ms.bfloat16, ms.float16, ms.float32, ms.float64)
_COMPLEX = (ms.complex64, ms.complex128)

_truncated_quotient = ops.RealDiv()


def _remainder_share(dtype: Any) -> Callable[[Tensor, Tensor, Tensor], Tensor]:
    """Builds (a - quotient * b) / b for the rounded quotient a / b, with an exact numerator."""
    info = np.finfo(numpy_float(dtype))
    splitter = Tensor(2.0 ** (info.nmant // 2 + 1), dtype)
    small, large = (Tensor(2.0 ** (sign * info.maxexp * 3 // 8), dtype) for sign in (-1, 1))
    down, one, up = (Tensor(2.0 ** (sign * info.maxexp // 2), dtype) for sign in (-1, 0, 1))

    def halves(x: Tensor) -> tuple[Tensor, Tensor]:
        spread = x * splitter
        high = (spread + x) - spread
        return high, x - high

    def run(a: Tensor, b: Tensor, quotient: Tensor) -> Tensor:
        # As in Dekker's product, on operands scaled away from overflow and underflow. Every product is exact,
        # so a runtime may fuse it with a sum.
        scale = ops.select(small > ops.abs(b), up, ops.select(ops.abs(b) > large, down, one))
        a, b = a * scale, b * scale
        q_high, q_low = halves(quotient)
        b_high, b_low = halves(b)
        return (a - q_high * b_high - q_high * b_low - q_low * b_high - q_low * b_low) / b

    return run


def _floats(dtype: Any) -> Binary:
    zero, one, infinity, nan = (Tensor(value, dtype) for value in (0, 1, math.inf, math.nan))
    # Above this, the fraction of a quotient cannot change how it rounds.
    huge = Tensor(4 / float(np.finfo(numpy_float(dtype)).eps) ** 2, dtype)
    remainder_share = _remainder_share(dtype)

    def run(a: Tensor, b: Tensor) -> Tensor:
        # The CPU's Div ignores the sign of a zero divisor, and its Pow does not.
        by_zero = b == zero
        quotient = a * ops.select(by_zero, ops.pow(b, -one), one) / ops.select(by_zero, one, b)
        if is_writing_onnx():  # OpenVINO multiplies by the reciprocal, which may miss by one place.
            step = remainder_share(a, b, quotient)
            is_off = ops.logical_and(below(zero, ops.abs(step)), below(ops.abs(step), ops.abs(quotient)))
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


def floor_divide(division: Division) -> Binary:
    dtype, result_dtype, out_dtype = division.compute_dtype, division.result_dtype, division.out_dtype
    if dtype in _COMPLEX:
        quotient = stock_floor_divide
    elif dtype in _FLOATS:
        dtype = ms.float64 if dtype == ms.float64 else ms.float32
        quotient = _floats(dtype)
    else:
        dtype = ms.uint64 if dtype == ms.uint64 else ms.int64
        quotient = _integers(dtype)

    def run(a: Tensor, b: Tensor) -> Tensor:
        result = ops.stop_gradient(quotient(ops.cast(a, dtype), ops.cast(b, dtype)))
        return ops.cast(ops.cast(result, result_dtype), out_dtype)

    return run
