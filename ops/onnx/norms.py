"""cdist and pdist."""

# ruff: noqa: RUF005 (a graph cannot unpack a shape)
from __future__ import annotations

import mindspore as ms
from mindspore import Tensor, ops

from ..._infer.distance import Metric
from ..framework import Function
from ..portable import cdist_by_differences, cosine
from ..portable.common import with_axis
from ..portable.norm import norm_of_difference
from ..portable.primitives import PORTABLE
from ..portable.product import suits_a_product
from .product import euclidean
from .shapes import counting_to, declared_as, integers, size_of, where_true, with_flat_matrices


def cdist(metric: Metric) -> Function:
    if metric.is_cosine:
        return cosine.cdist(PORTABLE, cdist, metric)
    by_differences, by_product = cdist_by_differences(metric), euclidean(metric.squared)
    has_product, out_dtype = suits_a_product(metric), metric.out_dtype

    def run(x1: Tensor, x2: Tensor) -> Tensor:
        if not has_product or 0 in x1.shape + x2.shape:
            return by_differences(x1, x2)
        return ops.cast(by_product(ops.cast(x1, ms.float32), ops.cast(x2, ms.float32)), out_dtype)

    return run


def pdist(metric: Metric) -> Function:
    matrix, norm = cdist(metric), norm_of_difference(metric)
    takes_matrix = suits_a_product(metric) or metric.is_cosine
    dtype, out_dtype = metric.working_dtype, metric.out_dtype

    def run(x: Tensor) -> Tensor:
        shape = x.shape[:-2] + (x.shape[-2] * (x.shape[-2] - 1) // 2,)
        if 0 in x.shape[:-1] or (x.shape[-1] == 0 and not takes_matrix):
            return ops.zeros(shape, out_dtype)
        rows = size_of(x, -2)
        positions = counting_to(rows)
        pairs = where_true(with_axis(positions, -1) < positions)
        first, second = ops.gather(pairs, integers(0), 0), ops.gather(pairs, integers(1), 0)
        if takes_matrix:
            y = ops.gather(with_flat_matrices(matrix(x, x)), first * rows + second, -1)
        else:
            x = ops.cast(x, dtype)
            y = ops.cast(norm(ops.gather(x, first, -2), ops.gather(x, second, -2)), out_dtype)
        return declared_as(y, shape)

    return run
