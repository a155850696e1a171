"""Brings operands to rank 3, and their gradients back. A2 and A3 would broadcast rank 8 at rank 9."""

# ruff: noqa: RUF005 (a graph cannot unpack a dynamic shape)
from __future__ import annotations

import mindspore as ms
from mindspore import Tensor, mint, ops

from ..._infer.tensor import Shape
from ..portable.common import batch_shape, is_static, length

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


def stacked_with_masks(
    x1: Tensor, x2: Tensor, x2_mask: Tensor | None, mask: Tensor | None, own: Tensor | None
) -> tuple[Tensor, Tensor, Tensor, Tensor | None, Tensor | None]:
    """As [B, P, M], [B, R, M], [B, R], and unless they are None [B, P, R] and [B, P, 1]."""
    batch, rows, columns = batch_of(x1, x2), length(x1, -2), length(x2, -2)
    x2_mask = _EVERY_ROW if x2_mask is None else x2_mask
    as_one = is_one_entry(x2) and is_static(x2_mask) and ops.shape_mul(x2_mask.shape[:-1]) == 1
    left, right = stacked(x1, batch, as_one), stacked(x2, batch, as_one)
    x2_mask = ops.broadcast_to(
        ops.reshape(x2_mask, (-1,)) if as_one else x2_mask, ((1,) if as_one else batch) + (columns,)
    )
    if mask is not None:
        mask = ops.reshape(ops.broadcast_to(mask, batch + (rows, columns)), left.shape[:2] + (columns,))
    if own is not None:
        own = ops.reshape(ops.broadcast_to(own, batch + (rows, 1)), left.shape[:2] + (1,))
    return left, right, ops.reshape(x2_mask, right.shape[:2]), mask, own
