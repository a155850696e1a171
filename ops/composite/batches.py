"""Brings operands to rank 3, as a product takes them, and their gradients back."""

# ruff: noqa: RUF005 (a graph cannot unpack a dynamic shape)
from __future__ import annotations

from typing import Any

import mindspore as ms
from mindspore import Tensor, mint, ops

from ..._infer.tensor import Shape
from ..framework import Function
from .admission import Admission
from .common import batch_shape, is_static, length

_EVERY_ROW = Tensor([True])


def batch_of(x1: Tensor, x2: Tensor) -> Shape:
    if is_static(x1) and is_static(x2):
        return batch_shape(x1.shape, x2.shape)  # type: ignore[no-any-return]
    return mint.add(mint.zeros(x1.shape[:-2]), mint.zeros(x2.shape[:-2])).shape  # type: ignore[no-any-return]


def is_one_entry(x: Tensor) -> bool:
    """Against such an x2, a batch of x1 is just more rows."""
    return is_static(x) and ops.shape_mul(x.shape[:-2]) == 1


def stacked(x: Tensor, batch: Shape, as_one_entry: bool) -> Tensor:
    rows, columns = x.shape[x.ndim - 2], x.shape[x.ndim - 1]
    if as_one_entry:
        return ops.reshape(x, (1, ops.shape_mul(x.shape[:-1]), columns))
    return ops.reshape(ops.broadcast_to(x, batch + x.shape[-2:]), (ops.shape_mul(batch), rows, columns))


def unstacked(gradient: Tensor, batch: Shape, as_one_entry: bool, x: Tensor) -> Tensor:
    """The gradient of `x`, from that of `stacked(x, batch, as_one_entry)`."""
    if as_one_entry or (is_static(x) and is_static(gradient) and ops.size(x) == ops.size(gradient)):
        return ops.reshape(gradient, x.shape)
    # A sum over axes that are only known at run time is a legacy operator.
    entries = ops.shape_mul(x.shape[:-2])
    owners = ops.broadcast_to(ops.reshape(mint.arange(entries, dtype=ms.int64), x.shape[:-2]), batch)
    sums = mint.zeros((entries,) + gradient.shape[1:], dtype=gradient.dtype)
    return ops.reshape(
        mint.index_add(sums, 0, ops.reshape(owners, (ops.shape_mul(batch),)), gradient), x.shape
    )


def on_stacks(function: Function) -> Function:
    """Extends ([B, P, M], [B, R, M]) -> [B, P, R] to any batches."""

    def run(x1: Tensor, x2: Tensor) -> Tensor:
        batch, as_one = batch_of(x1, x2), is_one_entry(x2)
        y = function(stacked(x1, batch, as_one), stacked(x2, batch, as_one))
        return ops.reshape(y, batch + (length(x1, -2), length(x2, -2)))

    return run


def search_on_stacks(search: Function, dtype: Any) -> Function:
    """Likewise for a search of static shape, which gets rows in `dtype` and masks without broadcasting."""

    def by_query(x: Tensor | None, queries: Shape, entries: int) -> Tensor | None:
        if x is None:
            return None
        return ops.reshape(ops.broadcast_to(x, queries + x.shape[-1:]), (entries, -1, x.shape[-1]))

    def run(x1: Tensor, x2: Tensor, admission: Admission) -> tuple[Tensor, Tensor]:
        x2_mask, mask, own, radius = admission
        x2_mask, batch, columns = _EVERY_ROW if x2_mask is None else x2_mask, batch_of(x1, x2), x2.shape[-2]
        as_one = is_one_entry(x2) and ops.shape_mul(x2_mask.shape[:-1]) == 1
        left, right = stacked(ops.cast(x1, dtype), batch, as_one), stacked(ops.cast(x2, dtype), batch, as_one)
        x2_mask = ops.broadcast_to(
            ops.reshape(x2_mask, (-1,)) if as_one else x2_mask, (() if as_one else batch) + (columns,)
        )
        queries, entries = batch + x1.shape[-2:-1], right.shape[0]
        masks = ops.reshape(x2_mask, (entries, columns)), by_query(mask, queries, entries)
        y, indices = search(left, right, (masks[0], masks[1], by_query(own, queries, entries), radius))
        return ops.reshape(y, queries + y.shape[2:]), ops.reshape(indices, queries + y.shape[2:])

    return run
