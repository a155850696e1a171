"""floor_divide on CANN."""

from __future__ import annotations

import mindspore as ms
from mindspore import Tensor, mint, ops

from ..._infer.floor_divide import Division
from ..composite.route import Route
from ..framework import Binary, Pair
from ..framework.custom import Aclnn, Signature
from ..framework.primitives import inplace_floor_divide
from . import platform

FLOOR_DIVIDE = Signature("aclnnFloorDivide", ("self", "other"))
DTYPES = platform.REAL_DTYPES


def _compute_dtype(division: Division) -> ms.Type:
    """Widens half types, whose floors on A2 and A3 are inexact according to CANN's manual."""
    return ms.float32 if division.compute_dtype in (ms.float16, ms.bfloat16) else division.compute_dtype


def _no_gradient(a: Tensor, b: Tensor, y: Tensor, dy: Tensor) -> Pair:
    """Zeros, since PyNative mode's second derivative of a compiled function loses stop_gradient."""
    return mint.zeros_like(a), mint.zeros_like(b)


def floor_divide(route: Route, division: Division) -> Binary:
    dtype, result_dtype, out_dtype = _compute_dtype(division), division.result_dtype, division.out_dtype
    platform.require_dtype("FloorDiv", result_dtype, DTYPES)
    kernel = Aclnn(FLOOR_DIVIDE, DTYPES, _no_gradient)

    def divide(a: Tensor, b: Tensor) -> Tensor:
        quotient = ops.stop_gradient(kernel(ops.cast(a, dtype), ops.cast(b, dtype)))
        return ops.cast(ops.cast(quotient, result_dtype), out_dtype)

    return divide


def floor_divide_(route: Route, division: Division) -> Binary:
    divide, dtype = floor_divide(route, division), _compute_dtype(division)

    def divide_in_place(input: Tensor, other: Tensor) -> Tensor:
        if input.dtype == dtype:
            inplace_floor_divide(input, ops.cast(other, dtype))
        else:
            input.copy_(divide(input, other))
        return input

    return divide_in_place
