"""All distances between [B, P, M] and [B, R, M] in float32, and their gradients."""

from __future__ import annotations

import math
from dataclasses import replace
from functools import cache

import mindspore as ms
import numpy as np
from mindspore import Tensor, mint, ops

from ..._bprop.pairs import pair_gradients
from ..._infer.metric import Metric
from ..composite.product import matrix as product
from ..composite.route import Verbs
from ..framework import Function
from ..framework.custom import Aclnn, Signature
from ..framework.primitives import contiguous
from . import platform
from .attach import Wanted
from .blocks import broadcast_in_blocks, gradients_in_blocks, in_blocks

CDIST = Signature("aclnnCdist", ("x1", "x2"), (("p", "float"), ("compute_mode", "int")))
DTYPES = (ms.float32, ms.float16, ms.bfloat16)

_NO_MATRIX_PRODUCT = 2  # The only compute_mode that CANN takes at p=2.
_SMALL_P = 0.25
_SMALLEST_P = 1e-30  # A smaller one gives the same values, and may not fit float32.


def require_dtypes(metric: Metric) -> None:
    platform.require_dtype(metric.operator, metric.dtype, DTYPES)
    platform.require_dtype(metric.operator, metric.out_dtype, DTYPES, "'out_dtype'")


def suits_cann(metric: Metric) -> bool:
    """Whether CANN's norms will do. Their root cannot be undone, and a high one multiplies errors."""
    return not metric.squared and not 0 < metric.p < _SMALL_P


@np.errstate(over="ignore")
def exponent(metric: Metric) -> float:
    """`p` as CANN receives it."""
    return float(np.float32(max(metric.p, _SMALLEST_P) if metric.p else 0))


def has_product(metric: Metric) -> bool:
    return metric.may_use_product and platform.has_float32_product()


def suits_a_product(metric: Metric) -> bool:
    return metric.is_euclidean and has_product(metric)


@cache
def _kernel() -> Aclnn:
    def no_gradient(x1: Tensor, x2: Tensor, p: float, mode: int, y: Tensor, dy: Tensor) -> tuple[object, ...]:
        """attach.py gives the gradient. Only zeros arrive here, in a second derivative."""
        return mint.zeros_like(x1), mint.zeros_like(x2), 0.0, 0

    return Aclnn(CDIST, DTYPES, no_gradient)


def one_launch(metric: Metric) -> Function:
    """aclnnCdist itself, which also takes batches that broadcast, up to rank 7."""
    kernel, p = _kernel(), exponent(metric)

    def launch(x1: Tensor, x2: Tensor) -> Tensor:
        return kernel(contiguous(x1), contiguous(x2), p, _NO_MATRIX_PRODUCT)

    return launch


def by_differences(verbs: Verbs, metric: Metric, needs_exact_squares: bool) -> Function:
    squared, p = metric.squared, exponent(metric)

    def euclidean(differences: Tensor) -> Tensor:
        squares = mint.sum(mint.mul(differences, differences), 3)
        return squares if squared else mint.sqrt(squares)

    def with_small_p(differences: Tensor) -> Tensor:
        """In units of the largest term, as in composite/norm.py. The zero is for an empty row."""
        sizes = verbs.padded(mint.abs(differences), -1, 1, 0.0)
        terms, largest = mint.pow(sizes, p), mint.amax(sizes, 3)
        half = mint.pow(mint.sum(terms, 3) / mint.amax(terms, 3), 0.5 / p)
        return mint.where(mint.gt(half, 1), largest * half * half, largest)

    def square_of_root(x1: Tensor, x2: Tensor) -> Tensor:
        y = roots(x1, x2)
        return y * y

    if squared and not needs_exact_squares:  # It moves two thirds as much.
        roots = by_differences(verbs, replace(metric, squared=False), needs_exact_squares)
        return square_of_root
    if not suits_cann(metric):
        return broadcast_in_blocks(verbs, mint.sub, euclidean if squared else with_small_p)
    if not platform.has_cdist():
        return (
            broadcast_in_blocks(verbs, mint.sub, euclidean)
            if metric.is_euclidean
            else platform.refusal_of_cdist(metric.operator)
        )
    return in_blocks(verbs, one_launch(metric)) if platform.cdist_expands_operands() else one_launch(metric)


def distances(verbs: Verbs, metric: Metric, needs_exact_squares: bool) -> Function:
    directly = by_differences(verbs, metric, needs_exact_squares)
    if not suits_a_product(metric):
        return directly
    by_product = in_blocks(
        verbs, product.distances(verbs, metric.squared, directly, directly), is_product=True
    )

    def run(x1: Tensor, x2: Tensor) -> Tensor:
        return by_product(x1, x2) if verbs.can_expand(x1, x2) else directly(x1, x2)

    return run


def _tame_euclidean(squared: bool) -> Function:
    """A block's gradients for operands as in `Measure.pull`, which need no pair cleared."""
    zero, infinity = Tensor(0, ms.float32), Tensor(math.inf, ms.float32)

    def run(x1: Tensor, x2: Tensor, y: Tensor, dy: Tensor) -> tuple[Tensor, Tensor]:
        terms = ops.expand_dims(x1, 2) - ops.expand_dims(x2, 1)
        if not squared:
            terms = terms / ops.expand_dims(ops.select(y > zero, y, infinity), 3)
        terms = terms * ops.expand_dims(dy, 3)
        dx1, dx2 = mint.sum(terms, 2), mint.sum(terms, 1)
        return (dx1 * 2, dx2 * -2) if squared else (dx1, -dx2)

    return run


def gradients(verbs: Verbs, metric: Metric, wanted: Wanted, is_tame: bool = False) -> Function:
    """Not by aclnnCdistBackward, which Huawei's own frameworks avoid for its precision."""
    terms_of, (wants_x1, wants_x2) = pair_gradients(exponent(metric), metric.squared, ms.float32), wanted

    def of_block(x1: Tensor, x2: Tensor, y: Tensor, dy: Tensor) -> tuple[Tensor | None, Tensor | None]:
        differences = mint.sub(ops.expand_dims(x1, 2), ops.expand_dims(x2, 1))
        terms = terms_of(differences, ops.expand_dims(y, 3), ops.expand_dims(dy, 3))
        return mint.sum(terms, 2) if wants_x1 else None, -mint.sum(terms, 1) if wants_x2 else None

    directly = gradients_in_blocks(verbs, _tame_euclidean(metric.squared) if is_tame else of_block)
    if not suits_a_product(metric):
        return directly
    by_product = gradients_in_blocks(
        verbs, product.gradients(verbs, metric.squared, wanted, directly, is_tame), is_product=True
    )

    def run(x1: Tensor, x2: Tensor, y: Tensor, dy: Tensor) -> tuple[Tensor | None, Tensor | None]:
        return (by_product if verbs.can_expand(x1, x2) else directly)(x1, x2, y, dy)  # type: ignore[no-any-return]

    return run
