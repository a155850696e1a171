"""Derivatives of diagflat. Placing a diagonal and taking it are each other's gradients."""

from __future__ import annotations

import mindspore as ms
from mindspore import Tensor, mint, ops

from . import Function
from .zeros import reshaped, zeros_like


def of_place(take: Function) -> Function:
    def bprop(x: Tensor, y: Tensor, dy: Tensor) -> tuple[Tensor]:
        if ops.isconstant(x.ndim) and x.ndim == 0:
            # MindSpore takes a Custom's output of rank 0 for a Python scalar.
            wide = ms.float32 if x.dtype == ms.bfloat16 else x.dtype
            return (ops.cast(reshaped(ops.cast(take(dy, ops.reshape(x, (1,))), wide), ()), x.dtype),)
        return (take(dy, x),)

    return bprop


def of_take(place: Function) -> Function:
    def bprop(dy: Tensor, x: Tensor, dx: Tensor, t: Tensor) -> tuple[Tensor, Tensor]:
        return place(t), zeros_like(x)

    return bprop


def diagonal_indices(count: int, offset: int) -> Tensor:
    """The indices of a diagonal of that many values in the flattened matrix."""
    side = count + abs(offset)
    return mint.arange(count, dtype=ms.int64) * (side + 1) + (max(-offset, 0) * side + max(offset, 0))


def of_aclnn(offset: int) -> Function:
    def bprop(values: Tensor, diagonal: int, y: Tensor, dy: Tensor) -> tuple[Tensor, int]:
        return mint.index_select(ops.reshape(dy, (-1,)), 0, diagonal_indices(values.shape[0], offset)), 0

    return bprop
