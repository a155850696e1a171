"""All that the operators know of a metric."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, NamedTuple

from mindspore import Tensor, ops

from ..framework import Binary, Unary
from ..framework.branches import truth
from .common import is_static

# (x1, x2, y, dy) -> (dx1, dx2). A gradient that is not wanted may be None.
Vjp = Callable[[Tensor, Tensor, Tensor, Tensor], tuple[Any, Any]]


class Embedding(NamedTuple):
    """For a metric that grows with the prepared rows' Euclidean distance, so a Euclidean search serves it."""

    from_squares: Unary  # The metric, from squared Euclidean distances.
    is_embedded: Unary | None = None  # [B, n, M] -> [B, n, 1]: the rows for which that holds, if not all.
    reach: float = math.inf  # The square that stands for the distances of a row that is not embedded.


class Formulas(NamedTuple):
    prepare: Unary  # Casts an input to the working dtype, and normalises it if the metric does.
    matrix: Binary  # Prepared [..., P, M] and [..., R, M] -> [..., P, R], with the route's gradients.
    uses_matmul: Callable[[Tensor, Tensor], bool]  # Then `matrix` needs no array of P x R x M.
    embedding: Embedding | None = None
    condensed: Unary | None = None  # pdist, if there is a better way than the upper triangle of `matrix`.
    # A VJP of `matrix` that is faster than autodiff. Its dy must be moderate, and 0 wherever y is not finite.
    # With an embedding, a route may also need any input whose differences could overflow to be 0.
    vjp: Vjp | None = None
    block_vjp: Vjp | None = None  # A VJP by differences, for any operands of rank 3 that fit in memory.


def vjp_by_autodiff(matrix: Binary, is_eager: bool) -> Vjp:
    """Builds a `Vjp` that computes `matrix` again."""
    gradients = ops.GradOperation(get_all=True, sens_param=True)
    of_sum = ops.GradOperation(get_all=True)

    def weighted(x1: Tensor, x2: Tensor, weights: Tensor) -> Tensor:
        return matrix(x1, x2) * ops.stop_gradient(weights)

    def vjp(x1: Tensor, x2: Tensor, d: Tensor, weights: Tensor) -> Any:
        if is_eager:  # The inner gradient would also follow any history that joins the inputs.
            x1, x2 = ops.stop_gradient(x1), ops.stop_gradient(x2)
        else:  # The inner gradient would skip a constant input.
            x1 = ops.depend(x1, weights) if ops.isconstant(x1) else x1
            x2 = ops.depend(x2, weights) if ops.isconstant(x2) else x2
        if is_static(x1) and is_static(x2) and is_static(weights):
            return gradients(matrix)(x1, x2, weights)
        if truth(ops.shape_mul(x1.shape) * ops.shape_mul(weights.shape) == 0):  # The CPU cannot sum nothing.
            return ops.zeros(x1.shape, x1.dtype), ops.zeros(x2.shape, x2.dtype)
        return of_sum(weighted)(x1, x2, weights)[:2]  # MindSpore refuses a dynamic `sens`.

    return vjp
