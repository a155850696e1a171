"""Functions of pairs of rows by broadcasting, as portable() and ONNX run them.

MindSpore's CPU primitives mishandle empty tensors: a sum of no terms is left unwritten. So an input known to
be empty gives constant zeros, and one whose shape is unknown is padded.
"""

from __future__ import annotations

import mindspore as ms
from mindspore import Tensor, ops

from ..._infer.metric import Metric
from ..._infer.tensor import MAX_RANK
from ..framework import Binary, Unary
from .array_ops import ArrayOps
from .common import batch_shape, is_static, no_gradient_if_empty
from .norm import norm_of_difference
from .route import Route


def _reduced(xp: ArrayOps, reduce: Unary, terms: Tensor) -> Tensor:
    if not xp.has_rank_limit or ops.is_sequence_shape_unknown(terms.shape) or terms.ndim <= MAX_RANK:
        return reduce(terms)
    return ops.reshape(reduce(ops.reshape(terms, (-1, terms.shape[-1]))), terms.shape[:-1])


def pairwise(route: Route, combine: Binary, reduce: Unary, dtype: ms.Type) -> Binary:
    xp, has_gradients = route.xp, route.has_gradients

    def of_all_pairs(x1: Tensor, x2: Tensor) -> Tensor:
        if has_gradients:
            x1, x2 = xp.widen_for_sum(x1), xp.widen_for_sum(x2)
        if not (is_static(x1) and is_static(x2)):
            x1, x2 = xp.pad_features(x1), xp.pad_features(x2)
            a, b = (
                xp.expand_dims(no_gradient_if_empty(x1, x2), -2),
                xp.expand_dims(no_gradient_if_empty(x2, x1), -3),
            )
            return ops.cast(_reduced(xp, reduce, combine(a, b)), dtype)
        shape = batch_shape(x1.shape, x2.shape) + (x1.shape[-2], x2.shape[-2], x1.shape[-1])
        if 0 in shape:
            return ops.zeros(shape[:-1], dtype)
        a = xp.broadcast_operand(xp.expand_dims(x1, -2), shape)
        b = xp.broadcast_operand(xp.expand_dims(x2, -3), shape)
        return ops.cast(_reduced(xp, reduce, combine(ops.cast(a, dtype), ops.cast(b, dtype))), dtype)

    return of_all_pairs


def norms(route: Route, metric: Metric) -> Binary:
    return pairwise(route, *norm_of_difference(route, metric), metric.working_dtype)


def condensed_norms(route: Route, metric: Metric) -> Unary:
    xp, dtype = route.xp, metric.working_dtype
    combine, reduce = norm_of_difference(route, metric)

    def condensed(x: Tensor) -> Tensor:
        (first, second), x = xp.triu_indices(x), xp.widen_for_sum(x)
        if not is_static(x):
            x = no_gradient_if_empty(xp.pad_features(x), first)
        elif x.shape[-1] == 0:
            return ops.zeros(x.shape[:-2] + (x.shape[-2] * (x.shape[-2] - 1) // 2,), dtype)
        return ops.cast(reduce(combine(xp.take(x, first, -2), xp.take(x, second, -2))), dtype)

    return condensed
