"""softmin, from the distances of a part of the queries at a time. Its gradient measures each part again.

With T = hot x cold, a pair's cost is d / hot - cold b, and y = hot (least - cold log sum exp(z)), for the
exponents z = (least - cost) / cold. With a bias, hot is max(T, 1), so that no cost that matters overflows.
"""

from __future__ import annotations

import math
from typing import Any

import mindspore as ms
import numpy as np
from mindspore import Tensor, ops

from ..._infer.metric import Metric
from ..._infer.tensor import numpy_float
from ..framework import Function
from ..framework.rules import WithRule
from ..framework.scalar import as_float_scalar
from .admission import Mask, both, own_rows, rows_pair_up
from .common import added, batch_shape, is_static, paired_with, summed_to
from .metrics import measure_of
from .metrics.measure import Measure
from .parts import in_parts, parts
from .route import Route, Verbs

# hot or None for 1, cold, and cold b or None for 0.
Scales = tuple[Any, Tensor, Any]


def _scales(dtype: Any) -> Function:
    """Builds (temperature, bias) -> Scales. Only cold has a gradient, and only a finite bias."""
    zero, one, infinity = (Tensor(value, dtype) for value in (0, 1, math.inf))

    def run(temperature: Tensor, bias: Tensor | None) -> Scales:
        if bias is None:
            return None, temperature, None
        hot = ops.stop_gradient(ops.select(temperature > one, temperature, one))
        cold, finite = temperature / hot, ops.select(infinity > ops.abs(bias), bias, zero)
        return hot, cold, cold * finite + ops.stop_gradient(bias - finite)

    return run


def _exponents(
    verbs: Verbs, dtype: Any, is_cleared: bool, has_variable_scale: bool, tells_nan: bool
) -> Function:
    """Builds (distances, admitted, scales) -> each row's least cost, the gaps to it, and the exponents.

    If ``is_cleared``, a pair that adds nothing, or is NaN, gets a finite exponent and no derivative. If
    ``tells_nan``, a gap is NaN only in a row whose result is.
    """
    info = np.finfo(numpy_float(dtype))
    # Only a share that would underflow is dropped: the slope of a logarithm may scale its gradient up again.
    zero, lowest, huge, infinity = (
        Tensor(value, dtype) for value in (0, 2 * math.log(info.tiny), float(info.max), math.inf)
    )

    def run(d: Tensor, is_admitted: Mask, scales: Scales) -> tuple[Tensor, Tensor, Tensor]:
        (hot, cold, offsets), costs = scales, ops.cast(d, dtype)
        if offsets is not None:
            costs = costs / hot - offsets
        if is_admitted is not None:
            costs = verbs.masked(costs, is_admitted, infinity)
        least = ops.stop_gradient(verbs.smallest(costs))
        if tells_nan:  # A graph would drop a minimum with so large a constant.
            least = ops.select(least > huge, huge, least)
        gaps = least - costs
        if not is_cleared:
            return least, gaps, gaps / cold
        if has_variable_scale:
            counts = gaps > cold * lowest
            return least, gaps, verbs.kept(verbs.kept(gaps, counts, zero) / cold, counts, lowest)
        exponents = gaps / cold
        return least, gaps, verbs.kept(exponents, exponents > lowest, lowest)

    return run


def _values(route: Route, measure: Measure, dtype: Any, exclude_self: bool, is_cleared: bool) -> Function:
    """Builds (x1, x2, x2_mask, mask, temperature, bias) -> y [..., P, 1]. Autodiff needs ``is_cleared``."""
    verbs, scales_of, own = route.verbs, _scales(dtype), own_rows(route.verbs, exclude_self)
    exponents_of = _exponents(verbs, dtype, is_cleared, has_variable_scale=True, tells_nan=True)
    zero, one, infinity, nan = (Tensor(value, dtype) for value in (0, 1, math.inf, math.nan))

    def of_part(d: Tensor, is_admitted: Mask, scales: Scales) -> tuple[Tensor, Tensor]:
        least, gaps, exponents = exponents_of(d, is_admitted, scales)
        sums = verbs.total(ops.exp(exponents), -1)
        if is_cleared:  # No gap is positive, so only a NaN makes their sum one.
            total = ops.stop_gradient(verbs.total(gaps, -1))
            sums = ops.select(total == total, sums, nan)
        return least, sums

    reduce = in_parts(verbs, measure, of_part, route.softmin_terms)

    def run(x1: Tensor, x2: Tensor, x2_mask: Mask, mask: Mask, temperature: Tensor, bias: Any) -> Tensor:
        hot, cold, offsets = scales_of(temperature, bias)
        least, sums = reduce(x1, x2, (x2_mask, mask, own(x1), None), ((hot, cold, offsets),))
        y = least - cold * ops.log(ops.select(sums > zero, sums, one))
        return ops.select(sums > zero, y if hot is None else y * hot, ops.select(sums == zero, infinity, nan))

    return run


