"""Makes the operators follow ``mindspore.amp`` as MindSpore's own do."""

from __future__ import annotations

import mindspore as ms
from mindspore import Tensor, ops
from mindspore._c_expression.amp import get_curr_amp_strategy

from ..._infer.tensor import FLOATS
from .compiler import InlinedCall

_HALF = Tensor([0], ms.float16)


class _MixedPrecision(InlinedCall):
    """Casts two operands to float32 under level "auto", which knows only MindSpore's cdist by name."""

    def __init__(self) -> None:
        super().__init__("MixedPrecisionOperands", _in_a_graph)

    def __call__(self, x1: Tensor, x2: Tensor) -> tuple[Tensor, Tensor]:
        if get_curr_amp_strategy() is not None:
            return _in_float32(x1), _in_float32(x2)
        return x1, x2


def _in_a_graph(x1: Tensor, x2: Tensor) -> tuple[Tensor, Tensor]:
    # Exp is on the same list as cdist. Only its dtype is used, so it never runs.
    if ops.exp(_HALF).dtype == ms.float32:
        return _in_float32(x1), _in_float32(x2)
    return x1, x2


def _in_float32(x: Tensor) -> Tensor:
    return ops.cast(x, ms.float32) if isinstance(x, Tensor) and x.dtype in FLOATS else x


mixed_precision = _MixedPrecision()
