"""The rows of gather and segment_sum, by aclnnIndexSelect and aclnnIndexAdd."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache
from typing import Any

import mindspore as ms
from mindspore import Tensor, mint, ops

from ..._bprop.gather import count_carrier
from ..composite.common import is_static
from ..composite.gather import RowOps
from ..composite.route import Route
from ..framework import Function
from ..framework.custom import Aclnn, Signature
from . import platform

INDEX_SELECT = Signature("aclnnIndexSelect", ("self", "index"), (("dim", "int"),))
INDEX_ADD = Signature("aclnnIndexAdd", ("self", "index", "source"), (("dim", "int"), ("alpha", "scalar")))
DTYPES = tuple(dtype for dtype in platform.REAL_DTYPES if dtype != ms.float64)

_TAKEN = ms.float32, ms.float16, ms.bfloat16, ms.int32, ms.int64  # The AI CPU would gather the others.


# A graph's own gradient of index_select adds in place, and so has no derivative. These are each other's.
@ops.constexpr(reuse_result=False)
@cache
def _index_select() -> Aclnn:
    def bprop(matrix: Tensor, indices: Tensor, axis: int, y: Tensor, dy: Tensor) -> tuple[Any, ...]:
        return _add(dy, indices, matrix.shape[0]), indices, 0

    return Aclnn(INDEX_SELECT, [(dtype, ms.int64, dtype) for dtype in _TAKEN], bprop)


@ops.constexpr(reuse_result=False)
@cache
def _index_add() -> Aclnn:
    def bprop(
        zeros: Tensor, indices: Tensor, rows: Tensor, axis: int, alpha: float, y: Tensor, dy: Tensor
    ) -> tuple[Any, ...]:
        return dy, indices, _take(dy, indices), 0, 0.0

    return Aclnn(INDEX_ADD, [(ms.float32, ms.int64, ms.float32, ms.float32)], bprop)


def _take(matrix: Tensor, indices: Tensor) -> Tensor:
    return _index_select()(matrix, indices, 0)


def _add(rows: Tensor, indices: Tensor, count: int) -> Tensor:
    zeros = ops.stop_gradient(mint.zeros((count, rows.shape[1]), dtype=ms.float32))
    return ops.cast(_index_add()(zeros, indices, ops.cast(rows, ms.float32), 0, 1.0), rows.dtype)


def _take_eagerly(matrix: Tensor, indices: Tensor) -> Tensor:
    return mint.index_select(matrix, 0, indices)


def _add_eagerly(rows: Tensor, indices: Tensor, count: int) -> Tensor:
    zeros = mint.zeros((count, rows.shape[1]), dtype=ms.float32)
    return ops.cast(mint.index_add(zeros, 0, indices, ops.cast(rows, ms.float32)), rows.dtype)


def _with_zero_row(matrix: Tensor) -> Tensor:
    return mint.nn.functional.pad(matrix, (0, 0, 0, 1))  # type: ignore[no-any-return]


def row_ops(check_on_host: Callable[[str], Function], route: Route, name: str, dtype: ms.Type) -> RowOps:
    """``check_on_host`` builds a CPU kernel that gives 0 for a good index, and refuses any other."""
    platform.require_dtype(name, dtype, DTYPES)
    xp, check = route.xp, check_on_host(name)

    def refuse(safe: Tensor, given: Tensor, size: int) -> Tensor:
        """Sends the host the first bad index, or a good one. vmap refuses a `raise`."""
        count = ops.shape_mul(safe.shape)
        flags, given = (
            ops.reshape(ops.cast(safe != given, ms.float16), (count,)),
            ops.reshape(given, (count,)),
        )
        if not is_static(given):
            flags, given = xp.pad(flags, -1, 1, 0.0), xp.pad(given, -1, 1, -1)
        return safe + ops.reshape(
            check(mint.gather(given, 0, mint.argmax(flags, 0, True)), count_carrier(size)), ()
        )

    # The host takes far longer over a Custom than over MindSpore's own primitive.
    take, add = (_take_eagerly, _add_eagerly) if route.context.is_eager else (_take, _add)
    return RowOps(dtype if dtype in _TAKEN else ms.int32, _with_zero_row, take, add, refuse)
