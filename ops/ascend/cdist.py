"""cdist on CANN, in launches of bounded workspace."""

from __future__ import annotations

import mindspore as ms
import numpy as np
from mindspore import Tensor, mint, ops

from ..._bprop import ascend as bprop
from ..._infer.distance import Metric
from ..operator import Function
from . import platform
from .aclnn import Aclnn, Signature
from .blocks import in_blocks

CDIST = Signature("aclnnCdist", ("x1", "x2"), (("p", "float"), ("compute_mode", "int")))
CDIST_BACKWARD = Signature("aclnnCdistBackward", ("grad", "x1", "x2", "cdist"), (("p", "float"),))
DTYPES = (ms.float32, ms.float16, ms.bfloat16)

_NO_MATRIX_PRODUCT = 2  # The only compute_mode that CANN takes at p=2.


@np.errstate(over="ignore")
def exponent(metric: Metric) -> float:
    """`p` as CANN receives it."""
    return float(np.float32(metric.p))


def first_gradient(p: float) -> Function:
    # Before CANN 9.2, the backward kernel of A2 and A3 spells infinity -1. The 950's takes either.
    spelled = -1.0 if p == np.inf and (platform.release() or (9, 0)) < (9, 2) else p
    return bprop.first_gradient(Aclnn(CDIST_BACKWARD, DTYPES, bprop.refuse_second_derivative), spelled)


def float32_cdist(p: float) -> Function:
    kernel = Aclnn(CDIST, DTYPES, bprop.cdist(first_gradient(p)), exponent=p)

    def launch(x1: Tensor, x2: Tensor) -> Tensor:
        return kernel(x1, x2, p, _NO_MATRIX_PRODUCT)

    return in_blocks(launch)


def cdist(metric: Metric) -> Function:
    platform.require("Cdist", platform.DISTANCE_RELEASES, metric.dtype, DTYPES)
    distances, squared, out_dtype = float32_cdist(exponent(metric)), metric.squared, metric.out_dtype

    def run(x1: Tensor, x2: Tensor) -> Tensor:
        # In float32, half types round once, and the backward pass gets unrounded distances.
        y = distances(ops.cast(x1, ms.float32), ops.cast(x2, ms.float32))
        return ops.cast(mint.mul(y, y) if squared else y, out_dtype)

    return run
