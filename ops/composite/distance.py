"""cdist and pdist."""

from __future__ import annotations

from mindspore import Tensor, ops

from ..._infer.metric import Metric
from ..framework import Binary, Unary
from .common import is_static
from .metrics import formulas_of
from .route import Route


def cdist(route: Route, metric: Metric) -> Binary:
    formulas, out_dtype = formulas_of(route, metric), metric.out_dtype
    xp, prepare, matrix = route.xp, formulas.prepare, formulas.matrix
    is_converted = out_dtype != metric.working_dtype

    def distances(x1: Tensor, x2: Tensor) -> Tensor:
        y = matrix(prepare(x1), prepare(x2))
        return xp.as_output(ops.cast(y, out_dtype) if is_converted else y)  # Any cast waits for the launch.

    return distances


def pdist(route: Route, metric: Metric) -> Unary:
    formulas, out_dtype = formulas_of(route, metric), metric.out_dtype
    prepare, condensed = formulas.prepare, formulas.condensed or route.upper_triangle(formulas.matrix)

    def pair_distances(x: Tensor) -> Tensor:
        if is_static(x) and (0 in x.shape[:-1] or x.shape[-2] == 1):
            return ops.zeros(x.shape[:-2] + (x.shape[-2] * (x.shape[-2] - 1) // 2,), out_dtype)
        return ops.cast(condensed(prepare(x)), out_dtype)

    return pair_distances
