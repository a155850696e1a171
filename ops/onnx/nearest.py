"""nearest: the distances of a part of the queries at a time, and TopK, which ONNX defines as stable."""

# ruff: noqa: RUF005 (a graph cannot unpack a shape)
from __future__ import annotations

import math

import mindspore as ms
from mindspore import Tensor, ops

from ..._infer.distance import Metric
from ..._infer.nearest import Selection
from ..framework import Function
from ..portable.common import batch_shape
from ..portable.filter import Mask, both, radius_for, scores_for, within
from ..portable.product import suits_a_product
from .distance import cdist
from .parts import admitted_in_parts, count_parts
from .shapes import declared_as, pieces, with_more_columns

_top = ops.TopK(sorted=True)


def nearest(metric: Metric, selection: Selection) -> Function:
    dtype, out_dtype = metric.working_dtype, metric.out_dtype
    k, largest, exclude_self, is_filtered = (
        selection.k,
        selection.largest,
        selection.exclude_self,
        selection.is_filtered,
    )
    unrounded = metric.unrounded()
    distances, has_product = cdist(unrounded), suits_a_product(unrounded)
    as_radius = radius_for(dtype)
    left_out, nowhere = Tensor(-math.inf, dtype), Tensor(-1, ms.int64)
    empty = Tensor(-math.inf if largest else math.inf, dtype)
    scores_of = scores_for(dtype, largest)

    def search(x1: Tensor, x2: Tensor, is_admitted: Mask, radius: Tensor | None) -> tuple[Tensor, Tensor]:
        y = distances(x1, x2)
        scores = scores_of(y, both(is_admitted, within(y, radius)))
        if is_filtered:
            y, scores = with_more_columns(y, k, empty), with_more_columns(scores, k, left_out)
        # The example may have fewer than k rows.
        scores, indices = _top(declared_as(scores, y.shape[:-1] + (max(y.shape[-1], k),)), k)
        indices = ops.cast(indices, ms.int64)
        found = ops.gather_elements(declared_as(y, y.shape[:-1] + (max(y.shape[-1], k),)), -1, indices)
        is_found = scores > left_out
        return ops.select(is_found, found, empty), ops.select(is_found, indices, nowhere)

    def run(
        x1: Tensor, x2: Tensor, x2_mask: Mask, mask: Mask, radius: Tensor | float | None
    ) -> tuple[Tensor, Tensor]:
        shape = batch_shape(x1.shape, x2.shape) + (x1.shape[-2], k)
        if 0 in shape:
            return ops.zeros(shape, out_dtype), ops.zeros(shape, ms.int64)
        x1, x2, count = ops.cast(x1, dtype), ops.cast(x2, dtype), count_parts(x1.shape, x2.shape, has_product)
        radius = as_radius(radius)
        queries, masks = pieces(x1, -2, count), admitted_in_parts(x1, x2, x2_mask, mask, exclude_self, count)
        parts = [search(queries[i], x2, masks[i], radius) for i in range(count)]
        y, indices = ops.cat([part[0] for part in parts], -2), ops.cat([part[1] for part in parts], -2)
        return ops.cast(declared_as(y, shape), out_dtype), declared_as(indices, shape)

    return run
