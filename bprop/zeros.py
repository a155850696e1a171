"""Helpers that shape a gradient, and the bprops of the kernels whose gradients are all zero."""

from __future__ import annotations

from typing import Any

import mindspore as ms
from mindspore import Tensor, ops

from . import Tensors


def zeros_like(x: Tensor) -> Tensor:
    """``ops.zeros_like``, which on the CPU refuses bfloat16 in some supported versions."""
    if x.dtype == ms.bfloat16:
        return ops.cast(ops.zeros_like(ops.cast(x, ms.float32)), ms.bfloat16)
    return ops.zeros_like(x)


def reshaped(gradient: Tensor, shape: tuple[int, ...]) -> Tensor:
    """Multiplies by 1, since PyNative mode loses the second derivative of a view that a bprop returns."""
    return ops.reshape(gradient, shape) * 1


def floor_divide(a: Tensor, b: Tensor, y: Tensor, dy: Tensor) -> Tensors:
    return zeros_like(a), zeros_like(b)


def farthest_points(x: Tensor, mask: Tensor, start: Tensor, out: Tensor, dout: Tensor) -> Tensors:
    return zeros_like(x), zeros_like(mask), zeros_like(start)


def radius_graph_size(x: Tensor, batch: Tensor, cell: Tensor, radius: Tensor, out: Any, dout: Any) -> Tensors:
    return zeros_like(x), zeros_like(batch), zeros_like(cell), zeros_like(radius)
