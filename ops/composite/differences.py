"""cdist and pdist as norms of explicit differences, or for large Euclidean calls by a product.

MindSpore's CPU primitives mishandle empty tensors: a sum of no terms is left unwritten. So an input known to
be empty gives constant zeros, and one whose shape is unknown is padded.
"""

# ruff: noqa: RUF005 (a graph cannot unpack a dynamic shape)
from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

import mindspore as ms
import numpy as np
from mindspore import Tensor, ops

from ..._infer.distance import Metric
from . import cosine
from .common import (
    batch_shape,
    for_summing,
    is_static,
    length,
    paired_with,
    stretched,
    with_axis,
    with_two_zeros,
)
from .norm import norm_of_difference
from .primitives import PORTABLE
from .product import by_product, suits_a_product, takes_matrix_product


def cdist_by_differences(metric: Metric) -> Callable[[Tensor, Tensor], Tensor]:
    norm, dtype, out_dtype = norm_of_difference(metric), metric.working_dtype, metric.out_dtype

    def run(x1: Tensor, x2: Tensor) -> Tensor:
        x1, x2 = for_summing(ops.cast(x1, dtype)), for_summing(ops.cast(x2, dtype))
        if not (is_static(x1) and is_static(x2)):
            x1, x2 = with_two_zeros(x1), with_two_zeros(x2)
            y = norm(with_axis(paired_with(x1, x2), -2), with_axis(paired_with(x2, x1), -3))
            return ops.cast(y, out_dtype)
        shape = batch_shape(x1.shape, x2.shape) + (x1.shape[-2], x2.shape[-2], x1.shape[-1])
        if 0 in shape:
            return ops.zeros(shape[:-1], out_dtype)
        x1, x2 = stretched(with_axis(x1, -2), shape), stretched(with_axis(x2, -3), shape)
        return ops.cast(norm(ops.cast(x1, dtype), ops.cast(x2, dtype)), out_dtype)

    return run


def _by_product(metric: Metric) -> Callable[[Tensor, Tensor], Tensor]:
    return by_product(metric, cdist_by_differences(replace(metric, out_dtype=ms.float32)))


def cdist(metric: Metric) -> Callable[[Tensor, Tensor], Tensor]:
    if metric.is_cosine:
        return cosine.cdist(PORTABLE, cdist, metric)
    by_differences, out_dtype = cdist_by_differences(metric), metric.out_dtype
    if not suits_a_product(metric):
        return by_differences
    matrix = _by_product(metric)

    def run(x1: Tensor, x2: Tensor) -> Tensor:
        return ops.cast(matrix(x1, x2), out_dtype) if takes_matrix_product(x1, x2) else by_differences(x1, x2)

    return run


@ops.constexpr  # type: ignore[untyped-decorator]
def _known_pairs(rows: int) -> tuple[Tensor, Tensor]:
    first, second = np.triu_indices(rows, 1)
    return Tensor(first, ms.int32), Tensor(second, ms.int32)


@ops.constexpr(reuse_result=False)  # type: ignore[untyped-decorator]
def _places_above_diagonal(rows: int) -> Tensor:
    return Tensor(np.flatnonzero(~np.tri(rows, dtype=bool)), ms.int32)


def _pairs_of(rows: int) -> tuple[Tensor, Tensor]:
    """For a count that is only known at run time."""
    positions = ops.range(0, rows, 1)
    first, second = ops.unstack(ops.nonzero(with_axis(positions, -1) < positions), 1)
    return first, second


def _cosine_pdist(metric: Metric) -> Callable[[Tensor], Tensor]:
    dtype, out_dtype = metric.working_dtype, metric.out_dtype
    matrix = cdist(metric.unrounded())

    def run(x: Tensor) -> Tensor:
        x, rows = ops.cast(x, dtype), length(x, -2)
        if not is_static(x):
            first, second = _pairs_of(rows)
            places = first * rows + second
        elif 0 in x.shape[:-1] or rows == 1:
            return ops.zeros(x.shape[:-2] + (rows * (rows - 1) // 2,), out_dtype)
        else:
            places = _places_above_diagonal(rows)
        flat = ops.reshape(matrix(x, x), x.shape[:-2] + (rows * rows,))
        return ops.cast(ops.gather(flat, places, -1), out_dtype)

    return run


def pdist(metric: Metric) -> Callable[[Tensor], Tensor]:
    if metric.is_cosine:
        return _cosine_pdist(metric)
    norm, dtype, out_dtype = norm_of_difference(metric), metric.working_dtype, metric.out_dtype
    has_product, matrix = suits_a_product(metric), _by_product(metric)

    def run(x: Tensor) -> Tensor:
        if has_product and takes_matrix_product(x, x):
            x = ops.cast(x, ms.float64)  # So that its two gradients are added before they are rounded.
            flat = ops.reshape(matrix(x, x), x.shape[:-2] + (-1,))
            return ops.cast(ops.gather(flat, _places_above_diagonal(x.shape[-2]), -1), out_dtype)
        x, rows = for_summing(ops.cast(x, dtype)), length(x, -2)
        if not is_static(x):
            first, second = _pairs_of(rows)
            x = paired_with(with_two_zeros(x), first)
        elif 0 in x.shape or rows == 1:
            return ops.zeros(x.shape[:-2] + (rows * (rows - 1) // 2,), out_dtype)
        else:
            first, second = _known_pairs(rows)
        return ops.cast(norm(ops.gather(x, first, -2), ops.gather(x, second, -2)), out_dtype)

    return run