def _by_autodiff(matrix: Function, is_eager: bool) -> Function:
    gradients = ops.GradOperation(get_all=True, sens_param=True)

    def pull(x1: Tensor, x2: Tensor, d: Tensor, weights: Tensor) -> Any:
        if is_eager:  # The inner gradient would also follow any history that joins the inputs.
            x1, x2 = ops.stop_gradient(x1), ops.stop_gradient(x2)
        else:  # It would skip a constant.
            x1 = ops.depend(x1, weights) if ops.isconstant(x1) else x1
            x2 = ops.depend(x2, weights) if ops.isconstant(x2) else x2
        return gradients(matrix)(x1, x2, weights)

    return pull


def _rule(
    route: Route, measure: Measure, dtype: Any, exclude_self: bool, learns_temperature: bool
) -> Function:
    """With w a pair's share of its row's sum, y changes by w for each unit of its distance, by -T w for its
    bias, and by sum w (log w - b) for the temperature. A row that is not finite passes no gradient.
    """
    verbs, scales_of, own = route.verbs, _scales(dtype), own_rows(route.verbs, exclude_self)
    exponents_of = _exponents(
        verbs, dtype, is_cleared=True, has_variable_scale=learns_temperature, tells_nan=False
    )
    (cut, measured), pull = (
        parts(verbs, measure, route.softmin_terms),
        measure.pull or _by_autodiff(measure.matrix, route.context.is_eager),
    )
    zero, trace, infinity = (Tensor(value, dtype) for value in (0, 2.0**-60, math.inf))
    needs_clearing, summable = (
        measure.pull is not None and measure.embedding is not None,
        Tensor(float(np.finfo(numpy_float(dtype)).max) / 2, dtype),
    )

    def cleared(x: Tensor) -> Tensor:
        return ops.select(summable > ops.abs(x), x, zero) if needs_clearing else x

    def of_part(d: Tensor, is_admitted: Mask, scales: Scales, a: Tensor, b: Tensor, dy: Tensor) -> Any:
        """The gradients of both inputs, each column's sum of dy w, and each row's of dy w log w."""
        exponents = exponents_of(d, is_admitted, scales)[2]
        weights = ops.exp(exponents)
        sums = verbs.total(weights, -1) + trace  # A sum of 0 can then divide. Any other is at least 1.
        weights = weights * (dy / sums)
        columns = None if scales[2] is None else verbs.total(weights, -2)
        entropies = verbs.total(weights * exponents, -1) - dy * ops.log(sums) if learns_temperature else None
        dx1, dx2 = pull(a, b, d, ops.cast(weights, d.dtype))
        return dx1, dx2, columns, entropies

    def run(
        x1: Tensor,
        x2: Tensor,
        x2_mask: Mask,
        mask: Mask,
        temperature: Tensor,
        bias: Any,
        y: Tensor,
        dy: Tensor,
    ) -> tuple[Any, ...]:
        dy, scales = (
            ops.select(infinity > ops.abs(ops.stop_gradient(y)), dy, zero),
            scales_of(temperature, bias),
        )
        results: list[Any] = []
        b = cleared(x2)
        for queries, admission, (a, own_dy) in cut(x1, x2, (x2_mask, mask, own(x1), None), (cleared(x1), dy)):
            # Or a graph would take the forward pass's distances for these, and keep them.
            next_queries = verbs.after(queries, results[-1][:2] if results else dy)
            d, is_admitted = measured(next_queries, x2, admission)
            results.append(of_part(d, is_admitted, scales, verbs.after(a, next_queries), b, own_dy))
        dx1, dx2 = verbs.joined([each[0] for each in results], -2), added([each[1] for each in results])
        dtemperature, dbias = None, None
        if learns_temperature:
            dtemperature = summed_to(verbs, verbs.joined([each[3] for each in results], -2), ())
        if bias is not None:
            columns = summed_to(verbs, added([each[2] for each in results]), bias.shape)
            dbias = columns * -temperature
            if learns_temperature:
                finite = ops.select(infinity > ops.abs(bias), bias, zero)
                dtemperature = dtemperature - summed_to(verbs, columns * finite, ())
        return dx1, dx2, None, None, dtemperature, dbias

    return run


