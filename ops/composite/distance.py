"""cdist and pdist."""

# ruff: noqa: RUF005 (a graph cannot unpack a dynamic shape)
from __future__ import annotations

from mindspore import Tensor, ops

from ..._infer.metric import Metric
from ..framework import Function
from .common import is_static
from .metrics import measure_of
from .route import Route
from .triangle import above_diagonal


def cdist(route: Route, metric: Metric) -> Function:
    measure, out_dtype = measure_of(route, metric), metric.out_dtype
    verbs, prepared, matrix = route.verbs, measure.rows, measure.matrix

    def run(x1: Tensor, x2: Tensor) -> Tensor:
        return verbs.as_result(ops.cast(matrix(prepared(x1), prepared(x2)), out_dtype))

    return run


def pdist(route: Route, metric: Metric) -> Function:
    measure, out_dtype = measure_of(route, metric), metric.out_dtype
    prepared, condensed = measure.rows, measure.condensed or above_diagonal(route.verbs, measure.matrix)

    def run(x: Tensor) -> Tensor:
        if is_static(x) and (0 in x.shape[:-1] or x.shape[-2] == 1):
            return ops.zeros(x.shape[:-2] + (x.shape[-2] * (x.shape[-2] - 1) // 2,), out_dtype)
        return ops.cast(condensed(prepared(x)), out_dtype)

    return run
