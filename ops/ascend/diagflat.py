"""diagflat on CANN."""

from __future__ import annotations

import mindspore as ms
from mindspore import Tensor, mint, ops

from ..._bprop import diagflat as bprop
from ..composite.route import Route
from ..framework import Unary
from ..framework.custom import Aclnn, Signature
from . import platform

DIAG_FLAT = Signature("aclnnDiagFlat", ("self",), (("diagonal", "int"),))
DTYPES = (*platform.REAL_DTYPES, ms.complex64)


def _zeros_if_empty(size: int, result: Tensor) -> Tensor:
    """CANN leaves the result unwritten when the input is empty."""
    if ops.isconstant(size):
        return result if size else mint.zeros_like(result)
    return mint.where(ops.scalar_to_tensor(size > 0, ms.bool_), result, mint.zeros((), dtype=result.dtype))


def _by_scatter(offset: int) -> Unary:
    margin = abs(offset)

    def scattered(x: Tensor) -> Tensor:
        values = ops.reshape(x, (-1,))
        count = values.shape[0]
        side = count + margin
        if ops.isconstant(count) and count == 0:  # Scatter refuses an empty source.
            return mint.zeros((side, side), dtype=x.dtype)
        zeros = mint.zeros((side * side,), dtype=x.dtype)
        return ops.reshape(
            mint.scatter(zeros, 0, bprop.diagonal_indices(count, offset), values), (side, side)
        )

    return scattered


def diagflat(route: Route, offset: int, dtype: ms.Type) -> Unary:
    platform.require_dtype("DiagFlat", dtype, DTYPES)
    if not platform.has_diagflat():
        return _by_scatter(offset)
    kernel = Aclnn(DIAG_FLAT, DTYPES, bprop.of_aclnn(offset), offset=offset)

    def launch(x: Tensor) -> Tensor:
        values = ops.reshape(x, (-1,))
        return _zeros_if_empty(values.shape[0], kernel(values, offset))

    return launch
