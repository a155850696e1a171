"""The p-norms: by a product at p=2, and otherwise by their differences."""

from __future__ import annotations

from mindspore import Tensor

from ..._infer.metric import Metric
from ..composite import differences
from ..composite.route import Route
from ..composite.triangle import above_diagonal
from ..framework import Function
from .product import euclidean


def norms(route: Route, metric: Metric) -> Function:
    by_differences, by_product = differences.norms(route, metric), euclidean(route.verbs, metric.squared)
    verbs, may_multiply = route.verbs, route.may_expand(metric)

    def run(x1: Tensor, x2: Tensor) -> Tensor:
        return (by_product if may_multiply and verbs.can_multiply(x1, x2) else by_differences)(x1, x2)

    return run


def condensed_norms(route: Route, metric: Metric) -> Function:
    if route.may_expand(metric):
        return above_diagonal(route.verbs, norms(route, metric))
    return differences.condensed_norms(route, metric)
