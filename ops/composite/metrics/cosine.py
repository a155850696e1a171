"""The cosine distance, as half the squared Euclidean distance of unit rows."""

# ruff: noqa: RUF005 (a graph cannot unpack a dynamic shape)
from __future__ import annotations

import math
from dataclasses import replace
from typing import Any

from mindspore import Tensor, ops

from ...._infer.metric import MINKOWSKI, Metric
from ...framework import Function
from ..common import is_static
from ..route import Route, Verbs
from . import minkowski
from .measure import Embedding, Measure


def _unit_rows(verbs: Verbs, dtype: Any) -> Function:
    """A zero row stays zero, and one that is not finite becomes NaN. Neither gets a gradient."""
    wide = verbs.widest_dtype(dtype)
    zero, one, minus_half, infinity, nan = (Tensor(value, wide) for value in (0, 1, -0.5, math.inf, math.nan))
    may_overflow = wide == dtype

    def run(x: Tensor) -> Tensor:
        if is_static(x) and 0 in x.shape:
            return ops.zeros(x.shape[:-1] + (max(x.shape[-1], 1),), dtype)
        x = ops.cast(x, wide)
        rows = ops.select(infinity > ops.abs(x), x, zero)
        is_finite = verbs.total(x - rows, -1) == zero
        if may_overflow:
            unit = ops.stop_gradient(verbs.largest(ops.abs(rows)))
            rows = rows / ops.select(unit > zero, unit, one)
        square = verbs.total(rows * rows, -1)
        # On Ascend the gradient of sqrt is a legacy operator.
        rows = rows * ops.pow(ops.select(square > zero, square, one), minus_half)
        return ops.cast(ops.select(is_finite, ops.select(square > zero, rows, zero), nan), dtype)

    return run


def measure(route: Route, metric: Metric) -> Measure:
    verbs, of_squares = route.verbs, minkowski.measure(route, replace(metric, kind=MINKOWSKI, squared=True))
    zero, half, one, two = (Tensor(value, metric.dtype) for value in (0, 0.5, 1, 2))
    squares = of_squares.matrix

    def is_zero(x: Tensor) -> Tensor:
        return verbs.total(ops.abs(x), -1) == ops.cast(zero, x.dtype)

    def has_place(x: Tensor) -> Tensor:
        return ops.logical_not(is_zero(x))

    def halved(x: Tensor) -> Tensor:
        return x * ops.cast(half, x.dtype)

    def matrix(a: Tensor, b: Tensor) -> Tensor:
        y = halved(squares(a, b))
        if is_static(y) and 0 in y.shape:
            return y
        has_zero = ops.logical_or(is_zero(a), verbs.with_axis(ops.squeeze(is_zero(b), -1), -2))
        # A pair with a zero row is at 1, unless it is NaN.
        return verbs.filled(verbs.filled(y, verbs.below(two, y), two), ops.logical_and(has_zero, y == y), one)

    return Measure(
        _unit_rows(verbs, metric.dtype), matrix, of_squares.multiplies, Embedding(halved, has_place, reach=2)
    )
