from __future__ import annotations

import mindspore as ms
from mindspore import Tensor, ops


def zeros_like(x: Tensor) -> Tensor:
    """``ops.zeros_like``, whose CPU kernel refuses bfloat16 in some supported versions."""
    if x.dtype == ms.bfloat16:
        return ops.cast(ops.zeros_like(ops.cast(x, ms.float32)), ms.bfloat16)
    return ops.zeros_like(x)
