"""nearest: the distances of a part of the queries at a time, and TopK, which ONNX defines as stable."""

# ruff: noqa: RUF005 (a graph cannot unpack a shape)
from __future__ import annotations

import math
from dataclasses import replace

import mindspore as ms
import numpy as np
from mindspore import Tensor, ops

from ..._infer.distance import Metric
from ..._infer.tensor import Shape
from ..framework import Function
from ..framework.onnx_nodes import node
from ..portable.common import batch_shape, with_axis, working_dtype
from ..portable.product import suits_a_product
from .distance import cdist
from .shapes import declared_as, pieces

# Distances, or without a product differences, in one part of the example.
PART_SIZE = 2**25

_top = ops.TopK(sorted=True)


@ops.constexpr(reuse_result=False)  # type: ignore[untyped-decorator]
def _count_parts(shape1: Shape, shape2: Shape, has_product: bool) -> int:
    pairs = math.prod(batch_shape(shape1, shape2)) * shape1[-2] * shape2[-2]
    return max(min(-(-pairs * (1 if has_product else shape1[-1]) // PART_SIZE), shape1[-2]), 1)


def nearest(metric: Metric, k: int) -> Function:
    dtype, out_dtype = working_dtype(metric.dtype), metric.out_dtype
    unrounded = replace(metric, dtype=dtype, out_dtype=dtype)
    distances, has_product = cdist(unrounded), suits_a_product(unrounded)
    largest = np.finfo(ms.dtype_to_nptype(dtype)).max
    zero, infinity, nowhere = Tensor(0, dtype), Tensor(math.inf, dtype), Tensor(-1, ms.int64)
    # Scores fall as distances grow. Halving leaves room below them for inf, for NaN, and for masked rows.
    minus_half, for_infinity, for_nan = (Tensor(value, dtype) for value in (-0.5, -0.75 * largest, -largest))

    def search(x1: Tensor, x2: Tensor, mask: Tensor | None) -> tuple[Tensor, Tensor]:
        y = distances(x1, x2)
        scores = node("Max", y.shape, dtype, y * minus_half, for_infinity)
        scores = ops.select(y == y, scores, for_nan)
        if mask is not None:
            scores = scores - ops.select(with_axis(mask, -2) if mask.ndim else mask, zero, infinity)
        # The example may have fewer than k rows.
        scores, indices = _top(declared_as(scores, y.shape[:-1] + (max(y.shape[-1], k),)), k)
        indices = ops.cast(indices, ms.int64)
        found = ops.gather_elements(declared_as(y, y.shape[:-1] + (max(y.shape[-1], k),)), -1, indices)
        is_found = scores > -infinity
        return ops.select(is_found, found, infinity), ops.select(is_found, indices, nowhere)

    def run(x1: Tensor, x2: Tensor, mask: Tensor | None) -> tuple[Tensor, Tensor]:
        shape = batch_shape(x1.shape, x2.shape) + (x1.shape[-2], k)
        if 0 in shape:
            return ops.zeros(shape, out_dtype), ops.zeros(shape, ms.int64)
        x1, x2 = ops.cast(x1, dtype), ops.cast(x2, dtype)
        parts = [
            search(part, x2, mask) for part in pieces(x1, -2, _count_parts(x1.shape, x2.shape, has_product))
        ]
        y, indices = ops.cat([part[0] for part in parts], -2), ops.cat([part[1] for part in parts], -2)
        return ops.cast(declared_as(y, shape), out_dtype), declared_as(indices, shape)

    return run
