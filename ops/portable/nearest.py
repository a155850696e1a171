"""nearest: a search by a product, or in blocks with a running top k, and then the winners' distances."""

# ruff: noqa: RUF005 (a graph cannot unpack a dynamic shape)
from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import mindspore as ms
import numpy as np
from mindspore import Tensor, ops

from ..._infer.distance import Metric
from .common import batch_shape, for_summing, is_static, length, with_axis, working_dtype
from .distance import cdist_by_differences
from .product import search_by_product, suits_a_product, takes_product_search

if TYPE_CHECKING:
    Cdist = Callable[[Tensor, Tensor], Tensor]
    Nearest = Callable[[Tensor, Tensor, Tensor | None], tuple[Tensor, Tensor]]

# The coordinate differences in one block: 128 MiB in float32.
BLOCK_TERMS = 2**25

_top = ops.TopK(sorted=True)


@ops.constexpr(reuse_result=False)  # type: ignore[untyped-decorator]
def _blocks(shape1: tuple[int, ...], shape2: tuple[int, ...], k: int) -> tuple[Tensor, ...]:
    """The indices of the rows of x2 in each block."""
    terms_per_row = math.prod(batch_shape(shape1, shape2)) * shape1[-2] * shape1[-1]
    rows, step = shape2[-2], max(BLOCK_TERMS // max(terms_per_row, 1), k)
    return tuple(Tensor(np.arange(start, min(start + step, rows))) for start in range(0, rows, step))


def scores_for(dtype: Any) -> Callable[[Tensor, Tensor | None], Tensor]:
    """Numbers that fall as distances grow, then for infinity, for NaN, and to -inf for a masked row."""
    largest = np.finfo(ms.dtype_to_nptype(dtype)).max
    second = np.nextafter(largest, 0, dtype=largest.dtype)
    third = np.nextafter(second, 0, dtype=largest.dtype)
    for_nan, for_infinity, for_finite = Tensor(largest), Tensor(second), Tensor(third)
    infinity = Tensor(math.inf, dtype)

    def run(distances: Tensor, mask: Tensor | None) -> Tensor:
        # Not on the inputs: vmap miscompiles a graph that stops the gradient of an unmapped tensor.
        distances = ops.stop_gradient(distances)
        keys = ops.select(distances == infinity, for_infinity, for_nan)
        keys = ops.select(
            distances < for_finite, distances, ops.select(distances < infinity, for_finite, keys)
        )
        return -(keys if mask is None else ops.select(with_axis(mask, -2), keys, infinity))

    return run


def _sort(scores: Tensor) -> tuple[Tensor, Tensor]:
    """TopK keeps ties in order only when it sorts a whole row. Sort does not survive ONNX export twice."""
    scores, positions = _top(scores, length(scores, -1))
    return scores, positions


def _search(distances: Cdist, dtype: Any, k: int) -> Nearest:
    """A function that gives the scores and indices of the k nearest rows."""
    scores_of, places = scores_for(dtype), Tensor(np.arange(k))

    def best_of(scores: Tensor) -> tuple[Tensor, Tensor]:
        scores, positions = _sort(scores)
        return ops.gather(scores, places, -1), ops.cast(ops.gather(positions, places, -1), ms.int64)

    def run(x1: Tensor, x2: Tensor, mask: Tensor | None) -> tuple[Tensor, Tensor]:
        if not (is_static(x1) and is_static(x2)) or len(_blocks(x1.shape, x2.shape, k)) == 1:
            return best_of(scores_of(distances(x1, x2), mask))
        best, indices = None, None
        for block in _blocks(x1.shape, x2.shape, k):
            block_mask = None if mask is None else ops.gather(mask, block, -1)
            # A graph would otherwise start all the blocks at once.
            rows = ops.gather(x2 if best is None else ops.depend(x2, best), block, -2)
            scores = scores_of(distances(x1 if best is None else ops.depend(x1, best), rows), block_mask)
            if best is None:
                best, indices = best_of(scores)
                continue
            # The rows found so far go first, and so win ties. Positions from k on are in the block.
            best, positions = best_of(ops.cat((best, scores), -1))
            is_old = positions < k
            old = ops.gather_elements(indices, -1, ops.select(is_old, positions, places))
            indices = ops.select(
                is_old, old, ops.gather(block, ops.select(is_old, places * 0, positions - k), 0)
            )
        return best, indices

    return run


def _rows_at(x: Tensor, indices: Tensor) -> Tensor:
    """From x[..., R, M] and indices[..., P, k], the rows [..., P, k, M]."""
    rows, columns = length(x, -2), length(x, -1)
    batches = ops.size(ops.ReduceSum()(x, (-2, -1)))
    starts = ops.reshape(ops.range(0, batches, 1) * rows, x.shape[:-2] + (1, 1))
    return ops.gather(ops.reshape(x, (batches * rows, columns)), indices + starts, 0)


def nearest(metric: Metric, k: int) -> Nearest:
    dtype, out_dtype = working_dtype(metric.dtype), metric.out_dtype
    unrounded = replace(metric, dtype=dtype, out_dtype=dtype)
    distances, has_product = cdist_by_differences(unrounded), suits_a_product(unrounded)
    search = _search(distances, dtype, k)
    zero, infinity, nowhere = Tensor(0, dtype), Tensor(math.inf, dtype), Tensor(-1, ms.int64)

    def by_differences(x1: Tensor, x2: Tensor, mask: Tensor | None) -> Tensor:
        scores, indices = search(x1, x2, mask)
        return ops.select(scores > -infinity, indices, nowhere)

    by_product = search_by_product(metric, k, by_differences)

    def run(x1: Tensor, x2: Tensor, mask: Tensor | None) -> tuple[Tensor, Tensor]:
        x1, x2 = ops.cast(x1, dtype), ops.cast(x2, dtype)
        if is_static(x1) and is_static(x2) and 0 in x1.shape[:-1] + x2.shape[:-1]:
            shape = batch_shape(x1.shape, x2.shape) + (x1.shape[-2], k)
            return ops.zeros(shape, out_dtype), ops.zeros(shape, ms.int64)
        if mask is not None:
            mask = ops.logical_and(mask, ops.ones((x2.shape[-2] if is_static(x2) else 1,), ms.bool_))
        indices = (by_product if has_product and takes_product_search(x1, x2, k) else by_differences)(
            x1, x2, mask
        )
        is_found = indices > nowhere
        # Only these P x k pairs are differentiated. A masked row may hold NaN, which must not reach them.
        rows = ops.select(
            with_axis(is_found, -1),
            ops.cast(_rows_at(for_summing(x2), indices * ops.cast(is_found, ms.int64)), dtype),
            zero,
        )
        found = ops.squeeze(distances(with_axis(x1, -2), rows), -2)
        return ops.cast(ops.select(is_found, found, infinity), out_dtype), indices

    return run
