"""diagflat as one gather, which copies values bit for bit. A product or a scatter would not."""

from __future__ import annotations

import mindspore as ms
from mindspore import Tensor, ops

from ..framework import Binary, Unary
from .array_ops import ArrayOps
from .route import Route


def _gather_dtype(dtype: ms.Type) -> ms.Type:
    """The CPU cannot gather bfloat16, nor in a graph reshape it. float32 holds all its values."""
    return ms.float32 if dtype == ms.bfloat16 else dtype


def on_diagonal(xp: ArrayOps, offset: int, dtype: ms.Type) -> Binary:
    """Builds (values, positions 0, 1, ... along the matrix's side) -> the matrix."""
    gathered = _gather_dtype(dtype)
    zero, nowhere = Tensor([0], gathered), Tensor(0, ms.int64)
    row_shift, column_shift = (Tensor(1 - max(side, 0), ms.int64) for side in (-offset, offset))

    def matrix(values: Tensor, positions: Tensor) -> Tensor:
        rows, columns = xp.expand_dims(positions + row_shift, -1), positions + column_shift
        indices = ops.select(rows == columns, columns, nowhere)
        return ops.cast(ops.gather(ops.cat((zero, ops.cast(values, gathered)), 0), indices, 0), dtype)

    return matrix


def diagflat(route: Route, offset: int, dtype: ms.Type) -> Unary:
    place, margin, gathered = on_diagonal(route.xp, offset, dtype), abs(offset), _gather_dtype(dtype)

    def flat_to_matrix(x: Tensor) -> Tensor:
        count = ops.size(x)
        return place(ops.reshape(ops.cast(x, gathered), (count,)), ops.range(0, count + margin, 1))

    return flat_to_matrix
