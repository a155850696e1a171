"""pdist on CANN. What aclnnPdist cannot do, or a product does sooner, is the upper triangle of cdist."""

from __future__ import annotations

from dataclasses import replace
from functools import cache

import mindspore as ms
from mindspore import Tensor, mint, ops

from ..._infer.distance import Metric
from ..framework import Function
from ..framework.custom import Aclnn, Signature
from ..portable.common import length
from ..product.sizes import product_may_serve
from . import matrix, platform
from .attach import Attach, Wanted
from .batches import stacked
from .cdist import NO_PICKS, cdist

PDIST = Signature("aclnnPdist", ("self",), (("p", "float"),))

_NO_X2 = Tensor([0], ms.float32)


def _upper_triangle(side: int) -> Tensor:
    """The flat positions of the pairs i < j in a square matrix, computed on the device."""
    skipped = mint.arange(1, side + 1, dtype=ms.int64)
    row_ends = mint.cumsum(mint.flip(skipped, (0,)) - 1, 0)
    pairs = mint.arange(side * (side - 1) // 2, dtype=ms.int64)
    rows = mint.searchsorted(row_ends, pairs, right=True)
    return pairs + mint.index_select(mint.cumsum(skipped, 0), 0, rows)


def _pdist_gradients(metric: Metric, _: Wanted) -> Function:
    gradients = matrix.gradients(metric, (True, True))

    def square(pairs: Tensor, places: Tensor, entries: int, side: int) -> Tensor:
        """Zeros below the diagonal, which add nothing."""
        zeros, values = mint.zeros((entries, side * side)), ops.reshape(pairs, (entries, places.shape[0]))
        return ops.reshape(mint.index_add(zeros, 1, places, values), (entries, side, side))

    def run(x: Tensor, no_x2: Tensor, picks: Tensor, y: Tensor, dy: Tensor) -> tuple[Tensor, Tensor]:
        rows = stacked(x, x.shape[:-2], False)
        entries, side, places = rows.shape[0], rows.shape[1], _upper_triangle(rows.shape[1])
        as_first, as_second = gradients(
            rows, rows, square(y, places, entries, side), square(dy, places, entries, side)
        )
        return ops.reshape(mint.add(as_first, as_second), x.shape), no_x2

    return run


@cache
def _kernel() -> Aclnn:
    def no_gradient(x: Tensor, p: float, y: Tensor, dy: Tensor) -> tuple[Tensor, float]:
        """As for aclnnCdist."""
        return mint.zeros_like(x), 0.0

    return Aclnn(PDIST, (ms.float32, ms.float16), no_gradient)


def _above_diagonal(distances: Function, x: Tensor) -> Tensor:
    batch, side = x.shape[:-2], length(x, -2)
    rows, places = stacked(x, batch, False), _upper_triangle(side)
    flat = ops.reshape(distances(rows, rows), (rows.shape[0], side * side))
    return ops.reshape(mint.index_select(flat, 1, places), batch + places.shape)


def _cosine_pdist(metric: Metric) -> Function:
    distances, out_dtype = cdist(replace(metric, dtype=ms.float32, out_dtype=ms.float32)), metric.out_dtype

    def run(x: Tensor) -> Tensor:
        return ops.cast(_above_diagonal(distances, ops.cast(x, ms.float32)), out_dtype)

    return run


def pdist(metric: Metric) -> Function:
    matrix.require_dtypes("Pdist", metric)
    if metric.is_cosine:
        return _cosine_pdist(metric)
    distances, attach = matrix.distances("Pdist", metric), Attach(_pdist_gradients, metric)
    kernel, has_product = (
        _kernel() if platform.has_pdist() and matrix.suits_cann(metric) else None,
        matrix.suits_a_product(metric),
    )
    p, out_dtype = matrix.exponent(metric), metric.out_dtype

    def run(x: Tensor) -> Tensor:
        x = ops.cast(x, ms.float32)
        is_matrix = not ops.is_sequence_shape_unknown(x.shape) and x.ndim == 2
        if kernel is None or not is_matrix or (has_product and product_may_serve(x, x)):
            return ops.cast(attach(x, _NO_X2, NO_PICKS, _above_diagonal(distances, x)), out_dtype)
        return ops.cast(attach(x, _NO_X2, NO_PICKS, kernel(x, p)), out_dtype)

    return run
