"""nearest: a search by a product, or in blocks with a running top k, and then the winners' distances."""

# ruff: noqa: RUF005 (a graph cannot unpack a dynamic shape)
from __future__ import annotations

import math
from typing import Any

import mindspore as ms
import numpy as np
from mindspore import Tensor, ops

from ..._infer.distance import Metric
from ..._infer.nearest import Selection
from ..framework import Function
from . import cosine
from .common import batch_shape, for_summing, is_static, length, with_axis
from .distance import cdist_by_differences
from .filter import Mask, admitted, both, filtered, scores_for, within
from .primitives import PORTABLE, counting
from .product import search_by_product, suits_a_product, takes_product_search

# The coordinate differences in one block: 128 MiB in float32.
BLOCK_TERMS = 2**25

_top = ops.TopK(sorted=True)


@ops.constexpr(reuse_result=False)  # type: ignore[untyped-decorator]
def _blocks(shape1: tuple[int, ...], shape2: tuple[int, ...], k: int) -> tuple[Tensor, ...]:
    """The indices of the rows of x2 in each block."""
    terms_per_row = math.prod(batch_shape(shape1, shape2)) * shape1[-2] * shape1[-1]
    rows, step = shape2[-2], max(BLOCK_TERMS // max(terms_per_row, 1), k)
    return tuple(Tensor(np.arange(start, min(start + step, rows))) for start in range(0, rows, step))


def _sort(scores: Tensor) -> tuple[Tensor, Tensor]:
    """TopK keeps ties in order only when it sorts a whole row. Sort does not survive ONNX export twice."""
    scores, positions = _top(scores, length(scores, -1))
    return scores, positions


def _columns(mask: Mask, block: Tensor) -> Mask:
    if mask is None or (is_static(mask) and mask.shape[-1:] in ((), (1,))):
        return mask
    return ops.gather(mask, block, -1)


def _search(distances: Function, dtype: Any, selection: Selection) -> Function:
    """A function that gives the distances and indices of the k best rows."""
    k = selection.k
    scores_of, places = scores_for(dtype, selection.largest), Tensor(np.arange(k))
    left_out, nowhere = Tensor(-math.inf, dtype), Tensor(-1, ms.int64)

    def best_of(scores: Tensor, y: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        scores, positions = _sort(scores)
        positions = ops.cast(ops.gather(positions, places, -1), ms.int64)
        return ops.gather(scores, places, -1), ops.gather_elements(y, -1, positions), positions

    def scored(x1: Tensor, x2: Tensor, is_admitted: Mask, radius: Tensor | None) -> tuple[Tensor, Tensor]:
        y = ops.stop_gradient(distances(x1, x2))
        return scores_of(y, both(is_admitted, within(y, radius))), y

    def run(
        x1: Tensor, x2: Tensor, x2_mask: Mask, mask: Mask, own: Tensor | None, radius: Tensor | None = None
    ) -> tuple[Tensor, Tensor]:
        if not (is_static(x1) and is_static(x2)) or len(_blocks(x1.shape, x2.shape, k)) == 1:
            columns = None if own is None else counting(length(x2, -2))
            best, found, indices = best_of(*scored(x1, x2, admitted(x2_mask, mask, own, columns), radius))
            return found, ops.select(best > left_out, indices, nowhere)
        best, found, indices = None, None, None
        for block in _blocks(x1.shape, x2.shape, k):
            is_admitted = admitted(_columns(x2_mask, block), _columns(mask, block), own, block)
            # A graph would otherwise start all the blocks at once.
            rows = ops.gather(x2 if best is None else ops.depend(x2, best), block, -2)
            scores, y = scored(x1 if best is None else ops.depend(x1, best), rows, is_admitted, radius)
            if best is None:
                best, found, indices = best_of(scores, y)
                continue
            # The rows found so far go first, and so win ties. Positions from k on are in the block.
            best, found, positions = best_of(ops.cat((best, scores), -1), ops.cat((found, y), -1))
            is_old = positions < k
            old = ops.gather_elements(indices, -1, ops.select(is_old, positions, places))
            indices = ops.select(
                is_old, old, ops.gather(block, ops.select(is_old, places * 0, positions - k), 0)
            )
        return found, ops.select(best > left_out, indices, nowhere)

    return run


def _rows_at(x: Tensor, indices: Tensor) -> Tensor:
    """From x[..., R, M] and indices[..., P, k], the rows [..., P, k, M]."""
    rows, columns = length(x, -2), length(x, -1)
    batches = ops.size(ops.ReduceSum()(x, (-2, -1)))
    starts = ops.reshape(ops.range(0, batches, 1) * rows, x.shape[:-2] + (1, 1))
    return ops.gather(ops.reshape(x, (batches * rows, columns)), indices + starts, 0)


def nearest(metric: Metric, selection: Selection) -> Function:
    dtype, k = metric.working_dtype, selection.k
    unrounded = metric.unrounded()
    distances = cdist_by_differences(unrounded)
    if metric.is_cosine:
        distances = cosine.between_unit_rows(PORTABLE, distances, dtype)
    search, has_product = (
        _search(distances, dtype, selection),
        suits_a_product(unrounded) and not selection.largest,
    )
    zero, infinity, nowhere = Tensor(0, dtype), Tensor(math.inf, dtype), Tensor(-1, ms.int64)

    by_product = search_by_product(metric, k, search)

    def run(
        x1: Tensor, x2: Tensor, x2_mask: Mask, mask: Mask, own: Tensor | None, radius: Tensor | None
    ) -> tuple[Tensor, Tensor]:
        if is_static(x1) and is_static(x2) and 0 in x1.shape[:-1] + x2.shape[:-1]:
            shape = batch_shape(x1.shape, x2.shape) + (x1.shape[-2], k)
            return ops.zeros(shape, dtype), ops.zeros(shape, ms.int64)
        if has_product and takes_product_search(x1, x2, k):
            y, indices = by_product(x1, x2, x2_mask, mask, own)
        else:
            y, indices = search(x1, x2, x2_mask, mask, own, radius)
        is_found = indices > nowhere
        # Only these P x k pairs are differentiated. A masked row may hold NaN, which must not reach them.
        rows = ops.select(
            with_axis(is_found, -1),
            ops.cast(_rows_at(for_summing(x2), indices * ops.cast(is_found, ms.int64)), dtype),
            zero,
        )
        again = ops.squeeze(distances(with_axis(x1, -2), rows), -2)
        # Its last bits may differ, so it lends only its gradient to the distances that were sorted.
        return ops.select(again < infinity, y + (again - ops.stop_gradient(again)), again), indices

    return filtered(run, PORTABLE, metric, selection)
