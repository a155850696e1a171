"""The p-norms, which each route computes in its own way."""

from __future__ import annotations

from mindspore import Tensor, ops

from ...._infer.metric import Metric
from ..formulas import Embedding, Formulas
from ..matrix import vjp_of_differences
from ..route import Route


def formulas(route: Route, metric: Metric) -> Formulas:
    xp, dtype, squared, may_expand = route.xp, metric.dtype, metric.squared, route.may_expand(metric)

    def prepare(x: Tensor) -> Tensor:
        return ops.cast(x, dtype)

    def uses_matmul(x1: Tensor, x2: Tensor) -> bool:
        return may_expand and xp.can_expand(x1, x2)

    def from_squares(squares: Tensor) -> Tensor:
        return squares if squared else ops.sqrt(squares)

    embedding = Embedding(from_squares) if metric.is_euclidean else None
    matrix, condensed = route.norms(metric), route.condensed_norms(metric)
    block_vjp = (
        None
        if (loop_xp := route.loop_xp) is None
        else vjp_of_differences(loop_xp, metric.p, squared, dtype, (True, True))
    )
    return Formulas(prepare, matrix, uses_matmul, embedding, condensed, route.vjp_of_norms(metric), block_vjp)
