"""softmin, on a part of the queries at a time."""

from __future__ import annotations

from typing import Any

from mindspore import Tensor, ops

from ..._infer.distance import Metric
from ..framework import Function
from ..portable.common import batch_shape
from ..portable.filter import Mask
from ..portable.primitives import PORTABLE
from ..portable.product import suits_a_product
from ..portable.softmin import log_sum_exp
from .distance import cdist
from .parts import admitted_in_parts, count_parts
from .shapes import declared_as, pieces


def softmin(metric: Metric, exclude_self: bool) -> Function:
    dtype, out_dtype = metric.working_dtype, metric.out_dtype
    unrounded = metric.unrounded()
    distances, has_product, reduce = (
        cdist(unrounded),
        suits_a_product(unrounded),
        log_sum_exp(PORTABLE, dtype),
    )

    def run(
        x1: Tensor, x2: Tensor, x2_mask: Mask, mask: Mask, temperature: Any, bias: Tensor | None
    ) -> Tensor:
        x1, x2, count = ops.cast(x1, dtype), ops.cast(x2, dtype), count_parts(x1.shape, x2.shape, has_product)
        queries, masks = pieces(x1, -2, count), admitted_in_parts(x1, x2, x2_mask, mask, exclude_self, count)
        y = ops.cat(
            [reduce(distances(queries[i], x2), masks[i], temperature, bias) for i in range(count)], -1
        )
        return ops.cast(declared_as(y, batch_shape(x1.shape, x2.shape) + x1.shape[-2:-1]), out_dtype)

    return run
