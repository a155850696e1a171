"""softmin from any route's cdist, on a part of the queries at a time."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from mindspore import Tensor, mint, ops

from ..._infer.distance import Metric
from ..._infer.tensor import Shape, numpy_float
from ..framework import Function
from ..framework.scalar import as_float_scalar
from ..product.sizes import product_may_serve
from .common import batch_shape, is_static, length, paired_with, widest_dtype, with_axis
from .distance import cdist
from .filter import Mask, admitted, both
from .primitives import PORTABLE, Primitives
from .product import suits_a_product

# In one part: pairs if a product measures them, and otherwise differences.
PART_PAIRS, PART_TERMS = 2**23, 2**25


def log_sum_exp(primitives: Primitives, working_dtype: Any) -> Function:
    """Builds (distances, admitted, temperature, bias) -> y, in the widest dtype.

    A pair that adds nothing is cleared before any product, so that no derivative of it is NaN.
    """
    total, largest, dtype = primitives.total, primitives.largest, widest_dtype(working_dtype)
    zero, half, one, two, infinity, nan = (
        Tensor(value, dtype) for value in (0, 0.5, 1, 2, math.inf, math.nan)
    )
    tiny = np.finfo(numpy_float(dtype)).tiny
    # Only a share that would underflow is dropped: the slope of a logarithm may scale its gradient up again.
    coldest, lowest = Tensor(tiny), Tensor(math.log(tiny) / 2, dtype)

    def highest(counts: Tensor, x: Tensor) -> Tensor:
        """Or 0, if none counts."""
        value = with_axis(ops.stop_gradient(largest(ops.select(counts, x, -infinity))), -1)
        return ops.select(value > -infinity, value, zero)

    def run(d: Tensor, is_admitted: Mask, temperature: Any, bias: Tensor | None) -> Tensor:
        d, temperature = ops.cast(d, dtype), as_float_scalar(temperature, dtype)
        temperature = ops.select(temperature < coldest, coldest, temperature)
        if not is_static(d):
            temperature, bias = paired_with(temperature, d), None if bias is None else paired_with(bias, d)
        b, is_nan, counts = zero, d != d, d < infinity
        if bias is not None:
            b = ops.cast(bias, dtype)
            b = b if is_static(b) and b.ndim == 0 else with_axis(b, -2)
            is_admitted = both(is_admitted, b != -infinity)
            is_nan = ops.logical_or(is_nan, ops.logical_or(b != b, b == infinity))
            b = ops.select(ops.abs(b) < infinity, b, zero) * half
        is_nan, counts = (
            ops.stop_gradient(both(is_admitted, is_nan)),
            ops.stop_gradient(both(is_admitted, counts)),
        )

        # Exponents are halved until the largest is taken off, so that none that matters overflows.
        least = -highest(counts, -d)
        gains = ops.select(counts, least - d, zero) * half
        rough = ops.stop_gradient(gains / temperature + b)
        top = highest(counts, rough)
        counts = ops.logical_and(counts, rough - top > lowest)
        exponents = ops.select(counts, ops.select(counts, gains, zero) / temperature + b - top, -infinity)
        sums = with_axis(total(ops.exp(exponents * two)), -1)

        y = least - temperature * (top * two + ops.log(ops.select(sums > zero, sums, one)))
        y = ops.select(sums > zero, y, infinity)
        return ops.select(total(ops.cast(is_nan, dtype)) > zero, nan, ops.squeeze(y, -1))

    return run


@ops.constexpr(reuse_result=False)  # type: ignore[untyped-decorator]
def _parts(shape1: Shape, shape2: Shape, has_product: bool) -> tuple[tuple[int, int], ...]:
    """The first query of each, and their number."""
    rows, pairs_per_row = shape1[-2], math.prod(batch_shape(shape1, shape2)) * shape2[-2]
    most = PART_PAIRS if has_product else min(PART_TERMS // max(shape1[-1], 1), PART_PAIRS)
    count = -(-rows // max(most // pairs_per_row, 8 if has_product else 1))
    return tuple((rows * i // count, rows * (i + 1) // count - rows * i // count) for i in range(count))


def in_parts(primitives: Primitives, builder: Function, metric: Metric, exclude_self: bool) -> Function:
    """From a route's builder of cdist."""
    dtype, out_dtype = metric.working_dtype, metric.out_dtype
    unrounded = metric.unrounded()
    distances, has_product, reduce = (
        builder(unrounded),
        suits_a_product(unrounded),
        log_sum_exp(primitives, dtype),
    )
    counting, rows_at, infinity = primitives.counting, primitives.rows_at, Tensor(math.inf, dtype)

    def run(
        x1: Tensor, x2: Tensor, x2_mask: Mask, mask: Mask, temperature: Any, bias: Tensor | None
    ) -> Tensor:
        x1, x2, parts = ops.cast(x1, dtype), ops.cast(x2, dtype), ()
        if is_static(x1) and is_static(x2):
            if 0 in x1.shape[:-1] + x2.shape[:-1]:
                shape = batch_shape(x1.shape, x2.shape) + x1.shape[-2:-1]
                return ops.cast(mint.zeros(shape, dtype=dtype) + infinity, out_dtype)
            parts = _parts(x1.shape, x2.shape, has_product and product_may_serve(x1, x2))
        columns = counting(length(x2, -2)) if exclude_self else None
        if len(parts) < 2:
            own = with_axis(columns, -1) if exclude_self else None
            y = reduce(distances(x1, x2), admitted(x2_mask, mask, own, columns), temperature, bias)
            return ops.cast(y, out_dtype)
        has_rows = mask is not None and mask.ndim > 1 and mask.shape[-2] != 1
        results: list[Tensor] = []
        for first, count in parts:
            chosen = counting(count) + first
            own = with_axis(chosen, -1) if exclude_self else None
            is_admitted = admitted(x2_mask, rows_at(mask, chosen) if has_rows else mask, own, columns)
            # A graph would otherwise start all the parts at once.
            queries = rows_at(ops.depend(x1, results[-1]) if results else x1, chosen)
            results.append(reduce(distances(queries, x2), is_admitted, temperature, bias))
        return ops.cast(mint.cat(results, -1), out_dtype)

    return run


def softmin(metric: Metric, exclude_self: bool) -> Function:
    return in_parts(PORTABLE, cdist, metric, exclude_self)
