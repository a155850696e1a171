"""floor_divide on CANN."""

from __future__ import annotations

import mindspore as ms
from mindspore import Tensor, mint, ops

from ..._infer.floor_divide import Division
from ..composite.route import Route
from ..framework import Function
from ..framework.custom import Aclnn, Signature
from ..framework.primitives import inplace_floor_divide
from . import platform

FLOOR_DIVIDE = Signature("aclnnFloorDivide", ("self", "other"))
DTYPES = platform.REAL_DTYPES


def _compute_dtype(division: Division) -> ms.Type:
    """CANN's manual says that on A2 and A3 the floors of half types have errors."""
    return ms.float32 if division.compute_dtype in (ms.float16, ms.bfloat16) else division.compute_dtype


def _no_gradient(a: Tensor, b: Tensor, y: Tensor, dy: Tensor) -> tuple[Tensor, Tensor]:
    """A compiled function loses its stop_gradient before PyNative mode takes a second derivative."""
    return mint.zeros_like(a), mint.zeros_like(b)


def floor_divide(route: Route, division: Division) -> Function:
    compute_dtype, result_dtype, out_dtype = (
        _compute_dtype(division),
        division.result_dtype,
        division.out_dtype,
    )
    platform.require_dtype("FloorDiv", result_dtype, DTYPES)
    kernel = Aclnn(FLOOR_DIVIDE, DTYPES, _no_gradient)

    def run(a: Tensor, b: Tensor) -> Tensor:
        quotient = ops.stop_gradient(kernel(ops.cast(a, compute_dtype), ops.cast(b, compute_dtype)))
        return ops.cast(ops.cast(quotient, result_dtype), out_dtype)

    return run


def floor_divide_(route: Route, division: Division) -> Function:
    divide, compute_dtype = floor_divide(route, division), _compute_dtype(division)

    def run(input: Tensor, other: Tensor) -> Tensor:
        if input.dtype == compute_dtype:
            inplace_floor_divide(input, ops.cast(other, compute_dtype))
        else:
            input.copy_(divide(input, other))
        return input

    return run
