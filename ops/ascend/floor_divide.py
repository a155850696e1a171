"""floor_divide on CANN."""

from __future__ import annotations

from mindspore import Tensor, ops

from ..._infer.floor_divide import Division
from ..framework import Function
from ..framework.custom import Aclnn, Signature
from ..framework.primitives import inplace_floor_divide
from . import platform

FLOOR_DIVIDE = Signature("aclnnFloorDivide", ("self", "other"))
DTYPES = platform.REAL_DTYPES


def floor_divide(division: Division) -> Function:
    compute_dtype, result_dtype, out_dtype = division.compute_dtype, division.result_dtype, division.out_dtype
    platform.require("FloorDiv", platform.ELEMENT_RELEASES, result_dtype, DTYPES)
    kernel = Aclnn(FLOOR_DIVIDE, DTYPES, None)

    def run(a: Tensor, b: Tensor) -> Tensor:
        quotient = ops.stop_gradient(kernel(ops.cast(a, compute_dtype), ops.cast(b, compute_dtype)))
        return ops.cast(ops.cast(quotient, result_dtype), out_dtype)

    return run


def floor_divide_(division: Division) -> Function:
    divide, compute_dtype = floor_divide(division), division.compute_dtype

    def run(input: Tensor, other: Tensor) -> Tensor:
        if input.dtype == compute_dtype:
            inplace_floor_divide(input, ops.cast(other, compute_dtype))
        else:
            input.copy_(divide(input, other))
        return input

    return run
