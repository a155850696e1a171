"""The p-norms, which each route measures in its own way."""

from __future__ import annotations

from mindspore import Tensor, ops

from ...._infer.metric import Metric
from ..route import Route
from .measure import Embedding, Measure


def measure(route: Route, metric: Metric) -> Measure:
    dtype, squared, has_product = (
        metric.dtype,
        metric.squared,
        metric.is_euclidean and route.has_product(metric),
    )

    def rows(x: Tensor) -> Tensor:
        return ops.cast(x, dtype)

    def from_squares(squares: Tensor) -> Tensor:
        return squares if squared else ops.sqrt(squares)

    embedding = Embedding(from_squares) if metric.is_euclidean else None
    return Measure(
        rows, route.norms(route, metric), has_product, embedding, route.condensed_norms(route, metric)
    )
