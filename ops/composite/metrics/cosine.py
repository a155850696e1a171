"""The cosine distance, as half the squared Euclidean distance of unit rows, on any route."""

# ruff: noqa: RUF005 (a graph cannot unpack a dynamic shape)
from __future__ import annotations

import math
from dataclasses import replace
from typing import Any

from mindspore import Tensor, mint, ops

from ..._infer.distance import Metric
from ..framework import Function
from .common import is_static, widest_dtype, with_axis
from .primitives import Primitives


def of_unit_rows(metric: Metric) -> Metric:
    """The squared distances that a cosine is made from."""
    return replace(metric.unrounded(), is_cosine=False)


def unit_rows(primitives: Primitives, dtype: Any) -> Function:
    """A zero row stays zero, and one that is not finite becomes NaN. Neither gets a gradient."""
    total, largest = primitives.total, primitives.largest
    wide = widest_dtype(dtype)
    zero, one, minus_half, infinity, nan = (Tensor(value, wide) for value in (0, 1, -0.5, math.inf, math.nan))
    may_overflow = wide == dtype

    def run(x: Tensor) -> Tensor:
        if is_static(x) and 0 in x.shape:
            return mint.zeros(x.shape[:-1] + (max(x.shape[-1], 1),), dtype=dtype)
        x = ops.cast(x, wide)
        rows = ops.select(ops.abs(x) < infinity, x, zero)
        is_finite = with_axis(total(x - rows) == zero, -1)
        if may_overflow:
            unit = with_axis(ops.stop_gradient(largest(ops.abs(rows))), -1)
            rows = rows / ops.select(unit > zero, unit, one)
        square = with_axis(total(rows * rows), -1)
        # On Ascend the gradient of sqrt is a legacy operator.
        rows = rows * ops.pow(ops.select(square > zero, square, one), minus_half)
        return ops.cast(ops.select(is_finite, ops.select(square > zero, rows, zero), nan), dtype)

    return run


def between_unit_rows(primitives: Primitives, squared_distances: Function, dtype: Any) -> Function:
    """Builds (a, b) -> cosine distances, from a function of that kind for the squares."""
    zero, half, one, two = (Tensor(value, dtype) for value in (0, 0.5, 1, 2))
    total = primitives.total

    def run(a: Tensor, b: Tensor) -> Tensor:
        y = squared_distances(a, b) * half
        if is_static(y) and 0 in y.shape:
            return y
        a_is_zero, b_is_zero = total(ops.abs(a)) == zero, total(ops.abs(b)) == zero
        has_zero = ops.logical_or(with_axis(a_is_zero, -1), with_axis(b_is_zero, -2))
        # A pair with a zero row is at 1, unless it is NaN.
        return ops.select(y > ops.select(has_zero, -one, two), ops.select(has_zero, one, two), y)

    return run


def cdist(primitives: Primitives, builder: Function, metric: Metric) -> Function:
    """From a route's builder of cdist."""
    squares, out_dtype = of_unit_rows(metric), metric.out_dtype
    normalised = unit_rows(primitives, metric.working_dtype)
    distances = between_unit_rows(primitives, builder(squares), squares.dtype)

    def run(x1: Tensor, x2: Tensor) -> Tensor:
        return ops.cast(distances(normalised(x1), normalised(x2)), out_dtype)

    return run
