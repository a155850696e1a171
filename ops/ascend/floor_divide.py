"""floor_divide on CANN."""

from __future__ import annotations

from mindspore import Tensor, ops
from mindspore.ops.auto_generate import InplaceFloorDivide

from ..._infer.floor_divide import Division
from ..operator import Function
from . import platform
from .aclnn import Aclnn, Signature

FLOOR_DIVIDE = Signature("aclnnFloorDivide", ("self", "other"))
# aclnnInplaceFloorDivide. Unlike a Custom, this tells autodiff and graphs that it writes to its input.
INPLACE_FLOOR_DIVIDE = InplaceFloorDivide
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
    divide, kernel, compute_dtype = floor_divide(division), INPLACE_FLOOR_DIVIDE(), division.compute_dtype

    def run(input: Tensor, other: Tensor) -> Tensor:
        if input.dtype == compute_dtype:
            kernel(input, ops.cast(other, compute_dtype))
        else:
            input.copy_(divide(input, other))
        return input

    return run
