"""All distances between [B, P, M] and [B, R, M] in float32, and their VJP."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import replace
from functools import cache

import mindspore as ms
import numpy as np
from mindspore import Tensor, mint, ops

from ..._infer.metric import Metric
from ..composite.blocks import in_blocks, vjp_in_blocks
from ..composite.common import is_static
from ..composite.formulas import Vjp
from ..composite.matrix import vjp_of_differences, vjp_with_expansion, with_expansion
from ..framework import Binary, Pair, Unary
from ..framework.branches import truth
from ..framework.custom import Aclnn, Signature
from ..framework.custom_vjp import Wanted
from ..framework.primitives import contiguous, stock_cdist
from . import norms, platform
from .array_ops import AscendOps

CDIST = Signature("aclnnCdist", ("x1", "x2"), (("p", "float"), ("compute_mode", "int")))
PDIST = Signature("aclnnPdist", ("self",), (("p", "float"),))
NEG = Signature("aclnnNeg", ("self",))
DTYPES = (ms.float32, ms.float16, ms.bfloat16)

_NO_MATMUL = 2  # The only compute_mode that CANN takes at p=2.
_SMALL_P = 0.25
_SMALLEST_P = 1e-30  # A smaller p gives the same values, and may not fit float32.


def suits_cann(metric: Metric) -> bool:
    """CANN's norms do not scale |d|^p, subtract at p=0, and always take a root, which a small p magnifies."""
    return not metric.squared and (_SMALL_P <= metric.p <= 1 or metric.p in (2, math.inf))


@np.errstate(over="ignore")
def exponent(metric: Metric) -> float:
    """`p` as CANN receives it."""
    return float(np.float32(max(metric.p, _SMALLEST_P) if metric.p else 0))


def has_matmul(metric: Metric) -> bool:
    return metric.may_use_matmul and platform.has_float32_matmul()


# A CustomVjp gives the gradients of these kernels. Only zeros reach their bprops, in a second derivative.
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


@cache
def _negation() -> Unary:
    def bprop(x: Tensor, y: Tensor, dy: Tensor) -> tuple[Tensor]:
        return (mint.zeros_like(x),)

    return Aclnn(NEG, (ms.float32,), bprop)


def aclnn_cdist(xp: AscendOps, p: float) -> Binary:
    """One launch. The kernel also takes batch dimensions that broadcast, up to rank 7."""
    kernel = _cdist_kernel()

    def launch(x1: Tensor, x2: Tensor) -> Tensor:
        return kernel(contiguous(x1), contiguous(x2), p, _NO_MATMUL)

    def launch_eagerly(x1: Tensor, x2: Tensor) -> Tensor:
        """The host takes far longer over a Custom than over MindSpore's own primitive."""
        if stock_cdist is not None and x1.ndim <= 3 and x1.shape[:-2] == x2.shape[:-2]:
            return stock_cdist(x1, x2, p)
        return launch(x1, x2)

    return launch_eagerly if xp.is_eager else launch


def _of_differences(xp: AscendOps, combine: Binary, reduce: Unary) -> Binary:
    def of_block(x1: Tensor, x2: Tensor) -> Tensor:
        if not (is_static(x1) and is_static(x2)):  # Refuses one feature against many, which would broadcast.
            x2 = ops.reshape(x2, (x2.shape[0], x2.shape[1], x1.shape[2]))
        if not (ops.isconstant(x1.shape[2]) and x1.shape[2] > 0):  # An empty row has no maximum.
            x1, x2 = xp.pad(x1, -1, 1, 0.0), xp.pad(x2, -1, 1, 0.0)
        return reduce(combine(ops.expand_dims(x1, 2), ops.expand_dims(x2, 1)))

    return of_block


def pairwise(xp: AscendOps, combine: Binary, reduce: Unary) -> Binary:
    return in_blocks(xp, _of_differences(xp, combine, reduce), ms.float32)


def _of_block(xp: AscendOps, metric: Metric, needs_exact_squares: bool) -> Binary:
    """The distances by differences, for one block."""
    of_differences = _of_differences(xp, *norms.elementwise(exponent(metric), metric.squared))
    launch, longest = aclnn_cdist(xp, exponent(metric)), platform.longest_cdist_row()
    is_squared = metric.squared

    def elementwise(x1: Tensor, x2: Tensor) -> Tensor:
        # Negated rows have the same distances, and pass no NaN back from a root of 0. Squares keep their
        # gradient, which the cosine's searches then rely on.
        if xp.may_lose_stop_gradient and not is_squared:
            x1, x2 = _negation()(x1), _negation()(x2)
        return of_differences(x1, x2)

    def square_of_root(x1: Tensor, x2: Tensor) -> Tensor:
        y = roots(x1, x2)
        return y * y

    def by_length(x1: Tensor, x2: Tensor) -> Tensor:
        return launch(x1, x2) if truth(x1.shape[2] <= longest) else elementwise(x1, x2)

    if metric.squared and not needs_exact_squares:  # Squaring the kernel's result moves a third less memory.
        roots = _of_block(xp, replace(metric, squared=False), needs_exact_squares)
        return square_of_root
    if not suits_cann(metric) or not platform.has_cdist():
        return elementwise
    return launch if longest == math.inf else by_length


def distances(xp: AscendOps, metric: Metric, needs_exact_squares: bool) -> Binary:
    of_block = _of_block(xp, metric, needs_exact_squares)
    is_fused = platform.has_fused_cdist() and suits_cann(metric)
    blocked, longest = in_blocks(xp, of_block, ms.float32), platform.longest_cdist_row()

    def unless_fused(x1: Tensor, x2: Tensor) -> Tensor:
        return of_block(x1, x2) if truth(x1.shape[2] <= longest) else blocked(x1, x2)

    by_differences = blocked if not is_fused else of_block if longest == math.inf else unless_fused
    if not (metric.is_euclidean and has_matmul(metric)):
        return by_differences
    return with_expansion(xp, metric.squared, by_differences, of_block)


def vjp(xp: AscendOps, metric: Metric, wanted: Wanted, is_sanitised: bool = False) -> Vjp:
    """Avoids aclnnCdistBackward, as Huawei's own frameworks do for its precision.

    ``is_sanitised`` promises p=2, and operands as for the expansion's VJP.
    """
    squared, zero, infinity = metric.squared, Tensor(0, ms.float32), Tensor(math.inf, ms.float32)
    of_block = vjp_of_differences(xp, exponent(metric), squared, ms.float32, wanted)

    def of_sanitised_block(x1: Tensor, x2: Tensor, y: Tensor, dy: Tensor) -> Pair:
        terms = ops.expand_dims(x1, 2) - ops.expand_dims(x2, 1)
        if not squared:
            terms = terms / ops.expand_dims(ops.select(y > zero, y, infinity), 3)
        terms = terms * ops.expand_dims(dy, 3)
        dx1, dx2 = mint.sum(terms, 2), mint.sum(terms, 1)
        return (dx1 * 2, dx2 * -2) if squared else (dx1, -dx2)

    by_differences = vjp_in_blocks(xp, of_sanitised_block if is_sanitised else of_block)
    if not (metric.is_euclidean and has_matmul(metric)):
        return by_differences
    return vjp_with_expansion(xp, squared, wanted, by_differences, is_sanitised)
