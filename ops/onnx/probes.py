"""A runtime may run MatMul in lower precision. A probe, a product with a known result, detects that."""

from __future__ import annotations

import math

import mindspore as ms
from mindspore import Tensor, ops

from ..composite.common import batch_shape
from ..framework.onnx_nodes import integers, node
from .shapes import flattened

_ZERO, _ONE, _NAN = (Tensor(value, ms.float32) for value in (0, 1, math.nan))
# _FACTOR is the worst case for bfloat16: its square is off by 0.7%, or by 1.1% if that is rounded too.
_FACTOR, _LOWEST, _HIGHEST = (Tensor(value, ms.float32) for value in (1.0664, 1.125, 1.1484375))


def matmul(a: Tensor, b: Tensor) -> Tensor:
    return node("MatMul", batch_shape(a.shape, b.shape) + (a.shape[-2], b.shape[-1]), a.dtype, a, b)


def one_or_nan(is_sound: Tensor) -> Tensor:
    return ops.select(is_sound, _ONE, _NAN)


def zero_from(x: Tensor) -> Tensor:
    """[[0]], computed when the file runs. A runtime would fold a probe of constants in float32."""
    corner = node("Slice", (1,) * x.ndim, x.dtype, x, integers((0,) * x.ndim), integers((1,) * x.ndim))
    count = ops.ReduceSum(keep_dims=True)(ops.cast(flattened(corner) < _ZERO, ms.float32), 0)
    return node("Reshape", (1, 1), ms.float32, ops.cast(count < _ZERO, ms.float32), integers((1, 1)))


def matmul_is_sound(zero: Tensor) -> Tensor:
    """Whether a MatMul is within 1e-2 of the sum of its terms' magnitudes, as [1, 1]."""
    square = matmul(zero + _FACTOR, zero + _FACTOR)
    return ops.logical_and(_LOWEST < square, square < _HIGHEST)  # noqa: SIM300 (OpenVINO's > is True for NaN)


def checked_matmul(a: Tensor, b: Tensor) -> Tensor:
    """The product, or all NaN if the probe fails."""
    return matmul(a * one_or_nan(matmul_is_sound(zero_from(a) + zero_from(b))), b)
