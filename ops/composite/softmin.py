"""softmin, as a shifted log-sum-exp over one block of queries at a time. Its VJP recomputes each block.

The temperature is split as T = scale x tau. A pair's cost is d / scale - tau b, its exponent is
z = (least cost - cost) / tau, and y = scale (least cost - tau log sum exp(z)). With a bias, scale is
max(T, 1), so that no cost that matters overflows. Without one, scale is 1.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any, cast

import mindspore as ms
import numpy as np
from mindspore import Tensor, ops

from ..._infer.metric import Metric
from ..._infer.tensor import numpy_float
from ..framework import Function, Pair, Tensors
from ..framework.custom_vjp import CustomVjp
from ..framework.scalar import as_float_scalar
from .array_ops import ArrayOps, LoopOps
from .blocks import by_queries, reduce_rows, whole_rows
from .common import batch_shape, is_static, length, no_gradient_if_empty, sum_to, total
from .filter import Mask, both, has_equal_rows, own_rows, passes
from .formulas import Formulas, vjp_by_autodiff
from .metrics import formulas_of
from .route import Route

Scales = tuple[Any, Tensor, Any]  # scale, tau, and tau b. Without a bias the first and last are None.


def _scales(dtype: ms.Type) -> Callable[[Tensor, Tensor | None], Scales]:
    """Builds (temperature, bias) -> their `Scales`. Gradients flow only through tau and a finite bias."""
    zero, one, infinity = (Tensor(value, dtype) for value in (0, 1, math.inf))

    def split_temperature(temperature: Tensor, bias: Tensor | None) -> Scales:
        if bias is None:
            return None, temperature, None
        scale = ops.stop_gradient(ops.select(temperature > one, temperature, one))
        tau, finite = temperature / scale, ops.select(infinity > ops.abs(bias), bias, zero)
        return scale, tau, tau * finite + ops.stop_gradient(bias - finite)

    return split_temperature


def _exponents(
    xp: ArrayOps, dtype: ms.Type, *, clamps: bool, has_variable_tau: bool, has_exact_nan: bool
) -> Callable[[Tensor, Mask, Scales], Tensors]:
    """Builds (distances, mask, scales) -> each row's least cost, the gaps to it, and the exponents.

    With ``clamps``, a pair that adds nothing or is NaN gets a finite exponent and no derivative. With
    ``has_exact_nan``, a gap is NaN only in a row whose result is NaN.
    """
    info = np.finfo(numpy_float(dtype))
    # Only a weight that would underflow is dropped: the derivative of a logarithm may scale it up again.
    zero, lowest, huge, infinity = (
        Tensor(value, dtype) for value in (0, 2 * math.log(info.tiny), float(info.max), math.inf)
    )

    def exponents_of(d: Tensor, mask: Mask, scales: Scales) -> Tensors:
        (scale, tau, offsets), costs = scales, ops.cast(d, dtype)
        if offsets is not None:
            costs = costs / scale - offsets
        if mask is not None:
            costs = xp.keep_where(costs, xp.broadcast_operand(mask, costs.shape), infinity)
        least = ops.stop_gradient(xp.min(costs))
        if has_exact_nan:  # A select, since a graph drops a minimum with so large a constant.
            least = ops.select(least > huge, huge, least)
        gaps = least - costs
        if not clamps:
            return least, gaps, gaps / tau
        if has_variable_tau:
            counts = gaps > tau * lowest
            return least, gaps, xp.keep_where(xp.keep_where(gaps, counts, zero) / tau, counts, lowest)
        exponents = gaps / tau
        return least, gaps, xp.keep_where(exponents, exponents > lowest, lowest)

    return exponents_of


def _forward(
    route: Route, formulas: Formulas, dtype: ms.Type, exclude_self: bool, for_autodiff: bool
) -> Callable[[Tensor, Tensor, Mask, Mask, Tensor, Tensor | None], Tensor]:
    """Builds (x1, x2, x2_mask, mask, temperature, bias) -> y [..., P, 1]."""
    xp, scales_of = route.xp, _scales(dtype)
    exponents_of = _exponents(xp, dtype, clamps=for_autodiff, has_variable_tau=True, has_exact_nan=True)
    zero, one, infinity, nan = (Tensor(value, dtype) for value in (0, 1, math.inf, math.nan))

    def of_block(d: Tensor, mask: Mask, scales: Scales) -> Pair:
        least, gaps, exponents = exponents_of(d, mask, scales)
        sums = xp.sum(ops.exp(exponents), -1)
        # Restores the NaN that clamping hid. No gap is positive, so infinities cannot cancel.
        if for_autodiff:
            gap_sums = ops.stop_gradient(xp.sum(gaps, -1))
            sums = ops.select(gap_sums == gap_sums, sums, nan)
        return least, sums

    reduce = reduce_rows(xp, formulas, of_block, [(dtype, 1)] * 2, route.softmin_terms)

    def forward(x1: Tensor, x2: Tensor, x2_mask: Mask, mask: Mask, temperature: Tensor, bias: Any) -> Tensor:
        scale, tau, offsets = scales_of(temperature, bias)
        pair_filter = x2_mask, mask, own_rows(xp, x1) if exclude_self else None, None
        least, sums = reduce(x1, x2, pair_filter, (scale, tau, offsets))
        y = least - tau * ops.log(ops.select(sums > zero, sums, one))
        y = y if scale is None else y * scale
        return ops.select(sums > zero, y, ops.select(sums == zero, infinity, nan))

    return forward


def _backward(
    route: Route, formulas: Formulas, metric: Metric, exclude_self: bool, learns_temperature: bool
) -> Function:
    """Builds the VJP of `_forward`. A row whose result is not finite passes no gradient.

    With w the softmax probability of a pair, y has the derivatives w by d, -T w by b, and sum w (log w - b)
    by T. Unlike the CPU kernels, this saves no sums: a block holds whole rows, and sums them again.
    """
    xp, working = cast(LoopOps, route.xp), metric.working_dtype  # ONNX has no gradients.
    dtype = xp.widest_dtype(working)
    scales_of = _scales(dtype)
    exponents_of = _exponents(
        xp, dtype, clamps=True, has_variable_tau=learns_temperature, has_exact_nan=False
    )
    count, distances = whole_rows(xp, formulas, route.softmin_terms)
    distance_vjp = formulas.vjp or vjp_by_autodiff(formulas.matrix, route.context.is_eager)
    zero, tiny, infinity = (Tensor(value, dtype) for value in (0, 2.0**-60, math.inf))
    needs_sanitising = (
        route.needs_sanitised_rows and formulas.vjp is not None and formulas.embedding is not None
    )
    half_of_max = Tensor(float(np.finfo(numpy_float(dtype)).max) / 2, dtype)

    def sanitised(x: Tensor) -> Tensor | None:
        return ops.select(half_of_max > ops.abs(x), x, zero) if needs_sanitising else None

    def of_block(tensors: Any, x2: Tensor, x2_mask: Mask, scales: Scales, b: Tensor | None) -> Tensors:
        """dx1, any row sums of dy w log w, dx2, and any column sums of dy w."""
        queries, mask, own_row, a, dy = tensors
        # Without this wait, a graph would reuse the forward pass's distances, and keep them all.
        queries = xp.depend(queries, dy)
        d = distances(queries, x2)
        exponents = exponents_of(d, passes(xp, d, x2, (x2_mask, mask, own_row, None)), scales)[2]
        weights = ops.exp(exponents)
        sums = xp.sum(weights, -1) + tiny  # Lets a sum of 0 divide. Any other sum is at least 1.
        weights = weights * (dy / sums)
        entropies = (xp.sum(weights * exponents, -1) - dy * ops.log(sums),) if learns_temperature else ()
        a, b = (queries, x2) if b is None else (xp.depend(a, queries), b)
        dx1, dx2 = distance_vjp(a, b, d, ops.cast(weights, d.dtype))
        return (dx1,) + entropies + (dx2,) + (() if scales[2] is None else (xp.sum(weights, -2),))

    joined = [working] + [dtype] * learns_temperature
    plain, biased = (
        by_queries(xp, of_block, joined + [working] + more, len(joined)) for more in ([], [dtype])
    )

    def backward(
        x1: Tensor,
        x2: Tensor,
        x2_mask: Mask,
        mask: Mask,
        temperature: Tensor,
        bias: Any,
        y: Tensor,
        dy: Tensor,
    ) -> tuple[Any, ...]:
        dy = ops.select(infinity > ops.abs(ops.stop_gradient(y)), dy, zero)
        tensors = x1, mask, own_rows(xp, x1) if exclude_self else None, sanitised(x1), dy
        by_query = (x1.shape, y.shape) if learns_temperature else (x1.shape,)
        shapes = by_query + (x2.shape, y.shape[:-2] + (1, length(x2, -2)))
        operands = x2, x2_mask, scales_of(temperature, bias), sanitised(x2)
        results = (plain if bias is None else biased)(count(x1, x2), tensors, shapes, *operands)
        dx1, dx2, dbias = results[0], results[len(by_query)], None
        dtemperature: Any = total(xp, results[1]) if learns_temperature else None
        if bias is not None:
            columns = sum_to(xp, results[-1], bias)
            dbias = columns * -temperature
            if learns_temperature:
                finite = ops.select(infinity > ops.abs(bias), bias, zero)
                dtemperature = dtemperature - total(xp, columns * finite)
        return dx1, dx2, None, None, dtemperature, dbias

    return backward


def softmin(route: Route, metric: Metric, exclude_self: bool) -> Function:
    route = replace(route, needs_exact_squares=False)
    xp, context, formulas = route.xp, route.context, formulas_of(route, metric)
    out_dtype, dtype, prepare = metric.out_dtype, xp.widest_dtype(metric.working_dtype), formulas.prepare
    can_use_vjp = route.has_gradients and context.can_use_custom_vjp
    can_nest_loops = context.can_nest_loops
    checks_temperature = not context.has_checked_values
    # PyNative mode's second derivative of a compiled function loses stop_gradient, so 0 x inf would reach T.
    can_learn_by_vjp = not context.is_second_derivative
    one, nan, minus_infinity = (Tensor(value, dtype) for value in (1, math.nan, -math.inf))
    infinity, coldest = Tensor(math.inf, metric.working_dtype), Tensor(np.finfo(numpy_float(dtype)).tiny)
    by_autodiff = _forward(route.uncut(), formulas, dtype, exclude_self, for_autodiff=True)
    detached = formulas_of(replace(route, has_gradients=False), metric)
    forward = _forward(route, detached, dtype, exclude_self, for_autodiff=False)
    fixed = CustomVjp(context, forward, lambda _: _backward(route, formulas, metric, exclude_self, False))
    learnt = CustomVjp(context, forward, lambda _: _backward(route, formulas, metric, exclude_self, True))

    def is_positive_and_finite(temperature: Any) -> Tensor:
        """Tests a float64 before it is narrowed, which could take it to 0 or inf."""
        is_wide = isinstance(temperature, Tensor) and temperature.dtype == ms.float64
        value = as_float_scalar(temperature, ms.float64 if is_wide else dtype)
        return xp.less(value - value, value)

    def soft_minima(x1: Tensor, x2: Tensor, x2_mask: Mask, mask: Mask, temperature: Any, bias: Any) -> Tensor:
        is_known = is_static(x1) and is_static(x2)
        if is_known and 0 in x1.shape[:-1] + x2.shape[:-1]:
            shape = batch_shape(x1.shape, x2.shape) + x1.shape[-2:-1]
            return ops.cast(ops.zeros(shape, infinity.dtype) + infinity, out_dtype)
        is_learnt = isinstance(temperature, Tensor)
        is_valid = has_equal_rows(xp, x1, x2) if exclude_self else None
        if checks_temperature and (is_learnt or not ops.isconstant(temperature)):
            is_valid = both(is_valid, is_positive_and_finite(temperature))
        x1, x2, temperature = prepare(x1), prepare(x2), as_float_scalar(temperature, dtype)
        temperature = ops.select(coldest > temperature, coldest, temperature)
        if bias is not None:
            bias = ops.cast(bias, dtype)
            x2_mask = both(x2_mask, ops.stop_gradient(bias != minus_infinity))
            bias = bias if is_static(bias) and bias.ndim == 0 else xp.expand_dims(bias, -2)
        if not is_known:
            temperature = no_gradient_if_empty(no_gradient_if_empty(temperature, x1), x2)
            bias = None if bias is None else no_gradient_if_empty(no_gradient_if_empty(bias, x1), x2)
        has_vjp = can_use_vjp and (can_nest_loops or is_known)
        if has_vjp and (can_learn_by_vjp or not is_learnt):
            y = (learnt if is_learnt else fixed)(x1, x2, x2_mask, mask, temperature, bias)
        else:
            y = by_autodiff(x1, x2, x2_mask, mask, temperature, bias)
        if is_valid is not None:  # A graph cannot raise, so bad values give a NaN result and NaN gradients.
            y = y * ops.stop_gradient(ops.select(is_valid, one, nan))
        return ops.cast(ops.squeeze(y, -1), out_dtype)

    return soft_minima
