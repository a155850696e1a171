"""All distances between [B, P, M] and [B, R, M] in float32, and their VJP."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import replace
from functools import cache
from typing import Any

import mindspore as ms
import numpy as np
from mindspore import Tensor, mint, ops

from ..._bprop.pairs import pair_gradients
from ..._infer.metric import Metric
from ..composite.blocks import in_blocks, vjp_in_blocks
from ..composite.common import is_static
from ..composite.expansion import matrix as expansion
from ..composite.formulas import Vjp
from ..composite.sizes import cut_differences, cut_matmul
from ..framework import Binary, Pair, Unary
from ..framework.custom import Aclnn, Signature
from ..framework.custom_vjp import Wanted
from ..framework.primitives import contiguous
from . import platform
from .array_ops import AscendOps

CDIST = Signature("aclnnCdist", ("x1", "x2"), (("p", "float"), ("compute_mode", "int")))
PDIST = Signature("aclnnPdist", ("self",), (("p", "float"),))
DTYPES = (ms.float32, ms.float16, ms.bfloat16)

_NO_MATMUL = 2  # The only compute_mode that CANN takes at p=2.
_SMALL_P = 0.25
_SMALLEST_P = 1e-30  # A smaller p gives the same values, and may not fit float32.


def suits_cann(metric: Metric) -> bool:
    """CANN's norms always take the root, which cannot be undone exactly, and is inaccurate at a small p."""
    return not metric.squared and not 0 < metric.p < _SMALL_P


@np.errstate(over="ignore")
def exponent(metric: Metric) -> float:
    """`p` as CANN receives it."""
    return float(np.float32(max(metric.p, _SMALLEST_P) if metric.p else 0))


def has_matmul(metric: Metric) -> bool:
    return metric.may_use_matmul and platform.has_float32_matmul()


# A CustomVjp gives the gradients of these two kernels. Only zeros reach their bprops, in a second derivative.
@cache
def _cdist_kernel() -> Aclnn:
    def bprop(x1: Tensor, x2: Tensor, p: float, mode: int, y: Tensor, dy: Tensor) -> tuple[object, ...]:
        return mint.zeros_like(x1), mint.zeros_like(x2), 0.0, 0

    return Aclnn(CDIST, DTYPES, bprop)


@cache
def pdist_kernel() -> Callable[[Tensor, float], Tensor]:
    def bprop(x: Tensor, p: float, y: Tensor, dy: Tensor) -> tuple[Tensor, float]:
        return mint.zeros_like(x), 0.0

    return Aclnn(PDIST, (ms.float32, ms.float16), bprop)


def aclnn_cdist(metric: Metric) -> Binary:
    """One launch. The kernel also takes batch dimensions that broadcast, up to rank 7."""
    kernel, p = _cdist_kernel(), exponent(metric)

    def launch(x1: Tensor, x2: Tensor) -> Tensor:
        return kernel(contiguous(x1), contiguous(x2), p, _NO_MATMUL)

    return launch


def pairwise(xp: AscendOps, combine: Binary, reduce: Unary) -> Binary:
    def of_block(x1: Tensor, x2: Tensor) -> Tensor:
        if not (is_static(x1) and is_static(x2)):  # Refuses one feature against many, which would broadcast.
            x2 = ops.reshape(x2, (x2.shape[0], x2.shape[1], x1.shape[2]))
        return reduce(combine(ops.expand_dims(x1, 2), ops.expand_dims(x2, 1)))

    return in_blocks(xp, of_block, cut_differences)


