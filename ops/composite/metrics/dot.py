"""The negated inner product: by a matrix product where that pays, and otherwise term by term."""

from __future__ import annotations

import math

from mindspore import Tensor, ops

from ...._infer.metric import Metric
from ..common import is_static
from ..route import Route
from .measure import Measure


def measure(route: Route, metric: Metric) -> Measure:
    verbs, dtype, wide = route.verbs, metric.dtype, route.verbs.widest_dtype(metric.dtype)
    has_product, is_differentiated = route.has_product(metric), route.is_differentiated
    zero, infinity = Tensor(0, dtype), Tensor(math.inf, dtype)

    def rows(x: Tensor) -> Tensor:
        return ops.cast(x, dtype)

    def terms(a: Tensor, b: Tensor) -> Tensor:
        return ops.cast(a, wide) * ops.cast(b, wide)

    def total(x: Tensor) -> Tensor:
        return ops.squeeze(verbs.total(x, -1), -1)

    def product(a: Tensor, b: Tensor) -> Tensor:
        return verbs.product(a, verbs.transposed(b))

    by_terms, by_product = route.pairwise(route, terms, total, dtype), route.on_stacks(product)

    def multiplies(a: Tensor, b: Tensor) -> bool:
        return has_product and verbs.can_multiply(a, b)

    def negated(a: Tensor, b: Tensor) -> Tensor:
        if multiplies(a, b):
            return ops.cast(by_product(ops.cast(-a, verbs.DTYPE), ops.cast(b, verbs.DTYPE)), dtype)
        return by_terms(-a, b)

    def finite_part(x: Tensor) -> Tensor:
        return ops.select(infinity > ops.abs(x), x, zero)

    def matrix(a: Tensor, b: Tensor) -> Tensor:
        if is_static(a) and is_static(b) and 0 in a.shape + b.shape:
            return by_terms(a, b)
        y = negated(a, b)
        if not is_differentiated:
            return verbs.filled(y, y == zero, zero)  # A sort might put -0 before 0.
        # Only finite values are differentiated, so that padding times a gradient of 0 adds nothing.
        y = ops.stop_gradient(y)
        return ops.select(infinity > ops.abs(y), negated(finite_part(a), finite_part(b)), y)

    return Measure(rows, matrix, multiplies)
