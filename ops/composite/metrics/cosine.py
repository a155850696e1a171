"""The cosine distance, as half the squared Euclidean distance of unit rows."""

from __future__ import annotations

import math
from dataclasses import replace

import mindspore as ms
from mindspore import Tensor, ops

from ...._infer.metric import MINKOWSKI, Metric
from ...framework import Unary
from ..array_ops import ArrayOps
from ..common import is_static
from ..formulas import Embedding, Formulas
from ..route import Route
from . import minkowski


def _unit_rows(xp: ArrayOps, dtype: ms.Type) -> Unary:
    """Normalises rows. A zero row stays zero, a non-finite row becomes NaN, and neither has a gradient."""
    wide = xp.widest_dtype(dtype)
    zero, one, minus_half, infinity, nan = (Tensor(value, wide) for value in (0, 1, -0.5, math.inf, math.nan))
    may_overflow = wide == dtype

    def unit_rows(x: Tensor) -> Tensor:
        if is_static(x) and 0 in x.shape:
            return ops.zeros(x.shape[:-1] + (max(x.shape[-1], 1),), dtype)
        x = ops.cast(x, wide)
        rows = ops.select(infinity > ops.abs(x), x, zero)
        is_finite = xp.sum(x - rows, -1) == zero
        if may_overflow:
            unit = ops.stop_gradient(xp.max(ops.abs(rows)))
            rows = rows / ops.select(unit > zero, unit, one)
        square = xp.sum(rows * rows, -1)
        # A power, since the gradient of sqrt is a legacy operator on Ascend.
        rows = rows * ops.pow(ops.select(square > zero, square, one), minus_half)
        return ops.cast(ops.select(is_finite, ops.select(square > zero, rows, zero), nan), dtype)

    return unit_rows


def formulas(route: Route, metric: Metric) -> Formulas:
    xp, of_squares = route.xp, minkowski.formulas(route, replace(metric, kind=MINKOWSKI, squared=True))
    zero, half, one, two = (Tensor(value, metric.dtype) for value in (0, 0.5, 1, 2))
    squares = of_squares.matrix

    def is_zero(x: Tensor) -> Tensor:
        return xp.sum(ops.abs(x), -1) == ops.cast(zero, x.dtype)

    def is_embedded(x: Tensor) -> Tensor:
        return ops.logical_not(is_zero(x))

    def halved(x: Tensor) -> Tensor:
        return x * ops.cast(half, x.dtype)

    def matrix(a: Tensor, b: Tensor) -> Tensor:
        y = halved(squares(a, b))
        if is_static(y) and 0 in y.shape:
            return y
        has_zero = ops.logical_or(is_zero(a), xp.expand_dims(ops.squeeze(is_zero(b), -1), -2))
        # Clamps to 2. A pair with a zero row is at distance 1, unless it is NaN.
        return xp.masked_fill(xp.masked_fill(y, xp.less(two, y), two), ops.logical_and(has_zero, y == y), one)

    embedding = Embedding(halved, is_embedded, reach=2)
    return Formulas(_unit_rows(xp, metric.dtype), matrix, of_squares.uses_matmul, embedding)
