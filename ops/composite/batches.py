"""Reshapes operands to rank 3, as a matrix product takes them, and their gradients back."""

from __future__ import annotations

import mindspore as ms
from mindspore import Tensor, mint, ops

from ..._infer.tensor import Shape
from ..framework import Binary, Pair
from .common import batch_shape, is_static, length
from .filter import Filter, Search

_EVERY_ROW = Tensor([True])


def batch_of(x1: Tensor, x2: Tensor) -> Shape:
    if is_static(x1) and is_static(x2):
        return batch_shape(x1.shape, x2.shape)
    return mint.add(mint.zeros(x1.shape[:-2]), mint.zeros(x2.shape[:-2])).shape


def has_one_entry(x: Tensor) -> bool:
    """Whether the batch has one entry. Against such an x2, a batch of x1 is just more rows."""
    return is_static(x) and ops.shape_mul(x.shape[:-2]) == 1


def to_rank_3(x: Tensor, batch: Shape, as_one_entry: bool) -> Tensor:
    rows, columns = x.shape[x.ndim - 2], x.shape[x.ndim - 1]
    if as_one_entry:
        return ops.reshape(x, (1, ops.shape_mul(x.shape[:-1]), columns))
    return ops.reshape(ops.broadcast_to(x, batch + x.shape[-2:]), (ops.shape_mul(batch), rows, columns))


def from_rank_3(gradient: Tensor, batch: Shape, as_one_entry: bool, x: Tensor) -> Tensor:
    """The gradient of `x`, from that of ``to_rank_3(x, batch, as_one_entry)``."""
    if as_one_entry or (is_static(x) and is_static(gradient) and ops.size(x) == ops.size(gradient)):
        return ops.reshape(gradient, x.shape)
    # Uses index_add, since a sum over axes that are known only at run time is a legacy operator.
    entries = ops.shape_mul(x.shape[:-2])
    owners = ops.broadcast_to(ops.reshape(mint.arange(entries, dtype=ms.int64), x.shape[:-2]), batch)
    sums = mint.zeros((entries,) + gradient.shape[1:], dtype=gradient.dtype)
    sums = mint.index_add(sums, 0, ops.reshape(owners, (ops.shape_mul(batch),)), gradient)
    return ops.reshape(sums, x.shape)


def at_rank_3(function: Binary) -> Binary:
    """Extends a function ([B, P, M], [B, R, M]) -> [B, P, R] to any batch dimensions."""

    def batched(x1: Tensor, x2: Tensor) -> Tensor:
        batch, as_one = batch_of(x1, x2), has_one_entry(x2)
        y = function(to_rank_3(x1, batch, as_one), to_rank_3(x2, batch, as_one))
        return ops.reshape(y, batch + (length(x1, -2), length(x2, -2)))

    return batched


def search_at_rank_3(search: Search, dtype: ms.Type) -> Search:
    """The same for a search of static shape. `search` gets rows in `dtype`, and fully broadcast masks."""

    def by_query(x: Tensor | None, queries: Shape, entries: int) -> Tensor | None:
        if x is None:
            return None
        return ops.reshape(ops.broadcast_to(x, queries + x.shape[-1:]), (entries, -1, x.shape[-1]))

    def batched(x1: Tensor, x2: Tensor, pair_filter: Filter) -> Pair:
        x2_mask, mask, own_row, radius = pair_filter
        x2_mask, batch, columns = _EVERY_ROW if x2_mask is None else x2_mask, batch_of(x1, x2), x2.shape[-2]
        as_one = has_one_entry(x2) and ops.shape_mul(x2_mask.shape[:-1]) == 1
        left = to_rank_3(ops.cast(x1, dtype), batch, as_one)
        right = to_rank_3(ops.cast(x2, dtype), batch, as_one)
        x2_mask = ops.reshape(x2_mask, (-1,)) if as_one else x2_mask
        x2_mask = ops.broadcast_to(x2_mask, (() if as_one else batch) + (columns,))
        queries, entries = batch + x1.shape[-2:-1], right.shape[0]
        masks = ops.reshape(x2_mask, (entries, columns)), by_query(mask, queries, entries)
        y, indices = search(left, right, (masks[0], masks[1], by_query(own_row, queries, entries), radius))
        return ops.reshape(y, queries + y.shape[2:]), ops.reshape(indices, queries + y.shape[2:])

    return batched
