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
from .common import (
    batch_shape,
    exceeds_max_rank,
    for_summing,
    is_static,
    paired_with,
    stretched,
    with_axis,
    with_two_zeros,
)
from .norm import norm_of_difference
from .route import Route


def _reduced(reduce: Function, terms: Tensor) -> Tensor:
    if not exceeds_max_rank(terms):
        return reduce(terms)
    return ops.reshape(reduce(ops.reshape(terms, (-1, terms.shape[-1]))), terms.shape[:-1])


def pairwise(route: Route, combine: Function, reduce: Function, dtype: Any) -> Function:
    has_gradients = route.has_gradients

    def run(x1: Tensor, x2: Tensor) -> Tensor:
        if has_gradients:
            x1, x2 = for_summing(x1), for_summing(x2)
        if not (is_static(x1) and is_static(x2)):
            x1, x2 = with_two_zeros(x1), with_two_zeros(x2)
            a, b = with_axis(paired_with(x1, x2), -2), with_axis(paired_with(x2, x1), -3)
            return ops.cast(_reduced(reduce, combine(a, b)), dtype)
        shape = batch_shape(x1.shape, x2.shape) + (x1.shape[-2], x2.shape[-2], x1.shape[-1])
        if 0 in shape:
            return ops.zeros(shape[:-1], dtype)
        a, b = stretched(with_axis(x1, -2), shape), stretched(with_axis(x2, -3), shape)
        return ops.cast(_reduced(reduce, combine(ops.cast(a, dtype), ops.cast(b, dtype))), dtype)

    return run


def norms(route: Route, metric: Metric) -> Function:
    return pairwise(route, *norm_of_difference(route.verbs, metric), metric.working_dtype)


def condensed_norms(route: Route, metric: Metric) -> Function:
    verbs, dtype = route.verbs, metric.working_dtype
    combine, reduce = norm_of_difference(verbs, metric)

    def run(x: Tensor) -> Tensor:
        (first, second), x = verbs.upper_pairs(x), for_summing(x)
        if not is_static(x):
            x = paired_with(with_two_zeros(x), first)
        elif x.shape[-1] == 0:
            return ops.zeros(x.shape[:-2] + (x.shape[-2] * (x.shape[-2] - 1) // 2,), dtype)
        return ops.cast(reduce(combine(verbs.taken(x, first, -2), verbs.taken(x, second, -2))), dtype)

    return run
