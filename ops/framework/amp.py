"""Makes the operators follow ``mindspore.amp`` as MindSpore's own do."""

from __future__ import annotations

import mindspore as ms
from mindspore import Tensor, ops
from mindspore._c_expression.amp import get_curr_amp_strategy

from ..._infer.tensor import FLOATS
from .compiler import InlinedCall

_HALF = Tensor([0], ms.float16)


def _eagerly(x1: Tensor, x2: Tensor) -> tuple[Tensor, Tensor]:
    return (x1, x2) if get_curr_amp_strategy() is None else (_in_float32(x1), _in_float32(x2))


def _in_graph(x1: Tensor, x2: Tensor) -> tuple[Tensor, Tensor]:
    # Exp is on the same amp list as cdist. Only its dtype is used, so it never runs.
    if ops.exp(_HALF).dtype == ms.float32:
        return _in_float32(x1), _in_float32(x2)
    return x1, x2


def _in_float32(x: Tensor) -> Tensor:
    return ops.cast(x, ms.float32) if isinstance(x, Tensor) and x.dtype in FLOATS else x


# Casts two operands to float32 under level "auto", whose list names only MindSpore's own cdist.
mixed_precision = InlinedCall("MixedPrecisionOperands", _in_graph, _eagerly)
