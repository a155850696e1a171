"""Reshapes operands to rank 3, as a matrix product takes them, and their gradients back.

Against an x2 with one entry, a batch of x1 is just more rows.
"""

from __future__ import annotations

import math
from typing import Any

import mindspore as ms
from mindspore import Tensor, ops

from ..._infer.tensor import MAX_RANK, Shape
from ..framework import Binary, Pair
from ..framework.branches import truth
from ..framework.compiler import folded
from ..framework.primitives import larger, smaller
from .array_ops import ArrayOps, LoopOps
from .common import batch_shape, length, unless_one
from .filter import Filter, Search
from .formulas import Vjp

_EVERY_ROW, _INFINITY = Tensor([True]), Tensor(math.inf, ms.float32)


def batch_of(x1: Tensor, x2: Tensor) -> Shape:
    if ops.isconstant(x1.shape[:-2]) and ops.isconstant(x2.shape[:-2]):
        return batch_shape(x1.shape[:-2] + (1, 1), x2.shape[:-2] + (1, 1))
    return (ops.zeros(x1.shape[:-2], ms.float32) + ops.zeros(x2.shape[:-2], ms.float32)).shape


@folded
def _count_entries(batch: Shape, entries_of_x2: int) -> int:
    """At rank 3."""
    if ops.isconstant(entries_of_x2):
        return 1 if entries_of_x2 == 1 else ops.shape_mul(batch)
    return smaller(1 + (ops.shape_mul(batch) - 1) * unless_one(entries_of_x2), ops.shape_mul(batch))


def _owners(xp: ArrayOps, x: Tensor, batch: Shape, count: int) -> Tensor:
    """The entry of `x` in each of the batch's first `count` entries."""
    own = ops.shape_mul(x.shape[:-2])
    # A sum, since the CPU's BroadcastTo refuses an empty batch.
    indices = ops.reshape(xp.arange(own), x.shape[:-2] + (1,)) + ops.zeros(batch + (1,), ms.int32)
    return xp.take(ops.reshape(indices, (ops.shape_mul(batch),)), xp.arange(count), 0)


