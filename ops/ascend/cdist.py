"""cdist on CANN."""

# ruff: noqa: RUF005 (a graph cannot unpack a dynamic shape)
from __future__ import annotations

import mindspore as ms
from mindspore import Tensor, ops

from ..._infer.distance import Metric
from ..framework import Function
from ..portable import cosine
from ..portable.common import is_static, length
from ..product.sizes import product_may_serve
from . import matrix, platform
from .attach import Attach, Wanted
from .batches import batch_of, is_one_entry, stacked, unstacked
from .blocks import is_one_launch
from .primitives import ASCEND

NO_PICKS = Tensor([0], ms.int64)


def _cdist_gradients(metric: Metric, wanted: Wanted) -> Function:
    gradients = matrix.gradients(metric, wanted)

    def run(x1: Tensor, x2: Tensor, picks: Tensor, y: Tensor, dy: Tensor) -> tuple[Tensor | None, ...]:
        batch, as_one = y.shape[:-2], is_one_entry(x2)
        dx1, dx2 = gradients(*[stacked(each, batch, as_one) for each in (x1, x2, y, dy)])
        return (
            None if dx1 is None else unstacked(dx1, batch, as_one, x1),
            None if dx2 is None else unstacked(dx2, batch, as_one, x2),
        )

    return run


def cdist(metric: Metric) -> Function:
    matrix.require_dtypes("Cdist", metric)
    if metric.is_cosine:
        return cosine.cdist(ASCEND, cdist, metric)
    distances, attach = matrix.distances("Cdist", metric), Attach(_cdist_gradients, metric)
    launch = matrix.one_launch(metric) if platform.has_cdist() and matrix.suits_cann(metric) else None
    has_product, out_dtype = matrix.suits_a_product(metric), metric.out_dtype

    def measured(x1: Tensor, x2: Tensor) -> Tensor:
        is_small = is_static(x1) and is_static(x2) and is_one_launch(x1.shape, x2.shape)
        if launch is not None and is_small and not (has_product and product_may_serve(x1, x2)):
            return launch(x1, x2)  # Without the copies that a change of rank costs.
        batch, as_one = batch_of(x1, x2), is_one_entry(x2)
        y = distances(stacked(x1, batch, as_one), stacked(x2, batch, as_one))
        return ops.reshape(y, batch + (length(x1, -2), length(x2, -2)))

    def run(x1: Tensor, x2: Tensor) -> Tensor:
        # In float32, half types round once, and the backward pass gets unrounded distances.
        x1, x2 = ops.cast(x1, ms.float32), ops.cast(x2, ms.float32)
        return ops.cast(attach(x1, x2, NO_PICKS, measured(x1, x2)), out_dtype)

    return run
