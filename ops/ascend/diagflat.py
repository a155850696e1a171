"""diagflat on CANN."""

from __future__ import annotations

from typing import Any

import mindspore as ms
from mindspore import Tensor, ops

from ..._bprop import ascend as bprop
from ..framework import Function
from ..framework.custom import Aclnn, Signature
from . import platform

DIAG_FLAT = Signature("aclnnDiagFlat", ("self",), (("diagonal", "int"),))
DTYPES = (*platform.REAL_DTYPES, ms.complex64)


def diagflat(offset: int, dtype: Any) -> Function:
    platform.require("DiagFlat", platform.ELEMENT_RELEASES, dtype, DTYPES)
    kernel = Aclnn(DIAG_FLAT, DTYPES, bprop.diagflat(offset), offset=offset)

    def run(x: Tensor) -> Tensor:
        values = ops.reshape(x, (-1,))
        return bprop.zeros_if_empty(values.shape[0], kernel(values, offset))

    return run
