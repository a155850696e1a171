"""The p-norms, which each route measures in its own way."""

from __future__ import annotations

from mindspore import Tensor, ops

from ...._infer.metric import Metric
from ..route import Route
from .measure import Embedding, Measure


def measure(route: Route, metric: Metric) -> Measure:
    verbs, dtype, squared, may_expand = route.verbs, metric.dtype, metric.squared, route.may_expand(metric)

    def rows(x: Tensor) -> Tensor:
        return ops.cast(x, dtype)

    def multiplies(x1: Tensor, x2: Tensor) -> bool:
        return may_expand and verbs.can_expand(x1, x2)

    def from_squares(squares: Tensor) -> Tensor:
        return squares if squared else ops.sqrt(squares)

    embedding = Embedding(from_squares) if metric.is_euclidean else None
    matrix, condensed = route.norms(route, metric), route.condensed_norms(route, metric)
    return Measure(rows, matrix, multiplies, embedding, condensed, route.pull_of_norms(route, metric))