def _by_differences(xp: AscendOps, metric: Metric, needs_exact_squares: bool) -> Binary:
    squared, p = metric.squared, exponent(metric)

    def euclidean(differences: Tensor) -> Tensor:
        squares = mint.sum(mint.mul(differences, differences), 3)
        return squares if squared else mint.sqrt(squares)

    def with_small_p(differences: Tensor) -> Tensor:
        """Sums in units of the largest term, as composite/norm.py does. The padding serves an empty row."""
        sizes = xp.pad(mint.abs(differences), -1, 1, 0.0)
        terms, largest = mint.pow(sizes, p), mint.amax(sizes, 3)
        half = mint.pow(mint.sum(terms, 3) / mint.amax(terms, 3), 0.5 / p)
        return mint.where(mint.gt(half, 1), largest * half * half, largest)

    def square_of_root(x1: Tensor, x2: Tensor) -> Tensor:
        y = roots(x1, x2)
        return y * y

    if squared and not needs_exact_squares:  # Squaring the kernel's result moves a third less memory.
        roots = _by_differences(xp, replace(metric, squared=False), needs_exact_squares)
        return square_of_root
    if not suits_cann(metric):
        return pairwise(xp, mint.sub, euclidean if squared else with_small_p)
    if not platform.has_cdist():
        return (
            pairwise(xp, mint.sub, euclidean) if metric.is_euclidean else platform.no_cdist(metric.operator)
        )
    launch = aclnn_cdist(metric)
    return in_blocks(xp, launch, cut_differences) if platform.cdist_broadcasts_operands() else launch


def distances(xp: AscendOps, metric: Metric, needs_exact_squares: bool) -> Binary:
    by_differences = _by_differences(xp, metric, needs_exact_squares)
    if not (metric.is_euclidean and has_matmul(metric)):
        return by_differences
    expanded = in_blocks(
        xp, expansion.distances(xp, metric.squared, by_differences, by_differences), cut_matmul
    )

    def by_either(x1: Tensor, x2: Tensor) -> Tensor:
        return expanded(x1, x2) if xp.can_expand(x1, x2) else by_differences(x1, x2)

    return by_either


def vjp(xp: AscendOps, metric: Metric, wanted: Wanted, is_sanitised: bool = False) -> Vjp:
    """Avoids aclnnCdistBackward, as Huawei's own frameworks do for its precision.

    ``is_sanitised`` promises p=2, and operands as for `Formulas.vjp`.
    """
    squared, (wants_x1, wants_x2) = metric.squared, wanted
    terms_of = pair_gradients(exponent(metric), squared, ms.float32)
    zero, infinity = Tensor(0, ms.float32), Tensor(math.inf, ms.float32)

    def of_block(x1: Tensor, x2: Tensor, y: Tensor, dy: Tensor) -> tuple[Any, Any]:
        differences = mint.sub(ops.expand_dims(x1, 2), ops.expand_dims(x2, 1))
        terms = terms_of(differences, ops.expand_dims(y, 3), ops.expand_dims(dy, 3))
        return mint.sum(terms, 2) if wants_x1 else None, -mint.sum(terms, 1) if wants_x2 else None

    def of_sanitised_block(x1: Tensor, x2: Tensor, y: Tensor, dy: Tensor) -> Pair:
        terms = ops.expand_dims(x1, 2) - ops.expand_dims(x2, 1)
        if not squared:
            terms = terms / ops.expand_dims(ops.select(y > zero, y, infinity), 3)
        terms = terms * ops.expand_dims(dy, 3)
        dx1, dx2 = mint.sum(terms, 2), mint.sum(terms, 1)
        return (dx1 * 2, dx2 * -2) if squared else (dx1, -dx2)

    by_differences = vjp_in_blocks(xp, of_sanitised_block if is_sanitised else of_block, cut_differences)
    if not (metric.is_euclidean and has_matmul(metric)):
        return by_differences
    expanded = vjp_in_blocks(xp, expansion.vjp(xp, squared, wanted, by_differences, is_sanitised), cut_matmul)

    def by_either(x1: Tensor, x2: Tensor, y: Tensor, dy: Tensor) -> tuple[Any, Any]:
        return (expanded if xp.can_expand(x1, x2) else by_differences)(x1, x2, y, dy)

    return by_either