def _regrouped(x: Tensor, entries: int) -> Tensor:
    return ops.reshape(x, (entries, ops.shape_mul(x.shape[:-1]) // larger(entries, 1), length(x, -1)))


def _broadcast(xp: ArrayOps, x: Tensor, batch: Shape, count: int) -> Tensor:
    """The first `count` entries of `x` over the batch, at any rank."""
    own = ops.shape_mul(x.shape[:-2])
    if ops.isconstant(own) and ops.isconstant(count):
        if own == count:
            return x
        if count > 0 and len(batch) < MAX_RANK - 2:
            return ops.broadcast_to(x, batch + x.shape[-2:])
    # A gather, since the CPU's BroadcastTo stops at rank 7, and `count` may be 1.
    return xp.take(ops.reshape(x, (own, length(x, -2), length(x, -1))), _owners(xp, x, batch, count), 0)


def _unbroadcast(xp: LoopOps, gradient: Tensor, batch: Shape, count: int, x: Tensor) -> Tensor:
    """The VJP of `_broadcast`. A sum over axes that are known only at run time is a legacy operator."""
    own, size = ops.shape_mul(x.shape[:-2]), length(x, -2) * length(x, -1)
    if not (ops.isconstant(own) and ops.isconstant(count) and own == count):
        zeros, owners = ops.zeros((own, size), gradient.dtype), _owners(xp, x, batch, count)
        gradient = xp.index_add(zeros, owners, ops.reshape(gradient, (count, size)))
    return ops.reshape(gradient, x.shape)


def _to_rank_3(xp: ArrayOps, x1: Tensor, x2: Tensor, batch: Shape, entries: int) -> Pair:
    left, right = _broadcast(xp, x1, batch, ops.shape_mul(batch)), _broadcast(xp, x2, batch, entries)
    return _regrouped(left, entries), ops.reshape(right, (entries, length(x2, -2), length(x2, -1)))


def at_rank_3(xp: ArrayOps, function: Binary) -> Binary:
    """Extends a function ([B, P, M], [B, R, M]) -> [B, P, R] to any batch dimensions."""

    def batched(x1: Tensor, x2: Tensor) -> Tensor:
        batch = batch_of(x1, x2)
        left, right = _to_rank_3(xp, x1, x2, batch, _count_entries(batch, ops.shape_mul(x2.shape[:-2])))
        return ops.reshape(function(left, right), batch + (length(x1, -2), length(x2, -2)))

    return batched


def vjp_at_rank_3(xp: LoopOps, vjp: Vjp) -> Vjp:
    def batched(x1: Tensor, x2: Tensor, y: Tensor, dy: Tensor) -> tuple[Any, Any]:
        if xp.cuts_at_run_time(x1, x2) and truth(ops.shape_mul(y.shape) * length(x1, -1) == 0):
            return ops.zeros(x1.shape, x1.dtype), ops.zeros(x2.shape, x2.dtype)  # The CPU cannot sum nothing.
        batch = y.shape[:-2]
        entries = _count_entries(batch, ops.shape_mul(x2.shape[:-2]))
        left, right = _to_rank_3(xp, x1, x2, batch, entries)
        dx1, dx2 = vjp(left, right, _regrouped(y, entries), _regrouped(dy, entries))
        dx1 = None if dx1 is None else _unbroadcast(xp, dx1, batch, ops.shape_mul(batch), x1)
        return dx1, None if dx2 is None else _unbroadcast(xp, dx2, batch, entries, x2)

    return batched


def search_at_rank_3(xp: ArrayOps, search: Search, k: int) -> Search:
    """The same for a search with no radius. `search` gets fully broadcast masks."""

    def spread(x: Tensor, batch: Shape, count: int, rows: int, columns: int) -> Tensor:
        """[count, rows, columns], from an operand of any rank that broadcasts to them."""
        own = ((1, 1) + x.shape)[x.ndim], ((1,) + x.shape)[x.ndim]
        x = ops.reshape(_broadcast(xp, ops.reshape(x, x.shape[:-2] + own), batch, count), (count,) + own)
        return ops.broadcast_to(x, (count, rows, columns))

    def by_query(x: Tensor | None, batch: Shape, rows: int, entries: int) -> Tensor | None:
        if x is None:
            return None
        return _regrouped(spread(x, batch, ops.shape_mul(batch), rows, ((1,) + x.shape)[x.ndim]), entries)

    def batched(x1: Tensor, x2: Tensor, pair_filter: Filter) -> Pair:
        x2_mask, mask, own_row, radius = pair_filter
        x2_mask, batch, columns = _EVERY_ROW if x2_mask is None else x2_mask, batch_of(x1, x2), length(x2, -2)
        rows, shape = length(x1, -2), batch + (length(x1, -2), k)
        if ops.shape_mul(batch) * rows * columns == 0:
            return ops.zeros(shape, ms.float32) + _INFINITY, ops.zeros(shape, ms.int64) - 1
        entries = _count_entries(batch, ops.shape_mul(x2.shape[:-2]) * ops.shape_mul(x2_mask.shape[:-1]))
        left, right = _to_rank_3(xp, x1, x2, batch, entries)
        x2_mask = ops.reshape(x2_mask, x2_mask.shape[:-1] + (1,) + x2_mask.shape[-1:])
        x2_mask = ops.reshape(spread(x2_mask, batch, entries, 1, columns), (entries, columns))
        mask, own_row = by_query(mask, batch, rows, entries), by_query(own_row, batch, rows, entries)
        y, indices = search(left, right, (x2_mask, mask, own_row, radius))
        return ops.reshape(y, shape), ops.reshape(indices, shape)

    return batched
