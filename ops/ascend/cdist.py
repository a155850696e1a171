"""cdist on CANN."""

# ruff: noqa: RUF005 (a graph cannot unpack a dynamic shape)
from __future__ import annotations

import mindspore as ms
from mindspore import Tensor, ops

from ..._infer.distance import Metric
from ..framework import Function
from ..portable.common import length
from . import matrix, platform
from .attach import Attach, Wanted
from .batches import batch_of, is_one_entry, stacked, unstacked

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
    platform.require_dtype("Cdist", metric.dtype, matrix.DTYPES)
    distances, attach = matrix.distances("Cdist", metric), Attach(_cdist_gradients, metric)
    out_dtype = metric.out_dtype

    def run(x1: Tensor, x2: Tensor) -> Tensor:
        # In float32, half types round once, and the backward pass gets unrounded distances.
        x1, x2 = ops.cast(x1, ms.float32), ops.cast(x2, ms.float32)
        batch, as_one = batch_of(x1, x2), is_one_entry(x2)
        y = distances(stacked(x1, batch, as_one), stacked(x2, batch, as_one))
        return ops.cast(
            attach(x1, x2, NO_PICKS, ops.reshape(y, batch + (length(x1, -2), length(x2, -2)))), out_dtype
        )

    return run
