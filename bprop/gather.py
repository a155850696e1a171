"""Derivatives of gather and segment_sum, which are each other's gradients."""

from __future__ import annotations

import mindspore as ms
from mindspore import Tensor, ops

from . import Function, Tensors
from .zeros import zeros_like


def count_carrier(count: int) -> Tensor:
    """An empty tensor of that width. Inference sees only shapes, and a count may be dynamic."""
    return ops.zeros((0, count), ms.bool_)


def of_gather(segment_sum: Function, axis: int) -> Function:
    def bprop(x: Tensor, indices: Tensor, y: Tensor, dy: Tensor) -> Tensors:
        if x.dtype not in (ms.bfloat16, ms.float16, ms.float32, ms.float64):
            return zeros_like(x), zeros_like(indices)
        return segment_sum(dy, indices, count_carrier(x.shape[axis])), zeros_like(indices)

    return bprop


def of_segment_sum(gather: Function) -> Function:
    def bprop(values: Tensor, indices: Tensor, carrier: Tensor, y: Tensor, dy: Tensor) -> Tensors:
        return gather(dy, indices), zeros_like(indices), carrier

    return bprop


def of_check(indices: Tensor, carrier: Tensor, y: Tensor, dy: Tensor) -> Tensors:
    return zeros_like(indices), carrier
