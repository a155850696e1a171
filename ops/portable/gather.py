"""The rows of gather and segment_sum in MindSpore's own primitives.

GatherNd and ScatterNd are each other's gradients. Unlike Gather and UnsortedSegmentSum, they take empty
tensors and vmap on the CPU.
"""

from __future__ import annotations

import mindspore as ms
from mindspore import Tensor, ops

from ..._infer.tensor import FLOATS
from ..composite.gather import RowOps
from ..composite.route import Route

_FIRST = Tensor([0], ms.int64)


def _with_zero_row(matrix: Tensor) -> Tensor:
    lifted = ops.expand_dims(matrix, 0)  # The gradient of a concatenation fails if its first axis is empty.
    return ops.squeeze(ops.cat((lifted, ops.zeros((1, 1, matrix.shape[1]), matrix.dtype)), 1), 0)


def _refuse(safe: Tensor, given: Tensor, size: int) -> Tensor:
    """No primitive raises on request, so this gathers out of range."""
    is_bad = ops.reshape(ops.cast(safe != given, ms.int64), (ops.shape_mul(safe.shape), 1))
    return safe + ops.reshape(ops.gather_nd(_FIRST, is_bad), safe.shape)


def row_ops(route: Route, name: str, dtype: ms.Type) -> RowOps:
    xp, is_float, is_eager = route.xp, dtype in FLOATS, route.context.has_checked_values
    inner = ms.float32 if dtype in (ms.float16, ms.bfloat16) else dtype
    wide = (
        inner if route.context.export else xp.widest_dtype(inner)
    )  # A file may run where there is no float64.

    def take(matrix: Tensor, indices: Tensor) -> Tensor:
        matrix = xp.widen_for_sum(matrix) if is_float and not is_eager else matrix
        return ops.cast(ops.gather_nd(matrix, ops.expand_dims(indices, 1)), inner)

    def add(rows: Tensor, indices: Tensor, count: int) -> Tensor:
        sums = ops.scatter_nd(ops.expand_dims(indices, 1), ops.cast(rows, wide), (count, rows.shape[1]))
        return ops.cast(sums, inner)

    return RowOps(inner, _with_zero_row, take, add, _refuse)
