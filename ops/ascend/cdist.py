"""cdist on CANN, in launches of bounded workspace."""

from __future__ import annotations

from functools import cache

import mindspore as ms
import numpy as np
from mindspore import Tensor, mint, ops

from ..._bprop import ascend as bprop
from ..._infer.distance import Metric
from ..framework import Function
from ..framework.custom import Aclnn, Signature
from ..framework.primitives import broadcast_axes, contiguous
from . import platform
from .blocks import in_blocks

CDIST = Signature("aclnnCdist", ("x1", "x2"), (("p", "float"), ("compute_mode", "int")))
CDIST_BACKWARD = Signature("aclnnCdistBackward", ("grad", "x1", "x2", "cdist"), (("p", "float"),))
DTYPES = (ms.float32, ms.float16, ms.bfloat16)

_NO_MATRIX_PRODUCT = 2  # The only compute_mode that CANN takes at p=2.


@np.errstate(over="ignore")
def exponent(metric: Metric) -> float:
    """`p` as CANN receives it."""
    return float(np.float32(metric.p))


def first_gradient(is_infinite: bool) -> Function:
    # Before CANN 9.2, the backward kernel of A2 and A3 spells infinity -1. The 950's takes either.
    spelled = -1.0 if is_infinite and (platform.release() or (9, 0)) < (9, 2) else None
    kernel = Aclnn(CDIST_BACKWARD, DTYPES, bprop.refuse_second_derivative)

    def launch(dy: Tensor, x1: Tensor, x2: Tensor, y: Tensor, p: float) -> Tensor:
        # In PyNative mode a Custom would copy each view itself, and wait for the device.
        operands = contiguous(dy), contiguous(x1), contiguous(x2), contiguous(y)
        return kernel(*operands, p if spelled is None else spelled)

    return bprop.first_gradient(launch)


@cache
def _kernel(is_infinite: bool) -> Aclnn:
    """One for every finite p, since MindSpore keeps what it compiles for each primitive."""
    return Aclnn(
        CDIST, DTYPES, bprop.cdist(first_gradient(is_infinite), broadcast_axes), is_infinite=is_infinite
    )


def float32_cdist(p: float) -> Function:
    kernel = _kernel(p == np.inf)

    def launch(x1: Tensor, x2: Tensor) -> Tensor:
        return kernel(x1, x2, p, _NO_MATRIX_PRODUCT)

    return in_blocks(launch)


def _square(y: Tensor) -> Tensor:
    """Its derivative is finite, so a gradient of 0 stays 0."""
    is_finite = mint.isfinite(y)
    finite = mint.where(is_finite, y, 0.0)
    return mint.where(is_finite, mint.mul(finite, finite), y)


def cdist(metric: Metric) -> Function:
    platform.require("Cdist", platform.DISTANCE_RELEASES, metric.dtype, DTYPES)
    distances, squared, out_dtype = float32_cdist(exponent(metric)), metric.squared, metric.out_dtype

    def run(x1: Tensor, x2: Tensor) -> Tensor:
        # In float32, half types round once, and the backward pass gets unrounded distances.
        y = distances(ops.cast(x1, ms.float32), ops.cast(x2, ms.float32))
        return ops.cast(_square(y) if squared else y, out_dtype)

    return run
