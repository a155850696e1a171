"""Passes Python scalars on without the narrowing to float32 that MindSpore would apply."""

from __future__ import annotations

import math
import sys
from fractions import Fraction
from numbers import Integral, Real
from typing import Any

import mindspore as ms
import numpy as np
from mindspore import Tensor, ops

from ..._infer.tensor import numpy_float
from .compiler import compiled_at_each_call


def unrounded(value: float) -> float | Fraction:
    """Wraps a constant so that inference gets all its digits. A graph would round 1000.1 to float32."""
    return Fraction(value) if math.isfinite(value) else value


@compiled_at_each_call
def as_tensor(operand: Tensor | complex) -> Tensor:
    if isinstance(operand, Tensor):
        return operand
    if ops.isconstant(operand):
        return _constant(operand)
    return ops.scalar_to_tensor(operand, ms.float64 if isinstance(operand, float) else ms.int64)


@compiled_at_each_call
def as_kernel_scalar(operand: Tensor | float) -> Tensor:
    """A constant becomes its float64 bits in an int64, since mixed precision narrows float tensors."""
    if isinstance(operand, Tensor):
        return operand
    return _bits(operand) if ops.isconstant(operand) else ops.scalar_to_tensor(operand, ms.float64)


@compiled_at_each_call
def as_float_scalar(operand: Tensor | float, dtype: Any, rounds_down: bool = True) -> Tensor:
    """By default a constant is rounded down, so that ``x <= result`` is exact for any x of that dtype."""
    if isinstance(operand, Tensor):
        return ops.cast(operand, dtype)
    return (
        _rounded(operand, dtype, rounds_down)
        if ops.isconstant(operand)
        else ops.scalar_to_tensor(operand, dtype)
    )


def to_float(value: Any) -> float:
    """``float(value)``, but an int that is too large gives an infinity."""
    return float(value) if abs(value) <= sys.float_info.max else math.inf if value > 0 else -math.inf


@ops.constexpr(reuse_result=False)
def _bits(value: Any) -> Tensor:
    return Tensor.from_numpy(np.array(to_float(value)).view(np.int64))


@ops.constexpr(reuse_result=False)
@np.errstate(over="ignore", under="ignore")
def _rounded(value: Any, dtype: Any, rounds_down: bool) -> Tensor:
    rounded = np.array(to_float(value), numpy_float(dtype))
    below = np.nextafter(rounded, np.full_like(rounded, -np.inf))
    return Tensor(below if rounds_down and float(rounded) > value else rounded)


# A cache would confuse 0.0 with -0.0, and grow with every value.
@ops.constexpr(reuse_result=False)
def _constant(value: Any) -> Tensor:
    if isinstance(value, Integral) and -(2**63) <= int(value) < 2**64:
        dtype: type = np.int64 if int(value) < 2**63 else np.uint64
    else:
        dtype = np.float64 if isinstance(value, Real) else np.complex128
    return Tensor.from_numpy(np.array(value, dtype))