def softmin(route: Route, metric: Metric, exclude_self: bool) -> Function:
    route = route._replace(needs_exact_squares=False)
    verbs, context, measure = route.verbs, route.context, measure_of(route, metric)
    out_dtype, dtype, prepared = metric.out_dtype, verbs.widest_dtype(metric.working_dtype), measure.rows
    can_have_rule, checks_temperature = (
        route.has_gradients and context.can_have_rule,
        not context.has_checked_values,
    )
    # PyNative mode's second derivative of a compiled function loses stop_gradient. 0 times inf would reach T.
    can_learn_by_rule, pair_up = not context.is_second_derivative, rows_pair_up(verbs, exclude_self)
    one, nan = Tensor(1, dtype), Tensor(math.nan, dtype)
    infinity, left_out = Tensor(math.inf, metric.working_dtype), Tensor(-math.inf, dtype)
    coldest = Tensor(np.finfo(numpy_float(dtype)).tiny)
    by_autodiff = _values(route, measure, dtype, exclude_self, is_cleared=True)
    unattached = measure_of(route._replace(has_gradients=False), metric)
    fixed, learnt = (
        WithRule(
            _values(route, unattached, dtype, exclude_self, is_cleared=False),
            _rule(route, measure, dtype, exclude_self, learns_temperature),
            context.device,
        )
        for learns_temperature in (False, True)
    )

    def is_allowed(temperature: Any) -> Tensor:
        """Before a float64 is narrowed, which may take it to 0 or inf."""
        is_wide = isinstance(temperature, Tensor) and temperature.dtype == ms.float64
        value = as_float_scalar(temperature, ms.float64 if is_wide else dtype)
        return verbs.below(value - value, value)

    def run(x1: Tensor, x2: Tensor, x2_mask: Mask, mask: Mask, temperature: Any, bias: Any) -> Tensor:
        is_known = is_static(x1) and is_static(x2)
        if is_known and 0 in x1.shape[:-1] + x2.shape[:-1]:
            shape = batch_shape(x1.shape, x2.shape) + x1.shape[-2:-1]
            return ops.cast(ops.zeros(shape, infinity.dtype) + infinity, out_dtype)
        is_learnt, is_valid = isinstance(temperature, Tensor), pair_up(x1, x2)
        if checks_temperature and (is_learnt or not ops.isconstant(temperature)):
            is_valid = both(is_valid, is_allowed(temperature))
        x1, x2, temperature = prepared(x1), prepared(x2), as_float_scalar(temperature, dtype)
        temperature = ops.select(coldest > temperature, coldest, temperature)
        if bias is not None:
            bias = ops.cast(bias, dtype)
            x2_mask = both(x2_mask, ops.stop_gradient(bias != left_out))
            bias = bias if is_static(bias) and bias.ndim == 0 else verbs.with_axis(bias, -2)
        if not is_known:
            temperature = paired_with(paired_with(temperature, x1), x2)
            bias = None if bias is None else paired_with(paired_with(bias, x1), x2)
        has_rule = can_have_rule and is_known and (bias is None or is_static(bias))
        if has_rule and (can_learn_by_rule or not is_learnt):
            y = (learnt if is_learnt else fixed)(x1, x2, x2_mask, mask, temperature, bias)
        else:
            y = by_autodiff(x1, x2, x2_mask, mask, temperature, bias)
        if is_valid is not None:  # A graph cannot refuse, so the result and its gradients are NaN.
            y = y * ops.stop_gradient(ops.select(is_valid, one, nan))
        return ops.cast(ops.squeeze(y, -1), out_dtype)

    return run
