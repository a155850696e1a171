"""The p-norms: by the product route where that pays, and otherwise by their differences."""

from __future__ import annotations

import mindspore as ms
from mindspore import Tensor, ops

from ..._infer.metric import Metric
from ..composite import differences
from ..composite.product import matrix
from ..composite.route import Route
from ..composite.sizes import count_pairs
from ..composite.triangle import above_diagonal
from ..framework import Function
from .verbs import PortableVerbs


def has_product(metric: Metric) -> bool:
    """The product needs twice the digits of the result."""
    return metric.may_use_product and metric.working_dtype == ms.float32


def _takes_product(verbs: PortableVerbs, x1: Tensor, x2: Tensor) -> bool:
    """Pairs are counted in int32."""
    return verbs.can_expand(x1, x2) and count_pairs(x1.shape, x2.shape) < 2**31


def norms(route: Route, metric: Metric) -> Function:
    verbs, by_differences, squared = route.verbs, differences.norms(route, metric), metric.squared
    if not route.may_expand(metric):
        return by_differences

    def directly(x1: Tensor, x2: Tensor) -> Tensor:
        return ops.cast(by_differences(ops.cast(x1, ms.float32), ops.cast(x2, ms.float32)), ms.float64)

    def of_pairs(a: Tensor, b: Tensor) -> Tensor:
        squares = verbs.total((a - b) * (a - b), 2)
        return squares if squared else verbs.root(squares)

    by_product = route.on_stacks(matrix.distances(verbs, squared, directly, of_pairs, route.has_gradients))

    def run(x1: Tensor, x2: Tensor) -> Tensor:
        if not _takes_product(verbs, x1, x2):
            return by_differences(x1, x2)
        return ops.cast(by_product(ops.cast(x1, ms.float64), ops.cast(x2, ms.float64)), ms.float32)

    return run


def condensed_norms(route: Route, metric: Metric) -> Function:
    verbs, by_pairs = route.verbs, differences.condensed_norms(route, metric)
    of_matrix = above_diagonal(verbs, norms(route, metric))
    may_multiply = route.may_expand(metric)

    def run(x: Tensor) -> Tensor:
        return of_matrix(x) if may_multiply and _takes_product(verbs, x, x) else by_pairs(x)

    return run
