"""The negated inner product: by a matrix product where that pays, and otherwise term by term."""

from __future__ import annotations

import math

from mindspore import Tensor, ops

from ...._infer.metric import Metric
from ...framework import Pair
from ...framework.branches import truth
from ...framework.custom_vjp import CustomVjp
from ..batches import vjp_at_rank_3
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
        if truth(uses_matmul(a, b)):
            return ops.cast(by_matmul(ops.cast(-a, xp.MATMUL_DTYPE), ops.cast(b, xp.MATMUL_DTYPE)), dtype)
        return by_terms(-a, b)

    def finite_part(x: Tensor) -> Tensor:
        return ops.select(infinity > ops.abs(x), x, zero)

    def vjp(a: Tensor, b: Tensor, y: Tensor, dy: Tensor) -> Pair:
        """At rank 3. Each gradient is itself a matrix of negated inner products."""
        dy, a, b = ops.select(infinity > ops.abs(y), dy, zero), finite_part(a), finite_part(b)
        return negated(dy, xp.matrix_transpose(b)), negated(xp.matrix_transpose(dy), xp.matrix_transpose(a))

    def without_negative_zero(a: Tensor, b: Tensor) -> Tensor:
        """A sort might put -0 before 0."""
        y = negated(a, b)
        return xp.masked_fill(y, y == zero, zero)

    in_loops = route.batched(without_negative_zero)
    if is_differentiated and (loop_xp := route.loop_xp) is not None:
        in_loops = CustomVjp(route.context, in_loops, lambda _: vjp_at_rank_3(loop_xp, vjp))

    def matrix(a: Tensor, b: Tensor) -> Tensor:
        if xp.cuts_at_run_time(a, b):
            return in_loops(a, b)
        if is_static(a) and is_static(b) and 0 in a.shape + b.shape:
            return by_terms(a, b)
        if not is_differentiated:
            return without_negative_zero(a, b)
        # Only finite values are differentiated, so that padding times a gradient of 0 adds nothing.
        y = ops.stop_gradient(negated(a, b))
        return ops.select(infinity > ops.abs(y), negated(finite_part(a), finite_part(b)), y)

    return Formulas(prepare, matrix, uses_matmul)
