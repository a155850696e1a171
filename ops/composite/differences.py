"""Functions of pairs of rows by broadcasting, as portable() and ONNX run them.

MindSpore's CPU primitives mishandle empty tensors: a sum of no terms is left unwritten. So an input known to
be empty gives constant zeros, and one whose shape is unknown is padded.
"""

# ruff: noqa: RUF005 (a graph cannot unpack a dynamic shape)
from __future__ import annotations

from typing import Any

from mindspore import Tensor, ops

from ..._infer.metric import Metric
from ..framework import Function
from .common import batch_shape, is_static, paired_with
from .norm import norm_of_difference
from .route import Route, Verbs


def _reduced(verbs: Verbs, reduce: Function, terms: Tensor) -> Tensor:
    if not verbs.exceeds_max_rank(terms):
        return reduce(terms)
    return ops.reshape(reduce(ops.reshape(terms, (-1, terms.shape[-1]))), terms.shape[:-1])


def pairwise(route: Route, combine: Function, reduce: Function, dtype: Any) -> Function:
    verbs, has_gradients = route.verbs, route.has_gradients

    def run(x1: Tensor, x2: Tensor) -> Tensor:
        if has_gradients:
            x1, x2 = verbs.for_summing(x1), verbs.for_summing(x2)
        if not (is_static(x1) and is_static(x2)):
            x1, x2 = verbs.with_two_zeros(x1), verbs.with_two_zeros(x2)
            a, b = verbs.with_axis(paired_with(x1, x2), -2), verbs.with_axis(paired_with(x2, x1), -3)
            return ops.cast(_reduced(verbs, reduce, combine(a, b)), dtype)
        shape = batch_shape(x1.shape, x2.shape) + (x1.shape[-2], x2.shape[-2], x1.shape[-1])
        if 0 in shape:
            return ops.zeros(shape[:-1], dtype)
        a, b = (
            verbs.stretched(verbs.with_axis(x1, -2), shape),
            verbs.stretched(verbs.with_axis(x2, -3), shape),
        )
        return ops.cast(_reduced(verbs, reduce, combine(ops.cast(a, dtype), ops.cast(b, dtype))), dtype)

    return run


def norms(route: Route, metric: Metric) -> Function:
    return pairwise(route, *norm_of_difference(route, metric), metric.working_dtype)


def condensed_norms(route: Route, metric: Metric) -> Function:
    verbs, dtype = route.verbs, metric.working_dtype
    combine, reduce = norm_of_difference(route, metric)

    def run(x: Tensor) -> Tensor:
        (first, second), x = verbs.upper_pairs(x), verbs.for_summing(x)
        if not is_static(x):
            x = paired_with(verbs.with_two_zeros(x), first)
        elif x.shape[-1] == 0:
            return ops.zeros(x.shape[:-2] + (x.shape[-2] * (x.shape[-2] - 1) // 2,), dtype)
        return ops.cast(reduce(combine(verbs.taken(x, first, -2), verbs.taken(x, second, -2))), dtype)

    return run
