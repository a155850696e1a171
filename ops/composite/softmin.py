"""softmin, from the distances of a part of the queries at a time."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from mindspore import Tensor, ops

from ..._infer.metric import Metric
from ..._infer.tensor import numpy_float
from ..framework import Function
from ..framework.scalar import as_float_scalar
from .admission import Mask, both, own_rows
from .common import batch_shape, is_static, paired_with, widest_dtype, with_axis
from .metrics import measure_of
from .parts import in_parts
from .route import Route, Verbs

# A pair's many elementwise steps take about as much memory as this many differences.
_TERMS_PER_PAIR = 4


def _log_sum_exp(verbs: Verbs, working_dtype: Any) -> Function:
    """Builds (distances, admitted, temperature, bias) -> (y [..., P, 1],), in the widest dtype.

    A pair that adds nothing is cleared before any product, so that no derivative of it is NaN.
    """
    dtype = widest_dtype(working_dtype)
    zero, half, one, two, infinity, nan = (
        Tensor(value, dtype) for value in (0, 0.5, 1, 2, math.inf, math.nan)
    )
    tiny = np.finfo(numpy_float(dtype)).tiny
    # Only a share that would underflow is dropped: the slope of a logarithm may scale its gradient up again.
    coldest, lowest = Tensor(tiny), Tensor(math.log(tiny) / 2, dtype)

    def highest(counts: Tensor, x: Tensor) -> Tensor:
        """Or 0, if none counts."""
        value = ops.stop_gradient(verbs.largest(ops.select(counts, x, -infinity)))
        return ops.select(value > -infinity, value, zero)

    def run(d: Tensor, is_admitted: Mask, temperature: Any, bias: Tensor | None) -> tuple[Tensor]:
        d, temperature = ops.cast(d, dtype), as_float_scalar(temperature, dtype)
        temperature = ops.select(temperature < coldest, coldest, temperature)
        if not is_static(d):
            temperature, bias = paired_with(temperature, d), None if bias is None else paired_with(bias, d)
        b, is_nan, counts = zero, ops.logical_or(d != d, d == -infinity), ops.abs(d) < infinity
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

        # Everything is halved until the end, so that nothing that matters overflows.
        d = d * half
        least = -highest(counts, -d)
        gains = ops.select(counts, least - d, zero)
        rough = ops.stop_gradient(gains / temperature + b)
        top = highest(counts, rough)
        counts = ops.logical_and(counts, rough - top > lowest)
        exponents = ops.select(counts, ops.select(counts, gains, zero) / temperature + b - top, -infinity)
        sums = verbs.total(ops.exp(exponents * two), -1)

        y = (least - temperature * (top + half * ops.log(ops.select(sums > zero, sums, one)))) * two
        y = ops.select(sums > zero, y, infinity)
        return (ops.select(verbs.total(ops.cast(is_nan, dtype), -1) > zero, nan, y),)

    return run


def softmin(route: Route, metric: Metric, exclude_self: bool) -> Function:
    verbs, measure, dtype, out_dtype = (
        route.verbs,
        measure_of(route, metric),
        metric.working_dtype,
        metric.out_dtype,
    )
    prepared, own, infinity = measure.rows, own_rows(verbs, exclude_self), Tensor(math.inf, dtype)
    reduce = in_parts(verbs, measure, _log_sum_exp(verbs, dtype), _TERMS_PER_PAIR)

    def run(
        x1: Tensor, x2: Tensor, x2_mask: Mask, mask: Mask, temperature: Any, bias: Tensor | None
    ) -> Tensor:
        if is_static(x1) and is_static(x2) and 0 in x1.shape[:-1] + x2.shape[:-1]:
            return ops.cast(
                ops.zeros(batch_shape(x1.shape, x2.shape) + x1.shape[-2:-1], dtype) + infinity, out_dtype
            )
        y = reduce(prepared(x1), prepared(x2), (x2_mask, mask, own(x1), None), (temperature, bias))[0]
        return ops.cast(ops.squeeze(y, -1), out_dtype)

    return run
