"""The negated inner product: by a matrix product where that pays, and otherwise term by term."""

from __future__ import annotations

import math

from mindspore import Tensor, ops

from ...._infer.metric import Metric
from ..common import is_static
from ..formulas import Formulas
from ..route import Route


def formulas(route: Route, metric: Metric) -> Formulas:
    xp, dtype, wide = route.xp, metric.dtype, route.xp.widest_dtype(metric.dtype)
    has_matmul, is_differentiated = route.has_matmul(metric), route.is_differentiated
    zero, infinity = Tensor(0, dtype), Tensor(math.inf, dtype)

    def prepare(x: Tensor) -> Tensor:
        return ops.cast(x, dtype)

    def terms(a: Tensor, b: Tensor) -> Tensor:
        return ops.cast(a, wide) * ops.cast(b, wide)

    def total(x: Tensor) -> Tensor:
        return ops.squeeze(xp.sum(x, -1), -1)

    def product(a: Tensor, b: Tensor) -> Tensor:
        return xp.matmul(a, xp.matrix_transpose(b))

    by_terms, by_matmul = route.pairwise(terms, total, dtype), route.batched(product)

    def uses_matmul(a: Tensor, b: Tensor) -> bool:
        return has_matmul and xp.can_matmul(a, b)

    def negated(a: Tensor, b: Tensor) -> Tensor:
        if uses_matmul(a, b):
            return ops.cast(by_matmul(ops.cast(-a, xp.MATMUL_DTYPE), ops.cast(b, xp.MATMUL_DTYPE)), dtype)
        return by_terms(-a, b)

    def finite_part(x: Tensor) -> Tensor:
        return ops.select(infinity > ops.abs(x), x, zero)

    def matrix(a: Tensor, b: Tensor) -> Tensor:
        if is_static(a) and is_static(b) and 0 in a.shape + b.shape:
            return by_terms(a, b)
        y = negated(a, b)
        if not is_differentiated:
            return xp.masked_fill(y, y == zero, zero)  # A sort might put -0 before 0.
        # Only finite values are differentiated, so that padding times a gradient of 0 adds nothing.
        y = ops.stop_gradient(y)
        return ops.select(infinity > ops.abs(y), negated(finite_part(a), finite_part(b)), y)

    return Formulas(prepare, matrix, uses_matmul)
